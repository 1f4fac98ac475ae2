//! Writing a value into the YAML that it came from, so that only what was edited changes.

mod habits;

use foldhash::{HashMap, HashSet};
use saphyr_parser::ScalarStyle;

use super::outline::{
    Anchor, Outline, YamlEntry, YamlKey, YamlKind, YamlNode, column_of, end_of_line,
};
use super::write::{
    YamlWriter, is_printable, write_flow, write_flow_entry, write_key, write_margin, write_quoted,
    write_scalar,
};
use super::{parse_yaml, to_yaml};
use crate::error::{Code, Error, Result};
use crate::formats::align::{align, is_unchanged};
use crate::formats::brackets::{Brackets, ITEM_BYTES};
use crate::formats::lines::{Frame, about_like, indentation, line_start};
use crate::formats::output::MeteredText;
use crate::limits::{Meter, with_stack};
use crate::memory::Charge;
use crate::value::{Map, Text, Value};
use habits::habits;

pub fn edit(value: &Value, like: &str, meter: &mut Meter) -> Result<String> {
    let old = parse_yaml(like, meter).map_err(blame_like)?;
    if is_unchanged(&old, value, meter)? {
        meter.reserve(like.len())?;
        return Ok(like.into());
    }
    let frame = Frame::of(like, meter)?;
    let outline = Outline::of(&frame.lines, meter)?;
    let mut writer = habits(&frame.lines, outline.root.as_ref());
    // A `|` block may take in the lines that come to stand below it. Text in quotes never does.
    for allows_literals in [true, false] {
        writer.allows_literals = allows_literals;
        let mut editor = YamlEditor {
            text: &frame.lines,
            frame: &frame,
            writer,
            links: &outline.links,
            anchors: HashMap::default(),
        };
        let mut out = MeteredText::new(meter);
        editor.document(outline.root.as_ref(), value, &mut out)?;
        let edited = frame.restore(out.finish()?);
        let _charge = Charge::new(edited.len());
        if means(&edited, value, meter)? {
            return Ok(edited);
        }
    }
    Err(
        Error::bad_argument("the layout of `like` would change the meaning of this edit")
            .with_hint("leave out `like`, or change the text itself"),
    )
}

fn blame_like(error: Error) -> Error {
    if error.code() != Code::Runtime {
        return error;
    }
    about_like(Error::bad_argument(error.message()).maybe_hint(error.hint().map(String::from)))
}

/// Whether `edited` is read as `value`. What a line means depends on its neighbours.
fn means(edited: &str, value: &Value, meter: &mut Meter) -> Result<bool> {
    let found = match parse_yaml(edited, meter) {
        Err(error) if error.code() == Code::Runtime => return Ok(false),
        found => found?,
    };
    if is_unchanged(&found, value, meter)? {
        return Ok(true);
    }
    // A character is read back as a string.
    let expected = Text::from(to_yaml(value, None, meter)?);
    Ok(to_yaml(&found, None, meter)? == expected.as_str())
}

struct YamlEditor<'a> {
    text: &'a str,
    frame: &'a Frame<'a>,
    writer: YamlWriter,
    links: &'a [Anchor],
    /// What the anchors stand for that have been written.
    anchors: HashMap<usize, Value>,
}

/// An entry of an edited collection.
struct Planned {
    origin: Option<usize>,
    key: YamlKey,
    value: Value,
}

/// How a node can stand for its new value.
#[derive(Clone, Copy, PartialEq)]
enum NodeReuse {
    Unchanged,
    Editable,
}

