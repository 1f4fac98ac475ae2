//! A normal approximation about the mode, for a model whose choices are a fixed set of floats.
//!
//! Where climbs from far apart all reach one mode, this spares the tempering, which takes many more
//! runs of the model. It only makes the first proposal, so its error costs speed and nothing else.
//!
//! Derivatives are central differences along conjugate directions that BFGS keeps up to date
//! (Coope, 1989). So the scales and correlations of the choices do not matter.

use std::sync::Arc;
use std::time::Instant;

use foldhash::HashSet;

use super::proposal::{Coordinates, ProposalDensity};
use super::tempering::has_passed;
use crate::error::Result;
use crate::infer::Simulator;
use crate::infer::cholesky::{Cholesky, dot, triangle};
use crate::infer::parallel::ParallelTask;
use crate::infer::trace::{Parameterisation, TargetDensity, Trace};

/// The most floats for which the second derivatives are worked out.
pub(super) const MAX_DIMENSIONS: usize = 100;
/// How many climbs are tried for a first mode, and how many more must lead there too.
const FIRST_CLIMBS: usize = 4;
const CHECKING_CLIMBS: usize = 7;
/// A climb ends when it expects to gain less than this in log density.
const TOLERANCE: f64 = 1e-3;
/// The spacing of the differences at each pass over the curvature, in standard deviations.
const SPACINGS: [f64; 3] = [0.05, 1.0, 1.0];

/// The log posterior density of points.
#[derive(Clone, Copy)]
struct Surface<'a> {
    target: &'a TargetDensity,
    layout: &'a Coordinates,
    deadline: Option<Instant>,
}

/// A point, with directions along each of which the density falls as a standard normal's does.
#[derive(Clone)]
struct CurvatureFrame {
    centre: Vec<f64>,
    directions: Vec<Vec<f64>>,
}

/// The approximation, and a trace at its centre.
pub(super) struct Laplace {
    pub proposal: ProposalDensity,
    pub centre: Arc<Trace>,
}

fn add_scaled(sum: &mut [f64], factor: f64, other: &[f64]) {
    for (sum, x) in sum.iter_mut().zip(other) {
        *sum += factor * x;
    }
}

impl Surface<'_> {
    async fn trace(
        self,
        simulator: &mut Simulator<'_>,
        point: Vec<f64>,
    ) -> Result<Option<Arc<Trace>>> {
        simulator.pay(point.len()).await?;
        let mut plan = self
            .layout
            .plan(point, Vec::new(), &mut simulator.scope.stream.rng);
        let trace = self.target.run(simulator, &mut plan).await?;
        Ok(trace.filter(|trace| plan.was_followed(trace)))
    }

    async fn height(self, simulator: &mut Simulator<'_>, point: Vec<f64>) -> Result<f64> {
        Ok(match self.trace(simulator, point).await? {
            Some(trace) => trace.log_prior + trace.log_likelihood + self.layout.point(&trace).1,
            None => f64::NEG_INFINITY,
        })
    }
}

impl CurvatureFrame {
    /// The point that lies this far along some of the directions.
    fn offset(&self, steps: impl IntoIterator<Item = (usize, f64)>) -> Vec<f64> {
        let mut point = self.centre.clone();
        for (direction, step) in steps {
            add_scaled(&mut point, step, &self.directions[direction]);
        }
        point
    }

    fn along(&self, factor: f64, steps: &[f64]) -> Vec<f64> {
        self.offset(steps.iter().map(|step| factor * step).enumerate())
    }

    /// The factor of the covariance that the directions stand for.
    fn covariance(&self) -> Option<Cholesky> {
        let size = self.centre.len();
        let mut lower = vec![0.0; triangle(size)];
        for direction in &self.directions {
            for i in 0..size {
                add_scaled(&mut lower[triangle(i)..][..=i], direction[i], direction);
            }
        }
        Cholesky::of(lower, size)
    }

