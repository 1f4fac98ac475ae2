//! A world's place in the fork tree: who owns it, its children, and its committed state.

use std::collections::BTreeMap;
use std::sync::Arc;

use parking_lot::{Mutex, MutexGuard};
use serde::{Deserialize, Serialize};

use super::{Entry, EntryState, Id, ReadLog, ReadSet, World};
use crate::error::{Code, Error, Remedy, Result};
use crate::interp::Machine;
use crate::limits::CancelToken;
use crate::memory::Charge;
use crate::value::{Handle, Text, Value, fields};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Status {
    Open,
    Merged,
    Discarded,
}

impl Status {
    pub fn name(self) -> &'static str {
        match self {
            Self::Open => "open",
            Self::Merged => "merged",
            Self::Discarded => "discarded",
        }
    }
}

/// Who may use and settle a world.
#[derive(Clone, Copy, PartialEq)]
pub enum Owner {
    Host,
    World(Id),
    /// A world scope, which gives no ids out.
    Scope,
}

/// The right to settle a fork. Its parent's node holds it until a settlement uses it up.
pub(super) struct Claim {
    pub node: Arc<Node>,
    pub is_hosted: bool,
}

/// A computation that rests at a savepoint.
#[derive(Clone)]
pub struct Paused {
    pub machine: Machine,
    /// The machines of the stubs that it is waiting for.
    pub stubs: Vec<Machine>,
    /// Whether `machine` runs in the world's own interpreter.
    pub is_own: bool,
}

impl Paused {
    /// What a copy takes.
    pub fn bytes(&self) -> usize {
        self.stubs
            .iter()
            .chain([&self.machine])
            .map(Machine::bytes)
            .sum()
    }
}

/// What only a world that the host owns has.
pub struct Hosted {
    /// A world with a name is durable.
    pub name: Option<Text>,
    pub parent: Option<Arc<Node>>,
    /// Evaluations and settlements take turns, an ancestor's turn first.
    pub turn: Arc<async_lock::Mutex<()>>,
    pub discarding: Mutex<CancelToken>,
}

impl Hosted {
    pub fn new(name: Option<Text>, parent: Option<Arc<Node>>) -> Arc<Self> {
        Arc::new(Self {
            name,
            parent,
            turn: Arc::default(),
            discarding: Mutex::default(),
        })
    }
}

pub(super) struct Open {
    pub world: World,
    /// By the number of each fork, so the newest is last.
    pub children: BTreeMap<u64, Claim>,
    pub forks: u64,
    pub paused: Option<Box<Paused>>,
    /// The first of the copies that this is one of.
    pub family: Option<Id>,
    /// What it has read since its basis. It lies outside `world`, since descendants add to it at any time.
    pub reads: ReadSet,
}

pub(super) enum Life {
    Open(Box<Open>),
    Settled(Status, Value),
}

pub(super) struct Inner {
    pub owner: Owner,
    pub hosted: Option<Arc<Hosted>>,
    pub life: Life,
    /// Data that the host keeps with the world, such as the state of its Run.
    pub note: Value,
}

pub struct Node {
    pub id: Id,
    pub parent: Option<Id>,
    /// Its key among its parent's children.
    pub(super) number: u64,
    inner: Mutex<Inner>,
    _charge: Charge,
}

impl Inner {
    pub fn open(&mut self) -> Result<&mut Open> {
        match &mut self.life {
            Life::Open(open) => Ok(open),
            Life::Settled(status, _) => Err(Error::new(
                Code::AlreadySettled,
                format!("the world is already {}", status.name()),
            )
            .with_hint("a settled world only describes itself: fork a new one")),
        }
    }

    pub fn require_owner(&self, actor: Owner) -> Result<()> {
        if self.owner == actor {
            return Ok(());
        }
        Err(
            Error::new(Code::NotOwner, "this world does not own that one").with_hint(
                match self.owner {
                    Owner::World(_) => {
                        "only the world that forked it may use it: make the call there"
                    }
                    Owner::Host => "the host owns it, and only the host can settle it",
                    Owner::Scope => "inference and search settle their own worlds",
                },
            ),
        )
    }

