//! The one type of each column.

use super::cells::{self, Class, Mark};
use super::rows::Cell;
use crate::formats::messages::{bad_line, quoted};
use crate::value::{Error, Result, Text, Value};

/// A cell that a message can point to.
#[derive(Clone, Copy)]
struct Sighting<'a> {
    line: usize,
    text: &'a str,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Kind {
    Text,
    Bool,
    Int(Mark),
    Float(Mark),
}

/// What has been seen in one column.
#[derive(Default)]
pub struct Column<'a> {
    pub name: Text,
    pub numbers: usize,
    filled: usize,
    /// The cells that are not empty, and are no number in any spelling.
    others: usize,
    bools: usize,
    has_code: bool,
    /// Under each mark, whether some number would be a float.
    has_float: [bool; 2],
    /// The first cell of each class that a message may need.
    marked: [Option<Sighting<'a>>; 2],
    either: [Option<Sighting<'a>>; 2],
    doubtful: Option<Sighting<'a>>,
    other: Option<Sighting<'a>>,
}

/// What people and programs write for a missing number.
const GAPS: [&str; 9] = ["na", "n/a", "n.a.", "null", "none", "-", "–", "?", "."];
const MARKS: [Mark; 2] = [Mark::Point, Mark::Comma];

impl<'a> Column<'a> {
    pub fn new(name: Text) -> Self {
        Self {
            name,
            ..Self::default()
        }
    }

    pub fn see(&mut self, cell: &Cell<'a>, line: usize) {
        let class = Class::of(cell);
        let note = |first: &mut Option<Sighting<'a>>| {
            *first = first.or(Some(Sighting {
                line,
                text: cell.raw,
            }))
        };
        self.filled += usize::from(class != Class::Empty);
        match class {
            Class::Empty => return,
            Class::Plain | Class::NotFinite => {}
            Class::Marked(mark) => note(&mut self.marked[mark as usize]),
            Class::Either(mark) => note(&mut self.either[mark as usize]),
            Class::Doubtful => note(&mut self.doubtful),
            Class::Bool | Class::Code | Class::Word => {
                self.others += 1;
                self.bools += usize::from(class == Class::Bool);
                self.has_code |= class == Class::Code;
                return note(&mut self.other);
            }
        }
        self.numbers += usize::from(class.is_number());
        for mark in MARKS {
            let has_float = &mut self.has_float[mark as usize];
            *has_float = *has_float || cells::is_float(cell.raw, mark);
        }
    }

    pub fn has_values(&self) -> bool {
        self.filled > 0
    }

    pub fn is_numeric(&self) -> bool {
        self.numbers > 0 && self.others == 0
    }

    /// Whether its numbers prove that `mark` is the decimal one.
    pub fn proves(&self, mark: Mark) -> bool {
        self.is_numeric() && self.marked[mark as usize].is_some()
    }

    /// The column's type. `proven` is the only decimal mark that the table's numbers show, if any.
    pub fn kind(&self, separator: u8, proven: Option<Mark>) -> Result<Kind> {
        if !self.is_numeric() {
            return Ok(if self.bools == self.filled {
                Kind::Bool
            } else {
                Kind::Text
            });
        }
        if let Some(cell) = self.doubtful {
            return Err(self
                .refusal(
                    cell,
                    "may be a number, but is not written as the others are",
                )
                .with_hint("write it in plain digits, with any minus sign in front"));
        }
        let mark = self.mark(separator, proven)?;
        Ok(if self.has_float[mark as usize] {
            Kind::Float(mark)
        } else {
            Kind::Int(mark)
        })
    }

    fn mark(&self, separator: u8, proven: Option<Mark>) -> Result<Mark> {
        let mixed = |a: Sighting, b: Sighting| {
            let (first, second) = if a.line < b.line { (a, b) } else { (b, a) };
            let cause = format!(
                "has another decimal mark than {} on line {}",
                quoted(first.text),
                first.line
            );
            self.refusal(second, &cause)
                .with_hint("use a point or a comma throughout the column")
        };
        let ambiguous = |cell| {
            self.refusal(
                cell,
                "is ambiguous: its mark may be a decimal one, or stand between thousands",
            )
            .with_hint("drop the mark between thousands, or add a 0 to the fraction, as in 1.2340")
        };
        match (self.marked, self.either, proven) {
            ([Some(point), Some(comma)], ..) => Err(mixed(point, comma)),
            ([Some(_), None], ..) => Ok(Mark::Point),
            ([None, Some(_)], ..) => Ok(Mark::Comma),
            // Where commas separate, a quoted `1,5` in another column may as well be a list.
            (_, [Some(cell), _], Some(Mark::Comma)) if separator == b',' => Err(ambiguous(cell)),
            (.., Some(mark)) => Ok(mark),
            (_, [Some(cell), _], None) if separator == b';' => Err(ambiguous(cell)),
            _ if separator == b';' => Ok(Mark::Comma),
            (_, [_, Some(cell)], None) => Err(ambiguous(cell)),
            _ => Ok(Mark::Point),
        }
    }

    /// Says why a column that is mostly numbers, or numbers and gaps, is text.
    pub fn warning(&self) -> Option<String> {
        let is_gap = |cell: &Sighting| {
            cell.text.starts_with('#') || GAPS.iter().any(|gap| cell.text.eq_ignore_ascii_case(gap))
        };
        let are_outnumbered =
            |cell: &Sighting| self.numbers > if is_gap(cell) { 0 } else { self.others };
        let cell = self
            .other
            .filter(|cell| are_outnumbered(cell) && !self.has_code)?;
        Some(format!(
            "line {}: {} is no number, so all of the column {} is text; leave a missing number's cell empty",
            cell.line,
            quoted(cell.text),
            quoted(&self.name)
        ))
    }

    /// A cell's value. `plain` is room to work in.
    pub fn value(&self, kind: Kind, cell: &Cell, line: usize, plain: &mut String) -> Result<Value> {
        let too_large = |cause: &str| {
            self.refusal(
                Sighting {
                    line,
                    text: cell.raw,
                },
                cause,
            )
            .with_hint(
                "put an id of 19 digits or more in quotes, or write a quantity with an exponent",
            )
        };
        match kind {
            _ if !cell.is_filled() => Ok(Value::Unit),
            Kind::Text => Ok((*cell.text()).into()),
            Kind::Bool => Ok(cell.raw.eq_ignore_ascii_case("true").into()),
            Kind::Int(mark) => {
                cells::respell(cell.raw, mark, plain);
                plain
                    .parse()
                    .map(Value::Int)
                    .map_err(|_| too_large("is an integer too large to hold"))
            }
            Kind::Float(mark) => {
                cells::respell(cell.raw, mark, plain);
                let x: f64 = plain.parse().unwrap_or(f64::NAN);
                if x.is_infinite() && plain.contains(|c: char| c.is_ascii_digit()) {
                    return Err(too_large("is too large to hold"));
                }
                match x.abs() < 1e15
                    || cells::is_float(cell.raw, mark)
                    || format!("{x:.0}") == *plain
                {
                    true => Ok(x.into()),
                    false => Err(too_large(
                        "is an integer too large to hold exactly among floats",
                    )),
                }
            }
        }
    }

    fn refusal(&self, cell: Sighting, cause: &str) -> Error {
        bad_line(
            cell.line,
            format!(
                "{} in the column {} {cause}",
                quoted(cell.text),
                quoted(&self.name)
            ),
        )
    }
}
