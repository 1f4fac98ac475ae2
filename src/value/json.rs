//! Values through serde, and JSON in particular.

use std::cell::RefCell;
use std::fmt;
use std::ops::Range;

use serde::de::{self, DeserializeSeed, MapAccess, SeqAccess, Visitor};
use serde::{Serialize, Serializer};

use super::meter::with_stack;
use super::{Array, Code, Error, MAX_VALUE_DEPTH, Map, Meter, Result, Text, VALUE_BYTES, Value};

/// Writes a value that has been admitted. What is not data is written as its text.
impl Serialize for Value {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match self {
            Self::Unit => serializer.serialize_unit(),
            Self::Bool(b) => serializer.serialize_bool(*b),
            Self::Int(n) => serializer.serialize_i64(*n),
            Self::Float(x) => serializer.serialize_f64(*x),
            Self::Char(c) => serializer.serialize_char(*c),
            Self::Text(text) => serializer.serialize_str(text),
            Self::Blob(blob) => serializer.serialize_bytes(blob.bytes()),
            Self::Array(array) => with_stack(|| serializer.collect_seq(array.iter())),
            Self::Map(map) => with_stack(|| serializer.collect_map(map.iter().collect::<Vec<_>>())),
            Self::Record(record) if let Some(data) = record.kind().data => {
                data(record.fields()).serialize(serializer)
            }
            other => serializer.serialize_str(&other.preview(1 << 16)),
        }
    }
}

/// Compact JSON, with floats as Rhai's own `to_json` writes them.
struct RhaiFloats;

impl serde_json::ser::Formatter for RhaiFloats {
    fn write_f64<W: ?Sized + std::io::Write>(
        &mut self,
        out: &mut W,
        x: f64,
    ) -> std::io::Result<()> {
        write!(out, "{x:?}")
    }
}

/// The JSON text of any value.
pub fn to_json(value: &Value, meter: &mut Meter) -> Result<String> {
    struct Metered<'a>(Vec<u8>, &'a mut Meter, Option<Error>);
    impl std::io::Write for Metered<'_> {
        fn write(&mut self, more: &[u8]) -> std::io::Result<usize> {
            let len = self.0.len() + more.len();
            let grown = if len > self.0.capacity() { len } else { 0 };
            if let Err(error) = self.1.reserve(grown).and_then(|()| self.1.burn(1)) {
                self.2 = Some(error);
                return Err(std::io::ErrorKind::Other.into());
            }
            self.0.write(more)
        }

        fn flush(&mut self) -> std::io::Result<()> {
            Ok(())
        }
    }
    let shape = meter.admit(value)?;
    meter.burn_bytes(shape.bytes())?;
    let mut out = Metered(Vec::new(), meter, None);
    match value.serialize(&mut serde_json::Serializer::with_formatter(
        &mut out, RhaiFloats,
    )) {
        Ok(()) => Ok(String::from_utf8(out.0).unwrap_or_default()),
        Err(error) => Err(out.2.unwrap_or_else(|| Error::runtime(error.to_string()))),
    }
}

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
    let text = text.trim_start_matches('\u{feff}');
    meter.burn_bytes(text.len())?;
    let limits = RefCell::new((meter, None));
    let mut json = serde_json::Deserializer::from_str(text);
    json.disable_recursion_limit();
    let parsed = Reader {
        depth: 0,
        limits: Some(&limits),
    }
    .deserialize(&mut json);
    let value = parsed
        .and_then(|value| json.end().map(|()| value))
        .map_err(|error| {
            let (message, line, column) = (error.to_string(), error.line().max(1), error.column());
            let cause = message
                .rsplit_once(" at line ")
                .map_or(&*message, |(cause, _)| cause);
            let message = format!(
                "bad JSON: {cause} at line {} column {column}",
                first_line + line - 1
            );
            limits
                .into_inner()
                .1
                .unwrap_or_else(|| Error::new(code, message).maybe_hint(remedy(cause, text, line)))
        })?;
    let Some(at) = oversized_integer(text) else {
        return Ok(value);
    };
    let line = first_line + text[..at.start].matches('\n').count();
    let digits = &text[at.start..at.end.min(at.start + 60)];
    Err(Error::new(
        code,
        format!("bad JSON: the integer {digits} is too large to hold at line {line}"),
    )
    .with_hint("put it in quotes"))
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
        "trailing characters" if line > 1 => {
            "keep one value; a file with one a line is named .jsonl"
        }
        _ if cause.starts_with("duplicate") => "keep one of the two",
        _ if cause.starts_with("the integer") => "put it in quotes",
        _ => return None,
    };
    Some(remedy.into())
}

