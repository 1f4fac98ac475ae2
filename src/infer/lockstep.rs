//! Runs many executions of a model on a few machines, for as long as that pays.
//!
//! Each execution has its own random stream and meets the same scalar functions as it would alone,
//! so no result depends on how they are grouped. They all share one world, which they never change.

mod batch;
mod calls;
mod distributions;
mod flat_group;
mod group;
mod population;

use futures_lite::future::yield_now;

use super::trace::Random;
use super::{Model, Simulator};
use crate::error::{Code, Error, Result};
use crate::interp::machine::lockstep::{CodePosition, LaneStop};
use crate::limits::Meter;
use crate::memory::Charge;
use crate::runtime::{Context, LaneRole, Lockstep, Mode, Output, Runtime};
use crate::value::column::{Join, LaneContext, Lineage, cost};
use crate::value::{Shape, Value};
use crate::worlds::{LeasedWorld, Stream};
use calls::{Answer, GroupCall};
use group::{Group, LaneEnding};

pub(super) use batch::{RunFate, run_guided};
pub(super) use population::Cohort;

/// Fewer executions than this run faster one by one.
const MIN_LANES: usize = 6;
/// How much time, for each execution, lockstep may lose at the start, and at most at any later point.
const FIRST_ALLOWANCE: i64 = 200;
const MAX_ALLOWANCE: i64 = 4000;
/// What the first instructions may lose, however few the executions.
const FIXED_ALLOWANCE: i64 = 5000;
/// The work after which the limits are checked and other tasks have a turn, in the units of [`cost`].
const TURN: i64 = 20_000;
/// The memory that one execution needs apart from its values, with room to resample it.
const LANE_BYTES: usize = 128;

/// Whether `count` executions of `model` can begin in lockstep.
pub(super) fn is_possible(simulator: &Simulator, model: &Model, count: usize) -> bool {
    let fewest = match simulator.runtime.lockstep {
        Lockstep::Never => return false,
        Lockstep::WhileFaster => MIN_LANES,
        Lockstep::WhilePossible => 1,
    };
    // Each particle has its own share of a grant, and an embedder's system sees each fork.
    (fewest..u32::MAX as usize).contains(&count)
        && !model.has_grant
        && simulator.scope.has_only_built_in_systems()
}

/// Why the groups have stopped running.
enum Halt {
    /// Each rests after an observation, or has ended.
    AtRest,
    /// This group is guided, and waits for a draw from this distribution.
    Choice(Box<Group>, Value),
    /// This group's executions must go on one by one.
    Stuck(Box<Group>),
    /// All of them should, since lockstep is slower or takes too much memory.
    GivenUp,
}

/// Groups of executions, and the order in which they run.
struct Scheduler {
    world: LeasedWorld,
    lineage: Lineage,
    /// By slot, the seed of each execution's world and what has become of its generator.
    seeds: Vec<u64>,
    streams: Vec<Random>,
    ready: Vec<(CodePosition, Group)>,
    resting: Vec<(CodePosition, Group)>,
    ended: Vec<(LaneEnding, Group)>,
    /// Whether a group rests after each observation.
    pauses: bool,
    /// Whether the scheduler leaves the choices to its caller.
    is_guided: bool,
    /// How much time lockstep may still lose against single executions, in the units of [`cost`].
    allowance: i64,
    /// The work since other tasks had a turn.
    elapsed: i64,
    /// With less free memory than this, columns are given up while single executions still fit.
    least_room: usize,
    _charge: Charge,
}

impl Scheduler {
    /// `count` executions in forks of `from`, or of the scope's parent. None is in a group yet.
    async fn new(
        simulator: &mut Simulator<'_>,
        from: Option<&LeasedWorld>,
        count: usize,
    ) -> Result<Self> {
        simulator.meter.reserve_each(count, LANE_BYTES)?;
        let charge = Charge::new(count * (size_of::<u64>() + size_of::<Random>()));
        let world = simulator.scope.fork_with_seed(from, 0)?;
        let mut seeds = Vec::with_capacity(count);
        let mut streams = Vec::with_capacity(count);
        for block in crate::threads::blocks(count) {
            for _ in block.clone() {
                let seed = simulator.scope.tickets(1).get(0).seed;
                seeds.push(seed);
                streams.push(Stream::rng_of(seed));
            }
            simulator.pay(28 * block.len()).await?;
        }
        Ok(Self {
            world,
            lineage: Lineage::new(count),
            seeds,
            streams,
            ready: Vec::new(),
            resting: Vec::new(),
            ended: Vec::new(),
            pauses: false,
            is_guided: false,
            allowance: FIXED_ALLOWANCE + FIRST_ALLOWANCE * count as i64,
            elapsed: 0,
            least_room: simulator.meter.room() / 3 * 2,
            _charge: charge,
        })
    }

