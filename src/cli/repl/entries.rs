//! Where one entry ends, and reading entries from a pipe.

use std::io::{BufRead, Read};

use crate::{Code, Error, Host, Result};

use super::lexer::{self, TokenKind};

/// More of an entry than this is not read: it is already beyond the limit on source text.
const MAX_READ: usize = (1 << 20) + 1;

/// Follows an entry as lines are added to it, and reads each of them once.
#[derive(Default)]
pub struct EntryScanner {
    read: usize,
    open_brackets: isize,
}

impl EntryScanner {
    /// Whether `entry`, which ends with a line break, needs another line.
    pub fn is_unfinished(&mut self, entry: &str, host: &Host) -> bool {
        if entry.trim_start().starts_with(':') {
            return false;
        }
        for token in lexer::tokens(&entry[self.read..]) {
            if token.is_open {
                return true;
            }
            self.open_brackets += isize::from(token.kind == TokenKind::Opening)
                - isize::from(token.kind == TokenKind::Closing);
            self.read += token.text.len();
        }
        // A mistake inside a block waits for the block's end, or the rest would run as entries.
        self.open_brackets > 0
            || (self.open_brackets == 0
                && host.compile(entry).is_err_and(|error| is_at_end(&error)))
    }
}

/// Whether the parser found nothing wrong but the end of the text.
fn is_at_end(error: &Error) -> bool {
    error.location().is_some_and(|at| {
        let lines = at.source.text().lines().skip(at.line.saturating_sub(1));
        let rest = String::from_iter(
            lines
                .flat_map(|line| line.chars().chain(['\n']))
                .skip(at.column.saturating_sub(1)),
        );
        lexer::last_of_substance(&rest).is_none()
    })
}

pub struct Piped<R> {
    input: R,
    has_ended: bool,
}

impl<R: BufRead> Piped<R> {
    pub fn new(input: R) -> Self {
        Self {
            input,
            has_ended: false,
        }
    }

    /// The next entry. One that the input's end cuts short is given too, so that it gets its error.
    pub fn read(&mut self, host: &Host) -> Result<Option<String>> {
        let mut entry = String::new();
        let mut progress = EntryScanner::default();
        while !self.has_ended {
            let mut bytes = Vec::new();
            self.input
                .by_ref()
                .take((MAX_READ - entry.len()) as u64)
                .read_until(b'\n', &mut bytes)?;
            let (line, is_malformed) = encoding_rs::UTF_8.decode_with_bom_removal(&bytes);
            entry += &line.replace("\r\n", "\n");
            self.has_ended = !bytes.ends_with(b"\n") || entry.len() >= MAX_READ;
            if is_malformed && entry.len() < MAX_READ {
                return Err(Error::new(Code::BadFile, "the input is not UTF-8 text")
                    .with_hint("save it as UTF-8"));
            } else if self.has_ended
                && lexer::tokens(&entry)
                    .any(|token| token.is_open && token.kind == TokenKind::Comment)
            {
                // Rhai allows this, and it would silently swallow the rest of the session.
                return Err(Error::new(Code::Syntax, "the input ends inside a comment")
                    .with_hint("close it with `*/`"));
            } else if is_blank(&entry) {
                entry = Default::default();
                progress = Default::default();
            } else if self.has_ended || !progress.is_unfinished(&entry, host) {
                return Ok(Some(entry));
            }
        }
        Ok(None)
    }
}

fn is_blank(entry: &str) -> bool {
    entry.trim_start().is_empty()
}
