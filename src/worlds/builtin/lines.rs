//! The three-way merge of text, by line.

use std::time::{Duration, Instant};

use similar::{Algorithm, DiffableStr, MergeResolution, TextMerge, capture_diff_slices_deadline};

use crate::worlds::Side;

/// How long it may take to align a file with its basis. A rewritten one takes quadratic time.
const PATIENCE: Duration = Duration::from_millis(250);
/// Up to this many lines, even quadratic time is short.
const FEW_LINES: usize = 2000;
/// Aligning takes some hundred bytes for each line, which no meter sees.
const MAX_LINES: usize = 200_000;

/// The merged text, and whether any lines conflicted and went to `winner`. `None` if the texts
/// differ too much to be aligned.
pub fn merge(base: &str, parent: &str, child: &str, winner: Side) -> Option<(String, bool)> {
    let breaks = |text: &str| text.bytes().filter(|byte| matches!(byte, b'\n' | b'\r')).count();
    let most = [base, parent, child].map(breaks).into_iter().max()?;
    if most > MAX_LINES {
        return None;
    }
    if most > FEW_LINES {
        let deadline = Instant::now() + PATIENCE;
        for side in [parent, child] {
            capture_diff_slices_deadline(
                Algorithm::Myers,
                &base.tokenize_lines(),
                &side.tokenize_lines(),
                Some(deadline),
            );
        }
        if Instant::now() >= deadline {
            return None;
        }
    }
    let (merge, mut text) = (TextMerge::from_lines(base, parent, child), String::new());
    for region in merge.regions() {
        if region.resolution() == MergeResolution::Theirs || (region.is_conflict() && winner == Side::Child) {
            text.extend(region.theirs_range().filter_map(|line| merge.theirs_line(line)));
        } else {
            text.extend(region.ours_range().filter_map(|line| merge.ours_line(line)));
        }
    }
    Some((text, merge.is_conflicted()))
}
