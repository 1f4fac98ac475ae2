//! How well Markov chains have mixed: rank-normalised split R-hat and the effective sample size, as
//! Vehtari, Gelman, Simpson, Carpenter and Bürkner (2021) define them.

use std::f64::consts::SQRT_2;
use std::ops::Range;

use statrs::function::erf::erfc_inv;

use crate::error::Result;
use crate::limits::Meter;

/// A longer half of a chain is averaged in blocks, which keeps its autocorrelations cheap.
const MAX_BLOCKS: usize = 1000;

/// The rows of one chain, when `chains` share `len` rows.
pub(in crate::infer) fn rows_of_chain(chain: usize, chains: usize, len: usize) -> Range<usize> {
    chain * len / chains..(chain + 1) * len / chains
}

/// The draws of one number, as the first and second half of each chain.
pub(super) struct SplitChains {
    draws: Vec<f64>,
    half: usize,
}

impl SplitChains {
    /// Gives nothing if the chains are too short to be judged.
    pub fn new(xs: &[f64], chains: usize) -> Option<Self> {
        let half = xs.len() / chains / 2;
        if half < 2 {
            return None;
        }
        let mut draws = Vec::with_capacity(xs.len());
        for chain in 0..chains {
            let own = &xs[rows_of_chain(chain, chains, xs.len())];
            draws.extend(&own[..half]);
            draws.extend(&own[own.len() - half..]);
        }
        Some(Self { draws, half })
    }

    /// R-hat, as the worse of the bulk's and the tails', and the bulk's effective sample size.
    pub fn r_hat_and_ess(&self, meter: &mut Meter) -> Result<(f64, f64)> {
        meter.burn(16 * self.draws.len())?;
        let mut sorted = Vec::from_iter(self.draws.iter().copied().zip(0..));
        sorted.sort_unstable_by(|a, b| a.0.total_cmp(&b.0));
        let bulk = self.normal_scores(&sorted);
        let middle = sorted.len() / 2;
        let median = sorted[middle - 1].0.midpoint(sorted[middle].0);
        for (x, _) in &mut sorted {
            *x = (*x - median).abs();
        }
        // The stable sort merges the two runs that folding has left.
        sorted[..middle].reverse();
        sorted.sort_by(|a, b| a.0.total_cmp(&b.0));
        let folded = self.normal_scores(&sorted);
        Ok((bulk.r_hat().max(folded.r_hat()), bulk.ess(meter)?))
    }

    /// Puts in each draw's place the normal quantile of its rank. Ties share their mean rank.
    fn normal_scores(&self, sorted: &[(f64, usize)]) -> Self {
        let mut draws = vec![0.0; sorted.len()];
        let mut before = 0;
        for ties in sorted.chunk_by(|a, b| a.0.total_cmp(&b.0).is_eq()) {
            let rank = before as f64 + (ties.len() + 1) as f64 / 2.0;
            let share = (rank - 0.375) / (sorted.len() as f64 + 0.25);
            let score = -SQRT_2 * erfc_inv(2.0 * share);
            for &(_, place) in ties {
                draws[place] = score;
            }
            before += ties.len();
        }
        Self {
            draws,
            half: self.half,
        }
    }

    fn halves(&self) -> impl Iterator<Item = &[f64]> {
        self.draws.chunks_exact(self.half)
    }

    fn is_constant(&self) -> bool {
        self.draws.iter().all(|&x| x == self.draws[0])
    }

    /// The variance within chains, and the estimate of the whole that adds the one between them.
    fn variances(&self) -> (f64, f64) {
        let means = Vec::from_iter(self.halves().map(mean));
        let each = self.halves().zip(&means);
        let count = means.len() as f64;
        let within = each
            .map(|(half, &mean)| covariance(half, mean, 0))
            .sum::<f64>()
            / count;
        let between = covariance(&means, mean(&means), 0) * count / (count - 1.0);
        let len = self.half as f64;
        (within * len / (len - 1.0), within + between)
    }

    fn r_hat(&self) -> f64 {
        if self.is_constant() {
            return 1.0;
        }
        if self.halves().all(|half| half.iter().all(|&x| x == half[0])) {
            return f64::INFINITY;
        }
        let (within, whole) = self.variances();
        (whole / within).sqrt()
    }

    /// The effective sample size for the mean.
    pub fn ess(&self, meter: &mut Meter) -> Result<f64> {
        let count = self.draws.len() as f64;
        let size = self.half.div_ceil(MAX_BLOCKS);
        let blocks = Self {
            draws: (self
                .halves()
                .flat_map(|half| half.chunks_exact(size).map(mean)))
            .collect(),
            half: self.half / size,
        };
        if blocks.is_constant() {
            return Ok(count);
        }
        let (within, whole) = blocks.variances();
        let means = Vec::from_iter(blocks.halves().map(mean));
        let correlation = |lag: usize| {
            if lag == 0 {
                return 1.0;
            }
            let each = blocks.halves().zip(&means);
            let total: f64 = each.map(|(half, &mean)| covariance(half, mean, lag)).sum();
            1.0 - (within - total / means.len() as f64) / whole
        };
        // Geyer's rule: add pairs of lags for as long as they stay positive, and let none rise.
        let mut time = -1.0;
        let mut previous = f64::INFINITY;
        for lag in (0..blocks.half - 1).step_by(2) {
            meter.burn(blocks.draws.len() / 2)?;
            let even = correlation(lag);
            previous = previous.min(even + correlation(lag + 1));
            if previous <= 0.0 {
                time += even.max(0.0);
                break;
            }
            time += 2.0 * previous;
        }
        let of_blocks = blocks.draws.len() as f64 / time.max(1.0 / count.log10());
        Ok(of_blocks * self.variances().1 / whole)
    }
}

fn mean(xs: &[f64]) -> f64 {
    xs.iter().sum::<f64>() / xs.len() as f64
}

fn covariance(xs: &[f64], centre: f64, lag: usize) -> f64 {
    let pairs = xs.iter().zip(&xs[lag..]);
    pairs.map(|(a, b)| (a - centre) * (b - centre)).sum::<f64>() / xs.len() as f64
}
