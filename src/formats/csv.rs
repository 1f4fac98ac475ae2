//! A table as an array of maps. One pass learns the columns' types, and a second builds the rows.

mod cells;
mod columns;
mod layout;
mod rows;
mod writing;

use cells::{Class, Mark};
use columns::{Column, Kind};
use layout::Layout;
use rows::{Cell, Row};
pub use writing::to_csv;

use super::messages::{bad_line, quoted};
use crate::value::{Array, Error, Map, Meter, Result, Text, Value};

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
const DELETE_TITLES: &str = "delete any lines above the header";

/// Reads CSV or TSV. `expected` is the separator that a file's name suggests.
pub fn parse_table(
    text: &str,
    expected: Option<u8>,
    warnings: &mut Vec<String>,
    meter: &mut Meter,
) -> Result<Value> {
    let text = text.trim_start_matches('\u{feff}');
    let Some(layout) = layout::find(text, expected, meter)? else {
        return Ok(Array::new().into());
    };
    meter.reserve_each(layout.header.cells.len(), size_of::<Column>())?;
    let mut columns = Vec::from_iter(
        layout
            .header
            .cells
            .iter()
            .map(|name| Column::new(key(name))),
    );
    let order = key_order(&layout.header, &columns)?;
    let last = survey(&layout, &mut columns, meter)?;
    require_header(&layout, &columns, last.1 + 1)?;

    let proven = match [Mark::Point, Mark::Comma]
        .map(|mark| columns.iter().any(|column| column.proves(mark)))
    {
        [true, false] => Some(Mark::Point),
        [false, true] => Some(Mark::Comma),
        _ => None,
    };
    let mut fields = Vec::new();
    // A first column without a name is an index, as R and pandas write one.
    for at in order
        .into_iter()
        .filter(|&at| layout.header.cells[at].is_filled() || columns[at].has_values())
    {
        fields.push((
            at,
            &columns[at],
            columns[at].kind(layout.body.separator, proven)?,
        ));
    }
    let records = build(&layout, &fields, meter)?;
    require_no_totals(&last, &records, meter)?;
    warnings.extend(doubt_about_header(&layout, &columns, meter)?);
    warnings.extend(columns.iter().filter_map(Column::warning).take(10));
    Ok(records.into())
}

/// A column's name as a script types it: a no-break space would make `row["unit price"]` miss.
fn key(name: &Cell) -> Text {
    name.text().replace(['\u{a0}', '\u{202f}'], " ").into()
}

/// The first column and those that have names, in the order of a map's keys.
fn key_order(header: &Row, columns: &[Column]) -> Result<Vec<usize>> {
    let mut order =
        Vec::from_iter((0..columns.len()).filter(|&at| at == 0 || header.cells[at].is_filled()));
    order.sort_by_key(|&at| &columns[at].name);
    let Some(&[a, b]) = order
        .windows(2)
        .find(|pair| columns[pair[0]].name == columns[pair[1]].name)
    else {
        return Ok(order);
    };
    let cause = format!(
        "duplicate name: columns {} and {} are both {}",
        a + 1,
        b + 1,
        quoted(&columns[a].name)
    );
    Err(bad_line(header.line, cause).with_hint("give each column a name of its own"))
}

/// Checks the shape of each row and shows its cells to their columns. Gives the last row that is
/// more than a footnote, and its index.
fn survey<'a>(
    layout: &Layout<'a>,
    columns: &mut [Column<'a>],
    meter: &mut Meter,
) -> Result<(Row<'a>, usize)> {
    let (header, mut rows) = (&layout.header, layout.body.clone());
    let (mut first, mut last, mut next) = (Row::default(), Row::default(), Row::default());
    if !rows.read(&mut first, meter)? {
        return Ok((last, 0));
    }
    require_shape(header, &first, &first)?;
    let (mut index, mut last_index) = (0, 0);
    while rows.read(&mut next, meter)? {
        index += 1;
        require_shape(header, &first, &next)?;
        columns
            .iter_mut()
            .zip(&next.cells)
            .for_each(|(column, cell)| column.see(cell, next.line));
        if !next.is_lone_cell() {
            std::mem::swap(&mut last, &mut next);
            last_index = index;
        }
    }
    require_data(&first, columns)?;
    columns
        .iter_mut()
        .zip(&first.cells)
        .for_each(|(column, cell)| column.see(cell, first.line));
    Ok((last, last_index))
}

