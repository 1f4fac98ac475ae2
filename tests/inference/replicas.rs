//! Judges estimates by their own Monte Carlo error, which independent replicas measure.

use crate::common::expect::value;
use crate::common::world;

/// How many standard errors an estimate may be off. With 16 replicas, a right one is further off
/// about once in 6,000 tries.
const TOLERANCE: f64 = 5.0;
pub const REPLICAS: usize = 16;

/// The mean of `xs`, and its standard error.
pub fn mean_and_error(xs: &[f64]) -> (f64, f64) {
    let n = xs.len() as f64;
    let mean = xs.iter().sum::<f64>() / xs.len() as f64;
    (
        mean,
        (xs.iter().map(|x| (x - mean).powi(2)).sum::<f64>() / (n - 1.0) / n).sqrt(),
    )
}

/// How many standard errors the worst of the numbers that `body` gives lies from its `exact` value.
fn worst_error(body: &str, fault: f64, replicas: usize, exact: &[f64]) -> f64 {
    let script = format!(
        "let fault = {fault:?}; let all = []; for replica in 0..{replicas} {{ all.push({{ {body} }}); }} all"
    );
    let all: Vec<Vec<f64>> = serde_json::from_value(value(&world(), &script)).unwrap();
    assert_eq!(all[0].len(), exact.len());
    let error = |(at, exact): (usize, &f64)| {
        let (mean, error) =
            mean_and_error(&Vec::from_iter(all.iter().map(|estimates| estimates[at])));
        (mean - exact).abs() / error.max(1e-12)
    };
    exact.iter().enumerate().map(error).fold(0.0, f64::max)
}

/// The estimates that `body` gives agree with `exact`. Its model adds the variable `fault` to some
/// log weight, and they must not agree when that is 0.3: so the comparison is known to be sharp.
#[track_caller]
pub fn assert_agrees(body: &str, replicas: usize, exact: &[f64]) {
    let [right, wrong] = [0.0, 0.3].map(|fault| worst_error(body, fault, replicas, exact));
    assert!(
        right < TOLERANCE,
        "{body}\nis off by {right} standard errors"
    );
    assert!(
        wrong > TOLERANCE,
        "{body}\nwith a wrong weight is off by only {wrong} standard errors"
    );
}

/// Every method that samples, with `OPTIONS` standing for more options.
pub const SAMPLERS: [&str; 5] = [
    "infer::smc_infer(model, 1500, #{OPTIONS})",
    "infer::importance_sampling(model, 1500, #{OPTIONS})",
    "infer::kernel_infer(model, 2000, #{OPTIONS})",
    "infer::kernel_infer(model, 2000, #{kernel: \"random_walk\", check: \"warn\", OPTIONS})",
    "infer::kernel_infer(model, 600, #{kernel: \"pgas\", particles: 4, OPTIONS})",
];

/// Each method's call of `model` with few particles, and with these `options`.
pub fn methods(options: &str) -> [String; 4] {
    [
        "smc_infer(model, 40, ",
        "importance_sampling(model, 40, ",
        "kernel_infer(model, 40, ",
        "enumerate(model, ",
    ]
    .map(|call| format!("infer::{call}#{{{options}}})"))
}
