//! The inner loop. It runs the common case of each instruction, and leaves the rest to `step`.
//!
//! A case here either does all that the instruction means, or changes nothing and declines.

use super::frames::clear;
use super::{Cpu, Exit, Services, Stop};
use crate::interp::builtins::indexing::{stored, stored_mut};
use crate::interp::builtins::operators::{arithmetic, compare};
use crate::interp::code::{Code, Op, Operand, Operator, Place, Reg, RootKind};
use crate::interp::heap::{Heap, UNBOUND};
use crate::value::{Result, Value};

/// The registers and the constants of one frame.
struct Window<'a> {
    registers: &'a mut [Value],
    constants: &'a [Value],
    heap: &'a Heap,
}

impl Window<'_> {
    #[inline(always)]
    fn read(&self, operand: Operand) -> &Value {
        match operand.is_constant() {
            true => &self.constants[operand.index()],
            false => self.heap.resolve(&self.registers[operand.index()]),
        }
    }

    #[inline(always)]
    fn take(&mut self, operand: Operand) -> Value {
        match operand.is_temporary() {
            true => self.registers[operand.index()].take(),
            false => self.read(operand).clone(),
        }
    }

    #[inline(always)]
    fn is_plain(&self, register: Reg) -> bool {
        !matches!(self.registers[register as usize], Value::Cell(_))
    }

    #[inline(always)]
    fn write(&mut self, register: Reg, value: Value) -> Option<()> {
        let register = &mut self.registers[register as usize];
        if register.is_scalar() {
            std::mem::forget(std::mem::replace(register, value));
        } else if matches!(register, Value::Cell(_)) {
            return None;
        } else {
            *register = value;
        }
        Some(())
    }

    #[inline(always)]
    fn binary(&mut self, operator: Operator, dst: Reg, a: Operand, b: Operand) -> Option<()> {
        let (a, b) = (self.read(a), self.read(b));
        let value = if operator.compares() {
            Value::Bool(compare(operator, a, b)?)
        } else {
            arithmetic(operator, a, b)?
        };
        self.write(dst, value)
    }

    #[inline(always)]
    fn find(&self, place: &Place) -> Option<&Value> {
        let root = self.heap.resolve(&self.registers[place.root as usize]);
        place.steps.iter().try_fold(root, |value, step| stored(value, self.read(step.key)))
    }

    #[inline(always)]
    fn get(&mut self, dst: Reg, place: &Place) -> Option<()> {
        if place.kind == RootKind::Temporary {
            return None;
        }
        self.write(dst, self.find(place)?.clone())
    }

    /// Assigns to an item or a field that exists, or updates a number there.
    #[inline(always)]
    fn set(&mut self, place: &Place, operator: Option<Operator>, src: Operand) -> Option<()> {
        if place.kind != RootKind::Variable || !self.is_plain(place.root) {
            return None;
        }
        let value = match operator {
            Some(operator) => arithmetic(operator, self.find(place)?, self.read(src))?,
            None => self.read(src).clone(),
        };
        let mut root = self.registers[place.root as usize].take();
        let target =
            place.steps.iter().try_fold(&mut root, |value, step| stored_mut(value, self.read(step.key)));
        let done = target.map(|target| target.overwrite(value));
        self.registers[place.root as usize].overwrite(root);
        if done.is_some() && src.is_temporary() {
            self.registers[src.index()].overwrite(Value::Unit);
        }
        done
    }

    /// Takes a turn of a loop over a range or an array, and tells whether there was one.
    #[inline(always)]
    fn next(&mut self, state: Reg, variable: Reg) -> Option<bool> {
        let (at, item) = match &self.registers[state as usize..state as usize + 2] {
            [Value::Int(n), Value::Int(end)] => (*n, (n < end).then_some(Value::Int(*n))),
            [Value::Int(at), Value::Array(array)] => (*at, array.get(*at as usize).cloned()),
            _ => return None,
        };
        let Some(item) = item else { return Some(false) };
        self.write(variable, item)?;
        self.registers[state as usize].overwrite(Value::Int(at + 1));
        Some(true)
    }

    /// Runs one instruction, and gives the next.
    #[inline(always)]
    fn run(&mut self, code: &Code, pc: u32) -> Option<u32> {
        let branch = |taken: bool, to: u32| Some(if taken { to } else { pc + 1 });
        match code.ops[pc as usize] {
            Op::Move { dst, src } if self.is_plain(dst) => {
                let value = self.take(src);
                self.write(dst, value)?;
            }
            Op::Clear { from, count } => clear(&mut self.registers[from as usize..(from + count) as usize]),
            Op::Require { variable }
                if !matches!(self.registers[variable as usize], Value::Cell(UNBOUND)) => {}
            Op::Binary { operator, dst, a, b } => self.binary(operator, dst, a, b)?,
            Op::Update { operator, variable, src } => {
                self.write(
                    variable,
                    arithmetic(operator, &self.registers[variable as usize], self.read(src))?,
                )?;
            }
            Op::Jump { to } => return Some(to),
            Op::JumpIf { condition, when, to } if let Value::Bool(holds) = self.read(condition) => {
                return branch(*holds == when, to);
            }
            Op::JumpIfCompare { operator, a, b, when, to } => {
                return branch(compare(operator, self.read(a), self.read(b))? == when, to);
            }
            Op::JumpIfUnit { src, when, to } => {
                return branch(self.registers[src as usize].is_unit() == when, to);
            }
            Op::Next { state, variable, to } => return branch(self.next(state, variable)?, to),
            Op::Get { dst, place } => self.get(dst, &code.places[place as usize])?,
            Op::Set { place, operator, src } => self.set(&code.places[place as usize], operator, src)?,
            _ => return None,
        }
        Some(pc + 1)
    }
}

impl Cpu<'_> {
    /// Runs until something needs the whole machine.
    pub(super) fn spin(&mut self, services: &mut dyn Services) -> Result<Exit> {
        loop {
            let (frame, code, mut credit) = (self.frame(), self.code(), self.meter.credit);
            let registers = &mut self.stack[frame.base as usize..];
            let (mut window, mut pc) =
                (Window { registers, constants: &code.constants, heap: self.heap }, frame.pc);
            while credit >= 0
                && let Some(next) = window.run(code, pc)
            {
                if next <= pc {
                    credit -= i64::from(pc - next + 1);
                }
                pc = next;
            }
            let returned = match code.ops[pc as usize] {
                Op::Return { src } if credit >= 0 => Some(window.take(src)),
                _ => None,
            };
            (self.meter.credit, self.committed) = (credit, false);
            self.go_to(pc);
            let exit = match (returned, code.ops[pc as usize]) {
                (Some(value), _) => self.leave(code, value)?,
                _ if credit < 0 => Some(Exit::Stop(Stop::Slice)),
                (_, Op::Call { dst, site }) => self.call(&code.sites[site as usize], dst, services)?,
                (_, op) => self.step(code, op)?,
            };
            if let Some(exit) = exit {
                return Ok(exit);
            }
        }
    }
}
