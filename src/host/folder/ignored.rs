//! What the `.gitignore` files inside a folder name.

use std::collections::HashMap;

use ignore::gitignore::{Gitignore, GitignoreBuilder};

use super::disk::{Folder, ends_of_parts};
use crate::error::{Code, Error, Result};
use crate::limits::Meter;

/// The rules of one folder, each file of which is read when it is first needed.
pub struct Ignored<'a> {
    folder: &'a Folder,
    /// By the path of the directory that they lie in, which is empty or ends with a slash.
    rules: HashMap<String, Gitignore>,
}

impl<'a> Ignored<'a> {
    pub fn new(folder: &'a Folder) -> Self {
        Self {
            folder,
            rules: HashMap::new(),
        }
    }

    /// Whether the file at `path` is ignored, by its own name or by one of its directories'.
    pub fn has_file(&mut self, path: &str, meter: &Meter) -> Result<bool> {
        for end in ends_of_parts(path) {
            // A directory's path takes its slash along.
            let entry = path.get(..=end).unwrap_or(path);
            if self.has_entry(entry, meter)? {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// Whether the nearest rule for `entry` ignores it. A directory's path ends with a slash.
    pub fn has_entry(&mut self, entry: &str, meter: &Meter) -> Result<bool> {
        let is_directory = entry.ends_with('/');
        let path = entry.trim_end_matches('/');
        let starts = path.rmatch_indices('/').map(|(slash, _)| slash + 1);
        for start in starts.chain([0]) {
            let (directory, rest) = path.split_at(start);
            if !self.rules.contains_key(directory) {
                let rules = self.read_rules(directory, meter)?;
                self.rules.insert(directory.into(), rules);
            }
            let found = self.rules[directory].matched(rest, is_directory);
            if !found.is_none() {
                return Ok(found.is_ignore());
            }
        }
        Ok(false)
    }

    fn read_rules(&self, directory: &str, meter: &Meter) -> Result<Gitignore> {
        let path = format!("{directory}.gitignore");
        let found = self.folder.root.join(&path).symlink_metadata();
        if !found.is_ok_and(|found| found.is_file()) {
            return Ok(Gitignore::empty());
        }
        let bytes = self.folder.read_bytes(&path, meter)?;
        // This follows a byte-order mark, such as PowerShell's for UTF-16.
        let (text, ..) = encoding_rs::UTF_8.decode(&bytes);
        let mut builder = GitignoreBuilder::new(".");
        for line in text.lines() {
            meter.check_clock()?;
            // As in git, a malformed pattern matches nothing.
            let _ = builder.add_line(None, &with_literal_braces(line));
        }
        builder.build().map_err(|error| {
            let place = self.folder.name.join(&path);
            Error::new(Code::BadFile, format!("{}: {error}", place.display()))
                .with_hint("give it fewer or simpler patterns")
        })
    }
}

/// To git a brace is a plain character, where the matcher would read `{a,b}` as a choice.
fn with_literal_braces(pattern: &str) -> String {
    let mut escaped = String::new();
    let mut is_escaped = false;
    for character in pattern.chars() {
        if matches!(character, '{' | '}') && !is_escaped {
            escaped.push('\\');
        }
        escaped.push(character);
        is_escaped = character == '\\' && !is_escaped;
    }
    escaped
}
