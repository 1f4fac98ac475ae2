//! What we add to arrays: sums, means, extremes and `join`.

use std::cmp::Ordering;

use super::sorting::{admit_key, compare_keys, unordered};
use super::{BuiltinContext, operators, text};
use crate::error::{Error, Result};
use crate::interp::compile::code::Operator;
use crate::value::{Array, Style, Text, Value};

builtins! { Added, args, cx;
    /// The sum of the numbers.
    reads "array.sum()" [Value::Array(array)] => {
        let mut total = Value::Int(0);
        for item in array.iter() {
            number("sum", item, cx)?;
            total = operators::binary(Operator::Add, &total, item, cx)?;
        }
        total
    };
    /// The mean, or average, of the numbers, as a float.
    reads "array.mean()" [Value::Array(array)] => {
        if array.is_empty() {
            return Err(Error::bad_argument("an empty array has no mean").with_hint("test `is_empty()` first"));
        }
        array.iter().map(|item| number("mean", item, cx)).sum::<Result<f64>>()? / array.len() as f64
    };
    /// The largest item.
    reads "array.max()"
    [Value::Array(array)] => extreme(array, Ordering::Greater, cx)?.map(|(_, item)| item.clone());
    /// The smallest item.
    reads "array.min()"
    [Value::Array(array)] => extreme(array, Ordering::Less, cx)?.map(|(_, item)| item.clone());
    /// The largest of three values.
    reads "max(a, b, c)" [a, b, c] => extreme_of([a, b, c], Ordering::Greater, cx)?;
    /// The smallest of three values.
    reads "min(a, b, c)" [a, b, c] => extreme_of([a, b, c], Ordering::Less, cx)?;
    /// The items as one string.
    reads "array.join()" [Value::Array(array)] => join(array, &Value::Unit, cx)?;
    /// The items as one string, with `separator` between them.
    reads "array.join(separator)"
    [Value::Array(array), between @ (Value::Text(_) | Value::Char(_))] => join(array, between, cx)?;
    /// `ln` of the sum of `exp` of the numbers, without overflow or underflow.
    reads "log_sum_exp(array)" [Value::Array(array)] => log_sum_exp(array, cx)?;
    /// The dot product of two arrays of numbers, which are equally long.
    reads "dot(a, b)" [Value::Array(a), Value::Array(b)] => dot(a, b, cx)?;

    /// Where the largest or the smallest key is.
    private "position_of_extreme(keys, largest)" [Value::Array(keys), Value::Bool(largest)] => {
        let wanted = if *largest { Ordering::Greater } else { Ordering::Less };
        extreme(keys, wanted, cx)?.map(|(at, _)| at)
    };
}

fn log_sum_exp(array: &Array, cx: &mut BuiltinContext) -> Result<f64> {
    let mut largest = f64::NEG_INFINITY;
    for item in array.iter() {
        let x = number("log_sum_exp", item, cx)?;
        if x > largest || x.is_nan() {
            largest = x;
        }
    }
    if !largest.is_finite() {
        return Ok(largest);
    }
    let mut total = 0.0;
    for item in array.iter() {
        total += (number("log_sum_exp", item, cx)? - largest).exp();
    }
    Ok(largest + total.ln())
}

/// Like `sum`, it gives an integer if it gets only integers.
fn dot(a: &Array, b: &Array, cx: &mut BuiltinContext) -> Result<Value> {
    if a.len() != b.len() {
        return Err(Error::bad_argument(format!(
            "`dot` takes arrays of one length, and gets {} and {} items",
            a.len(),
            b.len()
        )));
    }
    let mut total = Value::Int(0);
    for (x, y) in a.iter().zip(b.iter()) {
        let product = number("dot", x, cx)? * number("dot", y, cx)?;
        if let Value::Float(total) = &mut total
            && (x.as_int().is_none() || y.as_int().is_none())
        {
            *total += product;
            continue;
        }
        let product = operators::binary(Operator::Multiply, x, y, cx)?;
        total = operators::binary(Operator::Add, &total, &product, cx)?;
    }
    Ok(total)
}

fn number(function: &str, item: &Value, cx: &mut BuiltinContext) -> Result<f64> {
    cx.meter.burn(1)?;
    item.as_number().ok_or_else(|| {
        Error::bad_argument(format!(
            "`{function}` takes numbers, and the array holds {}",
            item.preview(60)
        ))
        .with_hint("leave such items out with `filter`, or turn them into numbers with `map`")
    })
}

/// The first of the greatest, or of the least, items with its index. A NaN is never passed over.
fn extreme<'a>(
    array: &'a Array,
    wanted: Ordering,
    cx: &mut BuiltinContext,
) -> Result<Option<(usize, &'a Value)>> {
    let mut best: Option<(usize, &Value)> = None;
    for (at, item) in array.iter().enumerate() {
        admit_key(item, cx.meter)?;
        let rival = best.map_or(item, |(_, best)| best);
        let order = compare_keys(rival, item).map_err(|(a, b)| unordered(a, b))?;
        if item.as_number().is_some_and(f64::is_nan) {
            return Ok(Some((at, item)));
        }
        if best.is_none() || order.reverse() == wanted {
            best = Some((at, item));
        }
    }
    Ok(best)
}

fn join(array: &Array, between: &Value, cx: &mut BuiltinContext) -> Result<Text> {
    let between = text::addend(between, cx)?.into();
    let mut joined = Text::default();
    for (at, item) in array.iter().enumerate() {
        for part in (at > 0).then_some(&between).into_iter().chain([item]) {
            cx.language
                .natives
                .print(&mut joined, part, Style::Plain, cx.meter)?;
        }
    }
    Ok(joined)
}

fn extreme_of(
    values: [&Value; 3],
    wanted: Ordering,
    cx: &mut BuiltinContext,
) -> Result<Option<Value>> {
    let values = Array::from_iter(values.map(Value::clone));
    Ok(extreme(&values, wanted, cx)?.map(|(_, item)| item.clone()))
}
