//! What a few runs of a model show about its shape, from which a method is picked.
//!
//! A wrong guess here costs speed: whichever method is picked has the same target.

use std::sync::Arc;

use foldhash::{HashMap, HashSet};

use super::parallel::ParallelTask;
use super::trace::{
    Choice, Domain, Guidance, Guide, Parameterisation, Revision, Site, TargetDensity, Trace,
};
use super::{Model, Simulator};
use crate::error::Result;
use crate::value::Value;

/// How many traces are looked at.
const TRACES: usize = 12;
/// How many choices are changed to see what follows from them.
const PROBES: usize = 12;
/// How many choices are tried for a sign that does not matter.
const MAX_MIRRORED: usize = 128;
/// About how much fuel an observation and the arithmetic before it take.
const FUEL_PER_OBSERVATION: usize = 24;
/// With more hidden states than this, a filter moves them better than a joint proposal does.
pub(super) const FEW_STATES: usize = 24;

/// How much a survey may try.
#[derive(Clone, Copy)]
pub(super) struct SurveyEffort {
    /// The most draws from the prior.
    pub attempts: usize,
    /// It gives up on a model in which an observation follows more choices than this.
    pub choices: usize,
}

impl SurveyEffort {
    pub const FULL: Self = Self {
        attempts: 10_000,
        choices: usize::MAX,
    };
}

#[derive(Default)]
pub(super) struct Survey {
    /// Draws from the prior that have weight, with all their choices. There is at least one.
    pub traces: Vec<Arc<Trace>>,
    /// The keys of the choices that no observation follows.
    pub predictive: HashSet<u64>,
    /// The addresses of the hidden states: choices that recur between observations.
    pub state_addresses: HashSet<u64>,
    /// The most hidden states in a trace.
    pub states: usize,
    /// The most choices in a trace that an observation follows.
    pub choices: usize,
    pub observations: usize,
    /// The most fuel that a run took.
    fuel: usize,
    /// Whether a hidden state bears on the later ones.
    pub is_chained: bool,
    /// Whether a choice before the hidden states still bears on the late ones, or on their observations.
    pub has_parameters: bool,
}

/// Draws from the prior, and abandons a model that makes too many choices.
struct Capped {
    most: usize,
    is_exceeded: bool,
}

impl Guide for Capped {
    fn decide(&mut self, index: usize, _: &Site) -> Guidance {
        self.is_exceeded |= index >= self.most;
        if self.is_exceeded {
            Guidance::Abandon
        } else {
            Guidance::DrawFromPrior
        }
    }
}

struct Surveyor {
    target: TargetDensity,
    effort: SurveyEffort,
    survey: Survey,
}

/// The choices of a trace that an observation follows.
fn observed(trace: &Trace) -> &[Choice] {
    let is_followed = |choice: &Choice| choice.site.observations < trace.outcome.observations;
    &trace.choices[..trace.choices.partition_point(is_followed)]
}

/// The log density of what comes from the choice at `index` on.
fn log_density_from(trace: &Trace, index: usize) -> f64 {
    let later = observed(trace).get(index..).unwrap_or_default();
    let before = later
        .first()
        .map_or(trace.log_likelihood, |first| first.site.log_likelihood);
    trace.log_likelihood - before + later.iter().map(|choice| choice.log_prior).sum::<f64>()
}

/// Whether the second half of `new` differs from that of `old` by more than rounding.
fn differs_late(old: &Trace, new: &Trace) -> bool {
    let middle = observed(old).len() / 2;
    let change = log_density_from(new, middle) - log_density_from(old, middle);
    let size = 1.0 + old.log_likelihood.abs().max(new.log_likelihood.abs());
    change.abs() > 1e-10 * size
}

/// Whether a change of the choice at `index` has left the other choices as likely as they were.
fn spares_other_priors(old: &Trace, new: &Trace, index: usize) -> bool {
    let mut pairs = observed(old).iter().zip(observed(new)).enumerate();
    pairs.all(|(at, (old, new))| at == index || old.log_prior == new.log_prior)
}

