//! Refuses a table whose rows may not be what they seem.

use super::FirstPass;
use super::cells::{Class, Spelling, is_year};
use super::columns::ColumnSurvey;
use super::layout::TableLayout;
use super::rows::{CsvCell, CsvRow};
use crate::error::{Error, Result};
use crate::formats::messages::{bad_line, quoted};
use crate::limits::Meter;
use crate::value::{Array, Value};

/// What a spreadsheet's last row is called when it adds up the others.
const TOTALS: [&str; 8] = [
    "total",
    "totals",
    "grand total",
    "sum",
    "summe",
    "gesamt",
    "totale",
    "totaal",
];
const NAME_THE_HEADER: &str = "set the option `header` to the number of the line with the names";

/// Refuses a row that does not fit the header. `first` is the first row of data.
pub fn require_shape(header: &CsvRow, first: &CsvRow, row: &CsvRow) -> Result<()> {
    let width = header.cells.len();
    // Separators that end every row are padding. In only some rows, they may mean shifted cells.
    if row.cells.len() != first.cells.len() {
        if first.cells.len() > width {
            return Err(ragged(header, first));
        }
        if row.cells.len() > width {
            return Err(ragged(header, row));
        }
    }
    let names_without_cells = header.cells.iter().skip(row.cells.len());
    let cells_without_names = row.cells.iter().skip(width);
    let mut surplus = names_without_cells.chain(cells_without_names);
    if surplus.any(CsvCell::is_filled) {
        return Err(ragged(header, row));
    }
    let mut pairs = header.cells.iter().zip(&row.cells);
    if width > 1
        && pairs.all(|(name, cell)| name.raw == cell.raw.trim_start_matches('\u{feff}'))
        && row.has_values()
        && !row.cells.iter().all(is_bare_number)
    {
        return Err(bad_line(row.line, "the header is repeated").with_hint("delete this line"));
    }
    Ok(())
}

fn ragged(header: &CsvRow, row: &CsvRow) -> Error {
    let cells = match row.cells.len() {
        1 => "1 cell".into(),
        count => format!("{count} cells"),
    };
    let width = header.cells.len();
    let cause = format!("the row has {cells}, and line {} has {width}", header.line);
    bad_line(row.line, cause).with_option_hint(
        "put a cell that holds the separator in quotes; else set the option `separator`, \
         or `header` or `footer` to skip lines around the data",
    )
}

/// Refuses a first row of words above columns of numbers, before the columns have seen it.
pub fn require_no_units(survey: &FirstPass, spelling: &Spelling) -> Result<()> {
    let first = &survey.first;
    let mut numbers_below_words = 0;
    for (cell, column) in first.cells.iter().zip(&survey.columns) {
        match spelling.class(cell.raw) {
            Class::Word if column.is_numeric() && !column.is_left_as_text => {
                numbers_below_words += column.numbers;
            }
            Class::Word | Class::Empty | Class::Missing => {}
            _ => return Ok(()),
        }
    }
    let is_in_wide_table = numbers_below_words > 1 && survey.columns.len() > 1;
    let is_set_apart = numbers_below_words > 0 && first.follows_empty_row;
    if !is_in_wide_table && !is_set_apart {
        return Ok(());
    }
    let cause = "the row has words where those below have numbers, as units or a second header do";
    Err(bad_line(first.line, cause).with_option_hint(format!(
        "delete a row of units, or {NAME_THE_HEADER}; \
         if the row is data, list its words in `missing`, or their columns in `text`"
    )))
}

/// Refuses a header that may be data, and a title that may be the header.
pub fn require_header(layout: &TableLayout, survey: &FirstPass) -> Result<()> {
    if let Some(title) = layout.title.as_ref().filter(|title| !title.is_comment()) {
        require_clear_title(title, layout, survey)?;
    }
    let header = &layout.header;
    let named_columns = header.cells.iter().zip(&survey.columns);
    let above_numbers = named_columns.filter(|(_, column)| column.is_numeric());
    let names = Vec::from_iter(above_numbers.map(|(name, _)| name));
    let cause = if header.cells.iter().all(is_bare_number) {
        "the table has no header: its first row is all numbers"
    } else if !names.is_empty()
        && names.iter().copied().all(is_bare_number)
        && !are_years_or_a_count(&names)
    {
        "the table seems to have no header: its first row has numbers where the others do"
    } else {
        return Ok(());
    };
    Err(bad_line(header.line, cause).with_option_hint(format!(
        "set the option `header` to 0 to number the columns, or to {} if these are their names",
        header.line
    )))
}

