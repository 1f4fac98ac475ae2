//! The machine that runs lowered code. Its frames are explicit, so it can stop anywhere, and a
//! stopped machine can be cloned, stored and resumed.

mod calls;
mod collect;
mod dispatch;
mod frames;
mod heap;
pub mod image;
mod instruction;
pub mod library;
pub mod lockstep;
mod modules;
mod places;
pub mod program;
mod registers;
mod run;
mod special;
mod specialise;
mod step;
mod unwind;

use std::sync::Arc;

use crate::error::{Error, Location, Result};
use crate::interp::compile::code::{Op, THIS};
use crate::interp::stdlib::builtins::BuiltinContext;
use crate::interp::stdlib::language::Language;
use crate::limits::Meter;
use crate::memory::Charge;
use crate::value::{Array, Function, Table, Target, Text, VALUE_BYTES, Value};
use heap::{Heap, UNBOUND};
use library::{FunctionId, Interpreter, Library, PRELUDE_UNIT};

pub use frames::{Binding, CallFrame};
use program::Program;

/// What a running machine needs from its driver.
pub trait Services {
    /// Serves the host function with this id. The arguments may be taken.
    fn call(&mut self, function: u32, args: &mut [Value], meter: &mut Meter) -> Result<Reply>;

    /// Fails if the computation is denied this namespace, and so may not even learn its names.
    fn require_namespace(&self, namespace: &Text) -> Result<()>;

    /// Serves `a::b(..)` when nothing has that name, if the driver can.
    fn call_undeclared(&mut self, name: &str, args: &mut [Value]) -> Option<Reply>;

    fn print(&mut self, line: Text, meter: &mut Meter) -> Result<()>;

    /// Notes a doubt about the evaluation's result.
    fn warn(&mut self, warning: String);

    /// The name and the text of the file that `import path` means.
    fn read_module(&mut self, path: &str) -> Result<(Text, Text)>;

    /// Adds what it can to an error that has just been raised, before any script catches it.
    fn explain(&self, error: Error, view: &MachineView) -> Error;
}

/// Where a machine is, and the names that it can see from there.
pub struct MachineView<'a> {
    pub library: &'a Library,
    pub frames: &'a [CallFrame],
    /// The top-level variables of earlier evaluations.
    pub scope: &'a Table,
}

/// The driver's answer to a call.
pub enum Reply {
    Value(Value),
    /// Stop the machine: the driver will [`Machine::answer`] later.
    Later,
}

/// Why a machine, or what drives one, stopped without failing.
pub enum Stop<T = Value> {
    /// It has got as far as it was to go.
    Done(T),
    /// A call is waiting for its answer.
    Request,
    /// A slice of work is done, and other tasks may have a turn.
    Slice,
}

/// A snapshot of captured variables and functions, in which closures mean what they meant.
#[derive(Clone, Default)]
pub struct Closures {
    pub(super) heap: Heap,
    pub(super) library: Arc<Library>,
}

impl Closures {
    /// The captured variables that are not as they were in `earlier`, by their place in the heap.
    pub fn changes_since(&self, earlier: &Self) -> impl Iterator<Item = (usize, Value)> {
        let slots = &self.heap.slots;
        let changed = slots.changed_indices(&earlier.heap.slots).into_iter();
        changed.map(|index| (index, slots.get(index).cloned().unwrap_or_default()))
    }
}

/// A computation, with the interpreter that it runs in.
#[derive(Clone)]
pub struct Machine {
    pub(super) interpreter: Interpreter,
    pub(super) stack: Vec<Value>,
    pub(super) frames: Vec<CallFrame>,
    /// Each top-level variable as the scope last saw it, or else what [`Self::keep`] was given.
    pub(super) published: Vec<Value>,
    /// Whether a register may hold an import, so that `a::b` must look for one.
    pub(super) imports_in_blocks: bool,
    /// The failed answer to a request, which is raised when the machine next runs.
    failure: Option<Error>,
    charge: Charge,
}

/// A machine, taken apart for as long as its library stays the same.
struct Evaluator<'a> {
    language: &'a Language,
    library: &'a Library,
    scope: &'a Table,
    heap: &'a mut Heap,
    stack: &'a mut Vec<Value>,
    frames: &'a mut Vec<CallFrame>,
    published: &'a mut [Value],
    imports_in_blocks: bool,
    charge: &'a mut Charge,
    meter: &'a mut Meter,
    /// Whether the instruction has done something that it must not do twice.
    committed: bool,
}

/// What a [`Evaluator`] cannot do itself.
enum Exit {
    Stop(Stop),
    /// `exit(value)`
    Quit(Value),
    /// The current instruction changes the library.
    Define,
}

impl Evaluator<'_> {
    fn context(&mut self) -> BuiltinContext<'_> {
        BuiltinContext {
            language: self.language,
            meter: self.meter,
        }
    }
}

