//! What all settlements share: who makes one, repeating one, and what the journal gets of it.

use super::node::Life;
use super::{Entry, EntryState, Node, Owner, ReadSet, Side, Status, World};
use crate::error::Result;
use crate::limits::Watchdog;
use crate::value::Value;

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

impl World {
    pub(super) fn set_status(&mut self, systems: &[usize], status: Status) {
        for &system in systems {
            if let Some(slot) = self.slots.get_mut(system) {
                slot.status = status;
            }
        }
    }
}

/// Whether a descriptor shows that `system` is settled with `status`, alone or with its world.
fn shows_status(descriptor: &Value, system: &str, status: Status) -> bool {
    fn field<'a>(value: &'a Value, name: &str) -> Option<&'a Value> {
        value.as_map()?.field(name)
    }
    let Some(slot) = field(descriptor, "systems").and_then(|systems| field(systems, system)) else {
        return false;
    };
    field(slot, "status").or(field(descriptor, "status")) == Some(&status.name().into())
}

impl Node {
    /// The descriptor, if this very settlement has been made before.
    pub fn repeated(&self, status: Status, how: Settlement) -> Result<Option<Value>> {
        let mut inner = self.lock();
        inner.require_owner(how.actor)?;
        let repeated = match (&inner.life, how.only) {
            (Life::Settled(ended, descriptor), None) if *ended == status => {
                Some(descriptor.clone())
            }
            (_, None | Some([])) => None,
            (life, Some(systems)) => {
                let descriptor = match life {
                    Life::Settled(_, descriptor) => descriptor.clone(),
                    Life::Open(open) => inner.describe(&open.world, Status::Open),
                };
                let is_done = |system: &String| shows_status(&descriptor, system, status);
                systems.iter().all(is_done).then_some(descriptor)
            }
        };
        if repeated.is_none() {
            inner.open()?;
        }
        Ok(repeated)
    }

    /// What the journal must hold once this world has the state `world` and these `reads`, or `ends`.
    pub(super) fn entry_as(
        &self,
        world: &World,
        reads: &ReadSet,
        ends: Option<Status>,
    ) -> Option<Entry> {
        let mut entry = self.entry()?;
        entry.reads = reads.clone();
        if let Some(status) = ends {
            entry.state = EntryState::Settled(status, self.lock().describe(world, status));
        } else if let EntryState::Open(stored, _) = &mut entry.state {
            **stored = world.clone();
        }
        Some(entry)
    }
}
