//! The methods of a posterior.

use super::arguments::must_be;
use super::{quick, reply};
use crate::error::Result;
use crate::infer::{Posterior, summary};
use crate::limits::Meter;
use crate::runtime::Function;
use crate::value::Value;

/// The fuel for each value that a method weighs or sorts.
const STEPS_PER_VALUE: usize = 8;

fn paid<'a>(receiver: &'a Value, meter: &mut Meter) -> Result<Posterior<'a>> {
    let posterior = Posterior::of(receiver)?;
    meter
        .burn(posterior.values.len() * STEPS_PER_VALUE)
        .map(|()| posterior)
}

pub fn functions() -> Vec<Function> {
    vec![
        quick(
            "Posterior.mean()",
            "The weighted mean. Booleans count as 0 and 1.",
            |_, args, meter| reply(paid(&args[0], meter)?.numbers()?.mean()),
        ),
        quick(
            "Posterior.sd()",
            "The weighted standard deviation.",
            |_, args, meter| reply(paid(&args[0], meter)?.numbers()?.sd()),
        ),
        quick(
            "Posterior.quantile(q)",
            "The smallest value with a share `q` of the weight at or below it.",
            |_, args, meter| {
                let share = args[1]
                    .as_number()
                    .filter(|share| (0.0..=1.0).contains(share));
                let share =
                    share.ok_or_else(|| must_be("a quantile", "a number from 0 to 1", &args[1]))?;
                let posterior = paid(&args[0], meter)?;
                let [index] = posterior.numbers()?.quantiles([share]);
                reply(posterior.values.get(index).cloned())
            },
        ),
        quick(
            "Posterior.prob(value)",
            "The probability of exactly this value.",
            |_, args, meter| {
                if let Value::Function(_) = args[1] {
                    return Err(must_be("the argument of `prob`", "a value", &args[1])
                    .with_hint("for the probability of an event, write `post.map(|x| x > 3).prob(true)`"));
                }
                reply(paid(&args[0], meter)?.probability(&args[1], meter)?)
            },
        ),
        quick(
            "Posterior.best()",
            "The value whose own path scored highest.",
            |_, args, _| reply(Posterior::of(&args[0])?.best()),
        ),
        quick(
            "Posterior.summary()",
            "Its figures as data. A posterior also has the properties `values`, `weights`, `ess`, `r_hat`, \
             `ancestors`, `dropped`, `log_evidence` and `worlds`.",
            |_, args, meter| {
                let bytes = meter.admit(&args[0])?.bytes();
                meter.burn_bytes(bytes)?;
                reply(summary(paid(&args[0], meter)?))
            },
        ),
    ]
}
