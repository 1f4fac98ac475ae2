//! Errors: a stable code, a cause, a place and, where we can tell, a remedy.

use std::fmt;
use std::sync::Arc;

use super::{Charge, MAX_CALL_DEPTH, MAX_NESTING, MAX_VALUE_DEPTH, Shape, Value, fields};

/// A result whose error is ours.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// The most places that a backtrace keeps.
const MAX_TRACE: usize = 24;
/// The most characters that a message or a hint keeps, since it may quote a script's text.
const MAX_MESSAGE: usize = 4000;

macro_rules! codes {
    ($($(#[$doc:meta])* $variant:ident = $name:literal,)*) => {
        /// Why something failed. Each code displays as the stable name that scripts and `--json` see.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, thiserror::Error)]
        #[non_exhaustive]
        pub enum Code {
            $($(#[$doc])* #[error($name)] $variant,)*
        }

        impl Code {
            pub(crate) fn named(name: &str) -> Option<Self> {
                match name {
                    $($name => Some(Self::$variant),)*
                    _ => None,
                }
            }
        }
    };
}

codes! {
    /// The text is not Rhai.
    Syntax = "syntax",
    /// One of Rhai's own errors, such as a division by zero or an unknown variable.
    Runtime = "runtime",
    /// The script threw a value.
    Thrown = "thrown",
    /// An `assert` failed.
    Assertion = "assertion",
    /// A part of Rhai that the sandbox leaves out.
    Unsupported = "unsupported",
    /// An argument or an option is wrong.
    BadArgument = "bad_argument",
    /// A value that is not data was stored, or passed between worlds.
    NotData = "not_data",
    /// No such file, module, capability, world or Run.
    NotFound = "not_found",
    /// The world was forked without this system.
    NoSystem = "no_system",
    /// The world lacks the right or the capability.
    NotGranted = "not_granted",
    /// Only a world's owner may do this.
    NotOwner = "not_owner",
    /// The world was merged or discarded.
    AlreadySettled = "already_settled",
    /// The world's children must be settled first.
    OpenChildren = "open_children",
    /// Both sides changed the same thing.
    Conflict = "conflict",
    /// The fork has changed since it was reviewed.
    StaleReview = "stale_review",
    /// A system that cannot be forked was needed in a simulation.
    SharedSystem = "shared_system",
    /// The wallet holds too little.
    BudgetExceeded = "budget_exceeded",
    /// The world lacks an effect class of a live capability.
    EffectDenied = "effect_denied",
    /// A tool failed, or its output is not JSON.
    ToolFailed = "tool_failed",
    /// Every particle has weight zero.
    Degenerate = "degenerate",
    /// The time limit was passed.
    LimitTime = "limit_time",
    /// The fuel was used up.
    LimitFuel = "limit_fuel",
    /// The memory limit was passed.
    LimitMemory = "limit_memory",
    /// Calls, evaluations or a value are nested too deeply.
    LimitDepth = "limit_depth",
    /// The source text is too long.
    LimitSize = "limit_size",
    /// The host stopped the evaluation.
    Cancelled = "cancelled",
    /// A data file is malformed or ambiguous.
    BadFile = "bad_file",
    /// Another process has the home open.
    HomeLocked = "home_locked",
    /// The home is damaged, or the folder is not a home.
    HomeCorrupt = "home_corrupt",
    /// A later release wrote the home.
    HomeTooNew = "home_too_new",
    /// The home is a copy of one that still exists.
    HomeCopied = "home_copied",
    /// The operating system, or an embedder's system, reported a failure.
    Io = "io",
}

/// The text of a script, with the name that errors call it by.
pub struct Source {
    name: String,
    text: String,
    _charge: Charge,
}

impl Source {
    pub(crate) fn new(name: &str, text: &str) -> Arc<Self> {
        let _charge = Charge::new(96 + name.len() + text.len());
        Arc::new(Self {
            name: name.into(),
            text: text.into(),
            _charge,
        })
    }

    /// The file's name, or a label such as `<eval>`.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// The whole text.
    pub fn text(&self) -> &str {
        &self.text
    }
}

/// A place in a script.
#[derive(Clone)]
pub struct Location {
    /// The script.
    pub source: Arc<Source>,
    /// The line, from 1.
    pub line: usize,
    /// The character in the line, from 1.
    pub column: usize,
    /// The function that the place is in, or empty at the top level.
    pub function: String,
    /// The child world or the particle that ran this code, if an error came out of one here.
    pub within: Option<String>,
}

impl fmt::Debug for Location {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}:{}", self.source.name, self.line, self.column)
    }
}

/// A failure of a script or of the host.
#[derive(Clone)]
pub struct Error(Box<Details>);

#[derive(Clone)]
struct Details {
    code: Code,
    message: String,
    hint: Option<String>,
    trace: Vec<Location>,
    /// The line and the column, if it was read back from a home, which keeps no backtrace.
    stored_place: Option<(usize, usize)>,
    thrown: Option<Value>,
    /// Whether it came out of another world, and so is caught as a map even if it was thrown.
    crossed: bool,
    /// For a limit, the meter level that set it. Only code outside that level can catch it.
    level: Option<u32>,
    /// A script can keep any number of errors, in `catch` blocks that call on.
    charge: Charge,
}

impl Details {
    fn charge_more(&mut self, bytes: usize) {
        self.charge = Charge::new(self.charge.bytes() + bytes);
    }
}

/// Cuts a text that may quote a script's.
fn clipped(text: String) -> String {
    match text.char_indices().nth(MAX_MESSAGE) {
        Some((cut, _)) => format!("{}...", &text[..cut]),
        None => text,
    }
}

impl Error {
    /// An error with no place yet. One that a capability returns gets the place of the call.
    #[cold]
    pub fn new(code: Code, message: impl Into<String>) -> Self {
        let (message, trace) = (clipped(message.into()), Vec::new());
        let charge = Charge::new(size_of::<Details>() + message.len());
        Self(Box::new(Details {
            code,
            message,
            hint: None,
            trace,
            stored_place: None,
            thrown: None,
            crossed: false,
            level: None,
            charge,
        }))
    }

    /// Adds the remedy.
    #[must_use]
    pub fn with_hint(mut self, hint: impl Into<String>) -> Self {
        let hint = clipped(hint.into());
        self.0.charge_more(hint.len());
        self.0.hint = Some(hint);
        self
    }

    /// Why it failed.
    pub fn code(&self) -> Code {
        self.0.code
    }

    /// The cause, in a sentence.
    pub fn message(&self) -> &str {
        &self.0.message
    }

    /// What to do about it, where we can tell.
    pub fn hint(&self) -> Option<&str> {
        self.0.hint.as_deref()
    }

    /// Where it happened, if in a script.
    pub fn location(&self) -> Option<&Location> {
        self.0.trace.first()
    }

    /// The place, and then the calls that led to it, through child worlds and particles too.
    /// The middle of a long backtrace is left out.
    pub fn backtrace(&self) -> &[Location] {
        &self.0.trace
    }

    #[cold]
    pub(crate) fn runtime(message: impl Into<String>) -> Self {
        Self::new(Code::Runtime, message)
    }

    #[cold]
    pub(crate) fn bad_argument(message: impl Into<String>) -> Self {
        Self::new(Code::BadArgument, message)
    }

    #[cold]
    pub(crate) fn too_deep() -> Self {
        Self::new(
            Code::LimitDepth,
            format!("a value is nested more than {MAX_VALUE_DEPTH} levels deep"),
        )
        .with_hint("keep the parts in a flat array and refer to them by index")
        .beyond_level(0)
    }

    #[cold]
    pub(crate) fn calls_too_deep() -> Self {
        Self::new(
            Code::LimitDepth,
            format!("more than {MAX_CALL_DEPTH} calls are in progress"),
        )
        .with_hint("give the recursion a base case, or write it as a loop")
        .beyond_level(0)
    }

    #[cold]
    pub(crate) fn nested_too_deep() -> Self {
        Self::new(
            Code::LimitDepth,
            format!("more than {MAX_NESTING} evaluations are nested in one another"),
        )
        .with_hint("give the recursion a base case, or run the worlds one after another")
        .beyond_level(0)
    }

    /// The error for a panic in an embedder's code.
    pub(crate) fn panicked(what: &str, payload: &(dyn std::any::Any + Send)) -> Self {
        let text = payload.downcast_ref::<String>().map(String::as_str);
        let cause = text
            .or_else(|| payload.downcast_ref::<&str>().copied())
            .unwrap_or("no message");
        Self::runtime(format!("{what} panicked: {cause}"))
    }

    /// Runs an embedder's code, turning a panic into an error.
    #[inline]
    pub(crate) fn guard<T>(what: &str, work: impl FnOnce() -> Result<T>) -> Result<T> {
        std::panic::catch_unwind(std::panic::AssertUnwindSafe(work))
            .unwrap_or_else(|payload| Err(Self::panicked(what, &*payload)))
    }

    pub(crate) fn throw(value: Value) -> Self {
        let text = match (&value, value.as_map().and_then(|map| map.field("message"))) {
            (Value::Unit, _) => "the script threw ()".into(),
            (Value::Text(text), _) | (_, Some(Value::Text(text))) => {
                text.slice(0, MAX_MESSAGE + 1).into()
            }
            _ => value.preview(400),
        };
        let mut error = Self::new(Code::Thrown, text);
        error.0.thrown = Some(value);
        error
    }

    pub(crate) fn maybe_hint(self, hint: Option<String>) -> Self {
        hint.into_iter().fold(self, Self::with_hint)
    }

    /// Puts `context` before the message.
    pub(crate) fn about(mut self, context: impl fmt::Display) -> Self {
        self.0.message = format!("{context}: {}", self.0.message);
        self
    }

    /// Adds a `remark` after the cause.
    pub(crate) fn with_remark(mut self, remark: impl fmt::Display) -> Self {
        self.0.message = format!("{} ({remark})", self.0.message);
        self
    }

    /// Adds the next place outward to the backtrace.
    pub(crate) fn at(mut self, location: Location) -> Self {
        if self.0.trace.len() == MAX_TRACE {
            self.0.trace.remove(MAX_TRACE / 2);
        } else {
            self.0
                .charge_more(size_of::<Location>() + location.function.len());
        }
        self.0.trace.push(location);
        self
    }

    pub(crate) fn beyond_level(mut self, level: u32) -> Self {
        self.0.level = Some(level);
        self
    }

    /// The error as it comes out of a child whose limits are the meter level `level`. The child's
    /// depth ends with it, so its caller can catch that. What it threw is kept only if it `fits`.
    pub(crate) fn contained(mut self, level: u32, fits: impl FnOnce(&Value) -> bool) -> Self {
        if self.code() == Code::LimitDepth {
            self.0.level = self.0.level.map(|own| own.max(level));
        }
        self.0.thrown.take_if(|value| !fits(value));
        self
    }

    pub(crate) fn is_limit(&self) -> bool {
        self.0.level.is_some()
    }

    /// Whether code that runs at this meter level may catch the error.
    pub(crate) fn is_catchable_at(&self, level: u32) -> bool {
        self.0.level.is_none_or(|own| own > level)
    }

    /// The error as it comes out of the world that `label` names, holding nothing but data.
    pub(crate) fn leaving(mut self, label: impl FnOnce() -> String) -> Self {
        self.0.crossed = true;
        self.0
            .thrown
            .take_if(|value| !Shape::of(value).is_some_and(Shape::is_data));
        if let Some(outermost) = self.0.trace.last_mut() {
            outermost.within.get_or_insert_with(label);
        }
        self
    }

    /// The value that was thrown in this world, if that is what the error is.
    pub(crate) fn thrown(&self) -> Option<&Value> {
        self.0.thrown.as_ref().filter(|_| !self.0.crossed)
    }

    /// What `catch (e)` binds.
    pub(crate) fn to_caught(&self) -> Value {
        if let Some(value) = self.thrown() {
            return value.clone();
        }
        let located = self.location().map(|at| (at.line, at.column));
        let place = self.0.stored_place.or(located);
        let mut caught = fields! {
            "code" => self.code().to_string(),
            "message" => self.message(),
            "line" => place.map(|(line, _)| line),
            "position" => place.map(|(_, column)| column),
        };
        if let Value::Map(fields) = &mut caught {
            let extras = [
                ("hint", self.hint().map(Value::from)),
                ("value", self.0.thrown.clone()),
            ];
            for (key, value) in extras {
                if let Some(value) = value {
                    fields.insert(key.into(), value);
                }
            }
        }
        caught
    }

    /// The error that [`Self::to_caught`] made a map of, without its backtrace.
    pub(crate) fn from_caught(caught: &Value) -> Self {
        let field = |key| caught.as_map().and_then(|map| map.field(key));
        let text = |key| field(key).and_then(Value::as_text).map(ToString::to_string);
        let code = text("code")
            .and_then(|name| Code::named(&name))
            .unwrap_or(Code::Runtime);
        let mut error =
            Self::new(code, text("message").unwrap_or_default()).maybe_hint(text("hint"));
        let number = |key| usize::try_from(field(key)?.as_int()?).ok();
        error.0.stored_place = number("line").zip(number("position"));
        error.0.thrown = field("value").cloned();
        error.0.crossed = true;
        error
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: {}", self.code(), self.message())?;
        self.location()
            .map_or(Ok(()), |at| write!(f, " (at {at:?})"))
    }
}

impl fmt::Debug for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{self}")?;
        self.hint()
            .map_or(Ok(()), |hint| write!(f, "; hint: {hint}"))
    }
}

impl std::error::Error for Error {}

impl From<std::io::Error> for Error {
    fn from(error: std::io::Error) -> Self {
        Self::new(Code::Io, error.to_string())
    }
}
