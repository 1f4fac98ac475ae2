//! Rhai's array functions, apart from those with a callback, on arrays that share chunks.

use std::cmp::Ordering;
use std::mem::discriminant;
use std::ops::Range;

use super::operators::items_equal;
use super::sorting::{by_keys, compare_keys, merge_sort};
use super::{BuiltinContext, count_of, extent, position, span};
use crate::error::{Error, Result};
use crate::limits::Meter;
use crate::value::{Array, VALUE_BYTES, Value};

builtins! { Rhai, args, cx;
    /// The number of items.
    property "array.len()" [Value::Array(array)] => array.len();
    /// Whether it has no items.
    property "array.is_empty()" [Value::Array(array)] => array.is_empty();
    /// Adds an item at the end.
    updates "array.push(item)" [Value::Array(array), item] => array.push(item.take());
    /// Removes the last item and gives it, or `()`.
    writes "array.pop()" [Value::Array(array)] => array.pop();
    /// Removes the first item and gives it, or `()`.
    writes "array.shift()" [Value::Array(array)] => array.pop_front();
    /// The item there, or `()`. A negative index counts from the end.
    reads "array.get(index)" [Value::Array(array), Value::Int(index)] => {
        position(array.len(), *index).and_then(|at| array.get(at)).cloned()
    };
    /// Replaces the item there, if there is one.
    updates "array.set(index, item)" [Value::Array(array), Value::Int(index), item] => {
        position(array.len(), *index).map(|at| array.set(at, item.take()))
    };
    /// Adds the other array's items at the end.
    updates "array.append(array)" [Value::Array(array), Value::Array(more)] => append(array, more, cx.meter)?;
    /// Puts an item before the one at `index`.
    updates "array.insert(index, item)" [Value::Array(array), Value::Int(index), item] => {
        splice(array, span(array.len(), *index, 0), vec![item.clone()], cx.meter)?
    };
    /// Repeats `item` at the end until there are `len` items.
    updates "array.pad(len, item)" [Value::Array(array), Value::Int(len), item] => {
        let missing = count_of(*len).saturating_sub(array.len());
        cx.meter.reserve_each(missing, VALUE_BYTES)?;
        array.pad(missing, item)
    };
    /// Removes the item there and gives it, or `()`.
    writes "array.remove(index)"
    [Value::Array(array), Value::Int(index)] => match position(array.len(), *index) {
        Some(at) => {
            let item = array.get(at).cloned();
            splice(array, at..at + 1, Vec::new(), cx.meter)?;
            item
        }
        None => None,
    };
    /// Removes all items.
    updates "array.clear()" [Value::Array(array)] => *array = Array::new();
    /// Keeps the first `len` items.
    updates "array.truncate(len)" [Value::Array(array), Value::Int(len)] => {
        splice(array, count_of(*len).min(array.len())..array.len(), Vec::new(), cx.meter)?
    };
    /// Keeps the last `len` items.
    updates "array.chop(len)" [Value::Array(array), Value::Int(len)] => {
        splice(array, 0..array.len().saturating_sub(count_of(*len)), Vec::new(), cx.meter)?
    };
    /// Reverses the order.
    updates "array.reverse()" [Value::Array(array)] => {
        *array = to_vec(array, cx.meter)?.into_iter().rev().collect()
    };
    /// Puts `items` in the place of a part.
    updates "array.splice(start, count, items) | array.splice(range, items)"
    [Value::Array(array), at @ .., Value::Array(items)] if extent(at).is_some() => {
        splice(array, spanned(array, at), to_vec(items, cx.meter)?, cx.meter)?
    };
    /// A slice from `start` to the end. A negative start counts from the end.
    reads "array.extract(start)" [Value::Array(array), Value::Int(start)] => {
        extract(array, span(array.len(), *start, i64::MAX), cx.meter)?
    };
    /// A slice, cut to the items that there are.
    reads "array.extract(start, count) | array.extract(range)"
    [Value::Array(array), at @ ..] if extent(at).is_some() => {
        extract(array, spanned(array, at), cx.meter)?
    };
    /// Removes the items from `start` on, and gives them.
    writes "array.split(start)" [Value::Array(array), Value::Int(start)] => {
        remove(array, span(array.len(), *start, i64::MAX), cx.meter)?
    };
    /// Removes a part, and gives it.
    writes "array.drain(start, count) | array.drain(range)"
    [Value::Array(array), at @ ..] if extent(at).is_some() => {
        remove(array, spanned(array, at), cx.meter)?
    };
    /// Keeps a part, and gives the rest.
    writes "array.retain(start, count) | array.retain(range)"
    [Value::Array(array), at @ ..] if extent(at).is_some() => {
        let kept = spanned(array, at);
        let mut rest = array.clone();
        *array = remove(&mut rest, kept, cx.meter)?;
        rest
    };
    /// Whether an item is equal to this one, as `item in array`.
    reads "array.contains(item)" [Value::Array(array), item] => index_of(array, item, 0, cx)? >= 0;
    /// The index of the first equal item, or -1.
    reads "array.index_of(item)" [Value::Array(array), item] => index_of(array, item, 0, cx)?;
    /// The index of the first equal item from `start` on, or -1.
    reads "array.index_of(item, start)"
    [Value::Array(array), item, Value::Int(start)] => index_of(array, item, *start, cx)?;
    /// Drops an item only if it equals its neighbour before it.
    updates "array.dedup()" [Value::Array(array)] => *array = dedup(array, cx)?;
    /// Sorts numbers or strings of one type, smallest first.
    updates "array.sort()" [Value::Array(array)] => *array = sorted(array, SortOrder::Ascending, cx.meter)?;
    /// Sorts numbers or strings of one type, descending.
    updates "array.sort_desc()" [Value::Array(array)] => *array = sorted(array, SortOrder::Descending, cx.meter)?;
    /// A sorted copy, smallest first.
    reads "array.order()" [Value::Array(array)] => sorted(array, SortOrder::Ascending, cx.meter)?;
    /// A sorted copy, descending.
    reads "array.order_desc()" [Value::Array(array)] => sorted(array, SortOrder::Descending, cx.meter)?;
}

