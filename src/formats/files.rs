//! Data files as people save them: tables, JSON, JSON Lines and text.
//!
//! A file gives what its clean form would, or `bad_file` with the line and the cause.

use std::borrow::Cow;
use std::fs::File;
use std::io::Read;
use std::path::Path;

use encoding_rs::{Encoding, UTF_8};

use super::csv::parse_table;
use super::json::{parse_json, parse_json_from_line};
use super::messages::{bad_line, line_ends};
use super::options::{DataFormat, DataOptions};
use crate::error::{Code, Error, Remedy, Result};
use crate::limits::Meter;
use crate::memory::Charge;
use crate::value::{Array, Value};

/// How many bytes are read between two looks at the limits.
const CHUNK: u64 = 1 << 20;
/// The most bytes of UTF-8 that one byte of any encoding becomes.
const MAX_EXPANSION: usize = 3;

/// Reads a data file by the options, or else its extension, or else its first character.
/// `constant` is the name that it is read for.
pub fn read(
    constant: &str,
    path: &Path,
    options: &DataOptions,
    warnings: &mut Vec<String>,
    meter: &mut Meter,
) -> Result<Value> {
    let mut doubts = Vec::new();
    let value = read_unnamed(path, options, &mut doubts, meter).map_err(|mut error| {
        if error.remedy() == Some(&Remedy::SetDataOption(None)) {
            error = error.with_remedy(Remedy::SetDataOption(Some(constant.into())));
        }
        error.about(path.display())
    })?;
    for doubt in doubts {
        warnings.push(format!("{}: {doubt}", path.display()));
    }
    Ok(value)
}

/// Reads text that has no file's name. It is a table unless the options say otherwise.
pub fn parse(
    text: &str,
    options: &DataOptions,
    warnings: &mut Vec<String>,
    meter: &mut Meter,
) -> Result<Value> {
    let format = options.format.unwrap_or(DataFormat::Csv);
    parse_as(format, text, None, options, warnings, meter)
}

fn read_unnamed(
    path: &Path,
    options: &DataOptions,
    warnings: &mut Vec<String>,
    meter: &mut Meter,
) -> Result<Value> {
    let encoding = options.checked_encoding()?;
    let (bytes, _bytes_charge) = read_bytes(path, meter)?;
    let text = decode(&bytes, encoding, meter)?;
    let _text_charge = matches!(text, Cow::Owned(_)).then(|| Charge::new(text.len()));

    let extension = path.extension().unwrap_or_default().to_ascii_lowercase();
    let extension = extension.to_str().unwrap_or_default();
    let format = options.format.unwrap_or_else(|| match extension {
        "csv" | "tsv" | "tab" => DataFormat::Csv,
        "json" => DataFormat::Json,
        "jsonl" | "ndjson" => DataFormat::JsonLines,
        "md" | "log" => DataFormat::Text,
        _ if options.table_option().is_some() => DataFormat::Csv,
        _ if text.trim_start().starts_with(['{', '[']) => DataFormat::Json,
        _ => DataFormat::Csv,
    });
    if matches!(format, DataFormat::Csv | DataFormat::Json) && text.trim().is_empty() {
        return Err(bad_line(1, "the file is empty").with_option_hint("save it again"));
    }
    let expected = matches!(extension, "tsv" | "tab").then_some(b'\t');
    parse_as(format, &text, expected, options, warnings, meter)
}

/// `expected` is the separator that a file's name suggests.
fn parse_as(
    format: DataFormat,
    text: &str,
    expected: Option<u8>,
    options: &DataOptions,
    warnings: &mut Vec<String>,
    meter: &mut Meter,
) -> Result<Value> {
    if let Some(option) = options.table_option()
        && format != DataFormat::Csv
    {
        let cause = format!("the option `{option}` is for tables, and this is not read as one");
        return Err(Error::bad_argument(cause)
            .with_option_hint("leave it out, or set the option `format` to csv"));
    }
    match format {
        DataFormat::Csv => parse_table(text, expected, options, warnings, meter),
        DataFormat::Json => parse_json(text, Code::BadFile, meter).map_err(|error| {
            let hint =
                "if this is not one JSON value, set the option `format` to jsonl, csv or text";
            with_further_hint(error, hint)
        }),
        DataFormat::JsonLines => parse_json_lines(text, meter),
        DataFormat::Text => {
            meter.reserve(text.len())?;
            Ok(text.into())
        }
    }
}

/// All of a file, which may be a pipe with no end, and the charge for holding it.
pub fn read_bytes(path: &Path, meter: &Meter) -> Result<(Vec<u8>, Charge)> {
    let mut file = File::open(path)?;
    let size = usize::try_from(file.metadata()?.len()).unwrap_or(usize::MAX);
    meter.require(size)?;
    let mut bytes = Vec::with_capacity(size);
    while file.by_ref().take(CHUNK).read_to_end(&mut bytes)? > 0 {
        meter.check_clock()?;
        meter.require(bytes.len())?;
    }
    let charge = Charge::new(bytes.len());
    Ok((bytes, charge))
}

fn decode<'a>(bytes: &'a [u8], encoding: &'static Encoding, meter: &Meter) -> Result<Cow<'a, str>> {
    if encoding != UTF_8 || str::from_utf8(bytes).is_err() {
        meter.require(bytes.len().saturating_mul(MAX_EXPANSION))?;
    }
    let (text, encoding, is_malformed) = encoding.decode(bytes);
    let is_fault = |c| c == '\0' || (is_malformed && c == char::REPLACEMENT_CHARACTER);
    let Some(at) = text.find(is_fault) else {
        return Ok(text);
    };
    let (fault, likely) = if text[at..].starts_with('\0') {
        ("a NUL character", "utf-16le")
    } else {
        ("an invalid byte", "windows-1252")
    };
    let cause = format!(
        "this is not {} text: it has {fault}, so its encoding may be another",
        encoding.name()
    );
    Err(
        bad_line(1 + line_ends(&text[..at]), cause).with_option_hint(format!(
            "set the option `encoding`, such as to {likely}, or save the file as UTF-8"
        )),
    )
}

fn parse_json_lines(text: &str, meter: &mut Meter) -> Result<Value> {
    const IF_ONE_VALUE: &str = "if the file is one JSON value, set the option `format` to json";
    let mut values = Array::new();
    for (line, number) in text.lines().flat_map(|line| line.split('\r')).zip(1..) {
        meter.burn(1)?;
        if line.trim().is_empty() {
            continue;
        }
        let value = parse_json_from_line(line, number, Code::BadFile, meter)
            .map_err(|error| with_further_hint(error, IF_ONE_VALUE))?;
        values.push(value);
        meter.require(0)?;
    }
    if values.len() == 1
        && let Some(items) = values.get(0).and_then(Value::as_array)
        && !items.is_empty()
        && items.iter().all(|item| item.as_map().is_some())
    {
        let cause = "this is one JSON array of records, and not one record a line";
        return Err(bad_line(1, cause).with_option_hint(IF_ONE_VALUE));
    }
    Ok(values.into())
}

/// Adds `hint` after any that a malformed file's error has.
fn with_further_hint(error: Error, hint: &str) -> Error {
    if error.code() != Code::BadFile {
        return error;
    }
    let hint = match error.hint() {
        Some(first) => format!("{first}; {hint}"),
        None => hint.into(),
    };
    error.with_option_hint(hint)
}
