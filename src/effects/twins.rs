//! Finds a call that a Run has made under another key.
//!
//! A key is a place in the script's forks. If a time limit falls differently on resuming, the script
//! may come to a call that it has made at another place. That earlier call is the new one's twin.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use crate::worlds::Detours;

/// A capability, and the digest of its arguments.
pub(super) type CallContent = (String, [u8; 32]);

/// The calls that were made and that the Run has yet to come to, by their content.
#[derive(Default)]
pub(super) struct Twins {
    /// The keys of each, by the numbers of their receipts.
    unreached: HashMap<CallContent, BTreeMap<u64, String>>,
    /// The keys of those that have answered a call at another place.
    adopted: BTreeSet<String>,
}

impl Twins {
    pub fn after(detours: &Detours) -> Self {
        Self {
            unreached: HashMap::new(),
            adopted: detours.adopted.clone(),
        }
    }

    pub fn add(&mut self, content: CallContent, number: u64, key: String) {
        let keys = self.unreached.entry(content).or_default();
        keys.insert(number, key);
    }

    pub fn remove(&mut self, content: &CallContent, number: u64) {
        if let Some(keys) = self.unreached.get_mut(content) {
            keys.remove(&number);
            if keys.is_empty() {
                self.unreached.remove(content);
            }
        }
    }

    pub fn has(&self, content: &CallContent) -> bool {
        self.unreached.contains_key(content)
    }

    /// The key of the oldest, which from now on belongs to the call that adopts it.
    pub fn adopt(&mut self, content: &CallContent) -> Option<String> {
        let (_, key) = self.unreached.get(content)?.first_key_value()?;
        self.adopted.insert(key.clone());
        Some(key.clone())
    }

    /// The key of the call at the place `key`, which differs if another call has adopted that.
    pub fn own_key(&self, mut key: String) -> String {
        while self.adopted.contains(&key) {
            key.push('x');
        }
        key
    }

    /// What a savepoint must keep, after which the receipts count from `next_receipt`.
    pub fn detours(&self, next_receipt: u64) -> Detours {
        let keys = self.unreached.values().flat_map(BTreeMap::values);
        Detours {
            savepoint_receipt: next_receipt,
            unreached: keys.cloned().collect(),
            adopted: self.adopted.clone(),
        }
    }
}
