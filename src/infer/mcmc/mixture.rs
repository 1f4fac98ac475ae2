//! A mixture of multivariate Student t distributions, fitted to weighted points.
//!
//! A point may also have discrete coordinates, of which each component keeps the frequencies.
//! Components are split in two for as long as that explains the points better than chance would.

mod splitting;

use std::f64::consts::PI;

use rand::RngExt;
use rand_distr::{ChiSquared, StandardNormal};
use statrs::function::gamma::ln_gamma;

use crate::error::Result;
use crate::infer::cholesky::{Cholesky, triangle};
use crate::infer::distribution::log_add;
use crate::infer::resample::pick;
use crate::infer::trace::Random;
use crate::limits::Meter;
use splitting::split;

const MAX_COMPONENTS: usize = 12;
/// How many rounds of expectation and maximisation refine a component, or a split.
const ROUNDS: usize = 3;
/// With fewer points than this for each dimension, correlations are shrunk.
const POINTS_PER_DIMENSION: f64 = 4.0;
/// The share of the weight that is spread evenly, so that a small mode is still proposed.
const EVEN_SHARE: f64 = 0.1;

/// A discrete coordinate.
#[derive(Clone, Copy)]
pub(super) struct Label {
    pub value: f64,
    /// Its probability under its prior.
    pub prior: f64,
}

#[derive(Default)]
pub(super) struct Point {
    pub reals: Vec<f64>,
    pub labels: Vec<Label>,
}

/// A point, as a member of one component.
#[derive(Clone, Copy)]
struct Member<'p> {
    point: &'p Point,
    weight: f64,
    /// Less than 1 for an outlier, which is what makes the fit a t's.
    influence: f64,
}

/// The distribution of one discrete coordinate.
struct Frequencies {
    /// The values that were seen, in order, with their shares.
    seen: Vec<(f64, f64)>,
    /// The probability of a draw from the prior instead.
    novelty: f64,
}

struct Component {
    weight: f64,
    mean: Vec<f64>,
    factor: Cholesky,
    freedom: f64,
    log_normaliser: f64,
    frequencies: Vec<Frequencies>,
}

pub(super) struct Mixture {
    components: Vec<Component>,
}

fn total_weight(members: &[Member]) -> f64 {
    members.iter().map(|member| member.weight).sum()
}

fn effective_count(members: &[Member]) -> f64 {
    total_weight(members).powi(2)
        / members
            .iter()
            .map(|member| member.weight.powi(2))
            .sum::<f64>()
}

impl Frequencies {
    fn fit(members: &[Member], index: usize) -> Self {
        let total = total_weight(members);
        let share = |member: &Member| (member.point.labels[index].value, member.weight / total);
        let mut all = Vec::from_iter(members.iter().map(share));
        all.sort_by(|a, b| a.0.total_cmp(&b.0));
        let mut seen = Vec::new();
        // As in Good and Turing's estimate, what was seen once shows how much was not seen.
        let mut novelty = 1.0 / (2.0 + effective_count(members));
        for equals in all.chunk_by(|a, b| a.0 == b.0) {
            seen.push((equals[0].0, equals.iter().map(|(_, share)| share).sum()));
            if let [(_, share)] = equals {
                novelty += share;
            }
        }
        Self {
            seen,
            novelty: novelty.min(0.9),
        }
    }

    fn probability(&self, label: Label) -> f64 {
        let found = self
            .seen
            .binary_search_by(|(value, _)| value.total_cmp(&label.value));
        let share = found.map_or(0.0, |place| self.seen[place].1);
        (1.0 - self.novelty) * share + self.novelty * label.prior
    }

    fn draw(&self, rng: &mut Random) -> Option<f64> {
        let is_seen = rng.random::<f64>() >= self.novelty;
        is_seen.then(|| self.seen[pick(self.seen.iter().map(|(_, share)| *share), rng)].0)
    }
}

