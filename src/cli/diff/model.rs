//! The result of the tool `diff`. Its text and its structured content each show the whole change,
//! or else both say that they do not, and carry no review token.

use crate::{Data, Review};
use anstream::adapter::strip_str;

use crate::cli::diff::{self, ChangeView, QUOTED};
use crate::cli::proposals;
use crate::cli::reply::model::{self as reply, MAX_PART};
use crate::cli::report::CommandReport;
use crate::cli::views::{field, plain};

/// A change whose sides are longer than this is given as hunks alone.
const MAX_SIDE: usize = 1000;

const CUT_NOTICE: &str = "[truncated: the changes are too long to show, so there is no review token. Every \
    changed key is listed: read those that are not shown with `eval`, or make the change in smaller forks]";

pub fn report(mut review: Review) -> CommandReport {
    if let Some(proposal) = &mut review.proposal {
        proposals::abridge(proposal, MAX_PART / 4);
    }
    proposals::attach(changes(&review), review.proposal)
}

fn changes(review: &Review) -> CommandReport {
    let conflicts: Data = review.conflicts.items().map(|it| quoted(&it)).collect();
    let text = diff::review(review);
    let whole = (strip_str(&text).to_string().len() <= MAX_PART && reply::fits(&conflicts))
        .then(|| entries(review))
        .flatten()
        .filter(reply::fits);
    match whole {
        Some(entries) => CommandReport::new(entries, text)
            .with("review", review.token.as_str())
            .with("conflicts", conflicts),
        None => cut(review),
    }
}

fn is_short(side: &Data) -> bool {
    side.preview(MAX_SIDE).len() <= MAX_SIDE && reply::fits(side)
}

/// Each change, with its sides if they are short, and with hunks if they are long or are a file's.
fn entries(review: &Review) -> Option<Data> {
    let entry = |change: Data| {
        let is_file = field(&change, "system").as_str() == Some("fs");
        let are_short = is_short(&field(&change, "before")) && is_short(&field(&change, "after"));
        if are_short && !is_file {
            return Some(change);
        }
        let view = ChangeView::new(&change);
        let kept =
            (change.entries()).filter(|(name, _)| are_short || !["before", "after"].contains(name));
        let hunks = ("hunks", view.lines.join("\n").into());
        (!view.is_cut).then(|| Data::map(kept.chain([hunks])))
    };
    review.changes.items().map(entry).collect()
}

/// A conflict whose long sides are only the start of their text.
fn quoted(conflict: &Data) -> Data {
    Data::map(conflict.entries().map(|(name, part)| {
        let is_side = ["base", "parent", "child"].contains(&name);
        if is_side && !is_short(&part) {
            (name, part.preview(QUOTED).into())
        } else {
            (name, part)
        }
    }))
}

/// Every key, and the hunks of as many as there is room for.
fn cut(review: &Review) -> CommandReport {
    let mut room = MAX_PART / 2;
    let mut lines = Vec::from_iter(review.proposal.iter().flat_map(proposals::lines));
    let mut entries = Vec::new();
    for change in review.changes.items() {
        let system = field(&change, "system");
        let key = field(&change, "key");
        lines.push(plain(&format!("{system} {key:?}")));
        let mut entry = vec![("system", system), ("key", key)];
        if room > 0 {
            let view = ChangeView::new(&change);
            let hunks = view.lines.join("\n");
            if !view.is_cut && hunks.len() <= room {
                room -= hunks.len();
                lines.extend(view.lines.iter().map(|line| plain(line)));
                entry.push(("hunks", hunks.into()));
            }
        }
        entries.push(Data::map(entry));
    }
    let mut conflicts = Vec::new();
    for conflict in review.conflicts.items() {
        let place = |(name, _): &(&str, Data)| ["system", "key", "field", "stale"].contains(name);
        let kind = if conflict.get("stale").is_some() {
            "stale read of"
        } else {
            "conflict in"
        };
        let system = field(&conflict, "system");
        lines.push(plain(&format!(
            "{kind} {system} {:?}",
            field(&conflict, "key")
        )));
        conflicts.push(Data::map(conflict.entries().filter(place)));
    }
    lines.push(CUT_NOTICE.into());
    CommandReport {
        is_sized: true,
        ..CommandReport::new(Data::from_iter(entries), lines.join("\n"))
    }
    .with("conflicts", Data::from_iter(conflicts))
    .with("notice", CUT_NOTICE)
    .with("truncated", true)
}
