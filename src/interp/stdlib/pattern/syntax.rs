//! Parsing a pattern, and what its tree tells about the cost of a search.

use regex_syntax::ast::{self, Ast, ClassSetItem};
use regex_syntax::hir::{self, Class, Hir, HirKind, Look};

use super::{Subject, too_large};
use crate::error::{Error, Result};
use crate::limits::Meter;
use crate::value::{Text, Value};

const MAX_SOURCE_BYTES: usize = 64 << 10;
const MAX_GROUPS: usize = 250;
/// A Unicode class such as `\w` becomes kilobytes of ranges.
const MAX_UNICODE_CLASSES: usize = 1000;
/// Ignoring the case of a class visits each of its characters, which cannot be interrupted.
const MAX_FOLDED_CLASSES: usize = 32;
/// A range of more characters counts as a Unicode class.
const WIDE_RANGE: u32 = 256;

pub fn parse(source: &Text, subject: Subject, meter: &mut Meter) -> Result<Hir> {
    if source.len() > MAX_SOURCE_BYTES {
        return Err(too_large());
    }
    // Each byte may become a node of two trees.
    meter.reserve_each(source.len(), 256)?;
    let tree = ast::parse::Parser::new()
        .parse(source)
        .map_err(|error| malformed(source, error.kind(), error.span(), fix_for(error.kind())))?;
    let census = ast::visit(&tree, Census::default())?;
    meter.reserve_each(census.unicode_classes, 16 << 10)?;
    if census.ignores_case {
        meter.burn(census.folded_classes << 16)?;
    }
    let hir = hir::translate::Translator::new()
        .translate(source, &tree)
        .map_err(|error| malformed(source, error.kind(), error.span(), ESCAPE))?;
    if hir.properties().explicit_captures_len() > MAX_GROUPS {
        let message = format!("the pattern has more than {MAX_GROUPS} groups");
        return Err(Error::bad_argument(message).with_hint("`(?:...)` groups without capturing"));
    }
    adapt(hir, subject)
}

const ESCAPE: &str = "put `\\` before a symbol that stands for itself, or use `re::escape(text)`";

fn fix_for(kind: &ast::ErrorKind) -> &'static str {
    match kind {
        ast::ErrorKind::UnsupportedLookAround => {
            "match the surroundings too, and take the part that you want from a group"
        }
        ast::ErrorKind::UnsupportedBackreference => {
            "match both parts as groups, and compare them in the script"
        }
        ast::ErrorKind::EscapeUnrecognized => {
            "drop the `\\` before a letter that stands for itself; the end of the text is `\\z`"
        }
        _ => ESCAPE,
    }
}

fn malformed(source: &Text, why: &impl std::fmt::Display, at: &ast::Span, fix: &str) -> Error {
    let position = source[..at.start.offset].chars().count();
    let source = Value::from(source.clone()).preview(200);
    Error::bad_argument(format!(
        "the pattern {source} is malformed at position {position}: {why}"
    ))
    .with_hint(fix)
}

/// Counts what is costly to translate, and refuses too much of it.
#[derive(Default)]
struct Census {
    unicode_classes: usize,
    /// Those that are folded if case is ignored. `\w`, `\d` and `\s` outside brackets are not.
    folded_classes: usize,
    ignores_case: bool,
}

impl Census {
    fn note_flags(&mut self, flags: &ast::Flags) {
        self.ignores_case |= flags.flag_state(ast::Flag::CaseInsensitive) == Some(true);
    }

    fn note_folded_class(&mut self) {
        self.unicode_classes += 1;
        self.folded_classes += 1;
    }
}

impl ast::Visitor for Census {
    type Output = Self;
    type Err = Error;

    fn finish(self) -> Result<Self> {
        let folds_too_much = self.ignores_case && self.folded_classes > MAX_FOLDED_CLASSES;
        if folds_too_much || self.unicode_classes > MAX_UNICODE_CLASSES {
            return Err(too_large());
        }
        Ok(self)
    }

    fn visit_pre(&mut self, node: &Ast) -> Result<()> {
        match node {
            Ast::ClassPerl(_) => self.unicode_classes += 1,
            Ast::ClassUnicode(_) => self.note_folded_class(),
            Ast::Flags(set) => self.note_flags(&set.flags),
            Ast::Group(group) if let Some(flags) = group.flags() => self.note_flags(flags),
            _ => {}
        }
        Ok(())
    }

