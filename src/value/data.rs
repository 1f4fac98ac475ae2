//! Values as an embedder sees them.

use std::fmt;

use rhai::Dynamic;
use serde::de::{DeserializeOwned, DeserializeSeed};
use serde::{Deserialize, Serialize};

use super::{DisplayWriter, Map, Reader, Style, Value};
use crate::error::{Error, Result};

/// A value outside any world: an input, a result, or an argument of a capability.
///
/// It is cheap to clone and safe to walk, since a value that is too deep or too large never leaves
/// its world. A result may also hold what is not data, such as a closure. That can be shown, but
/// no world takes a closure in again.
///
/// `==` is exact: `1` differs from `1.0`.
///
/// ```
/// use manyworlds::Data;
///
/// let point = Data::map([("x", Data::from(3)), ("tags", Data::from_iter(["a", "b"]))]);
/// assert_eq!(point.to_string(), r#"#{"tags": ["a", "b"], "x": 3}"#);
/// assert_eq!(point.get("tags").unwrap().to::<Vec<String>>()?, ["a", "b"]);
/// # Ok::<(), manyworlds::Error>(())
/// ```
#[derive(Clone, Default, PartialEq)]
pub struct Data(pub(crate) Value);

impl Data {
    /// `()`, which is also JSON's `null`.
    pub const UNIT: Self = Self(Value::Unit);

    /// Converts any Rust value through serde.
    pub fn from_serde(value: impl Serialize) -> Result<Self> {
        Self::from_dynamic(
            rhai::serde::to_dynamic(value)
                .map_err(|error| Error::bad_argument(error.to_string()))?,
        )
    }

    /// Converts to any Rust type through serde. Integers are taken where floats are wanted.
    /// As in JSON, an infinity or a NaN counts as `()`: [`Self::as_float`] gives those.
    pub fn to<T: DeserializeOwned>(&self) -> Result<T> {
        let converted = serde_json::to_value(self).and_then(serde_json::from_value);
        converted.map_err(|error| Error::bad_argument(error.to_string()))
    }

    /// Converts from Rhai. An embedder's own types come along as they are.
    pub fn from_dynamic(dynamic: Dynamic) -> Result<Self> {
        Value::from_dynamic(dynamic).map(Self)
    }

    /// Converts to Rhai. A closure or an id gives `unsupported`.
    pub fn to_dynamic(&self) -> Result<Dynamic> {
        self.0.clone().into_dynamic()
    }

    /// A map of these entries.
    pub fn map<K: AsRef<str>, V: Into<Self>>(entries: impl IntoIterator<Item = (K, V)>) -> Self {
        let entries = entries
            .into_iter()
            .map(|(key, value)| (key.as_ref().into(), value.into().0));
        Self(entries.collect::<Map>().into())
    }

    /// A blob of these bytes.
    pub fn blob(bytes: Vec<u8>) -> Self {
        Self(Value::Blob(bytes.into()))
    }

    /// The name that `type_of` gives, such as `"i64"`, `"string"` or `"Posterior"`.
    pub fn type_name(&self) -> &'static str {
        self.0.type_name()
    }

    /// Whether this is `()`.
    pub fn is_unit(&self) -> bool {
        self.0.is_unit()
    }

    /// The boolean, if this is one.
    pub fn as_bool(&self) -> Option<bool> {
        if let Value::Bool(b) = self.0 {
            Some(b)
        } else {
            None
        }
    }

    /// The integer, if this is one.
    pub fn as_int(&self) -> Option<i64> {
        self.0.as_int()
    }

    /// The number, if this is a float or an integer.
    pub fn as_float(&self) -> Option<f64> {
        self.0.as_number()
    }

    /// The text, if this is a string.
    pub fn as_str(&self) -> Option<&str> {
        self.0.as_text().map(|text| text.as_str())
    }

    /// The bytes of a blob or of a string.
    pub fn as_bytes(&self) -> Option<&[u8]> {
        match &self.0 {
            Value::Blob(blob) => Some(blob.bytes()),
            other => other.as_text().map(|text| text.as_bytes()),
        }
    }

    /// A field, if this is a map that has it.
    pub fn get(&self, key: &str) -> Option<Self> {
        self.0.as_map()?.field(key).cloned().map(Self)
    }

    /// The items of an array. Any other value has none.
    pub fn items(&self) -> impl Iterator<Item = Self> {
        self.0
            .as_array()
            .into_iter()
            .flat_map(|array| array.iter().cloned().map(Self))
    }

    /// The entries of a map, in key order. Any other value has none.
    pub fn entries(&self) -> impl Iterator<Item = (&str, Self)> {
        let entries = self.0.as_map().into_iter().flat_map(Map::iter);
        entries.map(|(key, value)| (key.as_str(), Self(value.clone())))
    }

    /// The debug form, cut to about `max_bytes` and then ended with `...`.
    pub fn preview(&self, max_bytes: usize) -> String {
        self.0.preview(max_bytes)
    }
}

macro_rules! data_from {
    ($($source:ty),*) => {$(
        impl From<$source> for Data {
            fn from(value: $source) -> Self {
                Self(value.into())
            }
        }
    )*};
}

data_from!(bool, i64, f64, char, &str, String);

impl From<i32> for Data {
    fn from(n: i32) -> Self {
        i64::from(n).into()
    }
}

impl From<()> for Data {
    fn from((): ()) -> Self {
        Self::UNIT
    }
}

impl<T: Into<Data>> FromIterator<T> for Data {
    fn from_iter<I: IntoIterator<Item = T>>(items: I) -> Self {
        Self(items.into_iter().map(|item| item.into().0).collect())
    }
}

/// As `print` writes it.
impl fmt::Display for Data {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        DisplayWriter::BARE.write(f, &self.0, Style::Plain)
    }
}

/// As `debug` writes it: strings have their quotes.
impl fmt::Debug for Data {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        DisplayWriter::BARE.write(f, &self.0, Style::Debug)
    }
}

impl Serialize for Data {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        self.0.serialize(serializer)
    }
}

impl<'de> Deserialize<'de> for Data {
    fn deserialize<D: serde::Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Reader::default().deserialize(deserializer).map(Self)
    }
}
