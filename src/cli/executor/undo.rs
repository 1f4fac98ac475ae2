//! The states that the REPL can go back to.

use std::collections::VecDeque;

use crate::{Checkpoint, Code, Data, Error, Result, World};

use crate::cli::report::CommandReport;
use crate::cli::views;

/// How many entries can be undone.
const MAX_UNDO: usize = 32;

/// The state before each entry that changed a world, oldest first, with that world's id.
#[derive(Default)]
pub struct UndoLog(VecDeque<(String, Checkpoint)>);

impl UndoLog {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn clear(&mut self) {
        self.0.clear();
    }

    pub fn forget(&mut self, world: &World) {
        let forgotten = world.id();
        self.0.retain(|(id, _)| *id != forgotten);
    }

    /// Keeps the state `before` an entry, if that changed `world`.
    pub fn note(&mut self, world: &World, before: Checkpoint) {
        // Asking fails only if another process has settled the world.
        if world.has_merged_since(&before).unwrap_or(true) {
            self.forget(world);
        } else if world.has_changed_since(&before).unwrap_or_default() {
            self.0.push_back((world.id(), before));
            if self.0.len() > MAX_UNDO {
                self.0.pop_front();
            }
        }
    }

    pub fn undo(&mut self, world: &World) -> Result<CommandReport> {
        let Some(last) = self.0.iter().rposition(|(id, _)| *id == world.id()) else {
            let error = Error::new(Code::NotFound, "there is nothing to undo in this world");
            return Err(error.with_hint(format!(
                ":undo reaches the session's last {MAX_UNDO} changes, and stops at a merge"
            )));
        };
        world.restore(&self.0[last].1)?;
        self.0.remove(last);
        Ok(CommandReport::new(Data::UNIT, views::dim("undone")))
    }
}
