//! One Run, from its start to its settlement.

use std::path::Path;
use std::sync::Arc;

use futures_lite::future::block_on;
use tracing::Instrument;

use super::{RunInfo, calls};
use crate::effects::{self, CallContext, Decision, RunCalls};
use crate::error::{Code, Error, Result};
use crate::host::{FileChange, FolderOptions, MergeOptions, Outcome, Script, World};
use crate::limits::{CancelToken, Meter};
use crate::runtime::{Ending, Mode, Output, Task, Transaction};
use crate::value::{Data, Value};
use crate::worlds::{self, ForkPath, Owner, Paused, RunRecord, RunStage, Settle, Wallet};

/// A Run that is under way: evaluate it once, and then settle it.
///
/// It spends from its parent's wallet, so Runs can overlap. Dropping it any earlier is a failure,
/// which discards its changes and keeps its last savepoint.
#[must_use]
pub struct Run {
    world: World,
    record: RunRecord,
    /// The world and the computation at the last savepoint, or else at the start.
    savepoint: Option<(worlds::WorldState, Paused)>,
    /// An unattended Run has none.
    calls: Option<Arc<RunCalls>>,
    has_succeeded: bool,
    has_ended: bool,
}

impl Run {
    pub(super) fn new(
        world: World,
        record: RunRecord,
        savepoint: Option<(worlds::WorldState, Paused)>,
    ) -> Self {
        Self {
            world,
            record,
            savepoint,
            calls: None,
            has_succeeded: false,
            has_ended: false,
        }
    }

    /// Makes a new Run keep what it takes to resume it.
    pub(super) fn keep_calls(&mut self) -> Result<()> {
        self.calls = Some(self.world.open_calls(&self.record)?);
        Ok(())
    }

    /// Takes up a stopped Run again. If that fails, it stays as it was.
    pub(super) fn reopen(&mut self, decisions: &[(Option<&str>, &Decision)]) -> Result<()> {
        self.has_ended = true;
        self.world.committed()?.require_unpacked()?;
        let calls = self.world.decided_calls(&self.record, decisions)?;
        // Only the decisions are by whoever resumes it.
        if let Some(starter) = &self.record.by {
            self.world = self.world.acting_as(starter)?;
        }
        self.has_ended = false;
        self.calls = Some(calls);
        self.record.stage = RunStage::Running;
        self.record.error = None;
        let first = self.world.tree().receipts.next_number();
        self.record.open_receipts(first);
        self.store_record()
    }

    pub(super) fn complete(
        run: Result<Self>,
        evaluate: impl FnOnce(&mut Self) -> Outcome,
    ) -> Outcome {
        let mut run = match run {
            Ok(run) => run,
            Err(error) => return Outcome::new(Err(error), Output::default()),
        };
        let outcome = evaluate(&mut run);
        Outcome {
            result: outcome.result.and_then(|value| run.settle().map(|_| value)),
            ..outcome
        }
    }

    /// The Run's own world.
    pub fn world(&self) -> &World {
        &self.world
    }

    /// What is known of the Run.
    pub fn info(&self) -> RunInfo {
        self.record.clone().info(self.world.node())
    }

    /// Lays a folder over the Run's `fs` as its input. Those files never merge into its parent.
    pub fn import(
        &mut self,
        folder: impl AsRef<Path>,
        options: &FolderOptions,
    ) -> Result<Vec<FileChange>> {
        self.world.import_input(folder.as_ref(), options)
    }

    /// Writes the Run's input and what it wrote, or without an input all of its `fs`.
    ///
    /// A Run that is to be discarded skips all that lies in the folder of its input. One that is to be
    /// merged writes nothing unless the host's checks of that merge hold.
    pub fn export(
        &mut self,
        folder: impl AsRef<Path>,
        options: &FolderOptions,
    ) -> Result<Vec<FileChange>> {
        let policy = self.record.settle;
        if policy == Settle::Automatic {
            self.world.rehearse_host_checks()?;
        }
        self.world.export_before(policy, folder.as_ref(), options)
    }

    /// Evaluates the script of a Run from [`World::start_run`]. A failure ends the Run.
    pub fn evaluate(&mut self, script: impl Into<Script>) -> Outcome {
        block_on(self.evaluate_async(script))
    }

    /// Like [`Self::evaluate`], in the manner of [`World::eval_async`].
    pub async fn evaluate_async(&mut self, script: impl Into<Script>) -> Outcome {
        let script = script.into();
        let host = self.world.host().clone();
        self.perform(script.cancel.as_ref(), |output, meter| {
            script.task(&host, output, meter)
        })
        .await
    }

    /// Continues a Run from [`World::reopen_run`]. The calls that it has made are answered from
    /// their receipts.
    pub fn resume(&mut self, cancel: Option<&CancelToken>) -> Outcome {
        block_on(self.resume_async(cancel))
    }

