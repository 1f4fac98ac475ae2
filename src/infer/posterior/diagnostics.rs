//! How far each part of a result can be trusted.

use super::columns::{ResultCell, ResultColumn, each_column};
use super::mixing::SplitChains;
use super::{Design, Numbers, Posterior, numeric};
use crate::error::Result;
use crate::infer::genealogy::Genealogy;
use crate::limits::Meter;
use crate::value::Value;

/// A number with fewer effective samples than this has collapsed.
pub(in crate::infer) const COLLAPSED_ESS: f64 = 20.0;
/// One with fewer than this earns a warning.
const LOW_ESS: f64 = 100.0;
/// Above this R-hat the chains grossly disagree.
pub(in crate::infer) const GROSS_R_HAT: f64 = 1.1;
const HIGH_R_HAT: f64 = 1.05;
/// About how many values are looked at when a posterior is made. `table` looks at all.
const MAX_CELLS: usize = 8 << 20;

/// The diagnostics of one part of the result.
#[derive(Clone, Copy)]
pub(super) struct Diagnosis {
    pub ess: f64,
    /// Only chains have one.
    pub r_hat: Option<f64>,
    /// Whether every value has the same.
    pub is_constant: bool,
}

/// How bad a diagnosis is.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
pub(super) enum Severity {
    None,
    Mild,
    Gross,
}

/// Judges the columns of one posterior.
pub(super) struct Examiner<'a> {
    posterior: Posterior<'a>,
    design: Design,
    genealogy: Genealogy,
    weights: Vec<f64>,
    /// Kish's effective sample size, which no part of weighted particles exceeds.
    ess_of_weights: f64,
    /// How many particles or samples were asked for.
    requested: f64,
}

/// The worst that is found among all parts of a result.
pub(super) struct Verdict {
    pub ess: f64,
    pub r_hat: Option<f64>,
    pub has_constant: bool,
    pub severity: Severity,
    /// What is wrong with the worst part, which it names.
    pub doubt: Option<String>,
}

impl Diagnosis {
    fn or_worse(self, other: Self) -> Self {
        Self {
            ess: self.ess.min(other.ess),
            r_hat: self.r_hat.into_iter().chain(other.r_hat).reduce(f64::max),
            is_constant: self.is_constant && other.is_constant,
        }
    }
}

impl<'a> Examiner<'a> {
    pub fn new(posterior: Posterior<'a>) -> Self {
        let mut weights = Vec::from_iter(posterior.weights());
        weights.resize(posterior.values.len(), 0.0);
        let are_equal = weights.windows(2).all(|pair| pair[0] == pair[1]);
        let ess_of_weights = if are_equal {
            weights.len() as f64
        } else {
            1.0 / weights.iter().map(|weight| weight * weight).sum::<f64>()
        };
        let requested = posterior.detail("requested").as_number();
        Self {
            posterior,
            design: posterior.design(),
            genealogy: posterior.genealogy(),
            requested: requested.unwrap_or(weights.len() as f64),
            weights,
            ess_of_weights,
        }
    }

    /// Visits the columns of the values, which also hold the cells of the replicas.
    pub fn each_column(
        &self,
        limit: usize,
        meter: &mut Meter,
        visit: &mut dyn FnMut(ResultColumn, &mut Meter) -> Result<()>,
    ) -> Result<bool> {
        let replicas = self.posterior.property("replicas").as_array();
        let results = self.posterior.values.iter();
        let results = results.chain(replicas.into_iter().flat_map(|all| all.iter()));
        each_column(results, limit, meter, visit)
    }

