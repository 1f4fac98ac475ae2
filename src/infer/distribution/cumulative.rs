//! Cumulative probabilities. They are kept as logarithms of both tails, so that a distribution can
//! be truncated far from its centre.

use std::f64::consts::{PI, SQRT_2};

use statrs::function::beta::checked_beta_reg;
use statrs::function::erf::erfc;
use statrs::function::gamma::{checked_gamma_lr, checked_gamma_ur};

use super::density::{LN_SQRT_TAU, log_add};
use super::{Distribution, Support, components, numbers};
use crate::error::{Error, Result};
use crate::infer::posterior::numeric;
use crate::limits::{Meter, with_stack};

/// Beyond this shape the library's series take too long or stop too soon, and a cube root is normal.
const LARGE_SHAPE: f64 = 1e5;
/// Beyond this many standard deviations `erfc` underflows.
const FAR_TAIL: f64 = 35.0;

/// The logarithms of the probabilities at or below a point, and above it.
#[derive(Clone, Copy)]
pub(super) struct Tails {
    pub below: f64,
    pub above: f64,
}

impl Tails {
    const NONE_BELOW: Self = Self {
        below: f64::NEG_INFINITY,
        above: 0.0,
    };
    const ALL_BELOW: Self = Self::NONE_BELOW.mirrored();

    const fn mirrored(self) -> Self {
        Self {
            below: self.above,
            above: self.below,
        }
    }

    fn from_log_above(above: f64) -> Self {
        let below = log_subtract(0.0, above);
        Self { below, above }
    }

    /// For a distribution that is symmetric about 0, with `log_outer` beyond `z`.
    fn symmetric(z: f64, log_outer: f64) -> Self {
        let tails = Self::from_log_above(log_outer);
        if z < 0.0 { tails.mirrored() } else { tails }
    }
}

/// `ln(exp(a) - exp(b))`, or minus infinity if that is not positive.
fn log_subtract(a: f64, b: f64) -> f64 {
    if b < a {
        a + (-(b - a).exp_m1()).ln()
    } else {
        f64::NEG_INFINITY
    }
}

fn normal(z: f64) -> Tails {
    let far = z.abs();
    let log_outer = if far < FAR_TAIL {
        (0.5 * erfc(far / SQRT_2)).ln()
    } else {
        let inverse = far.powi(-2);
        -0.5 * far * far - far.ln() - LN_SQRT_TAU + (inverse * (3.0 * inverse - 1.0)).ln_1p()
    };
    Tails::symmetric(z, log_outer)
}

fn gamma(shape: f64, x: f64) -> Tails {
    if x <= 0.0 {
        return Tails::NONE_BELOW;
    }
    if shape > LARGE_SHAPE {
        // Wilson and Hilferty's approximation.
        let variance = 1.0 / (9.0 * shape);
        return normal(((x / shape).cbrt() - 1.0 + variance) / variance.sqrt());
    }
    if x < shape {
        Tails::from_log_above(checked_gamma_lr(shape, x).unwrap_or(0.0).ln()).mirrored()
    } else {
        Tails::from_log_above(checked_gamma_ur(shape, x).unwrap_or(0.0).ln())
    }
}

/// `rest` is `1 - x`, which the caller knows more precisely.
fn beta(a: f64, b: f64, x: f64, rest: f64) -> Tails {
    if x <= 0.0 {
        return Tails::NONE_BELOW;
    }
    if rest <= 0.0 {
        return Tails::ALL_BELOW;
    }
    if a.min(b) > LARGE_SHAPE / 10.0 {
        // Paulson's approximation.
        let ratio = (b * x / (a * rest)).cbrt();
        let of_a = 1.0 / (9.0 * a);
        let of_b = 1.0 / (9.0 * b);
        return normal(((1.0 - of_b) * ratio - 1.0 + of_a) / (of_b * ratio * ratio + of_a).sqrt());
    }
    if b > LARGE_SHAPE * LARGE_SHAPE.min(100.0 * a.max(1.0)) {
        return gamma(a, -(b + 0.5 * (a - 1.0)) * (-x).ln_1p());
    }
    if a > LARGE_SHAPE * LARGE_SHAPE.min(100.0 * b.max(1.0)) {
        return beta(b, a, rest, x).mirrored();
    }
    let log_regularised = |a, b, x| checked_beta_reg(a, b, x).unwrap_or(f64::NAN).ln();
    if x < (a + 1.0) / (a + b + 2.0) {
        Tails::from_log_above(log_regularised(a, b, x)).mirrored()
    } else {
        Tails::from_log_above(log_regularised(b, a, rest))
    }
}

fn student_t(df: f64, z: f64) -> Tails {
    let inner = 1.0 / (1.0 + df / (z * z));
    let outer = 1.0 / (1.0 + z * z / df);
    Tails::symmetric(z, beta(0.5 * df, 0.5, outer, inner).below - 2_f64.ln())
}

/// The tails of finitely many numbers, each with its weight.
fn listed(outcomes: impl Iterator<Item = (Option<f64>, f64)>, x: f64) -> Result<Tails> {
    let mut below = 0.0;
    let mut above = 0.0;
    for (outcome, weight) in outcomes {
        if outcome.ok_or_else(not_ordered)? <= x {
            below += weight;
        } else {
            above += weight;
        }
    }
    Ok(Tails {
        below: (below / (below + above)).ln(),
        above: (above / (below + above)).ln(),
    })
}

