//! Reading and writing registers, and the places inside them.

use smallvec::SmallVec;

use super::Evaluator;
use super::heap::Heap;
use crate::error::{Error, Result};
use crate::interp::compile::code::{Operand, PathStep, PlaceExpr, Reg, RootKind};
use crate::interp::stdlib::builtins::BuiltinContext;
use crate::interp::stdlib::builtins::indexing::{self, PathKey, PlaceEdit};
use crate::value::{Cell, Value};

#[cold]
pub(super) fn constant_changed() -> Error {
    Error::runtime("a constant cannot be changed")
        .with_hint("declare it with `let` instead of `const`, or change a copy")
}

/// The variable in `register`, which may be on the heap.
#[inline(always)]
fn variable<'v>(register: &'v mut Value, heap: &'v mut Heap) -> Result<&'v mut Value> {
    heap.resolve_mut(register).ok_or_else(constant_changed)
}

#[inline(always)]
pub(super) fn assign(register: &mut Value, heap: &mut Heap, mut value: Value) -> Result<()> {
    variable(register, heap).map(|variable| variable.take_from(&mut value))
}

impl Evaluator<'_> {
    #[inline(always)]
    pub(super) fn slot(&self, register: Reg) -> usize {
        (self.frame().base + register) as usize
    }

    #[inline]
    pub(super) fn read(&self, operand: Operand) -> &Value {
        if operand.is_constant() {
            &self.code().constants[operand.index()]
        } else {
            self.heap
                .resolve(&self.stack[self.slot(operand.index() as Reg)])
        }
    }

    /// An operand's value, moved out if it is a temporary.
    pub(super) fn take(&mut self, operand: Operand) -> Value {
        let value = self.read(operand).clone();
        self.release(operand);
        value
    }

    /// Drops a temporary that has been read.
    pub(super) fn release(&mut self, operand: Operand) {
        if operand.is_temporary() {
            let slot = self.slot(operand.index() as Reg);
            // A variable that is read for the last time may still be a closure's.
            if !matches!(self.stack[slot], Value::Cell(_)) {
                self.stack[slot].overwrite(Value::Unit);
            }
        }
    }

    #[inline(always)]
    pub(super) fn write(&mut self, register: Reg, value: Value) -> Result<()> {
        let slot = self.slot(register);
        assign(&mut self.stack[slot], self.heap, value)
    }

    #[inline]
    pub(super) fn captured(&self, place: &PlaceExpr) -> Option<Cell> {
        if let Value::Cell(cell) = self.stack[self.slot(place.root)] {
            Some(cell)
        } else {
            None
        }
    }

    #[inline]
    pub(super) fn is_constant(&self, place: &PlaceExpr) -> bool {
        place.kind == RootKind::Constant || self.captured(place).is_some_and(|cell| cell.constant)
    }

    fn keys(&self, steps: &[PathStep]) -> SmallVec<[PathKey; 4]> {
        let key = |step: &PathStep| PathKey {
            value: self.read(step.key).clone(),
            field: step.field,
            optional: step.optional,
        };
        steps.iter().map(key).collect()
    }

    /// A copy of the value at `place`.
    #[inline]
    pub(super) fn load(&mut self, place: &PlaceExpr) -> Result<Value> {
        let mut value = self.heap.resolve(&self.stack[self.slot(place.root)]);
        for (at, step) in place.steps.iter().enumerate() {
            match indexing::stored(value, self.read(step.key)) {
                Some(part) => value = part,
                None => return self.load_computed(value.clone(), &place.steps[at..]),
            }
        }
        Ok(value.clone())
    }

    fn load_computed(&mut self, mut value: Value, steps: &[PathStep]) -> Result<Value> {
        for key in self.keys(steps) {
            if key.optional && value.is_unit() {
                break;
            }
            value = indexing::read(&value, &key, &mut self.context())?;
        }
        Ok(value)
    }

    /// Whether each step to `place` is an item of an array or a field of a map.
    pub(super) fn is_stored(&self, place: &PlaceExpr) -> bool {
        let root = self.heap.resolve(&self.stack[self.slot(place.root)]);
        let found =
            place
                .steps
                .iter()
                .try_fold(root, |value, step| match (value, self.read(step.key)) {
                    (Value::Map(map), Value::Text(name)) => map.get(name),
                    (value, key) => indexing::stored(value, key),
                });
        found.is_some()
    }

    /// Empties `place` if its value is stored there, so that a copy of it is no longer shared.
    pub(super) fn vacate(&mut self, place: &PlaceExpr) -> bool {
        let keys = self.keys(&place.steps);
        let slot = self.slot(place.root);
        let root = variable(&mut self.stack[slot], self.heap).ok();
        let found = root.and_then(|root| {
            keys.iter()
                .try_fold(root, |value, key| indexing::stored_mut(value, &key.value))
        });
        found.map(Value::take).is_some()
    }

    pub(super) fn modify(&mut self, place: &PlaceExpr, edit: PlaceEdit, new: &Value) -> Result<()> {
        if place.kind == RootKind::Constant {
            return Err(constant_changed());
        }
        let keys = self.keys(&place.steps);
        let slot = self.slot(place.root);
        let root = variable(&mut self.stack[slot], self.heap)?;
        indexing::modify(
            root,
            &keys,
            edit,
            new,
            &mut BuiltinContext {
                language: self.language,
                meter: self.meter,
            },
        )
    }

    #[inline]
    pub(super) fn write_back(&mut self, place: &PlaceExpr, value: Value) -> Result<()> {
        if place.steps.is_empty() {
            self.write(place.root, value)
        } else {
            self.modify(place, PlaceEdit::WriteBack, &value)
        }
    }

    /// Drops the temporaries that `place` was made of.
    pub(super) fn release_place(&mut self, place: &PlaceExpr) {
        for step in &place.steps {
            self.release(step.key);
        }
        if place.kind == RootKind::Temporary {
            self.release(Operand::temporary(place.root));
        }
    }
}
