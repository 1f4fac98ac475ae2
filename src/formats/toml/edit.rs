//! Writing a table into the TOML that it came from, so that only what was edited changes.
//!
//! toml_edit would print the document anew, with its own line ends and with dotted keys gathered.
//! So only its spans are used, to splice the old text.

use std::ops::Range;

use toml_edit::{ArrayOfTables, Item, Table};

use super::inline::{InlineEditor, span_of};
use super::read::read;
use super::sections::{Block, Content, Sections, has_header, lines_of};
use super::write::{TomlWriter, is_array_of_tables, is_section};
use crate::error::{Code, Result};
use crate::formats::align::{align, is_unchanged};
use crate::formats::lines::{Frame, about_like, indentation, line_start};
use crate::formats::output::MeteredText;
use crate::limits::Meter;
use crate::value::{Array, Map, Text, Value};

/// An added table takes the order of at most this many keys from the one before it.
const MAX_MODEL_KEYS: usize = 64;

pub fn edit(new: &Map, like: &str, meter: &mut Meter) -> Result<String> {
    let frame = Frame::of(like, meter)?;
    let writer = TomlWriter {
        newline: frame.newline,
    };
    let text = frame.lines.as_str();
    let edited = read(text, Code::BadArgument, meter, |root, old, meter| {
        let mut editor = TomlEditor {
            text,
            writer,
            sections: Sections::new(text, root),
            blocks: Vec::new(),
            path: Vec::new(),
            meter,
        };
        editor.table(root, &old, new, 0)?;
        let mut out = MeteredText::new(editor.meter);
        editor
            .sections
            .write(editor.blocks, writer.newline, &mut out)?;
        out.finish()
    });
    Ok(frame.restore(edited.map_err(about_like)?))
}

struct TomlEditor<'a> {
    text: &'a str,
    writer: TomlWriter,
    sections: Sections<'a>,
    /// The sections that stay, and the new ones. Those of one table are neighbours here.
    blocks: Vec<Block>,
    /// The keys that lead to the table at hand.
    path: Vec<Text>,
    meter: &'a mut Meter,
}

/// An entry that has no place in the old text.
struct Addition<'v> {
    key: Text,
    value: &'v Value,
    /// The last value of the dotted keys that it replaces.
    replaces: Option<Range<usize>>,
}

impl<'a> TomlEditor<'a> {
    /// Edits a table. The first `in_header` keys of the path are in the header above its keys.
    fn table(&mut self, table: &Table, old: &Map, new: &Map, in_header: usize) -> Result<()> {
        let first = self.blocks.len();
        let slot = self.slot_of(table);
        if self.path.is_empty() || has_header(table) {
            let content = Content::Section(slot);
            self.blocks.push(Block { slot, content });
        }
        let mut additions = Vec::new();
        for (key, item) in table.iter() {
            self.meter.burn(1)?;
            let key = Text::from(key);
            let Some((old, new)) = old.get(&key).zip(new.get(&key)) else {
                self.remove(item);
                continue;
            };
            self.path.push(key.clone());
            let fits = self.item(item, old, new, in_header)?;
            self.path.pop();
            if !fits {
                self.remove(item);
                additions.push(Addition {
                    key,
                    value: new,
                    replaces: last_value_of(item),
                });
            }
        }
        for (key, value) in new.iter().filter(|(key, _)| old.get(key).is_none()) {
            self.meter.grow(size_of::<Addition>())?;
            additions.push(Addition {
                key: key.clone(),
                value,
                replaces: None,
            });
        }
        if additions.is_empty() {
            return Ok(());
        }

        let holds_inline_tables = table.iter().any(|(_, item)| item.is_inline_table());
        let stays_inline = table.is_dotted() || (holds_inline_tables && !self.path.is_empty());
        let (sections, lines): (Vec<_>, Vec<_>) = additions.into_iter().partition(|addition| {
            is_section(addition.value) && !stays_inline && addition.replaces.is_none()
        });
        if self.path.is_empty() || has_header(table) || table.is_dotted() {
            self.add_lines(table, &lines, in_header)?;
        } else if !lines.is_empty() {
            let content = self.new_section(&lines)?;
            self.blocks.insert(first, Block { slot, content });
        }
        let last = self.blocks[first..].iter().map(|block| block.slot).max();
        self.add_sections(&sections, last.unwrap_or(slot))
    }

    /// The section where a table is first named.
    fn slot_of(&self, table: &Table) -> usize {
        match table.span() {
            Some(span) if !self.path.is_empty() => self.sections.index_of(span.start),
            _ => 0,
        }
    }

    /// Edits an item, and says whether `new` could take its form.
    fn item(&mut self, item: &Item, old: &Value, new: &Value, in_header: usize) -> Result<bool> {
        match (item, old, new) {
            (Item::Value(node), ..) => {
                if !is_unchanged(old, new, self.meter)? {
                    let editor = InlineEditor {
                        text: self.text,
                        writer: self.writer,
                    };
                    let mut out = MeteredText::new(self.meter);
                    editor.write(node, old, new, &mut out)?;
                    let value = out.finish()?.into();
                    self.replace(span_of(node), value);
                }
            }
            (Item::Table(table), Value::Map(old), Value::Map(new))
                if has_header(table) || !new.is_empty() =>
            {
                let own = self.path.len();
                let in_header = if table.is_dotted() { in_header } else { own };
                self.table(table, old, new, in_header)?;
            }
            (Item::ArrayOfTables(tables), Value::Array(old), Value::Array(new))
                if is_array_of_tables(new) =>
            {
                self.array(tables, old, new)?;
            }
            _ => return Ok(false),
        }
        Ok(true)
    }

