//! The records that are asked about.

use super::indexes::IndexAccess;
use crate::value::{Table, Text, Value};

/// Which table a corpus lies in, whatever its version.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub enum CorpusId {
    /// One of the asker's own, by its number.
    Own(usize),
    /// Somebody else's, by its name.
    Foreign(Text),
}

/// Gives the part of a record whose text is searched.
pub type TextSelector = for<'v> fn(&Text, &'v Value) -> Option<&'v Value>;

/// The records of a table whose keys start with one prefix, and the way to their indexes. Outside
/// this module, their keys are without that prefix.
pub struct Corpus<'a> {
    pub id: CorpusId,
    pub table: Table,
    pub prefix: Text,
    /// The version of the table that others are most likely to ask about, such as a fork's basis.
    pub common: Table,
    pub indexes: IndexAccess<'a>,
}

impl Corpus<'_> {
    #[inline]
    pub(super) fn get(&self, key: &Text) -> Option<&Value> {
        if self.prefix.is_empty() {
            return self.table.get(key);
        }
        self.table.get(&self.prefix.followed_by(key))
    }
}
