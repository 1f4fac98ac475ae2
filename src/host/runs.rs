//! Runs: a script in a fork of its own, which is then settled by a policy.

mod calls;
mod info;
mod run;

use std::sync::atomic::Ordering::Relaxed;

use futures_lite::future::block_on;

use super::forks::SettleAction;
use super::{MergeOptions, Outcome, Script, World};
use crate::effects::Decision;
use crate::error::{Code, Error, Remedy, Result};
use crate::limits::Meter;
use crate::value::{Data, Text};
use crate::worlds::{self, ForkOptions, LiveRun, RunRecord, RunStage, Settle};
pub use info::{RunInfo, RunStatus};
pub use run::Run;

/// How a Run is named and settled.
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct RunOptions {
    name: Option<String>,
    settle: Settle,
    is_unattended: bool,
}

impl RunOptions {
    /// A Run that is called `run-N`, and merges if it can.
    pub fn new() -> Self {
        Self::default()
    }

    /// Names the Run and its world.
    pub fn name(self, name: &str) -> Self {
        Self {
            name: Some(name.into()),
            ..self
        }
    }

    /// Sets what happens to its world once the script has succeeded.
    pub fn settle(self, settle: Settle) -> Self {
        Self { settle, ..self }
    }

    /// Says that nobody will resume the Run. It then keeps nothing for that but its savepoints, and a
    /// call that needs a person gives `effect_denied`.
    pub fn unattended(mut self) -> Self {
        self.is_unattended = true;
        self
    }
}

/// A stopped Run that nobody can resume meanwhile.
pub(super) struct ReservedRun<'a>(&'a World);

impl Drop for ReservedRun<'_> {
    fn drop(&mut self) {
        self.0.unmark_live();
    }
}

impl World {
    /// Runs a script in a fork of this world, discards the children that it leaves open, and settles the fork.
    pub fn run(&self, script: impl Into<Script>, options: &RunOptions) -> Outcome {
        let script = script.into();
        Run::complete(self.start_run(script.name(), options), |run| {
            run.evaluate(script)
        })
    }

    /// Continues a stopped Run from its last savepoint or its start, and settles it. The calls that it
    /// has made since are answered from their receipts. It goes on as whoever started it.
    pub fn resume(&self, name: &str) -> Outcome {
        Run::complete(self.reopen_run(name), |run| run.resume(None))
    }

    /// The first step of [`Self::run`], for a caller that works on the Run's world before or after
    /// its script. `label` is what [`Self::runs`] shows as the script.
    pub fn start_run(&self, label: &str, options: &RunOptions) -> Result<Run> {
        self.require_no_run()?;
        let tree = self.tree();
        let mut record = RunRecord::new(label, self.actor(), options.settle, self.host().seed());
        record.prices = self.host().prices();
        record.open_receipts(tree.receipts.next_number());
        let name = options.name.clone().unwrap_or_else(|| self.next_run_name());
        // A name that is not found would be compared with all others, for a hint.
        if tree.has_name(&name)
            && tree.named(&name)?.is_running()
            && !self.named(&name)?.give_up_name()?
        {
            return Err(
                Error::bad_argument(format!("the Run {name:?} has not ended"))
                    .with_hint("resume it, or discard it")
                    .with_remedy(Remedy::ResumeRun(name)),
            );
        }
        let as_run = |_: &worlds::WorldState, _: &Meter| Ok(ForkOptions::new().purpose("run"));
        let world = block_on(self.fork_for(Some(Text::from(name)), Some(record.clone()), as_run))?;
        world.mark_live();
        let mut run = Run::new(world, record, None);
        // Resuming a replay without its recording would make all of its calls.
        if !options.is_unattended && self.host().0.recordings.replay.is_none() {
            run.keep_calls()?;
        }
        Ok(run)
    }

    fn next_run_name(&self) -> String {
        let tree = self.tree();
        loop {
            let name = format!("run-{}", tree.run_number.fetch_add(1, Relaxed) + 1);
            if !tree.has_name(&name) {
                return name;
            }
        }
    }

