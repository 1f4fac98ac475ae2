//! The REPL: reading entries from a terminal or a pipe, and showing what they give.

mod editor;
mod entries;
mod lexer;
mod shell;
mod transcript;

use std::io::{ErrorKind, IsTerminal, Write};
use std::process::ExitCode;
use std::sync::Arc;

use crate::{CancelToken, Code, Error, Host, Result};

pub use lexer::is_in_word;

use crate::cli::arguments::Common;
use crate::cli::link::Link;
use crate::cli::reply::CommandReply;
use crate::cli::report::{self, CommandReport};
use crate::cli::settings::{FrontEnd, Settings};
use crate::cli::signals::{self, CtrlC};
use crate::cli::views;
use editor::Editor;
use entries::Piped;
use shell::Shell;
use transcript::Transcript;

/// Performs an entry, which a signal can stop.
fn perform(shell: &mut Shell, entry: &str) -> CommandReply {
    let stop = CancelToken::new();
    signals::set_script(Some(stop.clone()));
    let reply = shell.perform(entry, &stop);
    signals::set_script(None);
    reply
}

pub fn run(common: Common, seed: u64) -> ExitCode {
    let as_json = common.json;
    let fail = |error| CommandReport::from(Err(error)).deliver(as_json, seed);
    let link = match Settings::new(common, seed, FrontEnd::Repl) {
        Ok(settings) => Arc::new(Link::new(settings, CancelToken::new())),
        Err(error) => return fail(error),
    };
    let status = converse(&link).unwrap_or_else(fail);
    link.close(status);
    status
}

fn converse(link: &Arc<Link>) -> Result<ExitCode> {
    let settings = link.settings();
    match Shell::new(link) {
        Ok(shell) if std::io::stdin().is_terminal() && !settings.common.json => {
            at_terminal(shell, link)
        }
        Ok(shell) => from_pipe(shell, settings),
        Err(failure) if settings.common.json => {
            let mut transcript = Transcript::default();
            transcript.add(*failure);
            Ok(report::exit_status(transcript.write(settings.seed), false))
        }
        Err(failure) => Ok(failure.deliver()),
    }
}

fn at_terminal(mut shell: Shell, link: &Arc<Link>) -> Result<ExitCode> {
    let Settings { common, seed, .. } = link.settings();
    let history = common.home.as_ref().map(|home| home.join("history"));
    let mut editor = Editor::new(link, history)?;
    signals::listen(CtrlC::StopsTheScript);
    let saving = match &common.home {
        Some(home) => format!("Worlds are saved in {}.", home.display()),
        None => "Without --home DIR, nothing is saved.".into(),
    };
    let version = env!("CARGO_PKG_VERSION");
    let banner = format!("manyworlds {version}, seed {seed}. {saving} :help lists the commands.");
    writeln!(anstream::stdout(), "{}", views::dim(&banner))?;
    while !signals::is_ending()
        && let Some(entry) = editor.read(shell.selected())?
        && !shell.is_quit(&entry)
    {
        perform(&mut shell, &entry).write()?;
    }
    Ok(ExitCode::SUCCESS)
}

/// Goes on after an entry that fails, but not into a merge, and then fails in the end.
fn from_pipe(mut shell: Shell, settings: &Settings) -> Result<ExitCode> {
    signals::listen(CtrlC::EndsTheCommand);
    let parser = Host::new();
    let mut input = Piped::new(std::io::stdin().lock());
    let mut transcript = Transcript::default();
    let mut has_failed = false;
    let mut is_work_incomplete = false;
    while !signals::is_ending()
        && let Some(entry) = input.read(&parser)?
        && !shell.is_quit(&entry)
    {
        let is_merge = shell::is_merge(&entry);
        let must_stop = is_merge && is_work_incomplete;
        let reply = if must_stop {
            CommandReply::of(merge_after_failure().into(), settings)
        } else {
            perform(&mut shell, &entry)
        };
        has_failed |= reply.is_failure;
        // A merge that was refused may be tried again with an option.
        is_work_incomplete |= reply.is_failure && !is_merge;
        if settings.common.json {
            transcript.add(reply);
        } else {
            match reply.write() {
                Err(error) if error.kind() == ErrorKind::BrokenPipe => break,
                written => written?,
            }
        }
        if must_stop {
            break;
        }
    }
    let written = if settings.common.json {
        transcript.write(settings.seed)
    } else {
        Ok(())
    };
    Ok(report::exit_status(written, !has_failed))
}

fn merge_after_failure() -> Error {
    let message = "the input stops at `:merge`, since an earlier entry failed";
    Error::new(Code::Cancelled, message)
        .with_hint("mend that entry and run it all again; with a home, the fork is still open")
}
