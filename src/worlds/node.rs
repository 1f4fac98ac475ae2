//! A world's place in the fork tree: who owns it, its children, and its committed state.

use std::collections::BTreeMap;
use std::sync::Arc;

use parking_lot::{Mutex, MutexGuard};
use serde::{Deserialize, Serialize};

use super::{
    Descriptor, Entry, EntryState, Id, ReadLog, ReadSet, RunRecord, SystemDescriptor, WorldState,
    systems,
};
use crate::error::{Code, Error, Remedy, Result};
use crate::interp::Machine;
use crate::limits::CancelToken;
use crate::memory::Charge;
use crate::value::{Handle, Text, Value};

/// Whether a world is open, or how it was settled.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Status {
    /// It can be used.
    Open,
    /// Its changes went into its parent.
    Merged,
    /// Its changes were dropped.
    Discarded,
}

impl Status {
    pub(super) fn named(name: &str) -> Option<Self> {
        let all = [Self::Open, Self::Merged, Self::Discarded];
        all.into_iter().find(|status| status.name() == name)
    }

    /// The word that scripts see.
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
    /// The computation of a Run, which rests in its world's own interpreter.
    pub fn of_run(machine: Machine) -> Self {
        Self {
            machine,
            stubs: Vec::new(),
            is_own: true,
        }
    }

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
    pub world: WorldState,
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
    Settled(Descriptor),
}

pub(super) struct Inner {
    pub owner: Owner,
    pub hosted: Option<Arc<Hosted>>,
    pub life: Life,
    /// The Run that the world was forked for.
    pub run: Option<Box<RunRecord>>,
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
            Life::Settled(Descriptor { status, .. }) => Err(Error::new(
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

    pub fn describe(&self, world: &WorldState, status: Status) -> Descriptor {
        Descriptor {
            name: self.name().cloned(),
            ..world.describe(self.owner, status)
        }
    }

    pub fn descriptor(&self) -> Descriptor {
        match &self.life {
            Life::Open(open) => self.describe(&open.world, Status::Open),
            Life::Settled(descriptor) => descriptor.clone(),
        }
    }

    pub fn name(&self) -> Option<&Text> {
        self.hosted.as_ref()?.name.as_ref()
    }
}

impl Node {
    pub(super) fn new(
        world: WorldState,
        number: u64,
        owner: Owner,
        hosted: Option<Arc<Hosted>>,
    ) -> Arc<Self> {
        let id = world.id;
        let parent = world.parent;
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
                run: None,
            },
        )
    }

    fn with_life(id: Id, parent: Option<Id>, number: u64, inner: Inner) -> Arc<Self> {
        Arc::new(Self {
            id,
            parent,
            number,
            inner: Mutex::new(inner),
            _charge: Charge::new(
                size_of::<Self>() + systems::COUNT * size_of::<SystemDescriptor>() + 48,
            ),
        })
    }

    /// A named world that was settled in another process.
    pub fn settled(descriptor: Descriptor) -> Arc<Self> {
        let inner = Inner {
            owner: descriptor.owner,
            hosted: descriptor
                .name
                .clone()
                .map(|name| Hosted::new(Some(name), None)),
            life: Life::Settled(descriptor.clone()),
            run: None,
        };
        Self::with_life(descriptor.id, descriptor.parent, 0, inner)
    }

    /// A world without a name, which ended with its process. A stored variable may still hold its id.
    pub fn lost(id: Id, parent: Option<Id>) -> Arc<Self> {
        Self::settled(Descriptor {
            id,
            parent,
            owner: parent.map_or(Owner::Host, Owner::World),
            name: None,
            purpose: "experiment".into(),
            status: Status::Discarded,
            systems: Arc::new([]),
        })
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
        match &self.lock().life {
            Life::Open(_) => Status::Open,
            Life::Settled(descriptor) => descriptor.status,
        }
    }

    /// The record of the Run that this world was forked for.
    pub fn run(&self) -> Option<RunRecord> {
        self.lock().run.as_deref().cloned()
    }

    /// The record reaches the journal with the world's next commit.
    pub fn set_run(&self, run: Option<RunRecord>) {
        self.lock().run = run.map(Box::new);
    }

    pub fn describe(&self) -> Descriptor {
        self.lock().descriptor()
    }

    /// A copy of the state that was last committed.
    pub fn committed(&self, actor: Owner) -> Result<WorldState> {
        self.as_owner(actor, |open| Ok(open.world.clone()))
    }

    /// The checks that this world was proposed with.
    pub fn proposed_checks(&self) -> Vec<Text> {
        let Life::Open(open) = &self.lock().life else {
            return Vec::new();
        };
        let checks = open.world.held_proposal().into_iter();
        let checks = checks.flat_map(|proposal| &proposal.checks);
        checks.map(|check| check.as_str().into()).collect()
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
        if let Life::Open(open) = &mut self.lock().life {
            open.paused = None;
        }
    }

    /// Whether this is the world of a Run that has not ended.
    pub fn is_running(&self) -> bool {
        let inner = self.lock();
        matches!(inner.life, Life::Open(_))
            && inner.run.as_ref().is_some_and(|run| !run.has_succeeded())
    }

    /// The open children that scripts own, oldest first.
    pub fn children(&self) -> Vec<Arc<Self>> {
        self.children_where(|claim| !claim.is_hosted)
    }

    /// The open children that the host owns, oldest first.
    pub fn hosted_children(&self) -> Vec<Arc<Self>> {
        self.children_where(|claim| claim.is_hosted)
    }

    fn children_where(&self, is_wanted: impl Fn(&Claim) -> bool) -> Vec<Arc<Self>> {
        let Life::Open(open) = &self.lock().life else {
            return Vec::new();
        };
        let claims = open.children.values().filter(|claim| is_wanted(claim));
        claims.map(|claim| claim.node.clone()).collect()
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
            Life::Settled(descriptor) => EntryState::Settled(descriptor.clone()),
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
            run: inner.run.as_deref().cloned(),
            reads,
            state,
        })
    }
}
