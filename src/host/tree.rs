//! A root world with its forks: opening it, closing it and removing it.

use std::any::Any;
use std::collections::BTreeSet;
use std::sync::Arc;
use std::sync::atomic::AtomicUsize;

use parking_lot::Mutex;

use super::{Limits, Shared};
use crate::error::Result;
use crate::limits::CancelToken;
use crate::store::Setting;
use crate::worlds::{self, EndCause, Id, Node, Policy, Root, Status, Stream, Wallet};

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

pub(super) struct Tree {
    pub root: Arc<Root>,
    pub node: Arc<Node>,
    pub limits: Limits,
    /// Stops every evaluation in the tree.
    pub removing: CancelToken,
    /// The Runs that this process is in the middle of.
    pub live_runs: Mutex<BTreeSet<Id>>,
    /// The last number that was tried in the name of a Run.
    pub run_number: AtomicUsize,
}

impl Tree {
    pub fn open(host: &Shared, name: &str, options: RootOptions) -> Result<Arc<Self>> {
        Root::check_name(name)?;
        let limits = options.limits.unwrap_or(host.limits);
        let root = Root::new(
            name,
            host.catalog.clone(),
            limits.memory,
            host.home.clone().map(|home| home as _),
        );
        let _entered = root.memory_pool.enter();
        let policy = Policy::new(
            host.namespaces.clone(),
            host.effects.clone(),
            root.memory_pool.clone(),
            options.context,
        );
        let (language, seed) = (&host.runtime.language, Stream::seed_of(host.seed, name));
        let setting = Setting {
            root: &root,
            language,
            policy: &Arc::new(policy),
            seed,
        };
        let stored = host
            .home
            .as_ref()
            .map_or(Ok(None), |home| home.load(&setting));
        let node = stored
            .and_then(|stored| stored.map_or_else(|| plant(&setting), Ok))
            .inspect_err(|_| {
                // Worlds and their root hold one another, and would keep the home locked.
                let _ = root
                    .named(Root::MAIN)
                    .map(|node| end(&root, &node, EndCause::Closed));
                root.forget_names();
            })?;
        let (removing, live_runs, run_number) = Default::default();
        Ok(Arc::new(Self {
            root,
            node,
            limits,
            removing,
            live_runs,
            run_number,
        }))
    }

    /// Frees the worlds, which refer to their root and to one another. Those in a home stay there.
    pub fn close(&self) {
        // What a dropped evaluation spent has not been stored yet. Nobody is left to tell of a failure.
        let _ = self.root.sync();
        let cause = match self.root.journal {
            Some(_) => EndCause::Closed,
            None => EndCause::Settled,
        };
        let _ = end(&self.root, &self.node, cause);
    }

    pub async fn remove(&self) -> Result<()> {
        self.removing.cancel();
        let (mut turns, mut pending) = (Vec::new(), vec![self.node.clone()]);
        while let Some(node) = pending.pop() {
            if let Some(hosted) = node.hosted() {
                turns.push(hosted.turn.lock_arc().await);
            }
            pending.extend(node.children(true));
        }
        let removed = self
            .root
            .journal
            .as_ref()
            .map_or(Ok(()), |journal| journal.remove(&self.root));
        removed.and(end(&self.root, &self.node, EndCause::Settled))
    }
}

fn plant(
    Setting {
        root, policy, seed, ..
    }: &Setting,
) -> Result<Arc<Node>> {
    let mut world = worlds::World::bare(
        Id::fresh(),
        Arc::clone(root),
        Arc::clone(policy),
        Stream::seeded(*seed),
        Arc::default(),
    );
    world.open_systems()?;
    let node = world.plant(&Root::MAIN.into(), None)?;
    root.commit(|| [node.entry()]).map(|()| node)
}

fn end(root: &Root, first: &Node, cause: EndCause) -> Result<()> {
    let _entered = root.memory_pool.enter();
    let ended = first.end(
        Status::Discarded,
        Wallet {
            id: first.id,
            anchor: first.id,
        },
        cause,
    );
    root.forget_names();
    ended.map(drop)
}
