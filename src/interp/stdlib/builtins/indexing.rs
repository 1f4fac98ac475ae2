//! Reading and changing the parts of a value: items, fields, characters, bits and properties.

use super::{BuiltinContext, operators, position, strings, text};
use crate::error::{Error, Result};
use crate::interp::compile::code::Operator;
use crate::interp::fault::Fault;
use crate::interp::stdlib::natives::ReceiverAccess;
use crate::limits::with_stack;
use crate::value::{Style, Text, Value};

/// The most bytes of a key that is looked up without burning fuel for its length.
pub const MAX_FREE_KEY: usize = 256;

/// One step into a value.
pub struct PathKey {
    pub value: Value,
    /// `.key`, as against `[key]`.
    pub field: bool,
    pub optional: bool,
}

/// What is done at the end of a path.
#[derive(Clone, Copy)]
pub enum PlaceEdit {
    Assign,
    Update(Operator),
    /// Returns a receiver after a method, where that is possible: a property may have no setter.
    WriteBack,
}

/// A part that is stored in an array or a map, as against one that is computed.
#[inline(always)]
pub fn stored<'v>(value: &'v Value, key: &Value) -> Option<&'v Value> {
    match (value, key) {
        (Value::Array(array), Value::Int(index)) => match usize::try_from(*index) {
            Ok(at) => array.get(at),
            Err(_) => array.get(position(array.len(), *index)?),
        },
        (Value::Map(map), Value::Text(key)) if key.len() <= MAX_FREE_KEY => map.get(key),
        _ => None,
    }
}

/// Like [`stored`]. It copies what is shared on the way.
#[inline(always)]
pub fn stored_mut<'v>(value: &'v mut Value, key: &Value) -> Option<&'v mut Value> {
    match (value, key) {
        (Value::Array(array), Value::Int(index)) => array.get_mut(position(array.len(), *index)?),
        (Value::Map(map), Value::Text(key)) if key.len() <= MAX_FREE_KEY => map.get_mut(key),
        _ => None,
    }
}

fn within(what: &str, len: usize, index: i64) -> Result<usize> {
    position(len, index).ok_or_else(|| {
        let error = Error::runtime(format!(
            "index {index} is out of bounds: the {what} has length {len}"
        ));
        error.with_hint(match len {
            0 => "test `is_empty()` first".into(),
            _ => format!(
                "indices go from 0 to {}, or from -1 backward; `get(i)` gives () beyond them",
                len - 1
            ),
        })
    })
}

/// The shift and the mask of the bits that `key` names.
fn bit_field(key: &Value) -> Option<Result<(u32, i64)>> {
    let Value::Record(record) = key else {
        return None;
    };
    let (start, end, inclusive) = record.as_range()?;
    let last = if end == i64::MAX {
        63
    } else {
        end.saturating_sub((!inclusive).into())
    };
    if !(0..64).contains(&start) || end < 0 || last >= 64 {
        let message = format!("an integer has bits 0 to 63, not {}", key.preview(60));
        return Some(Err(Error::runtime(message)));
    }
    if last < start {
        return Some(Ok((0, 0)));
    }
    let mask = u64::MAX >> (63 - (last - start)) << start;
    Some(Ok((start as u32, mask as i64)))
}

/// The characters that the range `key` names. The end may lie before the start, or beyond the text.
fn char_range(text: &Text, key: &Value) -> Option<Result<(usize, usize)>> {
    let Value::Record(record) = key else {
        return None;
    };
    let (start, end, inclusive) = record.as_range()?;
    let len = text.char_count();
    let start = if start < 0 && len > 0 {
        within("string", len, start)
    } else {
        Ok(start.max(0) as usize)
    };
    let end = if end < 0 {
        position(len, end).unwrap_or(0)
    } else {
        end as usize
    };
    Some(start.map(|start| (start, end + usize::from(inclusive))))
}

