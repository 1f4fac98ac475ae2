//! A search's environment: the script's callbacks, and the checks on what they return.

use foldhash::HashSet;
use futures_lite::future::yield_now;
use rand::RngExt;
use smallvec::SmallVec;

use super::Mcts;
use super::estimate::Rewards;
use crate::error::{Error, Result};
use crate::infer::{Execution, Simulator};
use crate::interp::{Closures, Machine, Stop};
use crate::runtime::{Computation, Context, Mode, Rest};
use crate::value::{Array, Value, fields};
use crate::worlds::Access;

/// Up to this many actions are compared with one another; more are hashed.
const FEW_ACTIONS: usize = 24;
/// The fuel that calling a callback costs.
const CALL_STEPS: i64 = 16;

pub struct SearchEnvironment {
    pub actions: Value,
    pub transition: Value,
    pub terminal: Value,
    pub reward: Value,
    pub player: Option<Value>,
    pub rollout_action: Option<Value>,
    pub proceed: Option<Value>,
    pub closures: Closures,
}

/// A script's state, with the captured variables that the way to it has left.
#[derive(Clone)]
pub(super) struct SearchState {
    pub closures: Closures,
    pub value: Value,
}

/// A state, with what the environment says of it.
pub(super) struct EvaluatedState {
    pub execution: Execution<SearchState>,
    pub is_terminal: bool,
    /// Empty where a line must end.
    pub actions: Array,
    /// Who chooses among them.
    pub player: usize,
}

impl EvaluatedState {
    pub fn fork(&self, simulator: &mut Simulator) -> Result<Self> {
        Ok(Self {
            execution: self.execution.fork(simulator)?,
            actions: self.actions.clone(),
            ..*self
        })
    }
}

/// Counts the calls of the environment that might have answered otherwise.
#[derive(Clone, Copy, Default, PartialEq)]
pub(super) struct Doubts {
    pub draws: usize,
    pub live_calls: usize,
}

/// Calls an environment's callbacks, all on one machine.
pub(super) struct Callbacks<'a, 'j> {
    pub simulator: &'a mut Simulator<'j>,
    pub doubts: Doubts,
    environment: &'a SearchEnvironment,
    computation: Computation,
    /// Whether the search's worlds can make live calls at all.
    is_live: bool,
}

fn wrong(callback: &str, wanted: &str, given: &Value) -> Error {
    Error::bad_argument(format!(
        "`{callback}` must give {wanted}, and gave {given:?}"
    ))
}

fn index_from(given: &Value) -> Option<usize> {
    given.as_int()?.try_into().ok()
}

/// Whether `actions` are integers in rising order, which shows cheaply that they are distinct data.
fn are_rising_integers(actions: &Array) -> bool {
    let is_rising = |pair: &[Value]| matches!(pair, [Value::Int(a), Value::Int(b)] if a < b);
    let flat = actions.as_flat().unwrap_or_default();
    flat.len() > 1 && flat.windows(2).all(is_rising)
}

fn first_repeat(actions: &Array) -> Option<&Value> {
    if actions.len() > FEW_ACTIONS {
        let mut seen = HashSet::default();
        return actions.iter().find(|action| !seen.insert(*action));
    }
    let all = SmallVec::<[_; FEW_ACTIONS]>::from_iter(actions.iter());
    let repeat = (1..all.len()).find(|&at| all[..at].contains(&all[at]));
    repeat.map(|at| all[at])
}

impl<'a, 'j> Callbacks<'a, 'j> {
    pub fn new(
        simulator: &'a mut Simulator<'j>,
        environment: &'a SearchEnvironment,
        options: &Mcts,
    ) -> Self {
        let required = [
            &environment.actions,
            &environment.transition,
            &environment.terminal,
            &environment.reward,
        ];
        let optional = [
            &environment.player,
            &environment.rollout_action,
            &environment.proceed,
        ];
        let all = required.into_iter().chain(optional.into_iter().flatten());
        let mut machine = Machine::within(&environment.closures);
        machine.keep(all.cloned().collect());
        Self {
            simulator,
            doubts: Doubts::default(),
            environment,
            computation: Computation::new(machine),
            is_live: options.is_live,
        }
    }

    pub fn has_players(&self) -> bool {
        self.environment.player.is_some()
    }

    #[inline]
    fn prepare<const N: usize>(
        &mut self,
        at: &Execution<SearchState>,
        callback: &Value,
        args: [Value; N],
    ) {
        self.computation.machine.rewind(&at.state.closures);
        self.computation.machine.call(callback, &args);
    }

    /// Runs the callback that is prepared, and counts the doubts that it raises.
    #[inline]
    async fn run(&mut self, at: &mut Execution<SearchState>) -> Result<Value> {
        let stream = at.world.stream().clone();
        let simulator = &mut *self.simulator;
        let meter = &mut simulator.meter;
        meter.credit -= CALL_STEPS;
        let cx = &mut Context::new(
            simulator.runtime,
            &mut at.world,
            simulator.output,
            Mode::Plain,
        );
        let rest = loop {
            match self.computation.advance(cx, meter) {
                Ok(Stop::Done(rest)) => break Ok(rest),
                Ok(Stop::Slice) => yield_now().await,
                Ok(Stop::Request) => {
                    // Any request may hide a live call, as in a child's `run`.
                    self.doubts.live_calls += usize::from(self.is_live);
                    break Box::pin(self.computation.drive(cx, meter)).await;
                }
                Err(error) => break Err(error),
            }
        };
        // A fork takes its stream from this one too, so what it draws is not missed.
        self.doubts.draws += usize::from(*cx.world.stream() != stream);
        match rest {
            Ok(Rest::Done(value)) => Ok(value),
            Ok(Rest::Event(_)) => Err(Error::runtime("a search cannot answer the call")),
            Err(error) => Err(error.leaving(|| "a search".into())),
        }
    }

