//! How one side's text differs from the base.

use std::cmp::Ordering;
use std::ops::Range;

use foldhash::HashMap;
use gix_imara_diff::Token;

use super::diff::{self, Edit};
use crate::error::Result;
use crate::limits::Watchdog;

/// How far a run of equal lines is followed from each edit, which keeps that linear.
const MAX_RUN: usize = 32;

/// The text that both sides started from.
pub struct Base<'a> {
    lines: &'a [Token],
    counts: HashMap<Token, usize>,
}

impl<'a> Base<'a> {
    pub fn new(lines: &'a [Token]) -> Self {
        let counts = counts(lines);
        Self { lines, counts }
    }

    fn count(&self, line: &Token) -> usize {
        self.counts.get(line).copied().unwrap_or(0)
    }
}

/// One side's text. Its edits are in order, and never touch.
pub struct EditedText<'a> {
    base: &'a Base<'a>,
    lines: &'a [Token],
    edits: Vec<Edit>,
}

impl<'a> EditedText<'a> {
    /// The version with the edits that a diff finds.
    pub fn aligned(base: &'a Base, lines: &'a [Token], watchdog: &Watchdog) -> Result<Self> {
        let edits = diff::edits(base.lines, lines, watchdog)?;
        Ok(Self { base, lines, edits })
    }

    /// The version with each line changed where it stands, if that is as likely as the diff: it
    /// changes no more lines, and the diff moves only lines that are repeated. A diff takes two
    /// flipped labels for one that has moved.
    pub fn in_place(&self) -> Option<Self> {
        if self.lines.len() != self.base.lines.len() {
            return None;
        }
        let mut edits = Vec::<Edit>::new();
        for at in (0..self.base.lines.len()).filter(|&at| self.base.lines[at] != self.lines[at]) {
            let is_kept = self
                .edits_within(&(at..at))
                .all(|edit| !edit.old.contains(&at));
            if is_kept && self.base.count(&self.base.lines[at]) == 1 {
                return None;
            }
            let start = match edits.pop_if(|last| last.old.end == at) {
                Some(last) => last.old.start,
                None => at,
            };
            edits.push(Edit {
                old: start..at + 1,
                new: start..at + 1,
            });
        }
        let size = |edits: &[Edit]| edits.iter().map(Edit::size).sum::<usize>();
        (size(&edits) <= size(&self.edits)).then_some(Self { edits, ..*self })
    }

