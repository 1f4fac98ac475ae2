//! The state of one world, as a value.

use std::any::Any;
use std::collections::BTreeMap;
use std::sync::Arc;

use super::node::Claim;
use super::{Access, CommitPoint, Hosted, Id, Node, Owner, Policy, ReadLog, Slot, Slots, Tree};
use super::{Authors, HeldProposal};
use super::{Descriptor, Narrowing, Snapshot, Stamp, State, Status, Stream, Wallet, systems};
use crate::error::{Code, Error, Result};
use crate::interp::Interpreter;
use crate::knowledge::Indexes;
use crate::memory::Charge;
use crate::value::{Map, Table, Text, Value};

#[derive(Clone)]
pub struct WorldState {
    pub(super) id: Id,
    pub(super) parent: Option<Id>,
    /// The first of the copies that this is one of. They accept one another's snapshots.
    pub(super) lineage: Id,
    /// The [`Self::outermost_fork`] of its parent.
    pub(super) enclosing_fork: Option<Id>,
    pub(super) purpose: Text,
    pub(super) tree: Arc<Tree>,
    pub(super) slots: Slots,
    pub(super) policy: Arc<Policy>,
    pub(super) stream: Stream,
    pub(super) interpreter: Arc<Interpreter>,
    pub(super) wallet: Wallet,
    /// Who made the last change, or is making one in this checkout.
    pub(super) stamp: Stamp,
    pub(super) authors: Authors,
    /// Whether a write under this stamp need not look at `authors`.
    pub(super) is_actor_credited: bool,
    pub(super) proposal: Option<Arc<HeldProposal>>,
    /// Set while a search asks a question that must have no effect.
    pub(super) read_only: bool,
    /// Whether this is a particle or a search's world, or descends from one.
    pub(super) simulated: bool,
    /// Whether this is a path of an exact inference, or a script's fork of one. A random draw would spoil that.
    pub(super) enumerated: bool,
    /// The version that the next write gets.
    pub(super) next_version: u64,
    /// Only a checkout has it, and a leased world once it needs one.
    pub(super) node: Option<Arc<Node>>,
    /// How many forks the node had made at the last commit point.
    pub(super) committed_forks: u64,
    /// The last one of the evaluation that is under way.
    pub(super) last_commit_point: Option<CommitPoint>,
    /// How many merges have been commit points. Going back past one would lose the child's work.
    pub(super) merges: u64,
    /// How many times it has passed from one host to another.
    pub(super) handovers: u64,
    /// Where reads are noted. Only the checkout of a fork has it, and the worlds of that one's scopes.
    pub(super) read_log: Option<Arc<ReadLog>>,
    /// Set while it is in a parcel.
    pub(super) escrow: Option<Arc<super::Escrow>>,
    /// Those that this world or an ancestor has used. They may lag behind its systems.
    pub(super) indexes: Indexes,
    _charge: Charge,
}

/// Which world one is, and where in the tree.
pub(super) struct Identity {
    pub id: Id,
    pub parent: Option<Id>,
    pub lineage: Id,
    pub purpose: Text,
}

/// All that a world may use. It is given once, and never widens.
pub(super) struct Authority {
    pub policy: Arc<Policy>,
    pub slots: Slots,
    pub wallet: Wallet,
}

/// What a home knows of a world before it reads the world's systems.
pub struct Kept<'a> {
    pub id: Id,
    pub lineage: Id,
    pub purpose: &'a Text,
    pub narrowing: &'a Narrowing,
    pub stream: Stream,
}

