//! What one cell may mean, before its column is known.

use std::net::Ipv4Addr;

use foldhash::HashSet;

use crate::error::Result;
use crate::formats::options::{DataOptions, DecimalMark as Mark};
use crate::limits::Meter;

/// What stands between thousands and is never a decimal mark.
const GROUPERS: [char; 6] = [' ', '\u{a0}', '\u{202f}', '\u{2009}', '\'', '’'];
const MINUS: [char; 2] = ['-', '−'];
/// With a `+` before them, this many digits are a telephone number.
const PHONE_DIGITS: usize = 8;
/// What R, spreadsheets and databases write for a missing value.
const MISSING: [&str; 4] = ["NA", "N/A", "#N/A", "NULL"];

impl Mark {
    fn character(self) -> char {
        match self {
            Self::Point => '.',
            Self::Comma => ',',
        }
    }

    fn other(self) -> Self {
        match self {
            Self::Point => Self::Comma,
            Self::Comma => Self::Point,
        }
    }
}

/// What the options say about how cells are written.
pub struct Spelling<'a> {
    decimal: Option<Mark>,
    missing: HashSet<&'a str>,
    /// The bits of those that are numbers, so that `-999` also stands for `-999.0`.
    missing_numbers: HashSet<u64>,
}

impl<'a> Spelling<'a> {
    pub fn new(options: &'a DataOptions, meter: &mut Meter) -> Result<Self> {
        meter.reserve_each(options.missing.len(), 4 * size_of::<&str>())?;
        let missing = options.missing.iter().map(|cell| cell.trim());
        let numbers = missing.clone().filter_map(|cell| cell.parse().ok());
        Ok(Self {
            decimal: options.decimal,
            missing: missing.collect(),
            missing_numbers: numbers.map(f64::to_bits).collect(),
        })
    }

    /// Whether a cell is `()` in a column of any type.
    pub fn is_empty(&self, text: &str) -> bool {
        text.is_empty() || self.missing.contains(text)
    }

    pub fn is_missing_number(&self, number: f64) -> bool {
        self.missing_numbers.contains(&number.to_bits())
    }

    pub fn class(&self, text: &str) -> Class {
        if self.is_empty(text) {
            return Class::Empty;
        }
        match (Class::of(text), self.decimal) {
            (Class::Marked(mark), Some(given)) if mark != given => Class::Word,
            (class, _) => class,
        }
    }
}

#[derive(Clone, Copy, PartialEq)]
pub enum Class {
    Empty,
    /// Like `NA`, which is a word unless it stands among numbers or booleans.
    Missing,
    Bool,
    /// The same number under either mark.
    Plain,
    /// A number only under this mark.
    Marked(Mark),
    /// Like `1,234`: this mark is either decimal or between thousands.
    Either(Mark),
    /// `NaN` or an infinity, which is a word unless it stands among numbers.
    NotFinite,
    /// Like `(12)` or `12-`: perhaps a number, in a spelling that is not read.
    Doubtful,
    /// Digits that name something, such as `007`.
    Code,
    Word,
}

impl Class {
    pub fn of(text: &str) -> Self {
        let unsigned = unsigned(text);
        match unsigned.as_bytes() {
            _ if text.is_empty() => Self::Empty,
            [b'0', b'0'..=b'9', ..] => Self::Code,
            [_, ..] if is_digits(unsigned) => {
                if text.starts_with('+') && unsigned.len() >= PHONE_DIGITS {
                    Self::Code
                } else {
                    Self::Plain
                }
            }
            [b'0'..=b'9' | b'.', ..] => Self::of_digits(text, unsigned),
            _ if is_missing(text) => Self::Missing,
            _ if is_one_of(&["true", "false"], text) => Self::Bool,
            _ if is_one_of(&["nan", "inf", "infinity"], unsigned) => Self::NotFinite,
            _ => Self::of_odd(text),
        }
    }

    fn of_digits(text: &str, unsigned: &str) -> Self {
        match [Mark::Point, Mark::Comma].map(|mark| is_number(unsigned, mark)) {
            [false, false] => Self::of_odd(text),
            [true, false] => Self::Marked(Mark::Point),
            [false, true] if text.parse::<Ipv4Addr>().is_ok() => Self::Code,
            [false, true] => Self::Marked(Mark::Comma),
            _ if text.contains('.') => Self::Either(Mark::Point),
            _ if text.contains(',') => Self::Either(Mark::Comma),
            _ if text.contains(' ') => Self::Doubtful,
            _ => Self::Plain,
        }
    }

