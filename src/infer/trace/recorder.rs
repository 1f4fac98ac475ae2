//! Runs an execution under a guide, and keeps its choices.

use foldhash::HashSet;
use smallvec::SmallVec;

use super::{Choice, Domain, Guidance, Guide, Random, Site, TargetDensity};
use crate::error::Result;
use crate::infer::distribution::Support;
use crate::infer::execution::Step;
use crate::infer::prior::Prior;
use crate::infer::{Distribution, Execution, Simulator};
use crate::limits::Meter;
use crate::value::{Record, Value};
use crate::worlds::mix;

/// Keeps the choices of an execution as they are made.
#[derive(Clone, Default)]
pub(in crate::infer) struct TraceRecorder {
    /// How often each address has come.
    occurrences: SmallVec<[(u64, u64); 8]>,
    pub choices: Vec<Choice>,
}

/// An execution that rests at a choice, as far as a recorder needs it.
pub(in crate::infer) struct ChoicePoint<'a> {
    /// Stands for the calls that led there.
    pub address: u64,
    pub observations: usize,
    pub log_likelihood: f64,
    pub rng: &'a mut Random,
}

/// The address of a choice from `record`, given that of the `calls` which led to it.
pub(super) fn address_of(calls: u64, record: &Record, prior: Prior) -> u64 {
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
