//! The functions that must be ours: those on shared containers, whose cost must not grow with the
//! container, those that allocate without bound, and the ones that we add. The rest are Rhai's.

/// Declares overloads, each as its help in a doc comment and then
/// `mode "signature" [pattern of the arguments] => value;`. See [`Prototype`] for the signature and
/// [`super::prototype::Mode`] for the modes. The body must ask the meter before it changes anything.
macro_rules! builtins {
    ($origin:ident, $args:ident, $cx:ident; $(
        $(#[doc = $doc:literal])+
        $mode:ident $signatures:literal $pattern:pat $(if $guard:expr)? => $body:expr;
    )*) => {
        #[allow(unused_variables)]
        pub(super) static ALL: &[$crate::interp::stdlib::builtins::Builtin] = &[$($crate::interp::stdlib::builtins::Builtin {
            prototype: prototype!($origin $mode $signatures concat!($($doc),+)),
            writes: mode!($mode).writes(),
            accepts: |$args| matches!($args, $pattern $(if $guard)?),
            run: |$args, $cx| match $args {
                $pattern => Ok(Value::from($body)),
                #[allow(unreachable_patterns)]
                _ => Ok(Value::Unit),
            },
            of_float: None,
        }),*];
    };
}

mod arrays;
mod assertions;
mod collections;
mod documents;
mod encodings;
mod floats;
mod formatting;
mod general;
mod grouping;
pub mod indexing;
mod maps;
mod maths;
mod numbers;
pub mod operators;
mod patterns;
mod projection;
pub mod sequences;
mod sorting;
pub mod standard;
mod statistics;
mod strings;
mod text;
mod time;

use super::language::Language;
use super::natives::{Natives, ReceiverAccess};
use super::prototype::Prototype;
use crate::error::{Error, Result};
use crate::interp::fault;
use crate::limits::Meter;
use crate::value::{Kind, RANGE, RANGE_INCLUSIVE, Value};

pub use collections::hash_as_compared;
pub use projection::{group_by_part, project, sort_by_part};
pub use sorting::compare_keys;

/// An import inside a block, which lives in a register. It holds a pointer that has the alias for
/// its name and the module for its unit.
pub static IMPORT: Kind = Kind::plain("module", "import", 0);

/// The kinds of record that the language itself makes.
pub static KINDS: &[&Kind] = &[
    &RANGE,
    &RANGE_INCLUSIVE,
    &sequences::STEPS,
    &sequences::CHARS,
    &sequences::BITS,
    &IMPORT,
];

/// One overload of a function.
pub struct Builtin {
    pub prototype: Prototype,
    /// Whether it may change its first argument.
    pub writes: bool,
    pub accepts: fn(&[Value]) -> bool,
    pub run: fn(&mut [Value], &mut BuiltinContext) -> Result<Value>,
    /// What it is, if it is a function from any one float to another.
    pub of_float: Option<fn(f64) -> f64>,
}

pub fn all() -> impl Iterator<Item = &'static Builtin> {
    let tables = [
        arrays::ALL,
        maps::ALL,
        text::ALL,
        strings::ALL,
        floats::STANDARD,
        numbers::ALL,
        sequences::ALL,
        statistics::ALL,
        general::ALL,
        patterns::ALL,
        time::ALL,
        collections::ALL,
        formatting::ALL,
        encodings::ALL,
        maths::ALL,
        floats::ADDED,
        documents::ALL,
        assertions::ALL,
    ];
    tables.into_iter().flatten()
}

/// What a builtin may use.
pub struct BuiltinContext<'a> {
    pub language: &'a Language,
    pub meter: &'a mut Meter,
}

impl BuiltinContext<'_> {
    /// Calls one of the engine's functions, or gives `None` if none takes these arguments.
    pub fn native(
        &mut self,
        name: &str,
        args: &mut [Value],
        access: ReceiverAccess,
    ) -> Result<Option<Value>> {
        let is_ours = |arg: &Value| match arg {
            Value::Array(_) | Value::Map(_) | Value::Function(_) | Value::Handle(_) => true,
            Value::Record(record) => record.as_range().is_none(),
            _ => false,
        };
        // Every standard function on these is a builtin, so only an embedder's can want them.
        if args.iter().any(is_ours) {
            let overloads = self.language.link(&name.into()).overloads;
            let overloads = overloads
                .as_ref()
                .map_or(&[][..], |overloads| &overloads.embedder);
            if !overloads
                .iter()
                .any(|params| Natives::accepts(params, args))
            {
                return Ok(None);
            }
        }
        self.language.natives.call(name, args, access, self.meter)
    }

    /// Leaves the work of a builtin to Rhai, once the meter has allowed it.
    fn delegate(&mut self, name: &str, args: &mut [Value]) -> Result<Value> {
        self.native(name, args, ReceiverAccess::Write)?
            .ok_or_else(|| {
                let types: Vec<_> = args.iter().map(|arg| self.type_name(arg)).collect();
                Error::runtime(fault::no_function(name, &types))
            })
    }

    pub fn type_name(&self, value: &Value) -> String {
        self.language.natives.type_name(value).into()
    }
}

/// The index that Rhai means by `index` among `len` items: a negative one counts from the end.
#[inline(always)]
pub fn position(len: usize, index: i64) -> Option<usize> {
    let at = if index < 0 {
        index.wrapping_add(len as i64)
    } else {
        index
    };
    usize::try_from(at).ok().filter(|&at| at < len)
}

/// The items that Rhai means by a start and a count, cut to the `len` that there are.
fn span(len: usize, start: i64, count: i64) -> std::ops::Range<usize> {
    let start = if start < 0 {
        len.saturating_sub(count_of(start.saturating_neg()))
    } else {
        count_of(start).min(len)
    };
    start..start + count_of(count).min(len - start)
}

/// The start and the count that the arguments `start, count`, or one range, stand for.
fn extent(args: &[Value]) -> Option<(i64, i64)> {
    match args {
        [Value::Int(start), Value::Int(count)] => Some((*start, *count)),
        [Value::Record(record)] => record.as_range().map(|(start, end, inclusive)| {
            let start = start.max(0);
            (
                start,
                end.saturating_add(inclusive.into()).max(start) - start,
            )
        }),
        _ => None,
    }
}

fn count_of(n: i64) -> usize {
    usize::try_from(n.max(0)).unwrap_or(usize::MAX)
}
