//! Weights, and resampling: how many descendants each particle gets.

use rand::{Rng, RngExt};
use rand_distr::Exp1;

/// Weights scaled so that the largest is 1, which keeps tiny ones from underflowing.
pub(super) struct Weights {
    pub scaled: Vec<f64>,
    pub total: f64,
    /// The logarithm of what was the largest.
    pub log_scale: f64,
}

impl Weights {
    pub fn from_logs(mut logs: Vec<f64>) -> Self {
        let log_scale = logs.iter().copied().fold(f64::NEG_INFINITY, f64::max);
        for log in &mut logs {
            *log = (*log - log_scale).exp();
        }
        Self {
            total: logs.iter().sum(),
            scaled: logs,
            log_scale,
        }
    }

    pub fn are_all_zero(&self) -> bool {
        self.log_scale == f64::NEG_INFINITY
    }

    pub fn log_total(&self) -> f64 {
        self.log_scale + self.total.ln()
    }

    pub fn log_mean(&self) -> f64 {
        self.log_scale + (self.total / self.scaled.len() as f64).ln()
    }

    /// Kish's effective sample size.
    pub fn ess(&self) -> f64 {
        self.total * self.total
            / self
                .scaled
                .iter()
                .map(|weight| weight * weight)
                .sum::<f64>()
    }
}

/// A way of resampling. In each, a particle's expected count is in proportion to its weight.
#[derive(Clone, Copy)]
pub enum Scheme {
    Systematic,
    Stratified,
    Residual,
    Multinomial,
}

impl Scheme {
    pub const NAMED: [(&str, Self); 4] = [
        ("systematic", Self::Systematic),
        ("stratified", Self::Stratified),
        ("residual", Self::Residual),
        ("multinomial", Self::Multinomial),
    ];

    /// Counts that add up to the number of `weights`, of which some are positive.
    pub(super) fn counts(self, weights: &[f64], rng: &mut impl Rng) -> Vec<u32> {
        let len = weights.len();
        let mut counts = vec![0; len];
        let stratum = |index: usize, offset: f64| (index as f64 + offset) / len as f64;
        match self {
            Self::Systematic => {
                let offset = rng.random();
                tally(
                    weights,
                    (0..len).map(|index| stratum(index, offset)),
                    &mut counts,
                );
            }
            Self::Stratified => tally(
                weights,
                (0..len).map(|index| stratum(index, rng.random())),
                &mut counts,
            ),
            Self::Multinomial => tally(weights, sorted_uniforms(len, rng), &mut counts),
            Self::Residual => {
                let scale = len as f64 / weights.iter().sum::<f64>();
                let mut left = len;
                let mut residues = Vec::with_capacity(len);
                for (weight, count) in weights.iter().zip(&mut counts) {
                    let whole = ((weight * scale) as usize).min(left);
                    *count = whole as u32;
                    left -= whole;
                    residues.push((weight * scale).fract());
                }
                tally(&residues, sorted_uniforms(left, rng), &mut counts);
            }
        }
        counts
    }
}

/// An index, drawn in proportion to its weight.
pub(super) fn pick(weights: impl Iterator<Item = f64> + Clone, rng: &mut impl Rng) -> usize {
    let mut left = rng.random::<f64>() * weights.clone().sum::<f64>();
    let mut chosen = 0;
    for (index, weight) in weights.enumerate().filter(|(_, weight)| *weight > 0.0) {
        chosen = index;
        left -= weight;
        if left < 0.0 {
            break;
        }
    }
    chosen
}

/// Independent uniform draws in order, made from exponential gaps so that they need no sorting.
fn sorted_uniforms(count: usize, rng: &mut impl Rng) -> impl Iterator<Item = f64> {
    let mut total = 0.0;
    let mut next = || {
        total += rng.sample::<f64, _>(Exp1);
        total
    };
    let points = Vec::from_iter((0..count).map(|_| next()));
    let end = next();
    points.into_iter().map(move |point| point / end)
}

/// Counts the `points`, which rise from 0 to 1, that fall on each weight's share.
fn tally(weights: &[f64], points: impl Iterator<Item = f64>, counts: &mut [u32]) {
    let total: f64 = weights.iter().sum();
    // Rounding must not carry a point on to a particle of weight zero.
    let last = weights
        .iter()
        .rposition(|&weight| weight > 0.0)
        .unwrap_or(0);
    let mut index = 0;
    let mut reached = weights[0];
    for point in points {
        while index < last && reached <= point * total {
            index += 1;
            reached += weights[index];
        }
        counts[index] += 1;
    }
}
