//! Operators and functions on columns: loops around the functions that scalars use.

use std::mem::ManuallyDrop;

use smallvec::SmallVec;

use super::{GroupEvaluator, LaneResult, LaneStop, is_fatal};
use crate::error::{Code, Result};
use crate::interp::compile::code::{Operator, Prefix};
use crate::interp::stdlib::builtins::{BuiltinContext, operators};
use crate::interp::stdlib::language::Overloads;
use crate::limits::Meter;
use crate::value::column::{ColumnData, LaneContext, Lanewise, cost};
use crate::value::{VALUE_BYTES, Value};

/// What `function` gives for each lane's own `args`, as one value. The function changes nothing
/// but its arguments, since it may be called again.
#[inline]
pub fn each_lane(
    cx: &mut LaneContext,
    args: &[Value],
    meter: &mut Meter,
    mut function: impl FnMut(&mut [Value], &mut Meter) -> Result<Value>,
) -> LaneResult<Value> {
    let mut flat = SmallVec::<[Value; 3]>::new();
    for arg in args {
        flat.push(cx.flatten(arg, meter)?);
    }
    meter.reserve_each(cx.len(), VALUE_BYTES)?;
    cx.spend(cost::BOXED);
    let mut own = flat.clone();
    let mut results = Vec::with_capacity(cx.len());
    for lane in 0..cx.len() {
        for (own, flat) in own.iter_mut().zip(&flat) {
            match flat {
                Value::Column(column) => own.overwrite(column.get(lane)),
                shared => own.clone_from(shared),
            }
        }
        match function(&mut own, meter) {
            Ok(result) => results.push(result),
            Err(error) if is_fatal(&error) || error.code() == Code::LimitMemory => {
                return Err(error.into());
            }
            Err(_) => return Err(LaneStop::Stray(lane)),
        }
    }
    cx.collect(results).ok_or(LaneStop::Stuck)
}

/// What `operator` gives for two numbers or booleans, if it compares.
#[inline(always)]
fn holds(operator: Operator, a: Value, b: Value) -> bool {
    let [a, b] = [a, b].map(ManuallyDrop::new);
    operators::compare(operator, &a, &b) == Some(true)
}

/// `a ? b` for flattened operands, if there is a quick loop for their types.
fn kernel(cx: &LaneContext, operator: Operator, a: &Value, b: &Value) -> Option<ColumnData> {
    if let (Some(a), Some(b)) = (a.ints(), b.ints()) {
        if operator.compares() {
            return Some(ColumnData::Bools(
                cx.zip(a, b, |a, b| holds(operator, a.into(), b.into())),
            ));
        }
        let results =
            (0..cx.len()).map(|lane| operators::integer(operator, a.at(lane), b.at(lane)));
        return results.collect::<Option<_>>().map(ColumnData::Ints);
    }
    let [a, b] = [cx.to_floats(a)?, cx.to_floats(b)?];
    let [a, b] = [a.floats()?, b.floats()?];
    if !operator.compares() {
        operators::float(operator, 1.0, 1.0)?;
    }
    macro_rules! loops {
        ($($arithmetic:ident)*; $($comparison:ident)*) => {
            match operator {
                $(Operator::$arithmetic => ColumnData::Floats(cx.zip(a, b, |a, b| {
                    operators::float(Operator::$arithmetic, a, b).unwrap_or(f64::NAN)
                })),)*
                $(Operator::$comparison => ColumnData::Bools(cx.zip(a, b, |a, b| {
                    holds(Operator::$comparison, a.into(), b.into())
                })),)*
                _ => return None,
            }
        };
    }
    Some(
        loops!(Add Subtract Multiply Divide Remainder Power; Less LessOrEqual Greater GreaterOrEqual),
    )
}

