//! Rhai's map functions, apart from those with a callback.

use crate::error::Result;
use crate::limits::Meter;
use crate::value::{Map, VALUE_BYTES, Value};

/// What one entry of a large map takes.
pub(super) const ENTRY_BYTES: usize = 80;

builtins! { Rhai, args, cx;
    /// The number of keys.
    reads "map.len()" [Value::Map(map)] => map.len();
    /// Whether it has no keys.
    reads "map.is_empty()" [Value::Map(map)] => map.is_empty();
    /// Whether it has the key, as `key in map`.
    reads "map.contains(key)" [Value::Map(map), Value::Text(key)] => {
        cx.meter.burn_bytes(key.len())?;
        map.get(key).is_some()
    };
    /// The key's value, or `()`.
    reads "map.get(key)" [Value::Map(map), Value::Text(key)] => {
        cx.meter.burn_bytes(key.len())?;
        map.get(key).cloned()
    };
    /// Sets the key's value, as `map[key] = value`.
    updates "map.set(key, value)" [Value::Map(map), Value::Text(key), value] => {
        cx.meter.burn_bytes(key.len())?;
        map.insert(key.clone(), value.take())
    };
    /// Removes the key and gives its value, or `()`.
    writes "map.remove(key)" [Value::Map(map), Value::Text(key)] => {
        cx.meter.burn_bytes(key.len())?;
        map.remove(key)
    };
    /// Removes all keys.
    updates "map.clear()" [Value::Map(map)] => *map = Map::new();
    /// Merges in the other map's entries, which replace its own.
    updates "map.mixin(other)" [Value::Map(map), Value::Map(more)] => mix(map, more, Clash::Replace, cx.meter)?;
    /// Adds the other map's entries for the keys that it lacks.
    updates "map.fill_with(other)" [Value::Map(map), Value::Map(more)] => mix(map, more, Clash::Keep, cx.meter)?;
    /// The keys, sorted.
    reads "map.keys()" [Value::Map(map)] => {
        cx.meter.reserve_each(map.len(), VALUE_BYTES)?;
        Value::from_iter(map.keys().cloned())
    };
    /// The values, in the order of their keys.
    reads "map.values()" [Value::Map(map)] => {
        cx.meter.reserve_each(map.len(), VALUE_BYTES)?;
        Value::from_iter(map.values().cloned())
    };
}

/// What becomes of a value whose key another map has too.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Clash {
    Replace,
    Keep,
}

/// Adds the entries of `more`.
pub(super) fn mix(map: &mut Map, more: &Map, clash: Clash, meter: &mut Meter) -> Result<()> {
    if map.is_empty() {
        *map = more.clone();
        return Ok(());
    }
    meter.reserve_each(more.len(), ENTRY_BYTES)?;
    for (key, value) in more.iter() {
        meter.burn(1 + key.len() / 32)?;
        if clash == Clash::Replace || map.get(key).is_none() {
            map.insert(key.clone(), value.clone());
        }
    }
    Ok(())
}
