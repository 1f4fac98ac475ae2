//! `fit`, and the other methods at their defaults, on hard posteriors whose answers are exact.

use std::f64::consts::TAU;

use rand::{RngExt, SeedableRng};
use rand_distr::StandardNormal;
use rand_xoshiro::Xoshiro256PlusPlus;

use crate::common::expect::{all_fail, gives, value};
use crate::common::{builder, world};

const FIT: &str = "infer::fit(model)";
const ALL: [&str; 3] = [
    FIT,
    "infer::smc_infer(model, 2000)",
    "infer::kernel_infer(model, 4000)",
];

fn noise(count: usize) -> Vec<f64> {
    let mut rng = Xoshiro256PlusPlus::seed_from_u64(7);
    (0..count).map(|_| rng.sample(StandardNormal)).collect()
}

fn log_normal(x: f64, mean: f64, variance: f64) -> f64 {
    -0.5 * ((x - mean).powi(2) / variance + (TAU * variance).ln())
}

/// The mean and the sd of points with log weights, and the log of their mean weight.
fn on_grid(points: impl Iterator<Item = (f64, f64)>) -> ([f64; 2], f64) {
    let points = Vec::from_iter(points);
    let top = points.iter().map(|point| point.1).fold(f64::MIN, f64::max);
    let sum = |power| -> f64 {
        points
            .iter()
            .map(|(x, log)| x.powi(power) * (log - top).exp())
            .sum()
    };
    let mean = sum(1) / sum(0);
    let sd = (sum(2) / sum(0) - mean * mean).sqrt();
    ([mean, sd], top + (sum(0) / points.len() as f64).ln())
}

/// The middles of `count` equal parts of the range from 0 to `end`.
fn grid(end: f64, count: u32) -> impl Iterator<Item = f64> + Clone {
    (0..count).map(move |cell| (f64::from(cell) + 0.5) * end / f64::from(count))
}

/// The exact posterior of a regression with independent normal priors and known noise, found by
/// taking in one row at a time. Gives the means and sds of the coefficients, and the log evidence.
fn regression(rows: &[Vec<f64>], ys: &[f64], prior_sd: f64, noise_sd: f64) -> (Vec<[f64; 2]>, f64) {
    let size = rows[0].len();
    let dot = |a: &[f64], b: &[f64]| -> f64 { a.iter().zip(b).map(|(a, b)| a * b).sum() };
    let mut mean = vec![0.0; size];
    let mut covariance = vec![vec![0.0; size]; size];
    for (i, row) in covariance.iter_mut().enumerate() {
        row[i] = prior_sd * prior_sd;
    }
    let mut log_evidence = 0.0;
    for (row, y) in rows.iter().zip(ys) {
        let lever = Vec::from_iter(covariance.iter().map(|line| dot(line, row)));
        let variance = dot(&lever, row) + noise_sd * noise_sd;
        let surprise = y - dot(&mean, row);
        log_evidence += log_normal(surprise, 0.0, variance);
        for i in 0..size {
            mean[i] += lever[i] * surprise / variance;
            for j in 0..size {
                covariance[i][j] -= lever[i] * lever[j] / variance;
            }
        }
    }
    (
        (0..size)
            .map(|i| [mean[i], covariance[i][i].sqrt()])
            .collect(),
        log_evidence,
    )
}

/// Each of `methods` finds the `exact` mean and sd of the first numbers of the result, and the
/// evidence if it gives one. Gives the names of the methods that were used.
#[track_caller]
fn assert_finds(
    methods: &[&str],
    model: &str,
    exact: &[[f64; 2]],
    log_evidence: Option<f64>,
) -> Vec<String> {
    let mut names = Vec::new();
    for method in methods {
        let script = format!(
            "let model = || {{ {model} }}; let p = {method}; assert_eq(p.unconverged, ());
             [p.table().map(|row| [row.mean, row.sd]), p.log_evidence, p.method]"
        );
        let (found, evidence, name): (Vec<[f64; 2]>, Option<f64>, String) =
            serde_json::from_value(value(&world(), &script)).unwrap();
        assert!(found.len() >= exact.len());
        for ([mean, sd], [exact_mean, exact_sd]) in found.iter().zip(exact) {
            let is_right =
                (mean - exact_mean).abs() < 0.2 * exact_sd && (sd / exact_sd - 1.0).abs() < 0.2;
            assert!(is_right, "{method} by {name} gave {found:?} for {exact:?}");
        }
        if let Some(exact) = log_evidence.filter(|_| !method.contains("kernel")) {
            assert!(
                (evidence.unwrap() - exact).abs() < 0.3,
                "{method}: {evidence:?} for {exact}"
            );
        }
        names.push(name);
    }
    names
}

