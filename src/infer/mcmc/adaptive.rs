//! The kernel that tunes itself. A tempered population shows it the modes and their shapes, and it
//! goes on learning from its chains.
//!
//! Where a model has a long series of hidden states, a particle filter sums over them, and the
//! kernel moves only the parameters: particle marginal Metropolis-Hastings.

mod preparation;

use std::sync::Arc;
use std::time::Instant;

use foldhash::HashMap;

use super::chains::Kernel;
use super::moves::Moves;
use super::moves::ProposalStock;
use super::proposal::ProposalDensity;
use super::statistics::{Importance, Statistics};
use super::tempering::{Population, Tempering, evenly};
use crate::error::Result;
use crate::infer::survey::Survey;
use crate::infer::trace::{HiddenStates, Revision, TargetDensity, Trace, TraceEnd};
use crate::infer::{Model, Simulator};
use preparation::{approximate, colour, rerun_each, variance_of};

/// How many traces of each chain are kept to learn from, at the least.
const VISITS: usize = 128;
/// The variance of a filter's log likelihood at which chains get furthest for their cost.
const FILTER_VARIANCE: f64 = 1.1;
const MIN_PARTICLES: usize = 16;
/// The most that one run of a filter may cost, counted in observations.
const MAX_FILTER_COST: usize = 600_000;
/// Importance weights that are worth this many draws give the evidence better than tempering does.
const AMPLE_IMPORTANCE: f64 = 40.0;

/// The evidence from tempering is trusted up to this many choices. With more, the population may lag unseen.
const TEMPERED_CHOICES: usize = 12;
/// A model whose cost times its number of choices is below this is tempered, which finds more modes.
const CHEAP: usize = 400;
/// How many traces try out a normal approximation, with how many draws each, and the share of those
/// draws that must be effective.
const TRIAL_TRACES: usize = 64;
const TRIAL_STEPS: usize = 4;
const FAIR_EFFICIENCY: f64 = 0.15;
/// At this share it is not worth fitting another proposal.
const GOOD_EFFICIENCY: f64 = 0.6;
/// Choices are coloured if there are this many, unless trying each would take more than this work.
const MIN_COLOURED: usize = 12;
const MAX_COLOURING_WORK: usize = 20_000_000;
/// The share of the proposal that is spread over all alternatives of the model.
const ALTERNATIVES_SHARE: f64 = 0.15;

/// Traces that are evenly spaced along a chain, however long it gets.
#[derive(Default)]
pub(super) struct Visits {
    traces: Vec<Arc<Trace>>,
    steps: usize,
    /// The base 2 logarithm of the spacing.
    spacing: u32,
}

impl Visits {
    pub fn record(&mut self, trace: &Arc<Trace>) {
        self.steps += 1;
        if self.steps.trailing_zeros() >= self.spacing {
            self.traces.push(trace.clone());
        }
        // A long trace takes much memory, and only its spreads are learnt.
        let most = if trace.choices.len() > 256 {
            VISITS / 4
        } else {
            2 * VISITS
        };
        if self.traces.len() >= most {
            self.spacing += 1;
            self.traces = std::mem::take(&mut self.traces)
                .into_iter()
                .step_by(2)
                .collect();
        }
    }
}

/// Where one chain is, and what it has seen since the kernel last learnt.
pub(super) struct Walker {
    pub trace: Arc<Trace>,
    pub statistics: Statistics,
    pub visits: Visits,
    stock: ProposalStock,
    /// The trace of the last draw.
    drawn: Option<Arc<Trace>>,
}

impl Walker {
    pub fn at(trace: Arc<Trace>) -> Self {
        Self {
            trace,
            statistics: Statistics::default(),
            visits: Visits::default(),
            stock: ProposalStock::default(),
            drawn: None,
        }
    }

    /// Takes what all `walkers` have seen.
    pub fn debrief(walkers: &mut [Self]) -> (Statistics, Vec<Arc<Trace>>) {
        let mut statistics = Statistics::default();
        let mut traces = Vec::new();
        for walker in walkers {
            walker.stock = ProposalStock::default();
            statistics.add(std::mem::take(&mut walker.statistics));
            traces.extend(std::mem::take(&mut walker.visits).traces);
        }
        (statistics, traces)
    }
}

pub(super) struct Adaptive {
    moves: Moves,
    /// Its traces are those that the moves were last fitted to.
    pub population: Population,
    importance: Importance,
    /// Whether the proposal is still the normal approximation.
    is_laplace: bool,
    /// About how long one step takes, counted in observations.
    pub cost: usize,
}

/// The size of the filter while the population is tempered.
fn first_particles(survey: &Survey) -> usize {
    (survey.observations / 4).max(MIN_PARTICLES)
}

/// Whether the series is short enough to be filtered again at each step of a chain.
pub(in crate::infer) fn can_filter_often(survey: &Survey) -> bool {
    2 * first_particles(survey) * survey.cost() <= MAX_FILTER_COST
}

