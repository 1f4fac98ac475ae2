//! A filter's particles, each with a machine and a world of its own.

use std::time::{Duration, Instant};

use parking_lot::Mutex;

use crate::error::{Error, Result};
use crate::infer::model::Rejection;
use crate::infer::particle::{Particle, ParticleStatus};
use crate::infer::resample::Offspring;
use crate::infer::{Model, Simulator, generation};
use crate::memory::Charge;
use crate::threads::ThreadRole;

/// Work that takes less than this is not worth waking other threads for.
const WORTH_SHARING: Duration = Duration::from_micros(200);
/// How many copies a thread makes before it asks for more.
const COPY_BATCH: usize = 256;

#[derive(Default)]
pub(super) struct SingleParticles {
    pub all: Vec<Particle>,
    in_parallel: bool,
    _charge: Option<Charge>,
}

impl SingleParticles {
    /// With room for `count`.
    pub fn reserve(simulator: &mut Simulator, count: usize) -> Result<Self> {
        simulator.meter.reserve_each(count, size_of::<Particle>())?;
        Ok(Self::of(Vec::with_capacity(count)))
    }

    pub fn of(all: Vec<Particle>) -> Self {
        Self {
            // A particle's world and machine count themselves.
            _charge: Some(Charge::new(all.capacity() * 160)),
            all,
            in_parallel: false,
        }
    }

    /// Runs each particle until it has made `observations`, or ended.
    pub async fn advance(
        &mut self,
        simulator: &mut Simulator<'_>,
        model: &Model,
        observations: usize,
    ) -> Result<()> {
        let began = Instant::now();
        generation::advance(
            simulator,
            model,
            &mut self.all,
            observations,
            self.in_parallel,
        )
        .await?;
        self.in_parallel = simulator.may_use_threads(model) && began.elapsed() > WORTH_SHARING;
        Ok(())
    }

    pub fn is_running(&self) -> bool {
        self.all
            .iter()
            .any(|it| matches!(it.status, ParticleStatus::Running))
    }

    pub fn share_grant(&mut self, simulator: &Simulator, model: &Model) {
        if model.has_grant {
            let leases = self.all.iter_mut().map(|particle| {
                let is_running = matches!(particle.status, ParticleStatus::Running);
                (is_running, &mut particle.execution.world)
            });
            simulator.scope.divide(leases);
        }
    }

    pub fn record_extinction(&self, simulator: &mut Simulator) {
        let observations = |particle: &&Particle| particle.execution.state.observations;
        let Some(last) = self.all.iter().max_by_key(observations) else {
            return;
        };
        let rejection = match &last.status {
            ParticleStatus::Rejected(rejection) => (**rejection).clone(),
            _ => Rejection::Impossible(last.execution.state.computation.location()),
        };
        simulator.rejections.record(rejection, observations(&last));
    }

    /// Counts the particles that failed, and fails if one could not have been forked.
    pub fn take_stock(&self, simulator: &mut Simulator) -> Result<()> {
        for particle in &self.all {
            if let ParticleStatus::Rejected(rejection) = &particle.status {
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
    pub fn resample(
        &mut self,
        offspring: &Offspring,
        simulator: &mut Simulator,
        model: &Model,
    ) -> Result<()> {
        let mut sources = Vec::new();
        let mut targets = Vec::new();
        for (particle, &count) in self.all.iter_mut().zip(&offspring.counts) {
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
        let copy = |role: ThreadRole| {
            let _entered = memory_pool.enter();
            while let Some((batch, (targets, sources))) = role.take(&batches) {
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
            copy(ThreadRole::Caller);
        }
        self.share_grant(simulator, model);
        match failure.into_inner() {
            Some(error) => Err(error),
            None => Ok(()),
        }
    }
}
