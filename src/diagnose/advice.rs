//! Words the fix for a typed error of the interpreter's, where we can tell one.

mod foreign;
mod names;
mod scene;
mod syntax;

pub use names::{KnownNames, RequireNamespace, WrittenCall, takes};

use std::sync::Arc;

use crate::error::{Error, Result, did_you_mean};
use crate::interp::fault::Fault;
use crate::interp::machine::CallFrame;
use crate::interp::{Language, MachineView, Program};
use crate::limits::Meter;
use crate::value::{Handle, Text, Value};

/// A script can catch errors in a loop, so the search for a fix looks at this many names at most.
pub const MAX_CANDIDATES: usize = 500;
/// The same bound, for the bytes of source in which local variables are sought.
const MAX_SCANNED: usize = 16 << 10;

/// What errors call the text that a script gives to another world.
pub const CHILD_SOURCE: &str = "<child>";

const UNIT: &str = "`()` comes from a missing key, a `reduce` without a start, or a method such as `sort` \
                    or `trim` that changes its variable and gives nothing; `(x ?? 0)` supplies a default";

/// Compiles a script, and explains a mistake in its syntax. `name` is what errors call it.
pub fn compile(
    language: &Language,
    name: &str,
    text: &str,
    meter: &mut Meter,
) -> Result<Arc<Program>> {
    Program::compile(language, name, text, meter).map_err(|error| explain(error, language))
}

/// Gives `error` the hint for its fault, if that needs no running machine.
pub fn explain(mut error: Error, language: &Language) -> Error {
    match error.take_payload::<Fault>() {
        Some(fault) => explain_fault(error, &fault, language),
        None => error,
    }
}

fn explain_fault(error: Error, fault: &Fault, language: &Language) -> Error {
    let hint = match fault {
        Fault::Syntax(cause) => error
            .location()
            .and_then(|at| syntax::for_syntax(cause, at)),
        Fault::ScopeCall(name) => Some(for_scope_call(name)),
        Fault::NoOperator { symbol, types } => for_operator(symbol, types).map(Into::into),
        Fault::NoCondition { type_name } => Some(for_condition(type_name).into()),
        Fault::NoIndex {
            type_name,
            key_type,
        } => for_index(type_name, key_type).map(Into::into),
        Fault::NoProperty {
            value,
            type_name,
            name,
        } => for_property(value, type_name, name, language),
        Fault::ClosureArity { params, given } => Some(for_closure(params.len(), *given).into()),
        Fault::Unsupported(_) | Fault::NoFunction { .. } | Fault::NoVariable(_) => None,
    };
    error.maybe_hint(hint)
}

fn for_operator(symbol: &str, types: &[String]) -> Option<&'static str> {
    let types = Vec::from_iter(types.iter().map(String::as_str));
    match (symbol.trim_end_matches('='), types.as_slice()) {
        ("+" | "-", ["()", "i64" | "f64"]) => Some(
            "`()` comes from a missing key, a `reduce` without a start, or a method such as `sort` that \
             gives nothing; count with `m[key] = (m[key] ?? 0) + 1`",
        ),
        (_, ["()", ..] | [_, "()"]) => Some(UNIT),
        ("!", _) => {
            Some("`!` takes a boolean: write the test out, as in `n == 0` or `xs.is_empty()`")
        }
        ("-", ["string"]) => {
            Some("to sort text downwards, compare: `xs.sort(|a, b| a.name > b.name)`")
        }
        ("^", _) => Some("`^` is exclusive or; a power is `x ** 2`"),
        ("*", ["string", "i64"]) => Some(r#"to repeat text, write `"-".repeat(3)`"#),
        ("*", ["array", "i64"]) => {
            Some("to repeat an item, pad an array: `let xs = []; xs.pad(3, 0);`")
        }
        ("%", ["string", _]) => Some(foreign::FORMAT),
        ("+", ["array", _]) => Some("`+` joins two arrays; add one item with `xs.push(x)`"),
        (_, ["Distribution", _] | [_, "Distribution"]) => {
            Some("draw a value first: `sample(normal(0, 1))`")
        }
        (_, ["bool", "i64" | "f64"] | ["i64" | "f64", "bool"]) => {
            Some("a boolean is not a number: write `if b { 1 } else { 0 }`")
        }
        (_, ["string", "i64" | "f64"] | ["i64" | "f64", "string"]) => {
            Some("read the number first, with `parse_int(text)` or `parse_float(text)`")
        }
        (_, ["array", _] | [_, "array"]) => Some("work on each item: `xs.map(|x| x * 2)`"),
        _ => None,
    }
}

