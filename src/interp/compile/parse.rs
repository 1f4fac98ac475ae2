//! Rhai's parser, under the limits.

use std::cell::RefCell;
use std::sync::Arc;

use rhai::{AST, Engine, LexError, OptimizationLevel, ParseError, ParseErrorType, Position, Token};

use super::captures::Captures;
use crate::error::{Code, Error, Location, Result, Source};
use crate::interp::fault::Fault;
use crate::limits::{Meter, Watchdog};

/// The longest script, in bytes.
pub const MAX_SOURCE: usize = 1 << 20;
/// How deeply expressions and blocks may nest, as Rhai counts.
const MAX_SYNTAX_DEPTH: usize = 512;
/// The stack that one level takes in the parser, in lowering or in dropping the tree, with room to
/// spare in a debug build.
const STACK_PER_LEVEL: usize = 48 << 10;
/// What the tree and the code are taken to need for a token. At worst they take four times that.
const BYTES_PER_TOKEN: usize = 72;
/// What is needed for a byte of source before its first token is read.
const BYTES_PER_SOURCE_BYTE: usize = 12;
/// Reading the clock costs as much as parsing a few tokens.
const CALLS_PER_CHECK: u32 = 64;
const TOO_MANY_CAPTURES: &str = "a closure mentions too many variables for how deeply it is nested";

thread_local! {
    /// The limits of the stock Rhai code that is running on this thread. The engine is shared
    /// and immutable, so its callbacks have no other way to find them.
    static WATCHED: RefCell<Option<StockLimits>> = const { RefCell::new(None) };
    /// The closures of the script that this thread is parsing.
    static CAPTURES: RefCell<Captures> = RefCell::default();
}

struct StockLimits {
    watchdog: Watchdog,
    calls: u32,
    /// What has been built so far, which no account sees.
    bytes: usize,
    passed: Option<Error>,
}

/// Notes a step of stock Rhai's that takes `bytes`, and tells whether a limit has been passed.
fn must_stop(bytes: usize) -> bool {
    WATCHED.with_borrow_mut(|watched| {
        let Some(watched) = watched else { return false };
        watched.calls = watched.calls.wrapping_add(1);
        watched.bytes += bytes;
        if watched.calls % CALLS_PER_CHECK == 0 && watched.passed.is_none() {
            watched.passed = watched.watchdog.require(watched.bytes).err();
        }
        watched.passed.is_some()
    })
}

/// Runs stock Rhai code, which gives up at the limits of `meter`.
pub fn watched<T>(meter: &Meter, what: &str, work: impl FnOnce() -> T) -> Result<T> {
    let outer = WATCHED.replace(Some(StockLimits {
        watchdog: meter.watchdog(),
        calls: 0,
        bytes: 0,
        passed: None,
    }));
    let result = Error::guard(what, || Ok(work()));
    let passed = WATCHED.replace(outer).and_then(|watched| watched.passed);
    CAPTURES.take();
    passed.map_or_else(|| meter.check_clock(), Err).and(result)
}

/// Sets what the lowering and the limits rely on, whatever the embedder chose.
pub fn configure(engine: &mut Engine) {
    engine.set_optimization_level(OptimizationLevel::None);
    engine.set_max_expr_depths(MAX_SYNTAX_DEPTH, MAX_SYNTAX_DEPTH);
    engine
        .set_max_string_size(0)
        .set_max_array_size(0)
        .set_max_map_size(0)
        .set_max_operations(0);
    engine
        .set_strict_variables(false)
        .set_max_strings_interned(0);
    engine.on_progress(|_| must_stop(0).then(Default::default));
    #[expect(deprecated, reason = "Rhai marks its volatile API so")]
    engine.on_parse_token(|token, _, _| {
        let refusal = |why: &str| Token::LexError(Box::new(LexError::Runtime(why.into())));
        if must_stop(BYTES_PER_TOKEN) {
            refusal("stopped")
        } else if CAPTURES.with_borrow_mut(|captures| captures.allow(&token)) {
            token
        } else {
            refusal(TOO_MANY_CAPTURES)
        }
    });
}

