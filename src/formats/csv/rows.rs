//! Splits a table's text into rows of cells.
//!
//! The `csv` crate accepts any text: a quote that is never closed takes in the rest of the file,
//! and one that follows a space is kept as a character. Either would be a silent misread.

use std::borrow::Cow;

use crate::formats::messages::{bad_line, line_ends};
use crate::value::{Meter, Result};

/// Far more than a spreadsheet holds. It bounds the memory of one row.
const MAX_COLUMNS: usize = 100_000;

/// A cell, without its quotes and the spaces around its value.
#[derive(Clone, Copy)]
pub struct Cell<'a> {
    /// In a quoted cell, each quote is still doubled.
    pub raw: &'a str,
    pub is_quoted: bool,
}

impl<'a> Cell<'a> {
    pub fn is_filled(&self) -> bool {
        !self.raw.is_empty()
    }

    /// The text, whose line ends do not depend on the system that saved it.
    pub fn text(&self) -> Cow<'a, str> {
        match self.is_quoted && self.raw.contains(['"', '\r']) {
            true => self.raw.replace("\"\"", "\"").replace("\r\n", "\n").into(),
            false => self.raw.into(),
        }
    }
}

#[derive(Clone, Default)]
pub struct Row<'a> {
    pub cells: Vec<Cell<'a>>,
    /// The line that it starts on.
    pub line: usize,
    pub follows_empty_row: bool,
}

impl Row<'_> {
    /// Whether nothing follows its first cell, as in a title.
    pub fn is_lone_cell(&self) -> bool {
        !self.cells.iter().skip(1).any(Cell::is_filled)
    }
}

/// A place in a table. A clone reads the same rows again.
#[derive(Clone)]
pub struct Rows<'a> {
    rest: &'a str,
    line: usize,
    pub separator: u8,
}

impl<'a> Rows<'a> {
    pub fn new(text: &'a str, line: usize, separator: u8) -> Self {
        Self {
            rest: text,
            line,
            separator,
        }
    }

    /// Reads the next row that is not empty into `row`, if there is one.
    pub fn read(&mut self, row: &mut Row<'a>, meter: &mut Meter) -> Result<bool> {
        row.follows_empty_row = false;
        while !self.rest.is_empty() {
            let before = self.rest.len();
            self.read_any(row)?;
            meter.burn(row.cells.len())?;
            meter.burn_bytes(before - self.rest.len())?;
            if row.cells.iter().any(Cell::is_filled) {
                return Ok(true);
            }
            row.follows_empty_row = true;
        }
        Ok(false)
    }

    fn read_any(&mut self, row: &mut Row<'a>) -> Result<()> {
        row.cells.clear();
        row.line = self.line;
        while row.cells.len() < MAX_COLUMNS {
            row.cells.push(self.cell()?);
            let end = self.rest.bytes().next();
            let length = if self.rest.starts_with("\r\n") {
                2
            } else {
                usize::from(end.is_some())
            };
            self.rest = &self.rest[length..];
            if end != Some(self.separator) {
                self.line += 1;
                return Ok(());
            }
        }
        Err(bad_line(
            row.line,
            format!("the row has more than {MAX_COLUMNS} cells"),
        )
        .with_hint("save the table with one record a row"))
    }

    /// Takes the text up to the next separator or line end.
    fn bare(&mut self) -> &'a str {
        let end = self
            .rest
            .bytes()
            .position(|byte| byte == self.separator || byte == b'\n' || byte == b'\r');
        let bare;
        (bare, self.rest) = self.rest.split_at(end.unwrap_or(self.rest.len()));
        bare.trim()
    }

    fn cell(&mut self) -> Result<Cell<'a>> {
        let separator = char::from(self.separator);
        let start = self
            .rest
            .trim_start_matches(|c| (c == ' ' || c == '\t') && c != separator);
        let Some(inside) = start.strip_prefix('"') else {
            return Ok(Cell {
                raw: self.bare(),
                is_quoted: false,
            });
        };
        let unmatched = |line, cause: String| {
            bad_line(line, cause)
                .with_hint("put the whole cell in quotes, and double each quote inside it")
        };
        let mut end = 0;
        loop {
            let next = inside[end..].find('"');
            end += next
                .ok_or_else(|| unmatched(self.line, "a quote is opened and never closed".into()))?;
            if !inside[end + 1..].starts_with('"') {
                break;
            }
            end += 2;
        }
        let (raw, opened) = (&inside[..end], self.line);
        self.rest = &inside[end + 1..];
        self.line += line_ends(raw);
        match self.bare() {
            "" => Ok(Cell {
                raw: raw.trim(),
                is_quoted: true,
            }),
            _ => Err(unmatched(
                opened,
                "a quoted cell goes on after its closing quote".into(),
            )),
        }
    }
}
