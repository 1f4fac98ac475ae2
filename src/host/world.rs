//! The host's hold on one world: what it is, its money, and taking its turn.

use std::sync::Arc;
use std::time::Duration;

use async_lock::MutexGuardArc;
use futures_lite::FutureExt;

use super::parcels::Visit;
use super::roots::OpenRoot;
use super::{Host, RootOptions};
use crate::background;
use crate::capabilities;
use crate::effects::Declaration;
use crate::error::{Code, Error, Result};
use crate::limits::{CancelToken, Limits, Meter, with_stack};
use crate::value::{Data, Text, Value};
use crate::worlds::{self, Amounts, Checkout, Descriptor, Node, Owner, Status, Tree};

/// A world that the host owns: a root, a named world, or a fork that Rust code made.
///
/// Clones stand for the same world. Evaluations in different worlds run in parallel, and those in
/// one world take turns. A fork without a name is discarded when its last clone is dropped.
#[derive(Clone)]
pub struct World {
    held: Arc<Held>,
    root: Arc<OpenRoot>,
    host: Host,
    /// Who acts through this handle.
    actor: Text,
}

/// Who acts, unless the host says otherwise.
pub(super) const DEFAULT_ACTOR: &str = "host";
const MAX_ACTOR: usize = 256;

/// How often a host's watcher hears that work still waits for a turn.
const WAIT_TICK: Duration = Duration::from_millis(50);

struct Held {
    node: Arc<Node>,
    /// Only a fork without a name has this, which keeps its parent from being dropped first.
    parent: Option<World>,
}

impl Drop for Held {
    fn drop(&mut self) {
        if let Some(parent) = self.parent.take() {
            // A failure to clean up is kept by the root, for the host to retry.
            let _ = parent.node().abandon(&self.node);
            with_stack(|| drop(parent));
        }
    }
}

/// The totals of a root world and all of its forks. For each resource, minted = spent + held.
#[derive(Clone, Debug, PartialEq, Eq, serde::Serialize)]
#[non_exhaustive]
pub struct Totals {
    /// What the host has minted.
    pub minted: Amounts,
    /// What has been spent.
    pub spent: Amounts,
    /// What all the wallets hold.
    pub held: Amounts,
}

pub(super) type Turn = Option<MutexGuardArc<()>>;

impl World {
    /// The first world of `root`.
    pub(super) fn root(host: Host, root: Arc<OpenRoot>) -> Result<Self> {
        let held = Held {
            node: root.tree.named(Tree::MAIN)?,
            parent: None,
        };
        Ok(Self {
            held: Arc::new(held),
            root,
            host,
            actor: DEFAULT_ACTOR.into(),
        })
    }

    /// Another world of the same tree, with the same actor. Only one without a name has a `parent`.
    pub(super) fn with_node(&self, node: Arc<Node>, parent: Option<Self>) -> Self {
        self.with_held(Arc::new(Held { node, parent }))
    }

    fn with_held(&self, held: Arc<Held>) -> Self {
        Self {
            held,
            ..self.clone()
        }
    }

    /// The same world, with the capabilities and the limits of `host`, which must be
    /// [beside](super::Builder::build_beside) the host that owns it, or be that one.
    pub fn through(&self, host: &Host) -> Result<Self> {
        if !host.owner().is(self.host.owner()) {
            return Err(
                Error::bad_argument("the two hosts do not share their worlds")
                    .with_hint("build one beside the other"),
            );
        }
        if host.is(&self.host) {
            return Ok(self.clone());
        }
        if let Some(visit) = &self.root.visit {
            let mut root = OpenRoot::new(&host.0, self.tree(), RootOptions::new());
            root.visit = Some(visit.clone());
            return Ok(Self {
                root: Arc::new(root),
                host: host.clone(),
                ..self.clone()
            });
        }
        // Asking for its root would make a new one.
        if self.tree().removing.is_cancelled() {
            return Err(Error::new(
                Code::AlreadySettled,
                "the world's root was removed",
            ));
        }
        let root = host.root(&self.tree().name, RootOptions::new())?;
        Ok(Self {
            held: self.held.clone(),
            actor: self.actor.clone(),
            ..root
        })
    }

    /// Another world of the same tree, which has a name.
    pub(super) fn relative(&self, node: Arc<Node>) -> Self {
        self.with_node(node, None)
    }

    /// The same world, with `name` as who acts. Commits and receipts are stamped with it, and no
    /// script can change it. The forks, Runs and other worlds that the new handle gives have it too.
    pub fn acting_as(&self, name: &str) -> Result<Self> {
        if name.trim().is_empty() || name.len() > MAX_ACTOR || name.contains(char::is_control) {
            let name = Value::from(name).preview(MAX_ACTOR);
            let hint = format!("give one line of text, of up to {MAX_ACTOR} bytes");
            return Err(Error::bad_argument(format!("{name} cannot name who acts")).with_hint(hint));
        }
        Ok(Self {
            actor: name.into(),
            ..self.clone()
        })
    }

