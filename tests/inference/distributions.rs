//! Each sampler against its own density, and the checks on parameters.

use crate::common::expect::{all_fail, failure, gives, value};
use crate::common::world;

const DRAWS: usize = 20_000;

fn floats(script: &str) -> Vec<f64> {
    world()
        .eval(script)
        .unwrap()
        .items()
        .map(|item| item.as_float().unwrap())
        .collect()
}

/// Kolmogorov's statistic of the values of `drawn`, against the density of `scored` summed over a
/// grid. A right sampler is above 2.2 about once in 8,000 tries.
fn distance(drawn: &str, scored: &str, (low, width, cells): (f64, f64, usize)) -> f64 {
    let mut draws = floats(&format!(
        "let xs = []; for i in 0..{DRAWS} {{ xs.push({drawn}); }} xs"
    ));
    let densities = floats(&format!(
        "let ps = []; for i in 0..{cells} {{ ps.push(exp(log_prob({scored}, {low:?} + (i + 0.5) * {width:?}))); }} ps"
    ));
    draws.sort_by(f64::total_cmp);
    let mut mass = 0.0;
    let mut worst = 0.0_f64;
    for (cell, density) in densities.into_iter().enumerate() {
        mass += density * width;
        let below = draws.partition_point(|&x| x < low + (cell + 1) as f64 * width);
        worst = worst.max((mass - below as f64 / DRAWS as f64).abs());
    }
    assert!((mass - 1.0).abs() < 1e-3, "{scored} has the mass {mass}");
    worst * (DRAWS as f64).sqrt()
}

#[test]
fn each_sampler_follows_its_density_and_not_a_near_one() {
    let line = (-50.0, 0.005, 20_000);
    let unit = (0.0, 0.0005, 2000);
    let counts = (-0.5, 1.0, 1500);
    let families = [
        ("normal(1, 2)", "normal(1, 2.3)", line),
        ("log_normal(0.3, 0.6)", "log_normal(0.3, 0.7)", line),
        ("student_t(4, 1, 2)", "student_t(30, 1, 2)", line),
        ("uniform(-1, 3)", "uniform(-1, 3.2)", line),
        ("beta(2, 5)", "beta(2, 5.6)", unit),
        ("beta(1, 1)", "beta(1, 1.1)", unit),
        ("gamma(3, 0.5)", "gamma(3, 0.55)", line),
        ("gamma(1, 4)", "gamma(1, 4.5)", line),
        ("exponential(2)", "exponential(2.3)", line),
        ("laplace(1, 2)", "laplace(1, 2.4)", line),
        ("half_normal(2)", "half_normal(2.2)", line),
        (
            "truncated(cauchy(1, 2), -40, 40)",
            "truncated(cauchy(1, 2.4), -40, 40)",
            line,
        ),
        (
            "truncated(half_cauchy(2), (), 40)",
            "truncated(half_cauchy(2.3), (), 40)",
            line,
        ),
        (
            "truncated(normal(-100, 2), 0, ())",
            "truncated(normal(-100, 2.2), 0, ())",
            unit,
        ),
        (
            "truncated(gamma(3, 2), (), 0.5)",
            "truncated(gamma(3.4, 2), (), 0.5)",
            unit,
        ),
        (
            "truncated(poisson(2), 9, 14)",
            "truncated(poisson(2.6), 9, 14)",
            counts,
        ),
        (
            "mixture([1, 3], [normal(-3, 1), gamma(2, 1)])",
            "mixture([1, 4], [normal(-3, 1), gamma(2, 1)])",
            line,
        ),
        ("negative_binomial(6, 2)", "negative_binomial(6, 3)", counts),
        ("binomial(10, 0.3)", "binomial(10, 0.32)", counts),
        ("binomial(1000, 0.9)", "binomial(1000, 0.902)", counts),
        ("poisson(2.5)", "poisson(2.7)", counts),
        ("poisson(900)", "poisson(904)", counts),
        (
            "categorical([1, 0, 3, 0.5])",
            "categorical([1, 0, 3, 0.8])",
            counts,
        ),
        (
            "categorical((0..90).map(|n| n % 3))",
            "categorical((0..90).map(|n| n % 3 * (n + 200)))",
            counts,
        ),
        ("choice([4, 2, 4])", "choice([4, 2, 4, 4])", counts),
    ];
    for (right, near, grid) in families {
        assert!(
            distance(&format!("sample({right})"), right, grid) < 2.2,
            "{right}"
        );
        assert!(
            distance(&format!("sample({near})"), right, grid) > 2.2,
            "{near}"
        );
    }
    assert!(
        distance(
            "if sample(bernoulli(0.3)) { 1 } else { 0 }",
            "bernoulli(0.3)",
            counts
        ) < 2.2
    );
    // One share of a Dirichlet draw follows a beta distribution.
    assert!(distance("sample(dirichlet([0.5, 2, 3]))[1]", "beta(2, 3.5)", unit) < 2.2);
}

