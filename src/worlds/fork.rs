//! Forking and copying. This is the only place where a world gets its authority.

use std::sync::Arc;

use super::{
    Access, Amounts, Authority, ForkOptions, Hosted, Id, Identity, Narrowing, Node, Owner,
};
use super::{Policy, RunRecord, Slot, Slots, Status, Stream, Wallet, WorldState, systems};
use crate::error::{Code, Error, Remedy, Result};
use crate::interp::Interpreter;
use crate::value::Text;

/// What a checkout had before it borrowed its owner's effects.
pub struct EffectLoan {
    policy: Arc<Policy>,
    /// The number of its next fork.
    first_fork: u64,
}

impl WorldState {
    /// Gives this fresh checkout the effects of `owner`, which must have them back before it is checked in.
    pub fn borrow_effects(&mut self, owner: &Self) -> EffectLoan {
        let mut policy = Policy::clone(&self.policy);
        policy.effects = owner.policy.effects.clone();
        policy.narrowing.effects = owner.policy.narrowing.effects.clone();
        EffectLoan {
            policy: std::mem::replace(&mut self.policy, Arc::new(policy)),
            first_fork: self.committed_forks,
        }
    }

    /// Ends a loan, and discards the forks that were made under it, since they have more than this world.
    pub fn return_effects(&mut self, loan: EffectLoan) -> Result<()> {
        self.policy = loan.policy;
        let node = self.node().clone();
        let mut outcome = Ok(());
        for child in node.children().iter().rev() {
            if child.number >= loan.first_fork {
                outcome = outcome.and(node.abandon(child));
            }
        }
        outcome
    }

