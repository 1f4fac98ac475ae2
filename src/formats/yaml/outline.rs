//! Where each node of a YAML document stands in its text.
//!
//! The parser's spans leave out dashes, colons, anchors and the headers of blocks. So they give only
//! the ends of scalars, and the rest is found from there.

use std::ops::Range;

use saphyr_parser::{Event, Marker, ScalarStyle, Span, Tag};

use super::read::{Composer, for_each_event};
use crate::error::Result;
use crate::formats::brackets::skip_gap;
use crate::formats::lines::{indentation, line_start, next_line};
use crate::limits::Meter;
use crate::memory::Charge;
use crate::value::{Text, Value};

pub struct Outline {
    pub root: Option<YamlNode>,
    /// The anchors and aliases, in the order in which their nodes end.
    pub links: Vec<Anchor>,
}

pub struct YamlNode {
    pub kind: YamlKind,
    pub value: Value,
    /// Without its anchor and tag. A block includes the end of its last line.
    pub span: Range<usize>,
    /// The number of its anchor, or 0.
    pub anchor: usize,
    pub has_tag: bool,
    /// The links inside it.
    pub links: Range<usize>,
    pub entries: Vec<YamlEntry>,
    /// Whether it is or holds a `|` or a `>` scalar.
    pub has_block_scalar: bool,
    _charge: Charge,
}

#[derive(Clone, Copy, PartialEq)]
pub enum YamlKind {
    Scalar(ScalarStyle),
    Alias(usize),
    Block,
    Flow,
    /// A pair between brackets that has no braces of its own, as in `[a: 1]`.
    Pair,
}

/// An item of a sequence, or a key and its value.
pub struct YamlEntry {
    pub key: YamlKey,
    /// From the dash or the key. In a block it includes the end of the last line, and the comments
    /// indented under it.
    pub span: Range<usize>,
    /// Where the dash or the colon ends. A key may lack its colon, and an item its dash.
    pub mark: Option<usize>,
    pub node: YamlNode,
}

#[derive(Clone, PartialEq)]
pub enum YamlKey {
    None,
    Merge,
    Name(Text),
}

/// The number of an anchor, and its value.
pub enum Anchor {
    Anchor(usize, Value),
    Alias(usize, Value),
}

impl Outline {
    /// The outline of `text`, which holds at most one document, and whose last line has an end.
    pub fn of(text: &str, meter: &mut Meter) -> Result<Self> {
        let mut tracer = Tracer {
            text,
            at: 0,
            chars: 0,
            bytes: 0,
            open: Vec::new(),
            outline: Self {
                root: None,
                links: Vec::new(),
            },
        };
        let mut builder = Composer::default();
        for_each_event(text, meter, |event, span, meter| {
            meter.grow(NODE_BYTES)?;
            let is_complete = builder.take(event, span.start, meter)?.is_some();
            let is_empty_document = tracer.open.is_empty() && matches!(event, Event::Scalar(..));
            if is_complete || !is_empty_document {
                tracer.take(event, span, &builder.last);
            }
            Ok(())
        })?;
        Ok(tracer.outline)
    }
}

/// What a node takes, in a vector that has doubled.
const NODE_BYTES: usize = 2 * size_of::<YamlEntry>();

struct Tracer<'a> {
    text: &'a str,
    /// How far the text has been accounted for.
    at: usize,
    /// A place in characters, as the parser counts, and the same in bytes.
    chars: usize,
    bytes: usize,
    open: Vec<OpenCollection>,
    outline: Outline,
}

/// A collection whose end has not come.
struct OpenCollection {
    node: YamlNode,
    is_mapping: bool,
    /// The entry at hand.
    start: usize,
    mark: Option<usize>,
    key: Option<YamlKey>,
}

