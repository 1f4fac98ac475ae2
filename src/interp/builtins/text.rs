//! Strings and blobs: what must take constant time, and what must ask before Rhai allocates.

use super::{Context, count_of, extent, position, span};
use crate::value::{Blob, Result, Style, Text, Value};

/// What one piece of a split string takes, in Rhai's form and then in ours.
const PIECE_BYTES: usize = 96;

builtins! { args, cx;
    reads ["len", "get$len"] [Value::Text(text)] => text.char_count();
    reads ["len", "get$len"] [Value::Blob(blob)] => blob.bytes().len();
    reads ["bytes", "get$bytes"] [Value::Text(text)] => text.len();
    reads ["is_empty", "get$is_empty"] [Value::Text(text)] => text.is_empty();
    reads ["is_empty", "get$is_empty"] [Value::Blob(blob)] => blob.bytes().is_empty();
    writes ["append"] [Value::Text(text), more] => append(text, more, cx)?;
    writes ["pop"] [Value::Text(text)] => {
        cx.meter.reserve(text.shared_len())?;
        text.pop()
    };
    reads ["get"] [Value::Text(text), Value::Int(index)] => match position(text.char_count(), *index) {
        Some(at) => slice(text, at..at + 1, cx)?.chars().next(),
        None => None,
    };
    reads ["get"] [Value::Blob(blob), Value::Int(index)] => {
        position(blob.bytes().len(), *index).map_or(0, |at| i64::from(blob.bytes()[at]))
    };
    reads ["sub_string"] [Value::Text(text), Value::Int(start)] => {
        slice(text, span(text.char_count(), *start, i64::MAX), cx)?
    };
    reads ["sub_string"] [Value::Text(text), at @ ..] if extent(at).is_some() => {
        let (start, count) = extent(at).unwrap_or_default();
        slice(text, span(text.char_count(), start, count), cx)?
    };
    writes ["crop"] [Value::Text(text), Value::Int(start)] => {
        *text = slice(text, span(text.char_count(), *start, i64::MAX), cx)?
    };
    writes ["crop"] [Value::Text(text), at @ ..] if extent(at).is_some() => {
        let (start, count) = extent(at).unwrap_or_default();
        *text = slice(text, span(text.char_count(), start, count), cx)?
    };
    reads ["starts_with"] [Value::Text(text), Value::Text(start)] => {
        cx.meter.burn_bytes(start.len())?;
        text.as_bytes().starts_with(start.as_bytes())
    };
    reads ["ends_with"] [Value::Text(text), Value::Text(end)] => {
        cx.meter.burn_bytes(end.len())?;
        text.as_bytes().ends_with(end.as_bytes())
    };
    reads ["contains"] [Value::Text(text), Value::Text(part)] => {
        cx.meter.burn_bytes(text.len() + part.len())?;
        text.contains(part.as_str())
    };
    reads ["to_chars"] [Value::Text(text)] => {
        cx.meter.reserve_each(text.char_count(), size_of::<Value>())?;
        Value::from_iter(text.chars())
    };

    writes ["pad"] [Value::Text(text), Value::Int(len), padding @ (Value::Text(_) | Value::Char(_))] => {
        pad(text, count_of(*len), &addend(padding, cx)?, cx)?
    };
    writes ["pad"] [Value::Blob(_), Value::Int(len), _] => {
        cx.meter.reserve(count_of(*len))?;
        cx.delegate("pad", args)?
    };
    reads ["blob"] [Value::Int(len), ..] => {
        cx.meter.reserve(count_of(*len))?;
        cx.delegate("blob", args)?
    };
    writes ["replace"] [Value::Text(text), old, new] => {
        let grown = new.as_text().map_or(4, |new| new.len());
        let count = occurrences(text, Some(old), cx)?;
        cx.meter.reserve_each(count, 2 * grown)?;
        cx.delegate("replace", args)?
    };
    reads ["split"] [Value::Text(text), rest @ ..] => {
        let count = occurrences(text, rest.first(), cx)?;
        cx.meter.reserve_each(count, PIECE_BYTES)?;
        cx.delegate("split", args)?
    };
    reads ["split_rev"] [Value::Text(text), rest @ ..] => {
        let count = occurrences(text, rest.first(), cx)?;
        cx.meter.reserve_each(count, PIECE_BYTES)?;
        cx.delegate("split_rev", args)?
    };
    reads ["extract"] [Value::Blob(blob), Value::Int(start)] => extract(blob, *start, i64::MAX, cx)?;
    reads ["extract"] [Value::Blob(blob), at @ ..] if extent(at).is_some() => {
        let (start, count) = extent(at).unwrap_or_default();
        extract(blob, start, count, cx)?
    };
    reads ["as_string"] [blob @ Value::Blob(_)] => addend(blob, cx)?;
    reads ["to_array"] [Value::Blob(blob)] => {
        cx.meter.reserve_each(blob.bytes().len(), size_of::<Value>())?;
        Value::from_iter(blob.bytes().iter().map(|&byte| i64::from(byte)))
    };
}

