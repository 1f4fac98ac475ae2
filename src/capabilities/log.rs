//! `log::`, a list that only grows.

use super::arguments::{must_be, optional};
use super::{gather, quick, reply};
use crate::error::Result;
use crate::interp::Reply;
use crate::limits::Meter;
use crate::runtime::{CapabilityFunction, Context};
use crate::value::{Array, Table, Text, Value};
use crate::worlds::systems::{LOG, log_key};

pub fn functions() -> Vec<CapabilityFunction> {
    vec![
        quick(
            "log::append(data)",
            "Adds an entry. A fork's entries merge after its parent's.",
            |cx, args, meter| {
                meter.admit_data(&args[0], "only data can be stored")?;
                let log = cx.world.table_mut(LOG)?;
                log.insert(log_key(log.len()), args[0].take());
                reply(())
            },
        ),
        quick(
            "log::entries(from?)",
            "The entries, oldest first, from the index `from` on. A negative one counts from the end.",
            entries,
        ),
        quick("log::len()", "How many entries there are.", |cx, _, _| {
            reply(read(cx)?.len())
        }),
    ]
}

/// Any look at the log depends on where it ends, so it counts as a read of all of it.
fn read<'a>(cx: &'a Context) -> Result<&'a Table> {
    cx.world.read_prefix(LOG, &Text::default())
}

fn entries(cx: &mut Context, args: &mut [Value], meter: &mut Meter) -> Result<Reply> {
    let from = match optional(args, 0) {
        Value::Unit => 0,
        Value::Int(from) => *from,
        other => return Err(must_be("the start", "an integer", other)),
    };
    if from == 0 {
        return reply(all_entries(cx, meter)?);
    }
    let log = read(cx)?;
    let distance = usize::try_from(from.unsigned_abs()).unwrap_or(usize::MAX);
    let start = if from < 0 {
        log.len().saturating_sub(distance)
    } else {
        distance
    };
    let start = log_key(start);
    let entries = log.starting_at(&start).map(|(_, entry)| entry.clone());
    reply(gather::<_, Array>(entries, meter)?)
}

/// Costs only what was appended since the last call, so that a loop may look at the whole log.
fn all_entries(cx: &mut Context, meter: &mut Meter) -> Result<Array> {
    let log = read(cx)?.clone();
    let mut entries = Array::new();
    if let Some(listed) = cx.listed.take() {
        let (earlier, listed) = *listed;
        if earlier.changes(&log).all(|(_, old, _)| old.is_none()) {
            entries = listed;
        }
    }
    for (_, entry) in log.starting_at(&log_key(entries.len())) {
        meter.grow(size_of::<Value>())?;
        entries.push(entry.clone());
    }
    cx.listed = Some(Box::new((log, entries.clone())));
    Ok(entries)
}
