//! A trace: the choices of one execution, with which the model can be run again.

mod batch;

use std::sync::Arc;

use foldhash::{HashMap, HashSet};
use rand_xoshiro::Xoshiro256PlusPlus;
use smallvec::SmallVec;

use super::distribution::Support;
use super::execution::Step;
use super::filter::Filter;
use super::posterior::{PosteriorRow, Sample};
use super::prior::Prior;
use super::{Distribution, Execution, Model, Simulator};
use crate::error::Result;
use crate::limits::Meter;
use crate::memory::Charge;
use crate::value::{Record, Value};
use crate::worlds::mix;

pub(super) use batch::LockstepRecord;

pub(super) type Random = Xoshiro256PlusPlus;

/// The values that a choice can have.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Domain {
    /// Any float.
    Unbounded,
    /// Positive or bounded floats.
    Bounded,
    /// This many outcomes, which may be infinity.
    Discrete(f64),
}

/// Where a choice is made, and from what.
#[derive(Clone, Copy)]
pub(super) struct Site {
    /// Stands for the calls that led to it and the family of its distribution.
    pub address: u64,
    /// Stands for the address and how often it came before, so it pairs the choices of two traces.
    pub key: u64,
    pub domain: Domain,
    pub location: f64,
    pub scale: f64,
    /// How many observations came before it.
    pub observations: usize,
    /// The sum of their log weights.
    pub log_likelihood: f64,
}

#[derive(Clone, Copy)]
pub(super) struct Choice {
    pub site: Site,
    pub coordinate: f64,
    pub log_prior: f64,
}

impl Choice {
    pub fn is_discrete(&self) -> bool {
        matches!(self.site.domain, Domain::Discrete(_))
    }

    /// The coordinate, measured in its prior's own location and scale.
    pub fn standardised(&self) -> f64 {
        (self.coordinate - self.site.location) / self.site.scale
    }
}

/// What an execution has ended with.
#[derive(Clone)]
pub(super) struct TraceEnd {
    pub value: Value,
    pub log_likelihood: f64,
    pub observations: usize,
    pub origin: Option<PosteriorRow>,
    pub has_hidden_draws: bool,
    /// The world's descriptor, if the posterior lists them.
    pub world: Value,
}

impl TraceEnd {
    pub fn of(execution: &Execution, value: Value, model: &Model) -> Self {
        Self {
            value,
            log_likelihood: execution.state.log_likelihood,
            observations: execution.state.observations,
            origin: execution.state.origin.clone(),
            has_hidden_draws: execution.state.has_hidden_draws,
            world: model
                .lists_worlds
                .then(|| execution.world.final_descriptor())
                .into(),
        }
    }

    pub fn sample(&self, log_weight: f64) -> Sample {
        Sample {
            value: self.value.clone(),
            log_weight,
            score: self.log_likelihood,
            origin: self.origin.clone(),
        }
    }
}

pub(super) struct Trace {
    pub choices: Vec<Choice>,
    pub log_prior: f64,
    /// The outcome's own, or else a filter's estimate that sums over the hidden states.
    pub log_likelihood: f64,
    /// The same in traces that make the same choices in the same order.
    pub structure: u64,
    pub outcome: TraceEnd,
    /// The log weight of each observation, as far as the target keeps them.
    pub log_weights: Vec<f64>,
    _charge: Charge,
}

impl Trace {
    pub fn new(choices: Vec<Choice>, log_likelihood: f64, outcome: TraceEnd) -> Arc<Self> {
        Self::with_weights(choices, log_likelihood, outcome, Vec::new())
    }

    fn with_weights(
        choices: Vec<Choice>,
        log_likelihood: f64,
        outcome: TraceEnd,
        log_weights: Vec<f64>,
    ) -> Arc<Self> {
        let bytes = choices.capacity() * size_of::<Choice>() + size_of_val(&log_weights[..]);
        Arc::new(Self {
            log_weights,
            log_prior: choices.iter().map(|choice| choice.log_prior).sum(),
            log_likelihood,
            structure: choices
                .iter()
                .fold(0, |hash, choice| mix(hash, choice.site.key)),
            outcome,
            _charge: Charge::new(size_of::<Self>() + bytes),
            choices,
        })
    }

