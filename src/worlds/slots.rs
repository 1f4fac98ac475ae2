//! A world's systems: for each, its state, its basis and its rights.

use serde::{Deserialize, Serialize};

use super::id::mix;
use super::{Id, State, Status, systems};
use crate::memory::Charge;
use crate::value::{Table, Value};

#[derive(Clone, Copy, PartialEq, PartialOrd, Serialize, Deserialize)]
pub enum Access {
    Read,
    Write,
}

/// Labels of a slot's states, for descriptors. Every write makes a new one. They are stored as a pair.
#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(from = "(u64, u64)", into = "(u64, u64)")]
pub struct Versions {
    pub head: u64,
    pub base: u64,
}

impl From<(u64, u64)> for Versions {
    fn from((head, base): (u64, u64)) -> Self {
        Self { head, base }
    }
}

impl From<Versions> for (u64, u64) {
    fn from(versions: Versions) -> Self {
        (versions.head, versions.base)
    }
}

#[derive(Clone)]
pub struct Slot {
    pub head: State,
    pub base: State,
    pub versions: Versions,
    /// For `kb` and `db`, the keys whose value does not tell whether the fork has replaced it.
    pub marks: Table,
    pub access: Access,
    pub following: bool,
    /// `Open`, unless this system was settled ahead of the rest of its world.
    pub status: Status,
}

impl Slot {
    /// A slot that is at its basis.
    pub fn new(state: State, version: u64, access: Access) -> Self {
        Self {
            head: state.clone(),
            base: state,
            versions: Versions {
                head: version,
                base: version,
            },
            marks: Table::default(),
            access,
            following: false,
            status: Status::Open,
        }
    }

    pub fn is_table(&self) -> bool {
        self.head.as_table().is_some()
    }

    /// Whether there has been a write since the basis, even one that changed nothing.
    pub fn is_written(&self) -> bool {
        self.versions.head != self.versions.base
    }

    /// An embedder's state is a new one after every fork, so only its rights can rule a change out.
    pub fn is_changed(&self) -> bool {
        self.access == Access::Write && !self.head.is(&self.base)
    }
}

/// An earlier state of one system, from which a fork of the same world can start.
#[derive(Clone)]
pub struct Snapshot {
    pub lineage: Id,
    pub system: usize,
    pub state: State,
    pub version: u64,
    _charge: Charge,
}

impl Snapshot {
    pub const TYPE: &str = "Snapshot";
    /// The next write copies a table's root, which takes this much however little it holds.
    const ROOT_BYTES: usize = 512;

    pub fn new(lineage: Id, system: usize, state: State, version: u64) -> Self {
        Self {
            lineage,
            system,
            state,
            version,
            _charge: Charge::new(Self::ROOT_BYTES),
        }
    }

    /// One from which no fork can start.
    pub fn of_no_world() -> Self {
        Self::new(Id::fresh(), systems::KB, State::Table(Table::default()), 0)
    }
}

impl From<Snapshot> for Value {
    fn from(snapshot: Snapshot) -> Self {
        let id = mix(snapshot.version, snapshot.system as u64) >> 8;
        crate::value::Handle::new(Snapshot::TYPE, id, snapshot).into()
    }
}

/// In the order of the catalog. An absent system is `None`, or lies beyond the end.
#[derive(Clone, Default)]
pub struct Slots(pub Vec<Option<Slot>>);

impl Slots {
    #[inline]
    pub fn get(&self, system: usize) -> Option<&Slot> {
        self.0.get(system)?.as_ref()
    }

    #[inline]
    pub fn get_mut(&mut self, system: usize) -> Option<&mut Slot> {
        self.0.get_mut(system)?.as_mut()
    }

    pub fn iter(&self) -> impl Iterator<Item = (usize, &Slot)> {
        self.0
            .iter()
            .enumerate()
            .filter_map(|(system, slot)| Some((system, slot.as_ref()?)))
    }

    /// The systems that are not yet settled.
    pub fn open(&self) -> impl Iterator<Item = (usize, &Slot)> {
        self.iter().filter(|(_, slot)| slot.status == Status::Open)
    }

    /// Like `clone_from`, but leaves alone what the two already share.
    #[inline]
    pub fn copy_from(&mut self, source: &Self) {
        self.0.resize(source.0.len(), None);
        for (own, other) in self.0.iter_mut().zip(&source.0) {
            match (own, other) {
                (Some(own), Some(other)) => {
                    for (own, other) in [(&mut own.head, &other.head), (&mut own.base, &other.base)]
                    {
                        if !own.is(other) {
                            *own = other.clone();
                        }
                    }
                    if !own.marks.is(&other.marks) {
                        own.marks = other.marks.clone();
                    }
                    own.versions = other.versions;
                    own.access = other.access;
                    own.following = other.following;
                    own.status = other.status;
                }
                (own, other) => own.clone_from(other),
            }
        }
    }
}
