//! A durable world's history: who changed its systems, and going back to what they were.

use std::collections::BTreeSet;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::access::Mark;
use super::{Change, Journal, Side, Sides, Snapshot, State, SystemChange, WorldState, systems};
use super::{Id, Proposal};
use crate::error::{Code, Error, Remedy, Result};
use crate::limits::Watchdog;
use crate::value::{Data, Table, Text, Value, fields};

/// How the action of a revert starts. The id of its commit follows.
const REVERT: &str = "revert ";

/// Who is at work in a world, and at what. Only the host sets it.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Stamp {
    pub by: Text,
    /// Such as `eval` or `merge draft`.
    pub action: Text,
    /// The named world that the action merges.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub merged: Option<Arc<MergedFork>>,
}

/// What history keeps of a named world that was merged.
#[derive(Serialize, Deserialize)]
pub struct MergedFork {
    pub id: Id,
    pub proposal: Option<Proposal>,
}

/// One change of a durable world's systems.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Commit {
    /// Each world numbers its own commits, from 1.
    pub id: u64,
    /// When it was stored, in seconds since 1970.
    pub time: f64,
    /// Who made it.
    pub by: String,
    /// What was done and the first keys that it changed, such as `merge draft: kb "price"`.
    pub what: String,
    /// If it merged a named world or a Run, the id of that.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub world: Option<String>,
    /// That world's proposal, as it stood then.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub proposal: Option<Proposal>,
}

impl Commit {
    fn reverted_commit(&self) -> Option<u64> {
        let (id, _) = self.what.strip_prefix(REVERT)?.split_once(':')?;
        id.parse().ok()
    }
}

/// The map that scripts see: `#{id, time, by, what}`, with `world` and `proposal` if it has them.
impl From<Commit> for Value {
    fn from(commit: Commit) -> Self {
        let mut described = fields! {
            "id" => commit.id.cast_signed(),
            "time" => commit.time,
            "by" => commit.by,
            "what" => commit.what,
        };
        if let Value::Map(map) = &mut described {
            if let Some(world) = commit.world {
                map.insert("world".into(), world.into());
            }
            if let Some(proposal) = commit.proposal {
                map.insert("proposal".into(), proposal.into());
            }
        }
        described
    }
}

/// What a commit did to one system. The tables have only the keys that it may have changed. An
/// embedder's system is what it saved, under the empty key.
pub struct CommitStep {
    pub system: usize,
    pub before: Table,
    pub after: Table,
}

impl WorldState {
    pub fn stamp(&self) -> &Stamp {
        &self.stamp
    }

    /// Says who works on this checkout, and at what.
    pub fn set_stamp(&mut self, by: &Text, action: &str) {
        self.stamp.by = by.clone();
        self.is_actor_credited = false;
        self.set_action(action);
    }

    pub fn set_action(&mut self, action: &str) {
        self.stamp.action = action.into();
        self.stamp.merged = None;
    }

    /// Says which named world the action merges, for the history to keep.
    pub fn set_merged(&mut self, fork: MergedFork) {
        self.stamp.merged = Some(Arc::new(fork));
    }

    /// The commits of the nearest durable world, newest first, as far as they changed systems that this one has.
    pub fn history(&self) -> Result<Vec<Commit>> {
        let Some(journal) = &self.tree.journal else {
            return Ok(Vec::new());
        };
        let has_system = |name: &str| {
            let system = self.tree.catalog.find(name);
            system.is_some_and(|system| self.slots.get(system).is_some())
        };
        journal.history(&self.tree, self.wallet.anchor, &has_system)
    }

    fn journal_with(&self, commit: u64) -> Result<&dyn Journal> {
        self.tree.journal.as_deref().ok_or_else(|| {
            Error::new(Code::NotFound, format!("there is no commit {commit}"))
                .with_hint("only a home keeps a history")
        })
    }

    fn steps_of(&self, commit: u64, watchdog: &Watchdog) -> Result<(Commit, Vec<CommitStep>)> {
        let journal = self.journal_with(commit)?;
        let (commit, mut steps) =
            journal.commit_steps(&self.tree, self.wallet.anchor, commit, watchdog)?;
        steps.retain(|step| self.slots.get(step.system).is_some());
        Ok((commit, steps))
    }

    /// A commit, and what it changed.
    pub fn show_commit(&self, id: u64, watchdog: &Watchdog) -> Result<(Commit, Vec<SystemChange>)> {
        let (commit, steps) = self.steps_of(id, watchdog)?;
        let mut changes = Vec::new();
        for step in &steps {
            changes.extend(self.changes_of(step, watchdog)?);
        }
        Ok((commit, changes))
    }

    fn changes_of(&self, step: &CommitStep, watchdog: &Watchdog) -> Result<Vec<SystemChange>> {
        let mut changes = Vec::new();
        for (key, before, after) in step.before.changes(&step.after) {
            watchdog.check()?;
            let key = match step.system {
                systems::FS if systems::is_note(key) => continue,
                systems::CHAT if systems::chat::is_index(key) => continue,
                systems::LOG | systems::CHAT => systems::log_index(key).into(),
                systems::OUTBOX => systems::outbox::place_of(key).into(),
                _ => key.clone().into(),
            };
            if before != after {
                changes.push(SystemChange {
                    system: self.tree.catalog.name(step.system).to_string(),
                    change: Change {
                        key: Data(key),
                        before: before.cloned().map(Data),
                        after: after.cloned().map(Data),
                    },
                });
            }
        }
        Ok(changes)
    }

