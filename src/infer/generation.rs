//! Brings every particle to its next observation, on several threads if that pays.
//!
//! A particle depends on nothing but its own world, so the result is the same however they are shared out.

use std::collections::VecDeque;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};

use futures_lite::future::yield_now;
use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;
use parking_lot::Mutex;

use super::particle::Particle;
use super::{Model, Simulator};
use crate::effects::CallContext;
use crate::error::Result;
use crate::interp::Stop;
use crate::limits::Meter;
use crate::runtime::Runtime;
use crate::threads::ThreadRole;

/// How many slices each thread works before the task that waits for it has a turn.
const SLICES_PER_ROUND: usize = 512;
/// More batches than threads even out particles of different speeds.
const BATCHES_PER_THREAD: usize = 8;
/// The fuel that stopping and starting a particle costs.
const SWITCH_STEPS: i64 = 4;

/// Particles that lie together, and the index of the first.
type ParticleBatch<'p> = (usize, &'p mut [Particle]);

struct WorkQueue<'a, 'p> {
    runtime: &'a Runtime,
    model: &'a Model,
    observations: usize,
    batches: Mutex<VecDeque<ParticleBatch<'p>>>,
    /// Particles after the first that fails need not run. Those before it must, as on one thread.
    first_failure: AtomicUsize,
    any_waiting: AtomicBool,
    /// Spares the calling thread a pass over particles that lie in other threads' caches.
    any_printed: AtomicBool,
}

impl WorkQueue<'_, '_> {
    fn work(&self, role: ThreadRole, mut slices: usize, meter: &mut Meter) {
        let from_front = role == ThreadRole::Caller;
        let mut spare = None;
        loop {
            let mut batches = self.batches.lock();
            let Some((start, batch)) = (if from_front {
                batches.pop_front()
            } else {
                batches.pop_back()
            }) else {
                return;
            };
            drop(batches);
            let mut at = 0;
            while at < batch.len() && start + at < self.first_failure.load(Relaxed) {
                let particle = &mut batch[at];
                if !particle.is_behind(self.observations) {
                    if particle.fatal_error().is_some() {
                        self.first_failure.fetch_min(start + at, Relaxed);
                    }
                    if !particle.printed.is_empty() {
                        self.any_printed.store(true, Relaxed);
                    }
                    at += 1;
                    continue;
                }
                meter.credit -= SWITCH_STEPS;
                match particle.advance(self.runtime, self.model, &mut spare, meter) {
                    None => {}
                    Some(Stop::Slice) if slices > 1 => slices -= 1,
                    Some(Stop::Slice) => {
                        let mut batches = self.batches.lock();
                        let rest = (start + at, &mut batch[at..]);
                        return if from_front {
                            batches.push_front(rest)
                        } else {
                            batches.push_back(rest)
                        };
                    }
                    Some(_) => {
                        self.any_waiting.store(true, Relaxed);
                        at += 1;
                    }
                }
            }
        }
    }
}

/// Runs each particle until it has made `observations`, or ended. With `in_parallel`, threads take
/// part from the start, and otherwise only once the work proves long.
pub(super) async fn advance(
    simulator: &mut Simulator<'_>,
    model: &Model,
    particles: &mut [Particle],
    observations: usize,
    in_parallel: bool,
) -> Result<()> {
    let threads = &simulator.runtime.threads;
    let memory_pool = simulator.scope.memory_pool();
    let count = particles.len();
    let size = count.div_ceil(threads.count() * BATCHES_PER_THREAD).max(1);
    let batches = Mutex::new(
        (0..)
            .step_by(size)
            .zip(particles.chunks_mut(size))
            .collect(),
    );
    let queue = WorkQueue {
        runtime: simulator.runtime,
        model,
        observations,
        batches,
        first_failure: AtomicUsize::new(usize::MAX),
        any_waiting: AtomicBool::new(false),
        any_printed: AtomicBool::new(false),
    };
    let may_share = simulator.may_use_threads(model);
    for round in 0_usize.. {
        if may_share && (in_parallel || round >= 32) {
            threads.on_each(|role| {
                let _entered = memory_pool.enter();
                queue.work(role, SLICES_PER_ROUND, &mut simulator.meter.share());
            });
            simulator
                .meter
                .check()
                .and_then(|()| simulator.meter.require(0))?;
        } else {
            queue.work(ThreadRole::Caller, 1, &mut simulator.meter);
        }
        if queue.batches.lock().is_empty() {
            break;
        }
        if observations == usize::MAX {
            let left: usize = queue
                .batches
                .lock()
                .iter()
                .map(|(_, batch)| batch.len())
                .sum();
            simulator.report("particles", count - left, Some(count));
        }
        yield_now().await;
    }

    let WorkQueue {
        first_failure,
        any_waiting,
        any_printed,
        batches,
        ..
    } = queue;
    drop(batches);
    let mut failure = Some(first_failure.into_inner()).filter(|&index| index < particles.len());
    if failure.is_none() && any_waiting.load(Relaxed) {
        failure = wait_together(simulator, model, particles, observations).await?;
    }
    if any_printed.into_inner() || any_waiting.into_inner() {
        for particle in particles
            .iter_mut()
            .take(failure.map_or(usize::MAX, |index| index + 1))
        {
            simulator
                .output
                .take_from(&mut particle.printed, &mut simulator.meter)?;
        }
    }
    if let Some(index) = failure
        && let Some(error) = particles[index].fatal_error()
    {
        return Err(error.clone().leaving(|| format!("particle {index}")));
    }
    Ok(())
}

/// Serves the particles that are waiting, several at a time. Gives the index of one that fails,
/// which cancels the rest.
async fn wait_together(
    simulator: &mut Simulator<'_>,
    model: &Model,
    particles: &mut [Particle],
    observations: usize,
) -> Result<Option<usize>> {
    let count = particles.len();
    let mut done = particles
        .iter()
        .filter(|particle| !particle.is_behind(observations))
        .count();
    let runtime = simulator.runtime;
    let mut running = FuturesUnordered::new();
    let mut queue = particles.iter_mut().enumerate();
    loop {
        while running.len() < model.concurrency
            && let Some((index, particle)) =
                queue.find(|(_, particle)| particle.is_behind(observations))
        {
            let mut meter = simulator.meter.share();
            running.push(async move {
                particle
                    .catch_up(observations, runtime, model, &mut meter)
                    .await;
                (particle.fatal_error().map(|_| index), meter)
            });
        }
        let Some((failure, meter)) = running.next().await else {
            return Ok(None);
        };
        simulator.meter.absorb(meter);
        if failure.is_some() {
            let others = async { while running.next().await.is_some() {} };
            CallContext::drain(&simulator.meter, others).await;
            return Ok(failure);
        }
        done += 1;
        if observations == usize::MAX {
            simulator.report("particles", done, Some(count));
        }
        simulator.pay(16).await?;
    }
}
