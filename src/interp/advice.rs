//! The words of the language's errors, with the fix where we can tell one.

use rhai::ParseErrorType;

use super::builtins::Context;
use super::code::Code;
use super::language::Language;
use super::library::Library;
use super::machine::Frame;
use crate::value::{Error, Location, Table, Text, Value, did_you_mean};

/// The fix for a syntax error.
pub fn for_syntax(_cause: &ParseErrorType, at: &Location) -> Option<String> {
    let line = at.source.text().lines().nth(at.line - 1)?;
    let before: String = line.chars().take(at.column - 1).collect();
    let opens_map = before.trim_end().trim_end_matches(|c: char| c.is_alphanumeric() || "_\"".contains(c));
    (line[before.len()..].starts_with(':') && opens_map.trim_end().ends_with('{'))
        .then(|| "a map starts with `#{`, as in `#{name: \"a\"}`".into())
}

pub fn no_operator(symbol: &str, types: &[String]) -> Error {
    Error::runtime(format!("`{symbol}` does not take {}", types.join(" and ")))
}

pub fn no_overload(name: &str, types: &[String]) -> Error {
    Error::runtime(format!("there is no function `{name}({})`", types.join(", ")))
}

pub fn no_condition(type_name: &str) -> Error {
    Error::runtime(format!("a condition must be true or false, not a value of type {type_name}"))
        .with_hint("write the test out, as in `n != 0`, `x != ()` or `!xs.is_empty()`")
}

pub fn no_index(type_name: &str, key_type: &str) -> Error {
    Error::runtime(format!("a value of type {type_name} cannot be indexed by one of type {key_type}"))
}

pub fn no_property(value: &Value, name: &str, cx: &Context) -> Error {
    Error::runtime(format!("a value of type {} has no property `{name}`", cx.type_name(value)))
}

pub fn wrong_closure_arity(code: &Code, given: usize) -> Error {
    let captures = code.captures as usize;
    let (takes, given) = (code.params.len().saturating_sub(captures), given.saturating_sub(captures));
    Error::runtime(format!("the closure has {takes} parameters, and is given {given} arguments"))
}

/// Where a machine is, and what it can see from there.
pub struct Site<'a> {
    pub language: &'a Language,
    pub library: &'a Library,
    pub frames: &'a [Frame],
    pub scope: &'a Table,
}

impl Site<'_> {
    pub fn no_function(&self, name: &Text, args: &[Value], _method: bool) -> Error {
        let types: Vec<_> = args.iter().map(|arg| self.language.natives.type_name(arg)).collect();
        let declared = self.language.link(name).meanings.and_then(|meanings| meanings.host.first().cloned());
        let hint = match declared {
            Some((_, function)) => Some(format!("it is called as `{}`", function.signature)),
            None => did_you_mean(name, self.language.function_names().map(|name| name.to_string())),
        };
        Error::runtime(format!("there is no function `{name}({})`", types.join(", "))).maybe_hint(hint)
    }

    pub fn no_variable(&self, name: &Text) -> Error {
        let top_level = self.frames.first().map(|frame| &self.library.code(frame.function).globals);
        let is_outer = self.scope.get(name).is_some() || top_level.is_some_and(|names| names.contains(name));
        Error::runtime(format!("there is no variable `{name}`")).maybe_hint((self.frames.len() > 1 && is_outer).then(|| {
            format!("a `fn` cannot see outer variables: pass `{name}` as an argument, or declare it `const` and write `global::{name}`")
        }))
    }
}