impl GroupEvaluator<'_, '_, '_> {
    pub(super) fn each_lane(
        &mut self,
        args: &[Value],
        mut function: impl FnMut(&mut [Value], &mut BuiltinContext) -> Result<Value>,
    ) -> LaneResult<Value> {
        let language = self.machine.language;
        each_lane(self.cx, args, self.machine.meter, |args, meter| {
            function(args, &mut BuiltinContext { language, meter })
        })
    }

    /// Asks for the memory of a column of numbers.
    fn reserve_column(&mut self) -> LaneResult {
        Ok(self
            .machine
            .meter
            .reserve_each(self.cx.len(), size_of::<f64>())?)
    }

    /// `a ? b`, if both are numbers for which there is a quick loop.
    pub(super) fn arithmetic(
        &mut self,
        operator: Operator,
        operands: &[Value; 2],
    ) -> LaneResult<Option<Value>> {
        let mut view = |operand: &Value| match operand {
            Value::Column(column) => self.cx.view(column).into(),
            other => other.clone(),
        };
        let a = view(&operands[0]);
        let b = view(&operands[1]);
        self.reserve_column()?;
        Ok(kernel(self.cx, operator, &a, &b).map(|data| self.cx.column(data)))
    }

    /// What the builtin `name` gives, if there is a quick loop for these `args`.
    pub(super) fn builtin_kernel(
        &mut self,
        name: &str,
        overloads: &Overloads,
        args: &[Value],
    ) -> LaneResult<Option<Value>> {
        match (name, args) {
            (_, [operand @ Value::Column(_)])
                if let Some(builtin) = overloads.builtin(&[Value::Float(0.0)])
                    && let Some(function) = builtin.of_float =>
            {
                self.map_floats(operand, function)
            }
            ("sum", [Value::Array(items)]) => self.add_up(items.iter().map(|item| (item, None))),
            ("dot", [Value::Array(a), Value::Array(b)]) if a.len() == b.len() => {
                self.add_up(a.iter().zip(b.iter().map(Some)))
            }
            _ => Ok(None),
        }
    }

    /// The sum of some `terms`, each a number or the product of two, in the order of `sum` and `dot`.
    fn add_up<'v>(
        &mut self,
        terms: impl Iterator<Item = (&'v Value, Option<&'v Value>)>,
    ) -> LaneResult<Option<Value>> {
        let mut total = Value::Int(0);
        for (first, second) in terms {
            self.machine.meter.burn(self.cx.len())?;
            let term = match second {
                Some(second) => {
                    self.combine(Operator::Multiply, [first.clone(), second.clone()])?
                }
                None => Some(first.clone()),
            };
            let Some(term) = term else { return Ok(None) };
            let Some(sum) = self.combine(Operator::Add, [total, term])? else {
                return Ok(None);
            };
            total = sum;
            self.cx.saved += cost::SCALAR_STEP * self.cx.len() as i64;
        }
        Ok(Some(total))
    }

    /// Like [`Self::arithmetic`], also where neither operand is a column.
    fn combine(&mut self, operator: Operator, operands: [Value; 2]) -> LaneResult<Option<Value>> {
        match &operands {
            [Value::Column(_), _] | [_, Value::Column(_)] => self.arithmetic(operator, &operands),
            [a, b] => Ok(operators::arithmetic(operator, a, b)),
        }
    }

    /// What `function` gives for each lane's `operand`, if those are floats.
    fn map_floats(
        &mut self,
        operand: &Value,
        function: fn(f64) -> f64,
    ) -> LaneResult<Option<Value>> {
        let flat = self.cx.flatten(operand, self.machine.meter)?;
        let Some(Lanewise::Each(items)) = flat.floats() else {
            return Ok(None);
        };
        self.reserve_column()?;
        let results = self
            .cx
            .build(|range| items[range].iter().copied().map(function));
        Ok(Some(self.cx.column(ColumnData::Floats(results))))
    }

    pub(super) fn binary(&mut self, operator: Operator, operands: [Value; 2]) -> LaneResult<Value> {
        match &operands {
            // The prelude asks this of arrays.
            [whole @ (Value::Array(_) | Value::Map(_)), Value::Unit] if operator.equates() => Ok(
                operators::binary(operator, whole, &Value::Unit, &mut self.machine.context())?,
            ),
            _ if let Some(value) = self.arithmetic(operator, &operands)? => Ok(value),
            _ => self.each_lane(&operands, |args, cx| {
                operators::binary(operator, &args[0], &args[1], cx)
            }),
        }
    }

    pub(super) fn unary(&mut self, operator: Prefix, operand: &Value) -> LaneResult<Value> {
        let flat = self.cx.flatten(operand, self.machine.meter)?;
        self.reserve_column()?;
        let data = match operator {
            Prefix::Minus if let Some(Lanewise::Each(items)) = flat.floats() => {
                ColumnData::Floats(items.iter().map(|x| -x).collect())
            }
            Prefix::Not if let Some(Lanewise::Each(items)) = flat.bools() => {
                ColumnData::Bools(items.iter().map(|holds| !holds).collect())
            }
            _ => {
                let operand = std::slice::from_ref(operand);
                return self
                    .each_lane(operand, |args, cx| operators::unary(operator, &args[0], cx));
            }
        };
        Ok(self.cx.column(data))
    }
}