impl WorldState {
    /// The only constructor.
    pub(super) fn new(
        tree: Arc<Tree>,
        identity: Identity,
        authority: Authority,
        stream: Stream,
        interpreter: Arc<Interpreter>,
    ) -> Self {
        Self {
            id: identity.id,
            parent: identity.parent,
            lineage: identity.lineage,
            enclosing_fork: None,
            purpose: identity.purpose,
            tree,
            slots: authority.slots,
            policy: authority.policy,
            wallet: authority.wallet,
            stream,
            interpreter,
            stamp: Stamp::default(),
            authors: Authors::default(),
            is_actor_credited: false,
            proposal: None,
            read_only: false,
            simulated: false,
            enumerated: false,
            next_version: Id::fresh().0 << 8,
            node: None,
            committed_forks: 0,
            last_commit_point: None,
            merges: 0,
            handovers: 0,
            read_log: None,
            escrow: None,
            indexes: Indexes::default(),
            _charge: Charge::new(size_of::<Self>() + 96 + systems::COUNT * size_of::<Slot>()),
        }
    }

    /// Puts a new root world into `tree`.
    pub fn plant_root(tree: &Arc<Tree>, policy: &Arc<Policy>, seed: u64) -> Result<Arc<Node>> {
        let id = Id::fresh();
        let kept = Kept {
            id,
            lineage: id,
            purpose: &Tree::MAIN.into(),
            narrowing: &policy.narrowing,
            stream: Stream::seeded(seed),
        };
        let mut world = Self::empty(tree, policy, None, kept);
        world.open_systems()?;
        world.plant(&Tree::MAIN.into(), None)
    }

    /// Puts a stored world back into `tree`, without its systems yet. `policy` is the root world's.
    pub fn plant_kept(
        tree: &Arc<Tree>,
        policy: &Arc<Policy>,
        name: &Text,
        parent: Option<&Arc<Node>>,
        kept: Kept,
    ) -> Result<Arc<Node>> {
        let inherited = match parent {
            Some(parent) => parent.committed(Owner::Host)?.policy,
            None => policy.clone(),
        };
        Self::empty(tree, &inherited, parent.map(|node| node.id), kept).plant(name, parent)
    }

    fn empty(tree: &Arc<Tree>, inherited: &Arc<Policy>, parent: Option<Id>, kept: Kept) -> Self {
        let mut policy = inherited.clone();
        if policy.narrowing != *kept.narrowing {
            let stubs = BTreeMap::new();
            policy = Arc::new(policy.narrowed(kept.narrowing, &stubs, &policy.memory_pool));
        }
        let id = kept.id;
        let identity = Identity {
            id,
            parent,
            lineage: kept.lineage,
            purpose: kept.purpose.clone(),
        };
        let authority = Authority {
            policy,
            slots: Slots::default(),
            wallet: Wallet::of_durable(id),
        };
        Self::new(
            tree.clone(),
            identity,
            authority,
            kept.stream,
            Arc::default(),
        )
    }

    pub fn id(&self) -> Id {
        self.id
    }

    pub fn parent(&self) -> Option<Id> {
        self.parent
    }

    pub fn lineage(&self) -> Id {
        self.lineage
    }

    pub fn purpose(&self) -> &Text {
        &self.purpose
    }

    #[inline]
    pub fn tree(&self) -> &Arc<Tree> {
        &self.tree
    }

    #[inline]
    pub fn policy(&self) -> &Arc<Policy> {
        &self.policy
    }

    pub fn wallet(&self) -> Wallet {
        self.wallet
    }

    pub fn slots(&self) -> &Slots {
        &self.slots
    }

    /// Gives a system back a slot that it had: one that a home or a checkpoint has kept.
    pub fn restore_slot(&mut self, system: usize, slot: Slot) {
        self.slots.0.resize(self.tree.catalog.len(), None);
        self.slots.0[system] = Some(slot);
    }

    /// Takes the systems out of a world that is being rolled back, so that they can be freed elsewhere.
    pub fn take_slots(&mut self) -> Slots {
        std::mem::take(&mut self.slots)
    }

    pub fn interpreter(&self) -> &Arc<Interpreter> {
        &self.interpreter
    }

    pub fn interpreter_mut(&mut self) -> &mut Interpreter {
        Arc::make_mut(&mut self.interpreter)
    }

    pub fn set_interpreter(&mut self, interpreter: Arc<Interpreter>) {
        self.interpreter = interpreter;
    }

    pub fn stream(&self) -> &Stream {
        &self.stream
    }

