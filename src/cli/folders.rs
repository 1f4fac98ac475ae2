//! `import` and `export`, and what the command says about folders.

use std::collections::BTreeMap;
use std::path::Path;

use crate::{Code, Data, Error, FileAction, FileChange, FolderOptions, Result, World};

use crate::cli::command::{ExportArguments, ImportArguments, PreferOption};
use crate::cli::report::CommandReport;
use crate::cli::settings::Settings;
use crate::cli::views;

/// How many files a warning names.
const NAMED: usize = 20;

pub fn import(arguments: &ImportArguments, world: &World) -> Result<CommandReport> {
    let mut options = FolderOptions::new().dry_run(arguments.dry_run);
    if let Some(prefix) = &arguments.at {
        options = options.at(prefix);
    }
    if arguments.all {
        options = options.all();
    }
    if arguments.replace {
        options = options.replace();
    }
    if let Some(side) = arguments.on_conflict {
        options = options.on_conflict(side.into());
    }
    let changes = world
        .import_with(&arguments.dir, &options)
        .map_err(explain_import)?;
    let text = views::file_changes(&changes, arguments.dry_run);
    Ok(CommandReport::new(Data::from_serde(&changes)?, text))
}

fn explain_import(refusal: Error) -> Error {
    match refusal.code() {
        Code::Conflict => refusal
            .with_hint("`--on-conflict folder` or `world` picks a side for what both have changed"),
        Code::BadArgument => refusal.with_hint(
            "give each folder one prefix of its own, as in `--at docs`; \
             `--replace` mirrors a folder that has moved",
        ),
        _ => refusal,
    }
}

pub fn export(
    arguments: &ExportArguments,
    world: &World,
    settings: &Settings,
) -> Result<CommandReport> {
    let mut options = settings.folder_options().dry_run(arguments.dry_run);
    if arguments.overwrite {
        options = options.overwrite();
    }
    if arguments.all {
        options = options.all();
    }
    let changes = world
        .export_with(&arguments.dir, &options)
        .map_err(|refusal| explain_export(refusal, world, &arguments.dir))?;
    let text = views::file_changes(&changes, arguments.dry_run);
    Ok(CommandReport::new(Data::from_serde(&changes)?, text))
}

fn explain_export(refusal: Error, world: &World, folder: &Path) -> Error {
    if refusal.code() != Code::Conflict {
        return refusal;
    }
    if world.exports_a_copy_to(folder).unwrap_or_default() {
        return refusal.with_hint("write to a new folder, or let --overwrite replace its files");
    }
    let selection = match world.name() {
        Some(name) if name != "main" => format!(" --world {name}"),
        _ => String::new(),
    };
    refusal.with_hint(format!(
        "write to another folder, or first settle each file with \
         `import {}{selection} --on-conflict folder` or `world`",
        folder.display()
    ))
}

/// Says which files `option` did not copy.
pub fn warnings(option: &str, changes: &[FileChange]) -> Vec<String> {
    let mut by_outcome = BTreeMap::<String, Vec<String>>::new();
    for change in changes {
        let outcome = match (change.action, change.cause) {
            (_, Some(cause)) => format!("skipped what is {cause}"),
            (FileAction::Keep, None) => "kept the folder's edit of".into(),
            _ => continue,
        };
        let paths = by_outcome.entry(outcome).or_default();
        paths.push(change.path.clone());
    }
    by_outcome
        .iter()
        .map(|(outcome, paths)| format!("{option} {outcome}: {}", listed(paths)))
        .collect()
}

/// Says why a world that was to be merged is still open, if its changed input is the cause.
pub fn warn_of_unsaved(world: &World, mut report: CommandReport) -> CommandReport {
    let unsaved = world.unsaved_files();
    if !unsaved.is_empty() {
        let name = world.name().unwrap_or_default();
        report.warnings.push(format!(
            "the files of --in never merge, so `fs` stays open until \
             `export DIR --world {name}` has saved the changes to {}; then merge again",
            listed(&unsaved)
        ));
    }
    report
}

fn listed(paths: &[String]) -> String {
    let (named, others) = paths.split_at(paths.len().min(NAMED));
    let quoted = |path: &String| format!("{:?}", Data::from(path.as_str()));
    let mut text = Vec::from_iter(named.iter().map(quoted)).join(", ");
    if !others.is_empty() {
        text += &format!(" and {} more", others.len());
    }
    text
}

impl From<PreferOption> for crate::Prefer {
    fn from(prefer: PreferOption) -> Self {
        match prefer {
            PreferOption::Folder => Self::Folder,
            PreferOption::World => Self::World,
        }
    }
}
