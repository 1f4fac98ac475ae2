//! A world's history. A commit names the trees of its systems, which share all that did not change.

use std::collections::BTreeMap;
use std::ops::Range;
use std::time::SystemTime;

use super::commit::MirroredWorld;
use super::database::Database;
use super::disk::Batch;
use super::layers::{self, Layers};
use super::objects::Objects;
use super::reader::ValueReader;
use super::records::{StoredCommit, decode};
use super::tree::{Comparison, EntryPosition, StoredTree};
use super::types::Types;
use super::{corrupt, keys};
use crate::error::{Code, Error, Remedy, Result};
use crate::limits::Watchdog;
use crate::value::{Text, Value};
use crate::worlds::{Commit, CommitStep, Id, Stamp, State, systems};

/// How many of a system's changed keys a commit's description names, and how many bytes of each.
const NAMED_KEYS: usize = 3;
const KEY_BYTES: usize = 60;

/// Adds the changes to one world's history to a batch.
pub struct HistoryWriter<'a> {
    prefix: Vec<u8>,
    old: Option<&'a MirroredWorld>,
    kept: Range<u64>,
    batch: &'a mut Batch,
}

impl<'a> HistoryWriter<'a> {
    pub fn new(root: &str, id: Id, old: Option<&'a MirroredWorld>, batch: &'a mut Batch) -> Self {
        Self {
            prefix: keys::history(root, id),
            old,
            kept: old.map(|old| old.history.clone()).unwrap_or_default(),
            batch,
        }
    }

    /// Adds a commit if the systems in `layers` have changed or a proposal is merged, and then keeps the last `capacity`.
    pub fn record(
        &mut self,
        objects: &Objects,
        stamp: &Stamp,
        layers: &Layers,
        capacity: u64,
    ) -> Result<()> {
        // A fork's history begins at its basis.
        let before = match self.old.filter(|old| !old.is_running) {
            Some(old) => layers::trees(&old.layers, layers::system_of_head),
            None => layers::trees(layers, layers::system_of_base),
        };
        let mut commit = StoredCommit {
            time: SystemTime::UNIX_EPOCH
                .elapsed()
                .unwrap_or_default()
                .as_secs_f64(),
            stamp: stamp.clone(),
            summaries: BTreeMap::new(),
            before,
            after: layers::trees(layers, layers::system_of_head),
        };
        for system in commit.systems() {
            let [before, after] = commit.trees_of(&system);
            if let Some(summary) = summarize(objects, &system, before, after)? {
                commit.summaries.insert(system, summary);
            }
        }
        if commit.summaries.is_empty() && !commit.merges_a_proposal() {
            return Ok(());
        }
        // Ids start at 1.
        self.kept = self.kept.start.max(1)..self.kept.end.max(1);
        let key = keys::numbered(&self.prefix, self.kept.end);
        self.batch.rows.insert(key, Some(commit.to_row()?));
        self.kept.end += 1;
        self.keep_last(capacity);
        Ok(())
    }

    pub fn keep_last(&mut self, count: u64) {
        while self.kept.end.saturating_sub(self.kept.start) > count {
            let key = keys::numbered(&self.prefix, self.kept.start);
            self.batch.rows.insert(key, None);
            self.kept.start += 1;
        }
    }

    /// The ids of the commits that are then kept.
    pub fn kept(self) -> Range<u64> {
        self.kept
    }
}

/// What has changed in a system, in a few words, if anything has that a script could see.
fn summarize(
    objects: &Objects,
    system: &str,
    before: StoredTree,
    after: StoredTree,
) -> Result<Option<String>> {
    if before == after {
        return Ok(None);
    }
    let mut named = Vec::new();
    let mut count = 0;
    Comparison::new(objects, before, after)?.for_each(&mut |old, new| {
        let Some(EntryPosition::Key(key)) = new.or(old).map(|entry| &entry.position) else {
            return Ok(());
        };
        let key = Text::from(std::str::from_utf8(key).map_err(corrupt)?);
        if system == "fs" && systems::is_note(&key) {
            return Ok(());
        }
        if system == "chat" && systems::chat::is_index(&key) {
            return Ok(());
        }
        count += 1;
        if named.len() < NAMED_KEYS {
            named.push(key);
        }
        Ok(())
    })?;
    let quote = |key: &Text| Value::from(key.clone()).preview(KEY_BYTES);
    let keys = Vec::from_iter(named.iter().map(quote)).join(", ");
    Ok(match count {
        0 => None,
        _ if matches!(system, "log" | "chat") => Some(format!("{system} +{count}")),
        // An embedder's system is one value under the empty key.
        1 if named[0].is_empty() => Some(system.into()),
        1..=NAMED_KEYS => Some(format!("{system} {keys}")),
        _ => Some(format!("{system} {keys} and {} more", count - NAMED_KEYS)),
    })
}