impl Machine {
    pub(super) fn idle(interpreter: Interpreter) -> Self {
        let stack = Default::default();
        let frames = Default::default();
        let published = Default::default();
        let charge = Charge::new(size_of::<Self>());
        Self {
            interpreter,
            stack,
            frames,
            published,
            imports_in_blocks: false,
            failure: None,
            charge,
        }
    }

    /// A machine that is about to run a script's top level.
    pub fn evaluating(mut interpreter: Interpreter, program: Arc<Program>) -> Self {
        let unit = interpreter.add_unit(program.clone(), None);
        let variable = |name| {
            interpreter
                .scope
                .get(name)
                .cloned()
                .unwrap_or(Value::Cell(UNBOUND))
        };
        let published: Vec<_> = program.functions[0].globals.iter().map(variable).collect();
        let mut machine = Self {
            published: published.clone(),
            ..Self::idle(interpreter)
        };
        machine.begin(FunctionId { unit, ordinal: 0 }, &published);
        machine
    }

    /// A machine that has nothing to do until it is given a [`Self::call`].
    pub fn within(closures: &Closures) -> Self {
        let Closures { heap, library } = closures.clone();
        Self::idle(Interpreter {
            scope: Table::default(),
            heap,
            library,
        })
    }

    /// Keeps what `functions` have captured from being collected, for later calls of them.
    pub fn keep(&mut self, functions: Vec<Value>) {
        self.published = functions;
    }

    /// Like [`Self::within`], in a whole interpreter.
    pub fn inside(interpreter: Interpreter) -> Self {
        Self::idle(interpreter)
    }

    /// Drops what the machine was doing, and prepares to call `function`.
    pub fn call(&mut self, function: &Value, args: &[Value]) {
        // The prelude begins with `enter` for no, one and two arguments.
        let enter = |count: usize| FunctionId {
            unit: PRELUDE_UNIT,
            ordinal: count as u32 + 1,
        };
        match function {
            Value::Function(closure) if let Some(id) = self.closure_taking(closure, args.len()) => {
                let captured = closure.curry().into_iter().flat_map(Array::iter);
                self.begin(id, captured.chain(args));
            }
            Value::Function(function) if args.len() > 2 => {
                let mut curried = function.clone();
                curried.add_curry(args.iter().cloned());
                self.begin(enter(0), [&curried.into()]);
            }
            _ => self.begin(
                enter(args.len().min(2)),
                std::iter::once(function).chain(args),
            ),
        }
    }

    /// The code of `function`, if it is a closure of `count` more arguments.
    fn closure_taking(&self, function: &Function, count: usize) -> Option<FunctionId> {
        let Target::Closure { unit, ordinal } = *function.target() else {
            return None;
        };
        let id = FunctionId { unit, ordinal };
        let given = function.curry().map_or(0, Array::len) + count;
        (self.interpreter.library.code(id).params.len() == given).then_some(id)
    }

