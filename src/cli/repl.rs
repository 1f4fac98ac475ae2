//! The REPL: reading entries from a terminal or a pipe, and showing what they give.

mod editor;
mod entries;
mod lexer;
mod shell;
mod values;

use std::io::{ErrorKind, IsTerminal, Write};
use std::process::ExitCode;

use manyworlds::{CancelToken, Code, Data, Error, Result};

use crate::arguments::Common;
use crate::report::Report;
use crate::signals::{self, CtrlC};
use crate::views;
use editor::Editor;
use entries::Piped;
use shell::Shell;

/// Performs an entry, which a signal can stop.
fn perform(shell: &mut Shell, entry: &str) -> Report {
    let stop = CancelToken::new();
    signals::set_script(Some(stop.clone()));
    let report = shell.perform(entry, &stop);
    signals::set_script(None);
    report
}

pub fn run(common: &Common, seed: u64) -> ExitCode {
    let ended = common
        .open(common.builder_for_terminal(seed))
        .and_then(|world| {
            common.fund(&world)?;
            let shell = Shell::new(common, world)?;
            if std::io::stdin().is_terminal() && !common.json {
                at_terminal(shell, common, seed)
            } else {
                from_pipe(shell, common, seed)
            }
        });
    ended.unwrap_or_else(|error| Report::from(Err(error)).deliver(common.json, seed))
}

fn at_terminal(mut shell: Shell, common: &Common, seed: u64) -> Result<ExitCode> {
    let mut editor = Editor::new(
        shell.world(),
        common.home.as_ref().map(|home| home.join("history")),
    )?;
    signals::listen(CtrlC::StopsTheScript);
    let saving = match &common.home {
        Some(home) => format!("Worlds are saved in {}.", home.display()),
        None => "Without --home DIR, nothing is saved.".into(),
    };
    let version = env!("CARGO_PKG_VERSION");
    let banner = format!("manyworlds {version}, seed {seed}. {saving} :help lists the commands.");
    writeln!(anstream::stdout(), "{}", views::dim(&banner))?;
    while !signals::is_ending()
        && let Some(entry) = editor.read(shell.world())?
        && !shell.is_quit(&entry)
    {
        perform(&mut shell, &entry).write_for_person()?;
    }
    Ok(ExitCode::SUCCESS)
}

/// Goes on after an entry that fails, but not into a merge, and then fails in the end.
fn from_pipe(mut shell: Shell, common: &Common, seed: u64) -> Result<ExitCode> {
    signals::listen(CtrlC::EndsTheCommand);
    let mut input = Piped::new(std::io::stdin().lock());
    let mut whole = Report::from(Ok(Data::UNIT));
    let mut has_failed = false;
    let mut is_work_incomplete = false;
    while !signals::is_ending()
        && let Some(entry) = input.read(shell.world().host())?
        && !shell.is_quit(&entry)
    {
        let is_merge = shell::is_merge(&entry);
        let must_stop = is_merge && is_work_incomplete;
        let report = if must_stop {
            Err(merge_after_failure()).into()
        } else {
            perform(&mut shell, &entry)
        };
        has_failed |= report.result.is_err();
        // A merge that was refused may be tried again with an option.
        is_work_incomplete |= report.result.is_err() && !is_merge;
        if common.json {
            absorb(&mut whole, report);
        } else {
            match report.write_for_person() {
                Err(error) if error.kind() == ErrorKind::BrokenPipe => break,
                written => written?,
            }
        }
        if must_stop {
            break;
        }
    }
    let status = whole.deliver(common.json, seed);
    Ok(if has_failed {
        ExitCode::FAILURE
    } else {
        status
    })
}

fn merge_after_failure() -> Error {
    let message = "the input stops at `:merge`, since an earlier entry failed";
    Error::new(Code::Cancelled, message)
        .with_hint("mend that entry and run it all again; with a home, the fork is still open")
}

/// Makes one report of a session: all that was printed, and the first error or else the last value.
fn absorb(whole: &mut Report, entry: Report) {
    whole.output += &entry.output;
    whole.warnings.extend(entry.warnings);
    match (&whole.result, entry.result) {
        (Ok(_), result) => whole.result = result,
        (Err(_), result) => whole.warnings.extend(
            result
                .err()
                .map(|error| format!("a later entry failed too: {error}")),
        ),
    }
}
