//! Forking and settling from Rust. The host is one more owner, and uses the same code as scripts.

use std::sync::Arc;

use futures_lite::future::block_on;
use tracing::Instrument;

use super::World;
use crate::capabilities;
use crate::error::{Error, Remedy, Result};
use crate::limits::{CancelToken, Meter};
use crate::value::{Data, Text};
use crate::worlds::{
    self, Descriptor, ForkOptions, MergedFork, Owner, RunRecord, Settlement, Side, StaleReads,
    Status,
};

/// How a fork is merged or refreshed. By default a conflict is an error, and changes nothing.
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct MergeOptions {
    pub(super) winner: Option<Side>,
    stale: StaleReads,
    pub(super) only: Option<Vec<String>>,
    reviewed: Option<String>,
}

impl MergeOptions {
    /// The defaults.
    pub fn new() -> Self {
        Self::default()
    }

    /// Gives this side each key that the two sides changed differently.
    pub fn on_conflict(self, winner: Side) -> Self {
        Self {
            winner: Some(winner),
            ..self
        }
    }

    /// Goes on even if the parent has changed what the fork read.
    pub fn accept_stale(self) -> Self {
        Self {
            stale: StaleReads::Accept,
            ..self
        }
    }

    /// Takes this system, and any others named so, and leaves the rest of the fork open.
    ///
    /// A merge also takes `SYSTEM:PREFIX`, such as `fs:src/`, for the changed keys under that prefix.
    /// If the prefix is the whole path of a file or a folder, it means only that one.
    pub fn only(mut self, system: &str) -> Self {
        self.only.get_or_insert_default().push(system.into());
        self
    }

    /// Refuses with `stale_review` unless the fork's changes and conflicts are those of this [`Review`](super::Review) token.
    pub fn reviewed(self, token: &str) -> Self {
        Self {
            reviewed: Some(token.into()),
            ..self
        }
    }
}

/// What is done with a fork and its parent, while both are held.
#[derive(Clone, Copy)]
pub(super) enum SettleAction {
    Merge,
    /// Fails where a merge would, apart from open children, and changes nothing.
    Rehearse,
    Refresh,
}

impl World {
    /// A fork with the same authority and no money, in constant time. It lasts as long as it is held.
    pub fn fork(&self) -> Result<Self> {
        self.fork_with(None, &ForkOptions::new())
    }

    /// A durable fork, which lasts until it is merged or discarded, in the home if there is one.
    pub fn fork_named(&self, name: &str) -> Result<Self> {
        self.fork_with(Some(name), &ForkOptions::new())
    }

    /// A fork with less authority, with money, or with both. With a `name` it is durable.
    pub fn fork_with(&self, name: Option<&str>, options: &ForkOptions) -> Result<Self> {
        block_on(self.fork_async(name, options))
    }

    /// Like [`Self::fork_with`], but holds no thread while it waits for this world's turn.
    pub async fn fork_async(&self, name: Option<&str>, options: &ForkOptions) -> Result<Self> {
        self.require_no_run()?;
        self.fork_for(name.map(Text::from), None, |_, _| Ok(options.clone()))
            .await
    }

    pub(super) async fn fork_for(
        &self,
        name: Option<Text>,
        run: Option<RunRecord>,
        options: impl FnOnce(&worlds::WorldState, &Meter) -> Result<ForkOptions>,
    ) -> Result<Self> {
        let _turn = self.turn(&[]).await?;
        let mut transaction = self.begin(Vec::new())?;
        if transaction
            .world
            .slots()
            .iter()
            .any(|(_, slot)| slot.following)
        {
            // The fork's basis must be a state that this world has had, or its reads would look stale.
            transaction.commit(None)?;
        }
        let parent = name.is_none().then(|| self.clone());
        let node = transaction.edit(|world, meter| {
            let options = options(world, meter)?;
            for stubbed in options.stubs.keys() {
                if name.is_some() {
                    return Err(Error::bad_argument("a world with a name cannot have stubs")
                        .with_hint("use the stubs in a fork of it, and merge that first"));
                }
                capabilities::require_live(stubbed, &self.host().0.runtime, world.policy())?;
            }
            world.fork_for_host(&options, name, run)
        })?;
        Ok(self.with_node(node, parent))
    }

