//! `world::map`: a closure for each item, in forks that run side by side.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use futures_lite::future::yield_now;

use super::{SETTLING, WORLD_STEPS, pay_for_fork, settlement};
use crate::capabilities::arguments::{self, Options, must_be};
use crate::capabilities::fork_options::{self, AUTHORITY, SYSTEMS};
use crate::capabilities::{DEFAULT_CONCURRENCY, nested};
use crate::error::{Code, Error, Result};
use crate::interp::Closures;
use crate::limits::Meter;
use crate::runtime::evaluate_child;
use crate::runtime::{
    CapabilityFunction, Context, Ending, Mode, Output, Overlap, Request, Runtime, Task,
};
use crate::value::{Array, VALUE_BYTES, Value};
use crate::worlds::{ForkGroup, ForkOptions, Node, Settlement};

/// After a failure, how long earlier items may go on computing. If one of them fails too, its error
/// is the one raised, so that the error does not depend on which thread was faster.
const GRACE: Duration = Duration::from_millis(100);

pub fn function() -> CapabilityFunction {
    nested(
        "world::map(items, closure, options?)",
        "Calls `closure(item)` for each item of an array or a range, each in a fork of its own, side by \
         side, and gives the values in order. The forks spend from this world's wallet, and merge in \
         order, all or none. Options: `concurrency` (16), `settle` (\"merge\" or \"discard\"), `on_error` \
         (\"fail\" or \"keep\"), and those of `merge` and `fork`, with one `grant` for all.",
        |request| Box::pin(map(request)),
    )
}

#[derive(Clone, Copy, PartialEq)]
enum MapSettlement {
    Merge,
    Discard,
}

#[derive(Clone, Copy, PartialEq)]
enum OnError {
    Fail,
    Keep,
}

/// An item whose closure has returned or failed.
struct FinishedItem {
    fork: Arc<Node>,
    result: Result<Value>,
    printed: Output,
    meter: Meter,
}

/// One call of `world::map`.
struct MapCall<'a> {
    runtime: &'a Runtime,
    output: &'a mut Output,
    meter: &'a mut Meter,
    function: Value,
    closures: Closures,
    settle: MapSettlement,
    on_error: OnError,
    how: Settlement<'a>,
    /// The items that have finished ahead of an earlier one.
    ahead: BTreeMap<usize, FinishedItem>,
    /// One for each item that is settled.
    values: Array,
    running: Overlap<'a, FinishedItem>,
    /// Declared after `running`, so that the money returns once nothing can spend it.
    group: ForkGroup,
}

fn items(given: &Value) -> Result<Box<dyn Iterator<Item = Value> + Send + '_>> {
    if let Value::Array(items) = given {
        let in_order = (0..items.len()).filter_map(|index| items.get(index));
        return Ok(Box::new(in_order.cloned()));
    }
    if let Value::Record(record) = given
        && let Some((start, end, is_inclusive)) = record.as_range()
    {
        let last = (is_inclusive && start <= end).then_some(end);
        return Ok(Box::new((start..end).chain(last).map(Value::Int)));
    }
    Err(must_be("the items", "an array or a range", given))
}

async fn map(mut request: Request<'_, '_>) -> Result<Value> {
    pay_for_fork(&mut request, 2)?;
    let given_items = request.arg(0).clone();
    let given_options = request.arg(2).clone();
    let items = items(&given_items)?;
    let function = arguments::function(request.arg(1), "the closure")?;
    let own = &["concurrency", "settle", "on_error"];
    let known = [own, SETTLING, SYSTEMS, AUTHORITY];
    let options = Options::new("world::map", &given_options, &known)?;
    let concurrency = options.count("concurrency", 1)?;
    let settlements = [
        ("merge", MapSettlement::Merge),
        ("discard", MapSettlement::Discard),
    ];
    let settle = options.choice("settle", &settlements)?;
    let reactions = [("fail", OnError::Fail), ("keep", OnError::Keep)];
    let on_error = options.choice("on_error", &reactions)?;
    let watchdog = request.meter.watchdog();
    let how = settlement(options, request.cx.world.actor(), &watchdog)?;
    let fork = fork_options::read(options, ForkOptions::new().purpose("map"), &request)?;

    let interpreter = request.interpreter();
    let closures = request.closures();
    let Request { cx, meter, .. } = request;
    let mut mapping = MapCall {
        runtime: cx.runtime,
        output: cx.output,
        meter,
        function,
        closures,
        settle: settle.unwrap_or(MapSettlement::Merge),
        on_error: on_error.unwrap_or(OnError::Fail),
        how,
        ahead: BTreeMap::new(),
        values: Array::new(),
        running: Overlap::new(&cx.runtime.threads, cx.world.policy().memory_pool.clone()),
        group: ForkGroup::open(cx.world, fork, interpreter)?,
    };
    let concurrency = concurrency.unwrap_or(DEFAULT_CONCURRENCY);
    mapping.run(items, concurrency).await?;
    match mapping.settle {
        MapSettlement::Merge => {
            let gathered = mapping.group.gathered()?;
            let how = Settlement::new(cx.world.actor(), &watchdog);
            let merge = cx.runtime.merge(cx.world, &gathered, how, mapping.meter);
            merge.await?;
        }
        MapSettlement::Discard => mapping.group.close()?,
    }
    Ok(mapping.values.into())
}

