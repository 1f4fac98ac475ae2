//! Writing values as new TOML.

use foldhash::HashSet;
use toml_writer::{ToTomlKey, ToTomlValue, TomlString, TomlStringBuilder};

use crate::error::Result;
use crate::formats::output::MeteredText;
use crate::limits::with_stack;
use crate::value::{Array, Map, Text, Value};

/// The most bytes that a byte of text takes when it is escaped, in a buffer that has doubled.
const ESCAPED_BYTES: usize = 12;

/// Writes values that TOML can hold.
#[derive(Clone, Copy)]
pub struct TomlWriter {
    pub newline: &'static str,
}

impl TomlWriter {
    /// Writes the keys of the table at `path`, those in `order` first, and then its tables.
    pub fn body(
        self,
        table: &Map,
        order: &[Text],
        path: &mut Vec<Text>,
        out: &mut MeteredText,
    ) -> Result<()> {
        let is_ordered: HashSet<_> = order.iter().collect();
        let ordered = order.iter().filter_map(|key| Some((key, table.get(key)?)));
        let rest = table.iter().filter(|(key, _)| !is_ordered.contains(key));
        let (sections, lines): (Vec<_>, Vec<_>) = ordered
            .chain(rest)
            .partition(|(_, value)| is_section(value));
        for (key, value) in lines {
            self.entry(std::slice::from_ref(key), " = ", value, out)?;
            out.push(self.newline)?;
        }
        for (key, value) in sections {
            path.push(key.clone());
            with_stack(|| self.sections(value, path, out))?;
            path.pop();
        }
        Ok(())
    }

    /// Writes a table or an array of tables, with headers.
    pub fn sections(
        self,
        value: &Value,
        path: &mut Vec<Text>,
        out: &mut MeteredText,
    ) -> Result<()> {
        if let Value::Array(tables) = value {
            let mut tables = tables.iter().filter_map(Value::as_map);
            return tables.try_for_each(|table| self.element(table, &[], path, out));
        }
        let Some(table) = value.as_map() else {
            return Ok(());
        };
        if table.is_empty() || !table.values().all(is_section) {
            self.header("[", path, "]", out)?;
        }
        self.body(table, &[], path, out)
    }

    /// Writes one of an array of tables.
    pub fn element(
        self,
        table: &Map,
        order: &[Text],
        path: &mut Vec<Text>,
        out: &mut MeteredText,
    ) -> Result<()> {
        self.header("[[", path, "]]", out)?;
        self.body(table, order, path, out)
    }

    pub fn header(
        self,
        open: &str,
        path: &[Text],
        close: &str,
        out: &mut MeteredText,
    ) -> Result<()> {
        if !out.is_empty() {
            out.push(self.newline)?;
        }
        out.push(open)?;
        write_path(path, out)?;
        out.push_all(&[close, self.newline])
    }

    /// Writes a dotted key and its value.
    pub fn entry(
        self,
        path: &[Text],
        equals: &str,
        value: &Value,
        out: &mut MeteredText,
    ) -> Result<()> {
        write_path(path, out)?;
        out.push(equals)?;
        self.inline(value, out)
    }

    pub fn inline(self, value: &Value, out: &mut MeteredText) -> Result<()> {
        out.meter.burn(1)?;
        match value {
            Value::Bool(holds) => out.push(if *holds { "true" } else { "false" }),
            Value::Int(n) => out.push(itoa::Buffer::new().format(*n)),
            Value::Float(x) if x.is_nan() => out.push("nan"),
            Value::Float(x) => out.push(&format!("{x:?}")),
            Value::Char(c) => out.push(&c.to_toml_value()),
            Value::Text(text) => self.string(text, |_| None, out),
            Value::Array(items) => {
                out.push("[")?;
                for (position, item) in items.iter().enumerate() {
                    out.push(if position == 0 { "" } else { ", " })?;
                    with_stack(|| self.inline(item, out))?;
                }
                out.push("]")
            }
            Value::Map(table) if !table.is_empty() => {
                for (position, (key, value)) in table.iter().enumerate() {
                    out.push(if position == 0 { "{ " } else { ", " })?;
                    with_stack(|| self.entry(std::slice::from_ref(key), " = ", value, out))?;
                }
                out.push(" }")
            }
            _ => out.push("{}"),
        }
    }

    /// Writes a string in the quotes that `prefer` picks, or else in those that suit it.
    pub fn string<'s>(
        self,
        text: &'s str,
        prefer: impl FnOnce(TomlStringBuilder<'s>) -> Option<TomlString<'s>>,
        out: &mut MeteredText,
    ) -> Result<()> {
        reserve_escaped(text, out)?;
        let builder = TomlStringBuilder::new(text);
        let string = prefer(builder).unwrap_or_else(|| builder.as_default());
        for (position, line) in string.to_toml_value().split('\n').enumerate() {
            out.push_all(&[if position == 0 { "" } else { self.newline }, line])?;
        }
        Ok(())
    }
}

fn write_path(path: &[Text], out: &mut MeteredText) -> Result<()> {
    for (position, key) in path.iter().enumerate() {
        reserve_escaped(key, out)?;
        out.push(if position == 0 { "" } else { "." })?;
        out.push(&key.as_str().to_toml_key())?;
    }
    Ok(())
}

fn reserve_escaped(text: &str, out: &mut MeteredText) -> Result<()> {
    let may_be_escaped = |byte: &u8| byte.is_ascii_control() || b"\"\\".contains(byte);
    let escapes = text.bytes().filter(may_be_escaped).count();
    out.meter.grow(2 * text.len() + escapes * ESCAPED_BYTES)
}

/// Whether a value is written under a header, where it may have one.
pub fn is_section(value: &Value) -> bool {
    match value {
        Value::Map(_) => true,
        Value::Array(items) => is_array_of_tables(items),
        _ => false,
    }
}

pub fn is_array_of_tables(items: &Array) -> bool {
    !items.is_empty() && items.iter().all(|item| item.as_map().is_some())
}
