//! Diffs, trees and lists, as a person reads them.

use std::time::Duration;

use anstyle::{AnsiColor, Style};
use manyworlds::{Data, Receipt, ReceiptOutcome, Review};

const ADDED: Style = AnsiColor::Green.on_default();
const REMOVED: Style = AnsiColor::Red.on_default();
const HEADING: Style = Style::new().bold();
/// How long it may take to align a file with its earlier self. After that the diff is only longer.
const PATIENCE: Duration = Duration::from_secs(1);

/// Text in a style. A script's own control characters could hide a line from its reviewer.
fn styled(style: Style, text: &str) -> String {
    let is_hidden = |c: char| {
        (c.is_control() && c != '\t') || matches!(c, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
    };
    let shown =
        text.chars().map(|c| if is_hidden(c) { c.escape_default().to_string() } else { c.to_string() });
    format!("{style}{}{style:#}", String::from_iter(shown))
}

pub fn dim(text: &str) -> String {
    styled(Style::new().dimmed(), text)
}

fn field(data: &Data, key: &str) -> Data {
    data.get(key).unwrap_or_default()
}

pub fn review(review: &Review) -> String {
    let mut lines = Vec::new();
    for change in review.changes.items() {
        let [system, key, before, after] =
            ["system", "key", "before", "after"].map(|key| field(&change, key));
        lines.push(styled(HEADING, &format!("{system} {key:?}")));
        if system.as_str() == Some("fs") {
            lines.extend(file_change(&before, &after));
            continue;
        }
        lines.extend((!before.is_unit()).then(|| styled(REMOVED, &format!("- {before:?}"))));
        lines.extend((!after.is_unit()).then(|| styled(ADDED, &format!("+ {after:?}"))));
    }
    if lines.is_empty() {
        lines.push("no changes".into());
    }
    for conflict in review.conflicts.items() {
        let path = String::from_iter(field(&conflict, "field").items().map(|name| format!("[{name:?}]")));
        let [parent, child] = ["parent", "child"].map(|side| field(&conflict, side).preview(200));
        let place = format!("{} {:?}{path}", field(&conflict, "system"), field(&conflict, "key"));
        lines.push(styled(
            REMOVED.bold(),
            &format!("conflict in {place}: the parent has {parent}, and the fork {child}"),
        ));
    }
    lines.push(dim(&format!("review {}", review.token)));
    lines.join("\n")
}

fn file_change(before: &Data, after: &Data) -> Vec<String> {
    let text = |side: &Data| side.as_str().or(side.is_unit().then_some("")).map(String::from);
    let size =
        |side: &Data| side.as_bytes().map_or("no file".into(), |bytes| format!("{} bytes", bytes.len()));
    let summary = dim(&format!("{} -> {}", size(before), size(after)));
    let (Some(old), Some(new)) = (text(before), text(after)) else { return vec![summary] };
    let diff =
        similar::TextDiff::configure().timeout(PATIENCE).diff_lines(&old, &new).unified_diff().to_string();
    let line = |line: &str| match line.chars().next() {
        Some('+') => styled(ADDED, line),
        Some('-') => styled(REMOVED, line),
        Some(' ') => styled(Style::new(), line),
        _ => dim(line),
    };
    (before.is_unit() || after.is_unit())
        .then_some(summary)
        .into_iter()
        .chain(diff.lines().map(line))
        .collect()
}

/// The systems of a descriptor that `keep` chooses.
fn systems(descriptor: &Data, keep: impl Fn(&Data) -> bool) -> String {
    let systems = field(descriptor, "systems");
    Vec::from_iter(systems.entries().filter(|(_, about)| keep(about)).map(|(name, _)| name)).join(", ")
}

pub fn settlement(descriptor: &Data) -> String {
    let (name, status) = (field(descriptor, "name"), field(descriptor, "status"));
    match status.as_str() {
        Some("open") => format!(
            "{name} is settled in part; still open: {}",
            systems(descriptor, |about| about.get("status").is_none())
        ),
        _ => format!("{name} is {status}"),
    }
}

/// Descriptors in which each world comes before its children.
pub fn tree(descriptors: &[Data]) -> String {
    let (mut lines, mut ancestors) = (Vec::new(), Vec::<(Data, String)>::new());
    for (at, world) in descriptors.iter().enumerate() {
        let parent = field(world, "parent");
        ancestors.truncate(ancestors.iter().rposition(|(id, _)| *id == parent).map_or(0, |found| found + 1));
        let is_last = descriptors[at + 1..].iter().all(|later| field(later, "parent") != parent);
        let (branch, indent) = match ancestors.last() {
            Some((_, indent)) if is_last => (format!("{indent}└─ "), format!("{indent}   ")),
            Some((_, indent)) => (format!("{indent}├─ "), format!("{indent}│  ")),
            None => Default::default(),
        };
        let changed = systems(world, |about| {
            !parent.is_unit() && about.get("status").is_none() && about.get("head") != about.get("base")
        });
        let changed = if changed.is_empty() { changed } else { format!("  changed {changed}") };
        lines.push(format!(
            "{branch}{}  {}{changed}",
            field(world, "name"),
            dim(&field(world, "id").to_string())
        ));
        ancestors.push((field(world, "id"), indent));
    }
    lines.join("\n")
}

fn table<const N: usize>(heading: [&str; N], rows: Vec<[String; N]>) -> String {
    let rows = Vec::from_iter([heading.map(String::from)].into_iter().chain(rows));
    let widths: [usize; N] =
        std::array::from_fn(|column| rows.iter().map(|row| row[column].chars().count()).max().unwrap_or(0));
    let line = |(at, row): (usize, &[String; N])| {
        let cells = String::from_iter(row.iter().zip(widths).map(|(cell, width)| format!("{cell:width$}  ")));
        styled(if at == 0 { HEADING } else { Style::new() }, cells.trim_end())
    };
    Vec::from_iter(rows.iter().enumerate().map(line)).join("\n")
}

pub fn runs(runs: &[Data]) -> String {
    let row = |run: &Data| {
        let [name, id, status, script, site, error] =
            ["name", "id", "status", "script", "savepoint", "error"].map(|key| field(run, key).to_string());
        let site = if field(run, "resumable") == true.into() { site } else { String::new() };
        [name, id, status, script, site, error.chars().take(80).collect()]
    };
    table(["name", "world", "status", "script", "resumes at", "error"], runs.iter().map(row).collect())
}

pub fn receipts(receipts: &[Receipt]) -> String {
    let row = |receipt: &Receipt| {
        let cost =
            Vec::from_iter(receipt.cost.iter().map(|(resource, amount)| format!("{amount} {resource}")));
        let outcome = match &receipt.outcome {
            ReceiptOutcome::Done => "done".into(),
            ReceiptOutcome::Refused(code) => format!("refused: {code}"),
            ReceiptOutcome::Failed(code) => format!("failed: {code}"),
        };
        [
            format!("{:.3}", receipt.time),
            receipt.within.clone(),
            receipt.capability.clone(),
            cost.join(", "),
            outcome,
        ]
    };
    table(["time", "world", "capability", "cost", "outcome"], receipts.iter().map(row).collect())
}
