//! Finds a table's separator and its header.

use std::cmp::Reverse;

use super::cells::Class;
use super::rows::{Cell, Row, Rows};
use crate::formats::messages::{bad_line, quoted};
use crate::value::{Meter, Result};

/// How many rows are read to choose the separator, and to find the header.
const SAMPLE: usize = 64;

pub struct Layout<'a> {
    /// The first of the rows above the header, which hold one cell each.
    pub title: Option<Row<'a>>,
    /// How many such rows there are.
    pub title_rows: usize,
    pub header: Row<'a>,
    pub body: Rows<'a>,
}

/// The layout of a table, unless it has no row at all. `expected` is the separator that its name suggests.
pub fn find<'a>(
    text: &'a str,
    expected: Option<u8>,
    meter: &mut Meter,
) -> Result<Option<Layout<'a>>> {
    if text.trim_start().starts_with("```") {
        return Err(bad_line(1, "the table is inside a Markdown code fence")
            .with_hint("delete the lines with the backticks"));
    }
    let rows = match declared(text) {
        Some(rows) => rows,
        None => Rows::new(text, 1, separator(text, expected, meter)?),
    };
    let (mut body, mut first) = (rows, Row::default());
    if !body.read(&mut first, meter)? {
        return Ok(None);
    }
    if first.is_lone_cell() {
        let (mut below, mut header) = (body.clone(), Row::default());
        for title_rows in 1..=SAMPLE {
            if below.read(&mut header, meter)? && !header.is_lone_cell() {
                return Ok(Some(Layout {
                    title: Some(first),
                    title_rows,
                    header,
                    body: below,
                }));
            }
        }
        if let Some(name) = first
            .cells
            .first()
            .filter(|name| !name.is_quoted && name.raw.contains('|'))
        {
            return Err(bad_line(
                first.line,
                format!("{} seems to be separated by `|`", quoted(name.raw)),
            )
            .with_hint("separate the cells by commas, semicolons or tabs"));
        }
    }
    Ok(Some(Layout {
        title: None,
        title_rows: 0,
        header: first,
        body,
    }))
}

/// The rows below a first line such as `sep=;`, which Excel reads.
fn declared(text: &str) -> Option<Rows<'_>> {
    match text.strip_prefix("sep=")?.as_bytes() {
        [separator, b'\r' | b'\n', ..] if separator.is_ascii() => {
            Some(Rows::new(&text[5..], 1, *separator))
        }
        _ => None,
    }
}

/// How well a separator splits the first rows. A greater one is better.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Fit {
    is_even: bool,
    header_line: Reverse<usize>,
    width: usize,
}

fn separator(text: &str, expected: Option<u8>, meter: &mut Meter) -> Result<u8> {
    let mut lines = text
        .split(['\n', '\r'])
        .map(str::trim)
        .filter(|line| !line.is_empty())
        .take(SAMPLE);
    if !lines.next().unwrap_or_default().contains([',', ';', '\t']) {
        // Under one name, `1,5` is one number.
        if lines.all(|raw| {
            Class::of(&Cell {
                raw,
                is_quoted: false,
            })
            .is_number()
        }) {
            return Ok(b'\t');
        }
        if let Some(expected) = expected {
            return Ok(expected);
        }
    }
    let mut fits = Vec::new();
    for separator in [b',', b';', b'\t'] {
        fits.extend(fit(Rows::new(text, 1, separator), meter)?.map(|fit| (fit, separator)));
    }
    fits.sort_by_key(|&(fit, separator)| Reverse((Some(separator) == expected, fit)));
    match fits[..] {
        [(best, a), (next, b), ..] if best == next && Some(a) != expected => {
            let [a, b] = [a, b].map(char::from);
            Err(bad_line(
                best.header_line.0,
                format!("the separator is ambiguous: it may be {a:?} or {b:?}"),
            )
            .with_hint(format!(
                "put the names in quotes, or add a first line such as `sep={b}`"
            )))
        }
        [(_, separator), ..] => Ok(separator),
        [] => Ok(b','),
    }
}

/// Nothing, if the separator splits so few rows that it is only a character in some cells.
fn fit(mut rows: Rows, meter: &mut Meter) -> Result<Option<Fit>> {
    let (mut row, mut fit, mut seen, mut split) = (Row::default(), None::<Fit>, 0, 0);
    let mut starts_table = false;
    while seen < SAMPLE {
        match rows.read(&mut row, meter) {
            Ok(true) => {}
            Ok(false) => break,
            Err(error) if error.is_limit() => return Err(error),
            Err(_) => {
                fit = fit.map(|fit| Fit {
                    is_even: false,
                    ..fit
                });
                break;
            }
        }
        let width = row.cells.len();
        match &mut fit {
            Some(fit) => fit.is_even &= width == fit.width,
            None if row.is_lone_cell() => {}
            None => {
                starts_table = seen == 0 || row.follows_empty_row;
                fit = Some(Fit {
                    is_even: true,
                    header_line: Reverse(row.line),
                    width,
                });
            }
        }
        (seen, split) = (seen + 1, split + usize::from(width > 1));
    }
    // One column, with a separator after each cell.
    let padded = Fit {
        is_even: false,
        header_line: Reverse(usize::MAX),
        width: 1,
    };
    Ok(fit
        .filter(|_| starts_table || split > 1)
        .or((seen > 0 && split == seen).then_some(padded)))
}
