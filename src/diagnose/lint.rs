//! Finds mistakes in a script without running it.
//!
//! An error is something that fails whenever it is reached. A warning is legal Rhai that seldom
//! does what its writer meant.

mod habits;
mod parameters;
mod resolve;
mod traps;
mod variables;
mod walk;

use std::sync::Arc;

use foldhash::{HashMap, HashSet};
use rhai::{AST, Position, ScriptFuncDef};

use super::advice::{self, RequireNamespace};
use crate::error::{Error, Location, Result, Source};
use crate::interp::compile::parse;
use crate::interp::machine::library::Interpreter;
use crate::interp::stdlib::language::Language;
use crate::limits::Meter;
use crate::value::Text;
use parameters::QualifiedCall;
pub use parameters::ToolSignatures;
use variables::Variables;

/// More findings of one kind than this help nobody.
const MAX_FINDINGS: usize = 50;

/// The world in which a script would run.
pub struct LintContext<'a> {
    pub language: &'a Language,
    pub interpreter: &'a Interpreter,
    pub tools: &'a dyn ToolSignatures,
    /// The script's inputs, and whether each is a constant.
    pub inputs: Vec<(&'a str, bool)>,
    /// The capabilities that stubs answer.
    pub stubs: Vec<&'a str>,
    /// Fails if the world is denied this namespace.
    pub require_capability: RequireNamespace<'a>,
}

/// Something that a script is allowed to do, and that is probably a mistake.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Warning {
    /// A stable name for the kind of mistake, such as `integer_division`.
    pub kind: &'static str,
    /// What the script does.
    pub message: String,
    /// What to write instead.
    pub hint: String,
    /// Where it is.
    pub location: Location,
}

/// What is wrong with a script. Each list is in the order of the source, and has 50 entries at most.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
#[must_use]
pub struct Check {
    /// What would fail if it were reached.
    pub errors: Vec<Error>,
    /// What would run, but probably not as it was meant to.
    pub warnings: Vec<Warning>,
}

/// A name that only the whole script can explain, since a `fn` may be used before it is defined.
#[derive(Clone, PartialEq, Eq, Hash)]
enum Name {
    Variable(String),
    /// `count` includes the receiver of a method.
    Call {
        name: String,
        count: usize,
        method: bool,
    },
}

impl Name {
    fn word(&self) -> &str {
        let (Self::Variable(word) | Self::Call { name: word, .. }) = self;
        word
    }
}

/// Where a name is used.
#[derive(Clone, Copy, Default, PartialEq, Eq, Hash)]
struct Surroundings {
    in_fn: bool,
    in_closure: bool,
    in_try: bool,
}

/// A warning that is dropped if the script turns out to explain it.
struct Suspicion<'t> {
    warning: Warning,
    /// It holds only if this function is the standard one.
    function: Option<&'t str>,
    /// It holds only if the script or the world has a variable of this name.
    variable: Option<String>,
    /// It holds only if the script never writes this key.
    key: Option<&'t str>,
}

/// A closure that runs on copies of the variables that it captures.
struct ForkedClosure<'t> {
    /// The function that runs it.
    forker: &'static str,
    /// The captures that no earlier closure has, and could read within the fork.
    own_captures: Vec<&'t str>,
}

struct Linter<'t> {
    context: &'t LintContext<'t>,
    source: &'t Arc<Source>,
    meter: &'t mut Meter,
    lines: Vec<&'t str>,
    /// The functions and the closures, by name.
    definitions: HashMap<&'t str, Vec<&'t ScriptFuncDef>>,
    variables: Variables<'t>,
    surroundings: Surroundings,
    /// The next closure, if it will run in a fork.
    forked: Option<ForkedClosure<'t>>,
    /// The first use of each.
    uses: HashMap<(Name, Surroundings), Position>,
    qualified_calls: Vec<QualifiedCall<'t>>,
    /// Every name that is given to a variable, anywhere.
    declared: HashSet<&'t str>,
    /// The top-level variables, and whether each is a constant.
    top_level: HashMap<&'t str, bool>,
    modules: HashSet<&'t str>,
    /// Strings and keys, any of which may name a stub, or a closure in a map.
    mentioned: HashSet<Text>,
    /// Whether a map may get a key that is not written out.
    computes_keys: bool,
    has_closures: bool,
    suspicions: Vec<Suspicion<'t>>,
    errors: Vec<Error>,
}