impl Component {
    /// Gives nothing if the members have no spread in some direction.
    fn fit(members: &[Member]) -> Option<Self> {
        let first = members.first()?.point;
        let size = first.reals.len();
        let total: f64 = members
            .iter()
            .map(|member| member.weight * member.influence)
            .sum();
        let mut mean = vec![0.0; size];
        for member in members {
            let share = member.weight * member.influence / total;
            for (mean, x) in mean.iter_mut().zip(&member.point.reals) {
                *mean += share * x;
            }
        }
        let mut scatter = vec![0.0; triangle(size)];
        let mut offset = vec![0.0; size];
        for member in members {
            let share = member.weight * member.influence / total;
            for i in 0..size {
                offset[i] = member.point.reals[i] - mean[i];
                let scaled = share * offset[i];
                for (entry, other) in scatter[triangle(i)..].iter_mut().zip(&offset[..=i]) {
                    *entry += scaled * other;
                }
            }
        }
        let dimensions = size as f64;
        let count = effective_count(members);
        let kept = (count / (POINTS_PER_DIMENSION * dimensions)).min(1.0 - 1e-13);
        // A fit to few points is too narrow.
        let widening = 1.0 + (dimensions + 1.0) / (count + dimensions + 1.0);
        for i in 0..size {
            let row = &mut scatter[triangle(i)..][..=i];
            row[i] *= widening;
            for entry in &mut row[..i] {
                *entry *= widening * kept;
            }
        }
        let factor = Cholesky::of(scatter, size)?;
        let frequencies = (0..first.labels.len()).map(|index| Frequencies::fit(members, index));
        Some(Self {
            weight: total_weight(members),
            frequencies: frequencies.collect(),
            ..Self::new(mean, factor)
        })
    }

    fn new(mean: Vec<f64>, factor: Cholesky) -> Self {
        let dimensions = mean.len() as f64;
        // Tails as heavy as the number of dimensions allows, without wasting most draws.
        let freedom = 5.0 + 2.0 * dimensions;
        Self {
            weight: 1.0,
            log_normaliser: ln_gamma(0.5 * (freedom + dimensions))
                - ln_gamma(0.5 * freedom)
                - 0.5 * dimensions * (freedom * PI).ln()
                - factor.log_determinant(),
            mean,
            factor,
            freedom,
            frequencies: Vec::new(),
        }
    }

    /// The squared Mahalanobis distance of a point.
    fn distance(&self, point: &Point) -> f64 {
        let offset = point.reals.iter().zip(&self.mean).map(|(x, mean)| x - mean);
        let mut offset = smallvec::SmallVec::<[f64; 32]>::from_iter(offset);
        self.factor.squared_length(&mut offset)
    }

    /// The log density of a point at this `distance`, times the component's weight.
    fn log_density(&self, point: &Point, distance: f64) -> f64 {
        let power = 0.5 * (self.freedom + self.mean.len() as f64);
        let labels = self.frequencies.iter().zip(&point.labels);
        let of_labels: f64 = labels
            .map(|(table, label)| table.probability(*label).ln())
            .sum();
        self.weight.ln() + self.log_normaliser - power * (1.0 + distance / self.freedom).ln()
            + of_labels
    }

    fn influence(&self, distance: f64) -> f64 {
        (self.freedom + self.mean.len() as f64) / (self.freedom + distance)
    }

    /// Adds a normal step with this component's shape to `reals`.
    fn add_noise(&self, scale: f64, reals: &mut [f64], rng: &mut Random) {
        let noise = (0..reals.len()).map(|_| scale * rng.sample::<f64, _>(StandardNormal));
        self.factor.add_product(&Vec::from_iter(noise), reals);
    }

    /// About how many numbers are fitted.
    fn parameters(&self) -> f64 {
        let of_labels: usize = self
            .frequencies
            .iter()
            .map(|table| table.seen.len() - 1)
            .sum();
        (1 + self.mean.len() + triangle(self.mean.len()) + of_labels) as f64
    }
}

/// Components, with the members that each is responsible for.
struct MixtureFit<'p> {
    components: Vec<Component>,
    members: Vec<Vec<Member<'p>>>,
    /// The mean log density of all members.
    score: f64,
}

