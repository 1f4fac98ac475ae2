//! The inner loop, with the common kinds of call and return.
//!
//! It keeps the last frame in local variables, and hands whatever it declines to the rest of the
//! machine. A call that declines has changed nothing that matters.

use super::frames::clear;
use super::heap::{Heap, UNBOUND};
use super::library::{FunctionId, Library, PRELUDE_UNIT};
use super::program::Routine;
use super::registers::Registers;
use super::specialise::{HostCall, Specialised};
use super::{Binding, CallFrame, Evaluator, Exit, Reply, Services, Stop};
use crate::error::{Error, Result};
use crate::interp::compile::code::{
    Bytecode, CallSite, Op, Operand, PlaceExpr, Reg, RootKind, THIS,
};
use crate::interp::stdlib::builtins::BuiltinContext;
use crate::interp::stdlib::language::{Language, Overloads, Symbol};
use crate::interp::stdlib::natives::ReceiverAccess;
use crate::limits::{MAX_CALL_DEPTH, Meter};
use crate::value::{Target, Value};

/// The script's function that a site was last found to call.
#[derive(Clone, Copy)]
struct Callee<'a> {
    site: &'a CallSite,
    /// The unit that made the call. Units can share their code, and with it their sites.
    caller: u32,
    function: FunctionId,
    code: &'a Routine,
}

type Callees<'a> = [Option<Callee<'a>>; 4];

/// Why the inner loop has ended.
enum Halt {
    Declined,
    Slice,
    Request,
    /// A builtin failed, and changed nothing.
    Refused(Error),
    Failed(Error),
}

type Flow = Result<(), Halt>;

struct InnerLoop<'s, 'a> {
    stack: &'s mut [Value],
    heap: &'s mut Heap,
    base: usize,
    code: &'a Routine,
    function: FunctionId,
    pc: u32,
    frames: &'s mut Vec<CallFrame>,
    library: &'a Library,
    language: &'a Language,
    meter: &'s mut Meter,
    callees: &'s mut Callees<'a>,
    imports_in_blocks: bool,
}

impl<'a> Evaluator<'a> {
    /// Runs until something needs the whole machine.
    #[inline(never)]
    pub(super) fn dispatch(&mut self, services: &mut dyn Services) -> Result<Exit> {
        let mut callees = Callees::default();
        loop {
            let CallFrame {
                function, base, pc, ..
            } = self.frame();
            let code = self.code();
            let mut inner = InnerLoop {
                stack: self.stack,
                heap: self.heap,
                base: base as usize,
                code,
                function,
                pc,
                frames: self.frames,
                library: self.library,
                language: self.language,
                meter: self.meter,
                callees: &mut callees,
                imports_in_blocks: self.imports_in_blocks,
            };
            let Err(halt) = inner.run(services);
            let code = inner.code;
            let pc = inner.pc;
            self.go_to(pc);
            self.committed = matches!(halt, Halt::Failed(_));
            let exit = match halt {
                Halt::Slice => Some(Exit::Stop(Stop::Slice)),
                Halt::Request => Some(Exit::Stop(Stop::Request)),
                Halt::Refused(error) | Halt::Failed(error) => return Err(error),
                Halt::Declined => match code.ops[pc as usize] {
                    Op::Call { dst, site } => self.call(code, site, dst, services)?,
                    Op::Return { src } => self.leave(code, src)?,
                    op => self.step(code, op)?,
                },
            };
            if let Some(exit) = exit {
                return Ok(exit);
            }
        }
    }
}

