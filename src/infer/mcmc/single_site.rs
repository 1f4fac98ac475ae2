//! The kernels that change one choice and learn nothing. A move resumes a fork of the execution at
//! the choice that it changes, so the earlier work and its weight are kept, and a rejected move
//! leaves no writes.

use std::collections::VecDeque;

use foldhash::HashMap;
use rand::RngExt;
use rand_distr::StandardNormal;

use super::chains::Kernel;
use crate::error::Result;
use crate::infer::distribution::Support;
use crate::infer::execution::Step;
use crate::infer::trace::{Revision, Trace, TraceEnd, TraceRecorder};
use crate::infer::{Distribution, Execution, Model, Simulator};
use crate::value::{Record, Value};

/// How often the later choices are drawn afresh instead of kept. Without that, a chain could not
/// pass between states whose later choices have no value in common.
pub(super) const REGENERATE: f64 = 0.1;
/// How many draws from the prior may be tried for a first state.
const MAX_ATTEMPTS: usize = 10_000;

pub(super) struct SingleSite {
    pub model: Model,
    /// The sd of a normal step of a float. Without one, every choice is drawn from its prior.
    pub step: Option<f64>,
}

/// One choice, with the execution as it was just before.
struct SiteCheckpoint {
    before: Execution,
    address: u64,
    distribution: Record,
    draw: Value,
    log_prior: f64,
}

/// The choices of an execution from some point on, and how it ended.
pub(super) struct Checkpoints {
    choices: Vec<SiteCheckpoint>,
    outcome: TraceEnd,
}

impl Checkpoints {
    /// Discards the worlds of all `chains`, the newest first.
    pub fn discard(chains: Vec<Self>, simulator: &Simulator) {
        let choices = chains.into_iter().flat_map(|chain| chain.choices);
        simulator
            .scope
            .discard(choices.collect(), |choice| &choice.before.world);
    }
}

/// Pairs new choices with old ones: the nth at an address with the nth at the same address.
#[derive(Default)]
struct Reuse<'a> {
    /// The old choices, for as long as the new ones have come in the same order.
    in_step: &'a [SiteCheckpoint],
    by_address: HashMap<u64, VecDeque<&'a SiteCheckpoint>>,
}

impl<'a> Reuse<'a> {
    fn take(&mut self, address: u64) -> Option<&'a SiteCheckpoint> {
        if self
            .in_step
            .first()
            .is_some_and(|next| next.address == address)
        {
            return self.in_step.split_off_first();
        }
        for choice in std::mem::take(&mut self.in_step) {
            self.by_address
                .entry(choice.address)
                .or_default()
                .push_back(choice);
        }
        self.by_address.get_mut(&address)?.pop_front()
    }
}

