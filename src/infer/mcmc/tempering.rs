//! Carries a population of traces from the prior to the posterior, by raising the likelihood to
//! ever higher powers. That finds the modes and their shapes, and estimates the evidence.

use std::sync::Arc;
use std::time::Instant;

use super::moves::{Moves, Statistics};
use crate::error::Result;
use crate::infer::parallel::Task;
use crate::infer::resample::Weights;
use crate::infer::trace::{FromPrior, Target, Trace};
use crate::infer::{Scheme, Simulator};

/// Each step of the temperature leaves this share of the effective sample size.
const KEPT_SHARE: f64 = 0.5;
/// After each step, the moves carry a choice this far, as a squared distance in its variances.
const DISTANCE: f64 = 2.6;
const MAX_STAGES: usize = 400;
/// The proposal is fitted again after at most this many moves.
const MOVES_PER_FIT: usize = 8;
/// Into how many tasks the population is divided, whatever the number of threads.
const BATCHES: usize = 16;
/// How many draws from the prior a batch may try, beyond a hundred for each trace that it needs.
const SPARE_ATTEMPTS: usize = 4000;

pub(super) struct Tempering {
    /// How many traces there are.
    pub size: usize,
    /// The most moves of each trace at one temperature.
    pub max_moves: usize,
    pub deadline: Option<Instant>,
}

/// Traces of equal weight, from about the posterior.
pub(super) struct Population {
    pub traces: Vec<Arc<Trace>>,
    pub log_evidence: f64,
    /// Whether the moves kept up with the temperature, without which the evidence may be far off.
    pub has_mixed: bool,
    /// Whether it reached the posterior.
    pub is_complete: bool,
}

struct PriorDraws<'a> {
    target: &'a Target,
    wanted: usize,
    attempts: usize,
    found: Vec<Arc<Trace>>,
    deadline: Option<Instant>,
}

impl Task for PriorDraws<'_> {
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

struct Batch<'a> {
    moves: &'a Moves,
    traces: &'a mut [Arc<Trace>],
    steps: usize,
    statistics: Statistics,
    deadline: Option<Instant>,
}

impl Task for Batch<'_> {
    async fn run(&mut self, simulator: &mut Simulator<'_>) -> Result<()> {
        for trace in self.traces.iter_mut() {
            for _ in 0..self.steps {
                if has_passed(self.deadline) {
                    return Ok(());
                }
                self.moves
                    .step(simulator, trace, &mut self.statistics)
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

fn weights_of(traces: &[Arc<Trace>], step: f64) -> Weights {
    Weights::from_logs(
        traces
            .iter()
            .map(|trace| step * trace.log_likelihood)
            .collect(),
    )
}

/// The largest step of the temperature, up to `rest`, that leaves enough of the effective sample size.
fn next_step(traces: &[Arc<Trace>], rest: f64) -> f64 {
    let is_gentle = |step| weights_of(traces, step).ess() >= KEPT_SHARE * traces.len() as f64;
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
        target: &Target,
    ) -> Result<Population> {
        let mut batches = Vec::from_iter((0..BATCHES).map(|_| PriorDraws {
            target,
            wanted: self.size.div_ceil(BATCHES),
            attempts: 0,
            found: Vec::new(),
            deadline: self.deadline,
        }));
        let before = simulator.rejections.overflows;
        let runs_before = simulator.rejections.runs;
        simulator.run_all(&target.model, &mut batches).await?;
        let attempts: usize = batches.iter().map(|batch| batch.attempts).sum();
        let found = Vec::from_iter(batches.into_iter().flat_map(|batch| batch.found));
        if found.is_empty() {
            return Err(simulator.rejections.degenerate());
        }
        simulator.warn_of_overflows(before, runs_before);
        Ok(Population {
            log_evidence: (found.len() as f64 / attempts as f64).ln(),
            traces: found
                .iter()
                .cycle()
                .take(self.size.max(found.len()))
                .cloned()
                .collect(),
            has_mixed: true,
            is_complete: true,
        })
    }

    pub async fn run(
        &self,
        simulator: &mut Simulator<'_>,
        moves: &mut Moves,
    ) -> Result<Population> {
        let mut population = self.draw_from_prior(simulator, &moves.target).await?;
        moves.temperature = 0.0;
        for stage in 1.. {
            let traces = &mut population.traces;
            let rest = 1.0 - moves.temperature;
            population.is_complete = stage < MAX_STAGES && !has_passed(self.deadline);
            simulator.pay(32 * traces.len()).await?;
            let step = if population.is_complete {
                next_step(traces, rest)
            } else {
                rest
            };
            moves.temperature = if step == rest {
                1.0
            } else {
                moves.temperature + step
            };
            let weights = weights_of(traces, step);
            population.log_evidence += weights.log_mean();
            let shares = weights.scaled.iter().map(|weight| weight / weights.total);
            moves.fit(&Vec::from_iter(traces.iter().zip(shares)), simulator)?;
            let counts = Scheme::Systematic.counts(
                &weights,
                &mut simulator.scope.stream.rng,
                &simulator.runtime.threads,
            );
            let copies = traces.iter().zip(counts);
            *traces = copies
                .flat_map(|(trace, count)| std::iter::repeat_n(trace, count as usize))
                .cloned()
                .collect();
            population.has_mixed &= self.spread(simulator, moves, traces).await?;
            if step == rest {
                break;
            }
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
            let size = traces.len().div_ceil(BATCHES);
            let mut batches = Vec::from_iter(traces.chunks_mut(size).map(|traces| Batch {
                moves,
                traces,
                steps,
                statistics: Statistics::default(),
                deadline: self.deadline,
            }));
            simulator.run_all(&moves.target.model, &mut batches).await?;
            let mut statistics = Statistics::default();
            for batch in batches {
                statistics.add(batch.statistics);
            }
            let pace = moves.tune(&statistics);
            made += steps;
            distance += pace * steps as f64;
            steps = (((DISTANCE - distance) / pace) as usize).clamp(1, MOVES_PER_FIT / 2);
        }
        Ok(distance > 0.4 * DISTANCE)
    }
}
