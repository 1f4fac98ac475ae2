//! `world::`, and the methods of a world's id.

mod hosting;
mod map;

use std::sync::Arc;

use super::arguments::{Options, must_be, optional, text};
use super::fork_options::{self, AUTHORITY, SYSTEMS};
use super::{gather, nested, quick, reply};
use crate::error::{Error, Result};
use crate::interp::Reply;
use crate::limits::{Meter, Watchdog};
use crate::runtime::{CapabilityFunction, Context, Ending, Mode, Request, Task, evaluate_child};
use crate::value::{Array, Text, Value, fields};
use crate::worlds::{
    Descriptor, ForkOptions, Node, Owner, Paused, Rationale, Settlement, Side, StaleReads,
    WorldState,
};

/// The fuel that making, describing or settling a world costs.
const WORLD_STEPS: usize = 64;
/// The options of a merge.
const SETTLING: &[&str] = &["on_conflict", "stale"];

pub fn functions() -> Vec<CapabilityFunction> {
    let mut functions = vec![
        nested(
            "world::fork(options?)",
            "Forks this world, and gives the child's id. Options: `purpose`, `systems` (\"all\", \"none\" or a \
             list), `rights` (`#{kb: \"read\"}`), `mode` (\"frozen\" or \"following\"), `snapshots`, \
             `capabilities`, `effects`, `stubs`, `grant`, `limits` (`#{fuel, memory, seconds}`) and `seed`.",
            |request| Box::pin(async { fork(request) }),
        ),
        map::function(),
        quick("world::current()", "The id of this world.", |cx, _, _| {
            reply(cx.world.node().handle())
        }),
        quick(
            "world::children()",
            "The ids of the open children that this world owns.",
            |cx, _, meter| {
                reply(gather::<_, Array>(
                    cx.world.node().children().iter().map(Node::handle),
                    meter,
                )?)
            },
        ),
        quick(
            "world::snapshot()",
            "Each system as it is now, for a later fork's `snapshots`.",
            |cx, _, meter| {
                meter.burn(WORLD_STEPS)?;
                reply(cx.world.snapshots()?)
            },
        ),
        quick(
            "world::history()",
            "The commits that changed the systems of this durable world, or of the nearest one above, \
             newest first, as `[#{id, time, by, what}]`. Only a home keeps them.",
            |cx, _, meter| listed(cx.world.history()?, meter),
        ),
        nested(
            "World.run(code, inputs?)",
            "Runs a closure with the child selected, or source text in the child's own interpreter, with the \
             map `inputs` as variables. Only data and world ids come back.",
            |request| Box::pin(run(request, Mode::Plain)),
        ),
        quick(
            "World.diff()",
            "The child's changes, as `[#{system, key, before, after}]`.",
            |cx, args, meter| {
                let changes = node(&args[0])?
                    .committed(cx.world.actor())?
                    .diff(None, &meter.watchdog())?;
                listed(changes, meter)
            },
        ),
        quick(
            "World.conflicts()",
            "What both sides changed, as `[#{system, key, field, base, parent, child}]`, and with \
             `stale: true` what the child read and this world has changed since.",
            |cx, args, meter| {
                let child = node(&args[0])?;
                let fork = child.committed(cx.world.actor())?;
                let conflicts =
                    fork.conflicts(&child.reads(), cx.world.slots(), &meter.watchdog())?;
                listed(conflicts, meter)
            },
        ),
        nested(
            "World.merge(options?)",
            "Merges the child's systems, never its variables, into this world. `on_conflict` (\"parent\" or \
             \"child\") picks a side, and `stale: \"accept\"` merges in spite of stale reads; without them \
             a conflict changes nothing. So does a check of the host's that fails.",
            |request| Box::pin(merge(request)),
        ),
        quick(
            "World.refresh(options?)",
            "Brings this world's changes into the child. It takes `on_conflict` and `stale`.",
            |cx, args, meter| settle("refresh", cx, args, meter, WorldState::refresh),
        ),
        quick(
            "World.discard()",
            "Drops the child and its descendants.",
            |cx, args, meter| {
                settle("discard", cx, args, meter, |world, child, how| {
                    let wallet = world.wallet();
                    world.node().discard(child, wallet, how)
                })
            },
        ),
        quick(
            "World.transfer(name)",
            "Hands the child to the host, as a durable world with this name.",
            |cx, args, meter| transfer(cx, args, None, meter),
        ),
        quick(
            "World.propose(name, options?)",
            "Like `transfer`, with a reason, `why`, and `checks`: an array of source texts, each of which \
             must give `true` on the merged state, or else the host's merge fails with `check_failed`.",
            propose,
        ),
        quick(
            "World.describe()",
            "`#{id, parent, purpose, owner, status, systems}`, as data.",
            |cx, args, meter| {
                meter.burn(WORLD_STEPS)?;
                reply(cx.world.describe_other(node(&args[0])?))
            },
        ),
        nested(
            "World.start(code, inputs?)",
            "Like `run`, up to the next `savepoint`: `#{status: \"paused\", site, payload}`, or at the end \
             `#{status: \"done\", value}`.",
            |request| Box::pin(run(request, Mode::Pausing)),
        ),
        nested(
            "World.resume(value?)",
            "Goes on from a `savepoint`, which gives `value`.",
            |request| Box::pin(resume(request)),
        ),
        nested(
            "World.copy(options?)",
            "A sibling with the same changes and paused computation. Merging one copy discards the others.",
            |request| Box::pin(async { copy(request) }),
        ),
    ];
    functions.extend(hosting::functions());
    functions
}

