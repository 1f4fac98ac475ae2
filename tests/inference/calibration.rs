//! Simulation-based calibration: if data are made from a draw of the prior, the share of their
//! posterior that lies below that draw is uniform.

use crate::common::expect::value;
use crate::common::world;

const TRIALS: usize = 100;
/// Uniform shares have a larger Kolmogorov statistic about once in a thousand tries.
const CRITICAL: f64 = 1.95;

/// A mean and a scale.
const FIXED: &str = "
    let draw = || [sample(normal(0, 3)), sample(log_normal(0, 0.5))];
    let truth = draw.call();
    let ys = (0..4).map(|i| sample(normal(truth[0], truth[1])));
    let model = || { let v = draw.call(); for y in ys { observe(normal(v[0], v[1]), y); } factor(fault * v[1]); v };";

/// The first and the last state of a random walk.
const SERIES: &str = "
    let x = 0.0;
    let xs = (0..4).map(|t| { x = sample(normal(x, 1)); x });
    let truth = [xs[0], xs[3]];
    let ys = xs.map(|x| sample(normal(x, 1)));
    let model = || {
        let x = 0.0;
        let path = ys.map(|y| { x = sample(normal(x, 1)); observe(normal(x, 1), y); x });
        factor(fault * x);
        [path[0], x]
    };";

/// The worse Kolmogorov statistic of the two numbers, and how many posteriors were called unconverged.
fn calibrate(problem: &str, method: &str, fault: f64, trials: usize) -> (f64, usize) {
    let script = format!(
        "let fault = {fault:?};
         {problem}
         let p = infer::{method};
         let values = p.values;
         let below = [0, 1].map(|i| {{
             let share = 0.0;
             for (weight, row) in p.weights {{ if values[row][i] < truth[i] {{ share += weight; }} }}
             share
         }});
         [below, p.unconverged != ()]"
    );
    // Each trial is an evaluation of its own, and so is far from the time limit.
    let main = world();
    let trial = |_| serde_json::from_value(value(&main, &script)).unwrap();
    let results: Vec<([f64; 2], bool)> = (0..trials).map(trial).collect();
    let mut worst = 0.0_f64;
    for number in 0..2 {
        let mut shares = Vec::from_iter(results.iter().map(|(below, _)| below[number]));
        shares.sort_by(f64::total_cmp);
        for (rank, share) in shares.into_iter().enumerate() {
            worst = worst.max((share - (rank as f64 + 0.5) / trials as f64).abs());
        }
    }
    let refused = results.iter().filter(|(_, is_refused)| *is_refused).count();
    (worst * (trials as f64).sqrt(), refused)
}

/// The method is calibrated, and is not once a `factor` that the data lack is planted in the model.
/// Gives how many of its right posteriors were called unconverged.
#[track_caller]
fn assert_calibrated(problem: &str, method: &str) -> usize {
    let (right, refused) = calibrate(problem, method, 0.0, TRIALS);
    assert!(right < CRITICAL, "{method} is off by {right}");
    let (wrong, _) = calibrate(problem, method, -4.0, TRIALS / 2);
    assert!(
        wrong > CRITICAL,
        "{method} with a wrong weight is off by only {wrong}"
    );
    refused
}

#[test]
fn fit_is_calibrated_and_refuses_nothing() {
    assert_eq!(assert_calibrated(FIXED, "fit(model, #{ess: 100})"), 0);
}

#[test]
fn smc_is_calibrated_and_refuses_nothing() {
    assert_eq!(assert_calibrated(FIXED, "smc_infer(model, 1000)"), 0);
    assert_eq!(assert_calibrated(SERIES, "smc_infer(model, 1000)"), 0);
}

#[test]
fn the_adaptive_kernel_is_calibrated_and_refuses_nothing() {
    assert_eq!(assert_calibrated(FIXED, "kernel_infer(model, 1000)"), 0);
}

#[test]
fn the_other_methods_are_calibrated() {
    assert_calibrated(
        SERIES,
        "kernel_infer(model, 100, #{kernel: \"pgas\", particles: 4})",
    );
    assert_calibrated(SERIES, "kernel_infer(model, 600, #{kernel: \"mh\"})");
    assert_calibrated(FIXED, "kernel_infer(model, 600, #{step: 1.0})");
    assert_calibrated(FIXED, "importance_sampling(model, 1000)");
}
