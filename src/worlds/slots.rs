//! A world's systems: for each, its state, its basis and its rights.

use serde::{Deserialize, Serialize};

use super::id::mix;
use super::{Catalog, Id, State, Status};
use crate::memory::Charge;
use crate::value::{Map, Table, Text, Value};

#[derive(Clone, Copy, PartialEq, PartialOrd, Serialize, Deserialize)]
pub enum Access {
    Read,
    Write,
}

#[derive(Clone)]
pub struct Slot {
    pub head: State,
    pub base: State,
    /// Labels of the head and the basis for descriptors. Every write makes a new one.
    pub versions: (u64, u64),
    /// For `kb`, the keys whose value does not tell whether the fork has replaced it.
    pub marks: Table,
    pub access: Access,
    pub following: bool,
    /// `Open`, unless this system was settled ahead of the rest of its world.
    pub status: Status,
}

impl Slot {
    pub fn new(head: State, base: State, version: u64, access: Access) -> Self {
        Self {
            head,
            base,
            versions: (version, version),
            marks: Table::default(),
            access,
            following: false,
            status: Status::Open,
        }
    }

    fn describe(&self, is_shared: bool) -> Value {
        let label = |version| Id(mix(version, 0)).into();
        let mode = if self.following {
            "following"
        } else {
            "frozen"
        };
        let mut about = vec![
            ("base".into(), label(self.versions.1)),
            ("head".into(), label(self.versions.0)),
            (
                "mode".into(),
                if is_shared { "shared" } else { mode }.into(),
            ),
            (
                "rights".into(),
                if self.access == Access::Write {
                    "write"
                } else {
                    "read"
                }
                .into(),
            ),
        ];
        if self.status != Status::Open {
            about.push(("status".into(), self.status.name().into()));
        }
        Map::from_sorted(about).into()
    }

    /// Whether there has been a write since the basis, even one that changed nothing.
    pub fn is_written(&self) -> bool {
        self.versions.0 != self.versions.1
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

    pub fn describe(&self, catalog: &Catalog) -> Value {
        let mut described = Vec::<(Text, Value)>::with_capacity(self.0.len());
        let mut previous = None;
        for (system, slot) in self.iter() {
            let traits = (
                slot.versions,
                slot.access,
                slot.following,
                slot.status,
                catalog.is_shared(system),
            );
            // Systems that were never written look alike, and can share one map.
            let about = match described.last().filter(|_| previous == Some(traits)) {
                Some((_, alike)) => alike.clone(),
                None => slot.describe(catalog.is_shared(system)),
            };
            previous = Some(traits);
            described.push((catalog.name(system).clone(), about));
        }
        described.sort_unstable_by(|a, b| a.0.cmp(&b.0));
        Map::from_sorted(described).into()
    }
}
