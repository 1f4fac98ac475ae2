//! Markov chains of any kernel, which run side by side until their draws are worth enough.

use std::time::Instant;

use super::tempering::has_passed;
use crate::error::Result;
use crate::infer::parallel::ParallelTask;
use crate::infer::posterior::{self, Design, GROSS_R_HAT, Provenance, rows_of_chain};
use crate::infer::trace::TraceEnd;
use crate::infer::{Model, Posterior, Simulator};
use crate::memory::Charge;
use crate::value::Value;

/// Chains are not done until their R-hat is below this.
const GOOD_R_HAT: f64 = 1.03;
/// Into how many parts a run of the chains is divided, after each of which progress is reported.
const PARTS: usize = 8;
/// A chain keeps at least this many draws before it is thinned.
const MIN_KEPT: usize = 1000;

/// A transition that leaves the posterior as it is.
pub(super) trait Kernel: Send + Sync {
    /// Where one chain is.
    type State: Send;

    /// In how many rounds the kernel learns while the chains warm up.
    const WARM_UP_ROUNDS: usize = 1;

    fn model(&self) -> &Model;

    /// Hears how many `steps` a chain will make before the kernel next learns.
    fn foresee(&self, _state: &mut Self::State, _steps: usize) {}

    fn step(
        &self,
        simulator: &mut Simulator<'_>,
        state: &mut Self::State,
    ) -> impl Future<Output = Result<()>> + Send;

    /// The draw that a chain keeps of where it is.
    fn draw(
        &self,
        simulator: &mut Simulator<'_>,
        state: &mut Self::State,
    ) -> impl Future<Output = Result<TraceEnd>> + Send;

    /// Learns from the steps since it last did.
    fn adapt(&mut self, _simulator: &mut Simulator, _states: &mut [Self::State]) -> Result<()> {
        Ok(())
    }
}

/// How long the chains run, and what the posterior holds.
#[derive(Clone)]
pub(super) struct Schedule {
    pub method: &'static str,
    /// The steps of each chain that are thrown away first.
    pub burn: usize,
    /// The steps that each chain then makes at the least.
    pub steps: usize,
    /// The most steps of each chain, when it goes on for want of effective samples.
    pub max_steps: usize,
    /// The effective sample size that every number is to have.
    pub ess: f64,
    /// How many values the posterior holds, if not all the draws.
    pub values: Option<usize>,
    /// Whether it lists a world for each value, and not only for each chain.
    pub lists_each_world: bool,
    pub is_strict: bool,
    /// When the chains stop where they are.
    pub deadline: Option<Instant>,
    /// After this they do not go on beyond `steps`.
    pub last_extension: Option<Instant>,
    /// Why the result is not to be trusted, whatever the chains show.
    pub failure: Option<&'static str>,
    /// Results of independent runs, which tell a number that is stuck from a constant.
    pub replicas: Vec<Value>,
}

/// A stretch of one chain.
struct Stretch<'a, K: Kernel> {
    kernel: &'a K,
    state: &'a mut K::State,
    /// Without it, the draws are thrown away.
    kept: Option<&'a mut Vec<TraceEnd>>,
    draws: usize,
    stride: usize,
    deadline: Option<Instant>,
}

impl<K: Kernel> ParallelTask for Stretch<'_, K> {
    async fn run(&mut self, simulator: &mut Simulator<'_>) -> Result<()> {
        for _ in 0..self.draws {
            let mut is_late = false;
            for _ in 0..self.stride {
                is_late = has_passed(self.deadline);
                if is_late {
                    break;
                }
                self.kernel.step(simulator, self.state).await?;
                simulator.pay(16).await?;
            }
            if let Some(kept) = &mut self.kept
                && (!is_late || kept.is_empty())
            {
                kept.push(self.kernel.draw(simulator, self.state).await?);
            }
            if is_late {
                break;
            }
        }
        Ok(())
    }
}

#[derive(Clone, Copy, PartialEq)]
enum ChainPhase {
    WarmUp,
    Sampling,
}

pub(super) struct Chains<K: Kernel> {
    pub kernel: K,
    pub states: Vec<K::State>,
    schedule: Schedule,
    kept: Vec<Vec<TraceEnd>>,
    /// How many steps lie between two draws.
    stride: usize,
    /// How many steps each chain has made.
    steps: usize,
    is_complete: bool,
    _charge: Charge,
}

impl<K: Kernel> Chains<K> {
    pub fn new(kernel: K, states: Vec<K::State>, schedule: Schedule) -> Self {
        Self {
            kernel,
            kept: states.iter().map(|_| Vec::new()).collect(),
            states,
            stride: 1,
            steps: 0,
            is_complete: schedule.failure.is_none(),
            schedule,
            _charge: Charge::new(0),
        }
    }

