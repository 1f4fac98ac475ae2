//! What each command does.

use std::io::{Read, Write};
use std::path::Path;
use std::process::ExitCode;

use manyworlds::{Code, Data, Error, ForkOptions, MergeOptions, Result, Script, World};

use crate::arguments::{Arguments, Command, Common, Side};
use crate::report::Report;
use crate::session::Session;
use crate::{check, diff, folders, runs, usage, views};

/// More of a script than this is not read: it is already beyond the limit on source text.
const MAX_READ: u64 = 4 << 20;

pub fn perform(
    Arguments {
        command,
        mut common,
    }: Arguments,
) -> ExitCode {
    let command = command.unwrap_or(Command::Repl);
    let seed = common.seed.unwrap_or_else(|| rand::random::<u32>().into());
    match &command {
        Command::Repl => return crate::repl::run(&common, seed),
        #[cfg(feature = "mcp")]
        Command::Mcp => return crate::mcp::serve(&common, seed),
        Command::Fork { .. } => common.require_home("`fork`"),
        Command::Resume { .. } => common.require_home("`resume`"),
        Command::Import(_) => common.require_home("`import`"),
        Command::Export(_) => common.require_home("`export`"),
        Command::Run(arguments) => runs::refuse_wrong_usage(arguments, &common),
        _ => {}
    }
    // A mistyped path must not become a home by being looked at.
    let absent_home = common.home.clone().filter(|home| !may_be_home(home));
    let absent_home = match (absent_home, without_home(&command, &common)) {
        (None, _) | (_, WithoutHome::MakesOne) => None,
        (Some(home), WithoutHome::FindsNothing) => common.home.take().and(Some(home)),
        (Some(home), WithoutHome::Fails) => {
            return Report::from(Err(no_home(&home))).deliver(common.json, seed);
        }
    };
    let mut session = Session::new(&common, seed);
    let mut report = dispatch(&command, &mut session).unwrap_or_else(|error| Err(error).into());
    report.result = report
        .result
        .map_err(|error| common.explain_data_option(error));
    report
        .warnings
        .extend(absent_home.map(|home| format!("there is no home at {} yet", home.display())));
    if session.has_lost_its_reader() {
        return ExitCode::SUCCESS;
    }
    let status = report.deliver(common.json, seed);
    if matches!(command, Command::Run(_) | Command::Eval { .. })
        && common.seed.is_none()
        && !common.json
    {
        let _ = writeln!(
            anstream::stderr(),
            "{}",
            views::dim(&format!("seed {seed}"))
        );
    }
    if common.home.is_none() && !common.has_connections() {
        // Nothing needs closing, and the system frees the memory far sooner than destructors would.
        std::mem::forget((session, report));
    }
    status
}

/// What a command does if its home is not there.
enum WithoutHome {
    MakesOne,
    FindsNothing,
    Fails,
}

