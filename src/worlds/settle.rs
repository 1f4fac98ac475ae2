//! What all settlements share: who makes one, repeating one, and what the journal gets of it.

use super::node::Life;
use super::{Descriptor, Entry, EntryState, Node, Owner, ReadSet, Side, Status, WorldState};
use crate::error::Result;
use crate::limits::Watchdog;

/// What a merge or a refresh does about reads that the parent has made stale.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum StaleReads {
    #[default]
    Refuse,
    Accept,
}

/// Who settles a fork, and how.
#[derive(Clone, Copy)]
pub struct Settlement<'a> {
    pub actor: Owner,
    /// Without one, a key that both sides changed is an error.
    pub winner: Option<Side>,
    pub stale: StaleReads,
    /// Some of its systems, instead of all that are open.
    pub only: Option<&'a [String]>,
    pub watchdog: &'a Watchdog,
}

impl<'a> Settlement<'a> {
    /// A settlement of the whole fork, which any conflict stops.
    pub fn new(actor: Owner, watchdog: &'a Watchdog) -> Self {
        Self {
            actor,
            winner: None,
            stale: StaleReads::Refuse,
            only: None,
            watchdog,
        }
    }
}

impl WorldState {
    pub(super) fn set_status(&mut self, systems: &[usize], status: Status) {
        for &system in systems {
            if let Some(slot) = self.slots.get_mut(system) {
                slot.status = status;
            }
        }
    }
}

impl Node {
    /// The descriptor, if this very settlement has been made before.
    pub fn repeated(&self, status: Status, how: Settlement) -> Result<Option<Descriptor>> {
        let mut inner = self.lock();
        inner.require_owner(how.actor)?;
        let is_repeated = match (&inner.life, how.only) {
            (Life::Settled(descriptor), None) => descriptor.status == status,
            (_, None | Some([])) => false,
            (_, Some(systems)) => {
                let descriptor = inner.descriptor();
                systems.iter().all(|it| descriptor.has_settled(it, status))
            }
        };
        if is_repeated {
            return Ok(Some(inner.descriptor()));
        }
        inner.open()?;
        Ok(None)
    }

    /// What the journal must hold once this world has the state `world` and these `reads`, or `ends`.
    pub(super) fn entry_as(
        &self,
        world: &WorldState,
        reads: &ReadSet,
        ends: Option<Status>,
    ) -> Option<Entry> {
        let mut entry = self.entry()?;
        entry.reads = reads.clone();
        if let Some(status) = ends {
            entry.state = EntryState::Settled(self.lock().describe(world, status));
        } else if let EntryState::Open(stored, _) = &mut entry.state {
            **stored = world.clone();
        }
        Some(entry)
    }
}