    /// The BFGS update, after a `step` over which the slopes have fallen by `change`. It keeps
    /// `slopes` true of the new directions.
    fn learn(&mut self, step: &[f64], change: &[f64], slopes: &mut [f64]) {
        let curvature = dot(step, change);
        let length = dot(step, step).sqrt();
        if !(curvature > 1e-8 * length * length && curvature.is_finite()) {
            return;
        }
        let mut moved = vec![0.0; step.len()];
        for (step, direction) in step.iter().zip(&self.directions) {
            add_scaled(&mut moved, *step, direction);
        }
        let slope_along = dot(step, slopes);
        for (i, direction) in self.directions.iter_mut().enumerate() {
            let factor = step[i] / (length * curvature.sqrt()) - change[i] / curvature;
            add_scaled(direction, factor, &moved);
            slopes[i] += factor * slope_along;
        }
    }
}

/// A mode that was found before.
struct Peak {
    frame: CurvatureFrame,
    covariance: Cholesky,
    height: f64,
}

impl Peak {
    /// Whether a point at this `height` lies in the bulk about the mode.
    fn holds(&self, point: &[f64], height: f64) -> bool {
        let mut offset = point.to_vec();
        add_scaled(&mut offset, -1.0, &self.frame.centre);
        let bulk = 2.0 * (point.len() + 4) as f64;
        self.covariance.squared_length(&mut offset) < 2.0 * bulk && height > self.height - bulk
    }
}

#[derive(Clone, Copy, PartialEq)]
enum AscentEnding {
    Converged,
    ReachedPeak,
    Stalled,
}

struct Climb<'a> {
    surface: Surface<'a>,
    frame: CurvatureFrame,
    known: Option<&'a Peak>,
    height: f64,
    ending: AscentEnding,
}

impl<'a> Climb<'a> {
    /// One that starts at `trace`, with the directions of the `known` peak or else of the prior.
    fn from(surface: Surface<'a>, trace: &Trace, known: Option<&'a Peak>) -> Self {
        let centre = surface.layout.point(trace).0.reals;
        let axis = |i: usize| {
            let mut direction = vec![0.0; centre.len()];
            direction[i] = trace.choices[i].site.scale.min(centre[i].abs() + 1.0);
            direction
        };
        let directions = match known {
            Some(peak) => peak.frame.directions.clone(),
            None => (0..centre.len()).map(axis).collect(),
        };
        Self {
            surface,
            frame: CurvatureFrame { centre, directions },
            known,
            height: f64::NEG_INFINITY,
            ending: AscentEnding::Stalled,
        }
    }

    /// Scales each direction to the curvature along it. Gives the slopes, and the factors of scale.
    async fn differentiate(
        &mut self,
        simulator: &mut Simulator<'_>,
    ) -> Result<(Vec<f64>, Vec<f64>)> {
        // Far from the mode, rounding would drown a small difference.
        let spacing = (1e-6 * self.height.abs().sqrt()).max(0.01);
        let mut slopes = Vec::new();
        let mut factors = Vec::new();
        for i in 0..self.frame.centre.len() {
            let ahead = self
                .surface
                .height(simulator, self.frame.offset([(i, spacing)]))
                .await?;
            let behind = self
                .surface
                .height(simulator, self.frame.offset([(i, -spacing)]))
                .await?;
            let curvature = (2.0 * self.height - ahead - behind) / spacing.powi(2);
            let (slope, factor) = if curvature.is_finite() {
                (
                    (ahead - behind) / (2.0 * spacing),
                    curvature.abs().powf(-0.5).clamp(1e-6, 10.0),
                )
            } else {
                (0.0, 0.1)
            };
            for x in &mut self.frame.directions[i] {
                *x *= factor;
            }
            slopes.push(slope * factor);
            factors.push(factor);
        }
        Ok((slopes, factors))
    }

    /// Moves along `slopes` for as long as that gains. Gives how far, unless no step gains.
    async fn search_line(
        &mut self,
        simulator: &mut Simulator<'_>,
        slopes: &[f64],
    ) -> Result<Option<f64>> {
        let mut best = None;
        let mut length = 1.0;
        for _ in 0..24 {
            let height = self
                .surface
                .height(simulator, self.frame.along(length, slopes))
                .await?;
            if height > self.height {
                self.height = height;
                best = Some(length);
                if length < 1.0 {
                    break;
                }
                length *= 2.0;
            } else if best.is_some() {
                break;
            } else {
                length *= 0.3;
            }
        }
        if let Some(length) = best {
            self.frame.centre = self.frame.along(length, slopes);
        }
        Ok(best)
    }
}

