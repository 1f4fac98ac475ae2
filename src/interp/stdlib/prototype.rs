//! How a function of the language is declared. Dispatch, help, hints and lints all read this.

use std::ops::RangeInclusive;

use crate::value::Text;

/// The [`FunctionMode`] that a declaration's first word stands for.
#[rustfmt::skip]
macro_rules! mode {
    (reads) => { $crate::interp::FunctionMode::Reads };
    (property) => { $crate::interp::FunctionMode::Property };
    (writes) => { $crate::interp::FunctionMode::Writes };
    (updates) => { $crate::interp::FunctionMode::Updates };
    (refuses) => { $crate::interp::FunctionMode::Refuses };
    (private) => { $crate::interp::FunctionMode::Private };
}

macro_rules! prototype {
    ($origin:ident $mode:ident $signatures:literal $doc:expr) => {
        $crate::interp::Prototype {
            signatures: $signatures,
            doc: $doc,
            mode: mode!($mode),
            origin: $crate::interp::Origin::$origin,
        }
    };
}

/// Declares functions that are implemented elsewhere, with or without a value that says where.
macro_rules! prototypes {
    ($origin:ident, pub $table:ident; $($(#[doc = $doc:literal])+ $mode:ident $signatures:literal;)*) => {
        pub static $table: &[$crate::interp::Prototype] =
            &[$(prototype!($origin $mode $signatures concat!($($doc),+))),*];
    };
    ($origin:ident, pub $table:ident: $type:ty; $(
        $(#[doc = $doc:literal])+ $mode:ident $signatures:literal => $value:expr;
    )*) => {
        pub static $table: &[($crate::interp::Prototype, $type)] =
            &[$((prototype!($origin $mode $signatures concat!($($doc),+)), $value)),*];
    };
}

/// All that is known of a function apart from its implementation.
pub struct Prototype {
    /// The ways to call it, with ` | ` between them: `sqrt(x)`, `re::test(pattern, text)`, or for a
    /// method `array.push(item)`. A `?` marks an optional argument, and `...` any number of them.
    pub signatures: &'static str,
    pub doc: &'static str,
    pub mode: FunctionMode,
    pub origin: Origin,
}

/// Who may call a function, and what it does to its first argument.
#[derive(Clone, Copy, PartialEq)]
pub enum FunctionMode {
    /// It changes nothing.
    Reads,
    /// It changes nothing, and may be written without parentheses.
    Property,
    /// It may change its first argument.
    Writes,
    /// It changes its first argument and gives `()`, so using its result is a mistake.
    Updates,
    /// The sandbox leaves it out, so a call fails.
    Refuses,
    /// Only the prelude can call it, and it changes nothing.
    Private,
}

impl FunctionMode {
    pub const fn writes(self) -> bool {
        matches!(self, Self::Writes | Self::Updates)
    }
}

/// Whether stock Rhai has a function too.
#[derive(Clone, Copy, PartialEq)]
pub enum Origin {
    Rhai,
    Added,
}

impl Prototype {
    pub fn signatures(&self) -> impl Iterator<Item = &'static str> + use<> {
        self.signatures.split(" | ")
    }

    /// The names that calls use, each once. A property's getter is `get$name`, as in Rhai.
    pub fn names(&self) -> Vec<Text> {
        let mut names = Vec::from_iter(self.signatures().map(name).map(Text::from));
        names.dedup();
        if self.mode == FunctionMode::Property {
            names.push(format!("get${}", names[0]).into());
        }
        names
    }

    /// The signatures under one of its names.
    pub fn signatures_of(&self, called: &str) -> impl Iterator<Item = &'static str> {
        self.signatures()
            .filter(move |signature| name(signature) == called)
    }

    /// Whether it can be called as `called` with `count` arguments, a receiver included.
    pub fn takes(&self, called: &str, count: usize) -> bool {
        self.signatures_of(called)
            .any(|signature| arity(signature).contains(&count))
    }

    /// Whether a script's call of it can succeed.
    pub fn is_callable(&self) -> bool {
        !matches!(self.mode, FunctionMode::Refuses | FunctionMode::Private)
    }

    /// What it does, in a line.
    pub fn help(&self) -> String {
        let doc = self.doc.trim();
        match self.mode {
            FunctionMode::Updates => format!("{doc} It works in place and gives `()`."),
            _ => doc.into(),
        }
    }
}

fn name(signature: &str) -> &str {
    let head = signature.split('(').next().unwrap_or_default();
    head.rsplit('.').next().unwrap_or_default()
}

fn arity(signature: &str) -> RangeInclusive<usize> {
    let (head, list) = signature.split_once('(').unwrap_or_default();
    let mut least = usize::from(head.contains('.'));
    let mut most = least;
    for parameter in list.trim_end_matches(')').split_terminator(", ") {
        if parameter.ends_with("...") {
            return least..=usize::MAX;
        }
        least += usize::from(!parameter.ends_with('?'));
        most += 1;
    }
    least..=most
}
