//! Sequential Monte Carlo. Importance sampling is the case that never resamples.

use std::time::{Duration, Instant};

use parking_lot::Mutex;

use super::model::Rejection;
use super::particle::{Particle, Status};
use super::posterior::{self, Diagnostics, Sample, Weights};
use super::{Execution, Model, Scheme, Simulator, generation};
use crate::error::{Error, Result};
use crate::memory::Charge;
use crate::value::{Array, Value};

/// Work that takes less than this is not worth waking other threads for.
const WORTH_SHARING: Duration = Duration::from_micros(200);
/// How many copies a thread makes before it asks for more.
const COPY_BATCH: usize = 256;
/// Fewer effective samples or ancestors than this earn a warning, if there were ten times as many.
const FEW: usize = 10;

pub struct Smc {
    pub particles: usize,
    /// The scheme, and the share of the particles below which the effective sample size may not fall.
    pub resampling: Option<(Scheme, f64)>,
}

struct Population<'a> {
    model: &'a Model,
    particles: Vec<Particle>,
    /// The evidence up to the last resampling.
    log_evidence: f64,
    /// The failed particles that resampling has replaced.
    dropped: usize,
    in_parallel: bool,
}

impl Smc {
    pub async fn infer(&self, simulator: &mut Simulator<'_>, model: &Model) -> Result<Value> {
        simulator
            .meter
            .reserve_each(self.particles, size_of::<Particle>())?;
        // A particle's world and machine count themselves.
        let _charge = Charge::new(self.particles * 128);
        let particles = Vec::with_capacity(self.particles);
        let mut population = Population {
            model,
            particles,
            log_evidence: 0.0,
            dropped: 0,
            in_parallel: false,
        };
        let posterior = self.filter(simulator, &mut population).await;
        simulator
            .scope
            .discard(population.particles, |particle| &particle.execution.world);
        posterior
    }

    async fn filter(
        &self,
        simulator: &mut Simulator<'_>,
        population: &mut Population<'_>,
    ) -> Result<Value> {
        let model = population.model;
        for index in 0..self.particles {
            population
                .particles
                .push(Particle::new(index, Execution::begin(simulator, model)?));
            simulator.pay(32).await?;
        }
        population.share_grant(simulator);
        let mut observations = if self.resampling.is_some() {
            1
        } else {
            usize::MAX
        };
        loop {
            let (began, particles) = (Instant::now(), &mut population.particles);
            generation::advance(
                simulator,
                model,
                particles,
                observations,
                population.in_parallel,
            )
            .await?;
            population.in_parallel =
                simulator.runtime.threads.count() > 1 && began.elapsed() > WORTH_SHARING;
            simulator.pay(self.particles).await?;
            let weights = Weights::from_logs(
                particles
                    .iter()
                    .map(|particle| particle.log_weight)
                    .collect(),
            );
            if weights.are_all_zero() {
                return Err(population.last_rejection().degenerate());
            }
            let is_running = particles
                .iter()
                .any(|particle| matches!(particle.status, Status::Running));
            let Some((scheme, threshold)) = self.resampling.filter(|_| is_running) else {
                return population.conclude(simulator, &weights);
            };
            if threshold >= 1.0 || weights.ess() < threshold * self.particles as f64 {
                population.resample(simulator, scheme, &weights)?;
            }
            simulator.report("observations", observations, None);
            observations += 1;
        }
    }
}