impl ParallelTask for Climb<'_> {
    async fn run(&mut self, simulator: &mut Simulator<'_>) -> Result<()> {
        let size = self.frame.centre.len();
        self.height = self
            .surface
            .height(simulator, self.frame.centre.clone())
            .await?;
        // The slopes before the last step, and the multiple of them that it was.
        let mut last = None::<(Vec<f64>, f64)>;
        for _ in 0..100 + 8 * size {
            if self
                .known
                .is_some_and(|peak| peak.holds(&self.frame.centre, self.height))
            {
                self.ending = AscentEnding::ReachedPeak;
                break;
            }
            if !self.height.is_finite() || has_passed(self.surface.deadline) {
                break;
            }
            simulator.pay(size * size).await?;
            let (mut slopes, factors) = self.differentiate(simulator).await?;
            if let Some((before, length)) = &last {
                let step = Vec::from_iter((0..size).map(|i| length * before[i] / factors[i]));
                let change = Vec::from_iter((0..size).map(|i| before[i] * factors[i] - slopes[i]));
                self.frame.learn(&step, &change, &mut slopes);
            }
            let is_scaled = factors.iter().all(|factor| (0.2..5.0).contains(factor));
            if is_scaled && dot(&slopes, &slopes) < 2.0 * TOLERANCE {
                self.ending = AscentEnding::Converged;
                break;
            }
            last = self
                .search_line(simulator, &slopes)
                .await?
                .map(|length| (slopes, length));
            if last.is_none() && is_scaled {
                break;
            }
        }
        Ok(())
    }
}

/// The heights about a frame's centre along one direction, and between it and each one before it.
struct Stencil<'a> {
    surface: Surface<'a>,
    frame: &'a CurvatureFrame,
    spacing: f64,
    direction: usize,
    /// Ahead and behind.
    along: [f64; 2],
    /// Ahead and behind along this direction, and within each along the other.
    corners: Vec<[f64; 4]>,
}

impl ParallelTask for Stencil<'_> {
    async fn run(&mut self, simulator: &mut Simulator<'_>) -> Result<()> {
        let steps = [self.spacing, -self.spacing];
        for (side, step) in steps.into_iter().enumerate() {
            let point = self.frame.offset([(self.direction, step)]);
            self.along[side] = self.surface.height(simulator, point).await?;
        }
        for other in 0..self.direction {
            let mut corners = [0.0; 4];
            for (corner, height) in corners.iter_mut().enumerate() {
                let point = self.frame.offset([
                    (self.direction, steps[corner / 2]),
                    (other, steps[corner % 2]),
                ]);
                *height = self.surface.height(simulator, point).await?;
            }
            self.corners.push(corners);
        }
        Ok(())
    }
}

