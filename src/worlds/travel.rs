//! A fork that travels in a parcel: its escrow at home, its stand-in on another host, and taking in
//! what it has done there.

use std::sync::Arc;

use serde::{Deserialize, Serialize};
use uuid::Uuid;

use super::access::KeyedView;
use super::systems::{self, chat, outbox};
use super::{Amounts, Id, Kept, Node, Owner, ReadSet, Side, Sides, Slot, Slots, State, WorldState};
use crate::error::{Code, Error, Result};
use crate::limits::Watchdog;
use crate::value::{Table, Text};

/// What a packed fork waits for. Its money counts as spent meanwhile, so a parcel that never
/// returns needs no undoing, however the fork ends.
#[derive(Serialize, Deserialize)]
pub struct Escrow {
    /// Only a parcel with this can be claimed.
    pub ticket: Uuid,
    pub grant: Amounts,
    /// The number of the first receipt that did not leave with it.
    pub first_receipt: u64,
}

impl WorldState {
    pub fn escrow(&self) -> Option<&Arc<Escrow>> {
        self.escrow.as_ref()
    }

    pub fn set_escrow(&mut self, escrow: Option<Arc<Escrow>>) {
        self.escrow = escrow;
    }

    /// Fails while this world is in a parcel.
    pub fn require_unpacked(&self) -> Result<()> {
        if self.escrow.is_none() {
            return Ok(());
        }
        Err(Error::new(Code::NotOwner, "the world is packed")
            .with_hint("its work is in the parcel: where that first came from, claim the way back, or discard the fork and lose its money"))
    }

    /// Gives `root` the systems of `slots`, and a child that starts from them.
    pub fn plant_visitor(
        root: &Arc<Node>,
        name: &Text,
        kept: Kept,
        slots: &Slots,
        watchdog: &Watchdog,
    ) -> Result<Arc<Node>> {
        let mut parent = root.check_out(Owner::Host)?;
        parent.slots = Slots::default();
        let nothing = State::Table(Table::default());
        for (system, slot) in slots.iter() {
            let before = if slot.is_table() {
                &nothing
            } else {
                &slot.head
            };
            let state = parent.admitted(system, before, &slot.head, watchdog)?;
            let version = parent.id.0;
            parent.restore_slot(system, Slot::new(state, version, slot.access));
        }
        parent.check_in(None, None)?;
        let node = Self::plant_kept(&parent.tree, &parent.policy, name, Some(root), kept)?;
        let mut visitor = node.check_out(Owner::Host)?;
        visitor.slots = parent.slots.clone();
        visitor.fork_external_systems()?;
        visitor.check_in(None, None)?;
        Ok(node)
    }

    /// Takes in what a stand-in has written and read, as a merge of a child would.
    pub fn take_from_visitor(
        &mut self,
        written: &Slots,
        reads: &ReadSet,
        watchdog: &Watchdog,
    ) -> Result<()> {
        let mut visitor = self.clone();
        for slot in visitor.slots.0.iter_mut().flatten() {
            *slot = Slot::new(slot.head.clone(), slot.versions.head, slot.access);
        }
        for (system, slot) in written.iter() {
            self.require_writable(system)?;
            visitor.restore_slot(system, slot.clone());
        }
        self.inherit_reads(reads, &visitor.slots);
        let before = self.slots.clone();
        for (system, slot) in written.iter() {
            if systems::KEYED.contains(&system) {
                self.take_marks_of(&visitor, system, &slot.head);
                self.mark_replaced_by(&visitor.slots, system);
            }
            *self.state_mut(system)? = slot.head.clone();
        }
        self.admit_writes(&before, watchdog)
    }

    /// A key that the stand-in has replaced is this world's own, even if it is now as in the basis.
    fn mark_replaced_by(&mut self, visitor: &Slots, system: usize) {
        let Some(kb) = KeyedView::of(visitor, system) else {
            return;
        };
        let changed = kb.base.changes(kb.head).map(|(key, ..)| key);
        let marked = kb.marks.iter().map(|(key, _)| key);
        for key in changed.chain(marked).filter(|key| kb.has_replaced(key)) {
            self.mark_replaced(system, key, kb.head.get(key));
        }
    }

    /// Has each system check what was written to it since `before`, on another host's word.
    pub fn admit_writes(&mut self, before: &Slots, watchdog: &Watchdog) -> Result<()> {
        for (system, former) in before.open() {
            let head = &self.slot(system)?.head;
            if head.is(&former.head) {
                continue;
            }
            let state = self.admitted(system, &former.head, head, watchdog)?;
            if system == systems::OUTBOX {
                self.require_own_tools(former.head.get()?, state.get()?)?;
            }
            *self.state_mut(system)? = state;
            if system == systems::CHAT {
                let by = self.stamp.by.clone();
                chat::restamp(self.table_mut(system)?, former.head.get()?, &by);
            }
        }
        Ok(())
    }

    fn admitted(
        &self,
        system: usize,
        before: &State,
        after: &State,
        watchdog: &Watchdog,
    ) -> Result<State> {
        let sides = Sides {
            base: before,
            parent: before,
            child: after,
            world: &Id::fresh().text(),
            watchdog,
        };
        let catalog = &self.tree.catalog;
        let driver = catalog.driver(system);
        let admitted = driver.admit(&sides).and_then(|child| {
            if system < systems::COUNT || before.is(after) {
                return Ok(child);
            }
            // An embedder's state may name a branch in an outside store, and the fork keeps its own.
            let child = &child;
            driver.merge(&Sides { child, ..sides }, Side::Child)
        });
        admitted.map_err(|error| error.about(format!("`{}`", catalog.name(system))))
    }

    /// Fails if a new entry of the outbox names a tool that this world was denied.
    fn require_own_tools(&self, before: &Table, after: &Table) -> Result<()> {
        for (_, _, entry) in before.changes(after) {
            let tool = entry.and_then(outbox::tool_of);
            if let Some((namespace, _)) = tool.and_then(|tool| tool.split_once("::"))
                && self.policy.leaves_out(&namespace.into())
            {
                self.policy.require_capability(&namespace.into())?;
            }
        }
        Ok(())
    }
}
