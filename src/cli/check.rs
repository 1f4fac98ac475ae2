//! The `check` command, and the warnings that come with an evaluation.

use std::sync::mpsc;
use std::time::Duration;

use crate::{CancelToken, Data, Outcome, Script, Warning, World};

use crate::cli::hints;
use crate::cli::report::{CommandReport, error_json};

/// How long the check before an evaluation may take, since the time limit does not cover it.
const PATIENCE: Duration = Duration::from_millis(250);
/// A script of fewer bytes is always checked to its end, since that cannot take long.
const SHORT: usize = 4 << 10;

/// The report of `check`. It fails with the first error, and lists them all.
pub fn check(world: &World, script: &Script) -> CommandReport {
    let check = world.check(script);
    let warnings = check.warnings.iter().map(|warning| warning.render(true));
    let report = match check.errors.split_first() {
        None if check.warnings.is_empty() => CommandReport {
            text: Some("no mistakes found".into()),
            ..Ok(Data::UNIT).into()
        },
        None => Ok(Data::UNIT).into(),
        Some((first, _)) => Err(first.clone()).into(),
    };
    let later_errors = check
        .errors
        .iter()
        .skip(1)
        .map(|error| hints::reworded(error).render(true));
    let errors = check
        .errors
        .iter()
        .map(|error| Data::from_serde(error_json(error)).unwrap_or_default());
    CommandReport {
        warnings: check.warnings.iter().map(Warning::to_string).collect(),
        diagnostics: later_errors.chain(warnings).collect(),
        ..report.with("errors", Data::from_iter(errors))
    }
}

/// The report of `check --lowered`: that of `check`, with the instructions if the script parses.
pub fn lowered(world: &World, script: &Script) -> CommandReport {
    let report = check(world, script);
    let Ok(listing) = world.host().disassemble(script) else {
        return report;
    };
    CommandReport {
        text: Some(listing.trim_end().into()),
        ..report.with("lowered", Data::from(listing.as_str()))
    }
}

/// Evaluates `script` by way of `evaluate`, and adds the warnings that `check` has for it in `world`.
pub fn with_warnings(
    world: &World,
    script: Script,
    evaluate: impl FnOnce(Script) -> Outcome,
) -> CommandReport {
    let warnings = quick_warnings(world, &script);
    let mut report = CommandReport::from(evaluate(script));
    report
        .warnings
        .splice(..0, warnings.iter().map(Warning::to_string));
    report
}

fn quick_warnings(world: &World, script: &Script) -> Vec<Warning> {
    if script.text().len() < SHORT {
        return world.warnings(script);
    }
    let cancel = CancelToken::new();
    let (_checking, ended) = mpsc::channel::<()>();
    let script = script.clone().cancelled_by(&cancel);
    std::thread::spawn(move || {
        let _ = ended.recv_timeout(PATIENCE);
        cancel.cancel();
    });
    world.warnings(script)
}