    /// What a fork needs in order to start from the systems as a commit left them.
    pub fn snapshots_at(&self, commit: u64, watchdog: &Watchdog) -> Result<Vec<(Text, Snapshot)>> {
        let journal = self.journal_with(commit)?;
        let mut snapshots = Vec::new();
        for (system, state) in
            journal.states_at(&self.tree, self.wallet.anchor, commit, watchdog)?
        {
            if self.slot(system).is_ok() {
                let snapshot = Snapshot::new(self.lineage, system, state, self.id.0 ^ commit);
                snapshots.push((self.tree.catalog.name(system).clone(), snapshot));
            }
        }
        Ok(snapshots)
    }

    /// Undoes a commit, in `only` these systems or in all, and gives what that changed.
    ///
    /// It is a merge whose basis is the world after the commit, and whose child is the world before it.
    pub fn revert(
        &mut self,
        commit: u64,
        winner: Option<Side>,
        only: Option<&[String]>,
        watchdog: &Watchdog,
    ) -> Result<Vec<SystemChange>> {
        let chosen = self.chosen(only)?;
        let (_, mut steps) = self.steps_of(commit, watchdog)?;
        steps.retain(|step| only.is_none() || chosen.contains(&step.system));
        // Undoing a put twice changes nothing, but an addition would be subtracted twice.
        let has_counters = steps.iter().any(|step| step.system == systems::COUNTER);
        if has_counters && self.has_reverted_counters(commit)? {
            steps.retain(|step| step.system != systems::COUNTER);
        }
        self.set_action(&format!("{REVERT}{commit}"));
        let mut changes = Vec::new();
        for step in steps {
            let before = self.revertible_table(commit, step.system)?.clone();
            let reverted = self.reverted(commit, &step, winner, watchdog)?;
            let made = CommitStep {
                system: step.system,
                before,
                after: reverted.get::<Table>()?.clone(),
            };
            if made.before.is(&made.after) {
                continue;
            }
            *self.state_mut(step.system)? = reverted;
            self.mark_reverted(&made);
            changes.extend(self.changes_of(&made, watchdog)?);
        }
        Ok(changes)
    }

    /// Whether a later commit has reverted this one's counters, and has not been reverted itself.
    fn has_reverted_counters(&self, commit: u64) -> Result<bool> {
        let counter = self.tree.catalog.name(systems::COUNTER);
        let is_counter = |system: &str| system == counter.as_str();
        let journal = self.journal_with(commit)?;
        let mut reverted = BTreeSet::new();
        for later in journal.history(&self.tree, self.wallet.anchor, &is_counter)? {
            if !reverted.contains(&later.id) {
                reverted.extend(later.reverted_commit());
            }
        }
        Ok(reverted.contains(&commit))
    }

    fn revertible_table(&self, commit: u64, system: usize) -> Result<&Table> {
        self.slot(system)?.head.as_table().ok_or_else(|| {
            let name = self.tree.catalog.name(system);
            let message = format!("commit {commit} changed `{name}`, which cannot be reverted");
            Error::bad_argument(message).with_hint("revert only the built-in systems")
        })
    }

    fn reverted(
        &self,
        commit: u64,
        step: &CommitStep,
        winner: Option<Side>,
        watchdog: &Watchdog,
    ) -> Result<State> {
        let driver = self.tree.catalog.driver(step.system);
        let sides = Sides {
            base: &State::Table(step.after.clone()),
            parent: &self.slot(step.system)?.head,
            child: &State::Table(step.before.clone()),
            world: &self.id.text(),
            watchdog,
        };
        if winner.is_none()
            && let [first, others @ ..] = &driver.precheck(&sides)?[..]
        {
            let system = self.tree.catalog.name(step.system);
            let more = match others.len() {
                0 => String::new(),
                count => format!(", and {count} more"),
            };
            let key = &first.key.0;
            let message = format!("{system} {key:?} has changed again since commit {commit}{more}");
            return Err(Error::new(Code::Conflict, message)
                .with_hint("revert the later commits first, or pick a side: the parent is the world now, and the child what it was")
                .with_remedy(Remedy::PickRevertSide));
        }
        driver.merge(&sides, winner.unwrap_or(Side::Parent))
    }

    /// What a fork gets back may have come from its parent, so reading it must count as a read.
    fn mark_reverted(&mut self, made: &CommitStep) {
        let is_fork = self.parent.is_some();
        if is_fork
            && systems::KEYED.contains(&made.system)
            && let Some(slot) = self.slots.get_mut(made.system)
        {
            for (key, ..) in made.before.changes(&made.after) {
                Mark::Patched.set(&mut slot.marks, key);
            }
        }
    }
}
