//! A particle filter. Importance sampling is the case that never resamples.

use std::time::{Duration, Instant};

use parking_lot::Mutex;

use super::genealogy::Ancestry;
use super::model::Rejection;
use super::particle::{Particle, Status};
use super::posterior::{Design, Provenance, Sample};
use super::resample::{Weights, pick};
use super::trace::Outcome;
use super::{Execution, Model, Scheme, Simulator, generation};
use crate::error::{Error, Result};
use crate::memory::Charge;
use crate::value::Record;

/// Work that takes less than this is not worth waking other threads for.
const WORTH_SHARING: Duration = Duration::from_micros(200);
/// How many copies a thread makes before it asks for more.
const COPY_BATCH: usize = 256;

/// When and how a filter resamples.
#[derive(Clone, Copy)]
pub struct Resampling {
    pub scheme: Scheme,
    /// The share of the particles below which the effective sample size may not fall.
    pub threshold: f64,
}

impl Resampling {
    pub const DEFAULT: Self = Self {
        scheme: Scheme::Systematic,
        threshold: 0.5,
    };
}

/// What a filter has come to after one more observation.
pub(super) enum Stage {
    Weighed,
    Resampled,
    /// Every particle has ended, and these are their weights.
    Finished(Weights),
    /// No particle has any weight.
    Extinct,
}

pub(super) struct Filter<'a> {
    model: &'a Model,
    resampling: Option<Resampling>,
    particles: Vec<Particle>,
    /// How many observations the running particles have made.
    observations: usize,
    /// The evidence up to the last resampling.
    log_evidence: f64,
    /// Only a filter whose result is judged keeps one.
    ancestry: Option<Ancestry>,
    in_parallel: bool,
    _charge: Charge,
}

impl<'a> Filter<'a> {
    fn empty(
        simulator: &mut Simulator,
        model: &'a Model,
        count: usize,
        resampling: Option<Resampling>,
    ) -> Result<Self> {
        simulator.meter.reserve_each(count, size_of::<Particle>())?;
        Ok(Self {
            model,
            resampling,
            particles: Vec::with_capacity(count),
            observations: 0,
            log_evidence: 0.0,
            ancestry: None,
            in_parallel: false,
            // A particle's world and machine count themselves.
            _charge: Charge::new(count * 160),
        })
    }

    /// A filter whose `count` particles are about to call the model.
    pub async fn begin(
        simulator: &mut Simulator<'_>,
        model: &'a Model,
        count: usize,
        resampling: Option<Resampling>,
    ) -> Result<Self> {
        let mut filter = Self::empty(simulator, model, count, resampling)?;
        filter.ancestry = Some(Ancestry::default());
        if let Err(error) = filter.populate(simulator, count).await {
            filter.discard(simulator);
            return Err(error);
        }
        filter.share_grant(simulator);
        Ok(filter)
    }

    async fn populate(&mut self, simulator: &mut Simulator<'_>, count: usize) -> Result<()> {
        for index in 0..count {
            let execution = Execution::begin(simulator, self.model)?;
            self.particles.push(Particle::new(index, execution));
            simulator.pay(32).await?;
        }
        simulator.rejections.runs += count;
        Ok(())
    }

    /// Filters the rest of an execution that rests at a choice from `distribution`. Gives an
    /// unbiased estimate of its whole likelihood, as a logarithm, and one outcome drawn by weight.
    pub async fn estimate(
        simulator: &mut Simulator<'_>,
        model: &'a Model,
        start: &Execution,
        distribution: &Record,
        count: usize,
    ) -> Result<Option<(f64, Outcome)>> {
        let mut filter = Self::empty(simulator, model, count, Some(Resampling::DEFAULT))?;
        filter.observations = start.state.observations;
        filter.log_evidence = start.state.log_likelihood;
        for index in 0..count {
            let mut execution = start.fork(simulator)?;
            execution.choose_at_random(distribution, &mut simulator.meter)?;
            filter.particles.push(Particle::new(index, execution));
            simulator.pay(start.fork_cost()).await?;
        }
        simulator.rejections.runs += count;
        filter.finish_with_one(simulator).await
    }

