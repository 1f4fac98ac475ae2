//! What a model calls: distributions, `sample` and `observe`, and `savepoint`. These need no
//! capability, since they reach only the algorithm that drives the world.

use super::arguments::{must_be, optional};
use super::{quick, reply};
use crate::error::{Error, Result};
use crate::infer::{Distribution, Family, POSTERIOR, Refusal};
use crate::interp::Reply;
use crate::limits::Meter;
use crate::runtime::{CapabilityFunction, Context, Event, LaneRole, Mode, NumericFault};
use crate::value::Value;

macro_rules! distributions {
    ($($family:ident $signature:literal $doc:literal,)*) => {
        [$(quick($signature, $doc, |cx, args, meter| {
            match Family::$family.with(args, cx.spare.take(), meter) {
                Ok(distribution) => reply(distribution),
                Err(refusal) => Err(refused(cx, refusal)),
            }
        }).in_lockstep(LaneRole::Distribution(Family::$family as u8)),)*]
    };
}

pub fn functions() -> Vec<CapabilityFunction> {
    let verbs = [
        quick(
            "sample(dist)",
            "Draws from a distribution or a posterior.",
            sample,
        ).in_lockstep(LaneRole::Sample),
        quick(
            "observe(dist, value)",
            "In a model: weighs this path by how likely `value` is.",
            |cx, args, meter| {
                let log_weight = score(cx, &args[0], &args[1], meter)?;
                recycle(cx, &mut args[0]);
                weigh("observe", cx, log_weight)
            },
        ).in_lockstep(LaneRole::Observe),
        quick(
            "observe_all(dist, values)",
            "In a model: observes each item of an array, as one observation.",
            observe_all,
        ).in_lockstep(LaneRole::ObserveAll),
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
        ).in_lockstep(LaneRole::Factor),
        quick(
            "condition(holds)",
            "In a model: gives this path weight zero unless `holds`.",
            |cx, args, _| {
                let Value::Bool(holds) = args[0] else {
                    return Err(must_be("a condition", "true or false", &args[0]));
                };
                weigh("condition", cx, if holds { 0.0 } else { f64::NEG_INFINITY })
            },
        ).in_lockstep(LaneRole::Condition),
        quick(
            "log_prob(dist, value)",
            "The log density or log probability of `value`.",
            |cx, args, meter| reply(score(cx, &args[0], &args[1], meter)?),
        ).in_lockstep(LaneRole::LogProb),
        quick(
            "cdf(dist, x)",
            "The probability of a value at or below `x`.",
            |_, args, meter| {
                let x = args[1].as_number().filter(|x| !x.is_nan());
                let x = x.ok_or_else(|| must_be("in `cdf`, x", "a number", &args[1]))?;
                reply(Distribution::of(&args[0])?.cdf(x, meter)?)
            },
        ).in_lockstep(LaneRole::Pure),
        quick(
            "savepoint(site, payload?)",
            "Pauses a world that was `start`ed, or stores a Run so that it can be resumed. Otherwise it only gives `payload`.",
            |cx, args, _| match (args[0].clone(), optional(args, 1).clone()) {
                (site, payload) if cx.mode == Mode::Pausing => {
                    Ok(cx.raise(Event::Savepoint { site, payload }))
                }
                (_, payload) => reply(payload),
            },
        ).in_lockstep(LaneRole::Pure),
    ];
    let distributions = distributions! {
        Normal "normal(mean, sd)" "The bell curve.",
        LogNormal "log_normal(mu, sigma)" "A positive number whose logarithm is normal.",
        StudentT "student_t(df, location, scale)" "A bell curve with heavy tails.",
        Cauchy "cauchy(location, scale)" "A bell curve with tails so heavy that it has no mean.",
        Laplace "laplace(location, scale)" "A peak with exponential tails on both sides.",
        HalfNormal "half_normal(sd)" "The size of a normal draw about 0.",
        HalfCauchy "half_cauchy(scale)" "The size of a Cauchy draw about 0.",
        Uniform "uniform(low, high)" "A float between two bounds.",
        Beta "beta(a, b)" "A float from 0 to 1, with mean `a / (a + b)`.",
        Gamma "gamma(shape, scale)" "A positive float, with mean `shape * scale`.",
        Exponential "exponential(rate)" "A waiting time, with mean `1 / rate`.",
        Dirichlet "dirichlet(alphas)" "An array of shares that add up to 1.",
        Bernoulli "bernoulli(p)" "A boolean that is true with probability `p`.",
        Binomial "binomial(n, p)" "The number of successes in `n` trials.",
        Poisson "poisson(rate)" "A count, with mean `rate`.",
        NegativeBinomial "negative_binomial(mean, dispersion)" "A count, with variance `mean + mean ** 2 / dispersion`.",
        Categorical "categorical(weights)" "An index, in proportion to its weight.",
        Choice "choice(array)" "One of the items, each as likely.",
        MultivariateNormal "multivariate_normal(mean, covariance)" "An array of correlated normal floats.",
        Truncated "truncated(dist, low, high)" "A float or a count from `low` to `high`, both included. `()` is no bound.",
        Mixture "mixture(weights, dists)" "A draw from one of `dists`, chosen in proportion to its weight.",
    };
    verbs.into_iter().chain(distributions).collect()
}

