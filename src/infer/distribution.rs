//! Distributions, as views of the records that scripts hold.

mod cumulative;
mod density;
mod draw;
mod family;

pub(super) use density::{each_equal, log_add, normal_density, normal_density_with_log};
pub(super) use draw::{ABOVE_ZERO, BELOW_ONE, correlated, log_gamma_draw, positive, shares};
pub use family::{FAMILIES, Family, Refusal};

use super::Posterior;
use crate::error::{Error, Result};
use crate::limits::with_stack;
use crate::value::{Array, Record, Value};
use family::BY_TAG;

/// A view of a distribution whose parameters have been checked.
#[derive(Clone, Copy)]
pub enum Distribution<'a> {
    Normal {
        mean: f64,
        sd: f64,
    },
    LogNormal {
        mu: f64,
        sigma: f64,
    },
    StudentT {
        df: f64,
        location: f64,
        scale: f64,
    },
    Uniform {
        low: f64,
        high: f64,
    },
    Beta {
        a: f64,
        b: f64,
    },
    Gamma {
        shape: f64,
        scale: f64,
    },
    Exponential {
        rate: f64,
    },
    Dirichlet(&'a Array),
    Bernoulli {
        p: f64,
    },
    Binomial {
        n: f64,
        p: f64,
    },
    Poisson {
        rate: f64,
    },
    Categorical {
        weights: &'a Array,
        /// The running totals of the weights, unless those are few.
        totals: Option<&'a Array>,
    },
    Choice(&'a Array),
    Cauchy {
        location: f64,
        scale: f64,
    },
    HalfNormal {
        sd: f64,
    },
    HalfCauchy {
        scale: f64,
    },
    Laplace {
        location: f64,
        scale: f64,
    },
    NegativeBinomial {
        mean: f64,
        dispersion: f64,
    },
    MultivariateNormal {
        mean: &'a Array,
        factor: &'a Array,
    },
    Truncated(Truncation<'a>),
    Mixture {
        weights: &'a Array,
        parts: &'a Array,
    },
    Posterior(Posterior<'a>),
}

/// A distribution that is cut off at two bounds, which may be infinite.
#[derive(Clone, Copy)]
pub struct Truncation<'a> {
    /// The whole distribution, and the log of its mass between the bounds.
    kept: &'a Array,
    low: f64,
    high: f64,
}

impl<'a> Truncation<'a> {
    fn whole(self) -> Result<Distribution<'a>> {
        Distribution::of(self.kept.get(0).unwrap_or(const { &Value::Unit }))
    }

    fn log_mass(self) -> f64 {
        self.kept.get(1).and_then(Value::as_number).unwrap_or(0.0)
    }
}

/// What a distribution's values are.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Support {
    Floats {
        low: f64,
        high: f64,
    },
    /// Whole numbers from 0 up.
    Counts,
    Other,
}

impl Support {
    fn union(self, other: Self) -> Self {
        match (self, other) {
            (
                Self::Floats { low, high },
                Self::Floats {
                    low: from,
                    high: to,
                },
            ) => Self::Floats {
                low: low.min(from),
                high: high.max(to),
            },
            (Self::Counts, Self::Counts) => Self::Counts,
            _ => Self::Other,
        }
    }
}

impl<'a> Distribution<'a> {
    #[inline(always)]
    pub fn of(value: &'a Value) -> Result<Self> {
        let found = if let Value::Record(record) = value {
            Self::in_record(record)
        } else {
            None
        };
        found.ok_or_else(|| no_distribution(value))
    }

    /// The distribution of a choice that an execution rests at.
    pub(super) fn of_choice(record: &'a Record) -> Result<Self> {
        Self::in_record(record).ok_or_else(|| Error::runtime("the choice has no distribution"))
    }

    #[inline(always)]
    pub fn in_record(record: &'a Record) -> Option<Self> {
        let Some(family) = BY_TAG
            .get(usize::from(record.kind().tag))
            .filter(|it| record.is_a(it.kind()))
        else {
            return Posterior::in_record(record).map(Self::Posterior);
        };
        Self::in_fields(*family, record.fields())
    }

    /// The distribution that a record of `family` with these `fields` stands for.
    #[inline(always)]
    pub(in crate::infer) fn in_fields(family: Family, fields: &'a [Value]) -> Option<Self> {
        use Value::{Array, Float};
        Some(match (family, fields) {
            (Family::Normal, &[Float(mean), Float(sd)]) => Self::Normal { mean, sd },
            (Family::LogNormal, &[Float(mu), Float(sigma)]) => Self::LogNormal { mu, sigma },
            (Family::StudentT, &[Float(df), Float(location), Float(scale)]) => Self::StudentT {
                df,
                location,
                scale,
            },
            (Family::Uniform, &[Float(low), Float(high)]) => Self::Uniform { low, high },
            (Family::Beta, &[Float(a), Float(b)]) => Self::Beta { a, b },
            (Family::Gamma, &[Float(shape), Float(scale)]) => Self::Gamma { shape, scale },
            (Family::Exponential, &[Float(rate)]) => Self::Exponential { rate },
            (Family::Dirichlet, [Array(alphas)]) => Self::Dirichlet(alphas),
            (Family::Bernoulli, &[Float(p)]) => Self::Bernoulli { p },
            (Family::Binomial, &[Float(n), Float(p)]) => Self::Binomial { n, p },
            (Family::Poisson, &[Float(rate)]) => Self::Poisson { rate },
            (Family::Categorical, [Array(weights), rest @ ..]) => Self::Categorical {
                weights,
                totals: rest.first().and_then(Value::as_array),
            },
            (Family::Choice, [Array(items)]) => Self::Choice(items),
            (family, fields) => return Self::among_rarer(family, fields),
        })
    }

