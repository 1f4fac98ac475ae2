//! Markov chain Monte Carlo: the kernels, and how long their chains run for each method.

mod adaptive;
mod chains;
mod colouring;
mod laplace;
mod mixture;
mod moves;
mod pgas;
mod proposal;
mod single_site;
mod statistics;
mod strata;
mod tempering;

use std::time::Instant;

pub(super) use adaptive::can_filter_often;

use super::posterior::STRICT_FROM;
use super::survey::{Survey, SurveyEffort};
use super::trace::TraceEnd;
use super::{ConvergenceCheck, Model, Simulator};
use crate::error::Result;
use crate::value::Value;
use adaptive::{Adaptive, Walker};
use chains::{Chains, Schedule};
use pgas::ParticleGibbs;
use single_site::{Checkpoints, SingleSite};

/// How many chains share the samples, unless their number is given.
const SHARING_CHAINS: usize = 4;
/// How many chains follow a tempered population in `fit` and in SMC.
const POPULATION_CHAINS: usize = 8;
/// The effective sample size at which a mean is within a tenth of a standard deviation, most times.
pub const AMPLE_ESS: f64 = 400.0;
/// The work, counted in observations, beyond which chains make fewer steps than they owe values.
const AMPLE_WORK: usize = 20_000_000;
/// The most work for which chains go on, in a method that was given a number of samples.
const EXTENDED_WORK: usize = 300_000_000;
/// The most work and the most steps of `fit`, for when no time limit stops it.
const FIT_WORK: usize = 3_000_000_000;
const FIT_STEPS: usize = 2_000_000;
/// The shares of the time left after which chains stop, and after which they are not extended.
const TIME_TO_STOP: f64 = 0.8;
const TIME_TO_EXTEND: f64 = 0.3;

/// How a chain moves.
#[derive(Clone, Copy)]
pub enum KernelKind {
    Adaptive,
    /// A new value of one choice, from its own distribution.
    Prior,
    /// A normal step of this size, where the choice is a float.
    RandomWalk(f64),
    /// Particle Gibbs with ancestor sampling, with this many particles.
    ParticleGibbs(usize),
}

/// `kernel_infer`.
pub struct Mcmc {
    /// For each of the `chains` if their number is given, and otherwise in all.
    pub samples: usize,
    pub chains: Option<usize>,
    pub burn: Option<usize>,
    pub kernel: KernelKind,
    pub check: ConvergenceCheck,
}

/// What the chains that follow a tempered population are to give.
pub(super) enum Goal {
    /// This effective sample size, with as many values as it takes.
    Ess(f64),
    /// This many values, in place of as many particles.
    Particles(usize),
}

/// The time at which `share` of what the time limit leaves is gone.
fn after_share_of_time(simulator: &Simulator, share: f64) -> Option<Instant> {
    let left = simulator.meter.watchdog().time_left()?;
    Instant::now().checked_add(left.mul_f64(share))
}

impl Schedule {
    /// Exactly this many `steps` of each chain, and all their draws.
    fn fixed(method: &'static str, burn: usize, steps: usize) -> Self {
        Self {
            method,
            burn,
            steps,
            max_steps: 0,
            ess: 0.0,
            values: None,
            lists_each_world: false,
            is_strict: false,
            deadline: None,
            last_extension: None,
            failure: None,
            replicas: Vec::new(),
        }
    }

    /// One that stops short of the time limit, and whose steps are yet to be set.
    fn timed(simulator: &Simulator) -> Self {
        Self {
            deadline: after_share_of_time(simulator, TIME_TO_STOP),
            last_extension: after_share_of_time(simulator, TIME_TO_EXTEND),
            ..Self::fixed("adaptive", 0, 0)
        }
    }

    /// Sets the steps for `chains` of an adaptive kernel that owe this many `values`.
    fn plan(&mut self, kernel: &Adaptive, chains: usize, values: usize) {
        let affordable = (AMPLE_WORK / kernel.cost)
            .max((2.5 * self.ess) as usize)
            .max(64);
        self.steps = values.min(affordable).div_ceil(chains);
        self.burn = (self.steps / 4).max(values.min(256) / 8);
        if values >= 100 {
            self.max_steps = values.saturating_mul(100).min(EXTENDED_WORK / kernel.cost) / chains;
        }
        if !kernel.population.is_complete {
            self.failure = Some("tempering was cut short before it reached the posterior");
        }
    }
}

/// The kernel that suits the model, with its population tempered.
async fn adaptive_kernel(
    simulator: &mut Simulator<'_>,
    model: &Model,
    survey: &Survey,
    max_size: usize,
    deadline: Option<Instant>,
) -> Result<Adaptive> {
    if survey.is_sequential()
        && let Some(kernel) =
            Adaptive::over_parameters(simulator, model, survey, max_size, deadline).await?
    {
        return Ok(kernel);
    }
    Adaptive::over_all_choices(simulator, model, survey, max_size, deadline).await
}

async fn warmed_up(
    simulator: &mut Simulator<'_>,
    kernel: Adaptive,
    count: usize,
    schedule: Schedule,
) -> Result<Chains<Adaptive>> {
    let walkers = kernel.starts(count).into_iter().map(Walker::at).collect();
    let mut chains = Chains::new(kernel, walkers, schedule);
    chains.warm_up(simulator).await?;
    Ok(chains)
}