    #[inline]
    pub fn stream_mut(&mut self) -> &mut Stream {
        &mut self.stream
    }

    pub fn is_simulated(&self) -> bool {
        self.simulated
    }

    #[inline]
    pub fn is_enumerated(&self) -> bool {
        self.enumerated
    }

    pub fn mark_enumerated(&mut self) {
        self.enumerated = true;
    }

    /// Forbids all writes, or again allows those that the world has the right to.
    pub fn limit_access(&mut self, access: Access) {
        self.read_only = access == Access::Read;
    }

    pub fn merges(&self) -> u64 {
        self.merges
    }

    /// Whether a commit must reach the home. A Run has only its savepoints there.
    pub fn is_durable(&self) -> bool {
        let is_kept = |node: &Arc<Node>| node.name().is_some() && !node.is_running();
        self.tree.journal.is_some() && self.node.as_ref().is_some_and(is_kept)
    }

    /// Gives a root world a new state of each system that it lacks.
    pub fn open_systems(&mut self) -> Result<()> {
        self.slots.0.resize(self.tree.catalog.len(), None);
        for (system, slot) in self.slots.0.iter_mut().enumerate() {
            if slot.is_none() {
                let state = self.tree.catalog.driver(system).open()?;
                *slot = Some(Slot::new(state, self.id.0, Access::Write));
            }
        }
        Ok(())
    }

    /// Gives a stored fork, empty, the built-in systems from `first_unknown` on, which did not exist
    /// when it was stored. One that was denied a system gets none, and no right is wider than `parent`'s.
    pub fn open_added_systems(&mut self, first_unknown: usize, parent: &Slots) {
        let mut known = (0..first_unknown).map(|system| self.slots.get(system));
        if known.clone().any(|slot| slot.is_none()) {
            return;
        }
        let may_write = known.any(|slot| slot.is_some_and(|slot| slot.access == Access::Write));
        for system in first_unknown..systems::COUNT {
            if let (None, Some(theirs)) = (self.slots.get(system), parent.get(system)) {
                let access = if may_write {
                    theirs.access
                } else {
                    Access::Read
                };
                let empty = State::Table(Table::default());
                self.restore_slot(system, Slot::new(empty, self.id.0, access));
            }
        }
    }

    fn plant(self, name: &Text, parent: Option<&Arc<Node>>) -> Result<Arc<Node>> {
        let tree = self.tree.clone();
        let hosted = Some(Hosted::new(Some(name.clone()), parent.cloned()));
        let node = match parent {
            Some(parent) => self.adopted_by(parent, Owner::Host, hosted)?,
            None => Node::new(self, 0, Owner::Host, hosted),
        };
        tree.set_name(name, Some(node.clone()));
        Ok(node)
    }

    pub(super) fn adopted_by(
        self,
        parent: &Node,
        owner: Owner,
        hosted: Option<Arc<Hosted>>,
    ) -> Result<Arc<Node>> {
        let mut inner = parent.lock();
        let open = inner.open()?;
        let node = Node::new(self, open.forks, owner, hosted);
        open.children.insert(
            open.forks,
            Claim {
                node: node.clone(),
                is_hosted: owner == Owner::Host,
            },
        );
        open.forks += 1;
        Ok(node)
    }

    /// This world's place in the tree. Most particles never need one.
    pub fn node(&mut self) -> &Arc<Node> {
        let node = self
            .node
            .take()
            .unwrap_or_else(|| Node::new(self.clone(), 0, Owner::Scope, None));
        self.node.insert(node)
    }

    /// Like [`Self::node`], if this is a checkout or has needed one.
    pub fn place(&self) -> Option<&Node> {
        self.node.as_deref()
    }

    /// This world as the owner of its children.
    pub fn actor(&self) -> Owner {
        Owner::World(self.id)
    }

    pub fn require_no_children(&self, action: &str) -> Result<()> {
        match &self.node {
            Some(node) => node.require_no_children(action),
            None => Ok(()),
        }
    }

