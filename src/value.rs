//! The values of scripts. This layer never knows what runs it.
//!
//! Containers are shared and copied on write. That gives Rhai's by-value meaning without the
//! copies, and it is why cloning the state of a world costs next to nothing.

mod admit;
mod array;
mod boxed;
mod caught;
pub mod column;
mod data;
mod display;
mod dynamic;
mod map;
mod quote;
mod serde;
mod shape;
mod table;
mod text;

use std::hash::{Hash, Hasher};
use std::mem::ManuallyDrop;

pub use array::Array;
pub use boxed::{Blob, Function, Handle, HostValue, Kind, RANGE, RANGE_INCLUSIVE, Record, Target};
pub use column::Column;
pub use data::Data;
pub use display::{DisplayWriter, Style};
pub use map::{CachedKey, Map};
pub use quote::Quoted;
pub use serde::Reader;
pub use shape::{MAX_VALUE_DEPTH, Shape};
pub use table::Table;
pub use text::Text;

use crate::limits::with_stack;

/// A script's value: 16 bytes, with scalars and short strings inline.
#[derive(Default)]
pub enum Value {
    #[default]
    Unit,
    Bool(bool),
    Int(i64),
    Float(f64),
    Char(char),
    /// Stands in a variable that a closure has captured. It is never inside an array or a map
    /// that a script can see.
    Cell(Cell),
    Text(Text),
    Array(Array),
    Map(Map),
    Blob(Blob),
    Function(Function),
    Record(Record),
    Handle(Handle),
    Host(HostValue),
    /// One value for each of the particles that run in lockstep. It never leaves their machine.
    Column(Column),
}

/// A captured variable: an index into its own interpreter's heap, never a shared pointer.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Cell {
    pub index: u32,
    pub constant: bool,
}

/// The bytes that one value takes in a container.
pub const VALUE_BYTES: usize = size_of::<Value>();

