//! `log::`, a list that only grows.

use super::{gather, quick, reply};
use crate::runtime::Function;
use crate::value::Array;
use crate::worlds::builtin::{LOG, log_key};

pub fn functions() -> Vec<Function> {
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
            "log::entries()",
            "All the entries, oldest first.",
            |cx, _, meter| {
                reply(gather::<_, Array>(
                    cx.world.table(LOG)?.iter().map(|(_, entry)| entry.clone()),
                    meter,
                )?)
            },
        ),
        quick("log::len()", "How many entries there are.", |cx, _, _| {
            reply(cx.world.table(LOG)?.len())
        }),
    ]
}