#[test]
fn log_densities_match_their_formulas() {
    let pi = std::f64::consts::PI;
    let densities = [
        ("normal(1, 2), 3", (-0.5_f64).exp() / (8.0 * pi).sqrt()),
        ("log_normal(0, 2), 1", 1.0 / (8.0 * pi).sqrt()),
        ("student_t(1, 1, 2), 3", 1.0 / (4.0 * pi)),
        ("beta(0.5, 0.5), 0.5", 2.0 / pi),
        ("beta(1, 2), 0", 2.0),
        ("gamma(0.5, 2), 1", (-0.5_f64).exp() / (2.0 * pi).sqrt()),
        ("exponential(3), 0", 3.0),
        (
            "dirichlet([2, 1, 3]), [0.5, 0.25, 0.25]",
            60.0 * 0.5 * 0.0625,
        ),
        ("cauchy(1, 2), 3", 1.0 / (4.0 * pi)),
        ("half_cauchy(2), 2", 1.0 / (2.0 * pi)),
        ("half_normal(1), 0", (2.0 / pi).sqrt()),
        ("negative_binomial(4, 2), 3", 32.0 / 243.0),
        (
            "multivariate_normal([0, 1], [[2, 1], [1, 1]]), [1, 1]",
            (-0.5_f64).exp() / (2.0 * pi),
        ),
        ("truncated(exponential(1), 5, ()), 5", 1.0),
        (
            "mixture([1, 1], [choice([0]), poisson(1)]), 0",
            0.5 + 0.5 * (-1.0_f64).exp(),
        ),
        ("bernoulli(0.3), false", 0.7),
        ("binomial(4, 1), 4", 1.0),
        ("poisson(0), 0", 1.0),
        ("choice([[1], [2], [1]]), [1]", 2.0 / 3.0),
    ];
    for (args, density) in densities {
        let got = value(&world(), &format!("log_prob({args})"))
            .as_f64()
            .unwrap();
        assert!((got - density.ln()).abs() < 1e-9, "{args} scores {got}");
    }
}

#[test]
fn what_is_outside_the_support_is_impossible() {
    let outside = "log_normal(0, 1), 0; uniform(0, 1), 1.1; beta(2, 2), -1; gamma(2, 1), -1; exponential(1), -1; bernoulli(0), true;
        dirichlet([1, 1]), [0.5, 0.6]; binomial(3, 0.5), 4; binomial(3, 0), 1; poisson(1), -1; poisson(1), 0.5; poisson(0), 1;
        categorical([1, 0]), 1; categorical([1]), 1; categorical([1]), -1; choice([1]), \"1\"; normal(0, 1), -ln(0.0)";
    for args in outside.split(';') {
        assert_eq!(
            floats(&format!("[log_prob({args})]")),
            [f64::NEG_INFINITY],
            "{args}"
        );
    }
}

#[test]
fn extreme_parameters_give_draws_that_score() {
    let extreme = "beta(0.001, 0.001); beta(1e12, 1e12); gamma(0.001, 1); dirichlet([0.001, 0.001, 0.001]); student_t(0.01, 0, 1);
        log_normal(0, 500); binomial(1e15, 0.5); binomial(0, 0.5); poisson(1e15); poisson(1e-300); exponential(1e-300)";
    for dist in extreme.split(';') {
        let scores = floats(&format!(
            "let d = {dist}; let all = []; for i in 0..2000 {{ all.push(log_prob(d, sample(d))); }} all"
        ));
        assert!(scores.iter().all(|score| score.is_finite()), "{dist}");
    }
}