    fn len(&self) -> usize {
        self.streams.len()
    }

    /// Counts work that single executions would not have had.
    fn lose(&mut self, overhead: i64) {
        self.allowance -= overhead;
        self.elapsed += overhead;
    }

    fn gain(&mut self, saved: i64) {
        let most = 8 * FIXED_ALLOWANCE + MAX_ALLOWANCE * self.len() as i64;
        self.allowance = self.allowance.saturating_add(saved).min(most);
    }

    fn make_ready(&mut self, group: Group) {
        self.ready.push((group.machine.position(), group));
    }

    /// Takes the ready group that is furthest behind, with the place where it will meet another.
    fn next_group(&mut self) -> Option<(Group, Option<CodePosition>)> {
        self.lose(cost::SCALAR_STEP * self.ready.len() as i64);
        let hindmost = (0..self.ready.len()).min_by_key(|&at| &self.ready[at].0)?;
        let (position, mut group) = self.ready.swap_remove(hindmost);
        let rejoin = group.rejoin.take();
        let ahead = self.ready.iter().map(|(other, _)| other).chain(&rejoin);
        let horizon = ahead.filter(|&other| *other > position).min().cloned();
        Some((group, horizon))
    }

    /// Joins `group` to one of `groups` that is at the same place, or else adds it to them.
    fn arrive(
        &mut self,
        group: Group,
        list: fn(&mut Self) -> &mut Vec<(CodePosition, Group)>,
        simulator: &mut Simulator,
    ) {
        let position = group.machine.position();
        let mut groups = std::mem::take(list(self));
        self.lose(cost::SCALAR_STEP * groups.len() as i64);
        let mut is_joined = false;
        for (_, other) in groups.iter_mut().filter(|(other, _)| *other == position) {
            let allowance = match simulator.runtime.lockstep {
                Lockstep::WhilePossible => i64::MAX,
                _ => self.allowance,
            };
            let mut join = Join::new(
                [other.lanes.clone(), group.lanes.clone()],
                &mut self.lineage,
                &simulator.runtime.threads,
                &mut simulator.meter,
                allowance,
            );
            is_joined = other.join(&group, &mut join).is_some();
            let overhead = join.overhead;
            self.lose(overhead);
            if is_joined {
                break;
            }
        }
        if !is_joined {
            groups.push((position, group));
        }
        *list(self) = groups;
    }

    /// Moves the `chosen` lanes of `group` to a group of their own.
    fn split(&mut self, group: &mut Group, chosen: &[bool]) -> Group {
        self.lose(
            2 * cost::CONTAINER
                + group.machine.bytes() as i64 / 8
                + cost::MOVE * chosen.len() as i64,
        );
        group.split_off(chosen)
    }

    /// Checks the limits and lets other tasks have a turn. Tells whether the memory suffices.
    async fn take_turn(&mut self, meter: &mut Meter) -> Result<bool> {
        self.elapsed = 0;
        match meter.check().and_then(|()| meter.next_slice()) {
            Err(error) if error.code() == Code::LimitMemory => return Ok(false),
            checked => checked?,
        }
        yield_now().await;
        Ok(meter.room() >= self.least_room)
    }

