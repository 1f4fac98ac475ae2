//! What can be known of a world without using it.

use std::sync::Arc;

use super::id::mix;
use super::{Access, Id, Owner, Slot, Status, WorldState};
use crate::value::{Data, Map, Text, Value};

/// A world's identity and status. It outlasts the world.
#[derive(Clone)]
pub struct Descriptor {
    pub(super) id: Id,
    pub(super) parent: Option<Id>,
    pub(super) owner: Owner,
    pub(super) name: Option<Text>,
    pub(super) purpose: Text,
    pub(super) status: Status,
    pub(super) systems: Arc<[SystemDescriptor]>,
}

/// One system of a [`Descriptor`].
#[derive(Clone)]
pub struct SystemDescriptor {
    name: Text,
    state: SystemStanding,
}

/// All but the name, so that systems which look alike can be told at once.
#[derive(Clone, Copy, PartialEq)]
struct SystemStanding {
    base: Id,
    head: Id,
    mode: Tracking,
    access: Access,
    status: Status,
}

/// How a fork's system keeps up with its parent's.
#[derive(Clone, Copy, PartialEq)]
enum Tracking {
    Frozen,
    Following,
    Shared,
}

impl Tracking {
    const ALL: [Self; 3] = [Self::Frozen, Self::Following, Self::Shared];

    fn name(self) -> &'static str {
        match self {
            Self::Frozen => "frozen",
            Self::Following => "following",
            Self::Shared => "shared",
        }
    }
}

impl SystemDescriptor {
    fn new(world: &WorldState, system: usize, slot: &Slot) -> Self {
        let catalog = &world.tree.catalog;
        let mode = if catalog.is_shared(system) {
            Tracking::Shared
        } else if slot.following {
            Tracking::Following
        } else {
            Tracking::Frozen
        };
        Self {
            name: catalog.name(system).clone(),
            state: SystemStanding {
                base: Id(mix(slot.versions.base, 0)),
                head: Id(mix(slot.versions.head, 0)),
                mode,
                access: slot.access,
                status: slot.status,
            },
        }
    }

    /// The system's name, such as `kb`.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// Whether it has been written since the world's basis.
    pub fn is_written(&self) -> bool {
        self.state.head != self.state.base
    }

    /// Whether the world may write to it.
    pub fn is_writable(&self) -> bool {
        self.state.access == Access::Write
    }

    /// `Open`, unless it was settled ahead of the rest of its world.
    pub fn status(&self) -> Status {
        self.state.status
    }
}

impl SystemStanding {
    fn to_value(self) -> Value {
        let rights = match self.access {
            Access::Write => "write",
            Access::Read => "read",
        };
        let mut fields = vec![
            ("base".into(), self.base.into()),
            ("head".into(), self.head.into()),
            ("mode".into(), self.mode.name().into()),
            ("rights".into(), rights.into()),
        ];
        if self.status != Status::Open {
            fields.push(("status".into(), self.status.name().into()));
        }
        Map::from_sorted(fields).into()
    }

    fn from_value(value: &Value) -> Option<Self> {
        let mode = text_field(value, "mode")?;
        let access = match text_field(value, "rights")? {
            "write" => Access::Write,
            _ => Access::Read,
        };
        Some(Self {
            base: Id::parse(text_field(value, "base")?)?,
            head: Id::parse(text_field(value, "head")?)?,
            mode: Tracking::ALL.into_iter().find(|it| it.name() == mode)?,
            access,
            status: text_field(value, "status").map_or(Some(Status::Open), Status::named)?,
        })
    }
}

fn text_field<'a>(value: &'a Value, name: &str) -> Option<&'a str> {
    Some(value.as_map()?.field(name)?.as_text()?)
}

