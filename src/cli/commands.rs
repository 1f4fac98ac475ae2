//! What each command does.

use std::io::{Read, Write};
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use manyworlds::{
    Code, Data, Error, FolderOptions, MergeOptions, Result, Run, RunOptions, Script, World,
};

use crate::arguments::{Arguments, Command, Common, Prefer, Settle, Side};
use crate::report::Report;
use crate::session::Session;
use crate::{check, folders, usage, views};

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
        Command::Import { .. } => common.require_home("`import`"),
        Command::Export { .. } => common.require_home("`export`"),
        Command::Run {
            settle: Settle::Review | Settle::Deferred,
            input,
            output,
            ..
        } => {
            common.require_home("a Run that is kept");
            let real = |folder: &Option<PathBuf>| folder.as_ref()?.canonicalize().ok();
            if real(input).is_some_and(|input| Some(input) == real(output)) {
                usage::wrong_usage(
                    "--out would overwrite the folder before the Run is reviewed: leave it out, and `export` after the merge",
                );
            }
        }
        _ => {}
    }
    // A mistyped path must not become a home by being looked at.
    let only_looks = matches!(
        command,
        Command::Check { .. } | Command::Worlds | Command::Runs | Command::Receipts
    );
    let absent_home = common.home.take_if(|home| only_looks && !home.exists());
    let mut session = Session::new(&common, seed);
    let mut report = dispatch(&command, &mut session).unwrap_or_else(|error| Err(error).into());
    report
        .warnings
        .extend(absent_home.map(|home| format!("there is no home at {} yet", home.display())));
    if session.has_lost_its_reader() {
        return ExitCode::SUCCESS;
    }
    let status = report.deliver(common.json, seed);
    if matches!(command, Command::Run { .. } | Command::Eval { .. })
        && common.seed.is_none()
        && !common.json
    {
        let _ = writeln!(
            anstream::stderr(),
            "{}",
            views::dim(&format!("seed {seed}"))
        );
    }
    if common.home.is_none() {
        // Nothing needs closing, and the system frees the memory far sooner than destructors would.
        std::mem::forget((session, report));
    }
    status
}

fn dispatch(command: &Command, session: &mut Session) -> Result<Report> {
    let common = session.common;
    Ok(match command {
        Command::Run {
            file,
            settle,
            name,
            input,
            output,
        } => {
            // Read first, so that a wrong name makes no home and mints nothing.
            let script = common.with_data(read_script(file)?);
            let (world, stop) = session.open_for_script(output.is_some())?;
            let options = RunOptions::new().settle((*settle).into());
            let options = name
                .iter()
                .fold(options, |options, name| options.name(name));
            let mut run = world.start_run(script.name(), &options)?;
            let imported = input
                .as_ref()
                .map_or(Ok(Vec::new()), |folder| run.world().import(folder))?;
            common.fund(run.world())?;
            let mut report = check::with_warnings(&world, script.cancelled_by(&stop), |script| {
                run.evaluate(script)
            });
            report
                .warnings
                .splice(..0, folders::warnings("--in", &imported));
            settled(run, report, output.as_deref(), common)
        }
        Command::Resume { name, output } => {
            let (world, stop) = session.open_for_script(true)?;
            output.as_ref().map_or(Ok(()), |folder| {
                folders::require_no_review(&world, name, folder)
            })?;
            let mut run = world.reopen_run(name)?;
            common.fund(run.world())?;
            let mut report = Report::from(run.resume(Some(&stop)));
            if !common.data.is_empty() {
                report
                    .warnings
                    .push("--data is not read again: the savepoint holds what was read".into());
            }
            settled(run, report, output.as_deref(), common)
        }
        Command::Eval { code } => {
            let (world, stop) = session.open_for_script(false)?;
            common.fund(&world)?;
            let script = common.with_data(Script::new(code)).cancelled_by(&stop);
            check::with_warnings(&world, script, |script| world.evaluate(script))
        }
        Command::Check { file } => {
            let script = common.with_data(read_script(file)?);
            check::check(&session.open()?, &script)
        }
        Command::Repl => unreachable!("`perform` starts the REPL"),
        #[cfg(feature = "mcp")]
        Command::Mcp => unreachable!("`perform` starts the server"),
        Command::Completions { shell } => Ok(usage::completions(*shell).trim_end().into()).into(),
        Command::Fork { name, from } => {
            let world = session.open()?;
            let report = fork(
                &from
                    .as_ref()
                    .map_or(Ok(world.clone()), |from| world.named(from))?,
                name,
            )?;
            common.fund(&world.named(name)?).map(|()| report)?
        }
        Command::Diff { name } => diff(&session.named(name)?)?,
        Command::Merge {
            name,
            only,
            on_conflict,
            reviewed,
        } => {
            let options = only
                .iter()
                .fold(MergeOptions::new(), |options, system| options.only(system));
            let options = on_conflict
                .iter()
                .fold(options, |options, &side| options.on_conflict(side.into()));
            let options = reviewed
                .iter()
                .fold(options, |options, token| options.reviewed(token));
            settlement(session.named(name)?.merge_with(&options)?)
        }
        Command::Discard { name } => settlement(session.named(name)?.discard()?),
        Command::Release { name } => settlement(session.open()?.release(name)?),
        Command::Worlds => worlds(&session.open()?),
        Command::Runs => {
            let runs = session.open()?.runs();
            Report::new(runs.iter().cloned().collect(), views::runs(&runs))
        }
        Command::Receipts => {
            let receipts = session.open()?.receipts()?;
            Report::new(Data::from_serde(&receipts)?, views::receipts(&receipts))
        }
        Command::Import {
            dir,
            dry_run,
            on_conflict,
        } => {
            let options = FolderOptions::new().dry_run(*dry_run);
            let options = on_conflict
                .iter()
                .fold(options, |options, &side| options.on_conflict(side.into()));
            folders::report(&session.open()?.import_with(dir, &options)?, *dry_run)?
        }
        Command::Export { dir, dry_run } => {
            let options = FolderOptions::new().dry_run(*dry_run);
            folders::report(&session.open()?.export_with(dir, &options)?, *dry_run)?
        }
    })
}

