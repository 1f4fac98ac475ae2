//! Splits a table's text into rows of cells.
//!
//! The `csv` crate accepts any text: a quote that is never closed takes in the rest of the file,
//! and one that follows a space is kept as a character. Either would be a silent misread.

use std::borrow::Cow;

use crate::error::{Error, Result};
use crate::formats::messages::{bad_line, line_ends};
use crate::limits::Meter;

/// Far more than a spreadsheet holds. It bounds the memory of one row.
const MAX_COLUMNS: usize = 100_000;

/// A cell, without its quotes and the spaces around its value.
#[derive(Clone, Copy, Default)]
pub struct CsvCell<'a> {
    /// In a quoted cell, each quote is still doubled.
    pub raw: &'a str,
    pub is_quoted: bool,
}

impl<'a> CsvCell<'a> {
    pub fn is_filled(&self) -> bool {
        !self.raw.is_empty()
    }

    /// The text, whose line ends do not depend on the system that saved it.
    pub fn text(&self) -> Cow<'a, str> {
        if self.is_quoted && self.raw.contains(['"', '\r']) {
            self.raw.replace("\"\"", "\"").replace("\r\n", "\n").into()
        } else {
            self.raw.into()
        }
    }
}

#[derive(Clone, Default)]
pub struct CsvRow<'a> {
    pub cells: Vec<CsvCell<'a>>,
    /// The line that it starts on.
    pub line: usize,
    pub follows_empty_row: bool,
}

impl CsvRow<'_> {
    pub fn has_values(&self) -> bool {
        self.cells.iter().any(CsvCell::is_filled)
    }

    /// Whether nothing follows its first cell, as in a title.
    pub fn is_lone_cell(&self) -> bool {
        !self.cells.iter().skip(1).any(CsvCell::is_filled)
    }

    pub fn is_comment(&self) -> bool {
        self.cells[0].raw.starts_with('#')
    }

    /// Whether only its first cell is in quotes, which tells a record without values from a gap.
    fn is_marked_as_record(&self) -> bool {
        self.cells[0].is_quoted && !self.cells[1..].iter().any(|cell| cell.is_quoted)
    }
}

/// A place in a table. A clone reads the same rows again.
#[derive(Clone)]
pub struct RowCursor<'a> {
    rest: &'a str,
    line: usize,
    pub separator: u8,
    /// How many cells a record has, once the header is known.
    pub width: Option<usize>,
    /// The line on which a quote would have joined cells of a TSV file. None does from there on.
    pub stray_quote: Option<usize>,
}

impl<'a> RowCursor<'a> {
    pub fn new(text: &'a str, line: usize, separator: u8) -> Self {
        Self {
            rest: text,
            line,
            separator,
            width: None,
            stray_quote: None,
        }
    }

    /// Reads the next row that is not a gap into `row`, if there is one.
    pub fn read(&mut self, row: &mut CsvRow<'a>, meter: &mut Meter) -> Result<bool> {
        row.follows_empty_row = false;
        while !self.rest.is_empty() {
            let start = self.rest;
            self.read_any(row)?;
            let taken = &start[..start.len() - self.rest.len()];
            meter.burn(row.cells.len())?;
            meter.burn_bytes(taken.len())?;
            if self.has_joined_cells(row, taken) {
                self.stray_quote = Some(row.line);
                self.line = row.line;
                self.rest = start;
                continue;
            }
            let is_record = self.width == Some(row.cells.len()) && row.is_marked_as_record();
            if is_record || row.has_values() {
                return Ok(true);
            }
            row.follows_empty_row = true;
        }
        Ok(false)
    }

    /// Spreadsheets quote the cells of a TSV file, and most other programs do not. So quotes are
    /// stray if they span tabs or lines, though each line that was `taken` is a whole row.
    fn has_joined_cells(&self, row: &CsvRow, taken: &str) -> bool {
        if self.separator != b'\t'
            || self.stray_quote.is_some()
            || !row.cells.iter().any(|cell| cell.is_quoted)
        {
            return false;
        }
        let lines = || taken.split(['\r', '\n']).filter(|line| !line.is_empty());
        let is_whole_row = |line: &str| Some(line.split('\t').count()) == self.width;
        let has_joined = lines().count() > 1 || Some(row.cells.len()) != self.width;
        has_joined && lines().all(is_whole_row)
    }

    fn read_any(&mut self, row: &mut CsvRow<'a>) -> Result<()> {
        row.cells.clear();
        row.line = self.line;
        while row.cells.len() < MAX_COLUMNS {
            row.cells.push(self.cell()?);
            if !self.take_separator() {
                let after_end = self.rest.get(1..).unwrap_or_default();
                self.rest = self.rest.strip_prefix("\r\n").unwrap_or(after_end);
                self.line += 1;
                return Ok(());
            }
        }
        let cause = format!("the row has more than {MAX_COLUMNS} cells");
        Err(bad_line(row.line, cause).with_hint("save the table with one record a row"))
    }

    /// Whether another cell follows in this row.
    fn take_separator(&mut self) -> bool {
        let Some(rest) = self.rest.strip_prefix(char::from(self.separator)) else {
            return false;
        };
        self.rest = rest;
        if self.separator != b' ' {
            return true;
        }
        self.rest = rest.trim_start_matches(' ');
        !self.rest.is_empty() && !self.rest.starts_with(['\r', '\n'])
    }

    /// Splits `text` at the next separator or line end.
    fn split_cell(&self, text: &'a str) -> (&'a str, &'a str) {
        let is_end = |byte| byte == self.separator || byte == b'\n' || byte == b'\r';
        text.split_at(text.bytes().position(is_end).unwrap_or(text.len()))
    }

    fn cell(&mut self) -> Result<CsvCell<'a>> {
        let is_tsv = self.separator == b'\t';
        let is_padding = |c| c == ' ' || (c == '\t' && !is_tsv);
        self.rest = self.rest.trim_start_matches(is_padding);
        if self.rest.starts_with('"') {
            match self.quoted_cell() {
                Ok(cell) => return Ok(cell),
                Err(_) if is_tsv => {}
                Err(cause) => return Err(self.unmatched_quote(cause)),
            }
        }
        let (bare, rest) = self.split_cell(self.rest);
        self.rest = rest;
        Ok(CsvCell {
            raw: bare.trim(),
            is_quoted: false,
        })
    }

    /// Takes a cell that starts with a quote, or takes nothing and says what is wrong with it.
    fn quoted_cell(&mut self) -> Result<CsvCell<'a>, &'static str> {
        const UNCLOSED: &str = "a quote is opened and never closed";
        let inside = &self.rest[1..];
        let mut end = inside.find('"').ok_or(UNCLOSED)?;
        while inside[end + 1..].starts_with('"') {
            end += 2;
            end += inside[end..].find('"').ok_or(UNCLOSED)?;
        }
        let raw = &inside[..end];
        if self.stray_quote.is_some() && raw.contains(['\t', '\r', '\n']) {
            return Err(UNCLOSED);
        }
        let (after, rest) = self.split_cell(&inside[end + 1..]);
        if !after.trim().is_empty() {
            return Err("a quoted cell goes on after its closing quote");
        }
        self.rest = rest;
        self.line += line_ends(raw);
        Ok(CsvCell {
            raw: raw.trim(),
            is_quoted: true,
        })
    }

    fn unmatched_quote(&self, cause: &str) -> Error {
        let separator = char::from(self.separator);
        bad_line(self.line, cause).with_option_hint(format!(
            "put the whole cell in quotes, and double each quote inside it; \
             if {separator:?} is not what separates the cells, set the option `separator`"
        ))
    }
}