    /// Like [`Self::resume`], in the manner of [`World::eval_async`].
    pub async fn resume_async(&mut self, cancel: Option<&CancelToken>) -> Outcome {
        let paused = self
            .savepoint
            .as_ref()
            .map(|(_, paused)| Box::new(paused.clone()));
        let task = paused
            .map(Task::Continue)
            .ok_or_else(|| Error::bad_argument("the Run has no savepoint"));
        self.perform(cancel, |_, _| task).await
    }

    async fn perform(
        &mut self,
        cancel: Option<&CancelToken>,
        task: impl FnOnce(&mut Output, &mut Meter) -> Result<Task>,
    ) -> Outcome {
        let world = self.world.clone();
        let mut output = world.output();
        if self.has_succeeded || self.has_ended {
            return Outcome::new(
                Err(Error::new(Code::AlreadySettled, "a Run is evaluated once")),
                output,
            );
        }
        let mut parked = Vec::new();
        let work = async {
            // It outlives the transaction, whose forks may hold some of it.
            let _advance;
            let mut cancel = world.cancel_tokens(cancel);
            cancel.extend(world.live_run().map(|run| run.stop));
            let _turn = world.turn(&cancel).await?;
            let mut transaction = world.begin(cancel)?;
            let mut task = transaction.edit(|_, meter| task(&mut output, meter))?;
            if self.savepoint.is_none() {
                task = self.store_start(&mut transaction, task)?;
            }
            let calls = self.calls.clone();
            _advance = CallContext::attach(
                &world.host().0.recordings,
                calls.as_ref(),
                &transaction.world,
                &transaction.meter,
            )?;
            let work = self.drive(&mut transaction, task, &mut output);
            let Some(calls) = calls else {
                return work.await;
            };
            let driven = calls.parking().until_stalled(work).await;
            driven.unwrap_or_else(|keys| {
                parked = keys;
                Err(Error::new(Code::Waiting, "the Run waits"))
            })
        };
        let result = work
            .instrument(tracing::info_span!("run", world = %world.node().id))
            .await;
        self.has_succeeded = result.is_ok();
        Outcome::new(result.map_err(|error| self.stop(error, &parked)), output)
    }

    /// Stores the Run before its first step, so that it can be resumed without a savepoint.
    fn store_start(&mut self, transaction: &mut Transaction, task: Task) -> Result<Task> {
        // A recording then fits the Run wherever it is started.
        transaction.world.stream_mut().path = ForkPath::default();
        if self.calls.is_none() {
            return Ok(task);
        }
        let start = transaction.prepare(&self.world.host().0.runtime, task)?;
        match transaction.commit(Some(start.clone())) {
            Ok(()) => self.note_savepoint()?,
            // An input that a home cannot hold may be gone by the first savepoint.
            Err(error) if error.code() == Code::NotData => {}
            Err(error) => return Err(error),
        }
        Ok(Task::Continue(Box::new(start)))
    }

    /// Spares the disk the looks at the clock and the wallet since the last call, which no resumed
    /// Run will come to.
    fn forget_looks(&self) {
        if let Some(span) = self.record.receipts.last() {
            let receipts = &self.world.tree().receipts;
            receipts.forget_hidden(&self.world.id(), span.start);
        }
    }

    fn note_savepoint(&mut self) -> Result<()> {
        let world = self.world.committed()?;
        self.savepoint = self.world.node().paused().map(|paused| (world, *paused));
        Ok(())
    }

    async fn drive(
        &mut self,
        transaction: &mut Transaction,
        mut task: Task,
        output: &mut Output,
    ) -> Result<Value> {
        let host = self.world.host().clone();
        loop {
            let evaluation = transaction.evaluate(&host.0.runtime, task, Mode::Pausing, output);
            match evaluation.await? {
                (Ending::Paused { site, payload }, Some(paused)) => {
                    let stored = self.store_savepoint(transaction, &paused, &site, &payload);
                    task = Task::Resume(Box::new(paused), stored.map(|()| payload));
                }
                (ending, _) => {
                    self.world.node().discard_children()?;
                    transaction.commit(None)?;
                    self.forget_looks();
                    return Ok(ending.into_value());
                }
            }
        }
    }

    fn store_savepoint(
        &mut self,
        transaction: &mut Transaction,
        paused: &Paused,
        site: &Value,
        payload: &Value,
    ) -> Result<()> {
        let answered = transaction.edit(|world, meter| -> Result<Paused> {
            meter.check_clock()?;
            world.require_no_children("stored at a savepoint")?;
            let mut answered = paused.clone();
            answered.machine.answer(Ok(payload.clone()));
            Ok(answered)
        })?;
        let node = self.world.node();
        let mut record = self.record.at_savepoint(site);
        if let Some(calls) = &self.calls {
            record.detours = calls.detours();
        }
        // A savepoint that could not be stored the first time may have calls after it.
        let calls = self.calls.clone().filter(|calls| !calls.has_calls_ahead());
        if calls.is_some() {
            self.forget_looks();
            record.receipts.clear();
            record.open_receipts(self.world.tree().receipts.next_number());
        }
        node.set_run(Some(record.clone()));
        if let Err(error) = transaction.commit(Some(answered)) {
            node.set_run(Some(self.record.clone()));
            return Err(error);
        }
        if let Some(calls) = calls {
            calls.pass_savepoint();
        }
        self.record = record;
        self.note_savepoint()
    }

