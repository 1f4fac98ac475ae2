//! Text between quotes, for a person to read.

use std::fmt::{self, Write};

/// Shows text as a string literal. Writing in any script stays as it is, with its combining marks.
/// What could steer a terminal, or hide something from a reader, is escaped.
#[derive(Clone, Copy)]
pub struct Quoted<'a>(pub &'a str);

impl fmt::Display for Quoted<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let text = self.0;
        let mut written = 0;
        let mut previous = '"';
        f.write_char('"')?;
        for (at, c) in text.char_indices() {
            if !is_shown(c, previous) {
                f.write_str(&text[written..at])?;
                write!(f, "{}", c.escape_debug())?;
                written = at + c.len_utf8();
            }
            previous = c;
        }
        f.write_str(&text[written..])?;
        f.write_char('"')
    }
}

fn is_shown(c: char, previous: char) -> bool {
    match c {
        '"' | '\\' => false,
        ' '..='~' => true,
        '\u{2028}' | '\u{2029}' => false,
        _ if c.is_control() => false,
        _ if c.is_whitespace() => true,
        // These are part of words and emoji. Among ASCII or in a run, they only hide something.
        _ if is_joiner(c) => !previous.is_ascii() && !is_joiner(previous),
        _ if is_variation_selector(c) => !is_variation_selector(previous) && !is_joiner(previous),
        _ => is_printable(c),
    }
}

/// The joiner and the non-joiner, and the marks for left-to-right and right-to-left.
fn is_joiner(c: char) -> bool {
    matches!(c, '\u{200c}'..='\u{200f}')
}

fn is_variation_selector(c: char) -> bool {
    matches!(c, '\u{fe00}'..='\u{fe0f}' | '\u{e0100}'..='\u{e01ef}')
}

/// The standard library knows, but tells only by escaping. It escapes a combining mark unless that
/// follows another character.
fn is_printable(c: char) -> bool {
    let mut pair = [b' '; 5];
    let len = 1 + c.encode_utf8(&mut pair[1..]).len();
    str::from_utf8(&pair[..len]).is_ok_and(|pair| pair.escape_debug().nth(1) == Some(c))
}
