//! Conversion to and from Rhai's `Dynamic`.

use std::ops::{Range, RangeInclusive};

use rhai::Dynamic;

use super::{Array, HostValue, MAX_VALUE_DEPTH, Map, Record, Value};
use crate::error::{Code, Error, Result};
use crate::limits::with_stack;

impl Value {
    /// Converts a value that has been admitted. Blobs and an embedder's types are moved
    /// when nothing else shares them.
    #[inline]
    pub fn into_dynamic(self) -> Result<Dynamic> {
        Ok(match self {
            Self::Unit => Dynamic::UNIT,
            Self::Bool(b) => b.into(),
            Self::Int(n) => n.into(),
            Self::Float(x) => x.into(),
            Self::Char(c) => c.into(),
            Self::Text(text) => text.as_str().into(),
            Self::Blob(blob) => Dynamic::from_blob(blob.into_bytes()),
            Self::Host(host) => host.into_dynamic(),
            other => return with_stack(|| other.composite_into_dynamic()),
        })
    }

    fn composite_into_dynamic(&self) -> Result<Dynamic> {
        let convert = |item: &Self| item.clone().into_dynamic();
        match self {
            Self::Array(array) => array
                .iter()
                .map(convert)
                .collect::<Result<_>>()
                .map(Dynamic::from_array),
            Self::Map(map) => (map
                .iter()
                .map(|(key, item)| Ok((key.as_str().into(), convert(item)?))))
            .collect::<Result<_>>()
            .map(Dynamic::from_map),
            Self::Record(record) if let Some((start, end, inclusive)) = record.as_range() => {
                Ok(if inclusive {
                    (start..=end).into()
                } else {
                    (start..end).into()
                })
            }
            other => Err(Error::new(
                Code::Unsupported,
                format!("a {} cannot be handed to native code", other.type_name()),
            )
            .with_hint("pass data instead: call a closure in the script, and pass its result")),
        }
    }

    #[inline]
    pub fn from_dynamic(dynamic: Dynamic) -> Result<Self> {
        Self::from_dynamic_at(dynamic, 0)
    }

    fn from_dynamic_at(dynamic: Dynamic, depth: u32) -> Result<Self> {
        let dynamic = dynamic.flatten();
        let deeper = |item| {
            if depth < MAX_VALUE_DEPTH {
                with_stack(|| Self::from_dynamic_at(item, depth + 1))
            } else {
                Err(Error::too_deep())
            }
        };
        Ok(if let Ok(n) = dynamic.as_int() {
            n.into()
        } else if let Ok(x) = dynamic.as_float() {
            x.into()
        } else if let Ok(b) = dynamic.as_bool() {
            b.into()
        } else if let Ok(c) = dynamic.as_char() {
            c.into()
        } else if dynamic.is_unit() {
            Self::Unit
        } else if dynamic.is_string() {
            Self::Text(dynamic.into_immutable_string().unwrap_or_default().into())
        } else if dynamic.is_blob() {
            Self::Blob(dynamic.into_blob().unwrap_or_default().into())
        } else if dynamic.is_array() {
            dynamic
                .into_array()
                .unwrap_or_default()
                .into_iter()
                .map(deeper)
                .collect::<Result<Array>>()?
                .into()
        } else if dynamic.is_map() {
            let entries = dynamic
                .try_cast::<rhai::Map>()
                .unwrap_or_default()
                .into_iter();
            let entries = entries.map(|(key, item)| Ok((key.as_str().into(), deeper(item)?)));
            Map::from_sorted(entries.collect::<Result<_>>()?).into()
        } else if dynamic.is_fnptr() {
            return Err(Error::new(
                Code::Unsupported,
                "native code cannot hand a function pointer to a script",
            )
            .with_hint("return the function's name, and make the pointer with `Fn(name)`"));
        } else if let Some(range) = dynamic.read_lock::<Range<i64>>().map(|range| range.clone()) {
            Record::range(range.start, range.end).into()
        } else if let Some(range) = dynamic
            .read_lock::<RangeInclusive<i64>>()
            .map(|range| range.clone())
        {
            Record::range_inclusive(*range.start(), *range.end()).into()
        } else {
            Self::Host(HostValue::new(dynamic))
        })
    }
}