impl Adaptive {
    /// Tempers a population of at most `max_size` traces, over all the choices of the model.
    pub async fn over_all_choices(
        simulator: &mut Simulator<'_>,
        model: &Model,
        survey: &Survey,
        max_size: usize,
        deadline: Option<Instant>,
    ) -> Result<Self> {
        let target = TargetDensity {
            predictive: survey.predictive.clone(),
            ..TargetDensity::whole(model)
        };
        let mut moves = Moves::new(target, survey.mirrored(simulator, model).await?);
        let mut approximated = None;
        if max_size >= TRIAL_TRACES && survey.choices > 2 && survey.cost() * survey.choices >= CHEAP
        {
            approximated = approximate(simulator, &mut moves, survey, deadline).await?;
        }
        let is_laplace = approximated.is_some();
        let population = match approximated {
            Some(population) => population,
            None => {
                // A covariance takes points in proportion to its size. With very many choices it
                // cannot be had, and the population only gives the chains their start.
                let affordable = |work: usize, most: usize| (work / survey.cost()).clamp(200, most);
                let size = match survey.choices {
                    // Among few choices, more traces can still find a mode that is narrow.
                    0..=3 => affordable(200_000, 4000),
                    4..=24 => affordable(40_000, 800).max(24 * survey.choices),
                    _ => 64,
                };
                let max_moves = (12 + 2 * survey.choices).min(100);
                let tempering = Tempering {
                    size,
                    max_size,
                    max_moves,
                    deadline,
                };
                moves = Moves::new(moves.target, moves.mirrored);
                colour(simulator, &mut moves, survey).await?;
                let mut population = tempering.run(simulator, &mut moves).await?;
                population.has_mixed &= survey.choices <= TEMPERED_CHOICES;
                population
            }
        };
        Ok(Self {
            moves,
            population,
            importance: Importance::default(),
            is_laplace,
            cost: survey.cost(),
        })
    }

    /// Like [`Self::over_all_choices`], with a filter for the hidden states. Gives nothing if the
    /// filter would need too many particles.
    pub async fn over_parameters(
        simulator: &mut Simulator<'_>,
        model: &Model,
        survey: &Survey,
        max_size: usize,
        deadline: Option<Instant>,
    ) -> Result<Option<Self>> {
        let most_particles = MAX_FILTER_COST / survey.cost();
        let mut particles = first_particles(survey);
        if !can_filter_often(survey) {
            return Ok(None);
        }
        let with_particles = |particles| TargetDensity {
            predictive: survey.predictive.clone(),
            hidden_states: Some(HiddenStates {
                addresses: survey.state_addresses.clone(),
                particles,
            }),
            ..TargetDensity::whole(model)
        };
        let parameters = survey.choices - survey.states;
        let tempering = Tempering {
            size: 32 + 20 * parameters,
            max_size,
            max_moves: 3 + parameters / 2,
            deadline,
        };
        let mut moves = Moves::new(
            with_particles(particles),
            survey.mirrored(simulator, model).await?,
        );
        let mut population = tempering.run(simulator, &mut moves).await?;
        let spaced = population
            .traces
            .iter()
            .step_by(population.traces.len().div_ceil(8));
        let probes = Vec::from_iter(spaced.cloned());
        // The variance falls in proportion to the particles only once it is small.
        for _ in 0..3 {
            let estimates = rerun_each(simulator, &moves.target, &probes, 6).await?;
            let mut variances = Vec::from_iter(estimates.iter().map(|each| variance_of(each)));
            variances.sort_by(f64::total_cmp);
            let excess = 1.15 * variances[variances.len() / 2] / FILTER_VARIANCE;
            let wanted = (particles as f64 * excess.clamp(0.5, 4.0)) as usize;
            if wanted > 2 * most_particles {
                return Ok(None);
            }
            particles = wanted.clamp(MIN_PARTICLES, most_particles);
            moves.target = with_particles(particles);
            if excess < 2.0 {
                break;
            }
        }
        // A lucky estimate from the small filter would hold a chain for ever.
        let fresh = rerun_each(simulator, &moves.target, &population.traces, 1).await?;
        population.traces = fresh.into_iter().flatten().flatten().collect();
        if population.traces.is_empty() {
            return Ok(None);
        }
        Ok(Some(Self {
            moves,
            population,
            importance: Importance::default(),
            is_laplace: false,
            cost: particles * survey.cost(),
        }))
    }

    /// Whether a proposal fitted to half of `traces` explains the other half better than the present one.
    fn is_worth_refitting(&self, simulator: &mut Simulator, traces: &[Arc<Trace>]) -> Result<bool> {
        let (fitted, held_out) = traces.split_at(traces.len() / 2);
        let rng = &mut simulator.scope.stream.rng;
        let new = ProposalDensity::fit(
            &evenly(fitted),
            &self.moves.mirrored,
            rng,
            &mut simulator.meter,
        )?;
        simulator
            .meter
            .burn(held_out.len() * (new.cost() + self.moves.proposal.cost()))?;
        let gain =
            |trace: &Arc<Trace>| new.log_density(trace) - self.moves.proposal.log_density(trace);
        Ok(held_out.iter().map(gain).sum::<f64>() > 0.0)
    }

