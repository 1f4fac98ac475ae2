//! TOML.

mod edit;
mod inline;
mod read;
mod sections;
mod write;

use super::output::MeteredText;
use crate::error::{Code, Error, Result};
use crate::limits::{Meter, with_stack};
use crate::value::Value;
use write::TomlWriter;

/// The table that `text` holds. Dates and times are text, as in ISO 8601.
pub fn parse_toml(text: &str, meter: &mut Meter) -> Result<Value> {
    read::read(text, Code::Runtime, meter, |_, table, _| Ok(table.into()))
}

/// The TOML text of a map. If it is to be `like` the text that it came from, only what was edited
/// differs from that.
pub fn to_toml(value: &Value, like: Option<&str>, meter: &mut Meter) -> Result<String> {
    meter.admit_data(value, "only data can be written as TOML")?;
    let Value::Map(table) = value else {
        let found = value.type_name();
        return Err(
            Error::bad_argument(format!("a TOML document is a map, and this is {found}"))
                .with_hint("put it under a key, as in `#{items: value}`"),
        );
    };
    require_writable(value, &mut Vec::new(), meter)?;
    if let Some(like) = like {
        return edit::edit(table, like, meter);
    }
    let mut out = MeteredText::new(meter);
    TomlWriter { newline: "\n" }.body(table, &[], &mut Vec::new(), &mut out)?;
    out.finish()
}

/// Refuses what TOML has no way to write. `path` holds the keys and indices that lead to `value`.
fn require_writable(value: &Value, path: &mut Vec<Value>, meter: &mut Meter) -> Result<()> {
    meter.burn(1)?;
    let mut descend = |step: Value, inner: &Value| -> Result<()> {
        path.push(step);
        with_stack(|| require_writable(inner, path, meter))?;
        path.pop();
        Ok(())
    };
    let (what, remedy) = match value {
        Value::Array(items) => {
            let mut items = items.iter().enumerate();
            return items.try_for_each(|(index, item)| descend(index.into(), item));
        }
        Value::Map(map) => {
            let mut entries = map.iter();
            return entries.try_for_each(|(key, value)| descend(key.clone().into(), value));
        }
        Value::Unit => ("`()`", "remove it, or give it a value"),
        Value::Blob(_) => ("a blob", "write it as text, with `to_base64`"),
        _ => return Ok(()),
    };
    let steps = path.iter().map(|step| match step {
        Value::Text(key) => format!(".{key:.60}"),
        index => format!("[{}]", index.preview(20)),
    });
    let path: String = steps.collect();
    let message = format!("TOML cannot hold {what}, which is at `{}`", &path[1..]);
    Err(Error::bad_argument(message).with_hint(remedy))
}
