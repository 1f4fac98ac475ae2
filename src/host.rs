//! The public face: the builder, worlds, Runs and diagnostics. It never knows the terminal.

mod builder;
mod capability;
mod check;
mod diagnostics;
mod evaluation;
mod folder;
mod forks;
mod history;
mod mount;
mod outbox;
mod parcels;
mod patch;
mod proposals;
mod receipts;
mod recording;
mod review;
mod roots;
mod runs;
mod scope;
mod script;
mod variables;
mod world;

use std::collections::BTreeMap;
use std::sync::Arc;

use parking_lot::Mutex;

pub use builder::Builder;
pub use capability::Capability;
pub use evaluation::Outcome;
pub use folder::{FileAction, FileChange, FolderOptions, Prefer, SkipCause};
pub use forks::{MergeOptions, Part};
pub use history::CommitDiff;
pub use outbox::OutboxEntry;
pub use review::Review;
pub use roots::RootOptions;
pub use runs::{Run, RunInfo, RunOptions, RunStatus};
pub use scope::{Lease, WorldScope};
pub use script::Script;
pub use variables::Checkpoint;
pub use world::{Totals, World};

use crate::effects::Recordings;
use crate::error::{Code, Error, Result};
use crate::interp::Program;
use crate::limits::Limits;
use crate::limits::Meter;
use crate::memory::MemoryPool;
use crate::runtime::{Printer, Runtime};
use crate::store::{Codec, Home};
use crate::worlds::Settle;
use crate::worlds::{Catalog, Granted, Tree};
use roots::OpenRoot;

/// A sandbox: one Rhai engine, its capabilities, and any number of root worlds.
///
/// Clones stand for the same host. It closes once they and all of its [`World`]s are dropped.
#[derive(Clone)]
pub struct Host(Arc<Shared>);

/// Hears that work waits for a world's turn, and may end the wait.
type WaitWatcher = Arc<dyn Fn(&World) -> Result<()> + Send + Sync>;

struct Shared {
    runtime: Runtime,
    catalog: Arc<Catalog>,
    codecs: Vec<Codec>,
    limits: Limits,
    printer: Option<Printer>,
    wait_watcher: Option<WaitWatcher>,
    seed: u64,
    recordings: Recordings,
    /// What a root world may use.
    namespaces: Granted,
    effects: Granted,
    home: Option<Arc<Home>>,
    /// The host whose worlds this one works in, if they are not its own.
    owner: Option<Host>,
    roots: Mutex<BTreeMap<String, Arc<OpenRoot>>>,
}

impl Drop for Shared {
    fn drop(&mut self) {
        if self.owner.is_some() {
            return;
        }
        for root in self.roots.get_mut().values() {
            root.tree.close();
        }
    }
}

impl Host {
    /// The folder in a home where the process that has it open may keep a socket for others.
    pub const SOCKET_FOLDER: &str = crate::store::SOCKET_FOLDER;

    /// One page on Rhai and on worlds, for the prompt of a model that writes scripts.
    /// [`World::overview`] adds what one world may call.
    pub const PRIMER: &str = crate::capabilities::PRIMER;

    /// A host in memory, with the default limits, no live effect and no `interp`.
    pub fn new() -> Self {
        Builder::default().assemble(None)
    }

    /// Chooses what a host offers.
    pub fn builder() -> Builder {
        Builder::default()
    }

    /// Call this in a child process that the system's `fork` has made. It would otherwise give the
    /// same default seeds, ids and keys of calls as its parent and its siblings.
    pub fn reseed_process() -> Result<()> {
        let failure = |error| Error::new(Code::Io, format!("there is no randomness: {error}"));
        rand::rng().reseed().map_err(failure)?;
        crate::worlds::Id::start_anew();
        Ok(())
    }

    /// The seed from which all of the host's randomness comes.
    pub fn seed(&self) -> u64 {
        self.0.seed
    }

    /// The folder of its home, if it has one.
    pub fn home(&self) -> Option<&std::path::Path> {
        Some(&self.0.home.as_ref()?.path)
    }

    /// Frees the home now, even if worlds are still held or at work. Nothing more is stored, so the
    /// next host finds that work as after a crash. Dropping the host and its worlds frees it too.
    pub fn close_home(&self) {
        let shared = &self.owner().0;
        let Some(home) = &shared.home else {
            return;
        };
        for root in shared.roots.lock().values() {
            // Spending is on the disk before each live call, so a failure here refunds none.
            let _ = root.tree.sync();
        }
        home.close();
    }

