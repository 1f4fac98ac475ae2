//! The index of words, and ranking records by BM25.

use std::cmp::{Ordering, Reverse};
use std::collections::BinaryHeap;

use im::OrdMap;

use super::indexes::{Index, Indexes, KeptIndexes, RecordChange};
use super::postings::{Posting, PostingCursor, Postings};
use super::words::{Analyzer, TermCounts};
use super::{Corpus, TextSelector};
use crate::error::{Error, Result};
use crate::limits::Meter;
use crate::memory::Charge;
use crate::value::{Text, Value};

/// BM25's usual parameters: how soon a repeated word stops counting, and how much length counts.
const K1: f64 = 1.2;
const B: f64 = 0.75;
/// The most distinct words of one search.
const MAX_TERMS: usize = 1024;
/// By this factor, a term is so much rarer than another that reading it twice costs little.
const MUCH_RARER: usize = 4;
/// The fuel for adding one record to a word's list, or for removing it.
const POSTING_STEPS: usize = 8;

/// How one record uses one term.
#[derive(Clone, Copy)]
struct TermUse {
    count: u32,
    /// The number of all words in the record.
    length: u32,
}

#[derive(Clone)]
struct TermEntry {
    postings: Postings<TermUse>,
    /// The highest count and the least length that it has ever had, which bound any score.
    best: TermUse,
    _charge: Charge,
}

#[derive(Clone)]
pub(super) struct WordIndex {
    select: TextSelector,
    terms: OrdMap<Text, TermEntry>,
    /// How many records have a word, and how many words they have together.
    records: u64,
    words: u64,
}

fn length_of(counts: &TermCounts) -> u32 {
    (counts.values()).fold(0, |sum, &count| sum.saturating_add(count))
}

impl WordIndex {
    /// An entry's share of a half-full node.
    const ENTRY_BYTES: usize = 2 * size_of::<(Text, TermEntry)>();

    fn insert(&mut self, key: &Text, counts: TermCounts, meter: &mut Meter) -> Result<()> {
        let length = length_of(&counts);
        self.records += u64::from(length > 0);
        self.words += u64::from(length);
        for (term, count) in counts {
            meter.burn(POSTING_STEPS)?;
            meter.burn_bytes(key.len())?;
            meter.grow(Self::ENTRY_BYTES)?;
            let payload = TermUse { count, length };
            let posting = Posting {
                key: key.clone(),
                payload,
            };
            if let Some(entry) = self.terms.get_mut(&term) {
                entry.postings.insert(posting);
                entry.best.count = entry.best.count.max(count);
                entry.best.length = entry.best.length.min(length);
            } else {
                let entry = TermEntry {
                    postings: Postings::of(posting),
                    best: payload,
                    _charge: Charge::new(Self::ENTRY_BYTES),
                };
                self.terms.insert(term, entry);
            }
        }
        Ok(())
    }

    fn remove(&mut self, key: &Text, counts: &TermCounts, meter: &mut Meter) -> Result<()> {
        let length = length_of(counts);
        self.records -= u64::from(length > 0);
        self.words -= u64::from(length);
        for term in counts.keys() {
            meter.burn(POSTING_STEPS)?;
            meter.burn_bytes(key.len())?;
            if let Some(entry) = self.terms.get_mut(term)
                && entry.postings.remove(key)
                && entry.postings.len() == 0
            {
                self.terms.remove(term);
            }
        }
        Ok(())
    }

    /// The lists of those `terms` that occur, the commonest first. Scores are summed in this order,
    /// which owes nothing to the index's history.
    fn lists(&self, terms: &TermCounts, prefix: &Text) -> Vec<TermList<'_>> {
        let known = terms
            .keys()
            .filter_map(|term| self.terms.get_key_value(term));
        let mut known = Vec::from_iter(known);
        known.sort_by_key(|&(term, entry)| (Reverse(entry.postings.len()), term));
        let records = self.records as f64;
        let mut lists = Vec::<TermList>::new();
        for (_, entry) in known {
            let holders = entry.postings.len() as f64;
            let mut list = TermList {
                cursor: entry.postings.cursor(),
                len: entry.postings.len(),
                rarity: libm::log1p((records - holders + 0.5) / (holders + 0.5)),
                length_weight: K1 * B * records / self.words as f64,
                bound: lists.last().map_or(0.0, |list| list.bound),
            };
            list.bound += list.score(entry.best);
            list.cursor.seek(prefix);
            lists.push(list);
        }
        lists
    }
}

impl Index for WordIndex {
    fn among(indexes: &mut Indexes) -> &mut KeptIndexes<Self> {
        &mut indexes.words
    }

    fn apply<'a>(
        &mut self,
        changes: impl Iterator<Item = RecordChange<'a>>,
        meter: &mut Meter,
    ) -> Result<()> {
        let mut analyzer = Analyzer::new();
        let select = self.select;
        for (key, old, new) in changes {
            let mut terms_of =
                |record: Option<&Value>| match record.and_then(|record| select(&key, record)) {
                    Some(text) => analyzer.count_terms(text, meter),
                    None => Ok(TermCounts::default()),
                };
            let old = terms_of(old)?;
            let new = terms_of(new)?;
            meter.burn(1)?;
            if old != new {
                self.remove(&key, &old, meter)?;
                self.insert(&key, new, meter)?;
            }
        }
        Ok(())
    }
}

