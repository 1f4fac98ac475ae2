//! Errors and warnings as a person reads them: the source line with a caret, the backtrace and the fix.

use std::fmt;
use std::ops::Range;

use annotate_snippets::{AnnotationKind, Group, Level, Renderer, Snippet, Title};

use crate::diagnose::Warning;
use crate::error::{Error, Location};

/// How many characters of a long line are kept after the place.
const CONTEXT: usize = 120;

impl Error {
    /// The error in full, over several lines. With `colour` it has ANSI escapes, and otherwise no
    /// control characters but line breaks.
    pub fn render(&self, colour: bool) -> String {
        let title = Level::ERROR
            .primary_title(printable(self.message()))
            .id(self.code().to_string());
        render(title, self.backtrace(), self.hint(), colour)
    }
}

impl Warning {
    /// The warning in full, in the manner of [`Error::render`].
    pub fn render(&self, colour: bool) -> String {
        let title = Level::WARNING
            .primary_title(printable(&self.message))
            .id(self.kind);
        render(
            title,
            std::slice::from_ref(&self.location),
            Some(&self.hint),
            colour,
        )
    }
}

/// The place, the message and the hint, in one line.
impl fmt::Display for Warning {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&printable(&format!(
            "{:?}: {}; {}",
            self.location, self.message, self.hint
        )))
    }
}

fn render(title: Title, places: &[Location], hint: Option<&str>, colour: bool) -> String {
    let mut group = Group::with_title(title);
    if let Some(at) = places.first().filter(|at| !at.is_exact()) {
        group = group.element(Level::NOTE.message(printable(&format!("at {at:?}"))));
    } else if let Some(at) = places.first() {
        let (line, span) = excerpt(at);
        let snippet = Snippet::source(line)
            .path(printable(at.source.name()))
            .line_start(at.line);
        group = group.element(snippet.annotation(AnnotationKind::Primary.span(span)));
    }
    if let Some(trace) = backtrace(places) {
        group = group.element(Level::NOTE.message(printable(&trace)));
    }
    if let Some(hint) = hint {
        group = group.element(Level::HELP.message(printable(hint)));
    }
    if colour {
        Renderer::styled()
    } else {
        Renderer::plain()
    }
    .render(&[group])
}

/// A script's text must not steer the terminal.
fn printable(text: &str) -> String {
    text.replace(
        |c: char| c.is_control() && c != '\n' && c != '\t',
        "\u{fffd}",
    )
}

/// The line of `at`, and the bytes of the word there.
fn excerpt(at: &Location) -> (String, Range<usize>) {
    let line = at
        .source
        .text()
        .lines()
        .nth(at.line.saturating_sub(1))
        .unwrap_or_default();
    let line = printable(&String::from_iter(line.chars().take(at.column + CONTEXT)));
    let start = line
        .char_indices()
        .nth(at.column.saturating_sub(1))
        .map_or(line.len(), |(start, _)| start);
    let word = line[start..]
        .find(|c: char| !c.is_alphanumeric() && c != '_')
        .unwrap_or(line.len() - start);
    let end = start + word.max(line[start..].chars().next().map_or(0, char::len_utf8));
    (line, start..end)
}

/// The calls that led to an error, unless it happened at the top level.
fn backtrace(places: &[Location]) -> Option<String> {
    let describe = |at: &Location| {
        let function = if at.function.is_empty() {
            "the top level"
        } else {
            &at.function
        };
        let within = at
            .within
            .as_ref()
            .map(|world| format!(", in {world}"))
            .unwrap_or_default();
        format!("in {function} at {at:?}{within}")
    };
    let mut lines = Vec::from_iter(places.iter().map(describe));
    lines.dedup();
    (places.len() > 1).then(|| lines.join("\n"))
}
