//! Values as text, as Rhai writes them but for fewer escapes.

use std::fmt::{self, Write};

use rhai::{Dynamic, FloatWrapper};

use super::{MAX_VALUE_DEPTH, Quoted, Value};
use crate::limits::with_stack;

/// Which of Rhai's two forms to write.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Style {
    /// As `to_string` and `print` do.
    Plain,
    /// As `to_debug` does, and as items inside a container always are.
    Debug,
}

/// Writes values. The walk ends as soon as the writer refuses more.
#[derive(Clone, Copy)]
pub struct DisplayWriter<'a> {
    /// Gives the text of a value of an embedder's type.
    pub host: &'a dyn Fn(&Dynamic, Style) -> String,
    /// The most bytes of a string that the writer can take. Quoting scans it before it writes any.
    pub max_string: usize,
}

impl DisplayWriter<'_> {
    /// A printer that has no engine to ask about an embedder's types.
    pub const BARE: DisplayWriter<'static> = DisplayWriter {
        host: &|dynamic, _| dynamic.to_string(),
        max_string: usize::MAX,
    };

    pub fn write(self, out: &mut dyn Write, value: &Value, style: Style) -> fmt::Result {
        self.write_at(out, value, style, 0)
    }

    fn write_at(self, out: &mut dyn Write, value: &Value, style: Style, depth: u32) -> fmt::Result {
        let plain = style == Style::Plain;
        match value {
            _ if depth > MAX_VALUE_DEPTH => out.write_str("..."),
            Value::Unit => out.write_str(if plain { "" } else { "()" }),
            Value::Bool(b) => write!(out, "{b}"),
            Value::Int(n) => out.write_str(itoa::Buffer::new().format(*n)),
            Value::Float(x) if plain => write!(out, "{}", FloatWrapper::new(*x)),
            Value::Float(x) => write!(out, "{x:?}"),
            Value::Char(c) => out.write_char(*c),
            Value::Cell(_) => out.write_str("<variable>"),
            Value::Text(text) if plain => out.write_str(text),
            Value::Text(text) => write!(out, "{}", self.quote(text)),
            Value::Array(array) => self.list(
                out,
                ["[", "]"],
                array.iter().map(|item| (None, item)),
                depth,
            ),
            Value::Map(map) => self.list(
                out,
                ["#{", "}"],
                map.iter().map(|(key, item)| (Some(key.as_str()), item)),
                depth,
            ),
            Value::Blob(blob) => {
                out.write_char('[')?;
                for (at, byte) in blob.bytes().iter().enumerate() {
                    write!(
                        out,
                        "{}{byte:02x}",
                        if at > 0 && at % 8 == 0 { " " } else { "" }
                    )?;
                }
                out.write_char(']')
            }
            Value::Function(function) => write!(out, "Fn({})", function.name()),
            Value::Record(record) => match record.kind().text {
                Some(text) => out.write_str(&text(record.fields())),
                None => {
                    out.write_str(record.kind().name)?;
                    self.list(
                        out,
                        ["(", ")"],
                        record.fields().iter().map(|item| (None, item)),
                        depth,
                    )
                }
            },
            Value::Handle(handle) => write!(out, "{}({:014x})", handle.type_name(), handle.id()),
            Value::Column(_) => out.write_str("column"),
            Value::Host(host) => out.write_str(&(self.host)(host.dynamic(), style)),
        }
    }

    fn quote(self, text: &str) -> Quoted<'_> {
        Quoted(&text[..text.floor_char_boundary(self.max_string)])
    }

    fn list<'v>(
        self,
        out: &mut dyn Write,
        [open, close]: [&str; 2],
        items: impl Iterator<Item = (Option<&'v str>, &'v Value)>,
        depth: u32,
    ) -> fmt::Result {
        out.write_str(open)?;
        with_stack(|| {
            items.enumerate().try_for_each(|(at, (key, item))| {
                out.write_str(if at > 0 { ", " } else { "" })?;
                if let Some(key) = key {
                    write!(out, "{}: ", self.quote(key))?;
                }
                self.write_at(out, item, Style::Debug, depth + 1)
            })
        })?;
        out.write_str(close)
    }
}

impl Value {
    /// At most `max_bytes` of the value's debug form, for a message. Safe for any value.
    pub fn preview(&self, max_bytes: usize) -> String {
        struct Clipped(String, usize);
        impl Write for Clipped {
            fn write_str(&mut self, more: &str) -> fmt::Result {
                let fits = more.floor_char_boundary(self.1 - self.0.len());
                self.0.push_str(&more[..fits]);
                if fits == more.len() {
                    Ok(())
                } else {
                    Err(fmt::Error)
                }
            }
        }
        let mut out = Clipped(String::new(), max_bytes);
        let printer = DisplayWriter {
            max_string: max_bytes.saturating_add(4),
            ..DisplayWriter::BARE
        };
        if printer.write(&mut out, self, Style::Debug).is_err() {
            out.0.push_str("...");
        }
        out.0
    }
}

impl fmt::Debug for Value {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.preview(120))
    }
}