    /// Whether a prior has another location or scale than in a trace of the same structure.
    pub fn is_rescaled(&self, other: &Self) -> bool {
        let mut pairs = self.choices.iter().zip(&other.choices);
        pairs.any(|(a, b)| a.site.location != b.site.location || a.site.scale != b.site.scale)
    }
}

/// What a guide says about one choice.
pub(super) enum Guidance {
    Take(f64),
    DrawFromPrior,
    /// The execution has left the guide's plan.
    Abandon,
}

/// Makes the choices of an execution.
pub(super) trait Guide: Send {
    /// `index` counts the choices so far.
    fn decide(&mut self, index: usize, site: &Site) -> Guidance;

    /// Hears of the choice that its decision led to.
    fn chosen(&mut self, _choice: &Choice) {}
}

/// Draws every choice from its prior.
#[derive(Clone)]
pub(super) struct FromPrior;

impl Guide for FromPrior {
    fn decide(&mut self, _: usize, _: &Site) -> Guidance {
        Guidance::DrawFromPrior
    }
}

/// Whether a revision keeps the values of the later choices, or their places within their priors.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Parameterisation {
    Centred,
    NonCentred,
}

/// Makes the choices of an old trace again, but for one.
#[derive(Clone)]
pub(super) struct Revision<'t> {
    old: &'t [Choice],
    /// Made once the order of the choices differs from the old one.
    by_key: Option<HashMap<u64, &'t Choice>>,
    /// The key to change and its new coordinate. Without one, it is drawn from its prior.
    change: Option<(u64, Option<f64>)>,
    /// How the later choices are kept. With nothing, they are drawn afresh.
    later: Option<Parameterisation>,
    pub has_changed: bool,
    /// The old choice that the one in hand takes the place of.
    replaced: Option<&'t Choice>,
    /// The part of the acceptance ratio that the priors make up.
    pub log_ratio: f64,
}

impl<'t> Revision<'t> {
    /// Changes nothing.
    pub fn repeating(trace: &'t Trace) -> Self {
        Self {
            old: &trace.choices,
            by_key: None,
            change: None,
            later: Some(Parameterisation::Centred),
            has_changed: false,
            replaced: None,
            log_ratio: 0.0,
        }
    }

    pub fn changing(
        trace: &'t Trace,
        index: usize,
        coordinate: Option<f64>,
        later: Option<Parameterisation>,
    ) -> Self {
        Self {
            change: Some((trace.choices[index].site.key, coordinate)),
            later,
            ..Self::repeating(trace)
        }
    }

    fn old_choice(&mut self, index: usize, key: u64) -> Option<&'t Choice> {
        let old = self.old;
        old.get(index)
            .filter(|choice| choice.site.key == key)
            .or_else(|| {
                let keyed = || old.iter().map(|choice| (choice.site.key, choice)).collect();
                self.by_key.get_or_insert_with(keyed).get(&key).copied()
            })
    }
}

impl Guide for Revision<'_> {
    fn decide(&mut self, index: usize, site: &Site) -> Guidance {
        self.replaced = None;
        let Some(old) = self.old_choice(index, site.key) else {
            return Guidance::DrawFromPrior;
        };
        let is_rescaled = site.location != old.site.location || site.scale != old.site.scale;
        let coordinate = match (self.change, self.later) {
            (Some((key, coordinate)), _) if key == site.key => {
                self.has_changed = true;
                coordinate
            }
            _ if !self.has_changed => Some(old.coordinate),
            (_, Some(Parameterisation::NonCentred)) if is_rescaled => {
                self.log_ratio += (site.scale / old.site.scale).ln();
                Some(site.location + site.scale * old.standardised())
            }
            (_, Some(_)) => Some(old.coordinate),
            (_, None) => None,
        };
        let Some(coordinate) = coordinate else {
            return Guidance::DrawFromPrior;
        };
        self.replaced = Some(old);
        Guidance::Take(coordinate)
    }

    fn chosen(&mut self, choice: &Choice) {
        if let Some(old) = self.replaced {
            self.log_ratio += choice.log_prior - old.log_prior;
        }
    }
}