#[test]
fn a_bad_parameter_or_weight_is_an_error_at_its_line() {
    let bad = "normal(0, 0); normal(nan, 1); normal(\"0\", 1); log_normal(0, -1); student_t(0, 0, 1); uniform(1, 1); beta(0, 1); gamma(1, 0); \
        exponential(0); dirichlet([]); dirichlet([1, 0]); bernoulli(1.1); binomial(-1, 0.5); binomial(1.5, 0.5); poisson(-1); \
        categorical([0, 0]); categorical([1, -1]); choice([]); choice(3); sample(3); factor(nan); factor(-ln(0.0)); condition(1); \
        cauchy(0, 0); truncated(normal(0, 1), 2, 1); truncated(uniform(0, 1), 2, ()); truncated(choice([1]), 0, 2); mixture([1], [1]); \
        mixture([1, 1], [normal(0, 1)]); multivariate_normal([0, 0], [[1, 2], [2, 1]]); multivariate_normal([0, 0], [[1, 0.5], [0, 1]]); \
        multivariate_normal([0, 0], [[1]]); cdf(dirichlet([1, 1]), 0); observe_all(normal(0, 1), 1); observe_all(normal(0, 1), [()]); \
        observe(normal(0, 1), nan); observe(normal(0, 1), ())";
    for call in bad.split(';') {
        for method in crate::inference::replicas::methods("") {
            let error = failure(
                &world(),
                &format!("let nan = ln(-1.0); let model = || {{\n{call};\n}};\n{method}"),
            );
            assert_eq!(
                (
                    error.code().to_string().as_str(),
                    error.location().unwrap().line
                ),
                ("bad_argument", 2),
                "{call}"
            );
        }
    }
}

#[test]
fn outside_inference_only_sample_works() {
    gives(
        "[sample(bernoulli(1)), sample(choice([\"a\"])), type_of(sample(poisson(1)))]",
        r#"[true, "a", "i64"]"#,
    );
    all_fail(
        &world(),
        "bad_argument",
        &["observe(normal(0, 1), 0)", "factor(0)", "condition(true)"],
    );
}

#[test]
fn each_cdf_is_the_sum_of_its_density() {
    let of_floats = "normal(1, 2); log_normal(0, 0.5); student_t(3, 1, 2); cauchy(1, 2); laplace(1, 2); half_normal(2); half_cauchy(2);
        uniform(0, 4); beta(2, 3); gamma(3, 0.5); gamma(1e6, 1e-6); beta(2e4, 3e4); exponential(2); truncated(normal(0, 1), 0, 2);
        truncated(normal(-50, 1), 0.25, ()); mixture([1, 3], [normal(0, 1), gamma(2, 1)])";
    for dist in of_floats.split(';') {
        let error = floats(&format!(
            "let d = {dist}; let sum = 0.0;
             for i in 0..7500 {{ sum += 1e-4 * exp(log_prob(d, 0.25 + 1e-4 * (i + 0.5))); }}
             [cdf(d, 1.0) - cdf(d, 0.25) - sum, cdf(d, -1e300), 1 - cdf(d, 1e300)]"
        ));
        assert!(
            error.iter().all(|error| error.abs() < 1e-5),
            "{dist}: {error:?}"
        );
    }
    let of_counts = "bernoulli(0.3); binomial(10, 0.3); binomial(1e12, 3e-12); poisson(2.5); negative_binomial(4, 2);
        negative_binomial(4, 1e12); categorical([1, 2, 3, 4, 5]); choice([1, 3, 7]); truncated(poisson(4), 2, 6)";
    for dist in of_counts.split(';') {
        let error = floats(&format!(
            "let d = {dist}; [cdf(d, 3.5) - (0..4).map(|n| exp(log_prob(d, n))).sum()]"
        ));
        // The density of a binomial with so many trials loses some digits.
        let tolerance = if dist.contains("3e-12") { 1e-2 } else { 1e-6 };
        assert!(error[0].abs() < tolerance, "{dist}: {error:?}");
    }
}

#[test]
fn a_multivariate_normal_has_its_covariance() {
    // The difference of the two has the variance 2 + 1 - 2 * 0.5.
    let drawn =
        "{ let v = sample(multivariate_normal([3, 1], [[2, 0.5], [0.5, 1]])); v[0] - v[1] }";
    assert!(distance(drawn, "normal(2, sqrt(2.0))", (-10.0, 0.01, 2400)) < 2.2);
    gives(
        "`${multivariate_normal([0], [[4]])} ${truncated(poisson(1), 1, ())}`",
        r#""multivariate_normal([0], [[4]]) truncated(poisson(1.0), 1, ())""#,
    );
}

#[test]
fn observing_all_is_observing_each() {
    gives(
        "let ys = [0.5, -1, 2]; let p = infer::enumerate(|| observe_all(laplace(0, 1), ys));
         round(p.log_evidence + 3 * ln(2.0), 9)",
        "-3.5",
    );
}
