//! Exact inference: a fork for each outcome of each choice, depth first.

use super::job::{LastRemoval, Removal};
use super::particle::{Path, Step};
use super::posterior::{self, Diagnostics, Sample, Weights};
use super::{Distribution, Job, Model};
use crate::value::{Charge, Error, Record, Result, Value};

/// A path that rests at a choice, and the outcomes that are still to be tried.
struct Branch {
    path: Path,
    distribution: Record,
    outcomes: std::ops::Range<usize>,
    log_weight: f64,
}

pub async fn enumerate(job: &mut Job<'_>, model: &Model) -> Result<Value> {
    let mut branches = Vec::new();
    let posterior = explore(job, model, &mut branches).await;
    job.scope.discard(branches, |branch| &branch.path.world);
    posterior
}

async fn explore(job: &mut Job<'_>, model: &Model, branches: &mut Vec<Branch>) -> Result<Value> {
    let (mut samples, mut about, mut last_removal) =
        (Vec::new(), Diagnostics::default(), LastRemoval::NONE);
    let mut first = Path::begin(job, model)?;
    first.world.enumerated = true;
    let (mut next, mut _charge) = (Some((first, 0.0)), Charge::new(0));
    while let Some((mut path, mut log_weight)) = next {
        match path.step(job, model, &mut log_weight).await? {
            Step::Choice(distribution) => {
                let outcomes =
                    Distribution::in_record(&distribution).and_then(Distribution::outcomes);
                let outcomes =
                    0..outcomes.ok_or_else(|| path.located(not_finite(&distribution)))?;
                branches.push(Branch {
                    path,
                    distribution,
                    outcomes,
                    log_weight,
                });
            }
            Step::Done(value) => {
                samples.push(Sample {
                    value,
                    log_weight,
                    score: log_weight,
                });
                _charge = Charge::new(samples.capacity() * size_of::<Sample>());
                about
                    .worlds
                    .extend(model.lists_worlds.then(|| path.world.final_descriptor()));
                job.report("paths", samples.len(), None);
            }
            Step::Removed(removal) => {
                about.dropped += usize::from(matches!(removal, Removal::Dropped(_)));
                last_removal.note(removal, path.observations);
            }
        }
        next = next_path(job, branches).await?;
    }
    if samples.is_empty() {
        return Err(last_removal.removal.degenerate());
    }
    let weights = Weights::from_logs(samples.iter().map(|sample| sample.log_weight).collect());
    (about.log_evidence, about.ancestors) = (Some(weights.log_total()), samples.len());
    posterior::build(samples, about, &mut job.meter)
}

/// A fork of the deepest branch that has a possible outcome left, given that outcome.
async fn next_path(job: &mut Job<'_>, branches: &mut Vec<Branch>) -> Result<Option<(Path, f64)>> {
    while let Some(branch) = branches.last_mut() {
        job.pay(32 + branch.path.computation.bytes() / 32).await?;
        let Some((index, distribution)) = branch
            .outcomes
            .next()
            .zip(Distribution::in_record(&branch.distribution))
        else {
            branches.pop();
            continue;
        };
        let outcome = distribution.outcome(index);
        let log_weight = branch.log_weight + distribution.score_draw(&outcome, &mut job.meter)?;
        if log_weight > f64::NEG_INFINITY {
            let mut path = branch.path.fork(job)?;
            path.computation.answer(Ok(distribution.value_of(outcome)));
            return Ok(Some((path, log_weight)));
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
