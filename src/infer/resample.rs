//! Resampling: how many descendants each particle gets.

use rand::{Rng, RngExt};
use rand_distr::Exp1;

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
        let (len, mut counts) = (weights.len(), vec![0; weights.len()]);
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
                let (scale, mut left) = (len as f64 / weights.iter().sum::<f64>(), len);
                let mut residues = Vec::with_capacity(len);
                for (weight, count) in weights.iter().zip(&mut counts) {
                    let whole = ((weight * scale) as usize).min(left);
                    (*count, left) = (whole as u32, left - whole);
                    residues.push((weight * scale).fract());
                }
                tally(&residues, sorted_uniforms(left, rng), &mut counts);
            }
        }
        counts
    }
}

/// Independent uniform draws in order, made from exponential gaps so that they need no sorting.
fn sorted_uniforms(count: usize, rng: &mut impl Rng) -> impl Iterator<Item = f64> {
    let mut total = 0.0;
    let mut next = || {
        total += rng.sample::<f64, _>(Exp1);
        total
    };
    let (points, end) = (Vec::from_iter((0..count).map(|_| next())), next());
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
    let (mut index, mut reached) = (0, weights[0]);
    for point in points {
        while index < last && reached <= point * total {
            index += 1;
            reached += weights[index];
        }
        counts[index] += 1;
    }
}
