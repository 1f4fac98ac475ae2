//! What a running machine can reach: the selected world, and the place where it prints.

use std::sync::Arc;

use super::{Body, CapabilityFunction, Runtime};
use crate::diagnose::Advisor;
use crate::error::{Error, Result};
use crate::interp::{MachineView, Reply, Services};
use crate::limits::Meter;
use crate::value::{Array, Record, Table, Text, Value};
use crate::worlds::{Stub, StubClosure, WorldState};

/// The most warnings that one evaluation keeps.
const MAX_WARNINGS: usize = 16;

/// Takes each line that a script prints, with a way to look at the limits while it waits.
pub type Printer = Arc<dyn Fn(&str, &dyn Fn() -> Result<()>) -> Result<()> + Send + Sync>;

/// What an evaluation has to say, apart from its result.
#[derive(Default)]
pub struct Output {
    /// The lines that no printer took. They count as the evaluation's memory.
    pub text: Text,
    pub printer: Option<Printer>,
    pub warnings: Vec<String>,
}

impl Output {
    pub fn print(&mut self, line: &str, meter: &mut Meter) -> Result<()> {
        meter.reserve(line.len())?;
        match &self.printer {
            Some(printer) => Error::guard("the printer", || {
                printer(line, &|| meter.check_clock())?;
                meter.check()
            }),
            None => {
                self.text.push_str(line);
                self.text.push_str("\n");
                Ok(())
            }
        }
    }

    /// Whether it holds neither a line nor a warning.
    #[inline]
    pub fn is_empty(&self) -> bool {
        self.text.is_empty() && self.warnings.is_empty()
    }

    /// Takes over the lines and the warnings that `other` has kept.
    #[inline]
    pub fn take_from(&mut self, other: &mut Self, meter: &mut Meter) -> Result<()> {
        if other.is_empty() {
            return Ok(());
        }
        for warning in std::mem::take(&mut other.warnings) {
            self.warn(warning);
        }
        for line in std::mem::take(&mut other.text).split_terminator('\n') {
            self.print(line, meter)?;
        }
        Ok(())
    }

    pub fn warn(&mut self, warning: String) {
        if self.warnings.len() < MAX_WARNINGS && !self.warnings.contains(&warning) {
            self.warnings.push(warning);
        }
    }
}

/// Which calls stop a computation, for the algorithm that drives it to answer.
#[derive(Clone, Copy, PartialEq)]
pub enum Mode {
    /// None.
    Plain,
    /// `savepoint`.
    Pausing,
    /// `search::score` and `search::branch`, which pause it as a savepoint does.
    Searching,
    /// `observe`, `factor` and `condition`.
    Weighing,
    /// Those three, and `sample`.
    Tracing,
}

/// A call that the driving algorithm must answer.
pub enum Event {
    /// A log weight, which is neither NaN nor plus infinity.
    Weight(f64),
    /// A distribution to draw from.
    Sample(Record),
    Savepoint {
        site: Value,
        payload: Value,
    },
}

/// What the calls of a model leave for the algorithm that drives it, without stopping.
#[derive(Default)]
pub struct Tally<'a> {
    /// How many more observations may be added to `log_likelihood` before one is raised as an event.
    pub allowance: usize,
    pub log_likelihood: f64,
    /// Takes each of their log weights, for as long as its capacity lasts.
    pub log_weights: Option<&'a mut Vec<f64>>,
    /// Set by a call that failed for want of a usable number.
    pub fault: Option<NumericFault>,
    /// Whether the model has used a method whose answer is random.
    pub has_hidden_draws: bool,
}

/// A way in which floats fail a model far out in its tails.
#[derive(Clone, Copy, PartialEq)]
pub enum NumericFault {
    /// A parameter is infinite, or too large.
    Overflow,
    /// A number is NaN, or a scale is zero. That may also be a mistake in the model.
    Undefined,
}

/// Why a call was not answered at once.
pub(super) enum Interruption {
    Event(Event),
    Request(Requested, Vec<Value>),
    Stub(Box<StubClosure>, Vec<Value>),
}

/// The function that a waiting machine has called.
#[derive(Clone)]
pub(super) enum Requested {
    Function(u32),
    Stub(Arc<CapabilityFunction>),
}

