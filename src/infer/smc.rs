//! Sequential Monte Carlo: a particle filter, and moves where its resampling has thinned a choice.
//!
//! The filter keeps no choices, so it costs the same whether or not moves may follow. Once they are
//! needed, a tempered population takes its place, which moves every choice at each of its steps.

use super::filter::{Filter, Resampling, Stage};
use super::mcmc::{self, Goal};
use super::parallel::ParallelTask;
use super::posterior::{self, COLLAPSED_ESS, Provenance, STRICT_FROM, Sample};
use super::survey::{FEW_STATES, Survey, SurveyEffort};
use super::{ConvergenceCheck, Model, Posterior, Simulator};
use crate::error::Result;
use crate::value::Value;

/// Fewer particles than this are too few to fit moves to.
const MIN_MOVED: usize = 100;
/// Choices count as thinned once the first particles that are left, by weight, are this share of all.
const THINNED: f64 = 0.1;
/// A model with more choices than this is left to the filter, since its moves would take too long.
const MAX_MOVED_CHOICES: usize = 320;
/// Without parameters, the early states of a series are moved only if it has no more than this many.
const MAX_SMOOTHED_STATES: usize = 120;
const SURVEY: SurveyEffort = SurveyEffort {
    attempts: 2000,
    choices: MAX_MOVED_CHOICES,
};
/// How many small filters are run to tell a collapsed number from a constant, and by how much smaller.
const REPLICAS: usize = 6;
const REPLICA_DIVISOR: usize = 64;

pub struct Smc {
    pub particles: usize,
    /// Without it, this is importance sampling.
    pub resampling: Option<Resampling>,
    pub moves: bool,
    pub check: ConvergenceCheck,
}

/// What a filter ends with.
enum FilterResult {
    Finished {
        samples: Vec<Sample>,
        provenance: Box<Provenance>,
        /// How many of the first particles are left, counted by weight.
        ancestors: f64,
    },
    /// It has thinned choices that nothing will renew, so it need not go on.
    Abandoned,
}

/// A survey of the model, made when it is first needed.
enum LazySurvey {
    NotYet,
    Made(Survey),
    /// The model is not to be moved.
    Ruled,
}

impl LazySurvey {
    async fn get(
        &mut self,
        simulator: &mut Simulator<'_>,
        model: &Model,
    ) -> Result<Option<&Survey>> {
        if let Self::NotYet = self {
            simulator.is_quiet = true;
            let survey = Survey::of(simulator, model, SURVEY).await?;
            *self = survey.map_or(Self::Ruled, Self::Made);
        }
        match self {
            Self::Made(survey) => Ok(Some(survey)),
            _ => Ok(None),
        }
    }
}

/// One draw from a small filter of its own.
struct Replica<'a> {
    model: &'a Model,
    particles: usize,
    value: Option<Value>,
}

impl ParallelTask for Replica<'_> {
    async fn run(&mut self, simulator: &mut Simulator<'_>) -> Result<()> {
        let filter = Filter::begin(
            simulator,
            self.model,
            self.particles,
            Some(Resampling::DEFAULT),
        )
        .await?;
        self.value = filter
            .finish_with_one(simulator)
            .await?
            .map(|(_, outcome)| outcome.value);
        Ok(())
    }
}

impl Smc {
    pub async fn infer(&self, simulator: &mut Simulator<'_>, model: &Model) -> Result<Value> {
        let may_move = self.moves && !model.is_live() && self.particles >= MIN_MOVED;
        let mut survey = if may_move {
            LazySurvey::NotYet
        } else {
            LazySurvey::Ruled
        };
        let mut filter = Filter::begin(simulator, model, self.particles, self.resampling).await?;
        let ending = self.run(simulator, model, &mut filter, &mut survey).await;
        filter.discard(simulator);
        let mut filtered = None;
        if let FilterResult::Finished {
            samples,
            provenance,
            ancestors,
        } = ending?
        {
            let value = self
                .judge(simulator, model, samples, *provenance, ancestors)
                .await?;
            if !self
                .needs_moves(simulator, model, &value, ancestors, &mut survey)
                .await?
            {
                return Ok(value);
            }
            filtered = Some(value);
        }
        match survey.get(simulator, model).await? {
            Some(survey) => {
                let goal = Goal::Particles(self.particles);
                mcmc::temper_and_sample(simulator, model, survey, goal, self.check).await
            }
            None => Ok(filtered.into()),
        }
    }