    /// Merges this fork's systems, never its variables, into its parent, and gives its descriptor.
    pub fn merge(&self) -> Result<Data> {
        self.merge_with(&MergeOptions::new())
    }

    /// Like [`Self::merge`], with options.
    pub fn merge_with(&self, options: &MergeOptions) -> Result<Data> {
        block_on(self.merge_async(options))
    }

    /// Like [`Self::merge_with`], but holds no thread while it waits for evaluations to end.
    pub async fn merge_async(&self, options: &MergeOptions) -> Result<Data> {
        self.require_no_run()?;
        self.require_released()?;
        let options = self.sparing_unsaved_files(options);
        if !self.dispensable_runs().is_empty() {
            // A merge that is bound to fail must not cost a Run.
            if options.only.is_none() {
                self.settle_with(&options, SettleAction::Rehearse).await?;
            }
            self.discard_dispensable_runs().await?;
        }
        self.settle_with(&options, SettleAction::Merge).await
    }

    /// Takes in the parent's changes, and moves the basis.
    pub fn refresh(&self, options: &MergeOptions) -> Result<Data> {
        self.require_no_run()?;
        self.committed()?;
        block_on(self.settle_with(options, SettleAction::Refresh))
    }

    /// Fails as a merge would, if the host has checks for this world's parent.
    pub(super) fn rehearse_host_checks(&self) -> Result<()> {
        let parent = self.parent_to_settle_with()?;
        if self.host().0.runtime.checks_of(parent.node()).is_empty() {
            return Ok(());
        }
        block_on(self.settle_with(&MergeOptions::new(), SettleAction::Rehearse)).map(drop)
    }

    pub(super) async fn settle_with(
        &self,
        options: &MergeOptions,
        action: SettleAction,
    ) -> Result<Data> {
        let parent = self.parent_to_settle_with();
        let _turns = match &parent {
            Ok(parent) => Some((parent.turn(&[]).await?, self.turn(&[]).await?)),
            Err(_) => None,
        };
        let mut meter = self.root_meter(Vec::new());
        let how = Settlement {
            actor: Owner::Host,
            winner: options.winner,
            stale: options.stale,
            only: options.only.as_deref(),
            watchdog: &meter.watchdog(),
        };
        if let Some(descriptor) = self.node().repeated(Status::Merged, how)? {
            return Ok(descriptor.into());
        }
        self.require_at_home()?;
        let name = self.name().unwrap_or_else(|| self.id());
        let mut parent = parent?.check_out(&format!("merge {name}"))?;
        let memory_pool = parent.policy().memory_pool.clone();
        let work = async {
            if let Some(token) = &options.reviewed {
                self.require_reviewed(token, &parent, &meter)?;
            }
            self.perform_action(action, &mut parent, how, &mut meter)
                .await
        };
        let span = tracing::info_span!("settle", world = %self.node().id);
        memory_pool
            .scope(work)
            .instrument(span)
            .await
            .map(Data::from)
    }

    async fn perform_action(
        &self,
        action: SettleAction,
        parent: &mut worlds::WorldState,
        how: Settlement<'_>,
        meter: &mut Meter,
    ) -> Result<Descriptor> {
        let runtime = &self.host().0.runtime;
        let node = self.node();
        match action {
            SettleAction::Merge => {
                if node.name().is_some() {
                    parent.set_merged(MergedFork {
                        id: node.id,
                        proposal: self.proposal()?,
                    });
                }
                runtime.merge(parent, node, how, meter).await
            }
            SettleAction::Rehearse => {
                parent.require_no_conflict(node, how)?;
                runtime.require_checks(parent, node, how, meter).await?;
                Ok(node.describe())
            }
            SettleAction::Refresh => parent.refresh(node, how),
        }
    }

    /// Cancels this fork's evaluations, drops it, and gives its descriptor. Its money returns to its parent.
    pub fn discard(&self) -> Result<Data> {
        block_on(self.discard_async())
    }

    /// Like [`Self::discard`], but holds no thread while evaluations stop.
    pub async fn discard_async(&self) -> Result<Data> {
        self.discard_systems(None).await
    }

