//! Looks up the names that a script uses, once all of it has been read.

use rhai::Position;

use super::{Linter, MAX_FINDINGS, Name, Surroundings};
use crate::diagnose::advice::{self, KnownNames, MAX_CANDIDATES, WrittenCall};
use crate::error::{Error, Result};
use crate::interp::fault::{self, Fault};
use crate::interp::machine::library::MAIN_UNIT;
use crate::interp::stdlib::builtins::BuiltinContext;
use crate::interp::stdlib::prototype::FunctionMode;
use crate::value::{Shape, Text, Value};

/// The fuel that looking up one name costs.
const NAME_STEPS: usize = 200;

impl<'t> Linter<'t> {
    pub(super) fn resolve(&mut self) -> Result<()> {
        let mut uses = Vec::from_iter(std::mem::take(&mut self.uses));
        // The words of `is_def_var("x")` make a use of `x` safe.
        let probes = uses.iter().any(
            |((name, _), _)| matches!(name, Name::Call { name, .. } if name.starts_with("is_def_")),
        );
        uses.sort_by_key(|(_, at)| (at.line(), at.position()));
        let mut found = 0;
        for ((name, surroundings), at) in uses {
            self.meter.burn(NAME_STEPS)?;
            if found == MAX_FINDINGS || (probes && self.is_mentioned(name.word())) {
                continue;
            }
            let error = match name {
                Name::Variable(ref name) => self.variable(name, surroundings)?,
                Name::Call {
                    ref name,
                    count,
                    method,
                } => self.function_call(WrittenCall {
                    name,
                    count,
                    method,
                }),
            };
            if let Some(error) = error {
                self.report(
                    error,
                    at,
                    surroundings,
                    matches!(name, Name::Call { method: true, .. }),
                );
                found += 1;
            }
        }
        Ok(())
    }

    pub(super) fn report(
        &mut self,
        error: Error,
        at: Position,
        surroundings: Surroundings,
        is_method: bool,
    ) {
        // A function may be given a map that holds the method, by a caller that we cannot see.
        let may_exist = is_method && (surroundings.in_fn || surroundings.in_closure);
        match error.hint() {
            None if may_exist => {}
            hint if may_exist || surroundings.in_try => {
                let hint = hint.unwrap_or("`help()` lists what a script can call");
                self.warn("likely_failure", at, error.message().into(), hint.into());
            }
            _ => self.errors.push(error.at(self.locate(at))),
        }
    }

    pub(super) fn is_mentioned(&self, name: &str) -> bool {
        self.mentioned.contains(&Text::from(name))
    }

    /// Whether the world or the script's inputs have this variable.
    pub(super) fn is_given(&self, name: &str) -> bool {
        self.context.inputs.iter().any(|(input, _)| *input == name)
            || self.context.interpreter.variable(&name.into()).is_some()
    }

    /// The number of parameters of each `fn` of this name, in the script or the world.
    pub(super) fn defined(&self, name: &str) -> impl Iterator<Item = usize> {
        let own = self
            .definitions
            .get(name)
            .into_iter()
            .flatten()
            .map(|def| def.params.len());
        let earlier = self
            .context
            .interpreter
            .functions()
            .filter(move |(defined, _)| defined.as_str() == name);
        own.chain(earlier.map(|(_, params)| params.len()))
    }

    /// Whether a call of `name` can only mean the language's own function.
    pub(super) fn is_standard(&self, name: &str) -> bool {
        self.is_standard_function(name) && !self.is_mentioned(name)
    }

    /// Like [`Self::is_standard`], for a call in function style, which cannot mean a map's closure.
    pub(super) fn is_standard_function(&self, name: &str) -> bool {
        let overloads = self.context.language.link(&name.into()).overloads;
        self.defined(name).next().is_none()
            && overloads
                .is_none_or(|overloads| overloads.embedder.is_empty() && overloads.host.is_empty())
    }

    pub(super) fn is_module(&self, alias: &str) -> bool {
        self.modules.contains(alias)
            || self
                .context
                .interpreter
                .library
                .main
                .import(&alias.into())
                .is_some()
            || self.context.language.has_module(&alias.into())
    }

    fn is_constant(&self, name: &str) -> bool {
        self.top_level.get(name) == Some(&true)
            || self
                .context
                .interpreter
                .library
                .main
                .constants
                .get(&name.into())
                .is_some()
    }

    fn variable(&mut self, name: &str, surroundings: Surroundings) -> Result<Option<Error>> {
        let exists = match name.split_once("::") {
            Some(("global", constant)) if self.is_constant(constant) => true,
            Some((alias, _)) => self.is_module(alias),
            None => {
                (!surroundings.in_fn && self.is_given(name)) || self.defined(name).next().is_some()
            }
        };
        if exists
            || self
                .context
                .language
                .natives
                .constant(name, self.meter)?
                .is_some()
        {
            return Ok(None);
        }
        let is_outer =
            surroundings.in_fn && (self.top_level.contains_key(name) || self.is_given(name));
        let outer = is_outer.then(|| self.is_constant(name));
        let hint = self.names(name).for_missing_variable(name, outer);
        Ok(Some(
            advice::explain(Fault::NoVariable(name.into()).into(), self.context.language)
                .with_hint(hint),
        ))
    }

