//! `infer::`, the methods of inference.

use super::arguments::{self, Options};
use super::world::pay_for_fork;
use super::{fork_options, nested};
use crate::error::{Error, Result};
use crate::infer::{Kernel, Mcmc, Model, Scheme, Simulator, Smc, enumerate};
use crate::runtime::{Function, Request};
use crate::value::Value;
use crate::worlds::{ForkOptions, Scope};

const COMMON: &[&str] = &[
    "seed",
    "effects",
    "stubs",
    "grant",
    "concurrency",
    "on_error",
    "world_policy",
    "systems",
];
const DEFAULT_CONCURRENCY: usize = 16;

pub fn functions() -> Vec<Function> {
    vec![
        nested(
            "infer::smc_infer(model, particles, options?)",
            "Sequential Monte Carlo over a closure without parameters. Options: `resample_threshold` (0.5), \
             `resampling` (\"systematic\", \"stratified\", \"residual\" or \"multinomial\"), and those of every \
             method: `seed`, `world_policy` (\"fresh\", with no systems, or \"fork\"), `systems`, `effects` \
             (none), `stubs`, `grant`, `concurrency` (16) and `on_error` (\"fail\" or \"drop\").",
            |request| Box::pin(smc(request, true)),
        ),
        nested(
            "infer::importance_sampling(model, particles, options?)",
            "Weighted draws from the prior, never resampled.",
            |request| Box::pin(smc(request, false)),
        ),
        nested(
            "infer::kernel_infer(model, samples, options?)",
            "Markov chain Monte Carlo, with `samples` for each chain. Options: `kernel` (\"mh\" or \
             \"random_walk\"), `step` (1.0), `burn` (a tenth) and `chains` (1).",
            |request| Box::pin(mcmc(request)),
        ),
        nested(
            "infer::enumerate(model, options?)",
            "The exact posterior of a model whose choices have finitely many outcomes.",
            |mut request| {
                Box::pin(async move {
                    pay_for_fork(&mut request, 1)?;
                    let (model, fork) = model(
                        &request,
                        Options::new("enumerate", request.arg(1), &[COMMON])?,
                    )?;
                    let mut simulator = begin(&mut request, &fork)?;
                    let posterior = enumerate(&mut simulator, &model).await;
                    simulator.end(posterior)
                })
            },
        ),
    ]
}

/// Opens the scope of an inference or a search.
pub fn begin<'a>(request: &'a mut Request, fork: &ForkOptions) -> Result<Simulator<'a>> {
    let interpreter = request.interpreter();
    let is_nested = request.cx.world.is_simulated();
    let scope = Scope::open(request.cx.world, fork, interpreter)?;
    Simulator::new(
        request.cx.runtime,
        request.cx.output,
        request.meter,
        scope,
        is_nested,
    )
}

fn model(request: &Request, options: Options) -> Result<(Model, ForkOptions)> {
    let function = arguments::function(request.arg(0), "the model")?;
    let forks = options
        .choice("world_policy", &[("fresh", false), ("fork", true)])?
        .unwrap_or(false);
    let defaults = ForkOptions::new().purpose("particle").effects(&[]);
    let fork = fork_options::read(
        options,
        if forks {
            defaults
        } else {
            defaults.systems(&[])
        },
        request,
    )?;
    if !forks
        && fork
            .systems
            .as_ref()
            .is_none_or(|systems| !systems.is_empty())
    {
        return Err(Error::bad_argument(
            "fresh particles have no systems, so `systems` cannot give them any",
        )
        .with_hint("add `world_policy: \"fork\"`"));
    }
    let model = Model {
        function,
        closures: request.closures(),
        drops_errors: options
            .choice("on_error", &[("fail", false), ("drop", true)])?
            .unwrap_or(false),
        level: request.meter.level(),
        lists_worlds: forks,
        has_grant: !fork.grant.is_empty(),
        concurrency: options
            .count("concurrency", 1)?
            .unwrap_or(DEFAULT_CONCURRENCY),
    };
    Ok((model, fork))
}

async fn smc(mut request: Request<'_, '_>, resamples: bool) -> Result<Value> {
    pay_for_fork(&mut request, 2)?;
    let options = match resamples {
        true => Options::new(
            "smc_infer",
            request.arg(2),
            &[&["resample_threshold", "resampling"], COMMON],
        )?,
        false => Options::new("importance_sampling", request.arg(2), &[COMMON])?,
    };
    let (model, fork) = model(&request, options)?;
    let scheme = options
        .choice("resampling", &Scheme::NAMED)?
        .unwrap_or(Scheme::Systematic);
    let threshold = options
        .number("resample_threshold", 0.0..=1.0, "a number from 0 to 1")?
        .unwrap_or(0.5);
    let particles = arguments::count(request.arg(1), "the number of particles", 1)?;
    let mut simulator = begin(&mut request, &fork)?;
    let posterior = Smc {
        particles,
        resampling: resamples.then_some((scheme, threshold)),
    }
    .infer(&mut simulator, &model)
    .await;
    simulator.end(posterior)
}

async fn mcmc(mut request: Request<'_, '_>) -> Result<Value> {
    pay_for_fork(&mut request, 2)?;
    let options = Options::new(
        "kernel_infer",
        request.arg(2),
        &[&["kernel", "step", "burn", "chains"], COMMON],
    )?;
    let (model, fork) = model(&request, options)?;
    let samples = arguments::count(request.arg(1), "the number of samples", 1)?;
    let step = options
        .number(
            "step",
            f64::MIN_POSITIVE..=f64::MAX,
            "a finite number above 0",
        )?
        .unwrap_or(1.0);
    let kernels = [
        ("mh", Kernel::Prior),
        ("random_walk", Kernel::RandomWalk(step)),
    ];
    let method = Mcmc {
        samples,
        burn: options.count("burn", 0)?.unwrap_or(samples / 10),
        chains: options.count("chains", 1)?.unwrap_or(1),
        kernel: options.choice("kernel", &kernels)?.unwrap_or(Kernel::Prior),
    };
    let mut simulator = begin(&mut request, &fork)?;
    let posterior = method.infer(&mut simulator, &model).await;
    simulator.end(posterior)
}