    /// Who acts through this handle: `host`, unless [`Self::acting_as`] has said otherwise.
    pub fn actor(&self) -> &str {
        &self.actor
    }

    /// A working copy in which this handle's actor does `action`. The caller holds the world's turn.
    pub(super) fn check_out(&self, action: &str) -> Result<Checkout> {
        let world = self.check_out_even_if_packed(action)?;
        world.require_unpacked()?;
        Ok(world)
    }

    pub(super) fn check_out_even_if_packed(&self, action: &str) -> Result<Checkout> {
        self.node().hand_to(&self.root.offer)?;
        let mut world = self.node().check_out(Owner::Host)?;
        world.set_stamp(&self.actor, action);
        Ok(world)
    }

    /// Waits for another host's work in this world to end, so that any more of it counts as a handover.
    pub(super) fn take_over(&self) -> Result<()> {
        let offer = &self.root.offer;
        if Arc::ptr_eq(&self.node().committed(Owner::Host)?.policy().offer, offer) {
            return Ok(());
        }
        let _turn = futures_lite::future::block_on(self.turn(&[]))?;
        self.node().hand_to(offer)
    }

    pub(super) fn tree(&self) -> &Arc<Tree> {
        &self.root.tree
    }

    /// What it arrived with, if this very world was unpacked.
    pub(super) fn visit(&self) -> Option<&Visit> {
        let visit = self.root.visit.as_deref();
        visit.filter(|visit| visit.world == self.node().id)
    }

    /// Fails in a world that was unpacked, and in all of its forks.
    pub(super) fn require_own_outbox(&self) -> Result<()> {
        if self.root.visit.is_none() {
            return Ok(());
        }
        let message = "only the host that packed a fork can send or drop the entries of its outbox";
        Err(Error::new(Code::NotOwner, message).with_hint("pack it, claim it, and send them there"))
    }

    pub(super) fn limits(&self) -> &Limits {
        &self.root.limits
    }

    pub(super) fn node(&self) -> &Arc<Node> {
        &self.held.node
    }

    /// The host that this world belongs to.
    pub fn host(&self) -> &Host {
        &self.host
    }

    /// The id that descriptors, Runs and receipts show.
    pub fn id(&self) -> String {
        self.node().id.to_string()
    }

    /// Its name among its root's worlds, where the root itself is `main`.
    pub fn name(&self) -> Option<String> {
        self.node().name().map(|name| name.to_string())
    }

    /// `#{id, parent, purpose, owner, status, systems}`, with `name` if it has one.
    pub fn describe(&self) -> Data {
        self.descriptor().into()
    }

    /// Like [`Self::describe`], as Rust's types.
    pub fn descriptor(&self) -> Descriptor {
        self.node().describe()
    }

    /// Whether it is neither merged nor discarded.
    pub fn is_open(&self) -> bool {
        self.node().status() == Status::Open
    }

    /// The world that it was forked from, while it is open.
    pub fn parent(&self) -> Option<Self> {
        let parent = self.node().hosted()?.parent.clone()?;
        Some(match &self.held.parent {
            Some(held) => self.with_held(held.held.clone()),
            None => self.relative(parent),
        })
    }

    /// The world of the same root that has this name. It may be settled.
    pub fn named(&self, name: &str) -> Result<Self> {
        self.tree().named(name).map(|node| self.relative(node))
    }

    /// Whether this world, which has a name and may be settled, lies beneath `ancestor`.
    pub fn descends_from(&self, ancestor: &Self) -> bool {
        let tree = self.tree();
        tree.descends_from(self.node(), ancestor.node().id)
    }

    /// Fails if a fork of this name would replace a record that is not this world's to replace: a
    /// Run's, or that of a world that does not descend from this one. A script's `transfer` is held
    /// to this, and so should any name be that untrusted code has chosen.
    pub fn require_free_name(&self, name: &str) -> Result<()> {
        let tree = self.tree();
        tree.require_name_for(&name.into(), self.node().id)
    }

    /// This world and its open descendants that have names, each before its own children.
    pub fn worlds(&self) -> Vec<Self> {
        let mut found = Vec::new();
        let mut pending = vec![self.clone()];
        while let Some(world) = pending.pop() {
            let mut children = world.node().hosted_children();
            children.retain(|child| child.name().is_some() && !child.is_running());
            children.sort_by_cached_key(|child| std::cmp::Reverse(child.name()));
            pending.extend(children.into_iter().map(|child| self.relative(child)));
            found.push(world);
        }
        found
    }

    /// What this world can call, beyond Rhai's own library. A mounted namespace is among it once
    /// it has been loaded, as [`Self::help`] does.
    pub fn declarations(&self) -> Result<Vec<Declaration>> {
        Ok(capabilities::declarations(
            &self.host().0.runtime,
            self.committed()?.policy(),
        ))
    }