/// Keeps the choices of an execution as they are made.
#[derive(Clone, Default)]
pub(super) struct TraceRecorder {
    /// How often each address has come.
    occurrences: SmallVec<[(u64, u64); 8]>,
    pub choices: Vec<Choice>,
}

/// An execution that rests at a choice, as far as a recorder needs it.
pub(super) struct ChoicePoint<'a> {
    /// Stands for the calls that led there.
    pub address: u64,
    pub observations: usize,
    pub log_likelihood: f64,
    pub rng: &'a mut Random,
}

/// The address of a choice from `record`, given that of the `calls` which led to it.
fn address_of(calls: u64, record: &Record, prior: Prior) -> u64 {
    let family = match prior {
        Prior::Discrete(Distribution::Posterior(posterior)) => 512 + posterior.values.len() as u64,
        Prior::Discrete(_) => 256 + u64::from(record.kind().tag),
        _ => u64::from(record.kind().tag),
    };
    mix(calls, family)
}

impl TraceRecorder {
    fn next_key(&mut self, address: u64) -> u64 {
        match self
            .occurrences
            .iter_mut()
            .rfind(|(known, _)| *known == address)
        {
            Some((_, count)) => {
                *count += 1;
                mix(address, *count)
            }
            None => {
                self.occurrences.push((address, 0));
                mix(address, 0)
            }
        }
    }

    /// A draw for the choice that `execution` rests at, unless `guide` abandons it or asks for the
    /// impossible. Coordinates whose keys are `unrecorded` come from their priors.
    pub fn draw(
        &mut self,
        execution: &mut Execution,
        record: &Record,
        guide: &mut impl Guide,
        unrecorded: &HashSet<u64>,
        meter: &mut Meter,
    ) -> Result<Option<Value>> {
        let point = ChoicePoint {
            address: execution.state.computation.address(),
            observations: execution.state.observations,
            log_likelihood: execution.state.log_likelihood,
            rng: &mut execution.world.stream_mut().rng,
        };
        self.draw_at(point, record, guide, unrecorded, meter)
    }

    /// Like [`Self::draw`], for an execution that may be one lane of a group.
    pub fn draw_at(
        &mut self,
        point: ChoicePoint,
        record: &Record,
        guide: &mut impl Guide,
        unrecorded: &HashSet<u64>,
        meter: &mut Meter,
    ) -> Result<Option<Value>> {
        let rng = point.rng;
        let distribution = Distribution::of_choice(record)?;
        let address = address_of(point.address, record, distribution.prior(0));
        let domain = match (distribution.prior(0), distribution.support()) {
            (Prior::Discrete(_), _) => Domain::Discrete(
                distribution
                    .outcomes()
                    .map_or(f64::INFINITY, |count| count as f64),
            ),
            (_, Support::Floats { low, .. }) if low.is_finite() => Domain::Bounded,
            _ => Domain::Unbounded,
        };
        let mut coordinates = SmallVec::<[f64; 4]>::new();
        for dimension in 0..distribution.dimensions() {
            meter.reserve(2 * size_of::<Choice>())?;
            meter.burn(12 + self.occurrences.len() / 8)?;
            let prior = distribution.prior(dimension);
            let key = self.next_key(address);
            if unrecorded.contains(&key) {
                coordinates.push(prior.draw(rng, meter)?);
                continue;
            }
            let (location, scale) = prior.location_and_scale();
            let site = Site {
                address,
                key,
                domain,
                location,
                scale,
                observations: point.observations,
                log_likelihood: point.log_likelihood,
            };
            let coordinate = match guide.decide(self.choices.len(), &site) {
                Guidance::Take(coordinate) => coordinate,
                Guidance::DrawFromPrior => prior.draw(rng, meter)?,
                Guidance::Abandon => return Ok(None),
            };
            let log_prior = prior.log_density(coordinate, meter)?;
            if !log_prior.is_finite() {
                return Ok(None);
            }
            if self.choices.len() == self.choices.capacity() {
                meter.reserve_each(2 * self.choices.len(), size_of::<Choice>())?;
            }
            let choice = Choice {
                site,
                coordinate,
                log_prior,
            };
            guide.chosen(&choice);
            self.choices.push(choice);
            coordinates.push(coordinate);
        }
        distribution.draw_at(&coordinates, meter).map(Some)
    }