impl<'a> InnerLoop<'_, 'a> {
    #[inline(always)]
    fn run(&mut self, services: &mut dyn Services) -> Result<std::convert::Infallible, Halt> {
        loop {
            // Not `self.registers()`, which would borrow the meter too.
            let window = Registers {
                registers: &mut self.stack[self.base..],
                code: self.code,
                heap: self.heap,
            };
            self.pc = window.run(self.pc, &mut self.meter.credit);
            if self.meter.credit < 0 {
                return Err(Halt::Slice);
            }
            match self.code.specialised[self.pc as usize] {
                Specialised::CallHost(ref call) => self.call_host(call, services)?,
                Specialised::CallFunction { dst, site } => self.call_function(site, dst)?,
                Specialised::CallBuiltin { dst, site } => self.call_builtin(site, dst)?,
                Specialised::CallClosure { site } => self.call_closure(site)?,
                Specialised::Return { src } => self.leave(src)?,
                _ => return Err(Halt::Declined),
            }
        }
    }

    #[inline(always)]
    fn registers(&mut self) -> Registers<'_> {
        Registers {
            registers: &mut self.stack[self.base..],
            code: self.code,
            heap: self.heap,
        }
    }

    /// A site of this frame, and where its window is.
    #[inline(always)]
    fn site(&self, index: u32) -> (&'a CallSite, usize) {
        let site = &self.code.sites[index as usize];
        (site, self.base + site.window as usize)
    }

    #[inline(always)]
    fn call_host(&mut self, call: &HostCall, services: &mut dyn Services) -> Flow {
        let is_shadowed = if call.is_qualified {
            self.imports_in_blocks || self.library.has_imports(self.function.unit)
        } else {
            self.library.may_define(call.name)
        };
        if is_shadowed {
            return Err(Halt::Declined);
        }
        if let Some(variable) = call.variable {
            self.registers()
                .copy(call.first.into(), Operand::variable(variable.get().into()))
                .ok_or(Halt::Declined)?;
        }
        let args = &mut self.stack[self.base + usize::from(call.first)..][..call.count.into()];
        let mut reply = services.call(call.function.into(), args, self.meter);
        clear(args);
        match reply {
            Ok(Reply::Value(ref mut value)) => {
                self.deliver(call.dst.into(), value)?;
                // Only a scalar is left in it.
                std::mem::forget(reply);
                Ok(())
            }
            Ok(Reply::Later) => Err(Halt::Request),
            Err(error) => Err(Halt::Failed(error)),
        }
    }

    #[inline(always)]
    fn call_function(&mut self, index: u32, dst: Reg) -> Flow {
        let (site, window) = self.site(index);
        let link = &self.code.links[index as usize];
        let unit = self.function.unit;
        if let Some(place) = &site.place {
            self.registers()
                .copy(site.window + 1, Operand::variable(place.root))
                .ok_or(Halt::Declined)?;
        }
        let cached = &mut self.callees[index as usize % 4];
        if let Some(callee) = *cached
            && std::ptr::eq(callee.site, site)
            && callee.caller == unit
        {
            return self.enter(callee.function, callee.code, window);
        }
        if unit != PRELUDE_UNIT
            && self.library.may_define(link.bit())
            && let Some(function) = self.library.find(unit, link.key(site.count as usize))
        {
            let code = self.library.code(function);
            *cached = Some(Callee {
                site,
                caller: unit,
                function,
                code,
            });
            return self.enter(function, code, window);
        }
        let args = &mut self.stack[window + 1..][..site.count as usize];
        let Some(overloads) = link.overloads.as_deref().filter(|all| all.are_ordinary()) else {
            return self.call_native(site, link, window, dst);
        };
        if overloads.host_function(args).is_some() {
            return Err(Halt::Declined);
        }
        let builtin = overloads
            .builtin(args)
            .filter(|builtin| !builtin.writes)
            .ok_or(Halt::Declined)?;
        match (builtin.run)(
            args,
            &mut BuiltinContext {
                language: self.language,
                meter: self.meter,
            },
        ) {
            Ok(ref mut value) => {
                clear(args);
                self.deliver(dst, value)
            }
            Err(error) => Err(Halt::Refused(error)),
        }
    }

    /// Calls a function of the engine's on numbers.
    #[inline(always)]
    fn call_native(&mut self, site: &CallSite, link: &Symbol, window: usize, dst: Reg) -> Flow {
        let (below, window) = self.stack.split_at_mut(window);
        let args = &mut window[1..=site.count as usize];
        let is_only_meaning = link
            .overloads
            .as_deref()
            .is_none_or(Overloads::are_only_the_embedders);
        // A native may change `this`, even where it is captured.
        let is_on_this = site.place.as_ref().is_some_and(|place| place.root == THIS);
        if !is_only_meaning || is_on_this || args.iter().any(|arg| arg.as_number().is_none()) {
            return Err(Halt::Declined);
        }
        let mut result =
            self.language
                .natives
                .call(&site.name, args, ReceiverAccess::Write, self.meter);
        if let (
            Some(PlaceExpr {
                root,
                kind: RootKind::Variable,
                ..
            }),
            Some(first),
        ) = (&site.place, args.first_mut())
        {
            match &mut below[self.base + *root as usize] {
                Value::Cell(_) => {}
                variable => variable.take_from(first),
            }
        }
        clear(args);
        match result {
            Ok(Some(ref mut value)) => self.deliver(dst, value),
            Ok(None) => Err(Halt::Declined),
            Err(error) => Err(Halt::Failed(error)),
        }
    }

    /// Lends the variable itself to the builtin, which spares it being shared and unshared.
    #[inline(always)]
    fn call_builtin(&mut self, index: u32, dst: Reg) -> Flow {
        let (site, window) = self.site(index);
        let link = &self.code.links[index as usize];
        let (place, overloads) = site
            .place
            .as_ref()
            .zip(link.overloads.as_ref())
            .ok_or(Halt::Declined)?;
        let (below, window) = self.stack.split_at_mut(window);
        let variable = &mut below[self.base + place.root as usize];
        let is_overridden = match &*variable {
            Value::Map(map) => map.get(&site.name).is_some(),
            other => matches!(other, Value::Cell(_)),
        };
        if is_overridden || self.library.may_define(link.bit()) {
            return Err(Halt::Declined);
        }
        let args = &mut window[usize::from(!site.method)..=site.count as usize];
        std::mem::swap(variable, &mut args[0]);
        let builtin = overloads
            .builtin(args)
            .filter(|builtin| !builtin.writes || place.kind == RootKind::Variable);
        let mut context = BuiltinContext {
            language: self.language,
            meter: self.meter,
        };
        let mut result = builtin.map(|builtin| (builtin.run)(args, &mut context));
        std::mem::swap(variable, &mut args[0]);
        match result {
            Some(Ok(ref mut value)) => {
                clear(args);
                self.deliver(dst, value)
            }
            Some(Err(error)) => Err(Halt::Refused(error)),
            None => Err(Halt::Declined),
        }
    }

    /// Ends a call that made no frame.
    #[inline(always)]
    fn deliver(&mut self, dst: Reg, result: &mut Value) -> Flow {
        let constant = || Halt::Failed(super::places::constant_changed());
        self.registers()
            .variable(dst)
            .ok_or_else(constant)?
            .take_from(result);
        self.pc += 1;
        self.meter.credit -= 1;
        Ok(())
    }

    /// Calls a closure where it lies, with its captured variables before the arguments.
    #[inline(always)]
    fn call_closure(&mut self, index: u32) -> Flow {
        let (site, window) = self.site(index);
        let count = site.count as usize;
        let reach = self.stack.len();
        let (below, registers) = self.stack.split_at_mut(window);
        let variable = site
            .place
            .as_ref()
            .map(|place| &below[self.base + place.root as usize]);
        if let Some(Value::Function(closure)) = variable.map(|variable| self.heap.resolve(variable))
            && let Target::Closure { unit, ordinal } = *closure.target()
            && let (function, curried) = (
                FunctionId { unit, ordinal },
                closure.curry().map_or(0, |all| all.len()),
            )
            && let code = self.library.code(function)
            && code.params.len() == curried + count
            && has_room(self.frames, reach, window, code)
        {
            if let Some(curry) = closure.curry().filter(|_| curried > 0) {
                for at in (1..=count).rev() {
                    let (from, to) = registers.split_at_mut(at + curried);
                    to[0].take_from(&mut from[at]);
                }
                for (param, value) in registers[1..].iter_mut().zip(curry.iter()) {
                    param.copy_from(value);
                }
                self.meter.credit -= curried as i64;
            }
            return self.enter(function, code, window);
        }
        Err(Halt::Declined)
    }

    /// Starts a function that has no receiver.
    #[inline(always)]
    fn enter(&mut self, function: FunctionId, code: &'a Routine, window: usize) -> Flow {
        let has_room = has_room(self.frames, self.stack.len(), window, code);
        let caller = self
            .frames
            .last_mut()
            .filter(|_| has_room)
            .ok_or(Halt::Declined)?;
        caller.pc = self.pc;
        let base = window as u32;
        let reach = caller.reach.max(window as u32 + code.registers);
        self.frames.push(CallFrame {
            function,
            base,
            reach,
            pc: 0,
            binding: Binding::None,
        });
        if code.uses_this {
            self.stack[window].overwrite(Value::Cell(UNBOUND));
        }
        self.function = function;
        self.pc = 0;
        self.code = code;
        self.base = window;
        self.meter.credit -= code.ops.len() as i64;
        Ok(())
    }

    #[inline(always)]
    fn leave(&mut self, src: Operand) -> Flow {
        let Self {
            stack,
            base,
            code,
            heap,
            ..
        } = self;
        if let [
            ..,
            caller,
            CallFrame {
                binding: Binding::None,
                ..
            },
        ] = self.frames[..]
            && self.function.ordinal != 0
            && let calling = if caller.function == self.function {
                *code
            } else {
                self.library.code(caller.function)
            }
            && let Op::Call { dst, .. } = calling.ops[caller.pc as usize]
            && let (below, registers) = stack.split_at_mut(*base)
            && let result = &mut below[(caller.base + dst) as usize]
            && !matches!(result, Value::Cell(_))
        {
            match (!src.is_constant()).then(|| &mut registers[src.index()]) {
                None => result.copy_from(&code.constants[src.index()]),
                Some(Value::Cell(cell)) => result.copy_from(heap.get(*cell)),
                Some(own) => result.take_from(own),
            }
            clear(&mut registers[..code.registers as usize]);
            self.frames.pop();
            self.function = caller.function;
            self.pc = caller.pc + 1;
            *code = calling;
            *base = caller.base as usize;
            return Ok(());
        }
        Err(Halt::Declined)
    }
}

/// Whether a call of `code` needs neither more frames than are allowed nor a longer stack.
#[inline(always)]
fn has_room(frames: &[CallFrame], stack: usize, window: usize, code: &Bytecode) -> bool {
    frames.len() <= MAX_CALL_DEPTH && window + code.registers as usize <= stack
}
