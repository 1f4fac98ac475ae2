//! Styles, trees and lists, as a person reads them.

use std::fmt::{self, Display, Write};
use std::io::IsTerminal;
use std::sync::LazyLock;
use std::time::{Duration, SystemTime};

use crate::{Commit, Data, Descriptor, FileAction, FileChange, Receipt, ReceiptOutcome};
use crate::{OutboxEntry, PendingReason, RunInfo, Status, SystemDescriptor};
use anstyle::{AnsiColor, Style};
use indicatif::HumanDuration;

use crate::cli::proposals;

pub const ADDED: Style = AnsiColor::Green.on_default();
pub const REMOVED: Style = AnsiColor::Red.on_default();
pub const WARNING: Style = AnsiColor::Yellow.on_default().bold();
pub const HEADING: Style = Style::new().bold();

/// A script's own control characters could steer a terminal, or hide a line from its reviewer.
fn is_hidden(c: char) -> bool {
    (c.is_control() && c != '\t') || matches!(c, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

/// Shows text with the characters that `escapes` chooses written out.
struct Escaped<T>(T, fn(char) -> bool);

impl<T: Display> Display for Escaped<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        struct Escaper<'a, 'f>(&'a mut fmt::Formatter<'f>, fn(char) -> bool);
        impl Write for Escaper<'_, '_> {
            fn write_str(&mut self, text: &str) -> fmt::Result {
                text.split_inclusive(self.1).try_for_each(|piece| {
                    match piece.char_indices().next_back() {
                        Some((at, last)) if self.1(last) => {
                            write!(self.0, "{}{}", &piece[..at], last.escape_default())
                        }
                        _ => self.0.write_str(piece),
                    }
                })
            }
        }
        write!(Escaper(f, self.1), "{}", self.0)
    }
}

/// A script's text for stdout: exact in a file or a pipe, and harmless on a terminal.
pub fn for_stdout(text: impl Display) -> impl Display {
    static IS_TERMINAL: LazyLock<bool> = LazyLock::new(|| std::io::stdout().is_terminal());
    Escaped(
        text,
        if *IS_TERMINAL {
            |c| c != '\n' && is_hidden(c)
        } else {
            |_| false
        },
    )
}

/// One line in a style.
pub fn styled(style: Style, text: &str) -> String {
    format!("{style}{}{style:#}", Escaped(text, is_hidden))
}

pub fn warning(text: &str) -> String {
    format!(
        "{}: {}",
        styled(WARNING, "warning"),
        Escaped(text, |c| c != '\n' && is_hidden(c))
    )
}

pub fn plain(text: &str) -> String {
    styled(Style::new(), text)
}

pub fn dim(text: &str) -> String {
    styled(Style::new().dimmed(), text)
}

pub fn field(data: &Data, key: &str) -> Data {
    data.get(key).unwrap_or_default()
}

/// What an import or an export did, or would do.
pub fn file_changes(changes: &[FileChange], is_dry_run: bool) -> String {
    let line = |change: &FileChange| {
        let (style, verb) = match change.action {
            FileAction::Add => (ADDED, "add"),
            FileAction::Change => (Style::new(), "change"),
            FileAction::Merge => (Style::new(), "merge"),
            FileAction::Remove => (REMOVED, "remove"),
            FileAction::Keep => (Style::new().dimmed(), "keep"),
            _ => (Style::new().dimmed(), "skip"),
        };
        let why = match (change.action, change.cause) {
            (_, Some(cause)) => format!("  ({cause})"),
            (FileAction::Keep, None) => "  (edited at the destination)".into(),
            _ => String::new(),
        };
        styled(style, &format!("{verb:6} {}{why}", change.path))
    };
    let is_copied =
        |change: &&FileChange| !matches!(change.action, FileAction::Keep | FileAction::Skip);
    let summary = match (
        changes.iter().filter(is_copied).count(),
        if is_dry_run {
            "would change"
        } else {
            "changed"
        },
    ) {
        (0, _) => "no changes".into(),
        (1, verb) => format!("1 file {verb}"),
        (count, verb) => format!("{count} files {verb}"),
    };
    Vec::from_iter(changes.iter().map(line).chain([summary])).join("\n")
}

/// The open systems of a world that `keep` chooses.
fn open_systems(world: &Descriptor, keep: fn(&SystemDescriptor) -> bool) -> String {
    let mut names = Vec::new();
    for system in world.systems() {
        if system.status() == Status::Open && keep(system) {
            names.push(system.name());
        }
    }
    names.sort_unstable();
    names.join(", ")
}

pub fn settlement(world: &Descriptor) -> String {
    let name = world.name().unwrap_or_default();
    match world.status() {
        Status::Open => {
            let open = open_systems(world, |_| true);
            format!("{name} is settled in part; still open: {open}")
        }
        Status::Merged => format!("{name} is merged"),
        Status::Discarded => format!("{name} is discarded"),
    }
}

/// Worlds of which each comes before its children.
pub fn tree(worlds: &[Descriptor]) -> String {
    let mut lines = Vec::new();
    // The id of each, and what stands before the branches of its children.
    let mut ancestors = Vec::<(String, String)>::new();
    for (at, world) in worlds.iter().enumerate() {
        let parent = world.parent();
        while ancestors
            .last()
            .is_some_and(|(id, _)| Some(id) != parent.as_ref())
        {
            ancestors.pop();
        }
        let is_last = worlds[at + 1..]
            .iter()
            .all(|later| later.parent() != parent);
        let (branch, indent) = match ancestors.last() {
            Some((_, indent)) if is_last => (format!("{indent}└─ "), format!("{indent}   ")),
            Some((_, indent)) => (format!("{indent}├─ "), format!("{indent}│  ")),
            None => Default::default(),
        };
        let name = world.name().unwrap_or_default();
        let mut line = format!("{branch}{name}  {}", dim(&world.id()));
        let changed = open_systems(world, SystemDescriptor::is_written);
        if parent.is_some() && !changed.is_empty() {
            line += &format!("  changed {changed}");
        }
        lines.push(line);
        ancestors.push((world.id(), indent));
    }
    lines.join("\n")
}