/// The characters in `range`. Finding them takes constant time only in ASCII.
pub(super) fn slice(text: &Text, range: std::ops::Range<usize>, cx: &mut Context) -> Result<Text> {
    cx.meter.burn(if text.is_ascii() {
        0
    } else {
        range.end.min(text.len()) / 4
    })?;
    let part = text.slice(range.start, range.end);
    cx.meter.reserve(part.len())?;
    Ok(part.into())
}

fn extract(blob: &Blob, start: i64, count: i64, cx: &mut Context) -> Result<Blob> {
    let part = &blob.bytes()[span(blob.bytes().len(), start, count)];
    cx.meter.reserve(part.len()).map(|()| part.to_vec().into())
}

/// Repeats `padding` until `text` has `len` characters. Rhai adds one at a time, which takes far longer.
fn pad(text: &mut Text, len: usize, padding: &Text, cx: &mut Context) -> Result<()> {
    let (missing, period) = (len.saturating_sub(text.char_count()), padding.char_count());
    if let Some(times) = missing.checked_div(period).filter(|_| missing > 0) {
        cx.meter.reserve(
            padding
                .len()
                .saturating_mul(times + 1)
                .saturating_mul(2)
                .saturating_add(text.len()),
        )?;
        text.push_str(&(padding.repeat(times) + padding.slice(0, missing % period)));
    }
    Ok(())
}

/// How often `pattern` occurs. Without one, how many words there are.
fn occurrences(text: &str, pattern: Option<&Value>, cx: &mut Context) -> Result<usize> {
    cx.meter.burn(text.len() / 4)?;
    Ok(match pattern {
        Some(Value::Text(part)) => text.matches(part.as_str()).count(),
        Some(Value::Char(c)) => text.matches(*c).count(),
        Some(_) => 1,
        None => text.split_whitespace().count(),
    })
}

/// The text that `value` adds to a string.
pub(super) fn addend(value: &Value, cx: &mut Context) -> Result<Text> {
    match value {
        Value::Blob(blob) => {
            // A byte that is not UTF-8 becomes three, which are copied once more.
            cx.meter.reserve_each(
                blob.bytes().len(),
                if str::from_utf8(blob.bytes()).is_ok() {
                    1
                } else {
                    6
                },
            )?;
            Ok(String::from_utf8_lossy(blob.bytes()).as_ref().into())
        }
        other => cx.language.natives.to_text(other, Style::Plain, cx.meter),
    }
}

pub(super) fn append(text: &mut Text, more: &Value, cx: &mut Context) -> Result<()> {
    let more = addend(more, cx)?;
    if text.is_empty() {
        *text = more;
    } else {
        cx.meter.reserve(text.shared_len() + more.len())?;
        text.push_str(&more);
    }
    Ok(())
}
