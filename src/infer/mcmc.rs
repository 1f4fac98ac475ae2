//! Metropolis-Hastings over a model's choices. A move resumes a fork of the path at the choice that
//! it changes, so the earlier work and its weight are kept, and a rejected move leaves no writes.

use std::collections::VecDeque;

use foldhash::HashMap;
use rand::RngExt;
use rand_distr::StandardNormal;

use super::execution::Step;
use super::model::{LastRejection, Rejection};
use super::posterior::{self, Diagnostics, Sample};
use super::{Distribution, Execution, Model, Simulator, chains};
use crate::error::{Error, Result};
use crate::memory::Charge;
use crate::value::{Record, Value};

/// How often the later choices are drawn afresh instead of kept. Without that, a chain could not
/// pass between states whose later choices have no value in common.
const REGENERATE: f64 = 0.1;
/// How many draws from the prior may be tried for a first state, at the least.
const MIN_ATTEMPTS: usize = 10_000;

#[derive(Clone, Copy)]
pub enum Kernel {
    /// A new value from the choice's own distribution.
    Prior,
    /// A normal step of this size, where the choice is a real number.
    RandomWalk(f64),
}

pub struct Mcmc {
    /// For each chain, after the burn-in.
    pub samples: usize,
    pub burn: usize,
    pub chains: usize,
    pub kernel: Kernel,
}

/// One choice, with the path as it was just before.
struct Site {
    before: Execution,
    address: u64,
    distribution: Record,
    draw: Value,
    log_prior: f64,
}

/// The choices of an execution from some point on, and how it ended.
struct Trace {
    sites: Vec<Site>,
    log_weight: f64,
    value: Value,
    end: Execution,
}

/// Pairs new choices with old ones: the nth at an address with the nth at the same address.
struct Reuse<'a> {
    /// The old choices, for as long as the new ones have come in the same order.
    in_step: &'a [Site],
    by_address: HashMap<u64, VecDeque<&'a Site>>,
}

impl<'a> Reuse<'a> {
    fn of(sites: &'a [Site]) -> Self {
        Self {
            in_step: sites,
            by_address: HashMap::default(),
        }
    }

    fn take(&mut self, address: u64) -> Option<&'a Site> {
        if self
            .in_step
            .first()
            .is_some_and(|next| next.address == address)
        {
            return self.in_step.split_off_first();
        }
        for site in std::mem::take(&mut self.in_step) {
            self.by_address
                .entry(site.address)
                .or_default()
                .push_back(site);
        }
        self.by_address.get_mut(&address)?.pop_front()
    }
}

fn view(distribution: &Record) -> Result<Distribution<'_>> {
    Distribution::in_record(distribution)
        .ok_or_else(|| Error::runtime("the choice has no distribution"))
}

struct Chain<'a, 'j> {
    simulator: &'a mut Simulator<'j>,
    model: &'a Model,
    dropped: usize,
    last_rejection: LastRejection,
}

impl Chain<'_, '_> {
    /// Runs `path` to its end, unless it proves impossible. With the trace comes the log of how much
    /// likelier the reused choices have become.
    async fn finish(
        &mut self,
        mut execution: Execution,
        mut reuse: Reuse<'_>,
    ) -> Result<Option<(Trace, f64)>> {
        let (mut sites, mut log_gain) = (Vec::new(), 0.0);
        loop {
            self.simulator.pay(execution.fork_cost()).await?;
            let distribution = match execution.step(self.simulator, self.model).await? {
                Step::Choice(distribution) => distribution,
                Step::Done(value) => {
                    return Ok(Some((
                        Trace {
                            sites,
                            log_weight: execution.state.log_likelihood,
                            value,
                            end: execution,
                        },
                        log_gain,
                    )));
                }
                Step::Rejected(rejection) => {
                    self.dropped += usize::from(matches!(rejection, Rejection::Dropped(_)));
                    self.last_rejection
                        .record(rejection, execution.state.observations);
                    return Ok(None);
                }
            };
            let (address, prior, meter) = (
                execution.state.computation.address(),
                view(&distribution)?,
                &mut self.simulator.meter,
            );
            let old = reuse
                .take(address)
                .filter(|old| can_reuse(&old.distribution, &distribution));
            let draw = old.map_or_else(
                || prior.draw(&mut execution.world.stream_mut().rng, meter),
                |old| Ok(old.draw.clone()),
            )?;
            let log_prior = prior.score_kept_draw(&draw, meter)?;
            log_gain += old.map_or(0.0, |old| log_prior - old.log_prior);
            if log_gain == f64::NEG_INFINITY {
                return Ok(None);
            }
            let before = execution.fork(self.simulator)?;
            execution.choose(prior.value_of(draw.clone()));
            sites.push(Site {
                before,
                address,
                distribution,
                draw,
                log_prior,
            });
        }
    }

    async fn draw_from_prior(&mut self) -> Result<Option<Trace>> {
        let execution = Execution::begin(self.simulator, self.model)?;
        Ok(self
            .finish(execution, Reuse::of(&[]))
            .await?
            .map(|(trace, _)| trace))
    }

    async fn begin(&mut self, attempts: usize) -> Result<Trace> {
        for _ in 0..attempts {
            if let Some(trace) = self.draw_from_prior().await? {
                return Ok(trace);
            }
        }
        Err(self.last_rejection.rejection.clone().degenerate())
    }

