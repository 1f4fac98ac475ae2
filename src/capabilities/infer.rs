//! `infer::`, the methods of inference.

use super::arguments::{self, Options};
use super::world::pay_for_fork;
use super::{fork_options, nested};
use crate::error::{Error, Result};
use crate::infer::{
    AMPLE_ESS, ConvergenceCheck, Fit, KernelKind, Mcmc, Model, NOT_EXACT, Posterior, Resampling,
    Scheme, Simulator, Smc, Tolerance, enumerate,
};
use crate::runtime::{CapabilityFunction, Mode, Request};
use crate::value::Value;
use crate::worlds::{ForkOptions, Scope};

const COMMON: &[&str] = &[
    "seed",
    "stubs",
    "concurrency",
    "on_error",
    "world_policy",
    "systems",
    "check",
];
/// The options with which a model makes live calls or spends.
const LIVE: &[&str] = &["effects", "grant"];
const DEFAULT_CONCURRENCY: usize = 16;
const DEFAULT_PGAS_PARTICLES: usize = 32;

pub fn functions() -> Vec<CapabilityFunction> {
    vec![
        nested(
            "infer::fit(model, options?)",
            "The posterior of a closure without parameters. It picks and tunes a method, and runs until every \
             number in the result has an effective sample size of `ess` (400). It also takes the options of \
             every method: `seed`, `world_policy` (\"fresh\", with no systems, or \"fork\"), `systems`, `stubs`, \
             `concurrency` (16), `on_error` (\"fail\" or \"drop\") and `check` (\"refuse\" or \"warn\"). The other \
             methods add `effects` (none) and `grant`.",
            |request| Box::pin(infer(request, fit)),
        ),
        nested(
            "infer::smc_infer(model, particles, options?)",
            "Sequential Monte Carlo. Options: `moves` (true), `resample_threshold` (0.5) and `resampling` \
             (\"systematic\", \"stratified\", \"residual\" or \"multinomial\").",
            |request| Box::pin(infer(request, smc)),
        ),
        nested(
            "infer::importance_sampling(model, particles, options?)",
            "Weighted draws from the prior, never resampled.",
            |request| Box::pin(infer(request, importance_sampling)),
        ),
        nested(
            "infer::kernel_infer(model, samples, options?)",
            "Markov chain Monte Carlo. Four chains share `samples`, or each of `chains` takes as many. Options: \
             `kernel` (\"adaptive\", \"pgas\", \"mh\" or \"random_walk\"), `burn`, `particles` (32, for \"pgas\") \
             and `step` (1.0, for \"random_walk\").",
            |request| Box::pin(infer(request, mcmc)),
        ),
        nested(
            "infer::enumerate(model, options?)",
            "The exact posterior of a model whose choices have finitely many outcomes.",
            |request| Box::pin(infer(request, enumeration)),
        ),
    ]
}

enum Method {
    Fit(Fit),
    Smc(Smc),
    Mcmc(Mcmc),
    Enumerate,
}

