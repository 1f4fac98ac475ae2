//! Data as JSON that reads back exactly, for receipts and recordings.
//!
//! What JSON lacks is a map with one tag: `{"$blob": BASE64}`, `{"$char": "a"}` or `{"$float": "NaN"}`.
//! A key that looks like a tag gets one more `$`.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use serde::{Deserialize, Serialize, Serializer};

use crate::error::{Code, Error, Result};
use crate::limits::with_stack;
use crate::value::{Data, Map, Shape, Value};

const TAGS: [&str; 3] = ["blob", "char", "float"];

fn looks_like_tag(key: &str) -> bool {
    key.starts_with('$') && TAGS.contains(&key.trim_start_matches('$'))
}

struct Tagged<'a>(&'a Value);

impl Serialize for Tagged<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match self.0 {
            Value::Float(x) if !x.is_finite() => {
                serializer.collect_map([("$float", x.to_string())])
            }
            Value::Char(c) => serializer.collect_map([("$char", c)]),
            Value::Blob(blob) => {
                serializer.collect_map([("$blob", BASE64_STANDARD.encode(blob.bytes()))])
            }
            Value::Array(items) => with_stack(|| serializer.collect_seq(items.iter().map(Tagged))),
            Value::Map(map) => {
                let entries = map.iter().map(|(key, value)| {
                    let escape = if looks_like_tag(key) { "$" } else { "" };
                    (format!("{escape}{key}"), Tagged(value))
                });
                with_stack(|| serializer.collect_map(entries))
            }
            other => other.serialize(serializer),
        }
    }
}

/// The text of a value that has been admitted.
pub fn encode(value: &Value) -> String {
    // Neither a string nor these keys can make it fail.
    serde_json::to_string(&Tagged(value)).unwrap_or_default()
}

/// The text of a value, unless that would take more than `limit` bytes.
pub fn encode_within(value: &Value, limit: usize) -> Option<String> {
    // Written out, an item takes at least two bytes.
    let least_bytes = Shape::of(value)?.bytes() / size_of::<Value>();
    if least_bytes > limit {
        return None;
    }
    Some(encode(value)).filter(|text| text.len() <= limit)
}

pub fn decode(text: &str) -> Result<Value> {
    let mut json = serde_json::Deserializer::from_str(text);
    json.disable_recursion_limit();
    let parsed = Data::deserialize(&mut json).and_then(|data| json.end().map(|()| data));
    let parsed = parsed.map_err(|error| Error::new(Code::BadFile, format!("bad JSON: {error}")))?;
    Ok(untagged(&parsed.0))
}

fn untagged(value: &Value) -> Value {
    with_stack(|| match value {
        Value::Array(items) => items.iter().map(untagged).collect(),
        Value::Map(map) => from_tag(map).unwrap_or_else(|| {
            let entries = map.iter().map(|(key, value)| {
                let escapes = usize::from(looks_like_tag(key));
                (key[escapes..].into(), untagged(value))
            });
            Map::from_iter(entries).into()
        }),
        other => other.clone(),
    })
}

fn from_tag(map: &Map) -> Option<Value> {
    let (tag, text) = map.iter().next().filter(|_| map.len() == 1)?;
    let text = text.as_text()?;
    match tag.as_str() {
        "$blob" => Some(Value::Blob(BASE64_STANDARD.decode(&**text).ok()?.into())),
        "$char" => text.parse().ok().map(Value::Char),
        "$float" => text.parse().ok().map(Value::Float),
        _ => None,
    }
}
