//! Decides how a group makes a call. It asks in the order of `machine/calls.rs`, and leaves to
//! single particles whatever it does not know to be safe.

use smallvec::SmallVec;

use super::{GroupEvaluator, LaneResult, LaneStop, is_plain};
use crate::error::Error;
use crate::interp::compile::code::{CallSite, Operand, Reg};
use crate::interp::machine::Reply;
use crate::interp::machine::calls::StackedCall;
use crate::interp::machine::library::{FunctionId, PRELUDE_UNIT};
use crate::interp::stdlib::language::{Overloads, Symbol};
use crate::interp::stdlib::natives::ReceiverAccess;
use crate::interp::stdlib::special::Special;
use crate::value::{Function, Target, Value};

/// How a call is made.
enum Route {
    /// The general path makes it once, and enters a script's function or the prelude's.
    Enter,
    /// The general path makes it once, and it looks into no column.
    Once,
    /// It is a function of its arguments, and is applied to each lane's.
    EachLane,
    Host(u32),
    /// Its result is known without making it.
    Known(Value),
}

/// Whether the builtin `name` only moves or counts the parts of its arguments.
fn only_moves(name: &str, args: &[Value]) -> bool {
    match args.first() {
        Some(Value::Array(_)) => matches!(
            name,
            "len"
                | "is_empty"
                | "push"
                | "pop"
                | "shift"
                | "get"
                | "set"
                | "append"
                | "insert"
                | "pad"
                | "remove"
                | "clear"
                | "truncate"
                | "chop"
                | "reverse"
                | "extract"
                | "split"
                | "take"
        ),
        Some(Value::Map(_)) => matches!(
            name,
            "len"
                | "is_empty"
                | "contains"
                | "get"
                | "set"
                | "remove"
                | "clear"
                | "mixin"
                | "fill_with"
                | "keys"
                | "values"
                | "take"
        ),
        _ => name == "take",
    }
}

impl<'a> GroupEvaluator<'a, '_, '_> {
    pub(super) fn call(&mut self, index: u32, dst: Reg) -> LaneResult {
        let code = self.machine.code();
        let site = &code.sites[index as usize];
        let link = &code.links[index as usize];
        let call = StackedCall {
            window: self.machine.slot(site.window),
            count: site.count as usize,
            method: site.method,
            place: site.place.as_ref(),
            dst,
        };
        let mut is_direct = true;
        if let Some(place) = call.place {
            let loaded = match self.load(place) {
                Err(LaneStop::Stuck) => return self.settle_keys(place),
                loaded => loaded?,
            };
            is_direct = loaded.is_direct;
            self.machine.stack[call.args().start].overwrite(loaded.value);
        }
        let route = match (self.route(site, link, &call), call.place) {
            (Err(LaneStop::Stuck), Some(place)) => return self.settle_keys(place),
            (route, _) => route?,
        };
        match (route, call.place) {
            (Route::Host(function), _) => {
                self.require_writable(dst)?;
                let args = self.machine.stack[call.args()].iter().cloned().collect();
                Err(LaneStop::Call { function, args })
            }
            (Route::Known(value), _) => self.complete(call, value),
            (Route::EachLane, _) => self.call_each_lane(site, link, call),
            (_, Some(place)) if !is_direct => match self.function_by_value(site, link, &call) {
                Some(function) => self.generally(|machine, _| machine.call_script(function, call)),
                None if self.is_pure(site, link, &call) => self.call_each_lane(site, link, call),
                None => self.settle_keys(place),
            },
            (route, place) => {
                // A changed receiver would be handed to a setter, with its columns.
                let is_plain = || self.machine.stack[call.args()].iter().all(is_plain);
                if matches!(route, Route::Once)
                    && place.is_some_and(|it| !self.is_stored(it))
                    && !is_plain()
                {
                    return Err(LaneStop::Stuck);
                }
                self.generally(|machine, services| machine.call(code, index, dst, services))?;
                if let Route::Once = route {
                    self.wipe(site.window, site.count + 1, Some(dst));
                }
                Ok(())
            }
        }
    }

    /// The script's function that the call means, if that cannot change its first argument.
    fn function_by_value(
        &mut self,
        site: &CallSite,
        link: &Symbol,
        call: &StackedCall,
    ) -> Option<FunctionId> {
        if call.method || !site.path.is_empty() {
            return None;
        }
        self.machine
            .find_function(link, self.machine.frame().function.unit, call)
    }

