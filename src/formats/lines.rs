//! Lines, indentation and places in the text of a document.

use std::fmt::Display;

use crate::error::{Code, Error, Result};
use crate::limits::Meter;
use crate::value::Text;

/// The byte order mark, if there is one, and the rest of `text`.
pub fn split_bom(text: &str) -> (&str, &str) {
    let rest = text.trim_start_matches('\u{feff}');
    text.split_at(text.len() - rest.len())
}

/// How the first line of `text` ends.
pub fn newline_of(text: &str) -> &'static str {
    match text.split_once('\n') {
        Some((line, _)) if line.ends_with('\r') => "\r\n",
        _ => "\n",
    }
}

/// Where the line that holds the byte `at` starts.
pub fn line_start(text: &str, at: usize) -> usize {
    memchr::memrchr(b'\n', &text.as_bytes()[..at]).map_or(0, |newline| newline + 1)
}

/// Where the line after the one that holds the byte `at` starts.
pub fn next_line(text: &str, at: usize) -> usize {
    memchr::memchr(b'\n', &text.as_bytes()[at..]).map_or(text.len(), |newline| at + newline + 1)
}

/// The spaces and tabs with which `line` starts.
pub fn indentation(line: &str) -> &str {
    &line[..line.len() - line.trim_start_matches([' ', '\t']).len()]
}

/// A document as whole lines, and what it takes to give an edited one the same ends.
pub struct Frame<'a> {
    bom: &'a str,
    /// The text without a byte order mark. Its last line has an end.
    pub lines: Text,
    pub newline: &'static str,
    pub lacks_last_newline: bool,
}

impl<'a> Frame<'a> {
    pub fn of(document: &'a str, meter: &mut Meter) -> Result<Self> {
        meter.reserve(document.len())?;
        let (bom, text) = split_bom(document);
        let newline = newline_of(text);
        let lacks_last_newline = !text.is_empty() && !text.ends_with('\n');
        let end = if lacks_last_newline { newline } else { "" };
        Ok(Self {
            bom,
            lines: [text, end].concat().into(),
            newline,
            lacks_last_newline,
        })
    }

    pub fn restore(&self, mut lines: String) -> String {
        if self.lacks_last_newline && lines.ends_with('\n') {
            lines.pop();
            lines.truncate(lines.trim_end_matches('\r').len());
        }
        lines.insert_str(0, self.bom);
        lines
    }
}

/// Says of an error in a document that it is the one that the value should be written like.
pub fn about_like(error: Error) -> Error {
    if error.code() == Code::BadArgument {
        error.about("`like`")
    } else {
        error
    }
}

/// A line and a column in characters, both from 1.
#[derive(Clone, Copy)]
pub struct Place {
    pub line: usize,
    pub column: usize,
}

impl Place {
    /// The place of the byte `at`.
    pub fn of(text: &str, at: usize) -> Self {
        let before = &text[..text.floor_char_boundary(at)];
        let line = &before[line_start(before, before.len())..];
        Self {
            line: memchr::memchr_iter(b'\n', before.as_bytes()).count() + 1,
            column: line.chars().count() + 1,
        }
    }

    /// The error for text that is not well formed here.
    pub fn malformed(self, code: Code, format: &str, cause: impl Display) -> Error {
        let Self { line, column } = self;
        let message = format!("bad {format}: {cause} at line {line} column {column}");
        Error::new(code, message)
    }
}