    fn visit_class_set_item_pre(&mut self, item: &ClassSetItem) -> Result<()> {
        let is_wide = match item {
            ClassSetItem::Perl(_) | ClassSetItem::Unicode(_) => true,
            ClassSetItem::Range(range) => {
                u32::from(range.end.c).abs_diff(range.start.c.into()) > WIDE_RANGE
            }
            ClassSetItem::Ascii(class) => class.negated,
            ClassSetItem::Bracketed(class) => class.negated,
            _ => false,
        };
        if is_wide {
            self.note_folded_class();
        }
        Ok(())
    }
}

/// Lets a line end with CRLF, and keeps a pattern for lines within one.
fn adapt(hir: Hir, subject: Subject) -> Result<Hir> {
    let by_line = subject == Subject::Lines;
    let adapt_all = |parts: Vec<Hir>| -> Result<Vec<Hir>> {
        parts.into_iter().map(|part| adapt(part, subject)).collect()
    };
    Ok(match hir.into_kind() {
        HirKind::Empty => Hir::empty(),
        HirKind::Literal(hir::Literal(bytes)) if by_line && bytes.contains(&b'\n') => {
            return Err(Error::bad_argument(
                "the pattern has a line break, and is matched against one line at a time",
            )
            .with_hint("search a whole file with `re::find_all(pattern, fs::read(path))`"));
        }
        HirKind::Literal(hir::Literal(bytes)) => Hir::literal(bytes),
        HirKind::Class(class) if by_line => Hir::class(without_line_break(class)),
        HirKind::Class(class) => Hir::class(class),
        HirKind::Look(Look::Start) if by_line => Hir::look(Look::StartLF),
        HirKind::Look(Look::End) if by_line => Hir::look(Look::EndCRLF),
        HirKind::Look(Look::EndLF) => Hir::look(Look::EndCRLF),
        HirKind::Look(look) => Hir::look(look),
        HirKind::Repetition(repetition) => Hir::repetition(hir::Repetition {
            sub: Box::new(adapt(*repetition.sub, subject)?),
            ..repetition
        }),
        HirKind::Capture(capture) => Hir::capture(hir::Capture {
            sub: Box::new(adapt(*capture.sub, subject)?),
            ..capture
        }),
        HirKind::Concat(parts) => Hir::concat(adapt_all(parts)?),
        HirKind::Alternation(parts) => Hir::alternation(adapt_all(parts)?),
    })
}

fn without_line_break(mut class: Class) -> Class {
    match &mut class {
        Class::Unicode(class) => {
            let line_break = hir::ClassUnicodeRange::new('\n', '\n');
            class.difference(&hir::ClassUnicode::new([line_break]));
        }
        Class::Bytes(class) => {
            let line_break = hir::ClassBytesRange::new(b'\n', b'\n');
            class.difference(&hir::ClassBytes::new([line_break]));
        }
    }
    class
}

/// How many places in the pattern a search can be at, all at once.
pub fn weight(hir: &Hir) -> usize {
    let parts = hir.kind().subs().iter().map(weight);
    let inside = parts.fold(1, usize::saturating_add);
    match hir.kind() {
        HirKind::Literal(literal) => literal.0.len(),
        HirKind::Repetition(repetition) => {
            let copies = repetition.max.unwrap_or(repetition.min).max(1);
            inside.saturating_mul(copies as usize)
        }
        _ => inside,
    }
}

/// The ASCII characters that no match can hold, a bit for each. A text can be cut at any of them,
/// and searched piece by piece.
#[derive(Clone, Copy)]
pub struct Barriers(u128);

impl Barriers {
    pub fn of(hir: &Hir) -> Self {
        Self(!matched_ascii(hir))
    }

    pub fn is_empty(self) -> bool {
        self.0 == 0
    }

    pub fn contains(self, byte: u8) -> bool {
        byte.is_ascii() && self.0 >> byte & 1 == 1
    }
}

fn matched_ascii(hir: &Hir) -> u128 {
    let bits = |first: u32, last: u32| (first..=last.min(127)).fold(0, |all, bit| all | 1 << bit);
    let union = |all: u128, more: u128| all | more;
    match hir.kind() {
        HirKind::Literal(literal) => {
            let bytes = literal.0.iter().map(|&byte| u32::from(byte));
            bytes.map(|byte| bits(byte, byte)).fold(0, union)
        }
        HirKind::Class(Class::Unicode(class)) => class
            .iter()
            .map(|range| bits(range.start().into(), range.end().into()))
            .fold(0, union),
        HirKind::Class(Class::Bytes(class)) => class
            .iter()
            .map(|range| bits(range.start().into(), range.end().into()))
            .fold(0, union),
        other => other.subs().iter().map(matched_ascii).fold(0, union),
    }
}