/// One term of a search.
struct TermList<'a> {
    cursor: PostingCursor<'a, TermUse>,
    len: usize,
    /// The inverse document frequency, which is above zero.
    rarity: f64,
    length_weight: f64,
    /// The most that this term and those before it can add up to.
    bound: f64,
}

impl TermList<'_> {
    #[inline]
    fn score(&self, used: TermUse) -> f64 {
        let count = f64::from(used.count);
        let saturation = K1 * (1.0 - B) + self.length_weight * f64::from(used.length);
        self.rarity * (K1 + 1.0) * count / (count + saturation)
    }

    /// What the term adds to the score of `key`, which the cursor must not have to seek.
    #[inline]
    fn take(&mut self, key: &Text) -> f64 {
        match self.cursor.peek() {
            Some(posting) if posting.key == *key => {
                self.cursor.next();
                self.score(posting.payload)
            }
            _ => 0.0,
        }
    }
}

/// A record that has a word of the search. The better of two is the lesser.
pub struct Hit {
    pub key: Text,
    pub score: f64,
}

impl Ord for Hit {
    fn cmp(&self, other: &Self) -> Ordering {
        let by_score = other.score.total_cmp(&self.score);
        by_score.then_with(|| self.key.cmp(&other.key))
    }
}

impl PartialOrd for Hit {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl PartialEq for Hit {
    fn eq(&self, other: &Self) -> bool {
        self.cmp(other).is_eq()
    }
}

impl Eq for Hit {}

/// A score that `limit` records surely exceed, as far as a much rarer last term shows that alone. It
/// spares a search the reading of its commonest term until the first good hits turn up.
fn first_threshold(
    lists: &[TermList],
    prefix: &Text,
    limit: usize,
    meter: &mut Meter,
) -> Result<f64> {
    let [commonest, .., rarest] = lists else {
        return Ok(0.0);
    };
    if rarest.len < limit || rarest.len * MUCH_RARER > commonest.len {
        return Ok(0.0);
    }
    meter.burn(rarest.len)?;
    meter.burn_bytes(rarest.len * prefix.len())?;
    meter.reserve_each(rarest.len, size_of::<f64>())?;
    let postings = rarest
        .cursor
        .clone()
        .take_while(|it| it.key.has_prefix(prefix));
    let mut scores = Vec::from_iter(postings.map(|it| rarest.score(it.payload)));
    if scores.len() < limit {
        return Ok(0.0);
    }
    let (_, last_kept, _) = scores.select_nth_unstable_by(limit - 1, |a, b| b.total_cmp(a));
    Ok(last_kept.next_down())
}

/// MaxScore: once the commonest terms together cannot beat the worst hit that is kept, only the
/// others propose records.
fn best_hits(
    lists: &mut [TermList],
    prefix: &Text,
    limit: usize,
    meter: &mut Meter,
) -> Result<Vec<Hit>> {
    let mut hits = BinaryHeap::new();
    let mut threshold = first_threshold(lists, prefix, limit, meter)?;
    let mut passive = lists.partition_point(|list| list.bound <= threshold);
    let mut scores = vec![0.0; lists.len()];
    loop {
        let (common, rare) = lists.split_at_mut(passive);
        let proposals = rare.iter().filter_map(|list| list.cursor.peek());
        let next = proposals.map(|posting| &posting.key).min();
        let Some(key) = next.filter(|key| key.has_prefix(prefix)) else {
            return Ok(hits.into_sorted_vec());
        };
        meter.burn(scores.len())?;
        meter.burn_bytes(scores.len() * key.len())?;

        let mut bound = common.last().map_or(0.0, |list| list.bound);
        for (list, score) in rare.iter_mut().zip(&mut scores[passive..]) {
            *score = list.take(key);
            bound += *score;
        }
        // Keys come in order, so one that only equals the worst hit loses to it.
        if bound <= threshold {
            continue;
        }
        for (list, score) in common.iter_mut().zip(&mut scores) {
            list.cursor.seek(key);
            *score = list.take(key);
        }
        let score = scores.iter().sum();
        if score <= threshold {
            continue;
        }

        if hits.len() == limit {
            hits.pop();
        } else if hits.len() == hits.capacity() {
            meter.reserve_each(2 * hits.len(), size_of::<Hit>())?;
        }
        let key = key.clone();
        hits.push(Hit { key, score });
        if hits.len() == limit {
            threshold = hits.peek().map_or(f64::INFINITY, |worst| worst.score);
            passive = lists.partition_point(|list| list.bound <= threshold);
        }
    }
}

impl Corpus<'_> {
    /// The best `limit` records under `prefix` that have any word of `text`, the best first. How rare
    /// a word is, is judged by the whole corpus, whose `select` must always be the same.
    pub fn search(
        &mut self,
        text: &Text,
        select: TextSelector,
        prefix: &Text,
        limit: usize,
        meter: &mut Meter,
    ) -> Result<Vec<Hit>> {
        let terms = Analyzer::new().count_terms(&text.clone().into(), meter)?;
        if terms.len() > MAX_TERMS {
            let message = format!("a search takes at most {MAX_TERMS} distinct words");
            return Err(Error::bad_argument(message).with_hint("search for a part of the text"));
        }
        if terms.is_empty() || limit == 0 {
            return Ok(Vec::new());
        }
        let empty = WordIndex {
            select,
            terms: OrdMap::new(),
            records: 0,
            words: 0,
        };
        let index = self.index(None, &empty, meter)?;
        best_hits(&mut index.lists(&terms, prefix), prefix, limit, meter)
    }
}
