//! A world that was unpacked. It lies in a tree of its own, under a stand-in for its parent, so that
//! it shares no money, name or room with its host's roots.

use std::sync::Arc;

use uuid::Uuid;

use super::parcel_meter;
use crate::error::{Code, Error, Result};
use crate::host::roots::OpenRoot;
use crate::host::{Host, RootOptions, World};
use crate::store::parcel::{Departure, Direction, ParcelLabel, about_parcel};
use crate::value::Text;
use crate::worlds::{Amounts, Granted, Id, Kept, Narrowing, Policy, Receipts, Tree};
use crate::worlds::{Owner, WorldState};

/// The name of a visitor that had none. Only a world with a name can have Runs.
const DEFAULT_NAME: &str = "parcel";

/// Closes a tree that no host lists.
struct UnlistedTree(Arc<Tree>);

impl Drop for UnlistedTree {
    fn drop(&mut self) {
        self.0.close();
    }
}

/// What a visitor arrived with.
pub struct Visit {
    tree: UnlistedTree,
    pub(in crate::host) world: Id,
    pub(super) ticket: Uuid,
    grant: Amounts,
    pub(super) departure: Departure,
    pub(super) receipts: Receipts,
}

impl Visit {
    /// The grant less all that was spent here. What this host has minted stays behind.
    pub(super) fn money_left(&self) -> Amounts {
        let spent = self.tree.0.ledger.accounts().spent;
        let mut left = self.grant.clone();
        for (resource, amount) in &mut left {
            *amount -= spent.get(resource).unwrap_or(&0);
        }
        left.retain(|_, amount| *amount > 0);
        left
    }
}

impl Host {
    /// Opens a parcel from [`World::pack`]. The world has its fork's systems, variables, limits and
    /// money, and only those of `effects` that the fork was not denied.
    ///
    /// It lives in memory for as long as it is held, under this host's limits, and is no part of
    /// any root. Its own [`World::pack`] gives the way back. A stopped Run goes on with [`World::resume`].
    /// It can fork, start Runs and pack forks of its own, but it cannot be merged, refreshed, proposed or
    /// commented on here, nor its outbox sent.
    pub fn unpack(&self, parcel: &[u8], effects: &[&str]) -> Result<World> {
        let unlisted = UnlistedTree(Tree::new(Tree::OF_PARCEL, self.0.catalog.clone(), None));
        let tree = unlisted.0.clone();
        let _entered = tree.memory_pool.enter();
        let meter = parcel_meter(&self.0.limits, &tree);
        let packer = self.packer(&meter);
        let parcel = packer.open(parcel)?;
        if parcel.label.direction == Direction::Homeward {
            return Err(Error::bad_argument("the parcel is on its way back")
                .with_hint("claim it in the fork that was packed"));
        }
        let mut root = OpenRoot::new(&self.0, &tree, RootOptions::new());
        let offered = Policy::new(root.offer.clone(), tree.memory_pool.clone());
        let narrowing = narrowing_for(&parcel.label, effects, &offered)?;
        let arrival = packer.read(&parcel, &Departure::default())?;
        let label = parcel.label;

        let policy = offered.narrowed(&narrowing, &Default::default(), &tree.memory_pool);
        let stand_in = WorldState::plant_root(&tree, &Arc::new(policy), root.offer.seed)?;
        let kept = Kept {
            id: label.world,
            lineage: Id::fresh(),
            purpose: &label.purpose,
            narrowing: &narrowing,
            stream: label.stream.clone(),
        };
        let name = visitor_name(&label)?;
        let watchdog = meter.watchdog();
        let node = WorldState::plant_visitor(&stand_in, &name, kept, &arrival.slots, &watchdog);
        let node = node.map_err(about_parcel)?;
        root.visit = Some(Arc::new(Visit {
            tree: unlisted,
            world: node.id,
            ticket: label.ticket,
            grant: label.money.clone(),
            departure: Departure {
                slots: node.committed(Owner::Host)?.slots().clone(),
                variables: arrival.script.variables().clone(),
            },
            receipts: super::receipts::unpack(&label, &tree)?,
        }));
        let visitor = World::root(self.clone(), Arc::new(root))?.relative(node);
        let mut world = visitor.check_out("unpack")?;
        visitor.check_in_with(&mut world, arrival.script, &meter)?;
        if let Some(run) = label.run {
            visitor.resume_visit(run, label.first_receipt)?;
        }
        (tree.ledger).mint(visitor.escrow_wallet(&world)?, &label.money)?;
        Ok(visitor)
    }
}

fn visitor_name(label: &ParcelLabel) -> Result<Text> {
    let name = label.name.as_ref().filter(|name| ***name != *Tree::MAIN);
    let name = name.cloned().unwrap_or_else(|| DEFAULT_NAME.into());
    Tree::check_name(&name).map_err(about_parcel)?;
    Ok(name)
}

/// The fork's own narrowing, with only `effects`. All of those must be `offered`.
fn narrowing_for(label: &ParcelLabel, effects: &[&str], offered: &Policy) -> Result<Narrowing> {
    let mut listed = Granted::from_iter(effects.iter().copied().map(Text::from));
    if let Some(lacking) = listed.difference(&offered.effects).next() {
        let hint = format!("it has {:?}", Vec::from_iter(&offered.effects));
        let message = format!("this host has no effect {lacking:?}");
        return Err(Error::new(Code::NotGranted, message).with_hint(hint));
    }
    if let Some(own) = &label.narrowing.effects {
        listed.retain(|effect| own.contains(effect));
    }
    Ok(Narrowing {
        effects: Some(listed),
        ..label.narrowing.clone()
    })
}

impl World {
    /// Fails if this fork is packed or was unpacked, and so is apart from its parent.
    pub(in crate::host) fn require_at_home(&self) -> Result<()> {
        if self.visit().is_none() {
            return self.committed()?.require_unpacked();
        }
        let message = "the world was unpacked, and its parent is on another host";
        Err(Error::new(Code::NotOwner, message).with_hint("pack it, and claim that in its fork"))
    }
}
