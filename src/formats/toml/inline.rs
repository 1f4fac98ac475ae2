//! Editing what stands after the `=` of a key.

use std::ops::Range;

use toml_edit::{Datetime, InlineTable, Value as Toml};

use super::write::TomlWriter;
use crate::error::Result;
use crate::formats::align::{align, is_unchanged};
use crate::formats::brackets::{Brackets, ITEM_BYTES, MAX_MODEL_BYTES, skip_gap};
use crate::formats::output::MeteredText;
use crate::limits::Meter;
use crate::value::{Array, Map, Text, Value};

#[derive(Clone, Copy)]
pub struct InlineEditor<'a> {
    pub text: &'a str,
    pub writer: TomlWriter,
}

/// An entry of an edited inline table.
enum InlineEntry<'a> {
    Kept {
        node: &'a Toml,
        old: &'a Value,
        new: &'a Value,
    },
    Added {
        path: Vec<Text>,
        value: &'a Value,
    },
}

pub fn span_of(node: &Toml) -> Range<usize> {
    node.span().unwrap_or_default()
}

impl<'a> InlineEditor<'a> {
    /// Writes `new` in the place of `node`, whose value is `old`.
    pub fn write(self, node: &Toml, old: &Value, new: &Value, out: &mut MeteredText) -> Result<()> {
        let source = &self.text[span_of(node)];
        if is_unchanged(old, new, out.meter)? {
            return out.push(source);
        }
        out.meter.burn_bytes(source.len())?;
        let has_layout = source.contains('\n');
        match (node, old, new) {
            (Toml::Array(items), Value::Array(old), Value::Array(new))
                if has_layout || !old.is_empty() =>
            {
                self.write_array(items, old, new, out)
            }
            (Toml::InlineTable(table), Value::Map(old), Value::Map(new))
                if has_layout || !old.is_empty() =>
            {
                self.write_table(table, old, new, out)
            }
            (Toml::Datetime(_), _, Value::Text(text))
                if let Ok(time) = text.parse::<Datetime>()
                    && time.to_string() == text.as_str() =>
            {
                out.push(text)
            }
            (Toml::String(_), _, Value::Text(text)) => self.writer.string(
                text,
                |string| match source.as_bytes() {
                    [b'"', b'"', b'"', ..] => Some(string.as_ml_basic()),
                    [b'\'', b'\'', b'\'', ..] => string.as_ml_literal(),
                    [b'\'', ..] => string.as_literal(),
                    _ => Some(string.as_basic()),
                },
                out,
            ),
            _ => self.writer.inline(new, out),
        }
    }

    fn brackets(
        self,
        span: Option<Range<usize>>,
        items: &[Range<usize>],
        meter: &mut Meter,
    ) -> Result<Brackets<'a>> {
        let span = span.unwrap_or_default();
        Brackets::new(self.text, span, items, " ", self.writer.newline, meter)
    }

    fn write_array(
        self,
        array: &toml_edit::Array,
        old: &Array,
        new: &Array,
        out: &mut MeteredText,
    ) -> Result<()> {
        let origins = align(old, new, out.meter)?;
        let spans: Vec<_> = array.iter().map(span_of).collect();
        let old: Vec<_> = array.iter().zip(old.iter()).collect();
        let new: Vec<_> = new.iter().collect();
        let is_model = |node: &Toml| {
            let source = &self.text[span_of(node)];
            source.len() <= MAX_MODEL_BYTES && !source.contains('#')
        };
        let mut neighbour = 0;
        let brackets = self.brackets(array.span(), &spans, out.meter)?;
        brackets.write(&origins, out, |position, out| {
            neighbour = origins[position].unwrap_or(neighbour);
            match old.get(neighbour) {
                Some((node, old)) if origins[position].is_some() || is_model(node) => {
                    self.write(node, old, new[position], out)
                }
                _ => self.writer.inline(new[position], out),
            }
        })
    }

    fn write_table(
        self,
        table: &InlineTable,
        old: &Map,
        new: &Map,
        out: &mut MeteredText,
    ) -> Result<()> {
        // Dotted keys make tables whose entries may lie apart, so the items are the leaves.
        let mut values = Vec::new();
        leaves(table, &mut values);
        values.sort_by_key(|value| value.start);
        let mut spans = Vec::new();
        let mut end = table.span().unwrap_or_default().start + 1;
        for value in &values {
            spans.push(skip_gap(self.text, end)..value.end);
            end = value.end;
        }

        let mut entries = Vec::new();
        collect_entries(table, old, new, &[], &mut entries, out.meter)?;
        let origin_of = |entry: &InlineEntry| match entry {
            InlineEntry::Kept { node, .. } => {
                Some(values.partition_point(|value| value.start < span_of(node).start))
            }
            InlineEntry::Added { .. } => None,
        };
        entries.sort_by_key(|entry| origin_of(entry).unwrap_or(usize::MAX));
        let origins: Vec<_> = entries.iter().map(origin_of).collect();
        let brackets = self.brackets(table.span(), &spans, out.meter)?;
        brackets.write(&origins, out, |position, out| match &entries[position] {
            InlineEntry::Kept { node, old, new } => {
                let start = spans[origins[position].unwrap_or_default()].start;
                out.push(&self.text[start..span_of(node).start])?;
                self.write(node, old, new, out)
            }
            InlineEntry::Added { path, value } => self.writer.entry(path, " = ", value, out),
        })
    }
}

fn as_dotted(node: &Toml) -> Option<&InlineTable> {
    node.as_inline_table().filter(|table| table.is_dotted())
}

fn leaves(table: &InlineTable, spans: &mut Vec<Range<usize>>) {
    for (_, node) in table.iter() {
        match as_dotted(node) {
            Some(inner) => leaves(inner, spans),
            None => spans.push(span_of(node)),
        }
    }
}

/// Lists the entries of `new`, whose keys are written after `prefix`.
fn collect_entries<'a>(
    table: &'a InlineTable,
    old: &'a Map,
    new: &'a Map,
    prefix: &[Text],
    entries: &mut Vec<InlineEntry<'a>>,
    meter: &mut Meter,
) -> Result<()> {
    meter.reserve_each(new.len(), ITEM_BYTES + size_of_val(prefix))?;
    for (key, value) in new.iter() {
        let path = [prefix, std::slice::from_ref(key)].concat();
        let Some((node, old)) = table.get(key).zip(old.get(key)) else {
            entries.push(InlineEntry::Added { path, value });
            continue;
        };
        match (as_dotted(node), old, value) {
            (None, old, new) => entries.push(InlineEntry::Kept { node, old, new }),
            (Some(inner), Value::Map(old), Value::Map(new)) if !new.is_empty() => {
                collect_entries(inner, old, new, &path, entries, meter)?;
            }
            _ => entries.push(InlineEntry::Added { path, value }),
        }
    }
    Ok(())
}
