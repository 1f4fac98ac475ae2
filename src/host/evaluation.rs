//! Evaluating in a world that the host owns.

use std::sync::Arc;

use futures_lite::future::block_on;
use tracing::Instrument;

use super::script::admit_input;
use super::world::Turn;
use super::{Host, Script, World};
use crate::error::Result;
use crate::limits::{CancelToken, Meter, Watchdog};
use crate::runtime::{self, Ending, Mode, Output, Task};
use crate::value::{Data, Value};
use crate::worlds::{self, Checkout, Owner};

/// All that an evaluation gave.
#[derive(Debug)]
#[non_exhaustive]
#[must_use]
pub struct Outcome {
    /// The value of the last expression, or why it failed.
    pub result: Result<Data>,
    /// What it printed, unless [`Builder::on_print`](super::Builder::on_print) took that.
    pub output: String,
    /// Doubts about its result, such as a posterior that rests on few particles.
    pub warnings: Vec<String>,
}

impl Outcome {
    pub(super) fn new(result: Result<Value>, output: Output) -> Self {
        Self {
            result: result.map(Data),
            output: output.text.to_string(),
            warnings: output.warnings,
        }
    }
}

/// One piece of work on a world, which is rolled back unless it is committed.
pub(super) struct Transaction<'a> {
    owner: &'a World,
    pub world: Checkout,
    pub meter: Meter,
    /// Declared last, so that a rollback is over before the next turn begins.
    _turn: Turn,
}

/// Runs `task` to its end, and admits its result.
pub(super) async fn evaluate_to_end(
    host: &Host,
    world: &mut Checkout,
    task: Task,
    output: &mut Output,
    meter: &mut Meter,
) -> Result<Value> {
    match runtime::evaluate(&host.0.runtime, world, task, Mode::Plain, output, meter)
        .await?
        .0
    {
        Ending::Done(value) | Ending::Paused { payload: value, .. } => admit_result(value, meter),
    }
}

/// The limits cover writing the result too, and whatever happened since their last check.
pub(super) fn admit_result(result: Value, meter: &mut Meter) -> Result<Value> {
    let bytes = meter.admit(&result)?.bytes();
    meter.burn_bytes(bytes)?;
    meter.check().map(|()| result)
}

pub(super) fn call_task(
    world: &worlds::World,
    name: &str,
    args: impl IntoIterator<Item = Data>,
    meter: &Meter,
) -> Result<Task> {
    let args = args
        .into_iter()
        .map(|arg| admit_input(&arg, meter))
        .collect::<Result<_>>()?;
    Ok(Task::Call(
        world.interpreter.function_named(&name.into()),
        args,
    ))
}

impl Transaction<'_> {
    pub fn commit(&mut self) -> Result<()> {
        let watchdog = self.owner.is_durable().then(|| self.meter.watchdog());
        if let Some(watchdog) = &watchdog {
            // A value that nothing can reach must not be stored, nor be a reason to refuse.
            Arc::make_mut(&mut self.world.interpreter).collect(watchdog)?;
        }
        self.world.pass_reads_up();
        self.world.check_in(None, watchdog.as_ref())
    }

    /// Ends the work. What a failure leaves standing, its spending and its merges, is stored too.
    fn end<T>(self, result: Result<T>) -> Result<T> {
        let Self {
            owner,
            world,
            _turn,
            ..
        } = self;
        let result = result.map_err(|error| world.explain_rollback(error));
        drop(world);
        if result.is_err() {
            let _ = owner
                .tree()
                .root
                .commit(|| [owner.node().entry().filter(|_| owner.is_durable())]);
        }
        result
    }
}

impl World {
    /// Evaluates a script in this world. Its variables and functions last.
    ///
    /// If it fails, it changes nothing, unless its error says what had to be kept. With a home, the result is returned once it would survive a crash.
    pub fn eval(&self, script: impl Into<Script>) -> Result<Data> {
        self.evaluate(script).result
    }

    /// Like [`Self::eval`], on any executor. It holds no thread while it waits, yields during long
    /// computation, and is cancelled and rolled back when it is dropped.
    pub async fn eval_async(&self, script: impl Into<Script>) -> Result<Data> {
        self.evaluate_async(script).await.result
    }