    fn of_odd(text: &str) -> Self {
        let bracketed = text
            .strip_prefix('(')
            .and_then(|text| text.strip_suffix(')'));
        let inside = bracketed
            .or(text.strip_suffix(MINUS))
            .or(text.strip_prefix('–'));
        let is_wide = |c| matches!(c, '０'..='９');
        let is_negative =
            inside.is_some_and(|text| is_number(text, Mark::Point) || is_number(text, Mark::Comma));
        let is_full_width =
            text.chars().all(|c| is_wide(c) || ".,-．，－".contains(c)) && text.contains(is_wide);
        if is_negative || is_full_width {
            Self::Doubtful
        } else {
            Self::Word
        }
    }

    pub fn is_number(self) -> bool {
        matches!(self, Self::Plain | Self::Marked(_) | Self::Either(_))
    }
}

pub fn is_one_of(words: &[&str], text: &str) -> bool {
    words.iter().any(|word| text.eq_ignore_ascii_case(word))
}

pub fn is_missing(text: &str) -> bool {
    is_one_of(&MISSING, text)
}

pub fn is_year(text: &str) -> bool {
    text.parse().is_ok_and(|year| (1800..2200).contains(&year))
}

fn unsigned(text: &str) -> &str {
    text.strip_prefix(MINUS)
        .or(text.strip_prefix('+'))
        .unwrap_or(text)
}

fn is_digits(text: &str) -> bool {
    text.bytes().all(|byte| byte.is_ascii_digit())
}

/// Whether `text` is an unsigned number, if `mark` is the decimal one.
fn is_number(text: &str, mark: Mark) -> bool {
    let (mantissa, exponent) = text.split_once(['e', 'E']).unwrap_or((text, "0"));
    let exponent = exponent.strip_prefix(['+', '-']).unwrap_or(exponent);
    let (whole, fraction) = mantissa
        .split_once(mark.character())
        .unwrap_or((mantissa, ""));
    let is_whole = match whole.chars().find(|c| !c.is_ascii_digit()) {
        None => !whole.is_empty() || !fraction.is_empty(),
        Some(grouper) => {
            let mut groups = whole.split(grouper);
            let first = groups.next().unwrap_or_default();
            (grouper == mark.other().character() || GROUPERS.contains(&grouper))
                && mantissa.len() == text.len()
                && (1..=3).contains(&first.len())
                && !first.starts_with('0')
                && groups.all(|group| group.len() == 3 && is_digits(group))
        }
    };
    is_whole && is_digits(fraction) && !exponent.is_empty() && is_digits(exponent)
}

/// Whether a number starts with more digits than a group of thousands has.
pub fn is_ungrouped(text: &str) -> bool {
    unsigned(text).get(..4).is_some_and(is_digits)
}

/// Whether a number is written with a fraction or an exponent, or is not finite.
pub fn is_float(text: &str, mark: Mark) -> bool {
    text.contains(|c: char| c == mark.character() || c.is_ascii_alphabetic())
}

/// Whether a number is too short to be beyond an integer or a float.
pub fn is_short(text: &str) -> bool {
    text.len() <= f64::DIGITS as usize && !text.contains(['e', 'E'])
}

/// Whether a float holds a number: an integer exactly, and any other without overflow.
/// `plain` is as [`respell`] writes it.
pub fn fits_float(plain: &str) -> bool {
    let Ok(number) = plain.parse::<f64>() else {
        return false;
    };
    number.is_finite() && (is_float(plain, Mark::Point) || format!("{number:.0}") == plain)
}

/// Writes a number into `plain` as Rust reads it.
pub fn respell(text: &str, mark: Mark, plain: &mut String) {
    plain.clear();
    plain.extend(text.chars().filter_map(|c| match c {
        '−' => Some('-'),
        _ if c == mark.character() => Some('.'),
        _ => (c.is_ascii_alphanumeric() || c == '-').then_some(c),
    }));
}
