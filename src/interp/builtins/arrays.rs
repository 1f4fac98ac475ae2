//! Rhai's array functions, apart from those with a callback, on arrays that share chunks.

use std::cmp::Ordering;
use std::ops::Range;

use super::operators::items_equal;
use super::{Context, count_of, extent, position, span};
use crate::value::{Array, Error, Meter, Result, VALUE_BYTES, Value};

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
        position(array.len(), *index).and_then(|at| array.get_mut(at)).map(|slot| *slot = item.take())
    };
    /// Adds the other array's items at the end.
    updates "array.append(array)" [Value::Array(array), Value::Array(more)] => append(array, more, cx.meter)?;
    /// Puts an item before the one at `index`.
    updates "array.insert(index, item)" [Value::Array(array), Value::Int(index), item] => {
        drop(splice(array, span(array.len(), *index, 0), &[item.clone()].into_iter().collect(), cx.meter)?)
    };
    /// Repeats `item` at the end until there are `len` items.
    updates "array.pad(len, item)" [Value::Array(array), Value::Int(len), item] => {
        let missing = count_of(*len).saturating_sub(array.len());
        cx.meter.reserve_each(missing, VALUE_BYTES)?;
        array.extend(std::iter::repeat_n(item.clone(), missing))
    };
    /// Removes the item there and gives it, or `()`.
    writes "array.remove(index)"
    [Value::Array(array), Value::Int(index)] => match position(array.len(), *index) {
        Some(at) => remove(array, at..at + 1, cx.meter)?.pop(),
        None => None,
    };
    /// Removes all items.
    updates "array.clear()" [Value::Array(array)] => *array = Array::new();
    /// Keeps the first `len` items.
    updates "array.truncate(len)" [Value::Array(array), Value::Int(len)] => {
        drop(remove(array, count_of(*len).min(array.len())..array.len(), cx.meter)?)
    };
    /// Keeps the last `len` items.
    updates "array.chop(len)" [Value::Array(array), Value::Int(len)] => {
        drop(remove(array, 0..array.len().saturating_sub(count_of(*len)), cx.meter)?)
    };
    /// Reverses the order.
    updates "array.reverse()" [Value::Array(array)] => {
        *array = to_vec(array, cx.meter)?.into_iter().rev().collect()
    };
    /// Puts `items` in the place of a part.
    updates "array.splice(start, count, items) | array.splice(range, items)"
    [Value::Array(array), at @ .., Value::Array(items)] if extent(at).is_some() => {
        drop(splice(array, spanned(array, at), items, cx.meter)?)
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
        let (kept, mut rest) = (spanned(array, at), array.clone());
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
    updates "array.sort()" [Value::Array(array)] => *array = sorted(array, false, cx.meter)?;
    /// Sorts numbers or strings of one type, descending.
    updates "array.sort_desc()" [Value::Array(array)] => *array = sorted(array, true, cx.meter)?;
    /// A sorted copy, smallest first.
    reads "array.order()" [Value::Array(array)] => sorted(array, false, cx.meter)?;
    /// A sorted copy, descending.
    reads "array.order_desc()" [Value::Array(array)] => sorted(array, true, cx.meter)?;
}

fn spanned(array: &Array, at: &[Value]) -> Range<usize> {
    extent(at).map_or(0..0, |(start, count)| span(array.len(), start, count))
}

