//! How a message points at a place in a file.

use std::fmt::Display;

use crate::error::{Code, Error, Remedy};
use crate::value::Quoted;

pub fn bad_line(line: usize, cause: impl Display) -> Error {
    Error::new(Code::BadFile, format!("line {line}: {cause}"))
}

/// A cell or a name as a message shows it.
pub fn quoted(text: &str) -> String {
    match text.char_indices().nth(60) {
        Some((cut, _)) => format!("{}...", Quoted(&text[..cut])),
        None => Quoted(text).to_string(),
    }
}

/// How many lines end in `text`, with LF, CRLF or CR.
pub fn line_ends(text: &str) -> usize {
    let ends_line = |&(at, byte): &(usize, u8)| {
        byte == b'\n' || (byte == b'\r' && text.as_bytes().get(at + 1) != Some(&b'\n'))
    };
    text.bytes().enumerate().filter(ends_line).count()
}

impl Error {
    /// Adds a hint that names the option which settles it.
    pub(super) fn with_option_hint(self, hint: impl Into<String>) -> Self {
        self.with_hint(hint)
            .with_remedy(Remedy::SetDataOption(None))
    }
}
