//! Entering and leaving a script's functions.

use serde::{Deserialize, Serialize};

use super::heap::UNBOUND;
use super::library::{FunctionId, Library, PRELUDE_UNIT};
use super::program::Routine;
use super::{Evaluator, Exit, Stop, charge_for, places};
use crate::error::{Error, Location, Result};
use crate::interp::compile::code::{Bytecode, Op, Operand, PlaceExpr};
use crate::limits::MAX_CALL_DEPTH;
use crate::value::{VALUE_BYTES, Value};

/// A call in progress. A frame that is not the last rests on the instruction that made the next.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct CallFrame {
    pub function: FunctionId,
    /// Where its registers start on the stack.
    pub base: u32,
    /// How much of the stack this frame and those below it need.
    pub reach: u32,
    pub pc: u32,
    pub binding: Binding,
}

/// What must be done with a frame's `this` when it ends.
#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub enum Binding {
    None,
    /// It was moved out of the caller's place, and must go back.
    Lent,
    /// It goes back if it differs from the original, which lies in the register before it.
    Copied,
}

impl CallFrame {
    pub(super) fn locate(&self, library: &Library) -> Option<Location> {
        library
            .program(self.function.unit)
            .locate(self.function.ordinal, self.pc as usize)
    }
}

/// Empties registers. A scalar may stay, since it owns nothing.
#[inline(always)]
pub(super) fn clear(registers: &mut [Value]) {
    for register in registers {
        register.release();
    }
}

impl<'a> Evaluator<'a> {
    #[inline(always)]
    pub(super) fn frame(&self) -> CallFrame {
        self.frames[self.frames.len() - 1]
    }

    #[inline(always)]
    pub(super) fn code(&self) -> &'a Routine {
        self.library.code(self.frame().function)
    }

    #[inline(always)]
    pub(super) fn go_to(&mut self, pc: u32) {
        let last = self.frames.len() - 1;
        self.frames[last].pc = pc;
    }

    /// Makes the stack at least `len` long.
    #[inline(always)]
    pub(super) fn reach(&mut self, len: usize) -> Result<()> {
        if len > self.stack.len() {
            self.grow(len)
        } else {
            Ok(())
        }
    }

    #[cold]
    fn grow(&mut self, len: usize) -> Result<()> {
        if len > self.stack.capacity() {
            if len >= u32::MAX as usize / 2 {
                return Err(Error::calls_too_deep());
            }
            let capacity = len.max(self.stack.len() * 3 / 2);
            self.meter.reserve_each(capacity, VALUE_BYTES)?;
            self.stack.reserve_exact(capacity - self.stack.len());
            *self.charge = charge_for(self.stack, self.frames);
        }
        self.stack.resize_with(len, Value::default);
        Ok(())
    }

    /// Starts `function` with its registers from `window` on. A method has its receiver there, and
    /// `receiver` tells where that came from, if from anywhere.
    #[inline(always)]
    pub(super) fn enter(
        &mut self,
        function: FunctionId,
        code: &Bytecode,
        window: usize,
        receiver: Option<Option<&PlaceExpr>>,
    ) -> Result<()> {
        if self.frames.len() > MAX_CALL_DEPTH {
            return Err(Error::calls_too_deep());
        }
        let reach = (window + code.registers as usize).max(self.frame().reach as usize);
        self.reach(reach)?;
        let binding = match receiver {
            _ if !code.uses_this => Binding::None,
            Some(Some(place)) => self.bind(place, window),
            Some(None) => Binding::None,
            None => {
                self.stack[window].overwrite(Value::Cell(UNBOUND));
                Binding::None
            }
        };
        self.meter.credit -= code.ops.len() as i64;
        self.frames.push(CallFrame {
            function,
            base: window as u32,
            reach: reach as u32,
            pc: 0,
            binding,
        });
        Ok(())
    }

    /// Makes the copy of the receiver in `window` stand for the `place` that it was read from.
    #[inline(never)]
    fn bind(&mut self, place: &PlaceExpr, window: usize) -> Binding {
        let captured = self.captured(place);
        match captured {
            Some(cell) if place.steps.is_empty() => self.stack[window] = Value::Cell(cell),
            _ if self.is_constant(place) => {
                let value = self.stack[window].take();
                self.stack[window] = Value::Cell(self.heap.allocate_constant(value));
            }
            // A closure could read a captured variable while the method runs.
            None if self.vacate(place) => return Binding::Lent,
            _ => {
                self.stack[window - 1] = self.stack[window].clone();
                return Binding::Copied;
            }
        }
        Binding::None
    }

    /// Removes the last frame, and gives its `this` back to the caller.
    #[inline(always)]
    pub(super) fn pop_frame(&mut self, code: &Bytecode) -> Result<()> {
        let Some(frame) = self.frames.pop() else {
            return Ok(());
        };
        let base = frame.base as usize;
        let returned = if frame.binding == Binding::None {
            Ok(())
        } else {
            self.give_back(frame)
        };
        clear(&mut self.stack[base..base + code.registers as usize]);
        returned
    }

    fn give_back(&mut self, callee: CallFrame) -> Result<()> {
        let base = callee.base as usize;
        let original = self.stack[base - 1].take();
        let this = self.stack[base].take();
        let code = self.code();
        match code.ops[self.frame().pc as usize] {
            _ if callee.binding == Binding::Copied && this.is(&original) => Ok(()),
            Op::Call { site, .. } if let Some(place) = &code.sites[site as usize].place => {
                // As in Rhai, a script's method works on a copy of a character, a bit or a property.
                let is_lost = callee.binding == Binding::Copied
                    && callee.function.unit != PRELUDE_UNIT
                    && !self.is_stored(place);
                if is_lost {
                    Ok(())
                } else {
                    self.write_back(place, this)
                }
            }
            _ => Ok(()),
        }
    }

    /// Returns from the last frame.
    #[inline(never)]
    pub(super) fn leave(&mut self, code: &Bytecode, src: Operand) -> Result<Option<Exit>> {
        let value = self.take(src);
        if self.frames.len() == 1 {
            return Ok(Some(Exit::Stop(Stop::Done(value))));
        }
        if self.frame().function.ordinal == 0 {
            return Ok(Some(Exit::Define));
        }
        self.committed = true;
        self.pop_frame(code)?;
        let caller = self.frame();
        if let Op::Call { dst, .. } = self.code().ops[caller.pc as usize] {
            places::assign(
                &mut self.stack[(caller.base + dst) as usize],
                self.heap,
                value,
            )?;
        }
        self.go_to(caller.pc + 1);
        Ok(None)
    }
}
