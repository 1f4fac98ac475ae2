//! Distributions and posteriors that somebody else may have made up.

use super::{Family, POSTERIOR, Posterior};
use crate::error::{Error, Result};
use crate::limits::Meter;
use crate::value::{Record, Value};

/// A distribution as its function would make it of the same parameters, since samplers trust what a
/// record holds. A posterior is checked, and any other record is given as it is.
pub fn rebuilt(record: &Record, meter: &mut Meter) -> Result<Record> {
    let malformed = || Error::bad_argument(format!("a `{}` is malformed", record.kind().name));
    if record.is_a(&POSTERIOR) && !is_sound_posterior(record) {
        return Err(malformed());
    }
    let Some(family) = Family::of(record) else {
        return Ok(record.clone());
    };
    let count = match family {
        Family::Truncated => 3,
        Family::MultivariateNormal | Family::Mixture => 2,
        _ => family.parameters().len().max(1),
    };
    let mut args = record.fields().get(..count).ok_or_else(malformed)?.to_vec();
    if family == Family::Truncated {
        args[0] = args[0].as_array().and_then(|it| it.get(0)).cloned().into();
    }
    let rebuilt = family.with(&args, None, meter);
    rebuilt.map_err(|refusal| refusal.error)
}

/// Whether it has values, and for each a share of the weight and a running total.
fn is_sound_posterior(record: &Record) -> bool {
    let Some(posterior) = Posterior::in_record(record) else {
        return false;
    };
    let are_shares = |shares: Option<&Value>| {
        let is_share = |share: &Value| matches!(share, Value::Float(x) if (0.0..2.0).contains(x));
        let shares = shares.and_then(Value::as_array);
        shares.is_some_and(|it| it.len() == posterior.values.len() && it.iter().all(is_share))
    };
    are_shares(Some(posterior.property("weights")))
        && are_shares(record.fields().get(2))
        && posterior.weights().any(|weight| weight > 0.0)
}
