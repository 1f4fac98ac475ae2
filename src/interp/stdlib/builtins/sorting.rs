//! Sorting under the meter, and the order of keys.

use std::cmp::Ordering;

use super::operators::refuse_text_against_number;
use crate::error::{Error, Result};
use crate::limits::{Meter, with_stack};
use crate::value::{Array, Value};

/// How many items are sorted in one piece, if none is slow to compare.
const LONGEST_RUN: usize = 256;

/// A stable sort. `compare` must be a total order, and `weight` gives the fuel for comparing an item.
///
/// The standard sort cannot be left early, so it gets runs that are merged under the meter.
pub fn merge_sort<T: Default>(
    mut items: Vec<T>,
    compare: impl Fn(&T, &T) -> Ordering,
    weight: impl Fn(&T) -> usize,
    meter: &mut Meter,
) -> Result<Vec<T>> {
    let heaviest = items.iter().map(&weight).max().unwrap_or(1);
    let mut width = (LONGEST_RUN * LONGEST_RUN / heaviest).clamp(1, LONGEST_RUN);
    for run in items.chunks_mut(width) {
        meter.burn(8 * run.iter().map(&weight).sum::<usize>())?;
        run.sort_by(&compare);
    }
    while width < items.len() {
        let mut merged = Vec::with_capacity(items.len());
        for pair in items.chunks_mut(2 * width) {
            let (left, right) = pair.split_at_mut(width.min(pair.len()));
            let mut right = right.iter_mut().peekable();
            for item in left {
                while let Some(less) = right.next_if(|other| compare(other, item).is_lt()) {
                    meter.burn(weight(less))?;
                    merged.push(std::mem::take(less));
                }
                meter.burn(weight(item))?;
                merged.push(std::mem::take(item));
            }
            merged.extend(right.map(std::mem::take));
        }
        items = merged;
        width *= 2;
    }
    Ok(items)
}

#[derive(Default)]
struct KeyedItem {
    key: Value,
    index: usize,
    weight: usize,
}

/// `items` in the order of `keys`, which has a key for each.
pub fn by_keys(items: &Array, keys: &Array, meter: &mut Meter) -> Result<Array> {
    meter.reserve_each(keys.len(), 2 * size_of::<KeyedItem>() + size_of::<Value>())?;
    let mut keyed = Vec::with_capacity(keys.len());
    for (index, key) in keys.iter().enumerate() {
        keyed.push(KeyedItem {
            key: key.clone(),
            index,
            weight: admit_key(key, meter)?,
        });
    }
    let compare = |a: &KeyedItem, b: &KeyedItem| {
        compare_keys(&a.key, &b.key).unwrap_or_else(|(a, b)| family(a).cmp(family(b)))
    };
    let sorted = merge_sort(keyed, compare, |keyed| keyed.weight, meter)?;
    // If any two keys have no order, then two neighbours have none.
    for pair in sorted.windows(2) {
        meter.burn(pair[0].weight)?;
        compare_keys(&pair[0].key, &pair[1].key).map_err(|(a, b)| unordered(a, b))?;
    }
    let ordered = sorted.iter().filter_map(|keyed| items.get(keyed.index));
    Ok(ordered.cloned().collect())
}

/// Bounds the work of comparing `key`, and gives the fuel for that.
pub fn admit_key(key: &Value, meter: &mut Meter) -> Result<usize> {
    let weight = match key {
        Value::Text(text) => 1 + text.len() / 32,
        Value::Array(_) => 1 + meter.admit(key)?.bytes() / 32,
        _ => 1,
    };
    meter.burn(weight)?;
    Ok(weight)
}

/// The order of two admitted keys, or the first parts of them that have none. Arrays compare item
/// by item, and NaN comes after all numbers.
#[inline]
pub fn compare_keys<'a>(a: &'a Value, b: &'a Value) -> Result<Ordering, (&'a Value, &'a Value)> {
    Ok(match (a, b) {
        (Value::Int(a), Value::Int(b)) => a.cmp(b),
        (Value::Float(a), Value::Float(b)) => compare_floats(*a, *b),
        (Value::Int(a), Value::Float(b)) => compare_mixed(*a, *b),
        (Value::Float(a), Value::Int(b)) => compare_mixed(*b, *a).reverse(),
        (Value::Text(a), Value::Text(b)) => a.cmp(b),
        (Value::Char(a), Value::Char(b)) => a.cmp(b),
        (Value::Bool(a), Value::Bool(b)) => a.cmp(b),
        (Value::Array(a), Value::Array(b)) => {
            for (a, b) in a.iter().zip(b.iter()) {
                let order = match a {
                    Value::Array(_) => with_stack(|| compare_keys(a, b))?,
                    _ => compare_keys(a, b)?,
                };
                if order.is_ne() {
                    return Ok(order);
                }
            }
            a.len().cmp(&b.len())
        }
        _ => return Err((a, b)),
    })
}

/// An integer that orders as the number does among those of its type, unless that is NaN.
pub fn rank(number: &Value) -> i64 {
    match *number {
        Value::Float(x) if x < 0.0 => -((-x).to_bits() as i64),
        Value::Float(x) => x.abs().to_bits() as i64,
        _ => number.as_int().unwrap_or(0),
    }
}

fn compare_floats(a: f64, b: f64) -> Ordering {
    a.partial_cmp(&b).unwrap_or(a.is_nan().cmp(&b.is_nan()))
}

/// Exact, also where the integer has more digits than a float.
fn compare_mixed(a: i64, b: f64) -> Ordering {
    compare_floats(a as f64, b).then_with(|| i128::from(a).cmp(&(b as i128)))
}

/// Keeps the order total among keys that have none, until the sort is over and can fail.
fn family(value: &Value) -> &'static str {
    match value {
        Value::Int(_) | Value::Float(_) => "number",
        other => other.type_name(),
    }
}

/// The error for two keys that have no order.
pub fn unordered(a: &Value, b: &Value) -> Error {
    if let Err(error) = refuse_text_against_number(a, b) {
        return error;
    }
    let hint = if a.is_unit() || b.is_unit() {
        "`()` is a missing value: check the field's name, or supply one, as in `|row| row.score ?? 0`"
    } else {
        "compare by a number, a string or an array of them, as in `|row| row.score`"
    };
    let message = format!("{} and {} cannot be compared", a.preview(60), b.preview(60));
    Error::bad_argument(message).with_hint(hint)
}
