//! The weights of a population, from their logarithms.

use std::f64::consts::LOG2_E;

use crate::threads::{BLOCK, Threads, vectorised};
use crate::value::{Array, Value};

/// How many running sums or maxima are kept side by side, so that they do not wait for each other.
const WIDTH: usize = 8;

/// Weights scaled so that the largest is 1, which keeps tiny ones from underflowing.
pub(super) struct Weights {
    pub scaled: Vec<f64>,
    pub total: f64,
    /// The logarithm of what was the largest.
    pub log_scale: f64,
    /// The total of each block, and that of the squares.
    sums: Vec<[f64; 2]>,
}

/// Folds `numbers` with `step` into several results side by side, each starting from `identity`.
#[inline(always)]
fn reduce(numbers: &[f64], identity: f64, step: impl Fn(f64, f64) -> f64) -> [f64; WIDTH] {
    let (rows, rest) = numbers.as_chunks::<WIDTH>();
    let mut results = [identity; WIDTH];
    for row in rows {
        for (result, &number) in results.iter_mut().zip(row) {
            *result = step(*result, number);
        }
    }
    for (result, &number) in results.iter_mut().zip(rest) {
        *result = step(*result, number);
    }
    results
}

/// The largest of `logs`, of which none is NaN.
fn largest(logs: &[f64]) -> f64 {
    let larger = |a: f64, b: f64| if b > a { b } else { a };
    let maxima = vectorised(
        #[inline(always)]
        || reduce(logs, f64::NEG_INFINITY, larger),
    );
    maxima.into_iter().fold(f64::NEG_INFINITY, larger)
}

/// `exp(x)` for `x <= 0`, to within a few units in the last place, and 0 where that is subnormal.
/// Unlike the system's, it has no branch or call, so a loop around it vectorises.
#[inline(always)]
fn exp_of_negative(x: f64) -> f64 {
    const UNDERFLOW: f64 = -708.0;
    // Adding this rounds to an integer, which is left in the lowest bits.
    const ROUNDER: f64 = 1.5 * (1_u64 << 52) as f64;
    // Two parts of ln 2, of which the first can be multiplied by an exponent without rounding.
    const LN_2_HIGH: f64 = 0.693_145_751_953_125;
    const LN_2_LOW: f64 = 1.428_606_820_309_417_3e-6;
    const DEGREE: usize = 12;
    const TAYLOR: [f64; DEGREE + 1] = {
        let mut terms = [1.0; DEGREE + 1];
        let mut power = 1;
        while power <= DEGREE {
            terms[power] = terms[power - 1] / power as f64;
            power += 1;
        }
        terms
    };

    let rounded = x * LOG2_E + ROUNDER;
    let exponent = rounded - ROUNDER;
    let rest = x - exponent * LN_2_HIGH - exponent * LN_2_LOW;
    let mut series = TAYLOR[DEGREE];
    for power in (0..DEGREE).rev() {
        series = series * rest + TAYLOR[power];
    }
    let power_of_two = f64::from_bits(rounded.to_bits().wrapping_add(1023) << 52);
    if x >= UNDERFLOW {
        series * power_of_two
    } else {
        0.0
    }
}

/// Fills a block of weights, and gives their total and that of their squares.
#[inline(always)]
fn exponentiate(scaled: &mut [f64], logs: &[f64], log_scale: f64) -> [f64; 2] {
    for (weight, log) in scaled.iter_mut().zip(logs) {
        *weight = exp_of_negative(log - log_scale);
    }
    let totals = reduce(scaled, 0.0, |total, weight| total + weight);
    let squares = reduce(scaled, 0.0, |total, weight| total + weight * weight);
    [totals.iter().sum(), squares.iter().sum()]
}

impl Weights {
    pub fn from_logs(logs: Vec<f64>) -> Self {
        Self::of(&logs, Threads::alone())
    }

    pub fn of(logs: &[f64], threads: &Threads) -> Self {
        let log_scale = largest(&threads.map(logs.chunks(BLOCK), largest));
        let mut scaled = vec![0.0; logs.len()];
        let sums = threads.map(
            scaled.chunks_mut(BLOCK).zip(logs.chunks(BLOCK)),
            |(scaled, logs)| {
                vectorised(
                    #[inline(always)]
                    || exponentiate(scaled, logs, log_scale),
                )
            },
        );
        Self {
            total: sums.iter().map(|[total, _]| total).sum(),
            scaled,
            log_scale,
            sums,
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
        let squares: f64 = self.sums.iter().map(|[_, squares]| squares).sum();
        self.total * self.total / squares
    }

    /// How many of the evenly spaced points, of which the first lies at `offset` of a space, fall on
    /// each weight's share. It has no branch that depends on the weights.
    pub fn systematic_counts(&self, offset: f64, threads: &Threads) -> Vec<u32> {
        let len = self.scaled.len();
        let scale = len as f64 / self.total;
        let shift = (1.0 - offset).min(1.0_f64.next_down());
        let points_below = |reached: f64| (reached * scale + shift).min(len as f64) as u32;
        let mut starts = vec![0.0];
        for [total, _] in &self.sums {
            starts.push(starts[starts.len() - 1] + total);
        }
        let mut counts = vec![0; len];
        let blocks = counts.chunks_mut(BLOCK).zip(self.scaled.chunks(BLOCK));
        threads.for_each(blocks.zip(&starts), |((counts, weights), &start)| {
            let mut within = 0.0;
            let mut before = points_below(start);
            for (count, weight) in counts.iter_mut().zip(weights) {
                within += weight;
                let below = points_below(start + within);
                *count = below - before;
                before = below;
            }
        });
        // Rounding may leave out the last point, which must not go to a particle of weight zero.
        let last = self.scaled.iter().rposition(|&weight| weight > 0.0);
        counts[last.unwrap_or(0)] += len as u32 - points_below(self.total);
        counts
    }
}

/// An array of the sums of the first one, two, and so on of `weights`.
pub(super) fn running_totals(weights: impl Iterator<Item = f64>) -> Value {
    let mut total = 0.0;
    Value::from_iter(weights.map(|weight| {
        total += weight;
        total
    }))
}

/// The last of some [`running_totals`].
pub(super) fn grand_total(totals: &Array) -> f64 {
    let last = totals.get(totals.len().saturating_sub(1));
    last.and_then(Value::as_number).unwrap_or(0.0)
}

/// The index of the weight that covers this `share`, below 1, of some [`running_totals`].
pub(super) fn index_at(totals: &Array, share: f64) -> usize {
    let all = grand_total(totals);
    // Rounding must not lead past the last weight that is positive.
    let point = (share * all).min(all.next_down());
    let mut low = 0;
    let mut high = totals.len().saturating_sub(1);
    while low < high {
        let middle = low.midpoint(high);
        let total = totals.get(middle).and_then(Value::as_number);
        if total.is_some_and(|total| total > point) {
            high = middle;
        } else {
            low = middle + 1;
        }
    }
    low
}

#[cfg(test)]
mod tests {
    use super::exp_of_negative;

    #[test]
    fn the_exponential_agrees_with_the_systems() {
        for step in 0..=708_000 {
            let x = -f64::from(step) / 1000.0;
            let ratio = exp_of_negative(x) / x.exp();
            assert!((ratio - 1.0).abs() < 1e-15, "at {x}");
        }
        assert_eq!(exp_of_negative(0.0), 1.0);
        assert_eq!(exp_of_negative(-1e300), 0.0);
        assert_eq!(exp_of_negative(f64::NEG_INFINITY), 0.0);
    }
}