    /// The root world `main`.
    pub fn main(&self) -> Result<World> {
        self.root(Tree::MAIN, RootOptions::new())
    }

    /// The root world with this name, which is made, or read from the home, on first use.
    ///
    /// Each root has its own wallet, its own limits and its own names for forks. `options` apply
    /// only when this call is the one that opens it.
    pub fn root(&self, name: &str, options: RootOptions) -> Result<World> {
        let mut roots = self.0.roots.lock();
        let root = match (roots.get(name), &self.0.owner) {
            (Some(root), None) if root.is_provisional => roots::visit(&self.0, &root.tree, options),
            (Some(root), None) => root.clone(),
            (None, None) => return self.open_root(&mut roots, name, Some(options)),
            (Some(root), Some(_)) if !root.tree.removing.is_cancelled() => root.clone(),
            (_, Some(owner)) => roots::visit(&self.0, &owner.tree_for_guest(name)?, options),
        };
        roots.insert(name.into(), root.clone());
        World::root(self.clone(), root)
    }

    /// The host whose worlds these are.
    fn owner(&self) -> &Self {
        self.0.owner.as_ref().map_or(self, Self::owner)
    }

    fn is(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }

    fn tree_for_guest(&self, name: &str) -> Result<Arc<Tree>> {
        if let Some(owner) = &self.0.owner {
            return owner.tree_for_guest(name);
        }
        let mut roots = self.0.roots.lock();
        match roots.get(name) {
            Some(root) => Ok(root.tree.clone()),
            None => Ok(self.open_root(&mut roots, name, None)?.tree().clone()),
        }
    }

    fn open_root(
        &self,
        roots: &mut BTreeMap<String, Arc<OpenRoot>>,
        name: &str,
        options: Option<RootOptions>,
    ) -> Result<World> {
        let root = roots::open(&self.0, name, options)?;
        roots.insert(name.into(), root.clone());
        let world = World::root(self.clone(), root)?;
        world.note_killed_runs()?;
        Ok(world)
    }

    /// The names of the root worlds, sorted, with those in the home that are not open yet.
    pub fn roots(&self) -> Vec<String> {
        if let Some(owner) = &self.0.owner {
            return owner.roots();
        }
        let open = self.0.roots.lock();
        let mut names = self
            .0
            .home
            .as_deref()
            .map(Home::unopened_roots)
            .unwrap_or_default();
        names.extend(open.keys().cloned());
        names.sort();
        names
    }

    /// Cancels a root's evaluations, and frees it and all of its forks, in the home too.
    pub fn remove_root(&self, name: &str) -> Result<()> {
        if let Some(owner) = &self.0.owner {
            return owner.remove_root(name);
        }
        if !self.roots().iter().any(|known| known == name) {
            return Err(Error::new(
                Code::NotFound,
                format!("there is no root world named {name:?}"),
            )
            .with_hint("`Host::roots` lists them"));
        }
        let tree = self.root(name, RootOptions::new())?.tree().clone();
        let removed = futures_lite::future::block_on(tree.remove());
        let root = self.0.roots.lock().remove(name);
        if let Some(root) = root {
            root.offer.withdraw();
        }
        removed
    }

    /// Parses a script now, so that any number of worlds can run it without doing so again.
    pub fn compile(&self, script: impl Into<Script>) -> Result<Script> {
        let script = script.into();
        let program = self.program(&script)?;
        Ok(script.compiled(self, program))
    }

    /// The instructions that a script is lowered to, as text for a person to read. Its form may
    /// change in any release.
    pub fn disassemble(&self, script: impl Into<Script>) -> Result<String> {
        Ok(self.program(&script.into())?.disassemble())
    }

    fn program(&self, script: &Script) -> Result<Arc<Program>> {
        let memory_pool = MemoryPool::open(None);
        let _entered = memory_pool.enter();
        let meter = &mut Meter::new(self.0.limits.bounds(&memory_pool, Vec::new()));
        script.program(self, meter)
    }
}

impl Default for Host {
    fn default() -> Self {
        Self::new()
    }
}
