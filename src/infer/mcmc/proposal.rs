//! A distribution over whole traces that is fitted to a population of them.
//!
//! Traces are grouped by their structure, and each group has a mixture over its coordinates.

use std::f64::consts::LN_2;
use std::sync::Arc;

use foldhash::{HashMap, HashSet};
use rand::RngExt;

use super::mixture::{Label, Mixture, Point};
use crate::error::Result;
use crate::infer::cholesky::Cholesky;
use crate::infer::resample::pick;
use crate::infer::trace::{Guidance, Guide, Parameterisation, Random, Site, Trace};
use crate::limits::Meter;
use crate::memory::Charge;

const MAX_GROUPS: usize = 16;
/// A structure with fewer different traces than this gets no group.
const MIN_TRACES: usize = 4;
/// Traces with more floats than this are not moved all at once.
const MAX_DIMENSIONS: usize = 128;
const MAX_CHOICES: usize = 1024;

/// A trace with its weight.
pub(super) type Weighted<'t> = (&'t Arc<Trace>, f64);

/// How a choice becomes a coordinate of a point.
#[derive(Clone, Copy, PartialEq)]
enum CoordinateRole {
    Real,
    /// Its sign does not matter, so the point has the logarithm of its size, and the sign is random.
    Mirrored,
    Label,
}

/// Turns the traces of one structure into points.
pub(super) struct Coordinates {
    structure: u64,
    slots: Vec<(u64, CoordinateRole)>,
    parameterisation: Parameterisation,
}

struct StructureGroup {
    /// Its share of the population.
    share: f64,
    layout: Coordinates,
    mixture: Mixture,
}

#[derive(Default)]
pub(super) struct ProposalDensity {
    groups: Vec<StructureGroup>,
}

/// Makes the choices of one point.
#[derive(Clone)]
pub(super) struct PointPlan<'p> {
    layout: &'p Coordinates,
    /// One for each choice, still to be scaled if it is not centred. Without one, it is drawn from its prior.
    coordinates: Vec<Option<f64>>,
}

impl PointPlan<'_> {
    /// Whether `trace` has made all the planned choices.
    pub fn was_followed(&self, trace: &Trace) -> bool {
        trace.structure == self.layout.structure
    }
}

impl Guide for PointPlan<'_> {
    fn decide(&mut self, index: usize, site: &Site) -> Guidance {
        if self
            .layout
            .slots
            .get(index)
            .is_none_or(|(key, _)| *key != site.key)
        {
            return Guidance::Abandon;
        }
        match (self.coordinates[index], self.layout.parameterisation) {
            (None, _) => Guidance::DrawFromPrior,
            (Some(x), Parameterisation::Centred) => Guidance::Take(x),
            (Some(z), Parameterisation::NonCentred) => {
                Guidance::Take(site.location + site.scale * z)
            }
        }
    }
}

impl Coordinates {
    /// The layout of traces like this one. `mirrored` has the keys whose sign does not matter.
    pub fn of(trace: &Trace, mirrored: &HashSet<u64>, parameterisation: Parameterisation) -> Self {
        let slots = trace.choices.iter().map(|choice| {
            let role = if choice.is_discrete() {
                CoordinateRole::Label
            } else if mirrored.contains(&choice.site.key) {
                CoordinateRole::Mirrored
            } else {
                CoordinateRole::Real
            };
            (choice.site.key, role)
        });
        Self {
            structure: trace.structure,
            slots: slots.collect(),
            parameterisation,
        }
    }

    /// The plan that leads to a point.
    pub fn plan(
        &self,
        reals: Vec<f64>,
        labels: Vec<Option<f64>>,
        rng: &mut Random,
    ) -> PointPlan<'_> {
        let mut reals = reals.into_iter();
        let mut labels = labels.into_iter();
        let coordinates = self.slots.iter().map(|(_, role)| match role {
            CoordinateRole::Real => reals.next(),
            CoordinateRole::Mirrored => reals
                .next()
                .map(|x| if rng.random() { x.exp() } else { -x.exp() }),
            CoordinateRole::Label => labels.next().flatten(),
        });
        PointPlan {
            layout: self,
            coordinates: coordinates.collect(),
        }
    }

    /// The point of `trace`, and what its log density has more than the trace's.
    pub fn point(&self, trace: &Trace) -> (Point, f64) {
        let mut point = Point::default();
        point.reals.reserve(self.slots.len());
        let mut log_jacobian = 0.0;
        for (choice, (_, role)) in trace.choices.iter().zip(&self.slots) {
            if *role == CoordinateRole::Label {
                point.labels.push(Label {
                    value: choice.coordinate,
                    prior: choice.log_prior.exp(),
                });
                continue;
            }
            let mut x = choice.coordinate;
            if self.parameterisation == Parameterisation::NonCentred {
                x = choice.standardised();
                log_jacobian += choice.site.scale.ln();
            }
            if *role == CoordinateRole::Mirrored {
                x = x.abs().max(f64::MIN_POSITIVE).ln();
                log_jacobian += x + LN_2;
            }
            point.reals.push(x);
        }
        (point, log_jacobian)
    }
}

impl StructureGroup {
    /// The group of `traces` in one parameterisation, with the mean log density that it gives them.
    fn fit(
        traces: &[Weighted],
        layout: Coordinates,
        rng: &mut Random,
        meter: &mut Meter,
    ) -> Result<Option<(Self, f64)>> {
        let bytes = traces.len() * (16 * layout.slots.len() + 256);
        meter.reserve(bytes)?;
        let _charge = Charge::new(bytes);
        let points = Vec::from_iter(
            traces
                .iter()
                .map(|(trace, weight)| (layout.point(trace).0, *weight)),
        );
        let Some(mixture) = Mixture::fit(&points, rng, meter)? else {
            return Ok(None);
        };
        let group = Self {
            share: traces.iter().map(|(_, weight)| weight).sum(),
            layout,
            mixture,
        };
        let score = traces
            .iter()
            .map(|(trace, weight)| weight * group.log_density(trace))
            .sum();
        Ok(Some((group, score)))
    }