/// Reads one world's history.
pub struct HistoryReader<'a> {
    pub database: &'a Database,
    pub types: Types<'a>,
    pub prefix: Vec<u8>,
    pub world: &'a MirroredWorld,
}

impl HistoryReader<'_> {
    pub fn list(&self, is_visible: &dyn Fn(&str) -> bool) -> Result<Vec<Commit>> {
        let range = keys::numbered_range(&self.prefix, self.world.history.clone());
        let mut commits = Vec::new();
        for row in self.database.range(range).rev() {
            let (key, row) = row?;
            let mut stored: StoredCommit = decode(&row)?;
            let changed_nothing = stored.summaries.is_empty();
            stored.summaries.retain(|system, _| is_visible(system));
            if changed_nothing || !stored.summaries.is_empty() {
                commits.push(describe(keys::number_of(&key), &stored));
            }
        }
        Ok(commits)
    }

    fn stored(&self, id: u64) -> Result<StoredCommit> {
        let kept = &self.world.history;
        if !kept.contains(&id) {
            let hint = if kept.is_empty() {
                "no commit of it is kept".into()
            } else {
                format!("its commits {} to {} are kept", kept.start, kept.end - 1)
            };
            let message = format!("the world's history has no commit {id}");
            let error = Error::new(Code::NotFound, message);
            return Err(error.with_hint(hint).with_remedy(Remedy::ListHistory));
        }
        let row = self.database.get(&keys::numbered(&self.prefix, id))?;
        decode(&row.ok_or_else(|| corrupt("a commit is missing"))?)
    }

    pub fn steps(&self, id: u64, watchdog: &Watchdog) -> Result<(Commit, Vec<CommitStep>)> {
        let stored = self.stored(id)?;
        let objects = Objects::new(self.database);
        let mut reader = ValueReader::new(&objects, self.types, Some(watchdog));
        let mut steps = Vec::new();
        for name in stored.summaries.keys() {
            let [before, after] = stored.trees_of(name);
            let [before, after] = reader.differences(before, after)?;
            steps.push(CommitStep {
                system: self.types.system(name)?,
                before,
                after,
            });
        }
        Ok((describe(id, &stored), steps))
    }

    pub fn states(&self, id: u64, watchdog: &Watchdog) -> Result<Vec<(usize, State)>> {
        let stored = self.stored(id)?;
        let objects = Objects::new(self.database);
        let mut reader = ValueReader::new(&objects, self.types, Some(watchdog));
        let mut states = Vec::new();
        for system in 0..self.types.catalog.len() {
            let name = self.types.catalog.name(system);
            let [_, then] = stored.trees_of(name);
            let now = self.world.layers.get(&layers::head(name));
            let now = now.cloned().unwrap_or_default();
            if now.tree == then {
                continue;
            }
            let state = if then.root.is_some() {
                let table = reader.table_from(&now, then)?;
                self.types.state_of(system, &table)?
            } else {
                self.types.catalog.driver(system).open()?
            };
            states.push((system, state));
        }
        Ok(states)
    }
}

fn describe(id: u64, stored: &StoredCommit) -> Commit {
    let mut summaries = Vec::from_iter(stored.summaries.values().map(String::as_str));
    if summaries.is_empty() {
        summaries.push("no changes");
    }
    let merged = stored.stamp.merged.as_deref();
    Commit {
        id,
        time: stored.time,
        by: stored.stamp.by.to_string(),
        what: format!("{}: {}", stored.stamp.action, summaries.join("; ")),
        world: merged.map(|fork| fork.id.to_string()),
        proposal: merged.and_then(|fork| fork.proposal.clone()),
    }
}
