//! Beam search: at each branch, the best few attempts are copied to fill the width.

use super::BestOf;
use super::attempts::{Attempts, BranchPoint, Start, Stepped};
use crate::error::Result;

pub async fn search(attempts: &mut Attempts<'_>, options: &BestOf) -> Result<()> {
    let width = options.width;
    let keep = options.keep.unwrap_or(width.div_ceil(4));
    let mut steps_left = options.max_steps.unwrap_or(usize::MAX);
    let first = std::iter::repeat_n(Start::New, width.min(steps_left));
    let mut stepped = attempts.round(first).await?;
    // An attempt that has finished keeps its place, so the search ends even if the program may not.
    let mut places = width;
    loop {
        steps_left -= stepped.len();
        let mut points = Vec::new();
        for step in stepped {
            match step {
                Stepped::Branched(point) => points.push(point),
                Stepped::Finished(_) => places -= 1,
                Stepped::Failed(_) => {}
            }
        }
        if points.is_empty() {
            return Ok(());
        }
        let score = |point: &BranchPoint| point.score().unwrap_or(f64::NEG_INFINITY);
        points.sort_by(|a, b| score(b).total_cmp(&score(a)));
        for point in points.split_off(keep.min(points.len())) {
            attempts.prune(point)?;
        }
        let copy = |at: usize| Start::Copy(&points[at % points.len()], at / points.len());
        let copies = Vec::from_iter((0..places.min(steps_left)).map(copy));
        stepped = attempts.round(copies.into_iter()).await?;
        for point in points {
            attempts.prune(point)?;
        }
    }
}
