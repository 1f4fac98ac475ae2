//! An execution: a world and how far the program in it has come, which are forked together.
//!
//! This is all that the algorithms know of the machine.

use super::model::{Rejection, in_particle};
use super::{Model, Simulator};
use crate::error::{Error, Result};
use crate::runtime::{Computation, Context, Event, Mode, Rest};
use crate::value::{Record, Value};
use crate::worlds::Lease;

/// A world, with the `state` of what runs in it: a model, or a search's environment.
pub struct Execution<S = ModelState> {
    pub world: Lease,
    pub state: S,
}

impl<S: Clone> Execution<S> {
    /// An execution in a new fork of the simulator's parent world.
    pub fn new(simulator: &mut Simulator, state: S) -> Result<Self> {
        let world = simulator.scope.fork(None)?;
        Ok(Self { world, state })
    }

    /// An independent copy, with a random stream of its own.
    pub fn fork(&self, simulator: &mut Simulator) -> Result<Self> {
        let world = simulator.scope.fork(Some(&self.world))?;
        let state = self.state.clone();
        Ok(Self { world, state })
    }
}

/// How far a model has come.
#[derive(Clone)]
pub struct ModelState {
    pub(super) computation: Computation,
    /// How many observations it has survived.
    pub(super) observations: usize,
    /// The sum of their log weights.
    pub(super) log_likelihood: f64,
}

/// Where an execution of a model has stopped.
pub(super) enum Step {
    /// At a choice from this distribution, which it must be given.
    Choice(Record),
    Done(Value),
    Rejected(Rejection),
}

impl Execution {
    /// An execution that is about to call the model.
    pub(super) fn begin(simulator: &mut Simulator, model: &Model) -> Result<Self> {
        let state = ModelState {
            computation: Computation::calling(&model.function, &model.closures),
            observations: 0,
            log_likelihood: 0.0,
        };
        Self::new(simulator, state)
    }

    /// An error about the call that the execution rests at.
    pub(super) fn located(&self, error: Error) -> Error {
        in_particle(error, self.state.computation.location())
    }

    #[inline]
    pub(super) fn require_no_children(&self) -> Result<()> {
        self.world
            .require_no_children("forked by inference")
            .map_err(|error| self.located(error))
    }

    /// The fuel that a fork costs.
    pub(super) fn fork_cost(&self) -> usize {
        32 + self.state.computation.bytes() / 32
    }

    /// Gives the choice that is waiting its value.
    pub(super) fn choose(&mut self, value: Value) {
        self.state.computation.answer(Ok(value));
    }

    /// Scores the observation that is waiting, and tells whether the execution survives it.
    #[inline(always)]
    pub(super) fn observe(&mut self, log_weight: f64) -> Result<bool> {
        let total = self.state.log_likelihood + log_weight;
        if total == f64::INFINITY {
            return Err(self.located(Error::bad_argument("the log weights add up to infinity")));
        }
        if total == f64::NEG_INFINITY {
            return Ok(false);
        }
        self.state.log_likelihood = total;
        self.state.observations += 1;
        self.state.computation.answer(Ok(Value::Unit));
        Ok(true)
    }

    /// Runs to the next choice or to the end.
    pub(super) async fn step(
        &mut self,
        simulator: &mut Simulator<'_>,
        model: &Model,
    ) -> Result<Step> {
        match self.run(simulator).await {
            Ok(step) => Ok(step),
            Err(error) if model.drops(&error) => Ok(Step::Rejected(Rejection::Dropped(error))),
            Err(error) => Err(in_particle(error, None)),
        }
    }

    async fn run(&mut self, simulator: &mut Simulator<'_>) -> Result<Step> {
        loop {
            let world = &mut self.world;
            let mut cx = Context::new(simulator.runtime, world, simulator.output, Mode::Tracing);
            let computation = &mut self.state.computation;
            match computation.drive(&mut cx, &mut simulator.meter).await? {
                Rest::Done(value) => {
                    simulator.meter.admit_result(&value)?;
                    return Ok(Step::Done(value));
                }
                Rest::Event(Event::Sample(distribution)) => {
                    self.require_no_children()?;
                    return Ok(Step::Choice(distribution));
                }
                Rest::Event(Event::Weight(log_weight)) => {
                    self.require_no_children()?;
                    if !self.observe(log_weight)? {
                        let place = self.state.computation.location();
                        return Ok(Step::Rejected(Rejection::Impossible(place)));
                    }
                }
                Rest::Event(Event::Savepoint { payload, .. }) => computation.answer(Ok(payload)),
            }
        }
    }
}
