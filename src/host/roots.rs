//! Opening a root world.

use std::any::Any;
use std::collections::BTreeMap;
use std::sync::{Arc, Weak};

use super::parcels::Visit;
use super::{Host, Shared};
use crate::error::{Error, Result};
use crate::limits::Limits;
use crate::runtime::Attachments;
use crate::store::{Home, Setting};
use crate::value::{Table, Text};
use crate::worlds::systems::KB;
use crate::worlds::{EndCause, Granted, Offer, Owner, Policy, Stream, Tree, WorldState};

/// How a root world differs from its host's defaults.
#[derive(Clone, Default)]
#[must_use]
pub struct RootOptions {
    limits: Option<Limits>,
    context: Option<Arc<dyn Any + Send + Sync>>,
}

impl RootOptions {
    /// The host's limits, and no context.
    pub fn new() -> Self {
        Self::default()
    }

    /// Gives the root limits of its own.
    pub fn limits(self, limits: Limits) -> Self {
        Self {
            limits: Some(limits),
            ..self
        }
    }

    /// Gives the root a value, such as a tenant, that capabilities read with
    /// [`Call::context`](crate::Call::context). Forks inherit it, and scripts can neither see nor set it.
    pub fn context(self, context: impl Any + Send + Sync) -> Self {
        Self {
            context: Some(Arc::new(context)),
            ..self
        }
    }
}

/// A tree of worlds, as one host uses it.
pub(super) struct OpenRoot {
    pub tree: Arc<Tree>,
    pub offer: Arc<Offer>,
    pub limits: Limits,
    /// Whether it was opened for a guest, so that the host has yet to give its own options.
    pub is_provisional: bool,
    /// Only the tree of a parcel has this.
    pub visit: Option<Arc<Visit>>,
}

/// Opens the root world `name`: from the home if it is there, and otherwise a new one.
/// Without `options` it is opened for a guest.
pub(super) fn open(
    host: &Shared,
    name: &str,
    options: Option<RootOptions>,
) -> Result<Arc<OpenRoot>> {
    let is_provisional = options.is_none();
    let options = options.unwrap_or_default();
    Tree::check_name(name)?;
    let limits = options.limits.unwrap_or(host.limits);
    let journal = host.home.clone().map(|home| home as _);
    let tree = Tree::new(name, host.catalog.clone(), journal);
    let _entered = tree.memory_pool.enter();
    let offer = offer(host, name, options);
    let policy = Policy::new(offer.clone(), tree.memory_pool.clone());
    let setting = Setting {
        root: &tree,
        language: &host.runtime.language,
        policy: &Arc::new(policy),
        seed: offer.seed,
    };
    if let Err(error) = load_or_plant(host, &setting) {
        // Worlds and their tree hold one another, and would keep the home locked.
        let _ = tree.end(EndCause::Closed);
        return Err(error);
    }
    Ok(Arc::new(OpenRoot {
        tree: tree.clone(),
        offer,
        limits,
        is_provisional,
        visit: None,
    }))
}

/// A tree that is open already, under what `host` offers.
pub(super) fn visit(host: &Shared, tree: &Arc<Tree>, options: RootOptions) -> Arc<OpenRoot> {
    Arc::new(OpenRoot::new(host, tree, options))
}

impl OpenRoot {
    pub fn new(host: &Shared, tree: &Arc<Tree>, options: RootOptions) -> Self {
        Self {
            tree: tree.clone(),
            limits: options.limits.unwrap_or(host.limits),
            offer: offer(host, &tree.name, options),
            is_provisional: false,
            visit: None,
        }
    }
}

fn offer(host: &Shared, root: &str, options: RootOptions) -> Arc<Offer> {
    let seed = Stream::seed_of(host.seed, root);
    Offer::new(
        host.namespaces.clone(),
        host.effects.clone(),
        options.context,
        seed,
    )
}

/// How the scripts of `host` reach the rooms that are `granted` to theirs.
pub(super) fn attachments(host: Weak<Shared>, granted: BTreeMap<Text, Granted>) -> Attachments {
    Attachments::new(granted, move |room| match host.upgrade() {
        Some(host) => Host(host).committed_kb(room),
        None => Ok(None),
    })
}

impl Host {
    /// Fails unless [`Builder::allow_attach`](super::Builder::allow_attach) can take these names.
    pub fn check_attachment(room: &str, other: &str) -> Result<()> {
        Tree::check_name(room)?;
        Tree::check_name(other)?;
        if room == other {
            let message = format!("the room {room:?} cannot attach itself");
            return Err(Error::bad_argument(message).with_hint("its scripts read `kb` directly"));
        }
        Ok(())
    }

    /// The `kb` of a root world as it was last committed, if there is such a root. It waits for no turn.
    fn committed_kb(&self, room: &str) -> Result<Option<Table>> {
        if let Some(owner) = &self.0.owner {
            return owner.committed_kb(room);
        }
        let mut roots = self.0.roots.lock();
        let is_stored = |home: &Home| home.unopened_roots().iter().any(|name| name == room);
        let tree = match roots.get(room) {
            Some(root) => root.tree.clone(),
            None if self.0.home.as_deref().is_some_and(is_stored) => {
                self.open_root(&mut roots, room, None)?.tree().clone()
            }
            None => return Ok(None),
        };
        drop(roots);
        let main = tree.named(Tree::MAIN)?.committed(Owner::Host)?;
        Ok(Some(main.table(KB)?.clone()))
    }
}

fn load_or_plant(host: &Shared, setting: &Setting) -> Result<()> {
    if let Some(home) = &host.home
        && home.load(setting)?
    {
        return Ok(());
    }
    let root = WorldState::plant_root(setting.root, setting.policy, setting.seed)?;
    setting.root.commit(|| [root.entry()])
}
