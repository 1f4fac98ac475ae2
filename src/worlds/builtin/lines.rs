//! The three-way merge of text, by line.

use std::time::{Duration, Instant};

use similar::{Algorithm, DiffableStr, MergeResolution, TextMerge, capture_diff_slices_deadline};

use crate::value::{Result, Watch};
use crate::worlds::Side;

/// Up to this many lines are aligned so soon that the limits can wait.
const FEW_LINES: usize = 10_000;
/// Aligning takes some hundred bytes for each line, which no meter sees.
const MAX_LINES: usize = 200_000;
const FIRST_PATIENCE: Duration = Duration::from_millis(250);

/// The merged text, and whether any lines conflicted and went to `winner`. `None` if a text is too
/// long to be aligned. The answer never depends on the clock, since a merge trusts its precheck.
pub fn merge(
    texts @ [base, parent, child]: [&str; 3],
    winner: Side,
    watch: &Watch,
) -> Result<Option<(String, bool)>> {
    let lines = |text: &str| text.lines().count().max(text.matches('\r').count());
    match texts.map(lines).into_iter().fold(0, usize::max) {
        ..=FEW_LINES => {}
        lines if lines <= MAX_LINES => {
            [parent, child].into_iter().try_for_each(|side| rehearse(base, side, watch))?
        }
        _ => return Ok(None),
    }
    let (merge, mut text) = (TextMerge::from_lines(base, parent, child), String::new());
    for region in merge.regions() {
        if region.resolution() == MergeResolution::Theirs || (region.is_conflict() && winner == Side::Child) {
            text.extend(region.theirs_range().filter_map(|line| merge.theirs_line(line)));
        } else {
            text.extend(region.ours_range().filter_map(|line| merge.ours_line(line)));
        }
    }
    Ok(Some((text, merge.is_conflicted())))
}

/// A merge cannot be stopped and a diff can, so a diff first finds out whether there is time for it.
fn rehearse(base: &str, side: &str, watch: &Watch) -> Result<()> {
    let (base, side, mut patience) = (base.tokenize_lines(), side.tokenize_lines(), FIRST_PATIENCE);
    loop {
        let deadline = Instant::now() + patience;
        capture_diff_slices_deadline(Algorithm::Myers, &base, &side, Some(deadline));
        watch.check()?;
        if Instant::now() < deadline {
            return Ok(());
        }
        patience *= 2;
    }
}
