//! Operators. Numbers, strings and containers are ours, and the rest goes to the engine.

use super::{BuiltinContext, arrays, maps, sorting, text};
use crate::error::{Error, Result};
use crate::interp::compile::code::{Operator, Prefix};
use crate::interp::fault::Fault;
use crate::interp::stdlib::natives::ReceiverAccess;
use crate::limits::with_stack;
use crate::value::{MAX_VALUE_DEPTH, Record, Text, Value};

/// Arithmetic on two integers, unless it fails or gives something else.
#[inline(always)]
pub fn integer(operator: Operator, a: i64, b: i64) -> Option<i64> {
    match operator {
        Operator::Add => a.checked_add(b),
        Operator::Subtract => a.checked_sub(b),
        Operator::Multiply => a.checked_mul(b),
        Operator::Divide => a.checked_div(b),
        Operator::Remainder => a.checked_rem(b),
        Operator::And => Some(a & b),
        Operator::Or => Some(a | b),
        Operator::Xor => Some(a ^ b),
        Operator::ShiftLeft if (0..64).contains(&b) => Some(a << b),
        Operator::ShiftRight if (0..64).contains(&b) => Some(a >> b),
        Operator::Power => a.checked_pow(b.try_into().ok()?),
        _ => None,
    }
}

#[inline(always)]
pub fn float(operator: Operator, a: f64, b: f64) -> Option<f64> {
    match operator {
        Operator::Add => Some(a + b),
        Operator::Subtract => Some(a - b),
        Operator::Multiply => Some(a * b),
        Operator::Divide => Some(a / b),
        Operator::Remainder => Some(a % b),
        Operator::Power if b == 2.0 => Some(a * a),
        Operator::Power => Some(a.powf(b)),
        _ => None,
    }
}

#[inline(always)]
fn ordered<T: Ord + ?Sized>(operator: Operator, a: &T, b: &T) -> bool {
    // One bit for each of less, equal and greater, in the order of the operators.
    const HOLDS: u32 = 0o643_152;
    let order = (a.cmp(b) as i8 + 1) as u32;
    HOLDS >> (3 * (operator as u32).min(6) + order) & 1 == 1
}

/// Whether two floats differ by so much that they compare as plain floats do.
#[inline(always)]
pub fn are_clearly_apart(a: f64, b: f64) -> bool {
    (a - b).abs() > (a.abs() + b.abs()) * (4.0 * f64::EPSILON)
}

/// Floats are equal when they differ by a rounding error, as in Rhai. The tolerance is relative, so
/// only zero equals zero.
#[inline]
fn compare_floats(operator: Operator, a: f64, b: f64) -> bool {
    let gap = if a == b {
        0.0
    } else if a.is_infinite() || b.is_infinite() {
        a - b
    } else {
        (a - b) / a.abs().max(b.abs())
    };
    let equal = gap.abs() <= f64::EPSILON;
    match operator {
        Operator::Equal => equal,
        Operator::NotEqual => !equal,
        Operator::Less => -gap > f64::EPSILON,
        Operator::LessOrEqual => -gap > -f64::EPSILON,
        Operator::Greater => gap > f64::EPSILON,
        _ => gap > -f64::EPSILON,
    }
}

/// A comparison that takes constant time and cannot fail. `operator` must be one that compares.
#[inline(always)]
pub fn compare(operator: Operator, a: &Value, b: &Value) -> Option<bool> {
    match (a, b) {
        (Value::Int(a), Value::Int(b)) => Some(ordered(operator, a, b)),
        (Value::Text(a), Value::Text(b)) if operator.equates() && b.is_short() => {
            Some(a.is(b) == (operator == Operator::Equal))
        }
        _ => compare_others(operator, a, b),
    }
}

fn compare_others(operator: Operator, a: &Value, b: &Value) -> Option<bool> {
    Some(match (a, b) {
        (Value::Float(a), Value::Float(b)) => compare_floats(operator, *a, *b),
        (Value::Text(a), Value::Text(b)) if a.len().min(b.len()) <= 64 => ordered(operator, a, b),
        (Value::Bool(a), Value::Bool(b)) => ordered(operator, a, b),
        (Value::Char(a), Value::Char(b)) => ordered(operator, a, b),
        (Value::Char(a), Value::Text(b)) => ordered(operator, &Text::from(*a), b),
        (Value::Text(a), Value::Char(b)) => ordered(operator, a, &Text::from(*b)),
        (Value::Float(a), Value::Int(b)) => compare_floats(operator, *a, *b as f64),
        (Value::Int(a), Value::Float(b)) => compare_floats(operator, *a as f64, *b),
        (Value::Unit, Value::Unit) => operator == Operator::Equal,
        (Value::Host(_), _) | (_, Value::Host(_)) => return None,
        (Value::Unit, _) | (_, Value::Unit) => operator == Operator::NotEqual,
        _ => return None,
    })
}