    fn function_call(&mut self, call: WrittenCall) -> Option<Error> {
        let WrittenCall {
            name,
            count,
            method,
        } = call;
        let language = self.context.language;
        if let Some((alias, _)) = name.split_once("::") {
            let is_declared = language
                .link(&name.into())
                .overloads
                .is_some_and(|overloads| !overloads.host.is_empty());
            let is_answered = self.context.stubs.contains(&name)
                || self.context.tools.is_mounted(name)
                || self.is_mentioned(name)
                || self.is_mentioned(&format!("{alias}::"));
            if self.is_module(alias) {
                return None;
            } else if let Err(denial) = (self.context.require_capability)(&alias.into()) {
                return Some(denial);
            } else if (is_answered && !is_declared) || advice::takes(language, name, count) {
                return None;
            }
        } else if self
            .defined(name)
            .any(|params| params + usize::from(method) == count)
            || name == "is_def_var"
            || (method && self.may_be_in_a_map(name))
        {
            return None;
        } else if advice::takes(language, name, count) && !self.needs_absent_store(name) {
            return self.left_out(name, count);
        }
        let given = fault::arguments(count - usize::from(method));
        let error = Error::runtime(format!("there is no function `{name}` that takes {given}"));
        Some(self.names(name).explain_call(error, call, &[]))
    }

    /// Whether only a store has this method, and the script can have none. Then `m.has(key)` is a
    /// habit from another language.
    fn needs_absent_store(&self, name: &str) -> bool {
        let overloads = self.context.language.link(&name.into()).overloads;
        let is_only_for_stores = overloads.is_some_and(|overloads| {
            let mut receivers = overloads.host.iter().map(|(_, it)| it.receiver.as_deref());
            let is_ours_alone = !overloads.are_built_in() && overloads.embedder.is_empty();
            is_ours_alone && receivers.all(|receiver| receiver == Some("Store"))
        });
        let interpreter = self.context.interpreter;
        let mut units = interpreter.library.units.iter().flatten();
        let is_data = |value| Shape::of(value).is_some_and(Shape::is_data);
        is_only_for_stores
            && self.modules.is_empty()
            && !self.source.text().contains("db::")
            && !units.any(|unit| unit.program.source.text().contains("db::"))
            && interpreter.variables().all(|(_, value, ..)| is_data(value))
    }

    /// Whether `x.name()` could call a closure that the map `x` holds.
    fn may_be_in_a_map(&self, name: &str) -> bool {
        let mut units = self.context.interpreter.library.units.iter().flatten();
        let is_closure = |code: &crate::interp::machine::program::Routine| code.name.is_empty();
        self.is_mentioned(name)
            || (self.computes_keys && (self.has_closures || !self.definitions.is_empty()))
            || !self.modules.is_empty()
            || units.any(|unit| {
                unit.program.functions.iter().skip(1).any(is_closure)
                    || unit.program.source.text().contains(name)
            })
    }

    /// The error of a standard function that the sandbox refuses, whatever its arguments.
    fn left_out(&mut self, name: &str, count: usize) -> Option<Error> {
        let language = self.context.language;
        let overloads = language.link(&name.into()).overloads?;
        let mut args = vec![Value::Unit; count];
        let builtin = overloads.builtin(&args)?;
        if builtin.prototype.mode != FunctionMode::Refuses || !self.is_standard(name) {
            return None;
        }
        let meter = &mut *self.meter;
        (builtin.run)(&mut args, &mut BuiltinContext { language, meter }).err()
    }

    fn names(&self, wanted: &str) -> KnownNames<'t> {
        let context = self.context;
        let interpreter = self.context.interpreter;
        let mut names = KnownNames::of(
            context.language,
            context.require_capability,
            &interpreter.library,
            MAIN_UNIT,
            wanted,
        );
        names.variables.extend(
            interpreter
                .variables()
                .map(|(name, ..)| name.as_str())
                .take(MAX_CANDIDATES),
        );
        names
            .variables
            .extend(self.declared.iter().chain(self.top_level.keys()));
        names.modules.extend(&self.modules);
        let constants = self
            .top_level
            .iter()
            .filter(|(_, is_constant)| **is_constant);
        names
            .constants
            .extend(constants.map(|(name, _)| format!("global::{name}")));
        let definitions = self.definitions.values().flatten();
        names.functions.extend(definitions.map(|def| {
            (
                def.name.to_string(),
                def.params.iter().map(|param| param.as_str()).collect(),
            )
        }));
        names
    }
}
