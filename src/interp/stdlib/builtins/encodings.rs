//! Base64, SHA-256 and percent-encoding.

use base64::Engine;
use base64::engine::general_purpose::{STANDARD, STANDARD_PAD_INDIFFERENT};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_decode_str, percent_encode};
use sha2::{Digest, Sha256};

use crate::error::{Error, Result};
use crate::limits::Meter;
use crate::value::{Blob, Value};

/// How many bytes are handled between two looks at the meter. Base64 takes three at a time.
const CHUNK_BYTES: usize = 3 << 12;
/// All but RFC 3986's unreserved characters.
const ESCAPED_IN_URLS: &AsciiSet = &NON_ALPHANUMERIC
    .remove(b'-')
    .remove(b'.')
    .remove(b'_')
    .remove(b'~');

builtins! { Added, args, cx;
    /// A string or a blob, encoded in base64.
    reads "to_base64(data)" [data @ (Value::Text(_) | Value::Blob(_))] => to_base64(bytes(data), cx.meter)?;
    /// Decodes base64, also the kind for URLs, to a blob. `as_string()` makes that text.
    reads "parse_base64(text)" [Value::Text(text)] => parse_base64(text, cx.meter)?;
    /// The SHA-256 hash, or checksum, of a string or a blob, in hexadecimal.
    reads "sha256(data)" [data @ (Value::Text(_) | Value::Blob(_))] => sha256(bytes(data), cx.meter)?;
    /// Percent-encodes all but letters, digits and `-._~`, for one part of a URL.
    reads "url_encode(text)" [data @ (Value::Text(_) | Value::Blob(_))] => url_encode(bytes(data), cx.meter)?;
    /// Decodes the `%20` and its like of a URL. A `+` stays.
    reads "url_decode(text)" [Value::Text(text)] => url_decode(text, cx.meter)?;
}

fn bytes(data: &Value) -> &[u8] {
    match data {
        Value::Text(text) => text.as_bytes(),
        Value::Blob(blob) => blob.bytes(),
        _ => &[],
    }
}

fn to_base64(bytes: &[u8], meter: &mut Meter) -> Result<String> {
    let len = bytes.len().div_ceil(3) * 4;
    meter.reserve(len)?;
    let mut text = String::with_capacity(len);
    for chunk in bytes.chunks(CHUNK_BYTES) {
        meter.burn(chunk.len() / 8)?;
        STANDARD.encode_string(chunk, &mut text);
    }
    Ok(text)
}

fn parse_base64(text: &str, meter: &mut Meter) -> Result<Blob> {
    meter.reserve_each(text.len(), 2)?;
    let mut symbols = Vec::with_capacity(text.len());
    for chunk in text.as_bytes().chunks(CHUNK_BYTES) {
        meter.burn(chunk.len() / 4)?;
        // Mail and PEM break the lines, and URLs have two other symbols.
        symbols.extend(chunk.iter().filter_map(|&byte| match byte {
            b'-' => Some(b'+'),
            b'_' => Some(b'/'),
            _ if byte.is_ascii_whitespace() => None,
            _ => Some(byte),
        }));
    }
    match STANDARD_PAD_INDIFFERENT.decode(symbols) {
        Ok(bytes) => Ok(bytes.into()),
        Err(error) => Err(
            Error::bad_argument(format!("the text is not base64: {error}"))
                .with_hint("pass all of the encoded text, and nothing around it"),
        ),
    }
}

fn sha256(bytes: &[u8], meter: &mut Meter) -> Result<String> {
    meter.burn(64)?;
    let mut hasher = Sha256::new();
    for chunk in bytes.chunks(CHUNK_BYTES) {
        meter.burn(chunk.len() / 4)?;
        hasher.update(chunk);
    }
    let digest = hasher.finalize();
    let nibbles = digest.iter().flat_map(|byte| [byte >> 4, byte & 15]);
    Ok(String::from_iter(
        nibbles.filter_map(|nibble| char::from_digit(nibble.into(), 16)),
    ))
}

fn url_encode(bytes: &[u8], meter: &mut Meter) -> Result<String> {
    meter.reserve_each(bytes.len(), 3)?;
    let mut text = String::new();
    for chunk in bytes.chunks(CHUNK_BYTES) {
        meter.burn(chunk.len())?;
        text.extend(percent_encode(chunk, ESCAPED_IN_URLS));
    }
    Ok(text)
}

fn url_decode(text: &str, meter: &mut Meter) -> Result<String> {
    meter.reserve(text.len())?;
    let mut bytes = Vec::with_capacity(text.len());
    for byte in percent_decode_str(text) {
        meter.burn(1)?;
        bytes.push(byte);
    }
    String::from_utf8(bytes).map_err(|error| {
        let at = error.utf8_error().valid_up_to();
        Error::bad_argument(format!(
            "the decoded bytes are not UTF-8, from byte {at} on"
        ))
        .with_hint("if a `%` stands for itself, write it as `%25`")
    })
}