pub(super) fn append(array: &mut Array, more: &Array, meter: &mut Meter) -> Result<()> {
    if array.is_empty() {
        *array = more.clone();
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
    meter.reserve_each(range.len(), VALUE_BYTES)?;
    Ok(array.range(range).cloned().collect())
}

fn remove(array: &mut Array, range: Range<usize>, meter: &mut Meter) -> Result<Array> {
    if range.start > 0 {
        return splice(array, range, &Array::new(), meter);
    }
    let removed = extract(array, range.clone(), meter)?;
    if range.end == array.len() {
        *array = Array::new();
    } else {
        range.for_each(|_| drop(array.pop_front()));
    }
    Ok(removed)
}

/// Puts `items` in the place of `range`, and gives what was there. What lies before is not touched.
fn splice(
    array: &mut Array,
    range: Range<usize>,
    items: &Array,
    meter: &mut Meter,
) -> Result<Array> {
    meter.reserve_each(array.len() - range.start + items.len(), VALUE_BYTES)?;
    let mut tail = array.split_off(range.start).into_iter();
    let removed = tail.by_ref().take(range.len()).collect();
    array.extend(items.iter().cloned().chain(tail));
    Ok(removed)
}

fn to_vec(array: &Array, meter: &mut Meter) -> Result<Vec<Value>> {
    meter.reserve_each(array.len(), 2 * VALUE_BYTES)?;
    Ok(array.iter().cloned().collect())
}

fn index_of(array: &Array, wanted: &Value, start: i64, cx: &mut Context) -> Result<i64> {
    let range = span(array.len(), start, i64::MAX);
    for (at, item) in range.clone().zip(array.range(range)) {
        if items_equal(item, wanted, 0, cx)? {
            return Ok(at as i64);
        }
    }
    Ok(-1)
}

fn dedup(array: &Array, cx: &mut Context) -> Result<Array> {
    cx.meter.reserve_each(array.len(), VALUE_BYTES)?;
    let (mut kept, mut last) = (Array::new(), None);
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

/// How many items are sorted in one piece, if none is a long text.
const LONGEST_RUN: usize = 256;

fn sorted(array: &Array, descending: bool, meter: &mut Meter) -> Result<Array> {
    let order = |a: &Value, b: &Value| match (a, b) {
        (Value::Int(a), Value::Int(b)) => Some(a.cmp(b)),
        (Value::Float(a), Value::Float(b)) => {
            Some(a.partial_cmp(b).unwrap_or(a.is_nan().cmp(&b.is_nan())))
        }
        (Value::Text(a), Value::Text(b)) => Some(a.cmp(b)),
        (Value::Char(a), Value::Char(b)) => Some(a.cmp(b)),
        (Value::Bool(a), Value::Bool(b)) => Some(a.cmp(b)),
        (Value::Unit, Value::Unit) => Some(Ordering::Equal),
        _ => None,
    };
    let mut items = to_vec(array, meter)?;
    if let [first, rest @ ..] = items.as_slice()
        && let Some(odd) = rest
            .iter()
            .find(|item| std::mem::discriminant(*item) != std::mem::discriminant(first))
    {
        let (first, odd) = (first.type_name(), odd.type_name());
        return Err(Error::runtime(format!(
            "an array of {first} and {odd} has no order of its own"
        ))
        .with_hint("give a comparison, as in `xs.sort(|a, b| a - b)`"));
    }
    if let [a, b, ..] = items.as_slice()
        && order(a, b).is_none()
    {
        return Err(Error::runtime(format!(
            "values of type {} have no order of their own",
            a.type_name()
        ))
        .with_hint("give a comparison, as in `xs.sort(|a, b| a.score - b.score)`"));
    }
    // The standard sort cannot be left early, so it gets runs that are merged under the meter.
    let compare = |a: &Value, b: &Value| {
        if descending { order(b, a) } else { order(a, b) }.unwrap_or(Ordering::Equal)
    };
    let weight = |item: &Value| 1 + item.as_text().map_or(0, |text| text.len() / 256);
    let mut width = (LONGEST_RUN * LONGEST_RUN / items.iter().map(weight).max().unwrap_or(1))
        .clamp(1, LONGEST_RUN);
    for run in items.chunks_mut(width) {
        meter.burn(8 * run.iter().map(weight).sum::<usize>())?;
        run.sort_by(compare);
    }
    while width < items.len() {
        let mut merged = Vec::with_capacity(items.len());
        for pair in items.chunks_mut(2 * width) {
            let (left, right) = pair.split_at_mut(width.min(pair.len()));
            let mut right = right.iter_mut().peekable();
            for item in left {
                while let Some(less) = right.next_if(|other| compare(other, item).is_lt()) {
                    meter.burn(weight(less))?;
                    merged.push(less.take());
                }
                meter.burn(weight(item))?;
                merged.push(item.take());
            }
            merged.extend(right.map(Value::take));
        }
        (items, width) = (merged, 2 * width);
    }
    Ok(items.into_iter().collect())
}
