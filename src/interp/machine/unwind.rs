//! Errors on their way out: `catch`, backtraces, and giving back what frames have borrowed.

use super::{CallFrame, Evaluator};
use crate::error::{Error, Result};
use crate::interp::compile::code::Reg;
use crate::value::{Handle, Value};

impl Evaluator<'_> {
    /// Moves to the `catch` block that takes `error`, or gives the error with its backtrace.
    #[cold]
    pub(super) fn raise(&mut self, mut error: Error) -> Result<()> {
        let catchable = error.is_catchable_at(self.meter.level());
        let depth = self.frames.len();
        loop {
            let frame = self.frame();
            let code = self.code();
            let mut place = frame.locate(self.library);
            let covering = code
                .handlers
                .iter()
                .filter(|handler| (handler.start..handler.end).contains(&frame.pc));
            for handler in covering.filter(|_| catchable) {
                if let Some(target) = handler.target {
                    let slot = self.slot(handler.error);
                    // Our own code has no place, and what it throws on is not the script's doing.
                    let error = match place {
                        Some(place) => error.at(place).handled(),
                        None => error,
                    };
                    self.reset_from(slot);
                    if let Some(register) = self.stack.get_mut(slot) {
                        *register = Handle::new(Handle::ERROR, 0, error).into();
                    }
                    self.meter.credit -= 16 + i64::from(code.registers);
                    self.go_to(target);
                    return Ok(());
                }
                let is_bare =
                    self.frames.len() == depth && error.thrown().is_some_and(Value::is_unit);
                if let Some(caught) = self.caught(handler.error).filter(|_| is_bare) {
                    error = caught.clone();
                    // One that was read back from a home has no backtrace, so that starts here.
                    place.take_if(|_| error.location().is_some());
                }
            }
            error = place.into_iter().fold(error, Error::at);
            if self.frames.len() == 1 {
                return Err(error);
            }
            // The first error is the one to report.
            let _ = self.pop_frame(code);
        }
    }

    /// The error that a `catch` block is handling.
    pub(super) fn caught(&self, register: Reg) -> Option<&Error> {
        if let Value::Handle(handle) = &self.stack[self.slot(register)] {
            handle.object()
        } else {
            None
        }
    }

    fn reset_from(&mut self, slot: usize) {
        let reach = self.frame().reach as usize;
        self.stack.truncate(slot);
        self.stack.resize_with(reach, Value::default);
    }

    /// Ends calls until `stops_at` a frame or at the script's top level, which then holds all of its variables.
    pub(super) fn unwind_until(&mut self, stops_at: impl Fn(CallFrame) -> bool) {
        while self.frames.len() > 1 && !stops_at(self.frame()) {
            let _ = self.pop_frame(self.code());
        }
    }
}