    fn best_fit(
        traces: &[Weighted],
        mirrored: &HashSet<u64>,
        rng: &mut Random,
        meter: &mut Meter,
    ) -> Result<Option<Self>> {
        let first = &traces[0].0.choices;
        let dimensions = first.iter().filter(|choice| !choice.is_discrete()).count();
        if dimensions > MAX_DIMENSIONS || first.len() > MAX_CHOICES {
            return Ok(None);
        }
        let is_hierarchical = traces
            .iter()
            .any(|(trace, _)| trace.is_rescaled(traces[0].0));
        let other = is_hierarchical.then_some(Parameterisation::NonCentred);
        let mut fits = Vec::new();
        for parameterisation in [Parameterisation::Centred].into_iter().chain(other) {
            let layout = Coordinates::of(traces[0].0, mirrored, parameterisation);
            fits.extend(Self::fit(traces, layout, rng, meter)?);
        }
        Ok(fits
            .into_iter()
            .max_by(|a, b| a.1.total_cmp(&b.1))
            .map(|(group, _)| group))
    }

    fn log_density(&self, trace: &Trace) -> f64 {
        let (point, log_jacobian) = self.layout.point(trace);
        self.mixture.log_density(&point) - log_jacobian
    }
}

impl ProposalDensity {
    /// One that has a single mode.
    pub fn about(layout: Coordinates, mean: Vec<f64>, covariance: Cholesky) -> Self {
        let mixture = Mixture::single(mean, covariance);
        Self {
            groups: vec![StructureGroup {
                share: 1.0,
                layout,
                mixture,
            }],
        }
    }

    /// Fits a `population` whose weights add up to 1.
    pub fn fit(
        population: &[Weighted],
        mirrored: &HashSet<u64>,
        rng: &mut Random,
        meter: &mut Meter,
    ) -> Result<Self> {
        let mut by_structure = Vec::<Vec<Weighted>>::new();
        let mut group_numbers = HashMap::default();
        let mut places = HashMap::default();
        for &(trace, weight) in population.iter().filter(|(_, weight)| *weight > 1e-9) {
            let number = *group_numbers
                .entry(trace.structure)
                .or_insert(by_structure.len());
            by_structure.resize_with(by_structure.len().max(number + 1), Vec::new);
            let traces = &mut by_structure[number];
            // Copies of one trace are one point, or they would pass for a mode.
            let place = *places.entry(Arc::as_ptr(trace)).or_insert(traces.len());
            traces.resize(traces.len().max(place + 1), (trace, 0.0));
            traces[place].1 += weight;
        }
        by_structure.retain(|traces| traces.len() >= MIN_TRACES && !traces[0].0.choices.is_empty());
        by_structure.sort_by_key(|traces| std::cmp::Reverse(traces.len()));
        let mut groups = Vec::new();
        for traces in by_structure.iter().take(MAX_GROUPS) {
            groups.extend(StructureGroup::best_fit(traces, mirrored, rng, meter)?);
        }
        Ok(Self { groups })
    }

    pub fn is_empty(&self) -> bool {
        self.groups.is_empty()
    }

    /// The share of the population whose structures it proposes.
    pub fn coverage(&self) -> f64 {
        self.groups.iter().map(|group| group.share).sum()
    }

    /// About how many steps of fuel a draw or a density costs.
    pub fn cost(&self) -> usize {
        self.groups.first().map_or(0, |group| group.mixture.cost())
    }

    fn group_of(&self, trace: &Trace) -> Option<&StructureGroup> {
        self.groups
            .iter()
            .find(|group| group.layout.structure == trace.structure)
    }

    /// Tells the modes of the population apart.
    pub fn mode_of(&self, trace: &Trace) -> (u64, usize) {
        let group = self.group_of(trace);
        let component = group.map(|group| group.mixture.mode_of(&group.layout.point(trace).0));
        (trace.structure, component.unwrap_or(0))
    }

    pub fn log_density(&self, trace: &Trace) -> f64 {
        match self.group_of(trace) {
            Some(group) => (group.share / self.coverage()).ln() + group.log_density(trace),
            None => f64::NEG_INFINITY,
        }
    }

    /// A draw that does not depend on any trace. The proposal must not be empty.
    pub fn draw(&self, rng: &mut Random) -> PointPlan<'_> {
        let group = &self.groups[pick(self.groups.iter().map(|group| group.share), rng)];
        let (reals, labels) = group.mixture.draw(rng);
        group.layout.plan(reals, labels, rng)
    }

    /// A random step of all the floats of `trace`, whose Mahalanobis length is about `length`.
    pub fn step_from(&self, trace: &Trace, length: f64, rng: &mut Random) -> Option<PointPlan<'_>> {
        let group = self.group_of(trace)?;
        let (Point { mut reals, labels }, _) = group.layout.point(trace);
        if reals.is_empty() {
            return None;
        }
        group
            .mixture
            .add_step(length / (reals.len() as f64).sqrt(), &mut reals, rng);
        let labels = labels.into_iter().map(|label| Some(label.value));
        Some(group.layout.plan(reals, labels.collect(), rng))
    }

    /// The log prior of `trace`, in the space in which [`Self::step_from`] is symmetric.
    pub fn log_prior_of_point(&self, trace: &Trace) -> f64 {
        let log_jacobian = self
            .group_of(trace)
            .map_or(0.0, |group| group.layout.point(trace).1);
        trace.log_prior + log_jacobian
    }
}
