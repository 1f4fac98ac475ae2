//! A choice as the samplers see it: one number that is free of bounds, with its prior.
//!
//! A positive value has its logarithm as its coordinate, a bounded one its logit, and an array
//! several independent coordinates. A discrete choice is its outcome's number.

use rand::{Rng, RngExt};
use rand_distr::StandardNormal;
use statrs::function::gamma::ln_gamma;

use super::Distribution;
use super::distribution::{
    ABOVE_ZERO, BELOW_ONE, Support, correlated, log_gamma_draw, normal_density, numbers, positive,
    shares,
};
use crate::error::Result;
use crate::limits::Meter;
use crate::value::Value;

/// The prior of one coordinate.
#[derive(Clone, Copy)]
pub(super) enum Prior<'a> {
    Normal {
        mean: f64,
        sd: f64,
    },
    /// The logarithm of a gamma draw. It is drawn as such, since the value itself may round to 0.
    LogGamma {
        shape: f64,
        log_scale: f64,
    },
    /// The logit of a beta draw.
    LogitBeta {
        a: f64,
        b: f64,
    },
    /// Any other distribution of floats, with the bounds that the coordinate removes.
    Transformed(Distribution<'a>, Interval),
    Discrete(Distribution<'a>),
}

/// The bounds of a float, which may be infinite.
#[derive(Clone, Copy)]
pub(super) struct Interval {
    low: f64,
    high: f64,
}

fn log_logistic(x: f64) -> f64 {
    x.min(0.0) - (-x.abs()).exp().ln_1p()
}

fn logistic(x: f64) -> f64 {
    1.0 / (1.0 + (-x).exp())
}

impl Interval {
    fn value_at(self, coordinate: f64) -> f64 {
        let Self { low, high } = self;
        match (low.is_finite(), high.is_finite()) {
            (true, true) => (low + (high - low) * logistic(coordinate)).min(high),
            (true, false) => low + positive(coordinate.exp()),
            (false, true) => high - positive(coordinate.exp()),
            (false, false) => coordinate,
        }
    }

    fn coordinate_of(self, value: f64) -> f64 {
        let from_low = || positive(value - self.low).ln();
        let from_high = || positive(self.high - value).ln();
        match (self.low.is_finite(), self.high.is_finite()) {
            (true, true) => from_low() - from_high(),
            (true, false) => from_low(),
            (false, true) => from_high(),
            (false, false) => value,
        }
    }

    fn log_jacobian(self, coordinate: f64) -> f64 {
        match (self.low.is_finite(), self.high.is_finite()) {
            (true, true) => {
                (self.high - self.low).ln() + log_logistic(coordinate) + log_logistic(-coordinate)
            }
            (false, false) => 0.0,
            _ => coordinate,
        }
    }
}

impl<'a> Distribution<'a> {
    /// How many coordinates a draw has.
    pub(super) fn dimensions(self) -> usize {
        match self {
            Self::Dirichlet(each) | Self::MultivariateNormal { mean: each, .. } => each.len(),
            _ => 1,
        }
    }

    /// The prior of one of a draw's coordinates.
    pub(super) fn prior(self, index: usize) -> Prior<'a> {
        match self {
            Self::Normal { mean, sd }
            | Self::LogNormal {
                mu: mean,
                sigma: sd,
            } => Prior::Normal { mean, sd },
            Self::MultivariateNormal { .. } => Prior::Normal { mean: 0.0, sd: 1.0 },
            Self::Gamma { shape, scale } => Prior::LogGamma {
                shape,
                log_scale: scale.ln(),
            },
            Self::Exponential { rate } => Prior::LogGamma {
                shape: 1.0,
                log_scale: -rate.ln(),
            },
            Self::Dirichlet(alphas) => Prior::LogGamma {
                shape: alphas.get(index).and_then(Value::as_number).unwrap_or(1.0),
                log_scale: 0.0,
            },
            Self::Beta { a, b } => Prior::LogitBeta { a, b },
            Self::Uniform { .. } => Prior::LogitBeta { a: 1.0, b: 1.0 },
            _ => match self.support() {
                Support::Floats { low, high } => Prior::Transformed(self, Interval { low, high }),
                _ => Prior::Discrete(self),
            },
        }
    }

    /// The draw that has these coordinates.
    pub(super) fn draw_at(self, coordinates: &[f64], meter: &mut Meter) -> Result<Value> {
        let first = coordinates[0];
        Ok(match self {
            Self::Normal { .. } => first.into(),
            Self::LogNormal { .. } | Self::Gamma { .. } | Self::Exponential { .. } => {
                positive(first.exp()).into()
            }
            Self::Beta { .. } => logistic(first).clamp(ABOVE_ZERO, BELOW_ONE).into(),
            Self::Dirichlet(_) => shares(coordinates),
            Self::MultivariateNormal { mean, factor } => {
                correlated(numbers(mean).collect(), factor, coordinates, meter)?
            }
            _ => match self.support() {
                Support::Floats { low, high } => Interval { low, high }.value_at(first).into(),
                _ => self.outcome(first as usize),
            },
        })
    }
}