    /// What `help(topic)` gives in this world.
    pub fn help(&self, topic: Option<&str>) -> Result<String> {
        let runtime = &self.host().0.runtime;
        let policy = self.committed()?.policy().clone();
        let watchdog = self.root_meter(self.cancel_tokens(None)).watchdog();
        futures_lite::future::block_on(capabilities::reference(runtime, &policy, topic, &watchdog))
    }

    /// The functions of this world that `query` names, as a namespace, a type or a function, or else
    /// those that have its words in their descriptions, the best first. Rhai's own are among them.
    pub fn find_functions(&self, query: &str) -> Result<Vec<Declaration>> {
        Ok(capabilities::find_functions(&self.declarations()?, query))
    }

    /// The signatures of this world's capabilities, and its tools, short enough for a model's prompt.
    pub fn overview(&self) -> Result<String> {
        let runtime = &self.host().0.runtime;
        let world = self.committed()?;
        let watchdog = self.root_meter(self.cancel_tokens(None)).watchdog();
        futures_lite::future::block_on(capabilities::overview(runtime, world.policy(), &watchdog))
    }

    /// Adds money to this world's wallet.
    pub fn mint(&self, resource: &str, amount: i64) -> Result<()> {
        let wallet = self.wallet_to_fund()?;
        let amounts = Amounts::from([(resource.into(), amount)]);
        self.tree().ledger.mint(wallet, &amounts)?;
        // A later commit would store it, and a caller who tries again would then have minted twice.
        let unmint = |_: &_| self.tree().ledger.unmint(wallet, &amounts);
        self.tree().sync().inspect_err(unmint)
    }

    /// Adds to this world's wallet what brings all that its root ever minted of `resource` up to
    /// `cap`, and gives that amount. So a host that calls it at each start mints only once.
    pub fn mint_up_to(&self, resource: &str, cap: i64) -> Result<i64> {
        let tree = self.tree();
        let wallet = self.wallet_to_fund()?;
        let minted = tree.ledger.mint_up_to(wallet, resource, cap);
        if minted > 0 {
            tree.sync()?;
        }
        Ok(minted)
    }

    fn wallet_to_fund(&self) -> Result<crate::worlds::Wallet> {
        let world = self.committed()?;
        world.require_unpacked()?;
        Ok(world.wallet())
    }

    /// What this world's wallet holds.
    pub fn balance(&self) -> Result<Amounts> {
        Ok(self.tree().ledger.balance(self.committed()?.wallet()))
    }

    /// The money of this world's root, with all of its forks.
    pub fn totals(&self) -> Totals {
        let (accounts, held) = self.tree().ledger.totals();
        Totals {
            minted: accounts.minted,
            spent: accounts.spent,
            held,
        }
    }

    /// The bytes that this world's root and all of its forks keep alive, as the limit counts them.
    pub fn memory_used(&self) -> usize {
        self.tree().memory_pool.used()
    }

    /// The descriptors of the settled worlds that a [`System`](crate::System) failed to clean up after.
    pub fn leftovers(&self) -> Vec<Data> {
        self.tree()
            .leftovers()
            .into_iter()
            .map(Data::from)
            .collect()
    }

    /// Asks the systems again to free the [`Self::leftovers`]. It is safe to repeat.
    pub fn retry_cleanup(&self) -> Result<()> {
        self.tree().retry_cleanup()
    }

    /// The state that the last evaluation or settlement left.
    pub(super) fn committed(&self) -> Result<worlds::WorldState> {
        let mut world = self.node().committed(Owner::Host)?;
        world.accept_offer(&self.root.offer);
        Ok(world)
    }

    /// All that may stop work in this world.
    pub(super) fn cancel_tokens(&self, own: Option<&CancelToken>) -> Vec<CancelToken> {
        let discarding = self
            .node()
            .hosted()
            .map(|hosted| hosted.discarding.lock().clone());
        own.cloned()
            .into_iter()
            .chain(discarding)
            .chain([self.tree().removing.clone()])
            .collect()
    }

    /// Waits until nothing else works on this world, or until one of `cancel` says to stop.
    pub(super) async fn turn(&self, cancel: &[CancelToken]) -> Result<Turn> {
        let Some(hosted) = self.node().hosted() else {
            return Ok(None);
        };
        let cancelled = async {
            CancelToken::any_cancelled(cancel).await;
            Err(Error::new(Code::Cancelled, "the evaluation was cancelled"))
        };
        async { Ok(Some(hosted.turn.lock_arc().await)) }
            .or(cancelled)
            .or(self.watch_wait())
            .await
    }

    /// Ends only if the host's watcher gives up the wait for this world's turn.
    async fn watch_wait(&self) -> Result<Turn> {
        let Some(watch) = &self.host.0.wait_watcher else {
            return std::future::pending().await;
        };
        loop {
            watch(self)?;
            background::sleep(WAIT_TICK).await;
        }
    }

    pub(super) fn root_meter(&self, cancel: Vec<CancelToken>) -> Meter {
        Meter::new(self.limits().bounds(&self.tree().memory_pool, cancel))
    }
}

impl std::fmt::Debug for World {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "World({})", self.name().unwrap_or_else(|| self.id()))
    }
}
