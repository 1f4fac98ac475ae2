//! Values through serde.

use std::fmt;

use foldhash::HashSet;
use serde::de::{self, DeserializeSeed, MapAccess, SeqAccess, Visitor};
use serde::{Serialize, Serializer};

use super::{Array, MAX_VALUE_DEPTH, Map, Text, VALUE_BYTES, Value};
use crate::error::Error;
use crate::limits::Meter;
use crate::limits::with_stack;

/// How many long keys a reader remembers, so that records share them.
const KEY_SLOTS: usize = 64;
/// Up to this many keys, a scan finds a duplicate sooner than a set does.
const MAX_SCANNED: usize = 64;
/// What an entry takes until its map is built.
const ENTRY_BYTES: usize = 64;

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

/// Builds a value from any self-describing format.
#[derive(Default)]
pub struct Reader<'m> {
    meter: Option<&'m mut Meter>,
    depth: u32,
    /// The entries of the maps that are open, so that each map is allocated once, at its size.
    entries: Vec<(Text, Value)>,
    long_keys: Vec<Text>,
    /// The limit that stopped the reading.
    pub limit: Option<Error>,
    /// Whether a float was read that may have been written as an integer beyond 64 bits.
    pub saw_huge_float: bool,
}

impl<'m> Reader<'m> {
    pub fn metered(meter: &'m mut Meter) -> Self {
        Self {
            meter: Some(meter),
            ..Self::default()
        }
    }

    #[cold]
    fn stop<E: de::Error>(&mut self, error: Error) -> E {
        let stopped = E::custom(error.message());
        self.limit = Some(error);
        stopped
    }

    #[inline]
    fn pay<E: de::Error>(&mut self, bytes: usize) -> Result<(), E> {
        let Some(meter) = &mut self.meter else {
            return Ok(());
        };
        meter.grow(bytes).map_err(|error| self.stop(error))
    }

    /// Reads the contents of an array or a map.
    #[inline]
    fn nested<E: de::Error>(
        &mut self,
        read: impl FnOnce(&mut Self) -> Result<Value, E>,
    ) -> Result<Value, E> {
        if self.depth >= MAX_VALUE_DEPTH {
            return Err(self.stop(Error::too_deep()));
        }
        self.depth += 1;
        let value = with_stack(|| read(self));
        self.depth -= 1;
        value
    }

    fn read_map<'de, A: MapAccess<'de>>(&mut self, mut source: A) -> Result<Map, A::Error> {
        let first = self.entries.len();
        let mut seen = HashSet::default();
        while let Some(key) = source.next_key_seed(KeyReader(self))? {
            let earlier = &self.entries[first..];
            let count = earlier.len();
            let is_duplicate = if count < MAX_SCANNED {
                earlier.iter().any(|entry| entry.0 == key)
            } else {
                if count == MAX_SCANNED {
                    seen.extend(earlier.iter().map(|entry| entry.0.clone()));
                }
                if count.is_power_of_two() {
                    self.pay(2 * count * ENTRY_BYTES)?;
                }
                !seen.insert(key.clone())
            };
            if is_duplicate {
                return Err(duplicate(&key));
            }
            let value = source.next_value_seed(&mut *self)?;
            self.entries.push((key, value));
        }
        let mut entries: Vec<_> = self.entries.drain(first..).collect();
        entries.sort_unstable_by(|a, b| a.0.cmp(&b.0));
        Ok(Map::from_sorted(entries))
    }

    fn long_key(&mut self, key: &str) -> Text {
        if self.long_keys.is_empty() {
            self.long_keys.resize(KEY_SLOTS, Text::default());
        }
        let slot = xxhash_rust::xxh3::xxh3_64(key.as_bytes()) as usize % KEY_SLOTS;
        let known = &mut self.long_keys[slot];
        if known.as_bytes() != key.as_bytes() {
            *known = key.into();
        }
        known.clone()
    }
}

#[cold]
fn duplicate<E: de::Error>(key: &Text) -> E {
    let key = Value::from(key.clone()).preview(100);
    E::custom(format!("duplicate key {key}"))
}

impl<'de> DeserializeSeed<'de> for &mut Reader<'_> {
    type Value = Value;

    #[inline]
    fn deserialize<D: de::Deserializer<'de>>(self, deserializer: D) -> Result<Value, D::Error> {
        self.pay(4 * VALUE_BYTES)?;
        deserializer.deserialize_any(self)
    }
}

impl<'de> Visitor<'de> for &mut Reader<'_> {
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
        self.saw_huge_float |= x.abs() >= i64::MAX as f64;
        Ok(x.into())
    }

    fn visit_char<E>(self, c: char) -> Result<Value, E> {
        Ok(c.into())
    }

    #[inline]
    fn visit_str<E: de::Error>(self, text: &str) -> Result<Value, E> {
        if text.len() > Text::INLINE {
            self.pay(text.len())?;
        }
        Ok(text.into())
    }

    fn visit_bytes<E>(self, bytes: &[u8]) -> Result<Value, E> {
        Ok(Value::Blob(bytes.to_vec().into()))
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<Value, A::Error> {
        self.nested(|reader| {
            let mut array = Array::new();
            while let Some(item) = items.next_element_seed(&mut *reader)? {
                array.push(item);
            }
            Ok(array.into())
        })
    }

    fn visit_map<A: MapAccess<'de>>(self, entries: A) -> Result<Value, A::Error> {
        self.nested(|reader| reader.read_map(entries).map(Value::Map))
    }
}

/// Reads the key of an entry.
struct KeyReader<'r, 'm>(&'r mut Reader<'m>);

impl<'de> DeserializeSeed<'de> for KeyReader<'_, '_> {
    type Value = Text;

    #[inline]
    fn deserialize<D: de::Deserializer<'de>>(self, deserializer: D) -> Result<Text, D::Error> {
        deserializer.deserialize_str(self)
    }
}

impl Visitor<'_> for KeyReader<'_, '_> {
    type Value = Text;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a string")
    }

    #[inline]
    fn visit_str<E: de::Error>(self, key: &str) -> Result<Text, E> {
        if key.len() <= Text::INLINE {
            return Ok(key.into());
        }
        self.0.pay(key.len())?;
        Ok(self.0.long_key(key))
    }
}
