//! Checks the calls of the host's tools against what the host knows of them.

use rhai::{Expr, FnCallExpr, Position};

use super::{Linter, MAX_FINDINGS, Surroundings};
use crate::error::Result;

/// The fuel that checking one call costs.
const CALL_STEPS: usize = 200;

/// What the host knows of functions that the language does not.
pub trait ToolSignatures {
    /// Whether the host decides what the name `namespace::function` means.
    fn is_mounted(&self, name: &str) -> bool;

    /// Fails if a call with `count` arguments would. `keys` are those of its map, if they are known.
    fn check_call(&self, name: &str, count: usize, keys: Option<&[&str]>) -> Result<()>;
}

/// A call of `namespace::function`.
pub(super) struct QualifiedCall<'t> {
    pub call: &'t FnCallExpr,
    pub at: Position,
    pub surroundings: Surroundings,
}

impl Linter<'_> {
    pub(super) fn check_tool_calls(&mut self) -> Result<()> {
        for qualified in std::mem::take(&mut self.qualified_calls) {
            self.meter.burn(CALL_STEPS)?;
            let call = qualified.call;
            let name = format!("{}::{}", call.namespace, call.name);
            let may_be_stubbed = self.context.stubs.contains(&&*name) || self.is_mentioned(&name);
            if may_be_stubbed || self.is_module(call.namespace.root()) {
                continue;
            }
            let keys = literal_keys(&call.args);
            let keys = keys
                .as_ref()
                .map(|keys| Vec::from_iter(keys.iter().map(String::as_str)));
            let tools = self.context.tools;
            if let Err(error) = tools.check_call(&name, call.args.len(), keys.as_deref()) {
                self.report(error, qualified.at, qualified.surroundings, false);
            }
            if self.errors.len() >= MAX_FINDINGS {
                break;
            }
        }
        Ok(())
    }
}

/// The keys of the only argument, if that is a map that is written out, or is left out.
fn literal_keys(args: &[Expr]) -> Option<Vec<String>> {
    let keys = |map: &rhai::Map| map.keys().map(ToString::to_string).collect();
    match args {
        [] => Some(Vec::new()),
        [Expr::Map(map, _)] => Some(keys(&map.1)),
        [Expr::DynamicConstant(constant, _)] => Some(keys(&*constant.as_map_ref().ok()?)),
        _ => None,
    }
}
