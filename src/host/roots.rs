//! Opening a root world.

use std::any::Any;
use std::sync::Arc;

use super::Shared;
use super::parcels::Visit;
use crate::error::Result;
use crate::limits::Limits;
use crate::store::Setting;
use crate::worlds::{EndCause, Offer, Policy, Stream, Tree, WorldState};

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
    pub visit: Option<Visit>,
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

fn load_or_plant(host: &Shared, setting: &Setting) -> Result<()> {
    if let Some(home) = &host.home
        && home.load(setting)?
    {
        return Ok(());
    }
    let root = WorldState::plant_root(setting.root, setting.policy, setting.seed)?;
    setting.root.commit(|| [root.entry()])
}
