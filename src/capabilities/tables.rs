//! Tables as text.

use super::arguments::{Options, must_be, optional, text};
use super::{quick, reply};
use crate::error::{Error, Result};
use crate::formats::options::{DataFormat, DataOptions, DecimalMark};
use crate::formats::{csv, files};
use crate::interp::Reply;
use crate::limits::Meter;
use crate::runtime::{CapabilityFunction, Context};
use crate::value::Value;

const OPTIONS: &[&str] = &[
    "format",
    "separator",
    "decimal",
    "missing",
    "text",
    "header",
    "footer",
];
const FORMATS: &[(&str, DataFormat)] = &[
    ("csv", DataFormat::Csv),
    ("json", DataFormat::Json),
    ("jsonl", DataFormat::JsonLines),
    ("text", DataFormat::Text),
];

pub fn functions() -> Vec<CapabilityFunction> {
    vec![
        quick(
            "parse_csv(text, options?)",
            "A CSV or TSV table, as an array of maps. Each column has one type. Options: `separator`, `decimal`, `missing`, `text`, `header`, `footer`, `format`.",
            parse_csv,
        ),
        quick(
            "to_csv(rows, columns?)",
            "CSV of an array of maps or of arrays. Text that looks like a formula gets a `'` before it.",
            to_csv,
        ),
    ]
}

fn parse_csv(cx: &mut Context, args: &mut [Value], meter: &mut Meter) -> Result<Reply> {
    let table = text(&args[0], "the table")?;
    let options = data_options(optional(args, 1), meter)?;
    let mut warnings = Vec::new();
    let value = files::parse(table, &options, &mut warnings, meter)?;
    for warning in warnings {
        cx.output.warn(format!("`parse_csv`: {warning}"));
    }
    reply(value)
}

fn data_options(given: &Value, meter: &mut Meter) -> Result<DataOptions> {
    meter.admit(given)?;
    if given
        .as_map()
        .is_some_and(|map| map.field("encoding").is_some())
    {
        return Err(
            Error::bad_argument("`encoding` is an option for files, and not for text")
                .with_hint("leave it out: a string is already decoded"),
        );
    }
    let given = Options::new("parse_csv", given, &[OPTIONS])?;
    let mut options = DataOptions::new();
    if let Some(format) = given.choice("format", FORMATS)? {
        options = options.format(format);
    }
    if let Some(separator) = given.read("separator", character)? {
        options = options.separator(separator);
    }
    if let Some(mark) = given.read("decimal", decimal_mark)? {
        options = options.decimal(mark);
    }
    if let Some(cells) = given.read("missing", |given, what| cells(given, what, meter))? {
        options = options.missing(cells);
    }
    if let Some(names) = given.read("text", |given, what| cells(given, what, meter))? {
        options = options.text(names);
    }
    if let Some(line) = given.count("header", 0)? {
        options = options.header(line);
    }
    if let Some(lines) = given.count("footer", 0)? {
        options = options.footer(lines);
    }
    Ok(options)
}

fn character(given: &Value, what: &str) -> Result<char> {
    let character = match given {
        Value::Char(character) => Some(*character),
        _ => given.as_text().and_then(|text| text.parse().ok()),
    };
    character.ok_or_else(|| must_be(what, "one character", given))
}

fn decimal_mark(given: &Value, what: &str) -> Result<DecimalMark> {
    match character(given, what) {
        Ok('.') => Ok(DecimalMark::Point),
        Ok(',') => Ok(DecimalMark::Comma),
        _ => Err(must_be(what, r#""." or ",""#, given)),
    }
}

/// The text of one cell, or of an array of them.
fn cells(given: &Value, what: &str, meter: &mut Meter) -> Result<Vec<String>> {
    let mut cell = |item: &Value| {
        let cell = match item {
            Value::Text(text) => text.to_string(),
            Value::Char(character) => character.to_string(),
            Value::Int(number) => number.to_string(),
            Value::Float(number) => number.to_string(),
            _ => return Err(must_be(what, "a string or an array of strings", given)),
        };
        meter.grow(cell.len())?;
        Ok(cell)
    };
    match given.as_array() {
        Some(items) => items.iter().map(cell).collect(),
        None => Ok(vec![cell(given)?]),
    }
}

fn to_csv(_: &mut Context, args: &mut [Value], meter: &mut Meter) -> Result<Reply> {
    let rows = args[0]
        .as_array()
        .ok_or_else(|| must_be("the rows", "an array of maps or of arrays", &args[0]))?;
    let names = |given: &Value| {
        let names = given
            .as_array()
            .and_then(|names| names.iter().map(|name| name.as_text().cloned()).collect());
        names.ok_or_else(|| must_be("the columns", "an array of strings", given))
    };
    for arg in args.iter() {
        meter.admit(arg)?;
    }
    reply(csv::to_csv(
        rows,
        args.get(1).map(names).transpose()?,
        meter,
    )?)
}