impl Value {
    /// The name that `type_of` gives, except for an embedder's types, which only the engine knows.
    pub fn type_name(&self) -> &'static str {
        match self {
            Self::Unit => "()",
            Self::Bool(_) => "bool",
            Self::Int(_) => "i64",
            Self::Float(_) => "f64",
            Self::Char(_) => "char",
            Self::Cell(_) => "variable",
            Self::Text(_) => "string",
            Self::Array(_) => "array",
            Self::Map(_) => "map",
            Self::Blob(_) => "blob",
            Self::Function(_) => "Fn",
            Self::Record(record) => record.kind().type_name,
            Self::Handle(handle) => handle.type_name(),
            Self::Host(host) => host.dynamic().type_name(),
            Self::Column(_) => "column",
        }
    }

    #[inline]
    pub fn is_unit(&self) -> bool {
        matches!(self, Self::Unit)
    }

    /// Whether the value owns nothing, so that it can be overwritten without being dropped.
    #[inline(always)]
    pub fn is_scalar(&self) -> bool {
        matches!(
            self,
            Self::Unit | Self::Bool(_) | Self::Int(_) | Self::Float(_) | Self::Char(_)
        )
    }

    /// Drops what the value owns or stands for. A scalar stays as it is.
    #[inline(always)]
    pub fn release(&mut self) {
        #[cold]
        #[inline(never)]
        fn empty(value: &mut Value) {
            *value = Value::Unit;
        }
        if !self.is_scalar() {
            std::hint::cold_path();
            empty(self);
        }
    }

    /// Drops the value, sparing a scalar the call to the destructor.
    #[inline(always)]
    pub fn discard(self) {
        if self.is_scalar() {
            std::mem::forget(self);
        }
    }

    /// Replaces the value, sparing a scalar the call to the destructor.
    #[inline(always)]
    pub fn overwrite(&mut self, value: Self) {
        // If it needed dropping on a panic, it would have to be built in memory and then moved.
        let value = ManuallyDrop::new(value);
        self.release();
        std::mem::forget(std::mem::replace(self, ManuallyDrop::into_inner(value)));
    }

    /// `*self = source.clone()`, as quickly as it can be done for a number.
    #[inline(always)]
    pub fn copy_from(&mut self, source: &Self) {
        #[inline(never)]
        fn copy_other(target: &mut Value, source: &Value) {
            target.overwrite(source.clone());
        }
        if let Self::Int(n) = *source {
            self.overwrite(Self::Int(n));
        } else if let Self::Float(x) = *source {
            self.overwrite(Self::Float(x));
        } else {
            copy_other(self, source);
        }
    }

    /// Moves `source` here, and leaves a scalar there. A value that has just been written is read
    /// in the same pieces, since reading it whole would stall the processor.
    #[inline(always)]
    pub fn take_from(&mut self, source: &mut Self) {
        if let Self::Int(n) = *source {
            return self.overwrite(Self::Int(n));
        }
        if let Self::Float(x) = *source {
            return self.overwrite(Self::Float(x));
        }
        match *source {
            Self::Unit => self.overwrite(Self::Unit),
            Self::Bool(holds) => self.overwrite(Self::Bool(holds)),
            _ => match source.take() {
                Self::Array(array) => self.overwrite(Self::Array(array)),
                Self::Map(map) => self.overwrite(Self::Map(map)),
                Self::Record(record) => self.overwrite(Self::Record(record)),
                other => self.overwrite(other),
            },
        }
    }

    /// Moves the value out, leaving `()`.
    #[inline(always)]
    pub fn take(&mut self) -> Self {
        std::mem::take(self)
    }

    #[inline]
    pub fn as_int(&self) -> Option<i64> {
        if let Self::Int(n) = self {
            Some(*n)
        } else {
            None
        }
    }

    /// A float, or an integer as one.
    #[inline(always)]
    pub fn as_number(&self) -> Option<f64> {
        match self {
            Self::Float(x) => Some(*x),
            Self::Int(n) => Some(*n as f64),
            _ => None,
        }
    }

    #[inline]
    pub fn as_text(&self) -> Option<&Text> {
        if let Self::Text(text) = self {
            Some(text)
        } else {
            None
        }
    }

    #[inline]
    pub fn as_array(&self) -> Option<&Array> {
        if let Self::Array(array) = self {
            Some(array)
        } else {
            None
        }
    }

    #[inline(always)]
    pub fn as_array_mut(&mut self) -> Option<&mut Array> {
        if let Self::Array(array) = self {
            Some(array)
        } else {
            None
        }
    }

    #[inline(always)]
    pub fn as_map_mut(&mut self) -> Option<&mut Map> {
        if let Self::Map(map) = self {
            Some(map)
        } else {
            None
        }
    }

    #[inline]
    pub fn as_map(&self) -> Option<&Map> {
        if let Self::Map(map) = self {
            Some(map)
        } else {
            None
        }
    }

    /// Whether two values are one and the same, in constant time: equal scalars, or one
    /// allocation.
    #[inline]
    pub fn is(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::Unit, Self::Unit) => true,
            (Self::Bool(a), Self::Bool(b)) => a == b,
            (Self::Int(a), Self::Int(b)) => a == b,
            (Self::Float(a), Self::Float(b)) => a.to_bits() == b.to_bits(),
            (Self::Char(a), Self::Char(b)) => a == b,
            (Self::Cell(a), Self::Cell(b)) => a == b,
            (Self::Text(a), Self::Text(b)) => a.is(b),
            (Self::Array(a), Self::Array(b)) => a.address() == b.address(),
            (Self::Map(a), Self::Map(b)) => a.address() == b.address(),
            (Self::Blob(a), Self::Blob(b)) => a.is(b),
            (Self::Function(a), Self::Function(b)) => a.is(b),
            (Self::Record(a), Self::Record(b)) => a.is(b),
            (Self::Handle(a), Self::Handle(b)) => a.is(b),
            (Self::Host(a), Self::Host(b)) => a.is(b),
            (Self::Column(a), Self::Column(b)) => a.is(b),
            _ => false,
        }
    }
}

