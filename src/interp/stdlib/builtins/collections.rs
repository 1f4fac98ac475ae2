//! What we add to arrays, maps and ranges, for reshaping data.

use std::hash::{BuildHasher, Hash, Hasher};

use foldhash::HashMap;
use smallvec::SmallVec;

use super::maps::ENTRY_BYTES;
use super::operators::items_equal;
use super::{BuiltinContext, arrays, grouping, sequences, sorting};
use crate::error::{Error, Result};
use crate::limits::{Meter, with_stack};
use crate::value::{Array, Map, Style, Text, VALUE_BYTES, Value};

/// What a small array takes, apart from its items.
const ARRAY_BYTES: usize = 96;

builtins! { Added, args, cx;
    /// The distinct items, each where it first stands: a copy without duplicates.
    reads "array.unique()" [Value::Array(array)] => unique(array, cx)?;
    /// A copy in which each array among the items is replaced by its own items, one level deep.
    reads "array.flatten()" [Value::Array(array)] => flatten(array, cx.meter)?;
    /// The items in batches of `n`. The last array may be shorter.
    reads "array.chunks(n)" [Value::Array(array), Value::Int(n)] => chunks(array, *n, cx.meter)?;
    /// A map of `[key, value]` pairs. A later pair replaces an earlier one with its key.
    reads "array.to_map()" [Value::Array(pairs)] => to_map(pairs, cx)?;
    /// The items of a map as `[key, value]` pairs, sorted by key.
    reads "map.entries()" [Value::Map(map)] => entries(map, cx.meter)?;
    /// The numbers of a range, as an array.
    reads "range.to_array()" [range @ Value::Record(_)] if range.type_name().starts_with("range") => {
        to_array(range, cx)?
    };

    /// Whether a comparator's answer puts its first argument first.
    private "goes_before(verdict)" [verdict] => {
        matches!(verdict, Value::Bool(true)) || verdict.as_number().is_some_and(|sign| sign < 0.0)
    };
    /// The items, in the order of their keys.
    private "order_by_keys(items, keys)" [Value::Array(items), Value::Array(keys)] => {
        sorting::by_keys(items, keys, cx.meter)?
    };
    /// The items under their keys.
    private "group_by_keys(items, keys)" [Value::Array(items), Value::Array(keys)] => {
        let mut keys = keys.iter();
        grouping::group(items, |_| keys.next(), cx)?
    };
    /// How often each key occurs.
    private "count_keys(keys)" [Value::Array(keys)] => grouping::count(keys, cx)?;
}

/// The key of a map that a value stands for: its text.
#[inline]
pub(super) fn key_text(key: &Value, cx: &mut BuiltinContext) -> Result<Text> {
    let text = match key {
        Value::Text(text) => text.clone(),
        Value::Int(n) => itoa::Buffer::new().format(*n).into(),
        other => cx.language.natives.to_text(other, Style::Plain, cx.meter)?,
    };
    cx.meter.burn(2 + text.len() / 32)?;
    Ok(text)
}

/// Pays for one more entry of a table that no account counts, and asks for room when it doubles.
pub(super) fn reserve_scratch(len: usize, entry_bytes: usize, meter: &mut Meter) -> Result<()> {
    if len.is_power_of_two() {
        meter.reserve_each(len, 2 * entry_bytes)?;
    }
    meter.grow(entry_bytes)
}

fn unique(array: &Array, cx: &mut BuiltinContext) -> Result<Array> {
    let hashing = foldhash::fast::RandomState::default();
    let mut seen = HashMap::<u64, SmallVec<[&Value; 1]>>::default();
    let mut kept = Array::new();
    'items: for item in array.iter() {
        let bytes = cx.meter.admit(item)?.bytes();
        cx.meter.burn(2 + bytes / 8)?;
        let mut hasher = hashing.build_hasher();
        hash_as_compared(item, &mut hasher);
        let alike = seen.entry(hasher.finish()).or_default();
        for other in alike.iter() {
            cx.meter.burn(1)?;
            let is_function = matches!(item, Value::Function(_));
            if item == *other || (!is_function && items_equal(item, other, 0, cx)?) {
                continue 'items;
            }
        }
        reserve_scratch(kept.len(), ENTRY_BYTES, cx.meter)?;
        alike.push(item);
        kept.push(item.clone());
    }
    Ok(kept)
}

