//! Carries a population of traces from the prior to the posterior, by raising the likelihood to
//! ever higher powers. That finds the modes and their shapes, and estimates the evidence.

use std::sync::Arc;
use std::time::Instant;

use super::moves::Moves;
use super::statistics::Statistics;
use super::strata::Strata;
use crate::error::Result;
use crate::infer::parallel::ParallelTask;
use crate::infer::trace::{FromPrior, TargetDensity, Trace};
use crate::infer::weights::Weights;
use crate::infer::{Scheme, Simulator};

/// Each step of the temperature leaves this share of the effective sample size.
const KEPT_SHARE: f64 = 0.5;
/// After each step, the moves carry a choice this far, as a squared distance in its variances.
const DISTANCE: f64 = 2.6;
const MAX_STAGES: usize = 400;
/// The proposal is fitted again after at most this many moves.
const MOVES_PER_FIT: usize = 8;
/// With alternatives, the population grows by up to this factor.
const MAX_GROWTH: usize = 4;
/// Into how many tasks the population is divided, whatever the number of threads.
const BATCHES: usize = 16;
/// Traces that may move in lockstep are divided into as few tasks as this, until each has this many.
const WIDE_BATCHES: usize = 4;
const WIDE_BATCH: usize = 100;
/// How many draws from the prior a batch may try, beyond a hundred for each trace that it needs.
const SPARE_ATTEMPTS: usize = 4000;

pub(super) struct Tempering {
    /// How many traces there are, if the model has no alternatives.
    pub size: usize,
    pub max_size: usize,
    /// The most moves of each trace at one temperature.
    pub max_moves: usize,
    pub deadline: Option<Instant>,
}

/// Traces of equal weight, from about the posterior.
pub(super) struct Population {
    pub traces: Vec<Arc<Trace>>,
    /// Traces of every alternative of the model, also of those that the posterior makes rare.
    pub alternatives: Vec<Arc<Trace>>,
    pub log_evidence: f64,
    /// Whether the moves kept up with the temperature, without which the evidence may be far off.
    pub has_mixed: bool,
    /// Whether it reached the posterior.
    pub is_complete: bool,
}

struct PriorDraws<'a> {
    target: &'a TargetDensity,
    wanted: usize,
    attempts: usize,
    found: Vec<Arc<Trace>>,
    deadline: Option<Instant>,
}

impl ParallelTask for PriorDraws<'_> {
    async fn run(&mut self, simulator: &mut Simulator<'_>) -> Result<()> {
        while self.found.len() < self.wanted && self.attempts < SPARE_ATTEMPTS + 100 * self.wanted {
            self.attempts += 1;
            self.found
                .extend(self.target.run(simulator, &mut FromPrior).await?);
            if !self.found.is_empty() && has_passed(self.deadline) {
                break;
            }
        }
        Ok(())
    }
}

struct MemberBatch<'a> {
    moves: &'a Moves,
    traces: &'a mut [Arc<Trace>],
    steps: usize,
    statistics: Statistics,
    deadline: Option<Instant>,
}

impl ParallelTask for MemberBatch<'_> {
    async fn run(&mut self, simulator: &mut Simulator<'_>) -> Result<()> {
        let size = if self.moves.target.gains_from_batches() {
            self.traces.len()
        } else {
            1
        };
        for traces in self.traces.chunks_mut(size) {
            for _ in 0..self.steps {
                if has_passed(self.deadline) {
                    return Ok(());
                }
                self.moves
                    .step_each(simulator, traces, &mut self.statistics)
                    .await?;
            }
        }
        Ok(())
    }
}

pub(super) fn has_passed(deadline: Option<Instant>) -> bool {
    deadline.is_some_and(|deadline| Instant::now() >= deadline)
}

/// Each of `traces` with the same weight.
pub(super) fn evenly(traces: &[Arc<Trace>]) -> Vec<(&Arc<Trace>, f64)> {
    traces
        .iter()
        .map(|trace| (trace, 1.0 / traces.len() as f64))
        .collect()
}

/// The weights of `traces` after a `step` of the temperature, with the favours that they are under.
fn reweigh(traces: &[Arc<Trace>], strata: &Strata, step: f64) -> (Weights, Strata) {
    let mut logs = Vec::from_iter(traces.iter().map(|trace| step * trace.log_likelihood));
    let next = strata.rebalance(traces, &mut logs);
    (Weights::from_logs(logs), next)
}

fn resampled(
    traces: &[Arc<Trace>],
    weights: &Weights,
    simulator: &mut Simulator,
) -> Vec<Arc<Trace>> {
    let counts = Scheme::Systematic.counts(
        weights,
        &mut simulator.scope.stream.rng,
        &simulator.runtime.threads,
    );
    let copies = traces.iter().zip(counts);
    copies
        .flat_map(|(trace, count)| std::iter::repeat_n(trace, count as usize))
        .cloned()
        .collect()
}