    /// Runs to the end. Gives the log evidence and one outcome drawn by weight, if any has weight.
    pub async fn finish_with_one(
        mut self,
        simulator: &mut Simulator<'_>,
    ) -> Result<Option<(f64, Outcome)>> {
        let weights = loop {
            match self.advance(simulator).await? {
                Stage::Finished(weights) => break weights,
                Stage::Extinct => return Ok(None),
                Stage::Weighed | Stage::Resampled => {}
            }
        };
        let chosen = pick(
            weights.scaled.iter().copied(),
            &mut simulator.scope.stream.rng,
        );
        let outcome = self.particles[chosen].outcome(self.model);
        Ok(outcome.map(|outcome| (self.log_evidence + weights.log_mean(), outcome)))
    }

    /// Brings every particle to its next observation, and resamples if that is due.
    pub async fn advance(&mut self, simulator: &mut Simulator<'_>) -> Result<Stage> {
        self.observations = match self.resampling {
            Some(_) => self.observations + 1,
            None => usize::MAX,
        };
        let began = Instant::now();
        let particles = &mut self.particles;
        generation::advance(
            simulator,
            self.model,
            particles,
            self.observations,
            self.in_parallel,
        )
        .await?;
        self.in_parallel = simulator.may_use_threads(self.model) && began.elapsed() > WORTH_SHARING;
        simulator.pay(particles.len()).await?;
        let weights = Weights::from_logs(particles.iter().map(|it| it.log_weight).collect());
        if weights.are_all_zero() {
            self.record_extinction(simulator);
            return Ok(Stage::Extinct);
        }
        let is_running = particles
            .iter()
            .any(|it| matches!(it.status, Status::Running));
        let Some(resampling) = self.resampling.filter(|_| is_running) else {
            self.take_stock(simulator)?;
            return Ok(Stage::Finished(weights));
        };
        simulator.report("observations", self.observations, None);
        let least = resampling.threshold * particles.len() as f64;
        if resampling.threshold < 1.0 && weights.ess() >= least {
            return Ok(Stage::Weighed);
        }
        self.resample(simulator, resampling.scheme, &weights)?;
        Ok(Stage::Resampled)
    }

    fn share_grant(&mut self, simulator: &Simulator) {
        if self.model.has_grant {
            simulator
                .scope
                .divide(self.particles.iter_mut().map(|particle| {
                    (
                        matches!(particle.status, Status::Running),
                        &mut particle.execution.world,
                    )
                }));
        }
    }

    fn record_extinction(&self, simulator: &mut Simulator) {
        let observations = |particle: &&Particle| particle.execution.state.observations;
        let Some(last) = self.particles.iter().max_by_key(observations) else {
            return;
        };
        let rejection = match &last.status {
            Status::Rejected(rejection) => (**rejection).clone(),
            _ => Rejection::Impossible(last.execution.state.computation.location()),
        };
        simulator.rejections.record(rejection, observations(&last));
    }

    /// Counts the particles that failed, and fails if one could not have been forked.
    fn take_stock(&self, simulator: &mut Simulator) -> Result<()> {
        for particle in &self.particles {
            if let Status::Rejected(rejection) = &particle.status {
                simulator.rejections.count(rejection);
            }
            if let Some(error) = &particle.unforkable {
                return Err(error.clone());
            }
        }
        Ok(())
    }

