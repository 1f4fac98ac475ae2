//! Evaluating in a world that the host owns.

use futures_lite::future::block_on;
use tracing::Instrument;

use super::script::admit_input;
use super::{Host, Script, World};
use crate::effects::CallContext;
use crate::error::Result;
use crate::limits::{CancelToken, Meter};
use crate::runtime::{Confirmation, Output, Task, Transaction};
use crate::value::{Data, Value};
use crate::worlds::{Checkout, WorldState};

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

pub(super) fn call_task(
    world: &WorldState,
    name: &str,
    args: impl IntoIterator<Item = Data>,
    meter: &Meter,
) -> Result<Task> {
    let args = args
        .into_iter()
        .map(|arg| admit_input(&arg, meter))
        .collect::<Result<_>>()?;
    Ok(Task::Call(
        world.interpreter().function_named(&name.into()),
        args,
    ))
}

impl World {
    /// Evaluates a script in this world. Its variables and functions last.
    ///
    /// If it fails, it changes nothing, unless its error says what had to be kept. With a home, the
    /// result is returned once it would survive a crash.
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
        let span = tracing::info_span!("eval", root = self.tree().name.as_str(), world = %self.node().id, script = script.name());
        self.perform(
            script.cancel.as_ref(),
            script.confirm.as_ref(),
            |_, output, meter| script.task(self.host(), output, meter),
        )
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
        let span = tracing::info_span!("call", root = self.tree().name.as_str(), world = %self.node().id, name);
        self.perform(None, None, |world, _, meter| {
            call_task(world, name, args, meter)
        })
        .instrument(span)
        .await
        .result
    }

    async fn perform(
        &self,
        cancel: Option<&CancelToken>,
        confirm: Option<&Confirmation>,
        task: impl FnOnce(&WorldState, &mut Output, &mut Meter) -> Result<Task>,
    ) -> Outcome {
        let mut output = self.output();
        let work = async {
            self.require_no_run()?;
            let cancel = self.cancel_tokens(cancel);
            let _turn = self.turn(&cancel).await?;
            let transaction = self.begin(cancel)?;
            self.host()
                .complete(transaction, task, &mut output, confirm)
                .await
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

    /// Begins a transaction, whose time starts now. The caller holds this world's turn until it ends.
    pub(super) fn begin(&self, cancel: Vec<CancelToken>) -> Result<Transaction> {
        let world = self.check_out("eval")?;
        let follows = world.slots().iter().any(|(_, slot)| slot.following);
        let mut transaction = Transaction::for_host(world, self.root_meter(cancel))?;
        if follows && let Some(parent) = self.parent() {
            transaction.follow(&parent.committed()?)?;
        }
        Ok(transaction)
    }

    /// Changes this world from Rust, under its limits, all at once or not at all.
    pub(super) fn edit<T>(
        &self,
        change: impl FnOnce(&mut Checkout, &mut Meter) -> Result<T>,
    ) -> Result<T> {
        self.require_no_stopped_run()?;
        let cancel = self.cancel_tokens(None);
        let _turn = block_on(self.turn(&cancel))?;
        let mut transaction = self.begin(cancel)?;
        let result = transaction.edit(change)?;
        transaction.commit(None)?;
        Ok(result)
    }
}

impl Host {
    /// Evaluates what `task` gives in `transaction`, and ends that.
    pub(super) async fn complete(
        &self,
        mut transaction: Transaction,
        task: impl FnOnce(&WorldState, &mut Output, &mut Meter) -> Result<Task>,
        output: &mut Output,
        confirm: Option<&Confirmation>,
    ) -> Result<Value> {
        let recordings = &self.0.recordings;
        let _advance =
            CallContext::attach(recordings, None, &transaction.world, &transaction.meter)?;
        let result = match transaction.edit(|world, meter| task(world, output, meter)) {
            Ok(task) => {
                transaction
                    .complete(&self.0.runtime, task, output, confirm)
                    .await
            }
            Err(error) => Err(error),
        };
        transaction.end(result)
    }
}
