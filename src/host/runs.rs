//! Runs: a script in a fork of its own, which is then settled by a policy.

mod record;

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use futures_lite::future::block_on;
use tracing::Instrument;

use super::evaluation::{Sitting, admit_result};
use super::{MergeOptions, Outcome, Script, World};
use crate::runtime::{self, Ending, Mode, Output, Task};
use crate::value::{CancelToken, Code, Data, Error, Meter, Result, Text, Value};
use crate::worlds::{self, ForkOptions, Owner, Paused};
pub use record::Settle;
use record::{Record, Stage};

/// How a Run is named and settled.
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct RunOptions {
    name: Option<String>,
    settle: Settle,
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
}

/// A Run that is under way: evaluate it once, and then settle it.
///
/// Its world holds all of its parent's money until it ends. Dropping it any earlier is a failure,
/// which discards its changes and keeps its last savepoint.
#[must_use]
pub struct Run {
    world: World,
    record: Record,
    /// The world and the computation at the last savepoint.
    savepoint: Option<(worlds::World, Paused)>,
    has_succeeded: bool,
    has_ended: bool,
}

impl World {
    /// Runs a script in a fork of this world, discards the children that it leaves open, and settles the fork.
    pub fn run(&self, script: impl Into<Script>, options: &RunOptions) -> Outcome {
        let script = script.into();
        Run::complete(self.start_run(script.name(), options), |run| {
            run.evaluate(script)
        })
    }

    /// Continues a failed or killed Run from its last savepoint, and settles it.
    pub fn resume(&self, name: &str) -> Outcome {
        Run::complete(self.reopen_run(name), |run| run.resume(None))
    }

    /// The first step of [`Self::run`], for a caller that works on the Run's world before or after
    /// its script. `label` is what [`Self::runs`] shows as the script.
    pub fn start_run(&self, label: &str, options: &RunOptions) -> Result<Run> {
        self.require_no_run()?;
        let (tree, record) = (self.tree(), Record::new(label, options.settle));
        let mut numbered =
            std::iter::repeat_with(|| format!("run-{}", tree.run_number.fetch_add(1, Relaxed) + 1));
        let name = options
            .name
            .clone()
            .or_else(|| numbered.find(|name| !tree.root.has_name(name)))
            .unwrap_or_default();
        if tree
            .root
            .named(&name)
            .is_ok_and(|holder| holder.is_running())
        {
            return Err(
                Error::bad_argument(format!("the Run {name:?} has not ended")).with_hint(format!(
                    "`resume {name}` continues it, and `discard {name}` drops its savepoint"
                )),
            );
        }
        let with_all_money = |parent: &worlds::World| ForkOptions {
            grant: tree.root.ledger.holdings(parent.wallet),
            ..ForkOptions::new().purpose("run")
        };
        let world =
            block_on(self.fork_noted(Some(Text::from(name)), record.to_note(), with_all_money))?;
        tree.live_runs.lock().insert(world.node().id);
        Ok(Run {
            world,
            record,
            savepoint: None,
            has_succeeded: false,
            has_ended: false,
        })
    }

    /// The first step of [`Self::resume`]. The Run gets all that its parent's wallet now holds.
    pub fn reopen_run(&self, name: &str) -> Result<Run> {
        let world = self.named(name)?;
        let (node, tree) = (world.node().clone(), self.tree());
        let mut record = world.run_record()?;
        let savepoint = node
            .paused()
            .filter(|_| node.is_running())
            .ok_or_else(|| record.not_resumable(name))?;
        let (state, parent) = (
            world.committed()?,
            world.parent_to_settle_with()?.committed()?,
        );
        if !tree.live_runs.lock().insert(node.id) {
            return Err(Error::new(
                Code::AlreadySettled,
                format!("the Run {name:?} is running"),
            ));
        }
        tree.root.ledger.sweep(parent.wallet, state.wallet);
        (record.stage, record.error) = (Stage::Running, None);
        let run = Run {
            world,
            record,
            savepoint: Some((state, *savepoint)),
            has_succeeded: false,
            has_ended: false,
        };
        run.store_record().map(|()| run)
    }

    /// Lets a deferred Run settle: it merges, or is kept for review if it cannot.
    pub fn release(&self, name: &str) -> Result<Data> {
        let world = self.named(name)?;
        let record = world.run_record()?;
        if record.settle != Settle::Deferred {
            return Err(
                Error::bad_argument(format!("the Run {name:?} was not deferred"))
                    .with_hint("`merge` and `discard` settle a world that is kept for review"),
            );
        }
        world.require_no_run()?;
        world.merge_or_keep(record)
    }

