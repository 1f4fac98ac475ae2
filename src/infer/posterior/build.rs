//! Making a posterior's record, and judging it again when `map` has changed its values.
//!
//! The record holds the properties that scripts see, the details that only its methods need, and
//! the running total of the weights.

use super::diagnostics::{Examiner, Severity};
use super::{Design, POSTERIOR, Posterior};
use crate::error::{Error, Result};
use crate::infer::genealogy::Genealogy;
use crate::infer::weights::{Weights, running_totals};
use crate::limits::Meter;
use crate::value::{Array, Record, VALUE_BYTES, Value, fields};

/// From this many particles or samples on, a figure that is known to be wrong is refused.
pub(in crate::infer) const STRICT_FROM: usize = 1000;

/// What becomes of a figure that is known to be wrong.
#[derive(Clone, Copy, PartialEq)]
pub enum ConvergenceCheck {
    Refuse,
    Warn,
}

impl ConvergenceCheck {
    /// Whether one is refused when this many particles or samples were asked for.
    pub(in crate::infer) fn is_strict(self, requested: usize) -> bool {
        self == Self::Refuse && requested >= STRICT_FROM
    }
}

/// A row of an earlier posterior, which an execution has drawn and goes on from.
#[derive(Clone)]
pub(in crate::infer) struct PosteriorRow {
    pub posterior: Record,
    pub row: u32,
}

impl PosteriorRow {
    /// Whether the posterior is exact, so that draws of one row are independent all the same.
    pub fn is_exact(&self) -> bool {
        Posterior::in_record(&self.posterior).is_some_and(Posterior::is_exact)
    }
}

/// One value, with its log weight and the score of its own path.
#[derive(Clone)]
pub(in crate::infer) struct Sample {
    pub value: Value,
    pub log_weight: f64,
    pub score: f64,
    pub origin: Option<PosteriorRow>,
}

/// What a method knows about its result, beyond the samples.
#[derive(Clone)]
pub(in crate::infer) struct Provenance {
    pub method: &'static str,
    pub design: Design,
    /// How many particles or samples were asked for.
    pub requested: usize,
    /// Whether a figure that is known to be wrong is refused.
    pub is_strict: bool,
    pub log_evidence: Option<f64>,
    /// That of an exact result. Any other is worked out.
    pub ess: Option<f64>,
    pub ancestors: usize,
    pub dropped: usize,
    pub worlds: Array,
    pub genealogy: Genealogy,
    /// Results of independent runs, which tell a number that has collapsed from a constant.
    pub replicas: Vec<Value>,
    /// Whether the method ran to its end, and was not cut short by the time limit.
    pub is_complete: bool,
    /// Why nothing in the result is to be trusted, whatever its diagnostics say.
    pub failure: Option<&'static str>,
}

impl Provenance {
    pub fn new(method: &'static str, design: Design, requested: usize) -> Self {
        Self {
            method,
            design,
            requested,
            is_strict: false,
            log_evidence: None,
            ess: None,
            ancestors: 0,
            dropped: 0,
            worlds: Array::new(),
            genealogy: Genealogy::default(),
            replicas: Vec::new(),
            is_complete: true,
            failure: None,
        }
    }
}

/// Adds the ancestors in an earlier posterior, if all of `samples` go on from the same.
fn inherit(genealogy: &mut Genealogy, samples: &[Sample]) -> Option<()> {
    let record = &samples.first()?.origin.as_ref()?.posterior;
    let earlier = Posterior::in_record(record).filter(|earlier| !earlier.is_exact())?;
    let row = |sample: &Sample| {
        let origin = sample.origin.as_ref()?;
        origin.posterior.is(record).then_some(origin.row)
    };
    let rows: Vec<u32> = samples.iter().map(row).collect::<Option<_>>()?;
    genealogy.add_generation(&rows);
    let older = earlier.genealogy();
    if older.is_empty() && earlier.design().chains().is_some() {
        // A stretch of a chain that is worth one draw counts as one ancestor.
        let stretch = (earlier.values.len() as f64 / earlier.ess()).max(1.0);
        let stretches = rows.iter().map(|&row| (f64::from(row) / stretch) as u32);
        genealogy.add_generation(&Vec::from_iter(stretches));
    } else {
        genealogy.continue_into(&older, rows);
    }
    Some(())
}

/// The posterior of `samples`, of which there is at least one.
pub(in crate::infer) fn build(
    samples: Vec<Sample>,
    mut provenance: Provenance,
    meter: &mut Meter,
) -> Result<Value> {
    meter.reserve_each(samples.len(), 8 * VALUE_BYTES)?;
    inherit(&mut provenance.genealogy, &samples);
    let weights = Weights::from_logs(samples.iter().map(|sample| sample.log_weight).collect());
    let best = (0..samples.len())
        .rev()
        .max_by(|&a, &b| samples[a].score.total_cmp(&samples[b].score));
    let shares = weights.scaled.iter().map(|weight| weight / weights.total);
    let totals = running_totals(shares.clone());
    let properties = fields! {
        "values" => Value::from_iter(samples.into_iter().map(|sample| sample.value)),
        "weights" => Value::from_iter(shares),
        "method" => provenance.method,
        "ess" => provenance.ess,
        "r_hat" => (),
        "unconverged" => (),
        "complete" => provenance.is_complete,
        "ancestors" => provenance.ancestors,
        "dropped" => provenance.dropped,
        "log_evidence" => provenance.log_evidence,
        "worlds" => provenance.worlds,
        "replicas" => Value::from_iter(provenance.replicas),
    };
    let details = fields! {
        "best" => best,
        "exact" => provenance.design == Design::Exact,
        "chains" => provenance.design.chains(),
        "requested" => provenance.requested,
        "strict" => provenance.is_strict,
        "failure" => provenance.failure,
        "genealogy" => provenance.genealogy.to_value(),
    };
    let mut fields = [properties, details, totals];
    judge(&mut fields, meter)?;
    Ok(Record::new(&POSTERIOR, fields).into())
}

/// Brings the diagnostics in a posterior's `fields` up to date, once a property has `changed`.
pub(super) fn revise(fields: &mut [Value], changed: &str, meter: &mut Meter) -> Result<()> {
    if changed == "values" {
        judge(fields, meter)?;
    }
    Ok(())
}

fn judge(fields: &mut [Value], meter: &mut Meter) -> Result<()> {
    let posterior = Posterior::in_fields(fields)
        .ok_or_else(|| Error::runtime("the posterior has no values"))?;
    if posterior.design() == Design::Exact {
        return Ok(());
    }
    let verdict = Examiner::new(posterior).verdict(meter)?;
    // One that was stored without details keeps the figures that it has.
    let [Value::Map(properties), Value::Map(details), _] = fields else {
        return Ok(());
    };
    let is_gross = verdict.severity == Severity::Gross;
    let unconverged = verdict.doubt.clone().filter(|_| is_gross);
    properties.insert("ess".into(), verdict.ess.into());
    properties.insert("r_hat".into(), verdict.r_hat.into());
    properties.insert("unconverged".into(), unconverged.into());
    if !is_gross {
        properties.insert("replicas".into(), Array::new().into());
    }
    details.insert("doubt".into(), verdict.doubt.into());
    details.insert("has_constant".into(), verdict.has_constant.into());
    Ok(())
}
