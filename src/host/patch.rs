//! A fork's changes to its files, in the form that `git apply` takes.

use std::time::{Duration, Instant};

use similar::{Algorithm, DiffTag};

use super::World;
use crate::error::Result;
use crate::value::{Data, Table};
use crate::worlds::systems::{FS, notes};

/// How many unchanged lines stand around a change.
const CONTEXT: usize = 3;
/// How long it may take to align a file with its earlier self. After that the patch is only longer.
const PATIENCE: Duration = Duration::from_secs(1);
/// What aligning takes for each line.
const BYTES_PER_LINE: usize = 64;

impl World {
    /// What this fork has changed in `fs` since its basis, as a patch for `git apply`.
    ///
    /// A binary file is compared by line too, as by `git diff --text`, so a patch need not be UTF-8.
    pub fn patch(&self) -> Result<Vec<u8>> {
        self.require_no_stopped_run()?;
        let world = self.committed()?;
        self.parent_to_settle_with()?;
        let watchdog = self.root_meter(Vec::new()).watchdog();
        let mut patch = Vec::new();
        for changed in world.diff(Some(&["fs".into()]), &watchdog)? {
            let change = changed.change;
            let path = change.key.as_str().unwrap_or_default();
            let before = change.before.as_ref().map(contents);
            let after = change.after.as_ref().map(contents);
            if before == after {
                continue;
            }
            let sides = [before, after].map(Option::unwrap_or_default);
            let room = sides
                .map(|side| side.len() + BYTES_PER_LINE * memchr::memchr_iter(b'\n', side).count());
            watchdog.require(patch.len() + room[0] + room[1])?;

            let slot = world.slot(FS)?;
            let mut old_name = quoted("a", path);
            let mut new_name = quoted("b", path);
            let mut header = format!("diff --git {old_name} {new_name}\n");
            if before.is_none() {
                header += &format!("new file mode {}\n", git_mode(slot.head.get()?, path));
                old_name = "/dev/null".into();
            }
            if after.is_none() {
                header += &format!("deleted file mode {}\n", git_mode(slot.base.get()?, path));
                new_name = "/dev/null".into();
            }
            if sides[0] != sides[1] {
                header += &format!("--- {old_name}\n+++ {new_name}\n");
            }
            patch.extend(header.bytes());
            write_hunks(sides[0], sides[1], &mut patch);
        }
        Ok(patch)
    }
}

fn contents(file: &Data) -> &[u8] {
    match file.as_str() {
        Some(text) => text.as_bytes(),
        None => file.as_bytes().unwrap_or_default(),
    }
}

fn git_mode(fs: &Table, path: &str) -> &'static str {
    match notes::mode(fs, path) {
        Some(mode) if mode & 0o100 != 0 => "100755",
        _ => "100644",
    }
}

/// `side/path`, as a string of C if it has anything that could be misread.
fn quoted(side: &str, path: &str) -> String {
    let is_plain = |byte: u8| byte.is_ascii_graphic() && !b"\"\\".contains(&byte);
    if path.bytes().all(is_plain) {
        return format!("{side}/{path}");
    }
    let mut name = format!("\"{side}/");
    for byte in path.bytes() {
        if is_plain(byte) || byte == b' ' {
            name.push(byte.into());
        } else {
            name += &format!("\\{byte:03o}");
        }
    }
    name + "\""
}

fn write_hunks(old: &[u8], new: &[u8], patch: &mut Vec<u8>) {
    // For git only a line feed ends a line.
    let old = Vec::from_iter(old.split_inclusive(|&byte| byte == b'\n'));
    let new = Vec::from_iter(new.split_inclusive(|&byte| byte == b'\n'));
    let deadline = Some(Instant::now() + PATIENCE);
    let steps = similar::capture_diff_slices_deadline(Algorithm::Myers, &old, &new, deadline);
    // Where the next hunk's lines lie in the new file, relative to the old one.
    let mut growth = 0_isize;
    for hunk in similar::group_diff_ops(steps, CONTEXT) {
        let Some(first) = hunk.first() else { continue };
        let old_start = first.old_range().start;
        let old_count: usize = hunk.iter().map(|step| step.old_range().len()).sum();
        let new_count: usize = hunk.iter().map(|step| step.new_range().len()).sum();
        let old_span = span(old_start, old_count);
        let new_span = span(old_start.saturating_add_signed(growth), new_count);
        growth += new_count.cast_signed() - old_count.cast_signed();
        patch.extend(format!("@@ -{old_span} +{new_span} @@\n").bytes());
        for step in hunk {
            if step.tag() == DiffTag::Equal {
                write_lines(b' ', &old[step.old_range()], patch);
            } else {
                write_lines(b'-', &old[step.old_range()], patch);
                write_lines(b'+', &new[step.new_range()], patch);
            }
        }
    }
}

/// An empty range is named by the line before it.
fn span(start: usize, count: usize) -> String {
    format!("{},{count}", start + usize::from(count > 0))
}

fn write_lines(sign: u8, lines: &[&[u8]], patch: &mut Vec<u8>) {
    for line in lines {
        patch.push(sign);
        patch.extend_from_slice(line);
        if !line.ends_with(b"\n") {
            patch.extend_from_slice(b"\n\\ No newline at end of file\n");
        }
    }
}