fn linear_model(rows: &[Vec<f64>], ys: &[f64], coefficients: &str, result: &str) -> String {
    format!(
        "{coefficients} let ys = {ys:?};
         for (row, i) in {rows:?} {{ let m = 0.0; for (c, k) in b {{ m += c * row[k]; }} observe(normal(m, 1), ys[i]); }}
         {result}"
    )
}

#[test]
fn a_line_whose_coefficients_have_a_correlation_of_five_nines() {
    let rows = Vec::from_iter((0..30).map(|i| vec![1.0, 2000.0 + f64::from(i)]));
    let ys = Vec::from_iter(
        rows.iter()
            .zip(noise(30))
            .map(|(row, error)| 0.1 * row[1] - 150.0 + error),
    );
    let (exact, evidence) = regression(&rows, &ys, 1000.0, 1.0);
    let model = linear_model(
        &rows,
        &ys,
        "let b = [0, 1].map(|k| sample(normal(0, 1000)));",
        "b",
    );
    assert_finds(&ALL, &model, &exact, Some(evidence));
}

#[test]
fn twenty_coefficients_under_wide_priors() {
    let rows = Vec::from_iter(
        noise(800)
            .chunks(20)
            .map(|row| Vec::from_iter(row.iter().map(|x| x + 2.0))),
    );
    let ys = Vec::from_iter(rows.iter().map(|row| 3.0 * row[0] - row[7]));
    let (exact, evidence) = regression(&rows, &ys, 100.0, 1.0);
    let model = linear_model(
        &rows,
        &ys,
        "let b = (0..20).map(|k| sample(normal(0, 100)));",
        "b",
    );
    assert_eq!(
        assert_finds(&[FIT], &model, &exact, Some(evidence)),
        ["adaptive"]
    );
}

#[test]
fn a_larger_model_that_wins_only_in_the_end() {
    let xs = Vec::from_iter(grid(2.0, 30).map(|x| x - 1.0));
    let ys = Vec::from_iter(
        xs.iter()
            .zip(noise(30))
            .map(|(x, error)| 20.0 * x + 9.0 * x * x + error),
    );
    let powers = |count| {
        Vec::from_iter(
            xs.iter()
                .map(|x| Vec::from_iter((0..count).map(|k| x.powi(k)))),
        )
    };
    let degrees = (1..=4).map(|count| {
        (
            f64::from(count),
            regression(&powers(count), &ys, 10.0, 1.0).1,
        )
    });
    let (exact, evidence) = on_grid(degrees);
    let coefficients = "let b = (0..sample(choice([1, 2, 3, 4]))).map(|k| sample(normal(0, 10)));";
    let model = linear_model(&powers(4), &ys, coefficients, "b.len()");
    assert_finds(&ALL[..2], &model, &[exact], Some(evidence));
}

#[test]
fn a_scale_that_is_the_size_of_a_draw_and_is_bounded_by_a_condition() {
    let ys = noise(12);
    let likelihood = |sd: f64| ys.iter().map(|&y| log_normal(y, 0.0, sd * sd)).sum::<f64>();
    let (exact, mean) =
        on_grid(grid(1.2, 2000).map(|sd| (sd, log_normal(sd, 0.0, 2500.0) + likelihood(sd))));
    let model = format!(
        "let sd = abs(sample(normal(0, 50))); condition(sd < 1.2); observe_all(normal(0, sd), {ys:?}); sd"
    );
    assert_finds(&ALL, &model, &[exact], Some(mean + 2.4_f64.ln()));
}

