//! Particle Gibbs with ancestor sampling (Lindsten, Jordan and Schön, 2014).
//!
//! A sweep is a particle filter in which one particle, the reference, repeats the chain's trace.
//! After each observation the reference may take another particle's past. A program's future can
//! depend on all of its past, so that is judged by running the rest of the reference's choices from
//! there, for one proposed ancestor, in a Metropolis-Hastings step.

use std::sync::Arc;

use rand::RngExt;
use rand_distr::Exp1;

use super::adaptive::Walker;
use super::chains::Kernel;
use super::moves::{Among, Moves};
use super::tempering::evenly;
use crate::error::{Error, Result};
use crate::infer::execution::Step;
use crate::infer::resample::pick;
use crate::infer::trace::{
    Choice, FromPrior, Guidance, Guide, Site, TargetDensity, Trace, TraceEnd, TraceRecorder,
};
use crate::infer::weights::Weights;
use crate::infer::{Execution, Model, Scheme, Simulator};
use crate::memory::Charge;

/// How many filters may die before a chain has its first trace.
const MAX_ATTEMPTS: usize = 300;
/// How many times each choice before the first observation is moved after a sweep, up to a limit.
const MOVES_PER_PARAMETER: usize = 4;
const MAX_PARAMETER_MOVES: usize = 48;

pub(super) struct ParticleGibbs {
    particles: usize,
    /// For the parameters, which a sweep seldom changes.
    moves: Moves,
    /// How many of those follow each sweep.
    parameter_moves: usize,
}

enum SweepProgress {
    Running(Box<Execution>),
    Done(TraceEnd),
    Rejected,
}

struct PathParticle {
    progress: SweepProgress,
    /// It holds only the choices since the last observation.
    recorder: TraceRecorder,
    /// Its latest choice in the sweep's tree.
    latest: Option<usize>,
}

/// The choices that the reference has yet to make.
struct Remainder {
    choices: Vec<Choice>,
    next: usize,
    /// What it will end with, from its present past.
    log_likelihood: f64,
    observations: usize,
}

/// Repeats choices in their order.
struct Repeat<'a>(&'a [Choice]);

impl Guide for Repeat<'_> {
    fn decide(&mut self, _: usize, site: &Site) -> Guidance {
        match self.0.split_off_first() {
            Some(old)
                if old.site.address == site.address
                    && old.site.observations == site.observations =>
            {
                Guidance::Take(old.coordinate)
            }
            _ => Guidance::Abandon,
        }
    }
}

fn log_prior_of(choices: &[Choice]) -> f64 {
    choices.iter().map(|choice| choice.log_prior).sum()
}

fn not_repeatable() -> Error {
    Error::bad_argument(
        "\"pgas\" runs the model again with the same choices, and it gave another weight",
    )
    .with_hint("draw only with `sample` in the model itself, or use another `kernel`")
}

impl PathParticle {
    fn fork(&self, simulator: &mut Simulator) -> Result<Self> {
        let progress = match &self.progress {
            SweepProgress::Running(execution) => {
                simulator.meter.burn(execution.fork_cost())?;
                SweepProgress::Running(Box::new(execution.fork(simulator)?))
            }
            SweepProgress::Done(outcome) => SweepProgress::Done(outcome.clone()),
            SweepProgress::Rejected => SweepProgress::Rejected,
        };
        Ok(Self {
            progress,
            recorder: self.recorder.clone(),
            latest: self.latest,
        })
    }

    fn log_likelihood(&self) -> f64 {
        match &self.progress {
            SweepProgress::Running(execution) => execution.state.log_likelihood,
            SweepProgress::Done(outcome) => outcome.log_likelihood,
            SweepProgress::Rejected => f64::NEG_INFINITY,
        }
    }

    fn is_running(&self) -> bool {
        matches!(self.progress, SweepProgress::Running(_))
    }

    /// Runs until it has made this many `observations`. Gives the log weight that it has gained.
    async fn advance(
        &mut self,
        simulator: &mut Simulator<'_>,
        target: &TargetDensity,
        guide: &mut impl Guide,
        observations: usize,
    ) -> Result<f64> {
        let before = self.log_likelihood();
        if let SweepProgress::Running(execution) = &mut self.progress {
            match self
                .recorder
                .run(execution, simulator, target, guide, observations)
                .await?
            {
                Some(Step::Observed) => {}
                Some(Step::Done(value)) => {
                    self.progress =
                        SweepProgress::Done(TraceEnd::of(execution, value, &target.model));
                }
                _ => self.progress = SweepProgress::Rejected,
            }
        }
        Ok(self.log_likelihood() - before)
    }
}