/// Checks a script. A syntax error or a limit is the only error if there is one.
pub fn check(context: &LintContext, name: &str, text: &str, meter: &mut Meter) -> Check {
    let checked = parse::source(name, text).and_then(|source| {
        parse::with_tree(
            context.language.natives.engine(),
            &source,
            meter,
            |tree, meter| Linter::new(context, &source, tree, meter).check(tree),
        )
    });
    checked.unwrap_or_else(|error| Check {
        errors: vec![advice::explain(error, context.language)],
        warnings: Vec::new(),
    })
}

impl<'t> Linter<'t> {
    fn new(
        context: &'t LintContext<'t>,
        source: &'t Arc<Source>,
        tree: &'t AST,
        meter: &'t mut Meter,
    ) -> Self {
        let mut definitions = HashMap::<&str, Vec<_>>::default();
        for def in tree.iter_fn_def() {
            definitions
                .entry(def.name.as_str())
                .or_default()
                .push(&**def);
        }
        Self {
            context,
            source,
            meter,
            lines: source.text().lines().take(u16::MAX.into()).collect(),
            has_closures: definitions.keys().any(|name| name.starts_with("anon$")),
            definitions,
            variables: Variables::default(),
            surroundings: Surroundings::default(),
            forked: None,
            uses: HashMap::default(),
            qualified_calls: Vec::new(),
            declared: HashSet::default(),
            top_level: context.inputs.iter().copied().collect(),
            modules: HashSet::default(),
            mentioned: HashSet::default(),
            computes_keys: false,
            suspicions: Vec::new(),
            errors: Vec::new(),
        }
    }

    fn check(mut self, tree: &'t AST) -> Result<Check> {
        self.code_fence();
        self.script(tree)?;
        self.idle_main();
        self.resolve()?;
        self.check_tool_calls()?;
        let suspicions = std::mem::take(&mut self.suspicions).into_iter();
        let stands = |suspicion: &Suspicion| {
            suspicion.function.is_none_or(|name| self.is_standard(name))
                && suspicion.key.is_none_or(|key| !self.is_mentioned(key))
                && suspicion
                    .variable
                    .as_deref()
                    .is_none_or(|name| self.declared.contains(name) || self.is_given(name))
        };
        let mut warnings =
            Vec::from_iter(suspicions.filter(stands).map(|suspicion| suspicion.warning));
        warnings.sort_by_key(|warning| (warning.location.line, warning.location.column));
        warnings.truncate(MAX_FINDINGS);
        self.errors
            .sort_by_key(|error| error.location().map(|at| (at.line, at.column)));
        self.errors.truncate(MAX_FINDINGS);
        Ok(Check {
            errors: self.errors,
            warnings,
        })
    }

    fn locate(&self, position: Position) -> Location {
        let line = position.line().unwrap_or(1);
        let column = position.position().unwrap_or(1);
        Location {
            source: self.source.clone(),
            line,
            column,
            function: String::new(),
            within: None,
        }
    }

    /// Notes a warning, which the caller may then make conditional.
    fn warn(
        &mut self,
        kind: &'static str,
        at: Position,
        message: String,
        hint: String,
    ) -> &mut Suspicion<'t> {
        let warning = Warning {
            kind,
            message,
            hint,
            location: self.locate(at),
        };
        self.suspicions.truncate(20 * MAX_FINDINGS);
        self.suspicions.push_mut(Suspicion {
            warning,
            function: None,
            variable: None,
            key: None,
        })
    }

    fn note(&mut self, name: Name, at: Position) {
        self.uses.entry((name, self.surroundings)).or_insert(at);
    }
}
