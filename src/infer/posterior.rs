//! A posterior: weighted values, with the diagnostics of the method that found them.

use super::density::each_equal;
use super::distribution::numbers;
use super::summary;
use crate::error::{Error, Result};
use crate::limits::Meter;
use crate::value::{Array, Kind, Map, Record, VALUE_BYTES, Value, fields};

/// A posterior's record holds its properties, the index of its best value, and its running total
/// of weights.
pub static POSTERIOR: Kind = Kind {
    text: Some(|fields| {
        Posterior::in_fields(fields)
            .map(summary::text)
            .unwrap_or_default()
    }),
    data: Some(|fields| Posterior::in_fields(fields).map(summary::summary).into()),
    ..Kind::plain("Posterior", "posterior", 0)
};

/// One value, with its log weight and the score of its own path.
pub(super) struct Sample {
    pub value: Value,
    pub log_weight: f64,
    pub score: f64,
}

/// What a method knows about its result, beyond the samples.
#[derive(Default)]
pub(super) struct Diagnostics {
    pub log_evidence: Option<f64>,
    /// Without one, it is worked out from the weights.
    pub ess: Option<f64>,
    pub r_hat: Option<f64>,
    pub ancestors: usize,
    pub dropped: usize,
    pub worlds: Array,
}

/// Weights scaled so that the largest is 1, which keeps tiny ones from underflowing.
pub(super) struct Weights {
    pub scaled: Vec<f64>,
    pub total: f64,
    /// The logarithm of what was the largest.
    pub log_scale: f64,
}

impl Weights {
    pub fn from_logs(mut logs: Vec<f64>) -> Self {
        let log_scale = logs.iter().copied().fold(f64::NEG_INFINITY, f64::max);
        logs.iter_mut()
            .for_each(|log| *log = (*log - log_scale).exp());
        Self {
            total: logs.iter().sum(),
            scaled: logs,
            log_scale,
        }
    }

    pub fn are_all_zero(&self) -> bool {
        self.log_scale == f64::NEG_INFINITY
    }

    pub fn log_total(&self) -> f64 {
        self.log_scale + self.total.ln()
    }

    pub fn log_mean(&self) -> f64 {
        self.log_scale + (self.total / self.scaled.len() as f64).ln()
    }

    /// Kish's effective sample size.
    pub fn ess(&self) -> f64 {
        self.total * self.total
            / self
                .scaled
                .iter()
                .map(|weight| weight * weight)
                .sum::<f64>()
    }
}

/// The posterior of `samples`, of which there is at least one.
pub(super) fn build(samples: Vec<Sample>, about: Diagnostics, meter: &mut Meter) -> Result<Value> {
    meter.reserve_each(samples.len(), 4 * VALUE_BYTES)?;
    let weights = Weights::from_logs(samples.iter().map(|sample| sample.log_weight).collect());
    let best = (0..samples.len())
        .rev()
        .max_by(|&a, &b| samples[a].score.total_cmp(&samples[b].score));
    let shares = weights.scaled.iter().map(|weight| weight / weights.total);
    let running = shares.clone().scan(0.0, |total, share| {
        *total += share;
        Some(*total)
    });
    let properties = fields! {
        "values" => Value::from_iter(samples.into_iter().map(|sample| sample.value)),
        "weights" => Value::from_iter(shares),
        "ess" => about.ess.unwrap_or_else(|| weights.ess()),
        "r_hat" => about.r_hat,
        "ancestors" => about.ancestors,
        "dropped" => about.dropped,
        "log_evidence" => about.log_evidence,
        "worlds" => about.worlds,
    };
    Ok(Record::new(&POSTERIOR, [properties, best.into(), running.collect()]).into())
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

    pub(super) fn property(self, name: &str) -> &'a Value {
        let found = self
            .fields
            .first()
            .and_then(Value::as_map)
            .and_then(|map: &Map| map.field(name));
        found.unwrap_or(const { &Value::Unit })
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
        let Some(Value::Array(running)) = self.fields.get(2) else {
            return 0;
        };
        let (mut low, mut high) = (0, running.len().saturating_sub(1));
        while low < high {
            let middle = low.midpoint(high);
            match running
                .get(middle)
                .and_then(Value::as_number)
                .is_some_and(|total| total > share)
            {
                true => high = middle,
                false => low = middle + 1,
            }
        }
        low
    }

    pub fn best(self) -> Value {
        self.fields
            .get(1)
            .and_then(|index| self.values.get(index.as_int()? as usize))
            .cloned()
            .into()
    }

    pub fn probability(self, value: &Value, meter: &mut Meter) -> Result<f64> {
        let (weights, mut total) = (Vec::from_iter(self.weights()), 0.0);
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
pub struct Numbers(pub(super) Vec<(f64, f64)>);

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

    /// For each share, the index of the smallest number with at least that much weight at or below it.
    pub fn quantiles<const N: usize>(&self, shares: [f64; N]) -> [usize; N] {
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