    /// Runs `execution` under `guide` until it has made this many `observations`, or ended. Gives
    /// nothing if it gets weight zero.
    pub async fn run(
        &mut self,
        execution: &mut Execution,
        simulator: &mut Simulator<'_>,
        target: &TargetDensity,
        guide: &mut impl Guide,
        observations: usize,
    ) -> Result<Option<Step>> {
        loop {
            let record = match execution
                .step(simulator, &target.model, observations)
                .await?
            {
                Step::Choice(record) if !target.is_hidden_state(execution, &record)? => record,
                Step::Rejected => return Ok(None),
                stop => return Ok(Some(stop)),
            };
            let meter = &mut simulator.meter;
            let Some(draw) = self.draw(execution, &record, guide, &target.predictive, meter)?
            else {
                return Ok(None);
            };
            execution.choose(&record, draw)?;
        }
    }
}

/// The choices that a particle filter sums over, so that a trace holds only those before them.
#[derive(Clone)]
pub(super) struct HiddenStates {
    pub addresses: HashSet<u64>,
    pub particles: usize,
}

/// A model as a density over traces.
#[derive(Clone)]
pub(super) struct TargetDensity {
    pub model: Model,
    /// The keys of choices that no observation follows. Each run draws them afresh.
    pub predictive: HashSet<u64>,
    pub hidden_states: Option<HiddenStates>,
    /// Of how many observations a trace keeps the log weights.
    pub kept_weights: usize,
    /// Cleared once most runs that began in lockstep have had to be made again.
    pub tries_lockstep: bool,
}

impl TargetDensity {
    /// One whose traces hold every choice.
    pub fn whole(model: &Model) -> Self {
        Self {
            model: model.for_proposals(),
            predictive: HashSet::default(),
            hidden_states: None,
            kept_weights: 0,
            tries_lockstep: true,
        }
    }

    fn is_hidden_state(&self, execution: &Execution, record: &Record) -> Result<bool> {
        let Some(states) = &self.hidden_states else {
            return Ok(false);
        };
        let prior = Distribution::of_choice(record)?.prior(0);
        Ok(states.addresses.contains(&address_of(
            execution.state.computation.address(),
            record,
            prior,
        )))
    }

    /// Runs the model from its start under `guide`. Gives nothing if it gets weight zero.
    pub async fn run(
        &self,
        simulator: &mut Simulator<'_>,
        guide: &mut impl Guide,
    ) -> Result<Option<Arc<Trace>>> {
        let execution = Execution::begin(simulator, &self.model)?;
        self.run_from(execution, simulator, guide).await
    }

    async fn run_from(
        &self,
        mut execution: Execution,
        simulator: &mut Simulator<'_>,
        guide: &mut impl Guide,
    ) -> Result<Option<Arc<Trace>>> {
        simulator.pay(execution.fork_cost()).await?;
        simulator
            .meter
            .reserve_each(self.kept_weights, size_of::<f64>())?;
        execution.state.log_weights.reserve_exact(self.kept_weights);
        let mut recorder = TraceRecorder::default();
        let stop = recorder
            .run(&mut execution, simulator, self, guide, usize::MAX)
            .await?;
        let ending = match (stop, &self.hidden_states) {
            (Some(Step::Done(value)), _) => {
                let outcome = TraceEnd::of(&execution, value, &self.model);
                Some((outcome.log_likelihood, outcome))
            }
            (Some(Step::Choice(record)), Some(states)) => {
                Filter::estimate(
                    simulator,
                    &self.model,
                    &execution,
                    &record,
                    states.particles,
                )
                .await?
            }
            _ => None,
        };
        Ok(ending.map(|(log_likelihood, outcome)| {
            Trace::with_weights(
                recorder.choices,
                log_likelihood,
                outcome,
                execution.state.log_weights,
            )
        }))
    }
}
