//! What we add to arrays: `sum`, `mean`, `min`, `max` and `join`.

use super::{Context, operators, text};
use crate::interp::code::Operator;
use crate::value::{Array, Error, Result, Style, Text, Value};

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
    [Value::Array(array)] => position_of_extreme(array, true, cx)?.and_then(|at| array.get(at)).cloned();
    /// The smallest item.
    reads "array.min()"
    [Value::Array(array)] => position_of_extreme(array, false, cx)?.and_then(|at| array.get(at)).cloned();
    /// The items as one string.
    reads "array.join()" [Value::Array(array)] => join(array, &Value::Unit, cx)?;
    /// The items as one string, with `separator` between them.
    reads "array.join(separator)"
    [Value::Array(array), between @ (Value::Text(_) | Value::Char(_))] => join(array, between, cx)?;
}

fn number(function: &str, item: &Value, cx: &mut Context) -> Result<f64> {
    cx.meter.burn(1)?;
    item.as_number().ok_or_else(|| {
        Error::bad_argument(format!(
            "`{function}` takes numbers, and the array holds {}",
            item.preview(60)
        ))
        .with_hint("leave such items out with `filter`, or turn them into numbers with `map`")
    })
}

/// Where the first of the largest, or of the smallest, items is. A NaN is never passed over.
pub fn position_of_extreme(
    array: &Array,
    largest: bool,
    cx: &mut Context,
) -> Result<Option<usize>> {
    let mut best: Option<(usize, &Value)> = None;
    for (at, item) in array.iter().enumerate() {
        cx.meter
            .burn(1 + item.as_text().map_or(0, |text| text.len() / 32))?;
        let other = best.map_or(item, |(_, best)| best);
        let order = match (item, other) {
            (Value::Int(a), Value::Int(b)) => a.cmp(b),
            (Value::Text(a), Value::Text(b)) => a.cmp(b),
            (Value::Char(a), Value::Char(b)) => a.cmp(b),
            (Value::Bool(a), Value::Bool(b)) => a.cmp(b),
            _ if let (Some(a), Some(b)) = (item.as_number(), other.as_number()) => {
                match a.partial_cmp(&b) {
                    Some(order) => order,
                    None => return Ok(Some(at)),
                }
            }
            _ => {
                operators::refuse_text_against_number(other, item)?;
                let message = format!(
                    "{} and {} cannot be compared",
                    other.preview(60),
                    item.preview(60)
                );
                return Err(Error::bad_argument(message).with_hint(
                    "compare by a number or a string, as in `rows.max_by(|row| row.score)`",
                ));
            }
        };
        if best.is_none()
            || if largest {
                order.is_gt()
            } else {
                order.is_lt()
            }
        {
            best = Some((at, item));
        }
    }
    Ok(best.map(|(at, _)| at))
}

fn join(array: &Array, between: &Value, cx: &mut Context) -> Result<Text> {
    let (mut joined, between) = (Text::default(), text::addend(between, cx)?.into());
    for (at, item) in array.iter().enumerate() {
        for part in (at > 0).then_some(&between).into_iter().chain([item]) {
            cx.language
                .natives
                .print(&mut joined, part, Style::Plain, cx.meter)?;
        }
    }
    Ok(joined)
}
