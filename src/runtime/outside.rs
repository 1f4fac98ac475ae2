//! Calls of an embedder's capabilities: effects, costs, receipts, and waiting under the limits.

use std::any::Any;
use std::io::Read;
use std::panic::AssertUnwindSafe;
use std::sync::Arc;
use std::time::SystemTime;

use futures_lite::FutureExt;
use futures_lite::future::Boxed;
use parking_lot::Mutex;

use super::Function;
use crate::error::{Code, Error, Result};
use crate::formats::json::parse_json;
use crate::limits::{CancelToken, Meter, Watchdog};
use crate::memory::{Charge, MemoryPool};
use crate::value::{Data, Text, Value};
use crate::worlds::{Amounts, Receipt, ReceiptOutcome, Tree, Wallet, WorldState, systems};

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

/// A live call's receipt, which is written however the call ends, even if it is dropped.
struct Record {
    root: Arc<Tree>,
    wallet: Wallet,
    number: u64,
    receipt: Receipt,
}

impl Record {
    fn new(function: &Function, world: &WorldState) -> Self {
        let receipt = Receipt {
            world: world.id().to_string(),
            within: world.wallet().anchor.to_string(),
            capability: function.name.to_string(),
            effects: function.declaration.effects.clone(),
            cost: Amounts::new(),
            outcome: ReceiptOutcome::Failed(Code::Cancelled.to_string()),
            time: SystemTime::UNIX_EPOCH
                .elapsed()
                .unwrap_or_default()
                .as_secs_f64(),
        };
        let number = world
            .tree()
            .next_receipt
            .fetch_add(1, std::sync::atomic::Ordering::Relaxed);
        Self {
            root: world.tree().clone(),
            wallet: world.wallet(),
            number,
            receipt,
        }
    }

    /// Reserves the cost, and makes all spending durable together with the receipt for it.
    fn pay(&mut self, cost: &Amounts) -> Result<()> {
        if !cost.is_empty() {
            self.root.ledger.spend(self.wallet, cost)?;
        }
        let unfinished = Receipt {
            cost: cost.clone(),
            outcome: ReceiptOutcome::Unfinished,
            ..self.receipt.clone()
        };
        self.root.set_receipt(self.number, unfinished);
        let synced = self
            .root
            .sync_before_live_call(self.receipt.effects != ["clock"]);
        match synced {
            Ok(()) => self.receipt.cost = cost.clone(),
            Err(_) => drop(self.root.ledger.correct(self.wallet, cost, &Amounts::new())),
        }
        synced
    }

    fn correct(&mut self, reported: Amounts) {
        let used = self
            .receipt
            .cost
            .clone()
            .into_iter()
            .chain(reported)
            .collect();
        self.receipt.cost = self
            .root
            .ledger
            .correct(self.wallet, &self.receipt.cost, &used);
    }
}

impl Drop for Record {
    fn drop(&mut self) {
        self.root.set_receipt(self.number, self.receipt.clone());
    }
}

struct EndOnDrop(CancelToken);

impl Drop for EndOnDrop {
    fn drop(&mut self) {
        self.0.cancel();
    }
}

fn permit(
    function: &Function,
    args: &[Value],
    world: &WorldState,
    meter: &mut Meter,
) -> Result<()> {
    function
        .namespace
        .iter()
        .try_for_each(|namespace| world.policy().require_capability(namespace))?;
    let lacks = |class: &&String| !world.policy().effects.contains(&Text::from(class.as_str()));
    if let Some(class) = function.declaration.effects.iter().find(lacks) {
        let name = &function.name;
        let message = format!("`{name}` has the effect {class:?}, which this world may not have");
        return Err(Error::new(Code::EffectDenied, message).with_hint(format!(
            "allow it where the world is made, with `effects: [{class:?}]`, or answer it with `stubs: #{{{name:?}: ..}}`"
        )));
    }
    args.iter().try_for_each(|arg| {
        let shape = meter.admit_data(arg, "only data can be passed to a capability")?;
        meter.reserve(shape.bytes())
    })
}

pub(super) async fn call(
    function: &Function,
    serve: &(dyn Fn(Call) -> Boxed<Result<Value>> + Send + Sync),
    args: Vec<Value>,
    world: &mut WorldState,
    meter: &mut Meter,
) -> Result<Value> {
    meter.burn(CALL_STEPS)?;
    meter.check_clock()?;
    let mut record = function
        .declaration
        .is_live()
        .then(|| Record::new(function, world));
    let permitted = permit(function, &args, world, meter).and_then(|()| {
        record
            .as_mut()
            .map_or(Ok(()), |record| record.pay(&function.declaration.cost))
    });
    if let Err(error) = permitted {
        if let Some(record) = &mut record {
            record.receipt.outcome = ReceiptOutcome::Refused(error.code().to_string());
        }
        return Err(error);
    }

    let call = Call(Arc::new(Shared {
        args: args.into_iter().map(Data).collect(),
        world: Mutex::new(world.clone()),
        context: world.policy().context.clone(),
        used: Mutex::default(),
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
    let span = tracing::debug_span!("capability", name = function.name.as_str());
    let expired = async { Err(call.0.watchdog.expired().await) };
    let result = tracing::Instrument::instrument(work.or(expired), span).await;

    if let Some(record) = &mut record {
        call.0
            .used
            .lock()
            .take()
            .into_iter()
            .for_each(|reported| record.correct(reported));
        record.receipt.outcome = match &result {
            Ok(_) => ReceiptOutcome::Done,
            Err(error) => ReceiptOutcome::Failed(error.code().to_string()),
        };
    }
    let value = result?;
    call.0.watchdog.check()?;
    meter.require(0)?;
    world.take_systems_of(&call.0.world.lock());
    Ok(value)
}
