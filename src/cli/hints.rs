//! Hints that name this command's flags and subcommands, which the library does not know.

use crate::{Error, Remedy};

/// `error` with its remedy in the command's words.
pub fn reworded(error: &Error) -> Error {
    match error.remedy().and_then(|remedy| hint(remedy, error.hint())) {
        Some(hint) => error.clone().with_hint(hint),
        None => error.clone(),
    }
}

fn hint(remedy: &Remedy, general: Option<&str>) -> Option<String> {
    Some(match (remedy, general) {
        (Remedy::RaiseFuel, Some(hint)) => format!("{hint} (--max-fuel)"),
        (Remedy::RaiseTime, Some(hint)) => format!("{hint} (--timeout)"),
        (Remedy::RaiseMemory, Some(hint)) => format!("{hint} (--max-memory)"),
        (Remedy::Mint(resource), Some(hint)) => format!("{hint} (--budget {resource}=N)"),
        (Remedy::AddTool(name), Some(hint)) => format!("{hint}; `--tool {name}=COMMAND` adds it"),
        (Remedy::AddModel, Some(hint)) => format!("{hint} (--model and --model-url)"),
        (Remedy::SetDataOption(Some(name)), Some(hint)) => {
            format!("{hint} (--data-option {name}.OPTION=VALUE)")
        }
        (Remedy::ListHistory, _) => "`history` lists the commits that are kept".into(),
        (Remedy::OpenReadOnly, Some(hint)) => format!("{hint} (--read-only)"),
        (Remedy::PickRevertSide, _) => {
            "`--on-conflict keep` leaves what has changed since, and `revert` goes back".into()
        }
        (Remedy::ListWorlds, Some(hint)) => format!("{hint} (`worlds` and `runs` list them)"),
        (Remedy::ListWorlds, None) => "`worlds` and `runs` list them".into(),
        (Remedy::AcceptStale, _) => {
            "do the work again in a new fork; `diff` shows the stale reads, and \
             `--accept-stale` goes on in spite of them"
                .into()
        }
        (Remedy::PickSide, _) => {
            "`diff` shows the conflicts; `--on-conflict parent` or `child` picks a side".into()
        }
        (Remedy::KeepRun, _) => {
            "a Run proposes its changes with `--settle review`; `eval` runs in `main` itself".into()
        }
        (Remedy::ResumeRun(name), _) => {
            format!("`resume {name}` continues it, and `discard {name}` drops it")
        }
        (Remedy::ListRuns, _) => {
            "`runs` shows the pending calls, and `--call KEY` picks one".into()
        }
        (Remedy::ApproveCall(name), _) => {
            format!(
                "`runs` shows it in full; `resume {name} --approve` makes it, and `--deny` does not"
            )
        }
        (Remedy::AnswerCall(name), _) => format!("`resume {name} --answer JSON` answers it"),
        (Remedy::RetryCall(name), _) => format!(
            "`resume {name} --retry` makes it again under the same key, which `runs` shows, and \
             `--answer JSON` says what it gave"
        ),
        (Remedy::ApproveSending, _) => {
            "`outbox` shows it, and `outbox --send --approve` sends it".into()
        }
        (Remedy::RetrySending(key), _) => format!(
            "`outbox --send --retry` makes it again under the same key, and `outbox --drop {key}` does not"
        ),
        (Remedy::ReleaseRun(name), _) => format!("`release {name}` merges it"),
        _ => return None,
    })
}