impl MapCall<'_> {
    async fn run(&mut self, items: impl Iterator<Item = Value>, concurrency: usize) -> Result<()> {
        let mut items = items.enumerate();
        loop {
            while self.running.len() < concurrency
                && let Some((index, item)) = items.next()
            {
                self.start(index, item)?;
            }
            let Some((index, finished)) = self.running.next().await else {
                return Ok(());
            };
            let fails = self.ends_the_map(&finished);
            self.ahead.insert(index, finished);
            if fails {
                return self.fail_at(index).await;
            }
            self.settle_in_order()?;
            self.meter.pause_if_due().await?;
        }
    }

    fn start(&mut self, index: usize, item: Value) -> Result<()> {
        self.meter.burn(2 * WORLD_STEPS)?;
        self.meter.require(0)?;
        let fork = self.group.fork()?;
        let mut function = self.function.clone();
        if let Value::Function(function) = &mut function {
            function.add_curry([item].into_iter());
        }
        let task = Task::Closure(function, self.closures.clone());
        let runtime = self.runtime;
        let settle = self.settle;
        let mut caller = self.group.caller().clone();
        let mut meter = self.meter.share();
        self.running.start(index, async move {
            let mut printed = Output::default();
            let cx = &mut Context::new(runtime, &mut caller, &mut printed, Mode::Plain);
            let ending = evaluate_child(cx, &fork, |_| Ok(task), Mode::Plain, &mut meter).await;
            let result = ending.and_then(|ending| {
                if settle == MapSettlement::Merge {
                    fork.require_no_children("merged")?;
                }
                let (Ending::Done(value) | Ending::Paused { payload: value, .. }) = ending;
                Ok(value)
            });
            FinishedItem {
                fork,
                result,
                printed,
                meter,
            }
        });
        Ok(())
    }

    /// Whether the item has failed in a way that `on_error` does not contain.
    fn ends_the_map(&self, item: &FinishedItem) -> bool {
        let Err(error) = &item.result else {
            return false;
        };
        self.on_error == OnError::Fail || !error.is_droppable_at(self.meter.level())
    }

    /// Settles the finished items that no unfinished one comes before.
    fn settle_in_order(&mut self) -> Result<()> {
        while let Some(mut item) = self.ahead.remove(&self.values.len()) {
            self.meter.absorb(item.meter);
            self.meter.grow(VALUE_BYTES)?;
            self.output.take_from(&mut item.printed, self.meter)?;
            let index = self.values.len();
            if item.result.is_ok() && self.settle == MapSettlement::Merge {
                let merged = self.group.merge(&item.fork, self.how);
                merged.map_err(|error| explain_conflict(error, index))?;
            } else {
                self.group.discard(&item.fork)?;
            }
            let value = item.result.unwrap_or_else(|error| error.to_caught());
            self.values.push(value);
        }
        Ok(())
    }

    /// Cancels the other items, and fails with the error of the first that has failed.
    async fn fail_at(&mut self, mut failed: usize) -> Result<()> {
        let finished = self.running.drain_calls(self.meter).await;
        self.ahead.extend(finished);
        let end = Instant::now() + GRACE;
        while self.running.len() > 0 && Instant::now() < end {
            for (index, item) in self.running.wind_down(failed) {
                if self.ends_the_map(&item) {
                    failed = failed.min(index);
                }
                self.ahead.insert(index, item);
            }
            yield_now().await;
        }
        for (index, mut item) in std::mem::take(&mut self.ahead) {
            self.output.take_from(&mut item.printed, self.meter)?;
            if index == failed {
                item.result
                    .map_err(|error| error.relabelled(format!("item {index}")))?;
            }
        }
        Ok(())
    }
}

fn explain_conflict(error: Error, index: usize) -> Error {
    if error.code() != Code::Conflict {
        return error;
    }
    error
        .about(format!("item {index} cannot merge after the items before it"))
        .with_hint(
            "pass `#{settle: \"discard\"}` if only the values matter. Otherwise let each item write keys \
             of its own, or write without reading, as `counter::add` and `kb::patch` do",
        )
}