    /// The first step of [`Self::resume`].
    pub fn reopen_run(&self, name: &str) -> Result<Run> {
        self.reopen_run_with(name, &[])
    }

    /// Like [`Self::reopen_run`], with decisions about the Run's [pending](RunInfo::pending) calls. Each
    /// is about the call with its key, or else about all the rest that it fits. If one of them fits
    /// none, nothing happens.
    pub fn reopen_run_with(
        &self,
        name: &str,
        decisions: &[(Option<&str>, &Decision)],
    ) -> Result<Run> {
        let world = self.named(name)?;
        let node = world.node().clone();
        let record = world.run_record()?;
        let savepoint = node
            .paused()
            .filter(|_| node.is_running())
            .ok_or_else(|| record.not_resumable(name))?;
        if self.host().0.recordings.replay.is_some() {
            return Err(Error::bad_argument(
                "a Run is resumed from its receipts, not from a recording",
            ));
        }
        let parent = world.parent_to_settle_with()?.committed()?;
        if !world.mark_live() {
            return Err(Error::new(
                Code::AlreadySettled,
                format!("the Run {name:?} is running"),
            ));
        }
        node.set_wallet(parent.wallet().lent_to(node.id))?;
        let state = world.committed()?;
        let mut run = Run::new(world, record, Some((state, *savepoint)));
        run.reopen(decisions)?;
        Ok(run)
    }

    /// Notes that this world's Run is under way, and tells whether that is new.
    fn mark_live(&self) -> bool {
        let mut live_runs = self.tree().live_runs.lock();
        let is_new = !live_runs.contains_key(&self.node().id);
        live_runs.entry(self.node().id).or_default();
        is_new
    }

    fn unmark_live(&self) {
        if let Some(run) = self.tree().live_runs.lock().remove(&self.node().id) {
            run.ended.cancel();
        }
    }