    fn system_to_pass_on(&self, name: &str) -> Result<usize> {
        let catalog = &self.tree.catalog;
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

    /// The slots of a fork, before any external system has been asked to fork.
    pub(super) fn slots_for(&self, options: &ForkOptions) -> Result<Slots> {
        let mut slots = self.inherited_slots(options)?;
        for (name, access) in &options.rights {
            let system = self.system_to_pass_on(name)?;
            if *access == Access::Write {
                self.require_writable(system)?;
            }
            if let Some(slot) = slots.get_mut(system) {
                slot.access = *access;
            }
        }
        for (name, snapshot) in &options.snapshots {
            let system = self.system_to_pass_on(name)?;
            let is_own = snapshot.system == system && snapshot.lineage == self.lineage;
            let Some(slot) = slots.get_mut(system).filter(|_| is_own) else {
                let message = format!(
                    "`snapshots.{name}` must be a snapshot of this world's `{name}`, which the fork must have"
                );
                let hint = format!("take it in this world: `world::snapshot().{name}`");
                return Err(Error::bad_argument(message).with_hint(hint));
            };
            *slot = Slot {
                following: slot.following,
                ..Slot::new(snapshot.state.clone(), snapshot.version, slot.access)
            };
        }
        Ok(slots)
    }

    /// A slot at this world's head for each system that `options` passes on.
    fn inherited_slots(&self, options: &ForkOptions) -> Result<Slots> {
        let mut chosen = None;
        if let Some(names) = &options.systems {
            let systems = names.iter().map(|name| self.system_to_pass_on(name));
            chosen = Some(systems.collect::<Result<Vec<usize>>>()?);
        }
        let mut slots = Slots::default();
        for (system, own) in self.slots.open() {
            if chosen
                .as_ref()
                .is_some_and(|chosen| !chosen.contains(&system))
            {
                continue;
            }
            let access = if self.read_only {
                Access::Read
            } else {
                own.access
            };
            let mut slot = Slot::new(own.head.clone(), own.versions.head, access);
            slot.following = options.following && self.tree.catalog.driver(system).is_convergent();
            slots.0.resize(self.slots.0.len(), None);
            slots.0[system] = Some(slot);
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

    /// What a fork will be, with no money yet and no external system forked.
    pub(super) fn draft(
        &mut self,
        options: &ForkOptions,
        interpreter: Arc<Interpreter>,
    ) -> Result<Self> {
        let id = Id::fresh();
        let identity = Identity {
            id,
            parent: Some(self.id),
            lineage: id,
            purpose: options
                .purpose
                .clone()
                .unwrap_or_else(|| "experiment".into()),
        };
        let authority = Authority {
            slots: self.slots_for(options)?,
            policy: self.policy_for(options, self)?,
            wallet: self.wallet_for(id),
        };
        let stream = self.stream_for(options);
        let mut child = Self::new(self.tree.clone(), identity, authority, stream, interpreter);
        child.stamp.by = self.stamp.by.clone();
        child.enclosing_fork = self.outermost_fork();
        child.simulated = self.simulated;
        child.enumerated = self.enumerated;
        child.indexes = self.indexes.clone();
        Ok(child)
    }

    /// Gives a draft in a Run the id that it will have again when the Run is resumed, so that a call may
    /// hold it. An embedder's system knows a merge by its fork's id, and must not meet one twice.
    pub(super) fn take_id_from_path(&mut self) {
        let is_in_run = self.wallet.anchor != self.wallet.backer;
        if !is_in_run || self.simulated || self.slots.0.len() > systems::COUNT {
            return;
        }
        let id = self.stream.path.id_in(self.wallet.anchor);
        if self.lineage == self.id {
            self.lineage = id;
        }
        self.id = id;
        self.wallet.id = id;
    }

    fn wallet_for(&self, child: Id) -> Wallet {
        Wallet {
            id: child,
            ..self.wallet
        }
    }

    fn stream_for(&mut self, options: &ForkOptions) -> Stream {
        match options.seed {
            Some(seed) => self.stream.fork_with_seed(seed),
            None => self.stream.derive(),
        }
    }

    /// Asks each external system for a state of this world's own. If one fails, none is kept.
    #[inline]
    pub(super) fn fork_external_systems(&mut self) -> Result<()> {
        if self.slots.0.len() <= systems::COUNT {
            return Ok(());
        }
        let catalog = self.tree.catalog.clone();
        for system in systems::COUNT..self.slots.0.len() {
            if catalog.is_shared(system) {
                continue;
            }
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
        self.tree.ledger.grant(self.wallet, wallet, grant)?;
        let node = child
            .fork_external_systems()
            .and_then(|()| child.adopted_by(self.node(), owner, hosted));
        node.inspect_err(|_| self.tree.ledger.sweep(wallet, self.wallet))
    }

    /// A child that this world owns, whose own interpreter starts as `interpreter`.
    pub fn fork(
        &mut self,
        options: &ForkOptions,
        interpreter: Arc<Interpreter>,
    ) -> Result<Arc<Node>> {
        let mut child = self.draft(options, interpreter)?;
        child.take_id_from_path();
        self.adopt(child, &options.grant, self.actor(), None)
    }

    /// A child that the host owns. With a name it is durable, and is in the journal on return.
    pub fn fork_for_host(
        &mut self,
        options: &ForkOptions,
        name: Option<Text>,
        run: Option<RunRecord>,
    ) -> Result<Arc<Node>> {
        let mut child = self.draft(options, self.interpreter.clone())?;
        if name.is_some() {
            self.require_durable()?;
            child.wallet = match run {
                Some(_) => self.wallet.lent_to(child.id),
                None => Wallet::of_durable(child.id),
            };
        }
        let hosted = Hosted::new(name.clone(), Some(self.node().clone()));
        let node = self.adopt(child, &options.grant, Owner::Host, Some(hosted))?;
        node.set_run(run);
        let Some(name) = name else { return Ok(node) };
        let recorded = self.tree.claim_name(&name, &node).and_then(|former| {
            self.tree
                .commit(|| [node.entry()])
                .inspect_err(|_| self.tree.set_name(&name, former))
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
        .with_hint(
            "do this in `main` or in a fork that has a name; a Run can itself be kept for review",
        )
        .with_remedy(Remedy::KeepRun))
    }

    /// A sibling of `original`, with its basis, its changes and its paused computation.
    pub fn copy(&mut self, original: &Arc<Node>, options: &ForkOptions) -> Result<Arc<Node>> {
        let (source, paused) = original.as_owner(self.actor(), |open| {
            Ok((open.world.clone(), open.paused.clone()))
        })?;
        original.require_no_children("copied")?;
        let id = Id::fresh();
        let policy = source.policy_for(options, self)?;
        let identity = Identity {
            id,
            parent: source.parent,
            lineage: source.lineage,
            purpose: options.purpose.clone().unwrap_or(source.purpose),
        };
        let authority = Authority {
            slots: source.slots,
            policy,
            wallet: self.wallet_for(id),
        };
        let stream = self.stream_for(options);
        let mut copy = Self::new(source.tree, identity, authority, stream, source.interpreter);
        copy.enclosing_fork = source.enclosing_fork;
        copy.authors = source.authors;
        copy.simulated = source.simulated;
        copy.enumerated = source.enumerated;
        copy.indexes = source.indexes;
        copy.take_id_from_path();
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