/// Arithmetic on numbers that cannot fail.
#[inline(always)]
pub fn arithmetic(operator: Operator, a: &Value, b: &Value) -> Option<Value> {
    match (a, b) {
        (Value::Int(a), Value::Int(b)) => integer(operator, *a, *b).map(Value::Int),
        _ => float(operator, a.as_number()?, b.as_number()?).map(Value::Float),
    }
}

pub fn binary(operator: Operator, a: &Value, b: &Value, cx: &mut BuiltinContext) -> Result<Value> {
    if operator.compares() {
        return comparison(operator, a, b, 0, cx);
    }
    if let Some(number) = arithmetic(operator, a, b) {
        return Ok(number);
    }
    match (operator, a, b) {
        (Operator::Range, Value::Int(from), Value::Int(to)) => Ok(Record::range(*from, *to).into()),
        (Operator::RangeInclusive, Value::Int(from), Value::Int(to)) => {
            Ok(Record::range_inclusive(*from, *to).into())
        }
        (Operator::And, Value::Bool(a), Value::Bool(b)) => Ok((a & b).into()),
        (Operator::Or, Value::Bool(a), Value::Bool(b)) => Ok((a | b).into()),
        (Operator::Xor, Value::Bool(a), Value::Bool(b)) => Ok((a ^ b).into()),
        (_, Value::Host(_), _) | (_, _, Value::Host(_)) => by_engine(operator, a, b, cx),
        (Operator::Add, Value::Text(_), _)
        | (Operator::Add, Value::Array(_), Value::Array(_))
        | (Operator::Add, Value::Map(_), Value::Map(_)) => {
            let mut sum = a.clone();
            update(operator, &mut sum, b, cx).map(|()| sum)
        }
        (Operator::Add, _, Value::Text(_)) | (Operator::Add, Value::Char(_), Value::Char(_)) => {
            let mut sum = text::addend(a, cx)?;
            text::append(&mut sum, b, cx).map(|()| sum.into())
        }
        _ => by_engine(operator, a, b, cx),
    }
}

fn by_engine(operator: Operator, a: &Value, b: &Value, cx: &mut BuiltinContext) -> Result<Value> {
    match cx.native(
        operator.symbol(),
        &mut [a.clone(), b.clone()],
        ReceiverAccess::Write,
    )? {
        Some(value) => Ok(value),
        None if operator.compares() && differ_in_type(a, b, cx) && !are_incomparable(a, b) => {
            Ok((operator == Operator::NotEqual).into())
        }
        None => Err(Fault::NoOperator {
            symbol: operator.symbol(),
            types: vec![cx.type_name(a), cx.type_name(b)],
        }
        .into()),
    }
}

fn differ_in_type(a: &Value, b: &Value, cx: &BuiltinContext) -> bool {
    match (a, b) {
        // Several kinds go by the name `range`, and Rhai has compared the two plain ones if it can.
        (Value::Record(a), Value::Record(b)) => {
            !a.is_a(b.kind()) && (a.as_range().is_none() || b.as_range().is_none())
        }
        _ => cx.type_name(a) != cx.type_name(b),
    }
}

/// Values of two types are just unequal, apart from these, which Rhai refuses to compare.
fn are_incomparable(a: &Value, b: &Value) -> bool {
    let types = (a.type_name(), b.type_name());
    types == ("blob", "char") || (types.0 != types.1 && is_number(a) && is_number(b))
}

/// Whether the value is a number, also of a type that only an embedder can make, such as `u8`.
fn is_number(value: &Value) -> bool {
    let bits = value.type_name().strip_prefix(['i', 'u', 'f']);
    bits.is_some_and(|bits| bits.parse::<u8>().is_ok())
}

/// Fails if one value is text and the other a number. Whatever orders values asks this of a pair
/// that it has no order for, since calling them unordered would give a wrong answer in silence.
pub fn refuse_text_against_number(a: &Value, b: &Value) -> Result<()> {
    let is_text = |value: &Value| matches!(value, Value::Text(_) | Value::Char(_));
    let (text, number) = if is_text(a) { (a, b) } else { (b, a) };
    if !is_text(text) || !is_number(number) {
        return Ok(());
    }
    let message = format!(
        "the text {} cannot be ordered against the number {number:?}",
        text.preview(60)
    );
    Err(Error::runtime(message)
        .with_hint("read the number first, with `parse_int(text)` or `parse_float(text)`"))
}