    /// Discards the children that scripts have left open, as the end of a Run does.
    pub fn discard_children(&self) -> Result<()> {
        self.require_no_run()?;
        let _turn = block_on(self.turn(&[]))?;
        self.node().discard_children()?;
        self.tree().sync()
    }

    pub(super) async fn discard_systems(&self, only: Option<&[String]>) -> Result<Data> {
        let node = self.node();
        let parent = self.parent_to_settle_with();
        if parent.is_ok() {
            self.discard_dispensable_runs().await?;
        }
        let stops_work =
            only.is_none() && parent.is_ok() && node.require_no_hosted_children().is_ok();
        let _stop = node.hosted().filter(|_| stops_work).map(DiscardGuard::new);
        let _turn = self.turn(&[]).await?;
        let watchdog = &self.root_meter(Vec::new()).watchdog();
        let how = Settlement {
            only,
            ..Settlement::new(Owner::Host, watchdog)
        };
        if let Some(descriptor) = node.repeated(Status::Discarded, how)? {
            return Ok(descriptor.into());
        }
        if only.is_some() {
            self.require_at_home()?;
        }
        let parent = parent?;
        parent
            .node()
            .discard(node, parent.committed()?.wallet(), how)
            .map(Data::from)
    }

    pub(super) fn parent_to_settle_with(&self) -> Result<Self> {
        self.parent().ok_or_else(|| {
            Error::bad_argument(
                "`main` is not a fork, so it has no parent to compare or settle with",
            )
            .with_hint("name a fork")
            .with_remedy(Remedy::ListWorlds)
        })
    }

    /// Divides this fork into parts that are settled alone. Each open system must be in exactly one,
    /// but an untouched `outbox`, `chat` or `db` may be left out.
    pub fn partition(&self, parts: &[&[&str]]) -> Result<Vec<Part>> {
        let world = self.committed()?;
        self.parent_to_settle_with()?;
        let mut named = parts.concat();
        let mut open = Vec::new();
        for (system, _) in world.slots().open() {
            let name = world.tree().catalog.name(system).as_str();
            if named.contains(&name) || !world.needs_no_settling(system) {
                open.push(name);
            }
        }
        open.sort_unstable();
        named.sort_unstable();
        if named != open || parts.iter().any(|part| part.is_empty()) {
            return Err(Error::bad_argument(format!(
                "the parts {parts:?} do not cover each system once"
            ))
            .with_hint(format!(
                "put each of {open:?} in exactly one part, and leave no part empty"
            )));
        }
        let part = |systems: &&[&str]| Part {
            world: self.clone(),
            systems: systems.iter().map(|&name| name.into()).collect(),
        };
        Ok(parts.iter().map(part).collect())
    }
}

/// Cancels a world's evaluations for as long as it lives. A world whose discard fails works on.
struct DiscardGuard(Arc<worlds::Hosted>);

impl DiscardGuard {
    fn new(hosted: Arc<worlds::Hosted>) -> Self {
        hosted.discarding.lock().cancel();
        Self(hosted)
    }
}

impl Drop for DiscardGuard {
    fn drop(&mut self) {
        *self.0.discarding.lock() = CancelToken::new();
    }
}

/// Some systems of a fork, from [`World::partition`]. The fork ends when its last part is settled.
#[derive(Clone, Debug)]
pub struct Part {
    world: World,
    systems: Vec<String>,
}

impl Part {
    /// The systems in this part.
    pub fn systems(&self) -> &[String] {
        &self.systems
    }

    /// What the fork has changed in them.
    pub fn diff(&self) -> Result<Data> {
        self.world.diff_of(Some(&self.systems))
    }

    /// Merges them, and gives the fork's descriptor.
    pub fn merge(&self, options: &MergeOptions) -> Result<Data> {
        self.world.merge_with(&MergeOptions {
            only: Some(self.systems.clone()),
            ..options.clone()
        })
    }

    /// Drops them, and gives the fork's descriptor.
    pub fn discard(&self) -> Result<Data> {
        block_on(self.world.discard_systems(Some(&self.systems)))
    }
}
