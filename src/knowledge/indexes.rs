//! Keeping indexes, and bringing one up to date.

use im::OrdMap;
use parking_lot::Mutex;

use super::datum::weight;
use super::facts::FactIndex;
use super::ranking::WordIndex;
use super::{Corpus, CorpusId};
use crate::error::Result;
use crate::limits::Meter;
use crate::memory::Charge;
use crate::value::{Table, Text, Value};

/// The most indexes of one kind that are kept together.
const MAX_KEPT: usize = 256;
/// An index that has followed fewer changes is not worth offering to others.
const WORTH_SHARING: usize = 16;
/// The fuel for finding one changed record.
const CHANGE_STEPS: usize = 4;
/// What an entry of a table takes besides its value.
const RECORD_BYTES: usize = 64;

/// A record's key, and its values before and after.
pub(super) type RecordChange<'a> = (Text, Option<&'a Value>, Option<&'a Value>);

pub(super) trait Index: Clone {
    fn among(indexes: &mut Indexes) -> &mut KeptIndexes<Self>;

    /// After an error the index is of no use.
    fn apply<'a>(
        &mut self,
        changes: impl Iterator<Item = RecordChange<'a>>,
        meter: &mut Meter,
    ) -> Result<()>;
}

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
struct IndexId {
    corpus: CorpusId,
    prefix: Text,
    field: Option<Text>,
}

#[derive(Clone)]
struct KeptIndex<I> {
    index: I,
    /// The version that it describes. Holding it keeps values alive that have been replaced since.
    table: Table,
    /// The asker that last brought it up to date.
    asker: u64,
    /// Roughly the bytes that were replaced between `table` and `measured_at`.
    lag: usize,
    measured_at: Table,
    _charge: Charge,
}

impl<I: Index> KeptIndex<I> {
    fn new(index: I, table: Table, asker: u64) -> Self {
        Self {
            index,
            measured_at: table.clone(),
            table,
            asker,
            lag: 0,
            _charge: Charge::new(2 * size_of::<(IndexId, Self)>()),
        }
    }

    /// This index for `table`, and how many records that took. It starts again from `empty` if the
    /// changes outnumber the records.
    fn follow(
        mut self,
        table: &Table,
        prefix: &Text,
        empty: &I,
        meter: &mut Meter,
    ) -> Result<(Self, usize)> {
        let mut records = table.with_prefix(prefix);
        let mut count = 0;
        let mut is_outdated = false;
        for _ in self.table.changes(table) {
            meter.burn(CHANGE_STEPS)?;
            if records.next().is_none() {
                is_outdated = true;
                break;
            }
        }
        let own = |(key, old, new): (&Text, _, _)| {
            let key = key.without_prefix(prefix)?;
            count += 1;
            Some((key, old, new))
        };
        if is_outdated {
            self.index = empty.clone();
            let added = table.with_prefix(prefix);
            let added = added.map(|(key, value)| (key, None, Some(value)));
            self.index.apply(added.filter_map(own), meter)?;
        } else {
            let changes = self.table.changes(table);
            self.index.apply(changes.filter_map(own), meter)?;
        }
        Ok((Self::new(self.index, table.clone(), self.asker), count))
    }

    /// Adds what has changed on the way to `table`, and tells whether the lag is within `allowance`.
    fn measure_lag(&mut self, table: &Table, allowance: usize) -> bool {
        let earlier = std::mem::replace(&mut self.measured_at, table.clone());
        for (_, replaced, _) in earlier.changes(table) {
            self.lag += RECORD_BYTES + replaced.map_or(0, weight);
            if self.lag > allowance {
                return false;
            }
        }
        true
    }
}

#[derive(Clone)]
pub(super) struct KeptIndexes<I>(OrdMap<IndexId, KeptIndex<I>>);

impl<I> Default for KeptIndexes<I> {
    fn default() -> Self {
        Self(OrdMap::new())
    }
}