/// Tempers a population and follows it with chains, whose states are all kept as in waste-free SMC.
pub(super) async fn temper_and_sample(
    simulator: &mut Simulator<'_>,
    model: &Model,
    survey: &Survey,
    goal: Goal,
    check: ConvergenceCheck,
) -> Result<Value> {
    let mut schedule = Schedule::timed(simulator);
    let max_size = match goal {
        Goal::Ess(ess) => (10.0 * ess).max(STRICT_FROM as f64) as usize,
        Goal::Particles(count) => count,
    };
    let kernel = adaptive_kernel(simulator, model, survey, max_size, schedule.deadline).await?;
    schedule.method = kernel.method();
    let mut last_resort = None;
    match goal {
        Goal::Ess(ess) => {
            schedule.ess = ess;
            schedule.plan(
                &kernel,
                POPULATION_CHAINS,
                ((10.0 * ess) as usize).max(STRICT_FROM),
            );
            let steps = FIT_STEPS.min(FIT_WORK / kernel.cost) as f64 * (ess / AMPLE_ESS).max(1.0);
            schedule.max_steps = steps as usize / POPULATION_CHAINS;
            schedule.last_extension = schedule.deadline;
            schedule.is_strict = check == ConvergenceCheck::Refuse;
        }
        Goal::Particles(count) => {
            schedule.ess = AMPLE_ESS.min(count as f64 / 4.0);
            schedule.plan(&kernel, POPULATION_CHAINS, count);
            schedule.values = Some(count);
            schedule.lists_each_world = true;
            schedule.is_strict = check.is_strict(count);
            // SMC always gives an evidence.
            last_resort = Some(kernel.population.log_evidence);
        }
    }
    let mut chains = warmed_up(simulator, kernel, POPULATION_CHAINS, schedule).await?;
    let evidence = |chains: &Chains<Adaptive>| chains.kernel.log_evidence(&chains.states);
    let posterior = chains
        .sample(simulator, |chains| evidence(chains).or(last_resort))
        .await?;
    if last_resort.is_some() && evidence(&chains).is_none() {
        simulator.warn(
            "`log_evidence` is rough, since the moves did not keep up with the tempering".into(),
        );
    }
    Ok(posterior)
}

impl Mcmc {
    pub async fn infer(&self, simulator: &mut Simulator<'_>, model: &Model) -> Result<Value> {
        let chains = self.chains.unwrap_or(SHARING_CHAINS.min(self.samples));
        let values = self.samples.saturating_mul(self.chains.unwrap_or(1));
        simulator
            .meter
            .reserve_each(values, size_of::<TraceEnd>())?;
        let burn = self.burn.unwrap_or(self.samples / 10);
        let fixed = |method| Schedule {
            values: Some(values),
            is_strict: self.check.is_strict(values),
            ..Schedule::fixed(method, burn, values.div_ceil(chains))
        };
        match self.kernel {
            KernelKind::Adaptive if !model.is_live() => {
                self.adaptive(simulator, model, chains, values).await
            }
            // Tempering would make far more calls than were asked for.
            KernelKind::Adaptive | KernelKind::Prior => {
                single_site(simulator, model, None, chains, fixed("mh")).await
            }
            KernelKind::RandomWalk(step) => {
                single_site(simulator, model, Some(step), chains, fixed("random_walk")).await
            }
            KernelKind::ParticleGibbs(particles) => {
                let kernel = ParticleGibbs::new(model, particles);
                let mut walkers = Vec::new();
                for _ in 0..chains {
                    walkers.push(kernel.start(simulator).await?);
                }
                let mut chains = Chains::new(kernel, walkers, fixed("pgas"));
                chains.warm_up(simulator).await?;
                chains.sample(simulator, |_| None).await
            }
        }
    }

    async fn adaptive(
        &self,
        simulator: &mut Simulator<'_>,
        model: &Model,
        chains: usize,
        values: usize,
    ) -> Result<Value> {
        let mut schedule = Schedule::timed(simulator);
        let survey = Survey::of(simulator, model, SurveyEffort::FULL).await?;
        let survey = survey.ok_or_else(|| simulator.rejections.degenerate())?;
        let max_size = (values / 4).max(16);
        let kernel =
            adaptive_kernel(simulator, model, &survey, max_size, schedule.deadline).await?;
        schedule.ess = AMPLE_ESS.min(values as f64 / 5.0);
        schedule.plan(&kernel, chains, values);
        schedule.burn = self.burn.unwrap_or(schedule.burn);
        schedule.values = Some(values);
        schedule.is_strict = self.check.is_strict(values);
        let mut chains = warmed_up(simulator, kernel, chains, schedule).await?;
        chains.sample(simulator, |_| None).await
    }
}

async fn single_site(
    simulator: &mut Simulator<'_>,
    model: &Model,
    step: Option<f64>,
    count: usize,
    mut schedule: Schedule,
) -> Result<Value> {
    let mut starts = Vec::new();
    if !model.is_live() {
        let survey = Survey::of(simulator, model, SurveyEffort::FULL).await?;
        let survey = survey.ok_or_else(|| simulator.rejections.degenerate())?;
        if count == 1 {
            // No other chain can show that this one is stuck.
            schedule.replicas = survey.continuous_results();
        }
        // The search for modes is kept to about the work of the chains themselves.
        let size = (count * schedule.steps / (8 * (4 + survey.choices))).clamp(8, 200);
        let deadline = after_share_of_time(simulator, TIME_TO_EXTEND);
        starts = Adaptive::over_all_choices(simulator, model, &survey, size, deadline)
            .await?
            .starts(count);
    }
    let kernel = SingleSite {
        model: model.for_proposals(),
        step,
    };
    let mut states = Vec::new();
    for chain in 0..count {
        states.push(
            kernel
                .start(simulator, starts.get(chain).map(|trace| &**trace))
                .await?,
        );
    }
    let mut chains = Chains::new(kernel, states, schedule);
    let posterior = match chains.warm_up(simulator).await {
        Ok(()) => chains.sample(simulator, |_| None).await,
        Err(error) => Err(error),
    };
    Checkpoints::discard(chains.states, simulator);
    posterior
}
