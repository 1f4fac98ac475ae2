//! Rhai's map functions, apart from those with a callback.

use crate::value::{Map, Meter, Result, VALUE_BYTES, Value};

/// What one entry of a large map takes.
const ENTRY_BYTES: usize = 80;

builtins! { args, cx;
    reads ["len"] [Value::Map(map)] => map.len();
    reads ["is_empty"] [Value::Map(map)] => map.is_empty();
    reads ["contains"] [Value::Map(map), Value::Text(key)] => {
        cx.meter.burn_bytes(key.len())?;
        map.get(key).is_some()
    };
    reads ["get"] [Value::Map(map), Value::Text(key)] => {
        cx.meter.burn_bytes(key.len())?;
        map.get(key).cloned()
    };
    writes ["set"] [Value::Map(map), Value::Text(key), value] => {
        cx.meter.burn_bytes(key.len())?;
        map.insert(key.clone(), value.take())
    };
    writes ["remove"] [Value::Map(map), Value::Text(key)] => {
        cx.meter.burn_bytes(key.len())?;
        map.remove(key)
    };
    writes ["clear"] [Value::Map(map)] => *map = Map::new();
    writes ["mixin"] [Value::Map(map), Value::Map(more)] => mix(map, more, true, cx.meter)?;
    writes ["fill_with"] [Value::Map(map), Value::Map(more)] => mix(map, more, false, cx.meter)?;
    reads ["keys"] [Value::Map(map)] => {
        cx.meter.reserve_each(map.len(), VALUE_BYTES)?;
        Value::from_iter(map.keys().cloned())
    };
    reads ["values"] [Value::Map(map)] => {
        cx.meter.reserve_each(map.len(), VALUE_BYTES)?;
        Value::from_iter(map.values().cloned())
    };
}

/// Adds the entries of `more`, replacing those that are there already if it `overrides`.
pub(super) fn mix(map: &mut Map, more: &Map, overrides: bool, meter: &mut Meter) -> Result<()> {
    if map.is_empty() {
        *map = more.clone();
        return Ok(());
    }
    meter.reserve_each(more.len(), ENTRY_BYTES)?;
    for (key, value) in more.iter() {
        meter.burn(1 + key.len() / 32)?;
        if overrides || map.get(key).is_none() {
            map.insert(key.clone(), value.clone());
        }
    }
    Ok(())
}
