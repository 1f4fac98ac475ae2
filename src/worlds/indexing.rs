//! A world's tables as something to query and to search.

use super::WorldState;
use crate::error::Result;
use crate::knowledge::{Corpus, CorpusId, IndexAccess, Indexes};
use crate::limits::Meter;
use crate::value::{Table, Text};

/// An index that is not used may keep replaced values alive, up to the memory limit divided by this.
const LAG_DIVISOR: usize = 16;

impl WorldState {
    /// The records of a built-in system under `prefix`. The caller notes what it reads of them.
    pub fn corpus(&mut self, system: usize, prefix: Text) -> Result<Corpus<'_>> {
        let table = self.table(system)?.clone();
        // A fork's own writes are of no use to its siblings, and should go when it does. But a root
        // has no basis to speak of, and a particle has that of its owner.
        let common = if self.parent.is_some() && !self.simulated {
            self.slot(system)?.base.get::<Table>()?.clone()
        } else {
            table.clone()
        };
        Ok(Corpus {
            id: CorpusId::Own(system),
            table,
            prefix,
            common,
            indexes: self.index_access(),
        })
    }

    /// The records that another room had in its `kb`.
    pub fn attached_corpus(&mut self, room: &Text, table: &Table) -> Corpus<'_> {
        Corpus {
            id: CorpusId::Foreign(room.clone()),
            table: table.clone(),
            prefix: Text::default(),
            common: table.clone(),
            indexes: self.index_access(),
        }
    }

    fn index_access(&mut self) -> IndexAccess<'_> {
        IndexAccess {
            asker: self.id.0,
            own: &mut self.indexes,
            shared: &self.tree.indexes,
        }
    }

    /// Drops those of this world's indexes that have fallen far behind it.
    pub fn trim_indexes(&mut self, meter: &Meter) {
        let mut indexes = std::mem::take(&mut self.indexes);
        self.trim(&mut indexes, meter);
        self.indexes = indexes;
    }

    /// Does the same for its tree's, which may describe what has been rolled back or discarded.
    pub fn trim_shared_indexes(&self, meter: &Meter) {
        self.trim(&mut self.tree.indexes.lock(), meter);
    }

    fn trim(&self, indexes: &mut Indexes, meter: &Meter) {
        if !indexes.is_empty() {
            let allowance = meter.room().min(meter.memory_limit() / LAG_DIVISOR);
            indexes.drop_laggards(|system| self.table(system).ok(), allowance);
        }
    }
}
