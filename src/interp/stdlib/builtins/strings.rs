//! Rhai's common functions on strings, done on our own text so that they need no copy of it.

use super::{BuiltinContext, count_of, position, span};
use crate::error::Result;
use crate::value::{Array, Text, VALUE_BYTES, Value};

/// What one piece of a split string takes beside its bytes, at the most.
const PIECE_BYTES: usize = 96;
/// How many bytes are searched between two payments.
const SEARCHED_AT_ONCE: usize = 4096;

builtins! { Rhai, args, cx;
    /// Strips the white space from both ends.
    updates "string.trim()" [Value::Text(text)] => {
        let trimmed = text.trim();
        if trimmed.len() < text.len() {
            cx.meter.reserve(text.len())?;
            *text = trimmed.into();
        }
    };
    /// A copy in upper case.
    reads "string.to_upper()" [Value::Text(text)] => recased(text, str::to_uppercase, cx)?;
    /// A copy in lower case.
    reads "string.to_lower()" [Value::Text(text)] => recased(text, str::to_lowercase, cx)?;
    /// Turns it into upper case.
    updates "string.make_upper()" [Value::Text(text)] => *text = recased(text, str::to_uppercase, cx)?;
    /// Turns it into lower case.
    updates "string.make_lower()" [Value::Text(text)] => *text = recased(text, str::to_lowercase, cx)?;
    /// Whether it starts with `prefix`.
    reads "string.starts_with(prefix)" [Value::Text(text), prefix @ (Value::Text(_) | Value::Char(_))] => {
        text.as_bytes().starts_with(piece(prefix, cx)?.as_bytes())
    };
    /// Whether it ends with `suffix`.
    reads "string.ends_with(suffix)" [Value::Text(text), suffix @ (Value::Text(_) | Value::Char(_))] => {
        text.as_bytes().ends_with(piece(suffix, cx)?.as_bytes())
    };
    /// Whether `part` stands in it, as `part in text`.
    reads "string.contains(part)" [Value::Text(text), part @ (Value::Text(_) | Value::Char(_))] => {
        find(text.as_bytes(), &piece(part, cx)?, cx)?.is_some()
    };
    /// The position at which `part` is first found, or -1.
    reads "string.index_of(part, start?)"
    [Value::Text(text), part @ (Value::Text(_) | Value::Char(_)), start @ ..] if matches!(start, [] | [Value::Int(_)]) => {
        let start = start.first().and_then(Value::as_int).unwrap_or(0);
        index_of(text, &piece(part, cx)?, start, cx)?.map_or(-1, |at| at as i64)
    };
    /// Replaces the character there.
    updates "string.set(index, character)" [Value::Text(text), Value::Int(index), Value::Char(c)] => {
        if let Some(at) = position(text.char_count(), *index) {
            splice(text, at..at + 1, &Text::from(*c), cx)?;
        }
    };
    /// Keeps the first `len` characters.
    updates "string.truncate(len)" [Value::Text(text), Value::Int(len)] => {
        splice(text, count_of(*len)..usize::MAX, "", cx)?
    };
    /// Removes the last `count` characters, and gives them.
    writes "string.pop(count)" [Value::Text(text), Value::Int(count)] => {
        let kept = text.char_count().saturating_sub(count_of(*count));
        let popped = super::text::slice(text, kept..usize::MAX, cx)?;
        splice(text, kept..usize::MAX, "", cx)?;
        popped
    };
    /// Removes all characters.
    updates "string.clear()" [Value::Text(text)] => *text = Text::default();
    /// Replaces every `old` with `new`.
    updates "string.replace(old, new)"
    [Value::Text(text), old @ (Value::Text(_) | Value::Char(_)), new @ (Value::Text(_) | Value::Char(_))] => {
        *text = replaced(text, &piece(old, cx)?, &piece(new, cx)?, cx)?
    };
    /// The words, which white space parts.
    reads "string.split()" [Value::Text(text)] => pieces(text, text.split_whitespace(), cx)?;
    /// The pieces between the separators.
    reads "string.split(separator, most?)"
    [Value::Text(text), separator @ (Value::Text(_) | Value::Char(_)), most @ ..] if matches!(most, [] | [Value::Int(_)]) => {
        let separator = piece(separator, cx)?;
        match separator.as_bytes() {
            &[byte] => pieces(text, text.splitn(most_pieces(most), char::from(byte)), cx)?,
            _ => pieces(text, text.splitn(most_pieces(most), separator.as_str()), cx)?,
        }
    };
    /// The pieces between the separators, last first.
    reads "string.split_rev(separator, most?)"
    [Value::Text(text), separator @ (Value::Text(_) | Value::Char(_)), most @ ..] if matches!(most, [] | [Value::Int(_)]) => {
        pieces(text, text.rsplitn(most_pieces(most), piece(separator, cx)?.as_str()), cx)?
    };
    /// The integer that the text spells. Other text is an error.
    reads "parse_int(text)" [Value::Text(text)] => {
        cx.meter.burn_bytes(text.len())?;
        match text.trim().parse::<i64>() {
            Ok(n) => n.into(),
            Err(_) => cx.delegate("parse_int", args)?,
        }
    };
    /// The float that the text spells. Other text is an error.
    reads "parse_float(text)" [Value::Text(text)] => {
        cx.meter.burn_bytes(text.len())?;
        match text.trim().parse::<f64>() {
            Ok(x) => x.into(),
            Err(_) => cx.delegate("parse_float", args)?,
        }
    };
}

