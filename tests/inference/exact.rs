//! Enumeration.

use crate::common::expect::{all_fail, gives};
use crate::common::world;

#[test]
fn it_follows_every_possible_outcome_once() {
    gives(
        "let p = infer::enumerate(|| {
             let a = sample(binomial(2, 0.5)); let b = sample(categorical([1, 0, 1])); assert(b != 1); condition(a + b > 0); a + b
         });
         [p.values, p.weights.map(|w| round(7 * w, 9)), round(exp(p.log_evidence), 9)]",
        "[[2, 1, 3, 2, 4], [1.0, 2.0, 2.0, 1.0, 1.0], 0.875]",
    );
    gives(
        "let p = infer::enumerate(|| 5); [p.values, p.weights, p.log_evidence]",
        "[[5], [1.0], 0.0]",
    );
}

#[test]
fn it_refuses_infinitely_many_outcomes() {
    for dist in [
        "normal(0, 1)",
        "poisson(1)",
        "dirichlet([1, 1])",
        "uniform(0, 1)",
    ] {
        all_fail(
            &world(),
            "bad_argument",
            &[&format!(
                "infer::enumerate(|| sample({dist}), #{{on_error: \"drop\"}})"
            )],
        );
    }
}

#[test]
fn a_long_path_does_not_underflow() {
    gives(
        "let p = infer::enumerate(|| { let first = sample(bernoulli(0.25)); for i in 0..2000 { condition(sample(bernoulli(0.5))); } first });
         [round(p.mean(), 9), round(p.log_evidence / ln(0.5), 6)]",
        "[0.25, 2000.0]",
    );
}
