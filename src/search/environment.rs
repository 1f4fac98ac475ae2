//! A search's environment: the script's callbacks, and the checks on what they return.

use foldhash::HashSet;
use smallvec::SmallVec;

use crate::error::{Error, Result};
use crate::infer::{Execution, Simulator};
use crate::interp::{Closures, Machine};
use crate::runtime::{Computation, Context, Mode, Rest};
use crate::value::{Array, Value, fields};
use crate::worlds::Access;

/// Up to this many actions are compared with one another; more are hashed.
const FEW_ACTIONS: usize = 24;

/// One reward for each player.
pub(super) type Rewards = SmallVec<[f64; 2]>;

pub struct Environment {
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

/// Calls an environment's callbacks, all on one machine.
pub(super) struct Callbacks<'a, 'j> {
    pub simulator: &'a mut Simulator<'j>,
    environment: &'a Environment,
    computation: Computation,
}

fn wrong(callback: &str, wanted: &str, given: &Value) -> Error {
    Error::bad_argument(format!(
        "`{callback}` must give {wanted}, and gave {given:?}"
    ))
}

impl<'a, 'j> Callbacks<'a, 'j> {
    pub fn new(simulator: &'a mut Simulator<'j>, environment: &'a Environment) -> Self {
        let Environment {
            actions,
            transition,
            terminal,
            reward,
            player,
            rollout_action,
            proceed,
            closures,
        } = environment;
        let optional = [player, rollout_action, proceed].into_iter().flatten();
        let mut machine = Machine::within(closures);
        machine.keep(
            [actions, transition, terminal, reward]
                .into_iter()
                .chain(optional)
                .cloned()
                .collect(),
        );
        Self {
            simulator,
            environment,
            computation: Computation::new(machine, false),
        }
    }

    fn prepare(&mut self, at: &Execution<SearchState>, callback: &Value, args: &[Value]) {
        self.computation.machine.rewind(&at.state.closures);
        self.computation.machine.call(callback, args);
    }

    async fn run(&mut self, at: &mut Execution<SearchState>, may_write: bool) -> Result<Value> {
        at.world.limit_access(if may_write {
            Access::Write
        } else {
            Access::Read
        });
        self.simulator.meter.credit -= 8;
        let cx = &mut Context::new(
            self.simulator.runtime,
            &mut at.world,
            self.simulator.output,
            Mode::Plain,
        );
        match self.computation.drive(cx, &mut self.simulator.meter).await {
            Ok(Rest::Done(value)) => Ok(value),
            Ok(Rest::Event(_)) => Err(Error::runtime("a search cannot answer the call")),
            Err(error) => Err(error.leaving(|| "a search".into())),
        }
    }

    /// Asks about a state. Whatever the callback assigns is dropped.
    async fn ask(&mut self, at: &mut Execution<SearchState>, callback: &Value) -> Result<Value> {
        self.prepare(at, callback, std::slice::from_ref(&at.state.value));
        self.run(at, false).await
    }

    pub async fn play(&mut self, at: &mut Execution<SearchState>, action: Value) -> Result<()> {
        let args = [at.state.value.take(), action];
        self.prepare(at, &self.environment.transition, &args);
        drop(args);
        at.state.value = self.run(at, true).await?;
        self.computation
            .machine
            .save_closures(&mut at.state.closures);
        Ok(())
    }

    pub async fn is_terminal(&mut self, at: &mut Execution<SearchState>) -> Result<bool> {
        match self.ask(at, &self.environment.terminal).await? {
            Value::Bool(is_terminal) => Ok(is_terminal),
            other => Err(wrong("terminal", "true or false", &other)),
        }
    }

    pub async fn actions(&mut self, at: &mut Execution<SearchState>) -> Result<Array> {
        let given = self.ask(at, &self.environment.actions).await?;
        let actions = given
            .as_array()
            .ok_or_else(|| wrong("actions", "an array", &given))?;
        let bytes = self
            .simulator
            .meter
            .admit_data(&given, "actions must be data")?
            .bytes();
        self.simulator.meter.reserve(bytes)?;
        let repeated = if actions.len() <= FEW_ACTIONS {
            let all = SmallVec::<[_; FEW_ACTIONS]>::from_iter(actions.iter());
            (1..all.len())
                .find(|&at| all[..at].contains(&all[at]))
                .map(|at| all[at])
        } else {
            let mut seen = HashSet::default();
            actions.iter().find(|action| !seen.insert(*action))
        };
        match repeated {
            Some(action) => Err(Error::bad_argument(format!(
                "`actions` gave {action:?} twice for one state"
            ))
            .with_hint("list each action once: `sort` and `dedup` remove repeats")),
            None => Ok(actions.clone()),
        }
    }

    pub async fn player(&mut self, at: &mut Execution<SearchState>) -> Result<usize> {
        let Some(callback) = &self.environment.player else {
            return Ok(0);
        };
        let given = self.ask(at, callback).await?;
        given
            .as_int()
            .and_then(|index| index.try_into().ok())
            .ok_or_else(|| wrong("player", "an index", &given))
    }

    /// The rewards, of which there must be one for `last_player`.
    pub async fn rewards(
        &mut self,
        at: &mut Execution<SearchState>,
        last_player: usize,
    ) -> Result<Rewards> {
        let given = self.ask(at, &self.environment.reward).await?;
        let finite = |value: &Value| value.as_number().filter(|x| x.is_finite());
        if self.environment.player.is_none() {
            return finite(&given)
                .map(|reward| Rewards::from_slice(&[reward]))
                .ok_or_else(|| {
                    wrong("reward", "a finite number", &given).maybe_hint(
                        given
                            .as_array()
                            .map(|_| "for one reward per player, add `player: |state| ..`".into()),
                    )
                });
        }
        let each = given.as_array().filter(|each| each.len() > last_player);
        self.simulator.meter.burn(each.map_or(0, Array::len))?;
        each.and_then(|each| each.iter().map(finite).collect())
            .ok_or_else(|| {
                wrong(
                    "reward",
                    "an array with a finite number for each player",
                    &given,
                )
            })
    }

    /// The script's choice among `actions` in a rollout, if it makes one.
    pub async fn rollout_index(
        &mut self,
        at: &mut Execution<SearchState>,
        actions: &Array,
        simulation: usize,
        depth: usize,
    ) -> Result<Option<usize>> {
        let Some(callback) = &self.environment.rollout_action else {
            return Ok(None);
        };
        let place = fields! { "simulation" => simulation, "depth" => depth, "state" => at.state.value.clone() };
        self.prepare(at, callback, &[actions.clone().into(), place]);
        let given = self.run(at, false).await?;
        let index = given
            .as_int()
            .and_then(|index| index.try_into().ok())
            .filter(|&index| index < actions.len());
        index.map(Some).ok_or_else(|| {
            wrong(
                "rollout_action",
                &format!("an index below {}", actions.len()),
                &given,
            )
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
        self.prepare(
            root,
            callback,
            &[fields! { "simulations" => simulations, "nodes" => nodes }],
        );
        match self.run(root, false).await? {
            Value::Bool(proceeds) => Ok(proceeds),
            other => Err(wrong("proceed", "true or false", &other)),
        }
    }
}