    /// Settles the Run by its policy, and gives its world's descriptor.
    ///
    /// One that has [`World::unsaved_files`] is kept for review, and not merged.
    pub fn settle(self) -> Result<Data> {
        let policy = self.record.settle;
        self.settle_as(policy)
    }

    /// Settles the Run by another policy than the one it began with.
    pub fn settle_as(mut self, policy: Settle) -> Result<Data> {
        if !self.has_succeeded {
            return Err(Error::bad_argument(
                "only a Run whose script has succeeded can be settled",
            ));
        }
        let policy = match policy {
            Settle::Automatic if !self.world.unsaved_files().is_empty() => Settle::Review,
            other => other,
        };
        let record = self.record.succeeded(policy);
        // A world that is kept has no money.
        let own_wallet = Wallet::of_durable(self.world.node().id);
        self.world.node().set_wallet(own_wallet)?;
        self.world.node().set_run(Some(record.clone()));
        let settled = match policy {
            Settle::Automatic => self.world.merge_or_keep(record, &MergeOptions::new()),
            Settle::Discard => self.world.discard(),
            Settle::Review | Settle::Deferred => {
                self.world.store_kept_run().map(|()| self.world.describe())
            }
        };
        match &settled {
            // Its world could not be stored, so it cannot be kept.
            Err(error) if error.code() == Code::NotData => self.fail(error),
            _ => self.has_ended = true,
        }
        settled
    }

    fn store_record(&self) -> Result<()> {
        self.world.node().set_run(Some(self.record.clone()));
        self.world.tree().commit(|| [self.world.node().entry()])
    }

    fn fail(&mut self, error: &Error) {
        self.stop(error.clone(), &[]);
    }

    /// Ends the Run with `error`, or at the calls that are `parked`, and gives what its caller is told.
    fn stop(&mut self, mut error: Error, parked: &[String]) -> Error {
        self.has_ended = true;
        let shown = self.record.pending.clone();
        self.record.failed_call = error.failed_call().or(self.record.failed_call);
        let noted = self
            .world
            .note_pending(&mut self.record, |call| match parked {
                [] => calls::was_shown_or_is_uncertain(call, &shown),
                _ => parked.contains(&call.key),
            });
        if !parked.is_empty() {
            let name = self.world.name().unwrap_or_default();
            error = effects::stalled(&name, &self.record.pending);
            if self.savepoint.is_none() {
                error = error.with_hint("it is not kept, since a home cannot hold its inputs");
            }
        }
        let mut missing = self.missing_capabilities().into_iter();
        if let Some(name) = missing.find(|name| error.message().contains(name.as_str())) {
            error = error.with_hint(format!(
                "the Run began with `{name}`, so resume it on a host that has that"
            ));
        }
        let has_calls = noted.is_ok_and(|calls| calls.has_calls_ahead());
        let is_at_limit = error.is_limit() && has_calls;
        if self.record.savepoint.is_none() && !is_at_limit && !self.may_go_further(&error) {
            self.savepoint = None;
        }
        self.record.stage = match error.code() {
            Code::Waiting => RunStage::Waiting,
            _ => RunStage::Failed,
        };
        self.record.error = Some(format!("{}: {}", error.code(), error.message()));
        // The caller has the first error. If the home fails too, it later shows the Run as killed.
        let _ = self.fall_back();
        error
    }

    /// The live capabilities that the Run began with, and that this host lacks.
    fn missing_capabilities(&self) -> Vec<&String> {
        let offered = self.world.host().prices();
        let began_with = self.record.prices.keys();
        began_with
            .filter(|name| !offered.contains_key(*name))
            .collect()
    }

    /// Whether another try could get past `error`: it is not the script's own, or the Run has come
    /// further before, or this host lacks a capability that it began with.
    fn may_go_further(&self, error: &Error) -> bool {
        let lacks_capability = !self.missing_capabilities().is_empty();
        let was_further = self.calls.as_ref().is_some_and(|it| it.has_calls_ahead());
        // A visitor must be able to take its receipts and its money home.
        let is_visitor = self.world.visit().is_some();
        calls::is_interruption(error) || was_further || lacks_capability || is_visitor
    }

    /// Returns to the last savepoint or the start, or without either discards the world.
    fn fall_back(&mut self) -> Result<()> {
        let node = Arc::clone(self.world.node());
        let cleaned = node.discard_children();
        node.set_run(Some(self.record.clone()));
        let Some((state, paused)) = self.savepoint.take() else {
            return self.world.discard().map(drop);
        };
        let mut world = node.check_out(Owner::Host)?;
        *world = state;
        world.check_in(Some(paused), None)?;
        self.store_record().and(cleaned)
    }
}

impl Drop for Run {
    fn drop(&mut self) {
        if !self.has_ended {
            self.fail(&Error::new(
                Code::Cancelled,
                "the Run was dropped before it was settled",
            ));
        }
        self.world.unmark_live();
    }
}