impl<I: Index> KeptIndexes<I> {
    fn keep(&mut self, id: IndexId, kept: KeptIndex<I>) {
        if self.0.len() >= MAX_KEPT && !self.0.contains_key(&id) {
            self.0.clear();
        }
        self.0.insert(id, kept);
    }

    fn drop_laggards<'t>(
        &mut self,
        current: impl Fn(usize) -> Option<&'t Table>,
        allowance: usize,
    ) {
        for (id, kept) in &self.0.clone() {
            if let CorpusId::Own(number) = id.corpus
                && let Some(table) = current(number)
                && !kept.measured_at.is(table)
                && let Some(mut kept) = self.0.remove(id)
                && kept.measure_lag(table, allowance)
            {
                self.0.insert(id.clone(), kept);
            }
        }
    }
}

/// Some indexes. A copy shares them all, and none costs anything until it is used.
#[derive(Clone, Default)]
pub struct Indexes {
    pub(super) facts: KeptIndexes<FactIndex>,
    pub(super) words: KeptIndexes<WordIndex>,
}

impl Indexes {
    #[inline]
    pub fn is_empty(&self) -> bool {
        self.facts.0.is_empty() && self.words.0.is_empty()
    }

    /// Drops those that have not been used while their tables changed by more than `allowance`
    /// bytes, so that they keep little alive. `current` gives a table by its number.
    pub fn drop_laggards<'t>(
        &mut self,
        current: impl Fn(usize) -> Option<&'t Table>,
        allowance: usize,
    ) {
        self.facts.drop_laggards(&current, allowance);
        self.words.drop_laggards(&current, allowance);
    }
}

/// Where one asker finds indexes and leaves them.
pub struct IndexAccess<'a> {
    pub asker: u64,
    pub own: &'a mut Indexes,
    /// Those from which its relatives start, so that only the first to ask has to build one.
    pub shared: &'a Mutex<Indexes>,
}

impl Corpus<'_> {
    /// The index that describes this corpus now. `field` tells it from others of its type.
    pub(super) fn index<I: Index>(
        &mut self,
        field: Option<&Text>,
        empty: &I,
        meter: &mut Meter,
    ) -> Result<I> {
        let id = IndexId {
            corpus: self.id.clone(),
            prefix: self.prefix.clone(),
            field: field.cloned(),
        };
        let own = I::among(self.indexes.own);
        if let Some(kept) = own.0.get(&id).filter(|kept| kept.table.is(&self.table)) {
            return Ok(kept.index.clone());
        }
        // Once it is taken out, what nothing else shares of it is changed in place.
        let start = match own.0.remove(&id) {
            Some(kept) if kept.asker == self.indexes.asker => kept,
            inherited => self.common_index(&id, inherited, empty, meter)?,
        };
        let (mut kept, _) = start.follow(&self.table, &self.prefix, empty, meter)?;
        kept.asker = self.indexes.asker;
        let index = kept.index.clone();
        I::among(self.indexes.own).keep(id, kept);
        Ok(index)
    }

    /// The index of the version that this asker has in common with others, who then have it too.
    fn common_index<I: Index>(
        &self,
        id: &IndexId,
        inherited: Option<KeptIndex<I>>,
        empty: &I,
        meter: &mut Meter,
    ) -> Result<KeptIndex<I>> {
        let shared = I::among(&mut self.indexes.shared.lock()).0.get(id).cloned();
        let is_first = shared.is_none();
        let nearest = match (inherited, shared) {
            (Some(own), Some(shared)) if self.common.is_nearer_to(&shared.table, &own.table) => {
                Some(shared)
            }
            (own, shared) => own.or(shared),
        };
        let start = nearest.unwrap_or_else(|| KeptIndex::new(empty.clone(), Table::default(), 0));
        let (kept, followed) = start.follow(&self.common, &self.prefix, empty, meter)?;
        if is_first || followed >= WORTH_SHARING {
            I::among(&mut self.indexes.shared.lock()).keep(id.clone(), kept.clone());
        }
        Ok(kept)
    }
}