fn node(given: &Value) -> Result<&Arc<Node>> {
    Node::of(given).ok_or_else(|| must_be("the receiver", "a world", given))
}

fn listed(items: Vec<impl Into<Value>>, meter: &mut Meter) -> Result<Reply> {
    meter.burn(WORLD_STEPS + 16 * items.len())?;
    let items = Value::from_iter(items);
    meter.require(0)?;
    reply(items)
}

/// Pays for a new world, and for reading the argument `options`.
pub fn pay_for_fork(request: &mut Request, options: usize) -> Result<()> {
    let parts = request
        .args
        .get(options)
        .and_then(Value::as_map)
        .into_iter()
        .flat_map(|map| map.values());
    let len = |part: &Value| match part {
        Value::Array(items) => items.len(),
        Value::Map(entries) => entries.len(),
        Value::Text(text) => text.len(),
        _ => 0,
    };
    request
        .meter
        .burn(WORLD_STEPS + 8 * parts.map(len).sum::<usize>())
}

fn fork(mut request: Request) -> Result<Value> {
    pay_for_fork(&mut request, 0)?;
    let options = Options::new("world::fork", request.arg(0), &[SYSTEMS, AUTHORITY])?;
    let options = fork_options::read(options, ForkOptions::new(), &request)?;
    let interpreter = request.interpreter();
    Ok(request.cx.world.fork(&options, interpreter)?.handle())
}

fn copy(mut request: Request) -> Result<Value> {
    pay_for_fork(&mut request, 1)?;
    let options = Options::new("copy", request.arg(1), &[AUTHORITY])?;
    let options = fork_options::read(options, ForkOptions::new(), &request)?;
    let original = node(&request.args[0])?;
    request.meter.reserve(original.paused_bytes())?;
    Ok(request.cx.world.copy(original, &options)?.handle())
}

async fn merge(request: Request<'_, '_>) -> Result<Value> {
    let Request {
        cx, meter, args, ..
    } = request;
    meter.burn(WORLD_STEPS)?;
    let options = Options::new("merge", optional(&args, 1), &[SETTLING])?;
    let watchdog = meter.watchdog();
    let how = settlement(options, cx.world.actor(), &watchdog)?;
    let merged = cx.runtime.merge(cx.world, node(&args[0])?, how, meter);
    merged.await.map(Value::from)
}

fn transfer(
    cx: &mut Context,
    args: &[Value],
    rationale: Option<&Rationale>,
    meter: &mut Meter,
) -> Result<Reply> {
    meter.burn(WORLD_STEPS)?;
    meter.check_clock()?;
    let child = node(&args[0])?;
    let name = text(&args[1], "the name")?;
    reply((cx.world).transfer(child, name, rationale, &meter.watchdog())?)
}

