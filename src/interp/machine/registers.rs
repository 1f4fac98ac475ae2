//! The common case of each instruction that stays within one frame.
//!
//! A case here either does all that the instruction means, or changes nothing and declines with
//! `None`. Numbers are written straight to their register: a `Value` that is built first and moved
//! afterwards stalls the processor. What is not inlined takes its own [`Registers`] by value, so that
//! the inner loop's can stay in the processor's registers. Types are tested by one `if let` after
//! another, since a `match` on a `Value` first decodes its tag.

/// Writes a copy of `$source` to the register `$dst`, though the source borrows the registers.
macro_rules! put_copy {
    ($registers:expr, $dst:expr, $source:expr) => {{
        let source: &Value = $source;
        if let Value::Int(n) = *source {
            $registers.put($dst, Value::Int(n))
        } else if let Value::Float(x) = *source {
            $registers.put($dst, Value::Float(x))
        } else if let Value::Bool(holds) = *source {
            $registers.put($dst, Value::Bool(holds))
        } else if let Value::Map(map) = source {
            let map = map.clone();
            $registers.put($dst, Value::Map(map))
        } else {
            let copy = $crate::interp::machine::registers::copy_of(source, $registers.heap);
            $registers.put($dst, copy)
        }
    }};
}

mod numbers;
mod paths;

use std::mem::ManuallyDrop;

use super::frames::clear;
use super::heap::Heap;
use crate::interp::compile::code::{Operand, Reg};
use crate::interp::stdlib::builtins::sequences;
use crate::interp::stdlib::natives::Natives;
use crate::limits::Meter;
use crate::value::{Array, Map, Style, Text, Value};

/// The registers of one frame.
pub(super) struct Registers<'a> {
    pub slots: &'a mut [Value],
    pub heap: &'a mut Heap,
}

#[inline(never)]
fn copy_of(value: &Value, heap: &Heap) -> Value {
    heap.resolve(value).clone()
}

/// Assigns to the variable in `register`, unless it is a constant.
#[cold]
#[inline(never)]
fn assign(register: &mut Value, heap: &mut Heap, mut value: Value) -> Option<()> {
    heap.resolve_mut(register)?.take_from(&mut value);
    value.discard();
    Some(())
}

/// An array of what it takes out of `items`.
pub(super) fn array_of(items: &mut [Value]) -> Array {
    items.iter_mut().map(Value::take).collect()
}

/// A map of the sorted `keys`, and of what it takes out of `values`.
pub(super) fn map_of(keys: &Array, values: &mut [Value]) -> Map {
    let mut entries = Vec::with_capacity(keys.len());
    for (key, value) in keys.iter().zip(values) {
        entries.push((key.as_text().cloned().unwrap_or_default(), value.take()));
    }
    Map::from_sorted(entries)
}

