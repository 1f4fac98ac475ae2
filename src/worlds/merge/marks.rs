//! Keeps the marks of `kb` and `db` true when a merge or a refresh mixes two worlds' values.

use crate::value::{Map, Table, Text};
use crate::worlds::access::{KeyedView, Mark, is_same};
use crate::worlds::{Slot, State, WorldState};

fn patched_keys(marks: &Table) -> impl Iterator<Item = &Text> {
    let patched = marks
        .iter()
        .filter(|(_, mark)| Mark::of(mark) == Mark::Patched);
    patched.map(|(key, _)| key)
}

impl Slot {
    /// The basis with an empty map under each key that this fork made by patching, and `parent`
    /// has made too, so that their fields merge. It is `None` if there is no such key.
    pub(super) fn base_for_patches(&self, parent: &State) -> Option<State> {
        let base = self.base.as_table()?;
        let parent = parent.as_table()?;
        let mut widened = None;
        for key in patched_keys(&self.marks) {
            let parent_has_map = parent.get(key).is_some_and(|it| it.as_map().is_some());
            if parent_has_map && base.get(key).is_none() {
                let widened = widened.get_or_insert_with(|| base.clone());
                widened.insert(key.clone(), Map::new().into());
            }
        }
        widened.map(State::Table)
    }

    /// Marks the fork's own keys that hold something of the parent's in the `refreshed` state.
    pub(super) fn mark_refreshed(&mut self, refreshed: &State) {
        let tables = (
            self.base.as_table(),
            self.head.as_table(),
            refreshed.as_table(),
        );
        let (Some(base), Some(head), Some(refreshed)) = tables else {
            return;
        };
        let marks = self.marks.clone();
        let is_own = |key| marks.get(key).is_some() || !is_same(base.get(key), head.get(key));
        let is_mixed = |key| !is_same(head.get(key), refreshed.get(key));
        // Either list of changes has all the keys to mark, so the shorter is walked.
        let keys: Vec<&Text> = if head.is_nearer_to(refreshed, base) {
            head.changes(refreshed).map(|(key, ..)| key).collect()
        } else {
            let changed = base.changes(head).map(|(key, ..)| key);
            changed.chain(marks.iter().map(|(key, _)| key)).collect()
        };
        for key in keys {
            if is_own(key) && is_mixed(key) {
                Mark::Patched.set(&mut self.marks, key);
            }
        }
    }
}

impl WorldState {
    /// Updates this world's marks, before `merged` becomes its `system` by a merge of `fork`.
    pub(in crate::worlds) fn take_marks_of(&mut self, fork: &Self, system: usize, merged: &State) {
        let views = (
            KeyedView::of(&self.slots, system),
            KeyedView::of(&fork.slots, system),
            merged.as_table(),
        );
        let (Some(own), Some(theirs), Some(merged)) = views else {
            return;
        };
        let has_marks = own.marks.len() + theirs.marks.len() > 0;
        if self.parent.is_none() || !has_marks {
            return;
        }
        let mut marks = own.marks.clone();
        for (key, _, value) in theirs.base.changes(theirs.head) {
            if !theirs.has_replaced(key) {
                if !own.has_replaced(key) {
                    Mark::Patched.set(&mut marks, key);
                }
            } else if marks.get(key).is_some() && is_same(merged.get(key), value) {
                marks.remove(key);
            }
        }
        if let Some(slot) = self.slots.get_mut(system) {
            slot.marks = marks;
        }
    }
}