async fn rerun(
    simulator: &mut Simulator<'_>,
    target: &TargetDensity,
    trace: &Trace,
    index: usize,
    coordinate: f64,
) -> Result<Option<Arc<Trace>>> {
    let later = Some(Parameterisation::Centred);
    let mut revision = Revision::changing(trace, index, Some(coordinate), later);
    target.run(simulator, &mut revision).await
}

/// `trace` with a small change of the choice at `index`.
pub(super) async fn nudged(
    simulator: &mut Simulator<'_>,
    target: &TargetDensity,
    trace: &Trace,
    index: usize,
) -> Result<Option<Arc<Trace>>> {
    let Some(choice) = trace.choices.get(index) else {
        return Ok(None);
    };
    let coordinate = match choice.site.domain {
        Domain::Discrete(_) => (choice.coordinate - 1.0).abs(),
        _ => choice.coordinate - 0.25 * choice.site.scale,
    };
    rerun(simulator, target, trace, index, coordinate).await
}

impl Surveyor {
    async fn probe_states(&mut self, simulator: &mut Simulator<'_>) -> Result<()> {
        // Far out in the tails, rounding would hide small changes.
        let best = self
            .survey
            .traces
            .iter()
            .max_by(|a, b| a.log_likelihood.total_cmp(&b.log_likelihood));
        let Some(trace) = best.cloned() else {
            return Ok(());
        };
        let choices = observed(&trace);
        let is_state = |choice: &Choice| self.survey.state_addresses.contains(&choice.site.address);
        let first = choices.iter().position(is_state).unwrap_or(choices.len());
        let mut accumulates = false;
        for index in (first..choices.len() / 2).take(PROBES) {
            if let Some(new) = nudged(simulator, &self.target, &trace, index).await? {
                let is_early = choices[index].site.observations + 2
                    < choices[choices.len() / 2].site.observations;
                accumulates |=
                    is_early && new.structure == trace.structure && differs_late(&trace, &new);
                self.survey.is_chained |= accumulates || !spares_other_priors(&trace, &new, index);
            }
        }
        for (index, choice) in choices.iter().enumerate().take(first.min(PROBES)) {
            // Where states add up, so does their start, and yet a filter forgets it.
            if accumulates && choice.site.domain == Domain::Unbounded {
                continue;
            }
            if let Some(new) = nudged(simulator, &self.target, &trace, index).await? {
                self.survey.has_parameters |= differs_late(&trace, &new);
            }
        }
        Ok(())
    }
}

impl ParallelTask for Surveyor {
    async fn run(&mut self, simulator: &mut Simulator<'_>) -> Result<()> {
        let mut guide = Capped {
            // Choices that follow the last observation do not count, but a run must end somewhere.
            most: self.effort.choices.saturating_mul(4),
            is_exceeded: false,
        };
        for _ in 0..self.effort.attempts {
            let before = simulator.meter.spent();
            if let Some(trace) = self.target.run(simulator, &mut guide).await? {
                // The fuel that an inner inference is seen to use depends on its threads.
                if !trace.outcome.has_hidden_draws {
                    let fuel = simulator.meter.spent().saturating_sub(before) as usize;
                    self.survey.fuel = self.survey.fuel.max(fuel);
                }
                guide.is_exceeded |= observed(&trace).len() > self.effort.choices;
                self.survey.traces.push(trace);
            }
            if guide.is_exceeded {
                self.survey.traces.clear();
                return Ok(());
            }
            if self.survey.traces.len() == TRACES {
                break;
            }
        }
        self.survey.classify();
        if self.survey.states > 0 {
            self.probe_states(simulator).await?;
        }
        Ok(())
    }
}

/// Finds the choices whose sign changes nothing, as when the model takes their `abs`.
struct MirrorSearch<'a> {
    target: TargetDensity,
    traces: &'a [Arc<Trace>],
    found: HashSet<u64>,
}

