//! Reading YAML.

use std::cell::Cell;
use std::fmt::Display;

use foldhash::HashMap;
use saphyr_parser::{Event, Marker, Parser, ScalarStyle, ScanError, Span, Tag};

use super::scalars::{resolve, resolve_as};
use crate::error::{Code, Error, Result};
use crate::formats::lines::{Place, split_bom};
use crate::limits::{Meter, Watchdog};
use crate::memory::Charge;
use crate::value::{Array, MAX_VALUE_DEPTH, Map, Shape, Text, VALUE_BYTES, Value};

/// What the parser may hold for each punctuation mark that it has read ahead.
const MARK_BYTES: usize = 256;
/// What is kept for each anchor, here and in the parser.
const ANCHOR_BYTES: usize = 160;

/// The value of a text that holds at most one document.
pub fn parse_yaml(text: &str, meter: &mut Meter) -> Result<Value> {
    let mut only = None;
    read(text, meter, |document, start| {
        if only.replace(document).is_some() {
            return Err(malformed("a second document starts", start)
                .with_hint("`parse_yaml(text, #{all: true})` gives an array of all of them"));
        }
        Ok(())
    })?;
    Ok(only.unwrap_or_default())
}

/// An array of the documents in `text`.
pub fn parse_yaml_stream(text: &str, meter: &mut Meter) -> Result<Value> {
    let mut documents = Array::new();
    read(text, meter, |document, _| {
        documents.push(document);
        Ok(())
    })?;
    Ok(documents.into())
}

/// Gives `take` each document that is not empty, and where it starts.
fn read(
    text: &str,
    meter: &mut Meter,
    mut take: impl FnMut(Value, Marker) -> Result<()>,
) -> Result<()> {
    let mut builder = Composer::default();
    let mut start = Marker::default();
    for_each_event(text, meter, |event, span, meter| {
        if let Event::DocumentStart(_) = event {
            start = span.start;
        } else if let Some(document) = builder.take(event, span.start, meter)? {
            meter.admit(&document)?;
            take(document, start)?;
        }
        Ok(())
    })
}

/// Parses `text` under the limits.
pub fn for_each_event(
    text: &str,
    meter: &mut Meter,
    mut take: impl FnMut(&Event, Span, &mut Meter) -> Result<()>,
) -> Result<()> {
    let (_, text) = split_bom(text);
    meter.reserve(text.len())?;
    // The parser would take it for the end of the text.
    if let Some(at) = text.find('\0') {
        return Err(Place::of(text, at)
            .malformed(Code::Runtime, "YAML", "there is a NUL character")
            .with_hint("save the file as UTF-8"));
    }
    let lookahead = Lookahead {
        marks: Cell::new(0),
        limit: Cell::new(None),
        watchdog: meter.watchdog(),
    };
    for event in Parser::new_from_iter(text.chars().take_while(|&c| lookahead.allows(c))) {
        lookahead.reset()?;
        let (event, span) = event.map_err(|error| scan_error(&error, text))?;
        meter.grow(4 * VALUE_BYTES)?;
        take(&event, span, meter)?;
    }
    Ok(())
}

/// Keeps the parser under the limits while it gives no event. It reads all of a collection in
/// brackets before the first one, since that might turn out to be a key.
struct Lookahead {
    marks: Cell<usize>,
    limit: Cell<Option<Error>>,
    watchdog: Watchdog,
}

impl Lookahead {
    fn allows(&self, c: char) -> bool {
        if !c.is_ascii_punctuation() {
            return true;
        }
        let marks = self.marks.get() + 1;
        self.marks.set(marks);
        if marks.is_multiple_of(1024)
            && let Err(error) = self.watchdog.require(marks * MARK_BYTES)
        {
            self.limit.set(Some(error));
            return false;
        }
        true
    }

    /// Starts counting again after an event, unless the text was cut short.
    fn reset(&self) -> Result<()> {
        self.marks.set(0);
        match self.limit.take() {
            Some(error) => Err(error),
            None => Ok(()),
        }
    }
}