/// Where valid JSON has an integer beyond 64 bits, which serde_json has rounded to a float.
fn oversized_integer(json: &str) -> Option<Range<usize>> {
    let (bytes, mut at, mut in_string) = (json.as_bytes(), 0, false);
    while let Some(byte) = bytes.get(at) {
        match byte {
            b'"' => in_string = !in_string,
            b'\\' => at += 1,
            b'-' | b'0'..=b'9' if !in_string => {
                let is_in_number = |byte: &&u8| byte.is_ascii_digit() || b"+-.eE".contains(byte);
                let end = at + bytes[at..].iter().take_while(is_in_number).count();
                let number = &json[at..end];
                if number.len() > 18
                    && !number.contains(['.', 'e', 'E'])
                    && number.parse::<i64>().is_err()
                {
                    return Some(at..end);
                }
                at = end - 1;
            }
            _ => {}
        }
        at += 1;
    }
    None
}

/// Builds a value from any self-describing format.
#[derive(Clone, Copy)]
pub(super) struct Reader<'a, 'm> {
    pub depth: u32,
    /// The meter, and the limit that stopped the reading.
    pub limits: Option<&'a RefCell<(&'m mut Meter, Option<Error>)>>,
}

impl Reader<'_, '_> {
    fn stop<E: de::Error>(self, error: Error) -> E {
        let stopped = E::custom(error.message());
        self.limits
            .inspect(|limits| limits.borrow_mut().1 = Some(error));
        stopped
    }

    fn pay<E: de::Error>(self) -> Result<(), E> {
        let Some(limits) = self.limits else {
            return Ok(());
        };
        let paid = limits.borrow_mut().0.grow(4 * VALUE_BYTES);
        paid.map_err(|error| self.stop(error))
    }

    fn inside<E: de::Error>(self) -> Result<Self, E> {
        match self.depth < MAX_VALUE_DEPTH {
            true => Ok(Self {
                depth: self.depth + 1,
                ..self
            }),
            false => Err(self.stop(Error::too_deep())),
        }
    }
}

impl<'de> DeserializeSeed<'de> for Reader<'_, '_> {
    type Value = Value;

    fn deserialize<D: de::Deserializer<'de>>(self, deserializer: D) -> Result<Value, D::Error> {
        self.pay()?;
        with_stack(|| deserializer.deserialize_any(self))
    }
}

impl<'de> Visitor<'de> for Reader<'_, '_> {
    type Value = Value;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("data")
    }

    fn visit_unit<E>(self) -> Result<Value, E> {
        Ok(Value::Unit)
    }

    fn visit_none<E>(self) -> Result<Value, E> {
        Ok(Value::Unit)
    }

    fn visit_some<D: de::Deserializer<'de>>(self, inner: D) -> Result<Value, D::Error> {
        self.deserialize(inner)
    }

    fn visit_bool<E>(self, b: bool) -> Result<Value, E> {
        Ok(b.into())
    }

    fn visit_i64<E>(self, n: i64) -> Result<Value, E> {
        Ok(n.into())
    }

    fn visit_u64<E: de::Error>(self, n: u64) -> Result<Value, E> {
        let too_large = |_| E::custom(format!("the integer {n} is too large to hold"));
        i64::try_from(n).map(Value::Int).map_err(too_large)
    }

    fn visit_f64<E>(self, x: f64) -> Result<Value, E> {
        Ok(x.into())
    }

    fn visit_char<E>(self, c: char) -> Result<Value, E> {
        Ok(c.into())
    }

    fn visit_str<E>(self, text: &str) -> Result<Value, E> {
        Ok(text.into())
    }

    fn visit_bytes<E>(self, bytes: &[u8]) -> Result<Value, E> {
        Ok(Value::Blob(bytes.to_vec().into()))
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<Value, A::Error> {
        let (inside, mut array) = (self.inside()?, Array::new());
        while let Some(item) = items.next_element_seed(inside)? {
            array.push(item);
        }
        Ok(array.into())
    }

    fn visit_map<A: MapAccess<'de>>(self, mut entries: A) -> Result<Value, A::Error> {
        let (inside, mut map) = (self.inside()?, Map::new());
        while let Some(key) = entries.next_key::<Text>()? {
            if map.get(&key).is_some() {
                return Err(de::Error::custom(format!(
                    "duplicate key {}",
                    Value::from(key).preview(100)
                )));
            }
            map.insert(key, entries.next_value_seed(inside)?);
        }
        Ok(map.into())
    }
}
