//! Short cuts for the commonest keys and comparators, such as `|row| row.team`, `|row| -row.score`
//! and `|a, b| a.age - b.age`, which need no calls.

use std::cmp::Ordering;

use super::indexing::stored;
use super::operators::{self, are_clearly_apart};
use super::sorting::{self, merge_sort};
use crate::error::Result;
use crate::interp::compile::code::{Bytecode, Op, Operand, Operator, Prefix, Reg, THIS};
use crate::limits::Meter;
use crate::value::{Array, Text, VALUE_BYTES, Value};

const FIRST: Reg = THIS + 1;
const SECOND: Reg = THIS + 2;

/// A parameter, and the constant keys that lead from it to one of its parts.
struct Projection<'a> {
    parameter: Reg,
    path: Vec<&'a Value>,
}

impl<'a> Projection<'a> {
    /// What `operand` holds after `ops`, which are all `Get`s.
    fn of(closure: &'a Bytecode, ops: &[Op], operand: Operand) -> Option<Self> {
        let register = (!operand.is_constant()).then(|| operand.index() as Reg)?;
        let place = ops.iter().find_map(|op| match *op {
            Op::Get { dst, place } if dst == register => closure.places.get(place as usize),
            _ => None,
        });
        let Some(place) = place else {
            return Some(Self {
                parameter: register,
                path: Vec::new(),
            });
        };
        let constant = |key: Operand| {
            closure
                .constants
                .get(key.index())
                .filter(|_| key.is_constant())
        };
        let path = place
            .steps
            .iter()
            .map(|step| constant(step.key))
            .collect::<Option<_>>()?;
        // A parameter that is assigned to is no longer what was passed.
        (register as usize > closure.params.len()).then_some(Self {
            parameter: place.root,
            path,
        })
    }

    /// What `finish` makes of that part of each item, if each has it and `finish` takes it.
    fn apply(
        &self,
        items: &Array,
        meter: &mut Meter,
        finish: impl Fn(&Value) -> Option<Value>,
    ) -> Result<Option<Array>> {
        meter.reserve_each(items.len(), VALUE_BYTES)?;
        let mut parts = Array::new();
        for item in items.iter() {
            meter.burn(self.path.len())?;
            let Some(part) = self
                .path
                .iter()
                .try_fold(item, |value, key| stored(value, key))
                .and_then(&finish)
            else {
                return Ok(None);
            };
            parts.push(part);
        }
        Ok(Some(parts))
    }
}

/// `a ? b`, if that takes constant time and cannot fail.
#[inline(always)]
fn combine(operator: Operator, a: &Value, b: &Value) -> Option<Value> {
    if operator.compares() {
        operators::compare(operator, a, b).map(Value::Bool)
    } else {
        operators::arithmetic(operator, a, b)
    }
}

fn negate(number: &Value) -> Option<Value> {
    match *number {
        Value::Int(n) => n.checked_neg().map(Value::Int),
        Value::Float(x) => Some(Value::Float(-x)),
        _ => None,
    }
}

/// What `closure` would give for each item, if all that it does is read a part that each one has,
/// and perhaps negate that or combine it with a constant.
pub fn project(items: &Array, closure: &Bytecode, meter: &mut Meter) -> Result<Option<Array>> {
    let [get @ Op::Get { .. }, ref rest @ ..] = closure.ops[..] else {
        return Ok(None);
    };
    let part = |operand| {
        Projection::of(closure, &[get], operand).filter(|projection| {
            closure.params.len() == 1
                && projection.parameter == FIRST
                && !projection.path.is_empty()
        })
    };
    match *rest {
        [Op::Return { src }, ..] if let Some(part) = part(src) => {
            part.apply(items, meter, |part| Some(part.clone()))
        }
        [
            Op::Unary {
                operator: Prefix::Minus,
                dst,
                src: a,
            },
            Op::Return { src },
            ..,
        ] if src == Operand::temporary(dst)
            && let Some(part) = part(a) =>
        {
            part.apply(items, meter, negate)
        }
        [
            Op::Binary {
                operator,
                dst,
                a,
                b,
            },
            Op::Return { src },
            ..,
        ] if src == Operand::temporary(dst)
            && b.is_constant()
            && let Some(constant) = closure.constants.get(b.index())
            && let Some(part) = part(a) =>
        {
            part.apply(items, meter, |part| combine(operator, part, constant))
        }
        _ => Ok(None),
    }
}

