//! Writing compact JSON.

use crate::error::Result;
use crate::formats::output::MeteredText;
use crate::limits::{Meter, with_stack};
use crate::value::Value;

/// The text of a value that has been admitted. What is not data is written as its text.
pub fn compact(value: &Value, meter: &mut Meter) -> Result<String> {
    let mut out = MeteredText::new(meter);
    write_value(value, &mut out)?;
    out.finish()
}

fn write_value(value: &Value, out: &mut MeteredText) -> Result<()> {
    out.meter.burn(1)?;
    match value {
        Value::Unit => out.push("null"),
        Value::Bool(true) => out.push("true"),
        Value::Bool(false) => out.push("false"),
        Value::Int(n) => out.push(itoa::Buffer::new().format(*n)),
        Value::Float(x) => write_float(*x, out),
        Value::Char(c) => write_string(c.encode_utf8(&mut [0; 4]).as_bytes(), out),
        Value::Text(text) => write_string(text.as_bytes(), out),
        Value::Blob(blob) => write_items(blob.bytes().iter(), "[", "]", out, |byte, out| {
            write_value(&Value::Int(i64::from(*byte)), out)
        }),
        Value::Array(array) => write_items(array.iter(), "[", "]", out, write_value),
        Value::Map(map) => write_items(map.iter(), "{", "}", out, |(key, value), out| {
            write_string(key.as_bytes(), out)?;
            out.push(":")?;
            write_value(value, out)
        }),
        Value::Record(record) if let Some(data) = record.kind().data => {
            write_value(&data(record.fields()), out)
        }
        other => write_string(other.preview(1 << 16).as_bytes(), out),
    }
}

#[inline]
fn write_items<T>(
    items: impl Iterator<Item = T>,
    open: &str,
    close: &str,
    out: &mut MeteredText,
    write_item: impl Fn(T, &mut MeteredText) -> Result<()>,
) -> Result<()> {
    out.push(open)?;
    with_stack(|| -> Result<()> {
        for (position, item) in items.enumerate() {
            if position > 0 {
                out.push(",")?;
            }
            write_item(item, out)?;
        }
        Ok(())
    })?;
    out.push(close)
}

/// Writes a float as Rhai's own `to_json` does.
fn write_float(x: f64, out: &mut MeteredText) -> Result<()> {
    if !x.is_finite() {
        out.push("null")
    } else if (1e-4..1e15).contains(&x.abs()) {
        // Without an exponent, the quicker formatter spells it the same.
        out.push(zmij::Buffer::new().format_finite(x))
    } else {
        out.push(&format!("{x:?}"))
    }
}

#[inline]
pub fn write_string(mut text: &[u8], out: &mut MeteredText) -> Result<()> {
    let needs_escape = |byte: &u8| (*byte < b' ') | (*byte == b'"') | (*byte == b'\\');
    out.push("\"")?;
    // Most strings need no escape, and a scan that cannot stop early is vectorised.
    if text
        .iter()
        .fold(false, |any, byte| any | needs_escape(byte))
    {
        while let Some(at) = text.iter().position(needs_escape) {
            out.push_bytes(&text[..at])?;
            write_escape(text[at], out)?;
            text = &text[at + 1..];
        }
    }
    out.push_bytes(text)?;
    out.push("\"")
}

fn write_escape(byte: u8, out: &mut MeteredText) -> Result<()> {
    out.meter.burn(1)?;
    match byte {
        b'"' => out.push("\\\""),
        b'\\' => out.push("\\\\"),
        b'\n' => out.push("\\n"),
        b'\r' => out.push("\\r"),
        b'\t' => out.push("\\t"),
        0x08 => out.push("\\b"),
        0x0c => out.push("\\f"),
        _ => out.push(&format!("\\u{byte:04x}")),
    }
}
