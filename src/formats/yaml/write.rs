//! Writing values as new YAML, with only what versions 1.1 and 1.2 read alike.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;

use crate::error::Result;
use crate::formats::output::MeteredText;
use crate::limits::with_stack;
use crate::value::{Text, Value};

/// A key may take 1,024 characters without a `?`, and an escape takes six.
const MAX_SIMPLE_KEY: usize = 1000 / 6;
/// What some version reads as a boolean or as null, in some case.
const KEYWORDS: [&str; 9] = ["y", "n", "yes", "no", "on", "off", "true", "false", "null"];

/// How new YAML is laid out.
#[derive(Clone, Copy)]
pub struct YamlWriter {
    /// The columns by which a mapping is indented under its key.
    pub mapping_indent: usize,
    pub sequence_indent: usize,
    /// Whether text of several lines may be a `|` block.
    pub allows_literals: bool,
}

impl Default for YamlWriter {
    fn default() -> Self {
        Self {
            mapping_indent: 2,
            sequence_indent: 2,
            allows_literals: true,
        }
    }
}

impl YamlWriter {
    /// Writes whole lines that start at `column`. The first has been started.
    pub fn node(self, value: &Value, column: usize, out: &mut MeteredText) -> Result<()> {
        out.meter.burn(1)?;
        match value {
            Value::Array(items) if !items.is_empty() => {
                for (position, item) in items.iter().enumerate() {
                    write_margin(if position == 0 { 0 } else { column }, out)?;
                    out.push("-")?;
                    with_stack(|| self.after_dash(item, column, out))?;
                }
                Ok(())
            }
            Value::Map(map) if !map.is_empty() => {
                for (position, (key, value)) in map.iter().enumerate() {
                    write_margin(if position == 0 { 0 } else { column }, out)?;
                    write_key(key, column, out)?;
                    with_stack(|| self.after_key(value, column, out))?;
                }
                Ok(())
            }
            Value::Text(text) if self.allows_literals && column > 0 && fits_literal(text) => {
                write_literal(text, column, out)
            }
            _ => {
                write_scalar(value, out)?;
                out.push("\n")
            }
        }
    }

    /// Writes the item of a dash that stands at `column`.
    pub fn after_dash(self, item: &Value, column: usize, out: &mut MeteredText) -> Result<()> {
        out.push(" ")?;
        self.node(item, column + 2, out)
    }

    /// Writes the value of a key that starts at `column`.
    pub fn after_key(self, value: &Value, column: usize, out: &mut MeteredText) -> Result<()> {
        let indent = match value {
            Value::Array(items) if !items.is_empty() => self.sequence_indent,
            Value::Map(map) if !map.is_empty() => self.mapping_indent,
            _ => {
                out.push(" ")?;
                return self.node(value, column + self.mapping_indent, out);
            }
        };
        out.push("\n")?;
        write_margin(column + indent, out)?;
        self.node(value, column + indent, out)
    }
}

pub fn write_margin(columns: usize, out: &mut MeteredText) -> Result<()> {
    (0..columns).try_for_each(|_| out.push(" "))
}

/// Writes a key that starts at `column`, and its colon.
pub fn write_key(key: &str, column: usize, out: &mut MeteredText) -> Result<()> {
    if key.len() <= MAX_SIMPLE_KEY {
        write_text(key, out)?;
        return out.push(":");
    }
    out.push("? ")?;
    write_text(key, out)?;
    out.push("\n")?;
    write_margin(column, out)?;
    out.push(":")
}

/// Writes a value on one line, as it may stand between brackets.
pub fn write_flow(value: &Value, out: &mut MeteredText) -> Result<()> {
    out.meter.burn(1)?;
    match value {
        Value::Array(items) if !items.is_empty() => {
            for (position, item) in items.iter().enumerate() {
                out.push(if position == 0 { "[" } else { ", " })?;
                with_stack(|| write_flow(item, out))?;
            }
            out.push("]")
        }
        Value::Map(map) if !map.is_empty() => {
            for (position, (key, value)) in map.iter().enumerate() {
                out.push(if position == 0 { "{" } else { ", " })?;
                with_stack(|| write_flow_entry(key, value, out))?;
            }
            out.push("}")
        }
        Value::Text(text) if text.contains([',', ':', '?', '[', ']', '{', '}']) => {
            write_quoted(text, out)
        }
        _ => write_scalar(value, out),
    }
}

