//! A fork's changes and conflicts, as their reviewer reads them.

pub mod model;

use std::fmt::Write;
use std::time::Duration;

use crate::{Data, Review};
use anstyle::Style;

use crate::cli::proposals;
use crate::cli::views::{ADDED, HEADING, REMOVED, WARNING, dim, field, styled};

/// How long it may take to align a text with its earlier self. After that the diff is only longer.
const PATIENCE: Duration = Duration::from_secs(1);
/// A diff shows no more lines than this, and no more bytes of one value. A script chooses its size.
const MAX_LINES: usize = 200_000;
const MAX_VALUE: usize = 1 << 20;
/// The most bytes that a value may take once it is unfolded to be compared.
const MAX_UNFOLDED: usize = 16 << 20;
/// Two values that are each this short are shown whole, and longer ones as hunks.
const SHORT_VALUE: usize = 400;
/// How much of each side a conflict quotes.
pub const QUOTED: usize = 200;
/// Bytes of which this share is text are all shown. Of random bytes, some 40% are.
const NEARLY_TEXT: f64 = 0.45;
/// Of other bytes, the runs of text of at least this length are shown. Chance makes next to none.
const TEXT_RUN: usize = 20;

/// One change, in the lines of a unified diff.
pub struct ChangeView {
    /// The system and the key.
    pub heading: String,
    pub lines: Vec<String>,
    /// Whether it is too long to show in full.
    pub is_cut: bool,
}

impl ChangeView {
    pub fn new(change: &Data) -> Self {
        let system = field(change, "system");
        let before = side(change, "before", "added");
        let after = side(change, "after", "removed");
        let lines = match system.as_str() {
            Some("fs") => file_lines(before.as_ref(), after.as_ref()),
            _ => value_lines(before.as_ref(), after.as_ref()),
        };
        Self {
            heading: format!("{system} {:?}", field(change, "key")),
            is_cut: lines.is_none(),
            lines: lines.unwrap_or_default(),
        }
    }

    fn write_to(&self, lines: &mut Vec<String>) {
        lines.push(styled(HEADING, &self.heading));
        for line in &self.lines {
            lines.push(match line.chars().next() {
                Some('+') => styled(ADDED, line),
                Some('-') => styled(REMOVED, line),
                Some(' ') => styled(Style::new(), line),
                _ => dim(line),
            });
        }
        if self.is_cut {
            lines.push(styled(WARNING, "this is too long to show"));
        }
    }
}

/// One side of a change, unless it is absent. `flag` is the field that says so of a stored `()`.
fn side(change: &Data, name: &str, flag: &str) -> Option<Data> {
    let value = field(change, name);
    let is_absent = field(change, flag).as_bool().unwrap_or(value.is_unit());
    (!is_absent).then_some(value)
}

/// Adds the lines of `changes`, and tells whether they had to be cut.
fn write_changes(changes: &Data, lines: &mut Vec<String>) -> bool {
    let mut is_cut = false;
    for change in changes.items() {
        if lines.len() > MAX_LINES {
            let heading = format!("{} {:?}", field(&change, "system"), field(&change, "key"));
            lines.push(styled(HEADING, &heading));
            is_cut = true;
            continue;
        }
        let view = ChangeView::new(&change);
        view.write_to(lines);
        is_cut |= view.is_cut;
    }
    if lines.is_empty() {
        lines.push("no changes".into());
    }
    is_cut
}

/// What a commit has changed.
pub fn changes(changes: &Data) -> String {
    let mut lines = Vec::new();
    if write_changes(changes, &mut lines) {
        lines.push(styled(WARNING, "not all is shown: `--json` has all of it"));
    }
    lines.join("\n")
}

/// The whole review. One that had to be cut has no token, since nobody can have read it.
pub fn review(review: &Review) -> String {
    let mut lines = Vec::new();
    let is_cut = write_changes(&review.changes, &mut lines);
    if let Some(proposal) = &review.proposal {
        lines.insert(0, proposals::lines(proposal).join("\n") + "\n");
    }
    for found in review.conflicts.items() {
        write_conflict(&found, &mut lines);
    }
    lines.push(if is_cut {
        let notice = "not all is shown: `diff --json` has all of it, and the review token";
        styled(WARNING, notice)
    } else {
        dim(&format!("review {}", review.token))
    });
    lines.join("\n")
}

/// A quotation of a long value may end before the sides differ, so the parent's hunks follow it.
fn write_conflict(found: &Data, lines: &mut Vec<String>) {
    lines.push(styled(REMOVED.bold(), &conflict(found)));
    let parent = field(found, "parent");
    if parent.preview(QUOTED).len() <= QUOTED || lines.len() > MAX_LINES {
        return;
    }
    let mut view = ChangeView::new(&Data::map([
        ("system", field(found, "system")),
        ("key", field(found, "key")),
        ("before", field(found, "base")),
        ("after", parent),
    ]));
    view.heading = format!("the parent's change of {}", view.heading);
    view.write_to(lines);
}

