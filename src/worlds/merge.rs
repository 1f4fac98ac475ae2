//! Merging a fork into its parent, and the parent into a fork. Scripts and the host use the same
//! code, as different owners.

mod compare;
mod marks;
mod refresh;
mod selection;
mod stale;

use std::sync::Arc;

pub use compare::{MergeConflict, SystemChange};

use selection::Selection;

use super::systems;
use super::{
    CommitPoint, Descriptor, Id, Node, Owner, ReadSet, Settlement, Side, Slots, State, Status,
    Trial, WorldState,
};
use crate::error::Result;
use crate::limits::Watchdog;

/// One step of a merge or a refresh, which happens whole or not at all.
struct MergeStep<'a> {
    child: &'a Node,
    /// What the child becomes.
    fork: &'a WorldState,
    /// What the child has then read.
    reads: &'a ReadSet,
    /// The parent's next states.
    states: Vec<(usize, State)>,
    /// The child's status, if this ends it.
    ends: Option<Status>,
    kind: CommitPoint,
    permanence: Permanence,
}

/// What a merge will do, once nothing stands in its way.
struct MergePlan {
    /// The fork with only the selected keys, if any system is divided.
    narrowed: Option<WorldState>,
    chosen: Vec<usize>,
    /// Those of `chosen` that differ from their basis.
    changed: Vec<usize>,
    winner: Side,
}

/// How soon a step can no longer be undone.
#[derive(Clone, Copy, PartialEq)]
enum Permanence {
    /// It rolls back with the evaluation that makes it, and so does the child.
    WithEvaluation,
    /// It is a commit point. It reaches the journal when the evaluation ends.
    Committed,
    /// It is a commit point, and is in the journal on return.
    Journaled,
}

impl WorldState {
    /// Merges `child` into this world, its parent, and gives its descriptor. It evaluates no checks,
    /// so a world that may have any is merged into through the runtime.
    pub fn merge(&mut self, child: &Arc<Node>, how: Settlement) -> Result<Descriptor> {
        if let Some(descriptor) = child.repeated(Status::Merged, how)? {
            return Ok(descriptor);
        }
        let mut fork = child.committed(how.actor)?;
        child.require_no_children("merged")?;
        let reads = child.reads();
        let selection = Selection::new(&fork, how.only, how.watchdog)?;
        let how = Settlement {
            only: selection.systems.as_deref(),
            ..how
        };
        let MergePlan {
            narrowed,
            mut chosen,
            changed,
            winner,
        } = self.plan_merge(&fork, &reads, &selection, how)?;
        let offered = narrowed.as_ref().unwrap_or(&fork);
        let (built_in, external): (Vec<usize>, Vec<usize>) =
            changed.iter().partition(|&&system| system < systems::COUNT);

        // The built-in systems can fail only before anything has changed, so they are worked out first.
        let mut states = Vec::with_capacity(built_in.len());
        for system in built_in {
            states.push((
                system,
                offered.merged(system, &self.slots, winner, how.watchdog)?,
            ));
        }
        self.inherit_reads(&reads, &fork.slots);
        self.credit_authors_of(&fork);
        let copies = self.copies_of(child);
        for &system in &external {
            let state = fork
                .merged(system, &self.slots, winner, how.watchdog)
                .map_err(|error| {
                    let name = self.tree.catalog.name(system);
                    error.about(format!("`{name}` failed to merge, and the fork stays open"))
                })?;
            fork.set_status(&[system], Status::Merged);
            self.apply(MergeStep {
                child,
                fork: &fork,
                reads: &reads,
                states: vec![(system, state)],
                ends: None,
                kind: CommitPoint::Merge,
                permanence: Permanence::Journaled,
            })?;
            self.discard_all(&copies);
        }

        for (system, state) in &states {
            selection.settle(&mut fork, *system, state)?;
            if let Some(narrowed) = &narrowed {
                self.take_marks_of(narrowed, *system, state);
            }
        }
        chosen.retain(|&system| !selection.divides(system));
        let ends = fork
            .slots
            .open()
            .all(|(system, _)| chosen.contains(&system));
        fork.record_progress(&chosen, how);
        if !ends {
            fork.rebase_merged(&chosen, &states);
        }
        let permanence = if external.is_empty() {
            self.permanence(copies.iter().chain([child]), how)
        } else {
            Permanence::Journaled
        };
        self.apply(MergeStep {
            child,
            fork: &fork,
            reads: &reads,
            states,
            ends: ends.then_some(Status::Merged),
            kind: CommitPoint::Merge,
            permanence,
        })?;
        self.discard_all(&copies);
        if !ends {
            return Ok(child.describe());
        }
        let wallet = self.wallet;
        self.node().end_child(child, Status::Merged, wallet)
    }

