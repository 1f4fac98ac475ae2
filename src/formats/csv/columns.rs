//! The one type of each column.

use super::cells::{self, Class, Spelling};
use super::rows::CsvCell;
use crate::error::{Error, Result};
use crate::formats::messages::{bad_line, quoted};
use crate::formats::options::DecimalMark as Mark;
use crate::value::{Text, Value};

/// What people also write for a missing number, though it may mean something else.
const GAPS: [&str; 6] = ["n.a.", "none", "-", "–", "?", "."];

#[derive(Clone, Copy, PartialEq)]
pub enum ColumnType {
    Text,
    Bool,
    Int(Mark),
    Float(Mark),
}

impl ColumnType {
    /// The value of a cell in a column of this type. `scratch` is room to work in.
    pub fn value(self, cell: &CsvCell, spelling: &Spelling, scratch: &mut String) -> Value {
        let number = match self {
            _ if spelling.is_empty(cell.raw) => return Value::Unit,
            Self::Text => return (*cell.text()).into(),
            _ if cells::is_missing(cell.raw) => return Value::Unit,
            Self::Bool => return cell.raw.eq_ignore_ascii_case("true").into(),
            Self::Int(mark) => {
                cells::respell(cell.raw, mark, scratch);
                return scratch.parse().map(Value::Int).unwrap_or_default();
            }
            Self::Float(mark) => {
                cells::respell(cell.raw, mark, scratch);
                scratch.parse().unwrap_or(f64::NAN)
            }
        };
        if spelling.is_missing_number(number) {
            Value::Unit
        } else {
            number.into()
        }
    }
}

/// What is known about the decimal mark from outside a column.
pub struct MarkHints {
    /// The option `decimal`.
    pub given: Option<Mark>,
    /// The only mark that the table's numbers show.
    pub proven: Option<Mark>,
    pub separator: u8,
}

/// A cell that a message can point to.
#[derive(Clone, Copy)]
struct CellSighting<'a> {
    line: usize,
    text: &'a str,
}

impl CellSighting<'_> {
    /// Keeps the earlier of two cells.
    fn note_in(self, first: &mut Option<Self>) {
        if first.is_none_or(|first| self.line < first.line) {
            *first = Some(self);
        }
    }
}

