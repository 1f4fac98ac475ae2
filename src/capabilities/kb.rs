//! `kb::`, the knowledge base.

use super::arguments::{must_be, prefix, text};
use super::{gather, quick, reply};
use crate::effects::Call;
use crate::error::Result;
use crate::interp::Reply;
use crate::limits::Meter;
use crate::runtime::{CapabilityFunction, Context, LaneRole};
use crate::value::Data;
use crate::value::{Array, Map, Text, Value};
use crate::worlds::systems::KB;

#[inline]
pub fn key<'a>(given: &'a Value, meter: &mut Meter) -> Result<&'a Text> {
    let key = text(given, "the key")?;
    meter.burn_bytes(key.len()).map(|()| key)
}

pub fn functions() -> Vec<CapabilityFunction> {
    vec![
        quick(
            "kb::put(key, data)",
            "Stores data under a string key.",
            |cx, args, meter| {
                let value = args[1].take();
                let key = key(&args[0], meter)?;
                meter.admit_data(&value, "only data can be stored")?;
                reply(cx.world.put(key, value)?)
            },
        )
        .in_lockstep(LaneRole::Put),
        quick(
            "kb::patch(key, fields)",
            "Sets those fields of a stored map without reading it, so that forks can change \
             different fields. An absent key gets a new map.",
            patch,
        ),
        quick(
            "kb::get(key)",
            "The data under a key, or `()`.",
            |cx, args, meter| reply(cx.world.read_key(KB, key(&args[0], meter)?)?.cloned()),
        )
        .in_lockstep(LaneRole::Get),
        quick(
            "kb::has(key)",
            "Whether the key is there.",
            |cx, args, meter| reply(cx.world.read_key(KB, key(&args[0], meter)?)?.is_some()),
        )
        .in_lockstep(LaneRole::Has),
        quick(
            "kb::delete(key)",
            "Removes the key, if it is there.",
            |cx, args, meter| {
                let key = key(&args[0], meter)?;
                reply(cx.world.delete(key)?)
            },
        ),
        quick(
            "kb::keys(prefix?)",
            "The keys that start with `prefix`, sorted.",
            |cx, args, meter| {
                let prefix = prefix(args, meter)?;
                let kb = cx.world.read_prefix(KB, &prefix)?;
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
                let prefix = prefix(args, meter)?;
                let kb = cx.world.read_prefix(KB, &prefix)?;
                let entries = kb
                    .with_prefix(&prefix)
                    .map(|(key, value)| (key.clone(), value.clone()));
                reply(gather::<_, Map>(entries, meter)?)
            },
        ),
    ]
}

fn patch(cx: &mut Context, args: &mut [Value], meter: &mut Meter) -> Result<Reply> {
    let key = key(&args[0], meter)?;
    let Some(fields) = args[1].as_map() else {
        let wanted = "a map, such as #{name: \"Ada\"}";
        return Err(must_be("the fields", wanted, &args[1]));
    };
    meter.admit_data(&args[1], "only data can be stored")?;
    meter.reserve_each(fields.len(), size_of::<(Text, Value)>())?;
    reply(cx.world.patch(key, fields)?)
}

impl Call {
    /// A value of the selected world's `kb`.
    pub fn kb_get(&self, key: &str) -> Result<Option<Data>> {
        self.read_key(KB, key)
    }

    /// Writes to the selected world's `kb`.
    pub fn kb_put(&self, key: &str, value: impl serde::Serialize) -> Result<()> {
        let _entered = self.memory_pool().enter();
        let value = Data::from_serde(value)?.0;
        self.world().put(&key.into(), value)
    }
}