    /// Whether the call means a builtin that changes nothing.
    fn is_pure(&mut self, site: &CallSite, link: &Symbol, call: &StackedCall) -> bool {
        let args = &self.machine.stack[call.args()];
        let overloads = link
            .overloads
            .as_deref()
            .filter(|it| it.are_ordinary() && it.host_function(args).is_none());
        let reads = overloads
            .and_then(|it| it.builtin(args))
            .is_some_and(|builtin| !builtin.writes);
        reads && matches!(self.route(site, link, call), Ok(Route::Once))
    }

    fn complete(&mut self, call: StackedCall, value: Value) -> LaneResult {
        self.require_writable(call.dst)?;
        self.machine.stack[call.window..call.args().end].fill(Value::Unit);
        self.machine.meter.credit -= self.cx.len() as i64;
        self.machine.complete(call, Reply::Value(value))?;
        Ok(())
    }

    fn route(&mut self, site: &CallSite, link: &Symbol, call: &StackedCall) -> LaneResult<Route> {
        let unit = self.machine.frame().function.unit;
        let overloads = link.overloads.as_deref();
        if !site.path.is_empty() {
            if let Some(module) = self.machine.module(&site.path) {
                return self.route_in_module(module, link, call);
            }
            let args = &self.machine.stack[call.args()];
            return match overloads {
                Some(it) if let Some(function) = it.host_function(args) => {
                    Ok(Route::Host(function))
                }
                Some(it)
                    if it.are_built_in() && !self.machine.language.has_module(&site.path[0]) =>
                {
                    self.route_provided(site, overloads, call)
                }
                _ => Err(LaneStop::Stuck),
            };
        }
        match &self.machine.stack[call.window] {
            Value::Map(map)
                if call.method
                    && let Some(Value::Function(function)) = map.get(&site.name)
                    && !matches!(site.name.as_bytes(), b"call" | b"curry")
                    && unit != PRELUDE_UNIT =>
            {
                return self.route_pointer(function, call.count);
            }
            Value::Column(_) if call.method && self.machine.library.has_typed_methods => {
                return Err(LaneStop::Stuck);
            }
            _ => {}
        }
        match self.machine.find_function(link, unit, call) {
            Some(_) => Ok(Route::Enter),
            None => self.route_provided(site, overloads, call),
        }
    }

    fn route_in_module(&self, module: u32, link: &Symbol, call: &StackedCall) -> LaneResult<Route> {
        let library = self.machine.library;
        match library
            .namespace(module)
            .functions
            .get(&link.key(call.count))
        {
            Some(function) if !library.code(*function).private => Ok(Route::Enter),
            _ => Err(LaneStop::Stuck),
        }
    }

    /// A call of `function` with `count` more arguments, which must reach a script's code.
    fn route_pointer(&self, function: &Function, count: usize) -> LaneResult<Route> {
        let library = self.machine.library;
        let count = count + function.curry().map_or(0, |curry| curry.len());
        match function.target() {
            Target::Closure { .. } => Ok(Route::Enter),
            Target::Named { name, unit }
                if *unit != PRELUDE_UNIT
                    && !library.has_typed_methods
                    && let link = self.machine.language.link(name)
                    && library.may_define(link.bit())
                    && library.find(*unit, link.key(count)).is_some() =>
            {
                Ok(Route::Enter)
            }
            Target::Named { .. } => Err(LaneStop::Stuck),
        }
    }

    fn route_special(&self, special: Special, call: &StackedCall) -> LaneResult<Route> {
        let args = &self.machine.stack[call.args()];
        match (special, args) {
            (Special::Call, [Value::Function(function), rest @ ..]) => {
                self.route_pointer(function, rest.len())
            }
            (Special::Call | Special::CallOn, [_, Value::Function(function), rest @ ..])
                if call.method =>
            {
                self.route_pointer(function, rest.len())
            }
            (Special::Curry, [Value::Function(_), _, ..])
            | (Special::IsScript, [Value::Function(_)])
            | (Special::Arity, [Value::Function(_), Value::Int(_), Value::Int(_)])
            | (Special::DoubtTest | Special::DoubtComparator, [Value::Bool(_) | Value::Unit]) => {
                Ok(Route::Once)
            }
            (Special::DoubtTest, [verdict]) if verdict.bools().is_some() => {
                Ok(Route::Known(Value::Unit))
            }
            (
                Special::Pointer
                | Special::IsDefined
                | Special::Project
                | Special::GroupByPart
                | Special::WithProperty,
                _,
            ) if args.iter().all(is_plain) => Ok(Route::Once),
            _ => Err(LaneStop::Stuck),
        }
    }

