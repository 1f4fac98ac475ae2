//! A particle filter. Importance sampling is the case that never resamples.
//!
//! Its particles begin in lockstep if they can, and go on one by one from where that stops paying.

mod particles;

use super::genealogy::Ancestry;
use super::lockstep::{self, Cohort};
use super::particle::{Particle, ParticleStatus};
use super::posterior::{Design, Provenance, Sample};
use super::resample::pick;
use super::trace::TraceEnd;
use super::weights::Weights;
use super::{Execution, Model, Scheme, Simulator};
use crate::error::Result;
use crate::value::column::Lanewise;
use crate::value::{Record, Value};
use particles::SingleParticles;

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
    count: usize,
    /// The particles while they are in lockstep. There are no single ones meanwhile.
    cohort: Option<Box<Cohort>>,
    particles: SingleParticles,
    /// How many observations the running particles have made.
    observations: usize,
    /// The evidence up to the last resampling.
    log_evidence: f64,
    /// Only a filter whose result is judged keeps one.
    ancestry: Option<Ancestry>,
}

impl<'a> Filter<'a> {
    fn empty(model: &'a Model, count: usize, resampling: Option<Resampling>) -> Self {
        Self {
            model,
            resampling,
            count,
            cohort: None,
            particles: SingleParticles::default(),
            observations: 0,
            log_evidence: 0.0,
            ancestry: None,
        }
    }

    /// A filter whose `count` particles are about to call the model.
    pub async fn begin(
        simulator: &mut Simulator<'_>,
        model: &'a Model,
        count: usize,
        resampling: Option<Resampling>,
    ) -> Result<Self> {
        let mut filter = Self::empty(model, count, resampling);
        filter.ancestry = Some(Ancestry::default());
        if lockstep::is_possible(simulator, model, count) {
            filter.cohort = Some(Box::new(
                Cohort::begin(simulator, model, count, resampling).await?,
            ));
        } else if let Err(error) = filter.populate(simulator).await {
            filter.discard(simulator);
            return Err(error);
        }
        filter.particles.share_grant(simulator, model);
        simulator.rejections.runs += count;
        Ok(filter)
    }

    async fn populate(&mut self, simulator: &mut Simulator<'_>) -> Result<()> {
        self.particles = SingleParticles::reserve(simulator, self.count)?;
        for index in 0..self.count {
            let execution = Execution::begin(simulator, self.model)?;
            self.particles.all.push(Particle::new(index, execution));
            simulator.pay(32).await?;
        }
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
    ) -> Result<Option<(f64, TraceEnd)>> {
        let mut filter = Self::empty(model, count, Some(Resampling::DEFAULT));
        filter.observations = start.state.observations;
        filter.log_evidence = start.state.log_likelihood;
        if lockstep::is_possible(simulator, model, count)
            && Cohort::can_continue(start, distribution)
        {
            let cohort = Cohort::continuing(simulator, start, distribution, count).await?;
            filter.cohort = Some(Box::new(cohort));
        } else {
            filter.particles = SingleParticles::reserve(simulator, count)?;
            for index in 0..count {
                let mut execution = start.fork(simulator)?;
                execution.choose_at_random(distribution, &mut simulator.meter)?;
                filter.particles.all.push(Particle::new(index, execution));
                simulator.pay(start.fork_cost()).await?;
            }
        }
        simulator.rejections.runs += count;
        filter.finish_with_one(simulator).await
    }

    /// Runs to the end. Gives the log evidence and one outcome drawn by weight, if any has weight.
    pub async fn finish_with_one(
        mut self,
        simulator: &mut Simulator<'_>,
    ) -> Result<Option<(f64, TraceEnd)>> {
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
        let mut outcome = None;
        match &mut self.cohort {
            None => outcome = self.particles.all[chosen].outcome(self.model),
            Some(cohort) => {
                let threads = &simulator.runtime.threads;
                cohort.for_each_done(
                    threads,
                    &mut simulator.meter,
                    |slot, sample, observations| {
                        if slot == chosen {
                            outcome = Some(TraceEnd {
                                has_hidden_draws: false,
                                value: sample.value,
                                log_likelihood: sample.score,
                                observations,
                                origin: sample.origin,
                                world: Value::Unit,
                            });
                        }
                    },
                )?;
            }
        }
        Ok(outcome.map(|outcome| (self.log_evidence + weights.log_mean(), outcome)))
    }

    /// Gives each particle a machine and a world of its own, if it has none.
    async fn dissolve(&mut self, simulator: &mut Simulator<'_>) -> Result<()> {
        if let Some(cohort) = self.cohort.take() {
            self.particles = SingleParticles::of(cohort.dissolve(simulator).await?);
        }
        Ok(())
    }

    fn weights(&mut self, simulator: &mut Simulator) -> Result<Weights> {
        let threads = &simulator.runtime.threads;
        if let Some(cohort) = &mut self.cohort
            && let Some(Lanewise::Each(logs)) =
                cohort.log_weights(threads, &mut simulator.meter)?.floats()
        {
            return Ok(Weights::of(logs, threads));
        }
        let logs = Vec::from_iter(self.particles.all.iter().map(|it| it.log_weight));
        Ok(Weights::of(&logs, threads))
    }