#[cold]
fn refused(cx: &mut Context, refusal: Refusal) -> Error {
    cx.tally.fault = refusal.fault;
    refusal.error
}

#[inline(always)]
fn score(cx: &mut Context, distribution: &Value, value: &Value, meter: &mut Meter) -> Result<f64> {
    let log_density = Distribution::of(distribution)?.score(value, meter);
    if log_density.is_err() && value.as_number().is_some_and(f64::is_nan) {
        cx.tally.fault = Some(NumericFault::Undefined);
    }
    log_density
}

fn observe_all(cx: &mut Context, args: &mut [Value], meter: &mut Meter) -> Result<Reply> {
    Distribution::of(&args[0])?;
    let Some(values) = args[1].as_array() else {
        return Err(must_be("in `observe_all`, values", "an array", &args[1]));
    };
    let mut log_weight = 0.0;
    for (index, value) in values.iter().enumerate() {
        meter.burn(2)?;
        log_weight += score(cx, &args[0], value, meter).map_err(|error| {
            if error.is_limit() {
                error
            } else {
                error.about(format!("item {index}"))
            }
        })?;
    }
    weigh("observe_all", cx, log_weight)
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
    // A filter must know which value of an earlier posterior each particle goes on from.
    if let Value::Record(record) = &args[0]
        && (cx.mode == Mode::Tracing || (cx.mode == Mode::Weighing && record.is_a(&POSTERIOR)))
    {
        if let Distribution::Posterior(posterior) = distribution {
            posterior.require_converged()?;
        }
        return Ok(cx.raise(Event::Sample(record.clone())));
    }
    if cx.world.is_enumerated() {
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
    if cx.tally.allowance > 0 {
        let total = cx.tally.log_likelihood + log_weight;
        if total.is_finite() && cx.world.require_no_children("").is_ok() {
            cx.tally.allowance -= 1;
            cx.tally.log_likelihood = total;
            if let Some(each) = &mut cx.tally.log_weights
                && each.len() < each.capacity()
            {
                each.push(log_weight);
            }
            return reply(());
        }
    }
    match cx.mode {
        Mode::Weighing | Mode::Tracing if log_weight < f64::INFINITY => {
            Ok(cx.raise(Event::Weight(log_weight)))
        }
        _ => Err(cannot_weigh(name, cx, log_weight)),
    }
}

#[cold]
fn cannot_weigh(name: &str, cx: &mut Context, log_weight: f64) -> Error {
    if let Mode::Plain | Mode::Pausing | Mode::Searching = cx.mode {
        return Error::bad_argument(format!("`{name}` works only inside a model")).with_hint(
            "pass the model to `infer::fit(|| { .. })`; it does not reach through `w.run`",
        );
    }
    cx.tally.fault = Some(NumericFault::Undefined);
    let message = format!("`{name}` would give this path the log weight {log_weight}");
    Error::bad_argument(message).with_hint(
        "look for a NaN or an infinity in its arguments, such as the logarithm of a negative number",
    )
}
