//! `history` and `revert`.

use crate::{Data, MergeOptions, Result, Side, World};

use crate::cli::command::RevertSide;
use crate::cli::report::CommandReport;
use crate::cli::{diff, proposals, views};

pub fn list(world: &World) -> Result<CommandReport> {
    let commits = world.history()?;
    let text = views::history(&commits);
    Ok(CommandReport::new(commits.into_iter().collect(), text))
}

pub fn show(world: &World, id: u64) -> Result<CommandReport> {
    let shown = world.show_commit(id)?;
    let commit = &shown.commit;
    let age = views::age(commit.time);
    let heading = format!("commit {id} by {}, {age}: {}", commit.by, commit.what);
    let mut lines = vec![views::plain(&heading)];
    lines.extend(proposals::of_commit(commit));
    let value = Data::from(shown);
    lines.push(diff::changes(&views::field(&value, "changes")));
    Ok(CommandReport::new(value, lines.join("\n")))
}

pub fn revert(world: &World, id: u64, on_conflict: Option<RevertSide>) -> Result<CommandReport> {
    let options = match on_conflict {
        Some(RevertSide::Keep) => MergeOptions::new().on_conflict(Side::Parent),
        Some(RevertSide::Revert) => MergeOptions::new().on_conflict(Side::Child),
        None => MergeOptions::new(),
    };
    let changes = Data::from_iter(world.revert(id, &options)?);
    let text = diff::changes(&changes);
    Ok(CommandReport::new(changes, text))
}
