//! A table as an array of maps. One pass learns the columns' types, and a second builds the rows.

mod cells;
mod checks;
mod columns;
mod layout;
mod names;
mod rows;
mod separator;
mod writing;

use super::options::{DataOptions, DecimalMark};
use crate::error::Result;
use crate::limits::Meter;
use crate::value::{Array, Map, Text, Value};
use cells::Spelling;
use columns::{ColumnSurvey, ColumnType};
use layout::TableLayout;
use rows::CsvRow;
pub use writing::to_csv;

/// How many warnings about names, and how many about types, one table gives.
const MAX_WARNINGS: usize = 10;

/// Reads CSV or TSV. `expected` is the separator that a file's name suggests.
pub fn parse_table(
    text: &str,
    expected: Option<u8>,
    options: &DataOptions,
    warnings: &mut Vec<String>,
    meter: &mut Meter,
) -> Result<Value> {
    let text = text.trim_start_matches('\u{feff}');
    let Some(layout) = layout::find(text, expected, options, meter)? else {
        return Ok(Array::new().into());
    };
    let spelling = Spelling::new(options, meter)?;
    let mut survey = FirstPass::new(&layout, &spelling, meter)?;
    let renamings = names::assign(&layout, &mut survey, meter)?;
    names::leave_as_text(&options.text, &mut survey.columns, meter)?;
    checks::require_no_units(&survey, &spelling)?;
    survey.see_first_row(&spelling);
    if options.header.is_none() {
        checks::require_header(&layout, &survey)?;
        warnings.extend(checks::doubt_about_header(&layout, &survey.columns, meter)?);
    }

    let mut doubts = Vec::new();
    let fields = fields(&survey.columns, &layout, options, &mut doubts)?;
    let records = build(&layout, &fields, &spelling, meter)?;
    if options.footer.is_none() {
        warnings.extend(checks::require_no_totals(&survey, &records, meter)?);
    }
    warnings.extend(survey.stray_quote.map(|line| {
        format!("line {line}: a quote is read as a character, since it would join cells")
    }));
    warnings.extend(shortened(renamings));
    warnings.extend(shortened(doubts));
    Ok(records.into())
}

/// What the first pass learns.
struct FirstPass<'a> {
    columns: Vec<ColumnSurvey<'a>>,
    /// The first row of data, which is compared with the others before its columns see it.
    first: CsvRow<'a>,
    /// The last row after the first that is more than a footnote, and how many are above it.
    last: CsvRow<'a>,
    rows_above_last: usize,
    stray_quote: Option<usize>,
}

impl<'a> FirstPass<'a> {
    /// Checks the shape of each row, and shows all but the first to their columns.
    fn new(layout: &TableLayout<'a>, spelling: &Spelling, meter: &mut Meter) -> Result<Self> {
        let header = &layout.header;
        meter.reserve_each(header.cells.len(), size_of::<ColumnSurvey>())?;
        let mut survey = Self {
            columns: Vec::from_iter(header.cells.iter().map(|_| ColumnSurvey::default())),
            first: CsvRow::default(),
            last: CsvRow::default(),
            rows_above_last: 0,
            stray_quote: None,
        };
        let mut rows = layout.body.clone();
        let mut row = CsvRow::default();
        let mut rows_above = 0;
        while rows.read(&mut row, meter)? {
            if rows_above == 0 {
                survey.first = row.clone();
            }
            checks::require_shape(header, &survey.first, &row)?;
            if rows_above > 0 {
                see(&mut survey.columns, &row, spelling);
                if !row.is_lone_cell() {
                    std::mem::swap(&mut survey.last, &mut row);
                    survey.rows_above_last = rows_above;
                }
            }
            rows_above += 1;
        }
        survey.stray_quote = rows.stray_quote;
        Ok(survey)
    }

    fn see_first_row(&mut self, spelling: &Spelling) {
        see(&mut self.columns, &self.first, spelling);
    }
}

fn see<'a>(columns: &mut [ColumnSurvey<'a>], row: &CsvRow<'a>, spelling: &Spelling) {
    for (column, cell) in columns.iter_mut().zip(&row.cells) {
        column.see(cell.raw, spelling.class(cell.raw), row.line);
    }
}

/// A column that the records have.
struct RecordField {
    at: usize,
    name: Text,
    kind: ColumnType,
}

/// The columns that have names, with their types, in the order of a map's keys.
fn fields(
    columns: &[ColumnSurvey],
    layout: &TableLayout,
    options: &DataOptions,
    warnings: &mut Vec<String>,
) -> Result<Vec<RecordField>> {
    let is_proven = |mark| columns.iter().any(|column| column.proves(mark));
    let proven = match (is_proven(DecimalMark::Point), is_proven(DecimalMark::Comma)) {
        (true, false) => Some(DecimalMark::Point),
        (false, true) => Some(DecimalMark::Comma),
        _ => None,
    };
    let hints = columns::MarkHints {
        given: options.decimal,
        proven,
        separator: layout.body.separator,
    };
    let mut fields = Vec::new();
    for (at, column) in columns.iter().enumerate() {
        if let Some(name) = column.name.clone() {
            let kind = column.kind(&hints, warnings)?;
            fields.push(RecordField { at, name, kind });
        }
    }
    fields.sort_by(|a, b| a.name.cmp(&b.name));
    Ok(fields)
}

fn build(
    layout: &TableLayout,
    fields: &[RecordField],
    spelling: &Spelling,
    meter: &mut Meter,
) -> Result<Array> {
    let mut rows = layout.body.clone();
    let mut row = CsvRow::default();
    let mut records = Array::new();
    let mut scratch = String::new();
    while rows.read(&mut row, meter)? {
        let mut entries = Vec::with_capacity(fields.len());
        for field in fields {
            let value = match row.cells.get(field.at) {
                Some(cell) => {
                    meter.reserve(cell.raw.len())?;
                    field.kind.value(cell, spelling, &mut scratch)
                }
                None => Value::Unit,
            };
            entries.push((field.name.clone(), value));
        }
        records.push(Map::from_sorted(entries).into());
        meter.require(0)?;
    }
    Ok(records)
}

fn shortened(mut warnings: Vec<String>) -> Vec<String> {
    if warnings.len() > MAX_WARNINGS {
        let more = warnings.len() - MAX_WARNINGS;
        warnings.truncate(MAX_WARNINGS);
        warnings.push(format!("more columns have such a warning: {more}"));
    }
    warnings
}
