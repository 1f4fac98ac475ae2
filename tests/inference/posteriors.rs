//! What a posterior tells.

use crate::common::expect::{all_fail, gives, value};
use crate::common::world;
use crate::inference::replicas::methods;

const DIE: &str =
    "let p = infer::enumerate(|| [10, 20, 30, 40][sample(categorical([1, 2, 4, 1]))]);";

#[test]
fn its_figures_are_weighted() {
    gives(
        &format!(
            "{DIE} [[p.mean(), p.sd() ** 2, p.prob(20), p.prob(20.0), p.prob(5), p.ess * 22, exp(log_prob(p, 30))].map(|x| round(x, 6)),
                    [0, 0.125, 0.13, 0.5, 1].map(|q| p.quantile(q)), p.best()]"
        ),
        "[[26.25, 73.4375, 0.25, 0.25, 0.0, 64.0, 0.5], [10, 10, 20, 30, 40], 30]",
    );
}

#[test]
fn map_keeps_the_weights_and_booleans_count_as_numbers() {
    gives(
        &format!(
            "{DIE} let q = p.map(|x| x > 25); [q.weights == p.weights, round(q.mean(), 9), round(q.sd() ** 2, 9), q.best(), p.values]"
        ),
        "[true, 0.625, 0.234375, true, [10, 20, 30, 40]]",
    );
    let misuses = [
        "p.quantile(2)",
        "p.map(|x| [x]).mean()",
        "p.prob(|x| x > 1)",
    ]
    .map(|call| format!("{DIE} {call}"));
    all_fail(
        &world(),
        "bad_argument",
        &misuses.each_ref().map(String::as_str),
    );
}

#[test]
fn the_summary_is_data_and_is_the_json_form() {
    gives(
        &format!(
            "{DIE} kb::put(\"p\", p.summary()); [parse_json(to_json(p)) == p.summary(), p.summary().median]"
        ),
        "[true, 30]",
    );
    assert_eq!(
        value(&world(), &format!("{DIE} p")),
        value(&world(), &format!("{DIE} p.summary()"))
    );
}

#[test]
fn every_method_gives_the_same_properties() {
    for (policy, has_worlds) in [("fresh", false), ("fork", true)] {
        for method in methods(&format!("world_policy: {policy:?}")) {
            gives(
                &format!(
                    "let model = || {{ let x = sample(choice([1, 2, 3])); condition(x > 1); factor(x); x }}; let p = {method};
                     [p.values.len() == p.weights.len(), 1 in p.values, round(p.weights.sum(), 9), p.ess > 0 && p.ancestors > 0, p.dropped, p.best(),
                      p.log_evidence == (), p.worlds.len() > 0, p.worlds.all(|w| w.status == \"discarded\" && w.purpose == \"particle\")]"
                ),
                &format!("[true, false, 1.0, true, 0, 3, {}, {has_worlds}, true]", method.contains("kernel")),
            );
        }
    }
}

#[test]
fn samplers_rank_by_likelihood_and_enumeration_by_joint_probability() {
    gives(
        "let model = || { let rare = sample(bernoulli(0.1)); factor(if rare { 1 } else { 0 }); factor(0); rare };
         [infer::smc_infer(model, 500, #{resample_threshold: 1}).best(), infer::kernel_infer(model, 500).best(), infer::enumerate(model).best()]",
        "[true, true, false]",
    );
}

#[test]
fn few_ancestors_earn_a_warning() {
    let model = "|| { let x = sample(normal(0, 1)); for t in 0..300 { observe(normal(sample(normal(0, 1)), 0.3), 0); } x }";
    let outcome = world().evaluate(format!(
        "let p = infer::smc_infer({model}, 100); let xs = p.values; xs.sort(|a, b| a - b); xs.dedup(); assert_eq(xs.len(), p.ancestors); p.ancestors"
    ));
    assert!(outcome.result.unwrap().as_int().unwrap() < 10);
    assert!(outcome.warnings[0].contains("ancestors"));
    assert!(
        world()
            .evaluate("infer::smc_infer(|| sample(normal(0, 1)), 100)")
            .warnings
            .is_empty()
    );
}

#[test]
fn it_prints_as_a_short_table() {
    let printed = |model: &str| {
        world()
            .eval(format!("`${{infer::enumerate(|| {model})}}`"))
            .unwrap()
            .to_string()
    };
    let rows = |model| {
        Vec::from_iter(
            printed(model)
                .lines()
                .skip(1)
                .map(|line| line.trim_matches([' ', '#']).to_string()),
        )
    };
    assert_eq!(
        rows("sample(choice([1.5, 0.5, 1.5, 1.5]))")[1..],
        ["0.5  25.0%", "1.5  75.0%"]
    );
    assert_eq!(
        rows("sample(choice([\"a\", \"b\", \"b\", \"b\"]))"),
        ["\"b\"  75.0%", "\"a\"  25.0%"]
    );
    let even = "sample(categorical([1, 1, 1])) * 4 + sample(choice([0, 1, 2, 3]))";
    assert_eq!(
        rows(even)[1..],
        [0, 2, 4, 6, 8, 10].map(|low| format!("{low} to {}  16.7%", low + 1))
    );
    assert_eq!(
        rows("#{name: \"x\", n: sample(binomial(100, 0.5))}"),
        ["n  mean 50.00  sd 5.00  5% 42.00  median 50.00  95% 58.00"]
    );
    for odd in [
        "()",
        "ln(-1.0)",
        "sample(binomial(20, 0.5)) * 1e307",
        "ln(sample(binomial(20, 0.1)))",
        "[]",
    ] {
        assert!(printed(odd).lines().count() <= 12, "{odd}");
    }
}

#[test]
fn a_particles_warning_is_kept_once_by_every_method() {
    let model = "|| { let x = sample(bernoulli(0.5)); [1, 2].filter(|n| n % 2); factor(0.0); x }";
    for call in [
        format!("infer::smc_infer({model}, 2000)"),
        format!("infer::importance_sampling({model}, 2000)"),
        format!("infer::kernel_infer({model}, 200)"),
        format!("infer::enumerate({model})"),
    ] {
        let outcome = world().evaluate(&call);
        outcome.result.unwrap();
        let about_the_test = outcome.warnings.iter().filter(|w| w.contains("`true`"));
        assert_eq!(about_the_test.count(), 1, "{call}: {:?}", outcome.warnings);
    }
}