fn spanned(array: &Array, at: &[Value]) -> Range<usize> {
    extent(at).map_or(0..0, |(start, count)| span(array.len(), start, count))
}

/// Whether an array that keeps `kept` items of another, and differs in `changed` at its ends, is
/// made more cheaply by changing a copy than item by item.
fn is_mostly_shared(kept: usize, changed: usize) -> bool {
    kept / 16 > changed + 16
}

pub(super) fn append(array: &mut Array, more: &Array, meter: &mut Meter) -> Result<()> {
    if array.is_empty() {
        *array = more.clone();
    } else if is_mostly_shared(more.len(), array.len()) {
        let mut joined = more.clone();
        splice(&mut joined, 0..0, to_vec(array, meter)?, meter)?;
        *array = joined;
    } else {
        meter.reserve_each(more.len(), VALUE_BYTES)?;
        array.extend(more.iter().cloned());
    }
    Ok(())
}

fn extract(array: &Array, range: Range<usize>, meter: &mut Meter) -> Result<Array> {
    if range.len() == array.len() {
        return Ok(array.clone());
    }
    if is_mostly_shared(range.len(), array.len() - range.len()) {
        let mut part = array.clone();
        splice(&mut part, range.end..array.len(), Vec::new(), meter)?;
        splice(&mut part, 0..range.start, Vec::new(), meter)?;
        return Ok(part);
    }
    meter.reserve_each(range.len(), VALUE_BYTES)?;
    Ok(array.range(range).cloned().collect())
}

