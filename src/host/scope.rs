//! The world scope, for an embedder's own algorithms. Inference and search use the same one.

use std::collections::BTreeMap;
use std::sync::Arc;

use async_lock::MutexGuardArc;
use futures_lite::future::block_on;
use parking_lot::Mutex;

use super::evaluation::call_task;
use super::{Outcome, Script, World};
use crate::error::{Code, Error, Result};
use crate::limits::{CancelToken, Meter};
use crate::runtime::{Output, Task, Transaction};
use crate::value::Data;
use crate::worlds::{self, ForkOptions};

/// Owns speculative forks of one world, and lends them out as [`Lease`]s.
///
/// A scope's worlds are never merged or stored, and nobody holds a handle that could settle one.
/// They spend from the scope's grant, whose remainder returns when the scope ends. Dropping the
/// scope cancels its evaluations; [`Self::close`] waits for them, and reports.
///
/// ```
/// use manyworlds::{ForkOptions, Host};
///
/// let main = Host::new().main()?;
/// let scope = main.scope(&ForkOptions::new())?;
/// let (mut good, mut bad) = (scope.fork()?, scope.fork()?);
/// good.eval(r#"kb::put("score", 9)"#)?;
/// bad.exchange(&good)?;
/// assert_eq!(bad.eval(r#"kb::get("score")"#)?.as_int(), Some(9));
/// assert_eq!(scope.close()?.len(), 2);
/// assert!(main.eval(r#"kb::get("score")"#)?.is_unit());
/// # Ok::<(), manyworlds::Error>(())
/// ```
pub struct WorldScope(Arc<ScopeHandle>);

/// The use of one world of a [`WorldScope`]. Dropping it discards the world at once.
pub struct Lease {
    scope: Arc<ScopeHandle>,
    number: u64,
    place: LeaseSlot,
}

/// Locked while its world is in use, and empty once that is discarded.
type LeaseSlot = Arc<async_lock::Mutex<Option<worlds::LeasedWorld>>>;

struct ScopeHandle {
    parent: World,
    cancel: CancelToken,
    /// `None` once the scope has ended.
    open: Mutex<Option<OpenScope>>,
}

struct OpenScope {
    scope: worlds::Scope,
    /// The newest is last.
    places: BTreeMap<u64, LeaseSlot>,
    forks: u64,
}

fn ended() -> Error {
    Error::new(Code::AlreadySettled, "the world's scope has ended")
}

impl World {
    /// Opens a scope whose worlds are frozen forks of this one as it is now. Unless `options`
    /// names effects, they have none. A system that cannot be forked gives `shared_system`.
    pub fn scope(&self, options: &ForkOptions) -> Result<WorldScope> {
        self.require_no_run()?;
        let mut options = options.clone();
        options.narrowing.effects.get_or_insert_default();
        options.purpose.get_or_insert("scope".into());
        let _turn = block_on(self.turn(&[]))?;
        let mut world = self.check_out("scope")?;
        let interpreter = world.interpreter().clone();
        let open = OpenScope {
            scope: worlds::Scope::open(&mut world, &options, interpreter)?,
            places: BTreeMap::new(),
            forks: 0,
        };
        Ok(WorldScope(Arc::new(ScopeHandle {
            parent: self.clone(),
            cancel: CancelToken::new(),
            open: Mutex::new(Some(open)),
        })))
    }
}

impl ScopeHandle {
    fn fork(self: &Arc<Self>, from: Option<&worlds::LeasedWorld>) -> Result<Lease> {
        let mut open = self.open.lock();
        let open = open.as_mut().ok_or_else(ended)?;
        let _entered = open.scope.memory_pool().enter();
        if let Some(error) = self.parent.root_meter(Vec::new()).overdrawn() {
            return Err(error);
        }
        let place = Arc::new(async_lock::Mutex::new(Some(open.scope.fork(from)?)));
        open.forks += 1;
        open.places.insert(open.forks, place.clone());
        Ok(Lease {
            scope: self.clone(),
            number: open.forks,
            place,
        })
    }
}

impl WorldScope {
    /// A new fork of the world that the scope was opened on.
    pub fn fork(&self) -> Result<Lease> {
        self.0.fork(None)
    }

