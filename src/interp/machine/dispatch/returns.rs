//! The common kinds of return, in the inner loop.

use super::InnerLoop;
use crate::interp::compile::code::{Op, Operand, THIS};
use crate::interp::machine::frames::clear;
use crate::interp::machine::heap::Heap;
use crate::interp::machine::instruction::Specialised;
use crate::interp::machine::program::Routine;
use crate::interp::machine::registers::Registers;
use crate::interp::machine::{Binding, CallFrame};
use crate::value::Value;

impl InnerLoop<'_, '_> {
    /// Returns. It is quickest for an integer that goes to a caller in the same script.
    #[inline(always)]
    pub(super) fn leave(
        &mut self,
        stack: &mut [Value],
        heap: &mut Heap,
        src: Operand,
        in_use: u32,
    ) -> Option<()> {
        if let [.., caller, own] = &self.frames[..]
            && own.binding == Binding::None
            && caller.function.unit == self.function.unit
            && !src.is_constant()
            && let Some(code) = self.program.functions.get(caller.function.ordinal as usize)
            && let Some(&Op::Call { dst, .. }) = code.ops.get(caller.pc as usize)
            && let Some(&Value::Int(n)) = stack.get(self.base + src.index())
            && let Some(result) = stack.get_mut(caller.base as usize + dst as usize)
            && result.is_scalar()
        {
            result.overwrite(Value::Int(n));
            let registers = self.base..self.base + in_use as usize;
            self.function.ordinal = caller.function.ordinal;
            self.code = code;
            self.base = caller.base as usize;
            self.pc = caller.pc + 1;
            self.frames.pop();
            clear(&mut stack[registers]);
            return Some(());
        }
        self.leave_with_any(stack, heap, src, in_use)
    }

    #[inline(never)]
    fn leave_with_any(
        &mut self,
        stack: &mut [Value],
        heap: &mut Heap,
        src: Operand,
        in_use: u32,
    ) -> Option<()> {
        let [.., caller, own] = &self.frames[..] else {
            return None;
        };
        let CallFrame {
            function, base, pc, ..
        } = *caller;
        let calling = self.callee(function)?;
        let Op::Call { dst, site } = *calling.code.ops.get(pc as usize)? else {
            return None;
        };
        let (below, registers) = stack.split_at_mut_checked(self.base)?;
        let registers = registers.get_mut(..in_use as usize)?;
        let below = below.get_mut(base as usize..)?;
        if matches!(below.get(dst as usize)?, Value::Cell(_)) {
            return None;
        }
        match own.binding {
            Binding::None => {}
            Binding::Lent if src != Operand::variable(THIS) => {
                let caller = Registers { slots: below, heap };
                give_back(caller, calling.code, pc, site, registers.first_mut()?)?;
            }
            _ => return None,
        }
        let result = &mut below[dst as usize];
        if src.is_constant() {
            result.copy_from(&self.code.constants[src.index()]);
        } else {
            let own = &mut registers[src.index()];
            if let Value::Cell(cell) = *own {
                result.copy_from(heap.get(cell));
            } else {
                result.take_from(own);
            }
        }
        clear(registers);
        self.frames.pop();
        self.switch_to(calling, base, pc + 1);
        Some(())
    }
}

/// Puts `this` back in the place that the call at `pc` has lent it from.
#[inline(never)]
fn give_back(
    mut caller: Registers,
    code: &Routine,
    pc: u32,
    site: u32,
    this: &mut Value,
) -> Option<()> {
    let place = code.sites.get(site as usize)?.place.as_ref()?;
    if place.steps.is_empty() {
        caller.variable(place.root)?.take_from(this);
        return Some(());
    }
    let Specialised::Call { path, .. } = code.specialised.get(pc as usize)? else {
        return None;
    };
    caller.with_place(place.root, path, |_, part| {
        part.take_from(this);
        Some(())
    })
}
