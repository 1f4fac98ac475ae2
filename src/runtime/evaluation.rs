//! One evaluation: from source text or a closure, to a world that is ready to be committed.

use std::sync::Arc;

use super::{Computation, Context, Event, Mode, Output, Rest, Runtime};
use crate::diagnose::{self, CHILD_SOURCE};
use crate::error::{Code, Error, Result};
use crate::interp::{Closures, Interpreter, Machine, Program};
use crate::limits::Meter;
use crate::value::{Text, Value};
use crate::worlds::{Checkout, Paused};

/// The fuel that starting an evaluation costs.
const START_STEPS: usize = 32;

/// What to evaluate.
pub enum Task {
    /// A script in the world's own interpreter, after binding its inputs. Those marked are constants.
    Script(Arc<Program>, Vec<(Text, Value, bool)>),
    /// Like `Script`, for text that is parsed under the world's own limits.
    Source(Text, Vec<(Text, Value, bool)>),
    /// A closure from another world.
    Closure(Value, Closures),
    /// A function of the world's own interpreter, with its arguments.
    Call(Value, Vec<Value>),
    /// A paused computation, with the result of the call that it rests at.
    Resume(Box<Paused>, Result<Value>),
    /// A paused computation that already has that result.
    Continue(Box<Paused>),
}

pub enum Ending {
    Done(Value),
    Paused { site: Value, payload: Value },
}

impl Ending {
    /// The result, or the payload of a savepoint.
    pub fn into_value(self) -> Value {
        match self {
            Self::Done(value) | Self::Paused { payload: value, .. } => value,
        }
    }
}

impl Task {
    pub(super) fn begin(
        self,
        runtime: &Runtime,
        own: &Interpreter,
        meter: &mut Meter,
    ) -> Result<Computation> {
        Ok(match self {
            Self::Source(text, inputs) => {
                let program = diagnose::compile(&runtime.language, CHILD_SOURCE, &text, meter)?;
                return Self::Script(program, inputs).begin(runtime, own, meter);
            }
            Self::Script(program, inputs) => {
                let mut interpreter = own.clone();
                for (name, value, constant) in inputs {
                    meter.burn(4)?;
                    if constant {
                        interpreter.define_constant(name, value);
                    } else {
                        interpreter.define(name, value);
                    }
                }
                Computation::in_world(Machine::evaluating(interpreter, program))
            }
            Self::Closure(function, closures) => Computation::calling(&function, &closures),
            Self::Call(function, args) => {
                let mut machine = Machine::inside(own.clone());
                machine.call(&function, &args);
                Computation::in_world(machine)
            }
            Self::Resume(paused, result) => {
                let mut computation = Computation::resumed(*paused);
                computation.answer(result);
                computation
            }
            Self::Continue(paused) => Computation::resumed(*paused),
        })
    }
}

/// Runs `task` in `world`, which the caller then checks in, with the computation if it has paused.
/// After an error the caller must not check it in.
pub(super) async fn evaluate(
    runtime: &Runtime,
    world: &mut Checkout,
    task: Task,
    mode: Mode,
    output: &mut Output,
    meter: &mut Meter,
) -> Result<(Ending, Option<Paused>)> {
    meter.burn(START_STEPS)?;
    let mut computation = task.begin(runtime, world.interpreter(), meter)?;
    let rest = match computation
        .drive(&mut Context::new(runtime, world, output, mode), meter)
        .await
    {
        // Whoever stopped it need not wait while all that it built is freed.
        Err(error) if matches!(error.code(), Code::Cancelled | Code::LimitTime) => {
            let systems = world.take_slots();
            world.policy().memory_pool.free((computation, systems));
            return Err(error);
        }
        rest => rest?,
    };
    let ended = match rest {
        Rest::Done(value) => {
            if let Some(interpreter) = computation.finish(meter) {
                world.set_interpreter(Arc::new(interpreter));
            }
            (Ending::Done(value), None)
        }
        Rest::Event(Event::Savepoint { site, payload }) => {
            (Ending::Paused { site, payload }, Some(computation.pause()))
        }
        Rest::Event(_) => return Err(Error::runtime("nothing here can answer the call")),
    };
    require_room(world, meter).map(|()| ended)
}

/// Fails if the evaluation has grown its world beyond the memory limit. Short evaluations end
/// between two of the machine's checks, and would otherwise add up unseen.
fn require_room(world: &mut Checkout, meter: &Meter) -> Result<()> {
    if meter.overdrawn().is_none() {
        return Ok(());
    }
    world.interpreter_mut().collect(&meter.watchdog())?;
    match meter.overdrawn() {
        Some(error) if world.has_grown() => Err(error),
        _ => Ok(()),
    }
}
