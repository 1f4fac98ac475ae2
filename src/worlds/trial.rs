//! A world as it would be after a merge, in which the checks of that merge are evaluated.

use std::sync::Arc;

use super::systems::FS;
use super::{Access, Checkout, EndCause, ForkOptions, Node, Owner, Policy};
use super::{Status, Wallet, WorldState};
use crate::error::Result;
use crate::value::Table;

/// The most steps that one check may take.
const CHECK_FUEL: u64 = 200_000_000;

/// A fork that nobody else can see, with an empty interpreter, no effects, no money and no right to
/// write. Dropping it discards it.
pub struct Trial {
    node: Arc<Node>,
    owner: Owner,
    wallet: Wallet,
    /// The files from before the merge.
    former_files: Table,
}

/// Where a check finds its modules, so that a merge cannot change the code that judges it.
#[derive(Clone)]
pub struct ModuleFiles {
    pub former: Table,
    pub new_modules: NewModules,
}

/// Whether a check may import a module that only the merge brings.
#[derive(Clone, Copy, PartialEq)]
pub enum NewModules {
    Allowed,
    Hidden,
}

impl WorldState {
    /// A trial of this world as it is, which was `before` until now.
    pub fn trial(&self, before: &Self) -> Result<Trial> {
        self.trial_of(before, |_| Ok(()))
    }

    /// A trial of this world with what `change` does to a fork of it.
    pub(super) fn trial_of(
        &self,
        before: &Self,
        change: impl FnOnce(&mut Self) -> Result<()>,
    ) -> Result<Trial> {
        let options = ForkOptions::new()
            .purpose("check")
            .effects(&[])
            .max_fuel(CHECK_FUEL)
            .seed(0);
        // Drafted from a copy, so that no later fork or call gets another number than without checks.
        let mut world = self.clone().draft(&options, Arc::default())?;
        world.stream.path = world.stream.path.fork(u64::MAX);
        world.fork_external_systems()?;
        let changed = change(&mut world);
        for slot in world.slots.0.iter_mut().flatten() {
            slot.access = Access::Read;
        }
        let trial = Trial {
            node: Node::new(world, 0, self.actor(), None),
            owner: self.actor(),
            wallet: self.wallet,
            former_files: before.table(FS).cloned().unwrap_or_default(),
        };
        changed.map(|()| trial)
    }
}

impl Trial {
    /// The world for one check. It must not be checked in, so that the next finds it the same.
    pub fn check_out(&self, new_modules: NewModules) -> Result<Checkout> {
        let mut world = self.node.check_out(self.owner)?;
        let modules = ModuleFiles {
            former: self.former_files.clone(),
            new_modules,
        };
        world.policy = Arc::new(Policy::clone(&world.policy).importing_from(modules));
        Ok(world)
    }
}

impl Drop for Trial {
    fn drop(&mut self) {
        // A failure to clean up is kept by the root, for the host to retry.
        let _ = (self.node).end(Status::Discarded, self.wallet, EndCause::Settled);
    }
}