/// Makes this many `steps` with each of `traces`.
pub(super) async fn move_all(
    simulator: &mut Simulator<'_>,
    moves: &Moves,
    traces: &mut [Arc<Trace>],
    steps: usize,
    deadline: Option<Instant>,
) -> Result<Statistics> {
    let mut size = traces.len().div_ceil(BATCHES);
    if moves.target.gains_from_batches() {
        size = size.max(traces.len().div_ceil(WIDE_BATCHES).min(WIDE_BATCH));
    }
    let mut batches = Vec::from_iter(traces.chunks_mut(size).map(|traces| MemberBatch {
        moves,
        traces,
        steps,
        statistics: Statistics::default(),
        deadline,
    }));
    simulator.run_all(&moves.target.model, &mut batches).await?;
    let mut statistics = Statistics::default();
    for batch in batches {
        statistics.add(batch.statistics);
    }
    Ok(statistics)
}

/// The largest step of the temperature, up to `rest`, that leaves enough of the effective sample size.
fn next_step(traces: &[Arc<Trace>], strata: &Strata, rest: f64) -> f64 {
    let ess_after = |step| reweigh(traces, strata, step).0.ess();
    let least = KEPT_SHARE * ess_after(0.0);
    let is_gentle = |step| ess_after(step) >= least;
    if is_gentle(rest) {
        return rest;
    }
    // Under a wide prior the first steps are minute, so the search is among their logarithms.
    let mut low = f64::MIN_POSITIVE.ln();
    let mut high = rest.ln();
    for _ in 0..16 {
        let middle = low.midpoint(high);
        if is_gentle(middle.exp()) {
            low = middle;
        } else {
            high = middle;
        }
    }
    low.exp()
}

impl Tempering {
    /// Draws from the prior that have weight, with the share of all draws that had.
    async fn draw_from_prior(
        &self,
        simulator: &mut Simulator<'_>,
        target: &TargetDensity,
        size: usize,
    ) -> Result<Population> {
        let mut batches = Vec::from_iter((0..BATCHES).map(|_| PriorDraws {
            target,
            wanted: size.div_ceil(BATCHES),
            attempts: 0,
            found: Vec::new(),
            deadline: self.deadline,
        }));
        simulator.run_all(&target.model, &mut batches).await?;
        let attempts: usize = batches.iter().map(|batch| batch.attempts).sum();
        let found = Vec::from_iter(batches.into_iter().flat_map(|batch| batch.found));
        if found.is_empty() {
            return Err(simulator.rejections.degenerate());
        }
        Ok(Population {
            log_evidence: (found.len() as f64 / attempts as f64).ln(),
            traces: found
                .iter()
                .cycle()
                .take(size.max(found.len()))
                .cloned()
                .collect(),
            alternatives: Vec::new(),
            has_mixed: true,
            is_complete: true,
        })
    }

    pub async fn run(
        &self,
        simulator: &mut Simulator<'_>,
        moves: &mut Moves,
    ) -> Result<Population> {
        let size = self.size.min(self.max_size);
        let mut population = self.draw_from_prior(simulator, &moves.target, size).await?;
        moves.strata = Strata::among(&population.traces);
        let grown = (size * moves.strata.count().div_ceil(2).min(MAX_GROWTH)).min(self.max_size);
        if grown > size {
            population = self
                .draw_from_prior(simulator, &moves.target, grown)
                .await?;
        }
        moves.temperature = 0.0;
        for stage in 1.. {
            let traces = &mut population.traces;
            let rest = 1.0 - moves.temperature;
            population.is_complete = stage < MAX_STAGES && !has_passed(self.deadline);
            simulator.pay(32 * traces.len()).await?;
            let step = if population.is_complete {
                next_step(traces, &moves.strata, rest)
            } else {
                rest
            };
            moves.temperature = if step == rest {
                1.0
            } else {
                moves.temperature + step
            };
            let (weights, strata) = reweigh(traces, &moves.strata, step);
            moves.strata = strata;
            population.log_evidence += weights.log_mean();
            let shares = weights.scaled.iter().map(|weight| weight / weights.total);
            moves.fit(&Vec::from_iter(traces.iter().zip(shares)), simulator)?;
            *traces = resampled(traces, &weights, simulator);
            population.has_mixed &= self.spread(simulator, moves, traces).await?;
            if step == rest {
                break;
            }
        }
        let strata = std::mem::take(&mut moves.strata);
        if strata.count() > 1 {
            let favoured = std::mem::take(&mut population.traces);
            let weights =
                Weights::from_logs(favoured.iter().map(|trace| -strata.favour(trace)).collect());
            population.log_evidence += weights.log_mean();
            population.traces = resampled(&favoured, &weights, simulator);
            population.alternatives = favoured;
        }
        Ok(population)
    }

    /// Moves the traces until they have left their copies behind. Tells whether they came near that.
    async fn spread(
        &self,
        simulator: &mut Simulator<'_>,
        moves: &mut Moves,
        traces: &mut [Arc<Trace>],
    ) -> Result<bool> {
        let mut made = 0;
        let mut fitted_after = 0;
        let mut distance = 0.0;
        let mut steps = 1;
        while made < self.max_moves && distance < DISTANCE && !has_passed(self.deadline) {
            if made >= fitted_after + MOVES_PER_FIT {
                moves.fit(&evenly(traces), simulator)?;
                fitted_after = made;
            }
            let statistics = move_all(simulator, moves, traces, steps, self.deadline).await?;
            let pace = moves.tune(&statistics);
            made += steps;
            distance += pace * steps as f64;
            steps = (((DISTANCE - distance) / pace) as usize).clamp(1, MOVES_PER_FIT / 2);
        }
        Ok(distance > 0.4 * DISTANCE)
    }
}