    /// Like [`Self::eval`], with what the script printed and its warnings.
    pub fn evaluate(&self, script: impl Into<Script>) -> Outcome {
        block_on(self.evaluate_async(script))
    }

    /// Like [`Self::eval_async`], with what the script printed and its warnings.
    pub async fn evaluate_async(&self, script: impl Into<Script>) -> Outcome {
        let script = script.into();
        let span = tracing::info_span!("eval", root = self.tree().root.name.as_str(), world = %self.node().id, script = script.name());
        self.perform(script.cancel.as_ref(), |_, output, meter| {
            script.task(self.host(), output, meter)
        })
        .instrument(span)
        .await
    }

    /// Calls a function that a script has defined here, or a variable that holds a closure.
    pub fn call(&self, name: &str, args: impl IntoIterator<Item = Data>) -> Result<Data> {
        block_on(self.call_async(name, args))
    }

    /// Like [`Self::call`], in the manner of [`Self::eval_async`].
    pub async fn call_async(
        &self,
        name: &str,
        args: impl IntoIterator<Item = Data>,
    ) -> Result<Data> {
        let args = Vec::from_iter(args);
        let span = tracing::info_span!("call", root = self.tree().root.name.as_str(), world = %self.node().id, name);
        self.perform(None, |world, _, meter| call_task(world, name, args, meter))
            .instrument(span)
            .await
            .result
    }

    async fn perform(
        &self,
        cancel: Option<&CancelToken>,
        task: impl FnOnce(&worlds::World, &mut Output, &mut Meter) -> Result<Task>,
    ) -> Outcome {
        let mut output = self.output();
        let work = async {
            self.require_no_run()?;
            let mut transaction = self.sit(cancel).await?;
            let memory_pool = transaction.world.policy.memory_pool.clone();
            let evaluation = async {
                let task = task(&transaction.world, &mut output, &mut transaction.meter)?;
                let value = evaluate_to_end(
                    self.host(),
                    &mut transaction.world,
                    task,
                    &mut output,
                    &mut transaction.meter,
                )
                .await?;
                transaction.commit().map(|()| value)
            };
            let result = memory_pool.scope(evaluation).await;
            transaction.end(result)
        };
        let result = work.await;
        Outcome::new(result, output)
    }

    pub(super) fn output(&self) -> Output {
        Output {
            printer: self.host().0.printer.clone(),
            ..Output::default()
        }
    }

    /// Takes this world's turn and checks it out. Its time starts now.
    pub(super) async fn sit(&self, cancel: Option<&CancelToken>) -> Result<Transaction<'_>> {
        let cancel = self.cancel_tokens(cancel);
        let _turn = self.turn(&cancel).await?;
        let mut world = self.node().check_out(Owner::Host)?;
        let meter = self.meter(&world, cancel)?;
        meter.check_clock()?;
        self.catch_up(&mut world, || meter.watchdog())?;
        Ok(Transaction {
            owner: self,
            world,
            meter,
            _turn,
        })
    }

    /// Brings the parent's changes into the systems of `own` that follow it.
    pub(super) fn catch_up(
        &self,
        own: &mut Checkout,
        watchdog: impl FnOnce() -> Watchdog,
    ) -> Result<()> {
        let follows = own.slots.iter().any(|(_, slot)| slot.following);
        match follows.then(|| self.parent()).flatten() {
            Some(parent) => own.follow(&parent.committed()?.slots, watchdog),
            None => Ok(()),
        }
    }

    /// Changes this world from Rust, under its limits, all at once or not at all.
    pub(super) fn edit<T>(
        &self,
        change: impl FnOnce(&mut Checkout, &mut Meter) -> Result<T>,
    ) -> Result<T> {
        self.require_no_stopped_run()?;
        let mut transaction = block_on(self.sit(None))?;
        let _entered = transaction.world.policy.memory_pool.enter();
        let result = change(&mut transaction.world, &mut transaction.meter);
        result.and_then(|result| transaction.commit().map(|()| result))
    }
}