    /// A particle that survives stays where it is, and each of its copies takes the place of one that
    /// does not. So the number of worlds never changes, and nothing refers to an ancestor.
    fn resample(
        &mut self,
        simulator: &mut Simulator,
        scheme: Scheme,
        weights: &Weights,
    ) -> Result<()> {
        self.take_stock(simulator)?;
        self.log_evidence += weights.log_mean();
        let counts = scheme.counts(&weights.scaled, &mut simulator.scope.stream.rng);
        if let Some(ancestry) = &mut self.ancestry {
            ancestry.record(parents(&counts));
        }
        let mut sources = Vec::new();
        let mut targets = Vec::new();
        for (particle, count) in self.particles.iter_mut().zip(counts) {
            particle.log_weight = 0.0;
            match count {
                0 => targets.push(particle),
                _ => sources.extend(std::iter::repeat_n(&*particle, count as usize - 1)),
            }
        }
        // A copy may need a far deeper stack of calls than the particle that it replaces.
        let bytes = |particle: &Particle| particle.execution.state.computation.bytes();
        let pairs = targets.iter().zip(&sources);
        let growth = pairs
            .map(|(old, new)| bytes(new).saturating_sub(bytes(old)))
            .sum();
        simulator.meter.reserve(growth)?;
        let is_shared = self.in_parallel
            && targets.len() > 4 * COPY_BATCH
            && simulator.scope.has_only_built_in_systems();
        let tickets = simulator.scope.tickets(targets.len());
        let batches = targets
            .chunks_mut(COPY_BATCH)
            .zip(sources.chunks(COPY_BATCH));
        let batches = Mutex::new(batches.enumerate());
        let failure = Mutex::new(None::<Error>);
        let memory_pool = simulator.scope.memory_pool();
        let next = |from_front| {
            if from_front {
                batches.lock().next()
            } else {
                batches.lock().next_back()
            }
        };
        let copy = |is_caller| {
            let _entered = memory_pool.enter();
            while let Some((batch, (targets, sources))) = next(is_caller) {
                for (at, (target, source)) in targets.iter_mut().zip(sources).enumerate() {
                    let ticket = tickets.get(batch * COPY_BATCH + at);
                    if let Err(error) = target.become_copy_of(source, ticket) {
                        failure.lock().get_or_insert(error);
                    }
                }
            }
        };
        if is_shared {
            simulator.runtime.threads.on_each(copy);
        } else {
            copy(true);
        }
        self.share_grant(simulator);
        match failure.into_inner() {
            Some(error) => Err(error),
            None => Ok(()),
        }
    }

    /// How many of the first particles are left, counted by their descendants' weights.
    pub fn effective_ancestors(&self) -> f64 {
        let weights = Weights::from_logs(self.particles.iter().map(|it| it.log_weight).collect());
        let mut by_ancestor = vec![0.0; self.particles.len()];
        for (particle, weight) in self.particles.iter().zip(&weights.scaled) {
            by_ancestor[particle.ancestor] += weight / weights.total;
        }
        1.0 / by_ancestor.iter().map(|share| share * share).sum::<f64>()
    }

    /// Whether a particle goes on from a value of an earlier posterior that was not exact.
    pub fn continues_estimate(&self) -> bool {
        let mut origins = self
            .particles
            .iter()
            .filter_map(|it| it.execution.state.origin.as_ref());
        origins.any(|origin| !origin.is_exact())
    }

    /// The values of a filter that has finished with these `weights`, and what is known of them.
    pub fn result(
        &self,
        simulator: &mut Simulator,
        weights: &Weights,
    ) -> Result<(Vec<Sample>, Provenance)> {
        let method = if self.resampling.is_some() {
            "smc"
        } else {
            "importance_sampling"
        };
        let mut provenance = Provenance::new(method, Design::Weighted, self.particles.len());
        provenance.log_evidence = Some(self.log_evidence + weights.log_mean());
        provenance.dropped = simulator.rejections.dropped;
        let mut samples = Vec::new();
        let mut places = Vec::new();
        let mut has_descendants = vec![false; self.particles.len()];
        for (place, particle) in (0..).zip(&self.particles) {
            let state = &particle.execution.state;
            if let Status::Done(value) = &particle.status {
                samples.push(Sample {
                    value: value.clone(),
                    log_weight: particle.log_weight,
                    score: state.log_likelihood,
                    origin: state.origin.clone(),
                });
                places.push(place);
                has_descendants[particle.ancestor] = true;
            }
            if self.model.lists_worlds {
                simulator.meter.grow(1024)?;
                provenance
                    .worlds
                    .push(particle.execution.world.final_descriptor());
            }
        }
        provenance.ancestors = has_descendants.into_iter().filter(|&has| has).count();
        if let Some(ancestry) = &self.ancestry {
            ancestry.trace_back(places, &mut provenance.genealogy);
        }
        Ok((samples, provenance))
    }

    /// Discards the particles' worlds, the newest first.
    pub fn discard(self, simulator: &Simulator) {
        simulator
            .scope
            .discard(self.particles, |particle| &particle.execution.world);
    }
}

/// For each place, the place of the particle that it holds a copy of after resampling.
fn parents(counts: &[u32]) -> Vec<u32> {
    let mut parents = Vec::from_iter(0..counts.len() as u32);
    let mut vacant = (0..counts.len()).filter(|&place| counts[place] == 0);
    for (source, &count) in (0..).zip(counts) {
        for place in vacant.by_ref().take(count.saturating_sub(1) as usize) {
            parents[place] = source;
        }
    }
    parents
}
