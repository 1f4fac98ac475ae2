//! The density that a Markov chain has for its target.

use std::sync::Arc;

use foldhash::HashSet;

use super::recorder::address_of;
use super::{Guide, Trace, TraceEnd, TraceRecorder};
use crate::error::Result;
use crate::infer::execution::Step;
use crate::infer::filter::Filter;
use crate::infer::{Distribution, Execution, Model, Simulator};
use crate::value::Record;

/// The choices that a particle filter sums over, so that a trace holds only those before them.
#[derive(Clone)]
pub(in crate::infer) struct HiddenStates {
    pub addresses: HashSet<u64>,
    pub particles: usize,
}

/// A model as a density over traces.
#[derive(Clone)]
pub(in crate::infer) struct TargetDensity {
    pub model: Model,
    /// The keys of choices that no observation follows. Each run draws them afresh.
    pub predictive: HashSet<u64>,
    pub hidden_states: Option<HiddenStates>,
    /// Of how many observations a trace keeps the log weights.
    pub kept_weights: usize,
    /// Cleared once most runs that began in lockstep have had to be made again.
    pub tries_lockstep: bool,
}

impl TargetDensity {
    /// One whose traces hold every choice.
    pub fn whole(model: &Model) -> Self {
        Self {
            model: model.for_proposals(),
            predictive: HashSet::default(),
            hidden_states: None,
            kept_weights: 0,
            tries_lockstep: true,
        }
    }

    pub(super) fn is_hidden_state(&self, execution: &Execution, record: &Record) -> Result<bool> {
        let Some(states) = &self.hidden_states else {
            return Ok(false);
        };
        let prior = Distribution::of_choice(record)?.prior(0);
        Ok(states.addresses.contains(&address_of(
            execution.state.computation.address(),
            record,
            prior,
        )))
    }

    /// Runs the model from its start under `guide`. Gives nothing if it gets weight zero.
    pub async fn run(
        &self,
        simulator: &mut Simulator<'_>,
        guide: &mut impl Guide,
    ) -> Result<Option<Arc<Trace>>> {
        let execution = Execution::begin(simulator, &self.model)?;
        self.run_from(execution, simulator, guide).await
    }

    pub(super) async fn run_from(
        &self,
        mut execution: Execution,
        simulator: &mut Simulator<'_>,
        guide: &mut impl Guide,
    ) -> Result<Option<Arc<Trace>>> {
        simulator.pay(execution.fork_cost()).await?;
        simulator
            .meter
            .reserve_each(self.kept_weights, size_of::<f64>())?;
        execution.state.log_weights.reserve_exact(self.kept_weights);
        let mut recorder = TraceRecorder::default();
        let stop = recorder
            .run(&mut execution, simulator, self, guide, usize::MAX)
            .await?;
        let ending = match (stop, &self.hidden_states) {
            (Some(Step::Done(value)), _) => {
                let outcome = TraceEnd::of(&execution, value, &self.model);
                Some((outcome.log_likelihood, outcome))
            }
            (Some(Step::Choice(record)), Some(states)) => {
                Filter::estimate(
                    simulator,
                    &self.model,
                    &execution,
                    &record,
                    states.particles,
                )
                .await?
            }
            _ => None,
        };
        Ok(ending.map(|(log_likelihood, outcome)| {
            Trace::with_weights(
                recorder.choices,
                log_likelihood,
                outcome,
                execution.state.log_weights,
            )
        }))
    }
}