    /// The descriptor of any world, which for this one shows the writes that are not yet committed.
    pub fn describe_other(&self, node: &Node) -> Descriptor {
        if node.id == self.id {
            node.lock().describe(self, Status::Open)
        } else {
            node.describe()
        }
    }

    #[inline]
    pub fn slot(&self, system: usize) -> Result<&Slot> {
        self.slots
            .get(system)
            .filter(|slot| slot.status == Status::Open)
            .ok_or_else(|| self.no_system(system))
    }

    #[cold]
    fn no_system(&self, system: usize) -> Error {
        let name = self.tree.catalog.name(system);
        if let Some(slot) = self.slots.get(system) {
            return Error::new(
                Code::AlreadySettled,
                format!("this world's `{name}` is already {}", slot.status.name()),
            )
            .with_hint("merge or discard the rest of the world, and fork a new one");
        }
        let hint = if self.simulated {
            format!(
                "a particle has systems only with `world_policy: \"fork\"`, and `systems` must not leave out {name:?}"
            )
        } else {
            format!("list {name:?} in `systems` where the world is made")
        };
        Error::new(Code::NoSystem, format!("this world has no `{name}`")).with_hint(hint)
    }

    #[inline(always)]
    pub fn require_writable(&self, system: usize) -> Result<()> {
        let is_writable = self.slot(system)?.access == Access::Write && !self.read_only;
        if is_writable {
            Ok(())
        } else {
            Err(self.not_writable(system))
        }
    }

    #[cold]
    fn not_writable(&self, system: usize) -> Error {
        let name = self.tree.catalog.name(system);
        Error::new(
            Code::NotGranted,
            format!("this world may only read `{name}`"),
        )
        .with_hint(if self.read_only {
            "in a search, only `transition` may write"
        } else {
            "change `rights` where the world is made, or write in its parent"
        })
    }

    /// The state of a system, in order to change it.
    #[inline]
    pub fn state_mut(&mut self, system: usize) -> Result<&mut State> {
        self.require_writable(system)?;
        self.credit_actor();
        self.next_version = self.next_version.wrapping_add(1);
        let slot = self
            .slots
            .get_mut(system)
            .ok_or_else(|| Error::runtime("the system is gone"))?;
        slot.versions.head = self.next_version;
        Ok(&mut slot.head)
    }

    /// A built-in system.
    #[inline]
    pub fn table(&self, system: usize) -> Result<&Table> {
        self.slot(system)?.head.get()
    }

    #[inline]
    pub fn table_mut(&mut self, system: usize) -> Result<&mut Table> {
        match self.state_mut(system)? {
            State::Table(table) => Ok(table),
            State::Other(_) => Err(Error::runtime("the system is not a built-in one")),
        }
    }

    /// Changes a copy of an embedder's state, and keeps it if that succeeds.
    pub fn change_state<S: Any + Clone + Send + Sync, T>(
        &mut self,
        system: usize,
        change: impl FnOnce(&mut S) -> Result<T>,
    ) -> Result<T> {
        self.require_writable(system)?;
        let mut state = self.slot(system)?.head.get::<S>()?.clone();
        let result = change(&mut state)?;
        *self.state_mut(system)? = State::new(state);
        Ok(result)
    }

    /// Takes over the writes that were made in a clone of this world.
    pub fn take_systems_of(&mut self, clone: &Self) {
        self.slots.copy_from(&clone.slots);
        self.next_version = clone.next_version;
        self.credit_authors_of(clone);
    }

    /// A snapshot of each system that can be forked.
    pub fn snapshots(&self) -> Result<Value> {
        let catalog = &self.tree.catalog;
        let snapshot = |(system, slot): (usize, &Slot)| {
            let state = catalog.driver(system).snapshot(&slot.head)?;
            Ok((
                catalog.name(system).clone(),
                Snapshot::new(self.lineage, system, state, slot.versions.head).into(),
            ))
        };
        let forkable = self
            .slots
            .open()
            .filter(|(system, _)| !catalog.is_shared(*system));
        forkable
            .map(snapshot)
            .collect::<Result<Map>>()
            .map(Value::Map)
    }
}