fn not_ordered() -> Error {
    Error::bad_argument("`cdf` needs a distribution of single numbers")
}

impl Distribution<'_> {
    /// The probability of a value at or below `x`.
    pub fn cdf(self, x: f64, meter: &mut Meter) -> Result<f64> {
        Ok(self.tails(x, meter)?.below.exp().min(1.0))
    }

    /// The tails of what lies strictly below `low`.
    pub(super) fn tails_before(self, low: f64, meter: &mut Meter) -> Result<Tails> {
        if self.support() == Support::Counts {
            self.tails(low.ceil() - 1.0, meter)
        } else {
            self.tails(low, meter)
        }
    }

    /// The log probability of a value from `low` to `high`, both included.
    pub(super) fn log_mass_between(self, low: f64, high: f64, meter: &mut Meter) -> Result<f64> {
        let start = self.tails_before(low, meter)?;
        let end = self.tails(high, meter)?;
        // The smaller tails are the precise ones.
        if start.below < start.above {
            Ok(log_subtract(end.below, start.below))
        } else {
            Ok(log_subtract(start.above, end.above))
        }
    }

    pub(super) fn tails(self, x: f64, meter: &mut Meter) -> Result<Tails> {
        meter.burn(32)?;
        let count = x.floor();
        Ok(match self {
            Self::Dirichlet(_) | Self::MultivariateNormal { .. } => return Err(not_ordered()),
            _ if x == f64::NEG_INFINITY => Tails::NONE_BELOW,
            _ if x == f64::INFINITY => Tails::ALL_BELOW,
            Self::Normal { mean, sd } => normal((x - mean) / sd),
            Self::LogNormal { mu, sigma } => normal((x.max(0.0).ln() - mu) / sigma),
            Self::StudentT {
                df,
                location,
                scale,
            } => student_t(df, (x - location) / scale),
            Self::Cauchy { location, scale } => {
                let outer = scale.atan2((x - location).abs()) / PI;
                Tails::symmetric(x - location, outer.ln())
            }
            Self::Laplace { location, scale } => {
                Tails::symmetric(x - location, -(x - location).abs() / scale - 2_f64.ln())
            }
            Self::HalfNormal { sd } => {
                Tails::from_log_above(normal(x.max(0.0) / sd).above + 2_f64.ln())
            }
            Self::HalfCauchy { scale } => {
                Tails::from_log_above((2.0 * scale.atan2(x.max(0.0)) / PI).ln())
            }
            Self::Uniform { low, high } => Tails {
                below: ((x - low) / (high - low)).clamp(0.0, 1.0).ln(),
                above: ((high - x) / (high - low)).clamp(0.0, 1.0).ln(),
            },
            Self::Beta { a, b } => beta(a, b, x, 1.0 - x),
            Self::Gamma { shape, scale } => gamma(shape, x / scale),
            Self::Exponential { rate } => Tails::from_log_above(-rate * x.max(0.0)),
            Self::Bernoulli { p } => listed([(Some(0.0), 1.0 - p), (Some(1.0), p)].into_iter(), x)?,
            Self::Binomial { .. } | Self::Poisson { .. } | Self::NegativeBinomial { .. }
                if count < 0.0 =>
            {
                Tails::NONE_BELOW
            }
            Self::Binomial { n, .. } if count >= n => Tails::ALL_BELOW,
            Self::Binomial { n, p } => beta(n - count, count + 1.0, 1.0 - p, p),
            Self::Poisson { rate } => gamma(count + 1.0, rate).mirrored(),
            Self::NegativeBinomial { mean, dispersion } => {
                let total = mean + dispersion;
                beta(dispersion, count + 1.0, dispersion / total, mean / total)
            }
            Self::Categorical { weights, .. } => {
                meter.burn(weights.len())?;
                let indices = (0..).map(|index| Some(f64::from(index)));
                listed(indices.zip(numbers(weights)), x)?
            }
            Self::Choice(items) => {
                meter.burn(items.len())?;
                listed(items.iter().map(|item| (numeric(item), 1.0)), x)?
            }
            Self::Posterior(posterior) => {
                posterior.require_converged()?;
                meter.burn(posterior.values.len())?;
                listed(
                    posterior
                        .values
                        .iter()
                        .map(numeric)
                        .zip(posterior.weights()),
                    x,
                )?
            }
            Self::Truncated(cut) => with_stack(|| {
                let whole = cut.whole()?;
                let next = if whole.support() == Support::Counts {
                    count + 1.0
                } else {
                    x
                };
                let below = whole.log_mass_between(cut.low, x.min(cut.high), meter)?;
                let above = whole.log_mass_between(next.max(cut.low), cut.high, meter)?;
                let total = log_add(below, above);
                Ok::<_, Error>(Tails {
                    below: below - total,
                    above: above - total,
                })
            })?,
            Self::Mixture { weights, parts } => {
                let mut total = Tails {
                    below: f64::NEG_INFINITY,
                    above: f64::NEG_INFINITY,
                };
                for (log_share, component) in components(weights, parts) {
                    let own = with_stack(|| component.tails(x, meter))?;
                    total.below = log_add(total.below, log_share + own.below);
                    total.above = log_add(total.above, log_share + own.above);
                }
                total
            }
        })
    }
}