    /// The Runs of this world's root, oldest first. Each is
    /// `#{name, id, script, settle, status, began, savepoint, resumable, error}`.
    pub fn runs(&self) -> Vec<Data> {
        let named = self.tree().root.all_named();
        let mut runs = Vec::from_iter(
            named
                .iter()
                .filter_map(|node| Some((Record::of(node)?, node))),
        );
        runs.sort_by(|a, b| a.0.began.total_cmp(&b.0.began));
        runs.into_iter()
            .map(|(record, node)| Data(record.describe(node)))
            .collect()
    }

    /// Notes the Runs that were under way when the home's last process died, and drops those that
    /// have no savepoint.
    pub(super) fn note_killed_runs(&self) -> Result<()> {
        for node in self
            .tree()
            .root
            .all_named()
            .into_iter()
            .filter(|node| node.is_running())
        {
            if let Some(record) = Record::of(&node).filter(|record| record.stage == Stage::Running)
            {
                node.set_note(
                    Record {
                        stage: Stage::Killed,
                        ..record
                    }
                    .to_note(),
                );
            }
            if !node.is_paused() {
                self.relative(node).discard()?;
            }
        }
        Ok(())
    }

    fn run_record(&self) -> Result<Record> {
        Record::of(self.node()).ok_or_else(|| {
            Error::new(
                Code::NotFound,
                format!(
                    "{:?} is a world, and not a Run",
                    self.name().unwrap_or_default()
                ),
            )
            .with_hint("`runs` lists the Runs")
        })
    }

    fn merge_or_keep(&self, record: Record) -> Result<Data> {
        if self.is_open() {
            self.node().set_note(
                Record {
                    stage: Stage::Review,
                    ..record
                }
                .to_note(),
            );
        }
        block_on(self.settle_with(&MergeOptions::new(), worlds::World::merge)).or_else(|error| {
            if !self.is_open() {
                return Err(error);
            }
            let name = self.name().unwrap_or_default();
            self.edit(|_, _| Ok(()))?;
            Err(error.about(format!("the Run was not merged, and is kept as the world {name:?}")).with_hint(
                format!(
                    "`diff {name}` shows it, and `merge {name} --on-conflict parent` or `child` picks a side"
                ),
            ))
        })
    }

    /// Fails if this is the world of a Run that has not ended, which only that Run may use.
    pub(super) fn require_no_run(&self) -> Result<()> {
        self.require_no_stopped_run()?;
        match self.node().is_running() {
            true => Err(Error::new(
                Code::NotOwner,
                "the world belongs to a Run that is under way",
            )),
            false => Ok(()),
        }
    }

    /// Fails if this world is only the savepoint of a failed or killed Run.
    pub(super) fn require_no_stopped_run(&self) -> Result<()> {
        if !self.node().is_running() || self.tree().live_runs.lock().contains(&self.node().id) {
            return Ok(());
        }
        let name = self.name().unwrap_or_default();
        Err(Error::new(
            Code::AlreadySettled,
            format!("the Run {name:?} did not succeed, and only its savepoint is kept"),
        )
        .with_hint(format!("`resume {name}` continues it")))
    }

    pub(super) fn require_released(&self) -> Result<()> {
        if !self.is_open()
            || Record::of(self.node()).is_none_or(|record| record.stage != Stage::Deferred)
        {
            return Ok(());
        }
        let name = self.name().unwrap_or_default();
        Err(
            Error::new(Code::NotGranted, format!("the Run {name:?} is deferred"))
                .with_hint(format!("`release {name}` merges it")),
        )
    }
}

