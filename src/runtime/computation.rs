//! A computation in a world: a machine, and the stubs that it is waiting for.

use std::future::poll_fn;
use std::sync::Arc;

use futures_lite::future::yield_now;

use super::context::{Interruption, Requested};
use super::overlap::on_own_task;
use super::{Body, Context, Event, Request};
use crate::effects;
use crate::error::{Error, Location, Result};
use crate::interp::{Closures, Interpreter, Machine, Stop};
use crate::limits::{MAX_NESTING, Meter};
use crate::value::Value;
use crate::worlds::{Paused, StubClosure};

/// The stack that one nested evaluation may need before it reaches the next, in a debug build.
const STACK_PER_EVALUATION: usize = 256 << 10;

/// Where a computation has come to rest. It can be cloned there.
pub enum Rest {
    Done(Value),
    /// It goes on once it is given an [`Computation::answer`].
    Event(Event),
}

#[derive(Clone)]
pub struct Computation {
    pub machine: Machine,
    /// Each stub has a machine of its own, since its variables are not its caller's.
    stubs: Vec<Machine>,
    /// Whether `machine` runs in the world's own interpreter.
    is_own: bool,
    request: Option<Box<(Requested, Vec<Value>)>>,
}

impl Computation {
    /// One with variables of its own.
    pub fn new(machine: Machine) -> Self {
        Self {
            machine,
            stubs: Vec::new(),
            is_own: false,
            request: None,
        }
    }

    /// One that runs in the world's own interpreter.
    pub fn in_world(machine: Machine) -> Self {
        Self {
            is_own: true,
            ..Self::new(machine)
        }
    }

    /// A call of a closure that was handed over from another world.
    pub fn calling(function: &Value, closures: &Closures) -> Self {
        let mut machine = Machine::within(closures);
        machine.call(function, &[]);
        Self::new(machine)
    }

    pub(super) fn resumed(
        Paused {
            machine,
            stubs,
            is_own,
        }: Paused,
    ) -> Self {
        Self {
            machine,
            stubs,
            is_own,
            request: None,
        }
    }

    pub(super) fn pause(self) -> Paused {
        Paused {
            machine: self.machine,
            stubs: self.stubs,
            is_own: self.is_own,
        }
    }

    /// The world's new interpreter, if the computation ran in it.
    pub(super) fn finish(self, meter: &Meter) -> Option<Interpreter> {
        self.is_own.then(|| self.machine.finish(meter))
    }

    /// Becomes a copy of `source`, which is at rest, reusing allocations.
    #[inline]
    pub fn copy_from(&mut self, source: &Self) {
        self.machine.copy_from(&source.machine);
        self.stubs.clone_from(&source.stubs);
        self.is_own = source.is_own;
        self.request = None;
    }

    pub(super) fn innermost(&self) -> &Machine {
        self.stubs.last().unwrap_or(&self.machine)
    }

    #[inline]
    fn innermost_mut(&mut self) -> &mut Machine {
        self.stubs.last_mut().unwrap_or(&mut self.machine)
    }

    pub(super) fn own_interpreter(&mut self, cx: &Context, meter: &mut Meter) -> Arc<Interpreter> {
        if self.is_own {
            Arc::new(self.machine.snapshot(&cx.runtime.language, meter))
        } else {
            cx.world.interpreter().clone()
        }
    }

    /// Gives the result of the call that is waiting.
    #[inline(always)]
    pub fn answer(&mut self, result: Result<Value>) {
        self.innermost_mut().answer(result);
    }

    pub fn is_in_stub(&self) -> bool {
        !self.stubs.is_empty()
    }

    /// The call that is waiting.
    pub fn location(&self) -> Option<Location> {
        self.innermost().location()
    }

    /// Identifies the call that is waiting by the calls that led to it.
    pub fn address(&self) -> u64 {
        self.stubs
            .iter()
            .fold(self.machine.address(), |outer, stub| {
                outer.rotate_left(7) ^ stub.address()
            })
    }

