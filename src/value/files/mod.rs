//! Data files: tables and JSON.

use std::path::Path;

use super::{Array, Code, Error, Map, Meter, Result, Text, Value, parse_json};

/// Reads a data file by its extension.
pub fn read(path: &Path, meter: &mut Meter) -> Result<Value> {
    let mut read = || {
        meter.reserve(usize::try_from(path.metadata()?.len()).unwrap_or(usize::MAX))?;
        let text = std::fs::read_to_string(path)?;
        match path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("json")) {
            true => parse_json(&text, Code::BadFile, meter),
            false => parse_table(&text, meter),
        }
    };
    read().map_err(|error| error.about(path.display()))
}

/// A comma-separated table, as an array of maps.
pub fn parse_table(text: &str, meter: &mut Meter) -> Result<Value> {
    let bad = |error: csv::Error| Error::new(Code::BadFile, error.to_string());
    let mut reader = csv::Reader::from_reader(text.as_bytes());
    let (names, mut rows) =
        (Vec::from_iter(reader.headers().map_err(bad)?.iter().map(Text::from)), Array::new());
    let cell =
        |text: &str| text.parse().map(Value::Int).or(text.parse().map(Value::Float)).unwrap_or(text.into());
    for record in reader.records() {
        meter.grow(64 * names.len())?;
        rows.push(Map::from_iter(names.iter().cloned().zip(record.map_err(bad)?.iter().map(cell))).into());
    }
    Ok(rows.into())
}
