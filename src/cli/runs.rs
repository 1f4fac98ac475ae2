//! `run` and `resume`.

use std::path::{Path, PathBuf};

use crate::{Code, Data, Error, FolderOptions, Remedy, Result, Run, RunOptions, Settle, World};

use crate::cli::arguments::Common;
use crate::cli::calls::Decisions;
use crate::cli::command::{self, OutputArguments, RunArguments};
use crate::cli::executor::Executor;
use crate::cli::report::{CommandReport, Seed};
use crate::cli::settings::Settings;
use crate::cli::{check, folders, usage};

/// Ends the process if a Run that awaits a decision has no home, or would write its input before that.
pub fn refuse_wrong_usage(arguments: &RunArguments, common: &Common) {
    if !awaits_decision(arguments.settle.into()) {
        return;
    }
    common.require_home("a Run that is kept");
    let real = |folder: &Option<PathBuf>| folder.as_ref()?.canonicalize().ok();
    let input = real(&arguments.input);
    if input.is_some() && input == real(&arguments.output.folder) {
        usage::wrong_usage(
            "--out would overwrite the folder before the Run is reviewed: \
             leave it out, and `export DIR --world NAME` after the review",
        );
    }
}

fn awaits_decision(settle: Settle) -> bool {
    matches!(settle, Settle::Review | Settle::Deferred)
}

pub fn run(arguments: &RunArguments, executor: &Executor) -> Result<CommandReport> {
    let settings = executor.settings();
    let common = &settings.common;
    let world = &executor.world;
    let script = common.with_data(arguments.file.script()?);
    let mut options = RunOptions::new().settle(arguments.settle.into());
    if let Some(name) = &arguments.name {
        options = options.name(name);
    }
    if common.home.is_none() {
        options = options.unattended();
    }
    let mut run = world.start_run(script.name(), &options)?;
    let warnings = load(&mut run, arguments)?;
    settings.fund_script(run.world(), &script)?;
    let script = script.cancelled_by(executor.stop);
    let mut report = check::with_warnings(world, script, |script| run.evaluate(script));
    report.warnings.splice(..0, warnings);
    Ok(conclude(run, report, &arguments.output, settings))
}

pub fn resume(
    name: &str,
    output: &OutputArguments,
    decisions: &Decisions,
    executor: &Executor,
) -> Result<CommandReport> {
    let settings = executor.settings();
    let common = &settings.common;
    let world = &executor.world;
    if let Some(folder) = &output.folder
        && would_write_unreviewed(&world.named(name)?, folder)
    {
        let message = "--out would overwrite the folder before the Run is reviewed";
        return Err(Error::new(Code::BadArgument, message).with_hint(format!(
            "give it a new folder, or leave it out and `export DIR --world {name}` after the review"
        )));
    }
    let decision = decisions.decision()?;
    let keys = decisions.keys().into_iter();
    let decided = Vec::from_iter(keys.filter_map(|key| Some((key, decision.as_ref()?))));
    let mut run = world.reopen_run_with(name, &decided)?;
    settings.fund(run.world())?;
    let mut report = CommandReport::from(run.resume(Some(executor.stop)));
    report.seed = Seed::OfTheRun(run.info().seed);
    if !common.data.is_empty() {
        let warning = "--data is not read again: the Run has kept what was read";
        report.warnings.push(warning.into());
    }
    Ok(conclude(run, report, output, settings))
}

/// Whether a Run awaits a decision, and the folder is its input or a mirror.
fn would_write_unreviewed(world: &World, folder: &Path) -> bool {
    let is_held = world
        .run_info()
        .is_ok_and(|run| awaits_decision(run.settle));
    is_held && !world.exports_a_copy_to(folder).unwrap_or(true)
}

/// Reads the folder of `--in`, and gives the warnings.
fn load(run: &mut Run, arguments: &RunArguments) -> Result<Vec<String>> {
    let Some(folder) = &arguments.input else {
        return Ok(Vec::new());
    };
    let mut options = FolderOptions::new();
    if arguments.all {
        options = options.all();
    }
    Ok(folders::warnings("--in", &run.import(folder, &options)?))
}

