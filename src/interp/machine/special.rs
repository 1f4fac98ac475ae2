//! The functions that need the machine itself: calling, currying, printing and reflection.

use super::calls::StackedCall;
use super::library::{FunctionId, MAIN_UNIT};
use super::{Evaluator, Exit, Reply, Services};
use crate::error::{Error, Result};
use crate::interp::compile::parse::MAX_SOURCE;
use crate::interp::stdlib::builtins::{BuiltinContext, group_by_part, project, sort_by_part};
use crate::interp::stdlib::language::typed_key;
use crate::interp::stdlib::special::Special;
use crate::value::{Function, Record, Style, Target, Text, VALUE_BYTES, Value, fields};

impl<'a> Evaluator<'a> {
    /// Makes the call, or gives `None` if the function does not take these arguments.
    #[inline]
    pub(super) fn call_special(
        &mut self,
        special: Special,
        call: StackedCall<'a>,
        services: &mut dyn Services,
    ) -> Result<Option<Option<Exit>>> {
        if !matches!(special, Special::Call | Special::CallOn) {
            let Some(value) = self.special_value(special, call, services)? else {
                return Ok(None);
            };
            return match special {
                Special::Exit => Ok(Some(Some(Exit::Quit(value)))),
                _ => self.complete(call, Reply::Value(value)).map(Some),
            };
        }
        let first = call.args().start;
        let (slot, call, skip) = match self.stack[call.args()] {
            [Value::Function(_), ..] if special == Special::Call => (
                first,
                StackedCall {
                    method: false,
                    ..call
                },
                usize::from(!call.method),
            ),
            [_, Value::Function(_), ..] if call.method => (first + 1, call, 1),
            _ => return Ok(None),
        };
        let Value::Function(function) = self.stack[slot].take() else {
            return Ok(None);
        };
        self.call_pointer(&function, call, skip, services).map(Some)
    }

    fn special_value(
        &mut self,
        special: Special,
        call: StackedCall,
        services: &mut dyn Services,
    ) -> Result<Option<Value>> {
        let unit = self.frame().function.unit;
        let natives = &self.language.natives;
        Ok(Some(match (special, &self.stack[call.args()]) {
            (Special::Curry, [Value::Function(function), more @ ..])
                if call.method || !more.is_empty() =>
            {
                let mut curried = function.clone();
                self.meter.reserve_each(more.len(), VALUE_BYTES)?;
                curried.add_curry(more.iter().cloned());
                curried.into()
            }
            (Special::Pointer, [Value::Text(name)]) if !call.method => {
                self.checked_pointer_to(name.clone())?.into()
            }
            (Special::IsDefined, [this_type @ .., Value::Text(name), Value::Int(count)])
                if !call.method =>
            {
                self.meter.burn_bytes(
                    name.len()
                        + this_type
                            .first()
                            .and_then(Value::as_text)
                            .map_or(0, Text::len),
                )?;
                let key = self.language.link(name).key(*count as usize);
                match this_type {
                    [] => self.library.find(unit, key).is_some().into(),
                    [Value::Text(this_type)] => self
                        .library
                        .find(unit, typed_key(key, this_type))
                        .is_some()
                        .into(),
                    _ => return Ok(None),
                }
            }
            (
                Special::Metadata,
                filter @ ([] | [Value::Text(_)] | [Value::Text(_), Value::Int(_)]),
            ) => {
                let list = self.metadata(unit, filter);
                self.meter.burn(16 * self.library.functions(unit).count())?;
                list
            }
            (Special::Exit, value @ ([] | [_])) => value.first().cloned().into(),
            (Special::Print | Special::Debug, value @ ([] | [_])) => {
                let style = if special == Special::Print {
                    Style::Plain
                } else {
                    Style::Debug
                };
                let line = match value.first() {
                    Some(value) => natives.to_text(value, style, self.meter)?,
                    None => Text::default(),
                };
                services.print(line, self.meter)?.into()
            }
            (Special::Arity, [Value::Function(function), Value::Int(low), Value::Int(high)]) => {
                self.arity(function, *low as usize, *high as usize).into()
            }
            (Special::IsScript, [Value::Function(function)]) => {
                self.script_arity(function, 0, 3).is_some().into()
            }
            (Special::DoubtTest | Special::DoubtComparator, [verdict]) => {
                let doubt = odd_verdict(special == Special::DoubtComparator, verdict);
                let caller = || {
                    self.frames
                        .iter()
                        .rev()
                        .find_map(|frame| frame.locate(self.library))
                };
                doubt
                    .and_then(|doubt| Some(format!("{:?}: {doubt}", caller()?)))
                    .map(|doubt| services.warn(doubt))
                    .into()
            }
            (
                Special::Project | Special::GroupByPart | Special::SortByPart,
                [Value::Array(items), Value::Function(function)],
            ) => match *function.target() {
                Target::Closure { unit, ordinal } if function.curry().is_none() => {
                    let closure = self.library.code(FunctionId { unit, ordinal });
                    match special {
                        Special::Project => project(items, closure, self.meter)?.into(),
                        Special::GroupByPart => {
                            let cx = &mut BuiltinContext {
                                language: self.language,
                                meter: self.meter,
                            };
                            group_by_part(items, closure, cx)?.into()
                        }
                        _ => sort_by_part(items, closure, self.meter)?.into(),
                    }
                }
                _ => Value::Unit,
            },
            (Special::WithProperty, [Value::Record(record), Value::Text(name), value]) => {
                self.meter
                    .admit_data(value, "a posterior holds only data")?;
                let mut fields = record.fields().to_vec();
                if let Some(Value::Map(properties)) = fields.first_mut() {
                    properties.insert(name.clone(), value.clone());
                }
                if let Some(revise) = record.kind().revise {
                    revise(&mut fields, name, self.meter)?;
                }
                Record::new(record.kind(), fields).into()
            }
            _ => return Ok(None),
        }))
    }