fn for_condition(type_name: &str) -> &'static str {
    match type_name {
        "Distribution" => "draw a value first: `sample(bernoulli(0.5))`",
        _ => {
            "write the test out, as in `n != 0`, `x != ()` or `!xs.is_empty()`; a default is `x ?? 0`"
        }
    }
}

fn for_index(type_name: &str, key_type: &str) -> Option<&'static str> {
    match (type_name, key_type) {
        ("()", _) | (_, "()") => Some(UNIT),
        ("map", _) => Some("a map's keys are strings: `m[key.to_string()]`"),
        ("array", "range" | "range=") => Some("take a part of an array with `xs.extract(1..3)`"),
        ("array" | "string", "f64") => Some("an index is an integer: `xs[i.to_int()]`"),
        ("array", "string") => {
            Some("an array takes an integer; for string keys, start from the map `#{}`")
        }
        _ => None,
    }
}

fn for_property(value: &Value, type_name: &str, name: &str, language: &Language) -> Option<String> {
    let fields = match value {
        Value::Record(record) => record.fields().first().and_then(Value::as_map),
        _ => None,
    };
    match name {
        _ if value.is_unit() => Some(format!(
            "what is before the dot is `()`, as a missing key is, or `{{}}` written for `#{{}}`; `x?.{name}` gives `()` then"
        )),
        _ if type_name == Handle::WORLD
            && matches!(
                name,
                "id" | "status" | "parent" | "purpose" | "owner" | "systems"
            ) =>
        {
            Some(format!("write `w.describe().{name}`"))
        }
        "message" | "code" if value.as_text().is_some() => {
            Some("`catch` gives a thrown value as it is: use `e` itself, or throw a map".into())
        }
        "samples" | "particles" if fields.is_some() => Some("write `.values`".into()),
        "length" | "lenght" | "size" | "count" => Some("write `.len()`".into()),
        "name" | "id" | "key" if value.as_array().is_some() => Some(
            "an array has items, such as `xs[0]`; for named fields, start from the map `#{}`"
                .into(),
        ),
        _ if takes(language, name, 1) => Some(format!("it is a method: write `.{name}()`")),
        _ => {
            let getters = language
                .natives
                .arities()
                .keys()
                .filter_map(|name| name.strip_prefix("get$"));
            let fields = fields
                .into_iter()
                .flat_map(|fields| fields.iter())
                .map(|(key, _)| key.as_str());
            did_you_mean(name, fields.take(MAX_CANDIDATES).chain(getters))
        }
    }
}

fn for_closure(params: usize, given: usize) -> &'static str {
    match (params, given) {
        (1, 2) => {
            "give it one parameter for each argument; `sort` passes two, as in `|a, b| a.age - b.age`, and `sort_by` takes a key"
        }
        _ => "give it one parameter for each argument, even for one that it does not use",
    }
}

fn for_scope_call(name: &str) -> String {
    match name {
        "println" | "print" | "eprintln" | "dbg" => {
            "there are no macros: write print(`x is ${x}`)".into()
        }
        "format" | "write" | "writeln" => foreign::INTERPOLATE.into(),
        "panic" | "unreachable" | "todo" => r#"there are no macros: write `throw "why"`"#.into(),
        _ => format!("drop the `!`, and pass what it needs as arguments: `{name}(...)`"),
    }
}