fn conflict(conflict: &Data) -> String {
    let names = field(conflict, "field");
    let path = String::from_iter(names.items().map(|name| format!("[{name:?}]")));
    let system = field(conflict, "system");
    let key = field(conflict, "key");
    let [base, parent, child] =
        ["base", "parent", "child"].map(|side| field(conflict, side).preview(QUOTED));
    let place = format!("{system} {key:?}{path}");
    if conflict.get("stale").is_some() {
        format!(
            "stale read of {place}: it was {base}; the parent has {parent}, and the fork {child}"
        )
    } else {
        format!("conflict in {place}: the parent has {parent}, and the fork {child}")
    }
}

fn value_lines(before: Option<&Data>, after: Option<&Data>) -> Option<Vec<String>> {
    let is_short = |value: &Data| value.preview(SHORT_VALUE).len() <= SHORT_VALUE;
    if let (Some(before), Some(after)) = (before, after)
        && before.type_name() == after.type_name()
        && !(is_short(before) && is_short(after))
    {
        return hunks(&unfolded(before)?, &unfolded(after)?);
    }
    let mut lines = Vec::new();
    for (sign, value) in [('-', before), ('+', after)] {
        if let Some(value) = value {
            lines.push(format!("{sign} {}", whole(value)?));
        }
    }
    Some(lines)
}

fn whole(value: &Data) -> Option<String> {
    Some(value.preview(MAX_VALUE)).filter(|shown| shown.len() <= MAX_VALUE)
}

/// A text as it is, and any other value with one line for each of its leaves, such as `["a"][0]: 1`.
fn unfolded(value: &Data) -> Option<String> {
    if let Some(text) = value.as_str() {
        return Some(text.into());
    }
    let mut lines = String::new();
    unfold(value, &mut String::new(), &mut lines)?;
    Some(lines)
}

fn unfold(value: &Data, path: &mut String, lines: &mut String) -> Option<()> {
    let fields = value
        .entries()
        .map(|(name, it)| (format!("[{:?}]", Data::from(name)), it));
    let items = value
        .items()
        .enumerate()
        .map(|(at, it)| (format!("[{at}]"), it));
    let mut is_leaf = true;
    for (step, part) in fields.chain(items) {
        is_leaf = false;
        path.push_str(&step);
        unfold(&part, path, lines)?;
        path.truncate(path.len() - step.len());
    }
    if is_leaf {
        writeln!(lines, "{path}: {}", whole(value)?).ok()?;
    }
    (lines.len() <= MAX_UNFOLDED).then_some(())
}

fn file_lines(before: Option<&Data>, after: Option<&Data>) -> Option<Vec<String>> {
    let sides = [before, after];
    let mut lines = Vec::new();
    if !sides
        .iter()
        .all(|side| side.and_then(Data::as_str).is_some())
    {
        let [old, new] = sides.map(|side| match side.and_then(Data::as_bytes) {
            Some(bytes) => format!("{} bytes", bytes.len()),
            None => "no file".into(),
        });
        lines.push(format!("{old} -> {new}"));
    }
    let [old, new] = sides.map(|side| match side {
        Some(file) => match file.as_str() {
            Some(text) => text.into(),
            None => readable(file.as_bytes().unwrap_or_default()),
        },
        None => String::new(),
    });
    lines.extend(hunks(&old, &new)?);
    Some(lines)
}

fn is_text(c: char) -> bool {
    !c.is_control() || c.is_ascii_whitespace()
}

/// The text in a file that is not UTF-8, so that one odd byte cannot hide it from its reviewer.
fn readable(bytes: &[u8]) -> String {
    let runs = || {
        let valid = bytes.utf8_chunks().map(|chunk| chunk.valid());
        valid.flat_map(|text| text.split(|c| !is_text(c)))
    };
    let text_bytes: usize = runs().map(str::len).sum();
    let mut shown = String::new();
    if text_bytes as f64 >= NEARLY_TEXT * bytes.len() as f64 {
        for chunk in bytes.utf8_chunks() {
            shown.push_str(chunk.valid());
            shown.extend(chunk.invalid().escape_ascii().map(char::from));
        }
    } else {
        for run in runs().filter(|run| run.len() >= TEXT_RUN) {
            shown.push_str(run);
            shown.push('\n');
        }
    }
    shown
}

fn hunks(old: &str, new: &str) -> Option<Vec<String>> {
    let is_long = |text: &str| text.matches(['\n', '\r']).count() > 2 * MAX_LINES;
    if is_long(old) || is_long(new) {
        return None;
    }
    let diff = similar::TextDiff::configure()
        .timeout(PATIENCE)
        .diff_lines(old, new)
        .unified_diff()
        .to_string();
    Some(diff.split_terminator('\n').map(String::from).collect())
}