    /// Runs each chain for this many more `draws`.
    async fn advance(
        &mut self,
        simulator: &mut Simulator<'_>,
        draws: usize,
        phase: ChainPhase,
    ) -> Result<()> {
        let chains = self.states.len();
        if phase == ChainPhase::Sampling {
            let count = chains.saturating_mul(self.kept[0].len().saturating_add(draws));
            simulator.meter.reserve_each(count, size_of::<TraceEnd>())?;
            self._charge = Charge::new(count * size_of::<TraceEnd>());
        }
        for state in &mut self.states {
            self.kernel
                .foresee(state, draws.saturating_mul(self.stride));
        }
        let mut left = draws;
        while left > 0 {
            let part = left.min(draws.div_ceil(PARTS));
            let mut stretches = Vec::new();
            for (state, kept) in self.states.iter_mut().zip(&mut self.kept) {
                stretches.push(Stretch {
                    kernel: &self.kernel,
                    state,
                    kept: (phase == ChainPhase::Sampling).then_some(kept),
                    draws: part,
                    stride: self.stride,
                    deadline: self.schedule.deadline,
                });
            }
            simulator
                .run_all(self.kernel.model(), &mut stretches)
                .await?;
            left -= part;
            self.steps += part * self.stride;
            let planned = self.schedule.burn.saturating_add(self.schedule.steps);
            let total = planned
                .checked_mul(chains)
                .filter(|_| self.steps <= planned);
            simulator.report("samples", self.steps * chains, total);
            if has_passed(self.schedule.deadline) {
                self.is_complete = false;
                break;
            }
        }
        Ok(())
    }

    pub async fn warm_up(&mut self, simulator: &mut Simulator<'_>) -> Result<()> {
        for round in 0..K::WARM_UP_ROUNDS {
            let steps = rows_of_chain(round, K::WARM_UP_ROUNDS, self.schedule.burn).len();
            self.advance(simulator, steps, ChainPhase::WarmUp).await?;
            self.kernel.adapt(simulator, &mut self.states)?;
        }
        Ok(())
    }

    /// Samples until the schedule is met. `evidence` gives the log evidence, if it is known.
    pub async fn sample(
        &mut self,
        simulator: &mut Simulator<'_>,
        evidence: impl Fn(&Self) -> Option<f64> + Send,
    ) -> Result<Value> {
        // Far out in a wide prior, overflows do no harm. They matter where the chains are.
        let overflows = simulator.rejections.overflows;
        let runs = simulator.rejections.runs;
        let posterior = self.extend_until_good(simulator, evidence).await?;
        simulator.warn_of_overflows(overflows, runs);
        Ok(posterior)
    }

    async fn extend_until_good(
        &mut self,
        simulator: &mut Simulator<'_>,
        evidence: impl Fn(&Self) -> Option<f64> + Send,
    ) -> Result<Value> {
        let mut more = self.schedule.steps;
        let most_kept = self
            .schedule
            .steps
            .max(MIN_KEPT)
            .max(self.schedule.ess as usize);
        loop {
            self.advance(simulator, more, ChainPhase::Sampling).await?;
            let value = self.posterior(simulator, evidence(self))?;
            let posterior = Posterior::of(&value)?;
            let is_good = posterior.ess() >= self.schedule.ess && posterior.r_hat() <= GOOD_R_HAT;
            if is_good || !self.is_complete || self.steps >= self.schedule.max_steps {
                return Ok(value);
            }
            if has_passed(self.schedule.last_extension) {
                self.is_complete = false;
                return self.posterior(simulator, evidence(self));
            }
            self.kernel.adapt(simulator, &mut self.states)?;
            if self.kept[0].len() >= 2 * most_kept {
                self.thin();
            }
            let len = self.kept[0].len();
            let growth = (1.3 * self.schedule.ess / posterior.ess() - 1.0).clamp(0.3, 1.0);
            more = ((growth * len as f64) as usize).max(1);
            if posterior.r_hat() > GROSS_R_HAT {
                // The chains may still have been on their way.
                for kept in &mut self.kept {
                    kept.drain(..len / 2);
                }
                more = len;
            }
        }
    }

    /// Keeps every second draw, from now on too.
    fn thin(&mut self) {
        self.stride *= 2;
        for kept in &mut self.kept {
            *kept = std::mem::take(kept).into_iter().step_by(2).collect();
        }
    }

    fn posterior(&self, simulator: &mut Simulator, log_evidence: Option<f64>) -> Result<Value> {
        let chains = self.kept.len();
        let shortest = self.kept.iter().map(Vec::len).min().unwrap_or(0);
        let count = self.schedule.values.unwrap_or(shortest * chains);
        let mut provenance = Provenance::new(self.schedule.method, Design::Chains(chains), count);
        let mut samples = Vec::with_capacity(count);
        for (chain, kept) in self.kept.iter().enumerate() {
            // Evenly spaced draws, which repeat if a chain of costly steps has fewer than it owes.
            let owed = rows_of_chain(chain, chains, count).len();
            for row in 0..owed {
                let outcome = &kept[row * kept.len() / owed];
                samples.push(outcome.sample(0.0));
                let is_listed = self.schedule.lists_each_world || row + 1 == owed;
                if is_listed && !outcome.world.is_unit() {
                    provenance.worlds.push(outcome.world.clone());
                }
            }
        }
        provenance.is_strict = self.schedule.is_strict;
        provenance.log_evidence = log_evidence;
        provenance.ancestors = chains;
        provenance.dropped = simulator.rejections.dropped;
        provenance.is_complete = self.is_complete;
        provenance.failure = self.schedule.failure;
        if !self.is_complete && shortest < 4 {
            provenance
                .failure
                .get_or_insert("the time ran out before the chains had moved");
        }
        provenance.replicas.clone_from(&self.schedule.replicas);
        posterior::build(samples, provenance, &mut simulator.meter)
    }
}
