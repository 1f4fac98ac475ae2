//! Runs a model once for each of many guides, in lockstep.

use std::sync::Arc;

use super::distributions::LaneDistributions;
use super::group::{Group, GroupState, LaneEnding};
use super::{Halt, Scheduler};
use crate::error::Result;
use crate::infer::model::Rejection;
use crate::infer::trace::{ChoicePoint, Guide, TargetDensity, Trace, TraceEnd, TraceRecorder};
use crate::infer::{Distribution, Family, Simulator};
use crate::runtime::Computation;
use crate::value::Value;
use crate::value::column::{LaneContext, cost};
use crate::worlds::systems::KB;

/// What has become of one run.
pub(in crate::infer) enum RunFate {
    /// It has left lockstep, and is to be made again from its start, in a world with this seed.
    Again(u64),
    /// Its guide has given it up.
    Abandoned,
    /// It got weight zero after this many observations.
    Impossible(Rejection, usize),
    Done(Arc<Trace>),
}

struct GuidedRuns<'a, G> {
    target: &'a TargetDensity,
    scheduler: Scheduler,
    /// These three are by slot.
    guides: &'a mut [G],
    recorders: Vec<TraceRecorder>,
    fates: Vec<RunFate>,
}

/// Runs the model of `target` under each of `guides`. A run that is to be made again has had no
/// effect, except on its guide.
pub(in crate::infer) async fn run_guided(
    target: &TargetDensity,
    simulator: &mut Simulator<'_>,
    guides: &mut [impl Guide],
) -> Result<Vec<RunFate>> {
    let mut scheduler = Scheduler::new(simulator, None, guides.len()).await?;
    scheduler.is_guided = true;
    let computation = Computation::calling(&target.model.function, &target.model.closures);
    let whole = Group::new(
        scheduler.lineage.whole(),
        computation.machine,
        GroupState::new(0.0, 0),
    );
    scheduler.make_ready(whole);
    let mut runs = GuidedRuns {
        target,
        recorders: vec![TraceRecorder::default(); guides.len()],
        fates: scheduler
            .seeds
            .iter()
            .map(|&seed| RunFate::Again(seed))
            .collect(),
        scheduler,
        guides,
    };
    loop {
        match runs.scheduler.run(simulator).await? {
            Halt::Choice(group, distribution) => runs.choose(*group, &distribution, simulator)?,
            Halt::Stuck(_) => tracing::debug!("runs leave lockstep at what it cannot do"),
            Halt::AtRest => break,
            Halt::GivenUp => {
                tracing::debug!("runs leave lockstep, which does not pay");
                break;
            }
        }
    }
    for (ending, group) in std::mem::take(&mut runs.scheduler.ended) {
        runs.conclude(&ending, &group, simulator)?;
    }
    Ok(runs.fates)
}

impl<G: Guide> GuidedRuns<'_, G> {
    /// Lets each lane's guide make the choice that `group` rests at. Those that get none leave the group.
    fn choose(
        &mut self,
        mut group: Group,
        distribution: &Value,
        simulator: &mut Simulator,
    ) -> Result<()> {
        let threads = &simulator.runtime.threads;
        let meter = &mut simulator.meter;
        let Scheduler {
            lineage, streams, ..
        } = &mut self.scheduler;
        let cx = &mut LaneContext::new(&group.lanes, lineage, threads);
        let state = group.state.flatten(cx, meter)?;
        let Ok(mut distributions) = LaneDistributions::of(distribution, cx, meter) else {
            return meter.check();
        };
        let address = group.machine.address();
        let mut values = Vec::with_capacity(cx.len());
        let mut leaves = vec![true; cx.len()];
        for (lane, leaves) in leaves.iter_mut().enumerate() {
            let slot = group.lanes.slot(lane);
            // A draw from a mixture is two choices, and one from a posterior has an origin.
            let is_one_choice =
                |record: &&_| Family::of(record).is_some_and(|it| it != Family::Mixture);
            let Some(record) = distributions.in_lane(lane).filter(is_one_choice) else {
                continue;
            };
            let point = ChoicePoint {
                address,
                observations: state.observations_in(lane),
                log_likelihood: state.log_likelihood_in(lane),
                rng: &mut streams[slot],
            };
            let unrecorded = &self.target.predictive;
            match self.recorders[slot].draw_at(
                point,
                record,
                &mut self.guides[slot],
                unrecorded,
                meter,
            ) {
                Ok(Some(draw)) => {
                    values.push(Distribution::of_choice(record)?.value_of(draw));
                    *leaves = false;
                }
                Ok(None) => self.fates[slot] = RunFate::Abandoned,
                Err(error) if error.is_limit() => return Err(error),
                Err(_) => {}
            }
        }
        let overhead = cx.overhead;
        self.scheduler.elapsed += cost::CONTAINER * leaves.len() as i64;
        self.scheduler.lose(overhead);
        if values.is_empty() {
            return Ok(());
        }
        if values.len() < leaves.len() {
            self.scheduler.split(&mut group, &leaves);
        }
        let mut cx = LaneContext::new(&group.lanes, &mut self.scheduler.lineage, threads);
        if let Some(value) = cx.collect(values) {
            group.machine.conclude_call(value);
            self.scheduler.make_ready(group);
        }
        Ok(())
    }

    fn conclude(
        &mut self,
        ending: &LaneEnding,
        group: &Group,
        simulator: &mut Simulator,
    ) -> Result<()> {
        let meter = &mut simulator.meter;
        let cx = &mut LaneContext::new(
            &group.lanes,
            &mut self.scheduler.lineage,
            &simulator.runtime.threads,
        );
        let state = group.state.flatten(cx, meter)?;
        let LaneEnding::Done(value) = ending else {
            let rejection = Rejection::Impossible(group.machine.location());
            for lane in 0..cx.len() {
                self.fates[group.lanes.slot(lane)] =
                    RunFate::Impossible(rejection.clone(), state.observations_in(lane));
            }
            return Ok(());
        };
        for lane in 0..cx.len() {
            let slot = group.lanes.slot(lane);
            let mut outcome = TraceEnd {
                value: value.in_lane(lane),
                log_likelihood: state.log_likelihood_in(lane),
                observations: state.observations_in(lane),
                origin: None,
                has_hidden_draws: false,
                world: Value::Unit,
            };
            if self.target.model.lists_worlds {
                let mut world = simulator.scope.fork_with_seed(None, 0)?;
                // A descriptor shows that a system was written, and not what with.
                if let Some(key) = state
                    .writes
                    .as_map()
                    .and_then(|writes| writes.keys().next())
                {
                    world.put(KB, key, Value::Unit)?;
                }
                outcome.world = world.final_descriptor();
            }
            let choices = std::mem::take(&mut self.recorders[slot].choices);
            self.fates[slot] = RunFate::Done(Trace::new(choices, outcome.log_likelihood, outcome));
        }
        Ok(())
    }
}