    /// Runs the groups that are ready.
    async fn run(&mut self, simulator: &mut Simulator<'_>) -> Result<Halt> {
        let runtime = simulator.runtime;
        while let Some((mut group, horizon)) = self.next_group() {
            let stop = self.run_group(&mut group, horizon.as_ref(), simulator);
            let mut stuck = None;
            match stop {
                GroupStop::Observed => self.arrive(group, |it| &mut it.resting, simulator),
                GroupStop::Choice(distribution) => {
                    group.rejoin = horizon;
                    return Ok(Halt::Choice(Box::new(group), distribution));
                }
                GroupStop::Ended(ending) => {
                    group.machine.abandon();
                    self.ended.push((ending, group));
                }
                GroupStop::Lanes(LaneStop::Horizon) => {
                    self.arrive(group, |it| &mut it.ready, simulator)
                }
                GroupStop::Lanes(LaneStop::Slice) => {
                    // A collection may change the library, and groups with different ones cannot join.
                    if self.ready.is_empty() && self.resting.is_empty() {
                        group.machine.collect_if_due(&simulator.meter);
                    }
                    group.rejoin = horizon;
                    self.make_ready(group);
                    self.elapsed += TURN;
                }
                GroupStop::Lanes(LaneStop::Branch {
                    chosen,
                    to,
                    otherwise,
                }) => {
                    let mut other = self.split(&mut group, &chosen);
                    other.machine.go_to(to);
                    group.machine.go_to(otherwise);
                    self.arrive(other, |it| &mut it.ready, simulator);
                    self.arrive(group, |it| &mut it.ready, simulator);
                }
                GroupStop::Lanes(LaneStop::Split(chosen)) => {
                    group.rejoin = Some(group.machine.position().next());
                    let other = self.split(&mut group, &chosen);
                    self.make_ready(other);
                    self.make_ready(group);
                }
                GroupStop::Lanes(LaneStop::Stray(lane)) if group.lanes.len() > 1 => {
                    let chosen = Vec::from_iter((0..group.lanes.len()).map(|other| other == lane));
                    stuck = Some(self.split(&mut group, &chosen));
                    self.make_ready(group);
                }
                GroupStop::Lanes(LaneStop::Failed(error)) => {
                    return Err(group.failure(error, runtime, &mut simulator.meter));
                }
                GroupStop::Lanes(_) => stuck = Some(group),
            }
            if let Some(group) = stuck {
                return Ok(Halt::Stuck(Box::new(group)));
            }
            if self.elapsed >= TURN {
                match self.take_turn(&mut simulator.meter).await {
                    Ok(true) => {}
                    Ok(false) => return Ok(Halt::GivenUp),
                    Err(error) => return Err(self.failure(error, runtime, &mut simulator.meter)),
                }
            }
            if self.allowance < 0 && runtime.lockstep == Lockstep::WhileFaster {
                return Ok(Halt::GivenUp);
            }
        }
        Ok(Halt::AtRest)
    }

    /// A limit's `error`, as it comes out of a group that is under way.
    fn failure(&mut self, error: Error, runtime: &Runtime, meter: &mut Meter) -> Error {
        match self.ready.last_mut().or(self.resting.last_mut()) {
            Some((_, group)) => group.failure(error, runtime, meter),
            None => error,
        }
    }

    /// Runs one group, and serves its calls, until the scheduler has something to decide.
    fn run_group(
        &mut self,
        group: &mut Group,
        horizon: Option<&CodePosition>,
        simulator: &mut Simulator,
    ) -> GroupStop {
        let runtime = simulator.runtime;
        let meter = &mut simulator.meter;
        let mut output = Output::default();
        let mut context = Context::new(runtime, &mut self.world, &mut output, Mode::Weighing);
        let mut cx = LaneContext::new(&group.lanes, &mut self.lineage, &runtime.threads);
        let machine = &mut group.machine;
        let stop = loop {
            let stop =
                machine.run_in_lockstep(&runtime.language, &mut context, &mut cx, horizon, meter);
            let mut call = GroupCall {
                cx: &mut cx,
                context: &mut context,
                state: &mut group.state,
                streams: &mut self.streams,
                meter,
            };
            let answer = match stop {
                LaneStop::Call { function, mut args }
                    if self.is_guided
                        && matches!(
                            runtime.functions[function as usize].role,
                            Some(LaneRole::Sample)
                        ) =>
                {
                    break GroupStop::Choice(args[0].take());
                }
                LaneStop::Call { function, args } => call.serve(function, &args),
                LaneStop::Done(value) => match call.admit_result(&value) {
                    Ok(value) => break GroupStop::Ended(LaneEnding::Done(value)),
                    Err(stop) => Err(stop),
                },
                stop => Err(stop),
            };
            match answer {
                Ok(Answer::Value(value)) => machine.conclude_call(value),
                Ok(Answer::Observed) => {
                    machine.conclude_call(Value::Unit);
                    if self.pauses {
                        break GroupStop::Observed;
                    }
                }
                Ok(Answer::Impossible) => break GroupStop::Ended(LaneEnding::Impossible),
                Err(stop) => break GroupStop::Lanes(stop),
            }
        };
        let LaneContext {
            overhead,
            saved,
            elapsed,
            ..
        } = cx;
        self.gain(saved);
        self.lose(overhead);
        self.elapsed += elapsed;
        stop
    }
}

/// Why one group has stopped.
enum GroupStop {
    Observed,
    Choice(Value),
    Ended(LaneEnding),
    Lanes(LaneStop),
}

/// Whether `value` is data in every lane, as far as its shape tells.
fn is_data_in_all_lanes(value: &Value, meter: &Meter) -> bool {
    meter.admit(value).is_ok_and(Shape::is_data_or_columns)
}