/// A comparator that applies `-`, `<` or `>` to the same part of its two parameters.
struct PartComparator<'a> {
    part: Projection<'a>,
    subtracts: bool,
    descends: bool,
}

impl<'a> PartComparator<'a> {
    fn of(closure: &'a Bytecode) -> Option<Self> {
        let count = closure
            .ops
            .iter()
            .take(2)
            .take_while(|op| matches!(op, Op::Get { .. }))
            .count();
        let (gets, rest) = closure.ops.split_at(count);
        let [
            Op::Binary {
                operator,
                dst,
                a,
                b,
            },
            Op::Return { src },
            ..,
        ] = *rest
        else {
            return None;
        };
        let left = Projection::of(closure, gets, a)?;
        let right = Projection::of(closure, gets, b)?;
        let uses_all = count == 2 * usize::from(!left.path.is_empty());
        if closure.params.len() != 2
            || src != Operand::temporary(dst)
            || left.path != right.path
            || !uses_all
        {
            return None;
        }
        let is_swapped = match (left.parameter, right.parameter) {
            (FIRST, SECOND) => false,
            (SECOND, FIRST) => true,
            _ => return None,
        };
        matches!(
            operator,
            Operator::Subtract | Operator::Less | Operator::Greater
        )
        .then_some(Self {
            part: left,
            subtracts: operator == Operator::Subtract,
            descends: is_swapped != (operator == Operator::Greater),
        })
    }

    /// Whether it can neither fail nor contradict itself on keys of the type of `first` such as `key`.
    fn orders(&self, first: &Value, key: &Value) -> bool {
        match (first, key) {
            (Value::Int(_), Value::Int(n)) => !self.subtracts || n.unsigned_abs() < 1 << 62,
            (Value::Float(_), Value::Float(x)) => x.is_finite(),
            (Value::Text(_), Value::Text(_)) => !self.subtracts,
            _ => false,
        }
    }
}

/// The items as `closure` would sort them, if it is a total order on one part of each. All stable
/// sorts agree on that.
pub fn sort_by_part(items: &Array, closure: &Bytecode, meter: &mut Meter) -> Result<Option<Array>> {
    let Some(comparator) = PartComparator::of(closure) else {
        return Ok(None);
    };
    let Some(keys) = comparator
        .part
        .apply(items, meter, |part| Some(part.clone()))?
    else {
        return Ok(None);
    };
    let Some(first) = keys
        .get(0)
        .filter(|first| keys.iter().all(|key| comparator.orders(first, key)))
    else {
        return Ok(None);
    };
    let directed = |order: Ordering| {
        if comparator.descends {
            order.reverse()
        } else {
            order
        }
    };
    meter.reserve_each(keys.len(), 5 * VALUE_BYTES)?;
    let order: Vec<usize> = if let Value::Text(_) = first {
        let keyed = Vec::from_iter(keys.iter().map(Value::as_text).zip(0..));
        let weight = |(key, _): &(Option<&Text>, usize)| 1 + key.map_or(0, |key| key.len() / 32);
        let sorted = merge_sort(keyed, |a, b| directed(a.0.cmp(&b.0)), weight, meter)?;
        sorted.into_iter().map(|(_, index)| index).collect()
    } else {
        let keyed = Vec::from_iter(keys.iter().map(sorting::rank).zip(0..));
        let sorted = merge_sort(keyed, |a, b| directed(a.0.cmp(&b.0)), |_| 1, meter)?;
        sorted.into_iter().map(|(_, index)| index).collect()
    };
    // `<` takes floats that differ by a rounding error as equal, which is no total order.
    let is_blurred = |pair: &[usize]| match (keys.get(pair[0]), keys.get(pair[1])) {
        (Some(&Value::Float(a)), Some(&Value::Float(b))) => a != b && !are_clearly_apart(a, b),
        _ => false,
    };
    if !comparator.subtracts && matches!(first, Value::Float(_)) && order.windows(2).any(is_blurred)
    {
        return Ok(None);
    }
    Ok(Some(
        order
            .into_iter()
            .filter_map(|index| items.get(index))
            .cloned()
            .collect(),
    ))
}