    /// How many of the scope's worlds exist.
    pub fn alive(&self) -> usize {
        self.0
            .open
            .lock()
            .as_ref()
            .map_or(0, |open| open.scope.alive())
    }

    /// A token that stops every evaluation in the scope, now and from then on.
    pub fn cancel_token(&self) -> CancelToken {
        self.0.cancel.clone()
    }

    /// Waits for the running evaluations, discards the worlds that are left, newest first, and
    /// gives their descriptors in that order. If a system fails to clean up, all are discarded
    /// even so, and [`World::leftovers`] lists what remains.
    pub fn close(self) -> Result<Vec<Data>> {
        block_on(self.close_async())
    }

    /// Like [`Self::close`], but holds no thread while it waits.
    pub async fn close_async(self) -> Result<Vec<Data>> {
        let OpenScope { scope, places, .. } = self.0.open.lock().take().ok_or_else(ended)?;
        let mut quiet = Vec::new();
        for place in places.values().rev() {
            quiet.push(place.lock_arc().await);
        }
        let descriptors = quiet
            .iter_mut()
            .filter_map(|place| Some(Data(place.take()?.final_descriptor())))
            .collect();
        scope.close().map(|()| descriptors)
    }
}

impl Drop for WorldScope {
    fn drop(&mut self) {
        self.0.cancel.cancel();
        let open = self.0.open.lock().take();
        // A world that is in use is discarded with its lease.
        for place in open.iter().flat_map(|open| open.places.values().rev()) {
            drop(place.try_lock().map(|mut world| world.take()));
        }
    }
}

impl Lease {
    /// A fork of this world as it is now, with a random stream of its own.
    pub fn fork(&self) -> Result<Self> {
        self.scope
            .fork(Some(block_on(self.lock()).as_ref().ok_or_else(ended)?))
    }

    /// Discards this world and stands for a fork of `source` instead. If that fails, nothing changes.
    pub fn exchange(&mut self, source: &Self) -> Result<()> {
        source.fork().map(|fork| *self = fork)
    }

    /// The world's descriptor.
    pub fn describe(&self) -> Result<Data> {
        let mut place = block_on(self.lock());
        let world = place.as_mut().ok_or_else(ended)?;
        Ok(world.node().describe().into())
    }

    /// Like [`World::eval`], under the limits of the scope's parent.
    pub fn eval(&mut self, script: impl Into<Script>) -> Result<Data> {
        block_on(self.evaluate_async(script)).result
    }

    /// Like [`World::evaluate_async`].
    pub async fn evaluate_async(&mut self, script: impl Into<Script>) -> Outcome {
        let script = script.into();
        self.perform(script.cancel.as_ref(), |_, output, meter| {
            script.task(self.scope.parent.host(), output, meter)
        })
        .await
    }

    /// Like [`World::call`].
    pub fn call(&mut self, name: &str, args: impl IntoIterator<Item = Data>) -> Result<Data> {
        block_on(self.perform(None, |world, _, meter| call_task(world, name, args, meter))).result
    }

    async fn lock(&self) -> MutexGuardArc<Option<worlds::LeasedWorld>> {
        self.place.lock_arc().await
    }

    async fn perform(
        &self,
        cancel: Option<&CancelToken>,
        task: impl FnOnce(&worlds::WorldState, &mut Output, &mut Meter) -> Result<Task>,
    ) -> Outcome {
        let parent = &self.scope.parent;
        let mut place = self.lock().await;
        let mut output = parent.output();
        let work = async {
            let (_loan, world) = place.as_mut().ok_or_else(ended)?.lend()?;
            let mut cancel = parent.cancel_tokens(cancel);
            cancel.push(self.scope.cancel.clone());
            let transaction = Transaction::for_host(world, parent.root_meter(cancel))?;
            parent
                .host()
                .complete(transaction, task, &mut output, None)
                .await
        };
        let result = work.await;
        if let Some(open) = &*self.scope.open.lock() {
            open.scope.save_reads(parent.node());
        }
        // What it spent must outlast the process, like any other spending.
        let synced = parent.tree().sync();
        Outcome::new(result.and_then(|value| synced.map(|()| value)), output)
    }
}

impl Drop for Lease {
    fn drop(&mut self) {
        let place = self
            .scope
            .open
            .lock()
            .as_mut()
            .map(|open| open.places.remove(&self.number));
        drop(place);
    }
}
