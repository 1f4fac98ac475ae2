//! Splitting and joining the machines of groups, and taking one apart into its particles'.

use smallvec::SmallVec;

use crate::error::Result;
use crate::interp::machine::heap::Heap;
use crate::interp::machine::{Binding, CallFrame, Machine};
use crate::limits::Meter;
use crate::value::Value;
use crate::value::column::{Join, LaneContext, Transposed};

/// How far a machine has come in its code. The branches of an `if` and the body of a loop come before
/// what follows them, so groups meet again if the one that is furthest behind always runs.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct CodePosition(SmallVec<[u32; 6]>);

impl CodePosition {
    pub(super) fn is_reached_by(&self, frames: &[CallFrame]) -> bool {
        frames
            .iter()
            .map(|frame| frame.pc)
            .ge(self.0.iter().copied())
    }

    /// Where the machine is once its instruction is done.
    pub fn next(mut self) -> Self {
        if let Some(pc) = self.0.last_mut() {
            *pc += 1;
        }
        self
    }
}

impl Machine {
    pub fn position(&self) -> CodePosition {
        CodePosition(self.frames.iter().map(|frame| frame.pc).collect())
    }

    /// Goes on at another instruction of the same function.
    pub fn go_to(&mut self, pc: u32) {
        if let Some(frame) = self.frames.last_mut() {
            frame.pc = pc;
        }
    }

    /// Reclaims captured variables, if that is due.
    pub fn collect_if_due(&mut self, meter: &Meter) {
        if self.interpreter.heap.is_due() {
            self.collect(&meter.watchdog());
        }
    }

    /// Drops all values of a machine that will never run again, and is only asked where it is.
    pub fn abandon(&mut self) {
        self.stack.fill(Value::Unit);
        self.interpreter.heap = Heap::default();
    }

    fn is_beside(&self, other: &Self) -> bool {
        let are_alike = |(a, b): (&CallFrame, &CallFrame)| {
            a.function == b.function && a.pc == b.pc && a.base == b.base && a.binding == b.binding
        };
        self.frames.len() == other.frames.len()
            && self.frames.iter().zip(&other.frames).all(are_alike)
            && std::sync::Arc::ptr_eq(&self.interpreter.library, &other.interpreter.library)
    }

    /// Comes to stand for the group of `other` too, if the two differ only in what columns can hold.
    /// Otherwise it stays as it is.
    pub fn join(&mut self, other: &Self, join: &mut Join) -> Option<()> {
        if !self.is_beside(other) {
            return None;
        }
        let pairs = self.live_stack().iter().zip(other.live_stack());
        let mut stack = Vec::with_capacity(self.stack.len());
        for (own, other) in pairs {
            stack.push(join.values(own, other)?);
        }
        // A receiver goes back to its place only if it is not the very value that came from there.
        for frame in self
            .frames
            .iter()
            .filter(|frame| frame.binding == Binding::Copied)
        {
            let base = frame.base as usize;
            let is_unchanged = |machine: &Self| machine.stack[base].is(&machine.stack[base - 1]);
            if is_unchanged(self) != is_unchanged(other) {
                return None;
            }
            if is_unchanged(self) {
                stack[base - 1] = stack[base].clone();
            }
        }
        self.interpreter.heap.join(&other.interpreter.heap, join)?;
        self.stack[..stack.len()].swap_with_slice(&mut stack);
        Some(())
    }

    /// Makes each value that holds columns one column, for [`Self::in_lane`]. Gives the captured
    /// variables likewise.
    pub fn flatten(
        &mut self,
        cx: &mut LaneContext,
        known: &mut Transposed,
        meter: &mut Meter,
    ) -> Result<Value> {
        self.tidy(&meter.watchdog())?;
        for register in &mut self.stack {
            *register = cx.flatten_with(register, known, meter)?;
        }
        let slots = std::mem::take(&mut self.interpreter.heap.slots);
        cx.flatten_with(&slots.into(), known, meter)
    }

    /// The machine of one particle of a flattened group, whose captured `variables` these are.
    pub fn in_lane(&self, variables: &Value, lane: usize) -> Self {
        let mut machine = Self::idle(self.interpreter.clone());
        machine
            .stack
            .extend(self.stack.iter().map(|value| value.in_lane(lane)));
        machine.frames.clone_from(&self.frames);
        machine.imports_in_blocks = self.imports_in_blocks;
        machine.failure.clone_from(&self.failure);
        if let Value::Array(slots) = variables.in_lane(lane) {
            machine.interpreter.heap.slots = slots;
        }
        machine.recharge();
        machine
    }
}

impl Heap {
    /// Takes in the variables of `other`. Those that only one of the two has made, the other cannot reach.
    fn join(&mut self, other: &Self, join: &mut Join) -> Option<()> {
        if self.slots.address() != other.slots.address() {
            let mut own = self.slots.clone();
            let mut theirs = other.slots.clone();
            own.extend(other.slots.range(own.len()..usize::MAX).cloned());
            theirs.extend(self.slots.range(theirs.len()..usize::MAX).cloned());
            let Value::Array(slots) = join.values(&own.into(), &theirs.into())? else {
                return None;
            };
            self.slots = slots;
        }
        if self.first_free != other.first_free {
            self.forget_free_slots();
        }
        Some(())
    }
}
