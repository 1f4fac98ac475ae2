//! A trace: the choices of one execution, with which the model can be run again.

mod batch;
mod guide;
mod recorder;
mod target;

use std::sync::Arc;

use rand_xoshiro::Xoshiro256PlusPlus;

use super::posterior::{PosteriorRow, Sample};
use super::{Execution, Model};
use crate::memory::Charge;
use crate::value::Value;
use crate::worlds::mix;

pub(super) use batch::LockstepRecord;
pub(super) use guide::{FromPrior, Guidance, Guide, Parameterisation, Revision};
pub(super) use recorder::{ChoicePoint, TraceRecorder};
pub(super) use target::{HiddenStates, TargetDensity};

pub(super) type Random = Xoshiro256PlusPlus;

/// The values that a choice can have.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Domain {
    /// Any float.
    Unbounded,
    /// Positive or bounded floats.
    Bounded,
    /// This many outcomes, which may be infinity.
    Discrete(f64),
}

/// Where a choice is made, and from what.
#[derive(Clone, Copy)]
pub(super) struct Site {
    /// Stands for the calls that led to it and the family of its distribution.
    pub address: u64,
    /// Stands for the address and how often it came before, so it pairs the choices of two traces.
    pub key: u64,
    pub domain: Domain,
    pub location: f64,
    pub scale: f64,
    /// How many observations came before it.
    pub observations: usize,
    /// The sum of their log weights.
    pub log_likelihood: f64,
}

#[derive(Clone, Copy)]
pub(super) struct Choice {
    pub site: Site,
    pub coordinate: f64,
    pub log_prior: f64,
}

impl Choice {
    pub fn is_discrete(&self) -> bool {
        matches!(self.site.domain, Domain::Discrete(_))
    }

    /// The coordinate, measured in its prior's own location and scale.
    pub fn standardised(&self) -> f64 {
        (self.coordinate - self.site.location) / self.site.scale
    }
}

/// What an execution has ended with.
#[derive(Clone)]
pub(super) struct TraceEnd {
    pub value: Value,
    pub log_likelihood: f64,
    pub observations: usize,
    pub origin: Option<PosteriorRow>,
    pub has_hidden_draws: bool,
    /// The world's descriptor, if the posterior lists them.
    pub world: Value,
}

impl TraceEnd {
    pub fn of(execution: &Execution, value: Value, model: &Model) -> Self {
        Self {
            value,
            log_likelihood: execution.state.log_likelihood,
            observations: execution.state.observations,
            origin: execution.state.origin.clone(),
            has_hidden_draws: execution.state.has_hidden_draws,
            world: model
                .lists_worlds
                .then(|| execution.world.final_descriptor())
                .into(),
        }
    }

    pub fn sample(&self, log_weight: f64) -> Sample {
        Sample {
            value: self.value.clone(),
            log_weight,
            score: self.log_likelihood,
            origin: self.origin.clone(),
        }
    }
}

pub(super) struct Trace {
    pub choices: Vec<Choice>,
    pub log_prior: f64,
    /// The outcome's own, or else a filter's estimate that sums over the hidden states.
    pub log_likelihood: f64,
    /// The same in traces that make the same choices in the same order.
    pub structure: u64,
    pub outcome: TraceEnd,
    /// The log weight of each observation, as far as the target keeps them.
    pub log_weights: Vec<f64>,
    _charge: Charge,
}

impl Trace {
    pub fn new(choices: Vec<Choice>, log_likelihood: f64, outcome: TraceEnd) -> Arc<Self> {
        Self::with_weights(choices, log_likelihood, outcome, Vec::new())
    }

    fn with_weights(
        choices: Vec<Choice>,
        log_likelihood: f64,
        outcome: TraceEnd,
        log_weights: Vec<f64>,
    ) -> Arc<Self> {
        let bytes = choices.capacity() * size_of::<Choice>() + size_of_val(&log_weights[..]);
        Arc::new(Self {
            log_weights,
            log_prior: choices.iter().map(|choice| choice.log_prior).sum(),
            log_likelihood,
            structure: choices
                .iter()
                .fold(0, |hash, choice| mix(hash, choice.site.key)),
            outcome,
            _charge: Charge::new(size_of::<Self>() + bytes),
            choices,
        })
    }

    /// Whether a prior has another location or scale than in a trace of the same structure.
    pub fn is_rescaled(&self, other: &Self) -> bool {
        let mut pairs = self.choices.iter().zip(&other.choices);
        pairs.any(|(a, b)| a.site.location != b.site.location || a.site.scale != b.site.scale)
    }
}
