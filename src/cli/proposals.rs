//! `propose` and `comment`, and a proposal as its reviewer reads it.

use crate::{Commit, Proposal, Result, World};

use crate::cli::report::CommandReport;
use crate::cli::views::{self, HEADING, plain, styled};

pub fn propose(world: &World, why: Option<&str>, checks: &[String]) -> Result<CommandReport> {
    let checks = Vec::from_iter(checks.iter().map(String::as_str));
    world.propose(why.unwrap_or_default(), &checks)?;
    let name = world.name().unwrap_or_default();
    let text = format!("{name} is proposed, with the id {}", world.id());
    Ok(CommandReport::new(world.describe(), text))
}

pub fn comment(world: &World, text: &str) -> Result<CommandReport> {
    world.comment(text)?;
    let name = world.name().unwrap_or_default();
    let text = format!("commented on {name} as {}", world.actor());
    Ok(CommandReport::new(world.describe(), plain(&text)))
}

/// Adds the field `proposal`, if there is one.
pub fn attach(report: CommandReport, proposal: Option<Proposal>) -> CommandReport {
    match proposal {
        Some(proposal) => report.with("proposal", proposal),
        None => report,
    }
}

/// A proposal's lines. Those that go on with a text are indented, so no text can pass for a comment.
pub fn lines(proposal: &Proposal) -> Vec<String> {
    let heading = match &proposal.by {
        Some(by) => format!("proposal {} by {by}", proposal.id),
        None => format!("world {}", proposal.id),
    };
    let mut lines = vec![styled(HEADING, &heading)];
    let mut add = |label: &str, text: &str| {
        let mut rest = text.lines();
        if let Some(first) = rest.next() {
            lines.push(plain(&format!("{label}: {first}")));
            lines.extend(rest.map(|line| plain(&format!("  | {line}"))));
        }
    };
    add("why", &proposal.why);
    add("authors", &proposal.authors.join(", "));
    for check in &proposal.checks {
        add("check", check);
    }
    for check in &proposal.host_checks {
        add("host's check", check);
    }
    for comment in &proposal.comments {
        let label = format!("comment by {}, {}", comment.by, views::age(comment.time));
        add(&label, &comment.text);
    }
    lines
}

/// What a commit tells of the world that it merged.
pub fn of_commit(commit: &Commit) -> Vec<String> {
    match (&commit.proposal, &commit.world) {
        (Some(proposal), _) => lines(proposal),
        (None, Some(id)) => vec![views::dim(&format!("world {id}"))],
        (None, None) => Vec::new(),
    }
}

/// Keeps the newest comments that fit in `room` bytes, or else the last. The one before them then
/// says how many are left out.
pub fn abridge(proposal: &mut Proposal, room: usize) {
    const COMMENT_BYTES: usize = 64;
    let comments = &mut proposal.comments;
    let mut bytes = 0;
    let fitting = comments.iter().rev().take_while(|comment| {
        bytes += comment.by.len() + comment.text.len() + COMMENT_BYTES;
        bytes <= room
    });
    let left_out = comments.len().saturating_sub(fitting.count().max(1));
    if left_out > 0 {
        comments.drain(..left_out - 1);
        comments[0].text = format!("[truncated: {left_out} comments up to this one are left out]");
    }
}
