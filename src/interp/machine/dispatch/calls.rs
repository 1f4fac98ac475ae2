//! The common kinds of call, in the inner loop. Each gives `None` if the loop must end.

use super::InnerLoop;
use crate::error::{Error, Result};
use crate::interp::compile::code::hash_name;
use crate::interp::compile::code::{CallSite, Operand, PlaceExpr, Reg, RootKind, THIS};
use crate::interp::machine::frames::clear;
use crate::interp::machine::heap::UNBOUND;
use crate::interp::machine::instruction::{HostCall, Selector};
use crate::interp::machine::library::{FunctionId, PRELUDE_UNIT};
use crate::interp::machine::places::constant_changed;
use crate::interp::machine::program::{Program, Routine};
use crate::interp::machine::registers::Registers;
use crate::interp::machine::{Binding, CallFrame, Reply, Services, Stop};
use crate::interp::stdlib::builtins::{Builtin, BuiltinContext};
use crate::interp::stdlib::language::{Overloads, Symbol, function_key};
use crate::limits::MAX_CALL_DEPTH;
use crate::value::{Target, Text, Value};

/// A script's function, with its code.
#[derive(Clone, Copy)]
pub(super) struct ScriptCallee<'a> {
    function: FunctionId,
    program: &'a Program,
    pub code: &'a Routine,
}