/// Hashes alike what `==` takes as equal across types: 1 and 1.0, or 'a' and "a".
pub fn hash_as_compared(value: &Value, hasher: &mut impl Hasher) {
    match value {
        Value::Float(x) if *x == *x as i64 as f64 => Value::Int(*x as i64).hash(hasher),
        Value::Float(x) if x.is_nan() => {}
        Value::Char(c) => Value::from(&*c.encode_utf8(&mut [0; 4])).hash(hasher),
        Value::Array(array) => with_stack(|| {
            array.len().hash(hasher);
            for item in array.iter() {
                hash_as_compared(item, hasher);
            }
        }),
        Value::Map(map) => with_stack(|| {
            map.len().hash(hasher);
            for (key, item) in map.iter() {
                key.hash(hasher);
                hash_as_compared(item, hasher);
            }
        }),
        Value::Record(record) => with_stack(|| {
            for field in record.fields() {
                hash_as_compared(field, hasher);
            }
        }),
        other => other.hash(hasher),
    }
}

fn flatten(array: &Array, meter: &mut Meter) -> Result<Array> {
    let mut flat = Array::new();
    for item in array.iter() {
        meter.grow(VALUE_BYTES)?;
        match item {
            Value::Array(items) => arrays::append(&mut flat, items, meter)?,
            other => flat.push(other.clone()),
        }
    }
    Ok(flat)
}

fn chunks(array: &Array, size: i64, meter: &mut Meter) -> Result<Array> {
    let Ok(size @ 1..) = usize::try_from(size) else {
        return Err(Error::bad_argument(format!(
            "a chunk must have at least one item, not {size}"
        )));
    };
    let mut chunks = Array::new();
    for start in (0..array.len()).step_by(size) {
        let end = start + size.min(array.len() - start);
        meter.grow(ARRAY_BYTES + (end - start) * VALUE_BYTES)?;
        chunks.push(array.range(start..end).cloned().collect());
    }
    Ok(chunks)
}

fn to_map(pairs: &Array, cx: &mut BuiltinContext) -> Result<Map> {
    let mut map = Map::new();
    for (at, pair) in pairs.iter().enumerate() {
        let pair_items = pair.as_array().filter(|items| items.len() == 2);
        let Some((key, value)) = pair_items.and_then(|items| items.get(0).zip(items.get(1))) else {
            return Err(Error::bad_argument(format!(
                "`to_map` takes `[key, value]` pairs, and item {at} is {}",
                pair.preview(60)
            ))
            .with_hint("make the pairs first: `rows.map(|row| [row.id, row]).to_map()`"));
        };
        cx.meter.grow(ENTRY_BYTES)?;
        map.insert(key_text(key, cx)?, value.clone());
    }
    Ok(map)
}

fn entries(map: &Map, meter: &mut Meter) -> Result<Array> {
    let mut entries = Array::new();
    for (key, value) in map.iter() {
        meter.grow(ARRAY_BYTES + 3 * VALUE_BYTES)?;
        entries.push(Value::from_iter([key.clone().into(), value.clone()]));
    }
    Ok(entries)
}

fn to_array(range: &Value, cx: &mut BuiltinContext) -> Result<Array> {
    let [mut at, source] = sequences::start(range.clone(), cx)?;
    let mut items = Array::new();
    while let Some(item) = sequences::next(&mut at, &source) {
        cx.meter.grow(VALUE_BYTES)?;
        items.push(item);
    }
    Ok(items)
}
