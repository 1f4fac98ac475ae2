//! The whole meaning of each instruction, apart from calls and returns.

use super::frames::clear;
use super::heap::UNBOUND;
use super::places::constant_changed;
use super::registers::{array_of, map_of};
use super::{Evaluator, Exit};
use crate::error::{Error, Result};
use crate::interp::compile::code::{Bytecode, Op, Operand, Operator, PlaceExpr, Reg, THIS};
use crate::interp::fault::Fault;
use crate::interp::stdlib::builtins::indexing::PlaceEdit;
use crate::interp::stdlib::builtins::{BuiltinContext, operators, sequences};
use crate::value::{self, Cell, Function, Shape, Style, Target, Text, Value};

impl Evaluator<'_> {
    /// Runs one instruction. One that is refused memory has changed nothing.
    #[inline(never)]
    pub(super) fn step(&mut self, code: &Bytecode, op: Op) -> Result<Option<Exit>> {
        let pc = self.frame().pc;
        let next = match op {
            Op::Publish { .. } | Op::Import { .. } => return Ok(Some(Exit::Define)),
            Op::Jump { to } => Some(to),
            Op::JumpIf {
                condition,
                when,
                to,
            } => {
                let condition = self.take(condition);
                (self.truth(&condition)? == when).then_some(to)
            }
            Op::JumpIfCompare {
                operator,
                a,
                b,
                when,
                to,
            } => {
                let condition = self.binary(operator, a, b)?;
                (self.truth(&condition)? == when).then_some(to)
            }
            Op::JumpIfUnit { src, when, to } => {
                (self.stack[self.slot(src)].is_unit() == when).then_some(to)
            }
            Op::JumpIfCase {
                src,
                case,
                range,
                to,
            } => {
                self.meter
                    .burn_bytes(Shape::of(self.read(case)).map_or(0, Shape::bytes))?;
                let subject = &self.stack[self.slot(src)];
                let case = self.read(case);
                (if range {
                    lies_within(subject, case)
                } else {
                    case == subject
                })
                .then_some(to)
            }
            Op::Next {
                state,
                variable,
                to,
            } => {
                let state = self.slot(state);
                let (at, source) = self.stack.split_at_mut(state + 1);
                sequences::next(&mut at[state], &source[0])
                    .map(|item| self.write(variable, item).map(|()| to))
                    .transpose()?
            }
            _ => self.perform(code, op).map(|()| None)?,
        };
        let next = next.unwrap_or(pc + 1);
        self.meter.credit -= 1 + i64::from(pc.saturating_sub(next));
        self.go_to(next);
        Ok(None)
    }

    fn truth(&mut self, condition: &Value) -> Result<bool> {
        match condition {
            Value::Bool(holds) => Ok(*holds),
            other => {
                let type_name = self.context().type_name(other);
                Err(Fault::NoCondition { type_name }.into())
            }
        }
    }

    fn binary(&mut self, operator: Operator, a: Operand, b: Operand) -> Result<Value> {
        let left = self.read(a).clone();
        let right = self.read(b).clone();
        let value = operators::binary(operator, &left, &right, &mut self.context())?;
        self.release(a);
        self.release(b);
        Ok(value)
    }

    /// `a + b` into `dst`. If `a` dies here, it grows in place, so that `s = s + x` is linear.
    fn add(&mut self, dst: Reg, a: Operand, b: Operand) -> Result<()> {
        let is_own =
            a.is_temporary() && !matches!(self.stack[self.slot(a.index() as Reg)], Value::Cell(_));
        let dies = is_own || a == Operand::variable(dst);
        let grows = match (self.read(a), self.read(b)) {
            (_, Value::Host(_)) => false,
            (Value::Text(_), _)
            | (Value::Array(_), Value::Array(_))
            | (Value::Map(_), Value::Map(_)) => true,
            _ => false,
        };
        let sum = if dies && grows {
            let root = a.index() as Reg;
            let more = self.read(b).clone();
            self.replacing(dst, root, |this| this.update(root, Operator::Add, &more))?;
            self.release(b);
            self.take(a)
        } else {
            self.binary(Operator::Add, a, b)?
        };
        self.write(dst, sum)
    }

    /// Lets `grow` work on the value in `source`, which is then to replace that of `dst`. If the two
    /// share one value, `dst` lets go of it meanwhile, so that it grows in place.
    fn replacing(
        &mut self,
        dst: Reg,
        source: Reg,
        grow: impl FnOnce(&mut Self) -> Result<()>,
    ) -> Result<()> {
        let is_shared = dst != source
            && self
                .read(Operand::variable(dst))
                .is(self.read(Operand::variable(source)));
        let has_let_go = is_shared && self.write(dst, Value::Unit).is_ok();
        let grown = grow(self);
        if grown.is_err() && has_let_go {
            self.write(dst, self.read(Operand::variable(source)).clone())?;
        }
        grown
    }

    /// Joins the text of `count` registers. A long string at their start grows in place.
    fn concat(&mut self, dst: Reg, first: Reg, count: u32) -> Result<Value> {
        let start = self.slot(first);
        let parts = start..start + count as usize;
        let grows =
            matches!(&self.stack[parts.clone()], [Value::Text(head), ..] if !head.is_short());
        let mut text = Text::default();
        for part in &self.stack[parts.start + usize::from(grows)..parts.end] {
            self.language
                .natives
                .print(&mut text, part, Style::Plain, self.meter)?;
        }
        let mut joined = Value::Text(text);
        if grows {
            self.replacing(dst, first, |this| {
                this.update(first, Operator::Add, &joined)
            })?;
            joined = self.stack[start].take();
        }
        clear(&mut self.stack[parts]);
        Ok(joined)
    }

    fn update(&mut self, root: Reg, operator: Operator, operand: &Value) -> Result<()> {
        let slot = self.slot(root);
        let variable = self
            .heap
            .resolve_mut(&mut self.stack[slot])
            .ok_or_else(constant_changed)?;
        let context = &mut BuiltinContext {
            language: self.language,
            meter: self.meter,
        };
        operators::update(operator, variable, operand, context)
    }

    fn set(&mut self, place: &PlaceExpr, edit: PlaceEdit, src: Operand) -> Result<()> {
        let new = self.read(src).clone();
        self.modify(place, edit, &new)?;
        self.release(src);
        self.release_place(place);
        Ok(())
    }

    fn text(&self, operand: Operand) -> Text {
        self.read(operand).as_text().cloned().unwrap_or_default()
    }

    /// Runs an instruction that never jumps.
    fn perform(&mut self, code: &Bytecode, op: Op) -> Result<()> {
        let base = self.frame().base as usize;
        let registers =
            |first: Reg, count: usize| base + first as usize..base + first as usize + count;
        let (dst, value) = match op {
            Op::Move { dst, src } => (dst, self.take(src)),
            Op::Bind { dst, src } => {
                self.stack[base + dst as usize] = self.take(src);
                return Ok(());
            }
            Op::Alias { dst, variable } => (dst, self.stack[base + variable as usize].clone()),
            Op::Share { variable, constant } => {
                let register = &mut self.stack[base + variable as usize];
                if !matches!(register, Value::Cell(_)) {
                    let cell = self.heap.allocate(register.take());
                    *register = Value::Cell(Cell { constant, ..cell });
                }
                return Ok(());
            }
            Op::Require { variable } => return self.require(code, variable),
            Op::Lookup { dst, name } => (dst, self.look_up(&self.text(name))?),
            Op::IsDefined { dst, name, locals } => {
                (dst, self.is_defined(code, name, locals)?.into())
            }
            Op::Unary { operator, dst, src } => {
                let value = self.take(src);
                (
                    dst,
                    operators::unary(operator, &value, &mut self.context())?,
                )
            }
            Op::Binary {
                operator: Operator::Add,
                dst,
                a,
                b,
            } => return self.add(dst, a, b),
            Op::Binary {
                operator,
                dst,
                a,
                b,
            } => (dst, self.binary(operator, a, b)?),
            Op::Update {
                operator,
                variable,
                src,
            } => {
                let operand = self.read(src).clone();
                self.update(variable, operator, &operand)?;
                self.release(src);
                return Ok(());
            }
            Op::Iterate { state, src } => {
                let iterable = self.read(src).clone();
                let mut start = sequences::start(iterable, &mut self.context())?;
                self.release(src);
                self.stack[registers(state, 2)].swap_with_slice(&mut start);
                return Ok(());
            }
            Op::Array { dst, first, count } => (
                dst,
                array_of(&mut self.stack[registers(first, count as usize)]).into(),
            ),
            Op::Map { dst, first, keys } => {
                let Value::Array(keys) = &code.constants[keys.index()] else {
                    return Ok(());
                };
                (
                    dst,
                    map_of(keys, &mut self.stack[registers(first, keys.len())]).into(),
                )
            }
            Op::Concat { dst, first, count } => (dst, self.concat(dst, first, count)?),
            Op::Clear { from, count } => {
                clear(&mut self.stack[registers(from, count as usize)]);
                return Ok(());
            }
            Op::Closure { dst, ordinal } => (
                dst,
                Function::new(
                    Target::Closure {
                        unit: self.frame().function.unit,
                        ordinal,
                    },
                    None,
                )
                .into(),
            ),
            Op::Get { dst, place } => {
                let place = &code.places[place as usize];
                let value = self.load(place)?;
                self.release_place(place);
                (dst, value)
            }
            Op::Set {
                place,
                operator,
                src,
            } => {
                return self.set(
                    &code.places[place as usize],
                    operator.map_or(PlaceEdit::Assign, PlaceEdit::Update),
                    src,
                );
            }
            Op::Throw { src } => return Err(Error::throw(self.take(src))),
            Op::Caught { dst, error } => (dst, self.caught(error).map(Error::to_caught).into()),
            Op::Unsupported { what } => return Err(Fault::unsupported(&self.text(what)).into()),
            // The others jump, call or change the library.
            _ => return Ok(()),
        };
        self.write(dst, value)
    }

    fn require(&mut self, code: &Bytecode, variable: Reg) -> Result<()> {
        let slot = self.slot(variable);
        if !matches!(self.stack[slot], Value::Cell(UNBOUND)) {
            return Ok(());
        }
        let Some(name) = code
            .globals
            .get((variable as usize).wrapping_sub(THIS as usize + 1))
        else {
            return Err(Error::runtime("`this` is not bound here").with_hint(
                "call the function as a method, as in `value.name()`, or pass the value as an argument",
            ));
        };
        let found = self.look_up(name)?;
        self.stack[slot] = Value::Cell(self.heap.allocate_constant(found));
        // It only stands in for a variable, so it must not be published as one.
        if let (1, Some(published)) = (self.frames.len(), self.published.get_mut(slot - 1)) {
            *published = self.stack[slot].clone();
        }
        Ok(())
    }

    fn is_defined(&mut self, code: &Bytecode, name: Operand, locals: Operand) -> Result<bool> {
        let Value::Text(name) = self.take(name) else {
            return Err(Error::runtime(
                "`is_def_var` takes a variable's name as a string",
            ));
        };
        let is_local =
            |locals: &value::Array| locals.iter().any(|local| local.as_text() == Some(&name));
        let at_top = self.frames.len() == 1 && self.frame().function.ordinal == 0;
        self.meter.burn(code.registers as usize)?;
        Ok(self.read(locals).as_array().is_some_and(is_local)
            || (at_top && self.scope.get(&name).is_some()))
    }
}

fn lies_within(subject: &Value, range: &Value) -> bool {
    let Value::Record(range) = range else {
        return false;
    };
    range
        .as_range()
        .is_some_and(|(start, end, inclusive)| match *subject {
            Value::Int(n) => start <= n && (n < end || inclusive && n == end),
            Value::Float(x) => {
                start as f64 <= x && (x < end as f64 || inclusive && x == end as f64)
            }
            _ => false,
        })
}
