//! The functions that are written in Rhai, and their declarations.
//!
//! Two lines of `///` declare the `fn` below them, and its overloads on the same type:
//!
//! ```text
//! /// reads, by name: array.map(closure)
//! /// What it does.
//! fn "array".map(f) { .. }
//! ```
//!
//! The mode is `reads`, `writes` or `updates`. `by name` lets a string stand for the callback.
//! Only the prelude can call a function that is not declared. A savepoint holds the code of its
//! frames and finds their callees by name, so a function that the prelude calls keeps its name.

use std::sync::{Arc, LazyLock};

use rhai::Engine;

use super::prototype::{FunctionMode, Origin, Prototype};
use crate::error::Source;
use crate::interp::compile::code::Bytecode;
use crate::interp::compile::{lower, parse};
use crate::limits::{Bounds, Meter};

const FILES: &[(Origin, &str)] = &[
    (Origin::Rhai, include_str!("prelude/callbacks.rhai")),
    (Origin::Rhai, include_str!("prelude/sorting.rhai")),
    (Origin::Added, include_str!("prelude/additions.rhai")),
];

/// A function of the prelude, which a call reaches if its argument `callback` is a function.
#[derive(Clone, Copy)]
pub struct PreludeFunction {
    pub ordinal: u32,
    pub receiver: &'static str,
    /// The arguments after the receiver.
    pub count: usize,
    pub callback: usize,
    /// Whether the callback may be given as a function's name.
    pub takes_name: bool,
    /// Whether it is there to change its receiver.
    pub writes: bool,
}

impl PreludeFunction {
    /// Whether it is a method of this type. One of `range` also takes an inclusive `range=`.
    #[inline]
    pub fn is_method_of(&self, type_name: &str) -> bool {
        self.receiver == type_name.strip_suffix('=').unwrap_or(type_name)
    }
}

/// A declaration in the prelude's text.
pub struct Declared {
    pub prototype: Prototype,
    takes_name: bool,
    /// The type and the name of the `fn` that implements it.
    receiver: &'static str,
    name: &'static str,
}

pub static DECLARED: LazyLock<Vec<Declared>> = LazyLock::new(|| {
    let mut declared = Vec::new();
    for &(origin, text) in FILES {
        let mut lines = text.lines();
        while let Some(head) = lines.find_map(|line| line.strip_prefix("/// ")) {
            let declaration = read_declaration(origin, head, &mut lines);
            declared.push(declaration.expect("the prelude's declarations are well formed"));
        }
    }
    declared
});

fn read_declaration(
    origin: Origin,
    head: &'static str,
    lines: &mut impl Iterator<Item = &'static str>,
) -> Option<Declared> {
    let (words, signatures) = head.split_once(": ")?;
    let mode = match words.trim_end_matches(", by name") {
        "reads" => FunctionMode::Reads,
        "writes" => FunctionMode::Writes,
        "updates" => FunctionMode::Updates,
        _ => return None,
    };
    let doc = lines.next()?.strip_prefix("/// ")?;
    let (receiver, rest) = lines.next()?.strip_prefix("fn \"")?.split_once("\".")?;
    Some(Declared {
        prototype: Prototype {
            signatures,
            doc,
            mode,
            origin,
        },
        takes_name: words.ends_with(", by name"),
        receiver,
        name: rest.split_once('(')?.0,
    })
}

/// The prelude's text and its code, not yet linked.
pub static LOWERED: LazyLock<(Arc<Source>, Vec<Bytecode>)> = LazyLock::new(|| {
    let mut engine = Engine::new_raw();
    parse::configure(&mut engine);
    let text = String::from_iter(FILES.iter().map(|(_, text)| *text));
    let source = Source::new("<prelude>", text.as_str());
    let meter = &mut Meter::new(Bounds::default());
    let functions =
        parse::with_tree(&engine, &source, meter, lower::lower).expect("the prelude is valid Rhai");
    (source, functions)
});

pub fn declaration_of(code: &Bytecode) -> Option<&'static Declared> {
    DECLARED.iter().find(|declared| {
        code.this_type.as_deref() == Some(declared.receiver) && code.name.as_str() == declared.name
    })
}

/// The functions that a call can reach: methods with a callback, which is the parameter `f`.
pub fn callable(functions: &[Bytecode]) -> impl Iterator<Item = (&Bytecode, PreludeFunction)> {
    (0..).zip(functions).filter_map(|(ordinal, code)| {
        let mut receivers = DECLARED.iter().map(|declared| declared.receiver);
        let declared = declaration_of(code);
        let function = PreludeFunction {
            ordinal,
            receiver: receivers.find(|&name| code.this_type.as_deref() == Some(name))?,
            count: code.params.len(),
            callback: code.params.iter().position(|param| &**param == "f")?,
            takes_name: declared.is_some_and(|declared| declared.takes_name),
            writes: declared.is_some_and(|declared| declared.prototype.mode.writes()),
        };
        Some((code, function))
    })
}