#[test]
fn two_narrow_modes_get_their_weights() {
    // The modes are at 3 and -3, and the prior prefers the first by a factor of exp(0.75).
    let share = 1.0 / (1.0 + (-0.75_f64).exp());
    let model =
        "let x = sample(normal(0.5, 2)); for i in 0..20 { observe(normal(x * x, 0.1), 9); } x > 0";
    assert_finds(
        &ALL,
        model,
        &[[share, (share * (1.0 - share)).sqrt()]],
        None,
    );
}

#[test]
fn a_change_point_beside_two_levels() {
    let ys = Vec::from_iter(
        noise(24)
            .iter()
            .enumerate()
            .map(|(i, error)| 2.0 * f64::from(i >= 9) + error),
    );
    let evidence_at = |change: usize| {
        let rows =
            Vec::from_iter((0..24).map(|i| vec![f64::from(i < change), f64::from(i >= change)]));
        (change as f64, regression(&rows, &ys, 20.0, 1.0).1)
    };
    let (exact, evidence) = on_grid((4..20).map(evidence_at));
    let model = format!(
        "let change = sample(choice((4..20).map(|i| i))); let levels = [0, 1].map(|i| sample(normal(0, 20)));
         for (y, i) in {ys:?} {{ observe(normal(levels[if i < change {{ 0 }} else {{ 1 }}], 1), y); }} change"
    );
    assert_finds(&ALL, &model, &[exact], Some(evidence));
}

#[test]
fn hidden_states_with_unknown_noise() {
    let ys = Vec::from_iter(
        noise(30)
            .iter()
            .enumerate()
            .map(|(t, error)| 2.0 * (t as f64 / 4.0).sin() + error),
    );
    let kalman = |step: f64| {
        let mut mean = 0.0;
        let mut variance = 0.0;
        let mut log_evidence = 0.0;
        for &y in &ys {
            variance += step * step;
            log_evidence += log_normal(y, mean, variance + 1.0);
            mean += variance / (variance + 1.0) * (y - mean);
            variance /= variance + 1.0;
        }
        (step, log_evidence)
    };
    let (exact, evidence) = on_grid(grid(3.0, 600).map(kalman));
    let model = format!(
        "let step = sample(uniform(0, 3)); let x = 0.0;
         for y in {ys:?} {{ x = sample(normal(x, step)); observe(normal(x, 1), y); }} step"
    );
    assert_finds(&[FIT], &model, &[exact], Some(evidence));
    let pgas = "infer::kernel_infer(model, 2400, #{kernel: \"pgas\", particles: 8})";
    assert_finds(&[pgas], &model, &[exact], None);
}

#[test]
fn the_spread_of_many_groups() {
    let ys = Vec::from_iter(noise(40).iter().map(|x| 2.0 * x));
    let likelihood = |spread: f64| {
        ys.iter()
            .map(|&y| log_normal(y, 0.0, spread * spread + 1.0))
            .sum()
    };
    let (exact, _) = on_grid(grid(10.0, 2000).map(|spread| (spread, likelihood(spread))));
    let model = format!(
        "let spread = sample(uniform(0, 10)); let effects = (0..40).map(|i| sample(normal(0, spread)));
         for (y, i) in {ys:?} {{ observe(normal(effects[i], 1), y); }} spread"
    );
    assert_finds(&[FIT], &model, &[exact], None);
}

#[test]
fn a_label_for_each_point_of_a_mixture() {
    let ys = Vec::from_iter(
        noise(40)
            .iter()
            .enumerate()
            .map(|(i, x)| x + 2.0 * f64::from(i % 4 == 0)),
    );
    let density = |share: f64, y| {
        share * log_normal(y, 2.0, 1.0).exp() + (1.0 - share) * log_normal(y, 0.0, 1.0).exp()
    };
    let (exact, _) = on_grid(
        grid(1.0, 1000).map(|share| (share, ys.iter().map(|&y| density(share, y).ln()).sum())),
    );
    let model = format!(
        "let share = sample(beta(1, 1));
         for y in {ys:?} {{ observe(normal(if sample(bernoulli(share)) {{ 2 }} else {{ 0 }}, 1), y); }} share"
    );
    assert_finds(&[FIT], &model, &[exact], None);
}