impl YamlEditor<'_> {
    fn document(
        &mut self,
        root: Option<&YamlNode>,
        value: &Value,
        out: &mut MeteredText,
    ) -> Result<()> {
        let text = self.text;
        if let Some(root) = root
            && let Some(fit) = self.fit(root, value, out.meter)?
        {
            out.push(&text[..root.span.start])?;
            self.write(root, fit, value, out, write_scalar)?;
            return out.push(&text[root.span.end..]);
        }
        let end = root.map_or(text.len(), |root| root.span.start);
        let lines = text[..end].split_inclusive('\n');
        for comment in lines.filter(|line| line.starts_with('#')) {
            out.push(comment)?;
        }
        let writer = self.writer_before(text.len(), 0);
        self.write_new("", out, |out| writer.node(value, 0, out))
    }

    /// Whether `node` can stand for `new`, or must give way to new text.
    fn fit(&self, node: &YamlNode, new: &Value, meter: &mut Meter) -> Result<Option<NodeReuse>> {
        if let YamlKind::Alias(anchor) = node.kind {
            return Ok(self
                .stands_for(anchor, new, meter)?
                .then_some(NodeReuse::Unchanged));
        }
        let may_stay = self.writer.allows_literals || !node.has_block_scalar;
        if may_stay && is_unchanged(&node.value, new, meter)? && self.aliases_hold(node, meter)? {
            return Ok(Some(NodeReuse::Unchanged));
        }
        let new_len = match (&node.value, new) {
            (Value::Array(_), Value::Array(items)) => Some(items.len()),
            (Value::Map(_), Value::Map(map)) => Some(map.len()),
            _ => None,
        };
        let is_editable = match node.kind {
            YamlKind::Block => new_len.is_some_and(|len| len > 0),
            YamlKind::Flow => new_len.is_some() && !node.entries.is_empty(),
            YamlKind::Scalar(ScalarStyle::Literal | ScalarStyle::Folded) => false,
            YamlKind::Scalar(_) => !node.has_tag && !node.span.is_empty() && is_one_line(new),
            YamlKind::Alias(_) | YamlKind::Pair => false,
        };
        Ok(is_editable.then_some(NodeReuse::Editable))
    }

    fn stands_for(&self, anchor: usize, value: &Value, meter: &mut Meter) -> Result<bool> {
        match self.anchors.get(&anchor) {
            Some(written) => is_unchanged(written, value, meter),
            None => Ok(false),
        }
    }

    /// Whether the aliases inside `node` still mean what they did.
    fn aliases_hold(&self, node: &YamlNode, meter: &mut Meter) -> Result<bool> {
        let mut inside = HashSet::default();
        for link in &self.links[node.links.clone()] {
            meter.burn(1)?;
            match link {
                Anchor::Anchor(anchor, _) => {
                    inside.insert(anchor);
                }
                Anchor::Alias(anchor, value) => {
                    if !inside.contains(anchor) && !self.stands_for(*anchor, value, meter)? {
                        return Ok(false);
                    }
                }
            }
        }
        Ok(true)
    }

    /// Writes `node` with the value `new`. `write_plain` writes a scalar that had no quotes.
    fn write(
        &mut self,
        node: &YamlNode,
        fit: NodeReuse,
        new: &Value,
        out: &mut MeteredText,
        write_plain: fn(&Value, &mut MeteredText) -> Result<()>,
    ) -> Result<()> {
        match (node.kind, new) {
            _ if fit == NodeReuse::Unchanged => {
                for link in &self.links[node.links.clone()] {
                    if let Anchor::Anchor(anchor, value) = link {
                        self.anchors.insert(*anchor, value.clone());
                    }
                }
                out.push(&self.text[node.span.clone()])?;
            }
            (YamlKind::Block, _) => with_stack(|| self.write_block(node, new, out))?,
            (YamlKind::Flow, _) => with_stack(|| self.write_flow(node, new, out))?,
            (YamlKind::Scalar(ScalarStyle::DoubleQuoted), Value::Text(text)) => {
                write_quoted(text, out)?;
            }
            (YamlKind::Scalar(ScalarStyle::SingleQuoted), Value::Text(text))
                if text.chars().all(is_printable) =>
            {
                for (position, piece) in text.split('\'').enumerate() {
                    out.push_all(&[if position == 0 { "'" } else { "''" }, piece])?;
                }
                out.push("'")?;
            }
            _ => write_plain(new, out)?,
        }
        if node.anchor != 0 {
            self.anchors.insert(node.anchor, new.clone());
        }
        Ok(())
    }

    /// The entries that the collection `node` gets.
    fn plan(&self, node: &YamlNode, new: &Value, meter: &mut Meter) -> Result<Vec<Planned>> {
        match (&node.value, new) {
            (Value::Array(old), Value::Array(new)) => {
                let items = align(old, new, meter)?.into_iter().zip(new.iter());
                let plan = items.map(|(origin, value)| Planned {
                    origin,
                    key: YamlKey::None,
                    value: value.clone(),
                });
                Ok(plan.collect())
            }
            (_, Value::Map(new)) => self.plan_mapping(node, new, meter),
            _ => Ok(Vec::new()),
        }
    }

    fn plan_mapping(&self, node: &YamlNode, new: &Map, meter: &mut Meter) -> Result<Vec<Planned>> {
        meter.reserve_each(node.entries.len() + new.len(), ITEM_BYTES)?;
        let mut plan = Vec::new();
        let mut own = HashSet::default();
        let mut inherited = HashMap::default();
        for (origin, entry) in node.entries.iter().enumerate() {
            let value = match &entry.key {
                YamlKey::Name(key) => {
                    own.insert(key);
                    new.get(key).cloned()
                }
                _ => self.merge(&entry.node, new, &mut inherited, meter)?,
            };
            plan.extend(value.map(|value| Planned {
                origin: Some(origin),
                key: entry.key.clone(),
                value,
            }));
        }
        for (key, value) in new.iter().filter(|(key, _)| !own.contains(key)) {
            if let Some(merged) = inherited.get(key)
                && is_unchanged(merged, value, meter)?
            {
                continue;
            }
            plan.push(Planned {
                origin: None,
                key: YamlKey::Name(key.clone()),
                value: value.clone(),
            });
        }
        Ok(plan)
    }

    /// The value for a `<<`, unless it would bring a key that `new` lacks. Its entries are then
    /// added to `inherited`.
    fn merge(
        &self,
        node: &YamlNode,
        new: &Map,
        inherited: &mut HashMap<Text, Value>,
        meter: &mut Meter,
    ) -> Result<Option<Value>> {
        let is_list = node.value.as_array().is_some() && !node.entries.is_empty();
        let nodes = if is_list {
            node.entries.iter().map(|entry| &entry.node).collect()
        } else {
            vec![node]
        };
        let mut sources = Vec::new();
        for node in nodes {
            let source = match node.kind {
                YamlKind::Alias(anchor) => self.anchors.get(&anchor),
                _ => Some(&node.value),
            };
            let Some(source) = source.and_then(Value::as_map) else {
                return Ok(None);
            };
            meter.burn(source.len())?;
            if source.keys().any(|key| new.get(key).is_none()) {
                return Ok(None);
            }
            sources.push(source.clone());
        }
        for (key, value) in sources.iter().flat_map(Map::iter) {
            inherited
                .entry(key.clone())
                .or_insert_with(|| value.clone());
        }
        Ok(if is_list {
            Some(sources.into_iter().collect())
        } else {
            sources.pop().map(Value::Map)
        })
    }

    fn write_block(&mut self, node: &YamlNode, new: &Value, out: &mut MeteredText) -> Result<()> {
        let text = self.text;
        let entries = &node.entries;
        let column = column_of(text, node.span.start);
        let plan = self.plan(node, new, out.meter)?;
        let kept: HashSet<_> = plan.iter().filter_map(|planned| planned.origin).collect();
        // The blank lines and the comments above an entry.
        let above = |index: usize| match index.checked_sub(1) {
            Some(previous) => {
                let gap = &text[entries[previous].span.end..entries[index].span.start];
                &gap[..line_start(gap, gap.len())]
            }
            None => "",
        };
        // The comments above the removed entries just before one, which may be about more.
        let orphans = |index: usize| {
            let first = (0..index)
                .rfind(|at| kept.contains(at))
                .map_or(0, |at| at + 1);
            (first..index)
                .map(above)
                .filter(|lines| lines.contains('#'))
        };
        let writer = self.writer_before(node.span.end, column);
        for (position, planned) in plan.iter().enumerate() {
            let origin = planned.origin.unwrap_or(0);
            // The first line has been started.
            let mut is_started = position == 0;
            for lines in orphans(origin).chain([above(origin)]) {
                let lines = if is_started {
                    lines.trim_start()
                } else {
                    lines
                };
                is_started &= lines.is_empty();
                out.push(lines)?;
            }
            write_margin(if is_started { 0 } else { column }, out)?;
            if let Some(origin) = planned.origin {
                self.write_entry(&entries[origin], planned, column, out)?;
                continue;
            }
            self.write_new("", out, |out| write_pair(writer, planned, column, out))?;
        }
        orphans(entries.len()).try_for_each(|lines| out.push(lines))
    }

    /// Writes an entry of a block that was there before.
    fn write_entry(
        &mut self,
        entry: &YamlEntry,
        planned: &Planned,
        column: usize,
        out: &mut MeteredText,
    ) -> Result<()> {
        let text = self.text;
        let node = &entry.node;
        let new = &planned.value;
        let trail = &text[node.span.end..entry.span.end];
        if let Some(fit) = self.fit(node, new, out.meter)? {
            out.push(&text[entry.span.start..node.span.start])?;
            self.write(node, fit, new, out, write_scalar)?;
            return out.push(trail);
        }
        let below = end_of_line(text, node.span.end);
        let writer = self.writer_before(below, column);
        let Some(mark) = entry.mark else {
            return self.write_new("", out, |out| write_pair(writer, planned, column, out));
        };
        // The comment on the line of the key stays there.
        let line = match node.kind {
            YamlKind::Scalar(ScalarStyle::Literal | ScalarStyle::Folded) => {
                &text[mark..node.span.end]
            }
            YamlKind::Block => &text[mark..node.span.start],
            _ => &text[node.span.end..below],
        };
        let line = line.lines().next().unwrap_or_default();
        let comment = line
            .find(" #")
            .map_or("", |at| &line[line[..at].trim_end().len()..]);
        out.push(&text[entry.span.start..mark])?;
        self.write_new(comment, out, |out| match entry.key {
            YamlKey::None => writer.after_dash(new, column, out),
            _ => writer.after_key(new, column, out),
        })?;
        out.push(&text[below..entry.span.end])
    }

    /// The writer for an entry at `column` that the text from `at` follows. A `|` block would take
    /// in a comment below it that is indented further, and needs a last line end.
    fn writer_before(&self, at: usize, column: usize) -> YamlWriter {
        let rest = &self.text[at..];
        let mut writer = self.writer;
        let is_cut_short = rest.is_empty() && self.frame.lacks_last_newline;
        if is_cut_short || indentation(rest).len() > column {
            writer.allows_literals = false;
        }
        writer
    }

    /// Writes new lines with the document's line ends, and `comment` after the first.
    fn write_new(
        &self,
        mut comment: &str,
        out: &mut MeteredText,
        write: impl FnOnce(&mut MeteredText) -> Result<()>,
    ) -> Result<()> {
        let mut lines = MeteredText::new(out.meter);
        write(&mut lines)?;
        for line in Text::from(lines.finish()?).lines() {
            out.push_all(&[line, std::mem::take(&mut comment), self.frame.newline])?;
        }
        Ok(())
    }

    fn write_flow(&mut self, node: &YamlNode, new: &Value, out: &mut MeteredText) -> Result<()> {
        let text = self.text;
        let plan = self.plan(node, new, out.meter)?;
        let origins: Vec<_> = plan.iter().map(|planned| planned.origin).collect();
        let spans: Vec<_> = node
            .entries
            .iter()
            .map(|entry| entry.span.clone())
            .collect();
        let newline = self.frame.newline;
        let brackets = Brackets::new(text, node.span.clone(), &spans, " ", newline, out.meter)?;
        brackets.write(&origins, out, |position, out| {
            let Planned { origin, key, value } = &plan[position];
            if let Some(entry) = origin.map(|origin| &node.entries[origin])
                && let Some(fit) = self.fit(&entry.node, value, out.meter)?
            {
                out.push(&text[entry.span.start..entry.node.span.start])?;
                return self.write(&entry.node, fit, value, out, write_flow);
            }
            match key {
                YamlKey::Name(key) => write_flow_entry(key, value, out),
                YamlKey::Merge => out.push("<<: ").and_then(|()| write_flow(value, out)),
                YamlKey::None => write_flow(value, out),
            }
        })
    }
}

/// Writes a whole entry of a block.
fn write_pair(
    writer: YamlWriter,
    planned: &Planned,
    column: usize,
    out: &mut MeteredText,
) -> Result<()> {
    let YamlKey::Name(key) = &planned.key else {
        out.push("-")?;
        return writer.after_dash(&planned.value, column, out);
    };
    write_key(key, column, out)?;
    writer.after_key(&planned.value, column, out)
}

fn is_one_line(value: &Value) -> bool {
    match value {
        Value::Array(_) | Value::Map(_) => false,
        Value::Text(text) => !text.contains('\n'),
        _ => true,
    }
}