fn require_clear_title(title: &CsvRow, layout: &TableLayout, survey: &FirstPass) -> Result<()> {
    let header = &layout.header;
    let columns = &survey.columns;
    let is_set_apart = header.follows_empty_row && columns.iter().any(ColumnSurvey::has_cells);
    let names_numbers =
        columns.iter().any(ColumnSurvey::is_numeric) && !header.cells.iter().any(is_bare_number);
    let cause = if !is_set_apart && !names_numbers {
        format!(
            "the row has {} cells, and {} on line {} may be a title or the header",
            header.cells.len(),
            quoted(title.cells[0].raw),
            title.line
        )
    } else if layout.title_rows > (survey.rows_above_last + 1).max(2) {
        let rows = layout.title_rows;
        format!("the {rows} rows above it may be a title, or a table of one column")
    } else {
        return Ok(());
    };
    Err(bad_line(header.line, cause).with_option_hint(format!(
        "{NAME_THE_HEADER}; if there is one column, set `separator` to a character that no cell has"
    )))
}

fn is_bare_number(name: &CsvCell) -> bool {
    !name.is_quoted && Class::of(name.raw).is_number()
}

/// Whether numbers are of the kinds that often name columns.
fn are_years_or_a_count(names: &[&CsvCell]) -> bool {
    let counts_from = |first: usize| {
        let mut counted = names.iter().zip(first..);
        counted.all(|(name, number)| name.raw.parse() == Ok(number))
    };
    names.iter().all(|name| is_year(name.raw))
        || counts_from(0)
        || (names.len() > 1 && counts_from(1))
}

/// Says so if the header was told from a title by a guess, which in a table of text nothing can check.
pub fn doubt_about_header(
    layout: &TableLayout,
    columns: &[ColumnSurvey],
    meter: &mut Meter,
) -> Result<Option<String>> {
    let line = layout.header.line;
    let name = quoted(layout.header.cells[0].raw);
    if let Some(title) = &layout.title
        && line > title.line + 2
        && !title.is_comment()
    {
        return Ok(Some(format!(
            "line {line}: the lines above {name} are skipped as a title; the option `header` settles that"
        )));
    }
    let mut rows = layout.body.clone();
    let mut first = CsvRow::default();
    let mut second = CsvRow::default();
    let is_set_apart = rows.read(&mut first, meter)?
        && rows.read(&mut second, meter)?
        && first.follows_empty_row
        && !second.follows_empty_row;
    if is_set_apart && !columns.iter().any(ColumnSurvey::is_numeric) {
        return Ok(Some(format!(
            "line {line}: the row of {name} is taken as the header; if it is a title, {NAME_THE_HEADER}"
        )));
    }
    Ok(None)
}

/// Refuses a last row that is called a total and is one, since a script would count all twice.
/// Of one that is only called so, as after rounding, it gives a warning.
pub fn require_no_totals(
    survey: &FirstPass,
    records: &Array,
    meter: &mut Meter,
) -> Result<Option<String>> {
    let is_label = |cell: &&CsvCell| {
        let label = cell.raw.trim_end_matches(':');
        TOTALS.iter().any(|word| label.eq_ignore_ascii_case(word))
    };
    let above = survey.rows_above_last;
    let Some(label) = survey.last.cells.iter().find(is_label) else {
        return Ok(None);
    };
    let Some(totals) = records.get(above).and_then(Value::as_map) else {
        return Ok(None);
    };
    for (name, total) in totals.iter() {
        let Some(total) = total.as_number() else {
            continue;
        };
        meter.burn(above)?;
        let sum: f64 = records
            .range(0..above)
            .filter_map(|record| record.as_map()?.get(name)?.as_number())
            .sum();
        if (sum - total).abs() <= 1e-3 * total.abs() {
            let cause = format!("the row {} adds up the rows above it", quoted(label.raw));
            return Err(bad_line(survey.last.line, cause).with_option_hint(
                "set the option `footer` to how many last lines to skip, or to 0 if it is data",
            ));
        }
    }
    let has_number = totals.iter().any(|(_, cell)| cell.as_number().is_some());
    Ok(has_number.then(|| {
        format!(
            "line {}: the row {} is read as data; the option `footer` skips last lines",
            survey.last.line,
            quoted(label.raw)
        )
    }))
}