    /// A call of a function that is not a script's.
    fn route_provided(
        &self,
        site: &CallSite,
        overloads: Option<&Overloads>,
        call: &StackedCall,
    ) -> LaneResult<Route> {
        let args = &self.machine.stack[call.args()];
        let is_mixed = |arg: &Value| matches!(arg, Value::Column(column) if column.is_mixed());
        if let Some(overloads) = overloads {
            if let Some(special) = overloads.special {
                return self.route_special(special, call);
            }
            // An embedder's functions are pure, but only a lane's types tell which overload is meant.
            let has_others = !overloads.prototypes.is_empty()
                || !overloads.host.is_empty()
                || !overloads.prelude.is_empty();
            if has_others && !overloads.embedder.is_empty() {
                return Err(LaneStop::Stuck);
            }
            // Which function it means may depend on the type of each lane's receiver.
            let has_methods = overloads
                .host
                .iter()
                .any(|(_, function)| function.receiver.is_some());
            if has_methods && args.first().is_some_and(is_mixed) {
                return Err(LaneStop::Stuck);
            }
            if let Some(function) = overloads.host_function(args) {
                return Ok(Route::Host(function));
            }
            if !overloads.prelude.is_empty() {
                if args.iter().any(is_mixed) {
                    return Err(LaneStop::Stuck);
                }
                let mut functions = overloads.prelude.iter();
                let fitting = functions.find(|function| {
                    function.count + 1 == args.len() && function.is_method_of(args[0].type_name())
                });
                match fitting.map(|function| &args[1 + function.callback]) {
                    Some(Value::Function(_)) => return Ok(Route::Enter),
                    Some(Value::Text(_)) => return Err(LaneStop::Stuck),
                    _ => {}
                }
            }
            if only_moves(&site.name, args) && overloads.builtin(args).is_some() {
                return Ok(Route::Once);
            }
        }
        Ok(if args.iter().all(is_plain) {
            Route::Once
        } else {
            Route::EachLane
        })
    }

    /// Applies a builtin or one of Rhai's functions to each lane's arguments.
    fn call_each_lane(
        &mut self,
        site: &CallSite,
        link: &Symbol,
        call: StackedCall<'a>,
    ) -> LaneResult {
        let args = SmallVec::<[Value; 3]>::from(&self.machine.stack[call.args()]);
        let overloads = link.overloads.as_deref();
        if let Some(overloads) = overloads
            && let Some(value) = self.builtin_kernel(&site.name, overloads, &args)?
        {
            return self.complete(call, value);
        }
        let is_qualified = !site.path.is_empty();
        let mut builtin = None;
        let value = self.each_lane(&args, |args, cx| {
            builtin = overloads.and_then(|overloads| overloads.builtin(args));
            match builtin {
                Some(builtin) if !builtin.writes => return (builtin.run)(args, cx),
                None if !is_qualified => {
                    if let Some(value) = cx.native(&site.name, args, ReceiverAccess::Refuse)? {
                        return Ok(value);
                    }
                }
                _ => {}
            }
            Err(Error::runtime(
                "the call changes its receiver, or means nothing",
            ))
        });
        match value {
            Ok(value) => self.complete(call, value),
            Err(LaneStop::Stray(_)) if builtin.is_some_and(|builtin| builtin.writes) => {
                self.settle_arguments(call)
            }
            Err(stop) => Err(stop),
        }
    }

    /// Splits the group by an argument after the first that is a column, such as an index.
    fn settle_arguments(&mut self, call: StackedCall) -> LaneResult {
        let base = self.machine.slot(0);
        let is_key = |slot: &usize| {
            let arg = &self.machine.stack[*slot];
            matches!(arg, Value::Column(_)) && arg.floats().is_none()
        };
        let slot = call.args().skip(1).find(is_key).ok_or(LaneStop::Stuck)?;
        self.settle(Operand::variable((slot - base) as Reg))
    }
}