struct Sweep<'a> {
    target: &'a TargetDensity,
    /// The first is the reference, if there is one.
    particles: Vec<PathParticle>,
    future: Option<Remainder>,
    /// Every choice that was made, with the place of the one before it.
    tree: Vec<(Choice, Option<usize>)>,
    _charge: Charge,
}

impl Sweep<'_> {
    async fn weigh(
        &mut self,
        simulator: &mut Simulator<'_>,
        observations: usize,
    ) -> Result<Weights> {
        let mut logs = Vec::with_capacity(self.particles.len());
        for (index, particle) in self.particles.iter_mut().enumerate() {
            let log_weight = match &mut self.future {
                Some(future) if index == 0 => {
                    let mut repeat = Repeat(&future.choices[future.next..]);
                    let gained = particle
                        .advance(simulator, self.target, &mut repeat, observations)
                        .await?;
                    future.next += particle.recorder.choices.len();
                    let has_strayed = !particle.is_running()
                        && particle.log_likelihood() != future.log_likelihood;
                    if has_strayed {
                        return Err(not_repeatable());
                    }
                    gained
                }
                _ => {
                    particle
                        .advance(simulator, self.target, &mut FromPrior, observations)
                        .await?
                }
            };
            logs.push(log_weight);
            for choice in particle.recorder.choices.drain(..) {
                self.tree.push((choice, particle.latest));
                particle.latest = Some(self.tree.len() - 1);
            }
            simulator.pay(8).await?;
        }
        self._charge = Charge::new(self.tree.capacity() * size_of::<(Choice, Option<usize>)>());
        Ok(Weights::from_logs(logs))
    }

    /// The particle whose past the reference goes on from.
    async fn sample_ancestor(
        &mut self,
        simulator: &mut Simulator<'_>,
        weights: &Weights,
    ) -> Result<usize> {
        let proposed = pick(
            weights.scaled.iter().copied(),
            &mut simulator.scope.stream.rng,
        );
        let reference = &self.particles[0];
        let candidate = &self.particles[proposed];
        let Some(future) = &mut self.future else {
            return Ok(proposed);
        };
        if proposed == 0 || !reference.is_running() || !candidate.is_running() {
            return Ok(0);
        }
        let rest = &future.choices[future.next..];
        let mut repeat = Repeat(rest);
        let mut trial = candidate.fork(simulator)?;
        let gained = trial
            .advance(simulator, self.target, &mut repeat, usize::MAX)
            .await?;
        let SweepProgress::Done(outcome) = &trial.progress else {
            return Ok(0);
        };
        let of_trial = gained + log_prior_of(&trial.recorder.choices);
        let of_reference = future.log_likelihood - reference.log_likelihood() + log_prior_of(rest);
        let is_same_shape = repeat.0.is_empty() && outcome.observations == future.observations;
        if !is_same_shape
            || -simulator.scope.stream.rng.sample::<f64, _>(Exp1) >= of_trial - of_reference
        {
            return Ok(0);
        }
        future.log_likelihood = outcome.log_likelihood;
        future.choices = trial.recorder.choices;
        future.next = 0;
        Ok(proposed)
    }

    async fn resample(&mut self, simulator: &mut Simulator<'_>, weights: &Weights) -> Result<()> {
        let first = self.sample_ancestor(simulator, weights).await?;
        let mut next = vec![self.particles[first].fork(simulator)?];
        let rng = &mut simulator.scope.stream.rng;
        let mut counts = Scheme::Multinomial.counts(weights, rng, &simulator.runtime.threads);
        // Without one of them, taken at random, the draws are still independent.
        let spare = pick(counts.iter().map(|&count| f64::from(count)), rng);
        counts[spare] -= 1;
        for (particle, count) in std::mem::take(&mut self.particles).into_iter().zip(counts) {
            for _ in 1..count {
                next.push(particle.fork(simulator)?);
            }
            if count > 0 {
                next.push(particle);
            }
        }
        self.particles = next;
        Ok(())
    }

    /// Gives nothing if every particle is rejected, which cannot happen with a reference.
    async fn run(mut self, simulator: &mut Simulator<'_>) -> Result<Option<Arc<Trace>>> {
        let mut observations = 1;
        let weights = loop {
            let weights = self.weigh(simulator, observations).await?;
            if weights.are_all_zero() {
                return Ok(None);
            }
            if !self.particles.iter().any(PathParticle::is_running) {
                break weights;
            }
            self.resample(simulator, &weights).await?;
            observations += 1;
        };
        let chosen = &self.particles[pick(
            weights.scaled.iter().copied(),
            &mut simulator.scope.stream.rng,
        )];
        let SweepProgress::Done(outcome) = &chosen.progress else {
            return Ok(None);
        };
        let places = std::iter::successors(chosen.latest, |&place| self.tree[place].1);
        let mut choices = Vec::from_iter(places.map(|place| self.tree[place].0));
        choices.reverse();
        Ok(Some(Trace::new(
            choices,
            outcome.log_likelihood,
            outcome.clone(),
        )))
    }
}