/// The script as it is parsed and shown: without a byte-order mark, and with a blank line for `#!`.
pub fn source(name: &str, text: &str) -> Result<Arc<Source>> {
    if text.len() > MAX_SOURCE {
        let message = format!(
            "{name} has {} bytes, and a script may have {MAX_SOURCE}",
            text.len()
        );
        return Err(Error::new(Code::LimitSize, message)
            .with_hint("pass data as an input or a file instead of writing it into the script"));
    }
    Ok(Source::new(name, &cleaned(text)))
}

pub fn is_source_of(text: &str, source: &Source) -> bool {
    text == source.text() || cleaned(text) == source.text()
}

fn cleaned(text: &str) -> String {
    let text = text.strip_prefix('\u{feff}').unwrap_or(text);
    let start = if text.starts_with("#!") {
        text.find('\n').unwrap_or(text.len())
    } else {
        0
    };
    // A line ending inside a multi-line string must not depend on the editor that saved it.
    text[start..].replace("\r\n", "\n")
}

/// Parses `source` and hands the tree to `read`, on a stack that is deep enough for both.
pub fn with_tree<T>(
    engine: &Engine,
    source: &Arc<Source>,
    meter: &mut Meter,
    read: impl FnOnce(&AST, &mut Meter) -> Result<T>,
) -> Result<T> {
    let text = source.text();
    meter.require(text.len() * BYTES_PER_SOURCE_BYTE)?;
    meter.burn(text.len())?;
    // Each level but the first few takes a token.
    let stack = (text.len() + 8).min(MAX_SYNTAX_DEPTH) * STACK_PER_LEVEL;
    stacker::maybe_grow(stack, stack, || {
        match watched(meter, "the parser", || engine.compile(text)) {
            Ok(Ok(tree)) => read(&tree, meter),
            Ok(Err(error)) => Err(syntax_error(&error, source)),
            Err(error) if error.code() == Code::Runtime => {
                Err(Error::new(Code::Syntax, error.message()))
            }
            Err(error) => Err(error),
        }
    })
}

/// The place in `source` that Rhai's `position` stands for. No position means the end.
pub fn locate(source: &Arc<Source>, position: Position) -> Location {
    let last = source.text().lines().enumerate().last();
    let (end_line, end_column) =
        last.map_or((1, 1), |(at, line)| (at + 1, line.chars().count() + 1));
    let (line, column) = match position.line() {
        Some(line) if line <= end_line => (line, position.position().unwrap_or(1)),
        _ => (end_line, end_column),
    };
    Location {
        source: source.clone(),
        line,
        column,
        function: String::new(),
        within: None,
    }
}

fn syntax_error(error: &ParseError, source: &Arc<Source>) -> Error {
    let mut location = locate(source, error.position());
    // Rhai often gives the end of the word before the mistake.
    let line = source
        .text()
        .lines()
        .nth(location.line - 1)
        .unwrap_or_default();
    let word = line
        .chars()
        .skip(location.column.saturating_sub(1))
        .position(|c| c != ' ' && c != '\t');
    location.column += word.unwrap_or(0);
    match error.err_type() {
        cause if cause.to_string().contains(TOO_MANY_CAPTURES) => {
            Error::new(Code::LimitSize, TOO_MANY_CAPTURES)
                .with_hint("keep the values in an array or a map, and capture that")
        }
        ParseErrorType::ExprTooDeep => {
            Error::new(Code::LimitDepth, "the script's text is nested too deeply").with_hint(
                "name the inner parts with `let`, or use `switch` for a long chain of `else if`",
            )
        }
        cause => Fault::Syntax(cause.clone()).into(),
    }
    .at(location)
}