    pub fn describe(&self, world: &World, status: Status) -> Value {
        let mut descriptor = world.describe(self.owner, status);
        if let (Value::Map(map), Some(name)) = (&mut descriptor, self.name()) {
            map.insert("name".into(), name.clone().into());
        }
        descriptor
    }

    pub fn name(&self) -> Option<&Text> {
        self.hosted.as_ref()?.name.as_ref()
    }
}

impl Node {
    pub(super) fn new(
        world: World,
        number: u64,
        owner: Owner,
        hosted: Option<Arc<Hosted>>,
    ) -> Arc<Self> {
        let (id, parent) = (world.id, world.parent);
        let open = Open {
            world,
            children: BTreeMap::new(),
            forks: 0,
            paused: None,
            family: None,
            reads: ReadSet::default(),
        };
        Self::with_life(
            id,
            parent,
            number,
            Inner {
                owner,
                hosted,
                life: Life::Open(Box::new(open)),
                note: Value::Unit,
            },
        )
    }

    fn with_life(id: Id, parent: Option<Id>, number: u64, inner: Inner) -> Arc<Self> {
        Arc::new(Self {
            id,
            parent,
            number,
            inner: Mutex::new(inner),
            _charge: Charge::new(size_of::<Self>() + 48),
        })
    }

    /// A world that ended in another process. Only one that the host owned has its `descriptor`.
    pub fn ended(
        id: Id,
        parent: Option<Id>,
        name: Option<Text>,
        settled: Option<(Status, Value)>,
    ) -> Arc<Self> {
        let owner = parent
            .filter(|_| name.is_none())
            .map_or(Owner::Host, Owner::World);
        let (status, descriptor) = settled.unwrap_or_else(|| {
            let descriptor = fields! {
                "id" => id, "parent" => parent, "purpose" => "experiment", "owner" => parent,
                "status" => Status::Discarded.name(), "systems" => fields! {},
            };
            (Status::Discarded, descriptor)
        });
        let hosted = name.map(|name| Hosted::new(Some(name), None));
        Self::with_life(
            id,
            parent,
            0,
            Inner {
                owner,
                hosted,
                life: Life::Settled(status, descriptor),
                note: Value::Unit,
            },
        )
    }

