//! Runs a model under many guides at once.

use std::sync::Arc;

use super::{Guide, TargetDensity, Trace};
use crate::error::Result;
use crate::infer::execution::ModelState;
use crate::infer::lockstep::{self, RunFate};
use crate::infer::{Execution, Simulator};
use crate::runtime::Computation;

/// How many runs have begun in lockstep, and how many of those had to be made again.
#[derive(Clone, Copy, Default)]
pub(in crate::infer) struct LockstepRecord {
    begun: usize,
    repeated: usize,
}

impl LockstepRecord {
    pub fn add(&mut self, other: Self) {
        self.begun += other.begun;
        self.repeated += other.repeated;
    }

    pub fn is_wasteful(self) -> bool {
        2 * self.repeated > self.begun
    }
}

impl TargetDensity {
    /// Whether it may be faster to make many runs at once. No result depends on how they are then made.
    pub fn gains_from_batches(&self) -> bool {
        self.hidden_states.is_none() && self.kept_weights == 0
    }

    /// What [`Self::run`] gives for each of `guides` in turn.
    pub async fn run_many<G: Guide + Clone>(
        &self,
        simulator: &mut Simulator<'_>,
        guides: &mut [G],
        record: &mut LockstepRecord,
    ) -> Result<Vec<Option<Arc<Trace>>>> {
        let mut traces = Vec::with_capacity(guides.len());
        let is_tried = self.tries_lockstep && self.gains_from_batches();
        if !(is_tried && lockstep::is_possible(simulator, &self.model, guides.len())) {
            for guide in guides {
                traces.push(self.run(simulator, guide).await?);
            }
            return Ok(traces);
        }
        let originals = guides.to_vec();
        let fates = lockstep::run_guided(self, simulator, guides).await?;
        record.begun += guides.len();
        for ((fate, guide), original) in fates.into_iter().zip(guides).zip(originals) {
            traces.push(match fate {
                RunFate::Again(seed) => {
                    record.repeated += 1;
                    *guide = original;
                    let computation =
                        Computation::calling(&self.model.function, &self.model.closures);
                    let execution = Execution {
                        world: simulator.scope.fork_with_seed(None, seed)?,
                        state: ModelState::new(computation),
                    };
                    self.run_from(execution, simulator, guide).await?
                }
                RunFate::Abandoned => None,
                RunFate::Impossible(rejection, observations) => {
                    simulator.rejections.runs += 1;
                    simulator.rejections.record(rejection, observations);
                    None
                }
                RunFate::Done(trace) => {
                    simulator.rejections.runs += 1;
                    Some(trace)
                }
            });
        }
        Ok(traces)
    }
}
