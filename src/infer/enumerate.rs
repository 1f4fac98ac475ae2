//! Exact inference: a fork for each outcome of each choice, depth first.

use std::ops::Range;

use super::execution::Step;
use super::posterior::{self, Design, Provenance, Sample};
use super::weights::Weights;
use super::{Distribution, Execution, Model, Simulator};
use crate::error::{Code, Error, Result};
use crate::memory::Charge;
use crate::value::{Record, Value};

/// The warning for a model that uses a random answer.
pub const NOT_EXACT: &str = "`enumerate` is not exact here, since its model calls a sampler or a search, whose answer is random; enumerate that too, or use `infer::fit`";

/// An execution that rests at a choice, and the outcomes that are still to be tried.
struct Branch {
    execution: Execution,
    distribution: Record,
    outcomes: Range<usize>,
    log_prior: f64,
}

struct Enumeration<'a> {
    model: &'a Model,
    /// With a limit on its forks, it gives up where it would otherwise fail or be inexact.
    forks_left: Option<usize>,
    branches: Vec<Branch>,
}

pub async fn enumerate(simulator: &mut Simulator<'_>, model: &Model) -> Result<Value> {
    Ok(run(simulator, model, None).await?.into())
}

/// The exact posterior, unless it cannot be had from about this many `paths`.
pub(super) async fn enumerate_up_to(
    simulator: &mut Simulator<'_>,
    model: &Model,
    paths: usize,
) -> Result<Option<Value>> {
    // An error may be the refusal of a draw that it cannot branch at, which a sampler would make.
    let strict = Model {
        drops_errors: false,
        ..model.clone()
    };
    match run(simulator, &strict, Some(2 * paths)).await {
        Err(error) if error.code() == Code::Degenerate || !error.is_catchable_at(model.level) => {
            Err(error)
        }
        Err(_) => Ok(None),
        exact => exact,
    }
}

async fn run(
    simulator: &mut Simulator<'_>,
    model: &Model,
    forks_left: Option<usize>,
) -> Result<Option<Value>> {
    let mut enumeration = Enumeration {
        model,
        forks_left,
        branches: Vec::new(),
    };
    let posterior = enumeration.explore(simulator).await;
    simulator
        .scope
        .discard(enumeration.branches, |branch| &branch.execution.world);
    posterior
}

impl Enumeration<'_> {
    async fn explore(&mut self, simulator: &mut Simulator<'_>) -> Result<Option<Value>> {
        let is_optional = self.forks_left.is_some();
        let mut samples = Vec::new();
        let mut provenance = Provenance::new("enumerate", Design::Exact, 0);
        let mut first = Execution::begin(simulator, self.model)?;
        first.world.mark_enumerated();
        let mut next = Some((first, 0.0));
        let mut _charge = Charge::new(0);
        while let Some((mut execution, log_prior)) = next {
            let step = execution.step(simulator, self.model, usize::MAX).await?;
            if execution.state.has_hidden_draws {
                if is_optional {
                    return Ok(None);
                }
                provenance.design = Design::Weighted;
                simulator.warn(NOT_EXACT.into());
            }
            match step {
                Step::Choice(distribution) => {
                    let Some(outcomes) = Distribution::of_choice(&distribution)?.outcomes() else {
                        if is_optional {
                            return Ok(None);
                        }
                        return Err(execution.located(not_finite(&distribution)));
                    };
                    self.branches.push(Branch {
                        execution,
                        distribution,
                        outcomes: 0..outcomes,
                        log_prior,
                    });
                }
                Step::Done(value) => {
                    let log_weight = log_prior + execution.state.log_likelihood;
                    samples.push(Sample {
                        value,
                        log_weight,
                        score: log_weight,
                        origin: None,
                    });
                    _charge = Charge::new(samples.capacity() * size_of::<Sample>());
                    if self.model.lists_worlds {
                        provenance.worlds.push(execution.world.final_descriptor());
                    }
                    simulator.report("paths", samples.len(), None);
                }
                Step::Observed | Step::Rejected => {}
            }
            next = self.next_path(simulator).await?;
            if self.forks_left == Some(0) {
                return Ok(None);
            }
        }
        if samples.is_empty() {
            return Err(simulator.rejections.degenerate());
        }
        let weights = Weights::from_logs(samples.iter().map(|sample| sample.log_weight).collect());
        provenance.log_evidence = Some(weights.log_total());
        provenance.ess = Some(if is_optional {
            f64::INFINITY
        } else {
            weights.ess()
        });
        provenance.ancestors = samples.len();
        provenance.dropped = simulator.rejections.dropped;
        posterior::build(samples, provenance, &mut simulator.meter).map(Some)
    }

    /// A fork of the deepest branch that has a possible outcome left, given that outcome.
    async fn next_path(
        &mut self,
        simulator: &mut Simulator<'_>,
    ) -> Result<Option<(Execution, f64)>> {
        while let Some(branch) = self.branches.last_mut() {
            simulator.pay(branch.execution.fork_cost()).await?;
            let Some(index) = branch.outcomes.next() else {
                self.branches.pop();
                continue;
            };
            if let Some(left) = &mut self.forks_left {
                *left = left.saturating_sub(1);
            }
            let distribution = Distribution::of_choice(&branch.distribution)?;
            let outcome = distribution.outcome(index);
            let log_prior =
                branch.log_prior + distribution.score_draw(&outcome, &mut simulator.meter)?;
            if log_prior > f64::NEG_INFINITY {
                let mut execution = branch.execution.fork(simulator)?;
                execution.choose(&branch.distribution, outcome)?;
                return Ok(Some((execution, log_prior)));
            }
        }
        Ok(None)
    }
}

fn not_finite(distribution: &Record) -> Error {
    let name = distribution.kind().name;
    Error::bad_argument(format!(
        "`enumerate` needs finitely many outcomes, and `{name}` has infinitely many"
    ))
    .with_hint("use `infer::fit`, or put a grid in `choice([..])`")
}