    /// What a copy takes.
    #[inline]
    pub fn bytes(&self) -> usize {
        self.stubs
            .iter()
            .fold(self.machine.bytes(), |bytes, stub| bytes + stub.bytes())
    }

    /// Runs for as long as that needs no waiting, and for no more than a slice. Only
    /// [`Self::drive`] can serve the request that it may stop at.
    #[inline(always)]
    pub fn advance(&mut self, cx: &mut Context, meter: &mut Meter) -> Result<Stop<Rest>> {
        while self.request.is_none() {
            match self.innermost_mut().run(&cx.runtime.language, cx, meter) {
                Ok(Stop::Slice) => return Ok(Stop::Slice),
                Ok(Stop::Request) => match cx.interruption.take() {
                    Some(Interruption::Event(event)) => {
                        return Ok(Stop::Done(Rest::Event(event)));
                    }
                    Some(Interruption::Request(function, args)) => {
                        self.request = Some(Box::new((function, args)))
                    }
                    Some(Interruption::Stub(stub, args)) => self.enter_stub(&stub, &args, meter),
                    None => return Err(Error::runtime("a call was never answered")),
                },
                Ok(Stop::Done(value)) if self.stubs.is_empty() => {
                    return Ok(Stop::Done(Rest::Done(value)));
                }
                Err(error) if self.stubs.is_empty() => return Err(error),
                Ok(Stop::Done(value)) => {
                    self.leave_stub(meter.admit_result(&value).map(|()| value))
                }
                Err(error) => self.leave_stub(Err(error)),
            }
        }
        Ok(Stop::Request)
    }

    fn enter_stub(&mut self, stub: &StubClosure, args: &[Value], meter: &mut Meter) {
        let admit = |arg| {
            meter
                .admit_data(arg, "only data can be passed to a live capability")
                .map(drop)
        };
        let admitted = if self.stubs.len() < MAX_NESTING as usize {
            args.iter().try_for_each(admit)
        } else {
            Err(Error::nested_too_deep())
        };
        match admitted {
            Ok(()) => {
                let mut machine = Machine::within(&stub.closures);
                machine.call(&stub.function, args);
                self.stubs.push(machine);
            }
            Err(error) => self.answer(Err(error)),
        }
    }

    fn leave_stub(&mut self, result: Result<Value>) {
        self.stubs.pop();
        self.answer(result.map_err(|error| error.leaving(|| "a stub".into())));
    }

    /// Runs until it comes to rest, and lets other tasks have a turn after each slice.
    pub async fn drive(&mut self, cx: &mut Context<'_>, meter: &mut Meter) -> Result<Rest> {
        loop {
            match self.advance(cx, meter)? {
                Stop::Done(rest) => return Ok(rest),
                Stop::Slice => yield_now().await,
                Stop::Request => self.serve(cx, meter).await,
            }
        }
    }

    async fn serve(&mut self, cx: &mut Context<'_>, meter: &mut Meter) {
        let Some((requested, args)) = self.request.take().map(|request| *request) else {
            return;
        };
        let function = match &requested {
            Requested::Function(id) => &cx.runtime.functions[*id as usize],
            Requested::Stub(function) => function,
        };
        let mut future = match &function.body {
            Body::Nested(serve) => {
                self.innermost_mut().make_room(&args, meter);
                serve(Request {
                    cx,
                    meter,
                    args,
                    caller: self,
                })
            }
            Body::External(_) => Box::pin(effects::call(function.callee(), args, cx.world, meter)),
            Body::Mounted(mount) => Box::pin(mount.call(function, args, cx.world, meter)),
            Body::Quick(_) => return,
        };
        let served = poll_fn(|task| {
            stacker::maybe_grow(STACK_PER_EVALUATION, 8 * STACK_PER_EVALUATION, || {
                future.as_mut().poll(task)
            })
        });
        let result = match function.body {
            Body::Nested(_) => served.await,
            _ => on_own_task(served).await,
        };
        drop(future);
        self.answer(result);
    }
}