impl Tracer<'_> {
    fn take(&mut self, event: &Event, span: Span, value: &Value) {
        match event {
            Event::DocumentStart(true) => self.at = self.byte_of(span.end),
            Event::DocumentStart(false) => self.at = self.byte_of(span.start),
            Event::Scalar(text, style, anchor, tag) => {
                let mut node = self.begin(YamlKind::Scalar(*style), *anchor, tag.as_deref());
                let is_plain = *style == ScalarStyle::Plain;
                node.span = if is_plain && text.is_empty() {
                    let end = self.skip_properties_in_line();
                    end..end
                } else {
                    self.scalar_span(*style, text, span)
                };
                let is_merge = is_plain && tag.is_none() && text == "<<";
                self.finish(node, value, is_merge.then_some(YamlKey::Merge));
            }
            Event::Alias(anchor) => {
                let mut node = self.begin(YamlKind::Alias(*anchor), 0, None);
                let start = self.skip_properties();
                node.span = start..self.byte_of(span.end).max(start);
                self.outline
                    .links
                    .push(Anchor::Alias(*anchor, value.clone()));
                self.finish(node, value, None);
            }
            Event::SequenceStart(anchor, tag) | Event::MappingStart(anchor, tag) => {
                let node = self.begin(YamlKind::Block, *anchor, tag.as_deref());
                self.start_collection(node, event);
            }
            Event::SequenceEnd | Event::MappingEnd => {
                let Some(OpenCollection { mut node, .. }) = self.open.pop() else {
                    return;
                };
                if node.kind == YamlKind::Flow {
                    self.at = skip_gap(self.text, self.at);
                    self.skip_mark(&[']', '}']);
                }
                node.span.end = self.at;
                self.finish(node, value, None);
            }
            _ => {}
        }
    }

    /// Starts a node, and the entry that it opens, if any.
    fn begin(&mut self, kind: YamlKind, anchor: usize, tag: Option<&Tag>) -> YamlNode {
        if let Some(mut parent) = self.open.pop() {
            if parent.key.is_none() {
                self.at = skip_gap(self.text, self.at);
                parent.start = self.at;
                parent.mark = None;
                if parent.is_mapping {
                    let rest = &self.text[self.at..];
                    let is_explicit = rest.strip_prefix('?').is_some_and(starts_with_space);
                    self.at += usize::from(is_explicit);
                } else if parent.node.kind == YamlKind::Block {
                    parent.mark = self.skip_mark(&['-']);
                }
            }
            self.open.push(parent);
        }
        let links = self.outline.links.len();
        YamlNode {
            kind,
            value: Value::Unit,
            span: self.at..self.at,
            anchor,
            has_tag: tag.is_some(),
            links: links..links,
            entries: Vec::new(),
            has_block_scalar: matches!(
                kind,
                YamlKind::Scalar(ScalarStyle::Literal | ScalarStyle::Folded)
            ),
            _charge: Charge::new(NODE_BYTES),
        }
    }

    fn start_collection(&mut self, mut node: YamlNode, event: &Event) {
        let is_mapping = matches!(event, Event::MappingStart(..));
        let is_in_flow = self
            .open
            .last()
            .is_some_and(|parent| parent.node.kind != YamlKind::Block);
        let content = self.skip_properties();
        if self.text[content..].starts_with(if is_mapping { '{' } else { '[' }) {
            node.kind = YamlKind::Flow;
            node.span.start = content;
            self.at = content + 1;
        } else if is_in_flow {
            node.kind = YamlKind::Pair;
        } else {
            // An anchor on the line of the first key is that key's.
            let line = self.at + line_start(&self.text[self.at..], content - self.at);
            let first_key = skip_gap(self.text, line);
            node.span.start = if is_mapping { first_key } else { content };
            self.at = node.span.start;
        }
        self.open.push(OpenCollection {
            node,
            is_mapping,
            start: self.at,
            mark: None,
            key: None,
        });
    }

    /// Adds a node to the open collection. As a key it is its text, unless `as_key` says otherwise.
    fn finish(&mut self, mut node: YamlNode, value: &Value, as_key: Option<YamlKey>) {
        self.at = node.span.end;
        node.value = value.clone();
        node.links.end = self.outline.links.len();
        if node.anchor != 0 {
            self.outline
                .links
                .push(Anchor::Anchor(node.anchor, value.clone()));
        }
        let Some(mut parent) = self.open.pop() else {
            self.outline.root = Some(node);
            return;
        };
        if parent.is_mapping && parent.key.is_none() {
            let name = value.as_text().cloned();
            let name = name.unwrap_or_else(|| value.preview(100).into());
            parent.key = Some(as_key.unwrap_or(YamlKey::Name(name)));
            self.at = skip_gap(self.text, self.at);
            parent.mark = self.skip_mark(&[':']);
            self.at = parent.mark.unwrap_or(node.span.end);
        } else {
            if parent.node.kind == YamlKind::Block {
                self.skip_rest_of_entry(column_of(self.text, parent.start));
            }
            parent.node.has_block_scalar |= node.has_block_scalar;
            parent.node.entries.push(YamlEntry {
                key: parent.key.take().unwrap_or(YamlKey::None),
                span: parent.start..self.at,
                mark: parent.mark,
                node,
            });
        }
        self.open.push(parent);
    }

    /// Passes the rest of the line, and the comments right below it that are indented beyond `column`.
    fn skip_rest_of_entry(&mut self, column: usize) {
        self.at = end_of_line(self.text, self.at);
        let is_inside = |rest: &str| {
            let margin = indentation(rest).len();
            margin > column && rest[margin..].starts_with('#')
        };
        while is_inside(&self.text[self.at..]) {
            self.at = next_line(self.text, self.at);
        }
    }

    fn scalar_span(&mut self, style: ScalarStyle, value: &str, span: Span) -> Range<usize> {
        let text = self.text;
        let start = self.skip_properties();
        let end = self.byte_of(span.end).max(start);
        let end = match style {
            ScalarStyle::Plain => end,
            ScalarStyle::SingleQuoted | ScalarStyle::DoubleQuoted => {
                start + quoted_len(&text[start..])
            }
            // Blank lines at the end are the block's only if it keeps them.
            _ if value.ends_with("\n\n") || value == "\n" => line_start(text, end).max(start),
            _ => {
                let content = text[start..end].trim_end_matches([' ', '\r', '\n']);
                next_line(text, start + content.len())
            }
        };
        start..end
    }

    /// Passes one of `marks`, if it comes next, and gives where it ends.
    fn skip_mark(&mut self, marks: &[char]) -> Option<usize> {
        self.text[self.at..].starts_with(marks).then(|| {
            self.at += 1;
            self.at
        })
    }

    /// Where the content of the next node starts, after its anchor and its tag.
    fn skip_properties(&self) -> usize {
        let mut at = skip_gap(self.text, self.at);
        while let Some(len) = property_len(&self.text[at..]) {
            at = skip_gap(self.text, at + len);
        }
        at
    }

    /// Where the anchor and the tag of an empty node end.
    fn skip_properties_in_line(&self) -> usize {
        let mut end = self.at;
        loop {
            let rest = self.text[end..].trim_start_matches([' ', '\t']);
            match property_len(rest) {
                Some(len) => end = self.text.len() - rest.len() + len,
                None => return end,
            }
        }
    }

    /// The byte at a marker. They come nearly in order, so this walks from the last one.
    fn byte_of(&mut self, marker: Marker) -> usize {
        while self.chars < marker.index() && self.bytes < self.text.len() {
            self.bytes = self.text.ceil_char_boundary(self.bytes + 1);
            self.chars += 1;
        }
        while self.chars > marker.index() {
            self.bytes = self.text.floor_char_boundary(self.bytes - 1);
            self.chars -= 1;
        }
        self.bytes
    }
}

