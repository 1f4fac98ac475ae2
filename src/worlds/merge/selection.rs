//! Merging some keys of a system, as `fs:src/` asks for, and leaving its other keys open.

use std::collections::{BTreeMap, BTreeSet};

use crate::error::{Code, Error, Result};
use crate::limits::Watchdog;
use crate::value::{Table, Text};
use crate::worlds::systems::{self, CHAT, DB, FS, LOG, notes};
use crate::worlds::{State, WorldState};

/// What a merge takes of a fork.
#[derive(Default)]
pub(super) struct Selection {
    /// The systems that it takes anything of, unless it takes all.
    pub systems: Option<Vec<String>>,
    /// The changed keys that it takes of each system which it does not take whole.
    keys: BTreeMap<usize, BTreeSet<Text>>,
}

impl Selection {
    /// Reads names of the form `SYSTEM` or `SYSTEM:PREFIX`.
    pub fn new(fork: &WorldState, only: Option<&[String]>, watchdog: &Watchdog) -> Result<Self> {
        let Some(only) = only else {
            return Ok(Self::default());
        };
        let mut names = Vec::new();
        let mut keys = BTreeMap::<usize, BTreeSet<Text>>::new();
        for wanted in only {
            let Some((name, prefix)) = wanted.split_once(':') else {
                names.push(wanted.clone());
                continue;
            };
            if !only.iter().any(|whole| whole == name) {
                let system = fork.tree.catalog.require(name)?;
                let found = changed_keys(fork, system, prefix, watchdog)?;
                keys.entry(system).or_default().extend(found);
                names.push(name.into());
            }
        }
        Ok(Self {
            systems: Some(names),
            keys,
        })
    }

    /// Whether some keys of `system` are left open.
    pub fn divides(&self, system: usize) -> bool {
        self.keys.contains_key(&system)
    }

    /// `fork` as if it had changed only the selected keys, if any system is divided.
    pub fn narrowed(&self, fork: &WorldState) -> Result<Option<WorldState>> {
        if self.keys.is_empty() {
            return Ok(None);
        }
        let mut narrowed = fork.clone();
        for (&system, keys) in &self.keys {
            let Some(slot) = narrowed.slots.get_mut(system) else {
                continue;
            };
            let head = with_values(slot.base.get()?, keys, slot.head.get()?);
            if system == FS {
                require_no_clash(&head, keys)?;
            }
            slot.head = State::Table(head);
        }
        Ok(Some(narrowed))
    }

    /// Makes the selected keys of `fork` and of its basis what they are in the parent's `merged`
    /// state of `system`, so that they are no changes any more.
    pub fn settle(&self, fork: &mut WorldState, system: usize, merged: &State) -> Result<()> {
        let (Some(keys), Some(slot)) = (self.keys.get(&system), fork.slots.get_mut(system)) else {
            return Ok(());
        };
        slot.base = State::Table(with_values(slot.base.get()?, keys, merged.get()?));
        slot.head = State::Table(with_values(slot.head.get()?, keys, merged.get()?));
        for key in keys {
            slot.marks.remove(key);
        }
        Ok(())
    }
}

/// `table` with what `source` has under `keys`.
fn with_values(table: &Table, keys: &BTreeSet<Text>, source: &Table) -> Table {
    let mut table = table.clone();
    for key in keys {
        table.set(key, source.get(key).cloned());
    }
    table
}

fn changed_keys(
    fork: &WorldState,
    system: usize,
    prefix: &str,
    watchdog: &Watchdog,
) -> Result<Vec<Text>> {
    let name = fork.tree.catalog.name(system);
    if matches!(system, LOG | CHAT) || system >= systems::COUNT {
        let message = format!("`{name}` is merged only as a whole");
        return Err(Error::bad_argument(message).with_hint("name it without a prefix"));
    }
    let slot = fork.slot(system)?;
    let base: &Table = slot.base.get()?;
    let head: &Table = slot.head.get()?;
    let mut prefix = prefix;
    if system == FS {
        prefix = prefix.strip_prefix("./").unwrap_or(prefix);
    }
    // The name of a file, a folder or a store means that one, and not `a.txt.bak` or `src2/` as well.
    let folder = Text::from(format!("{prefix}/"));
    let has_path =
        |fs: &Table| fs.get(&prefix.into()).is_some() || fs.with_prefix(&folder).next().is_some();
    let has_paths = system == FS || (system == DB && !prefix.contains('/'));
    let is_path = has_paths && !prefix.is_empty() && (has_path(base) || has_path(head));
    let is_selected = |key: &str| {
        if is_path {
            key == prefix || key.starts_with(folder.as_str())
        } else {
            key.starts_with(prefix)
        }
    };

    let mut keys = Vec::new();
    for (key, ..) in base.changes(head) {
        watchdog.check()?;
        // A file's notes go with it.
        let subject = match notes::split(key) {
            Some(("", _)) if system == FS => continue,
            Some((path, _)) if system == FS => path,
            _ => key.as_str(),
        };
        if is_selected(subject) {
            keys.push(key.clone());
        }
    }
    // A new store comes along with any of its keys.
    if let Some((store, _)) = prefix.split_once('/').filter(|_| system == DB) {
        let store = Text::from(store);
        let is_new = base.get(&store).is_none() && head.get(&store).is_some();
        if is_new && !keys.is_empty() {
            keys.push(store);
        }
    }
    if keys.is_empty() {
        let message = format!("the fork has changed nothing in `{name}` under {prefix:?}");
        return Err(Error::new(Code::NotFound, message).with_hint("its diff shows what it changed"));
    }
    Ok(keys)
}

fn require_no_clash(fs: &Table, paths: &BTreeSet<Text>) -> Result<()> {
    for path in paths {
        if !systems::is_note(path)
            && fs.get(path).is_some()
            && let Some(other) = systems::clashing_file(fs, path)
        {
            let message = format!("{path:?} takes the place of {other:?}, which is not selected");
            return Err(Error::new(Code::Conflict, message).with_hint("merge the two together"));
        }
    }
    Ok(())
}
