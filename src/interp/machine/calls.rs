//! Finds what a call means, and makes it.
//!
//! A script's own functions come first, then the machine's, the embedder's, the host's, the
//! prelude's, the builtins, and last Rhai's packages.

use std::ops::Range;

use super::frames::clear;
use super::library::{FunctionId, PRELUDE_UNIT};
use super::places::constant_changed;
use super::program::Routine;
use super::{Evaluator, Exit, Reply, Services, Stop};
use crate::error::{Error, Result};
use crate::interp::compile::code::{Bytecode, PlaceExpr, Reg, THIS};
use crate::interp::fault::Fault;
use crate::interp::stdlib::builtins::BuiltinContext;
use crate::interp::stdlib::language::{Overloads, Symbol, typed_key};
use crate::interp::stdlib::natives::{Natives, ReceiverAccess};
use crate::interp::stdlib::prelude::PreludeFunction;
use crate::limits::with_stack;
use crate::value::{Function, Target, Text, Value};

/// A call whose receiver and arguments are on the stack.
#[derive(Clone, Copy)]
pub(super) struct StackedCall<'a> {
    /// The slot of the receiver. The arguments follow it.
    pub window: usize,
    pub count: usize,
    pub method: bool,
    /// Where the receiver, or else the first argument, was copied from.
    pub place: Option<&'a PlaceExpr>,
    pub dst: Reg,
}

impl StackedCall<'_> {
    /// The slots of the receiver, if there is one, and the arguments.
    #[inline(always)]
    pub fn args(&self) -> Range<usize> {
        self.window + usize::from(!self.method)..self.window + 1 + self.count
    }
}

pub(super) type CallResult = Result<Option<Exit>>;

impl<'a> Evaluator<'a> {
    #[inline(never)]
    pub(super) fn call(
        &mut self,
        code: &'a Routine,
        index: u32,
        dst: Reg,
        services: &mut dyn Services,
    ) -> CallResult {
        let site = &code.sites[index as usize];
        let link = &code.links[index as usize];
        let window = self.slot(site.window);
        let count = site.count as usize;
        let call = StackedCall {
            window,
            count,
            method: site.method,
            place: site.place.as_ref(),
            dst,
        };
        if let Some(place) = call.place {
            let first = self.load(place)?;
            self.stack[call.args().start].overwrite(first);
        }
        let unit = self.frame().function.unit;
        if !site.path.is_empty() {
            return self.call_qualified(site, link, call, services);
        }
        if call.method
            && let Value::Map(map) = &self.stack[call.window]
            && let Some(Value::Function(function)) = map.get(&site.name)
            && !matches!(site.name.as_bytes(), b"call" | b"curry")
            && unit != PRELUDE_UNIT
        {
            return self.call_pointer(&function.clone(), call, 0, services);
        }
        match self.find_function(link, unit, &call) {
            Some(function) => self.call_script(function, call),
            None => self.call_provided(&site.name, link, unit, call, services),
        }
    }

    /// The script's function that a call from `unit` means.
    #[inline(always)]
    pub(super) fn find_function(
        &mut self,
        link: &Symbol,
        unit: u32,
        call: &StackedCall,
    ) -> Option<FunctionId> {
        if unit == PRELUDE_UNIT || !self.library.may_define(link.bit()) {
            return None;
        }
        let key = link.key(call.count);
        if call.method
            && self.library.has_typed_methods
            && let Some(method) = self.find_typed_method(unit, key, call.window)
        {
            return Some(method);
        }
        self.library.find(unit, key)
    }

    #[inline(never)]
    fn find_typed_method(&mut self, unit: u32, key: u64, receiver: usize) -> Option<FunctionId> {
        let key = typed_key(key, self.language.natives.type_name(&self.stack[receiver]));
        self.library
            .find(unit, key)
            .or_else(|| self.imported_method(key))
    }

    #[inline(always)]
    pub(super) fn call_script(&mut self, function: FunctionId, call: StackedCall) -> CallResult {
        let code = self.library.code(function);
        self.enter(
            function,
            code,
            call.window,
            call.method.then_some(call.place),
        )
        .map(|()| None)
    }

    #[inline(always)]
    pub(super) fn call_host(
        &mut self,
        function: u32,
        call: StackedCall,
        services: &mut dyn Services,
    ) -> CallResult {
        self.committed = true;
        let reply = services.call(function, &mut self.stack[call.args()], self.meter)?;
        self.complete(call, reply)
    }