/// Makes values of events.
#[derive(Default)]
pub struct Composer {
    /// The value of the node that was completed last.
    pub last: Value,
    open: Vec<Collection>,
    anchors: HashMap<usize, (Value, Charge)>,
    /// What the aliases so far would take if they were written out.
    aliased_bytes: usize,
}

struct Collection {
    contents: Contents,
    anchor: usize,
    start: Marker,
}

enum Contents {
    Sequence(Array),
    Mapping(OpenMapping),
}

#[derive(Default)]
struct OpenMapping {
    entries: Map,
    /// The key that waits for its value.
    key: Option<PendingKey>,
    /// The mappings that `<<` names. Earlier ones win.
    merged: Vec<Map>,
}

enum PendingKey {
    Name(Text),
    Merge,
}

impl Composer {
    /// Takes the event at `at`, and gives the document if that completes it.
    pub fn take(&mut self, event: &Event, at: Marker, meter: &mut Meter) -> Result<Option<Value>> {
        match *event {
            Event::SequenceStart(anchor, ref tag) => {
                self.start(Contents::Sequence(Array::new()), anchor, tag.as_deref(), at)
            }
            Event::MappingStart(anchor, ref tag) => {
                let contents = Contents::Mapping(OpenMapping::default());
                self.start(contents, anchor, tag.as_deref(), at)
            }
            Event::SequenceEnd | Event::MappingEnd => self.end(meter),
            Event::Scalar(ref text, ScalarStyle::Plain, _, None)
                if text.is_empty() && self.open.is_empty() =>
            {
                Ok(None)
            }
            Event::Scalar(ref text, style, anchor, ref tag) => {
                meter.reserve(text.len())?;
                let tag = standard_tag(tag.as_deref(), at)?;
                let is_plain = style == ScalarStyle::Plain && tag.is_none();
                if let Some(mapping) = self.mapping_without_key() {
                    if is_plain && text == "<<" {
                        mapping.key = Some(PendingKey::Merge);
                        return Ok(None);
                    }
                    // Keys are text, so `3.10` and `200` stay as they are spelled.
                    return self.add(text.as_ref().into(), anchor, at);
                }
                let value = match tag {
                    Some(tag) => resolve_as(tag, text),
                    None if is_plain => resolve(text),
                    None => Ok(text.as_ref().into()),
                };
                let value = value.map_err(|cause| {
                    malformed(cause, at).with_hint("if it is text, put it in quotes, without a tag")
                })?;
                self.add(value, anchor, at)
            }
            Event::Alias(anchor) => {
                let Some((value, _)) = self.anchors.get(&anchor) else {
                    return Err(malformed("an alias stands inside its own anchor", at)
                        .with_hint("a value cannot hold itself: remove the alias"));
                };
                self.aliased_bytes += Shape::require(value)?.bytes();
                meter.admit_bytes(self.aliased_bytes)?;
                self.add(value.clone(), 0, at)
            }
            _ => Ok(None),
        }
    }

    fn start(
        &mut self,
        contents: Contents,
        anchor: usize,
        tag: Option<&Tag>,
        start: Marker,
    ) -> Result<Option<Value>> {
        standard_tag(tag, start)?;
        if self.open.len() >= MAX_VALUE_DEPTH as usize {
            return Err(Error::too_deep());
        }
        self.open.push(Collection {
            contents,
            anchor,
            start,
        });
        Ok(None)
    }

    fn end(&mut self, meter: &mut Meter) -> Result<Option<Value>> {
        let Some(collection) = self.open.pop() else {
            return Ok(None);
        };
        let value = match collection.contents {
            Contents::Sequence(items) => items.into(),
            Contents::Mapping(mapping) => mapping.finish(meter)?.into(),
        };
        self.add(value, collection.anchor, collection.start)
    }

    fn mapping_without_key(&mut self) -> Option<&mut OpenMapping> {
        match &mut self.open.last_mut()?.contents {
            Contents::Mapping(mapping) if mapping.key.is_none() => Some(mapping),
            _ => None,
        }
    }

