//! Styles, trees and lists, as a person reads them.

use std::fmt::{self, Display, Write};
use std::io::IsTerminal;
use std::sync::LazyLock;
use std::time::{Duration, SystemTime};

use anstyle::{AnsiColor, Style};
use indicatif::HumanDuration;
use manyworlds::{Data, FileAction, FileChange, Receipt, ReceiptOutcome};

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
        struct Filter<'a, 'f>(&'a mut fmt::Formatter<'f>, fn(char) -> bool);
        impl Write for Filter<'_, '_> {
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
        write!(Filter(f, self.1), "{}", self.0)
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

/// The systems of a descriptor that `keep` chooses.
fn systems(descriptor: &Data, keep: impl Fn(&Data) -> bool) -> String {
    let systems = field(descriptor, "systems");
    Vec::from_iter(
        systems
            .entries()
            .filter(|(_, about)| keep(about))
            .map(|(name, _)| name),
    )
    .join(", ")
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
        ancestors.truncate(
            ancestors
                .iter()
                .rposition(|(id, _)| *id == parent)
                .map_or(0, |found| found + 1),
        );
        let is_last = descriptors[at + 1..]
            .iter()
            .all(|later| field(later, "parent") != parent);
        let (branch, indent) = match ancestors.last() {
            Some((_, indent)) if is_last => (format!("{indent}└─ "), format!("{indent}   ")),
            Some((_, indent)) => (format!("{indent}├─ "), format!("{indent}│  ")),
            None => Default::default(),
        };
        let changed = systems(world, |about| {
            !parent.is_unit()
                && about.get("status").is_none()
                && about.get("head") != about.get("base")
        });
        let changed = if changed.is_empty() {
            changed
        } else {
            format!("  changed {changed}")
        };
        lines.push(format!(
            "{branch}{}  {}{changed}",
            field(world, "name"),
            dim(&field(world, "id").to_string())
        ));
        ancestors.push((field(world, "id"), indent));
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
                .map(|(cell, width)| format!("{cell:width$}  ")),
        );
        styled(
            if at == 0 { HEADING } else { Style::new() },
            cells.trim_end(),
        )
    };
    Vec::from_iter(rows.iter().enumerate().map(line)).join("\n")
}

pub fn runs(runs: &[Data]) -> String {
    let row = |run: &Data| {
        let [name, id, status, script, site, error] =
            ["name", "id", "status", "script", "savepoint", "error"]
                .map(|key| field(run, key).to_string());
        let site = if field(run, "resumable") == true.into() {
            site
        } else {
            String::new()
        };
        [
            name,
            id,
            status,
            script,
            site,
            error.chars().take(80).collect(),
        ]
    };
    table(
        "Runs",
        ["name", "world", "status", "script", "resumes at", "error"],
        runs.iter().map(row).collect(),
    )
}

pub fn receipts(receipts: &[Receipt]) -> String {
    let now = SystemTime::UNIX_EPOCH
        .elapsed()
        .unwrap_or_default()
        .as_secs_f64();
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
            format!(
                "{} ago",
                HumanDuration(Duration::try_from_secs_f64(now - receipt.time).unwrap_or_default())
            ),
            receipt.within.clone(),
            receipt.capability.clone(),
            cost.join(", "),
            outcome,
        ]
    };
    table(
        "receipts",
        ["time", "world", "capability", "cost", "outcome"],
        receipts.iter().map(row).collect(),
    )
}