impl Population<'_> {
    fn share_grant(&mut self, simulator: &Simulator) {
        if self.model.has_grant {
            let shares = |particle: &Particle| matches!(particle.status, Status::Running);
            simulator.scope.divide(
                self.particles
                    .iter_mut()
                    .map(|particle| (shares(particle), &mut particle.execution.world)),
            );
        }
    }

    fn last_rejection(&self) -> Rejection {
        match self
            .particles
            .iter()
            .max_by_key(|particle| particle.execution.state.observations)
        {
            Some(Particle {
                status: Status::Failed(error),
                ..
            }) => Rejection::Dropped(error.clone()),
            last => Rejection::Impossible(
                last.and_then(|particle| particle.execution.state.computation.location()),
            ),
        }
    }

    /// Counts the particles that failed, and fails if one could not have been forked.
    fn take_stock(&mut self) -> Result<()> {
        for particle in &self.particles {
            self.dropped += usize::from(matches!(particle.status, Status::Failed(_)));
            particle.unforkable.clone().map_or(Ok(()), Err)?;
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
        self.take_stock()?;
        self.log_evidence += weights.log_mean();
        let counts = scheme.counts(&weights.scaled, &mut simulator.scope.stream.rng);
        let (mut sources, mut targets) = (Vec::new(), Vec::new());
        for (particle, count) in self.particles.iter_mut().zip(counts) {
            particle.log_weight = 0.0;
            match count {
                0 => targets.push(particle),
                _ => sources.extend(std::iter::repeat_n(&*particle, count as usize - 1)),
            }
        }
        // A copy may need a far deeper stack of calls than the particle that it replaces.
        let bytes = |particle: &Particle| particle.execution.state.computation.bytes();
        let growth = targets
            .iter()
            .zip(&sources)
            .map(|(old, new)| bytes(new).saturating_sub(bytes(old)))
            .sum();
        let (count, tickets) = (targets.len(), simulator.scope.tickets(targets.len()));
        let batches = Mutex::new(
            targets
                .chunks_mut(COPY_BATCH)
                .zip(sources.chunks(COPY_BATCH))
                .enumerate(),
        );
        let (failure, memory_pool) = (Mutex::new(None::<Error>), simulator.scope.memory_pool());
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
                    if let Err(error) =
                        target.become_copy_of(source, tickets.get(batch * COPY_BATCH + at))
                    {
                        failure.lock().get_or_insert(error);
                    }
                }
            }
        };
        simulator.meter.reserve(growth)?;
        match self.in_parallel
            && count > 4 * COPY_BATCH
            && simulator.scope.has_only_built_in_systems()
        {
            true => simulator.runtime.threads.on_each(copy),
            false => copy(true),
        }
        self.share_grant(simulator);
        failure.into_inner().map_or(Ok(()), Err)
    }

    fn conclude(&mut self, simulator: &mut Simulator, weights: &Weights) -> Result<Value> {
        self.take_stock()?;
        let (count, mut samples, mut worlds) = (self.particles.len(), Vec::new(), Array::new());
        let mut has_descendants = vec![false; count];
        for particle in &self.particles {
            if let Status::Done(value) = &particle.status {
                samples.push(Sample {
                    value: value.clone(),
                    log_weight: particle.log_weight,
                    score: particle.execution.state.log_likelihood,
                });
                has_descendants[particle.ancestor] = true;
            }
            if self.model.lists_worlds {
                simulator.meter.grow(1024)?;
                worlds.push(particle.execution.world.final_descriptor());
            }
        }
        let ancestors = has_descendants.into_iter().filter(|&has| has).count();
        if ancestors < FEW && ancestors * 10 <= count {
            simulator.warn(format!(
                "the posterior rests on few ancestors ({ancestors} of {count} particles), so what was sampled early is poorly known; use more particles, or `kernel_infer` for fixed parameters"
            ));
        } else if weights.ess() < FEW as f64 && weights.ess() * 10.0 <= count as f64 {
            simulator.warn(format!(
                "a few of the {count} particles hold nearly all the weight (ess {:.1}); use more particles, or a wider noise",
                weights.ess()
            ));
        }
        let log_evidence = Some(self.log_evidence + weights.log_mean());
        let about = Diagnostics {
            log_evidence,
            ancestors,
            dropped: self.dropped,
            worlds,
            ..Diagnostics::default()
        };
        posterior::build(samples, about, &mut simulator.meter)
    }
}