/// Explains the errors of a machine that has stopped at one.
pub struct Advisor<'a> {
    pub language: &'a Language,
    pub view: &'a MachineView<'a>,
    pub require_namespace: RequireNamespace<'a>,
}

impl<'a> Advisor<'a> {
    /// Gives `error` the hint for its fault, if it has one.
    pub fn explain(&self, mut error: Error) -> Error {
        let Some(fault) = error.take_payload::<Fault>() else {
            return error;
        };
        match &*fault {
            _ if error.hint().is_some() => error,
            Fault::NoFunction {
                name,
                types,
                receiver,
            } => self.no_function(error, name, types, receiver.as_ref()),
            Fault::NoVariable(name) => error.with_hint(self.no_variable(name)),
            other => explain_fault(error, other, self.language),
        }
    }

    fn no_function(
        &self,
        error: Error,
        name: &Text,
        types: &[String],
        receiver: Option<&Value>,
    ) -> Error {
        let properties = match receiver {
            Some(Value::Record(record)) => record.fields().first().and_then(Value::as_map),
            Some(Value::Map(map)) => Some(map),
            _ => None,
        };
        if types.len() == 1 && properties.is_some_and(|all| all.get(name).is_some()) {
            return error.with_hint(format!(
                "it is a property: write `.{name}` without the parentheses"
            ));
        }
        let call = WrittenCall {
            name,
            count: types.len(),
            method: receiver.is_some(),
        };
        let types = Vec::from_iter(types.iter().map(String::as_str));
        self.names(name).explain_call(error, call, &types)
    }

    fn no_variable(&self, name: &Text) -> String {
        let declares = |frame: &CallFrame| {
            self.view.library.program(frame.function.unit).functions[0]
                .globals
                .contains(name)
        };
        let is_outer = self.view.scope.get(name).is_some()
            || [self.view.frames.first(), self.view.frames.last()]
                .into_iter()
                .flatten()
                .any(declares);
        let is_in_function = self
            .view
            .frames
            .last()
            .is_some_and(|frame| frame.function.ordinal > 0);
        let constants = &self.view.library.namespace(self.unit()).constants;
        let outer = match constants.get(name) {
            Some(_) => Some(true),
            None => is_outer.then_some(false),
        };
        let mut names = self.names(name);
        names.is_in_child = self.view.library.program(self.unit()).source.name() == CHILD_SOURCE;
        names.for_missing_variable(name, outer.filter(|_| is_in_function))
    }

    fn unit(&self) -> u32 {
        self.view
            .frames
            .last()
            .map_or(0, |frame| frame.function.unit)
    }

    /// What `wanted` may have been meant to be.
    fn names(&self, wanted: &str) -> KnownNames<'a> {
        let library = self.view.library;
        let unit = self.unit();
        let mut names =
            KnownNames::of(self.language, self.require_namespace, library, unit, wanted);
        names.variables.extend(
            self.view
                .scope
                .iter()
                .map(|(name, _)| name.as_str())
                .take(MAX_CANDIDATES),
        );
        if let Some(frame) = self.view.frames.last() {
            names
                .variables
                .extend(library.code(frame.function).params.iter().map(Text::as_str));
        }
        // Code does not keep the names of its local variables, but its source does.
        let text = library.program(unit).source.text();
        let scanned = &text[..text.floor_char_boundary(MAX_SCANNED)];
        let words = scanned
            .split(|c: char| !c.is_alphanumeric() && c != '_')
            .filter(|word| !word.is_empty());
        let declared = words
            .clone()
            .zip(words.skip(1))
            .filter(|(word, _)| matches!(*word, "let" | "const" | "for"));
        names
            .variables
            .extend(declared.map(|(_, name)| name).take(MAX_CANDIDATES));
        names
    }
}