fn require_shape(header: &Row, first: &Row, row: &Row) -> Result<()> {
    let width = header.cells.len();
    let ragged = |row: &Row| {
        let cells = if row.cells.len() == 1 {
            "1 cell".into()
        } else {
            format!("{} cells", row.cells.len())
        };
        bad_line(
            row.line,
            format!(
                "the row has {cells}, and the header on line {} has {width}",
                header.line
            ),
        )
        .with_hint(format!(
            "put a cell that holds the separator in quotes, and {DELETE_TITLES} or below the data"
        ))
    };
    // Separators that end every row are padding. In only some rows, they may mean shifted cells.
    if row.cells.len() != first.cells.len() && row.cells.len().max(first.cells.len()) > width {
        return Err(ragged(if first.cells.len() > width {
            first
        } else {
            row
        }));
    }
    let (short, long) = (
        header.cells.iter().skip(row.cells.len()),
        row.cells.iter().skip(width),
    );
    if short.chain(long).any(Cell::is_filled) {
        return Err(ragged(row));
    }
    let mut pairs = header.cells.iter().zip(&row.cells);
    if let Some(at) = pairs
        .clone()
        .skip(1)
        .position(|(name, cell)| !name.is_filled() && cell.is_filled())
    {
        let cause = format!(
            "column {} has no name, and has a value on line {}",
            at + 2,
            row.line
        );
        return Err(
            bad_line(header.line, cause).with_hint(format!("name the column, and {DELETE_TITLES}"))
        );
    }
    if width > 1 && pairs.all(|(name, cell)| name.raw == cell.raw.trim_start_matches('\u{feff}')) {
        return Err(bad_line(row.line, "the header is repeated").with_hint("delete this line"));
    }
    Ok(())
}

/// Refuses a first row of words above columns of numbers. `columns` have seen all the other rows.
fn require_data(first: &Row, columns: &[Column]) -> Result<()> {
    let classes = || first.cells.iter().map(Class::of);
    let is_below_word =
        |(class, column): &(Class, &Column)| *class == Class::Word && column.is_numeric();
    let numbers: usize = classes()
        .zip(columns)
        .filter(is_below_word)
        .map(|(_, column)| column.numbers)
        .sum();
    let is_all_words = classes().all(|class| matches!(class, Class::Word | Class::Empty));
    match is_all_words
        && ((numbers > 1 && columns.len() > 1) || (numbers > 0 && first.follows_empty_row))
    {
        true => Err(bad_line(
            first.line,
            "the row has words where those below have numbers, as units or a second header do",
        )
        .with_hint(
            "keep one row of names above the data, and leave a missing number's cell empty",
        )),
        false => Ok(()),
    }
}

/// Refuses a header that may be data, and a title that may be the header.
fn require_header(layout: &Layout, columns: &[Column], rows: usize) -> Result<()> {
    let Layout {
        title,
        title_rows,
        header,
        ..
    } = layout;
    let is_number = |name: &Cell| !name.is_quoted && Class::of(name).is_number();
    if let Some(title) = title {
        let is_set_apart = header.follows_empty_row && columns.iter().any(Column::has_values);
        let names_numbers =
            columns.iter().any(Column::is_numeric) && !header.cells.iter().any(is_number);
        let is_comment = title.cells[0].raw.starts_with('#');
        if !is_set_apart && !names_numbers && !is_comment {
            return Err(unclear_title(title, header));
        }
        if *title_rows > rows.max(2) && !is_comment {
            let cause =
                format!("the {title_rows} rows above it may be a title, or a table of one column");
            return Err(bad_line(header.line, cause).with_hint(format!(
                "{DELETE_TITLES}; else keep to one table, and put text that holds the separator in quotes"
            )));
        }
    }
    let above_numbers = header
        .cells
        .iter()
        .zip(columns)
        .filter(|(_, column)| column.is_numeric());
    let names = Vec::from_iter(above_numbers.map(|(name, _)| name));
    let cause = if header.cells.iter().all(is_number) {
        "the table has no header: its first row is all numbers"
    } else if !names.is_empty()
        && names.iter().copied().all(is_number)
        && !are_years_or_a_count(&names)
    {
        "the table seems to have no header: its first row has numbers where the others do"
    } else {
        return Ok(());
    };
    Err(bad_line(header.line, cause)
        .with_hint("add a row of names, or put these in quotes if they are the names"))
}

