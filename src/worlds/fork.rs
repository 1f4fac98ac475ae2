//! Forking and copying. This is the only place where a world gets its authority.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use super::{
    Access, Amounts, Hosted, Id, Narrowing, Node, Owner, Policy, Slot, Slots, Snapshot, Status,
};
use super::{Stream, Stub, Wallet, World, systems};
use crate::error::{Code, Error, Remedy, Result};
use crate::interp::Interpreter;
use crate::value::{Text, Value};

/// How a fork differs from its parent. By default it has the same authority, and no money.
#[derive(Clone, Default)]
pub struct ForkOptions {
    pub(crate) purpose: Option<Text>,
    pub(crate) systems: Option<Vec<Text>>,
    pub(crate) rights: Vec<(Text, Access)>,
    pub(crate) following: bool,
    pub(crate) snapshots: Vec<(Text, Snapshot)>,
    pub(crate) narrowing: Narrowing,
    pub(crate) stubs: BTreeMap<Text, Stub>,
    pub(crate) grant: Amounts,
    pub(crate) seed: Option<u64>,
}

fn texts<C: FromIterator<Text>>(names: &[&str]) -> Option<C> {
    Some(names.iter().copied().map(Text::from).collect())
}

impl ForkOptions {
    /// The defaults.
    pub fn new() -> Self {
        Self::default()
    }

    /// Sets the tag in the fork's descriptor.
    #[must_use]
    pub fn purpose(self, purpose: &str) -> Self {
        Self {
            purpose: Some(purpose.into()),
            ..self
        }
    }

    /// Leaves out every system but these.
    #[must_use]
    pub fn systems(self, names: &[&str]) -> Self {
        Self {
            systems: texts(names),
            ..self
        }
    }

    /// Refuses writes to this system.
    #[must_use]
    pub fn read_only(mut self, system: &str) -> Self {
        self.rights.push((system.into(), Access::Read));
        self
    }

    /// Lets convergent systems show the parent's later changes.
    #[must_use]
    pub fn following(self) -> Self {
        Self {
            following: true,
            ..self
        }
    }

    /// Leaves out every namespace of capabilities but these.
    #[must_use]
    pub fn capabilities(mut self, namespaces: &[&str]) -> Self {
        self.narrowing.capabilities = texts(namespaces);
        self
    }

    /// Leaves out every effect class but these.
    #[must_use]
    pub fn effects(mut self, classes: &[&str]) -> Self {
        self.narrowing.effects = texts(classes);
        self
    }

    /// Moves money from the parent's wallet. What is left returns on settlement.
    #[must_use]
    pub fn grant(mut self, resource: &str, amount: i64) -> Self {
        self.grant.insert(resource.into(), amount);
        self
    }

    /// Narrows the fuel of each evaluation.
    #[must_use]
    pub fn max_fuel(mut self, steps: u64) -> Self {
        self.narrowing.fuel = Some(steps);
        self
    }

    /// Narrows the bytes that the fork may keep, beyond what it shares with its parent.
    #[must_use]
    pub fn max_memory(mut self, bytes: usize) -> Self {
        self.narrowing.memory = Some(bytes);
        self
    }

    /// Narrows the time of each evaluation.
    #[must_use]
    pub fn timeout(mut self, time: Duration) -> Self {
        self.narrowing.time = Some(time);
        self
    }

    /// Sets the fork's random stream, which is otherwise derived from its parent's.
    #[must_use]
    pub fn seed(self, seed: u64) -> Self {
        Self {
            seed: Some(seed),
            ..self
        }
    }
}

impl World {
    fn system_to_pass_on(&self, name: &str) -> Result<usize> {
        let catalog = &self.root.catalog;
        let lacks = || {
            Error::new(
                Code::NotGranted,
                format!("this world has no system {name:?} to pass on"),
            )
        };
        let system = catalog
            .find(name)
            .ok_or_else(|| lacks().with_hint(catalog.suggest(name)))?;
        self.slot(system)
            .map(|_| system)
            .map_err(|_| lacks().with_hint("a fork can have only what its parent has"))
    }