/// What has been seen in one column. Each array has an entry for each mark.
#[derive(Default)]
pub struct ColumnSurvey<'a> {
    /// Its key in the records. An empty column without a name has none.
    pub name: Option<Text>,
    pub is_left_as_text: bool,
    pub numbers: usize,
    has_cells: bool,
    /// The cells that are neither empty nor missing.
    values: usize,
    /// Those of them that are no number in any spelling.
    others: usize,
    bools: usize,
    has_code: bool,
    has_float: [bool; 2],
    /// Whether a number of a thousand or more has no marks between its groups.
    has_ungrouped: bool,
    // The first cell of each sort that a message may need.
    marked: [Option<CellSighting<'a>>; 2],
    either: [Option<CellSighting<'a>>; 2],
    with_comma: Option<CellSighting<'a>>,
    beyond_int: Option<CellSighting<'a>>,
    beyond_float: Option<CellSighting<'a>>,
    doubtful: Option<CellSighting<'a>>,
    other: Option<CellSighting<'a>>,
}

impl<'a> ColumnSurvey<'a> {
    pub fn see(&mut self, text: &'a str, class: Class, line: usize) {
        let cell = CellSighting { line, text };
        self.has_cells |= !text.is_empty();
        match class {
            Class::Empty | Class::Missing => return,
            Class::Plain => self.see_number(cell, Mark::Point),
            Class::Marked(mark) => {
                cell.note_in(&mut self.marked[mark as usize]);
                self.see_number(cell, mark);
            }
            Class::Either(mark) => {
                cell.note_in(&mut self.either[mark as usize]);
                self.see_number(cell, mark);
            }
            Class::NotFinite => self.has_float = [true; 2],
            Class::Doubtful => cell.note_in(&mut self.doubtful),
            Class::Bool | Class::Code | Class::Word => {
                cell.note_in(&mut self.other);
                self.others += 1;
                self.bools += usize::from(class == Class::Bool);
                self.has_code |= class == Class::Code;
            }
        }
        self.values += 1;
    }

    /// `mark` is one under which the cell is a number.
    fn see_number(&mut self, cell: CellSighting<'a>, mark: Mark) {
        self.numbers += 1;
        self.has_ungrouped = self.has_ungrouped || cells::is_ungrouped(cell.text);
        for mark in [Mark::Point, Mark::Comma] {
            let has_float = &mut self.has_float[mark as usize];
            *has_float = *has_float || cells::is_float(cell.text, mark);
        }
        if cell.text.contains(',') {
            cell.note_in(&mut self.with_comma);
        }
        if !cells::is_short(cell.text) {
            let mut plain = String::new();
            cells::respell(cell.text, mark, &mut plain);
            if plain.parse::<i64>().is_err() {
                cell.note_in(&mut self.beyond_int);
            }
            if !cells::fits_float(&plain) {
                cell.note_in(&mut self.beyond_float);
            }
        }
    }

    pub fn has_cells(&self) -> bool {
        self.has_cells
    }

    pub fn is_numeric(&self) -> bool {
        self.numbers > 0 && self.others == 0
    }

    /// Whether its numbers prove that `mark` is the decimal one.
    pub fn proves(&self, mark: Mark) -> bool {
        self.is_numeric() && !self.is_left_as_text && self.marked[mark as usize].is_some()
    }

    /// The column's type, with a warning if that may surprise.
    pub fn kind(&self, hints: &MarkHints, warnings: &mut Vec<String>) -> Result<ColumnType> {
        if self.is_left_as_text {
            return Ok(ColumnType::Text);
        }
        if self.bools > 0 && self.bools == self.values {
            return Ok(ColumnType::Bool);
        }
        if !self.is_numeric() {
            warnings.extend(self.word_among_numbers());
            return Ok(ColumnType::Text);
        }
        if let Some(cell) = self.doubtful {
            let cause = "may be a number, but is not written as the others are";
            return Err(self.refusal(cell, cause).with_option_hint(
                "write it in plain digits with any minus sign in front, \
                 or name the column in the option `text`",
            ));
        }
        let mark = match (hints.given, hints.separator) {
            (Some(mark), _) => Some(mark),
            (None, b',') => self.mark_among_commas(warnings),
            (None, _) => Some(self.mark(hints)?),
        };
        let (kind, too_long) = match mark {
            None => return Ok(ColumnType::Text),
            Some(mark) if self.has_float[mark as usize] => {
                (ColumnType::Float(mark), self.beyond_float)
            }
            Some(mark) => (ColumnType::Int(mark), self.beyond_int),
        };
        if let Some(cell) = too_long {
            warnings.push(self.warning(
                cell,
                "is too long to hold as a number, so the column is text",
            ));
            return Ok(ColumnType::Text);
        }
        Ok(kind)
    }

    /// Where commas separate, `4,7` may as well be a list, so a comma is no decimal mark.
    /// Nothing, if the column is then text.
    fn mark_among_commas(&self, warnings: &mut Vec<String>) -> Option<Mark> {
        let [needs_point, needs_comma] = self.marked;
        let Some(with_comma) = self.with_comma else {
            // Only a number such as `1.234.567` needs the comma as its mark and has none.
            return match (needs_point, needs_comma) {
                (Some(_), Some(_)) => None,
                (None, Some(_)) => Some(Mark::Comma),
                (_, None) => Some(Mark::Point),
            };
        };
        if needs_comma.is_none() && !self.has_ungrouped {
            let reading = "is read with its comma between thousands; \
                           the option `decimal` says which mark is the decimal one";
            warnings.push(self.warning(with_comma, reading));
            return Some(Mark::Point);
        }
        let reading = "has a comma, so the column is text; \
                       to read numbers, set the option `decimal` to \",\" or \".\"";
        warnings.push(self.warning(needs_comma.unwrap_or(with_comma), reading));
        None
    }

    fn mark(&self, hints: &MarkHints) -> Result<Mark> {
        match self.marked {
            [Some(point), Some(comma)] => return Err(self.mixed_marks(point, comma)),
            [Some(_), None] => return Ok(Mark::Point),
            [None, Some(_)] => return Ok(Mark::Comma),
            [None, None] => {}
        }
        if let Some(mark) = hints.proven {
            return Ok(mark);
        }
        let [with_point, with_comma] = self.either;
        let (usual, unusual) = if hints.separator == b';' {
            (Mark::Comma, with_point)
        } else {
            (Mark::Point, with_comma)
        };
        let Some(cell) = unusual else {
            return Ok(usual);
        };
        let cause = "is ambiguous: its mark may be a decimal one, or stand between thousands";
        Err(self
            .refusal(cell, cause)
            .with_option_hint("set the option `decimal` to \".\" or \",\""))
    }

    fn mixed_marks(&self, a: CellSighting, b: CellSighting) -> Error {
        let (first, second) = if a.line < b.line { (a, b) } else { (b, a) };
        let cause = format!(
            "has another decimal mark than {} on line {}",
            quoted(first.text),
            first.line
        );
        self.refusal(second, &cause).with_option_hint(
            "use one decimal mark throughout the column, or name the column in the option `text`",
        )
    }

    /// Says why a column that is mostly numbers, or numbers and gaps, is text.
    fn word_among_numbers(&self) -> Option<String> {
        let cell = self.other?;
        let is_gap = cell.text.starts_with('#') || cells::is_one_of(&GAPS, cell.text);
        let is_outnumbered = self.numbers > self.others || (is_gap && self.numbers > 0);
        (is_outnumbered && !self.has_code).then(|| {
            format!(
                "line {}: {} is no number, so all of the column {} is text; \
                 if it stands for a missing one, list it in the option `missing`",
                cell.line,
                quoted(cell.text),
                self.quoted_name()
            )
        })
    }

    fn warning(&self, cell: CellSighting, reading: &str) -> String {
        format!("line {}: {}", cell.line, self.about(cell, reading))
    }

    fn refusal(&self, cell: CellSighting, cause: &str) -> Error {
        bad_line(cell.line, self.about(cell, cause))
    }

    fn about(&self, cell: CellSighting, predicate: &str) -> String {
        let column = self.quoted_name();
        format!("{} in the column {column} {predicate}", quoted(cell.text))
    }

    fn quoted_name(&self) -> String {
        quoted(self.name.as_deref().unwrap_or_default())
    }
}
