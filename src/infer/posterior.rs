//! A posterior: weighted values, with the diagnostics of the method that found them.

mod build;
mod columns;
mod diagnostics;
mod mixing;
mod summary;
mod svg;
mod table;

pub use build::ConvergenceCheck;
pub(super) use build::{PosteriorRow, Provenance, STRICT_FROM, Sample, build};
pub(super) use diagnostics::{COLLAPSED_ESS, GROSS_R_HAT};
pub(super) use mixing::rows_of_chain;
pub use summary::summary;

use super::distribution::{each_equal, numbers};
use super::genealogy::Genealogy;
use super::weights::index_at;
use crate::error::{Code, Error, Result};
use crate::limits::Meter;
use crate::value::{Array, Kind, Record, Text, Value};

pub static POSTERIOR: Kind = Kind {
    text: Some(|fields| {
        Posterior::in_fields(fields)
            .map(summary::text)
            .unwrap_or_default()
    }),
    data: Some(|fields| Posterior::in_fields(fields).map(summary::summary).into()),
    revise: Some(build::revise),
    ..Kind::plain("Posterior", "posterior", 0)
};

/// How a posterior's values were drawn, which says how they are judged.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Design {
    Exact,
    Weighted,
    /// This many Markov chains, one after another.
    Chains(usize),
}

impl Design {
    fn chains(self) -> Option<usize> {
        match self {
            Self::Chains(count) => Some(count),
            _ => None,
        }
    }
}

/// A view of a posterior's record.
#[derive(Clone, Copy)]
pub struct Posterior<'a> {
    pub values: &'a Array,
    fields: &'a [Value],
}

/// A value as a number. Booleans count as 0 and 1.
pub(super) fn numeric(value: &Value) -> Option<f64> {
    if let Value::Bool(holds) = value {
        Some(f64::from(*holds))
    } else {
        value.as_number()
    }
}

impl<'a> Posterior<'a> {
    pub fn of(value: &'a Value) -> Result<Self> {
        let found = if let Value::Record(record) = value {
            Self::in_record(record)
        } else {
            None
        };
        found.ok_or_else(|| Error::bad_argument(format!("{value:?} is not a posterior")))
    }

    pub(super) fn in_record(record: &'a Record) -> Option<Self> {
        Self::in_fields(record.fields()).filter(|_| record.is_a(&POSTERIOR))
    }

    fn in_fields(fields: &'a [Value]) -> Option<Self> {
        Some(Self {
            values: fields.first()?.as_map()?.field("values")?.as_array()?,
            fields,
        })
    }

