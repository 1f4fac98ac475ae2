//! The state of one world, as a value.

use std::any::Any;
use std::sync::Arc;

use super::node::Claim;
use super::{Access, CommitPoint, Hosted, Id, Node, Owner, Policy, ReadLog, Root, Slot, Slots};
use super::{Snapshot, State, Status, Stream, Wallet};
use crate::error::{Code, Error, Result};
use crate::interp::Interpreter;
use crate::memory::Charge;
use crate::value::{Map, Table, Text, Value};

#[derive(Clone)]
pub struct World {
    pub id: Id,
    pub parent: Option<Id>,
    /// The first of the copies that this is one of. They accept one another's snapshots.
    pub lineage: Id,
    pub purpose: Text,
    pub root: Arc<Root>,
    pub slots: Slots,
    pub policy: Arc<Policy>,
    pub stream: Stream,
    pub interpreter: Arc<Interpreter>,
    pub wallet: Wallet,
    /// Set while a search asks a question that must have no effect.
    pub read_only: bool,
    /// Whether this is a particle or a search's world, or descends from one.
    pub simulated: bool,
    /// Whether this is a path of an exact inference, or a script's fork of one. A random draw would spoil that.
    pub enumerated: bool,
    /// The version that the next write gets.
    pub(super) next_version: u64,
    /// Only a checkout has it, and a leased world once it needs one.
    pub(super) node: Option<Arc<Node>>,
    /// How many forks the node had made at the last commit point.
    pub(super) committed_forks: u64,
    /// The last one of the evaluation that is under way.
    pub(super) last_commit_point: Option<CommitPoint>,
    /// How many merges have been commit points. Going back past one would lose the child's work.
    pub merges: u64,
    /// Where reads are noted. Only the checkout of a fork has it, and the worlds of that one's scopes.
    pub(super) read_log: Option<Arc<ReadLog>>,
    _charge: Charge,
}

impl World {
    /// A world with no parent, no systems and no money.
    pub fn bare(
        id: Id,
        root: Arc<Root>,
        policy: Arc<Policy>,
        stream: Stream,
        interpreter: Arc<Interpreter>,
    ) -> Self {
        Self {
            id,
            parent: None,
            lineage: id,
            purpose: Root::MAIN.into(),
            root,
            slots: Slots::default(),
            policy,
            stream,
            interpreter,
            wallet: Wallet { id, anchor: id },
            read_only: false,
            simulated: false,
            enumerated: false,
            next_version: Id::fresh().0 << 8,
            node: None,
            committed_forks: 0,
            last_commit_point: None,
            merges: 0,
            read_log: None,
            _charge: Charge::new(
                size_of::<Self>() + 96 + super::systems::COUNT * size_of::<Slot>(),
            ),
        }
    }

    /// Gives a root world a new state of each system that it lacks.
    pub fn open_systems(&mut self) -> Result<()> {
        self.slots.0.resize(self.root.catalog.len(), None);
        for (system, slot) in self
            .slots
            .0
            .iter_mut()
            .enumerate()
            .filter(|(_, slot)| slot.is_none())
        {
            let state = self.root.catalog.driver(system).open()?;
            *slot = Some(Slot::new(state.clone(), state, self.id.0, Access::Write));
        }
        Ok(())
    }

    /// Puts a new root, or a durable world that was stored, into the tree.
    pub fn plant(self, name: &Text, parent: Option<&Arc<Node>>) -> Result<Arc<Node>> {
        let (root, hosted) = (
            self.root.clone(),
            Some(Hosted::new(Some(name.clone()), parent.cloned())),
        );
        let node = match parent {
            Some(parent) => self.adopted_by(parent, Owner::Host, hosted)?,
            None => Node::new(self, 0, Owner::Host, hosted),
        };
        root.set_name(name, Some(node.clone()));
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

    /// This world as the owner of its children.
    pub fn actor(&self) -> Owner {
        Owner::World(self.id)
    }

    pub fn require_no_children(&self, action: &str) -> Result<()> {
        self.node
            .as_ref()
            .map_or(Ok(()), |node| node.require_no_children(action))
    }

    pub(super) fn describe(&self, owner: Owner, status: Status) -> Value {
        let owner = match owner {
            Owner::Host => "host".into(),
            Owner::World(id) => id.into(),
            Owner::Scope => self.parent.into(),
        };
        let fields = vec![
            ("id".into(), self.id.into()),
            ("owner".into(), owner),
            ("parent".into(), self.parent.into()),
            ("purpose".into(), self.purpose.clone().into()),
            ("status".into(), status.name().into()),
            ("systems".into(), self.slots.describe(&self.root.catalog)),
        ];
        Map::from_sorted(fields).into()
    }

    /// The descriptor of any world, which for this one shows the writes that are not yet committed.
    pub fn describe_other(&self, node: &Node) -> Value {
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
        let name = self.root.catalog.name(system);
        if let Some(slot) = self.slots.get(system) {
            return Error::new(
                Code::AlreadySettled,
                format!("this world's `{name}` is already {}", slot.status.name()),
            )
            .with_hint("merge or discard the rest of the world, and fork a new one");
        }
        Error::new(Code::NoSystem, format!("this world has no `{name}`")).with_hint(match self.simulated {
            true => format!("a particle has systems only with `world_policy: \"fork\"`, and `systems` must not leave out {name:?}"),
            false => format!("list {name:?} in `systems` where the world is made"),
        })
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
        let name = self.root.catalog.name(system);
        Error::new(
            Code::NotGranted,
            format!("this world may only read `{name}`"),
        )
        .with_hint(match self.read_only {
            true => "in a search, only `transition` may write",
            false => "change `rights` where the world is made, or write in its parent",
        })
    }

    /// The state of a system, in order to change it.
    #[inline]
    pub fn state_mut(&mut self, system: usize) -> Result<&mut State> {
        self.require_writable(system)?;
        self.next_version = self.next_version.wrapping_add(1);
        let slot = self
            .slots
            .get_mut(system)
            .ok_or_else(|| Error::runtime("the system is gone"))?;
        slot.versions.0 = self.next_version;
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
    }

    /// A snapshot of each system that can be forked.
    pub fn snapshots(&self) -> Result<Value> {
        let catalog = &self.root.catalog;
        let snapshot = |(system, slot): (usize, &Slot)| {
            let state = catalog.driver(system).snapshot(&slot.head)?;
            Ok((
                catalog.name(system).clone(),
                Snapshot::new(self.lineage, system, state, slot.versions.0).into(),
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
