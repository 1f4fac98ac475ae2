//! Which values of a posterior descend from the same particles, and what that leaves of their number.

use std::sync::Arc;

use foldhash::HashMap;

use crate::memory::Charge;
use crate::threads::Threads;
use crate::value::{Blob, Value};

/// A generation is kept only if it has at most this share of the ancestors of the one kept before.
const THINNING: f64 = 0.75;

/// The parents of a population's particles. Older resamplings are merged into ever longer spans, so
/// that the memory grows with the logarithm of their number and the work for each stays the same.
#[derive(Default)]
pub(super) struct Ancestry {
    /// The oldest first.
    spans: Vec<Span>,
}

struct Span {
    resamplings: usize,
    /// For each particle after the span, its ancestor before it.
    ancestors: Arc<Vec<u32>>,
    _charge: Charge,
}

impl Ancestry {
    pub fn record(&mut self, parents: Arc<Vec<u32>>, threads: &Threads) {
        self.spans.push(Span {
            resamplings: 1,
            _charge: Charge::new(size_of_val(&parents[..])),
            ancestors: parents,
        });
        // Of three spans of one length, the older two become one.
        let mut newest = self.spans.len() - 1;
        while newest >= 2 && self.spans[newest - 2].resamplings == self.spans[newest].resamplings {
            newest -= 2;
            let older = self.spans.remove(newest);
            let merged = &mut self.spans[newest];
            merged.resamplings += older.resamplings;
            merged.ancestors = Arc::new(threads.gather(&older.ancestors, &merged.ancestors));
        }
    }

    /// Gives an empty `genealogy` the ancestors of the particles at `places`.
    pub fn trace_back(&self, mut places: Vec<u32>, genealogy: &mut Genealogy) {
        // Only the members of the oldest generation so far are followed, and they soon are few.
        for span in self.spans.iter().rev() {
            let mut numbers = vec![u32::MAX; span.ancestors.len()];
            let mut distinct = Vec::new();
            let mut parents = Vec::with_capacity(places.len());
            for place in &mut places {
                *place = span.ancestors[*place as usize];
                let number = &mut numbers[*place as usize];
                if *number == u32::MAX {
                    *number = distinct.len() as u32;
                    distinct.push(*place);
                }
                parents.push(*number);
            }
            if distinct.len() as f64 <= THINNING * places.len() as f64 {
                genealogy.generations.push(parents);
                places = distinct;
            }
        }
    }
}

/// The ancestors of a posterior's values in some generations, from the latest back.
#[derive(Clone, Default)]
pub(super) struct Genealogy {
    /// For each value or ancestor of the generation before, its parent's number. Parents are
    /// numbered from 0 without gaps.
    generations: Vec<Vec<u32>>,
}

/// A family, which is all that descends from one ancestor: its weight, and the weighted sum of its
/// members' distances from the mean.
#[derive(Clone, Copy, Default)]
struct Clade {
    weight: f64,
    deviation: f64,
}

fn count_of(parents: &[u32]) -> usize {
    parents.iter().max().map_or(0, |&last| last as usize + 1)
}

impl Genealogy {
    pub fn is_empty(&self) -> bool {
        self.generations.is_empty()
    }

    /// Adds an older generation, given a label of each value's ancestor in it.
    pub fn add_generation(&mut self, labels: &[u32]) {
        let children = match self.generations.last() {
            Some(parents) => count_of(parents),
            None => labels.len(),
        };
        let mut label_of_child = vec![0; children];
        for (row, &label) in labels.iter().enumerate() {
            let child =
                (self.generations.iter()).fold(row, |child, parents| parents[child] as usize);
            label_of_child[child] = label;
        }
        let mut numbers = HashMap::default();
        let parents = Vec::from_iter(label_of_child.into_iter().map(|label| {
            let next = numbers.len() as u32;
            *numbers.entry(label).or_insert(next)
        }));
        if numbers.len() as f64 <= THINNING * children as f64 {
            self.generations.push(parents);
        }
    }

    /// Adds the generations of an `earlier` posterior, given the row there that each value comes from.
    pub fn continue_into(&mut self, earlier: &Self, mut rows: Vec<u32>) {
        for parents in &earlier.generations {
            for row in &mut rows {
                *row = parents.get(*row as usize).copied().unwrap_or(0);
            }
            self.add_generation(&rows);
        }
    }

    /// How many independent draws would give the mean of `xs` as precisely. The weights add up to 1.
    ///
    /// In each generation the families of its ancestors count as the independent units, as in Chan
    /// and Lai's estimator, and the generation with the largest variance decides. That estimator
    /// misses a family that holds nearly all the weight, so where the family alone fixes the
    /// number, the ancestors are also counted by their weight.
    pub fn effective_size(&self, xs: &[f64], weights: &[f64]) -> f64 {
        let mean: f64 = xs.iter().zip(weights).map(|(x, weight)| x * weight).sum();
        let mut families = Vec::from_iter(xs.iter().zip(weights).map(|(x, &weight)| Clade {
            weight,
            deviation: weight * (x - mean),
        }));
        let variance = variance_between(&families);
        let mut worst = relative_error(&families, variance);
        for parents in &self.generations {
            let mut older = vec![Clade::default(); count_of(parents)];
            for (family, &parent) in families.iter().zip(parents) {
                older[parent as usize].weight += family.weight;
                older[parent as usize].deviation += family.deviation;
            }
            families = older;
            worst = worst.max(relative_error(&families, variance));
        }
        1.0 / worst
    }

    pub fn to_value(&self) -> Value {
        let bytes =
            |parents: &Vec<u32>| Vec::from_iter(parents.iter().flat_map(|n| n.to_le_bytes()));
        self.generations.iter().map(bytes).map(Blob::from).collect()
    }

    /// Reads what [`Self::to_value`] gave, as far as it is well formed.
    pub fn from_value(stored: &Value) -> Self {
        let mut generations = Vec::new();
        for generation in stored.as_array().into_iter().flat_map(|all| all.iter()) {
            let Value::Blob(blob) = generation else { break };
            let (words, _) = blob.bytes().as_chunks();
            let parents = Vec::from_iter(words.iter().copied().map(u32::from_le_bytes));
            if count_of(&parents) > parents.len() {
                break;
            }
            generations.push(parents);
        }
        Self { generations }
    }
}

fn variance_between(families: &[Clade]) -> f64 {
    let weighed = families.iter().filter(|family| family.weight > 0.0);
    weighed
        .map(|family| family.deviation / family.weight * family.deviation)
        .sum()
}

/// The variance of the mean that these families suggest, as a share of the number's `variance`.
fn relative_error(families: &[Clade], variance: f64) -> f64 {
    let of_sums: f64 = families.iter().map(|family| family.deviation.powi(2)).sum();
    let concentration: f64 = families.iter().map(|family| family.weight.powi(2)).sum();
    let explained = variance_between(families) / variance;
    if !explained.is_finite() {
        return concentration;
    }
    // The cube leaves out the little that a few families explain by chance.
    (of_sums / variance).max(explained.powi(3) * concentration)
}