impl WorldState {
    pub(super) fn describe(&self, owner: Owner, status: Status) -> Descriptor {
        let systems = self.slots.iter();
        Descriptor {
            id: self.id,
            parent: self.parent,
            owner,
            name: None,
            purpose: self.purpose.clone(),
            status,
            systems: systems
                .map(|(system, slot)| SystemDescriptor::new(self, system, slot))
                .collect(),
        }
    }
}

impl Descriptor {
    /// The id that Runs and receipts show too.
    pub fn id(&self) -> String {
        self.id.to_string()
    }

    /// The id of the world that it was forked from.
    pub fn parent(&self) -> Option<String> {
        self.parent.map(|id| id.to_string())
    }

    /// Its name, if it is durable.
    pub fn name(&self) -> Option<&str> {
        self.name.as_deref()
    }

    /// The tag that it was forked with.
    pub fn purpose(&self) -> &str {
        &self.purpose
    }

    /// Whether it is open, or how it was settled.
    pub fn status(&self) -> Status {
        self.status
    }

    /// Its systems, the built-in ones first.
    pub fn systems(&self) -> &[SystemDescriptor] {
        &self.systems
    }

    /// Whether `system` is settled with `status`, alone or with its world.
    pub(super) fn has_settled(&self, system: &str, status: Status) -> bool {
        let found = self.systems.iter().find(|it| it.name() == system);
        found.is_some_and(|found| match found.status() {
            Status::Open => self.status == status,
            own => own == status,
        })
    }

    /// Reads the map that a home keeps of a settled world, which the host owned.
    pub(crate) fn from_value(value: &Value) -> Option<Self> {
        let systems = value.as_map()?.field("systems")?.as_map()?.iter();
        let system = |(name, about): (&Text, &Value)| {
            Some(SystemDescriptor {
                name: name.clone(),
                state: SystemStanding::from_value(about)?,
            })
        };
        Some(Self {
            id: Id::parse(text_field(value, "id")?)?,
            parent: text_field(value, "parent").and_then(Id::parse),
            owner: Owner::Host,
            name: text_field(value, "name").map(Text::from),
            purpose: text_field(value, "purpose")?.into(),
            status: Status::named(text_field(value, "status")?)?,
            systems: systems.map(system).collect::<Option<_>>()?,
        })
    }

    fn systems_as_value(&self) -> Value {
        let mut described = Vec::<(Text, Value)>::with_capacity(self.systems.len());
        let mut previous = None;
        for system in self.systems.iter() {
            // Systems that were never written look alike, and can share one map.
            let about = match described.last().filter(|_| previous == Some(system.state)) {
                Some((_, alike)) => alike.clone(),
                None => system.state.to_value(),
            };
            previous = Some(system.state);
            described.push((system.name.clone(), about));
        }
        described.sort_unstable_by(|a, b| a.0.cmp(&b.0));
        Map::from_sorted(described).into()
    }
}

/// The map that scripts see: `#{id, name, owner, parent, purpose, status, systems}`.
impl From<Descriptor> for Value {
    fn from(descriptor: Descriptor) -> Self {
        let owner = match descriptor.owner {
            Owner::Host => "host".into(),
            Owner::World(id) => id.into(),
            Owner::Scope => descriptor.parent.into(),
        };
        let systems = descriptor.systems_as_value();
        let mut fields = Vec::with_capacity(7);
        fields.push(("id".into(), descriptor.id.into()));
        if let Some(name) = descriptor.name {
            fields.push(("name".into(), name.into()));
        }
        fields.extend([
            ("owner".into(), owner),
            ("parent".into(), descriptor.parent.into()),
            ("purpose".into(), descriptor.purpose.into()),
            ("status".into(), descriptor.status.name().into()),
            ("systems".into(), systems),
        ]);
        Map::from_sorted(fields).into()
    }
}

impl From<Descriptor> for Data {
    fn from(descriptor: Descriptor) -> Self {
        Self(descriptor.into())
    }
}

impl std::fmt::Debug for Descriptor {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        Data::from(self.clone()).fmt(f)
    }
}