    /// Calls `function` with its curried arguments in the place of the first `skip`.
    pub(super) fn call_pointer(
        &mut self,
        function: &Function,
        mut call: StackedCall<'a>,
        skip: usize,
        services: &mut dyn Services,
    ) -> CallResult {
        let first = call.window + 1;
        let curried = function.curry().map_or(0, |curry| curry.len());
        self.committed = true;
        self.meter.burn(curried)?;
        self.reach(first + call.count + curried)?;
        clear(&mut self.stack[first..first + skip]);
        if curried < skip {
            self.stack[first..first + call.count].rotate_left(skip - curried);
        } else if curried > skip {
            self.stack[first..first + call.count + curried - skip].rotate_right(curried - skip);
        }
        for (slot, value) in self.stack[first..]
            .iter_mut()
            .zip(function.curry().into_iter().flat_map(|c| c.iter()))
        {
            slot.overwrite(value.clone());
        }
        call.count = call.count + curried - skip;
        call.place = call.place.filter(|_| call.method);
        match function.target() {
            &Target::Closure { unit, ordinal } => {
                let function = FunctionId { unit, ordinal };
                let code = self.library.code(function);
                if code.params.len() != call.count {
                    return Err(wrong_closure_arity(code, call.count));
                }
                self.call_script(function, call)
            }
            Target::Named { name, unit } => {
                self.meter.burn_bytes(name.len())?;
                let link = self.language.link(name);
                let function = self.find_function(&link, *unit, &call);
                // Only a script's function takes captured variables themselves, and only curried ones.
                let by_value = if function.is_some() {
                    first + curried
                } else {
                    call.args().start
                };
                for slot in &mut self.stack[by_value..call.args().end] {
                    if let Value::Cell(cell) = slot {
                        *slot = self.heap.get(*cell).clone();
                    }
                }
                if let Some(function) = function {
                    return self.call_script(function, call);
                }
                with_stack(|| self.call_provided(name, &link, *unit, call, services))
            }
        }
    }

    /// Ends a call that made no frame.
    #[inline(always)]
    pub(super) fn complete(&mut self, call: StackedCall, reply: Reply) -> CallResult {
        clear(&mut self.stack[call.window..call.args().end]);
        self.meter.credit -= 1;
        let Reply::Value(value) = reply else {
            return Ok(Some(Exit::Stop(Stop::Request)));
        };
        self.write(call.dst, value)?;
        self.go_to(self.frame().pc + 1);
        Ok(None)
    }

    /// Calls a function that is not a script's.
    #[inline(never)]
    pub(super) fn call_provided(
        &mut self,
        name: &Text,
        link: &Symbol,
        unit: u32,
        call: StackedCall<'a>,
        services: &mut dyn Services,
    ) -> CallResult {
        if let Some(overloads) = &link.overloads {
            if let Some(special) = overloads.special
                && let Some(exit) = self.call_special(special, call, services)?
            {
                return Ok(exit);
            }
            let args = &self.stack[call.args()];
            if !overloads
                .embedder
                .iter()
                .any(|params| Natives::accepts(params, args))
            {
                if let Some(function) = overloads.host_function(args) {
                    return self.call_host(function, call, services);
                }
                if let Some(function) = self.find_in_prelude(name, overloads, unit, &call)? {
                    return self.call_prelude(function, call);
                }
                if let Some(builtin) = overloads.builtin(&self.stack[call.args()]) {
                    let run =
                        |args: &mut [Value], cx: &mut BuiltinContext, _| (builtin.run)(args, cx);
                    let value = if builtin.writes {
                        let is_refused = |place: &PlaceExpr| {
                            (call.method || place.root == THIS) && self.is_constant(place)
                        };
                        if call.place.is_some_and(is_refused) {
                            return Err(constant_changed());
                        }
                        self.with_receiver(call, true, run)?
                    } else {
                        let context = &mut BuiltinContext {
                            language: self.language,
                            meter: self.meter,
                        };
                        run(
                            &mut self.stack[call.args()],
                            context,
                            ReceiverAccess::Refuse,
                        )?
                    };
                    return self.complete(call, Reply::Value(value));
                }
            }
        }
        match self.call_engine(call, |args, cx, access| cx.native(name, args, access))? {
            Some(value) => self.complete(call, Reply::Value(value)),
            None => Err(self.no_function(name, &call)),
        }
    }

