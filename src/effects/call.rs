//! One call of a capability, as the code that serves it sees it.

use std::any::Any;
use std::io::Read;
use std::panic::AssertUnwindSafe;
use std::sync::Arc;
use std::time::Duration;

use futures_lite::FutureExt;
use futures_lite::future::Boxed;
use parking_lot::{Mutex, MutexGuard};
use tracing::Instrument;

use super::response::Changes;
use super::{Callee, Response};
use crate::error::{Code, Error, Result};
use crate::formats::json::parse_json;
use crate::limits::{CancelToken, Meter, Watchdog, while_waiting_for};
use crate::memory::{Charge, MemoryPool};
use crate::threads::OverlapMark;
use crate::value::{Data, Value};
use crate::worlds::{Amounts, WorldState};

/// Serves the calls of a capability, and may wait.
pub type CallHandler = Arc<dyn Fn(Call) -> Boxed<Result<Value>> + Send + Sync>;

/// How many bytes are read between two looks at the limits.
const READ_CHUNK: u64 = 1 << 16;

/// One call of a capability, with the world that is selected.
///
/// Writes made through it reach the world only if the call succeeds. Clones stand for the same call.
#[derive(Clone)]
pub struct Call(Arc<CallState>);

struct CallState {
    args: Vec<Data>,
    key: String,
    may_overlap: bool,
    world: Mutex<WorldState>,
    /// The seeds that it has taken, and the keys that it has read.
    changes: Mutex<Changes>,
    context: Option<Arc<dyn Any + Send + Sync>>,
    used: Mutex<Option<Amounts>>,
    held: Mutex<Option<Charge>>,
    watchdog: Watchdog,
    ended: CancelToken,
    meter: Meter,
}

impl Call {
    /// The arguments as the script gave them.
    pub fn args(&self) -> &[Data] {
        &self.0.args
    }

    /// A text that is the same on each try of this call, and on no other call. Hand it to a service
    /// that takes an idempotency key.
    pub fn key(&self) -> &str {
        &self.0.key
    }

    /// Whether other forks of the evaluation are at work beside this one, as in `world::map`. If not,
    /// blocking the evaluation's thread holds up nothing else of it.
    pub fn may_overlap(&self) -> bool {
        self.0.may_overlap
    }

    /// The id of the selected world.
    pub fn world_id(&self) -> String {
        self.0.world.lock().id().to_string()
    }

    /// The context that the root world was opened with, if it has this type.
    pub fn context<T: Any>(&self) -> Option<&T> {
        self.0.context.as_ref()?.downcast_ref()
    }

    /// Fails once the evaluation is out of time, cancelled or dropped. Long blocking work should
    /// ask now and then, since nothing else can stop its thread.
    pub fn check_limits(&self) -> Result<()> {
        self.0.watchdog.check()?;
        if self.0.ended.is_cancelled() {
            return Err(Error::new(Code::Cancelled, "the call is no longer awaited"));
        }
        Ok(())
    }

    /// How long the evaluation may still take, if it has a time limit.
    pub fn time_left(&self) -> Option<Duration> {
        self.0.watchdog.time_left()
    }

    /// A number from the selected world's random stream. It differs from call to call and from fork
    /// to fork, and is the same whenever the host has the same seed.
    pub fn seed(&self) -> u64 {
        self.0.changes.lock().seeds += 1;
        self.0.world.lock().stream_mut().next_seed()
    }

    /// Counts `bytes` against the memory limit, in place of what this call held before, until the
    /// call ends. It fails if there is no room for them.
    pub fn hold_memory(&self, bytes: usize) -> Result<()> {
        let _entered = self.memory_pool().enter();
        let mut held = self.0.held.lock();
        *held = None;
        self.0.watchdog.require(bytes)?;
        *held = Some(Charge::new(bytes));
        Ok(())
    }

    /// Reads one JSON value under the evaluation's limits, however much `source` holds. It blocks,
    /// and reads to the end unless a limit is passed. Malformed text gives `tool_failed`.
    pub fn read_json(&self, mut source: impl Read) -> Result<Data> {
        let _entered = self.memory_pool().enter();
        let mut meter = self.0.meter.share();
        let mut bytes = Vec::new();
        let mut _charge = Charge::new(0);
        while source.by_ref().take(READ_CHUNK).read_to_end(&mut bytes)? > 0 {
            _charge = Charge::new(bytes.len());
            self.check_limits().and_then(|()| meter.require(0))?;
        }
        let (text, _, is_malformed) = encoding_rs::UTF_8.decode(&bytes);
        if is_malformed {
            return Err(Error::new(
                Code::ToolFailed,
                "bad JSON: it is not UTF-8 text",
            ));
        }
        parse_json(&text, Code::ToolFailed, &mut meter).map(Data)
    }

