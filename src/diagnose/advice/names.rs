//! What an unknown name was meant to be. A running script and `check` get the same answers.

use super::{MAX_CANDIDATES, UNIT, foreign};
use crate::error::{Error, Remedy, Result, did_you_mean};
use crate::interp::fault::arguments;
use crate::interp::machine::library::Library;
use crate::interp::stdlib::language::Language;
use crate::interp::{Origin, prototypes};
use crate::value::Text;

/// A call, as it is written.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct WrittenCall<'a> {
    /// With its namespace, if it has one.
    pub name: &'a str,
    /// How many arguments it has, a receiver included.
    pub count: usize,
    pub method: bool,
}

/// Fails if the script is denied a namespace, whose names no advice may then reveal.
pub type RequireNamespace<'a> = &'a dyn Fn(&Text) -> Result<()>;

/// The names that a script has given, beside those of the language.
pub struct KnownNames<'a> {
    language: &'a Language,
    require_namespace: RequireNamespace<'a>,
    pub variables: Vec<&'a str>,
    /// Each with its parameters. One of a module has the module's alias before it.
    pub functions: Vec<(String, Vec<&'a str>)>,
    /// `global::` constants and what modules export, written in full.
    pub constants: Vec<String>,
    pub modules: Vec<&'a str>,
    /// Whether the script is text that another script has given to a child.
    pub is_in_child: bool,
}

/// Whether the language has a function `name` of `count` arguments, a receiver included.
pub fn takes(language: &Language, name: &str, count: usize) -> bool {
    let name = Text::from(name);
    let is_ours = language.link(&name).overloads.is_some_and(|overloads| {
        let mut host = overloads.host.iter();
        let mut prototypes = overloads.prototypes.iter();
        host.any(|(_, function)| function.arity.contains(&count))
            || prototypes.any(|prototype| prototype.takes(&name, count))
            || overloads
                .embedder
                .iter()
                .any(|params| params.len() == count)
    });
    is_ours
        || language
            .natives
            .arities()
            .get(&name)
            .is_some_and(|counts| counts >> count.min(31) & 1 == 1)
}

/// How a function that we add to Rhai is called.
fn usage(name: &str) -> Option<String> {
    let added = prototypes()
        .filter(|prototype| prototype.origin == Origin::Added && prototype.is_callable());
    let signatures = added.flat_map(|prototype| prototype.signatures_of(name));
    let signatures = Vec::from_iter(signatures).join("` or `");
    (!signatures.is_empty()).then(|| format!("it is called as `{signatures}`"))
}

impl<'a> KnownNames<'a> {
    /// What code in `unit` sees of `library`, with the contents of the module that `wanted` names.
    pub fn of(
        language: &'a Language,
        require_namespace: RequireNamespace<'a>,
        library: &'a Library,
        unit: u32,
        wanted: &str,
    ) -> Self {
        let namespace = library.namespace(unit);
        let alias = wanted.split_once("::").map(|(alias, _)| alias);
        let module = alias.and_then(|alias| library.module(namespace.import(&alias.into())?));
        let prefix = alias.map(|alias| format!("{alias}::")).unwrap_or_default();
        let codes = match module {
            Some(module) => Vec::from_iter(
                module
                    .functions
                    .values()
                    .map(|id| library.code(*id))
                    .filter(|code| !code.private)
                    .take(MAX_CANDIDATES),
            ),
            None => library
                .functions(unit)
                .filter(|_| alias.is_none())
                .take(MAX_CANDIDATES)
                .collect(),
        };
        let constants = match alias {
            Some("global") => Some(&namespace.constants),
            _ => module.and_then(|module| module.exports.as_ref()),
        };
        let constants = constants
            .into_iter()
            .flat_map(|table| table.iter())
            .take(MAX_CANDIDATES);
        Self {
            language,
            require_namespace,
            variables: Vec::new(),
            is_in_child: false,
            functions: (codes.into_iter())
                .map(|code| {
                    (
                        format!("{prefix}{}", code.name),
                        code.params.iter().map(Text::as_str).collect(),
                    )
                })
                .collect(),
            constants: constants
                .map(|(name, _)| format!("{prefix}{name}"))
                .collect(),
            modules: namespace
                .imports
                .iter()
                .map(|(alias, _)| alias.as_str())
                .take(MAX_CANDIDATES)
                .collect(),
        }
    }

    fn is_denied(&self, name: &str) -> bool {
        name.split_once("::")
            .is_some_and(|(namespace, _)| (self.require_namespace)(&namespace.into()).is_err())
    }

