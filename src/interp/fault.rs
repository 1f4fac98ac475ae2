//! The language's own errors, as data. A later layer reads them to word a hint.

use rhai::ParseErrorType;

use crate::error::{Code, Error};
use crate::value::{Text, Value};

/// What a script got wrong. It travels as the payload of its [`Error`].
#[derive(Clone)]
pub enum Fault {
    Syntax(ParseErrorType),
    /// Syntax that the machine leaves out.
    Unsupported(Text),
    /// A call such as `f!()`, which in Rhai runs `f` in its caller's scope.
    ScopeCall(Text),
    NoOperator {
        symbol: &'static str,
        types: Vec<String>,
    },
    NoCondition {
        type_name: String,
    },
    NoIndex {
        type_name: String,
        key_type: String,
    },
    NoProperty {
        value: Value,
        type_name: String,
        name: Text,
    },
    NoFunction {
        name: Text,
        /// Those of the arguments, a receiver included.
        types: Vec<String>,
        /// What is before the dot, in a call of a method.
        receiver: Option<Value>,
    },
    NoVariable(Text),
    ClosureArity {
        params: Vec<Text>,
        given: usize,
    },
}

impl Fault {
    /// The fault that [`Op::Unsupported`](super::compile::code::Op::Unsupported) raises, in which
    /// `f!` stands for a call of `f` with `!`.
    pub fn unsupported(what: &Text) -> Self {
        match what.strip_suffix('!') {
            Some(name) => Self::ScopeCall(name.into()),
            None => Self::Unsupported(what.clone()),
        }
    }

    fn code(&self) -> Code {
        match self {
            Self::Syntax(_) => Code::Syntax,
            Self::Unsupported(_) | Self::ScopeCall(_) => Code::Unsupported,
            _ => Code::Runtime,
        }
    }

    fn message(&self) -> String {
        match self {
            Self::Syntax(cause) => cause.to_string(),
            Self::Unsupported(what) => format!("{what} is not supported"),
            Self::ScopeCall(name) => {
                format!("a call with `!`, as in `{name}!()`, is not supported")
            }
            Self::NoOperator { symbol, types } => {
                format!("`{symbol}` does not take {}", types.join(" and "))
            }
            Self::NoCondition { type_name } => {
                format!("a condition must be true or false, not a value of type {type_name}")
            }
            Self::NoIndex {
                type_name,
                key_type,
            } => format!("a value of type {type_name} cannot be indexed by one of type {key_type}"),
            Self::NoProperty {
                type_name, name, ..
            } => format!("a value of type {type_name} has no property `{name}`"),
            Self::NoFunction { name, types, .. } => no_function(name, types),
            Self::NoVariable(name) => format!("there is no variable `{name}`"),
            Self::ClosureArity { params, given } => format!(
                "the closure `|{}|` takes {}, and is given {given}",
                Vec::from_iter(params.iter().map(Text::as_str)).join(", "),
                arguments(params.len()),
            ),
        }
    }
}

impl From<Fault> for Error {
    #[cold]
    fn from(fault: Fault) -> Self {
        Self::new(fault.code(), fault.message()).with_payload(fault)
    }
}

/// Says that no function `name` takes arguments of these types.
pub fn no_function(name: &str, types: &[String]) -> String {
    format!("there is no function `{name}({})`", types.join(", "))
}

/// `1 argument`, `2 arguments`, and so on.
pub fn arguments(count: usize) -> String {
    format!("{count} argument{}", if count == 1 { "" } else { "s" })
}