/// Any part of `value`.
pub fn read(value: &Value, key: &PathKey, cx: &mut BuiltinContext) -> Result<Value> {
    Ok(match (value, &key.value) {
        (Value::Map(map), Value::Text(name)) => {
            cx.meter.burn_bytes(name.len())?;
            map.get(name).cloned().into()
        }
        (_, Value::Text(name)) if key.field => return property(value, name, cx),
        (Value::Array(array), Value::Int(index)) => array
            .get(within("array", array.len(), *index)?)
            .cloned()
            .into(),
        (Value::Blob(blob), Value::Int(index)) => {
            i64::from(blob.bytes()[within("blob", blob.bytes().len(), *index)?]).into()
        }
        (Value::Text(text), Value::Int(index)) => {
            let at = within("string", text.char_count(), *index)?;
            text.char_at(at).into()
        }
        (Value::Text(text), range) if let Some(range) = char_range(text, range) => {
            let (start, end) = range?;
            text::slice(text, start..end, cx)?.into()
        }
        (Value::Int(n), Value::Int(bit)) => {
            (n >> within("integer, in bits,", 64, *bit)? & 1 == 1).into()
        }
        (Value::Int(n), range) if let Some(field) = bit_field(range) => {
            let (shift, mask) = field?;
            (((n & mask) as u64 >> shift) as i64).into()
        }
        _ => {
            return by_indexer(value, &key.value, cx)?
                .ok_or_else(|| no_index(value, &key.value, cx));
        }
    })
}

fn no_index(value: &Value, key: &Value, cx: &BuiltinContext) -> Error {
    Error::from(Fault::NoIndex {
        type_name: cx.type_name(value),
        key_type: cx.type_name(key),
    })
}

fn no_property(value: &Value, name: &Text, cx: &BuiltinContext) -> Error {
    Error::from(Fault::NoProperty {
        value: value.clone(),
        type_name: cx.type_name(value),
        name: name.clone(),
    })
}

fn by_indexer(value: &Value, key: &Value, cx: &mut BuiltinContext) -> Result<Option<Value>> {
    cx.native(
        "index$get$",
        &mut [value.clone(), key.clone()],
        ReceiverAccess::Write,
    )
}

fn property(value: &Value, name: &Text, cx: &mut BuiltinContext) -> Result<Value> {
    if let (Value::Array(array), b"len") = (value, name.as_bytes()) {
        return Ok(array.len().into());
    }
    let fields = if let Value::Record(record) = value {
        record.fields().first().and_then(Value::as_map)
    } else {
        None
    };
    if let Some(field) = fields.and_then(|fields| fields.get(name)) {
        return Ok(field.clone());
    }
    let mut getter = Text::from("get$");
    let args = &mut [value.clone()];
    getter.push_str(name);
    let overloads = cx.language.link(&getter).overloads;
    let builtins = overloads.iter().flat_map(|overloads| &overloads.builtins);
    let found = match builtins.into_iter().find(|builtin| (builtin.accepts)(args)) {
        Some(builtin) if !matches!(value, Value::Host(_)) => Some((builtin.run)(args, cx)?),
        _ => cx.native(&getter, args, ReceiverAccess::Write)?,
    };
    match found {
        Some(found) => Ok(found),
        None => {
            by_indexer(value, &name.clone().into(), cx)?.ok_or_else(|| no_property(value, name, cx))
        }
    }
}

/// Applies `edit` with `new` to the part of `value` at the end of `path`.
pub fn modify(
    mut value: &mut Value,
    path: &[PathKey],
    edit: PlaceEdit,
    new: &Value,
    cx: &mut BuiltinContext,
) -> Result<()> {
    for (at, key) in path.iter().enumerate() {
        let rest = &path[at + 1..];
        if let (Value::Map(map), Value::Text(name)) = (&mut *value, &key.value) {
            cx.meter.burn_bytes(name.len())?;
            match edit {
                _ if map.get(name).is_some() => {}
                PlaceEdit::WriteBack => return Ok(()),
                _ if rest.is_empty() => map.insert(name.clone(), Value::Unit),
                _ => return modify(&mut Value::Unit, rest, edit, new, cx),
            }
        } else if key.optional && value.is_unit() {
            return Ok(());
        } else if stored(value, &key.value).is_none() {
            return with_stack(|| modify_computed(value, key, rest, edit, new, cx));
        }
        let part = match (value, &key.value) {
            (Value::Map(map), Value::Text(name)) => map.get_mut(name),
            (value, key) => stored_mut(value, key),
        };
        let Some(part) = part else { return Ok(()) };
        value = part;
    }
    match edit {
        PlaceEdit::Update(operator) => return operators::update(operator, value, new, cx),
        PlaceEdit::Assign | PlaceEdit::WriteBack => *value = new.clone(),
    }
    Ok(())
}

