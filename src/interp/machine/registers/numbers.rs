//! The common cases of arithmetic and of comparisons.

use std::mem::ManuallyDrop;

use super::Registers;
use crate::interp::compile::code::{Operand, Operator, Prefix, Reg};
use crate::interp::machine::instruction::{IntRange, JumpCondition};
use crate::interp::stdlib::builtins::operators::{self, are_clearly_apart, float, integer};
use crate::value::Value;

impl Registers<'_> {
    #[inline(always)]
    pub fn unary(
        &mut self,
        operator: Prefix,
        dst: Reg,
        src: Operand,
        constants: &[Value],
    ) -> Option<()> {
        match (operator, self.read(src, constants)?) {
            (Prefix::Not, &Value::Bool(holds)) => self.put(dst, Value::Bool(!holds)),
            (Prefix::Minus, &Value::Float(x)) => self.put(dst, Value::Float(-x)),
            (Prefix::Minus, &Value::Int(n)) => self.put(dst, Value::Int(n.checked_neg()?)),
            _ => None,
        }
    }

    #[inline(always)]
    pub fn arithmetic(&mut self, operator: Operator, dst: Reg, a: Reg, b: Reg) -> Option<()> {
        let left = self.slot(a)?;
        let right = self.slot(b)?;
        if let Value::Int(a) = *left
            && let Value::Int(b) = *right
        {
            return self.put(dst, Value::Int(integer(operator, a, b)?));
        }
        if let Value::Float(a) = *left
            && let Value::Float(b) = *right
        {
            return self.put(dst, Value::Float(float(operator, a, b)?));
        }
        self.reborrow().mixed_arithmetic(operator, dst, a, b)
    }

    #[cold]
    #[inline(never)]
    fn mixed_arithmetic(mut self, operator: Operator, dst: Reg, a: Reg, b: Reg) -> Option<()> {
        self.any_arithmetic(
            operator,
            dst,
            Operand::variable(a),
            Operand::variable(b),
            &[],
        )
    }

    #[cold]
    #[inline(never)]
    fn arithmetic_with_literal(
        mut self,
        operator: Operator,
        dst: Reg,
        a: Reg,
        b: Value,
    ) -> Option<()> {
        let literal = ManuallyDrop::new([b]);
        self.any_arithmetic(
            operator,
            dst,
            Operand::variable(a),
            Operand::constant(0),
            &*literal,
        )
    }

    #[inline(always)]
    pub fn arithmetic_with_int(
        &mut self,
        operator: Operator,
        dst: Reg,
        a: Reg,
        n: i64,
    ) -> Option<()> {
        let left = self.slot(a)?;
        if let Value::Int(a) = *left {
            return self.put(dst, Value::Int(integer(operator, a, n)?));
        }
        if let Value::Float(a) = *left {
            return self.put(dst, Value::Float(float(operator, a, n as f64)?));
        }
        self.reborrow()
            .arithmetic_with_literal(operator, dst, a, Value::Int(n))
    }

    #[inline(always)]
    pub fn arithmetic_with_float(
        &mut self,
        operator: Operator,
        dst: Reg,
        a: Reg,
        x: f64,
    ) -> Option<()> {
        let Some(a) = self.number(a) else {
            return self
                .reborrow()
                .arithmetic_with_literal(operator, dst, a, Value::Float(x));
        };
        self.put(dst, Value::Float(float(operator, a, x)?))
    }

    /// The number in a register itself, as a float.
    #[inline(always)]
    fn number(&self, register: Reg) -> Option<f64> {
        let value = self.slot(register)?;
        if let Value::Float(x) = *value {
            return Some(x);
        }
        Some(value.as_int()? as f64)
    }

    #[inline(always)]
    pub fn increment(&mut self, variable: Reg, by: i64) -> Option<()> {
        if let Value::Int(n) = self.slot_mut(variable)? {
            *n = n.checked_add(by)?;
            return Some(());
        }
        self.reborrow()
            .arithmetic_with_literal(Operator::Add, variable, variable, Value::Int(by))
    }

    /// Whether a write to `register` that is read only once may be left out. That to a captured variable may not.
    #[inline(always)]
    pub fn is_scratch(&self, register: Reg) -> bool {
        self.slot(register).is_some_and(Value::is_scalar)
    }

    /// `dst = a * b + c`, if the three are of one type.
    #[inline(always)]
    pub fn multiply_add(&mut self, dst: Reg, [a, b, c]: [Reg; 3]) -> Option<()> {
        let a = self.slot(a)?;
        let b = self.slot(b)?;
        let c = self.slot(c)?;
        if let Value::Float(a) = *a
            && let Value::Float(b) = *b
            && let Value::Float(c) = *c
        {
            return self.put(dst, Value::Float(a * b + c));
        }
        let product = a.as_int()?.checked_mul(b.as_int()?)?;
        self.put(dst, Value::Int(product.checked_add(c.as_int()?)?))
    }

    /// `dst = a * n + c`, if the three are integers.
    #[inline(always)]
    pub fn multiply_int_add(&mut self, dst: Reg, a: Reg, n: i64, c: Reg) -> Option<()> {
        let product = self.slot(a)?.as_int()?.checked_mul(n)?;
        let sum = product.checked_add(self.slot(c)?.as_int()?)?;
        self.put(dst, Value::Int(sum))
    }

    /// `dst = a * x + c`, if `c` is a float too.
    #[inline(always)]
    pub fn multiply_float_add(&mut self, dst: Reg, a: Reg, x: f64, c: Reg) -> Option<()> {
        let Value::Float(c) = *self.slot(c)? else {
            return None;
        };
        self.put(dst, Value::Float(self.number(a)? * x + c))
    }

    #[inline(never)]
    pub fn other_arithmetic(
        mut self,
        operator: Operator,
        dst: Reg,
        a: Operand,
        b: Operand,
        constants: &[Value],
    ) -> Option<()> {
        self.any_arithmetic(operator, dst, a, b, constants)
    }

    /// Arithmetic on constants, captured variables and numbers of two types too.
    #[inline(always)]
    fn any_arithmetic(
        &mut self,
        operator: Operator,
        dst: Reg,
        a: Operand,
        b: Operand,
        constants: &[Value],
    ) -> Option<()> {
        match (self.read(a, constants)?, self.read(b, constants)?) {
            (&Value::Int(a), &Value::Int(b)) => self.put(dst, Value::Int(integer(operator, a, b)?)),
            (a, b) => {
                let x = float(operator, a.as_number()?, b.as_number()?)?;
                self.put(dst, Value::Float(x))
            }
        }
    }

    #[inline(never)]
    pub fn compare(
        mut self,
        operator: Operator,
        dst: Reg,
        a: Operand,
        b: Operand,
        constants: &[Value],
    ) -> Option<()> {
        let holds =
            operators::compare(operator, self.read(a, constants)?, self.read(b, constants)?)?;
        self.put(dst, Value::Bool(holds))?;
        self.release_operand(a);
        self.release_operand(b);
        Some(())
    }

    #[inline(always)]
    pub fn truth(&self, register: Reg) -> Option<bool> {
        match self.value(register)? {
            Value::Bool(holds) => Some(*holds),
            _ => None,
        }
    }

    /// Whether a comparison of two registers jumps.
    #[inline(always)]
    pub fn jumps(&mut self, condition: &JumpCondition, a: Reg, b: Reg) -> Option<bool> {
        let left = self.slot(a)?;
        let right = self.slot(b)?;
        if let Value::Int(a) = *left
            && let Value::Int(b) = *right
        {
            return Some(condition.holds_for(a, b));
        }
        if let Value::Float(a) = *left
            && let Value::Float(b) = *right
            && are_clearly_apart(a, b)
        {
            return Some(condition.holds_for(a, b));
        }
        self.reborrow().jumps_for_others(condition, a, b)
    }

    #[inline(never)]
    fn jumps_for_others(mut self, condition: &JumpCondition, a: Reg, b: Reg) -> Option<bool> {
        let holds = operators::compare(condition.operator, self.value(a)?, self.value(b)?)?;
        for (register, releases) in [a, b].into_iter().zip(condition.releases) {
            if releases {
                self.release(register);
            }
        }
        Some(holds == condition.when)
    }

    #[inline(always)]
    pub fn jumps_for_int(
        &mut self,
        condition: &JumpCondition,
        a: Reg,
        range: &IntRange,
        n: &i32,
    ) -> Option<bool> {
        if let Value::Int(a) = *self.slot(a)? {
            return Some(range.contains(a));
        }
        self.reborrow()
            .jumps_for_any(condition, a, &ManuallyDrop::new(Value::Int((*n).into())))
    }

    #[inline(always)]
    pub fn jumps_for_constant(
        &mut self,
        condition: &JumpCondition,
        a: Reg,
        constant: &Value,
    ) -> Option<bool> {
        let left = self.slot(a)?;
        if let Value::Float(a) = *left
            && let Value::Float(b) = *constant
            && are_clearly_apart(a, b)
        {
            return Some(condition.holds_for(a, b));
        }
        if let Value::Bool(a) = *left
            && let Value::Bool(b) = *constant
        {
            return Some(condition.holds_for(a, b));
        }
        if let Value::Char(a) = *left
            && let Value::Char(b) = *constant
        {
            return Some(condition.holds_for(a, b));
        }
        self.reborrow().jumps_for_any(condition, a, constant)
    }

    #[inline(never)]
    fn jumps_for_any(mut self, condition: &JumpCondition, a: Reg, b: &Value) -> Option<bool> {
        let holds = operators::compare(condition.operator, self.value(a)?, b)?;
        if condition.releases[0] {
            self.release(a);
        }
        Some(holds == condition.when)
    }
}
