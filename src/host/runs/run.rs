//! One Run, from its start to its settlement.

use std::path::Path;
use std::sync::Arc;

use futures_lite::future::block_on;
use tracing::Instrument;

use super::RunInfo;
use crate::error::{Code, Error, Result};
use crate::host::{FileChange, FolderOptions, MergeOptions, Outcome, Script, World};
use crate::limits::{CancelToken, Meter};
use crate::runtime::{Ending, Mode, Output, Task, Transaction};
use crate::value::{Data, Value};
use crate::worlds::{self, Owner, Paused, RunRecord, RunStage, Settle, Wallet};

/// A Run that is under way: evaluate it once, and then settle it.
///
/// It spends from its parent's wallet, so Runs can overlap. Dropping it any earlier is a failure,
/// which discards its changes and keeps its last savepoint.
#[must_use]
pub struct Run {
    world: World,
    record: RunRecord,
    /// The world and the computation at the last savepoint.
    savepoint: Option<(worlds::WorldState, Paused)>,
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
            has_succeeded: false,
            has_ended: false,
        }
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
    /// A Run that is to be discarded skips all that lies in the folder of its input.
    pub fn export(
        &mut self,
        folder: impl AsRef<Path>,
        options: &FolderOptions,
    ) -> Result<Vec<FileChange>> {
        let policy = self.record.settle;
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

    /// Continues a Run from [`World::reopen_run`]. Live calls made after its savepoint are made again.
    pub fn resume(&mut self, cancel: Option<&CancelToken>) -> Outcome {
        let paused = self
            .savepoint
            .as_ref()
            .map(|(_, paused)| Box::new(paused.clone()));
        let task = paused
            .map(Task::Continue)
            .ok_or_else(|| Error::bad_argument("the Run has no savepoint"));
        block_on(self.perform(cancel, |_, _| task))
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
        let work = async {
            let mut cancel = world.cancel_tokens(cancel);
            cancel.extend(world.live_run().map(|run| run.stop));
            let _turn = world.turn(&cancel).await?;
            let mut transaction = world.begin(cancel)?;
            let task = transaction.edit(|_, meter| task(&mut output, meter))?;
            self.drive(&mut transaction, task, &mut output).await
        };
        let result = work
            .instrument(tracing::info_span!("run", world = %world.node().id))
            .await;
        match &result {
            Ok(_) => self.has_succeeded = true,
            Err(error) => self.fail(error),
        }
        Outcome::new(result, output)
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
        let record = self.record.at_savepoint(site);
        node.set_run(Some(record.clone()));
        if let Err(error) = transaction.commit(Some(answered)) {
            node.set_run(Some(self.record.clone()));
            return Err(error);
        }
        let world = self.world.committed()?;
        self.savepoint = node.paused().map(|paused| (world, *paused));
        self.record = record;
        Ok(())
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
        let stage = if policy == Settle::Deferred {
            RunStage::Deferred
        } else {
            RunStage::Review
        };
        let record = RunRecord {
            stage,
            settle: policy,
            ..self.record.clone()
        };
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

    pub(super) fn store_record(&self) -> Result<()> {
        self.world.node().set_run(Some(self.record.clone()));
        self.world.tree().commit(|| [self.world.node().entry()])
    }

    fn fail(&mut self, error: &Error) {
        self.has_ended = true;
        self.record.stage = RunStage::Failed;
        self.record.error = Some(format!("{}: {}", error.code(), error.message()));
        // The caller has the first error. If the home fails too, it later shows the Run as killed.
        let _ = self.fall_back();
    }

    /// Returns to the last savepoint, or without one discards the world.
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
        let live_runs = &self.world.tree().live_runs;
        if let Some(run) = live_runs.lock().remove(&self.world.node().id) {
            run.ended.cancel();
        }
    }
}
