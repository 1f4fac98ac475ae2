//! What the adaptive kernel finds out before it warms up: the noise of a filter, a normal approximation, and
//! which choices share no term.

use super::super::colouring::Colouring;
use super::super::laplace::{self, Laplace};
use super::super::moves::Moves;
use super::super::tempering::{Population, evenly, move_all};
use super::{FAIR_EFFICIENCY, MAX_COLOURING_WORK, MIN_COLOURED, TRIAL_STEPS, TRIAL_TRACES};
use crate::error::Result;
use crate::infer::Simulator;
use crate::infer::parallel::ParallelTask;
use crate::infer::survey::Survey;
use crate::infer::trace::{Choice, Revision, TargetDensity, Trace};
use std::sync::Arc;
use std::time::Instant;

/// Runs traces again with the same choices, which draws a filter's estimate afresh.
pub(super) struct Reruns<'a> {
    target: &'a TargetDensity,
    trace: &'a Trace,
    times: usize,
    results: Vec<Option<Arc<Trace>>>,
}

impl ParallelTask for Reruns<'_> {
    async fn run(&mut self, simulator: &mut Simulator<'_>) -> Result<()> {
        for _ in 0..self.times {
            let mut revision = Revision::repeating(self.trace);
            self.results
                .push(self.target.run(simulator, &mut revision).await?);
        }
        Ok(())
    }
}

pub(super) async fn rerun_each(
    simulator: &mut Simulator<'_>,
    target: &TargetDensity,
    traces: &[Arc<Trace>],
    times: usize,
) -> Result<Vec<Vec<Option<Arc<Trace>>>>> {
    let mut tasks = Vec::from_iter(traces.iter().map(|trace| Reruns {
        target,
        trace,
        times,
        results: Vec::new(),
    }));
    simulator.run_all(&target.model, &mut tasks).await?;
    Ok(tasks.into_iter().map(|task| task.results).collect())
}

/// The variance of repeated estimates of one log likelihood. A filter that died counts as very noisy.
pub(super) fn variance_of(estimates: &[Option<Arc<Trace>>]) -> f64 {
    let logs = estimates
        .iter()
        .map(|estimate| Some(estimate.as_ref()?.log_likelihood));
    let Some(logs) = logs.collect::<Option<Vec<_>>>() else {
        return 8.0;
    };
    let count = logs.len() as f64;
    let mean = logs.iter().sum::<f64>() / count;
    logs.iter().map(|log| (log - mean).powi(2)).sum::<f64>() / (count - 1.0)
}

/// A population from the normal approximation, if the model has one mode and that fits it.
pub(super) async fn approximate(
    simulator: &mut Simulator<'_>,
    moves: &mut Moves,
    survey: &Survey,
    deadline: Option<Instant>,
) -> Result<Option<Population>> {
    let starts = Vec::from_iter(survey.traces.iter().map(|trace| {
        let is_kept = |choice: &&Choice| !survey.predictive.contains(&choice.site.key);
        let choices = trace.choices.iter().filter(is_kept).copied().collect();
        Trace::new(choices, trace.log_likelihood, trace.outcome.clone())
    }));
    let first = &starts[0];
    // A hierarchical model has its mode where the groups all coincide, far from its mass.
    let is_plain =
        |trace: &Arc<Trace>| trace.structure == first.structure && !trace.is_rescaled(first);
    if first.choices.len() > laplace::MAX_DIMENSIONS
        || first.choices.iter().any(Choice::is_discrete)
        || !starts.iter().all(is_plain)
    {
        return Ok(None);
    }
    let Some(found) =
        Laplace::find(simulator, &moves.target, &moves.mirrored, &starts, deadline).await?
    else {
        return Ok(None);
    };
    moves.adopt(found.proposal);
    let mut traces = vec![found.centre; TRIAL_TRACES];
    let statistics = move_all(simulator, moves, &mut traces, TRIAL_STEPS, deadline).await?;
    moves.fit_spreads(&evenly(&traces), simulator)?;
    moves.tune(&statistics);
    Ok(
        (statistics.importance.efficiency() >= FAIR_EFFICIENCY).then(|| Population {
            traces,
            alternatives: Vec::new(),
            log_evidence: statistics.importance.log_evidence(),
            has_mixed: true,
            is_complete: true,
        }),
    )
}

/// Gives the `moves` a colouring, if most of a fixed set of many choices bear on little.
pub(super) async fn colour(
    simulator: &mut Simulator<'_>,
    moves: &mut Moves,
    survey: &Survey,
) -> Result<()> {
    let first = &survey.traces[0];
    let is_like_first = |trace: &Arc<Trace>| {
        trace.structure == first.structure
            && trace.outcome.observations == first.outcome.observations
    };
    if survey.choices < MIN_COLOURED
        || survey.choices.saturating_mul(survey.cost()) > MAX_COLOURING_WORK
        || !survey.traces.iter().all(is_like_first)
    {
        return Ok(());
    }
    moves.target.kept_weights = survey.observations;
    let mut likeliest = Vec::from_iter(&survey.traces);
    likeliest.sort_by(|a, b| b.log_likelihood.total_cmp(&a.log_likelihood));
    let mut traces = Vec::new();
    for trace in likeliest.into_iter().take(2) {
        traces.extend(
            moves
                .target
                .run(simulator, &mut Revision::repeating(trace))
                .await?,
        );
    }
    if !traces.is_empty() {
        moves.colouring = Colouring::learn(simulator, &moves.target, &traces).await?;
    }
    Ok(())
}