pub struct Context<'a> {
    pub runtime: &'a Runtime,
    pub world: &'a mut WorldState,
    pub output: &'a mut Output,
    pub mode: Mode,
    /// A distribution that is done with, whose allocation the next one takes over.
    pub spare: Option<Record>,
    /// The table whose values were last listed, with that list, which the next one is made from.
    pub listed: Option<Box<(Table, Array)>>,
    pub tally: Tally<'a>,
    pub(super) interruption: Option<Interruption>,
}

impl<'a> Context<'a> {
    #[inline]
    pub fn new(
        runtime: &'a Runtime,
        world: &'a mut WorldState,
        output: &'a mut Output,
        mode: Mode,
    ) -> Self {
        Self {
            runtime,
            world,
            output,
            mode,
            spare: None,
            listed: None,
            tally: Tally::default(),
            interruption: None,
        }
    }

    /// Stops the computation with `event`.
    #[inline]
    pub fn raise(&mut self, event: Event) -> Reply {
        self.interrupt(Interruption::Event(event))
    }

    #[inline]
    fn interrupt(&mut self, interruption: Interruption) -> Reply {
        self.interruption = Some(interruption);
        Reply::Later
    }

    #[inline(never)]
    fn call_if_granted(&mut self, id: u32, args: &mut [Value], meter: &mut Meter) -> Result<Reply> {
        let function = &self.runtime.functions[id as usize];
        let granted = match &function.namespace {
            Some(namespace) => self.world.policy().require_capability(namespace),
            None => Ok(()),
        };
        match function.body {
            Body::Quick(serve) => return granted.and_then(|()| serve(self, args, meter)),
            Body::Nested(_) => granted?,
            // A refusal is left to the call itself, which writes the receipt.
            Body::External(_) | Body::Mounted(_) => {
                if granted.is_ok()
                    && let Some(reply) = self.call_stub(&function.name, args)
                {
                    return Ok(reply);
                }
            }
        }
        Ok(self.interrupt(Interruption::Request(Requested::Function(id), taken(args))))
    }

    fn call_stub(&mut self, name: &Text, args: &mut [Value]) -> Option<Reply> {
        let interruption = match self.world.policy().stubs.get(name)?.clone() {
            Stub::Script(closure) => Interruption::Stub(Box::new(closure), taken(args)),
            Stub::Host(function) => {
                Interruption::Request(Requested::Stub(function.downcast().ok()?), taken(args))
            }
        };
        Some(self.interrupt(interruption))
    }
}

fn taken(args: &mut [Value]) -> Vec<Value> {
    args.iter_mut().map(Value::take).collect()
}

impl Services for Context<'_> {
    #[inline]
    fn call(&mut self, id: u32, args: &mut [Value], meter: &mut Meter) -> Result<Reply> {
        match &*self.runtime.functions[id as usize] {
            CapabilityFunction {
                body: Body::Quick(serve),
                namespace: None,
                ..
            } => serve(self, args, meter),
            _ => self.call_if_granted(id, args, meter),
        }
    }

    fn warn(&mut self, warning: String) {
        self.output.warn(warning);
    }

    fn require_namespace(&self, namespace: &Text) -> Result<()> {
        self.runtime
            .require_namespace(self.world.policy(), namespace)
    }

    fn call_undeclared(&mut self, name: &str, args: &mut [Value]) -> Option<Reply> {
        if let Some(reply) = self.call_stub(&name.into(), args) {
            return Some(reply);
        }
        let (id, ..) = self.runtime.mount_of(name)?;
        let mut args = taken(args);
        args.push(name.into());
        Some(self.interrupt(Interruption::Request(Requested::Function(id), args)))
    }

    fn print(&mut self, line: Text, meter: &mut Meter) -> Result<()> {
        self.output.print(&line, meter)
    }

    fn explain(&self, error: Error, view: &MachineView) -> Error {
        let advisor = Advisor {
            language: &self.runtime.language,
            view,
            require_namespace: &|namespace| self.require_namespace(namespace),
        };
        advisor.explain(error)
    }

    fn read_module(&mut self, path: &str) -> Result<(Text, Text)> {
        (self.runtime.read_module)(self.world, path)
    }
}