impl Prior<'_> {
    pub fn draw(self, rng: &mut impl Rng, meter: &mut Meter) -> Result<f64> {
        let number = |draw: Value| super::posterior::numeric(&draw).unwrap_or(0.0);
        Ok(match self {
            Self::Normal { mean, sd } => mean + sd * rng.sample::<f64, _>(StandardNormal),
            Self::LogGamma { shape, log_scale } => log_gamma_draw(shape, rng)? + log_scale,
            Self::LogitBeta { a, b } => log_gamma_draw(a, rng)? - log_gamma_draw(b, rng)?,
            Self::Transformed(distribution, interval) => {
                interval.coordinate_of(number(distribution.draw(rng, meter)?))
            }
            Self::Discrete(distribution) => number(distribution.draw(rng, meter)?),
        })
    }

    pub fn log_density(self, coordinate: f64, meter: &mut Meter) -> Result<f64> {
        if !coordinate.is_finite() {
            return Ok(f64::NEG_INFINITY);
        }
        Ok(match self {
            Self::Normal { mean, sd } => normal_density(coordinate, mean, sd),
            Self::LogGamma { shape, log_scale } => {
                let standard = coordinate - log_scale;
                shape * standard - standard.exp() - ln_gamma(shape)
            }
            Self::LogitBeta { a: 1.0, b: 1.0 } => {
                log_logistic(coordinate) + log_logistic(-coordinate)
            }
            Self::LogitBeta { a, b } => {
                let log_beta = ln_gamma(a) + ln_gamma(b) - ln_gamma(a + b);
                a * log_logistic(coordinate) + b * log_logistic(-coordinate) - log_beta
            }
            Self::Transformed(distribution, interval) => {
                let value = interval.value_at(coordinate);
                let log_density = distribution.score_draw(&value.into(), meter)?;
                // A value that has rounded to a bound may have an infinite density there.
                if log_density == f64::INFINITY || value == f64::MAX {
                    return Ok(f64::NEG_INFINITY);
                }
                log_density + interval.log_jacobian(coordinate)
            }
            Self::Discrete(_) if coordinate < 0.0 => f64::NEG_INFINITY,
            Self::Discrete(distribution) => distribution.score_draw(&coordinate.into(), meter)?,
        })
    }

    /// The location and the scale that earlier choices may have given the coordinate.
    pub fn location_and_scale(self) -> (f64, f64) {
        use Distribution::{Cauchy, HalfCauchy, HalfNormal, Laplace, StudentT};
        match self {
            Self::Normal { mean, sd } => (mean, sd),
            Self::LogGamma { log_scale, .. } => (log_scale, 1.0),
            Self::Transformed(
                StudentT {
                    location, scale, ..
                }
                | Cauchy { location, scale }
                | Laplace { location, scale },
                _,
            ) => (location, scale),
            Self::Transformed(HalfNormal { sd: scale } | HalfCauchy { scale }, _) => {
                (scale.ln(), 1.0)
            }
            _ => (0.0, 1.0),
        }
    }
}