    /// The slots of a fork, before any outside system has been asked to fork.
    pub(super) fn slots_for(&self, options: &ForkOptions) -> Result<Slots> {
        let (catalog, mut slots) = (&self.root.catalog, Slots::default());
        let named = |names: &Vec<Text>| {
            names
                .iter()
                .map(|name| self.system_to_pass_on(name))
                .collect::<Result<Vec<_>>>()
        };
        let chosen = options.systems.as_ref().map(named).transpose()?;
        for (system, own) in self
            .slots
            .open()
            .filter(|(system, _)| chosen.as_ref().is_none_or(|chosen| chosen.contains(system)))
        {
            let access = if self.read_only {
                Access::Read
            } else {
                own.access
            };
            let following = options.following && catalog.driver(system).is_convergent();
            slots.0.resize(self.slots.0.len(), None);
            slots.0[system] = Some(Slot {
                following,
                ..Slot::new(own.head.clone(), own.head.clone(), own.versions.0, access)
            });
        }
        for (name, access) in &options.rights {
            let system = self.system_to_pass_on(name)?;
            if *access == Access::Write {
                self.require_writable(system)?;
            }
            slots
                .get_mut(system)
                .into_iter()
                .for_each(|slot| slot.access = *access);
        }
        for (name, snapshot) in &options.snapshots {
            let system = self.system_to_pass_on(name)?;
            let slot = slots
                .get_mut(system)
                .filter(|_| snapshot.system == system && snapshot.lineage == self.lineage);
            let slot = slot.ok_or_else(|| {
                Error::bad_argument(format!(
                    "`snapshots.{name}` must be a snapshot of this world's `{name}`, which the fork must have"
                ))
                .with_hint(format!("take it in this world: `world::snapshot().{name}`"))
            })?;
            (slot.head, slot.base) = (snapshot.state.clone(), snapshot.state.clone());
            slot.versions = (snapshot.version, snapshot.version);
        }
        Ok(slots)
    }

    /// The policy of a fork or a copy of this world, whose parent will be `parent`.
    fn policy_for(&self, options: &ForkOptions, parent: &Self) -> Result<Arc<Policy>> {
        if options.narrowing == Narrowing::default() && options.stubs.is_empty() {
            return Ok(self.policy.clone());
        }
        self.policy.allows(&options.narrowing, &options.stubs)?;
        Ok(Arc::new(self.policy.narrowed(
            &options.narrowing,
            &options.stubs,
            &parent.policy.memory_pool,
        )))
    }

    /// What a fork will be, with no money yet and no outside system forked.
    pub(super) fn draft(
        &mut self,
        options: &ForkOptions,
        interpreter: Arc<Interpreter>,
    ) -> Result<Self> {
        let (id, slots, policy) = (
            Id::fresh(),
            self.slots_for(options)?,
            self.policy_for(options, self)?,
        );
        let stream = options
            .seed
            .map_or_else(|| self.stream.derive(), Stream::seeded);
        let mut child = Self::bare(id, self.root.clone(), policy, stream, interpreter);
        (child.parent, child.slots, child.simulated) = (Some(self.id), slots, self.simulated);
        child.enumerated = self.enumerated;
        child.purpose = options
            .purpose
            .clone()
            .unwrap_or_else(|| "experiment".into());
        child.wallet = Wallet {
            id,
            anchor: self.wallet.anchor,
        };
        Ok(child)
    }

    /// Asks each outside system for a state of this world's own. If one fails, none is kept.
    #[inline]
    pub(super) fn fork_outside_systems(&mut self) -> Result<()> {
        let root = (self.slots.0.len() > systems::COUNT).then(|| self.root.clone());
        let Some(catalog) = root.as_ref().map(|root| &root.catalog) else {
            return Ok(());
        };
        for system in
            (systems::COUNT..self.slots.0.len()).filter(|&system| !catalog.is_shared(system))
        {
            let Some(slot) = self.slots.get_mut(system) else {
                continue;
            };
            let driver = catalog.driver(system);
            match driver
                .snapshot(&slot.base)
                .and_then(|base| Ok((base, driver.fork(&slot.head)?)))
            {
                Ok(states) => (slot.base, slot.head) = states,
                Err(error) => {
                    self.slots.0.truncate(system);
                    let _ = self.release_systems(|| self.describe(Owner::Scope, Status::Discarded));
                    self.slots.0.truncate(systems::COUNT);
                    return Err(error.about(format!("`{}` failed to fork", catalog.name(system))));
                }
            }
        }
        Ok(())
    }

