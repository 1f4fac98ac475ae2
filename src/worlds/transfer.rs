//! Handing a script's fork to the host, as a durable world.

use std::sync::Arc;

use super::{
    CommitPoint, Descriptor, Entry, EntryState, Hosted, Id, Node, Owner, Rationale, Status, Wallet,
    WorldState,
};
use crate::error::{Code, Error, Result};
use crate::limits::Watchdog;
use crate::value::Text;

impl WorldState {
    /// The child of the nearest durable world that this is or lies in. Only that can be transferred.
    pub fn outermost_fork(&self) -> Option<Id> {
        let is_durable = self.id == self.wallet.anchor;
        (!is_durable).then(|| self.enclosing_fork.unwrap_or(self.id))
    }

    /// Fails if this world has stubs. Without them, its calls would be made for real.
    pub fn require_no_stubs(&self, action: &str) -> Result<()> {
        if self.policy.stubs.is_empty() {
            return Ok(());
        }
        let message =
            format!("a world with stubs cannot be {action}, since they belong to its parent");
        Err(Error::new(Code::NotData, message)
            .with_hint("use the stubs in a fork of it, and merge that first"))
    }

    /// Hands `child` to the host as a durable world, and gives its descriptor. With a `rationale` it
    /// is a proposal.
    pub fn transfer(
        &mut self,
        child: &Arc<Node>,
        name: &Text,
        rationale: Option<&Rationale>,
        watchdog: &Watchdog,
    ) -> Result<Descriptor> {
        let mut fork = child.committed(self.actor())?;
        self.require_durable()?;
        require_transferable(child, &fork)?;
        fork.set_stamp(&self.stamp.by, "transfer");
        if let Some(rationale) = rationale {
            fork.propose(rationale)?;
        }
        self.tree.require_name_for(name, self.id)?;
        let former = self.tree.claim_name(name, child)?;

        let lent = fork.wallet;
        let own = Wallet::of_durable(fork.id);
        fork.wallet = own;
        self.tree.ledger.sweep(lent, own);
        self.save_reads();
        let entries = || {
            let entry = Entry {
                id: fork.id,
                parent: fork.parent,
                name: name.clone(),
                run: None,
                reads: child.reads(),
                state: EntryState::Open(Box::new(fork.clone()), None),
            };
            [self.entry_at_commit_point(), Some(entry)]
        };
        if let Err(error) = self.tree.commit_within(Some(watchdog), entries) {
            self.tree.ledger.sweep(own, lent);
            self.tree.set_name(name, former);
            return Err(error);
        }
        self.commit_point(CommitPoint::Transfer);

        let parent = self.node().clone();
        if let Some(claim) = parent.lock().open()?.children.get_mut(&child.number) {
            claim.is_hosted = true;
        }
        let mut inner = child.lock();
        inner.owner = Owner::Host;
        inner.hosted = Some(Hosted::new(Some(name.clone()), Some(parent)));
        let open = inner.open()?;
        open.world.wallet = own;
        open.world.proposal = fork.proposal.clone();
        open.family = None;
        Ok(inner.describe(&fork, Status::Open))
    }
}

fn require_transferable(child: &Node, fork: &WorldState) -> Result<()> {
    child.require_no_children("transferred")?;
    if child.is_paused() {
        return Err(Error::bad_argument("a paused world cannot be transferred")
            .with_hint("resume it to its end first"));
    }
    fork.require_no_stubs("transferred")
}