pub fn write_flow_entry(key: &Text, value: &Value, out: &mut MeteredText) -> Result<()> {
    out.push(if key.len() > MAX_SIMPLE_KEY { "? " } else { "" })?;
    write_flow(&key.clone().into(), out)?;
    out.push(": ")?;
    write_flow(value, out)
}

pub fn write_scalar(value: &Value, out: &mut MeteredText) -> Result<()> {
    match value {
        Value::Bool(holds) => out.push(if *holds { "true" } else { "false" }),
        Value::Int(n) => out.push(itoa::Buffer::new().format(*n)),
        Value::Float(x) => out.push(&float(*x)),
        Value::Char(c) => write_text(&c.to_string(), out),
        Value::Text(text) => write_text(text, out),
        Value::Blob(blob) => {
            out.meter.reserve_each(blob.bytes().len(), 3)?;
            out.push_all(&["!!binary \"", &STANDARD.encode(blob.bytes()), "\""])
        }
        Value::Array(_) => out.push("[]"),
        Value::Map(_) => out.push("{}"),
        _ => out.push("null"),
    }
}

/// Version 1.1 needs a point, and a sign in the exponent.
fn float(x: f64) -> String {
    if x.is_nan() {
        return ".nan".into();
    }
    if x.is_infinite() {
        return if x > 0.0 { ".inf" } else { "-.inf" }.into();
    }
    let text = format!("{x:?}");
    let Some((digits, exponent)) = text.split_once('e') else {
        return text;
    };
    let point = if digits.contains('.') { "" } else { ".0" };
    let sign = if exponent.starts_with('-') { "" } else { "+" };
    format!("{digits}{point}e{sign}{exponent}")
}

fn write_text(text: &str, out: &mut MeteredText) -> Result<()> {
    out.meter.burn_bytes(text.len())?;
    if fits_plain(text) {
        return out.push(text);
    }
    write_quoted(text, out)
}

pub fn write_quoted(text: &str, out: &mut MeteredText) -> Result<()> {
    out.push("\"")?;
    for c in text.chars() {
        match c {
            '"' => out.push("\\\"")?,
            '\\' => out.push("\\\\")?,
            '\n' => out.push("\\n")?,
            '\r' => out.push("\\r")?,
            '\t' => out.push("\\t")?,
            _ if is_printable(c) => out.push(c.encode_utf8(&mut [0; 4]))?,
            _ => out.push(&format!("\\u{:04X}", u32::from(c)))?,
        }
    }
    out.push("\"")
}

/// Whether a character may stand as it is, and is a line end in no version.
pub fn is_printable(c: char) -> bool {
    let is_special = matches!(
        c,
        '\u{2028}' | '\u{2029}' | '\u{feff}' | '\u{fffe}' | '\u{ffff}'
    );
    !c.is_control() && !is_special
}

/// Whether every reader takes it for this text without quotes. Numbers, dates and times all start
/// with a digit, a sign or a point.
fn fits_plain(text: &str) -> bool {
    let starts_well = text.starts_with(|c: char| c.is_alphabetic() || matches!(c, '/' | '$'))
        || text.starts_with("./");
    starts_well
        && !KEYWORDS.iter().any(|word| text.eq_ignore_ascii_case(word))
        && !text.ends_with([' ', ':'])
        && !text.contains(": ")
        && !text.contains(" #")
        && text.chars().all(is_printable)
}

/// Whether it has several lines, which a `|` block holds with no indicator of indentation.
fn fits_literal(text: &str) -> bool {
    text.contains('\n')
        && !text.starts_with(char::is_whitespace)
        && !text.ends_with("\n\n")
        && !text.lines().any(|line| line.ends_with([' ', '\t']))
        && text
            .chars()
            .all(|c| is_printable(c) || c == '\n' || c == '\t')
}

fn write_literal(text: &str, column: usize, out: &mut MeteredText) -> Result<()> {
    out.push(if text.ends_with('\n') { "|\n" } else { "|-\n" })?;
    for line in text.lines() {
        out.meter.burn(1)?;
        write_margin(if line.is_empty() { 0 } else { column }, out)?;
        out.push_all(&[line, "\n"])?;
    }
    Ok(())
}
