//! The three-way merge of text, by line.

use std::cmp::Ordering;
use std::convert::Infallible;
use std::ops::Range;

use foldhash::HashSet;
use similar::algorithms::{Capture, Compact, DiffHook, Replace, diff_slices};
use similar::{Algorithm, DiffTag, DiffableStr};

use crate::value::{Error, Result, Watch};
use crate::worlds::Side;

/// Aligning takes some hundred bytes for each line, which no meter sees.
const MAX_LINES: usize = 200_000;
/// How far a run of equal lines is followed from each edit, which keeps that linear.
const MAX_RUN: usize = 32;

/// The merged text, and whether any lines conflicted and went to `winner`. `None` if a text is too
/// long to be aligned.
pub fn merge(texts: [&str; 3], winner: Side, watch: &Watch) -> Result<Option<(String, bool)>> {
    if texts
        .iter()
        .any(|text| text.lines().count().max(text.matches('\r').count()) > MAX_LINES)
    {
        return Ok(None);
    }
    let [base, parent, child] = texts.map(DiffableStr::tokenize_lines);
    let (parent, child) = (
        Version::new(&base, parent, watch)?,
        Version::new(&base, child, watch)?,
    );
    let mut claims = Vec::from_iter(parent.claims(&child).chain(child.claims(&parent)));
    claims.sort_by_key(|claim| claim.start);
    claims.dedup_by(|next, region| {
        let is_joined = touch(region, next);
        region.end = if is_joined {
            region.end.max(next.end)
        } else {
            region.end
        };
        is_joined
    });

    let (mut merged, mut done, mut has_conflict) = (Vec::<&str>::new(), 0, false);
    for region in claims {
        merged.extend(&base[done..region.start]);
        let (old, parent, child) = (
            &base[region.clone()],
            parent.part(&region),
            child.part(&region),
        );
        let is_conflict = parent != old && child != old && parent != child;
        merged.extend(if parent == old || (is_conflict && winner == Side::Child) {
            child
        } else {
            parent
        });
        (done, has_conflict) = (region.end, has_conflict || is_conflict);
    }
    merged.extend(&base[done..]);
    Ok(Some((merged.concat(), has_conflict)))
}

/// Whether no line lies between two ranges.
fn touch(a: &Range<usize>, b: &Range<usize>) -> bool {
    a.start <= b.end && b.start <= a.end
}

/// `range` with the runs of equal lines beside it, along which an alignment is arbitrary.
fn widened(range: Range<usize>, base: &[&str]) -> Range<usize> {
    fn run<'a>(lines: impl Iterator<Item = &'a &'a str>) -> usize {
        let mut lines = lines.take(MAX_RUN);
        let first = lines.next();
        match lines.take_while(|line| Some(*line) == first).count() {
            0 => 0,
            repeats => 1 + repeats,
        }
    }
    range.start - run(base[..range.start].iter().rev())..range.end + run(base[range.end..].iter())
}

fn is_empty(line: &str) -> bool {
    line.trim().is_empty()
}

/// The lines `new` of a version stand in the place of the lines `old` of the base.
struct Edit {
    old: Range<usize>,
    new: Range<usize>,
}

/// One side's text, and how it differs from the base. Its edits are in order, and never touch.
struct Version<'a> {
    base: &'a [&'a str],
    lines: Vec<&'a str>,
    edits: Vec<Edit>,
}

