//! One order and one equality for all data. As in scripts, 1 equals 1.0 and 'a' equals "a".

use std::cmp::Ordering;
use std::hash::{Hash, Hasher};

use crate::error::Result;
use crate::interp::{compare_keys, hash_as_compared};
use crate::limits::{Meter, with_stack};
use crate::value::{Shape, Text, Value};

/// A value as a key of an index or a cell of a row.
#[derive(Clone, Default)]
pub struct Datum(pub Value);

fn rank(value: &Value) -> u8 {
    match value {
        Value::Unit => 0,
        Value::Bool(_) => 1,
        Value::Int(_) | Value::Float(_) => 2,
        Value::Char(_) | Value::Text(_) => 3,
        Value::Blob(_) => 4,
        Value::Array(_) => 5,
        _ => 6,
    }
}

/// Whether the two are of one kind: both numbers, both text, both arrays, and so on.
pub fn are_of_one_kind(a: &Value, b: &Value) -> bool {
    rank(a) == rank(b)
}

/// By kind, and then by content. NaN equals itself, and comes after all numbers.
#[inline]
pub fn order(a: &Value, b: &Value) -> Ordering {
    match (a, b) {
        (Value::Text(a), Value::Text(b)) => a.cmp(b),
        (Value::Int(a), Value::Int(b)) => a.cmp(b),
        _ => order_others(a, b),
    }
}

fn order_others(a: &Value, b: &Value) -> Ordering {
    match (a, b) {
        (Value::Char(a), Value::Text(b)) => Text::from(*a).cmp(b),
        (Value::Text(a), Value::Char(b)) => a.cmp(&Text::from(*b)),
        (Value::Blob(a), Value::Blob(b)) => a.bytes().cmp(b.bytes()),
        (Value::Array(a), Value::Array(b)) => with_stack(|| {
            let mut items = a.iter().zip(b.iter()).map(|(a, b)| order(a, b));
            let first_difference = items.find(|order| order.is_ne());
            first_difference.unwrap_or(a.len().cmp(&b.len()))
        }),
        (Value::Map(a), Value::Map(b)) => with_stack(|| {
            let pairs = a.iter().zip(b.iter());
            let mut entries = pairs.map(|(a, b)| a.0.cmp(b.0).then_with(|| order(a.1, b.1)));
            let first_difference = entries.find(|order| order.is_ne());
            first_difference.unwrap_or(a.len().cmp(&b.len()))
        }),
        _ => compare_keys(a, b).unwrap_or_else(|_| rank(a).cmp(&rank(b))),
    }
}

#[inline]
pub fn are_equal(a: &Value, b: &Value) -> bool {
    match (a, b) {
        (Value::Text(a), Value::Text(b)) => a == b,
        _ => order(a, b).is_eq(),
    }
}

/// The bytes that comparing or hashing the value may have to look at.
#[inline]
pub fn weight(value: &Value) -> usize {
    match value {
        Value::Text(text) => text.len(),
        _ if value.is_scalar() => 0,
        _ => Shape::of(value).map_or(0, Shape::bytes),
    }
}

/// Burns the fuel for one comparison or one hash of the value.
#[inline]
pub fn pay_for(value: &Value, meter: &mut Meter) -> Result<()> {
    meter.burn(1)?;
    meter.burn_bytes(weight(value))
}

impl PartialEq for Datum {
    #[inline]
    fn eq(&self, other: &Self) -> bool {
        are_equal(&self.0, &other.0)
    }
}

impl Eq for Datum {}

impl Ord for Datum {
    #[inline]
    fn cmp(&self, other: &Self) -> Ordering {
        order(&self.0, &other.0)
    }
}

impl PartialOrd for Datum {
    #[inline]
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl Hash for Datum {
    #[inline]
    fn hash<H: Hasher>(&self, state: &mut H) {
        match &self.0 {
            Value::Text(text) => text.hash(state),
            Value::Char(c) => Text::from(*c).hash(state),
            other => hash_as_compared(other, state),
        }
    }
}
