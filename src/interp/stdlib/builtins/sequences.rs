//! What `for` iterates over. Rhai's iterators cannot be cloned, so a loop's state is two values:
//! how far it has come, and what it goes through.

use std::cmp::Ordering;

use super::{BuiltinContext, count_of, extent, position, span, text};
use crate::error::{Error, Result};
use crate::value::{Kind, Record, Value};

/// `range(from, to, step)`, of integers or of floats.
pub static STEPS: Kind = Kind {
    text: Some(|_| "range".into()),
    ..Kind::plain("range", "steps", 0)
};
/// The characters of a string.
pub static CHARS: Kind = Kind {
    text: Some(|_| "range".into()),
    ..Kind::plain("range", "chars", 0)
};
/// The lowest bits of an integer, and how many.
pub static BITS: Kind = Kind {
    text: Some(|_| "range".into()),
    ..Kind::plain("range", "bits", 0)
};

builtins! { Rhai, args, cx;
    /// The integers from `from` up to, and without, `to`, as `from..to`.
    reads "range(from, to)" [Value::Int(from), Value::Int(to)] => Record::range(*from, *to);
    /// Integers in steps, which may be negative.
    reads "range(from, to, step)"
    [from @ Value::Int(_), to @ Value::Int(_), step @ Value::Int(_)] => steps(from, to, step)?;
    /// Floats in steps, if all three are floats.
    reads "range(from, to, step)"
    [from @ Value::Float(_), to @ Value::Float(_), step @ Value::Float(_)] => steps(from, to, step)?;
    /// The integers of a range in steps.
    reads "range(range, step)"
    [Value::Record(range), step @ Value::Int(_)] if matches!(range.as_range(), Some((.., false))) => {
        steps(&range.fields()[0], &range.fields()[1], step)?
    };
    /// Whether the number lies in the range.
    reads "range.contains(n)" [Value::Record(range), Value::Int(n)] if range.as_range().is_some() => {
        range.as_range().is_some_and(|(start, end, inclusive)| start <= *n && (*n < end || (inclusive && *n == end)))
    };
    /// The characters, for a loop.
    property "string.chars(start?, count?) | string.chars(range)"
    [Value::Text(text), at @ ..] if part(at).is_some() => {
        let (start, count) = part(at).unwrap_or_default();
        Record::new(&CHARS, [text::slice(text, span(text.char_count(), start, count), cx)?.into()])
    };
    /// The bits as booleans, lowest first, for a loop.
    property "i64.bits(start?, count?) | i64.bits(range)" [Value::Int(n), at @ ..] if part(at).is_some() => {
        let (start, count) = part(at).unwrap_or_default();
        let start = position(64, start).ok_or_else(|| Error::runtime(format!("an integer has no bit {start}")))?;
        Record::new(&BITS, [(*n >> start).into(), count_of(count).min(64 - start).into()])
    };
}

fn part(args: &[Value]) -> Option<(i64, i64)> {
    match args {
        [] => Some((0, i64::MAX)),
        [Value::Int(start)] => Some((*start, i64::MAX)),
        _ => extent(args),
    }
}

fn steps(from: &Value, to: &Value, step: &Value) -> Result<Record> {
    match (from, step) {
        (_, Value::Int(0)) => Err(Error::runtime("the step of a range cannot be zero")),
        (Value::Float(from), Value::Float(step)) if from + step == *from => Err(Error::runtime(
            "the step of a range cannot be zero, or too small to add to its start",
        )),
        _ => Ok(Record::new(&STEPS, [from, to, step].map(Value::clone))),
    }
}

/// The state of a loop over `value`, before its first turn.
pub fn start(value: Value, cx: &mut BuiltinContext) -> Result<[Value; 2]> {
    Ok(match &value {
        Value::Array(_) | Value::Text(_) | Value::Blob(_) => [Value::Int(0), value],
        Value::Record(record) if let Some((from, to, inclusive)) = record.as_range() => {
            match to.checked_add(inclusive.into()) {
                Some(end) => [from.into(), end.into()],
                None => [from.into(), value],
            }
        }
        Value::Record(record) if record.is_a(&STEPS) => {
            [record.fields().first().cloned().into(), value]
        }
        Value::Record(record) if record.is_a(&CHARS) => {
            [Value::Int(0), record.fields().first().cloned().into()]
        }
        Value::Record(record) if record.is_a(&BITS) => [Value::Int(0), value],
        Value::Host(_) if let Some(items) = cx.language.natives.drain(&value, cx.meter)? => {
            [Value::Int(0), items]
        }
        _ => {
            let hint = match value {
                Value::Map(_) => {
                    "go through its keys, `for key in map.keys()`, or its pairs, `for pair in map.entries()`"
                }
                Value::Int(_) => "count with a range: `for i in 0..n`",
                _ => "`for` takes an array, a range, a string or a blob",
            };
            return Err(Error::runtime(format!(
                "`for` cannot go through a value of type {}",
                cx.type_name(&value)
            ))
            .with_hint(hint));
        }
    })
}

/// The next item of a loop, which moves `at` on.
pub fn next(at: &mut Value, source: &Value) -> Option<Value> {
    let index = || at.as_int().and_then(|index| usize::try_from(index).ok());
    let (item, after): (Value, Value) = match (&*at, source) {
        (Value::Int(n), Value::Int(end)) => (n < end).then(|| ((*n).into(), (n + 1).into()))?,
        (_, Value::Array(array)) => (array.get(index()?)?.clone(), (index()? + 1).into()),
        (_, Value::Blob(blob)) => (
            i64::from(*blob.bytes().get(index()?)?).into(),
            (index()? + 1).into(),
        ),
        (_, Value::Text(text)) => {
            let c = text.get(index()?..)?.chars().next()?;
            (c.into(), (index()? + c.len_utf8()).into())
        }
        (_, Value::Record(record)) => match (&*at, record.fields()) {
            (Value::Int(bit), [Value::Int(bits), Value::Int(count)]) if record.is_a(&BITS) => {
                (*bit < *count && (0..64).contains(bit))
                    .then(|| ((bits >> bit & 1 == 1).into(), (bit + 1).into()))?
            }
            (Value::Int(n), [_, _]) => ((*n).into(), n.checked_add(1).into()),
            (Value::Int(n), [_, Value::Int(to), Value::Int(step)]) => {
                (to.cmp(n) == step.cmp(&0)).then(|| ((*n).into(), n.checked_add(*step).into()))?
            }
            (Value::Float(x), [_, Value::Float(to), Value::Float(step)]) => {
                let direction = step
                    .partial_cmp(&0.0)
                    .filter(|direction| *direction != Ordering::Equal)?;
                (to.partial_cmp(x) == Some(direction)).then(|| ((*x).into(), (x + step).into()))?
            }
            _ => return None,
        },
        _ => return None,
    };
    *at = after;
    Some(item)
}
