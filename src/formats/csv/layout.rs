//! Finds a table's header, and the rows below it.

use foldhash::HashSet;

use super::cells::{Class, is_year};
use super::rows::{CsvCell, CsvRow, RowCursor};
use super::separator::{self, SAMPLE};
use crate::error::Result;
use crate::formats::messages::{bad_line, quoted};
use crate::formats::options::DataOptions;
use crate::limits::Meter;

/// How the header names the columns.
#[derive(Clone, Copy, PartialEq)]
pub enum HeaderNames {
    Written,
    /// It has no cell for the first column, as R's `write.table` leaves it.
    OneShort,
    Absent,
}

pub struct TableLayout<'a> {
    /// The first of the rows above the header, which hold one cell each.
    pub title: Option<CsvRow<'a>>,
    /// How many such rows there are.
    pub title_rows: usize,
    /// Has an empty cell for each name that is not written.
    pub header: CsvRow<'a>,
    pub names: HeaderNames,
    pub body: RowCursor<'a>,
}

/// The layout of a table, unless it has no row at all. `expected` is the separator that its name suggests.
pub fn find<'a>(
    text: &'a str,
    expected: Option<u8>,
    options: &DataOptions,
    meter: &mut Meter,
) -> Result<Option<TableLayout<'a>>> {
    let rows = rows(text, expected, options, meter)?;
    let mut layout = TableLayout {
        title: None,
        title_rows: 0,
        header: CsvRow::default(),
        names: HeaderNames::Written,
        body: rows.clone(),
    };
    if !layout.body.read(&mut layout.header, meter)? {
        return Ok(None);
    }
    if options.header == Some(0) {
        layout.header.cells.fill(CsvCell::default());
        layout.names = HeaderNames::Absent;
        layout.body = rows;
    } else {
        if options.header.is_none() && layout.header.is_lone_cell() {
            layout.skip_titles(meter)?;
        }
        if layout.is_header_one_short(meter)? {
            layout.header.cells.insert(0, CsvCell::default());
            layout.names = HeaderNames::OneShort;
        }
    }
    if options.checked_separator()?.is_none() {
        require_known_separator(&layout.header)?;
    }
    layout.body.width = Some(layout.header.cells.len());
    Ok(Some(layout))
}

/// The rows that the options leave, with their separator.
fn rows<'a>(
    text: &'a str,
    expected: Option<u8>,
    options: &DataOptions,
    meter: &mut Meter,
) -> Result<RowCursor<'a>> {
    meter.burn_bytes(text.len())?;
    let declared = separator::declared(text);
    let lines_above = options.header.unwrap_or(0).saturating_sub(1);
    let lines_above = lines_above.max(usize::from(declared.is_some()));
    let line = lines_above + 1;
    let text = without_first_lines(text, lines_above);
    if options.header.is_some_and(|header| header > 1) && text.trim().is_empty() {
        return Err(bad_line(line, "the text ends before its header")
            .with_option_hint("set the option `header` to the number of the line with the names"));
    }
    let text = without_last_lines(text, options.footer.unwrap_or(0));
    if text.trim_start().starts_with("```") {
        return Err(bad_line(line, "the table is inside a Markdown code fence")
            .with_hint("delete the lines with the backticks"));
    }
    let separator = match options.checked_separator()?.or(declared) {
        Some(separator) => separator,
        None => separator::guess(text, line, expected, meter)?,
    };
    Ok(RowCursor::new(text, line, separator))
}

fn without_first_lines(mut text: &str, count: usize) -> &str {
    for _ in 0..count {
        let Some(end) = text.find(['\r', '\n']) else {
            return "";
        };
        let rest = &text[end..];
        text = rest.strip_prefix("\r\n").unwrap_or(&rest[1..]);
    }
    text
}

/// Blank lines do not count.
fn without_last_lines(mut text: &str, count: usize) -> &str {
    for _ in 0..count {
        let Some(end) = text.trim_end().rfind(['\r', '\n']) else {
            return "";
        };
        text = &text[..end];
    }
    text
}

fn require_known_separator(header: &CsvRow) -> Result<()> {
    let name = &header.cells[0];
    if header.is_lone_cell() && !name.is_quoted && name.raw.contains('|') {
        let cause = format!("{} seems to be separated by `|`", quoted(name.raw));
        return Err(bad_line(header.line, cause)
            .with_option_hint("set the option `separator` to `|`, or to `,` if this is one name"));
    }
    Ok(())
}

impl TableLayout<'_> {
    /// Moves the header from a row of one cell to the next row of several, if that is near.
    fn skip_titles(&mut self, meter: &mut Meter) -> Result<()> {
        let mut below = self.body.clone();
        let mut row = CsvRow::default();
        for title_rows in 1..=SAMPLE {
            if !below.read(&mut row, meter)? {
                break;
            }
            if row.is_lone_cell() {
                continue;
            }
            if title_rows > 1 || !self.is_header_of(&row, meter)? {
                self.title = Some(std::mem::replace(&mut self.header, row));
                self.title_rows = title_rows;
                self.body = below;
            }
            break;
        }
        Ok(())
    }

    /// Whether a header of one name is no title, since `next` is data that fits below it.
    fn is_header_of(&self, next: &CsvRow, meter: &mut Meter) -> Result<bool> {
        let is_value = |cell: &CsvCell| Class::of(cell.raw).is_number() && !is_year(cell.raw);
        if self.header.is_comment() || next.follows_empty_row || !next.cells.iter().any(is_value) {
            return Ok(false);
        }
        // pandas names the columns of a bare array 0, 1 and so on, and leaves its index unnamed.
        let fits = next.cells.len() == self.header.cells.len() && next.cells[0].is_filled();
        Ok(fits || self.is_header_one_short(meter)?)
    }

    /// Whether each row is one cell longer than the header, and starts with a name of its own.
    fn is_header_one_short(&self, meter: &mut Meter) -> Result<bool> {
        let last = self.header.cells.len();
        let mut rows = self.body.clone();
        let mut row = CsvRow::default();
        let mut row_names = HashSet::default();
        let mut has_last_column = false;
        while rows.read(&mut row, meter)? {
            if row_names.len() == row_names.capacity() {
                meter.reserve_each(row_names.len(), 4 * size_of::<&str>())?;
            }
            if row.cells.len() != last + 1 || !row_names.insert(row.cells[0].raw) {
                return Ok(false);
            }
            has_last_column |= row.cells[last].is_filled();
        }
        Ok(has_last_column)
    }
}