impl ParallelTask for MirrorSearch<'_> {
    async fn run(&mut self, simulator: &mut Simulator<'_>) -> Result<()> {
        let first = &self.traces[0];
        'choices: for (index, choice) in observed(first).iter().enumerate().take(MAX_MIRRORED) {
            if choice.site.domain != Domain::Unbounded || choice.site.location != 0.0 {
                continue;
            }
            for trace in self.traces.iter().take(4) {
                if trace.structure != first.structure {
                    continue;
                }
                let mirrored = -trace.choices[index].coordinate;
                let new = rerun(simulator, &self.target, trace, index, mirrored).await?;
                let is_same = new.is_some_and(|new| {
                    new.log_likelihood == trace.log_likelihood
                        && spares_other_priors(trace, &new, usize::MAX)
                });
                if !is_same {
                    continue 'choices;
                }
            }
            self.found.insert(choice.site.key);
        }
        Ok(())
    }
}

impl Survey {
    /// Gives nothing if no draw from the prior had weight, or the model makes too many choices.
    pub async fn of(
        simulator: &mut Simulator<'_>,
        model: &Model,
        effort: SurveyEffort,
    ) -> Result<Option<Self>> {
        let mut surveyors = [Surveyor {
            target: TargetDensity::whole(model),
            effort,
            survey: Self::default(),
        }];
        simulator.run_all(model, &mut surveyors).await?;
        let [Surveyor { survey, .. }] = surveyors;
        Ok((!survey.traces.is_empty()).then_some(survey))
    }

    fn classify(&mut self) {
        for trace in &self.traces {
            let trailing = &trace.choices[observed(trace).len()..];
            self.predictive
                .extend(trailing.iter().map(|choice| choice.site.key));
        }
        for trace in &self.traces {
            self.choices = self.choices.max(observed(trace).len());
            self.observations = self.observations.max(trace.outcome.observations);
            let mut first_seen = HashMap::default();
            for Choice { site, .. } in observed(trace) {
                self.predictive.remove(&site.key);
                if *first_seen.entry(site.address).or_insert(site.observations) < site.observations
                {
                    self.state_addresses.insert(site.address);
                }
            }
        }
        for trace in &self.traces {
            let is_state = |choice: &&Choice| self.state_addresses.contains(&choice.site.address);
            self.states = self
                .states
                .max(observed(trace).iter().filter(is_state).count());
        }
    }

    /// The keys of the choices whose sign does not matter.
    pub async fn mirrored(
        &self,
        simulator: &mut Simulator<'_>,
        model: &Model,
    ) -> Result<HashSet<u64>> {
        let mut searches = [MirrorSearch {
            target: TargetDensity::whole(model),
            traces: &self.traces,
            found: HashSet::default(),
        }];
        simulator.run_all(model, &mut searches).await?;
        Ok(std::mem::take(&mut searches[0].found))
    }

    /// The results of the draws from the prior, if no choice is discrete. A number that differs among
    /// them is then not constant in the posterior either, unless the model rounds it.
    pub fn continuous_results(&self) -> Vec<Value> {
        let is_smooth = |trace: &&Arc<Trace>| !trace.choices.iter().any(Choice::is_discrete);
        self.traces
            .iter()
            .filter(is_smooth)
            .map(|trace| trace.outcome.value.clone())
            .collect()
    }

    /// Whether it is a long series of states that depend on one another.
    pub fn is_sequential(&self) -> bool {
        self.is_chained && self.states > FEW_STATES
    }

    /// About how long one run takes, counted in observations.
    pub fn cost(&self) -> usize {
        let calls = self.observations + 2 * (self.choices + self.predictive.len());
        10 + calls.max(self.fuel / FUEL_PER_OBSERVATION)
    }

    /// About how many paths an enumeration would follow, which is infinite if a choice is a float.
    pub fn paths(&self) -> f64 {
        let outcomes = |choice: &Choice| match choice.site.domain {
            Domain::Discrete(outcomes) => outcomes,
            _ => f64::INFINITY,
        };
        let paths = |trace: &Arc<Trace>| trace.choices.iter().map(outcomes).product();
        self.traces.iter().map(paths).fold(1.0, f64::max)
    }
}