/// Whether numbers are of the kinds that often name columns.
fn are_years_or_a_count(names: &[&Cell]) -> bool {
    let Some(numbers) = names
        .iter()
        .map(|name| name.raw.parse().ok())
        .collect::<Option<Vec<i64>>>()
    else {
        return false;
    };
    let counts_from = |first: i64| {
        numbers
            .iter()
            .copied()
            .eq(first..first + numbers.len() as i64)
    };
    numbers.iter().all(|year| (1800..2200).contains(year))
        || counts_from(0)
        || (numbers.len() > 1 && counts_from(1))
}

/// Says so if the header was told from a title by a guess, which in a table of text nothing can check.
fn doubt_about_header(
    layout: &Layout,
    columns: &[Column],
    meter: &mut Meter,
) -> Result<Option<String>> {
    let (mut rows, mut first, mut second) = (layout.body.clone(), Row::default(), Row::default());
    let has_two_rows = rows.read(&mut first, meter)? && rows.read(&mut second, meter)?;
    let (header, name) = (layout.header.line, quoted(layout.header.cells[0].raw));
    Ok(match &layout.title {
        Some(title) if header > title.line + 2 && !title.cells[0].raw.starts_with('#') => Some(
            format!("line {header}: the lines above {name} are skipped as a title"),
        ),
        _ if columns.iter().any(Column::is_numeric) => None,
        _ if has_two_rows && first.follows_empty_row && !second.follows_empty_row => Some(format!(
            "line {header}: the row of {name} is taken as the header; if it is a title, delete it"
        )),
        _ => None,
    })
}

fn unclear_title(title: &Row, header: &Row) -> Error {
    let (cells, name) = (header.cells.len(), quoted(title.cells[0].raw));
    let cause = format!(
        "the row has {cells} cells, and {name} on line {} may be a title or the header",
        title.line
    );
    bad_line(header.line, cause).with_hint(
        "put an empty line below a title; else name each column, or put this row's text in quotes",
    )
}

fn build(layout: &Layout, fields: &[(usize, &Column, Kind)], meter: &mut Meter) -> Result<Array> {
    let (mut rows, mut row) = (layout.body.clone(), Row::default());
    let (mut records, mut plain) = (Array::new(), String::new());
    while rows.read(&mut row, meter)? {
        let mut entries = Vec::with_capacity(fields.len());
        for &(at, column, kind) in fields {
            let cell = &row.cells[at];
            meter.reserve(cell.raw.len())?;
            entries.push((
                column.name.clone(),
                column.value(kind, cell, row.line, &mut plain)?,
            ));
        }
        records.push(Map::from_sorted(entries).into());
        meter.require(0)?;
    }
    Ok(records)
}

/// Refuses a last row that is called a total and is one, since a script would count all twice.
fn require_no_totals(
    &(ref last, above): &(Row, usize),
    records: &Array,
    meter: &mut Meter,
) -> Result<()> {
    let is_label = |cell: &&Cell| {
        TOTALS
            .iter()
            .any(|word| cell.raw.trim_end_matches(':').eq_ignore_ascii_case(word))
    };
    let Some(label) = last.cells.iter().find(is_label) else {
        return Ok(());
    };
    for (name, total) in records
        .get(above)
        .and_then(Value::as_map)
        .into_iter()
        .flat_map(Map::iter)
    {
        let Some(total) = total.as_number() else {
            continue;
        };
        meter.burn(above)?;
        let sum: f64 = records
            .range(0..above)
            .filter_map(|record| record.as_map()?.get(name)?.as_number())
            .sum();
        if (sum - total).abs() <= 1e-3 * total.abs() {
            return Err(bad_line(
                last.line,
                format!("the row {} adds up the rows above it", quoted(label.raw)),
            )
            .with_hint("delete it, or rename it if it is data"));
        }
    }
    Ok(())
}