impl Run {
    fn complete(run: Result<Self>, evaluate: impl FnOnce(&mut Self) -> Outcome) -> Outcome {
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

    /// Evaluates the script of a Run from [`World::start_run`]. A failure ends the Run.
    pub fn evaluate(&mut self, script: impl Into<Script>) -> Outcome {
        block_on(self.evaluate_async(script))
    }

    /// Like [`Self::evaluate`], in the manner of [`World::eval_async`].
    pub async fn evaluate_async(&mut self, script: impl Into<Script>) -> Outcome {
        let (script, host) = (script.into(), self.world.host().clone());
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
        let (world, mut output) = (self.world.clone(), self.world.output());
        if self.has_succeeded || self.has_ended {
            return Outcome::new(
                Err(Error::new(Code::AlreadySettled, "a Run is evaluated once")),
                output,
            );
        }
        let work = async {
            let mut sitting = world.sit(cancel).await?;
            let account = sitting.world.policy.account.clone();
            let evaluation = async {
                let task = task(&mut output, &mut sitting.meter)?;
                self.drive(&mut sitting, task, &mut output).await
            };
            account.scope(evaluation).await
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
        sitting: &mut Sitting<'_>,
        mut task: Task,
        output: &mut Output,
    ) -> Result<Value> {
        let host = self.world.host().clone();
        loop {
            let (world, meter) = (&mut sitting.world, &mut sitting.meter);
            match runtime::evaluate(&host.0.runtime, world, task, Mode::Pausing, output, meter)
                .await?
            {
                (Ending::Paused { site, payload }, Some(paused)) => {
                    let stored = self.store_savepoint(sitting, paused.clone(), &site, &payload);
                    task = Task::Resume(Box::new(paused), stored.map(|()| payload));
                }
                (Ending::Done(value) | Ending::Paused { payload: value, .. }, _) => {
                    let value = admit_result(value, &mut sitting.meter)?;
                    self.world.node().discard_children()?;
                    return sitting.commit().map(|()| value);
                }
            }
        }
    }

    fn store_savepoint(
        &mut self,
        sitting: &mut Sitting,
        mut paused: Paused,
        site: &Value,
        payload: &Value,
    ) -> Result<()> {
        sitting.meter.check_clock()?;
        sitting.world.require_no_children("stored at a savepoint")?;
        paused.machine.answer(Ok(payload.clone()));
        let (node, watch) = (
            self.world.node(),
            sitting
                .world
                .root
                .journal
                .is_some()
                .then(|| sitting.meter.watch()),
        );
        if let Some(watch) = &watch {
            paused.machine.tidy(watch)?;
        }
        let record = self.record.at_savepoint(site);
        node.set_note(record.to_note());
        sitting
            .world
            .check_in(Some(paused.clone()), watch.as_ref())
            .inspect_err(|_| node.set_note(self.record.to_note()))?;
        (self.record, self.savepoint) = (record, Some((self.world.committed()?, paused)));
        Ok(())
    }

    /// Settles the Run by its policy, and gives its world's descriptor.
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
        let stage = if policy == Settle::Deferred {
            Stage::Deferred
        } else {
            Stage::Review
        };
        let record = Record {
            stage,
            settle: policy,
            ..self.record.clone()
        };
        self.return_money()?;
        self.world.node().set_note(record.to_note());
        let settled = match policy {
            Settle::Automatic => self.world.merge_or_keep(record),
            Settle::Discard => self.world.discard(),
            Settle::Review | Settle::Deferred => self
                .world
                .edit(|_, _| Ok(()))
                .map(|()| self.world.describe()),
        };
        match &settled {
            // Its world could not be stored, so it cannot be kept.
            Err(error) if error.code() == Code::NotData => self.fail(error),
            _ => self.has_ended = true,
        }
        settled
    }

    fn return_money(&self) -> Result<()> {
        let parent = self.world.parent_to_settle_with();
        self.world
            .tree()
            .root
            .ledger
            .sweep(self.world.committed()?.wallet, parent?.committed()?.wallet);
        Ok(())
    }

    fn store_record(&self) -> Result<()> {
        self.world.node().set_note(self.record.to_note());
        self.world
            .tree()
            .root
            .commit(|| [self.world.node().entry()])
    }

    fn fail(&mut self, error: &Error) {
        self.has_ended = true;
        (self.record.stage, self.record.error) = (
            Stage::Failed,
            Some(format!("{}: {}", error.code(), error.message())),
        );
        // The caller has the first error. If the home fails too, it later shows the Run as killed.
        let _ = self.fall_back();
    }

    /// Returns to the last savepoint, or without one discards the world.
    fn fall_back(&mut self) -> Result<()> {
        let node = Arc::clone(self.world.node());
        let cleaned = node.discard_children();
        self.return_money()?;
        node.set_note(self.record.to_note());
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
        self.world
            .tree()
            .live_runs
            .lock()
            .remove(&self.world.node().id);
    }
}