/// Writes the folder of `--out`, and gives the warnings.
fn save(run: &mut Run, output: &OutputArguments, settings: &Settings) -> Result<Vec<String>> {
    let Some(folder) = &output.folder else {
        return Ok(Vec::new());
    };
    let mut options = settings.folder_options();
    if output.overwrite {
        options = options.overwrite();
    }
    Ok(folders::warnings("--out", &run.export(folder, &options)?))
}

/// Saves and settles a Run if its script has succeeded, and says what is left to do.
fn conclude(
    run: Run,
    mut report: CommandReport,
    output: &OutputArguments,
    settings: &Settings,
) -> CommandReport {
    let common = &settings.common;
    let world = run.world().clone();
    let name = world.name().unwrap_or_default();
    let note = if report.result.is_err() {
        Some(how_to_resume(&world, output))
    } else if let Err(error) = settle(run, &mut report.warnings, output, settings) {
        report.result = Err(error);
        None
    } else {
        Some(format!(
            "kept as the world {name}: `diff {name}` shows its changes"
        ))
    };
    report.note = note.filter(|_| common.home.is_some() && world.is_open());
    report.with("run", Data::map([("name", name), ("id", world.id())]))
}

fn settle(
    mut run: Run,
    warnings: &mut Vec<String>,
    output: &OutputArguments,
    settings: &Settings,
) -> Result<()> {
    let common = &settings.common;
    match save(&mut run, output, settings) {
        Ok(skipped) => warnings.extend(skipped),
        Err(refusal) => return Err(explain_refusal(run, refusal, output, common)),
    }
    let info = run.info();
    let is_unsaved = !run.world().unsaved_files().is_empty();
    if is_unsaved && info.settle != Settle::Discard {
        let name = info.name;
        warnings.push(match common.home {
            Some(_) => format!(
                "the Run changed files of --in, which never merge, so it is kept as the world {name}: \
                 `export DIR --world {name}` writes them"
            ),
            None => "the Run changed files of --in, and nothing keeps that: --out DIR saves them".into(),
        });
    }
    run.settle()?;
    Ok(())
}

/// Says what to do about a Run whose files could not be written. With a home, that keeps its world.
fn explain_refusal(run: Run, refusal: Error, output: &OutputArguments, common: &Common) -> Error {
    let is_copy = |folder: &PathBuf| run.world().exports_a_copy_to(folder).unwrap_or_default();
    let remedy = if refusal.code() == Code::CheckFailed {
        "mend what the check refuses, and run it again"
    } else if matches!(
        refusal.remedy(),
        Some(Remedy::PickSide | Remedy::AcceptStale)
    ) {
        "run it again, since its parent has changed and the host's checks need a clean merge"
    } else if refusal.code() == Code::Conflict && output.folder.iter().any(is_copy) {
        "give --out a new folder, or let --overwrite replace its files"
    } else {
        "give --out a new folder, and run it again"
    };
    let info = run.info();
    if common.home.is_none() {
        return match refusal.code() {
            Code::Conflict => refusal.with_hint(remedy),
            _ => refusal,
        };
    }
    if let Err(error) = run.settle_as(Settle::Review) {
        return error;
    }
    let name = info.name;
    let message = refusal.message();
    let message = format!("{message}; the Run is kept as the world {name:?}");
    Error::new(refusal.code(), message).with_hint(format!(
        "`export DIR --world {name}` writes its files, and `merge {name}` takes its other work; \
         or {remedy}"
    ))
}

fn how_to_resume(world: &World, output: &OutputArguments) -> String {
    let mut command = format!("resume {}", world.name().unwrap_or_default());
    if let Some(folder) = &output.folder
        && !would_write_unreviewed(world, folder)
    {
        command += &format!(" --out {folder:?}");
        if output.overwrite {
            command += " --overwrite";
        }
    }
    format!("the Run is kept: `{command}` continues it, and repeats no call")
}

impl From<command::SettleOption> for Settle {
    fn from(settle: command::SettleOption) -> Self {
        match settle {
            command::SettleOption::Automatic => Self::Automatic,
            command::SettleOption::Review => Self::Review,
            command::SettleOption::Discard => Self::Discard,
            command::SettleOption::Deferred => Self::Deferred,
        }
    }
}
