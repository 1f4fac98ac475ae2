//! `fit`: picks a method from the shape of the model, and runs it until the result is precise enough.

use super::enumerate::enumerate_up_to;
use super::filter::Resampling;
use super::mcmc::{self, Goal};
use super::posterior::STRICT_FROM;
use super::survey::{Survey, SurveyEffort};
use super::{ConvergenceCheck, Model, Posterior, Simulator, Smc};
use crate::error::Result;
use crate::value::Value;

/// The most work of an enumeration, counted in observations, and its most paths.
const MAX_ENUMERATED_WORK: f64 = 20_000_000.0;
const MAX_PATHS: f64 = 50_000.0;
/// How many particles a filter starts with for each effective sample that is wanted.
const PARTICLES_PER_SAMPLE: f64 = 10.0;
/// By how much its particles may grow, and the most work that it may then do.
const MAX_GROWTH: f64 = 16.0;
const MAX_FILTER_WORK: f64 = 100_000_000.0;

pub struct Fit {
    /// The effective sample size that every number of the result is to have.
    pub ess: f64,
    pub check: ConvergenceCheck,
}

impl Fit {
    pub async fn infer(&self, simulator: &mut Simulator<'_>, model: &Model) -> Result<Value> {
        let value = self.run(simulator, model).await?;
        let posterior = Posterior::of(&value)?;
        if posterior.ess() < self.ess && posterior.doubt().is_none() {
            simulator.warn(format!(
                "`fit` stopped at an effective sample size of {:.0}, short of {}; allow more time, or ask for a smaller `ess`",
                posterior.ess(),
                self.ess
            ));
        }
        Ok(value)
    }

    async fn run(&self, simulator: &mut Simulator<'_>, model: &Model) -> Result<Value> {
        let Some(survey) = Survey::of(simulator, model, SurveyEffort::FULL).await? else {
            // No whole run meets every condition, and a filter meets them one by one.
            return self.filter(simulator, model, 1).await;
        };
        let most_paths = MAX_PATHS.min(MAX_ENUMERATED_WORK / survey.cost() as f64);
        if survey.paths() <= most_paths
            && let Some(exact) = enumerate_up_to(simulator, model, most_paths as usize).await?
        {
            return Ok(exact);
        }
        if survey.is_sequential() && !survey.has_parameters {
            let filtered = self.filter(simulator, model, survey.cost()).await?;
            if Posterior::of(&filtered)?.ess() >= self.ess || !mcmc::can_filter_often(&survey) {
                return Ok(filtered);
            }
        }
        mcmc::temper_and_sample(simulator, model, &survey, Goal::Ess(self.ess), self.check).await
    }

    /// A plain filter, run again with more particles if that is likely to suffice.
    async fn filter(
        &self,
        simulator: &mut Simulator<'_>,
        model: &Model,
        cost: usize,
    ) -> Result<Value> {
        let first = (PARTICLES_PER_SAMPLE * self.ess).max(STRICT_FROM as f64);
        let most = (MAX_GROWTH * first).min(MAX_FILTER_WORK / cost as f64);
        let mut particles = first;
        loop {
            let smc = Smc {
                particles: particles as usize,
                resampling: Some(Resampling::DEFAULT),
                moves: false,
                check: self.check,
            };
            let value = smc.infer(simulator, model).await?;
            let ess = Posterior::of(&value)?.ess();
            particles *= 1.5 * self.ess / ess;
            if ess >= self.ess || particles > most {
                return Ok(value);
            }
        }
    }
}
