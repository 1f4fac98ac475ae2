//! What one cell may mean, before its column is known.

use std::net::Ipv4Addr;

use super::rows::Cell;

/// What stands between thousands and is never a decimal mark.
const GROUPERS: [char; 6] = [' ', '\u{a0}', '\u{202f}', '\u{2009}', '\'', '’'];
const MINUS: [char; 2] = ['-', '−'];
/// With a `+` before them, this many digits are a telephone number.
const PHONE_DIGITS: usize = 8;

/// The character between a number's whole part and its fraction.
#[derive(Clone, Copy, PartialEq)]
pub enum Mark {
    Point,
    Comma,
}

impl Mark {
    fn decimal(self) -> char {
        if self == Self::Point { '.' } else { ',' }
    }

    pub fn other(self) -> Self {
        if self == Self::Point {
            Self::Comma
        } else {
            Self::Point
        }
    }
}

#[derive(Clone, Copy, PartialEq)]
pub enum Class {
    Empty,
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
    pub fn of(cell: &Cell) -> Self {
        let text = cell.raw;
        let is = |word: &&str| text.eq_ignore_ascii_case(word);
        let unsigned = unsigned(text);
        match unsigned.as_bytes() {
            _ if text.is_empty() => Self::Empty,
            [b'0', b'0'..=b'9', ..] => Self::Code,
            digits @ [_, ..] if digits.iter().all(u8::is_ascii_digit) => {
                let is_phone = text.starts_with('+') && digits.len() >= PHONE_DIGITS;
                let is_long_id =
                    cell.is_quoted && text.parse::<i64>().is_err() && digits.len() > 18;
                if is_phone || is_long_id {
                    Self::Code
                } else {
                    Self::Plain
                }
            }
            [b'0'..=b'9' | b'.', ..] => Self::of_digits(text, unsigned),
            _ if ["true", "false"].iter().any(is) => Self::Bool,
            _ if ["nan", "inf", "infinity"]
                .iter()
                .any(|word| unsigned.eq_ignore_ascii_case(word)) =>
            {
                Self::NotFinite
            }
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
        .split_once(mark.decimal())
        .unwrap_or((mantissa, ""));
    let is_whole = match whole.chars().find(|c| !c.is_ascii_digit()) {
        None => !whole.is_empty() || !fraction.is_empty(),
        Some(grouper) => {
            let mut groups = whole.split(grouper);
            (grouper == mark.other().decimal() || GROUPERS.contains(&grouper))
                && mantissa.len() == text.len()
                && groups
                    .next()
                    .is_some_and(|first| (1..=3).contains(&first.len()) && !first.starts_with('0'))
                && groups.all(|group| group.len() == 3 && is_digits(group))
        }
    };
    is_whole && is_digits(fraction) && !exponent.is_empty() && is_digits(exponent)
}

/// Whether a number is written with a fraction or an exponent, or is not finite.
pub fn is_float(text: &str, mark: Mark) -> bool {
    text.contains(|c: char| c == mark.decimal() || c.is_ascii_alphabetic())
}

/// Writes a number into `plain` as Rust reads it.
pub fn respell(text: &str, mark: Mark, plain: &mut String) {
    plain.clear();
    plain.extend(text.chars().filter_map(|c| match c {
        '−' => Some('-'),
        _ if c == mark.decimal() => Some('.'),
        _ => (c.is_ascii_alphanumeric() || c == '-').then_some(c),
    }));
}