    fn begin<'v>(&mut self, function: FunctionId, registers: impl IntoIterator<Item = &'v Value>) {
        let reach = self.interpreter.library.code(function).registers;
        // The stack keeps its length, so that calls as deep as the last ones need not grow it.
        frames::clear(&mut self.stack);
        let grows = self.stack.len() < reach as usize;
        if grows {
            self.stack.resize_with(reach as usize, Value::default);
        }
        self.stack[THIS as usize].overwrite(Value::Cell(UNBOUND));
        for (register, value) in self.stack[THIS as usize + 1..].iter_mut().zip(registers) {
            register.copy_from(value);
        }
        self.frames.clear();
        self.frames.push(CallFrame {
            function,
            base: 0,
            reach,
            pc: 0,
            binding: Binding::None,
        });
        self.failure = None;
        if grows {
            self.recharge();
        }
    }

    pub(super) fn recharge(&mut self) {
        self.charge = charge_for(&self.stack, &self.frames);
    }

    /// Puts the captured variables and the functions back to a snapshot.
    pub fn rewind(&mut self, closures: &Closures) {
        self.adopt(&closures.heap, &closures.library);
    }

    #[inline]
    fn adopt(&mut self, heap: &Heap, library: &Arc<Library>) {
        self.interpreter.heap.copy_from(heap);
        if !Arc::ptr_eq(&self.interpreter.library, library) {
            self.interpreter.library = library.clone();
        }
    }

    /// Becomes a copy of `source`, reusing allocations and leaving alone what the two share.
    pub fn copy_from(&mut self, source: &Self) {
        self.adopt(&source.interpreter.heap, &source.interpreter.library);
        if !(source.published.is_empty() && self.published.is_empty()) {
            self.interpreter.scope = source.interpreter.scope.clone();
            self.published.clone_from(&source.published);
        }
        let live = source.live_stack();
        let capacity = self.stack.capacity();
        self.stack.resize_with(live.len(), Value::default);
        for (own, other) in self.stack.iter_mut().zip(live) {
            own.clone_from(other);
        }
        self.frames.clone_from(&source.frames);
        self.imports_in_blocks = source.imports_in_blocks;
        self.failure = source.failure.clone();
        if self.stack.capacity() != capacity {
            self.recharge();
        }
    }

    pub(super) fn live_stack(&self) -> &[Value] {
        &self.stack[..self.frames.last().map_or(0, |frame| frame.reach as usize)]
    }

    #[inline]
    fn evaluator<'a>(&'a mut self, language: &'a Language, meter: &'a mut Meter) -> Evaluator<'a> {
        let Self {
            interpreter:
                Interpreter {
                    scope,
                    heap,
                    library,
                },
            stack,
            frames,
            published,
            charge,
            ..
        } = self;
        let imports_in_blocks = self.imports_in_blocks;
        Evaluator {
            language,
            library,
            scope,
            heap,
            stack,
            frames,
            published,
            imports_in_blocks,
            charge,
            meter,
            committed: false,
        }
    }

    /// Gives the result of the call that is waiting.
    #[inline(always)]
    pub fn answer(&mut self, result: Result<Value>) {
        let Some(frame) = self.frames.last_mut() else {
            return;
        };
        let Interpreter { heap, library, .. } = &mut self.interpreter;
        let Some(&Op::Call { dst, .. }) = library.code(frame.function).ops.get(frame.pc as usize)
        else {
            return;
        };
        let register = &mut self.stack[(frame.base + dst) as usize];
        match result.and_then(|value| places::assign(register, heap, value)) {
            Ok(()) => frame.pc += 1,
            Err(error) => self.failure = Some(error),
        }
    }

    /// Where the machine is, in the innermost function that is not the prelude's.
    pub fn location(&self) -> Option<Location> {
        self.frames
            .iter()
            .rev()
            .find_map(|frame| frame.locate(&self.interpreter.library))
    }

    /// Identifies the call that is waiting by the calls that led to it. It is the same in copies.
    pub fn address(&self) -> u64 {
        use std::hash::{BuildHasher, Hash, Hasher};
        let mut hasher = foldhash::quality::FixedState::default().build_hasher();
        for frame in &self.frames {
            (frame.function.unit, frame.function.ordinal, frame.pc).hash(&mut hasher);
        }
        hasher.finish()
    }

    /// What a closure needs in order to run elsewhere.
    pub fn closures(&self) -> Closures {
        Closures {
            heap: self.interpreter.heap.rested(),
            library: self.interpreter.library.clone(),
        }
    }

    /// Like [`Self::closures`], but leaves alone what `closures` already shares.
    #[inline]
    pub fn save_closures(&self, closures: &mut Closures) {
        closures.heap.copy_from(&self.interpreter.heap);
        if !Arc::ptr_eq(&closures.library, &self.interpreter.library) {
            closures.library = self.interpreter.library.clone();
        }
    }

    /// What a copy of the machine takes, beyond what it shares.
    #[inline]
    pub fn bytes(&self) -> usize {
        self.charge.bytes()
    }

    /// The top-level variables and functions as they are now.
    pub fn snapshot(&mut self, language: &Language, meter: &mut Meter) -> Interpreter {
        if self
            .frames
            .get(1)
            .is_some_and(|frame| frame.binding == Binding::Lent)
        {
            // A variable is on loan to a method, so a copy of the machine gives it back.
            let mut copy = Self::idle(self.interpreter.clone());
            copy.copy_from(self);
            copy.evaluator(language, meter).unwind_until(|_| false);
            return copy.snapshot(language, meter);
        }
        self.publish();
        self.interpreter.clone()
    }

    fn publish(&mut self) {
        let Some(bottom) = self.frames.first() else {
            return;
        };
        let Interpreter { scope, library, .. } = &mut self.interpreter;
        let names = &library.code(bottom.function).globals;
        for ((name, published), now) in names
            .iter()
            .zip(&mut self.published)
            .zip(&self.stack[THIS as usize + 1..])
        {
            if !published.is(now) {
                *published = now.clone();
                scope.insert(name.clone(), now.clone());
            }
        }
    }

    /// The interpreter that a finished computation leaves.
    pub fn finish(mut self, meter: &Meter) -> Interpreter {
        self.publish();
        let Self {
            mut interpreter,
            frames,
            ..
        } = self;
        if let Some(bottom) = frames.first() {
            interpreter.remove_if_spent(bottom.function.unit);
        }
        if interpreter.heap.is_due() {
            // Garbage that stays does no harm here.
            let _ = interpreter.collect(&meter.watchdog());
        }
        interpreter
    }
}

fn charge_for(stack: &Vec<Value>, frames: &Vec<CallFrame>) -> Charge {
    Charge::new(
        size_of::<Machine>()
            + stack.capacity() * VALUE_BYTES
            + frames.capacity() * size_of::<CallFrame>(),
    )
}
