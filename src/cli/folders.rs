//! `import`, `export`, `--in` and `--out`.

use manyworlds::{Code, Data, Error, FileAction, FileChange, Result, Run, Settle};

use crate::report::Report;
use crate::views;

/// How many skipped or kept files a Run's warning names.
const NAMED: usize = 5;

pub fn report(changes: &[FileChange], is_dry_run: bool) -> Result<Report> {
    Ok(Report::new(Data::from_serde(changes)?, views::file_changes(changes, is_dry_run)))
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
            if option == "--in" { "kept the world's edit of" } else { "kept the folder's edit of" },
        ),
    ];
    let warning = |(action, cause)| {
        let paths = Vec::from_iter(
            changes.iter().filter(|change| change.action == action).map(|change| &change.path),
        );
        let named = Vec::from_iter(paths.iter().take(NAMED).map(|path| format!("{path:?}"))).join(", ");
        let more =
            if paths.len() > NAMED { format!(" and {} more", paths.len() - NAMED) } else { String::new() };
        (!paths.is_empty()).then(|| format!("{option} {cause}: {named}{more}"))
    };
    causes.into_iter().filter_map(warning).collect()
}

/// Keeps the world of a Run whose files could not be written, and says where its work is.
pub fn keep(run: Run, refusal: &Error) -> Error {
    let name = run.world().name().unwrap_or_default();
    run.settle_as(Settle::Review).err().unwrap_or_else(|| {
        let message = format!("{}; the Run is kept as the world {name:?}", refusal.message());
        let hint = format!("`export DIR --world {name}` writes its files, and `merge {name}` takes its work");
        Error::new(refusal.code(), message).with_hint(hint)
    })
}

/// The library's remedy for a conflict is an import, which needs a home.
pub fn without_home(refusal: Error) -> Error {
    match refusal.code() {
        Code::Conflict => {
            refusal.with_hint("give --out a new folder, or the one that --in reads, and run it again")
        }
        _ => refusal,
    }
}