/// Reads a method and its options from the arguments after the model.
type MethodReader = fn(&[Value]) -> Result<(Method, Options<'_>)>;

async fn infer(mut request: Request<'_, '_>, read: MethodReader) -> Result<Value> {
    let (method, model, fork) = {
        let (method, options) = read(&request.args[1..])?;
        let tolerance = match method {
            Method::Enumerate => Tolerance::None,
            _ => Tolerance::Overflow,
        };
        let (model, fork) = model(&request, options, tolerance)?;
        (method, model, fork)
    };
    let options_at = match method {
        Method::Fit(_) | Method::Enumerate => 1,
        Method::Smc(_) | Method::Mcmc(_) => 2,
    };
    pay_for_fork(&mut request, options_at)?;
    let mut simulator = begin(&mut request, &fork)?;
    // Each is boxed, since a model that calls inference nests these futures on the stack.
    let result = match method {
        Method::Fit(fit) => Box::pin(fit.infer(&mut simulator, &model)).await,
        Method::Smc(smc) => Box::pin(smc.infer(&mut simulator, &model)).await,
        Method::Mcmc(mcmc) => Box::pin(mcmc.infer(&mut simulator, &model)).await,
        Method::Enumerate => Box::pin(enumerate(&mut simulator, &model)).await,
    };
    let posterior = simulator.end_inference(result)?;
    if !Posterior::of(&posterior)?.is_exact() {
        note_random_answer(&mut request);
    }
    Ok(posterior)
}

/// Tells an enumeration that the call's answer is random, so that its own is not exact.
pub fn note_random_answer(request: &mut Request) {
    let cx = &mut *request.cx;
    cx.tally.has_hidden_draws = true;
    // From a child's `run`, only the output leads back to it.
    if cx.world.is_enumerated() && cx.mode != Mode::Tracing {
        cx.output.warn(NOT_EXACT.into());
    }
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

fn model(
    request: &Request,
    options: Options,
    tolerance: Tolerance,
) -> Result<(Model, ForkOptions)> {
    let function = arguments::function(request.arg(0), "the model")?;
    let forks = options
        .choice("world_policy", &[("fresh", false), ("fork", true)])?
        .unwrap_or(false);
    let mut defaults = ForkOptions::new().purpose("particle").effects(&[]);
    if !forks {
        defaults = defaults.systems(&[]);
    }
    let fork = fork_options::read(options, defaults, request)?;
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
        has_effects: fork
            .narrowing
            .effects
            .as_ref()
            .is_none_or(|effects| !effects.is_empty()),
        tolerance,
        concurrency: options
            .count("concurrency", 1)?
            .unwrap_or(DEFAULT_CONCURRENCY),
    };
    Ok((model, fork))
}

fn check(options: Options) -> Result<ConvergenceCheck> {
    let check = options.choice(
        "check",
        &[
            ("refuse", ConvergenceCheck::Refuse),
            ("warn", ConvergenceCheck::Warn),
        ],
    )?;
    Ok(check.unwrap_or(ConvergenceCheck::Refuse))
}

fn fit(args: &[Value]) -> Result<(Method, Options<'_>)> {
    let given = arguments::optional(args, 0);
    let is_given = |name: &&&str| given.as_map().is_some_and(|map| map.field(name).is_some());
    if let Some(name) = LIVE.iter().find(is_given) {
        let message =
            format!("`fit` has no option {name:?}, since it runs the model as often as it needs");
        return Err(Error::bad_argument(message).with_hint(
            "`infer::smc_infer` runs such a model once for each particle; or answer its calls with `stubs`",
        ));
    }
    let options = Options::new("fit", given, &[&["ess"], COMMON])?;
    let ess = options.number("ess", 1.0..=1e9, "a number from 1 to 1e9")?;
    let fit = Fit {
        ess: ess.unwrap_or(AMPLE_ESS),
        check: check(options)?,
    };
    Ok((Method::Fit(fit), options))
}

fn enumeration(args: &[Value]) -> Result<(Method, Options<'_>)> {
    let options = Options::new("enumerate", arguments::optional(args, 0), &[COMMON, LIVE])?;
    check(options)?;
    Ok((Method::Enumerate, options))
}

fn smc(args: &[Value]) -> Result<(Method, Options<'_>)> {
    let own = ["moves", "resample_threshold", "resampling"];
    let options = Options::new(
        "smc_infer",
        arguments::optional(args, 1),
        &[&own, COMMON, LIVE],
    )?;
    let scheme = options.choice("resampling", &Scheme::NAMED)?;
    let threshold = options.number("resample_threshold", 0.0..=1.0, "a number from 0 to 1")?;
    let moves = options.read("moves", |given, what| match given {
        Value::Bool(moves) => Ok(*moves),
        _ => Err(arguments::must_be(what, "true or false", given)),
    })?;
    let smc = Smc {
        particles: arguments::count(&args[0], "the number of particles", 1)?,
        resampling: Some(Resampling {
            scheme: scheme.unwrap_or(Resampling::DEFAULT.scheme),
            threshold: threshold.unwrap_or(Resampling::DEFAULT.threshold),
        }),
        moves: moves.unwrap_or(true),
        check: check(options)?,
    };
    Ok((Method::Smc(smc), options))
}

fn importance_sampling(args: &[Value]) -> Result<(Method, Options<'_>)> {
    let options = Options::new(
        "importance_sampling",
        arguments::optional(args, 1),
        &[COMMON, LIVE],
    )?;
    let smc = Smc {
        particles: arguments::count(&args[0], "the number of particles", 1)?,
        resampling: None,
        moves: false,
        check: check(options)?,
    };
    Ok((Method::Smc(smc), options))
}

fn mcmc(args: &[Value]) -> Result<(Method, Options<'_>)> {
    let own = ["kernel", "step", "particles", "burn", "chains"];
    let options = Options::new(
        "kernel_infer",
        arguments::optional(args, 1),
        &[&own, COMMON, LIVE],
    )?;
    let step = options.number(
        "step",
        f64::MIN_POSITIVE..=f64::MAX,
        "a finite number above 0",
    )?;
    let particles = options.count("particles", 2)?;
    let kernels = [
        ("adaptive", KernelKind::Adaptive),
        (
            "pgas",
            KernelKind::ParticleGibbs(particles.unwrap_or(DEFAULT_PGAS_PARTICLES)),
        ),
        ("mh", KernelKind::Prior),
        ("random_walk", KernelKind::RandomWalk(step.unwrap_or(1.0))),
    ];
    let kernel = options
        .choice("kernel", &kernels)?
        .or(step.map(KernelKind::RandomWalk));
    let kernel = kernel.unwrap_or(KernelKind::Adaptive);
    if particles.is_some() && !matches!(kernel, KernelKind::ParticleGibbs(_)) {
        return Err(
            Error::bad_argument("only the kernel \"pgas\" has `particles`")
                .with_hint("add `kernel: \"pgas\"`"),
        );
    }
    let mcmc = Mcmc {
        samples: arguments::count(&args[0], "the number of samples", 1)?,
        chains: options.count("chains", 1)?,
        burn: options.count("burn", 0)?,
        kernel,
        check: check(options)?,
    };
    Ok((Method::Mcmc(mcmc), options))
}
