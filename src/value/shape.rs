//! What a value holds, how deep it is and how large it would be if written out.
//!
//! Sharing lets a value be tiny in memory and vast when walked. Containers cache their shape, so
//! asking costs only what changed since the last time, and a walk can be refused before it starts.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use super::{Handle, Target, VALUE_BYTES, Value};
use crate::error::{Code, Error, Result};

/// The most levels that a value may have when it is printed, compared, stored or converted.
pub const MAX_VALUE_DEPTH: u32 = 256;

const MAX_BYTES: u64 = (1 << 48) - 1;
const FUNCTION: u8 = 1;
/// The id of a world, or a portable record.
const WORLD: u8 = 2;
const OTHER: u8 = 4;
const COLUMN: u8 = 8;

/// A summary of a value and all that it contains.
#[derive(Clone, Copy)]
pub struct Shape {
    bytes: u64,
    levels: u32,
    holds: u8,
}

impl Shape {
    pub(super) const EMPTY: Self = Self {
        bytes: 0,
        levels: 0,
        holds: 0,
    };

    /// The shape of `value`, unless it is deeper than [`MAX_VALUE_DEPTH`].
    #[inline]
    pub fn of(value: &Value) -> Option<Self> {
        Self::at(value, 0).filter(|shape| shape.levels <= MAX_VALUE_DEPTH)
    }

    /// Like [`Self::of`], with the error that a script gets.
    #[inline]
    pub fn require(value: &Value) -> Result<Self> {
        Self::of(value).ok_or_else(Error::too_deep)
    }

    /// The bytes that the value would take if nothing in it were shared.
    pub fn bytes(self) -> usize {
        usize::try_from(self.bytes).unwrap_or(usize::MAX)
    }

    pub fn is_data(self) -> bool {
        self.holds == 0
    }

    pub fn is_data_or_worlds(self) -> bool {
        self.holds & !WORLD == 0
    }

    /// Whether anything in the value refers to an interpreter's heap or code.
    pub fn holds_functions(self) -> bool {
        self.holds & FUNCTION != 0
    }

    pub fn holds_columns(self) -> bool {
        self.holds & COLUMN != 0
    }

    /// Whether the value is data, apart from columns of numbers or booleans.
    pub fn is_data_or_columns(self) -> bool {
        self.holds & !COLUMN == 0
    }

    pub(super) fn of_bytes(len: usize) -> Self {
        Self {
            bytes: (VALUE_BYTES + len) as u64,
            ..Self::EMPTY
        }
    }

    /// That of `count` scalars.
    pub(super) fn of_slots(count: usize) -> Self {
        Self {
            bytes: (count * VALUE_BYTES) as u64,
            ..Self::EMPTY
        }
    }

    /// What is left of the shape of `count` values without the slots that they lie in.
    pub(super) fn without_slots(self, count: usize) -> Self {
        if self.bytes == MAX_BYTES {
            return self;
        }
        Self {
            bytes: self.bytes - Self::of_slots(count).bytes,
            ..self
        }
    }

    #[inline]
    pub(super) fn at(value: &Value, depth: u32) -> Option<Self> {
        let holding = |holds| Self {
            holds,
            ..Self::of_bytes(0)
        };
        let around = |inner: Self| {
            Self {
                levels: inner.levels + 1,
                ..inner
            }
            .and(holding(0))
        };
        let deeper = || (depth < MAX_VALUE_DEPTH).then_some(depth + 1);
        Some(match value {
            Value::Unit | Value::Bool(_) | Value::Int(_) | Value::Float(_) | Value::Char(_) => {
                holding(0)
            }
            Value::Text(text) => Self::of_bytes(text.len()),
            Value::Blob(blob) => Self::of_bytes(blob.bytes().len()),
            Value::Array(array) => around(array.shape_of_items(deeper()?)?),
            Value::Map(map) => around(map.shape_of_entries(deeper()?)?),
            Value::Cell(_) => holding(FUNCTION),
            Value::Function(function) => {
                let name = if let Target::Named { name, .. } = function.target() {
                    name.len()
                } else {
                    0
                };
                let own = Self {
                    holds: FUNCTION,
                    ..Self::of_bytes(name)
                };
                match function.curry() {
                    Some(curry) => around(curry.shape_of_items(deeper()?)?).and(own),
                    None => own,
                }
            }
            Value::Record(record) => {
                let own = if record.kind().is_portable {
                    WORLD
                } else {
                    OTHER
                };
                Self::of_all(record.fields(), depth)?.and(holding(own))
            }
            Value::Handle(handle) if handle.type_name() == Handle::WORLD => holding(WORLD),
            Value::Handle(_) | Value::Host(_) => holding(OTHER),
            Value::Column(column) if column.is_mixed() => holding(COLUMN | OTHER),
            Value::Column(_) => holding(COLUMN),
        })
    }