    fn entry(self, field: usize, name: &str) -> &'a Value {
        let map = self.fields.get(field).and_then(Value::as_map);
        map.and_then(|map| map.field(name))
            .unwrap_or(const { &Value::Unit })
    }

    pub(super) fn property(self, name: &str) -> &'a Value {
        self.entry(0, name)
    }

    /// A fact that scripts do not see. A posterior from a home of format 1 has none.
    fn detail(self, name: &str) -> &'a Value {
        self.entry(1, name)
    }

    pub(super) fn design(self) -> Design {
        let chains = self
            .detail("chains")
            .as_int()
            .and_then(|count| usize::try_from(count).ok());
        match chains {
            Some(count) if (1..=self.values.len()).contains(&count) => Design::Chains(count),
            _ if matches!(self.detail("exact"), Value::Bool(true)) => Design::Exact,
            _ => Design::Weighted,
        }
    }

    /// Whether it is free of Monte Carlo error.
    pub fn is_exact(self) -> bool {
        self.design() == Design::Exact
    }

    fn genealogy(self) -> Genealogy {
        Genealogy::from_value(self.detail("genealogy"))
    }

    /// The smallest effective sample size among the numbers of the result.
    pub(super) fn ess(self) -> f64 {
        self.property("ess").as_number().unwrap_or(1.0)
    }

    /// The largest R-hat among them.
    pub(super) fn r_hat(self) -> f64 {
        self.property("r_hat").as_number().unwrap_or(1.0)
    }

    /// Whether some part of the result is the same in every value.
    pub(super) fn has_constant(self) -> bool {
        matches!(self.detail("has_constant"), Value::Bool(true))
    }

    /// Why a figure of it is known to be wrong.
    pub(super) fn unconverged(self) -> Option<&'a Text> {
        self.property("unconverged").as_text()
    }

    fn remedy(self) -> &'static str {
        match self.property("method").as_text().map(Text::as_str) {
            Some("importance_sampling" | "smc") => "use `infer::fit`, or more particles",
            Some("mh" | "random_walk" | "pgas") => "use `infer::fit`, or take more samples",
            _ => {
                "allow more time or samples, narrow the priors, or tell twin modes apart with a `condition`"
            }
        }
    }

    /// What is doubtful about it and what to try, for a warning.
    pub fn doubt(self) -> Option<String> {
        Some(format!(
            "{}; {}",
            self.detail("doubt").as_text()?,
            self.remedy()
        ))
    }

    /// Fails if a figure of it is known to be wrong.
    pub fn require_converged(self) -> Result<()> {
        match self.unconverged() {
            Some(reason) if matches!(self.detail("strict"), Value::Bool(true)) => {
                let hint = format!(
                    "{}; `table()` shows each number, and the option `check: \"warn\"` gives the figures all the same",
                    self.remedy()
                );
                Err(Error::new(Code::Unconverged, reason.as_str()).with_hint(hint))
            }
            _ => Ok(()),
        }
    }

    pub(super) fn weights(self) -> impl Iterator<Item = f64> + Clone {
        self.property("weights")
            .as_array()
            .into_iter()
            .flat_map(numbers)
    }

    pub(super) fn weight(self, index: usize) -> f64 {
        self.property("weights")
            .as_array()
            .and_then(|weights| weights.get(index)?.as_number())
            .unwrap_or(0.0)
    }

    /// The index of the value at which the running total of the weights passes `share`.
    pub(super) fn index_at(self, share: f64) -> usize {
        let totals = self.fields.get(2).and_then(Value::as_array);
        totals.map_or(0, |totals| index_at(totals, share))
    }

    pub fn best(self) -> Value {
        // In a home of format 1, the index is all the detail that there is.
        let index = self
            .detail("best")
            .as_int()
            .or_else(|| self.fields.get(1)?.as_int());
        index
            .and_then(|index| self.values.get(index as usize))
            .cloned()
            .into()
    }

    pub fn probability(self, value: &Value, meter: &mut Meter) -> Result<f64> {
        let weights = Vec::from_iter(self.weights());
        let mut total = 0.0;
        each_equal(self.values, value, meter, |index| {
            total += weights.get(index).unwrap_or(&0.0)
        })?;
        // Dividing by the same sum makes a certainty exactly 1.
        Ok(total / weights.iter().sum::<f64>())
    }

    /// The values as numbers, with their weights.
    pub fn numbers(self) -> Result<Numbers> {
        let pair = |(value, weight)| {
            numeric(value).map(|x| (x, weight)).ok_or_else(|| {
                Error::bad_argument(format!(
                    "the posterior holds {value:?}, which is not a number"
                ))
                .with_hint("pick a number out first, as in `post.map(|v| v.x).mean()`")
            })
        };
        self.values
            .iter()
            .zip(self.weights())
            .map(pair)
            .collect::<Result<_>>()
            .map(Numbers)
    }
}

/// Numbers with their weights.
pub struct Numbers(Vec<(f64, f64)>);

impl Numbers {
    fn expectation(&self, of: impl Fn(f64) -> f64) -> f64 {
        let weighed = || self.0.iter().filter(|(_, weight)| *weight > 0.0);
        weighed().map(|&(x, weight)| weight * of(x)).sum::<f64>()
            / weighed().map(|pair| pair.1).sum::<f64>()
    }

    pub fn mean(&self) -> f64 {
        // Measured from one of the values, the mean of a constant is exact.
        let origin = self
            .0
            .iter()
            .max_by(|a, b| a.1.total_cmp(&b.1))
            .map_or(0.0, |pair| pair.0);
        let origin = if origin.is_finite() { origin } else { 0.0 };
        origin + self.expectation(|x| x - origin)
    }

    pub fn sd(&self) -> f64 {
        let mean = self.mean();
        self.expectation(|x| (x - mean).powi(2)).sqrt()
    }

    fn values(&self) -> Vec<f64> {
        self.0.iter().map(|(x, _)| *x).collect()
    }

    fn are_whole(&self) -> bool {
        self.0
            .iter()
            .all(|(x, _)| x.fract() == 0.0 && x.abs() < 1e12)
    }

    fn quantiles<const N: usize>(&self, shares: [f64; N]) -> [f64; N] {
        let number_at = |index: usize| self.0.get(index).map_or(f64::NAN, |(x, _)| *x);
        self.quantile_indices(shares).map(number_at)
    }

    /// For each share, the index of the smallest number with at least that much weight at or below it.
    pub fn quantile_indices<const N: usize>(&self, shares: [f64; N]) -> [usize; N] {
        let weighed = (0..self.0.len()).filter(|&index| self.0[index].1 > 0.0);
        let mut order = Vec::from_iter(weighed.map(|index| (self.0[index].0, index)));
        order.sort_unstable_by(|a, b| a.0.total_cmp(&b.0).then(a.1.cmp(&b.1)));
        shares.map(|share| {
            let mut below = 0.0;
            let reaches = |(_, index): &&(f64, usize)| {
                below += self.0[*index].1;
                share < 1.0 && below >= share - 1e-12
            };
            order
                .iter()
                .find(reaches)
                .or(order.last())
                .map_or(0, |(_, index)| *index)
        })
    }
}
