//! Resampling: how many descendants each particle gets.

use std::sync::Arc;

use rand::{Rng, RngExt};
use rand_distr::Exp1;

use super::weights::Weights;
use crate::threads::{BLOCK, Threads};

/// The places in one block that resampling has emptied.
#[derive(Clone, Default)]
struct Vacancies {
    slots: Vec<u32>,
    /// How many the blocks before it have.
    before: usize,
}

/// What a resampling does. A particle that survives stays where it is, and the other copies fill the
/// empty places in order.
pub(super) struct Offspring {
    pub counts: Vec<u32>,
    /// For each place, that of the particle which it holds a copy of afterwards.
    pub parents: Arc<Vec<u32>>,
    /// How many places get a new copy.
    pub copies: usize,
}

/// The empty places among `counts`, and a place once for each further copy. The first is `first`.
fn vacancies_and_copies(counts: &[u32], first: usize) -> (Vacancies, Vec<u32>) {
    // Places are written whether or not they are kept, since a branch would be mispredicted.
    const FEW: usize = 4;
    let copies: usize = counts
        .iter()
        .map(|count| count.saturating_sub(1) as usize)
        .sum();
    let mut sources = vec![0; copies + FEW];
    let mut slots = vec![0; counts.len() + 1];
    let mut vacant = 0;
    let mut copied = 0;
    for (place, &count) in (first as u32..).zip(counts) {
        slots[vacant] = place;
        vacant += usize::from(count == 0);
        let more = count.saturating_sub(1) as usize;
        sources[copied..copied + FEW].fill(place);
        if more > FEW {
            sources[copied..copied + more].fill(place);
        }
        copied += more;
    }
    slots.truncate(vacant);
    sources.truncate(copies);
    (Vacancies { slots, before: 0 }, sources)
}

impl Offspring {
    fn new(counts: Vec<u32>, threads: &Threads) -> Self {
        let blocks = counts.chunks(BLOCK).enumerate();
        let found = threads.map(blocks, |(block, counts)| {
            vacancies_and_copies(counts, block * BLOCK)
        });
        let mut vacancies = Vec::with_capacity(found.len());
        let mut sources = Vec::with_capacity(counts.len());
        let mut before = 0;
        for (mut block, copies) in found {
            block.before = before;
            before += block.slots.len();
            vacancies.push(block);
            sources.extend_from_slice(&copies);
        }
        let mut parents = vec![0; counts.len()];
        let blocks = parents.chunks_mut(BLOCK).zip(&vacancies).enumerate();
        threads.for_each(blocks, |(block, (parents, vacancies))| {
            for (parent, place) in parents.iter_mut().zip((block * BLOCK) as u32..) {
                *parent = place;
            }
            for (&slot, &source) in vacancies.slots.iter().zip(&sources[vacancies.before..]) {
                parents[slot as usize % BLOCK] = source;
            }
        });
        Self {
            counts,
            parents: Arc::new(parents),
            copies: sources.len(),
        }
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

    pub(super) fn offspring(
        self,
        weights: &Weights,
        rng: &mut impl Rng,
        threads: &Threads,
    ) -> Offspring {
        Offspring::new(self.counts(weights, rng, threads), threads)
    }

    /// Counts that add up to the number of weights, of which some are positive.
    pub(super) fn counts(self, all: &Weights, rng: &mut impl Rng, threads: &Threads) -> Vec<u32> {
        let weights = &all.scaled[..];
        let len = weights.len();
        let mut counts = vec![0; len];
        let stratum = |index: usize, offset: f64| (index as f64 + offset) / len as f64;
        match self {
            Self::Systematic => return all.systematic_counts(rng.random(), threads),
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
