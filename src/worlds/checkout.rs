//! The working copy of a world, and how it is committed or rolled back.

use std::ops::{Deref, DerefMut};
use std::sync::Arc;

use super::{Entry, EntryState, Node, Owner, Paused, ReadLog, Stamp, Status, WorldState};
use crate::error::{Error, Result};
use crate::limits::Watchdog;
use crate::value::{Shape, Value};

/// A world at its memory limit may still add this many reads, so that it can look before it deletes.
const FREE_READS: usize = 16_384;

/// A step that a later failure of the same evaluation cannot undo, since another world outlives it.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum CommitPoint {
    Merge,
    Refresh,
    Transfer,
}

/// The copy of a world that one evaluation or settlement works on. Unless it is checked in, the
/// world goes back to its last commit point.
pub struct Checkout {
    world: WorldState,
    node: Arc<Node>,
    actor: Owner,
}

impl Node {
    /// For a world that the host owns, the caller must hold its turn.
    pub fn check_out(self: &Arc<Self>, actor: Owner) -> Result<Checkout> {
        let mut world = self.as_owner(actor, |open| {
            let mut world = open.world.clone();
            world.committed_forks = open.forks;
            Ok(world)
        })?;
        world.node = Some(self.clone());
        world.last_commit_point = None;
        // The worlds of a scope all write to the log of its parent.
        if actor != Owner::Scope {
            world.start_read_log();
        }
        Ok(Checkout {
            world,
            node: self.clone(),
            actor,
        })
    }
}

impl WorldState {
    /// Gives a fork a new log of its reads. A root has nobody to be stale against.
    pub(super) fn start_read_log(&mut self) -> Option<Arc<ReadLog>> {
        self.read_log = self.parent.map(|_| Arc::default());
        self.read_log.clone()
    }

    /// Adds what has been read so far to the node's read set.
    pub(super) fn save_reads(&self) {
        if let (Some(node), Some(log)) = (&self.node, &self.read_log) {
            node.save_reads(log);
        }
    }

    /// Keeps the systems and the children as they are now, even if the evaluation fails later.
    pub(super) fn commit_point(&mut self, kind: CommitPoint) {
        self.save_reads();
        self.last_commit_point = Some(kind);
        if kind == CommitPoint::Merge {
            self.merges += 1;
        }
        let Some(node) = &self.node else { return };
        if let Ok(open) = node.lock().open() {
            open.world.slots.copy_from(&self.slots);
            open.world.merges = self.merges;
            open.world.stamp = Stamp {
                // That belongs to one commit, which the journal has by now.
                merged: None,
                ..self.stamp.clone()
            };
            open.world.authors = self.authors.clone();
            self.committed_forks = open.forks;
        }
    }

    /// What the journal must hold of this world at a commit point. A Run has only its savepoints.
    pub(super) fn entry_at_commit_point(&self) -> Option<Entry> {
        let node = self.node.as_ref().filter(|node| !node.is_running())?;
        let mut entry = node.entry()?;
        let EntryState::Open(world, _) = &mut entry.state else {
            return None;
        };
        world.slots = self.slots.clone();
        world.stamp = self.stamp.clone();
        world.authors = self.authors.clone();
        Some(entry)
    }

    /// Whether this world would take more room than `before`, written out.
    fn has_grown_from(&self, before: &Self) -> bool {
        let size = |value: Option<&Value>| match value {
            Some(value) => Shape::of(value).map_or(i64::MAX as usize, Shape::bytes) as i128,
            None => 0,
        };
        let code = |world: &Self| world.interpreter.library_bytes() as i128;
        let mut growth = code(self) - code(before);
        for (old, new) in before.interpreter.changes(&self.interpreter) {
            growth += size(new) - size(old);
        }
        for (system, slot) in self.slots.iter() {
            let (Ok(old), Some(new)) = (before.table(system), slot.head.as_table()) else {
                continue;
            };
            for (_, old, new) in old.changes(new) {
                growth += size(new) - size(old);
            }
        }
        growth > 0
    }
}

impl Checkout {
    /// Commits the whole state and the paused computation, first to the journal if that is given a `watchdog`.
    pub fn check_in(&mut self, paused: Option<Paused>, watchdog: Option<&Watchdog>) -> Result<()> {
        self.save_reads();
        let mut world = self.world.clone();
        world.node = None;
        if self.actor != Owner::Scope {
            world.read_log = None;
        }
        if watchdog.is_some() {
            self.tree.commit_within(watchdog, || {
                let savepoint = paused.as_ref().map(|it| Box::new(it.machine.clone()));
                let state = EntryState::Open(Box::new(world.clone()), savepoint);
                [self.node.entry().map(|entry| Entry { state, ..entry })]
            })?;
        }
        let mut inner = self.node.lock();
        let open = inner.open()?;
        open.world = world;
        open.paused = paused.map(Box::new);
        self.world.committed_forks = open.forks;
        self.world.last_commit_point = None;
        Ok(())
    }

    /// Whether checking in would keep more than the last commit did, in data, reads or children.
    pub fn has_grown(&self) -> bool {
        let reads = self.read_log.as_ref().map_or(0, |log| log.reads().len());
        self.node.lock().open().is_ok_and(|open| {
            let has_new_child = open.children.range(self.committed_forks..).next().is_some();
            let has_many_reads = reads > 0 && reads + open.reads.len() > FREE_READS;
            has_new_child || has_many_reads || self.has_grown_from(&open.world)
        })
    }

    /// Adds to the `error` of a failed evaluation what its rollback leaves standing.
    pub fn explain_rollback(&self, error: Error) -> Error {
        let step = match self.last_commit_point {
            None => return error,
            Some(CommitPoint::Merge) => "merge",
            Some(CommitPoint::Refresh) => "refresh",
            Some(CommitPoint::Transfer) => "transfer",
        };
        error.with_remark(format!(
            "the writes up to the last `{step}` were kept, since that cannot be undone"
        ))
    }
}

impl Drop for Checkout {
    fn drop(&mut self) {
        let mut inner = self.node.lock();
        let Ok(open) = inner.open() else { return };
        // A retry must not see the same draws, and a label must not be given twice.
        open.world.stream = self.world.stream.clone();
        open.world.next_version = self.world.next_version;
        let abandoned: Vec<Arc<Node>> = (open.children.range(self.world.committed_forks..))
            .filter(|(_, claim)| !claim.is_hosted)
            .map(|(_, claim)| claim.node.clone())
            .collect();
        drop(inner);
        for child in abandoned.iter().rev() {
            // A failure to clean up is kept by the root, for the host to retry.
            let _ = self.node.end_child(child, Status::Discarded, self.wallet);
        }
    }
}

impl Deref for Checkout {
    type Target = WorldState;

    fn deref(&self) -> &WorldState {
        &self.world
    }
}

impl DerefMut for Checkout {
    fn deref_mut(&mut self) -> &mut WorldState {
        &mut self.world
    }
}
