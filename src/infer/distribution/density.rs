//! Log densities. A value outside the support scores minus infinity, and one of the wrong type is an
//! error, since it is a mistake in the model.

use std::cell::Cell;
use std::f64::consts::{LN_2, PI};

use statrs::distribution::{Continuous, StudentsT};
use statrs::function::factorial::{ln_binomial, ln_factorial};

use super::draw::{ABOVE_ZERO, BELOW_ONE, stored_factor};
use super::{Distribution, components, numbers};
use crate::error::{Error, Result};
use crate::infer::weights::grand_total;
use crate::limits::{Meter, with_stack};
use crate::value::{Array, Value};

const IMPOSSIBLE: f64 = f64::NEG_INFINITY;
pub(super) const LN_SQRT_TAU: f64 = 0.918_938_533_204_672_8;
/// How far from 1 the parts of a Dirichlet value may add up.
const SIMPLEX_TOLERANCE: f64 = 1e-6;

/// The latest results of a costly function. Some of a density's terms seldom change between calls.
struct Memo([Cell<(f64, f64)>; 16]);

impl Memo {
    const fn new() -> Self {
        Self([const { Cell::new((f64::NAN, 0.0)) }; 16])
    }

    fn get(&self, x: f64, function: fn(f64) -> f64) -> f64 {
        let hash = x.to_bits().wrapping_mul(0x9e37_79b9_7f4a_7c15);
        let entry = &self.0[(hash >> 60) as usize];
        if entry.get().0 != x {
            entry.set((x, function(x)));
        }
        entry.get().1
    }
}

thread_local! {
    static LN_GAMMAS: Memo = const { Memo::new() };
    static STUDENT_T_PEAKS: Memo = const { Memo::new() };
}

fn ln_gamma(x: f64) -> f64 {
    LN_GAMMAS.with(|memo| memo.get(x, statrs::function::gamma::ln_gamma))
}

/// `ln(1 + x)` for `x` from -1 up, by correcting the rounding of the sum. The system's is slower.
fn ln_1p(x: f64) -> f64 {
    let sum = 1.0 + x;
    if !sum.is_normal() {
        return sum.ln();
    }
    sum.ln() + (x - (sum - 1.0)) / sum
}

fn is_count(x: f64) -> bool {
    x >= 0.0 && x.fract() == 0.0
}

/// `times * log`, where no times at all outweighs an infinite logarithm.
fn scaled(times: f64, log: f64) -> f64 {
    if times == 0.0 { 0.0 } else { times * log }
}

#[inline]
pub(in crate::infer) fn normal_density(x: f64, mean: f64, sd: f64) -> f64 {
    normal_density_with_log(x - mean, sd, sd.ln())
}

/// That at an `offset` from the mean, given the logarithm of `sd`.
#[inline(always)]
pub(in crate::infer) fn normal_density_with_log(offset: f64, sd: f64, log_sd: f64) -> f64 {
    let z = offset / sd;
    -0.5 * z * z - log_sd - LN_SQRT_TAU
}

fn student_t(z: f64, df: f64) -> f64 {
    let peak_of = |df| StudentsT::new(0.0, 1.0, df).map_or(f64::NAN, |t| t.ln_pdf(0.0));
    let peak = STUDENT_T_PEAKS.with(|memo| memo.get(df, peak_of));
    let ratio = z * z / df;
    // The tails are so heavy that draws reach where the square overflows.
    let log_spread = if ratio.is_finite() {
        ln_1p(ratio)
    } else {
        2.0 * z.abs().ln() - df.ln()
    };
    peak - 0.5 * (df + 1.0) * log_spread
}

fn cauchy(offset: f64, scale: f64) -> f64 {
    scale.ln() - PI.ln() - 2.0 * offset.hypot(scale).ln()
}

fn negative_binomial(count: f64, mean: f64, dispersion: f64) -> f64 {
    let log_rising = if dispersion < 1e6 {
        ln_gamma(count + dispersion) - ln_gamma(dispersion)
    } else {
        // The difference of two Stirling series, since subtracting the two loses every digit.
        let total = count + dispersion;
        (dispersion - 0.5) * (count / dispersion).ln_1p() + count * (total.ln() - 1.0)
            - count / (12.0 * total * dispersion)
    };
    let log_total = (mean + dispersion).ln();
    let log_failure = if mean < dispersion {
        -(mean / dispersion).ln_1p()
    } else {
        dispersion.ln() - log_total
    };
    log_rising - ln_gamma(count + 1.0)
        + dispersion * log_failure
        + scaled(count, mean.ln() - log_total)
}

/// `ln(exp(a) + exp(b))`
pub(in crate::infer) fn log_add(a: f64, b: f64) -> f64 {
    let larger = a.max(b);
    if larger.is_infinite() {
        return larger;
    }
    larger + (-(a - b).abs()).exp().ln_1p()
}