impl Registers<'_> {
    #[inline(always)]
    pub fn reborrow(&mut self) -> Registers<'_> {
        Registers {
            slots: self.slots,
            heap: self.heap,
        }
    }

    /// What the register itself holds, which may stand for a captured variable.
    #[inline(always)]
    pub fn slot(&self, register: Reg) -> Option<&Value> {
        self.slots.get(register as usize)
    }

    #[inline(always)]
    pub fn slot_mut(&mut self, register: Reg) -> Option<&mut Value> {
        self.slots.get_mut(register as usize)
    }

    #[inline(always)]
    pub fn value(&self, register: Reg) -> Option<&Value> {
        Some(self.heap.resolve(self.slot(register)?))
    }

    /// The variable in `register`, unless it is a constant.
    #[inline(always)]
    pub fn variable(&mut self, register: Reg) -> Option<&mut Value> {
        self.heap
            .resolve_mut(self.slots.get_mut(register as usize)?)
    }

    #[inline(always)]
    fn read<'v>(&'v self, operand: Operand, constants: &'v [Value]) -> Option<&'v Value> {
        if operand.is_constant() {
            constants.get(operand.index())
        } else {
            self.value(operand.index() as Reg)
        }
    }

    #[inline(always)]
    pub fn put(&mut self, dst: Reg, value: Value) -> Option<()> {
        // If it needed dropping on a panic, it would have to be built in memory and then moved.
        let value = ManuallyDrop::new(value);
        let slot = &mut self.slots[dst as usize];
        if !slot.is_scalar() {
            return assign(slot, self.heap, ManuallyDrop::into_inner(value));
        }
        std::mem::forget(std::mem::replace(slot, ManuallyDrop::into_inner(value)));
        Some(())
    }

    #[inline(always)]
    pub fn copy(&mut self, dst: Reg, src: Reg) -> Option<()> {
        put_copy!(self, dst, self.slot(src)?)
    }

    #[inline(always)]
    pub fn load(&mut self, dst: Reg, constant: &Value) -> Option<()> {
        put_copy!(self, dst, constant)
    }

    #[inline(always)]
    pub fn take(&mut self, dst: Reg, src: Reg) -> Option<()> {
        let source = self.slot(src)?;
        if let Value::Int(n) = *source {
            return self.put(dst, Value::Int(n));
        }
        if let Value::Float(x) = *source {
            return self.put(dst, Value::Float(x));
        }
        self.reborrow().take_other(dst, src)
    }

    #[inline(never)]
    fn take_other(mut self, dst: Reg, src: Reg) -> Option<()> {
        match self
            .slots
            .get_disjoint_mut([dst as usize, src as usize])
            .ok()?
        {
            [_, Value::Cell(_)] => self.copy(dst, src)?,
            [dst, src] => self.heap.resolve_mut(dst)?.take_from(src),
        }
        Some(())
    }

    /// Drops a temporary that has been read.
    #[inline(always)]
    fn release(&mut self, register: Reg) {
        if let Some(slot) = self.slot_mut(register)
            && !matches!(slot, Value::Cell(_))
        {
            slot.release();
        }
    }

    #[inline(always)]
    fn release_operand(&mut self, operand: Operand) {
        if operand.is_temporary() {
            self.release(operand.index() as Reg);
        }
    }

    /// Whether the subject of a `switch` is this case.
    #[inline(always)]
    pub fn is_case(&self, src: Reg, case: &Value) -> Option<bool> {
        match (self.slot(src)?, case) {
            (Value::Int(subject), Value::Int(case)) => Some(subject == case),
            (Value::Text(subject), Value::Text(case)) => Some(subject.is(case)),
            (subject, _) if subject.is_scalar() => Some(subject.is(case)),
            _ => None,
        }
    }

    #[inline(always)]
    pub fn count(
        &mut self,
        state: Reg,
        [from, to]: [Operand; 2],
        inclusive: bool,
        constants: &[Value],
    ) -> Option<()> {
        let from = self.read(from, constants)?.as_int()?;
        let end = self
            .read(to, constants)?
            .as_int()?
            .checked_add(inclusive.into())?;
        self.slot_mut(state)?.overwrite(Value::Int(from));
        self.slot_mut(state + 1)?.overwrite(Value::Int(end));
        Some(())
    }

    /// Starts a loop over an array.
    #[inline(never)]
    pub fn iterate(mut self, state: Reg, src: Operand, constants: &[Value]) -> Option<()> {
        let array = self.read(src, constants)?.as_array()?.clone();
        self.release_operand(src);
        self.slot_mut(state)?.overwrite(Value::Int(0));
        self.slot_mut(state + 1)?.overwrite(Value::Array(array));
        Some(())
    }

    /// Takes a turn of a loop, and tells whether there was one.
    #[inline(always)]
    pub fn next(&mut self, state: Reg, variable: Reg) -> Option<bool> {
        let state = state as usize;
        let [Value::Int(at), source] = self.slots.get_mut(state..state + 2)? else {
            return self.reborrow().next_of_any(state, variable);
        };
        let index = *at;
        // A loop's variable is never a constant, so nothing is declined once `at` has moved on.
        if let Value::Int(end) = *source {
            if index >= end {
                return Some(false);
            }
            *at = index + 1;
            self.put(variable, Value::Int(index))?;
        } else if let Value::Array(array) = source {
            let Some(item) = array.get(index as usize) else {
                return Some(false);
            };
            *at = index + 1;
            put_copy!(self, variable, item)?;
        } else {
            return self.reborrow().next_of_any(state, variable);
        }
        Some(true)
    }

    #[inline(never)]
    fn next_of_any(mut self, state: usize, variable: Reg) -> Option<bool> {
        let [
            at,
            source @ (Value::Text(_) | Value::Blob(_) | Value::Record(_)),
        ] = self.slots.get_mut(state..state + 2)?
        else {
            return None;
        };
        let Some(mut item) = sequences::next(at, source) else {
            return Some(false);
        };
        self.variable(variable)?.take_from(&mut item);
        Some(true)
    }

    #[inline(never)]
    pub fn array(mut self, dst: Reg, first: Reg, count: u32) -> Option<()> {
        self.variable(dst)?;
        let array = array_of(
            self.slots
                .get_mut(first as usize..)?
                .get_mut(..count as usize)?,
        );
        self.put(dst, Value::Array(array))
    }

    /// Joins the text of scalars and short strings.
    #[inline(never)]
    pub fn concat(
        mut self,
        dst: Reg,
        first: Reg,
        count: u32,
        natives: &Natives,
        meter: &mut Meter,
    ) -> Option<()> {
        self.variable(dst)?;
        let parts = self
            .slots
            .get_mut(first as usize..)?
            .get_mut(..count as usize)?;
        let is_small =
            |part: &Value| part.is_scalar() || part.as_text().is_some_and(Text::is_short);
        if !parts.iter().all(is_small) {
            return None;
        }
        let mut text = Text::default();
        for part in &*parts {
            natives.print(&mut text, part, Style::Plain, meter).ok()?;
        }
        clear(parts);
        self.put(dst, Value::Text(text))
    }

    #[inline(never)]
    pub fn map(mut self, dst: Reg, first: Reg, keys: &Value) -> Option<()> {
        self.variable(dst)?;
        let map = map_of(keys.as_array()?, self.slots.get_mut(first as usize..)?);
        self.put(dst, Value::Map(map))
    }
}