#[test]
fn a_rate_that_overflows_under_most_of_its_prior() {
    let log_density = |x: f64| log_normal(x, 0.0, 1e6) + 30.0 * x - 3.0 * x.exp();
    let (exact, _) = on_grid(grid(5.0, 2000).map(|x| (x, log_density(x))));
    let model =
        "let x = sample(normal(0, 1000)); for n in [9, 10, 11] { observe(poisson(exp(x)), n); } x";
    assert_finds(&ALL, model, &[exact], None);
}

#[test]
fn choices_from_the_compound_distributions() {
    // Each has a normal posterior, or two of them.
    let spike = log_normal(1.0, 0.0, 1.0).exp();
    let slab = log_normal(1.0, 0.0, 5.0).exp();
    let share = slab / (spike + slab);
    let mixed = [
        0.8 * share,
        (share * (0.8 + 0.64) - (0.8 * share).powi(2)).sqrt(),
    ];
    let half = [
        (1.0 / std::f64::consts::PI).sqrt(),
        (0.5 - 1.0 / std::f64::consts::PI).sqrt(),
    ];
    let model = "let x = sample(mixture([1, 1], [choice([0.0]), normal(0, 2)])); observe(normal(x, 1), 1);
                 let v = sample(multivariate_normal([0, 0], [[1, 0.8], [0.8, 1]])); observe(normal(v[0], 1), 2);
                 let t = sample(truncated(normal(0, 1), 0, ())); observe(normal(t, 1), 0); [x, v[1], t]";
    let walk = "infer::kernel_infer(model, 20000, #{step: 1.5})";
    assert_finds(
        &[FIT, walk],
        model,
        &[mixed, [0.8, 0.68_f64.sqrt()], half],
        None,
    );
}

#[test]
fn it_is_exact_where_it_can_be_and_filters_a_plain_series() {
    gives(
        "let p = infer::fit(|| { let n = sample(binomial(3, 0.5)); condition(n > 0); n });
         [p.method, round(7 * p.prob(3), 9), p.table()[0].mcse, p.ess > 1e9]",
        r#"["enumerate", 1.0, 0.0, true]"#,
    );
    gives(
        "let p = infer::fit(|| { let x = 0.0; for t in 0..30 { x = sample(normal(x, 1)); observe(normal(x, 1), 0); } x });
         [p.method, p.ess >= 400, round(p.sd(), 1)]",
        r#"["smc", true, 0.8]"#,
    );
    gives(
        "let p = infer::fit(|| { let w = world::fork(); let x = w.run(|| sample(bernoulli(0.5))); w.discard(); x });
         [p.method == \"enumerate\", round(p.mean(), 1)]",
        "[false, 0.5]",
    );
}

#[test]
fn it_reaches_the_size_that_is_asked_for_in_forked_worlds_on_any_threads() {
    let script = r#"kb::put("seen", 0);
        let p = infer::fit(|| {
            let x = sample(normal(0, 10));
            for y in [1, 2] { observe(normal(x, 1), y); kb::put("seen", kb::get("seen") + 1); }
            [x, kb::get("seen")]
        }, #{ess: 1500, world_policy: "fork"});
        assert(p.ess >= 1500 && p.complete && p.worlds.len() > 0);
        assert_eq([p.map(|v| v[1]).mean(), kb::get("seen")], [2.0, 0]);
        p.values"#;
    let on = |threads| {
        value(
            &builder().threads(threads).build().unwrap().main().unwrap(),
            script,
        )
    };
    assert!(on(1) == on(3));
    all_fail(
        &world(),
        "bad_argument",
        &[
            "infer::fit(|| 1, #{ess: 0})",
            "infer::fit(|| 1, #{effects: []})",
            "infer::fit(|| 1, #{grant: #{tokens: 1}})",
            "infer::kernel_infer(|| 1, 10, #{particles: 8})",
            "infer::smc_infer(|| 1, 10, #{moves: 0})",
        ],
    );
}

#[test]
fn a_model_that_spends_is_never_run_again() {
    let main = world();
    main.mint("tokens", 5000).unwrap();
    let script = "infer::smc_infer(|| {
        budget::spend(#{tokens: 1}); let x = sample(normal(0, 100)); for i in 0..5 { observe(normal(x, 0.1), 1); } x
    }, 1000, #{grant: #{tokens: 5000}}).method";
    assert_eq!(value(&main, script), "smc");
    assert_eq!(main.balance().unwrap()["tokens"], 4000);
}
