//! What a model calls: distributions, `sample` and `observe`, and `savepoint`. These need no
//! capability, since they reach only the algorithm that drives the world.

use super::arguments::{must_be, optional};
use super::{quick, reply};
use crate::error::{Error, Result};
use crate::infer::{Distribution, Family};
use crate::interp::Reply;
use crate::limits::Meter;
use crate::runtime::{Context, Event, Function, Mode};
use crate::value::Value;

macro_rules! distributions {
    ($($family:ident $signature:literal $doc:literal,)*) => {
        [$(quick($signature, $doc, |cx, args, meter| reply(Family::$family.with(args, cx.spare.take(), meter)?)),)*]
    };
}

pub fn functions() -> Vec<Function> {
    let verbs = [
        quick(
            "sample(dist)",
            "Draws from a distribution or a posterior.",
            sample,
        ),
        quick(
            "observe(dist, value)",
            "In a model: weighs this path by how likely `value` is.",
            |cx, args, meter| {
                let log_weight = Distribution::of(&args[0])?.score(&args[1], meter)?;
                recycle(cx, &mut args[0]);
                weigh("observe", cx, log_weight)
            },
        ),
        quick(
            "factor(log_weight)",
            "In a model: adds to this path's log weight.",
            |cx, args, _| {
                weigh(
                    "factor",
                    cx,
                    args[0]
                        .as_number()
                        .ok_or_else(|| must_be("a log weight", "a number", &args[0]))?,
                )
            },
        ),
        quick(
            "condition(holds)",
            "In a model: gives this path weight zero unless `holds`.",
            |cx, args, _| {
                let Value::Bool(holds) = args[0] else {
                    return Err(must_be("a condition", "true or false", &args[0]));
                };
                weigh("condition", cx, if holds { 0.0 } else { f64::NEG_INFINITY })
            },
        ),
        quick(
            "log_prob(dist, value)",
            "The log density or log probability of `value`.",
            |_, args, meter| reply(Distribution::of(&args[0])?.score(&args[1], meter)?),
        ),
        quick(
            "savepoint(site, payload?)",
            "Pauses a world that was `start`ed, or stores a Run so that it can be resumed. Otherwise it only gives `payload`.",
            |cx, args, _| match (args[0].clone(), optional(args, 1).clone()) {
                (site, payload) if cx.mode == Mode::Pausing => {
                    Ok(cx.raise(Event::Savepoint { site, payload }))
                }
                (_, payload) => reply(payload),
            },
        ),
    ];
    let distributions = distributions! {
        Normal "normal(mean, sd)" "The bell curve.",
        LogNormal "log_normal(mu, sigma)" "A positive number whose logarithm is normal.",
        StudentT "student_t(df, location, scale)" "A bell curve with heavy tails.",
        Uniform "uniform(low, high)" "A float between two bounds.",
        Beta "beta(a, b)" "A float from 0 to 1, with mean `a / (a + b)`.",
        Gamma "gamma(shape, scale)" "A positive float, with mean `shape * scale`.",
        Exponential "exponential(rate)" "A waiting time, with mean `1 / rate`.",
        Dirichlet "dirichlet(alphas)" "An array of shares that add up to 1.",
        Bernoulli "bernoulli(p)" "A boolean that is true with probability `p`.",
        Binomial "binomial(n, p)" "The number of successes in `n` trials.",
        Poisson "poisson(rate)" "A count, with mean `rate`.",
        Categorical "categorical(weights)" "An index, in proportion to its weight.",
        Choice "choice(array)" "One of the items, each as likely.",
    };
    verbs.into_iter().chain(distributions).collect()
}

/// Keeps a distribution's allocation for the next one.
#[inline(always)]
fn recycle(cx: &mut Context, distribution: &mut Value) {
    match distribution.take() {
        Value::Record(record) => cx.spare = Some(record),
        other => distribution.overwrite(other),
    }
}

fn sample(cx: &mut Context, args: &mut [Value], meter: &mut Meter) -> Result<Reply> {
    let distribution = Distribution::of(&args[0])?;
    if let (Mode::Tracing, Value::Record(record)) = (cx.mode, &args[0]) {
        return Ok(cx.raise(Event::Sample(record.clone())));
    } else if cx.world.is_enumerated() {
        return Err(Error::bad_argument(
            "`enumerate` cannot branch at a `sample` inside a child's `run`",
        )
        .with_hint("draw in the model itself, before the fork, and hand the value to the child"));
    }
    let rng = &mut cx.world.stream_mut().rng;
    // A float that is built last need not be moved through memory.
    if let Some(x) = distribution.draw_float(rng) {
        recycle(cx, &mut args[0]);
        return reply(x);
    }
    let value = distribution.value_of(distribution.draw(rng, meter)?);
    recycle(cx, &mut args[0]);
    reply(value)
}

#[inline(always)]
fn weigh(name: &str, cx: &mut Context, log_weight: f64) -> Result<Reply> {
    match cx.mode {
        Mode::Weighing | Mode::Tracing if log_weight < f64::INFINITY => {
            Ok(cx.raise(Event::Weight(log_weight)))
        }
        Mode::Weighing | Mode::Tracing => Err(Error::bad_argument(format!(
            "`{name}` would give this path the log weight {log_weight}"
        ))
        .with_hint(
            "look for a NaN or an infinity in its arguments, such as the logarithm of a negative number",
        )),
        Mode::Plain | Mode::Pausing => {
            Err(Error::bad_argument(format!("`{name}` works only inside a model")).with_hint(
                "pass the model to `infer::smc_infer(|| { .. }, 1000)`; it does not reach through `w.run`",
            ))
        }
    }
}
