//! Reading JSON.

use std::ops::Range;

use serde::de::DeserializeSeed;

use super::layout::string_len;
use crate::error::{Code, Error, Result};
use crate::formats::lines::{Place, split_bom};
use crate::limits::Meter;
use crate::value::{Reader, Value};

/// Reads any JSON value under the limits. Malformed text gives an error with `code`.
pub fn parse_json(text: &str, code: Code, meter: &mut Meter) -> Result<Value> {
    parse_json_from_line(text, 1, code, meter)
}

/// Like [`parse_json`], for text that starts on `first_line` of its file.
pub fn parse_json_from_line(
    text: &str,
    first_line: usize,
    code: Code,
    meter: &mut Meter,
) -> Result<Value> {
    let (_, text) = split_bom(text);
    meter.burn_bytes(text.len())?;
    let malformed = |cause: &str, mut place: Place| -> Error {
        let hint = remedy(cause, text, place.line);
        place.line += first_line - 1;
        place.malformed(code, "JSON", cause).maybe_hint(hint)
    };

    let mut json = serde_json::Deserializer::from_str(text);
    json.disable_recursion_limit();
    let mut reader = Reader::metered(meter);
    let parsed = reader.deserialize(&mut json);
    let value = match parsed.and_then(|value| json.end().map(|()| value)) {
        Ok(value) => value,
        Err(error) => {
            let message = error.to_string();
            let cause = message.rsplit_once(" at line ").unzip().0;
            let error = malformed(cause.unwrap_or(&message), place_of(&error, text));
            return Err(reader.limit.unwrap_or(error));
        }
    };
    if reader.saw_huge_float
        && let Some(span) = oversized_integer(text)
    {
        let digits = &text[span.start..span.end.min(span.start + 60)];
        let cause = format!("the integer {digits} is too large to hold");
        return Err(malformed(&cause, Place::of(text, span.start)));
    }
    Ok(value)
}

/// serde_json counts columns in bytes.
fn place_of(error: &serde_json::Error, text: &str) -> Place {
    let line = error.line().max(1);
    let source = text.lines().nth(line - 1).unwrap_or_default();
    let column = Place::of(source, error.column().saturating_sub(1)).column;
    Place { line, column }
}

fn remedy(cause: &str, text: &str, line: usize) -> Option<String> {
    let start = text.lines().nth(line - 1).unwrap_or_default().trim_start();
    let remedy = match cause {
        _ if start.starts_with("```") => "delete the lines of the Markdown code fence",
        _ if start.starts_with(['/', '#']) => "delete the comment, since JSON has none",
        "expected value" | "invalid number"
            if start.contains("NaN") || start.contains("Infinity") =>
        {
            "write `null` for NaN and Infinity, which JSON lacks"
        }
        "trailing comma" => "delete the comma after the last item",
        "trailing characters" if line > 1 => "keep one value",
        _ if cause.starts_with("duplicate") => "keep one of the two",
        _ if cause.starts_with("the integer") => "put it in quotes",
        _ => return None,
    };
    Some(remedy.into())
}

/// Where valid JSON has an integer beyond 64 bits, which serde_json has rounded to a float.
fn oversized_integer(json: &str) -> Option<Range<usize>> {
    let bytes = json.as_bytes();
    let mut at = 0;
    while let Some(byte) = bytes.get(at) {
        match byte {
            b'"' => at += string_len(&bytes[at..]),
            b'-' | b'0'..=b'9' => {
                let is_in_number = |byte: &&u8| byte.is_ascii_digit() || b"+-.eE".contains(byte);
                let end = at + bytes[at..].iter().take_while(is_in_number).count();
                let number = &json[at..end];
                if !number.contains(['.', 'e', 'E']) && number.parse::<i64>().is_err() {
                    return Some(at..end);
                }
                at = end;
            }
            _ => at += 1,
        }
    }
    None
}
