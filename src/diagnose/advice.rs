//! The words of the language's errors, with the fix where we can tell one.

mod foreign;
mod names;
mod scene;
mod syntax;

pub use names::{Call, Names, RequireNamespace, arguments, takes};
pub use syntax::for_syntax;

use crate::error::{self, Error, did_you_mean};
use crate::interp::compile::code::Code;
use crate::interp::machine::Frame;
use crate::interp::machine::library::Library;
use crate::interp::stdlib::builtins::Context;
use crate::interp::stdlib::language::Language;
use crate::value::{Handle, Table, Text, Value};

/// A script can catch errors in a loop, so the search for a fix looks at this many names at most.
pub const MAX_CANDIDATES: usize = 500;
/// The same bound, for the bytes of source in which local variables are sought.
const MAX_SCANNED: usize = 16 << 10;

/// What errors call the text that a script gives to another world.
pub const CHILD_SOURCE: &str = "<child>";

const UNIT: &str = "`()` comes from a missing key, a `reduce` without a start, or a method such as `sort` \
                    or `trim` that changes its variable and gives nothing; `(x ?? 0)` supplies a default";

pub fn no_operator(symbol: &str, types: &[String]) -> Error {
    let types = Vec::from_iter(types.iter().map(String::as_str));
    let hint = match (symbol.trim_end_matches('='), types.as_slice()) {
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
        ("*", ["string", "i64"]) => Some(r#"to repeat text, pad it: `let s = ""; s.pad(3, "-");`"#),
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
    };
    Error::runtime(format!("`{symbol}` does not take {}", types.join(" and ")))
        .maybe_hint(hint.map(Into::into))
}

pub fn no_overload(name: &str, types: &[String]) -> Error {
    Error::runtime(format!(
        "there is no function `{name}({})`",
        types.join(", ")
    ))
}

pub fn no_condition(type_name: &str) -> Error {
    Error::runtime(format!("a condition must be true or false, not a value of type {type_name}")).with_hint(
        match type_name {
            "Distribution" => "draw a value first: `sample(bernoulli(0.5))`",
            _ => "write the test out, as in `n != 0`, `x != ()` or `!xs.is_empty()`; a default is `x ?? 0`",
        },
    )
}

pub fn no_index(type_name: &str, key_type: &str) -> Error {
    let hint = match (type_name, key_type) {
        ("()", _) | (_, "()") => Some(UNIT),
        ("map", _) => Some("a map's keys are strings: `m[key.to_string()]`"),
        ("array", "range" | "range=") => Some("take a part of an array with `xs.extract(1..3)`"),
        ("array" | "string", "f64") => Some("an index is an integer: `xs[i.to_int()]`"),
        ("array", "string") => {
            Some("an array takes an integer; for string keys, start from the map `#{}`")
        }
        _ => None,
    };
    Error::runtime(format!(
        "a value of type {type_name} cannot be indexed by one of type {key_type}"
    ))
    .maybe_hint(hint.map(Into::into))
}

pub fn no_property(value: &Value, name: &str, cx: &Context) -> Error {
    let type_name = cx.type_name(value);
    let fields = match value {
        Value::Record(record) => record.fields().first().and_then(Value::as_map),
        _ => None,
    };
    let hint = match name {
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
        _ if takes(cx.language, name, 1) => Some(format!("it is a method: write `.{name}()`")),
        _ => {
            let getters = cx
                .language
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
    };
    Error::runtime(format!(
        "a value of type {type_name} has no property `{name}`"
    ))
    .maybe_hint(hint)
}

pub fn wrong_closure_arity(code: &Code, given: usize) -> Error {
    let captures = code.captures as usize;
    let (params, given) = (
        code.params.get(captures..).unwrap_or_default(),
        given.saturating_sub(captures),
    );
    let message = format!(
        "the closure `|{}|` takes {}, and is given {given}",
        Vec::from_iter(params.iter().map(Text::as_str)).join(", "),
        names::arguments(params.len()),
    );
    Error::runtime(message).with_hint(match (params.len(), given) {
        (1, 2) => "give it one parameter for each argument; `sort` passes two, as in `|a, b| a.age - b.age`, and `sort_by` takes a key",
        _ => "give it one parameter for each argument, even for one that it does not use",
    })
}

/// The warning for a callback whose answer Rhai silently takes for "no".
pub fn odd_verdict(is_comparator: bool, verdict: &Value) -> Option<String> {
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

/// The error for syntax that the machine leaves out. `f!` stands for a call of `f` with `!`.
pub fn unsupported(what: &str) -> Error {
    what.strip_suffix('!').map_or_else(
        || Error::new(error::Code::Unsupported, format!("{what} is not supported")),
        scope_call,
    )
}

/// The error for a call such as `f!()`, which in Rhai runs `f` in its caller's scope.
pub fn scope_call(name: &str) -> Error {
    let hint = match name {
        "println" | "print" | "eprintln" | "dbg" => {
            "there are no macros: write print(`x is ${x}`)".into()
        }
        "format" | "write" | "writeln" => foreign::INTERPOLATE.into(),
        "panic" | "unreachable" | "todo" => r#"there are no macros: write `throw "why"`"#.into(),
        _ => format!("drop the `!`, and pass what it needs as arguments: `{name}(...)`"),
    };
    Error::new(
        error::Code::Unsupported,
        format!("a call with `!`, as in `{name}!()`, is not supported"),
    )
    .with_hint(hint)
}

/// Where a machine is, and what it can see from there.
pub struct Site<'a> {
    pub language: &'a Language,
    pub library: &'a Library,
    pub frames: &'a [Frame],
    pub scope: &'a Table,
    pub require_namespace: RequireNamespace<'a>,
}

impl<'a> Site<'a> {
    pub fn no_function(&self, name: &Text, args: &[Value], method: bool) -> Error {
        let types = Vec::from_iter(args.iter().map(|arg| self.language.natives.type_name(arg)));
        let is_property = |value: &Value| match value {
            Value::Record(record) => record
                .fields()
                .first()
                .and_then(Value::as_map)?
                .get(name)
                .map(drop),
            Value::Map(map) => map.get(name).map(drop),
            _ => None,
        };
        let hint = match args {
            [receiver] if method && is_property(receiver).is_some() => Some(format!(
                "it is a property: write `.{name}` without the parentheses"
            )),
            _ => self.names(name).for_call(
                Call {
                    name,
                    count: args.len(),
                    method,
                },
                &types,
            ),
        };
        Error::runtime(format!(
            "there is no function `{name}({})`",
            types.join(", ")
        ))
        .maybe_hint(hint)
    }

    pub fn no_variable(&self, name: &Text) -> Error {
        let declares = |frame: &Frame| {
            self.library.program(frame.function.unit).functions[0]
                .globals
                .contains(name)
        };
        let is_outer = self.scope.get(name).is_some()
            || [self.frames.first(), self.frames.last()]
                .into_iter()
                .flatten()
                .any(declares);
        let is_in_function = self
            .frames
            .last()
            .is_some_and(|frame| frame.function.ordinal > 0);
        let constants = &self.library.namespace(self.unit()).constants;
        let outer = match constants.get(name) {
            Some(_) => Some(true),
            None => is_outer.then_some(false),
        };
        let mut names = self.names(name);
        names.is_in_child = self.library.program(self.unit()).source.name() == CHILD_SOURCE;
        names.no_variable(name, outer.filter(|_| is_in_function))
    }

    fn unit(&self) -> u32 {
        self.frames.last().map_or(0, |frame| frame.function.unit)
    }

    /// What `wanted` may have been meant to be.
    fn names(&self, wanted: &str) -> Names<'a> {
        let (library, unit) = (self.library, self.unit());
        let mut names = Names::of(self.language, self.require_namespace, library, unit, wanted);
        names.variables.extend(
            self.scope
                .iter()
                .map(|(name, _)| name.as_str())
                .take(MAX_CANDIDATES),
        );
        if let Some(frame) = self.frames.last() {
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