pub fn fork(parent: &World, name: &str) -> Result<Report> {
    let child = parent.fork_named(name)?;
    Ok(Report::new(
        child.describe(),
        format!("forked {name} from {}", parent.name().unwrap_or_default()),
    ))
}

pub fn diff(world: &World) -> Result<Report> {
    world.review().map(review)
}

pub fn review(review: manyworlds::Review) -> Report {
    let text = views::review(&review);
    Report::new(review.changes, text)
        .with("review", review.token)
        .with("conflicts", review.conflicts)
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

/// Saves and settles a Run whose script has succeeded, and says what is left to do.
fn settled(run: Run, mut report: Report, output: Option<&Path>, common: &Common) -> Report {
    let (world, has_succeeded) = (run.world().clone(), report.result.is_ok());
    report.result = report.result.and_then(|value| {
        match output.map_or(Ok(Vec::new()), |folder| {
            world.export_with(folder, &FolderOptions::new().hand_over())
        }) {
            Ok(exported) => report
                .warnings
                .extend(folders::warnings("--out", &exported)),
            Err(refusal) if common.home.is_some() => return Err(folders::keep(run, &refusal)),
            Err(refusal) => return Err(folders::without_home(refusal)),
        }
        run.settle().map(|_| value)
    });
    let name = world.name().unwrap_or_default();
    if common.home.is_some() && world.is_open() {
        report.note = match (has_succeeded, report.result.is_ok()) {
            (true, true) => Some(format!(
                "kept as the world {name}: `diff {name}` shows its changes"
            )),
            (true, false) => None,
            (false, _) => {
                let out = output
                    .filter(|folder| folders::require_no_review(&world, &name, folder).is_ok());
                let out = out
                    .map(|folder| format!(" --out {folder:?}"))
                    .unwrap_or_default();
                Some(format!(
                    "its last savepoint is kept: `resume {name}{out}` continues it"
                ))
            }
        };
    }
    report.with("run", Data::map([("name", name), ("id", world.id())]))
}

/// Reads a script's file, or standard input for `-`.
pub fn read_script(path: &Path) -> Result<Script> {
    let name = if path == "-" {
        "<stdin>".into()
    } else {
        path.display().to_string()
    };
    let mut bytes = Vec::new();
    let read = match path == "-" {
        true => std::io::stdin().take(MAX_READ).read_to_end(&mut bytes),
        false => {
            std::fs::File::open(path).and_then(|file| file.take(MAX_READ).read_to_end(&mut bytes))
        }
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

impl From<Settle> for manyworlds::Settle {
    fn from(settle: Settle) -> Self {
        match settle {
            Settle::Automatic => Self::Automatic,
            Settle::Review => Self::Review,
            Settle::Discard => Self::Discard,
            Settle::Deferred => Self::Deferred,
        }
    }
}

impl From<Prefer> for manyworlds::Prefer {
    fn from(prefer: Prefer) -> Self {
        match prefer {
            Prefer::Folder => Self::Folder,
            Prefer::World => Self::World,
        }
    }
}

impl From<Side> for manyworlds::Side {
    fn from(side: Side) -> Self {
        match side {
            Side::Parent => Self::Parent,
            Side::Child => Self::Child,
        }
    }
}
