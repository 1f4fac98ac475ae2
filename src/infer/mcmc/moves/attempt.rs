//! A move in three parts: planning it, running the model, and judging the result. The runs of many
//! moves can then be made at once.

use std::sync::Arc;

use rand::RngExt;

use super::{Among, Candidate, Moves, jitter};
use crate::error::Result;
use crate::infer::Simulator;
use crate::infer::mcmc::proposal::PointPlan;
use crate::infer::mcmc::single_site::REGENERATE;
use crate::infer::mcmc::statistics::{MOVES, Move, Statistics};
use crate::infer::resample::pick;
use crate::infer::trace::{
    Choice, Guidance, Guide, Parameterisation, Random, Revision, Site, Trace,
};

/// The most independent proposals that are run at once, and the most that they may cost together,
/// counted in observations.
const MAX_STOCK: usize = 256;
const MAX_STOCK_COST: usize = 1_000_000;

/// A change of one choice.
#[derive(Clone)]
struct SingleChange<'a> {
    revision: Revision<'a>,
    among: Among,
    /// The address of the choice, if it is a float whose steps are being tuned.
    nudged: Option<u64>,
}

/// A move that is planned, and that guides its run.
#[derive(Clone)]
enum PlannedMove<'a> {
    Restart,
    Independent(PointPlan<'a>),
    Walk(PointPlan<'a>),
    Single(SingleChange<'a>),
}

impl Guide for PlannedMove<'_> {
    fn decide(&mut self, index: usize, site: &Site) -> Guidance {
        match self {
            Self::Restart => Guidance::DrawFromPrior,
            Self::Independent(plan) | Self::Walk(plan) => plan.decide(index, site),
            Self::Single(change) => change.revision.decide(index, site),
        }
    }

    fn chosen(&mut self, choice: &Choice) {
        if let Self::Single(change) = self {
            change.revision.chosen(choice);
        }
    }
}

/// Independent proposals that a chain has run ahead of need. They do not depend on where it is.
#[derive(Default)]
pub(in crate::infer::mcmc) struct ProposalStock {
    traces: Vec<Option<Arc<Trace>>>,
    /// How many steps the chain will make before the proposal changes.
    steps_ahead: usize,
    most: usize,
}

impl ProposalStock {
    /// Hears of the `steps` to come, each of which has this `cost`.
    pub fn foresee(&mut self, steps: usize, cost: usize) {
        self.steps_ahead = steps;
        self.most = MAX_STOCK.min(MAX_STOCK_COST / cost.max(1));
    }
}

impl Moves {
    fn pick_move(&self, simulator: &mut Simulator) -> Move {
        MOVES[pick(self.shares.into_iter(), &mut simulator.scope.stream.rng)]
    }

    /// Makes one move of a chain.
    pub async fn step(
        &self,
        simulator: &mut Simulator<'_>,
        trace: &mut Arc<Trace>,
        stock: &mut ProposalStock,
        statistics: &mut Statistics,
    ) -> Result<()> {
        match self.pick_move(simulator) {
            Move::Coloured => self.change_colour(simulator, trace, statistics).await?,
            Move::Independent => {
                if stock.traces.is_empty() {
                    self.restock(simulator, stock, statistics).await?;
                }
                let candidate =
                    self.weigh_independent(trace, stock.traces.pop().flatten(), statistics);
                let is_accepted = self.settle(simulator, trace, candidate);
                statistics.by_move[Move::Independent as usize].record(is_accepted);
            }
            kind => {
                let old = trace.clone();
                if let Some(attempt) = self.plan(kind, &old, simulator, statistics).await? {
                    self.make(attempt, simulator, trace, statistics).await?;
                }
            }
        }
        stock.steps_ahead = stock.steps_ahead.saturating_sub(1);
        Ok(())
    }

    async fn restock(
        &self,
        simulator: &mut Simulator<'_>,
        stock: &mut ProposalStock,
        statistics: &mut Statistics,
    ) -> Result<()> {
        let share = self.shares[Move::Independent as usize] / self.shares.iter().sum::<f64>();
        let most = if self.target.gains_from_batches() {
            stock.most
        } else {
            1
        };
        let count = ((share * stock.steps_ahead as f64) as usize)
            .min(most)
            .max(1);
        simulator.pay(3 * count * self.proposal.cost()).await?;
        let mut plans =
            Vec::from_iter((0..count).map(|_| self.proposal.draw(&mut simulator.scope.stream.rng)));
        stock.traces = self
            .target
            .run_many(simulator, &mut plans, &mut statistics.lockstep)
            .await?;
        for (trace, plan) in stock.traces.iter_mut().zip(&plans) {
            trace.take_if(|trace| !plan.was_followed(trace));
        }
        Ok(())
    }

    /// Makes one move of each of `traces`.
    pub async fn step_each(
        &self,
        simulator: &mut Simulator<'_>,
        traces: &mut [Arc<Trace>],
        statistics: &mut Statistics,
    ) -> Result<()> {
        let olds = traces.to_vec();
        let mut attempts = Vec::with_capacity(olds.len());
        let mut moved = Vec::with_capacity(olds.len());
        for (old, trace) in olds.iter().zip(traces) {
            let kind = self.pick_move(simulator);
            if kind == Move::Coloured {
                self.change_colour(simulator, trace, statistics).await?;
            } else if let Some(attempt) = self.plan(kind, old, simulator, statistics).await? {
                attempts.push(attempt);
                moved.push(trace);
            }
        }
        let news = self
            .target
            .run_many(simulator, &mut attempts, &mut statistics.lockstep)
            .await?;
        for ((attempt, new), trace) in attempts.into_iter().zip(news).zip(moved) {
            self.judge(attempt, new, simulator, trace, statistics);
        }
        Ok(())
    }

    /// Proposes to change one choice.
    pub async fn change_one(
        &self,
        simulator: &mut Simulator<'_>,
        trace: &mut Arc<Trace>,
        among: Among,
        statistics: &mut Statistics,
    ) -> Result<()> {
        let old = trace.clone();
        match self.plan_change(&old, among, &mut simulator.scope.stream.rng) {
            Some(attempt) => self.make(attempt, simulator, trace, statistics).await,
            None => Ok(()),
        }
    }

    async fn make(
        &self,
        mut attempt: PlannedMove<'_>,
        simulator: &mut Simulator<'_>,
        trace: &mut Arc<Trace>,
        statistics: &mut Statistics,
    ) -> Result<()> {
        let new = self.target.run(simulator, &mut attempt).await?;
        self.judge(attempt, new, simulator, trace, statistics);
        Ok(())
    }

    /// A move of this `kind` from `old`, if there is one that takes a single run.
    async fn plan<'a>(
        &'a self,
        kind: Move,
        old: &'a Trace,
        simulator: &mut Simulator<'_>,
        statistics: &mut Statistics,
    ) -> Result<Option<PlannedMove<'a>>> {
        Ok(match kind {
            Move::Restart => Some(PlannedMove::Restart),
            Move::Independent => {
                simulator.pay(3 * self.proposal.cost()).await?;
                Some(PlannedMove::Independent(
                    self.proposal.draw(&mut simulator.scope.stream.rng),
                ))
            }
            Move::Walk => {
                simulator.pay(self.proposal.cost()).await?;
                let rng = &mut simulator.scope.stream.rng;
                let plan = self
                    .proposal
                    .step_from(old, self.walk_length * jitter(rng), rng);
                if plan.is_none() {
                    statistics.by_move[Move::Walk as usize].record(false);
                }
                plan.map(PlannedMove::Walk)
            }
            Move::Single => self.plan_change(old, Among::All, &mut simulator.scope.stream.rng),
            Move::Coloured => None,
        })
    }

    fn plan_change<'a>(
        &self,
        old: &'a Trace,
        among: Among,
        rng: &mut Random,
    ) -> Option<PlannedMove<'a>> {
        let count = among.count(old);
        if count == 0 {
            return None;
        }
        let index = match self.globals_of(old) {
            Some(globals) => globals[rng.random_range(0..globals.len() as u64) as usize],
            None => rng.random_range(0..count as u64) as usize,
        };
        let choice = old.choices[index];
        // The other changes are draws from the prior, which can reach anywhere.
        let is_step = rng.random_bool(if choice.is_discrete() { 0.6 } else { 0.9 });
        let coordinate = is_step.then(|| self.stepped(&choice, rng));
        let later = if self.is_irregular && rng.random_bool(REGENERATE) {
            None
        } else if rng.random() {
            Some(Parameterisation::Centred)
        } else {
            Some(Parameterisation::NonCentred)
        };
        let is_nudged = is_step && later.is_some() && !choice.is_discrete();
        Some(PlannedMove::Single(SingleChange {
            revision: Revision::changing(old, index, coordinate, later),
            among,
            nudged: is_nudged.then_some(choice.site.address),
        }))
    }

    /// Accepts or rejects the `new` trace that `attempt` has led to.
    fn judge(
        &self,
        attempt: PlannedMove,
        new: Option<Arc<Trace>>,
        simulator: &mut Simulator,
        trace: &mut Arc<Trace>,
        statistics: &mut Statistics,
    ) {
        let (kind, candidate) = match &attempt {
            PlannedMove::Restart => (Move::Restart, new.map(|new| (new, 0.0))),
            PlannedMove::Independent(plan) => {
                let new = new.filter(|new| plan.was_followed(new));
                (
                    Move::Independent,
                    self.weigh_independent(trace, new, statistics),
                )
            }
            PlannedMove::Walk(plan) => {
                let log_prior = |trace: &Trace| self.proposal.log_prior_of_point(trace);
                let candidate = new.filter(|new| plan.was_followed(new)).map(|new| {
                    let log_ratio = log_prior(&new) - log_prior(trace);
                    (new, log_ratio)
                });
                (Move::Walk, candidate)
            }
            PlannedMove::Single(change) => (Move::Single, self.weigh_change(change, trace, new)),
        };
        let is_accepted = self.settle(simulator, trace, candidate);
        statistics.by_move[kind as usize].record(is_accepted);
        if let PlannedMove::Single(SingleChange {
            nudged: Some(address),
            ..
        }) = attempt
        {
            statistics
                .nudges
                .entry(address)
                .or_default()
                .record(is_accepted);
        }
    }

    fn weigh_independent(
        &self,
        old: &Trace,
        new: Option<Arc<Trace>>,
        statistics: &mut Statistics,
    ) -> Candidate {
        let log_weight = |trace: &Trace| trace.log_prior - self.proposal.log_density(trace);
        let new = new.map(|new| (log_weight(&new), new));
        let Some((of_new, new)) = new.filter(|(of_new, _)| of_new.is_finite()) else {
            statistics.importance.record(f64::NEG_INFINITY);
            return None;
        };
        statistics
            .importance
            .record(of_new + new.log_likelihood - self.proposal.coverage().ln());
        Some((new, of_new - log_weight(old)))
    }

    fn weigh_change(
        &self,
        change: &SingleChange,
        old: &Trace,
        new: Option<Arc<Trace>>,
    ) -> Candidate {
        let SingleChange {
            revision, among, ..
        } = change;
        // The move back must pick its choice in the same way.
        let is_reversible = |new: &Arc<Trace>| {
            revision.has_changed && self.globals_of(new).is_some() == self.globals_of(old).is_some()
        };
        let new = new.filter(is_reversible)?;
        let selection = (among.count(old) as f64 / among.count(&new).max(1) as f64).ln();
        Some((new, revision.log_ratio + selection))
    }
}