    /// The functions that the script can call without defining them.
    fn provided(&self) -> impl Iterator<Item = Text> {
        let names = self.language.function_names();
        names.filter(|name| !self.is_denied(name))
    }

    /// Adds the fix for a call that no function takes. `types` is empty if they are not known.
    pub fn explain_call(&self, error: Error, call: WrittenCall, types: &[&str]) -> Error {
        if let Some(hint) = self.for_call(call, types) {
            return error.with_hint(hint);
        }
        match call.name.rsplit_once("::") {
            Some(("tool", tool)) => {
                let hint = format!(
                    "no tool has this name; a fork can answer it with `stubs: #{{\"tool::{tool}\": |x| ...}}`"
                );
                error
                    .with_hint(hint)
                    .with_remedy(Remedy::AddTool(tool.into()))
            }
            Some(("llm", _)) => error
                .with_hint(
                    "this host has no model: stub `llm::ask` in a fork, or give the host one",
                )
                .with_remedy(Remedy::AddModel),
            _ => error,
        }
    }

    /// The fix that lies within the script, if there is one.
    fn for_call(&self, call: WrittenCall, types: &[&str]) -> Option<String> {
        let WrittenCall {
            name,
            count,
            method,
        } = call;
        let defined = self
            .functions
            .iter()
            .filter(|(defined, _)| defined == name)
            .map(|(_, params)| params);
        if let Some(params) = defined.min_by_key(|params| (params.len().abs_diff(count), *params)) {
            let signature = format!("`{name}({})`", params.join(", "));
            return Some(match params.len() {
                takes if method && takes == count => {
                    format!("a method gets `this`, not a first argument: call {signature}")
                }
                _ => format!("it is defined as {signature}"),
            });
        }
        let declared = self
            .language
            .link(&name.into())
            .overloads
            .filter(|_| !self.is_denied(name))
            .and_then(|overloads| {
                let fits = |receiver: &str| types.first().is_none_or(|first| *first == receiver);
                let mut host = overloads.host.iter().map(|(_, function)| function);
                // With no types known, a call that has the right arguments was refused for its receiver.
                if types.is_empty()
                    && host
                        .clone()
                        .any(|it| it.receiver.is_some() && it.arity.contains(&count))
                {
                    return None;
                }
                host.find(|function| function.receiver.as_deref().is_none_or(fits))
                    .map(|function| function.signature.clone())
            });
        if let Some(signature) = declared {
            return Some(format!("it is called as `{signature}`"));
        }
        if let Some((namespace, last)) = name.rsplit_once("::") {
            return usage(name).or_else(|| self.for_qualified(name, namespace, last));
        }
        let counts = Vec::from_iter(
            (usize::from(method)..=4).filter(|&count| takes(self.language, name, count)),
        );
        let standard = || self.for_unqualified(call, types, &counts);
        if method || !self.variables.contains(&name) {
            return standard();
        }
        let closure =
            format!("`{name}` is a variable, and a closure in one is called as `{name}.call(...)`");
        Some(match (!counts.is_empty()).then(standard).flatten() {
            Some(fix) => format!("{closure}; if the standard function is meant, {fix}"),
            None => closure,
        })
    }

    /// `counts` are the numbers of arguments that the language's functions of this name take.
    fn for_unqualified(
        &self,
        call: WrittenCall,
        types: &[&str],
        counts: &[usize],
    ) -> Option<String> {
        let WrittenCall {
            name,
            count,
            method,
        } = call;
        if types.first() == Some(&"()") && method {
            return Some(UNIT.into());
        }
        if let Some(fix) = foreign::function(call, types.first().copied()) {
            return Some(fix.into());
        }
        match counts.iter().min_by_key(|takes| takes.abs_diff(count)) {
            Some(&takes) if takes != count => Some(format!(
                "it takes {}",
                arguments(takes - usize::from(method))
            )),
            Some(_) => foreign::types(types)
                .map(Into::into)
                .or_else(|| usage(name)),
            None => {
                let provided = Vec::from_iter(self.provided());
                let in_namespace = provided.iter().filter(|known| {
                    known
                        .rsplit_once("::")
                        .is_some_and(|(_, last)| last == name)
                });
                let defined = self.functions.iter().map(|(name, _)| name.as_str());
                (in_namespace
                    .min()
                    .filter(|_| !method)
                    .map(|known| format!("did you mean `{known}`?")))
                .or_else(|| did_you_mean(name, defined.chain(provided.iter().map(Text::as_str))))
            }
        }
    }