fn modify_computed(
    value: &mut Value,
    key: &PathKey,
    rest: &[PathKey],
    edit: PlaceEdit,
    new: &Value,
    cx: &mut BuiltinContext,
) -> Result<()> {
    let is_host = matches!(value, Value::Host(_));
    let assigns = rest.is_empty() && !matches!(edit, PlaceEdit::Update(_));
    let mut part = if assigns && is_host {
        Value::Unit
    } else {
        read(value, key, cx)?
    };
    modify(&mut part, rest, edit, new, cx)?;
    let required = rest.is_empty() && !matches!(edit, PlaceEdit::WriteBack);
    if !key.field && !is_host {
        return if rest.is_empty() {
            write_piece(value, &key.value, &part, cx)
        } else {
            Ok(())
        };
    }
    let mut call = |name: &str, more: &[&Value]| {
        let mut args: Vec<_> = [value.take()]
            .into_iter()
            .chain(more.iter().copied().cloned())
            .collect();
        let result = cx.native(name, &mut args, ReceiverAccess::Write);
        *value = args.swap_remove(0);
        result.map(|found| found.is_some())
    };
    let name = key.value.as_text().filter(|_| key.field);
    let by_setter = match name {
        Some(name) => call(&format!("set${name}"), &[&part])?,
        None => false,
    };
    if by_setter || call("index$set$", &[&key.value, &part])? || !required {
        return Ok(());
    }
    let key = key.value.preview(60);
    let owner = cx.type_name(value);
    let given = cx.type_name(&part);
    Err(Error::runtime(format!(
        "{key} of a value of type {owner} cannot be set to a value of type {given}"
    )))
}

/// Stores a byte, a character, a slice or some bits, which have been read before.
fn write_piece(value: &mut Value, key: &Value, new: &Value, cx: &mut BuiltinContext) -> Result<()> {
    match (&mut *value, key, new) {
        (Value::Blob(blob), Value::Int(index), Value::Int(byte)) => {
            let at = within("blob", blob.bytes().len(), *index)?;
            cx.meter.reserve(blob.shared_len())?;
            blob.edit(|bytes| bytes[at] = *byte as u8);
        }
        (Value::Text(text), Value::Int(index), Value::Char(c)) => {
            let at = within("string", text.char_count(), *index)?;
            strings::splice(text, at..at + 1, &Text::from(*c), cx)?;
        }
        (Value::Text(text), _, _) if let Some(range) = char_range(text, key) => {
            let (start, end) = range?;
            let new = cx.language.natives.to_text(new, Style::Plain, cx.meter)?;
            if start <= end {
                strings::splice(text, start..end, &new, cx)?;
            } else {
                // As in Rhai, the characters between the two ends then stand on both sides.
                cx.meter.reserve(2 * text.len() + new.len())?;
                *text = [text.slice(0, start), &new, text.slice(end, usize::MAX)]
                    .concat()
                    .into();
            }
        }
        (Value::Int(n), Value::Int(bit), Value::Bool(set)) => {
            let mask = 1 << within("integer, in bits,", 64, *bit)?;
            *n = if *set { *n | mask } else { *n & !mask };
        }
        (Value::Int(n), _, Value::Int(bits)) if let Some(field) = bit_field(key) => {
            let (shift, mask) = field?;
            *n = *n & !mask | bits << shift & mask;
        }
        _ => {
            let owner = value.type_name();
            let given = new.type_name();
            return Err(Error::runtime(format!(
                "this part of a value of type {owner} cannot hold one of type {given}"
            )));
        }
    }
    Ok(())
}