fn propose(cx: &mut Context, args: &mut [Value], meter: &mut Meter) -> Result<Reply> {
    let given = optional(args, 2);
    let bytes = meter.admit(given)?.bytes();
    meter.reserve(bytes)?;
    let options = Options::new("propose", given, &[&["why", "checks"]])?;
    let checks = options.names::<Vec<Text>>("checks").map_err(|error| {
        error.with_hint("a check is source text, as in checks: [`kb::get(\"stock\") >= 0`]")
    })?;
    let checks = checks.unwrap_or_default();
    for check in &checks {
        match super::require_passable(cx.runtime, check, meter) {
            Err(error) if error.is_limit() => return Err(error),
            Err(error) => cx.output.warn(format!(
                "the proposal can never merge, since a check cannot run: {error}"
            )),
            Ok(()) => {}
        }
    }
    let rationale = Rationale {
        why: options.read("why", text)?.map_or("", Text::as_str),
        checks: &Vec::from_iter(checks.iter().map(Text::as_str)),
    };
    transfer(cx, args, Some(&rationale), meter)
}

fn settle(
    name: &str,
    cx: &mut Context,
    args: &[Value],
    meter: &mut Meter,
    step: fn(&mut WorldState, &Arc<Node>, Settlement) -> Result<Descriptor>,
) -> Result<Reply> {
    meter.burn(WORLD_STEPS)?;
    let options = Options::new(name, optional(args, 1), &[SETTLING])?;
    let watchdog = meter.watchdog();
    let how = settlement(options, cx.world.actor(), &watchdog)?;
    reply(step(cx.world, node(&args[0])?, how)?)
}

fn settlement<'a>(
    options: Options,
    actor: Owner,
    watchdog: &'a Watchdog,
) -> Result<Settlement<'a>> {
    let sides = [("parent", Side::Parent), ("child", Side::Child)];
    let stale = [
        ("accept", StaleReads::Accept),
        ("refuse", StaleReads::Refuse),
    ];
    Ok(Settlement {
        winner: options.choice("on_conflict", &sides)?,
        stale: options.choice("stale", &stale)?.unwrap_or_default(),
        ..Settlement::new(actor, watchdog)
    })
}

fn task(request: &mut Request) -> Result<Task> {
    match (request.arg(1).clone(), request.arg(2).clone()) {
        (Value::Text(source), Value::Unit) => Ok(Task::Source(source, Vec::new())),
        (Value::Text(source), inputs) => {
            request
                .meter
                .admit_data(&inputs, "only data can be an input")?;
            let inputs = inputs
                .as_map()
                .ok_or_else(|| must_be("the inputs", "a map, such as #{n: 3}", &inputs))?;
            Ok(Task::Source(
                source,
                inputs
                    .iter()
                    .map(|(name, value)| (name.clone(), value.clone(), false))
                    .collect(),
            ))
        }
        (function @ Value::Function(_), Value::Unit) => {
            Ok(Task::Closure(function, request.closures()))
        }
        (Value::Function(_), _) => Err(Error::bad_argument("only source text takes inputs")
            .with_hint("a closure sees the caller's variables: use those")),
        (other, _) => Err(must_be("the code", "source text or a closure", &other)
            .with_hint("put `||` before the code, so that it runs in the child and not here")),
    }
}

fn unless_paused(task: Task, paused: Option<Box<Paused>>) -> Result<Task> {
    if paused.is_none() {
        return Ok(task);
    }
    Err(Error::bad_argument("the world is paused").with_hint("`resume` it to its end first"))
}

async fn run(mut request: Request<'_, '_>, mode: Mode) -> Result<Value> {
    let task = task(&mut request);
    let ending = evaluate_child(
        request.cx,
        node(&request.args[0])?,
        |paused| unless_paused(task?, paused),
        mode,
        request.meter,
    )
    .await?;
    Ok(match ending {
        Ending::Done(value) if mode == Mode::Plain => value,
        ending => status(ending),
    })
}

async fn resume(request: Request<'_, '_>) -> Result<Value> {
    let value = request.arg(1).clone();
    let admitted = request.meter.admit_result(&value);
    let task = |paused: Option<Box<Paused>>| {
        match paused {
        Some(paused) => admitted.map(|()| Task::Resume(paused, Ok(value))),
        None => Err(Error::bad_argument("the world is not paused").with_hint(
            "`start` runs code up to a `savepoint`; `resume` goes on while the status is \"paused\"",
        )),
    }
    };
    evaluate_child(
        request.cx,
        node(&request.args[0])?,
        task,
        Mode::Pausing,
        request.meter,
    )
    .await
    .map(status)
}

fn status(ending: Ending) -> Value {
    match ending {
        Ending::Done(value) => fields! { "status" => "done", "value" => value },
        Ending::Paused { site, payload } => {
            fields! { "status" => "paused", "site" => site, "payload" => payload }
        }
    }
}