    pub(super) fn call_engine(
        &mut self,
        call: StackedCall,
        native: impl FnOnce(&mut [Value], &mut BuiltinContext, ReceiverAccess) -> Result<Option<Value>>,
    ) -> Result<Option<Value>> {
        let moves = matches!(
            self.stack[call.args()].first(),
            Some(Value::Blob(_) | Value::Host(_))
        );
        self.with_receiver(call, moves, native)
    }

    #[cold]
    pub(super) fn no_function(&self, name: &Text, call: &StackedCall) -> Error {
        let args = &self.stack[call.args()];
        let type_name = |arg| self.language.natives.type_name(arg).into();
        Error::from(Fault::NoFunction {
            name: name.clone(),
            types: args.iter().map(type_name).collect(),
            receiver: args.first().filter(|_| call.method).cloned(),
        })
    }

    /// The place that a native may change: in function style, never a constant or captured one.
    fn writable_place<'p>(&self, call: &StackedCall<'p>) -> Option<&'p PlaceExpr> {
        let by_value = |place: &PlaceExpr| {
            place.root != THIS && (self.is_constant(place) || self.captured(place).is_some())
        };
        call.place.filter(|place| call.method || !by_value(place))
    }

    /// Runs a native, and stores its first argument back. If it `moves`, no copy stays behind meanwhile.
    #[inline]
    fn with_receiver<T>(
        &mut self,
        call: StackedCall,
        moves: bool,
        native: impl FnOnce(&mut [Value], &mut BuiltinContext, ReceiverAccess) -> Result<T>,
    ) -> Result<T> {
        let place = self.writable_place(&call);
        let first = call.args().start;
        let access = if place.is_some_and(|place| self.is_constant(place)) {
            ReceiverAccess::Refuse
        } else {
            ReceiverAccess::Write
        };
        let place = place.filter(|_| access == ReceiverAccess::Write);
        let original = place
            .filter(|place| !(moves && self.vacate(place)))
            .map(|_| self.stack[first].clone());
        let context = &mut BuiltinContext {
            language: self.language,
            meter: self.meter,
        };
        let result = native(&mut self.stack[call.args()], context, access);
        if let Some(place) = place
            && original.is_none_or(|original| !original.is(&self.stack[first]))
        {
            self.write_back(place, self.stack[first].clone())?;
        }
        result
    }

    #[inline]
    fn find_in_prelude(
        &mut self,
        name: &Text,
        overloads: &Overloads,
        unit: u32,
        call: &StackedCall,
    ) -> Result<Option<PreludeFunction>> {
        let first = call.args().start;
        let fits = |function: &&PreludeFunction| {
            function.count + 1 == call.args().len()
                && function.is_method_of(self.stack[first].type_name())
        };
        let Some(function) = overloads.prelude.iter().find(fits) else {
            return Ok(None);
        };
        let slot = first + 1 + function.callback;
        if let Value::Text(callback) = &self.stack[slot] {
            self.meter.burn_bytes(callback.len())?;
            let is_defined = |count| {
                self.library
                    .find(unit, self.language.link(callback).key(count))
                    .is_some()
            };
            let by_name = function.takes_name || (&**name == "index_of" && (0..=2).any(is_defined));
            if by_name && function.receiver == "array" {
                // Rhai has not marked these two forms as leaving their receiver alone.
                let is_constant =
                    call.method && call.place.is_some_and(|place| self.is_constant(place));
                if is_constant && matches!(name.as_str(), "map" | "filter") {
                    return Err(constant_changed());
                }
                self.stack[slot] = self.checked_pointer_to(callback.clone())?.into();
            }
        }
        Ok(matches!(self.stack[slot], Value::Function(_)).then_some(*function))
    }

    fn call_prelude(&mut self, function: PreludeFunction, call: StackedCall) -> CallResult {
        let place = self.writable_place(&call);
        if place.is_some_and(|place| self.is_constant(place)) && function.writes {
            return Err(constant_changed());
        }
        if !call.method {
            self.committed = true;
            self.stack[call.window..call.args().end].rotate_left(1);
        }
        let function = FunctionId {
            unit: PRELUDE_UNIT,
            ordinal: function.ordinal,
        };
        self.enter(
            function,
            self.library.code(function),
            call.window,
            Some(place),
        )
        .map(|()| None)
    }
}

#[cold]
fn wrong_closure_arity(closure: &Bytecode, given: usize) -> Error {
    let captures = closure.captures as usize;
    Error::from(Fault::ClosureArity {
        params: closure.params.get(captures..).unwrap_or_default().to_vec(),
        given: given.saturating_sub(captures),
    })
}
