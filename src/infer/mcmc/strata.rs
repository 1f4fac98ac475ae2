//! Keeps each of a model's alternatives in a tempered population.
//!
//! A larger model pays for its parameters before the data can reward it, so it would die out at
//! middling temperatures even if it is the likeliest in the end. The target therefore favours
//! whichever alternatives are behind, as in umbrella sampling, and the favour is divided out at last.

use std::sync::Arc;

use foldhash::HashMap;

use crate::infer::distribution::log_add;
use crate::infer::trace::Trace;
use crate::worlds::mix;

/// The most alternatives that are told apart. All others count as one more.
const MAX_STRATA: usize = 12;
/// The power to which an alternative's lag is made up. At 1 all would have equal shares.
const EVENNESS: f64 = 0.9;
/// The most favour, as a logarithm. An alternative that lags further is left to die out.
const MAX_FAVOUR: f64 = 40.0;

/// Alternatives differ in the choices that they make, or in the values of a few discrete ones.
#[derive(Clone, Default)]
pub(super) struct Strata {
    /// Whether discrete values count, and not only the structure.
    by_value: bool,
    names: Vec<u64>,
    /// For each name and then for all others, the log of what its density is multiplied by.
    favours: Vec<f64>,
}

impl Strata {
    /// The alternatives among draws from the prior.
    pub fn among(traces: &[Arc<Trace>]) -> Self {
        let mut strata = Self {
            by_value: true,
            ..Self::default()
        };
        let mut names = strata.commonest(traces);
        if names.len() > MAX_STRATA {
            strata.by_value = false;
            names = strata.commonest(traces);
        }
        names.truncate(MAX_STRATA);
        if names.len() > 1 {
            strata.favours = vec![0.0; names.len() + 1];
            strata.names = names;
        }
        strata
    }

    fn commonest(&self, traces: &[Arc<Trace>]) -> Vec<u64> {
        let mut counts = HashMap::<u64, usize>::default();
        for trace in traces {
            *counts.entry(self.name_of(trace)).or_default() += 1;
        }
        let mut names = Vec::from_iter(counts.keys().copied());
        names.sort_by_key(|name| (std::cmp::Reverse(counts[name]), *name));
        names
    }

    pub fn count(&self) -> usize {
        self.names.len().max(1)
    }

    fn name_of(&self, trace: &Trace) -> u64 {
        let counted = trace
            .choices
            .iter()
            .filter(|choice| self.by_value && choice.is_discrete());
        counted.fold(trace.structure, |name, choice| {
            mix(name, choice.coordinate as u64)
        })
    }

    fn number_of(&self, trace: &Trace) -> usize {
        let name = self.name_of(trace);
        self.names
            .iter()
            .position(|&known| known == name)
            .unwrap_or(self.names.len())
    }

    /// The log of what the density of `trace` is multiplied by.
    pub fn favour(&self, trace: &Trace) -> f64 {
        if self.names.is_empty() {
            0.0
        } else {
            self.favours[self.number_of(trace)]
        }
    }

    /// Turns the log weights of `traces`, which were drawn under these favours, into weights under
    /// new ones that even the alternatives out. Gives the new ones.
    pub fn rebalance(&self, traces: &[Arc<Trace>], log_weights: &mut [f64]) -> Self {
        let mut next = self.clone();
        if self.names.is_empty() {
            return next;
        }
        let numbers = Vec::from_iter(traces.iter().map(|trace| self.number_of(trace)));
        let mut masses = vec![f64::NEG_INFINITY; self.favours.len()];
        for (&number, log_weight) in numbers.iter().zip(&*log_weights) {
            masses[number] = log_add(masses[number], log_weight - self.favours[number]);
        }
        let largest = masses.iter().copied().fold(f64::NEG_INFINITY, f64::max);
        for (favour, mass) in next.favours.iter_mut().zip(masses) {
            if mass.is_finite() {
                *favour = (EVENNESS * (largest - mass)).min(MAX_FAVOUR);
            }
        }
        for (&number, log_weight) in numbers.iter().zip(log_weights) {
            *log_weight += next.favours[number] - self.favours[number];
        }
        next
    }
}