impl Surface<'_> {
    /// A Newton step from differences at this `spacing`, unless the density is not concave there.
    ///
    /// The slopes are averaged over the spacing, so at one standard deviation the step leads toward
    /// the mean of a skewed density and not its mode.
    async fn refine(
        self,
        simulator: &mut Simulator<'_>,
        frame: &CurvatureFrame,
        spacing: f64,
    ) -> Result<Option<CurvatureFrame>> {
        let size = frame.centre.len();
        let middle = self.height(simulator, frame.centre.clone()).await?;
        let mut stencils = Vec::from_iter((0..size).map(|direction| Stencil {
            surface: self,
            frame,
            spacing,
            direction,
            along: [0.0; 2],
            corners: Vec::new(),
        }));
        simulator.run_all(&self.target.model, &mut stencils).await?;
        simulator.pay(size.pow(3) / 8).await?;
        let plain = Vec::from_iter(
            stencils
                .iter()
                .map(|it| (it.along[0] - it.along[1]) / (2.0 * spacing)),
        );
        let mut slopes = plain.clone();
        let mut precision = Vec::new();
        for (i, stencil) in stencils.iter().enumerate() {
            for (j, [a, b, c, d]) in stencil.corners.iter().enumerate() {
                precision.push((b + c - a - d) / (4.0 * spacing * spacing));
                slopes[i] += (a + b - c - d) / (4.0 * spacing) - plain[i];
                slopes[j] += (a + c - b - d) / (4.0 * spacing) - plain[j];
            }
            precision
                .push((2.0 * middle - stencil.along[0] - stencil.along[1]) / (spacing * spacing));
        }
        let Some(precision) = Cholesky::of(precision, size) else {
            return Ok(None);
        };
        let mut next = frame.clone();
        for coordinate in 0..size {
            let mut row = Vec::from_iter(
                frame
                    .directions
                    .iter()
                    .map(|direction| direction[coordinate]),
            );
            precision.whiten(&mut row);
            for (direction, x) in next.directions.iter_mut().zip(row) {
                direction[coordinate] = x;
            }
        }
        precision.whiten(&mut slopes);
        next.centre = next.along(1.0, &slopes);
        Ok(Some(next))
    }

    async fn first_peak(
        self,
        simulator: &mut Simulator<'_>,
        starts: &[Arc<Trace>],
    ) -> Result<Option<Peak>> {
        for start in starts {
            let mut climbs = [Climb::from(self, start, None)];
            simulator.run_all(&self.target.model, &mut climbs).await?;
            let [
                Climb {
                    mut frame,
                    height,
                    ending: AscentEnding::Converged,
                    ..
                },
            ] = climbs
            else {
                continue;
            };
            for (pass, spacing) in SPACINGS.into_iter().enumerate() {
                match self.refine(simulator, &frame, spacing).await? {
                    Some(next) => frame = next,
                    None if pass == 0 => return Ok(None),
                    // A bound may lie within the spacing.
                    None => break,
                }
            }
            return Ok(frame.covariance().map(|covariance| Peak {
                frame,
                covariance,
                height,
            }));
        }
        Ok(None)
    }
}

impl Laplace {
    /// Gives nothing unless the climbs from `starts`, which have one structure, agree on a mode.
    pub async fn find(
        simulator: &mut Simulator<'_>,
        target: &TargetDensity,
        mirrored: &HashSet<u64>,
        starts: &[Arc<Trace>],
        deadline: Option<Instant>,
    ) -> Result<Option<Self>> {
        if starts.len() < FIRST_CLIMBS + CHECKING_CLIMBS {
            return Ok(None);
        }
        let layout = Coordinates::of(&starts[0], mirrored, Parameterisation::Centred);
        let surface = Surface {
            target,
            layout: &layout,
            deadline,
        };
        let mut starts = starts.to_vec();
        starts.sort_by(|a, b| b.log_likelihood.total_cmp(&a.log_likelihood));
        let (likeliest, others) = starts.split_at(FIRST_CLIMBS);
        let Some(peak) = surface.first_peak(simulator, likeliest).await? else {
            return Ok(None);
        };
        let others = others.iter().take(CHECKING_CLIMBS);
        let mut climbs =
            Vec::from_iter(others.map(|start| Climb::from(surface, start, Some(&peak))));
        simulator.run_all(&target.model, &mut climbs).await?;
        climbs.retain(|climb| climb.ending != AscentEnding::ReachedPeak);
        // A climb may lose its way, but not to a place that could hold any mass.
        let negligible = peak.height - 30.0 - 3.0 * peak.frame.centre.len() as f64;
        if 3 * climbs.len() > CHECKING_CLIMBS
            || climbs.iter().any(|climb| climb.height > negligible)
        {
            return Ok(None);
        }
        let Some(centre) = surface.trace(simulator, peak.frame.centre.clone()).await? else {
            return Ok(None);
        };
        let proposal = ProposalDensity::about(layout, peak.frame.centre, peak.covariance);
        Ok(Some(Self { proposal, centre }))
    }
}
