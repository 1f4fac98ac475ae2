//! Forks that run side by side, spend from one wallet, and are settled together.
//!
//! The members are children of a hub, which is a child of the caller that no script sees. They merge
//! into the hub one by one, and the hub into the caller in one step, which makes it all or none.
//! The caller counts one fork however many members there were, and the members are numbered in the
//! order in which they are made.

use std::sync::Arc;

use foldhash::HashSet;

use super::{Amounts, Id, Stream};
use super::{Checkout, ForkOptions, Node, Settlement, Status, Wallet, WorldState};
use crate::error::Result;
use crate::interp::Interpreter;

/// Dropping it discards the members, and returns what is left of the grant.
pub struct ForkGroup {
    /// The caller as it was when the group was opened. Its reads are still the caller's own.
    caller: WorldState,
    hub: Checkout,
    /// What the members spend from.
    wallet: Wallet,
    options: ForkOptions,
    /// The open members, each of which spends on a tab of its own.
    tabs: HashSet<Id>,
}

impl ForkGroup {
    /// A group whose members are forks of `caller` with these `options`. The grant is for all of
    /// them together, and without one they spend from the caller's wallet.
    pub fn open(
        caller: &mut WorldState,
        options: ForkOptions,
        interpreter: Arc<Interpreter>,
    ) -> Result<Self> {
        let mut hub = caller.draft(&options, interpreter)?;
        // Snapshots, limits and following are for the members. The hub stands for the caller.
        let plain = ForkOptions {
            systems: options.systems.clone(),
            rights: options.rights.clone(),
            ..ForkOptions::new()
        };
        hub.slots = caller.slots_for(&plain)?;
        hub.policy = caller.policy.clone();
        if options.grant.is_empty() {
            hub.wallet = caller.wallet;
        }
        let wallet = hub.wallet;
        let hub = caller.adopt(hub, &options.grant, caller.actor(), None)?;
        Ok(Self {
            caller: caller.clone(),
            hub: hub.check_out(caller.actor())?,
            wallet,
            options,
            tabs: HashSet::default(),
        })
    }

    /// Like [`Self::open`], for members that are mostly thrown away, and so must leave no trace.
    pub fn open_for_search(
        caller: &mut WorldState,
        options: ForkOptions,
        interpreter: Arc<Interpreter>,
    ) -> Result<Self> {
        let has_grant = !options.grant.is_empty();
        let mut group = Self::open(caller, options, interpreter)?;
        group.hub.require_only_forkable_systems()?;
        if !has_grant {
            // The members get no money that they were not granted.
            group.wallet.id = group.hub.id;
        }
        Ok(group)
    }

    /// The world that owns the members.
    pub fn caller(&self) -> &WorldState {
        &self.caller
    }

    /// What the members can still spend.
    pub fn balance(&self) -> Amounts {
        self.hub.tree.ledger.balance(self.wallet)
    }

    /// What `member` and its descendants have spent, or still hold.
    pub fn spent_by(&self, member: &Node) -> Amounts {
        self.hub.tree.ledger.taken_on_tab(member.id)
    }

    /// A random stream for whoever runs the group.
    pub fn derive_stream(&mut self) -> Stream {
        self.hub.stream.derive()
    }

    /// A new member.
    pub fn fork(&mut self) -> Result<Arc<Node>> {
        let member = self.draft()?;
        self.admit(member)
    }

    /// A new member with the changes and the reads of `original`, which has no open children.
    pub fn copy(&mut self, original: &Node) -> Result<Arc<Node>> {
        let source = original.committed(self.caller.actor())?;
        let mut member = self.draft()?;
        member.slots = source.slots;
        member.lineage = source.lineage;
        member.authors = source.authors;
        let copy = self.admit(member)?;
        copy.add_reads(&original.reads());
        Ok(copy)
    }

    fn draft(&mut self) -> Result<WorldState> {
        self.options.seed = Some(self.hub.stream.next_seed());
        let interpreter = self.hub.interpreter.clone();
        let mut member = self.caller.draft(&self.options, interpreter)?;
        member.stream.path = self.hub.stream.path.next_fork();
        member.take_id_from_path();
        Ok(member)
    }

    fn admit(&mut self, mut member: WorldState) -> Result<Arc<Node>> {
        member.fork_external_systems()?;
        member.wallet = self.hub.tree.ledger.open_tab(member.id, self.wallet);
        self.tabs.insert(member.id);
        member.adopted_by(self.hub.node(), self.caller.actor(), None)
    }

    fn close_tab(&mut self, member: &Node) {
        self.hub.tree.ledger.close_tab(member.id);
        self.tabs.remove(&member.id);
    }

    /// Merges `member` after those before it. The caller sees nothing until it merges
    /// [`Self::gathered`].
    pub fn merge(&mut self, member: &Arc<Node>, how: Settlement) -> Result<()> {
        self.hub.merge(member, how)?;
        self.close_tab(member);
        Ok(())
    }

    pub fn discard(&mut self, member: &Node) -> Result<()> {
        self.hub
            .node()
            .end_child(member, Status::Discarded, self.wallet)?;
        self.close_tab(member);
        Ok(())
    }

    /// The child of the caller that holds all that has been merged, for the caller to merge in turn.
    pub fn gathered(&mut self) -> Result<Arc<Node>> {
        self.hub.check_in(None, None)?;
        Ok(self.hub.node().clone())
    }

    /// Discards the members. Unlike dropping the group, it tells if a system failed to clean up.
    pub fn close(mut self) -> Result<()> {
        self.end()
    }

    fn end(&mut self) -> Result<()> {
        let wallet = self.caller.wallet;
        let caller = self.caller.node();
        let ended = caller.end_child(self.hub.node(), Status::Discarded, wallet);
        for id in self.tabs.drain() {
            self.hub.tree.ledger.close_tab(id);
        }
        ended.map(drop)
    }
}

impl Drop for ForkGroup {
    fn drop(&mut self) {
        // A failure to clean up is kept by the root, for the host to retry.
        let _ = self.end();
    }
}
