//! Drawing from distributions.

use rand::{Rng, RngExt};
use rand_distr::{Beta, Binomial, Exp1, Gamma, Open01, Poisson, StandardNormal, StudentT};

use super::Distribution;
use super::distribution::numbers;
use crate::error::{Error, Result};
use crate::limits::Meter;
use crate::value::{Array, VALUE_BYTES, Value};

/// Rounding must not put a draw on the edge of the support, where a density may be infinite.
pub(super) const ABOVE_ZERO: f64 = f64::MIN_POSITIVE;
pub(super) const BELOW_ONE: f64 = 1.0_f64.next_down();

fn positive(x: f64) -> f64 {
    x.clamp(ABOVE_ZERO, f64::MAX)
}

fn refused(error: impl std::fmt::Display) -> Error {
    Error::bad_argument(format!("the distribution cannot be sampled: {error}"))
}

impl Distribution<'_> {
    /// A draw, if this is one of the distributions of floats that are quick to draw from.
    #[inline(always)]
    pub fn draw_float(self, rng: &mut impl Rng) -> Option<f64> {
        match self {
            Self::Normal { mean, sd } => Some(mean + sd * rng.sample::<f64, _>(StandardNormal)),
            Self::Uniform { low, high } => Some(low + (high - low) * rng.random::<f64>()),
            _ => None,
        }
    }

    /// A draw, which [`Self::value_of`] turns into a value.
    #[inline(always)]
    pub fn draw(self, rng: &mut impl Rng, meter: &mut Meter) -> Result<Value> {
        match self {
            _ if let Some(x) = self.draw_float(rng) => Ok(x.into()),
            Self::Bernoulli { p } => Ok((rng.random::<f64>() < p).into()),
            Self::Choice(items) => {
                Ok((rng.random_range(0..items.len().max(1) as u64) as i64).into())
            }
            _ => self.draw_slowly(rng, meter),
        }
    }

    fn draw_slowly(self, rng: &mut impl Rng, meter: &mut Meter) -> Result<Value> {
        meter.burn(8)?;
        Ok(match self {
            Self::LogNormal { mu, sigma } => {
                positive((mu + sigma * rng.sample::<f64, _>(StandardNormal)).exp()).into()
            }
            Self::StudentT {
                df,
                location,
                scale,
            } => {
                let t: f64 = rng.sample(StudentT::new(df).map_err(refused)?);
                (location + scale * t).clamp(f64::MIN, f64::MAX).into()
            }
            Self::Beta { a, b } => positive(rng.sample(Beta::new(a, b).map_err(refused)?))
                .min(BELOW_ONE)
                .into(),
            Self::Gamma { shape, scale } => {
                positive(rng.sample(Gamma::new(shape, scale).map_err(refused)?)).into()
            }
            Self::Exponential { rate } => positive(rng.sample::<f64, _>(Exp1) / rate).into(),
            Self::Dirichlet(alphas) => dirichlet(alphas, rng, meter)?,
            Self::Binomial { n, p } => {
                (rng.sample(Binomial::new(n as u64, p).map_err(refused)?) as i64).into()
            }
            Self::Poisson { rate: 0.0 } => Value::Int(0),
            Self::Poisson { rate } => {
                (rng.sample::<f64, _>(Poisson::new(rate).map_err(refused)?) as i64).into()
            }
            Self::Categorical(weights) => {
                meter.burn(weights.len())?;
                let (mut left, mut chosen) =
                    (rng.random::<f64>() * numbers(weights).sum::<f64>(), 0);
                for (index, weight) in numbers(weights)
                    .enumerate()
                    .filter(|(_, weight)| *weight > 0.0)
                {
                    (chosen, left) = (index, left - weight);
                    if left < 0.0 {
                        break;
                    }
                }
                chosen.into()
            }
            Self::Posterior(posterior) => posterior.index_at(rng.random()).into(),
            Self::Normal { .. }
            | Self::Uniform { .. }
            | Self::Bernoulli { .. }
            | Self::Choice(_) => self.draw(rng, meter)?,
        })
    }
}

/// Normalised gamma draws. They are made in log space, since with small alphas all would round to zero.
fn dirichlet(alphas: &Array, rng: &mut impl Rng, meter: &mut Meter) -> Result<Value> {
    meter.reserve_each(alphas.len(), 8 * VALUE_BYTES)?;
    let log_gamma = |alpha: f64| {
        let boosted: f64 = rng.sample(Gamma::new(alpha + 1.0, 1.0).map_err(refused)?);
        Ok(boosted.ln() + rng.sample::<f64, _>(Open01).ln() / alpha)
    };
    let logs = numbers(alphas).map(log_gamma).collect::<Result<Vec<_>>>()?;
    let largest = logs.iter().copied().fold(f64::NEG_INFINITY, f64::max);
    let total: f64 = logs.iter().map(|log| (log - largest).exp()).sum();
    Ok(logs
        .iter()
        .map(|log| positive((log - largest).exp() / total))
        .collect())
}
