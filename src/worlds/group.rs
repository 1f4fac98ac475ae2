//! Forks that run side by side, spend from one wallet, and are settled together.
//!
//! The members are children of a hub, which is a child of the caller that no script sees. They merge
//! into the hub one by one, and the hub into the caller in one step, which makes it all or none.
//! The caller counts one fork however many members there were, and the members are numbered in the
//! order in which they are made.

use std::sync::Arc;

use super::{Checkout, ForkOptions, Node, Owner, Settlement, Status, Wallet, WorldState};
use crate::error::Result;
use crate::interp::Interpreter;
use crate::limits::Watchdog;

/// Dropping it discards the members, and returns what is left of the grant.
pub struct ForkGroup {
    /// The caller as it was when the group was opened. Its reads are still the caller's own.
    caller: WorldState,
    hub: Checkout,
    options: ForkOptions,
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
        let hub = caller.adopt(hub, &options.grant, caller.actor(), None)?;
        Ok(Self {
            caller: caller.clone(),
            hub: hub.check_out(caller.actor())?,
            options,
        })
    }

    /// The world that owns the members.
    pub fn caller(&self) -> &WorldState {
        &self.caller
    }

    /// The wallet that the members spend from.
    pub fn wallet(&self) -> Wallet {
        self.hub.wallet
    }

    /// A new member.
    pub fn fork(&mut self) -> Result<Arc<Node>> {
        let member = self.draft()?;
        self.admit(member)
    }

    fn draft(&mut self) -> Result<WorldState> {
        self.options.seed = Some(self.hub.stream.next_seed());
        let interpreter = self.hub.interpreter.clone();
        let mut member = self.caller.draft(&self.options, interpreter)?;
        member.wallet = self.wallet();
        Ok(member)
    }

    fn admit(&mut self, mut member: WorldState) -> Result<Arc<Node>> {
        member.fork_external_systems()?;
        member.adopted_by(self.hub.node(), self.caller.actor(), None)
    }

    /// Merges `member` after those before it. The caller sees nothing until [`Self::commit`].
    pub fn merge(&mut self, member: &Arc<Node>, how: Settlement) -> Result<()> {
        self.hub.merge(member, how).map(drop)
    }

    pub fn discard(&mut self, member: &Node) -> Result<()> {
        let wallet = self.wallet();
        let hub = self.hub.node();
        hub.end_child(member, Status::Discarded, wallet).map(drop)
    }

    /// Brings into `caller` all that has been merged.
    pub fn commit(mut self, caller: &mut WorldState, watchdog: &Watchdog) -> Result<()> {
        self.hub.check_in(None, None)?;
        let how = Settlement::new(Owner::World(caller.id), watchdog);
        caller.merge(self.hub.node(), how).map(drop)
    }

    /// Discards the members. Unlike dropping the group, it tells if a system failed to clean up.
    pub fn close(mut self) -> Result<()> {
        self.end()
    }

    fn end(&mut self) -> Result<()> {
        let wallet = self.caller.wallet;
        let caller = self.caller.node();
        let ended = caller.end_child(self.hub.node(), Status::Discarded, wallet);
        ended.map(drop)
    }
}

impl Drop for ForkGroup {
    fn drop(&mut self) {
        // A failure to clean up is kept by the root, for the host to retry.
        let _ = self.end();
    }
}
