//! An execution: a world and how far the program in it has come, which are forked together.
//!
//! This is all that the algorithms know of the machine.

use super::model::{Rejection, in_particle};
use super::posterior::PosteriorRow;
use super::{Distribution, Family, Model, POSTERIOR, Simulator};
use crate::error::{Error, Result};
use crate::limits::Meter;
use crate::runtime::{Computation, Context, Event, Mode, NumericFault, Rest};
use crate::value::{Record, Value};
use crate::worlds::LeasedWorld;

/// A world, with the `state` of what runs in it: a model, or a search's environment.
pub struct Execution<S = ModelState> {
    pub world: LeasedWorld,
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
    /// Each of those, for as long as the capacity lasts.
    pub(super) log_weights: Vec<f64>,
    /// Its first draw from an earlier posterior.
    pub(super) origin: Option<PosteriorRow>,
    /// Whether it has used a random answer that is none of its own choices.
    pub(super) has_hidden_draws: bool,
    mixture: Option<Box<MixtureStage>>,
}

impl ModelState {
    pub(super) fn new(computation: Computation) -> Self {
        Self {
            computation,
            observations: 0,
            log_likelihood: 0.0,
            log_weights: Vec::new(),
            origin: None,
            has_hidden_draws: false,
            mixture: None,
        }
    }

    /// Whether it is between the two choices of a draw from a mixture.
    pub(super) fn is_in_mixture(&self) -> bool {
        self.mixture.is_some()
    }
}

/// To the algorithms, a draw from a mixture is two choices: of a component, and then from it.
#[derive(Clone)]
enum MixtureStage {
    Choosing(Record),
    Chosen(Record),
}

/// Where an execution of a model has stopped.
pub(super) enum Step {
    /// At a choice from this distribution, which it must be given.
    Choice(Record),
    /// It has made as many observations as it was to.
    Observed,
    Done(Value),
    /// It has weight zero, and the simulator knows why.
    Rejected,
}

impl Execution {
    /// An execution that is about to call the model.
    pub(super) fn begin(simulator: &mut Simulator, model: &Model) -> Result<Self> {
        let state = ModelState::new(Computation::calling(&model.function, &model.closures));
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

    /// Gives the choice that is waiting a `draw` from its `distribution`.
    pub(super) fn choose(&mut self, distribution: &Record, draw: Value) -> Result<()> {
        let index = draw.as_int().unwrap_or(0) as usize;
        if let Some(MixtureStage::Choosing(mixture)) = self.state.mixture.take().as_deref()
            && let Distribution::Mixture { parts, .. } = Distribution::of_choice(mixture)?
            && let Some(Value::Record(component)) = parts.get(index)
        {
            self.state.mixture = Some(Box::new(MixtureStage::Chosen(component.clone())));
            return Ok(());
        }
        if self.state.origin.is_none() && distribution.is_a(&POSTERIOR) {
            self.state.origin = Some(PosteriorRow {
                posterior: distribution.clone(),
                row: index as u32,
            });
        }
        let value = Distribution::of_choice(distribution)?.value_of(draw);
        self.state.computation.answer(Ok(value));
        Ok(())
    }

    /// Answers the whole call of `sample` that is waiting, from the world's own random stream.
    pub(super) fn choose_at_random(
        &mut self,
        distribution: &Record,
        meter: &mut Meter,
    ) -> Result<()> {
        let stage = self.state.mixture.take();
        let distribution = match stage.as_deref() {
            Some(MixtureStage::Choosing(mixture)) => mixture,
            _ => distribution,
        };
        let draw =
            Distribution::of_choice(distribution)?.draw(&mut self.world.stream_mut().rng, meter)?;
        self.choose(distribution, draw)
    }

    /// The choice that a draw from `distribution` begins with.
    fn offer(&mut self, distribution: Record) -> Step {
        if !distribution.is_a(Family::Mixture.kind()) {
            return Step::Choice(distribution);
        }
        let weights = Record::new(
            Family::Categorical.kind(),
            distribution.fields().first().cloned(),
        );
        self.state.mixture = Some(Box::new(MixtureStage::Choosing(distribution)));
        Step::Choice(weights)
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

    /// Runs to the next choice, to the end, or until it has made this many `observations`.
    pub(super) async fn step(
        &mut self,
        simulator: &mut Simulator<'_>,
        model: &Model,
        observations: usize,
    ) -> Result<Step> {
        if let Some(MixtureStage::Chosen(component)) = self.state.mixture.take().as_deref() {
            return Ok(self.offer(component.clone()));
        }
        let mut fault = None;
        let rejection = match self.run(simulator, observations, &mut fault).await {
            Ok(Step::Rejected) => Rejection::Impossible(self.state.computation.location()),
            Ok(step) => {
                simulator.rejections.runs += usize::from(matches!(step, Step::Done(_)));
                return Ok(step);
            }
            Err(error) => model
                .reject(error, fault)
                .map_err(|error| in_particle(error, None))?,
        };
        simulator.rejections.runs += 1;
        simulator.rejections.count(&rejection);
        simulator
            .rejections
            .record(rejection, self.state.observations);
        Ok(Step::Rejected)
    }

    async fn run(
        &mut self,
        simulator: &mut Simulator<'_>,
        observations: usize,
        fault: &mut Option<NumericFault>,
    ) -> Result<Step> {
        loop {
            let state = &mut self.state;
            let mut cx = Context::new(
                simulator.runtime,
                &mut self.world,
                simulator.output,
                Mode::Tracing,
            );
            // Observations short of the last are added up without stopping the machine.
            let allowance = observations.saturating_sub(state.observations + 1);
            cx.tally.allowance = allowance;
            cx.tally.log_weights = Some(&mut state.log_weights);
            cx.tally.log_likelihood = state.log_likelihood;
            let rest = state.computation.drive(&mut cx, &mut simulator.meter).await;
            let tally = cx.tally;
            *fault = tally.fault;
            state.observations += allowance - tally.allowance;
            state.log_likelihood = tally.log_likelihood;
            state.has_hidden_draws |= tally.has_hidden_draws;
            match rest? {
                Rest::Done(value) => {
                    simulator.meter.admit_result(&value)?;
                    return Ok(Step::Done(value));
                }
                Rest::Event(Event::Sample(distribution)) => {
                    self.require_no_children()?;
                    return Ok(self.offer(distribution));
                }
                Rest::Event(Event::Weight(log_weight)) => {
                    self.require_no_children()?;
                    if !self.observe(log_weight)? {
                        return Ok(Step::Rejected);
                    }
                    if self.state.observations >= observations {
                        return Ok(Step::Observed);
                    }
                }
                Rest::Event(Event::Savepoint { payload, .. }) => {
                    state.computation.answer(Ok(payload));
                }
            }
        }
    }
}