    /// A pointer to whatever has this name where the machine is.
    pub(super) fn pointer_to(&self, name: Text) -> Function {
        let unit = self.frame().function.unit;
        Function::new(
            Target::Named {
                name,
                unit: self.library.module(unit).map_or(MAIN_UNIT, |_| unit),
            },
            None,
        )
    }

    /// Like [`Self::pointer_to`], for a name that a script has made up.
    pub(super) fn checked_pointer_to(&mut self, name: Text) -> Result<Function> {
        self.meter.burn_bytes(name.len())?;
        if name.len() > MAX_SOURCE || rhai::FnPtr::new(name.as_str()).is_err() {
            let name = Value::from(name).preview(60);
            return Err(Error::runtime(format!(
                "{name} is not a name that a function can have"
            )));
        }
        Ok(self.pointer_to(name))
    }

    fn script_arity(&self, function: &Function, low: usize, high: usize) -> Option<usize> {
        let curried = function.curry().map_or(0, |curry| curry.len());
        match function.target() {
            &Target::Closure { unit, ordinal } => Some(
                self.library
                    .code(FunctionId { unit, ordinal })
                    .params
                    .len()
                    .saturating_sub(curried)
                    .clamp(low, high),
            ),
            Target::Named { name, unit } => {
                let link = self.language.link(name);
                (low..=high).find(|count| {
                    self.library
                        .find(*unit, link.key(curried + count))
                        .is_some()
                })
            }
        }
    }

    /// How many arguments to give a callback. A native takes `this` as its first, unless it is curried.
    fn arity(&self, function: &Function, low: usize, high: usize) -> usize {
        self.script_arity(function, low, high).unwrap_or_else(|| {
            let curried = function.curry().map_or(0, |curry| curry.len());
            let taken = self
                .language
                .natives
                .arities()
                .get(&function.name())
                .copied()
                .unwrap_or(0);
            let count = (low + 1..=high).find(|count| taken >> (curried + count).min(31) & 1 == 1);
            match count.unwrap_or(low + 1) {
                count if count == low + 1 && curried == 0 => low,
                count => count,
            }
        })
    }

    fn metadata(&self, unit: u32, filter: &[Value]) -> Value {
        let mut functions: Vec<_> = self.library.functions(unit).collect();
        functions.retain(|code| {
            [code.name.clone().into(), code.params.len().into()].starts_with(filter)
        });
        functions.sort_by_key(|code| (&code.name, code.params.len(), &code.this_type));
        Value::from_iter(functions.into_iter().map(|code| {
            let mut about = fields! {
                "name" => code.name.clone(),
                "access" => if code.private { "private" } else { "public" },
                "is_anonymous" => false,
                "params" => Value::from_iter(code.params.iter().cloned()),
            };
            if let (Value::Map(about), Some(this_type)) = (&mut about, &code.this_type) {
                about.insert("this_type".into(), this_type.clone().into());
            }
            about
        }))
    }
}

/// The warning for a callback whose answer Rhai silently takes for "no".
fn odd_verdict(is_comparator: bool, verdict: &Value) -> Option<String> {
    let given = verdict.type_name();
    match (verdict, is_comparator) {
        (Value::Bool(_) | Value::Unit, _) | (Value::Int(_) | Value::Float(_), true) => None,
        (_, true) => Some(format!(
            "the comparator gave a value of type {given}, which leaves the order as it is; write `|a, b| a < b`"
        )),
        (_, false) => Some(format!(
            "the closure gave a value of type {given}, and only `true` counts; write the test out, as in `|x| x != 0`"
        )),
    }
}
