//! A filter's particles in lockstep, and how they become single particles.

use std::sync::Arc;

use super::calls::GroupCall;
use super::flat_group::FlatGroup;
use super::group::{Group, GroupState, LaneEnding};
use super::{Halt, Scheduler};
use crate::error::{Error, Result};
use crate::infer::particle::Particle;
use crate::infer::posterior::Sample;
use crate::infer::resample::Offspring;
use crate::infer::{Execution, Family, Model, Resampling, Simulator};
use crate::interp::machine::lockstep::LaneStop;
use crate::limits::Meter;
use crate::runtime::{Computation, Context, Mode, Output};
use crate::threads::Threads;
use crate::value::column::{ColumnData, LaneContext, Lanewise, cost};
use crate::value::{Record, Shape, VALUE_BYTES, Value};

/// The particles of a filter, while they run in lockstep.
pub(in crate::infer) struct Cohort {
    scheduler: Scheduler,
    /// A column of each particle's first ancestor.
    ancestors: Value,
}

impl Cohort {
    fn new(
        mut scheduler: Scheduler,
        computation: Computation,
        mut state: GroupState,
        threads: &Threads,
    ) -> Self {
        if scheduler.pauses {
            state.log_weight = Value::Float(0.0);
        }
        let whole = scheduler.lineage.whole().clone();
        let numbers = ColumnData::Ints(Vec::from_iter(0..whole.len() as i64));
        let ancestors = LaneContext::new(&whole, &mut scheduler.lineage, threads).column(numbers);
        scheduler.make_ready(Group::new(&whole, computation.machine, state));
        Self {
            scheduler,
            ancestors,
        }
    }

    /// `count` particles that are about to call the model. With `resampling`, they will rest after
    /// each observation.
    pub async fn begin(
        simulator: &mut Simulator<'_>,
        model: &Model,
        count: usize,
        resampling: Option<Resampling>,
    ) -> Result<Self> {
        let mut scheduler = Scheduler::new(simulator, None, count).await?;
        scheduler.pauses = resampling.is_some();
        let computation = Computation::calling(&model.function, &model.closures);
        Ok(Self::new(
            scheduler,
            computation,
            GroupState::new(0.0, 0),
            &simulator.runtime.threads,
        ))
    }

    /// Whether [`Self::continuing`] can go on from `start`.
    pub fn can_continue(start: &Execution, distribution: &Record) -> bool {
        let state = &start.state;
        let shape = Shape::of(&distribution.clone().into());
        // No column holds functions, so such a draw could not be made for all lanes.
        let draws_data =
            Family::of(distribution).is_some() && shape.is_some_and(|it| !it.holds_functions());
        draws_data
            && !state.is_in_mixture()
            && !state.has_hidden_draws
            && !state.computation.is_in_stub()
    }

    /// `count` copies of `start`, each with its own draw for the choice that it rests at.
    pub async fn continuing(
        simulator: &mut Simulator<'_>,
        start: &Execution,
        distribution: &Record,
        count: usize,
    ) -> Result<Self> {
        let runtime = simulator.runtime;
        let mut scheduler = Scheduler::new(simulator, Some(&start.world), count).await?;
        scheduler.pauses = true;
        let mut state = GroupState::new(start.state.log_likelihood, start.state.observations);
        if let Some(origin) = &start.state.origin {
            state.origin = origin.posterior.clone().into();
            state.origin_row = i64::from(origin.row).into();
        }
        let whole = scheduler.lineage.whole().clone();
        let mut output = Output::default();
        let mut call = GroupCall {
            cx: &mut LaneContext::new(&whole, &mut scheduler.lineage, &runtime.threads),
            context: &mut Context::new(runtime, &mut scheduler.world, &mut output, Mode::Weighing),
            state: &mut state,
            streams: &mut scheduler.streams,
            meter: &mut simulator.meter,
        };
        let value = match call.sample(&distribution.clone().into()) {
            Ok(value) => value,
            Err(LaneStop::Failed(error)) => return Err(error),
            Err(_) => {
                simulator.meter.require(count * VALUE_BYTES)?;
                return Err(Error::runtime("the distribution cannot be sampled"));
            }
        };
        let mut computation = start.state.computation.clone();
        computation.machine.conclude_call(value);
        Ok(Self::new(scheduler, computation, state, &runtime.threads))
    }

    pub fn len(&self) -> usize {
        self.scheduler.len()
    }