#[inline]
fn number(value: &Value) -> Result<f64> {
    value
        .as_number()
        .filter(|x| !x.is_nan())
        .ok_or_else(|| wrong_type("a number", value))
}

#[cold]
fn wrong_type(wanted: &str, value: &Value) -> Error {
    let hint = match value {
        Value::Unit => Some("skip what is missing: `if y != () { observe(dist, y); }`"),
        Value::Array(_) => Some("`observe_all(dist, values)` observes each item"),
        Value::Text(_) => Some("turn text into a number with `parse_float`"),
        _ => None,
    };
    Error::bad_argument(format!(
        "this distribution scores {wanted}, and the value is {value:?}"
    ))
    .maybe_hint(hint.map(Into::into))
}

impl Distribution<'_> {
    /// The log density of a value.
    #[inline(always)]
    pub fn score(self, value: &Value, meter: &mut Meter) -> Result<f64> {
        match self {
            Self::Normal { mean, sd } => Ok(normal_density(number(value)?, mean, sd)),
            Self::Choice(items) => {
                let mut found = 0.0;
                each_equal(items, value, meter, |_| found += 1.0)?;
                Ok((found / items.len() as f64).ln())
            }
            Self::Posterior(posterior) => posterior.probability(value, meter).map(f64::ln),
            _ => self.score_draw(value, meter),
        }
    }

    /// The log density of a draw that a chain keeps while the parameters change. All that rounds to
    /// an edge of the support is drawn as one number, so there it is a mass, up to a constant.
    pub fn score_kept_draw(self, draw: &Value, meter: &mut Meter) -> Result<f64> {
        let at_zero = |x: f64, shape: f64| if x == ABOVE_ZERO { shape.ln() } else { 0.0 };
        let steepness = match (self, draw) {
            (Self::Beta { b, .. }, &Value::Float(x)) if x == BELOW_ONE => b.ln(),
            (Self::Gamma { shape, .. } | Self::Beta { a: shape, .. }, &Value::Float(x)) => {
                at_zero(x, shape)
            }
            (Self::Dirichlet(alphas), Value::Array(shares)) => numbers(shares)
                .zip(numbers(alphas))
                .map(|(x, alpha)| at_zero(x, alpha))
                .sum(),
            _ => 0.0,
        };
        Ok(self.score_draw(draw, meter)? - steepness)
    }

    /// The log density of a draw.
    pub fn score_draw(self, draw: &Value, meter: &mut Meter) -> Result<f64> {
        meter.burn(8)?;
        let x = match (self, draw) {
            (Self::Dirichlet(alphas), _) => return dirichlet(alphas, draw, meter),
            (Self::MultivariateNormal { mean, factor }, _) => {
                return multivariate_normal(mean, factor, draw, meter);
            }
            (Self::Mixture { weights, parts }, _) => return mixture(weights, parts, draw, meter),
            (Self::Bernoulli { .. }, Value::Bool(holds)) => f64::from(*holds),
            (Self::Bernoulli { .. }, _) => {
                number(draw).map_err(|_| wrong_type("true or false", draw))?
            }
            _ => number(draw)?,
        };
        Ok(match self {
            _ if x.is_infinite() => IMPOSSIBLE,
            Self::Truncated(cut) if (cut.low..=cut.high).contains(&x) => {
                with_stack(|| cut.whole()?.score_draw(draw, meter))? - cut.log_mass()
            }
            Self::Categorical { weights, totals } if is_count(x) => {
                let total = match totals {
                    Some(totals) => grand_total(totals),
                    None => {
                        meter.burn(weights.len())?;
                        numbers(weights).sum()
                    }
                };
                let weight = weights
                    .get(x as usize)
                    .and_then(Value::as_number)
                    .unwrap_or(0.0);
                (weight / total).ln()
            }
            Self::Choice(items) if (x as usize) < items.len() => -(items.len() as f64).ln(),
            Self::Posterior(posterior) => posterior.weight(x as usize).ln(),
            _ => self.score_number(x),
        })
    }

    /// The log density of `x`, in a family whose parameters are single numbers.
    #[inline]
    pub fn score_number(self, x: f64) -> f64 {
        match self {
            _ if x.is_nan() => x,
            _ if x.is_infinite() => IMPOSSIBLE,
            Self::Normal { mean, sd } => normal_density(x, mean, sd),
            Self::LogNormal { mu, sigma } if x > 0.0 => normal_density(x.ln(), mu, sigma) - x.ln(),
            Self::StudentT {
                df,
                location,
                scale,
            } => student_t((x - location) / scale, df) - scale.ln(),
            Self::Cauchy { location, scale } => cauchy(x - location, scale),
            Self::HalfCauchy { scale } if x >= 0.0 => LN_2 + cauchy(x, scale),
            Self::HalfNormal { sd } if x >= 0.0 => LN_2 + normal_density(x, 0.0, sd),
            Self::Laplace { location, scale } => -(x - location).abs() / scale - scale.ln() - LN_2,
            Self::NegativeBinomial { mean, dispersion } if is_count(x) => {
                negative_binomial(x, mean, dispersion)
            }
            Self::Uniform { low, high } if (low..=high).contains(&x) => -(high - low).ln(),
            Self::Beta { a, b } if (0.0..=1.0).contains(&x) => {
                let ln_beta = ln_gamma(a) + ln_gamma(b) - ln_gamma(a + b);
                scaled(a - 1.0, x.ln()) + scaled(b - 1.0, ln_1p(-x)) - ln_beta
            }
            Self::Gamma { shape, scale } if x >= 0.0 => {
                scaled(shape - 1.0, x.ln()) - x / scale - ln_gamma(shape) - shape * scale.ln()
            }
            Self::Exponential { rate } if x >= 0.0 => rate.ln() - rate * x,
            Self::Bernoulli { p } if x == 1.0 => p.ln(),
            Self::Bernoulli { p } if x == 0.0 => ln_1p(-p),
            Self::Binomial { n, p } if is_count(x) && x <= n => {
                let ways = ln_binomial(n as u64, x as u64);
                ways + scaled(x, p.ln()) + scaled(n - x, ln_1p(-p))
            }
            Self::Poisson { rate } if is_count(x) => {
                scaled(x, rate.ln()) - rate - ln_factorial((x as u64).min(1 << 62))
            }
            _ => IMPOSSIBLE,
        }
    }
}