    /// Adds a node to the open collection, or else gives it as the document.
    fn add(&mut self, value: Value, anchor: usize, at: Marker) -> Result<Option<Value>> {
        self.last = value.clone();
        if anchor != 0 {
            let charge = Charge::new(ANCHOR_BYTES);
            self.anchors.insert(anchor, (value.clone(), charge));
        }
        match self.open.last_mut().map(|open| &mut open.contents) {
            Some(Contents::Sequence(items)) => items.push(value),
            Some(Contents::Mapping(mapping)) => mapping.add(value, at)?,
            None => return Ok(Some(value)),
        }
        Ok(None)
    }
}

impl OpenMapping {
    fn add(&mut self, node: Value, at: Marker) -> Result<()> {
        match self.key.take() {
            None => self.key = Some(PendingKey::Name(self.new_key(node, at)?)),
            Some(PendingKey::Name(key)) => self.entries.insert(key, node),
            Some(PendingKey::Merge) => match &node {
                Value::Array(sources) => {
                    for source in sources.iter() {
                        self.merge(source, at)?;
                    }
                }
                source => self.merge(source, at)?,
            },
        }
        Ok(())
    }

    fn new_key(&self, node: Value, at: Marker) -> Result<Text> {
        let key = match &node {
            Value::Text(text) => text.clone(),
            Value::Int(_) | Value::Float(_) | Value::Bool(_) => node.preview(100).into(),
            _ => {
                return Err(malformed("a key is not text", at)
                    .with_hint("put it in quotes, as also a template such as \"{{ name }}\""));
            }
        };
        if self.entries.get(&key).is_some() {
            let cause = format!("duplicate key {}", Value::from(key).preview(100));
            return Err(malformed(cause, at).with_hint("keep one of the two"));
        }
        Ok(key)
    }

    fn merge(&mut self, source: &Value, at: Marker) -> Result<()> {
        let Value::Map(source) = source else {
            return Err(malformed("`<<` merges only mappings", at)
                .with_hint("if it is meant as a key, put it in quotes"));
        };
        self.merged.push(source.clone());
        Ok(())
    }

    fn finish(mut self, meter: &mut Meter) -> Result<Map> {
        for (key, value) in self.merged.iter().flat_map(Map::iter) {
            meter.grow(4 * VALUE_BYTES)?;
            if self.entries.get(key).is_none() {
                self.entries.insert(key.clone(), value.clone());
            }
        }
        Ok(self.entries)
    }
}

/// The name of a standard tag. Any other has a meaning that would be lost.
fn standard_tag(tag: Option<&Tag>, at: Marker) -> Result<Option<&str>> {
    let Some(tag) = tag else {
        return Ok(None);
    };
    if tag.is_yaml_core_schema() {
        return Ok(Some(&tag.suffix));
    }
    match (tag.handle.as_str(), tag.suffix.as_str()) {
        ("", "!") => Ok(Some("str")),
        ("", name) if let Some(name) = name.strip_prefix("tag:yaml.org,2002:") => Ok(Some(name)),
        (handle, name) => Err(malformed(format!("unknown tag {handle:.60}{name:.60}"), at)
            .with_hint("remove the tag, or put it in quotes with its value")),
    }
}

fn scan_error(error: &ScanError, text: &str) -> Error {
    if error.info().contains("recursion limit") {
        return Error::too_deep();
    }
    let at = *error.marker();
    let line = text.lines().nth(at.line().saturating_sub(1));
    let hint = if line.is_some_and(|line| line.trim_start_matches(' ').starts_with('\t')) {
        "indent with spaces, since YAML allows no tabs there"
    } else {
        "check the indentation, and put quotes around text that holds `: ` or starts with a symbol"
    };
    malformed(error.info(), at).with_hint(hint)
}

fn malformed(cause: impl Display, at: Marker) -> Error {
    let place = Place {
        line: at.line(),
        column: at.col() + 1,
    };
    place.malformed(Code::Runtime, "YAML", cause)
}