    /// Prepares a question about a state. Whatever the callback assigns is dropped.
    #[inline]
    fn prepare_question(&mut self, at: &mut Execution<SearchState>, callback: &Value) {
        at.world.limit_access(Access::Read);
        self.prepare(at, callback, [at.state.value.clone()]);
    }

    /// Asks a callback that steers the search. What it draws is no chance in the environment.
    async fn consult<const N: usize>(
        &mut self,
        at: &mut Execution<SearchState>,
        callback: &Value,
        args: [Value; N],
    ) -> Result<Value> {
        let doubts = self.doubts;
        at.world.limit_access(Access::Read);
        self.prepare(at, callback, args);
        let answer = self.run(at).await;
        self.doubts = doubts;
        answer
    }

    pub async fn play(&mut self, at: &mut Execution<SearchState>, action: Value) -> Result<()> {
        at.world.limit_access(Access::Write);
        let args = [at.state.value.take(), action];
        self.prepare(at, &self.environment.transition, args);
        at.state.value = self.run(at).await?;
        let machine = &self.computation.machine;
        machine.save_closures(&mut at.state.closures);
        Ok(())
    }

    pub async fn is_terminal(&mut self, at: &mut Execution<SearchState>) -> Result<bool> {
        self.prepare_question(at, &self.environment.terminal);
        match self.run(at).await? {
            Value::Bool(is_terminal) => Ok(is_terminal),
            other => Err(wrong("terminal", "true or false", &other)),
        }
    }

    pub async fn actions(&mut self, at: &mut Execution<SearchState>) -> Result<Array> {
        self.prepare_question(at, &self.environment.actions);
        let given = match self.run(at).await? {
            Value::Array(actions) if are_rising_integers(&actions) => return Ok(actions),
            other => other,
        };
        let Some(actions) = given.as_array() else {
            return Err(wrong("actions", "an array", &given));
        };
        let meter = &mut self.simulator.meter;
        let shape = meter.admit_data(&given, "actions must be data")?;
        meter.reserve(shape.bytes())?;
        if let Some(action) = first_repeat(actions) {
            let message = format!("`actions` gave {action:?} twice for one state");
            let hint = "list each action once: `unique` removes repeats";
            return Err(Error::bad_argument(message).with_hint(hint));
        }
        Ok(actions.clone())
    }

    pub async fn player(&mut self, at: &mut Execution<SearchState>) -> Result<usize> {
        let Some(callback) = &self.environment.player else {
            return Ok(0);
        };
        self.prepare_question(at, callback);
        let given = self.run(at).await?;
        index_from(&given).ok_or_else(|| wrong("player", "an index", &given))
    }

    /// The rewards, of which there must be one for `last_player`.
    pub async fn rewards(
        &mut self,
        at: &mut Execution<SearchState>,
        last_player: usize,
    ) -> Result<Rewards> {
        self.prepare_question(at, &self.environment.reward);
        let given = self.run(at).await?;
        let finite = |value: &Value| value.as_number().filter(|x| x.is_finite());
        if self.has_players() {
            let each = given.as_array().filter(|each| each.len() > last_player);
            self.simulator.meter.burn(each.map_or(0, Array::len))?;
            let rewards = each.and_then(|each| each.iter().map(finite).collect());
            let wanted = "an array with a finite number for each player";
            return rewards.ok_or_else(|| wrong("reward", wanted, &given));
        }
        if let Some(reward) = finite(&given) {
            return Ok(Rewards::from_iter([reward]));
        }
        let hint = "for one reward per player, add `player: |state| ..`";
        let hint = given.as_array().map(|_| hint.into());
        Err(wrong("reward", "a finite number", &given).maybe_hint(hint))
    }

    /// The action that a rollout plays: the script's choice, or else any.
    pub async fn rollout_action(
        &mut self,
        position: &mut EvaluatedState,
        simulation: usize,
        depth: usize,
    ) -> Result<Value> {
        let at = &mut position.execution;
        let actions = &position.actions;
        let Some(callback) = &self.environment.rollout_action else {
            let rng = &mut self.simulator.scope.stream.rng;
            let index = rng.random_range(0..actions.len() as u64) as usize;
            return Ok(actions.get(index).cloned().unwrap_or_default());
        };
        let state = at.state.value.clone();
        let place = fields! { "simulation" => simulation, "depth" => depth, "state" => state };
        let given = self
            .consult(at, callback, [actions.clone().into(), place])
            .await?;
        let chosen = index_from(&given).and_then(|index| actions.get(index));
        chosen.cloned().ok_or_else(|| {
            let wanted = format!("an index below {}", actions.len());
            wrong("rollout_action", &wanted, &given)
        })
    }

    pub async fn proceeds(
        &mut self,
        root: &mut Execution<SearchState>,
        simulations: usize,
        nodes: usize,
    ) -> Result<bool> {
        let Some(callback) = &self.environment.proceed else {
            return Ok(true);
        };
        let place = fields! { "simulations" => simulations, "nodes" => nodes };
        match self.consult(root, callback, [place]).await? {
            Value::Bool(proceeds) => Ok(proceeds),
            other => Err(wrong("proceed", "true or false", &other)),
        }
    }
}
