//! Calls of an embedder's capabilities: effects, costs, receipts, and waiting under the limits.

mod files;
mod record;

use std::any::Any;
use std::io::Read;
use std::panic::AssertUnwindSafe;
use std::sync::Arc;
use std::time::Duration;

use futures_lite::FutureExt;
use parking_lot::Mutex;

use super::{Body, Function};
use crate::error::{Code, Error, Result};
use crate::formats::json::parse_json;
use crate::limits::{CancelToken, Meter, Watchdog};
use crate::memory::{Charge, MemoryPool};
use crate::value::{Data, Text, Value};
use crate::worlds::{Amounts, WorldState, systems};
use record::{Price, Record};

/// The fuel that a call costs, so that a loop of them soon looks at the limits.
const CALL_STEPS: usize = 256;
/// How many bytes are read between two looks at the limits.
const READ_CHUNK: u64 = 1 << 16;

/// One call of a capability, with the world that is selected.
///
/// Writes made through it reach the world only if the call succeeds. Clones stand for the same call.
#[derive(Clone)]
pub struct Call(Arc<Shared>);

struct Shared {
    args: Vec<Data>,
    world: Mutex<WorldState>,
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
        match self.0.ended.is_cancelled() {
            true => Err(Error::new(Code::Cancelled, "the call is no longer awaited")),
            false => Ok(()),
        }
    }

    /// How long the evaluation may still take, if it has a time limit.
    pub fn time_left(&self) -> Option<Duration> {
        self.0.watchdog.time_left()
    }

    /// A number from the selected world's random stream. It differs from call to call and from fork
    /// to fork, and is the same whenever the host has the same seed.
    pub fn seed(&self) -> u64 {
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
        let (_entered, mut meter) = (self.memory_pool().enter(), self.0.meter.share());
        let (mut bytes, mut _charge) = (Vec::new(), Charge::new(0));
        while source.by_ref().take(READ_CHUNK).read_to_end(&mut bytes)? > 0 {
            _charge = Charge::new(bytes.len());
            self.check_limits().and_then(|()| meter.require(0))?;
        }
        let (text, _, is_malformed) = encoding_rs::UTF_8.decode(&bytes);
        match is_malformed {
            true => Err(Error::new(
                Code::ToolFailed,
                "bad JSON: it is not UTF-8 text",
            )),
            false => parse_json(&text, Code::ToolFailed, &mut meter).map(Data),
        }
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

    /// A value of the selected world's `kb`.
    pub fn kb_get(&self, key: &str) -> Result<Option<Data>> {
        let world = self.0.world.lock();
        let value = world.read_key(systems::KB, &key.into())?;
        Ok(value.cloned().map(Data))
    }

    /// Writes to the selected world's `kb`.
    pub fn kb_put(&self, key: &str, value: impl serde::Serialize) -> Result<()> {
        let _entered = self.memory_pool().enter();
        let value = Data::from_serde(value)?.0;
        self.0.world.lock().put(&key.into(), value)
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
}

struct EndOnDrop(CancelToken);

impl Drop for EndOnDrop {
    fn drop(&mut self) {
        self.0.cancel();
    }
}

fn permit(function: &Function, args: &[Data], world: &WorldState, meter: &mut Meter) -> Result<()> {
    let name = &function.name;
    let declaration = &function.declaration;
    if let Some(namespace) = &function.namespace {
        world.policy().require_capability(namespace)?;
    }
    let lacks = |class: &&String| !world.policy().effects.contains(&Text::from(class.as_str()));
    if let Some(class) = declaration.effects.iter().find(lacks) {
        let message = format!("`{name}` has the effect {class:?}, which this world may not have");
        return Err(Error::new(Code::EffectDenied, message).with_hint(format!(
            "allow it where the world is made, with `effects: [{class:?}]`, or answer it with `stubs: #{{{name:?}: ..}}`"
        )));
    }
    if declaration.needs_approval {
        let message = format!("`{name}` needs a person's approval, and this call has none");
        return Err(Error::new(Code::EffectDenied, message).with_hint(format!(
            "leave the call to a person, or answer it with `stubs: #{{{name:?}: ..}}`"
        )));
    }
    for arg in args {
        let shape = meter.admit_data(&arg.0, "only data can be passed to a capability")?;
        meter.reserve(shape.bytes())?;
    }
    match args {
        [] => declaration.check_keys(&[]),
        [map] if map.0.as_map().is_some() => {
            declaration.check_keys(&Vec::from_iter(map.entries().map(|(key, _)| key)))
        }
        _ => Ok(()),
    }
}

/// Checks that a call may be made, and pays for it.
async fn admit(
    function: &Function,
    args: &[Data],
    record: Option<&mut Record>,
    world: &WorldState,
    meter: &mut Meter,
) -> Result<()> {
    permit(function, args, world, meter)?;
    let Some(record) = record else {
        return Ok(());
    };
    let price = match &function.estimator {
        Some(estimate) => Price::Estimate(Error::guard(&function.name, || estimate(args))?),
        None => Price::Fixed(function.declaration.cost.clone()),
    };
    record.pay(price, &meter.watchdog()).await
}

pub(super) async fn call(
    function: &Function,
    args: Vec<Value>,
    world: &mut WorldState,
    meter: &mut Meter,
) -> Result<Value> {
    meter.burn(CALL_STEPS)?;
    meter.check_clock()?;
    let args = Vec::from_iter(args.into_iter().map(Data));
    let is_live = function.declaration.is_live() || function.estimator.is_some();
    let mut record = is_live.then(|| Record::new(function, world));
    if let Err(error) = admit(function, &args, record.as_mut(), world, meter).await {
        if let Some(record) = &mut record {
            record.refuse(&error);
        }
        return Err(error);
    }
    let Body::Outside(serve) = &function.body else {
        return Err(Error::runtime(format!(
            "nothing serves `{}`",
            function.name
        )));
    };

    let call = Call(Arc::new(Shared {
        args,
        world: Mutex::new(world.clone()),
        context: world.policy().context.clone(),
        used: Mutex::default(),
        held: Mutex::default(),
        watchdog: meter.watchdog(),
        ended: CancelToken::new(),
        meter: meter.share(),
    }));
    let _ends = EndOnDrop(call.0.ended.clone());
    let work = AssertUnwindSafe(async { serve(call.clone()).await }).catch_unwind();
    let work = async {
        work.await
            .unwrap_or_else(|payload| Err(Error::panicked(&function.name, &*payload)))
    };
    let work = work.or(limit_passed(&call.0.watchdog, &function.name));
    let span = tracing::debug_span!("capability", name = function.name.as_str());
    let result = tracing::Instrument::instrument(work, span).await;

    if let Some(record) = &mut record {
        record.finish(result.as_ref().err(), call.0.used.lock().take());
    }
    call.0.held.lock().take();
    // A second try after a failure must not get the same seed.
    *world.stream_mut() = call.0.world.lock().stream().clone();
    let value = result?;
    call.0.watchdog.check()?;
    meter.require(0)?;
    world.take_systems_of(&call.0.world.lock());
    Ok(value)
}

/// Ends with the error of a limit that is passed while `awaited` has not answered.
pub(super) async fn limit_passed<T>(watchdog: &Watchdog, awaited: &str) -> Result<T> {
    let error = watchdog.expired().await;
    if error.code() == Code::LimitTime {
        return Err(error.with_remark(format!("while waiting for `{awaited}`")));
    }
    Err(error)
}
