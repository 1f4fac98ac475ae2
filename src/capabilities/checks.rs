//! Finding a proposal's check that could never pass. None can be taken back, so it would block its merge for good.

use crate::diagnose::{self, LintContext, ToolSignatures};
use crate::error::{Code, Error, Result};
use crate::interp::machine::library::Interpreter;
use crate::limits::Meter;
use crate::runtime::Runtime;
use crate::value::Text;

/// The namespaces that are live on every host that has them.
const ALWAYS_LIVE: [&str; 2] = ["tool", "llm"];

/// A check can call no mounted namespace, so none is loaded.
struct NoTools;

impl ToolSignatures for NoTools {
    fn is_mounted(&self, _: &str) -> bool {
        false
    }

    fn check_call(&self, _: &str, _: usize, _: Option<&[&str]>) -> Result<()> {
        Ok(())
    }
}

/// Fails if `check` does not parse, uses a name that an empty interpreter lacks, or makes a live call.
pub fn require_passable(runtime: &Runtime, check: &str, meter: &mut Meter) -> Result<()> {
    let require_capability = |namespace: &Text| {
        // A fork of the check's own may answer the call.
        if check.contains("stubs") {
            return Ok(());
        }
        refuse_live(runtime, namespace)
    };
    let context = LintContext {
        language: &runtime.language,
        interpreter: &Interpreter::default(),
        tools: &NoTools,
        inputs: Vec::new(),
        stubs: Vec::new(),
        require_capability: &require_capability,
    };
    let found = diagnose::check(&context, "<check>", check, meter);
    match found.errors.into_iter().next() {
        Some(error) if error.code() == Code::Runtime => {
            Err(error.with_remark("in a check, which starts in an empty interpreter"))
        }
        Some(error) => Err(error),
        None => Ok(()),
    }
}

fn refuse_live(runtime: &Runtime, namespace: &Text) -> Result<()> {
    let mut members = runtime
        .each_function()
        .filter(|function| function.namespace.as_ref() == Some(namespace))
        .peekable();
    let is_live = members.peek().is_some() && members.all(|function| function.callee().is_live());
    if !is_live && !ALWAYS_LIVE.contains(&namespace.as_str()) {
        return Ok(());
    }
    let message = format!("a check has no effects, so it cannot call `{namespace}::`");
    Err(Error::new(Code::EffectDenied, message)
        .with_hint("make the call in the fork before you propose it"))
}