    /// The cells of the values, and those of the replicas.
    pub fn split<'c>(
        &self,
        column: &ResultColumn<'c>,
    ) -> (&'c [ResultCell<'c>], &'c [ResultCell<'c>]) {
        let cells = column.cells;
        cells.split_at(cells.partition_point(|(row, _)| *row < self.weights.len()))
    }

    /// The numbers in a column with their weights, if it holds only numbers and they have weight.
    pub fn numbers(&self, column: &ResultColumn) -> Option<Numbers> {
        let pair = |&(row, value): &ResultCell| Some((numeric(value)?, self.weights[row]));
        let pairs: Vec<_> = self
            .split(column)
            .0
            .iter()
            .map(pair)
            .collect::<Option<_>>()?;
        pairs
            .iter()
            .any(|(_, weight)| *weight > 0.0)
            .then_some(Numbers(pairs))
    }

    fn flawless(&self) -> Diagnosis {
        Diagnosis {
            ess: if self.design == Design::Exact {
                f64::INFINITY
            } else {
                self.ess_of_weights
            },
            r_hat: self.design.chains().map(|_| 1.0),
            is_constant: true,
        }
    }

    pub fn diagnose(&self, column: &ResultColumn, meter: &mut Meter) -> Result<Diagnosis> {
        let (cells, of_replicas) = self.split(column);
        let heaviest = cells
            .iter()
            .max_by(|a, b| self.weights[a.0].total_cmp(&self.weights[b.0]));
        let Some(&(_, typical)) = heaviest.filter(|_| self.design != Design::Exact) else {
            return Ok(self.flawless());
        };
        let bytes = meter.admit(typical)?.bytes();
        meter.burn(self.weights.len() * (4 + bytes / 256))?;
        // What is not a number is judged by whether it is the typical value.
        let as_number = |value: &Value| match numeric(typical).and(numeric(value)) {
            Some(x) => x,
            None => f64::from(value == typical),
        };
        let filler = as_number(typical);
        let mut xs = vec![filler; self.weights.len()];
        for &(row, value) in cells {
            xs[row] = as_number(value);
        }
        let mut diagnosis = self.diagnose_series(&xs, meter)?;
        let differs = |(_, value): &ResultCell| as_number(value).total_cmp(&filler).is_ne();
        // The replicas of chains come from the prior, where even a certain answer varies.
        let is_comparable = self.design == Design::Weighted || matches!(typical, Value::Float(_));
        if diagnosis.is_constant && is_comparable && of_replicas.iter().any(differs) {
            diagnosis.ess = 1.0;
        }
        if cells.len() < xs.len() {
            xs.fill(0.0);
            for &(row, _) in cells {
                xs[row] = 1.0;
            }
            diagnosis = diagnosis.or_worse(self.diagnose_series(&xs, meter)?);
        }
        Ok(diagnosis)
    }

    fn diagnose_series(&self, xs: &[f64], meter: &mut Meter) -> Result<Diagnosis> {
        let mut diagnosis = self.flawless();
        let mut weighed = xs
            .iter()
            .zip(&self.weights)
            .filter(|(_, weight)| **weight > 0.0);
        let first = weighed.next().map_or(0.0, |(x, _)| *x);
        if weighed.all(|(x, _)| x.total_cmp(&first).is_eq()) {
            // Few weights say nothing against a number that no execution changes.
            diagnosis.ess = diagnosis.ess.max(self.requested.min(xs.len() as f64));
            return Ok(diagnosis);
        }
        diagnosis.is_constant = false;
        if let Some(chains) = self.design.chains()
            && let Some(split) = SplitChains::new(xs, chains)
        {
            let (r_hat, ess) = split.r_hat_and_ess(meter)?;
            diagnosis.r_hat = Some(r_hat);
            diagnosis.ess = ess;
        }
        if self.design == Design::Weighted || !self.genealogy.is_empty() {
            let offsets = Vec::from_iter(xs.iter().map(|x| x - first));
            let ess = self.genealogy.effective_size(&offsets, &self.weights);
            // Rounding must not take anything from independent draws.
            if ess < diagnosis.ess * (1.0 - 1e-9) {
                diagnosis.ess = ess;
            }
        }
        Ok(diagnosis)
    }

    /// The Monte Carlo standard error of the mean of `numbers`.
    pub fn mcse(&self, numbers: &Numbers, diagnosis: Diagnosis, meter: &mut Meter) -> Result<f64> {
        let mut ess = diagnosis.ess;
        if let Some(chains) = self.design.chains()
            && self.genealogy.is_empty()
            && numbers.0.len() == self.weights.len()
            && let Some(split) = SplitChains::new(&numbers.values(), chains)
        {
            ess = split.ess(meter)?;
        }
        Ok(numbers.sd() / ess.sqrt())
    }

    pub fn severity(&self, diagnosis: Diagnosis) -> Severity {
        let r_hat = diagnosis.r_hat.unwrap_or(1.0);
        // A small run is expected to have few effective samples, and many short chains a high R-hat.
        let has_collapsed = diagnosis.ess < COLLAPSED_ESS.min(self.requested / 10.0);
        let disagrees = r_hat > GROSS_R_HAT && diagnosis.ess < 2.0 * LOW_ESS;
        let has_failed = !diagnosis.is_constant && !self.posterior.detail("failure").is_unit();
        if has_collapsed || has_failed || (disagrees && self.requested >= LOW_ESS) {
            Severity::Gross
        } else if diagnosis.ess < LOW_ESS.min(self.requested / 20.0)
            || (r_hat > HIGH_R_HAT && self.requested >= LOW_ESS)
        {
            Severity::Mild
        } else {
            Severity::None
        }
    }

    fn describe(&self, name: &str, diagnosis: Diagnosis) -> String {
        let name = crate::value::Text::from(name);
        let name = name.slice(0, 100);
        let ess = diagnosis.ess;
        if let Some(failure) = self.posterior.detail("failure").as_text() {
            return format!("`{name}` is not known, since {failure}");
        }
        match diagnosis.r_hat {
            Some(r_hat) if r_hat > HIGH_R_HAT => {
                format!("the chains disagree about `{name}` (R-hat {r_hat:.2}, ess {ess:.1})")
            }
            Some(_) => format!("the chains have hardly moved `{name}` (ess {ess:.1})"),
            None => format!(
                "`{name}` rests on few ancestors (ess {ess:.1} of {} particles)",
                self.requested
            ),
        }
    }

    pub fn verdict(&self, meter: &mut Meter) -> Result<Verdict> {
        let mut all = None::<Diagnosis>;
        let mut has_constant = false;
        let mut worst = (Severity::None, f64::NEG_INFINITY);
        let mut doubt = None;
        let limit = (MAX_CELLS / self.weights.len().max(1)).max(16);
        self.each_column(limit, meter, &mut |column, meter| {
            let diagnosis = self.diagnose(&column, meter)?;
            all = Some(all.map_or(diagnosis, |all| all.or_worse(diagnosis)));
            has_constant |= diagnosis.is_constant;
            let badness = (self.severity(diagnosis), -diagnosis.ess);
            if badness.0 > Severity::None && badness > worst {
                worst = badness;
                doubt = Some(self.describe(column.name, diagnosis));
            }
            Ok(())
        })?;
        let all = all.unwrap_or(self.flawless());
        let ess = match self.design {
            Design::Weighted => all.ess.min(self.ess_of_weights),
            _ => all.ess,
        };
        Ok(Verdict {
            ess,
            r_hat: all.r_hat,
            has_constant,
            severity: worst.0,
            doubt,
        })
    }
}
