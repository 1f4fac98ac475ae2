//! The one transaction in which every world is changed, whether the host, a Run, a scope or a script
//! is its owner: begin, evaluate, commit, end.

use std::sync::Arc;

use super::evaluation::{Ending, Task, evaluate};
use super::{Context, Mode, Output, Runtime};
use crate::error::{Error, Result};
use crate::limits::Meter;
use crate::memory::MemoryPool;
use crate::value::Value;
use crate::worlds::{Checkout, Node, Paused, WorldState};

/// Has the last word before an evaluation is committed.
pub type Confirmation = std::sync::Arc<dyn Fn() -> Result<()> + Send + Sync>;

/// A world's checkout under its limits. Dropping it rolls back what is not committed.
pub struct Transaction {
    pub world: Checkout,
    pub meter: Meter,
    caller: Caller,
}

/// Who gets the transaction's result.
#[derive(Clone, Copy, PartialEq)]
enum Caller {
    Host,
    /// A script whose world has the same policy.
    Peer,
    /// A script whose world has a wider policy, but no wider limits.
    Wider,
    /// A script that has given the world limits of its own, and can catch them.
    Limiting,
}

impl Transaction {
    /// A transaction of the host's. `root_meter` has the limits of the world's root.
    pub fn for_host(world: Checkout, root_meter: Meter) -> Result<Self> {
        let meter = match world.policy().bounds() {
            Some(narrower) => root_meter.nested(Some(narrower))?,
            None => root_meter,
        };
        meter.check_clock()?;
        world.trim_shared_indexes(&meter);
        Ok(Self {
            world,
            meter,
            caller: Caller::Host,
        })
    }

    /// A transaction inside an evaluation in `parent`. It ends with [`Self::return_to`].
    pub fn for_script(mut world: Checkout, parent: &WorldState, outer: &Meter) -> Result<Self> {
        // A child outlasts the evaluation that forked it, and another may be at work by now.
        world.set_stamp(&parent.stamp().by, "eval");
        let is_narrower = !Arc::ptr_eq(world.policy(), parent.policy());
        let bounds = is_narrower.then(|| world.policy().bounds()).flatten();
        let caller = match (is_narrower, &bounds) {
            (false, _) => Caller::Peer,
            (true, None) => Caller::Wider,
            (true, Some(_)) => Caller::Limiting,
        };
        Ok(Self {
            meter: outer.nested(bounds)?,
            world,
            caller,
        })
    }

    /// The pool to enter, unless the caller is in it already.
    fn memory_pool(&self) -> Option<MemoryPool> {
        (self.caller != Caller::Peer).then(|| self.world.policy().memory_pool.clone())
    }

    /// Works on the world from Rust, and charges it for what that allocates.
    pub fn edit<T>(&mut self, work: impl FnOnce(&mut Checkout, &mut Meter) -> T) -> T {
        let memory_pool = self.memory_pool();
        let _entered = memory_pool.as_ref().map(MemoryPool::enter);
        work(&mut self.world, &mut self.meter)
    }

    /// Brings the changes of `parent` into the systems that follow it.
    pub fn follow(&mut self, parent: &WorldState) -> Result<()> {
        self.edit(|world, meter| world.follow(parent.slots(), || meter.watchdog()))
    }

    /// The computation of `task` before its first step.
    pub fn prepare(&mut self, runtime: &Runtime, task: Task) -> Result<Paused> {
        self.edit(|world, meter| Ok(task.begin(runtime, world.interpreter(), meter)?.pause()))
    }

    /// Runs `task` to its end or to a savepoint, and gives the computation too if it has paused.
    /// After an error the transaction must not be committed.
    pub async fn evaluate(
        &mut self,
        runtime: &Runtime,
        task: Task,
        mode: Mode,
        output: &mut Output,
    ) -> Result<(Ending, Option<Paused>)> {
        let memory_pool = self.memory_pool();
        let work = evaluate(
            runtime,
            &mut self.world,
            task,
            mode,
            output,
            &mut self.meter,
        );
        let (ending, paused) = match memory_pool {
            Some(memory_pool) => memory_pool.scope(work).await?,
            None => work.await?,
        };
        self.admit(&ending)?;
        Ok((ending, paused))
    }

    /// Like [`Self::evaluate`], for a task that cannot pause, and commits it unless `confirm` fails.
    pub async fn complete(
        &mut self,
        runtime: &Runtime,
        task: Task,
        output: &mut Output,
        confirm: Option<&Confirmation>,
    ) -> Result<Value> {
        let (ending, _) = self.evaluate(runtime, task, Mode::Plain, output).await?;
        if let Some(confirm) = confirm {
            Error::guard("a confirmation", || confirm())?;
        }
        self.commit(None)?;
        Ok(ending.into_value())
    }