impl<'p> MixtureFit<'p> {
    /// Fits a component to each of `parts`, and refines them on `all` members.
    fn of(
        mut parts: Vec<Vec<Member<'p>>>,
        all: &[Member<'p>],
        meter: &mut Meter,
    ) -> Result<Option<Self>> {
        let point = all[0].point;
        let least = if parts.len() > 1 {
            2 * point.reals.len() + 3
        } else {
            1
        };
        let cost = 8 + point.reals.len().pow(2) / 8 + 4 * point.labels.len();
        let mut fit = None;
        for _ in 0..ROUNDS {
            meter.burn(all.len() * parts.len() * cost)?;
            let fitted = |part: &Vec<Member>| {
                Component::fit(part).filter(|_| effective_count(part) + 1e-9 >= least as f64)
            };
            let Some(components) = parts.iter().map(fitted).collect() else {
                return Ok(None);
            };
            let next = Self::expect(components, all);
            parts.clone_from(&next.members);
            fit = Some(next);
        }
        Ok(fit.filter(|fit| fit.score.is_finite()))
    }

    /// Shares each member among the components, by how well they explain it.
    fn expect(components: Vec<Component>, all: &[Member<'p>]) -> Self {
        let mut members = vec![Vec::with_capacity(all.len()); components.len()];
        let mut score = 0.0;
        let mut each = Vec::new();
        for member in all {
            each.clear();
            for component in &components {
                let distance = component.distance(member.point);
                each.push((
                    component.log_density(member.point, distance),
                    component.influence(distance),
                ));
            }
            let total = each
                .iter()
                .map(|(log, _)| *log)
                .fold(f64::NEG_INFINITY, log_add);
            score += member.weight * total;
            for (own, &(log_density, influence)) in members.iter_mut().zip(&each) {
                let share = (log_density - total).exp();
                if share > 0.02 {
                    own.push(Member {
                        point: member.point,
                        weight: member.weight * share,
                        influence,
                    });
                }
            }
        }
        Self {
            components,
            members,
            score: score / total_weight(all),
        }
    }
}

impl Mixture {
    /// One component, without discrete coordinates.
    pub fn single(mean: Vec<f64>, covariance: Cholesky) -> Self {
        Self {
            components: vec![Component::new(mean, covariance)],
        }
    }

    /// Gives nothing if the points are too few or too alike to show a shape.
    pub fn fit(
        points: &[(Point, f64)],
        rng: &mut Random,
        meter: &mut Meter,
    ) -> Result<Option<Self>> {
        let all = Vec::from_iter(points.iter().map(|(point, weight)| Member {
            point,
            weight: *weight,
            influence: 1.0,
        }));
        let Some(root) = MixtureFit::of(vec![all.clone()], &all, meter)? else {
            return Ok(None);
        };
        let mut open =
            std::collections::VecDeque::from_iter(root.components.into_iter().zip(root.members));
        let mut components = Vec::new();
        while let Some((component, members)) = open.pop_front() {
            let has_room = components.len() + open.len() + 2 <= MAX_COMPONENTS;
            let halves = if has_room {
                split(&members, rng, meter)?
            } else {
                None
            };
            match halves {
                Some(fit) => open.extend(fit.components.into_iter().zip(fit.members)),
                None => components.push(component),
            }
        }
        let total: f64 = components.iter().map(|component| component.weight).sum();
        let even = EVEN_SHARE / components.len() as f64;
        for component in &mut components {
            component.weight = (1.0 - EVEN_SHARE) * component.weight / total + even;
        }
        Ok(Some(Self { components }))
    }

    fn log_densities(&self, point: &Point) -> impl Iterator<Item = f64> {
        let components = self.components.iter();
        components.map(|component| component.log_density(point, component.distance(point)))
    }

    pub fn log_density(&self, point: &Point) -> f64 {
        self.log_densities(point).fold(f64::NEG_INFINITY, log_add)
    }

    /// The number of the component that explains `point` best.
    pub fn mode_of(&self, point: &Point) -> usize {
        let best = self
            .log_densities(point)
            .enumerate()
            .max_by(|a, b| a.1.total_cmp(&b.1));
        best.map_or(0, |(index, _)| index)
    }

    /// About how many steps of fuel a density costs.
    pub fn cost(&self) -> usize {
        let each = |it: &Component| 8 + it.mean.len().pow(2) / 16 + 4 * it.frequencies.len();
        self.components.iter().map(each).sum()
    }

    fn pick(&self, rng: &mut Random) -> &Component {
        &self.components[pick(
            self.components.iter().map(|component| component.weight),
            rng,
        )]
    }

    /// The real coordinates of a draw, and those of its labels that do not come from their priors.
    pub fn draw(&self, rng: &mut Random) -> (Vec<f64>, Vec<Option<f64>>) {
        let component = self.pick(rng);
        let spread =
            ChiSquared::new(component.freedom).map_or(component.freedom, |it| rng.sample(it));
        let mut reals = component.mean.clone();
        component.add_noise((component.freedom / spread).sqrt(), &mut reals, rng);
        let labels = component.frequencies.iter().map(|table| table.draw(rng));
        (reals, labels.collect())
    }

    /// Adds a step with the shape of some component. Which one does not depend on `reals`, so the
    /// step is as likely as its reverse.
    pub fn add_step(&self, scale: f64, reals: &mut [f64], rng: &mut Random) {
        self.pick(rng).add_noise(scale, reals, rng);
    }
}