impl Clone for Value {
    #[inline(always)]
    fn clone(&self) -> Self {
        match self {
            Self::Unit => Self::Unit,
            Self::Bool(b) => Self::Bool(*b),
            Self::Int(n) => Self::Int(*n),
            Self::Float(x) => Self::Float(*x),
            Self::Char(c) => Self::Char(*c),
            Self::Cell(cell) => Self::Cell(*cell),
            Self::Text(text) => Self::Text(text.clone()),
            Self::Array(array) => Self::Array(array.clone()),
            Self::Map(map) => Self::Map(map.clone()),
            Self::Blob(blob) => Self::Blob(blob.clone()),
            Self::Function(function) => Self::Function(function.clone()),
            Self::Record(record) => Self::Record(record.clone()),
            Self::Handle(handle) => Self::Handle(handle.clone()),
            Self::Host(host) => Self::Host(host.clone()),
            Self::Column(column) => Self::Column(column.clone()),
        }
    }

    // Particles mostly share their values, and a reference count that is left alone is one that
    // threads do not fight over.
    #[inline(always)]
    fn clone_from(&mut self, source: &Self) {
        match (&*self, source) {
            (Self::Unit, Self::Unit) => {}
            (Self::Cell(own), Self::Cell(other)) if own == other => {}
            (_, Self::Int(_) | Self::Float(_)) => self.copy_from(source),
            _ if self.is(source) => {}
            _ => self.copy_from(source),
        }
    }
}

/// Exact, structural equality: `1` differs from `1.0`, and floats compare by their bits. It is
/// not metered, so one side must have passed [`Meter::admit`].
impl PartialEq for Value {
    fn eq(&self, other: &Self) -> bool {
        self.is(other)
            || match (self, other) {
                (Self::Text(a), Self::Text(b)) => a == b,
                (Self::Blob(a), Self::Blob(b)) => a.bytes() == b.bytes(),
                (Self::Array(a), Self::Array(b)) => a.len() == b.len() && a.iter().eq(b.iter()),
                (Self::Map(a), Self::Map(b)) => a.len() == b.len() && a.iter().eq(b.iter()),
                (Self::Record(a), Self::Record(b)) => a.is_a(b.kind()) && a.fields() == b.fields(),
                _ => false,
            }
    }
}

impl Eq for Value {}

/// Tells data apart, and is not metered either.
impl Hash for Value {
    fn hash<H: Hasher>(&self, state: &mut H) {
        std::mem::discriminant(self).hash(state);
        with_stack(|| match self {
            Self::Bool(holds) => holds.hash(state),
            Self::Int(n) => n.hash(state),
            Self::Float(x) => x.to_bits().hash(state),
            Self::Char(c) => c.hash(state),
            Self::Text(text) => text.hash(state),
            Self::Blob(blob) => blob.bytes().hash(state),
            Self::Array(array) => {
                array.len().hash(state);
                for item in array.iter() {
                    item.hash(state);
                }
            }
            Self::Map(map) => {
                map.len().hash(state);
                for entry in map.iter() {
                    entry.hash(state);
                }
            }
            _ => {}
        });
    }
}

macro_rules! value_from {
    ($($source:ty => $variant:ident,)*) => {$(
        impl From<$source> for Value {
            #[inline]
            fn from(value: $source) -> Self {
                Self::$variant(value.into())
            }
        }
    )*};
}

value_from! {
    bool => Bool, i64 => Int, f64 => Float, char => Char, Text => Text, &str => Text,
    String => Text, Array => Array, Map => Map, Blob => Blob, Function => Function,
    Record => Record, Handle => Handle, Column => Column,
}

impl From<()> for Value {
    fn from((): ()) -> Self {
        Self::Unit
    }
}

impl From<usize> for Value {
    fn from(count: usize) -> Self {
        Self::Int(i64::try_from(count).unwrap_or(i64::MAX))
    }
}

impl<T: Into<Value>> From<Option<T>> for Value {
    fn from(option: Option<T>) -> Self {
        option.map_or(Self::Unit, Into::into)
    }
}

impl<T: Into<Value>> FromIterator<T> for Value {
    fn from_iter<I: IntoIterator<Item = T>>(items: I) -> Self {
        Self::Array(items.into_iter().map(Into::into).collect())
    }
}

/// Builds a map value: `fields! { "status" => "done", "value" => 3_i64 }`.
macro_rules! fields {
    ($($key:literal => $value:expr),* $(,)?) => {
        $crate::value::Value::Map(
            [$(($crate::value::Text::from($key), $crate::value::Value::from($value))),*]
                .into_iter()
                .collect(),
        )
    };
}
pub(crate) use fields;