    /// The name of the method, in a posterior that it gives in place of particles.
    pub fn method(&self) -> &'static str {
        if self.is_marginal() {
            "particle_marginal"
        } else if self.is_laplace {
            "adaptive"
        } else {
            "tempered_smc"
        }
    }

    fn is_marginal(&self) -> bool {
        self.moves.target.hidden_states.is_some()
    }

    /// Traces for `count` chains to start from, taken in turn from each mode of the population.
    pub fn starts(&self, count: usize) -> Vec<Arc<Trace>> {
        let mut modes = Vec::<Vec<&Arc<Trace>>>::new();
        let mut numbers = HashMap::default();
        for trace in &self.population.traces {
            let number = *numbers
                .entry(self.moves.proposal.mode_of(trace))
                .or_insert(modes.len());
            modes.resize_with(modes.len().max(number + 1), Vec::new);
            modes[number].push(trace);
        }
        modes.sort_by_key(|traces| std::cmp::Reverse(traces.len()));
        let turns = count.div_ceil(modes.len());
        let start = |chain: usize| {
            let traces = &modes[chain % modes.len()];
            traces[chain / modes.len() * traces.len() / turns].clone()
        };
        (0..count).map(start).collect()
    }

    /// The log evidence, if it can be trusted.
    pub fn log_evidence(&self, walkers: &[Walker]) -> Option<f64> {
        let mut importance = self.importance;
        for walker in walkers {
            importance.add(walker.statistics.importance);
        }
        if importance.ess() >= AMPLE_IMPORTANCE {
            return Some(importance.log_evidence());
        }
        self.population
            .has_mixed
            .then_some(self.population.log_evidence)
    }
}

impl Kernel for Adaptive {
    type State = Walker;

    const WARM_UP_ROUNDS: usize = 2;

    fn model(&self) -> &Model {
        &self.moves.target.model
    }

    fn foresee(&self, walker: &mut Walker, steps: usize) {
        walker.stock.foresee(steps, self.cost);
    }

    async fn step(&self, simulator: &mut Simulator<'_>, walker: &mut Walker) -> Result<()> {
        self.moves
            .step(
                simulator,
                &mut walker.trace,
                &mut walker.stock,
                &mut walker.statistics,
            )
            .await?;
        walker.visits.record(&walker.trace);
        Ok(())
    }

    async fn draw(&self, simulator: &mut Simulator<'_>, walker: &mut Walker) -> Result<TraceEnd> {
        let target = &self.moves.target;
        let trace = &walker.trace;
        let has_stayed = walker
            .drawn
            .replace(trace.clone())
            .is_some_and(|last| Arc::ptr_eq(&last, trace));
        // A forecast need not repeat just because its parameters do.
        if has_stayed && !target.predictive.is_empty() && !self.is_marginal() {
            let again = target
                .run(simulator, &mut Revision::repeating(trace))
                .await?;
            if let Some(again) = again.filter(|again| {
                again.log_likelihood == trace.log_likelihood && again.log_prior == trace.log_prior
            }) {
                return Ok(again.outcome.clone());
            }
        }
        Ok(trace.outcome.clone())
    }

    fn adapt(&mut self, simulator: &mut Simulator, walkers: &mut [Walker]) -> Result<()> {
        let (statistics, mut traces) = Walker::debrief(walkers);
        if traces.is_empty() {
            return Ok(());
        }
        self.moves.tune(&statistics);
        // The weights of a poor early proposal would only add noise.
        let mut pooled = self.importance;
        pooled.add(statistics.importance);
        self.importance = if pooled.ess() > statistics.importance.ess() {
            pooled
        } else {
            statistics.importance
        };
        if self.is_laplace {
            let is_good = statistics.importance.efficiency() >= GOOD_EFFICIENCY;
            if is_good || !self.is_worth_refitting(simulator, &traces)? {
                return self.moves.fit_spreads(&evenly(&traces), simulator);
            }
            self.is_laplace = false;
        }
        // Older traces stay in part, since they may lie in modes that no chain has visited of late.
        let older = &self.population.traces;
        traces.extend(
            older
                .iter()
                .step_by(older.len().div_ceil(6 * VISITS))
                .cloned(),
        );
        self.population.traces = traces;
        let mut pool = evenly(&self.population.traces);
        if !self.population.alternatives.is_empty() {
            for (_, weight) in &mut pool {
                *weight *= 1.0 - ALTERNATIVES_SHARE;
            }
            let alternatives = evenly(&self.population.alternatives).into_iter();
            pool.extend(alternatives.map(|(trace, weight)| (trace, ALTERNATIVES_SHARE * weight)));
        }
        self.moves.fit(&pool, simulator)
    }
}