    fn array(&mut self, tables: &ArrayOfTables, old: &Array, new: &Array) -> Result<()> {
        let origins = align(old, new, self.meter)?;
        let old = old.iter().filter_map(Value::as_map);
        let old: Vec<_> = tables.iter().zip(old).collect();
        let first = self.blocks.len();
        let mut neighbour = 0;
        for (new, origin) in new.iter().filter_map(Value::as_map).zip(origins) {
            neighbour = origin.unwrap_or(neighbour);
            let (table, old) = old[neighbour];
            if origin.is_some() {
                let start = self.blocks.len();
                self.table(table, old, new, self.path.len())?;
                self.blocks[start..].sort_by_key(|block| block.slot);
                continue;
            }
            let keys = table.iter().take(MAX_MODEL_KEYS);
            let order: Vec<Text> = keys.map(|(key, _)| key.into()).collect();
            self.meter.burn_bytes(order.iter().map(Text::len).sum())?;
            let mut out = MeteredText::new(self.meter);
            self.writer.element(new, &order, &mut self.path, &mut out)?;
            let content = Content::New(out.finish()?.into());
            let previous = self.blocks[first..].last().map(|block| block.slot);
            let slot = previous.unwrap_or_else(|| self.slot_of(table));
            self.blocks.push(Block { slot, content });
        }
        // The order of the headers is the order of the array, so its blocks take their slots in turn.
        let blocks = &mut self.blocks[first..];
        let mut slots: Vec<_> = blocks.iter().map(|block| block.slot).collect();
        slots.sort_unstable();
        for (block, slot) in blocks.iter_mut().zip(slots) {
            block.slot = slot;
        }
        Ok(())
    }

    fn replace(&mut self, span: Range<usize>, text: Text) {
        let section = self.sections.index_of(span.start);
        self.sections.splice(section, span, text);
    }

    /// Removes the lines of an item. Its sections go because they get no block.
    fn remove(&mut self, item: &Item) {
        match item {
            Item::Value(node) => self.replace(lines_of(self.text, node.span()), Text::default()),
            Item::Table(table) if table.is_dotted() => {
                for (_, item) in table.iter() {
                    self.remove(item);
                }
            }
            _ => {}
        }
    }

    /// Adds keys below the last one of `table`, and in its manner.
    fn add_lines(&mut self, table: &Table, additions: &[Addition], in_header: usize) -> Result<()> {
        let last = last_value(table);
        let header = table.span().filter(|_| !self.path.is_empty());
        let usual = self.place_below(last.or(header));
        for addition in additions {
            let place = match &addition.replaces {
                Some(value) => self.place_below(Some(value.clone())),
                None => usual,
            };
            let key = [&self.path[in_header..], std::slice::from_ref(&addition.key)].concat();
            let mut out = MeteredText::new(self.meter);
            out.push(place.margin)?;
            self.writer
                .entry(&key, place.equals, addition.value, &mut out)?;
            out.push(self.writer.newline)?;
            let line = out.finish()?.into();
            self.sections
                .splice(place.section, place.at..place.at, line);
        }
        Ok(())
    }

    /// The place below a value or a header, or else at the end of the root.
    fn place_below(&self, span: Option<Range<usize>>) -> Insertion<'a> {
        let Some(span) = span else {
            return Insertion {
                section: 0,
                at: self.sections.end_of_root(),
                margin: "",
                equals: " = ",
            };
        };
        let line = line_start(self.text, span.start);
        let before = &self.text[line..span.start];
        let is_tight = before.ends_with('=') && !before.ends_with(" =");
        Insertion {
            section: self.sections.index_of(span.start),
            at: lines_of(self.text, Some(span)).end,
            margin: indentation(before),
            equals: if is_tight { "=" } else { " = " },
        }
    }

    /// A section for the keys of a table that had only tables, and so no header.
    fn new_section(&mut self, additions: &[Addition]) -> Result<Content> {
        let mut out = MeteredText::new(self.meter);
        self.writer.header("[", &self.path, "]", &mut out)?;
        for Addition { key, value, .. } in additions {
            self.writer
                .entry(std::slice::from_ref(key), " = ", value, &mut out)?;
            out.push(self.writer.newline)?;
        }
        Ok(Content::New(out.finish()?.into()))
    }

    fn add_sections(&mut self, additions: &[Addition], slot: usize) -> Result<()> {
        for Addition { key, value, .. } in additions {
            let mut out = MeteredText::new(self.meter);
            self.path.push(key.clone());
            self.writer.sections(value, &mut self.path, &mut out)?;
            self.path.pop();
            let content = Content::New(out.finish()?.into());
            self.blocks.push(Block { slot, content });
        }
        Ok(())
    }
}

/// Where and how a key is added.
#[derive(Clone, Copy)]
struct Insertion<'a> {
    section: usize,
    at: usize,
    margin: &'a str,
    equals: &'static str,
}

/// The last value that a table has under its own header, or under that of its dotted keys.
fn last_value(table: &Table) -> Option<Range<usize>> {
    let values = table.iter().filter_map(|(_, item)| last_value_of(item));
    values.max_by_key(|value| value.start)
}

fn last_value_of(item: &Item) -> Option<Range<usize>> {
    match item {
        Item::Value(node) => node.span(),
        Item::Table(table) if table.is_dotted() => last_value(table),
        _ => None,
    }
}
