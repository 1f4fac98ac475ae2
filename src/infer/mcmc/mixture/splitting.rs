//! Splitting a component of a mixture in two, where that fits its members better.

use super::{Component, Member, MixtureFit, Point, effective_count};
use crate::error::Result;
use crate::infer::trace::Random;
use crate::limits::Meter;
use rand::RngExt;

/// A way to part the members of a component in two.
pub(super) enum Cut {
    Below(usize, f64),
    LabelBelow(usize, f64),
}

/// The threshold that parts weighted numbers best, with the share of their variance that it explains.
pub(super) fn best_threshold(mut numbers: Vec<(f64, f64)>) -> Option<(f64, f64)> {
    numbers.sort_unstable_by(|a, b| a.0.total_cmp(&b.0).then(a.1.total_cmp(&b.1)));
    let total: f64 = numbers.iter().map(|(_, weight)| weight).sum();
    let mean = numbers.iter().map(|(x, weight)| x * weight).sum::<f64>() / total;
    let variance: f64 = numbers
        .iter()
        .map(|(x, weight)| weight * (x - mean).powi(2))
        .sum();
    let mut weight = 0.0;
    let mut deviation = 0.0;
    let mut best = None::<(f64, f64)>;
    for pair in numbers.windows(2) {
        weight += pair[0].1;
        deviation += pair[0].1 * (pair[0].0 - mean);
        let explained = deviation * deviation * total / (weight * (total - weight)) / variance;
        if pair[0].0 < pair[1].0
            && explained.is_finite()
            && best.is_none_or(|(_, most)| explained > most)
        {
            best = Some((pair[1].0, explained));
        }
    }
    best
}

/// The cuts worth trying: through the widest gap, across a funnel, and by a discrete coordinate.
pub(super) fn cuts(component: &Component, members: &[Member], rng: &mut Random) -> Vec<Cut> {
    let mut cuts = Vec::new();
    let size = component.mean.len();
    let threshold = |of: &dyn Fn(&Point) -> f64| {
        best_threshold(
            members
                .iter()
                .map(|member| (of(member.point), member.weight))
                .collect(),
        )
    };
    let gaps = (0..size).filter_map(|i| Some((i, threshold(&|point| point.reals[i])?)));
    if let Some((i, (at, _))) = gaps.max_by(|a, b| a.1.1.total_cmp(&b.1.1)) {
        cuts.push(Cut::Below(i, at));
    }
    // Along the axis of a funnel, the outliers lie to one side.
    let lean = |i: usize| {
        let offsets = members
            .iter()
            .map(|member| (member, member.point.reals[i] - component.mean[i]));
        let shift: f64 = offsets
            .clone()
            .map(|(member, offset)| member.weight * offset)
            .sum();
        let spread: f64 = offsets
            .map(|(member, offset)| member.weight * offset * offset)
            .sum();
        shift.abs() / spread.sqrt()
    };
    if let Some(i) = (0..size)
        .max_by(|&a, &b| lean(a).total_cmp(&lean(b)))
        .filter(|_| size > 1)
    {
        cuts.push(Cut::Below(i, component.mean[i]));
    }
    let tables = component.frequencies.iter().enumerate();
    let mut varying = Vec::from_iter(
        tables
            .filter(|(_, table)| table.seen.len() > 1)
            .map(|(i, _)| i),
    );
    for tried in 0..varying.len().min(3) {
        // An early choice is the likeliest to decide the others.
        let i = varying.remove(if tried == 0 {
            0
        } else {
            rng.random_range(0..varying.len())
        });
        cuts.extend(
            threshold(&|point| point.labels[i].value).map(|(at, _)| Cut::LabelBelow(i, at)),
        );
    }
    cuts
}

/// Two components that explain `members` clearly better than one does.
pub(super) fn split<'p>(
    members: &[Member<'p>],
    rng: &mut Random,
    meter: &mut Meter,
) -> Result<Option<MixtureFit<'p>>> {
    let Some(component) = Component::fit(members) else {
        return Ok(None);
    };
    let whole = MixtureFit::expect(vec![component], members);
    let penalty = (whole.components[0].parameters() + 3.0) / effective_count(members);
    let mut to_beat = whole.score + 1.2 * penalty + 0.02;
    let mut best = None;
    for cut in cuts(&whole.components[0], members, rng) {
        let (below, above) = members.iter().partition(|member| match cut {
            Cut::Below(i, at) => member.point.reals[i] < at,
            Cut::LabelBelow(i, at) => member.point.labels[i].value < at,
        });
        if let Some(fit) = MixtureFit::of(vec![below, above], members, meter)?
            && fit.score > to_beat
        {
            to_beat = fit.score;
            best = Some(fit);
        }
    }
    Ok(best)
}
