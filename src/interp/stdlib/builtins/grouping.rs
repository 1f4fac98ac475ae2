//! Grouping and counting items by their keys.

use std::borrow::Borrow;

use foldhash::HashMap;

use super::BuiltinContext;
use super::collections::{key_text, reserve_scratch};
use super::maps::ENTRY_BYTES;
use crate::error::Result;
use crate::limits::Meter;
use crate::value::{Array, Map, Text, VALUE_BYTES, Value};

/// Numbers the distinct keys of a map from 0, in the order in which they come.
#[derive(Default)]
struct KeyNumbers {
    keys: Vec<Text>,
    by_text: HashMap<Text, usize>,
    /// Spares writing out, or hashing as text, an integer or a short text that has come before.
    by_bits: HashMap<u128, usize>,
}

#[inline(always)]
fn bits_of(key: &Value) -> Option<u128> {
    match key {
        Value::Text(text) => text.short_bits(),
        Value::Int(n) => Some(u128::from(n.cast_unsigned()) << 64 | 1),
        _ => None,
    }
}

impl KeyNumbers {
    #[inline(always)]
    fn of(&mut self, key: &Value, cx: &mut BuiltinContext) -> Result<usize> {
        cx.meter.burn(2)?;
        match bits_of(key).and_then(|bits| self.by_bits.get(&bits)) {
            Some(&number) => Ok(number),
            None => self.of_any(key, cx),
        }
    }

    #[inline(never)]
    fn of_any(&mut self, key: &Value, cx: &mut BuiltinContext) -> Result<usize> {
        let next = self.by_text.len();
        let text = key_text(key, cx)?;
        let number = *self.by_text.entry(text.clone()).or_insert(next);
        if number == next {
            reserve_scratch(next, 3 * ENTRY_BYTES, cx.meter)?;
            self.keys.push(text);
        }
        if let Some(bits) = bits_of(key) {
            self.by_bits.insert(bits, number);
        }
        Ok(number)
    }

    /// A map from each key to the one of `totals` that has its number.
    fn into_map(self, totals: Vec<impl Into<Value>>, meter: &mut Meter) -> Result<Map> {
        let mut map = Map::new();
        for (key, total) in self.keys.into_iter().zip(totals) {
            meter.grow(ENTRY_BYTES + key.len())?;
            map.insert(key, total.into());
        }
        Ok(map)
    }
}

/// The `items` under their keys, unless `key_of`, which is asked for each in turn, lacks one.
#[inline]
pub(super) fn group<'a, Key: Borrow<Value>>(
    items: &'a Array,
    mut key_of: impl FnMut(&'a Value) -> Option<Key>,
    cx: &mut BuiltinContext,
) -> Result<Option<Map>> {
    const BATCH: usize = 128;
    cx.meter.reserve_each(items.len(), 2 * VALUE_BYTES)?;
    let mut numbers = KeyNumbers::default();
    let mut groups = Vec::<Array>::new();
    let mut places = Vec::new();
    // Counting a reference waits for all earlier loads. So the keys have a loop of their own, in which
    // cache misses can overlap.
    for start in (0..items.len()).step_by(BATCH) {
        let batch = items.range(start..start + BATCH);
        for item in batch.clone() {
            let Some(key) = key_of(item) else {
                return Ok(None);
            };
            places.push(numbers.of(key.borrow(), cx)?);
        }
        groups.resize_with(numbers.keys.len(), Array::new);
        for (item, place) in batch.zip(places.drain(..)) {
            match item {
                // A row is written straight to its place. Moving a new `Value` stalls the processor.
                Value::Map(row) => groups[place].push(Value::Map(row.clone())),
                other => groups[place].push(other.clone()),
            }
        }
    }
    numbers.into_map(groups, cx.meter).map(Some)
}

pub(super) fn count(keys: &Array, cx: &mut BuiltinContext) -> Result<Map> {
    let mut numbers = KeyNumbers::default();
    let mut counts = Vec::<i64>::new();
    for key in keys.iter() {
        let number = numbers.of(key, cx)?;
        if number == counts.len() {
            counts.push(0);
        }
        counts[number] += 1;
    }
    numbers.into_map(counts, cx.meter)
}
