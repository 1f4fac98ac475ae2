//! Works out what stands between a table's cells.

use std::cmp::Reverse;

use super::cells::Class;
use super::rows::{CsvRow, RowCursor};
use crate::error::Result;
use crate::formats::messages::bad_line;
use crate::limits::Meter;

/// How many rows are read to choose the separator, and to find the header.
pub const SAMPLE: usize = 64;
const CANDIDATES: [u8; 3] = [b',', b';', b'\t'];

/// The separator in a first line such as `sep=;`, which Excel reads.
pub fn declared(text: &str) -> Option<u8> {
    match text.strip_prefix("sep=")?.as_bytes() {
        [separator, b'\r' | b'\n', ..] if separator.is_ascii() => Some(*separator),
        _ => None,
    }
}

/// The separator that best splits `text`, which starts on `line`. `expected` comes first if it fits.
pub fn guess(text: &str, line: usize, expected: Option<u8>, meter: &mut Meter) -> Result<u8> {
    let mut lines = text
        .split(['\n', '\r'])
        .map(str::trim)
        .filter(|line| !line.is_empty())
        .take(SAMPLE);
    let first = lines.next().unwrap_or_default();
    if !first.contains(CANDIDATES.map(char::from)) {
        // Under one name, `1,5` is one number.
        let is_number = |class: Class| class.is_number() || class == Class::Missing;
        if lines.map(Class::of).all(is_number) {
            return Ok(b'\t');
        }
        if let Some(expected) = expected {
            return Ok(expected);
        }
    }
    let mut fits = Vec::new();
    for separator in CANDIDATES {
        if let Some(fit) = fit(RowCursor::new(text, line, separator), meter)? {
            fits.push((fit, separator));
        }
    }
    fits.sort_by_key(|&(fit, separator)| Reverse((Some(separator) == expected, fit)));
    match fits[..] {
        [(best, a), (next, b), ..] if best == next && Some(a) != expected => {
            let [a, b] = [a, b].map(char::from);
            let cause = format!("the separator is ambiguous: it may be {a:?} or {b:?}");
            Err(bad_line(best.header_line.unwrap_or(Reverse(line)).0, cause)
                .with_option_hint("set the option `separator` to one of them"))
        }
        [(_, separator), ..] => Ok(separator),
        [] => Ok(b','),
    }
}

/// How well a separator splits the first rows. A greater one is better.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct SeparatorScore {
    is_even: bool,
    /// The first line with several cells.
    header_line: Option<Reverse<usize>>,
    width: usize,
}

/// One column, with a separator after each cell.
const PADDED: SeparatorScore = SeparatorScore {
    is_even: false,
    header_line: None,
    width: 1,
};

/// Nothing, if the separator splits so few rows that it is only a character in some cells.
fn fit(mut rows: RowCursor, meter: &mut Meter) -> Result<Option<SeparatorScore>> {
    let mut row = CsvRow::default();
    let mut fit = None::<SeparatorScore>;
    let mut seen = 0;
    let mut split = 0;
    let mut starts_table = false;
    while seen < SAMPLE {
        match rows.read(&mut row, meter) {
            Ok(true) => {}
            Ok(false) => break,
            Err(error) if error.is_limit() => return Err(error),
            Err(_) => {
                if let Some(fit) = &mut fit {
                    fit.is_even = false;
                }
                break;
            }
        }
        let width = row.cells.len();
        match &mut fit {
            Some(fit) => fit.is_even &= width == fit.width,
            None if row.is_lone_cell() => {}
            None => {
                starts_table = seen == 0 || row.follows_empty_row;
                fit = Some(SeparatorScore {
                    is_even: true,
                    header_line: Some(Reverse(row.line)),
                    width,
                });
            }
        }
        seen += 1;
        split += usize::from(width > 1);
    }
    if fit.is_some() && (starts_table || split > 1) {
        return Ok(fit);
    }
    Ok((seen > 0 && split == seen).then_some(PADDED))
}
