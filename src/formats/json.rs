//! JSON.

mod edit;
mod layout;
mod read;
mod write;

use super::lines::split_bom;
use super::output::MeteredText;
use crate::error::Result;
use crate::limits::Meter;
use crate::memory::Charge;
use crate::value::Value;
use layout::JsonLayout;
pub use read::{parse_json, parse_json_from_line};

/// The JSON text of any value. It is compact, unless there is an `indent` for each level or it is
/// to be `like` the text that the value came from. With both, `indent` settles the layout.
pub fn to_json(
    value: &Value,
    indent: Option<&str>,
    like: Option<&str>,
    meter: &mut Meter,
) -> Result<String> {
    meter.admit(value)?;
    let like = like.filter(|like| !split_bom(like).1.trim().is_empty());
    let json = match like {
        Some(like) => edit::edit(value, like, meter)?,
        None => write::compact(value, meter)?,
    };
    let Some(indent) = indent else {
        return Ok(json);
    };
    let _charge = Charge::new(json.len());
    let (bom, json) = split_bom(&json);
    let body = json.trim_end();
    let mut out = MeteredText::new(meter);
    out.push(bom)?;
    JsonLayout::indented(indent, like.unwrap_or_default()).write(body, "", &mut out)?;
    out.push(&json[body.len()..])?;
    out.finish()
}
