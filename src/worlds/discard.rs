//! Discarding a fork, and what happens whenever one ends: its money returns, and its systems are freed.

use std::sync::Arc;

use super::node::Life;
use super::tree::Leftover;
use super::{Descriptor, Hosted, Node, Owner, Settlement, Status, Wallet, WorldState, systems};
use crate::error::{Code, Error, Result};
use crate::limits::with_stack;

/// Why a world ends.
#[derive(Clone, Copy, PartialEq)]
pub enum EndCause {
    /// It is gone for good, so external systems are told to free it.
    Settled,
    /// The host is closing. A named world lives on in its home.
    Closed,
}

impl WorldState {
    /// Tells each external system that this fork's state is no longer needed, even after one fails.
    #[inline]
    pub(super) fn release_systems(&self, descriptor: impl Fn() -> Descriptor) -> Result<()> {
        let mut outcome = Ok(());
        for (system, slot) in self.slots.iter() {
            if system >= systems::COUNT && !self.tree.catalog.is_shared(system) {
                outcome = outcome.and(self.tree.clean_up(Leftover {
                    descriptor: descriptor(),
                    system,
                    state: slot.head.clone(),
                }));
            }
        }
        outcome
    }
}

impl Node {
    /// Drops `child`, or some of its systems. Its money returns to `wallet`, which is this world's.
    pub fn discard(
        &self,
        child: &Arc<Self>,
        wallet: Wallet,
        how: Settlement,
    ) -> Result<Descriptor> {
        if let Some(descriptor) = child.repeated(Status::Discarded, how)? {
            return Ok(descriptor);
        }
        if how.actor != Owner::Host {
            return self.end_child(child, Status::Discarded, wallet);
        }
        child.require_no_hosted_children()?;
        let mut fork = child.committed(how.actor)?;
        let mut ends = Some(Status::Discarded);
        if how.only.is_some() {
            fork.set_status(&fork.chosen(how.only)?, Status::Discarded);
            let has_status = |status| fork.slots.iter().any(|(_, slot)| slot.status == status);
            if has_status(Status::Open) {
                ends = None;
            } else if has_status(Status::Merged) {
                ends = Some(Status::Merged);
            }
        }
        let entry = || [child.entry_as(&fork, &child.reads(), ends)];
        fork.tree.commit(entry)?;
        child.lock().open()?.world.slots = fork.slots;
        match ends {
            Some(status) => self.end_child(child, status, wallet),
            None => Ok(child.describe()),
        }
    }

    /// Fails if the host still owns a child of this world.
    pub fn require_no_hosted_children(&self) -> Result<()> {
        let Some(child) = self.hosted_children().pop() else {
            return Ok(());
        };
        let child = match child.name() {
            Some(name) => format!("{name:?}"),
            None => child.id.to_string(),
        };
        Err(Error::new(
            Code::OpenChildren,
            format!("a world cannot be discarded while its child {child} is open"),
        )
        .with_hint(format!("merge or discard {child} first")))
    }

    /// Discards `child`, which is not durable, with all of its descendants.
    pub fn abandon(&self, child: &Self) -> Result<()> {
        let wallet = self.lock().open()?.world.wallet;
        self.end_child(child, Status::Discarded, wallet)?;
        Ok(())
    }

    /// Discards the children that scripts have left open, newest first, even after one fails.
    pub fn discard_children(&self) -> Result<()> {
        let mut outcome = Ok(());
        for child in self.children().iter().rev() {
            outcome = outcome.and(self.abandon(child));
        }
        outcome
    }

    /// Ends `child`, and then uses up the claim on it. In that order, another thread cannot settle
    /// this world while the child's money is still on its way to `wallet`.
    pub(super) fn end_child(
        &self,
        child: &Self,
        status: Status,
        wallet: Wallet,
    ) -> Result<Descriptor> {
        if !self.lock().open()?.children.contains_key(&child.number) {
            return Ok(child.describe());
        }
        let ended = child.end(status, wallet, EndCause::Settled);
        let claim = match self.lock().open() {
            Ok(open) => open.children.remove(&child.number),
            Err(_) => None,
        };
        // Dropped once the lock is released, since it may free a whole world.
        drop(claim);
        ended
    }

    /// Ends this world, after its descendants, newest first. What is left of their money goes to `wallet`.
    pub fn end(&self, status: Status, wallet: Wallet, cause: EndCause) -> Result<Descriptor> {
        let mut inner = self.lock();
        let Life::Open(open) = &inner.life else {
            return Ok(inner.descriptor());
        };
        let descriptor = inner.describe(&open.world, status);
        let settled = Life::Settled(descriptor.clone());
        let Life::Open(open) = std::mem::replace(&mut inner.life, settled) else {
            return Ok(descriptor);
        };
        // The link to the parent is no longer needed, and a long chain of them would drop recursively.
        if let Some(hosted) = &mut inner.hosted {
            *hosted = Hosted::new(hosted.name.clone(), None);
        }
        let is_gone = cause == EndCause::Settled || inner.name().is_none();
        let releases = is_gone && inner.owner != Owner::Scope;
        drop(inner);

        let mut outcome = Ok(());
        for claim in open.children.into_values().rev() {
            let ended = with_stack(|| claim.node.end(Status::Discarded, wallet, cause));
            outcome = outcome.and(ended.map(drop));
        }
        if releases {
            open.world.tree.ledger.sweep(open.world.wallet, wallet);
            if self.parent.is_some() {
                outcome = outcome.and(open.world.release_systems(|| descriptor.clone()));
            }
        }
        outcome.map(|()| descriptor)
    }
}