    /// `log_gain` is the part of the acceptance ratio that the weights and the numbers of choices leave.
    fn accepts(&mut self, old: &Trace, new_log_weight: f64, new_len: usize, log_gain: f64) -> bool {
        let selection = ((old.sites.len() + 1) as f64 / (new_len + 1) as f64).ln();
        self.simulator.scope.stream.rng.random::<f64>().ln()
            < new_log_weight - old.log_weight + log_gain + selection
    }

    /// Proposes to change one choice, or to start again, which is how what comes before the first
    /// choice gets to vary.
    async fn step(&mut self, trace: &mut Trace, kernel: Kernel) -> Result<()> {
        let (rng, meter) = (
            &mut self.simulator.scope.stream.rng,
            &mut self.simulator.meter,
        );
        let at = rng.random_range(0..=trace.sites.len() as u64) as usize;
        let Some(site) = trace.sites.get(at) else {
            if let Some(new) = self.draw_from_prior().await?
                && self.accepts(trace, new.log_weight, new.sites.len(), 0.0)
            {
                *trace = new;
            }
            return Ok(());
        };
        let prior = view(&site.distribution)?;
        let (draw, is_walk) = match (kernel, &site.draw) {
            (Kernel::RandomWalk(step), Value::Float(x)) if prior.is_continuous() => (
                (x + step * rng.sample::<f64, _>(StandardNormal)).into(),
                true,
            ),
            _ => (prior.draw(rng, meter)?, false),
        };
        let log_prior = prior.score_kept_draw(&draw, meter)?;
        if log_prior == f64::NEG_INFINITY {
            return Ok(());
        }
        let own_gain = if is_walk {
            log_prior - site.log_prior
        } else {
            0.0
        };
        let later = if rng.random_bool(REGENERATE) {
            &[]
        } else {
            &trace.sites[at + 1..]
        };
        let mut execution = site.before.fork(self.simulator)?;
        execution.choose(prior.value_of(draw.clone()));
        if let Some((new, gain)) = self.finish(execution, Reuse::of(later)).await?
            && self.accepts(
                trace,
                new.log_weight,
                at + 1 + new.sites.len(),
                own_gain + gain,
            )
        {
            (trace.sites[at].draw, trace.sites[at].log_prior) = (draw, log_prior);
            trace.sites.splice(at + 1.., new.sites);
            (trace.log_weight, trace.value, trace.end) = (new.log_weight, new.value, new.end);
        }
        Ok(())
    }
}

/// Whether a draw from `old` can be scored by `new`. It must hold both ways, or a move could not be undone.
fn can_reuse(old: &Record, new: &Record) -> bool {
    match (Distribution::in_record(old), Distribution::in_record(new)) {
        (Some(Distribution::Dirichlet(old)), Some(Distribution::Dirichlet(new))) => {
            old.len() == new.len()
        }
        (Some(Distribution::Posterior(_)), _) => old.is(new),
        _ => old.is_a(new.kind()),
    }
}

impl Mcmc {
    pub async fn infer(&self, simulator: &mut Simulator<'_>, model: &Model) -> Result<Value> {
        let (kept, steps) = (
            self.samples.saturating_mul(self.chains),
            self.burn.saturating_add(self.samples),
        );
        simulator.meter.reserve_each(kept, size_of::<Sample>())?;
        let (mut samples, _charge) = (
            Vec::with_capacity(kept),
            Charge::new(kept * size_of::<Sample>()),
        );
        let mut about = Diagnostics {
            ancestors: self.chains,
            ..Diagnostics::default()
        };
        let mut chain = Chain {
            simulator,
            model,
            dropped: 0,
            last_rejection: LastRejection::NONE,
        };
        for number in 0..self.chains {
            let mut trace = chain.begin(steps.max(MIN_ATTEMPTS)).await?;
            let mut moved = Ok(());
            for step in 0..steps {
                moved = chain
                    .step(&mut trace, self.kernel)
                    .await
                    .and(chain.simulator.pay(16).await);
                if moved.is_err() {
                    break;
                }
                if step >= self.burn {
                    samples.push(Sample {
                        value: trace.value.clone(),
                        log_weight: 0.0,
                        score: trace.log_weight,
                    });
                }
                chain.simulator.report(
                    "samples",
                    number * steps + step,
                    steps.checked_mul(self.chains),
                );
            }
            about.worlds.extend(
                model
                    .lists_worlds
                    .then(|| trace.end.world.final_descriptor()),
            );
            let paths = trace
                .sites
                .into_iter()
                .map(|site| site.before)
                .chain([trace.end]);
            chain
                .simulator
                .scope
                .discard(paths.collect(), |execution| &execution.world);
            moved?;
        }
        about.dropped = chain.dropped;
        let mixing = chains::mixing(&samples, self.chains, &mut simulator.meter)?;
        if self.chains > 1 && mixing.r_hat > 1.05 {
            simulator.warn(format!(
                "the chains disagree (R-hat {:.2}); take more samples, or try another `kernel` or `step`",
                mixing.r_hat
            ));
        } else if mixing.ess < 10.0 && kept >= 100 {
            simulator.warn(format!("the chain has hardly moved (ess {:.1}); take more samples, or try another `kernel` or `step`", mixing.ess));
        }
        (about.ess, about.r_hat) = (Some(mixing.ess), Some(mixing.r_hat));
        posterior::build(samples, about, &mut simulator.meter)
    }
}