    pub(super) fn of_all(values: &[Value], depth: u32) -> Option<Self> {
        let mut all = Self::EMPTY;
        for value in values {
            all = all.and(Self::at(value, depth)?);
        }
        Some(all)
    }

    #[inline]
    pub(super) fn and(self, other: Self) -> Self {
        Self {
            bytes: (self.bytes + other.bytes).min(MAX_BYTES),
            levels: self.levels.max(other.levels).min(MAX_VALUE_DEPTH + 1),
            holds: self.holds | other.holds,
        }
    }

    /// The shape of a container once its parts `old` have become `new`. `None` if those may have
    /// been its deepest parts, or the only ones that held something.
    pub(super) fn replacing(self, old: Self, new: Self) -> Option<Self> {
        let keeps_levels = old.levels < self.levels || old.levels <= new.levels;
        let is_exact = self.bytes < MAX_BYTES && keeps_levels && old.holds & !new.holds == 0;
        is_exact.then(|| {
            Self {
                bytes: self.bytes - old.bytes,
                ..self
            }
            .and(new)
        })
    }
}

/// A container's memory of its shape.
#[derive(Default)]
pub(super) struct ShapeCache(AtomicU64);

impl ShapeCache {
    const KNOWN: u64 = 1 << 63;

    #[inline]
    pub fn get(&self) -> Option<Shape> {
        let bits = self.0.load(Relaxed);
        let levels = (bits >> 48) as u32 & 0x3ff;
        let holds = (bits >> 58) as u8 & 15;
        (bits != 0).then_some(Shape {
            bytes: bits & MAX_BYTES,
            levels,
            holds,
        })
    }

    #[inline]
    pub fn get_or(&self, compute: impl FnOnce() -> Option<Shape>) -> Option<Shape> {
        if let Some(known) = self.get() {
            return Some(known);
        }
        let shape = crate::limits::with_stack(compute)?;
        let Shape {
            bytes,
            levels,
            holds,
        } = shape;
        self.0.store(
            Self::KNOWN | u64::from(holds) << 58 | u64::from(levels) << 48 | bytes,
            Relaxed,
        );
        Some(shape)
    }

    #[inline]
    pub fn reset(&mut self) {
        // A write to each chunk on the way to an item would hold up the reads that follow it.
        if *self.0.get_mut() != 0 {
            std::hint::cold_path();
            *self.0.get_mut() = 0;
        }
    }
}

impl Clone for ShapeCache {
    /// A container is copied only in order to be changed.
    fn clone(&self) -> Self {
        Self::default()
    }
}

impl Value {
    /// The `not_data` error for this value, naming the first thing in it that is not data. `rule`
    /// says what was being done, such as "only data can be stored".
    pub fn not_data(&self, rule: &str) -> Error {
        let is_not_data = |value: &&Self| !Shape::of(value).is_some_and(Shape::is_data);
        let mut culprit = self;
        while let Some(inner) = match culprit {
            Self::Array(array) => array.iter().find(is_not_data),
            Self::Map(map) => map.values().find(is_not_data),
            _ => None,
        } {
            culprit = inner;
        }
        let hint = match culprit {
            Self::Function(_) => {
                "a closure belongs to its world: pass its source text, or call it and pass the result"
            }
            Self::Handle(_) => {
                "an id cannot be kept as data: `describe()` gives data about a world"
            }
            Self::Record(record) if record.kind().is_portable => "keep its name instead",
            Self::Record(record) if record.kind().data.is_some() => "`summary()` gives it as data",
            _ => {
                "data is (), booleans, numbers, characters, strings, blobs, and arrays and maps of those"
            }
        };
        Error::new(
            Code::NotData,
            format!("{rule}, and a {} is not data", culprit.type_name()),
        )
        .with_hint(hint)
    }
}