    /// `how` names the systems of `selection`.
    fn plan_merge(
        &self,
        fork: &Self,
        reads: &ReadSet,
        selection: &Selection,
        how: Settlement,
    ) -> Result<MergePlan> {
        let narrowed = selection.narrowed(fork)?;
        let offered = narrowed.as_ref().unwrap_or(fork);
        let chosen = offered.chosen(how.only)?;
        let winner = offered.precheck(reads, &self.slots, how)?;
        let changed: Vec<usize> = offered.changed(&chosen).collect();
        for &system in &changed {
            self.require_writable(system)?;
        }
        Ok(MergePlan {
            narrowed,
            chosen,
            changed,
            winner,
        })
    }

    /// This world as [`Self::merge`] would leave it. It fails where that would, and changes nothing.
    pub fn trial_merge(&self, child: &Node, how: Settlement) -> Result<Trial> {
        let fork = child.committed(how.actor)?;
        let selection = Selection::new(&fork, how.only, how.watchdog)?;
        let how = Settlement {
            only: selection.systems.as_deref(),
            ..how
        };
        let plan = self.plan_merge(&fork, &child.reads(), &selection, how)?;
        let mut offered = plan.narrowed.unwrap_or(fork);
        self.trial_of(self, |trial| {
            // An embedder's system knows a merge by its fork's id, and must not take this for the real one.
            offered.id = trial.id;
            for system in plan.changed {
                *trial.state_mut(system)? =
                    offered.merged(system, &trial.slots, plan.winner, how.watchdog)?;
            }
            Ok(())
        })
    }

    /// Fails if a conflict stands in the way of merging all of `child`.
    pub fn require_no_conflict(&self, child: &Node, how: Settlement) -> Result<()> {
        let fork = child.committed(how.actor)?;
        fork.precheck(&child.reads(), &self.slots, how).map(drop)
    }

    /// The next state of `system` in the `parent` of this fork.
    fn merged(
        &self,
        system: usize,
        parent: &Slots,
        winner: Side,
        watchdog: &Watchdog,
    ) -> Result<State> {
        self.with_sides(system, parent, watchdog, |sides| {
            self.tree.catalog.driver(system).merge(sides, winner)
        })
    }

    /// Shows in this fork's slots that the `chosen` systems are merged.
    fn record_progress(&mut self, chosen: &[usize], how: Settlement) {
        if how.only.is_some() {
            self.set_status(chosen, Status::Merged);
        } else if (self.slots.iter()).all(|(_, slot)| slot.status != Status::Discarded) {
            // Once all of it is merged, the progress is no longer worth showing.
            for slot in self.slots.0.iter_mut().flatten() {
                slot.status = Status::Open;
            }
        }
    }

    /// After a partial merge, the fork's own changes must not make its reads look stale.
    fn rebase_merged(&mut self, settled: &[usize], states: &[(usize, State)]) {
        for (system, state) in states.iter().filter(|(system, _)| settled.contains(system)) {
            if let Some(slot) = self.slots.get_mut(*system) {
                slot.base = state.clone();
            }
        }
    }

    /// A step can roll back only if a rollback also discards all the `children` that it affects.
    fn permanence<'a>(
        &self,
        mut children: impl Iterator<Item = &'a Arc<Node>>,
        how: Settlement,
    ) -> Permanence {
        if how.actor == Owner::Host {
            Permanence::Journaled
        } else if children.any(|child| child.number < self.committed_forks) {
            Permanence::Committed
        } else {
            Permanence::WithEvaluation
        }
    }

    fn apply(&mut self, step: MergeStep) -> Result<()> {
        let before = (step.permanence == Permanence::Journaled).then(|| self.slots.clone());
        for (system, state) in step.states {
            self.take_marks_of(step.fork, system, &state);
            *self.state_mut(system)? = state;
        }
        if let Some(before) = before {
            self.save_reads();
            let entries = || {
                let child = step.child.entry_as(step.fork, step.reads, step.ends);
                [self.entry_at_commit_point(), child]
            };
            if let Err(error) = self.tree.commit(entries) {
                self.slots = before;
                return Err(error);
            }
        }
        if step.permanence != Permanence::WithEvaluation {
            self.commit_point(step.kind);
        }
        let mut child = step.child.lock();
        child.open()?.world.slots.copy_from(&step.fork.slots);
        Ok(())
    }

    /// The other members of the family of copies that `child` belongs to, oldest first.
    fn copies_of(&mut self, child: &Node) -> Vec<Arc<Node>> {
        let family_of = |node: &Node| -> Option<Id> { node.lock().open().ok()?.family };
        let Some(family) = family_of(child) else {
            return Vec::new();
        };
        let mut copies = self.node().children();
        copies.retain(|other| other.id != child.id && family_of(other) == Some(family));
        copies
    }

    fn discard_all(&mut self, children: &[Arc<Node>]) {
        let wallet = self.wallet;
        for child in children.iter().rev() {
            // A failure to clean up is kept by the root, for the host to retry.
            let _ = self.node().end_child(child, Status::Discarded, wallet);
        }
    }
}