impl<'a> InnerLoop<'_, 'a> {
    /// The constant that `global::name` stands for, unless an import may have that alias.
    #[inline(never)]
    pub(super) fn global(&self, name: &Text) -> Option<&'a Value> {
        if self.imports_in_blocks || self.library.has_imports(self.function.unit) {
            return None;
        }
        self.library.main.constants.get(name)
    }

    #[inline(always)]
    pub(super) fn callee(&self, function: FunctionId) -> Option<ScriptCallee<'a>> {
        let program = if function.unit == self.function.unit {
            self.program
        } else {
            self.library.program(function.unit)
        };
        let code = program.functions.get(function.ordinal as usize)?;
        Some(ScriptCallee {
            function,
            program,
            code,
        })
    }

    /// Ends the loop with the error of a call that has had its effects.
    #[cold]
    fn fail(&mut self, error: Error) -> Option<()> {
        self.committed = true;
        self.end = Some(Err(error));
        None
    }

    /// Ends a call that made no frame.
    #[inline(always)]
    fn deliver(&mut self, mut registers: Registers, dst: Reg, result: &mut Value) -> Option<()> {
        let Some(variable) = registers.variable(dst) else {
            return self.fail(constant_changed());
        };
        variable.take_from(result);
        self.pc += 1;
        self.meter.credit -= 1;
        Some(())
    }

    #[inline(never)]
    pub(super) fn call_host(
        &mut self,
        mut registers: Registers,
        call: &HostCall,
        services: &mut dyn Services,
    ) -> Option<()> {
        let is_shadowed = if call.is_qualified {
            self.imports_in_blocks || self.library.has_imports(self.function.unit)
        } else {
            self.library.may_define(call.name)
        };
        if is_shadowed {
            return None;
        }
        if let Some(variable) = call.variable {
            registers.copy(call.first.into(), variable.get().into())?;
        }
        let args = &mut registers.slots[call.first.into()..][..call.count.into()];
        let mut reply = services.call(call.function.into(), args, self.meter);
        clear(args);
        match reply {
            Ok(Reply::Value(ref mut value)) => {
                self.deliver(registers, call.dst.into(), value)?;
                // Only a scalar is left in it.
                std::mem::forget(reply);
                Some(())
            }
            Ok(Reply::Later) => {
                self.end = Some(Ok(Stop::Request));
                None
            }
            Err(error) => self.fail(error),
        }
    }

    /// Declines a call that needs more frames than are allowed, or a longer stack.
    #[inline(always)]
    fn require_room(&self, registers: &Registers, window: Reg, code: &Routine) -> Option<()> {
        let fits = window as usize + code.registers as usize <= registers.slots.len();
        (fits && self.frames.len() <= MAX_CALL_DEPTH).then_some(())
    }

    /// Starts a function for which there is room, and whose `this` is in its place.
    #[inline(always)]
    fn enter(&mut self, callee: ScriptCallee<'a>, window: Reg, binding: Binding) -> Option<()> {
        let caller = self.frames.last_mut()?;
        caller.pc = self.pc;
        let base = self.base as u32 + window;
        let reach = caller.reach.max(base + callee.code.registers);
        self.frames.push(CallFrame {
            function: callee.function,
            base,
            reach,
            pc: 0,
            binding,
        });
        self.switch_to(callee, base, 0);
        self.meter.credit -= callee.code.ops.len() as i64;
        Some(())
    }

    #[inline(always)]
    pub(super) fn switch_to(&mut self, callee: ScriptCallee<'a>, base: u32, pc: u32) {
        self.function = callee.function;
        self.program = callee.program;
        self.code = callee.code;
        self.base = base as usize;
        self.pc = pc;
    }

    /// Starts a function that has no receiver. `first` is still to become its first argument.
    #[inline(always)]
    fn enter_function(
        &mut self,
        mut registers: Registers,
        callee: ScriptCallee<'a>,
        window: Reg,
        first: Option<Operand>,
    ) -> Option<()> {
        self.require_room(&registers, window, callee.code)?;
        match first {
            Some(first) if first.is_temporary() => {
                registers.take(window + 1, first.index() as Reg)?
            }
            Some(first) => registers.copy(window + 1, first.index() as Reg)?,
            None => {}
        }
        if callee.code.uses_this {
            registers.slot_mut(window)?.overwrite(Value::Cell(UNBOUND));
        }
        self.enter(callee, window, Binding::None)
    }

    #[inline(always)]
    pub(super) fn call_local(
        &mut self,
        registers: Registers,
        window: Reg,
        ordinal: u32,
        first: Option<Operand>,
    ) -> Option<()> {
        let callee = ScriptCallee {
            function: FunctionId {
                ordinal,
                ..self.function
            },
            program: self.program,
            code: self.program.functions.get(ordinal as usize)?,
        };
        self.enter_function(registers, callee, window, first)
    }

    /// Calls a closure where it lies, with its captured variables before the arguments.
    #[inline(never)]
    pub(super) fn call_closure(
        &mut self,
        registers: Registers,
        window: Reg,
        count: u32,
        root: Reg,
        path: &[Selector],
    ) -> Option<()> {
        let count = count as usize;
        let (below, frame) = registers.slots.split_at_mut_checked(window as usize)?;
        let caller = Registers {
            slots: below,
            heap: registers.heap,
        };
        let Value::Function(pointer) = caller.find(root, path)? else {
            return None;
        };
        let function = match (pointer.target(), pointer.curry()) {
            (&Target::Closure { unit, ordinal }, _) => FunctionId { unit, ordinal },
            (Target::Named { name, unit }, None) if name.is_short() && *unit != PRELUDE_UNIT => {
                self.library
                    .find(*unit, function_key(hash_name(name), count))?
            }
            _ => return None,
        };
        let callee = self.callee(function)?;
        let curried = pointer.curry().map_or(0, |curry| curry.len());
        let fits =
            callee.code.registers as usize <= frame.len() && self.frames.len() <= MAX_CALL_DEPTH;
        if !fits || callee.code.params.len() != curried + count {
            return None;
        }
        if let Some(curry) = pointer.curry().filter(|_| curried > 0) {
            for at in (1..=count).rev() {
                let (from, to) = frame.split_at_mut(at + curried);
                to[0].take_from(&mut from[at]);
            }
            for (at, param) in frame[1..=curried].iter_mut().enumerate() {
                param.copy_from(curry.get(at)?);
            }
            self.meter.credit -= curried as i64;
        }
        if callee.code.uses_this {
            frame[0].overwrite(Value::Cell(UNBOUND));
        }
        self.enter(callee, window, Binding::None)
    }

    /// Calls a script's function or a builtin by its name. `path` is that of the site's place.
    #[inline(never)]
    pub(super) fn call(
        &mut self,
        registers: Registers,
        index: u32,
        dst: Reg,
        path: &[Selector],
    ) -> Option<()> {
        let site = &self.code.sites[index as usize];
        let link = &self.code.links[index as usize];
        if self.function.unit != PRELUDE_UNIT && self.library.may_define(link.bit()) {
            if site.method && self.library.has_typed_methods {
                return None;
            }
            if let Some(function) = self
                .library
                .find(self.function.unit, link.key(site.count as usize))
            {
                return self.call_script(registers, self.callee(function)?, site, path);
            }
        }
        self.call_builtin(registers, site, link, dst, path)
    }

    /// Whether `receiver` is a map that has a function of its own for this site.
    #[inline(always)]
    fn has_own_method(&self, receiver: &Value, site: &CallSite) -> bool {
        matches!(receiver, Value::Map(map) if site.method && matches!(map.get(&site.name), Some(Value::Function(_))))
    }

    #[inline(always)]
    fn call_script(
        &mut self,
        mut registers: Registers,
        callee: ScriptCallee<'a>,
        site: &CallSite,
        path: &[Selector],
    ) -> Option<()> {
        let window = site.window;
        if !site.method {
            let first = site.place.as_ref().map(PlaceExpr::root_operand);
            return self.enter_function(registers, callee, window, first);
        }
        self.require_room(&registers, window, callee.code)?;
        let root = site.place.as_ref().map_or(window, |place| place.root);
        if self.has_own_method(registers.find(root, path)?, site) {
            return None;
        }
        let Some(place) = site.place.as_ref().filter(|_| callee.code.uses_this) else {
            return self.enter(callee, window, Binding::None);
        };
        let (mut this, binding) = match *registers.slot(root)? {
            Value::Cell(cell) if path.is_empty() => (Value::Cell(cell), Binding::None),
            Value::Cell(_) => return None,
            _ if place.kind != RootKind::Variable => return None,
            _ if path.is_empty() => (registers.slot_mut(root)?.take(), Binding::Lent),
            _ => (
                registers.with_place(root, path, |_, part| Some(part.take()))?,
                Binding::Lent,
            ),
        };
        registers.slots[window as usize].take_from(&mut this);
        this.discard();
        self.enter(callee, window, binding)
    }

    /// Lends a variable itself to the builtin, which spares it being shared and unshared.
    #[inline(always)]
    fn call_builtin(
        &mut self,
        mut registers: Registers,
        site: &CallSite,
        link: &Symbol,
        dst: Reg,
        path: &[Selector],
    ) -> Option<()> {
        let overloads = link.overloads.as_deref()?;
        let (below, window) = registers.slots.split_at_mut_checked(site.window as usize)?;
        let args = window.get_mut(usize::from(!site.method)..=site.count as usize)?;
        let mut caller = Registers {
            slots: below,
            heap: registers.heap,
        };
        let mut result = match &site.place {
            None => {
                let builtin = self.builtin(overloads, site, args)?;
                self.run_builtin(builtin, args)
            }
            Some(place)
                if path.is_empty() && !matches!(caller.slot(place.root)?, Value::Cell(_)) =>
            {
                let variable = caller.slot_mut(place.root)?;
                args.first_mut()?.take_from(variable);
                let builtin = self.builtin(overloads, site, args);
                let builtin =
                    builtin.filter(|builtin| !builtin.writes || place.kind != RootKind::Constant);
                let result = builtin.map(|builtin| self.run_builtin(builtin, args));
                variable.take_from(&mut args[0]);
                result?
            }
            Some(place) => {
                args.first_mut()?.copy_from(caller.find(place.root, path)?);
                let builtin = self.builtin(overloads, site, args)?;
                if !builtin.writes {
                    self.run_builtin(builtin, args)
                } else if place.kind == RootKind::Variable && (site.method || place.root == THIS) {
                    args[0].release();
                    caller.with_place(place.root, path, |_, part| {
                        args[0].take_from(part);
                        let result = self.run_builtin(builtin, args);
                        part.take_from(&mut args[0]);
                        Some(result)
                    })?
                } else {
                    return None;
                }
            }
        };
        match result {
            Ok(ref mut value) => {
                clear(args);
                self.deliver(registers.reborrow(), dst, value)?;
                // Only a scalar is left in it.
                std::mem::forget(result);
                Some(())
            }
            Err(error) => {
                self.end = Some(Err(error));
                None
            }
        }
    }

    /// The builtin that a call with `args` means, if it means one.
    #[inline(always)]
    fn builtin(
        &self,
        overloads: &Overloads,
        site: &CallSite,
        args: &[Value],
    ) -> Option<&'static Builtin> {
        if args
            .first()
            .is_some_and(|first| self.has_own_method(first, site))
        {
            return None;
        }
        overloads.builtin_unless_overridden(args)
    }

    /// A builtin that fails has changed nothing.
    #[inline(always)]
    fn run_builtin(&mut self, builtin: &Builtin, args: &mut [Value]) -> Result<Value> {
        (builtin.run)(
            args,
            &mut BuiltinContext {
                language: self.language,
                meter: self.meter,
            },
        )
    }
}