    async fn run(
        &self,
        simulator: &mut Simulator<'_>,
        model: &Model,
        filter: &mut Filter<'_>,
        survey: &mut LazySurvey,
    ) -> Result<FilterResult> {
        let weights = loop {
            match filter.advance(simulator).await? {
                Stage::Extinct => return Err(simulator.rejections.degenerate()),
                Stage::Finished(weights) => break weights,
                Stage::Resampled
                    if matches!(survey, LazySurvey::NotYet)
                        && filter.effective_ancestors(simulator, None)
                            < THINNED * self.particles as f64 =>
                {
                    // Moves cannot make up the values that an earlier posterior lacks.
                    if filter.continues_estimate(simulator)? {
                        *survey = LazySurvey::Ruled;
                    }
                    if survey
                        .get(simulator, model)
                        .await?
                        .is_some_and(|survey| survey.states == 0)
                    {
                        return Ok(FilterResult::Abandoned);
                    }
                }
                Stage::Weighed | Stage::Resampled => {}
            }
        };
        if filter.continues_estimate(simulator)? {
            *survey = LazySurvey::Ruled;
        }
        simulator.warn_of_overflows(0, 0);
        let (samples, mut provenance) = filter.result(simulator, &weights)?;
        provenance.is_strict = self.check.is_strict(self.particles);
        Ok(FilterResult::Finished {
            samples,
            provenance: Box::new(provenance),
            ancestors: filter.effective_ancestors(simulator, Some(&weights)),
        })
    }

    /// The filter's posterior. Where few `ancestors` are left, a number that is the same in every
    /// value may have collapsed, or be constant in the model. Only independent runs can tell.
    async fn judge(
        &self,
        simulator: &mut Simulator<'_>,
        model: &Model,
        samples: Vec<Sample>,
        mut provenance: Provenance,
        ancestors: f64,
    ) -> Result<Value> {
        if ancestors >= COLLAPSED_ESS || ancestors > THINNED * self.particles as f64 {
            return posterior::build(samples, provenance, &mut simulator.meter);
        }
        let value = posterior::build(samples.clone(), provenance.clone(), &mut simulator.meter)?;
        let posterior = Posterior::of(&value)?;
        if !posterior.has_constant() && posterior.unconverged().is_none() {
            return Ok(value);
        }
        if model.is_live() || self.particles < STRICT_FROM {
            if posterior.unconverged().is_none() {
                simulator.warn(format!(
                    "the posterior rests on few ancestors ({} of {} particles), so what was sampled early is poorly known; use `infer::fit`, or more particles",
                    provenance.ancestors, self.particles
                ));
            }
            return Ok(value);
        }
        let mut replicas = Vec::from_iter((0..REPLICAS).map(|_| Replica {
            model,
            particles: self.particles / REPLICA_DIVISOR,
            value: None,
        }));
        simulator.is_quiet = true;
        simulator.run_all(model, &mut replicas).await?;
        provenance.replicas = replicas
            .into_iter()
            .filter_map(|replica| replica.value)
            .collect();
        posterior::build(samples, provenance, &mut simulator.meter)
    }

    async fn needs_moves(
        &self,
        simulator: &mut Simulator<'_>,
        model: &Model,
        filtered: &Value,
        ancestors: f64,
        survey: &mut LazySurvey,
    ) -> Result<bool> {
        let posterior = Posterior::of(filtered)?;
        let few = (0.5 * THINNED * self.particles as f64).min(mcmc::AMPLE_ESS);
        if ancestors >= few && posterior.ess() >= few {
            return Ok(false);
        }
        let Some(survey) = survey.get(simulator, model).await? else {
            return Ok(false);
        };
        // A thinned parameter misleads about the states too, whether or not the result holds it.
        let has_thinned_parameter =
            (survey.has_parameters || survey.states == 0) && ancestors < few;
        if survey.states > FEW_STATES {
            let can_smooth = survey.states <= MAX_SMOOTHED_STATES;
            let is_wrong =
                has_thinned_parameter || (can_smooth && posterior.unconverged().is_some());
            return Ok(is_wrong && self.particles >= STRICT_FROM);
        }
        Ok(has_thinned_parameter || posterior.ess() < few)
    }
}
