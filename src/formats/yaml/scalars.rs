//! What the scalars of YAML 1.2's core schema mean.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;

use crate::value::Value;

/// The value of a scalar without quotes or a tag, or else why it has none.
pub fn resolve(text: &str) -> Result<Value, String> {
    Ok(match text {
        "" | "~" | "null" | "Null" | "NULL" => Value::Unit,
        "true" | "True" | "TRUE" => true.into(),
        "false" | "False" | "FALSE" => false.into(),
        ".nan" | ".NaN" | ".NAN" => f64::NAN.into(),
        _ => number(text)?.unwrap_or_else(|| text.into()),
    })
}

/// The value of a scalar with one of the standard tags, such as `!!str`.
pub fn resolve_as(tag: &str, text: &str) -> Result<Value, String> {
    let value = match tag {
        "str" | "timestamp" => Some(text.into()),
        "binary" => {
            let digits: String = text.split_whitespace().collect();
            let bytes = STANDARD.decode(digits).ok();
            bytes.map(|bytes| Value::Blob(bytes.into()))
        }
        "float" if is_float(text) => text.parse().ok().map(Value::Float),
        _ => Some(resolve(text)?).filter(|value| {
            matches!(
                (tag, value),
                ("null", Value::Unit)
                    | ("bool", Value::Bool(_))
                    | ("int", Value::Int(_))
                    | ("float", Value::Float(_))
            )
        }),
    };
    value.ok_or_else(|| format!("{} is not a !!{tag}", Value::from(text).preview(60)))
}

fn number(text: &str) -> Result<Option<Value>, String> {
    let too_large = || format!("the number {text:.60} is too large to hold");
    let unsigned = text.strip_prefix(['+', '-']).unwrap_or(text);
    let (digits, signed, radix) = match text.split_at_checked(2) {
        Some(("0x", digits)) => (digits, digits, 16),
        Some(("0o", digits)) => (digits, digits, 8),
        _ => (unsigned, text, 10),
    };
    if !digits.is_empty() && digits.chars().all(|c| c.is_digit(radix)) {
        let integer = i64::from_str_radix(signed, radix).map_err(|_| too_large())?;
        return Ok(Some(integer.into()));
    }
    if matches!(unsigned, ".inf" | ".Inf" | ".INF") {
        let sign = if text.starts_with('-') { -1.0 } else { 1.0 };
        return Ok(Some((sign * f64::INFINITY).into()));
    }
    match text.parse::<f64>() {
        Ok(x) if x.is_finite() => Ok(Some(x.into())),
        _ if is_float(text) => Err(too_large()),
        _ => Ok(None),
    }
}

/// Rust spells floats as YAML does, but for words such as `inf`.
fn is_float(text: &str) -> bool {
    text.contains(|c: char| c.is_ascii_digit()) && text.parse::<f64>().is_ok()
}
