//! Exact inference: a fork for each outcome of each choice, depth first.

use super::execution::Step;
use super::model::{LastRejection, Rejection};
use super::posterior::{self, Diagnostics, Sample, Weights};
use super::{Distribution, Execution, Model, Simulator};
use crate::error::{Error, Result};
use crate::memory::Charge;
use crate::value::{Record, Value};

/// A path that rests at a choice, and the outcomes that are still to be tried.
struct Branch {
    execution: Execution,
    distribution: Record,
    outcomes: std::ops::Range<usize>,
    log_prior: f64,
}

pub async fn enumerate(simulator: &mut Simulator<'_>, model: &Model) -> Result<Value> {
    let mut branches = Vec::new();
    let posterior = explore(simulator, model, &mut branches).await;
    simulator
        .scope
        .discard(branches, |branch| &branch.execution.world);
    posterior
}

async fn explore(
    simulator: &mut Simulator<'_>,
    model: &Model,
    branches: &mut Vec<Branch>,
) -> Result<Value> {
    let (mut samples, mut about, mut last_rejection) =
        (Vec::new(), Diagnostics::default(), LastRejection::NONE);
    let mut first = Execution::begin(simulator, model)?;
    first.world.mark_enumerated();
    let (mut next, mut _charge) = (Some((first, 0.0)), Charge::new(0));
    while let Some((mut execution, log_prior)) = next {
        match execution.step(simulator, model).await? {
            Step::Choice(distribution) => {
                let outcomes =
                    Distribution::in_record(&distribution).and_then(Distribution::outcomes);
                let outcomes =
                    0..outcomes.ok_or_else(|| execution.located(not_finite(&distribution)))?;
                branches.push(Branch {
                    execution,
                    distribution,
                    outcomes,
                    log_prior,
                });
            }
            Step::Done(value) => {
                let log_weight = log_prior + execution.state.log_likelihood;
                samples.push(Sample {
                    value,
                    log_weight,
                    score: log_weight,
                });
                _charge = Charge::new(samples.capacity() * size_of::<Sample>());
                about.worlds.extend(
                    model
                        .lists_worlds
                        .then(|| execution.world.final_descriptor()),
                );
                simulator.report("paths", samples.len(), None);
            }
            Step::Rejected(rejection) => {
                about.dropped += usize::from(matches!(rejection, Rejection::Dropped(_)));
                last_rejection.record(rejection, execution.state.observations);
            }
        }
        next = next_path(simulator, branches).await?;
    }
    if samples.is_empty() {
        return Err(last_rejection.rejection.degenerate());
    }
    let weights = Weights::from_logs(samples.iter().map(|sample| sample.log_weight).collect());
    (about.log_evidence, about.ancestors) = (Some(weights.log_total()), samples.len());
    posterior::build(samples, about, &mut simulator.meter)
}

/// A fork of the deepest branch that has a possible outcome left, given that outcome.
async fn next_path(
    simulator: &mut Simulator<'_>,
    branches: &mut Vec<Branch>,
) -> Result<Option<(Execution, f64)>> {
    while let Some(branch) = branches.last_mut() {
        simulator.pay(branch.execution.fork_cost()).await?;
        let Some((index, distribution)) = branch
            .outcomes
            .next()
            .zip(Distribution::in_record(&branch.distribution))
        else {
            branches.pop();
            continue;
        };
        let outcome = distribution.outcome(index);
        let log_prior =
            branch.log_prior + distribution.score_draw(&outcome, &mut simulator.meter)?;
        if log_prior > f64::NEG_INFINITY {
            let mut execution = branch.execution.fork(simulator)?;
            execution.choose(distribution.value_of(outcome));
            return Ok(Some((execution, log_prior)));
        }
    }
    Ok(None)
}

fn not_finite(distribution: &Record) -> Error {
    let name = distribution.kind().name;
    Error::bad_argument(format!(
        "`enumerate` needs finitely many outcomes, and `{name}` has infinitely many"
    ))
    .with_hint("use `smc_infer` or `kernel_infer`, or put a grid in `choice([..])`")
}