    /// Fails unless the caller may have the `ending`, and the limits have held to the last.
    fn admit(&mut self, ending: &Ending) -> Result<()> {
        match (self.caller, ending) {
            // The host may have any value, but the limits cover writing it out.
            (Caller::Host, Ending::Done(value)) => {
                let bytes = self.meter.admit(value)?.bytes();
                self.meter.burn_bytes(bytes)?;
            }
            (Caller::Host, Ending::Paused { .. }) => return Ok(()),
            (_, Ending::Done(value)) => self.meter.admit_result(value)?,
            (_, Ending::Paused { site, payload }) => {
                self.meter.admit_result(site)?;
                self.meter.admit_result(payload)?;
            }
        }
        if self.caller != Caller::Peer {
            self.meter.check()?;
        }
        // A paused computation holds memory too, and each `resume` could add a little unseen.
        if self.caller == Caller::Limiting
            && matches!(ending, Ending::Paused { .. })
            && let Some(error) = self.meter.overdrawn()
        {
            return Err(error);
        }
        Ok(())
    }

    /// Commits the world and its `paused` computation, in the home too if it is kept there.
    pub fn commit(&mut self, mut paused: Option<Paused>) -> Result<()> {
        if self.caller != Caller::Host {
            return self.edit(|world, _| world.check_in(paused, None));
        }
        self.edit(|world, meter| {
            world.pass_reads_up();
            world.trim_indexes(meter);
            let is_stored = match paused {
                Some(_) => world.tree().journal.is_some(),
                None => world.is_durable(),
            };
            if !is_stored {
                return world.check_in(paused, None);
            }
            // A value that nothing can reach must not be stored, nor be a reason to refuse.
            let watchdog = meter.watchdog();
            match &mut paused {
                Some(paused) => paused.machine.tidy(&watchdog)?,
                None => world.interpreter_mut().collect(&watchdog)?,
            }
            world.check_in(paused, Some(&watchdog))
        })
    }

    /// Ends a transaction of the host's. What a failure leaves standing, its spending and its commit
    /// points, is stored too.
    pub fn end<T>(mut self, result: Result<T>) -> Result<T> {
        let error = match result {
            Ok(value) => return Ok(value),
            Err(error) => self.world.explain_rollback(error),
        };
        let tree = self.world.tree().clone();
        let durable = self.world.is_durable().then(|| self.world.node().clone());
        drop(self);
        // The caller has the first error. If the home fails too, the next commit tells of it.
        let _ = tree.commit(|| [durable.and_then(|node| node.entry())]);
        Err(error)
    }

    /// Ends a transaction of a script's, whose world is `parent` and whose meter is `outer`.
    pub fn return_to<T>(
        self,
        parent: &WorldState,
        outer: &mut Meter,
        result: Result<T>,
    ) -> Result<T> {
        let result = result.map_err(|error| self.error_for_caller(error));
        // The caller learns from an error too, so the reads count however it ended.
        parent.inherit_reads_of(&self.world);
        outer.absorb(self.meter);
        result
    }

    fn error_for_caller(&self, mut error: Error) -> Error {
        if self.caller == Caller::Limiting {
            error = error.contained(self.meter.level(), |thrown| {
                self.meter.admit(thrown).is_ok()
            });
        }
        let error = self.world.explain_rollback(error);
        error.leaving(|| format!("the world {}", self.world.id()))
    }
}

/// Runs a task in a `child` of the selected world, under the child's limits, and commits it. `task`
/// is given the computation that the child has paused, if there is one.
pub async fn evaluate_child(
    cx: &mut Context<'_>,
    child: &Arc<Node>,
    task: impl FnOnce(Option<Box<Paused>>) -> Result<Task>,
    mode: Mode,
    meter: &mut Meter,
) -> Result<Ending> {
    let world = child.check_out(cx.world.actor())?;
    let paused = child.paused();
    meter.burn_bytes(paused.as_deref().map_or(0, Paused::bytes))?;
    let task = task(paused)?;
    // A computation is used up by resuming it, even if that fails.
    child.forget_paused();
    let mut transaction = Transaction::for_script(world, cx.world, meter)?;
    let work = async {
        transaction.follow(cx.world)?;
        let (ending, paused) = transaction
            .evaluate(cx.runtime, task, mode, cx.output)
            .await?;
        transaction.commit(paused)?;
        Ok(ending)
    };
    let result = work.await;
    transaction.return_to(cx.world, meter, result)
}