    /// If this is the world of a Run, fails unless that has stopped, and keeps it from being resumed.
    pub(super) fn reserve_stopped_run(&self) -> Result<Option<ReservedRun<'_>>> {
        if !self.node().is_running() {
            return Ok(None);
        }
        if !self.mark_live() {
            self.require_no_run()?;
            return Ok(None);
        }
        Ok(Some(ReservedRun(self)))
    }

    fn live_run(&self) -> Option<LiveRun> {
        self.tree().live_runs.lock().get(&self.node().id).cloned()
    }

    /// Stops the script of a Run that is under way, waits until the Run has ended, and tells how it
    /// did: one whose script had just succeeded is settled as ever.
    pub fn cancel_run(&self, name: &str) -> Result<RunInfo> {
        let world = self.named(name)?;
        world.run_record()?;
        let Some(run) = world.live_run() else {
            let message = format!("the Run {name:?} is not running");
            return Err(Error::new(Code::AlreadySettled, message).with_remedy(Remedy::ListWorlds));
        };
        run.stop.cancel();
        block_on(run.ended.cancelled());
        world.run_info()
    }

    /// Lets a deferred Run settle: it merges, or is kept for review if it cannot.
    pub fn release(&self, name: &str) -> Result<Data> {
        self.release_with(name, &MergeOptions::new())
    }

    /// Like [`Self::release`], with the options of its merge.
    pub fn release_with(&self, name: &str, options: &MergeOptions) -> Result<Data> {
        let world = self.named(name)?;
        let record = world.run_record()?;
        if record.settle != Settle::Deferred {
            return Err(
                Error::bad_argument(format!("the Run {name:?} was not deferred"))
                    .with_hint("merge or discard a world that is kept for review"),
            );
        }
        world.require_no_run()?;
        world.merge_or_keep(record, options)
    }

    /// The Runs of this world's root, oldest first. Each is a [`RunInfo`] as data:
    /// `#{name, id, script, settle, status, began, savepoint, resumable, error, pending}`.
    pub fn runs(&self) -> Vec<Data> {
        self.run_infos().iter().map(RunInfo::to_data).collect()
    }

    /// Like [`Self::runs`], as Rust's types.
    pub fn run_infos(&self) -> Vec<RunInfo> {
        let named = self.tree().all_named();
        let infos = named.iter().filter_map(|node| Some(node.run()?.info(node)));
        let mut runs = Vec::from_iter(infos);
        runs.sort_by(|a, b| a.began.total_cmp(&b.began));
        runs
    }

    /// What is known of the Run whose world this is.
    pub fn run_info(&self) -> Result<RunInfo> {
        Ok(self.run_record()?.info(self.node()))
    }

    /// Notes the Runs that were under way when the home's last process died, and drops those that
    /// had stored nothing to go on from.
    pub(super) fn note_killed_runs(&self) -> Result<()> {
        let mut running = self.tree().all_named();
        running.retain(|node| node.is_running());
        for node in running {
            if let Some(mut record) = node.run()
                && record.stage == RunStage::Running
            {
                record.stage = RunStage::Killed;
                // Receipts that cannot be read are the concern of whoever resumes it.
                let _ = self.relative(node.clone()).note_pending_again(&mut record);
                node.set_run(Some(record.clone()));
            }
            if !node.is_paused() {
                match self.relative(node).discard() {
                    // A home that cannot be written can still be read. The next opening tries again.
                    Err(error) if error.code() != Code::Io => return Err(error),
                    _ => {}
                }
            }
        }
        Ok(())
    }

    fn run_record(&self) -> Result<RunRecord> {
        self.node().run().ok_or_else(|| {
            Error::new(
                Code::NotFound,
                format!(
                    "{:?} is a world, and not a Run",
                    self.name().unwrap_or_default()
                ),
            )
            .with_remedy(Remedy::ListWorlds)
        })
    }

    fn merge_or_keep(&self, mut record: RunRecord, options: &MergeOptions) -> Result<Data> {
        if self.is_open() {
            record.stage = RunStage::Review;
            self.node().set_run(Some(record.clone()));
        }
        let options = self.sparing_unsaved_files(options);
        block_on(self.settle_with(&options, SettleAction::Merge)).or_else(|error| {
            if !self.is_open() {
                return Err(error);
            }
            let name = self.name().unwrap_or_default();
            self.store_kept_run()?;
            let kept = format!("the Run was not merged, and is kept as the world {name:?}");
            Err(error.about(kept))
        })
    }

    /// Stores the world of a Run that has succeeded and is not settled yet.
    fn store_kept_run(&self) -> Result<()> {
        self.edit(|world, _| {
            world.set_action("run");
            Ok(())
        })
    }

    /// Fails if this is the world of a Run that has not ended, which only that Run may use.
    pub(super) fn require_no_run(&self) -> Result<()> {
        self.require_no_stopped_run()?;
        if self.node().is_running() {
            let message = "the world belongs to a Run that is under way";
            return Err(Error::new(Code::NotOwner, message));
        }
        Ok(())
    }

    /// Fails if this world is only the savepoint of a failed or killed Run.
    pub(super) fn require_no_stopped_run(&self) -> Result<()> {
        if !self.node().is_running() || self.tree().live_runs.lock().contains_key(&self.node().id) {
            return Ok(());
        }
        let name = self.name().unwrap_or_default();
        Err(Error::new(
            Code::AlreadySettled,
            format!("the Run {name:?} has stopped, and is kept only to be resumed"),
        )
        .with_hint("resume it, or discard it")
        .with_remedy(Remedy::ResumeRun(name)))
    }

    pub(super) fn require_released(&self) -> Result<()> {
        if !self.is_open()
            || self
                .node()
                .run()
                .is_none_or(|record| record.stage != RunStage::Deferred)
        {
            return Ok(());
        }
        let name = self.name().unwrap_or_default();
        Err(
            Error::new(Code::NotGranted, format!("the Run {name:?} is deferred"))
                .with_hint("release it to merge it")
                .with_remedy(Remedy::ReleaseRun(name)),
        )
    }
}