    /// Brings every particle to its next observation or its end. Otherwise they must be dissolved,
    /// and some may still be on their way.
    pub async fn advance(&mut self, simulator: &mut Simulator<'_>) -> Result<bool> {
        let scheduler = &mut self.scheduler;
        scheduler.ready.append(&mut scheduler.resting);
        if let [(_, group)] = &mut scheduler.ready[..] {
            group.machine.collect_if_due(&simulator.meter);
        }
        Ok(match scheduler.run(simulator).await? {
            Halt::AtRest => true,
            Halt::Stuck(group) | Halt::Choice(group, _) => {
                tracing::debug!(place = ?group.machine.location(), "particles leave lockstep at what it cannot do");
                scheduler.make_ready(*group);
                false
            }
            Halt::GivenUp => {
                tracing::debug!("particles leave lockstep, which does not pay");
                false
            }
        })
    }

    pub fn is_running(&self) -> bool {
        !self.scheduler.resting.is_empty()
    }

    /// A column of the particles' log weights, when they are at rest.
    pub fn log_weights(&mut self, threads: &Threads, meter: &mut Meter) -> Result<Value> {
        let Scheduler {
            lineage,
            resting,
            ended,
            ..
        } = &mut self.scheduler;
        let whole = lineage.whole().clone();
        let done = ended
            .iter()
            .filter(|(ending, _)| matches!(ending, LaneEnding::Done(_)));
        let groups = resting
            .iter()
            .map(|(_, group)| group)
            .chain(done.map(|(_, group)| group));
        let mut logs = Vec::new();
        for group in groups {
            let flat = LaneContext::new(&group.lanes, lineage, threads)
                .flatten(group.state.weight(), meter)?;
            if group.lanes.slots().is_none() && matches!(flat, Value::Column(_)) {
                return Ok(flat);
            }
            logs.resize(whole.len(), f64::NEG_INFINITY);
            let floats = flat.floats().unwrap_or(Lanewise::Same(0.0));
            for lane in 0..group.lanes.len() {
                logs[group.lanes.slot(lane)] = floats.at(lane);
            }
        }
        logs.resize(whole.len(), f64::NEG_INFINITY);
        let logs = LaneContext::new(&whole, lineage, threads).column(ColumnData::Floats(logs));
        let groups = resting.len() + ended.len();
        self.scheduler.lose(cost::GROUP_STEP * groups as i64);
        Ok(logs)
    }