fn mixture(weights: &Array, parts: &Array, value: &Value, meter: &mut Meter) -> Result<f64> {
    let mut total = IMPOSSIBLE;
    for (log_share, component) in components(weights, parts) {
        meter.burn(8)?;
        total = log_add(
            total,
            log_share + with_stack(|| component.score(value, meter))?,
        );
    }
    Ok(total)
}

/// The items of `value`, which must be an array of `len` numbers.
fn vector(value: &Value, len: usize) -> Result<Vec<f64>> {
    let Some(items) = value.as_array().filter(|items| items.len() == len) else {
        return Err(Error::bad_argument(format!(
            "this distribution scores an array of {len} numbers, not {value:?}"
        )));
    };
    items.iter().map(number).collect()
}

fn multivariate_normal(
    mean: &Array,
    factor: &Array,
    value: &Value,
    meter: &mut Meter,
) -> Result<f64> {
    let factor = stored_factor(factor, mean.len(), meter)?;
    let mut offset = vector(value, mean.len())?;
    for (x, mean) in offset.iter_mut().zip(numbers(mean)) {
        *x -= mean;
    }
    let distance = factor.squared_length(&mut offset);
    if !distance.is_finite() {
        return Ok(IMPOSSIBLE);
    }
    Ok(-0.5 * distance - factor.log_determinant() - mean.len() as f64 * LN_SQRT_TAU)
}

fn dirichlet(alphas: &Array, value: &Value, meter: &mut Meter) -> Result<f64> {
    meter.burn(8 * alphas.len())?;
    let parts = vector(value, alphas.len())?;
    if parts.iter().any(|&part| part < 0.0)
        || (parts.iter().sum::<f64>() - 1.0).abs() > SIMPLEX_TOLERANCE
    {
        return Ok(IMPOSSIBLE);
    }
    let terms = numbers(alphas)
        .zip(parts)
        .map(|(alpha, part)| scaled(alpha - 1.0, part.ln()) - ln_gamma(alpha));
    Ok(ln_gamma(numbers(alphas).sum()) + terms.sum::<f64>())
}

/// Calls `found` with the index of each item that equals `value`.
pub(in crate::infer) fn each_equal(
    items: &Array,
    value: &Value,
    meter: &mut Meter,
    mut found: impl FnMut(usize),
) -> Result<()> {
    let bytes = meter.admit(value)?.bytes();
    for (index, item) in items.iter().enumerate() {
        meter.burn(1 + bytes / 32)?;
        if equal(value, item) {
            found(index);
        }
    }
    Ok(())
}

/// As a script's `==`: an integer equals the float of the same value.
fn equal(admitted: &Value, other: &Value) -> bool {
    match (admitted, other) {
        (Value::Int(a), Value::Int(b)) => a == b,
        (Value::Array(a), Value::Array(b)) => {
            a.len() == b.len() && with_stack(|| a.iter().zip(b.iter()).all(|(a, b)| equal(a, b)))
        }
        (Value::Map(a), Value::Map(b)) => {
            let same = |((a_key, a), (b_key, b))| a_key == b_key && equal(a, b);
            a.len() == b.len() && with_stack(|| a.iter().zip(b.iter()).all(same))
        }
        _ if let (Some(a), Some(b)) = (admitted.as_number(), other.as_number()) => a == b,
        _ => admitted == other,
    }
}
