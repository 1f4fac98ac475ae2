//! The world scope, through which inference and search own their forks.
//!
//! A scope's worlds are values, held as leases. They are never merged and have no ids that anyone
//! can settle, so most never get a node. Dropping a lease discards its world.

use std::ops::{Deref, DerefMut};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use parking_lot::Mutex;

use super::id::{ForkPath, IdBlock, mix};
use super::{
    Checkout, EndCause, ForkOptions, Id, Node, Owner, ReadSet, Status, Stream, Wallet, WorldState,
    systems,
};
use crate::error::{Code, Error, Result};
use crate::interp::Interpreter;
use crate::memory::MemoryPool;
use crate::value::Value;

/// What a scope shares with its leases. The money goes back once all of them are gone.
struct ScopeState {
    template: WorldState,
    source: Wallet,
    alive: AtomicUsize,
    cleanup_failure: Mutex<Option<Error>>,
}

impl Drop for ScopeState {
    fn drop(&mut self) {
        self.template
            .tree
            .ledger
            .sweep(self.template.wallet, self.source);
    }
}

pub struct Scope {
    pool: Arc<ScopeState>,
    /// The algorithm's own randomness, from which the worlds' streams are derived too.
    pub stream: Stream,
    /// How many tickets have been drawn.
    issued: u64,
}

impl Scope {
    /// Opens a scope whose worlds are frozen forks of `parent`, and moves the grant into it.
    pub fn open(
        parent: &mut WorldState,
        options: &ForkOptions,
        interpreter: Arc<Interpreter>,
    ) -> Result<Self> {
        let mut template = parent.draft(options, interpreter)?;
        template.simulated = true;
        template.enumerated = false;
        template.read_as(parent);
        template.require_only_forkable_systems()?;
        parent
            .tree
            .ledger
            .grant(parent.wallet, template.wallet, &options.grant)?;
        let stream = template.stream.clone();
        let alive = Default::default();
        let cleanup_failure = Default::default();
        Ok(Self {
            pool: Arc::new(ScopeState {
                template,
                source: parent.wallet,
                alive,
                cleanup_failure,
            }),
            stream,
            issued: 0,
        })
    }

    /// A fork of the scope's parent, or of the world `from`. It spends from the scope's own wallet.
    pub fn fork(&mut self, from: Option<&LeasedWorld>) -> Result<LeasedWorld> {
        let ticket = self.tickets(1).get(0);
        self.fork_as(from, ticket)
    }

    /// Like [`Self::fork`], for a world whose `seed` comes from a ticket that was drawn earlier.
    pub fn fork_with_seed(&self, from: Option<&LeasedWorld>, seed: u64) -> Result<LeasedWorld> {
        let ticket = Ticket {
            number: self.issued,
            id: Id::fresh(),
            seed,
            // No two tickets of one scope have the same seed.
            path: self.stream.path.fork(seed),
        };
        self.fork_as(from, ticket)
    }

    fn fork_as(&self, from: Option<&LeasedWorld>, ticket: Ticket) -> Result<LeasedWorld> {
        let source = from.map_or(&self.pool.template, |lease| &lease.world);
        source.require_no_children("forked by inference or search")?;
        let mut world = source.clone();
        world.node = None;
        world.wallet = self.pool.template.wallet;
        world.stream = Stream::seeded(ticket.seed);
        world.stream.path = ticket.path;
        world.begin_again(ticket)?;
        self.pool.alive.fetch_add(1, Relaxed);
        Ok(LeasedWorld {
            world,
            pool: self.pool.clone(),
            number: ticket.number,
        })
    }

    /// Another handle on this scope with a random stream of its own, for work beside other work.
    pub fn branch(&mut self) -> Self {
        Self {
            pool: self.pool.clone(),
            stream: self.stream.derive(),
            issued: self.issued,
        }
    }

    /// The identities of `count` new worlds, which can then be used in any order and on any thread.
    pub fn tickets(&mut self, count: usize) -> Tickets {
        self.issued += count as u64;
        Tickets {
            first_number: self.issued - count as u64,
            ids: Id::block(count),
            seed: self.stream.next_seed(),
            path: self.stream.path,
        }
    }

    /// Where the memory of the scope's worlds is counted.
    pub fn memory_pool(&self) -> MemoryPool {
        self.pool.template.policy.memory_pool.clone()
    }

    pub fn has_only_built_in_systems(&self) -> bool {
        self.pool
            .template
            .slots
            .iter()
            .all(|(system, _)| system < systems::COUNT)
    }

    /// Pools the money of `leases`, and divides it evenly among those that are marked.
    pub fn divide<'a>(&self, leases: impl Iterator<Item = (bool, &'a mut LeasedWorld)>) {
        let pool = &self.pool.template;
        let mut wallets = Vec::new();
        for (shares, lease) in leases {
            pool.tree.ledger.sweep(lease.wallet, pool.wallet);
            lease.wallet.id = lease.id;
            wallets.extend(shares.then_some(lease.wallet));
        }
        pool.tree.ledger.split(pool.wallet, &wallets);
    }

    /// Adds what the scope's worlds have read to the read set of `parent`. A scope needs this only
    /// if it outlives the checkout that it was opened in.
    pub fn save_reads(&self, parent: &Node) {
        let template = &self.pool.template;
        let Some(log) = &template.read_log else {
            return;
        };
        let mut unsaved = ReadSet::default();
        log.save_into(&mut unsaved);
        parent.add_reads(&unsaved);
        if let Some(grandparent) = parent.parent_if_unnamed() {
            grandparent.inherit_reads(&unsaved, &template.slots);
        }
    }

    /// How many of the scope's worlds exist.
    pub fn alive(&self) -> usize {
        self.pool.alive.load(Relaxed)
    }

    /// Drops `holders`, so that their leases are discarded newest first.
    pub fn discard<T>(&self, mut holders: Vec<T>, lease: impl Fn(&T) -> &LeasedWorld) {
        // Only an embedder's system can see the order.
        if !self.has_only_built_in_systems() {
            holders.sort_by_cached_key(|holder| std::cmp::Reverse(lease(holder).number));
        }
    }

    /// Fails if any world of the scope could not be cleaned up after.
    pub fn close(self) -> Result<()> {
        match self.pool.cleanup_failure.lock().take() {
            Some(error) => Err(error),
            None => Ok(()),
        }
    }
}