    /// The rest of [`Self::in_fields`], which is kept out of the callers' inner loops.
    fn among_rarer(family: Family, fields: &'a [Value]) -> Option<Self> {
        use Value::{Array, Float};
        Some(match (family, fields) {
            (Family::Cauchy, &[Float(location), Float(scale)]) => Self::Cauchy { location, scale },
            (Family::HalfNormal, &[Float(sd)]) => Self::HalfNormal { sd },
            (Family::HalfCauchy, &[Float(scale)]) => Self::HalfCauchy { scale },
            (Family::Laplace, &[Float(location), Float(scale)]) => {
                Self::Laplace { location, scale }
            }
            (Family::NegativeBinomial, &[Float(mean), Float(dispersion)]) => {
                Self::NegativeBinomial { mean, dispersion }
            }
            (Family::MultivariateNormal, [Array(mean), _, Array(factor)]) => {
                Self::MultivariateNormal { mean, factor }
            }
            (Family::Truncated, [Array(kept), low, high]) => Self::Truncated(Truncation {
                kept,
                low: low.as_number().unwrap_or(f64::NEG_INFINITY),
                high: high.as_number().unwrap_or(f64::INFINITY),
            }),
            (Family::Mixture, [Array(weights), Array(parts)]) => Self::Mixture { weights, parts },
            _ => return None,
        })
    }

    pub(super) fn support(self) -> Support {
        let floats = |low, high| Support::Floats { low, high };
        match self {
            Self::Normal { .. }
            | Self::StudentT { .. }
            | Self::Cauchy { .. }
            | Self::Laplace { .. } => floats(f64::NEG_INFINITY, f64::INFINITY),
            Self::LogNormal { .. }
            | Self::Gamma { .. }
            | Self::Exponential { .. }
            | Self::HalfNormal { .. }
            | Self::HalfCauchy { .. } => floats(0.0, f64::INFINITY),
            Self::Uniform { low, high } => floats(low, high),
            Self::Beta { .. } => floats(0.0, 1.0),
            Self::Binomial { .. }
            | Self::Poisson { .. }
            | Self::NegativeBinomial { .. }
            | Self::Categorical { .. } => Support::Counts,
            Self::Truncated(cut) => match with_stack(|| cut.whole().map(Self::support)) {
                Ok(Support::Floats { low, high }) => floats(low.max(cut.low), high.min(cut.high)),
                Ok(other) => other,
                Err(_) => Support::Other,
            },
            Self::Mixture { weights, parts } => components(weights, parts)
                .map(|(_, component)| with_stack(|| component.support()))
                .reduce(Support::union)
                .unwrap_or(Support::Other),
            Self::Dirichlet(_)
            | Self::MultivariateNormal { .. }
            | Self::Bernoulli { .. }
            | Self::Choice(_)
            | Self::Posterior(_) => Support::Other,
        }
    }

    /// How many draws there can be, if finitely many.
    pub fn outcomes(self) -> Option<usize> {
        match self {
            Self::Bernoulli { .. } => Some(2),
            Self::Binomial { n, .. } => Some(n as usize + 1),
            Self::Categorical { weights: items, .. } | Self::Choice(items) => Some(items.len()),
            Self::Posterior(posterior) => Some(posterior.values.len()),
            Self::Truncated(cut) if self.support() == Support::Counts => {
                let up_to_bound = cut.high.is_finite().then_some((cut.high + 1.0) as usize);
                let of_whole = with_stack(|| cut.whole().ok()?.outcomes());
                up_to_bound.into_iter().chain(of_whole).min()
            }
            _ => None,
        }
    }

    /// One of the [`Self::outcomes`].
    pub fn outcome(self, index: usize) -> Value {
        if let Self::Bernoulli { .. } = self {
            (index == 1).into()
        } else {
            index.into()
        }
    }

    /// The value that a draw stands for. A draw from a list of values is an index into it.
    #[inline(always)]
    pub fn value_of(self, draw: Value) -> Value {
        match (self, &draw) {
            (
                Self::Choice(values) | Self::Posterior(Posterior { values, .. }),
                Value::Int(index),
            ) => values.get(*index as usize).cloned().into(),
            _ => draw,
        }
    }
}

#[cold]
fn no_distribution(value: &Value) -> Error {
    Error::bad_argument(format!("{value:?} is not a distribution")).with_hint(match value {
        Value::Array(_) => "`choice(array)` draws an item, and `categorical(weights)` an index",
        _ => "make one with a function such as `normal(0, 1)` or `bernoulli(0.5)`",
    })
}

/// The components of a mixture that have weight, each with the logarithm of its share.
fn components<'a>(
    weights: &'a Array,
    parts: &'a Array,
) -> impl Iterator<Item = (f64, Distribution<'a>)> {
    let total: f64 = numbers(weights).sum();
    numbers(weights)
        .zip(parts.iter())
        .filter(|(weight, _)| *weight > 0.0)
        .filter_map(move |(weight, part)| {
            Some(((weight / total).ln(), Distribution::of(part).ok()?))
        })
}

/// The items of an array that holds only numbers.
pub(super) fn numbers(array: &Array) -> impl Iterator<Item = f64> + Clone {
    array.iter().filter_map(Value::as_number)
}
