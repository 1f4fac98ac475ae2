//! The common case of each instruction that stays within one frame.
//!
//! A case here either does all that the instruction means, or changes nothing and declines with
//! `None`. Numbers are written straight to their register: a `Value` that is built first and moved
//! afterwards stalls the processor.

use super::frames::clear;
use super::heap::{Heap, UNBOUND};
use super::program::Routine;
use super::specialise::{Specialised, Terms};
use crate::interp::compile::code::{Operand, Operator, PlaceExpr, Prefix, Reg};
use crate::interp::stdlib::builtins::indexing::{stored, stored_mut};
use crate::interp::stdlib::builtins::operators::{compare, float, integer};
use crate::value::Value;

/// `target = source.clone()`, where the two expressions cannot be borrowed at once.
macro_rules! copy {
    ($source:expr => $target:expr) => {
        match *$source {
            Value::Int(n) => $target.overwrite(Value::Int(n)),
            Value::Float(x) => $target.overwrite(Value::Float(x)),
            Value::Bool(holds) => $target.overwrite(Value::Bool(holds)),
            ref other => {
                let copy = other.clone();
                $target.overwrite(copy)
            }
        }
    };
}

/// `target = a ? b` for numbers, likewise.
macro_rules! calculate {
    ($operator:expr, $a:expr, $b:expr => $target:expr) => {
        match ($a, $b) {
            (&Value::Int(a), &Value::Int(b)) => {
                let n = integer($operator, a, b)?;
                $target.overwrite(Value::Int(n))
            }
            (&Value::Float(a), &Value::Float(b)) => {
                let x = float($operator, a, b)?;
                $target.overwrite(Value::Float(x))
            }
            (a, b) => {
                let x = float($operator, a.as_number()?, b.as_number()?)?;
                $target.overwrite(Value::Float(x))
            }
        }
    };
}

/// The registers and the constants of one frame.
pub(super) struct Registers<'a> {
    pub registers: &'a mut [Value],
    pub code: &'a Routine,
    pub heap: &'a mut Heap,
}

