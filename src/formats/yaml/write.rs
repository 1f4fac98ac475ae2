//! Writing YAML in block style, with only what versions 1.1 and 1.2 read alike.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;

use crate::formats::output::Output;
use crate::value::{Meter, Result, Value, with_stack};

/// A key may take 1,024 characters without a `?`, and an escape takes six.
const MAX_SIMPLE_KEY: usize = 1000 / 6;
/// What some version reads as a boolean or as null, in some case.
const KEYWORDS: [&str; 9] = ["y", "n", "yes", "no", "on", "off", "true", "false", "null"];

/// The YAML text of data.
pub fn to_yaml(value: &Value, meter: &mut Meter) -> Result<String> {
    meter.admit_data(value, "only data can be written as YAML")?;
    let mut out = Output::new(meter);
    write_node(value, "", &mut out)?;
    out.finish()
}

/// Writes whole lines, each after `margin`, but for the first, which has been started.
fn write_node(value: &Value, margin: &str, out: &mut Output) -> Result<()> {
    out.meter.burn(1)?;
    match value {
        Value::Array(items) if !items.is_empty() => with_stack(|| {
            let inner = format!("{margin}  ");
            for (position, item) in items.iter().enumerate() {
                out.push_all(&[if position == 0 { "" } else { margin }, "- "])?;
                write_node(item, &inner, out)?;
            }
            Ok(())
        }),
        Value::Map(map) if !map.is_empty() => with_stack(|| {
            let inner = format!("{margin}  ");
            for (position, (key, value)) in map.iter().enumerate() {
                out.push(if position == 0 { "" } else { margin })?;
                write_key(key, margin, out)?;
                if is_block(value) {
                    out.push_all(&["\n", &inner])?;
                } else {
                    out.push(" ")?;
                }
                write_node(value, &inner, out)?;
            }
            Ok(())
        }),
        Value::Text(text) if !margin.is_empty() && fits_literal(text) => {
            write_literal(text, margin, out)
        }
        _ => {
            write_scalar(value, out)?;
            out.push("\n")
        }
    }
}

fn is_block(value: &Value) -> bool {
    match value {
        Value::Array(items) => !items.is_empty(),
        Value::Map(map) => !map.is_empty(),
        _ => false,
    }
}

fn write_key(key: &str, margin: &str, out: &mut Output) -> Result<()> {
    if key.len() <= MAX_SIMPLE_KEY {
        write_text(key, out)?;
        return out.push(":");
    }
    out.push("? ")?;
    write_text(key, out)?;
    out.push_all(&["\n", margin, ":"])
}

fn write_scalar(value: &Value, out: &mut Output) -> Result<()> {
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

fn write_text(text: &str, out: &mut Output) -> Result<()> {
    out.meter.burn_bytes(text.len())?;
    if fits_plain(text) {
        return out.push(text);
    }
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
fn is_printable(c: char) -> bool {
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

fn write_literal(text: &str, margin: &str, out: &mut Output) -> Result<()> {
    out.push(if text.ends_with('\n') { "|\n" } else { "|-\n" })?;
    for line in text.lines() {
        out.meter.burn(1)?;
        out.push_all(&[if line.is_empty() { "" } else { margin }, line, "\n"])?;
    }
    Ok(())
}