impl ParticleGibbs {
    pub fn new(model: &Model, particles: usize) -> Self {
        Self {
            particles,
            moves: Moves::new(TargetDensity::whole(model), Default::default()),
            parameter_moves: MOVES_PER_PARAMETER,
        }
    }

    async fn sweep(
        &self,
        simulator: &mut Simulator<'_>,
        reference: Option<&Trace>,
    ) -> Result<Option<Arc<Trace>>> {
        simulator.meter.reserve_each(
            self.particles,
            size_of::<PathParticle>() + size_of::<Execution>(),
        )?;
        let mut particles = Vec::with_capacity(self.particles);
        for _ in 0..self.particles {
            particles.push(PathParticle {
                progress: SweepProgress::Running(Box::new(Execution::begin(
                    simulator,
                    self.model(),
                )?)),
                recorder: TraceRecorder::default(),
                latest: None,
            });
            simulator.pay(32).await?;
        }
        let sweep = Sweep {
            target: &self.moves.target,
            particles,
            future: reference.map(|trace| Remainder {
                choices: trace.choices.clone(),
                next: 0,
                log_likelihood: trace.log_likelihood,
                observations: trace.outcome.observations,
            }),
            tree: Vec::new(),
            _charge: Charge::new(0),
        };
        sweep.run(simulator).await
    }

    /// The start of a chain, from a filter without a reference.
    pub async fn start(&self, simulator: &mut Simulator<'_>) -> Result<Walker> {
        for _ in 0..MAX_ATTEMPTS {
            if let Some(trace) = self.sweep(simulator, None).await? {
                return Ok(Walker::at(trace));
            }
        }
        Err(simulator.rejections.degenerate())
    }
}

impl Kernel for ParticleGibbs {
    type State = Walker;

    const WARM_UP_ROUNDS: usize = 6;

    fn model(&self) -> &Model {
        &self.moves.target.model
    }

    async fn step(&self, simulator: &mut Simulator<'_>, walker: &mut Walker) -> Result<()> {
        walker.trace = self
            .sweep(simulator, Some(&walker.trace))
            .await?
            .ok_or_else(not_repeatable)?;
        let among = Among::BeforeObservations;
        for _ in 0..self.parameter_moves {
            self.moves
                .change_one(simulator, &mut walker.trace, among, &mut walker.statistics)
                .await?;
        }
        walker.visits.record(&walker.trace);
        Ok(())
    }

    async fn draw(&self, _: &mut Simulator<'_>, walker: &mut Walker) -> Result<TraceEnd> {
        Ok(walker.trace.outcome.clone())
    }

    fn adapt(&mut self, simulator: &mut Simulator, walkers: &mut [Walker]) -> Result<()> {
        let parameters = walkers
            .iter()
            .map(|walker| Among::BeforeObservations.count(&walker.trace));
        self.parameter_moves =
            (MOVES_PER_PARAMETER * parameters.max().unwrap_or(0)).min(MAX_PARAMETER_MOVES);
        let (statistics, traces) = Walker::debrief(walkers);
        self.moves.tune(&statistics);
        self.moves.fit_spreads(&evenly(&traces), simulator)
    }
}