    /// Reports what the call really used of `resource`, in place of what was reserved. More than
    /// that is taken as far as the wallet reaches.
    pub fn report_cost(&self, resource: &str, amount: i64) {
        self.0
            .used
            .lock()
            .get_or_insert_default()
            .insert(resource.into(), amount.max(0));
    }

    /// The selected world's state of the embedder's `system`.
    pub fn state<S: Any + Clone>(&self, system: &str) -> Result<S> {
        let world = self.0.world.lock();
        world
            .slot(world.tree().catalog.require(system)?)?
            .head
            .get()
            .cloned()
    }

    /// Changes the selected world's state of the embedder's `system`, if it has the right to.
    /// `change` must not use this call.
    pub fn change_state<S: Any + Clone + Send + Sync, T>(
        &self,
        system: &str,
        change: impl FnOnce(&mut S) -> Result<T>,
    ) -> Result<T> {
        let mut world = self.0.world.lock();
        let system = world.tree().catalog.require(system)?;
        world.change_state(system, change)
    }

    pub(crate) fn memory_pool(&self) -> MemoryPool {
        self.0.world.lock().policy().memory_pool.clone()
    }

    /// The copy of the selected world that the call works on.
    pub(crate) fn world(&self) -> MutexGuard<'_, WorldState> {
        self.0.world.lock()
    }

    /// Reads a key of a built-in system, in a way that a replay can repeat.
    pub(crate) fn read_key(&self, system: usize, key: &str) -> Result<Option<Data>> {
        let _entered = self.memory_pool().enter();
        let world = self.world();
        let value = world.read_key(system, &key.into())?;
        let read = [world.tree().catalog.name(system).clone(), key.into()];
        let read = read.into_iter().map(Value::from).collect();
        self.0.changes.lock().reads.push(read);
        Ok(value.cloned().map(Data))
    }

    pub(crate) fn watchdog(&self) -> &Watchdog {
        &self.0.watchdog
    }

    pub(super) fn new(args: Vec<Data>, key: String, world: &WorldState, meter: &Meter) -> Self {
        Self(Arc::new(CallState {
            args,
            key,
            may_overlap: OverlapMark::is_set(),
            changes: Mutex::default(),
            world: Mutex::new(world.clone()),
            context: world.policy().context.clone(),
            used: Mutex::default(),
            held: Mutex::default(),
            watchdog: meter.watchdog(),
            ended: CancelToken::new(),
            meter: meter.share(),
        }))
    }

    /// Has `callee` serve the call, until it answers or a limit is passed. If it succeeds, its
    /// writes go to `world`.
    pub(super) async fn serve(&self, callee: Callee<'_>, world: &mut WorldState) -> Response {
        let result = self.run(callee).await;
        self.0.held.lock().take();
        let own = self.world();
        // A second try after a failure must not get the same seed.
        *world.stream_mut() = own.stream().clone();
        let mut changes = Some(std::mem::take(&mut *self.0.changes.lock()));
        if result.is_ok() {
            changes = changes.and_then(|changes| changes.with_writes(world, &own));
            world.take_systems_of(&own);
        }
        Response {
            result,
            changes,
            cost: Amounts::new(),
        }
    }

    async fn run(&self, callee: Callee<'_>) -> Result<Value> {
        let name = callee.name.as_str();
        let Some(handler) = callee.handler else {
            return Err(Error::runtime(format!("nothing serves `{name}`")));
        };
        let _ends = EndOnDrop(self.0.ended.clone());
        let work = AssertUnwindSafe(async { handler(self.clone()).await }).catch_unwind();
        let work = async {
            work.await
                .unwrap_or_else(|payload| Err(Error::panicked(name, &*payload)))
        };
        let work = work.or(limit_passed(&self.0.watchdog, name));
        let span = tracing::debug_span!("capability", name);
        work.instrument(span).await
    }

    pub(super) fn take_reported_cost(&self) -> Option<Amounts> {
        self.0.used.lock().take()
    }
}

struct EndOnDrop(CancelToken);

impl Drop for EndOnDrop {
    fn drop(&mut self) {
        self.0.cancel();
    }
}

/// Ends with the error of a limit that is passed while `awaited` has not answered.
pub async fn limit_passed<T>(watchdog: &Watchdog, awaited: &str) -> Result<T> {
    let error = watchdog.expired().await;
    if error.code() == Code::LimitTime {
        return Err(while_waiting_for(awaited, error));
    }
    Err(error)
}