impl Registers<'_> {
    #[inline(always)]
    fn register(&mut self, register: Reg) -> &mut Value {
        &mut self.registers[register as usize]
    }

    #[inline(always)]
    fn read(&self, operand: Operand) -> &Value {
        if operand.is_constant() {
            &self.code.constants[operand.index()]
        } else {
            self.heap.resolve(&self.registers[operand.index()])
        }
    }

    /// The variable in `register`, unless it is a constant.
    #[inline(always)]
    pub fn variable(&mut self, register: Reg) -> Option<&mut Value> {
        let register = &mut self.registers[register as usize];
        if register.is_scalar() {
            return Some(register);
        }
        std::hint::cold_path();
        self.heap.resolve_mut(register)
    }

    #[inline(always)]
    pub fn copy(&mut self, dst: Reg, src: Operand) -> Option<()> {
        copy!(self.read(src) => self.variable(dst)?);
        Some(())
    }

    #[inline(always)]
    fn take(&mut self, dst: Reg, src: Reg) -> Option<()> {
        match self
            .registers
            .get_disjoint_mut([dst as usize, src as usize])
            .ok()?
        {
            [Value::Cell(_), _] | [_, Value::Cell(_)] => return None,
            [dst, src] => dst.take_from(src),
        }
        Some(())
    }

    #[inline(always)]
    fn release(&mut self, operand: Operand) {
        if operand.is_temporary() {
            self.register(operand.index() as Reg).release();
        }
    }

    #[inline(always)]
    fn unary(&mut self, operator: Prefix, dst: Reg, src: Operand) -> Option<()> {
        match (operator, self.read(src)) {
            (Prefix::Not, &Value::Bool(holds)) => {
                self.variable(dst)?.overwrite(Value::Bool(!holds))
            }
            (Prefix::Minus, &Value::Float(x)) => self.variable(dst)?.overwrite(Value::Float(-x)),
            (Prefix::Minus, &Value::Int(n)) if n != i64::MIN => {
                self.variable(dst)?.overwrite(Value::Int(-n))
            }
            _ => return None,
        }
        Some(())
    }

    #[inline(always)]
    fn arithmetic(&mut self, operator: Operator, Terms { dst, a, b }: Terms) -> Option<()> {
        calculate!(operator, self.read(a), self.read(b) => self.variable(dst)?);
        Some(())
    }

    #[inline(always)]
    fn find(&self, place: &PlaceExpr) -> Option<&Value> {
        let mut value = self.read(Operand::variable(place.root));
        for step in &place.steps {
            value = stored(value, self.read(step.key))?;
        }
        Some(value)
    }

    #[inline(always)]
    fn set_part(&mut self, root: Reg, key: Operand, src: Operand) -> Option<()> {
        match *self.read(key) {
            Value::Int(index) => {
                let at = usize::try_from(index).ok()?;
                copy!(self.read(src) => self.variable(root)?.as_array_mut()?.get_mut(at)?);
            }
            ref name => {
                let name = name.clone();
                copy!(self.read(src) => stored_mut(self.variable(root)?, &name)?);
            }
        }
        self.release(src);
        Some(())
    }

    /// Assigns to an item or a field that exists, or updates a number there.
    #[inline(never)]
    fn set(mut self, place: &PlaceExpr, operator: Option<Operator>, src: Operand) -> Option<()> {
        let new = self.read(src).clone();
        let mut root = self.variable(place.root)?.take();
        let done = (|| {
            let target = place.steps.iter().try_fold(&mut root, |value, step| {
                stored_mut(value, self.read(step.key))
            })?;
            match operator {
                Some(operator) => calculate!(operator, &*target, &new => target),
                None => target.overwrite(new),
            }
            Some(())
        })();
        self.variable(place.root)?.overwrite(root);
        done.map(|()| self.release(src))
    }

    #[inline(always)]
    fn count(&mut self, state: Reg, from: Operand, to: Operand, inclusive: bool) -> Option<()> {
        let from = self.read(from).as_int()?;
        let end = self.read(to).as_int()?.checked_add(inclusive.into())?;
        self.register(state).overwrite(Value::Int(from));
        self.register(state + 1).overwrite(Value::Int(end));
        Some(())
    }

    /// Takes a turn of a loop over a range or an array, and tells whether there was one.
    #[inline(always)]
    fn next(&mut self, state: Reg, variable: Reg) -> Option<bool> {
        let (before, from_variable) = self.registers.split_at_mut_checked(variable as usize)?;
        let ([Value::Int(at), source, ..], [item, ..]) =
            (before.get_mut(state as usize..)?, from_variable)
        else {
            return None;
        };
        match (source, item) {
            (_, Value::Cell(_)) => return None,
            (Value::Int(end), item) if *at < *end => item.overwrite(Value::Int(*at)),
            (Value::Array(array), item) if let Some(next) = array.get(*at as usize) => {
                item.copy_from(next)
            }
            (Value::Int(_) | Value::Array(_), _) => return Some(false),
            _ => return None,
        }
        *at += 1;
        Some(true)
    }

    /// Runs the instruction at `pc`, and gives where to jump to, if anywhere.
    #[inline(always)]
    fn perform(&mut self, specialised: &Specialised, pc: u32) -> Option<Option<u32>> {
        let branch = |taken: bool, to: u32| Some(taken.then_some(to));
        match *specialised {
            Specialised::Copy { dst, src } => self.copy(dst, src)?,
            Specialised::Take { dst, src } => self.take(dst, src)?,
            Specialised::ClearOne { register } => self.register(register).release(),
            Specialised::Clear { from, count } => {
                clear(&mut self.registers[from as usize..][..count as usize])
            }
            Specialised::Require { variable }
                if !matches!(self.register(variable), Value::Cell(UNBOUND)) => {}
            Specialised::Unary { operator, dst, src } => self.unary(operator, dst, src)?,
            Specialised::Add(terms) => self.arithmetic(Operator::Add, terms)?,
            Specialised::Subtract(terms) => self.arithmetic(Operator::Subtract, terms)?,
            Specialised::Multiply(terms) => self.arithmetic(Operator::Multiply, terms)?,
            Specialised::Divide(terms) => self.arithmetic(Operator::Divide, terms)?,
            Specialised::Remainder(terms) => self.arithmetic(Operator::Remainder, terms)?,
            Specialised::Arithmetic(operator, terms) => self.arithmetic(operator, terms)?,
            Specialised::Compare(operator, Terms { dst, a, b }) => {
                let holds = compare(operator, self.read(a), self.read(b))?;
                self.variable(dst)?.overwrite(Value::Bool(holds));
            }
            Specialised::Jump { to } => return branch(true, to),
            Specialised::JumpIf {
                condition,
                when,
                to,
            } if let Value::Bool(holds) = self.read(condition) => {
                return branch(*holds == when, to);
            }
            Specialised::JumpIfCompare {
                operator,
                when,
                orders,
                a,
                b,
                to,
            } => {
                return match (self.read(a), self.read(b)) {
                    (&Value::Int(a), &Value::Int(b)) => branch(orders.include(a, b), to),
                    (a, b) => branch(compare(operator, a, b)? == when, to),
                };
            }
            Specialised::JumpIfUnit { src, when, to } => {
                return branch(self.register(src).is_unit() == when, to);
            }
            Specialised::JumpIfCase { src, case, to } => {
                return match (self.read(Operand::variable(src)), self.read(case)) {
                    (Value::Int(subject), Value::Int(case)) => branch(subject == case, to),
                    (Value::Text(subject), Value::Text(case)) if case.len() <= 64 => {
                        branch(subject == case, to)
                    }
                    _ => None,
                };
            }
            Specialised::Count {
                inclusive,
                state,
                from,
                to,
            } => {
                self.count(state, from, to, inclusive)?;
                return branch(true, pc + 2);
            }
            Specialised::Next {
                state,
                variable,
                to,
            } => return branch(self.next(state, variable)?, to),
            Specialised::Part { dst, root, key } => {
                copy!(stored(self.read(Operand::variable(root)), self.read(key))? => self.variable(dst)?);
            }
            Specialised::Get { dst, place } => {
                copy!(self.find(&self.code.places[place as usize])? => self.variable(dst)?);
            }
            Specialised::SetPart { root, key, src } => self.set_part(root, key, src)?,
            Specialised::Set {
                operator,
                place,
                src,
            } => {
                // A window of its own lets this one stay in the processor's registers.
                let window = Registers {
                    registers: self.registers,
                    code: self.code,
                    heap: self.heap,
                };
                window.set(&self.code.places[place as usize], operator, src)?;
            }
            _ => return None,
        }
        Some(None)
    }

    /// Runs from `pc` until an instruction declines or the `credit` is used up, and gives where that was.
    #[inline(always)]
    pub fn run(mut self, mut pc: u32, credit: &mut i64) -> u32 {
        let instructions = &*self.code.specialised;
        loop {
            match self.perform(&instructions[pc as usize], pc) {
                None => return pc,
                Some(None) => pc += 1,
                Some(Some(to)) if to > pc => pc = to,
                Some(Some(to)) => {
                    *credit -= i64::from(pc - to + 1);
                    pc = to;
                    if *credit < 0 {
                        return pc;
                    }
                }
            }
        }
    }
}
