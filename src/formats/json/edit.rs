//! Writing a value into the JSON that it came from, so that only what was edited changes.

use std::ops::Range;

use super::layout::{JsonLayout, string_len, value_len};
use super::parse_json;
use super::write::{compact, write_string};
use crate::error::{Code, Error, Result};
use crate::formats::align::{align, is_unchanged};
use crate::formats::brackets::{Brackets, ITEM_BYTES, MAX_MODEL_BYTES, margin_at, skip_gap};
use crate::formats::lines::{about_like, indentation, line_start, split_bom};
use crate::formats::output::MeteredText;
use crate::limits::{Meter, with_stack};
use crate::memory::Charge;
use crate::value::{Array, Map, Text, Value};

pub fn edit(value: &Value, like: &str, meter: &mut Meter) -> Result<String> {
    let old = parse_json(like, Code::BadArgument, meter).map_err(about_like)?;
    let (bom, text) = split_bom(like);
    let start = text.len() - text.trim_start().len();
    let end = text.trim_end().len();
    let editor = JsonEditor {
        text,
        layout: JsonLayout::of(text),
    };
    let root = JsonNode {
        span: start..end,
        margin: indentation(&text[line_start(text, start)..]),
    };
    let mut out = MeteredText::new(meter);
    out.push_all(&[bom, &text[..start]])?;
    editor.write(&root, &old, value, editor.layout, &mut out)?;
    out.push(&text[end..])?;
    out.finish()
}

struct JsonEditor<'a> {
    text: &'a str,
    layout: JsonLayout<'a>,
}

/// A value in the old text.
struct JsonNode<'a> {
    span: Range<usize>,
    /// The margin of the line on which it starts.
    margin: &'a str,
}

/// An array or an object in the old text, which is not empty.
struct List<'a> {
    /// Each item, with its key if it has one.
    spans: Vec<Range<usize>>,
    values: Vec<JsonNode<'a>>,
    brackets: Brackets<'a>,
    /// The layout and the margin of what is added to it.
    layout: JsonLayout<'a>,
    margin: &'a str,
}

impl<'a> JsonEditor<'a> {
    /// Writes `new` in the place of `old`. What is wholly new gets `layout`.
    fn write(
        &self,
        node: &JsonNode<'a>,
        old: &Value,
        new: &Value,
        layout: JsonLayout,
        out: &mut MeteredText,
    ) -> Result<()> {
        if is_unchanged(old, new, out.meter)? {
            return out.push(&self.text[node.span.clone()]);
        }
        with_stack(|| match (old, new) {
            (Value::Array(old), Value::Array(new)) if !old.is_empty() => {
                let list = self.list(node, old.len(), out.meter)?;
                self.write_array(&list, old, new, out)
            }
            (Value::Map(old), Value::Map(new)) if !old.is_empty() => {
                let list = self.list(node, old.len(), out.meter)?;
                self.write_object(&list, old, new, out)
            }
            _ => write_new(new, layout, node.margin, out),
        })
    }

    fn list(&self, node: &JsonNode<'a>, len: usize, meter: &mut Meter) -> Result<List<'a>> {
        meter.reserve_each(len, ITEM_BYTES)?;
        meter.burn_bytes(node.span.len())?;
        let text = self.text;
        let mut spans = Vec::with_capacity(len);
        let mut values = Vec::with_capacity(len);
        let mut margin = node.margin;
        let mut end = node.span.start + 1;
        for _ in 0..len {
            let start = skip_gap(text, end);
            margin = margin_at(text, end, margin, start);
            let mut value = start;
            if text[node.span.start..].starts_with('{') {
                let colon = skip_gap(text, start + string_len(&text.as_bytes()[start..]));
                value = skip_gap(text, colon + 1);
            }
            end = value + value_len(&text[value..]);
            spans.push(start..end);
            values.push(JsonNode {
                span: value..end,
                margin,
            });
        }
        let JsonLayout { space, newline, .. } = self.layout;
        let brackets = Brackets::new(text, node.span.clone(), &spans, space, newline, meter)?;
        let mut layout = self.layout;
        if !text[node.span.clone()].contains('\n') {
            layout.indent = None;
        }
        Ok(List {
            margin: brackets.margin().unwrap_or(margin),
            spans,
            values,
            brackets,
            layout,
        })
    }

    fn write_array(
        &self,
        list: &List<'a>,
        old: &Array,
        new: &Array,
        out: &mut MeteredText,
    ) -> Result<()> {
        let origins = align(old, new, out.meter)?;
        let old: Vec<_> = old.iter().collect();
        let new: Vec<_> = new.iter().collect();
        let mut neighbour = 0;
        list.brackets.write(&origins, out, |position, out| {
            neighbour = origins[position].unwrap_or(neighbour);
            let node = &list.values[neighbour];
            let is_model = node.span.len() <= MAX_MODEL_BYTES
                && matches!(old[neighbour], Value::Map(_) | Value::Array(_));
            if origins[position].is_some() || is_model {
                self.write(node, old[neighbour], new[position], list.layout, out)
            } else {
                write_new(new[position], list.layout, list.margin, out)
            }
        })
    }

    fn write_object(
        &self,
        list: &List<'a>,
        old: &Map,
        new: &Map,
        out: &mut MeteredText,
    ) -> Result<()> {
        out.meter.reserve_each(new.len(), ITEM_BYTES)?;
        let mut keys = Vec::new();
        let mut origins = Vec::new();
        for (origin, span) in list.spans.iter().enumerate() {
            let key = self.key_at(span.start)?;
            if new.get(&key).is_some() {
                keys.push(key);
                origins.push(Some(origin));
            }
        }
        for key in new.keys().filter(|key| old.get(key).is_none()) {
            keys.push(key.clone());
            origins.push(None);
        }
        list.brackets.write(&origins, out, |position, out| {
            let key = &keys[position];
            let new = new.get(key).unwrap_or(&Value::Unit);
            if let Some((origin, old)) = origins[position].zip(old.get(key)) {
                let node = &list.values[origin];
                out.push(&self.text[list.spans[origin].start..node.span.start])?;
                self.write(node, old, new, list.layout, out)
            } else {
                write_string(key.as_bytes(), out)?;
                out.push(list.layout.colon)?;
                write_new(new, list.layout, list.margin, out)
            }
        })
    }

    fn key_at(&self, start: usize) -> Result<Text> {
        let rest = &self.text.as_bytes()[start..];
        serde_json::from_slice(&rest[..string_len(rest)])
            .map_err(|error| Error::runtime(error.to_string()))
    }
}

fn write_new(value: &Value, layout: JsonLayout, margin: &str, out: &mut MeteredText) -> Result<()> {
    let json = compact(value, out.meter)?;
    let _charge = Charge::new(json.len());
    layout.write(&json, margin, out)
}
