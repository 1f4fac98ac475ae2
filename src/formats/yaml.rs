//! YAML: version 1.2 is read, and what is written means the same in 1.1.

mod edit;
mod outline;
mod read;
mod scalars;
mod write;

use super::output::MeteredText;
use crate::error::Result;
use crate::limits::Meter;
use crate::value::Value;
pub use read::{parse_yaml, parse_yaml_stream};

/// The YAML text of data. If it is to be `like` the text that it came from, only what was edited
/// differs from that.
pub fn to_yaml(value: &Value, like: Option<&str>, meter: &mut Meter) -> Result<String> {
    meter.admit_data(value, "only data can be written as YAML")?;
    if let Some(like) = like {
        return edit::edit(value, like, meter);
    }
    let mut out = MeteredText::new(meter);
    write::YamlWriter::default().node(value, 0, &mut out)?;
    out.finish()
}
