//! Errors: a stable code, a cause, a place and, where we can tell, a remedy.
//!
//! Neither this layer nor any other of the library names a flag or a subcommand. A front end that
//! has them words its own hint from the [`Remedy`].

mod code;
mod location;
mod remedy;
mod suggest;

use std::any::Any;
use std::fmt;
use std::sync::Arc;

pub use code::Code;
pub use location::{Location, Source};
pub use remedy::Remedy;
pub use suggest::{did_you_mean, nearest};

use crate::memory::Charge;

/// A result whose error is ours.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// The most places that a backtrace keeps.
const MAX_TRACE: usize = 24;
/// The most characters that a message or a hint keeps, since it may quote a script's text.
pub const MAX_MESSAGE: usize = 4000;

/// A failure of a script or of the host.
#[derive(Clone)]
pub struct Error(Box<Details>);

#[derive(Clone)]
struct Details {
    code: Code,
    message: String,
    hint: Option<String>,
    trace: Vec<Location>,
    remedy: Option<Remedy>,
    /// The failure of another library's, or of an embedder's, that led to this one.
    cause: Option<Arc<dyn std::error::Error + Send + Sync>>,
    /// What a later layer knows of it: its typed cause, or what a script that catches it gets.
    payload: Option<Arc<dyn Any + Send + Sync>>,
    /// For a limit, the meter level that set it. Only code outside that level can catch it.
    level: Option<u32>,
    /// The number of the receipt of the live call that failed with it.
    call: Option<u64>,
    /// Whether a call ran to its end, and only its result could not be taken.
    is_lost_result: bool,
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
        let message = clipped(message.into());
        let charge = Charge::new(size_of::<Details>() + message.len());
        Self(Box::new(Details {
            code,
            message,
            hint: None,
            trace: Vec::new(),
            remedy: None,
            cause: None,
            payload: None,
            level: None,
            call: None,
            is_lost_result: false,
            charge,
        }))
    }

    /// Says what to do about it, in place of any earlier hint and remedy.
    #[must_use]
    pub fn with_hint(mut self, hint: impl Into<String>) -> Self {
        let hint = clipped(hint.into());
        self.0.charge_more(hint.len());
        self.0.hint = Some(hint);
        self.0.remedy = None;
        self
    }

    /// Keeps the foreign error that led to this one, which [`source`](std::error::Error::source) gives.
    #[must_use]
    pub fn with_cause(mut self, cause: impl std::error::Error + Send + Sync + 'static) -> Self {
        self.0.cause = Some(Arc::new(cause));
        self
    }

    /// Says that a capability has done its work, and only its result cannot be taken. The call then
    /// counts as cut short, so neither resuming nor the outbox makes it again unasked.
    #[must_use]
    pub fn with_lost_result(mut self) -> Self {
        self.0.is_lost_result = true;
        self
    }

    pub(crate) fn is_lost_result(&self) -> bool {
        self.0.is_lost_result
    }

    /// What the host could do about it, for a front end that words its own hints.
    pub fn remedy(&self) -> Option<&Remedy> {
        self.0.remedy.as_ref()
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

    /// The error for a panic in an embedder's code.
    pub(crate) fn panicked(what: &str, payload: &(dyn Any + Send)) -> Self {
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

    pub(crate) fn maybe_hint(self, hint: Option<String>) -> Self {
        match hint {
            Some(hint) => self.with_hint(hint),
            None => self,
        }
    }

    pub(crate) fn with_remedy(mut self, mut remedy: Remedy) -> Self {
        // A script chooses these names.
        if let Remedy::Mint(name) | Remedy::AddTool(name) = &mut remedy {
            *name = clipped(std::mem::take(name));
            self.0.charge_more(name.len());
        }
        self.0.remedy = Some(remedy);
        self
    }

    pub(crate) fn payload<T: Any>(&self) -> Option<&T> {
        self.0.payload.as_ref()?.downcast_ref()
    }

    pub(crate) fn take_payload<T: Any + Send + Sync>(&mut self) -> Option<Arc<T>> {
        let payload = self.0.payload.take_if(|payload| payload.is::<T>())?;
        payload.downcast().ok()
    }

    pub(crate) fn with_payload<T: Any + Send + Sync>(mut self, payload: T) -> Self {
        if self.0.payload.is_none() {
            self.0.charge_more(size_of::<T>());
        }
        self.0.payload = Some(Arc::new(payload));
        self
    }

    /// Says in which world the outermost place so far lies, unless that has been said.
    pub(crate) fn within(mut self, label: impl FnOnce() -> String) -> Self {
        if let Some(outermost) = self.0.trace.last_mut() {
            outermost.within.get_or_insert_with(label);
        }
        self
    }

    /// Gives the world in which the outermost place so far lies a more telling `label`.
    pub(crate) fn relabelled(mut self, label: String) -> Self {
        if let Some(outermost) = self.0.trace.last_mut() {
            outermost.within = Some(label);
        }
        self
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

    /// Lets the code around the meter level `level` catch a limit on depth, which ends with that level.
    pub(crate) fn with_depth_contained(mut self, level: u32) -> Self {
        if self.code() == Code::LimitDepth {
            self.0.level = self.0.level.map(|own| own.max(level));
        }
        self
    }

    pub(crate) fn of_call(mut self, receipt: u64) -> Self {
        self.0.call = Some(receipt);
        self
    }

    /// The error once a script has caught it. If it is thrown on, that is the script's own doing.
    pub(crate) fn handled(mut self) -> Self {
        self.0.call = None;
        self
    }

    pub(crate) fn failed_call(&self) -> Option<u64> {
        self.0.call
    }

    pub(crate) fn limit_level(&self) -> Option<u32> {
        self.0.level
    }

    pub(crate) fn is_limit(&self) -> bool {
        self.0.level.is_some()
    }

    /// Whether code that runs at this meter level may catch the error.
    pub(crate) fn is_catchable_at(&self, level: u32) -> bool {
        self.0.level.is_none_or(|own| own > level)
    }

    /// Whether a fork that failed with this can be dropped, while work at this meter level goes on.
    /// The evaluation's limits are never the fork's own, but its depth is.
    pub(crate) fn is_droppable_at(&self, level: u32) -> bool {
        self.is_catchable_at(level) || self.code() == Code::LimitDepth
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: {}", self.code(), self.message())?;
        if let Some(at) = self.location() {
            write!(f, " (at {at:?})")?;
        }
        Ok(())
    }
}

impl fmt::Debug for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{self}")?;
        if let Some(hint) = self.hint() {
            write!(f, "; hint: {hint}")?;
        }
        Ok(())
    }
}

impl std::error::Error for Error {
    fn source(&self) -> Option<&(dyn std::error::Error + 'static)> {
        Some(self.0.cause.as_deref()?)
    }
}

impl From<std::io::Error> for Error {
    fn from(error: std::io::Error) -> Self {
        Self::new(Code::Io, error.to_string()).with_cause(error)
    }
}
