//! The methods of a posterior.

use super::arguments::must_be;
use super::{quick, reply};
use crate::error::Result;
use crate::infer::{Numbers, Posterior, summary};
use crate::limits::Meter;
use crate::runtime::CapabilityFunction;
use crate::value::Value;

/// The fuel for each value that a method weighs or sorts.
const STEPS_PER_VALUE: usize = 8;

fn paid<'a>(receiver: &'a Value, meter: &mut Meter) -> Result<Posterior<'a>> {
    let posterior = Posterior::of(receiver)?;
    meter.burn(posterior.values.len() * STEPS_PER_VALUE)?;
    Ok(posterior)
}

/// The values of a posterior as numbers, unless their figures are known to be wrong.
fn trusted_numbers(receiver: &Value, meter: &mut Meter) -> Result<Numbers> {
    let posterior = paid(receiver, meter)?;
    let numbers = posterior.numbers()?;
    posterior.require_converged()?;
    Ok(numbers)
}

pub fn functions() -> Vec<CapabilityFunction> {
    vec![
        quick(
            "Posterior.mean()",
            "The weighted mean. Booleans count as 0 and 1.",
            |_, args, meter| reply(trusted_numbers(&args[0], meter)?.mean()),
        ),
        quick(
            "Posterior.sd()",
            "The weighted standard deviation.",
            |_, args, meter| reply(trusted_numbers(&args[0], meter)?.sd()),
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
                let [index] = trusted_numbers(&args[0], meter)?.quantile_indices([share]);
                reply(Posterior::of(&args[0])?.values.get(index).cloned())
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
                let posterior = paid(&args[0], meter)?;
                posterior.require_converged()?;
                reply(posterior.probability(&args[1], meter)?)
            },
        ),
        quick(
            "Posterior.best()",
            "The value whose own path scored highest.",
            |_, args, _| reply(Posterior::of(&args[0])?.best()),
        ),
        quick(
            "Posterior.table()",
            "`[#{name, mean, sd, q05, q50, q95, ess, r_hat, mcse}]`, with a row for each number at any depth of the result.",
            |_, args, meter| reply(paid(&args[0], meter)?.table(meter)?),
        ),
        quick(
            "Posterior.draws()",
            "One flat map for each draw, with `chain`, `draw` and `weight`, ready for `to_csv`.",
            |_, args, meter| reply(paid(&args[0], meter)?.draws(meter)?),
        ),
        quick(
            "Posterior.to_svg()",
            "A picture: a density and the chains' traces for each number, or a band over a long array.",
            |_, args, meter| reply(paid(&args[0], meter)?.to_svg(meter)?),
        ),
        quick(
            "Posterior.summary()",
            "Its figures as data. A posterior also has the properties `values`, `weights`, `method`, `ess`, `r_hat`, \
             `unconverged`, `complete`, `ancestors`, `dropped`, `log_evidence` and `worlds`.",
            |_, args, meter| {
                let bytes = meter.admit(&args[0])?.bytes();
                meter.burn_bytes(bytes)?;
                reply(summary(paid(&args[0], meter)?))
            },
        ),
    ]
}