fn without_home(command: &Command, common: &Common) -> WithoutHome {
    let is_named = |world: &Option<String>| world.as_ref().is_some_and(|name| name != "main");
    match command {
        _ if is_named(&common.world) => WithoutHome::Fails,
        Command::Fork { from, .. } if is_named(from) => WithoutHome::Fails,
        Command::Diff { .. }
        | Command::Merge { .. }
        | Command::Discard { .. }
        | Command::Release { .. }
        | Command::Resume { .. }
        | Command::Export(_) => WithoutHome::Fails,
        Command::Check { .. } | Command::Worlds | Command::Runs | Command::Receipts => {
            WithoutHome::FindsNothing
        }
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

fn dispatch(command: &Command, session: &mut Session) -> Result<Report> {
    let common = session.common;
    Ok(match command {
        Command::Run(arguments) => runs::run(arguments, session)?,
        Command::Resume { name, output } => runs::resume(name, output, session)?,
        Command::Eval { code } => {
            let (world, stop) = session.open_for_script(false)?;
            let script = common.with_data(Script::new(code)).cancelled_by(&stop);
            common.fund_script(&world, &script)?;
            check::with_warnings(&world, script, |script| world.evaluate(script))
        }
        Command::Check { file, lowered } => {
            let script = common.with_data(read_script(file)?);
            let world = session.open()?;
            if *lowered {
                check::lowered(&world, &script)
            } else {
                check::check(&world, &script)
            }
        }
        Command::Repl => unreachable!("`perform` starts the REPL"),
        #[cfg(feature = "mcp")]
        Command::Mcp => unreachable!("`perform` starts the server"),
        Command::Init => common.tools.init(common.home.as_deref())?,
        Command::Completions { shell } => Ok(usage::completions(*shell).trim_end().into()).into(),
        Command::Fork { name, from } => {
            let world = session.open()?;
            let parent = match from {
                Some(from) => world.named(from)?,
                None => world.clone(),
            };
            let report = fork(&parent, name, &ForkOptions::new())?;
            common.mint_budget_option(&world.named(name)?)?;
            report
        }
        Command::Diff { name } => diff(&session.named(name)?)?,
        Command::Merge {
            name,
            only,
            on_conflict,
            accept_stale,
            reviewed,
        } => {
            let mut options = MergeOptions::new();
            for system in only {
                options = options.only(system);
            }
            if let Some(side) = *on_conflict {
                options = options.on_conflict(side.into());
            }
            if *accept_stale {
                options = options.accept_stale();
            }
            if let Some(token) = reviewed {
                options = options.reviewed(token);
            }
            let world = session.named(name)?;
            folders::warn_of_unsaved(&world, settlement(world.merge_with(&options)?))
        }
        Command::Discard { name } => settlement(session.named(name)?.discard()?),
        Command::Release { name, accept_stale } => {
            let mut options = MergeOptions::new();
            if *accept_stale {
                options = options.accept_stale();
            }
            let world = session.named(name)?;
            folders::warn_of_unsaved(&world, settlement(world.release_with(name, &options)?))
        }
        Command::Worlds => worlds(&session.open()?),
        Command::Runs => {
            let runs = session.open()?.runs();
            Report::new(runs.iter().cloned().collect(), views::runs(&runs))
        }
        Command::Receipts => {
            let receipts = session.open()?.receipts()?;
            Report::new(Data::from_serde(&receipts)?, views::receipts(&receipts))
        }
        Command::Import(arguments) => folders::import(arguments, &session.open()?)?,
        Command::Export(arguments) => folders::export(arguments, &session.open()?)?,
    })
}

pub fn fork(parent: &World, name: &str, options: &ForkOptions) -> Result<Report> {
    let child = parent.fork_with(Some(name), options)?;
    Ok(Report::new(
        child.describe(),
        format!("forked {name} from {}", parent.name().unwrap_or_default()),
    ))
}

pub fn diff(world: &World) -> Result<Report> {
    let review = world.review()?;
    let text = diff::review(&review);
    Ok(Report::new(review.changes, text)
        .with("review", review.token)
        .with("conflicts", review.conflicts))
}

pub fn settlement(descriptor: Data) -> Report {
    let text = views::settlement(&descriptor);
    Report::new(descriptor, text)
}

pub fn worlds(top: &World) -> Report {
    let descriptors = Vec::from_iter(top.worlds().iter().map(World::describe));
    Report::new(
        descriptors.iter().cloned().collect(),
        views::tree(&descriptors),
    )
}

/// Reads a script's file, or standard input for `-`.
pub fn read_script(path: &Path) -> Result<Script> {
    let name = if path == "-" {
        "<stdin>".into()
    } else {
        path.display().to_string()
    };
    let mut bytes = Vec::new();
    let read = if path == "-" {
        std::io::stdin().take(MAX_READ).read_to_end(&mut bytes)
    } else {
        std::fs::File::open(path).and_then(|file| file.take(MAX_READ).read_to_end(&mut bytes))
    };
    read.map_err(|error| Error::new(Code::Io, format!("{name} cannot be read: {error}")))?;
    let (text, _, is_malformed) = encoding_rs::UTF_8.decode(&bytes);
    if is_malformed && (bytes.len() as u64) < MAX_READ {
        let line = 1 + text
            .split('\u{fffd}')
            .next()
            .unwrap_or_default()
            .matches('\n')
            .count();
        return Err(Error::new(
            Code::BadFile,
            format!("{name} is not UTF-8 text at line {line}"),
        )
        .with_hint("save it as UTF-8"));
    }
    Ok(Script::new(&text).named(&name))
}

impl From<Side> for manyworlds::Side {
    fn from(side: Side) -> Self {
        match side {
            Side::Parent => Self::Parent,
            Side::Child => Self::Child,
        }
    }
}