    /// Pays a draft its grant and makes it a child of this world.
    pub(super) fn adopt(
        &mut self,
        mut child: Self,
        grant: &Amounts,
        owner: Owner,
        hosted: Option<Arc<Hosted>>,
    ) -> Result<Arc<Node>> {
        let wallet = child.wallet;
        self.root.ledger.grant(self.wallet, wallet, grant)?;
        let node = child
            .fork_outside_systems()
            .and_then(|()| child.adopted_by(self.node(), owner, hosted));
        node.inspect_err(|_| self.root.ledger.sweep(wallet, self.wallet))
    }

    /// A child that this world owns, whose own interpreter starts as `interpreter`.
    pub fn fork(
        &mut self,
        options: &ForkOptions,
        interpreter: Arc<Interpreter>,
    ) -> Result<Arc<Node>> {
        let child = self.draft(options, interpreter)?;
        self.adopt(child, &options.grant, self.actor(), None)
    }

    /// A child that the host owns. With a name it is durable, and is in the journal on return.
    pub fn fork_for_host(
        &mut self,
        options: &ForkOptions,
        name: Option<Text>,
        note: Value,
    ) -> Result<Arc<Node>> {
        let mut child = self.draft(options, self.interpreter.clone())?;
        if name.is_some() {
            self.require_durable()?;
            child.wallet.anchor = child.id;
        }
        let hosted = Hosted::new(name.clone(), Some(self.node().clone()));
        let node = self.adopt(child, &options.grant, Owner::Host, Some(hosted))?;
        node.set_note(note);
        let Some(name) = name else { return Ok(node) };
        let recorded = self.root.claim_name(&name, &node).and_then(|former| {
            self.root
                .commit(|| [node.entry()])
                .inspect_err(|_| self.root.set_name(&name, former))
        });
        if let Err(error) = recorded {
            let wallet = self.wallet;
            let _ = self.node().end_child(&node, Status::Discarded, wallet);
            return Err(error);
        }
        Ok(node)
    }

    /// Fails unless this is `main` or a named world.
    pub(super) fn require_durable(&self) -> Result<()> {
        if self
            .node
            .as_ref()
            .is_some_and(|node| node.name().is_some() && !node.is_running())
        {
            return Ok(());
        }
        Err(Error::new(
            Code::NotGranted,
            "only `main` and named worlds can have durable children",
        )
        .with_hint("keep the Run itself for review, or evaluate in a named world")
        .with_remedy(Remedy::KeepRun))
    }

    /// A sibling of `original`, with its basis, its changes and its paused computation.
    pub fn copy(&mut self, original: &Arc<Node>, options: &ForkOptions) -> Result<Arc<Node>> {
        let (source, paused) = original.as_owner(self.actor(), |open| {
            Ok((open.world.clone(), open.paused.clone()))
        })?;
        original.require_no_children("copied")?;
        let (id, policy) = (Id::fresh(), source.policy_for(options, self)?);
        let stream = options
            .seed
            .map_or_else(|| self.stream.derive(), Stream::seeded);
        let mut copy = Self::bare(id, self.root.clone(), policy, stream, source.interpreter);
        (copy.parent, copy.slots, copy.simulated) = (source.parent, source.slots, source.simulated);
        (copy.lineage, copy.wallet) = (
            source.lineage,
            Wallet {
                id,
                anchor: self.wallet.anchor,
            },
        );
        copy.enumerated = source.enumerated;
        copy.purpose = options.purpose.clone().unwrap_or(source.purpose);
        let node = self.adopt(copy, &options.grant, self.actor(), None)?;
        let reads = original.reads();
        let family = *original.lock().open()?.family.get_or_insert(original.id);
        node.as_owner(self.actor(), |open| {
            open.family = Some(family);
            open.paused = paused;
            open.reads = reads;
            Ok(())
        })?;
        Ok(node)
    }
}