impl<'a> Version<'a> {
    fn new(base: &'a [&'a str], lines: Vec<&'a str>, watch: &Watch) -> Result<Self> {
        let mut watched = Watched(
            Compact::new(Replace::new(Capture::new()), base, &lines[..]),
            watch,
        );
        diff_slices(Algorithm::Myers, &mut watched, base, &lines)?;
        let steps = watched.0.into_inner().into_inner().into_ops();
        let (mut edits, mut at) = (Vec::<Edit>::new(), (0, 0));
        for step in steps {
            let end = (at.0 + step.old_range().len(), at.1 + step.new_range().len());
            match edits.last_mut() {
                _ if step.tag() == DiffTag::Equal => {}
                Some(last) if last.old.end == at.0 => (last.old.end, last.new.end) = end,
                _ => edits.push(Edit {
                    old: at.0..end.0,
                    new: at.1..end.1,
                }),
            }
            at = end;
        }
        Ok(Self { base, lines, edits })
    }

    /// What stands in the place of `region` of the base, which no edit may reach out of.
    fn part(&self, region: &Range<usize>) -> &[&'a str] {
        let moved = |line: usize, edits_before: usize| {
            self.edits[..edits_before]
                .last()
                .map_or(line, |edit| edit.new.end + (line - edit.old.end))
        };
        let start = moved(
            region.start,
            self.edits
                .partition_point(|edit| edit.old.end < region.start),
        );
        let end = moved(
            region.end,
            self.edits
                .partition_point(|edit| edit.old.start <= region.end),
        );
        &self.lines[start..end]
    }

    /// The lines of the base that each edit is about. Among repeated lines, the two diffs may put one
    /// and the same change in different places. So that it is not made twice, it claims them all.
    fn claims(&self, other: &Self) -> impl Iterator<Item = Range<usize>> {
        self.edits.iter().enumerate().map(|(at, edit)| {
            let (reach, lines) = (
                widened(self.reach(at), self.base),
                HashSet::from_iter(self.changed_lines(edit)),
            );
            let is_paragraph = self.adds_paragraph(edit);
            let nearby = other.edits[other
                .edits
                .partition_point(|near| near.old.end < reach.start)..]
                .iter();
            let may_be_repeated = nearby
                .take_while(|near| near.old.start <= reach.end)
                .filter(|near| !touch(&near.old, &edit.old))
                .any(|near| {
                    // Two new paragraphs are not one change for having an empty line in common.
                    let are_paragraphs = is_paragraph && other.adds_paragraph(near);
                    let mut shared = other
                        .changed_lines(near)
                        .filter(|line| lines.contains(line));
                    shared.any(|(line, _)| !(are_paragraphs && is_empty(line)))
                });
            if may_be_repeated {
                reach
            } else {
                edit.old.clone()
            }
        })
    }

    fn adds_paragraph(&self, edit: &Edit) -> bool {
        edit.old.is_empty() && !self.changed_lines(edit).all(|(line, _)| is_empty(line))
    }

    /// The lines that an edit removes or adds, each with whether it is added.
    fn changed_lines(&self, edit: &Edit) -> impl Iterator<Item = (&'a str, bool)> {
        let removed = self.base[edit.old.clone()]
            .iter()
            .map(|line| (*line, false));
        removed.chain(
            self.lines[edit.new.clone()]
                .iter()
                .map(|line| (*line, true)),
        )
    }

    /// The lines of the base along which the surplus of an edit, added or removed, could slide.
    fn reach(&self, at: usize) -> Range<usize> {
        let Edit { old, new } = &self.edits[at];
        let (text, Range { start, end }, surplus) = match old.len().cmp(&new.len()) {
            Ordering::Less => (&self.lines[..], new, new.len() - old.len()),
            Ordering::Greater => (self.base, old, old.len() - new.len()),
            Ordering::Equal => return old.clone(),
        };
        let above = old.start - self.edits[..at].last().map_or(0, |edit| edit.old.end);
        let below = self
            .edits
            .get(at + 1)
            .map_or(self.base.len(), |edit| edit.old.start)
            - old.end;
        let up = (1..=above)
            .take_while(|by| text[start - by] == text[start + surplus - by])
            .count();
        let down = (0..below)
            .take_while(|by| text[end + by] == text[end - surplus + by])
            .count();
        old.start - up..old.end + down
    }
}

/// Stops a diff at the limits. A deadline would make it coarse instead, and a merge trusts its precheck.
struct Watched<'a, D>(D, &'a Watch);

impl<D: DiffHook<Error = Infallible>> DiffHook for Watched<'_, D> {
    type Error = Error;

    fn equal(&mut self, old: usize, new: usize, len: usize) -> Result<()> {
        let Ok(()) = self.0.equal(old, new, len);
        self.1.check()
    }

    fn delete(&mut self, old: usize, len: usize, new: usize) -> Result<()> {
        let Ok(()) = self.0.delete(old, len, new);
        self.1.check()
    }

    fn insert(&mut self, old: usize, new: usize, len: usize) -> Result<()> {
        let Ok(()) = self.0.insert(old, new, len);
        self.1.check()
    }

    fn finish(&mut self) -> Result<()> {
        let Ok(()) = self.0.finish();
        self.1.check()
    }
}
