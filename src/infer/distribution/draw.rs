//! Drawing from distributions.

use rand::{Rng, RngExt};
use rand_distr::{Beta, Binomial, Cauchy, Exp1, Gamma, Open01, Poisson, StandardNormal, StudentT};

use super::density::log_add;
use super::family::LARGEST;
use super::{Distribution, Support, Truncation, numbers};
use crate::error::{Error, Result};
use crate::infer::cholesky::Cholesky;
use crate::infer::weights::index_at;
use crate::limits::{Meter, with_stack};
use crate::value::{Array, VALUE_BYTES, Value};

/// Rounding must not put a draw on the edge of the support, where a density may be infinite.
pub(in crate::infer) const ABOVE_ZERO: f64 = f64::MIN_POSITIVE;
pub(in crate::infer) const BELOW_ONE: f64 = 1.0_f64.next_down();
/// A truncated distribution with at least this share of the whole is drawn from by rejection.
const AMPLE_MASS: f64 = 0.02;

/// The nearest float that is above 0 and finite.
pub(in crate::infer) fn positive(x: f64) -> f64 {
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

    /// A draw from `bernoulli(p)`.
    #[inline(always)]
    pub fn flip(p: f64, rng: &mut impl Rng) -> bool {
        rng.random::<f64>() < p
    }

    /// A draw, which [`Self::value_of`] turns into a value.
    #[inline(always)]
    pub fn draw(self, rng: &mut impl Rng, meter: &mut Meter) -> Result<Value> {
        match self {
            _ if let Some(x) = self.draw_float(rng) => Ok(x.into()),
            Self::Bernoulli { p } => Ok(Self::flip(p, rng).into()),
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
            Self::Poisson { rate } => poisson(rate, rng)?,
            Self::NegativeBinomial { mean, dispersion } => {
                let log_rate = log_gamma_draw(dispersion, rng)? + mean.ln() - dispersion.ln();
                poisson(log_rate.exp().min(LARGEST), rng)?
            }
            Self::Cauchy { location, scale } => {
                let x: f64 = rng.sample(Cauchy::new(location, scale).map_err(refused)?);
                x.clamp(f64::MIN, f64::MAX).into()
            }
            Self::HalfCauchy { scale } => {
                let x: f64 = rng.sample(Cauchy::new(0.0, scale).map_err(refused)?);
                positive(x.abs()).into()
            }
            Self::HalfNormal { sd } => {
                positive(sd * rng.sample::<f64, _>(StandardNormal).abs()).into()
            }
            Self::Laplace { location, scale } => {
                let z = rng.sample::<f64, _>(Exp1) - rng.sample::<f64, _>(Exp1);
                (location + scale * z).clamp(f64::MIN, f64::MAX).into()
            }
            Self::MultivariateNormal { mean, factor } => {
                let noise = Vec::from_iter((0..mean.len()).map(|_| rng.sample(StandardNormal)));
                correlated(numbers(mean).collect(), factor, &noise, meter)?
            }
            Self::Truncated(cut) => with_stack(|| cut.draw(rng, meter))?,
            Self::Mixture { weights, parts } => {
                let part = parts.get(categorical(weights, rng, meter)?);
                let component = Self::of(part.unwrap_or(const { &Value::Unit }))?;
                component.value_of(with_stack(|| component.draw_slowly(rng, meter))?)
            }
            Self::Categorical {
                totals: Some(totals),
                ..
            } => index_at(totals, rng.random()).into(),
            Self::Categorical { weights, .. } => categorical(weights, rng, meter)?.into(),
            Self::Posterior(posterior) => {
                posterior.require_converged()?;
                posterior.index_at(rng.random()).into()
            }
            Self::Normal { .. }
            | Self::Uniform { .. }
            | Self::Bernoulli { .. }
            | Self::Choice(_) => self.draw(rng, meter)?,
        })
    }
}

