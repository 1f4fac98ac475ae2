//! The three-way merge of text, by line.
//!
//! Lines are aligned as `git merge-file` aligns them, so the two merge alike. Among repeated
//! lines a diff has to guess, and two guards keep a wrong guess from merging cleanly: one against a
//! change that both sides made and that is made twice, and one against lines that only seem to move.

mod diff;
mod version;

use std::ops::Range;

use gix_imara_diff::{Interner, Token};
use similar::DiffableStr;

use crate::error::Result;
use crate::limits::Watchdog;
use crate::worlds::Side;
use version::{Base, EditedText, touch};

/// This bounds the time of a diff, which at worst grows as the lines to the power 1.5.
const MAX_LINES: usize = 200_000;
/// About what merging holds for each line of the three texts.
const BYTES_PER_LINE: usize = 64;

/// The merged text, and whether any lines conflicted and went to `winner`. `None` if a text is too
/// long to be aligned. `texts` are the base's, the parent's and the child's.
pub fn merge(
    texts: [&str; 3],
    winner: Side,
    watchdog: &Watchdog,
) -> Result<Option<(String, bool)>> {
    let lengths = texts.map(|text| text.lines().count().max(text.matches('\r').count()));
    if lengths.iter().any(|&length| length > MAX_LINES) {
        return Ok(None);
    }
    watchdog.require(BYTES_PER_LINE * lengths.iter().sum::<usize>())?;

    let mut interner = Interner::new(lengths[0]);
    let [base, parent, child] = texts.map(|text| {
        let lines = text.tokenize_lines().into_iter();
        Vec::from_iter(lines.map(|line| interner.intern(line)))
    });
    let common = Base::new(&base);
    let parent_version = EditedText::aligned(&common, &parent, watchdog)?;
    let child_version = EditedText::aligned(&common, &child, watchdog)?;

    let mut merged = Merged::new(&base, &parent_version, &child_version, winner);
    if let Some(parent_in_place) = parent_version.in_place()
        && let Some(child_in_place) = child_version.in_place()
    {
        merged = if merged.has_conflict {
            Merged::new(&base, &parent_in_place, &child_in_place, winner)
        } else {
            merged.checked_by_line([&base, &parent, &child], winner)
        };
    }
    let text = merged.lines.iter().map(|&line| interner[line]).collect();
    Ok(Some((text, merged.has_conflict)))
}

struct Merged {
    lines: Vec<Token>,
    has_conflict: bool,
}

impl Merged {
    fn new(base: &[Token], parent: &EditedText, child: &EditedText, winner: Side) -> Self {
        let mut lines = Vec::new();
        let mut has_conflict = false;
        let mut done = 0;
        for region in changed_regions(parent, child) {
            let old = &base[region.clone()];
            let in_parent = parent.part(&region);
            let in_child = child.part(&region);
            let is_conflict = in_parent != old && in_child != old && in_parent != in_child;
            let takes_child = in_parent == old || (is_conflict && winner == Side::Child);
            lines.extend(&base[done..region.start]);
            lines.extend(if takes_child { in_child } else { in_parent });
            done = region.end;
            has_conflict |= is_conflict;
        }
        lines.extend(&base[done..]);
        Self {
            lines,
            has_conflict,
        }
    }

    /// This merge of texts of one length, with a conflict at each line that does not hold what the
    /// two sides made of it.
    fn checked_by_line(self, [base, parent, child]: [&[Token]; 3], winner: Side) -> Self {
        let mut has_conflict = self.lines.len() != base.len();
        let mut lines = Vec::with_capacity(base.len());
        for (at, &old) in base.iter().enumerate() {
            let changed = if parent[at] == old {
                child[at]
            } else {
                parent[at]
            };
            let is_agreed = child[at] == old || child[at] == changed;
            if is_agreed && self.lines.get(at) == Some(&changed) {
                lines.push(changed);
                continue;
            }
            has_conflict = true;
            lines.push(match winner {
                Side::Parent => parent[at],
                Side::Child => child[at],
            });
        }
        Self {
            lines,
            has_conflict,
        }
    }
}

/// The ranges of the base that either side changed, in order, with those that touch joined.
fn changed_regions(parent: &EditedText, child: &EditedText) -> Vec<Range<usize>> {
    let mut claims = Vec::from_iter(parent.claims(child).chain(child.claims(parent)));
    claims.sort_by_key(|claim| claim.start);
    let mut regions = Vec::<Range<usize>>::new();
    for claim in claims {
        match regions.last_mut() {
            Some(region) if touch(region, &claim) => region.end = region.end.max(claim.end),
            _ => regions.push(claim),
        }
    }
    regions
}
