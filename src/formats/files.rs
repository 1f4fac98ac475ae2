//! Data files as people save them: tables, JSON and JSON Lines.
//!
//! A file gives what its clean form would, or `bad_file` with the line and the cause.

use std::fs::File;
use std::io::Read;
use std::path::Path;

use super::csv::parse_table;
use super::json::{parse_json, parse_json_from_line};
use super::messages::{bad_line, line_ends};
use crate::value::{Array, Charge, Code, Meter, Result, Value};

/// How many bytes are read between two looks at the limits.
const CHUNK: u64 = 1 << 20;

/// Reads a data file by its extension or, if that says nothing, by its first character.
pub fn read(path: &Path, warnings: &mut Vec<String>, meter: &mut Meter) -> Result<Value> {
    let mut doubts = Vec::new();
    let value =
        read_unnamed(path, &mut doubts, meter).map_err(|error| error.about(path.display()))?;
    warnings.extend(
        doubts
            .iter()
            .map(|doubt| format!("{}: {doubt}", path.display())),
    );
    Ok(value)
}

fn read_unnamed(path: &Path, warnings: &mut Vec<String>, meter: &mut Meter) -> Result<Value> {
    let (bytes, _charge) = read_bytes(path, meter)?;
    meter.require(bytes.len())?;
    let (text, _, is_malformed) = encoding_rs::UTF_8.decode(&bytes);
    if let Some(at) = text.find(|c| c == '\0' || (is_malformed && c == char::REPLACEMENT_CHARACTER))
    {
        let cause = if text[at..].starts_with('\0') {
            "a NUL character"
        } else {
            "an invalid byte"
        };
        return Err(bad_line(
            1 + line_ends(&text[..at]),
            format!("this is not UTF-8 text: it has {cause}"),
        )
        .with_hint("save the file as UTF-8; a spreadsheet calls that \"CSV UTF-8\""));
    }
    let extension = path.extension().unwrap_or_default().to_ascii_lowercase();
    match extension.to_str().unwrap_or_default() {
        "jsonl" | "ndjson" => parse_json_lines(&text, meter),
        _ if text.trim().is_empty() => {
            Err(bad_line(1, "the file is empty").with_hint("save it again"))
        }
        "json" => parse_json(&text, Code::BadFile, meter),
        "tsv" | "tab" => parse_table(&text, Some(b'\t'), warnings, meter),
        other if other != "csv" && text.trim_start().starts_with(['{', '[']) => {
            parse_json(&text, Code::BadFile, meter)
        }
        _ => parse_table(&text, None, warnings, meter),
    }
}

/// All of a file, which may be a pipe with no end, and the charge for holding it.
pub fn read_bytes(path: &Path, meter: &Meter) -> Result<(Vec<u8>, Charge)> {
    let mut file = File::open(path)?;
    let size = usize::try_from(file.metadata()?.len()).unwrap_or(usize::MAX);
    meter.require(size)?;
    let mut bytes = Vec::with_capacity(size);
    while file.by_ref().take(CHUNK).read_to_end(&mut bytes)? > 0 {
        meter
            .check_clock()
            .and_then(|()| meter.require(bytes.len()))?;
    }
    let charge = Charge::new(bytes.len());
    Ok((bytes, charge))
}

fn parse_json_lines(text: &str, meter: &mut Meter) -> Result<Value> {
    let mut values = Array::new();
    for (line, number) in text.lines().flat_map(|line| line.split('\r')).zip(1..) {
        meter.burn(1)?;
        if !line.trim().is_empty() {
            values.push(
                parse_json_from_line(line, number, Code::BadFile, meter).map_err(|error| {
                    match error.code() == Code::BadFile && error.hint().is_none() {
                        true => error.with_hint(
                            "a line holds one whole value; name the file .json if it is one value",
                        ),
                        false => error,
                    }
                })?,
            );
            meter.require(0)?;
        }
    }
    let only = values
        .get(0)
        .filter(|_| values.len() == 1)
        .and_then(Value::as_array);
    if only
        .is_some_and(|items| !items.is_empty() && items.iter().all(|item| item.as_map().is_some()))
    {
        return Err(bad_line(
            1,
            "this is one JSON array of records, and not one record a line",
        )
        .with_hint("name the file .json"));
    }
    Ok(values.into())
}
