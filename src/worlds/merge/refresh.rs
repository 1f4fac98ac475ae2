//! Bringing a parent's changes into a fork, which moves the fork's basis.

use std::sync::Arc;

use super::MergeStep;
use crate::error::Result;
use crate::limits::Watchdog;
use crate::worlds::{
    CommitPoint, Descriptor, Node, ReadSet, Settlement, Side, Slots, Status, WorldState, systems,
};

impl WorldState {
    /// Brings this world's changes into `child`, and gives its descriptor.
    pub fn refresh(&mut self, child: &Arc<Node>, how: Settlement) -> Result<Descriptor> {
        let mut fork = child.committed(how.actor)?;
        fork.set_stamp(&self.stamp.by, "refresh");
        let mut reads = child.reads();
        let winner = fork.precheck(&reads, &self.slots, how)?;
        let chosen = fork.chosen(how.only)?;
        fork.take_in(&self.slots, &chosen, winner, how.watchdog)?;
        match how.only {
            None => reads = ReadSet::default(),
            Some(_) => reads.clear_systems(&chosen),
        }
        self.apply(MergeStep {
            child,
            fork: &fork,
            reads: &reads,
            states: Vec::new(),
            ends: None,
            kind: CommitPoint::Refresh,
            permanence: self.permanence([child].into_iter(), how),
        })?;
        child.as_owner(how.actor, |open| {
            open.world.next_version = fork.next_version;
            open.reads = reads;
            Ok(())
        })?;
        Ok(child.describe())
    }

    /// Catches up with `parent` in the systems that follow it.
    #[inline]
    pub fn follow(&mut self, parent: &Slots, watchdog: impl FnOnce() -> Watchdog) -> Result<()> {
        let is_open = |system| {
            parent
                .get(system)
                .is_some_and(|it| it.status == Status::Open)
        };
        let systems: Vec<usize> = (self.slots.open())
            .filter(|(system, slot)| slot.following && is_open(*system))
            .map(|(system, _)| system)
            .collect();
        if systems.is_empty() {
            return Ok(());
        }
        self.take_in(parent, &systems, Side::Parent, &watchdog())
    }

    /// Takes the changes of `parent` into `systems`, and moves their basis.
    fn take_in(
        &mut self,
        parent: &Slots,
        systems: &[usize],
        winner: Side,
        watchdog: &Watchdog,
    ) -> Result<()> {
        let catalog = self.tree.catalog.clone();
        for &system in systems {
            let Some(theirs) = parent.get(system).filter(|_| !catalog.is_shared(system)) else {
                continue;
            };
            let driver = catalog.driver(system);
            let is_built_in = system < systems::COUNT;
            let head = self.with_sides(system, parent, watchdog, |sides| {
                if is_built_in && sides.base.is(sides.parent) {
                    Ok(sides.child.clone())
                } else if is_built_in && sides.base.is(sides.child) {
                    Ok(sides.parent.clone())
                } else {
                    driver.refresh(sides, winner)
                }
            })?;
            let base = driver.snapshot(&theirs.head)?;
            self.next_version = self.next_version.wrapping_add(1);
            let Some(slot) = self.slots.get_mut(system) else {
                continue;
            };
            let head_version = if head.equals(&theirs.head) {
                theirs.versions.head
            } else if head.is(&slot.head) {
                slot.versions.head
            } else {
                self.next_version
            };
            if systems::KEYED.contains(&system) {
                slot.mark_refreshed(&head);
            }
            slot.versions.head = head_version;
            slot.versions.base = theirs.versions.head;
            slot.head = head;
            slot.base = base;
        }
        Ok(())
    }
}