    /// For each slot, the number of its group among `groups`.
    fn owners<'g>(groups: impl Iterator<Item = &'g Group>, count: usize) -> Vec<u32> {
        let mut owners = vec![u32::MAX; count];
        for (number, group) in (0..).zip(groups) {
            for lane in 0..group.lanes.len() {
                owners[group.lanes.slot(lane)] = number;
            }
        }
        owners
    }

    /// Makes each slot a copy of its parent. That changes only the groups' lanes.
    pub fn resample(&mut self, offspring: &Offspring, simulator: &mut Simulator) {
        let threads = &simulator.runtime.threads;
        let count = self.len();
        let Scheduler {
            lineage,
            resting,
            ended,
            ..
        } = &mut self.scheduler;
        // Single particles would take these, and what is drawn later must not tell the two apart.
        simulator.scope.tickets(offspring.copies);
        lineage.resample(Arc::clone(&offspring.parents), threads);
        ended.retain(|(_, Group { lanes, .. })| {
            (0..lanes.len()).any(|lane| offspring.counts[lanes.slot(lane)] > 0)
        });
        let running = resting.iter_mut().map(|(_, group)| group);
        let mut groups = Vec::from_iter(running.chain(ended.iter_mut().map(|(_, group)| group)));
        if let [group] = &mut groups[..] {
            group.lanes = lineage.whole().clone();
        } else {
            let owners = Self::owners(groups.iter().map(|group| &**group), count);
            let mut slots = vec![Vec::new(); groups.len()];
            for (slot, &parent) in (0..).zip(offspring.parents.iter()) {
                if let Some(slots) = slots.get_mut(owners[parent as usize] as usize) {
                    slots.push(slot);
                }
            }
            for (group, slots) in groups.iter_mut().zip(slots) {
                group.lanes = lineage.part(slots);
            }
        }
        for group in groups {
            group.state.log_weight = Value::Float(0.0);
        }
        resting.retain(|(_, group)| group.lanes.len() > 0);
        ended.retain(|(_, group)| group.lanes.len() > 0);
    }

    /// The number of each particle's first ancestor.
    pub fn ancestors(&mut self, threads: &Threads) -> Vec<usize> {
        let whole = self.scheduler.lineage.whole().clone();
        let mut cx = LaneContext::new(&whole, &mut self.scheduler.lineage, threads);
        if let Value::Column(column) = &self.ancestors {
            self.ancestors = cx.view(column).into();
        }
        let numbers = self.ancestors.ints().unwrap_or(Lanewise::Same(0));
        threads.build(whole.len(), |range| {
            range.map(|slot| numbers.at(slot) as usize)
        })
    }

    fn groups(&self) -> impl Iterator<Item = &Group> {
        let Scheduler {
            ready,
            resting,
            ended,
            ..
        } = &self.scheduler;
        let running = ready.iter().chain(resting).map(|(_, group)| group);
        running.chain(ended.iter().map(|(_, group)| group))
    }

    /// Whether a particle goes on from a value of an earlier posterior that was not exact.
    pub fn continues_estimate(&mut self, threads: &Threads, meter: &mut Meter) -> Result<bool> {
        let drawn = self.groups().filter(|group| !group.state.origin.is_unit());
        for (lanes, state) in
            Vec::from_iter(drawn.map(|group| (group.lanes.clone(), group.state.clone())))
        {
            let state = state.flatten(
                &mut LaneContext::new(&lanes, &mut self.scheduler.lineage, threads),
                meter,
            )?;
            if (0..lanes.len())
                .filter_map(|lane| state.origin_in(lane))
                .any(|origin| !origin.is_exact())
            {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// Calls `each` for the particles that are done, in the order of their slots, with the slot, the
    /// sample and the number of observations.
    pub fn for_each_done(
        &mut self,
        threads: &Threads,
        meter: &mut Meter,
        mut each: impl FnMut(usize, Sample, usize),
    ) -> Result<()> {
        let count = self.len();
        let Scheduler { lineage, ended, .. } = &mut self.scheduler;
        let owners = Self::owners(ended.iter().map(|(_, group)| group), count);
        // With each group, how many of its lanes have had their turn.
        let mut results = Vec::new();
        for (ending, group) in ended.iter() {
            let cx = &mut LaneContext::new(&group.lanes, lineage, threads);
            results.push(match ending {
                LaneEnding::Done(value) => Some((
                    cx.flatten(value, meter)?,
                    group.state.flatten(cx, meter)?,
                    0,
                )),
                LaneEnding::Impossible => None,
            });
        }
        for (slot, owner) in owners.into_iter().enumerate() {
            if let Some(Some((value, state, lane))) = results.get_mut(owner as usize) {
                let sample = Sample {
                    value: value.in_lane(*lane),
                    log_weight: state.log_weight_in(*lane),
                    score: state.log_likelihood_in(*lane),
                    origin: state.origin_in(*lane),
                };
                each(slot, sample, state.observations_in(*lane));
                *lane += 1;
            }
        }
        Ok(())
    }

    /// The same particles, each with a machine and a world of its own.
    pub async fn dissolve(mut self, simulator: &mut Simulator<'_>) -> Result<Vec<Particle>> {
        let count = self.len();
        simulator.meter.reserve_each(count, size_of::<Particle>())?;
        let threads = &simulator.runtime.threads;
        let ancestors = self.ancestors(threads);
        let owners = Self::owners(self.groups(), count);
        let Scheduler {
            world,
            mut lineage,
            seeds,
            streams,
            ready,
            resting,
            ended,
            ..
        } = self.scheduler;
        let running = ready
            .into_iter()
            .chain(resting)
            .map(|(_, group)| (None, group));
        let mut flattened = Vec::new();
        for (ending, group) in running.chain(
            ended
                .into_iter()
                .map(|(ending, group)| (Some(ending), group)),
        ) {
            let lanes = group.lanes.clone();
            let cx = &mut LaneContext::new(&lanes, &mut lineage, threads);
            flattened.push(FlatGroup::of(group, ending, cx, &mut simulator.meter)?);
            simulator.pay(lanes.len()).await?;
        }
        drop(lineage);
        let mut particles = Vec::with_capacity(count);
        for (slot, (rng, owner)) in streams.into_iter().zip(owners).enumerate() {
            let mut world = simulator.scope.fork_with_seed(Some(&world), seeds[slot])?;
            world.stream_mut().rng = rng;
            let particle = flattened[owner as usize].next_particle(world, ancestors[slot])?;
            // The particle has paid for its fork, and only the limits are to be checked.
            simulator
                .meter
                .grow(particle.execution.state.computation.bytes() / 8)?;
            particles.push(particle);
            simulator.pay(1).await?;
        }
        Ok(particles)
    }
}