fn remove(array: &mut Array, range: Range<usize>, meter: &mut Meter) -> Result<Array> {
    let removed = extract(array, range.clone(), meter)?;
    splice(array, range, Vec::new(), meter)?;
    Ok(removed)
}

fn splice(
    array: &mut Array,
    range: Range<usize>,
    items: Vec<Value>,
    meter: &mut Meter,
) -> Result<()> {
    meter.reserve_each(
        array.moved_by_splice(&range, items.len()) + items.len(),
        VALUE_BYTES,
    )?;
    // The removed items are dropped one by one, unless copying the others is less work.
    meter.burn(range.len().min(array.len() - range.len()))?;
    array.splice(range, items);
    Ok(())
}

fn to_vec(array: &Array, meter: &mut Meter) -> Result<Vec<Value>> {
    meter.reserve_each(array.len(), 2 * VALUE_BYTES)?;
    Ok(array.iter().cloned().collect())
}

fn index_of(array: &Array, wanted: &Value, start: i64, cx: &mut BuiltinContext) -> Result<i64> {
    let range = span(array.len(), start, i64::MAX);
    for (at, item) in range.clone().zip(array.range(range)) {
        if items_equal(item, wanted, 0, cx)? {
            return Ok(at as i64);
        }
    }
    Ok(-1)
}

fn dedup(array: &Array, cx: &mut BuiltinContext) -> Result<Array> {
    cx.meter.reserve_each(array.len(), VALUE_BYTES)?;
    let mut kept = Array::new();
    let mut last = None;
    for item in array.iter() {
        // Items that cannot be compared count as different, as in Rhai.
        match last.map(|last| items_equal(last, item, 0, cx)) {
            Some(Ok(true)) => {}
            Some(Err(error)) if error.is_limit() => return Err(error),
            _ => {
                kept.push(item.clone());
                last = Some(item);
            }
        }
    }
    Ok(kept)
}

#[derive(Clone, Copy)]
enum SortOrder {
    Ascending,
    Descending,
}

fn sorted(array: &Array, direction: SortOrder, meter: &mut Meter) -> Result<Array> {
    let items = to_vec(array, meter)?;
    if items.iter().all(|item| item.as_array().is_some()) {
        let mut sorted = to_vec(&by_keys(array, array, meter)?, meter)?;
        if matches!(direction, SortOrder::Descending) {
            sorted.reverse();
        }
        return Ok(sorted.into_iter().collect());
    }
    require_own_order(&items)?;
    let compare = |a: &Value, b: &Value| {
        let order = compare_keys(a, b).unwrap_or(Ordering::Equal);
        match direction {
            SortOrder::Ascending => order,
            SortOrder::Descending => order.reverse(),
        }
    };
    let weight = |item: &Value| 1 + item.as_text().map_or(0, |text| text.len() / 256);
    let sorted = merge_sort(items, compare, weight, meter)?;
    Ok(sorted.into_iter().collect())
}

/// Apart from arrays, only numbers, or scalars or strings of one type, sort without a closure.
fn require_own_order(items: &[Value]) -> Result<()> {
    let [first, _, ..] = items else {
        return Ok(());
    };
    if items.iter().all(|item| item.as_number().is_some()) {
        return Ok(());
    }
    let is_other_type = |item: &&Value| discriminant(*item) != discriminant(first);
    let type_name = first.type_name();
    if let Some(odd) = items.iter().find(is_other_type) {
        let odd = odd.type_name();
        let message = format!("an array of {type_name} and {odd} has no order of its own");
        return Err(Error::runtime(message)
            .with_hint("convert them to one type, or give a key, as in `xs.sort_by(|x| x ?? 0)`"));
    }
    if !first.is_scalar() && first.as_text().is_none() {
        let message = format!("values of type {type_name} have no order of their own");
        return Err(Error::runtime(message)
            .with_hint("give a key, as in `xs.sort_by(|x| x.score)`; an array can be one"));
    }
    Ok(())
}