impl Truncation<'_> {
    fn draw(self, rng: &mut impl Rng, meter: &mut Meter) -> Result<Value> {
        let whole = self.whole()?;
        if self.log_mass() < AMPLE_MASS.ln() {
            return self.invert(whole, rng.sample(Open01), meter);
        }
        loop {
            let draw = whole.draw_slowly(rng, meter)?;
            if draw
                .as_number()
                .is_some_and(|x| (self.low..=self.high).contains(&x))
            {
                return Ok(draw);
            }
        }
    }

    /// The quantile at `share`, found by bisection over all floats in their order.
    fn invert(self, whole: Distribution, share: f64, meter: &mut Meter) -> Result<Value> {
        let start = whole.tails_before(self.low, meter)?;
        let end = whole.tails(self.high, meter)?;
        let below = log_add(start.below, share.ln() + self.log_mass());
        let above = log_add(end.above, (-share).ln_1p() + self.log_mass());
        // Integers that rise with the floats. The mapping is its own inverse.
        let ordered = |bits: i64| if bits < 0 { bits ^ i64::MAX } else { bits };
        let rank = |x: f64| ordered(x.clamp(f64::MIN, f64::MAX).to_bits().cast_signed());
        let float = |rank: i64| f64::from_bits(ordered(rank).cast_unsigned());
        let mut low = rank(self.low);
        let mut high = rank(self.high);
        while low < high {
            let middle = low.saturating_add_unsigned(high.abs_diff(low) / 2);
            let tails = whole.tails(float(middle), meter)?;
            let is_reached = if below < above {
                tails.below >= below
            } else {
                tails.above <= above
            };
            if is_reached {
                high = middle;
            } else {
                low = middle + 1;
            }
        }
        if whole.support() == Support::Counts {
            Ok((float(low) as i64).into())
        } else {
            Ok(float(low).into())
        }
    }
}

fn poisson(rate: f64, rng: &mut impl Rng) -> Result<Value> {
    if rate == 0.0 {
        return Ok(Value::Int(0));
    }
    let count: f64 = rng.sample(Poisson::new(rate).map_err(refused)?);
    Ok(Value::Int(count as i64))
}

fn categorical(weights: &Array, rng: &mut impl Rng, meter: &mut Meter) -> Result<usize> {
    meter.burn(weights.len())?;
    Ok(crate::infer::resample::pick(numbers(weights), rng))
}

/// The logarithm of a standard gamma draw, which is right even where the draw would round to 0.
pub(in crate::infer) fn log_gamma_draw(shape: f64, rng: &mut impl Rng) -> Result<f64> {
    let boosted: f64 = rng.sample(Gamma::new(shape + 1.0, 1.0).map_err(refused)?);
    Ok(boosted.ln() + rng.sample::<f64, _>(Open01).ln() / shape)
}

/// Shares that add up to 1, in proportion to the exponentials of `logs`.
pub(in crate::infer) fn shares(logs: &[f64]) -> Value {
    let largest = logs.iter().copied().fold(f64::NEG_INFINITY, f64::max);
    let total: f64 = logs.iter().map(|log| (log - largest).exp()).sum();
    logs.iter()
        .map(|log| positive((log - largest).exp() / total))
        .collect()
}

fn dirichlet(alphas: &Array, rng: &mut impl Rng, meter: &mut Meter) -> Result<Value> {
    meter.reserve_each(alphas.len(), 8 * VALUE_BYTES)?;
    let logs = numbers(alphas).map(|alpha| log_gamma_draw(alpha, rng));
    Ok(shares(&logs.collect::<Result<Vec<_>>>()?))
}

/// The Cholesky factor that a multivariate normal's record keeps.
pub(super) fn stored_factor(factor: &Array, size: usize, meter: &mut Meter) -> Result<Cholesky> {
    meter.reserve_each(factor.len(), VALUE_BYTES)?;
    Cholesky::restored(numbers(factor).collect(), size)
        .ok_or_else(|| refused("its covariance does not fit its mean"))
}

/// The draw of a multivariate normal that independent standard normal `noise` stands for.
pub(in crate::infer) fn correlated(
    mut mean: Vec<f64>,
    factor: &Array,
    noise: &[f64],
    meter: &mut Meter,
) -> Result<Value> {
    stored_factor(factor, mean.len(), meter)?.add_product(noise, &mut mean);
    Ok(Value::from_iter(mean))
}