    pub(super) fn lock(&self) -> MutexGuard<'_, Inner> {
        self.inner.lock()
    }

    /// Works on the open world, for its owner.
    pub(super) fn as_owner<T>(
        &self,
        actor: Owner,
        work: impl FnOnce(&mut Open) -> Result<T>,
    ) -> Result<T> {
        let mut inner = self.lock();
        inner.require_owner(actor)?;
        work(inner.open()?)
    }

    /// The opaque id that scripts hold.
    pub fn handle(self: &Arc<Self>) -> Value {
        Handle::new(Handle::WORLD, self.id.0, self.clone()).into()
    }

    pub fn of(value: &Value) -> Option<&Arc<Self>> {
        if let Value::Handle(handle) = value {
            handle.object()
        } else {
            None
        }
    }

    pub fn hosted(&self) -> Option<Arc<Hosted>> {
        self.lock().hosted.clone()
    }

    pub fn name(&self) -> Option<Text> {
        self.lock().name().cloned()
    }

    pub fn status(&self) -> Status {
        if let Life::Settled(status, _) = self.lock().life {
            status
        } else {
            Status::Open
        }
    }

    pub fn note(&self) -> Value {
        self.lock().note.clone()
    }

    /// The note reaches the journal with the world's next commit.
    pub fn set_note(&self, note: Value) {
        self.lock().note = note;
    }

    pub fn describe(&self) -> Value {
        let inner = self.lock();
        match &inner.life {
            Life::Open(open) => inner.describe(&open.world, Status::Open),
            Life::Settled(_, descriptor) => descriptor.clone(),
        }
    }

    /// A copy of the state that was last committed.
    pub fn committed(&self, actor: Owner) -> Result<World> {
        self.as_owner(actor, |open| Ok(open.world.clone()))
    }

    /// What this world has read since its basis.
    pub fn reads(&self) -> ReadSet {
        match &self.lock().life {
            Life::Open(open) => open.reads.clone(),
            Life::Settled(..) => ReadSet::default(),
        }
    }

    pub fn add_reads(&self, reads: &ReadSet) {
        if let Life::Open(open) = &mut self.lock().life {
            open.reads.add_growth(&ReadSet::default(), reads);
        }
    }

    pub(super) fn save_reads(&self, log: &ReadLog) {
        let mut inner = self.lock();
        // The log of a scope's world is that of the scope's parent, which saves it.
        if inner.owner != Owner::Scope
            && let Life::Open(open) = &mut inner.life
        {
            log.save_into(&mut open.reads);
        }
    }

    /// The parent of a fork that the host made without a name.
    pub fn parent_if_unnamed(&self) -> Option<Arc<Self>> {
        let hosted = self.hosted().filter(|hosted| hosted.name.is_none())?;
        hosted.parent.clone()
    }

    pub fn is_paused(&self) -> bool {
        self.lock().open().is_ok_and(|open| open.paused.is_some())
    }

    /// What a copy of the paused computation takes.
    pub fn paused_bytes(&self) -> usize {
        self.lock()
            .open()
            .map_or(0, |open| open.paused.as_deref().map_or(0, Paused::bytes))
    }

    /// A copy of the paused computation.
    pub fn paused(&self) -> Option<Box<Paused>> {
        self.lock().open().ok()?.paused.clone()
    }

    pub fn forget_paused(&self) {
        self.lock()
            .open()
            .into_iter()
            .for_each(|open| open.paused = None);
    }

    /// Whether this is the world of a Run that has not ended.
    pub fn is_running(&self) -> bool {
        let inner = self.lock();
        matches!(inner.life, Life::Open(_))
            && inner
                .note
                .as_map()
                .is_some_and(|note| note.field("running").is_some())
    }

    /// The open children that the host owns, or those that scripts do, oldest first.
    pub fn children(&self, hosted: bool) -> Vec<Arc<Self>> {
        let mut inner = self.lock();
        let claims = inner
            .open()
            .into_iter()
            .flat_map(|open| open.children.values());
        claims
            .filter(|claim| claim.is_hosted == hosted)
            .map(|claim| claim.node.clone())
            .collect()
    }

    /// Fails if the world has children that are not settled. `action` is what they prevent.
    pub fn require_no_children(&self, action: &str) -> Result<()> {
        let first = self
            .lock()
            .open()?
            .children
            .values()
            .next()
            .map(|claim| claim.node.clone());
        let Some(first) = first else { return Ok(()) };
        let refuse = |child: &str| {
            let message = format!("a world cannot be {action} while its child {child} is open");
            Error::new(Code::OpenChildren, message)
        };
        Err(match first.name() {
            Some(name) => refuse(&format!("{name:?}"))
                .with_hint(format!("merge, resume or discard {name:?} first"))
                .with_remedy(Remedy::ListWorlds),
            None => refuse(&first.id.to_string())
                .with_hint("merge or discard its children first; `world::children()` lists them"),
        })
    }

    /// What the journal keeps of this world, if it is durable.
    pub fn entry(&self) -> Option<Entry> {
        let inner = self.lock();
        let name = inner.name()?.clone();
        let mut reads = ReadSet::default();
        let state = match &inner.life {
            Life::Settled(status, descriptor) => EntryState::Settled(*status, descriptor.clone()),
            Life::Open(open) => {
                reads = open.reads.clone();
                let savepoint = open.paused.as_ref().map(|paused| paused.machine.clone());
                EntryState::Open(Box::new(open.world.clone()), savepoint.map(Box::new))
            }
        };
        Some(Entry {
            id: self.id,
            parent: self.parent,
            name,
            note: inner.note.clone(),
            reads,
            state,
        })
    }
}