    /// What stands in the place of `region` of the base, which no edit may reach out of.
    pub fn part(&self, region: &Range<usize>) -> &'a [Token] {
        let moved = |line: usize, edits_before: usize| match self.edits[..edits_before].last() {
            Some(edit) => edit.new.end + (line - edit.old.end),
            None => line,
        };
        let edits = &self.edits;
        let before_start = edits.partition_point(|edit| edit.old.end < region.start);
        let before_end = edits.partition_point(|edit| edit.old.start <= region.end);
        &self.lines[moved(region.start, before_start)..moved(region.end, before_end)]
    }

    /// The lines of the base that each edit is about. Among repeated lines, the two diffs may put
    /// one and the same change in different places. So that it is not made twice, it claims them all.
    pub fn claims(&self, other: &Self) -> impl Iterator<Item = Range<usize>> {
        self.edits.iter().enumerate().map(|(at, edit)| {
            if edit.surplus() == 0 {
                return edit.old.clone();
            }
            let reach = self.reach(at);
            if self.may_slide_onto_same(edit, &reach, other) {
                return reach;
            }
            let runs = widened(reach, self.base.lines);
            if self.adds_same_new_line(edit, &runs, other) {
                return runs;
            }
            edit.old.clone()
        })
    }

    /// Whether `other` adds or removes the same lines as `edit` at another place within `reach`,
    /// where a distinct line holds one of the two. Without one, two like edits are as likely.
    fn may_slide_onto_same(&self, edit: &Edit, reach: &Range<usize>, other: &Self) -> bool {
        let own = counts(self.longer_side(edit));
        let is_held = self.has_distinct_line(edit);
        other
            .edits_within(reach)
            .filter(|near| near.growth() == edit.growth() && !touch(&near.old, &edit.old))
            .filter(|near| is_held || other.has_distinct_line(near))
            .any(|near| {
                let shared = counts(other.longer_side(near))
                    .iter()
                    .map(|(line, &count)| count.min(own.get(line).copied().unwrap_or(0)))
                    .sum::<usize>();
                shared >= edit.surplus().min(near.surplus())
            })
    }

    /// Whether `edit` and another place of `other` within `runs` add a line that the base lacks.
    fn adds_same_new_line(&self, edit: &Edit, runs: &Range<usize>, other: &Self) -> bool {
        let added = counts(&self.lines[edit.new.clone()]);
        other
            .edits_within(runs)
            .filter(|near| !touch(&near.old, &edit.old))
            .flat_map(|near| &other.lines[near.new.clone()])
            .any(|line| added.contains_key(line) && self.base.count(line) == 0)
    }

    /// Whether an edit removes or adds a line that the base does not repeat.
    fn has_distinct_line(&self, edit: &Edit) -> bool {
        let removed = self.base.lines[edit.old.clone()].iter();
        let added = self.lines[edit.new.clone()].iter();
        removed.chain(added).any(|line| self.base.count(line) <= 1)
    }

    fn edits_within(&self, range: &Range<usize>) -> impl Iterator<Item = &Edit> {
        let edits = &self.edits;
        let first = edits.partition_point(|edit| edit.old.end < range.start);
        let end = edits.partition_point(|edit| edit.old.start <= range.end);
        edits[first..end].iter()
    }

    /// The lines that an edit adds, or those that it removes if they are more.
    fn longer_side(&self, edit: &Edit) -> &[Token] {
        match edit.growth() {
            Ordering::Less => &self.base.lines[edit.old.clone()],
            _ => &self.lines[edit.new.clone()],
        }
    }

    /// The lines of the base along which the surplus of an edit, added or removed, could slide.
    fn reach(&self, at: usize) -> Range<usize> {
        let Edit { old, new } = &self.edits[at];
        let (text, longer) = match old.len().cmp(&new.len()) {
            Ordering::Less => (self.lines, new),
            Ordering::Greater => (self.base.lines, old),
            Ordering::Equal => return old.clone(),
        };
        let surplus = self.edits[at].surplus();
        let top = self.edits[..at].last().map_or(0, |edit| edit.old.end);
        let next = self.edits.get(at + 1);
        let bottom = next.map_or(self.base.lines.len(), |edit| edit.old.start);
        let up = (1..=old.start - top)
            .take_while(|by| text[longer.start - by] == text[longer.start + surplus - by])
            .count();
        let down = (0..bottom - old.end)
            .take_while(|by| text[longer.end + by] == text[longer.end - surplus + by])
            .count();
        old.start - up..old.end + down
    }
}

/// Whether no line lies between two ranges.
pub fn touch(a: &Range<usize>, b: &Range<usize>) -> bool {
    a.start <= b.end && b.start <= a.end
}

/// `range` with the runs of equal lines beside it, along which an alignment is arbitrary.
fn widened(range: Range<usize>, base: &[Token]) -> Range<usize> {
    let above = run_length(base[..range.start].iter().rev());
    let below = run_length(base[range.end..].iter());
    range.start - above..range.end + below
}

/// How many equal lines come first, or 0 if the first is not repeated.
fn run_length<'a>(lines: impl Iterator<Item = &'a Token>) -> usize {
    let mut lines = lines.take(MAX_RUN);
    let first = lines.next();
    match lines.take_while(|line| Some(*line) == first).count() {
        0 => 0,
        repeats => 1 + repeats,
    }
}

fn counts(lines: &[Token]) -> HashMap<Token, usize> {
    let mut counts = HashMap::default();
    for &line in lines {
        *counts.entry(line).or_default() += 1;
    }
    counts
}
