//! Strings and blobs: what must take constant time, and what must ask before Rhai allocates.

use super::{BuiltinContext, count_of, extent, position, span};
use crate::error::Result;
use crate::value::{Blob, Style, Text, Value};

builtins! { Rhai, args, cx;
    /// The length in characters.
    property "string.len()" [Value::Text(text)] => text.char_count();
    /// The number of bytes.
    property "blob.len()" [Value::Blob(blob)] => blob.bytes().len();
    /// The length in bytes of UTF-8.
    property "string.bytes()" [Value::Text(text)] => text.len();
    /// Whether it has no characters.
    property "string.is_empty()" [Value::Text(text)] => text.is_empty();
    /// Whether it has no bytes.
    property "blob.is_empty()" [Value::Blob(blob)] => blob.bytes().is_empty();
    /// Adds a value's text at the end, as `+=`.
    updates "string.append(value)" [Value::Text(text), more] => append(text, more, cx)?;
    /// Removes the last character and gives it, or `()`.
    writes "string.pop()" [Value::Text(text)] => {
        cx.meter.reserve(text.shared_len())?;
        text.pop()
    };
    /// The character there, or `()`. A negative index counts from the end.
    reads "string.get(index)"
    [Value::Text(text), Value::Int(index)] => match position(text.char_count(), *index) {
        Some(at) => text.char_at(at),
        None => None,
    };
    /// The byte there, or 0.
    reads "blob.get(index)" [Value::Blob(blob), Value::Int(index)] => {
        position(blob.bytes().len(), *index).map_or(0, |at| i64::from(blob.bytes()[at]))
    };
    /// The substring from `start` on. A negative start counts from the end.
    reads "string.sub_string(start)" [Value::Text(text), Value::Int(start)] => {
        slice(text, span(text.char_count(), *start, i64::MAX), cx)?
    };
    /// A substring of `count` characters.
    reads "string.sub_string(start, count) | string.sub_string(range)"
    [Value::Text(text), at @ ..] if extent(at).is_some() => {
        let (start, count) = extent(at).unwrap_or_default();
        slice(text, span(text.char_count(), start, count), cx)?
    };
    /// Keeps the characters from `start` on.
    updates "string.crop(start)" [Value::Text(text), Value::Int(start)] => {
        *text = slice(text, span(text.char_count(), *start, i64::MAX), cx)?
    };
    /// Keeps a part.
    updates "string.crop(start, count) | string.crop(range)"
    [Value::Text(text), at @ ..] if extent(at).is_some() => {
        let (start, count) = extent(at).unwrap_or_default();
        *text = slice(text, span(text.char_count(), start, count), cx)?
    };
    /// An array of its characters.
    reads "string.to_chars()" [Value::Text(text)] => {
        cx.meter.reserve_each(text.char_count(), size_of::<Value>())?;
        Value::from_iter(text.chars())
    };

    /// Repeats `padding` at the end until there are `len` characters.
    updates "string.pad(len, padding)"
    [Value::Text(text), Value::Int(len), padding @ (Value::Text(_) | Value::Char(_))] => {
        pad(text, count_of(*len), &addend(padding, cx)?, cx)?
    };
    /// Repeats `byte` at the end until there are `len`.
    updates "blob.pad(len, byte)" [Value::Blob(_), Value::Int(len), _] => {
        cx.meter.reserve(count_of(*len))?;
        cx.delegate("pad", args)?
    };
    /// A new blob of `len` bytes.
    reads "blob(len?, byte?)" [Value::Int(len), ..] => {
        cx.meter.reserve(count_of(*len))?;
        cx.delegate("blob", args)?
    };
    /// Adds a byte at the end.
    updates "blob.push(byte)" [Value::Blob(blob), Value::Int(byte)] => push_byte(blob, *byte, cx)?;
    /// The bytes from `start` on.
    reads "blob.extract(start)"
    [Value::Blob(blob), Value::Int(start)] => extract(blob, *start, i64::MAX, cx)?;
    /// A part of the bytes.
    reads "blob.extract(start, count) | blob.extract(range)"
    [Value::Blob(blob), at @ ..] if extent(at).is_some() => {
        let (start, count) = extent(at).unwrap_or_default();
        extract(blob, start, count, cx)?
    };
    /// The bytes, read as UTF-8 text.
    reads "blob.as_string()" [blob @ Value::Blob(_)] => addend(blob, cx)?;
    /// The bytes as integers.
    reads "blob.to_array()" [Value::Blob(blob)] => {
        cx.meter.reserve_each(blob.bytes().len(), size_of::<Value>())?;
        Value::from_iter(blob.bytes().iter().map(|&byte| i64::from(byte)))
    };
}

/// The characters in `range`.
pub(super) fn slice(
    text: &Text,
    range: std::ops::Range<usize>,
    cx: &mut BuiltinContext,
) -> Result<Text> {
    let part = text.slice(range.start, range.end);
    cx.meter.reserve(part.len())?;
    Ok(part.into())
}

fn extract(blob: &Blob, start: i64, count: i64, cx: &mut BuiltinContext) -> Result<Blob> {
    let part = &blob.bytes()[span(blob.bytes().len(), start, count)];
    cx.meter.reserve(part.len()).map(|()| part.to_vec().into())
}

/// Repeats `padding` until `text` has `len` characters. Rhai adds one at a time, which takes far longer.
fn pad(text: &mut Text, len: usize, padding: &Text, cx: &mut BuiltinContext) -> Result<()> {
    let missing = len.saturating_sub(text.char_count());
    let period = padding.char_count();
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

pub(super) fn push_byte(blob: &mut Blob, byte: i64, cx: &mut BuiltinContext) -> Result<()> {
    cx.meter.reserve(blob.shared_len() + 1)?;
    blob.edit(|bytes| bytes.push(byte as u8));
    Ok(())
}

/// The text that `value` adds to a string.
pub(super) fn addend(value: &Value, cx: &mut BuiltinContext) -> Result<Text> {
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

pub(super) fn append(text: &mut Text, more: &Value, cx: &mut BuiltinContext) -> Result<()> {
    let more = addend(more, cx)?;
    if text.is_empty() {
        *text = more;
    } else {
        cx.meter.reserve(text.shared_len() + more.len())?;
        text.push_text(&more);
    }
    Ok(())
}
