//! `import`, `export`, `--in` and `--out`.

use std::path::Path;

use manyworlds::{Code, Data, Error, FileAction, FileChange, Result, Run, Settle, World};

use crate::report::Report;
use crate::views;

/// How many skipped or kept files a Run's warning names.
const NAMED: usize = 5;

pub fn report(changes: &[FileChange], is_dry_run: bool) -> Result<Report> {
    Ok(Report::new(
        Data::from_serde(changes)?,
        views::file_changes(changes, is_dry_run),
    ))
}

/// Says which files `option` did not copy.
pub fn warnings(option: &str, changes: &[FileChange]) -> Vec<String> {
    let causes = [
        (
            FileAction::Skip,
            "skipped what is a link, is special, is inside `.git` or came from another folder",
        ),
        (
            FileAction::Keep,
            if option == "--in" {
                "kept the world's edit of"
            } else {
                "kept the folder's edit of"
            },
        ),
    ];
    let warning = |(action, cause)| {
        let paths = Vec::from_iter(
            changes
                .iter()
                .filter(|change| change.action == action)
                .map(|change| &change.path),
        );
        let named =
            Vec::from_iter(paths.iter().take(NAMED).map(|path| format!("{path:?}"))).join(", ");
        let more = if paths.len() > NAMED {
            format!(" and {} more", paths.len() - NAMED)
        } else {
            String::new()
        };
        (!paths.is_empty()).then(|| format!("{option} {cause}: {named}{more}"))
    };
    causes.into_iter().filter_map(warning).collect()
}

/// Keeps the world of a Run whose files could not be written, and says where its work is.
pub fn keep(run: Run, refusal: &Error) -> Error {
    let name = run.world().name().unwrap_or_default();
    run.settle_as(Settle::Review).err().unwrap_or_else(|| {
        let message = format!(
            "{}; the Run is kept as the world {name:?}",
            refusal.message()
        );
        let hint = format!(
            "`export DIR --world {name}` writes its files, and `merge {name}` takes its work"
        );
        Error::new(refusal.code(), message).with_hint(hint)
    })
}

/// Refuses to resume a Run that awaits a decision into a folder with files, which may be its input.
pub fn require_no_review(world: &World, name: &str, folder: &Path) -> Result<()> {
    let is = |run: &Data, field: &str, text: &str| {
        run.get(field)
            .is_some_and(|value| value.as_str() == Some(text))
    };
    let is_held = |run: &Data| {
        is(run, "name", name) && (is(run, "settle", "review") || is(run, "settle", "deferred"))
    };
    if world.runs().iter().any(is_held)
        && folder
            .read_dir()
            .is_ok_and(|mut files| files.next().is_some())
    {
        return Err(Error::new(
            Code::BadArgument,
            "--out would overwrite the folder before the Run is reviewed",
        )
        .with_hint("give it a new folder, or leave it out and `export` after the merge"));
    }
    Ok(())
}

/// The library's remedy for a conflict is an import, which needs a home.
pub fn without_home(refusal: Error) -> Error {
    match refusal.code() {
        Code::Conflict => refusal
            .with_hint("give --out a new folder, or the one that --in reads, and run it again"),
        _ => refusal,
    }
}
