//! What each command does.

use std::io::Read;
use std::path::Path;
use std::process::ExitCode;

use manyworlds::{
    CancelToken, Code, Data, Error, MergeOptions, Outcome, Result, Run, RunOptions, Script, World,
};

use crate::arguments::{Arguments, Command, Common, Settle, Side};
use crate::report::Report;
use crate::views;

/// More of a script than this is not read: it is already beyond the limit on source text.
const MAX_READ: u64 = 4 << 20;

pub fn perform(Arguments { command, common }: Arguments) -> ExitCode {
    match &command {
        Command::Fork { .. } => common.require_home("`fork`"),
        Command::Resume { .. } => common.require_home("`resume`"),
        Command::Run { settle: Settle::Review | Settle::Deferred, .. } => {
            common.require_home("a Run that is kept")
        }
        _ => {}
    }
    let seed = common.seed.unwrap_or_else(|| rand::random::<u32>().into());
    let world = common.open(common.builder_for_terminal(seed));
    let report = world.clone().and_then(|world| dispatch(&command, &common, &world));
    let report = report.unwrap_or_else(|error| Err(error).into());
    let status = report.deliver(common.json, seed);
    if matches!(command, Command::Run { .. } | Command::Eval { .. }) && common.seed.is_none() && !common.json
    {
        anstream::eprintln!("{}", views::dim(&format!("seed {seed}")));
    }
    if common.home.is_none() {
        // Nothing needs closing, and the system frees the memory far sooner than destructors would.
        std::mem::forget((world, report));
    }
    status
}

fn dispatch(command: &Command, common: &Common, world: &World) -> Result<Report> {
    Ok(match command {
        Command::Run { file, settle, name } => {
            let script = common.with_data(read_script(file)?).cancelled_by(&interrupt());
            let options = RunOptions::new().settle((*settle).into());
            let mut run = world
                .start_run(script.name(), &name.iter().fold(options, |options, name| options.name(name)))?;
            let outcome = run.evaluate(script);
            settled(run, outcome, common)
        }
        Command::Resume { name } => {
            let mut run = world.reopen_run(name)?;
            let outcome = run.resume(Some(&interrupt()));
            settled(run, outcome, common)
        }
        Command::Eval { code } => {
            world.evaluate(common.with_data(Script::new(code)).cancelled_by(&interrupt())).into()
        }
        Command::Fork { name, from } => {
            fork(&from.as_ref().map_or(Ok(world.clone()), |from| world.named(from))?, name)?
        }
        Command::Diff { name } => diff(&world.named(name)?)?,
        Command::Merge { name, only, on_conflict, reviewed } => {
            let options = only.iter().fold(MergeOptions::new(), |options, system| options.only(system));
            let options = on_conflict.iter().fold(options, |options, &side| options.on_conflict(side.into()));
            let options = reviewed.iter().fold(options, |options, token| options.reviewed(token));
            settlement(world.named(name)?.merge_with(&options)?)
        }
        Command::Discard { name } => settlement(world.named(name)?.discard()?),
        Command::Release { name } => settlement(world.release(name)?),
        Command::Worlds => worlds(world),
        Command::Runs => {
            let runs = world.runs();
            Report::new(runs.iter().cloned().collect(), views::runs(&runs))
        }
        Command::Receipts => {
            let receipts = world.receipts()?;
            Report::new(Data::from_serde(&receipts)?, views::receipts(&receipts))
        }
    })
}

pub fn fork(parent: &World, name: &str) -> Result<Report> {
    let child = parent.fork_named(name)?;
    Ok(Report::new(child.describe(), format!("forked {name} from {}", parent.name().unwrap_or_default())))
}

pub fn diff(world: &World) -> Result<Report> {
    let review = world.review()?;
    let text = views::review(&review);
    Ok(Report::new(review.changes, text).with("review", review.token).with("conflicts", review.conflicts))
}

pub fn settlement(descriptor: Data) -> Report {
    let text = views::settlement(&descriptor);
    Report::new(descriptor, text)
}

pub fn worlds(top: &World) -> Report {
    let descriptors = Vec::from_iter(top.worlds().iter().map(World::describe));
    Report::new(descriptors.iter().cloned().collect(), views::tree(&descriptors))
}

/// Settles a Run whose script has succeeded, and says what is left to do.
fn settled(run: Run, outcome: Outcome, common: &Common) -> Report {
    let (world, mut report) = (run.world().clone(), Report::from(outcome));
    report.result = report.result.and_then(|value| run.settle().map(|_| value));
    let name = world.name().unwrap_or_default();
    if common.home.is_some() && !common.json && world.is_open() {
        let next = match report.result.as_ref().map_err(Error::code) {
            Ok(_) => format!("kept as {name}: see `diff {name}`"),
            Err(Code::Conflict) => String::new(),
            Err(_) => format!("its last savepoint is kept: see `resume {name}`"),
        };
        report.warnings.extend((!next.is_empty()).then_some(next));
    }
    report.with("run", Data::map([("name", name), ("id", world.id())]))
}

/// A token that Ctrl-C cancels, so that tools are killed and a Run keeps its savepoint.
fn interrupt() -> CancelToken {
    let token = CancelToken::new();
    let pressed = token.clone();
    // Without a handler Ctrl-C ends the process, which a home survives.
    let _ = ctrlc::set_handler(move || pressed.cancel());
    token
}

/// Reads a script's file, or standard input for `-`.
pub fn read_script(path: &Path) -> Result<Script> {
    let name = if path == "-" { "<stdin>".into() } else { path.display().to_string() };
    let mut bytes = Vec::new();
    let read = match path == "-" {
        true => std::io::stdin().take(MAX_READ).read_to_end(&mut bytes),
        false => std::fs::File::open(path).and_then(|file| file.take(MAX_READ).read_to_end(&mut bytes)),
    };
    read.map_err(|error| Error::new(Code::Io, format!("{name} cannot be read: {error}")))?;
    let (text, _, is_malformed) = encoding_rs::UTF_8.decode(&bytes);
    if is_malformed && (bytes.len() as u64) < MAX_READ {
        let line = 1 + text.split('\u{fffd}').next().unwrap_or_default().matches('\n').count();
        return Err(Error::new(Code::BadFile, format!("{name} is not UTF-8 text at line {line}"))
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

impl From<Side> for manyworlds::Side {
    fn from(side: Side) -> Self {
        match side {
            Side::Parent => Self::Parent,
            Side::Child => Self::Child,
        }
    }
}
