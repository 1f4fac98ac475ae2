//! The command line: one command, its answer and its status.

use std::io::Write;
use std::path::Path;
use std::process::ExitCode;

use crate::{CancelToken, Code, Error, Result};

use crate::cli::arguments::Common;
use crate::cli::command::{Command, ForkArguments};
use crate::cli::link::{Link, LinkAnswer};
use crate::cli::report::CommandReport;
use crate::cli::settings::{FrontEnd, Settings};
use crate::cli::signals::{self, CtrlC};
use crate::cli::{runs, views};

pub fn perform(command: Command, common: Common, seed: u64) -> ExitCode {
    match &command {
        Command::Fork(_) => common.require_home("`fork`"),
        Command::Propose { .. } => common.require_home("`propose`"),
        Command::Comment { .. } => common.require_home("`comment`"),
        Command::Resume { .. } => common.require_home("`resume`"),
        Command::Cancel { .. } => common.require_home("`cancel`"),
        Command::Outbox(_) => common.require_home("`outbox`"),
        Command::History { .. } => common.require_home("`history`"),
        Command::Revert { .. } => common.require_home("`revert`"),
        Command::Import(_) => common.require_home("`import`"),
        Command::Export(_) => common.require_home("`export`"),
        Command::Run(arguments) => runs::refuse_wrong_usage(arguments, &common),
        _ => {}
    }
    let as_json = common.json;
    try_perform(command, common, seed)
        .unwrap_or_else(|error| CommandReport::from(error).deliver(as_json, seed))
}

fn try_perform(mut command: Command, mut common: Common, seed: u64) -> Result<ExitCode> {
    // A mistyped path must not become a home by being looked at.
    let if_absent = without_home(&command, &common);
    let mut warning = None;
    if let Some(home) = common.home.clone().filter(|home| !may_be_home(home)) {
        match if_absent {
            WithoutHome::MakesOne => {}
            WithoutHome::Fails => return Err(no_home(&home)),
            WithoutHome::FindsNothing => {
                warning = Some(format!("there is no home at {} yet", home.display()));
                common.home = None;
            }
        }
    }
    // Read first, so that a wrong name makes no home and mints nothing.
    command.load_script()?;
    let mut settings = Settings::new(common, seed, FrontEnd::CommandLine)?;
    settings.may_make_room = if_absent == WithoutHome::MakesOne || settings.common.home.is_none();
    let is_contained = settings.common.home.is_none() && !settings.config.has_connections();

    // A closed pipe stops a script, if printing is all that it can do.
    let stop = CancelToken::new();
    let writes_files = matches!(&command, Command::Run(run) if run.output.folder.is_some());
    let unread = if is_contained && !writes_files {
        stop.clone()
    } else {
        CancelToken::new()
    };
    let mut link = Link::new(settings, unread);
    let runs_a_script = command.runs_a_script();
    if runs_a_script {
        signals::set_script(Some(stop.clone()));
        signals::listen(CtrlC::EndsTheCommand);
    } else {
        link = link.brief();
    }
    let draws = matches!(command, Command::Run(_) | Command::Eval(_));
    let mut answer = link.perform(&command.in_world(None), &stop);
    if !runs_a_script {
        // Others wait for the home, and a pager may take its time.
        link.close(ExitCode::SUCCESS);
    }
    if let LinkAnswer::Own(report) = &mut answer {
        report.warnings.extend(warning);
    }

    let common = &link.settings().common;
    let has_lost_its_reader = stop.is_cancelled() && !signals::is_ending();
    if has_lost_its_reader {
        return Ok(ExitCode::SUCCESS);
    }
    let status = match &answer {
        LinkAnswer::Own(report) => report.deliver(common.json, seed),
        LinkAnswer::Relayed(reply) => reply.deliver(),
    };
    if draws && common.seed.is_none() && !common.json {
        let note = views::dim(&format!("seed {seed}"));
        let _ = writeln!(anstream::stderr(), "{note}");
    }
    if is_contained {
        // Nothing needs closing, and the system frees the memory far sooner than destructors would.
        std::mem::forget((link, answer));
    } else {
        link.close(status);
    }
    Ok(status)
}

/// What a command does if its home is not there.
#[derive(Clone, Copy, PartialEq)]
enum WithoutHome {
    MakesOne,
    FindsNothing,
    Fails,
}

fn without_home(command: &Command, common: &Common) -> WithoutHome {
    let is_named = |world: &Option<String>| world.as_ref().is_some_and(|name| name != "main");
    match command {
        _ if is_named(&common.world) => WithoutHome::Fails,
        Command::Outbox(arguments) if arguments.sending.send => WithoutHome::Fails,
        Command::Fork(ForkArguments { from, at, .. }) if at.is_some() || is_named(from) => {
            WithoutHome::Fails
        }
        Command::Diff { .. }
        | Command::Propose { .. }
        | Command::Comment { .. }
        | Command::Merge { .. }
        | Command::Discard { .. }
        | Command::Release { .. }
        | Command::Cancel { .. }
        | Command::Revert { .. }
        | Command::History { id: Some(_) }
        | Command::Resume { .. }
        | Command::Export(_) => WithoutHome::Fails,
        Command::Check { .. }
        | Command::Worlds
        | Command::Runs
        | Command::Receipts(_)
        | Command::Outbox(_)
        | Command::History { .. } => WithoutHome::FindsNothing,
        Command::Import(arguments) if arguments.dry_run => WithoutHome::FindsNothing,
        _ => WithoutHome::MakesOne,
    }
}

/// Whether something is at the path. The library refuses it if that is no home.
fn may_be_home(path: &Path) -> bool {
    match path.read_dir() {
        Ok(mut entries) => entries.next().is_some(),
        Err(error) => error.kind() != std::io::ErrorKind::NotFound,
    }
}

fn no_home(path: &Path) -> Error {
    let message = format!("there is no home at {}", path.display());
    Error::new(Code::NotFound, message).with_hint("check the path in --home or MANYWORLDS_HOME")
}