/// From [`Scope::tickets`].
pub struct Tickets {
    first_number: u64,
    ids: IdBlock,
    path: ForkPath,
    seed: u64,
}

impl Tickets {
    #[inline]
    pub fn get(&self, index: usize) -> Ticket {
        let index = index as u64;
        let seed = mix(self.seed, index);
        Ticket {
            number: self.first_number + index,
            id: self.ids.get(index),
            seed,
            // By its seed, so that it is the same whenever a particle leaves lockstep.
            path: self.path.fork(seed),
        }
    }
}

/// The identity of one new world.
#[derive(Clone, Copy)]
pub struct Ticket {
    number: u64,
    id: Id,
    pub seed: u64,
    path: ForkPath,
}

impl WorldState {
    /// Fails if a simulation in this world could change a system that no fork has a copy of.
    pub(super) fn require_only_forkable_systems(&self) -> Result<()> {
        let catalog = &self.tree.catalog;
        let shared = self
            .slots
            .iter()
            .find(|(system, _)| catalog.is_shared(*system));
        let Some((system, _)) = shared else {
            return Ok(());
        };
        let name = catalog.name(system);
        let message = format!("`{name}` cannot be forked, so a simulation would change it");
        Err(Error::new(Code::SharedSystem, message).with_hint("leave it out with `systems`"))
    }

    /// Makes this template's reads count as those of `parent`, which is what they are judged against.
    fn read_as(&mut self, parent: &Self) {
        self.read_log = parent.read_log.clone();
        for system in systems::KEYED {
            if self.read_log.is_some()
                && let Some(own) = self.slots.get_mut(system)
                && let Some(theirs) = parent.slots.get(system)
            {
                own.base = theirs.base.clone();
                own.marks = theirs.marks.clone();
            }
        }
    }

    fn begin_again(&mut self, ticket: Ticket) -> Result<()> {
        self.id = ticket.id;
        self.next_version = ticket.id.0.rotate_left(32);
        self.fork_external_systems()
    }
}

/// One world of a scope.
pub struct LeasedWorld {
    world: WorldState,
    pool: Arc<ScopeState>,
    number: u64,
}

impl LeasedWorld {
    /// Discards this world and becomes a fork of `source`, which is in the same scope and has no
    /// open children. Allocations are reused, and what the two share is left alone.
    ///
    /// The random stream goes on where the discarded world left it. What is yet to come of it is as
    /// independent of every other as a new one, and the calls that it counts keep distinct keys.
    #[inline]
    pub fn exchange(&mut self, source: &Self, ticket: Ticket) -> Result<()> {
        self.end();
        let world = &mut self.world;
        let source = &source.world;
        world.slots.copy_from(&source.slots);
        if !Arc::ptr_eq(&world.interpreter, &source.interpreter) {
            world.interpreter = source.interpreter.clone();
        }
        self.number = ticket.number;
        world.begin_again(ticket)
    }

    /// Lends the world for one evaluation, which commits and rolls back as in any other world. The
    /// checkout must be dropped before the loan.
    pub fn lend(&mut self) -> Result<(Loan<'_>, Checkout)> {
        let checkout = self.world.node().check_out(Owner::Scope)?;
        Ok((Loan(self), checkout))
    }

    /// The descriptor that the world has once it is discarded.
    pub fn final_descriptor(&self) -> Value {
        self.world.describe(Owner::Scope, Status::Discarded).into()
    }

    #[inline]
    fn end(&mut self) {
        let world = &mut self.world;
        let pool = &*self.pool;
        let node = world
            .node
            .take()
            .map(|node| node.end(Status::Discarded, pool.template.wallet, EndCause::Settled));
        world.tree.ledger.sweep(world.wallet, pool.template.wallet);
        if node.is_some() || world.slots.0.len() > systems::COUNT {
            let released =
                world.release_systems(|| world.describe(Owner::Scope, Status::Discarded));
            if let Err(error) = node.transpose().and(released) {
                pool.cleanup_failure.lock().get_or_insert(error);
            }
        }
    }
}

/// From [`LeasedWorld::lend`]. However it ends, the lease then takes what its node has committed.
pub struct Loan<'a>(&'a mut LeasedWorld);

impl Drop for Loan<'_> {
    fn drop(&mut self) {
        let world = &mut self.0.world;
        if let Ok(committed) = world.node().committed(Owner::Scope) {
            world.take_systems_of(&committed);
            world.interpreter = committed.interpreter;
            world.stream = committed.stream;
            world.indexes = committed.indexes;
        }
    }
}

impl Drop for LeasedWorld {
    fn drop(&mut self) {
        self.end();
        self.pool.alive.fetch_sub(1, Relaxed);
    }
}

impl Deref for LeasedWorld {
    type Target = WorldState;

    fn deref(&self) -> &WorldState {
        &self.world
    }
}

impl DerefMut for LeasedWorld {
    fn deref_mut(&mut self) -> &mut WorldState {
        &mut self.world
    }
}