    /// Brings every particle to its next observation, and resamples if that is due.
    pub async fn advance(&mut self, simulator: &mut Simulator<'_>) -> Result<Stage> {
        self.observations = match self.resampling {
            Some(_) => self.observations + 1,
            None => usize::MAX,
        };
        let is_at_rest = match &mut self.cohort {
            Some(cohort) => cohort.advance(simulator).await?,
            None => false,
        };
        if !is_at_rest {
            self.dissolve(simulator).await?;
            self.particles
                .advance(simulator, self.model, self.observations)
                .await?;
        }
        simulator.pay(self.count).await?;
        let weights = self.weights(simulator)?;
        if weights.are_all_zero() {
            self.dissolve(simulator).await?;
            self.particles.record_extinction(simulator);
            return Ok(Stage::Extinct);
        }
        let is_running =
            self.particles.is_running() || self.cohort.as_ref().is_some_and(|it| it.is_running());
        let Some(resampling) = self.resampling.filter(|_| is_running) else {
            if self.model.lists_worlds {
                self.dissolve(simulator).await?;
            }
            self.particles.take_stock(simulator)?;
            return Ok(Stage::Finished(weights));
        };
        simulator.report("observations", self.observations, None);
        let least = resampling.threshold * self.count as f64;
        if resampling.threshold < 1.0 && weights.ess() >= least {
            return Ok(Stage::Weighed);
        }
        self.resample(simulator, resampling.scheme, &weights)?;
        Ok(Stage::Resampled)
    }

    fn resample(
        &mut self,
        simulator: &mut Simulator,
        scheme: Scheme,
        weights: &Weights,
    ) -> Result<()> {
        self.particles.take_stock(simulator)?;
        self.log_evidence += weights.log_mean();
        let threads = &simulator.runtime.threads;
        let offspring = scheme.offspring(weights, &mut simulator.scope.stream.rng, threads);
        if let Some(ancestry) = &mut self.ancestry {
            ancestry.record(offspring.parents.clone(), threads);
        }
        match &mut self.cohort {
            Some(cohort) => cohort.resample(&offspring, simulator),
            None => self.particles.resample(&offspring, simulator, self.model)?,
        }
        Ok(())
    }

    /// The number of each particle's first ancestor.
    fn ancestors(&mut self, simulator: &Simulator) -> Vec<usize> {
        match &mut self.cohort {
            Some(cohort) => cohort.ancestors(&simulator.runtime.threads),
            None => self.particles.all.iter().map(|it| it.ancestor).collect(),
        }
    }

    /// How many of the first particles are left, counted by their descendants' `weights`. Without
    /// those, the particles have just been resampled.
    pub fn effective_ancestors(&mut self, simulator: &Simulator, weights: Option<&Weights>) -> f64 {
        let mut by_ancestor = vec![0.0; self.count];
        let even_share = 1.0 / self.count as f64;
        for (slot, ancestor) in self.ancestors(simulator).into_iter().enumerate() {
            by_ancestor[ancestor] += weights.map_or(even_share, |it| it.scaled[slot] / it.total);
        }
        1.0 / by_ancestor.iter().map(|share| share * share).sum::<f64>()
    }

    /// Whether a particle goes on from a value of an earlier posterior that was not exact.
    pub fn continues_estimate(&mut self, simulator: &mut Simulator) -> Result<bool> {
        if let Some(cohort) = &mut self.cohort {
            return cohort.continues_estimate(&simulator.runtime.threads, &mut simulator.meter);
        }
        let mut origins = self
            .particles
            .all
            .iter()
            .filter_map(|it| it.execution.state.origin.as_ref());
        Ok(origins.any(|origin| !origin.is_exact()))
    }

    /// The values of a filter that has finished with these `weights`, and what is known of them.
    pub fn result(
        &mut self,
        simulator: &mut Simulator,
        weights: &Weights,
    ) -> Result<(Vec<Sample>, Provenance)> {
        let method = if self.resampling.is_some() {
            "smc"
        } else {
            "importance_sampling"
        };
        let mut provenance = Provenance::new(method, Design::Weighted, self.count);
        provenance.log_evidence = Some(self.log_evidence + weights.log_mean());
        provenance.dropped = simulator.rejections.dropped;
        let mut samples = Vec::with_capacity(self.count);
        let mut places = Vec::with_capacity(self.count);
        let threads = &simulator.runtime.threads;
        if let Some(cohort) = &mut self.cohort {
            cohort.for_each_done(threads, &mut simulator.meter, |place, sample, _| {
                samples.push(sample);
                places.push(place as u32);
            })?;
        }
        for (place, particle) in (0..).zip(&self.particles.all) {
            let state = &particle.execution.state;
            if let ParticleStatus::Done(value) = &particle.status {
                samples.push(Sample {
                    value: value.clone(),
                    log_weight: particle.log_weight,
                    score: state.log_likelihood,
                    origin: state.origin.clone(),
                });
                places.push(place);
            }
            if self.model.lists_worlds {
                simulator.meter.grow(1024)?;
                provenance
                    .worlds
                    .push(particle.execution.world.final_descriptor());
            }
        }
        let ancestors = self.ancestors(simulator);
        let mut has_descendants = vec![false; self.count];
        for &place in &places {
            has_descendants[ancestors[place as usize]] = true;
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
            .discard(self.particles.all, |particle| &particle.execution.world);
    }
}
