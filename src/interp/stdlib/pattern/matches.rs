//! Finding one match after another.
//!
//! The regex engine cannot be interrupted, and at worst takes the pattern's weight for each byte.
//! So it gets the text in pieces that it must finish soon, cut at characters that no match can
//! hold. A piece that cannot be cut so short goes to [`PikeVm`], which is slower and metered.

use std::ops::Range;

use regex_automata::Input;
use smallvec::{SmallVec, smallvec};

use super::{GroupSlot, Pattern, PikeVm};
use crate::error::Result;
use crate::limits::Meter;

/// The most work that the engine gets at once: some tens of milliseconds at worst.
const MAX_WORK: usize = 1 << 22;
/// A search that may have taken more work is followed by a look at the clock.
const UNWATCHED_WORK: usize = 1 << 13;
/// The fuel that one search costs, apart from the bytes that it passes.
const SEARCH_STEPS: usize = 8;
/// How many bytes are scanned for a barrier between two looks at the meter.
const SCAN_BYTES: usize = 1 << 12;

/// The matches of a pattern in a text, from left to right and without overlap.
pub struct Matches<'a> {
    pattern: &'a mut Pattern,
    text: &'a str,
    /// Where the next search starts.
    at: usize,
    /// Where the current piece ends: at a barrier, or with the text.
    piece_end: Option<usize>,
    last_match_end: Option<usize>,
    slots: SmallVec<[GroupSlot; 8]>,
}

impl<'a> Matches<'a> {
    pub(super) fn new(pattern: &'a mut Pattern, text: &'a str, groups: usize) -> Self {
        Self {
            pattern,
            text,
            at: 0,
            piece_end: None,
            last_match_end: None,
            slots: smallvec![None; 2 * (1 + groups)],
        }
    }

    /// The bytes of the next match. An empty match right after another match does not count.
    pub fn next(&mut self, meter: &mut Meter) -> Result<Option<Range<usize>>> {
        while self.at <= self.text.len() {
            let end = self.piece_end(meter)?;
            let Some(found) = self.search(self.at..end, meter)? else {
                self.at = end + 1;
                continue;
            };
            if found.is_empty() && self.last_match_end == Some(found.end) {
                let next = self.text[found.end..].chars().next();
                self.at = found.end + next.map_or(1, char::len_utf8);
                continue;
            }
            self.at = found.end;
            self.last_match_end = Some(found.end);
            return Ok(Some(found));
        }
        Ok(None)
    }

    /// Goes on at the character that starts at this byte, as if the search began there.
    pub fn skip_to(&mut self, at: usize) {
        self.at = at;
        self.last_match_end = None;
    }

    /// Whether a match lies within `range`. The search then goes on where it was.
    pub fn matches_within(&mut self, range: Range<usize>, meter: &mut Meter) -> Result<bool> {
        Ok(self.search(range, meter)?.is_some())
    }

    /// What a group of the last match holds, unless it took no part. Group 0 is the whole match.
    pub fn group(&self, group: usize) -> Option<&'a str> {
        self.text.get(self.span_of(group)?)
    }

    /// What each group of the last match holds, from group 1 on.
    pub fn groups(&self) -> impl Iterator<Item = Option<&'a str>> {
        (1..self.slots.len() / 2).map(|group| self.group(group))
    }

    /// The name and the number of each named group.
    pub fn names(&self) -> &[(String, usize)] {
        &self.pattern.names
    }

    fn span_of(&self, group: usize) -> Option<Range<usize>> {
        let offset = |slot: usize| Some((*self.slots.get(slot)?)?.get());
        Some(offset(2 * group)?..offset(2 * group + 1)?)
    }

    fn piece_end(&mut self, meter: &mut Meter) -> Result<usize> {
        if let Some(end) = self.piece_end.filter(|&end| self.at <= end) {
            return Ok(end);
        }
        let aim = self.at + MAX_WORK / 2 / self.pattern.weight;
        let end = self.next_barrier(aim, meter)?.unwrap_or(self.text.len());
        self.piece_end = Some(end);
        Ok(end)
    }

    fn next_barrier(&self, mut from: usize, meter: &mut Meter) -> Result<Option<usize>> {
        let barriers = self.pattern.barriers;
        if barriers.is_empty() {
            return Ok(None);
        }
        let rest = self.text.as_bytes().get(from..).unwrap_or_default();
        for chunk in rest.chunks(SCAN_BYTES) {
            if let Some(offset) = chunk.iter().position(|&byte| barriers.contains(byte)) {
                return Ok(Some(from + offset));
            }
            meter.burn(chunk.len() / 8)?;
            from += chunk.len();
        }
        Ok(None)
    }

    /// The first match within `range`. Anchors and word boundaries see the whole text.
    fn search(&mut self, range: Range<usize>, meter: &mut Meter) -> Result<Option<Range<usize>>> {
        let pattern = &mut *self.pattern;
        let work = range.len().saturating_mul(pattern.weight);
        self.slots.fill(None);
        if work > MAX_WORK {
            let pike_vm = match &mut pattern.pike_vm {
                Some(pike_vm) => pike_vm,
                unbuilt => unbuilt.insert(PikeVm::new(&pattern.hir, meter)?),
            };
            pike_vm.search(self.text, range, &mut self.slots, meter)?;
            return Ok(self.span_of(0));
        }
        let input = Input::new(self.text).range(range.clone());
        let matched =
            pattern
                .regex
                .search_slots_with(&mut pattern.scratch, &input, &mut self.slots);
        let found = matched.and_then(|_| self.span_of(0));
        let passed = found.as_ref().map_or(range.end, |found| found.end) - range.start;
        meter.burn(SEARCH_STEPS + passed / 16)?;
        if work > UNWATCHED_WORK {
            meter.check_clock()?;
        }
        Ok(found)
    }
}