pub fn column_of(text: &str, at: usize) -> usize {
    at - line_start(text, at)
}

/// Where the line ends in which a node ends at `at`.
pub fn end_of_line(text: &str, at: usize) -> usize {
    if text[..at].ends_with('\n') {
        at
    } else {
        next_line(text, at)
    }
}

fn starts_with_space(text: &str) -> bool {
    text.starts_with([' ', '\t', '\r', '\n'])
}

/// The length of the anchor or the tag with which `text` starts.
fn property_len(text: &str) -> Option<usize> {
    match text.as_bytes() {
        [b'!', b'<', ..] => Some(text.find('>')? + 1),
        [b'&' | b'!', ..] => text.find([' ', '\t', '\r', '\n', ',', ']', '}']),
        _ => None,
    }
}

/// The length of the quoted scalar with which `text` starts.
fn quoted_len(text: &str) -> usize {
    let bytes = text.as_bytes();
    let mut at = 1;
    while at < bytes.len() {
        match (bytes[0], &bytes[at..]) {
            (b'"', [b'\\', ..]) | (b'\'', [b'\'', b'\'', ..]) => at += 2,
            (quote @ (b'"' | b'\''), [byte, ..]) if *byte == quote => return at + 1,
            _ => at += 1,
        }
    }
    bytes.len()
}