/// A string or a character as text, paying for a pass over it.
#[inline]
fn piece(value: &Value, cx: &mut BuiltinContext) -> Result<Text> {
    let text = match value {
        Value::Char(c) => Text::from(*c),
        other => other.as_text().cloned().unwrap_or_default(),
    };
    cx.meter.burn_bytes(text.len())?;
    Ok(text)
}

fn recased(text: &Text, convert: fn(&str) -> String, cx: &mut BuiltinContext) -> Result<Text> {
    // A character in another case may take three times the bytes.
    cx.meter
        .reserve_each(text.len(), if text.is_ascii() { 1 } else { 3 })?;
    Ok(convert(text).into())
}

/// The offset of `part` in `bytes`, paying only for as far as the search goes.
fn find(bytes: &[u8], part: &Text, cx: &mut BuiltinContext) -> Result<Option<usize>> {
    let part = part.as_bytes();
    let stride = SEARCHED_AT_ONCE.max(part.len());
    for start in (0..=bytes.len()).step_by(stride) {
        let window = &bytes[start..bytes.len().min(start + stride + part.len())];
        let found = match part {
            &[byte] => memchr::memchr(byte, window),
            _ => memchr::memmem::find(window, part),
        };
        cx.meter.burn_bytes(found.unwrap_or(window.len()))?;
        if let Some(offset) = found {
            return Ok(Some(start + offset));
        }
    }
    Ok(None)
}

fn index_of(
    text: &Text,
    part: &Text,
    start: i64,
    cx: &mut BuiltinContext,
) -> Result<Option<usize>> {
    let rest = span(text.char_count(), start, i64::MAX);
    if rest.is_empty() {
        return Ok(None);
    }
    let offset = text.offset_of(rest.start);
    let Some(passed) = find(&text.as_bytes()[offset..], part, cx)? else {
        return Ok(None);
    };
    if text.is_ascii() {
        return Ok(Some(rest.start + passed));
    }
    Ok(Some(
        rest.start + text[offset..offset + passed].chars().count(),
    ))
}

/// Puts `new` in the place of the characters in `range`, as far as there are any.
pub(super) fn splice(
    text: &mut Text,
    range: std::ops::Range<usize>,
    new: &str,
    cx: &mut BuiltinContext,
) -> Result<()> {
    let bytes = text.offset_of(range.start)..text.offset_of(range.end);
    let is_in_place = bytes.len() == new.len() && (range.len() == 1 || text.is_ascii());
    let moved = if is_in_place {
        0
    } else {
        text.len() - bytes.start
    };
    cx.meter.reserve(text.shared_len() + new.len())?;
    cx.meter.burn_bytes(moved)?;
    text.replace_range(bytes, new);
    Ok(())
}

fn replaced(text: &Text, old: &str, new: &str, cx: &mut BuiltinContext) -> Result<Text> {
    if text.is_empty() {
        return Ok(Text::default());
    }
    cx.meter.burn(text.len() / 4)?;
    let grown = text.matches(old).count().saturating_mul(new.len());
    cx.meter.reserve_each(text.len().saturating_add(grown), 2)?;
    Ok(text.replace(old, new).into())
}

fn most_pieces(most: &[Value]) -> usize {
    match most {
        [Value::Int(most)] => count_of(*most).max(1),
        _ => usize::MAX,
    }
}

/// As in Rhai, empty text is one piece however it is split.
fn pieces<'t>(
    text: &'t Text,
    pieces: impl Iterator<Item = &'t str>,
    cx: &mut BuiltinContext,
) -> Result<Array> {
    if text.is_empty() {
        return Ok(Array::from_iter([text.clone().into()]));
    }
    cx.meter.burn(text.len() / 16)?;
    let mut array = Array::new();
    for piece in pieces {
        let allocated = if piece.len() > Text::INLINE {
            PIECE_BYTES + piece.len()
        } else {
            0
        };
        cx.meter.grow(VALUE_BYTES + allocated)?;
        array.push(piece.into());
    }
    Ok(array)
}