    fn for_qualified(&self, name: &str, namespace: &str, last: &str) -> Option<String> {
        if let Some(fix) = foreign::qualified(name) {
            return Some(fix.into());
        }
        let provided = self
            .provided()
            .filter(|known| known.contains("::"))
            .map(|known| known.to_string());
        let mut known =
            Vec::from_iter(provided.chain(self.functions.iter().map(|(name, _)| name.clone())));
        known.sort();
        known.dedup();
        let parts = || known.iter().filter_map(|known| known.rsplit_once("::"));
        let siblings = Vec::from_iter(
            parts()
                .filter(|(home, _)| *home == namespace)
                .map(|(_, last)| last),
        );
        let synonym = foreign::synonyms(last).find(|synonym| siblings.contains(synonym));
        let extended = || {
            siblings
                .iter()
                .copied()
                .find(|sibling| sibling.starts_with(&format!("{last}_")))
        };
        if let Some(meant) = synonym
            .or_else(|| crate::error::nearest(last, siblings.iter().copied()))
            .or_else(extended)
        {
            let meant = format!("{namespace}::{meant}");
            return Some(match usage(&meant) {
                Some(usage) => format!("did you mean `{meant}`? {usage}"),
                None => format!("did you mean `{meant}`?"),
            });
        }
        if namespace == "tool" || (namespace == "llm" && siblings.is_empty()) {
            return None;
        }
        if !siblings.is_empty() {
            return Some(format!(
                "`{namespace}::` has `{}`",
                siblings[..siblings.len().min(30)].join("`, `")
            ));
        }
        if let Some(fix) = foreign::variable(namespace.split("::").next().unwrap_or_default()) {
            return Some(fix.into());
        }
        let homes = parts()
            .map(|(home, _)| home)
            .chain(self.modules.iter().copied())
            .chain(["tool"]);
        Some(match crate::error::nearest(namespace, homes) {
            Some(meant) => format!("did you mean `{meant}::{last}`?"),
            None if self.variables.contains(&namespace) => {
                format!("a method takes a dot: `{namespace}.{last}(...)`")
            }
            None => format!(
                "`help()` lists the capabilities, and a module needs `import \"{namespace}\" as {namespace};`"
            ),
        })
    }

    /// The fix for an unknown variable. `outer` is set if a `fn` has one of this name outside it,
    /// and tells whether that is a constant.
    pub fn for_missing_variable(&self, name: &str, outer: Option<bool>) -> String {
        match outer {
            Some(true) => format!("a `fn` reaches an outer constant as `global::{name}`"),
            Some(false) => format!(
                "a `fn` cannot see outer variables: pass `{name}` as an argument, or declare it `const` and write `global::{name}`"
            ),
            None => self.for_variable(name),
        }
    }

    fn for_variable(&self, name: &str) -> String {
        if let Some((namespace, last)) = name.rsplit_once("::") {
            let is_function = self.provided().any(|known| known.as_str() == name)
                || self.functions.iter().any(|(defined, _)| defined == name);
            return match did_you_mean(name, &self.constants) {
                _ if is_function => format!("it is a function: call it, as in `{name}(...)`"),
                Some(meant) => meant,
                None if namespace == "global" => {
                    format!(
                        "`global::` reaches only constants: write `const {last} = ...;` at the top level"
                    )
                }
                None => foreign::variable(last)
                    .or(foreign::variable(
                        namespace.split("::").next().unwrap_or_default(),
                    ))
                    .map_or_else(
                        || format!("a module shares a value with `export const {last} = ...;`"),
                        Into::into,
                    ),
            };
        }
        if self.variables.contains(&name) {
            return format!(
                "`{name}` lasts only from its `let` to the end of that block: declare it earlier, outside the block"
            );
        }
        let prefix = format!("{name}::");
        if self.provided().any(|known| known.starts_with(&prefix))
            || matches!(name, "tool" | "global")
            || self.modules.contains(&name)
        {
            let fix = format!("`{name}` is a namespace: write `{prefix}` in place of `{name}.`");
            return match foreign::variable(name) {
                Some(more) => format!("{fix}; {more}"),
                None => fix,
            };
        }
        (foreign::variable(name).map(Into::into))
            .or_else(|| did_you_mean(name, self.variables.iter()))
            .unwrap_or_else(|| match name {
                _ if self.is_in_child => {
                    format!("pass it to the child: `w.run(source, #{{{name}: {name}}})`")
                }
                _ if takes(self.language, name, 1) => {
                    format!("declare it first: `let {name} = ...;`, or pass the function as `|x| {name}(x)`")
                }
                _ => format!("declare it first: `let {name} = ...;`"),
            })
    }
}