/// Where the draws of an execution come from, apart from their priors.
enum DrawSource<'a> {
    Old(Reuse<'a>),
    Trace(Box<(TraceRecorder, Revision<'a>)>),
}

impl<'a> DrawSource<'a> {
    fn reusing(choices: &'a [SiteCheckpoint]) -> Self {
        Self::Old(Reuse {
            in_step: choices,
            ..Reuse::default()
        })
    }
}

/// Whether a draw from `old` can be scored by `new`. It must hold both ways, or a move could not be undone.
fn can_reuse(old: &Record, new: &Record) -> bool {
    let is_counts = |it: Distribution| it.support() == Support::Counts;
    match (Distribution::in_record(old), Distribution::in_record(new)) {
        (Some(Distribution::Posterior(_)), _) => old.is(new),
        (Some(was), Some(is)) => {
            old.is_a(new.kind())
                && was.dimensions() == is.dimensions()
                && is_counts(was) == is_counts(is)
        }
        _ => false,
    }
}

impl SingleSite {
    /// Runs `execution` to its end, unless it proves impossible. With the choices comes the log of
    /// how much likelier the reused ones have become.
    async fn finish(
        &self,
        simulator: &mut Simulator<'_>,
        mut execution: Execution,
        mut source: DrawSource<'_>,
    ) -> Result<Option<(Checkpoints, f64)>> {
        let mut choices = Vec::new();
        let mut log_gain = 0.0;
        loop {
            simulator.pay(execution.fork_cost()).await?;
            let distribution = match execution.step(simulator, &self.model, usize::MAX).await? {
                Step::Choice(distribution) => distribution,
                Step::Done(value) => {
                    let outcome = TraceEnd::of(&execution, value, &self.model);
                    return Ok(Some((Checkpoints { choices, outcome }, log_gain)));
                }
                Step::Observed | Step::Rejected => return Ok(None),
            };
            let address = execution.state.computation.address();
            let prior = Distribution::of_choice(&distribution)?;
            let meter = &mut simulator.meter;
            let mut old = None;
            let given = match &mut source {
                DrawSource::Old(reuse) => {
                    old = reuse
                        .take(address)
                        .filter(|old| can_reuse(&old.distribution, &distribution));
                    old.map(|old| old.draw.clone())
                }
                DrawSource::Trace(replay) => {
                    let (recorder, revision) = &mut **replay;
                    recorder.draw(
                        &mut execution,
                        &distribution,
                        revision,
                        &Default::default(),
                        meter,
                    )?
                }
            };
            let draw = match given {
                Some(draw) => draw,
                None => prior.draw(&mut execution.world.stream_mut().rng, meter)?,
            };
            let log_prior = prior.score_kept_draw(&draw, meter)?;
            if let Some(old) = old {
                log_gain += log_prior - old.log_prior;
            }
            if log_gain == f64::NEG_INFINITY {
                return Ok(None);
            }
            let before = execution.fork(simulator)?;
            execution.choose(&distribution, draw.clone())?;
            choices.push(SiteCheckpoint {
                before,
                address,
                distribution,
                draw,
                log_prior,
            });
        }
    }

    async fn run_anew(
        &self,
        simulator: &mut Simulator<'_>,
        source: DrawSource<'_>,
    ) -> Result<Option<Checkpoints>> {
        let execution = Execution::begin(simulator, &self.model)?;
        Ok(self
            .finish(simulator, execution, source)
            .await?
            .map(|(state, _)| state))
    }

    /// The start of a chain: at `trace`, or else at a draw from the prior.
    pub async fn start(
        &self,
        simulator: &mut Simulator<'_>,
        trace: Option<&Trace>,
    ) -> Result<Checkpoints> {
        if let Some(trace) = trace {
            let source = DrawSource::Trace(Box::new((
                TraceRecorder::default(),
                Revision::repeating(trace),
            )));
            if let Some(state) = self.run_anew(simulator, source).await? {
                return Ok(state);
            }
        }
        for _ in 0..MAX_ATTEMPTS {
            if let Some(state) = self.run_anew(simulator, DrawSource::reusing(&[])).await? {
                return Ok(state);
            }
        }
        Err(simulator.rejections.degenerate())
    }
}

/// Whether a chain goes from `old` to `new`, which comes after `kept` of the old choices. `log_gain`
/// is the part of the acceptance ratio that the weights and the numbers of choices leave.
fn accepts(
    simulator: &mut Simulator,
    old: &Checkpoints,
    kept: usize,
    new: &Checkpoints,
    log_gain: f64,
) -> bool {
    let selection = (old.choices.len() + 1) as f64 / (kept + new.choices.len() + 1) as f64;
    let of_weights = new.outcome.log_likelihood - old.outcome.log_likelihood;
    simulator.scope.stream.rng.random::<f64>().ln() < of_weights + log_gain + selection.ln()
}

impl Kernel for SingleSite {
    type State = Checkpoints;

    fn model(&self) -> &Model {
        &self.model
    }

    /// Proposes to change one choice, or to start again, which is how what comes before the first
    /// choice gets to vary.
    async fn step(&self, simulator: &mut Simulator<'_>, state: &mut Checkpoints) -> Result<()> {
        let rng = &mut simulator.scope.stream.rng;
        let at = rng.random_range(0..=state.choices.len() as u64) as usize;
        let Some(choice) = state.choices.get(at) else {
            if let Some(new) = self.run_anew(simulator, DrawSource::reusing(&[])).await?
                && accepts(simulator, state, 0, &new, 0.0)
            {
                *state = new;
            }
            return Ok(());
        };
        let prior = Distribution::of_choice(&choice.distribution)?;
        let walked = match (self.step, &choice.draw) {
            (Some(step), Value::Float(x)) => Some(x + step * rng.sample::<f64, _>(StandardNormal)),
            _ => None,
        };
        let draw = match walked {
            Some(x) => x.into(),
            None => prior.draw(rng, &mut simulator.meter)?,
        };
        let log_prior = prior.score_kept_draw(&draw, &mut simulator.meter)?;
        if log_prior == f64::NEG_INFINITY {
            return Ok(());
        }
        let own_gain = if walked.is_some() {
            log_prior - choice.log_prior
        } else {
            0.0
        };
        let later = if rng.random_bool(REGENERATE) {
            &[]
        } else {
            &state.choices[at + 1..]
        };
        let mut execution = choice.before.fork(simulator)?;
        execution.choose(&choice.distribution, draw.clone())?;
        if let Some((new, gain)) = self
            .finish(simulator, execution, DrawSource::reusing(later))
            .await?
            && accepts(simulator, state, at + 1, &new, own_gain + gain)
        {
            state.choices[at].draw = draw;
            state.choices[at].log_prior = log_prior;
            state.choices.splice(at + 1.., new.choices);
            state.outcome = new.outcome;
        }
        Ok(())
    }

    async fn draw(&self, _: &mut Simulator<'_>, state: &mut Checkpoints) -> Result<TraceEnd> {
        Ok(state.outcome.clone())
    }
}
