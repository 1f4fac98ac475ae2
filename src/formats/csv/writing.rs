//! Rows as CSV that a spreadsheet opens safely.

use std::collections::BTreeSet;

use crate::error::{Error, Result};
use crate::limits::Meter;
use crate::value::{Array, Text, Value};

/// A spreadsheet takes a cell that starts with one of these for a formula.
const FORMULA_STARTS: [char; 8] = ['=', '+', '-', '@', '＝', '＋', '－', '＠'];

/// CSV of maps or of arrays. The header is `columns`, or else all the maps' keys, sorted.
pub fn to_csv(rows: &Array, columns: Option<Vec<Text>>, meter: &mut Meter) -> Result<Text> {
    let columns = match columns {
        Some(columns) => columns,
        None => all_keys(rows, meter)?,
    };
    let mut csv = CsvWriter {
        text: Text::default(),
        meter,
    };
    if !columns.is_empty() {
        csv.row(Vec::from_iter(columns.iter().cloned().map(Value::from)).iter())?;
    }
    for (at, row) in rows.iter().enumerate() {
        let written = match row {
            Value::Map(map) => csv.row(
                columns
                    .iter()
                    .map(|name| map.get(name).unwrap_or(const { &Value::Unit })),
            ),
            Value::Array(cells) if columns.is_empty() || cells.len() == columns.len() => {
                csv.row(cells.iter())
            }
            _ => Err(
                Error::bad_argument(format!("{} is no row", row.preview(100)))
                    .with_hint("a row is a map, or an array with one cell for each column"),
            ),
        };
        written.map_err(|error| {
            if error.is_limit() {
                error
            } else {
                error.about(format!("row {at}"))
            }
        })?;
    }
    Ok(csv.text)
}

fn all_keys(rows: &Array, meter: &mut Meter) -> Result<Vec<Text>> {
    let mut keys = BTreeSet::new();
    for key in rows
        .iter()
        .filter_map(Value::as_map)
        .flat_map(|map| map.keys())
    {
        meter.burn(1 + key.len() / 32)?;
        keys.insert(key);
    }
    Ok(keys.into_iter().cloned().collect())
}

fn is_blank(cell: &Value) -> bool {
    match cell {
        Value::Unit => true,
        Value::Text(text) => text.trim_start_matches(' ').is_empty(),
        _ => false,
    }
}

struct CsvWriter<'a> {
    text: Text,
    meter: &'a mut Meter,
}

impl CsvWriter<'_> {
    fn row<'v>(&mut self, cells: impl Iterator<Item = &'v Value>) -> Result<()> {
        let cells = Vec::from_iter(cells);
        if cells.is_empty() {
            self.push("\"\"")?;
        }
        // A row without values is read as a gap, unless its first cell is in quotes.
        let is_blank = cells.iter().all(|cell| is_blank(cell));
        for (at, cell) in cells.into_iter().enumerate() {
            if at > 0 {
                self.push(",")?;
            }
            if at == 0 && is_blank {
                self.push(&format!("\"{}\"", cell.as_text().map_or("", Text::as_str)))?;
            } else {
                self.cell(cell)?;
            }
        }
        self.push("\n")
    }

    fn cell(&mut self, cell: &Value) -> Result<()> {
        match cell {
            Value::Unit => Ok(()),
            Value::Text(text) => self.text_cell(text),
            Value::Char(c) => self.text_cell(&c.to_string()),
            Value::Bool(b) => self.push(&b.to_string()),
            Value::Int(n) => self.push(itoa::Buffer::new().format(*n)),
            Value::Float(x) => self.push(&format!("{x:?}")),
            _ => {
                let cause = format!("a cell cannot hold {}", cell.preview(100));
                Err(Error::bad_argument(cause).with_hint("write its text, as in `to_json(x)`"))
            }
        }
    }

    fn text_cell(&mut self, text: &str) -> Result<()> {
        let is_formula =
            text.starts_with(['\t', '\r']) || text.trim_start().starts_with(FORMULA_STARTS);
        // Another locale's spreadsheet splits at semicolons, which could start a formula too.
        let quote = if text.contains([',', ';', '\t', '"', '\n', '\r']) {
            "\""
        } else {
            ""
        };
        self.push(quote)?;
        self.push(if is_formula { "'" } else { "" })?;
        for piece in text.split_inclusive('"') {
            self.push(piece)?;
            self.push(if piece.ends_with('"') { "\"" } else { "" })?;
        }
        self.push(quote)
    }

    fn push(&mut self, more: &str) -> Result<()> {
        self.meter.reserve(more.len())?;
        if (self.text.len() + more.len()) >> 16 != self.text.len() >> 16 {
            self.meter.require(0)?;
        }
        self.text.push_str(more);
        self.meter.burn(1)
    }
}
