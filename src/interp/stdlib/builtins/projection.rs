//! Short cuts for the commonest keys and comparators, such as `|row| row.team`, `|row| -row.score`
//! and `|a, b| a.age - b.age`, which need no calls.

use std::cmp::Ordering;

use super::indexing::stored;
use super::operators::{self, are_clearly_apart};
use super::sorting::{self, merge_sort};
use super::{BuiltinContext, grouping};
use crate::error::Result;
use crate::interp::compile::code::{Bytecode, Op, Operand, Operator, Prefix, Reg, THIS};
use crate::limits::Meter;
use crate::value::{Array, Map, Text, VALUE_BYTES, Value};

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

    #[inline(always)]
    fn part<'v>(&self, item: &'v Value) -> Option<&'v Value> {
        let mut value = item;
        for key in &self.path {
            value = stored(value, key)?;
        }
        Some(value)
    }
}

/// What a closure does to the part that it has read.
#[derive(Clone, Copy)]
enum Operation<'a> {
    Nothing,
    Negate,
    With(Operator, &'a Value),
}

/// A closure that reads a part of its parameter, and perhaps negates that or combines it with a constant.
struct SimpleKey<'a> {
    projection: Projection<'a>,
    operation: Operation<'a>,
}

impl<'a> SimpleKey<'a> {
    fn of(closure: &'a Bytecode) -> Option<Self> {
        let [get @ Op::Get { .. }, ref rest @ ..] = closure.ops[..] else {
            return None;
        };
        let (operand, operation) = match *rest {
            [Op::Return { src }, ..] => (src, Operation::Nothing),
            [
                Op::Unary {
                    operator: Prefix::Minus,
                    dst,
                    src: a,
                },
                Op::Return { src },
                ..,
            ] if src == Operand::temporary(dst) => (a, Operation::Negate),
            [
                Op::Binary {
                    operator,
                    dst,
                    a,
                    b,
                },
                Op::Return { src },
                ..,
            ] if src == Operand::temporary(dst) && b.is_constant() => (
                a,
                Operation::With(operator, closure.constants.get(b.index())?),
            ),
            _ => return None,
        };
        let projection = Projection::of(closure, &[get], operand)?;
        let reads_parameter = projection.parameter == FIRST && !projection.path.is_empty();
        (closure.params.len() == 1 && reads_parameter).then_some(Self {
            projection,
            operation,
        })
    }

    /// The key of `item`, unless that takes the general path, as any failure does.
    #[inline(always)]
    fn get(&self, item: &Value) -> Option<Value> {
        match (self.operation, self.projection.part(item)?) {
            (Operation::Nothing, part) => Some(part.clone()),
            (Operation::Negate, Value::Int(n)) => n.checked_neg().map(Value::Int),
            (Operation::Negate, Value::Float(x)) => Some(Value::Float(-x)),
            (Operation::Negate, _) => None,
            (Operation::With(operator, constant), part) if operator.compares() => {
                operators::compare(operator, part, constant).map(Value::Bool)
            }
            (Operation::With(operator, constant), part) => {
                operators::arithmetic(operator, part, constant)
            }
        }
    }

    /// The key of each item, if each has one.
    fn get_all(&self, items: &Array, meter: &mut Meter) -> Result<Option<Array>> {
        meter.reserve_each(items.len(), VALUE_BYTES)?;
        let mut keys = Array::new();
        for item in items.iter() {
            meter.burn(self.projection.path.len())?;
            let Some(key) = self.get(item) else {
                return Ok(None);
            };
            keys.push(key);
        }
        Ok(Some(keys))
    }
}

/// What `closure` would give for each item, if it is a simple key.
pub fn project(items: &Array, closure: &Bytecode, meter: &mut Meter) -> Result<Option<Array>> {
    match SimpleKey::of(closure) {
        Some(key) => key.get_all(items, meter),
        None => Ok(None),
    }
}

/// The items under their keys, if `closure` is a simple key. It goes through them only once.
pub fn group_by_part(
    items: &Array,
    closure: &Bytecode,
    cx: &mut BuiltinContext,
) -> Result<Option<Map>> {
    let Some(key) = SimpleKey::of(closure) else {
        return Ok(None);
    };
    cx.meter
        .burn(items.len().saturating_mul(key.projection.path.len()))?;
    match key.operation {
        Operation::Nothing => grouping::group(items, |item| key.projection.part(item), cx),
        _ => grouping::group(items, |item| key.get(item), cx),
    }
}

/// A comparator that applies `-`, `<` or `>` to the same part of its two parameters.
struct PartComparator<'a> {
    part: SimpleKey<'a>,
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
            part: SimpleKey {
                projection: left,
                operation: Operation::Nothing,
            },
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
    let Some(keys) = comparator.part.get_all(items, meter)? else {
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