fn table<const N: usize>(what: &str, heading: [&str; N], rows: Vec<[String; N]>) -> String {
    if rows.is_empty() {
        return format!("no {what}");
    }
    let rows = Vec::from_iter([heading.map(String::from)].into_iter().chain(rows));
    let widths: [usize; N] = std::array::from_fn(|column| {
        rows.iter()
            .map(|row| row[column].chars().count())
            .max()
            .unwrap_or(0)
    });
    let line = |(at, row): (usize, &[String; N])| {
        let cells = String::from_iter(
            row.iter()
                .zip(widths)
                // A call is shown whole, and may be wider than a format can pad.
                .map(|(cell, width)| {
                    format!("{cell}{}", " ".repeat(width + 2 - cell.chars().count()))
                }),
        );
        styled(
            if at == 0 { HEADING } else { Style::new() },
            cells.trim_end(),
        )
    };
    Vec::from_iter(rows.iter().enumerate().map(line)).join("\n")
}

pub fn run_status(run: &RunInfo) -> String {
    Data::from_serde(run.status).unwrap_or_default().to_string()
}

pub fn runs(runs: &[RunInfo]) -> String {
    let row = |run: &RunInfo| {
        let site = run.savepoint.clone().unwrap_or_else(|| "its start".into());
        let site = Some(site).filter(|_| run.resumable);
        let error = run.error.as_deref().unwrap_or_default();
        [
            run.name.clone(),
            run.id.clone(),
            run_status(run),
            run.script.clone(),
            site.unwrap_or_default(),
            error.chars().take(80).collect(),
        ]
    };
    let mut text = table(
        "Runs",
        ["name", "world", "status", "script", "resumes at", "error"],
        runs.iter().map(row).collect(),
    );
    let mut pending = Vec::new();
    for run in runs.iter().filter(|run| run.resumable) {
        for it in &run.pending {
            let need = match it.reason {
                PendingReason::Approval => "approval",
                PendingReason::Question => "an answer",
                _ => "a retry or its result",
            };
            let shown = call(&it.tool, &it.args());
            pending.push([run.name.clone(), it.key.clone(), need.into(), shown]);
        }
    }
    if !pending.is_empty() {
        text += "\n\n";
        text += &table("calls", ["run", "key", "needs", "call"], pending);
    }
    text
}

/// A call in full, on one line, with nothing in it that a terminal would hide or obey.
pub fn call(tool: &str, args: &Data) -> String {
    let args = Vec::from_iter(args.items().map(|arg| format!("{arg:?}")));
    Escaped(format!("{tool}({})", args.join(", ")), is_hidden).to_string()
}

pub fn outbox(entries: &[OutboxEntry]) -> String {
    let row = |entry: &OutboxEntry| [entry.key.clone(), call(&entry.tool, &entry.args)];
    let rows = entries.iter().map(row).collect();
    table("calls to send", ["key", "call"], rows)
}

/// How long before now `time` was, which is in seconds since 1970.
pub fn age(time: f64) -> String {
    let now = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default();
    let age = Duration::try_from_secs_f64(now.as_secs_f64() - time);
    format!("{} ago", HumanDuration(age.unwrap_or_default()))
}

pub fn history(commits: &[Commit]) -> String {
    let row = |commit: &Commit| {
        [
            commit.id.to_string(),
            age(commit.time),
            commit.by.clone(),
            commit.what.clone(),
        ]
    };
    let rows = commits.iter().map(row).collect();
    let table = table("commits", ["id", "time", "by", "what"], rows);
    let mut rows = table.lines();
    let mut lines = Vec::from_iter(rows.next().map(String::from));
    for (row, commit) in rows.zip(commits) {
        lines.push(row.into());
        let details = commit.proposal.iter().flat_map(proposals::lines);
        lines.extend(details.map(|line| format!("    {line}")));
    }
    lines.join("\n")
}

pub fn receipts(receipts: &[Receipt]) -> String {
    let row = |receipt: &Receipt| {
        let cost = Vec::from_iter(
            receipt
                .cost
                .iter()
                .map(|(resource, amount)| format!("{amount} {resource}")),
        );
        let outcome = match &receipt.outcome {
            ReceiptOutcome::Done => "done".into(),
            ReceiptOutcome::Unfinished => "unfinished".into(),
            ReceiptOutcome::Refused(code) => format!("refused: {code}"),
            ReceiptOutcome::Failed(code) => format!("failed: {code}"),
        };
        [
            age(receipt.time),
            receipt.within.clone(),
            receipt.fork.clone().unwrap_or_default(),
            receipt.capability.clone(),
            cost.join(", "),
            outcome,
            receipt.args().map(|it| it.preview(60)).unwrap_or_default(),
        ]
    };
    table(
        "receipts",
        [
            "time",
            "world",
            "fork",
            "capability",
            "cost",
            "outcome",
            "arguments",
        ],
        receipts.iter().map(row).collect(),
    )
}
