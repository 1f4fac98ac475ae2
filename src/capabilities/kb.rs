//! `kb::`, the knowledge base.

use super::arguments::{prefix, text};
use super::{gather, quick, reply};
use crate::runtime::Function;
use crate::value::{Array, Map, Meter, Result, Text, Value};
use crate::worlds::builtin::KB;

#[inline]
pub fn key<'a>(given: &'a Value, meter: &mut Meter) -> Result<&'a Text> {
    let key = text(given, "the key")?;
    meter.burn_bytes(key.len()).map(|()| key)
}

pub fn functions() -> Vec<Function> {
    vec![
        quick(
            "kb::put(key, data)",
            "Stores data under a string key.",
            |cx, args, meter| {
                let value = args[1].take();
                let key = key(&args[0], meter)?;
                meter.admit_data(&value, "only data can be stored")?;
                cx.world.table_mut(KB)?.replace(key, value);
                reply(())
            },
        ),
        quick(
            "kb::get(key)",
            "The data under a key, or `()`.",
            |cx, args, meter| reply(cx.world.table(KB)?.get(key(&args[0], meter)?).cloned()),
        ),
        quick(
            "kb::has(key)",
            "Whether the key is there.",
            |cx, args, meter| reply(cx.world.table(KB)?.get(key(&args[0], meter)?).is_some()),
        ),
        quick(
            "kb::delete(key)",
            "Removes the key, if it is there.",
            |cx, args, meter| {
                let key = key(&args[0], meter)?;
                cx.world.table_mut(KB)?.remove(key);
                reply(())
            },
        ),
        quick(
            "kb::keys(prefix?)",
            "The keys that start with `prefix`, sorted.",
            |cx, args, meter| {
                let (kb, prefix) = (cx.world.table(KB)?, prefix(args, meter)?);
                reply(gather::<_, Array>(
                    kb.with_prefix(&prefix)
                        .map(|(key, _)| Value::from(key.clone())),
                    meter,
                )?)
            },
        ),
        quick(
            "kb::scan(prefix?)",
            "A map of the entries whose keys start with `prefix`.",
            |cx, args, meter| {
                let (kb, prefix) = (cx.world.table(KB)?, prefix(args, meter)?);
                let entries = kb
                    .with_prefix(&prefix)
                    .map(|(key, value)| (key.clone(), value.clone()));
                reply(gather::<_, Map>(entries, meter)?)
            },
        ),
    ]
}