fn comparison(
    operator: Operator,
    a: &Value,
    b: &Value,
    depth: u32,
    cx: &mut BuiltinContext,
) -> Result<Value> {
    if let Some(holds) = compare(operator, a, b) {
        return Ok(holds.into());
    }
    let equates = operator.equates();
    if !equates {
        refuse_text_against_number(a, b)?;
    }
    let equal = match (a, b) {
        (Value::Text(a), Value::Text(b)) => {
            cx.meter.burn_bytes(a.len().min(b.len()))?;
            return Ok(ordered(operator, a, b).into());
        }
        (Value::Array(_), Value::Array(_)) if !equates => {
            sorting::admit_key(a, cx.meter)?;
            sorting::admit_key(b, cx.meter)?;
            let order = sorting::compare_keys(a, b).map_err(|(a, b)| sorting::unordered(a, b))?;
            return Ok(ordered(operator, &(order as i8), &0).into());
        }
        (Value::Array(a), Value::Array(b)) => {
            a.len() == b.len() && all_equal(a.iter().zip(b.iter()), depth, cx)?
        }
        (Value::Map(a), Value::Map(b)) if equates => {
            if a.len() == b.len() {
                cx.meter
                    .burn(a.keys().map(|key| 1 + key.len() / 32).sum())?;
            }
            a.len() == b.len()
                && a.keys().eq(b.keys())
                && all_equal(a.values().zip(b.values()), depth, cx)?
        }
        (Value::Handle(a), Value::Handle(b)) if equates => a == b,
        (Value::Record(a), Value::Record(b))
            if equates && !a.kind().type_name.starts_with("range") =>
        {
            a.is_a(b.kind()) && all_equal(a.fields().iter().zip(b.fields()), depth, cx)?
        }
        _ => return by_engine(operator, a, b, cx),
    };
    Ok((equal == (operator == Operator::Equal)).into())
}

fn all_equal<'v>(
    pairs: impl Iterator<Item = (&'v Value, &'v Value)>,
    depth: u32,
    cx: &mut BuiltinContext,
) -> Result<bool> {
    if depth >= MAX_VALUE_DEPTH {
        return Err(Error::too_deep());
    }
    with_stack(|| {
        for (a, b) in pairs {
            if !items_equal(a, b, depth + 1, cx)? {
                return Ok(false);
            }
        }
        Ok(true)
    })
}

/// Whether two items of containers are `==`.
#[inline]
pub fn items_equal(a: &Value, b: &Value, depth: u32, cx: &mut BuiltinContext) -> Result<bool> {
    cx.meter.burn(1)?;
    match compare(Operator::Equal, a, b) {
        Some(equal) => Ok(equal),
        None => match comparison(Operator::Equal, a, b, depth, cx) {
            Err(error) if !error.is_limit() && are_incomparable(a, b) => Ok(false),
            verdict => Ok(matches!(verdict?, Value::Bool(true))),
        },
    }
}

/// `target += operand` and its kin. On failure the target is as it was.
pub fn update(
    operator: Operator,
    target: &mut Value,
    operand: &Value,
    cx: &mut BuiltinContext,
) -> Result<()> {
    if let Some(number) = arithmetic(operator, target, operand) {
        target.overwrite(number);
        return Ok(());
    }
    match (operator, &mut *target, operand) {
        (Operator::Add, Value::Text(text), _) => return text::append(text, operand, cx),
        (Operator::Add, Value::Array(array), Value::Array(more)) => {
            return arrays::append(array, more, cx.meter);
        }
        (Operator::Add, Value::Array(array), _) => array.push(operand.clone()),
        (Operator::Add, Value::Map(map), Value::Map(more)) => {
            return maps::mix(map, more, maps::Clash::Replace, cx.meter);
        }
        (_, Value::Bool(_), Value::Bool(_)) => *target = binary(operator, target, operand, cx)?,
        (Operator::Add, Value::Blob(blob), &Value::Int(byte)) => text::push_byte(blob, byte, cx)?,
        _ => {
            let mut args = [target.take(), operand.clone()];
            let assigned = cx.native(operator.assignment(), &mut args, ReceiverAccess::Write);
            *target = args[0].take();
            if assigned?.is_none() {
                *target = binary(operator, target, operand, cx)?;
            }
        }
    }
    Ok(())
}

pub fn unary(operator: Prefix, value: &Value, cx: &mut BuiltinContext) -> Result<Value> {
    let symbol = match (operator, value) {
        (Prefix::Not, Value::Bool(b)) => return Ok((!b).into()),
        (Prefix::Minus, Value::Float(x)) => return Ok((-x).into()),
        (Prefix::Minus, Value::Int(n)) if *n != i64::MIN => return Ok((-n).into()),
        (Prefix::Not, _) => "!",
        (Prefix::Minus, _) => "-",
        (Prefix::Plus, _) => "+",
    };
    let result = cx.native(symbol, &mut [value.clone()], ReceiverAccess::Write)?;
    result.ok_or_else(|| {
        let types = vec![cx.type_name(value)];
        Fault::NoOperator { symbol, types }.into()
    })
}
