//! The words around the place where the parser stopped.
//!
//! Rhai's own lexer cannot help here, since it stops at the very text that needs explaining.

use crate::error::Location;

/// How many bytes on each side of the place are read.
const CONTEXT: usize = 400;
/// Stands for any string.
pub const TEXT: &str = "\"";
const SYMBOLS: &[&str] = &[
    "===", "!==", "...", "==", "!=", "<=", ">=", "=>", "->", "++", "--", "::", ":=", "..", "#{",
    "&&", "||", "??", "?.",
];

pub fn is_word(token: &str) -> bool {
    token.starts_with(|c: char| c.is_alphanumeric() || c == '_')
}

pub fn is_number(token: &str) -> bool {
    token.starts_with(|c: char| c.is_ascii_digit())
}

/// How a token changes the number of open braces.
pub fn brace(token: &str) -> i32 {
    i32::from(matches!(token, "{" | "#{")) - i32::from(token == "}")
}

/// Words, symbols and strings, without comments.
pub fn tokens(text: &str) -> Vec<&str> {
    let mut tokens = Vec::new();
    for line in text.lines() {
        let mut rest = line.trim_start();
        while let Some(first) = rest.chars().next().filter(|_| !rest.starts_with("//")) {
            let len = match first {
                '"' | '`' => rest[1..].find(first).map_or(rest.len(), |end| end + 2),
                _ if is_word(rest) => rest
                    .find(|c: char| !c.is_alphanumeric() && c != '_')
                    .unwrap_or(rest.len()),
                _ => SYMBOLS
                    .iter()
                    .find(|symbol| rest.starts_with(**symbol))
                    .map_or(first.len_utf8(), |s| s.len()),
            };
            tokens.push(if matches!(first, '"' | '`') {
                TEXT
            } else {
                &rest[..len]
            });
            rest = rest[len..].trim_start();
        }
    }
    tokens
}

/// The words around an error.
pub struct Scene<'a> {
    before: Vec<&'a str>,
    /// From the place to the end of its line.
    pub after: Vec<&'a str>,
    /// Whether the place is the first word of its line.
    pub starts_line: bool,
    /// Whether nothing follows it.
    pub ends_script: bool,
    /// Its line from the place on, comments included.
    rest: &'a str,
}

impl<'a> Scene<'a> {
    pub fn new(at: &'a Location) -> Self {
        let text = at.source.text();
        let start: usize = text
            .split_inclusive('\n')
            .take(at.line.saturating_sub(1))
            .map(str::len)
            .sum();
        let line = text[start..].lines().next().unwrap_or_default();
        let column = line
            .char_indices()
            .nth(at.column.saturating_sub(1))
            .map_or(line.len(), |(at, _)| at);
        let before = &text[..start + column];
        let after = &line[column..];
        Self {
            before: tokens(
                &before[before.floor_char_boundary(before.len().saturating_sub(CONTEXT))..],
            ),
            after: tokens(&after[..after.floor_char_boundary(CONTEXT)]),
            starts_line: line[..column].trim().is_empty(),
            ends_script: text[start + column..].trim().is_empty(),
            rest: after,
        }
    }

    /// The token `offset` places on from the error, or nothing.
    pub fn token(&self, offset: isize) -> &'a str {
        let found = match usize::try_from(offset) {
            Ok(at) => self.after.get(at),
            Err(_) => self
                .before
                .len()
                .checked_add_signed(offset)
                .and_then(|at| self.before.get(at)),
        };
        found.copied().unwrap_or_default()
    }

    /// The statement up to the error.
    pub fn statement(&self) -> &[&'a str] {
        self.before
            .rsplit(|token| matches!(*token, ";" | "{" | "}"))
            .next()
            .unwrap_or_default()
    }

    /// The innermost bracket that is open at the error, and the token before it.
    pub fn bracket(&self) -> (&'a str, &'a str) {
        let mut depth = 0;
        for (at, &token) in self.before.iter().enumerate().rev() {
            match token {
                ")" | "]" | "}" => depth += 1,
                "(" | "[" | "{" | "#{" if depth > 0 => depth -= 1,
                "(" | "[" | "{" | "#{" => {
                    return (self.before[..at].last().copied().unwrap_or_default(), token);
                }
                _ => {}
            }
        }
        ("", "")
    }

    /// Whether the innermost open brace is that of a `switch`.
    pub fn is_in_switch(&self) -> bool {
        let opened = self
            .before
            .iter()
            .rposition(|token| *token == "switch")
            .map(|at| &self.before[at..]);
        let depth = |tokens: &[&str]| tokens.iter().map(|token| brace(token)).sum::<i32>();
        opened.is_some_and(|since| {
            depth(since) == 1
                && (1..since.len()).all(|end| since[end - 1] != "}" || depth(&since[..end]) > 0)
        })
    }

    /// Whether the line ends as if `//` divided, as in `n // 2;`.
    pub fn divides_with_comment(&self) -> bool {
        self.rest
            .trim()
            .strip_prefix("//")
            .is_some_and(|rest| rest.ends_with(';') && tokens(rest).len() == 2)
    }
}
