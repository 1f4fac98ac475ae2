//! Lockstep gives the same bits as single particles, and keeps to the limits.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use manyworlds::{Code, Limits, Lockstep};
use tracing::span;

use crate::common::{builder, cases, code, show};
use crate::inference::models::{ModelGenerator, PRELUDE};

/// Counts how often particles leave lockstep.
struct Departures(Arc<AtomicUsize>);

impl tracing::Subscriber for Departures {
    fn enabled(&self, metadata: &tracing::Metadata) -> bool {
        metadata.target().contains("lockstep")
    }

    fn event(&self, _: &tracing::Event) {
        self.0.fetch_add(1, Relaxed);
    }

    fn new_span(&self, _: &span::Attributes) -> span::Id {
        span::Id::from_u64(1)
    }

    fn record(&self, _: &span::Id, _: &span::Record) {}
    fn record_follows_from(&self, _: &span::Id, _: &span::Id) {}
    fn enter(&self, _: &span::Id) {}
    fn exit(&self, _: &span::Id) {}
}

/// All that a script says, and whether its particles stayed in lockstep.
fn run(script: &str, lockstep: Lockstep, threads: usize) -> (String, bool) {
    let printed = Arc::new(std::sync::Mutex::new(String::new()));
    let lines = printed.clone();
    let host = builder().lockstep(lockstep).threads(threads);
    let host = host.on_print(move |line| *lines.lock().unwrap() += line);
    let world = host.build().unwrap().main().unwrap();
    let departures = Arc::new(AtomicUsize::new(0));
    let result =
        tracing::subscriber::with_default(Departures(departures.clone()), || world.eval(script));
    let said = match result {
        Ok(value) => format!("{value:?}"),
        Err(error) if error.code() == Code::Syntax => panic!("{}", error.render(false)),
        Err(error) => error.render(false),
    };
    (
        format!("{said}{}", printed.lock().unwrap()),
        departures.load(Relaxed) == 0,
    )
}

/// Checks that no way of running `script` changes a bit. Gives what it says, and whether the
/// particles stayed in `lockstep`.
#[track_caller]
fn same_bits(script: &str, lockstep: Lockstep) -> (String, bool) {
    let (single, _) = run(script, Lockstep::Never, 1);
    let mut stays = false;
    for (way, threads) in [(Lockstep::WhilePossible, 1), (Lockstep::WhileFaster, 3)] {
        let (grouped, stayed) = run(script, way, threads);
        let common = single
            .bytes()
            .zip(grouped.bytes())
            .take_while(|(a, b)| a == b)
            .count();
        let near =
            |said: &str| String::from_iter(said.chars().skip(common.saturating_sub(100)).take(400));
        assert!(
            single == grouped,
            "{script}\n{way:?} gave\n{}\nand not\n{}",
            near(&grouped),
            near(&single)
        );
        stays |= stayed && way == lockstep;
    }
    (single, stays)
}

const REPORT: &str = "[p.values, p.weights, p.log_evidence, p.ess, p.ancestors, p.dropped, p.best(), sample(uniform(0, 1))]";

fn generated(seed: u64, call: impl FnOnce(&mut ModelGenerator) -> String) -> String {
    let mut generator = ModelGenerator::new(seed);
    let model = generator.model();
    format!(
        "{PRELUDE} kb::put(\"base\", 0.5);
        let earlier = infer::importance_sampling(|| sample(normal(0, 1)), 20);
        let model = {model};
        let p = {};
        {REPORT}",
        call(&mut generator)
    )
}

#[test]
fn generated_models_give_the_same_bits_in_a_filter() {
    let count = cases(400);
    let mut stayed = 0;
    let mut succeeded = 0;
    for seed in 0..count {
        let script = generated(seed, |generator| {
            let particles = generator.pick(&[1, 7, 40, 40, 90]);
            let options = generator.options();
            match generator.pick(&[
                "",
                "systematic",
                "systematic",
                "stratified",
                "residual",
                "multinomial",
            ]) {
                "" => format!("infer::importance_sampling(model, {particles}, #{{{options}}})"),
                scheme => format!(
                    "infer::smc_infer(model, {particles}, #{{{options}, resampling: \"{scheme}\", resample_threshold: {}}})",
                    generator.pick(&[0.5, 1.0])
                ),
            }
        });
        let (said, stays) = same_bits(&script, Lockstep::WhilePossible);
        succeeded += u64::from(said.starts_with('['));
        stayed += u64::from(stays && said.starts_with('['));
    }
    assert!(
        succeeded > count * 3 / 4,
        "{succeeded} of {count} gave a posterior"
    );
    assert!(stayed > count / 2, "{stayed} of {count} stayed in lockstep");
}

#[test]
fn generated_models_give_the_same_bits_in_chains() {
    let count = cases(12);
    let mut succeeded = 0;
    for seed in 0..count {
        let script = generated(seed, |generator| {
            format!(
                "infer::kernel_infer(model, 64, #{{{}}})",
                generator.options()
            )
        });
        let (said, _) = same_bits(&script, Lockstep::WhilePossible);
        succeeded += u64::from(said.starts_with('['));
    }
    assert!(
        succeeded > count / 2,
        "{succeeded} of {count} gave a posterior"
    );
}

#[test]
fn a_fit_gives_the_same_bits() {
    for (prior, step) in [
        (
            "let noise = abs(sample(normal(0, 2))); condition(level < 4.0);",
            "",
        ),
        (
            "let noise = if sample(bernoulli(0.5)) { 1.0 } else { sample(gamma(2, 1)) };",
            "",
        ),
        (
            "let noise = 1.0; let drift = sample(normal(0, 0.1));",
            "level = sample(normal(level + drift, 0.5));",
        ),
    ] {
        let script = format!(
            "let p = infer::fit(|| {{
                let level = sample(normal(0, 5)); {prior}
                for t in 0..12 {{ {step} observe(normal(level, noise), 2.0 + sin(t)); }}
                [level, noise]
            }}, #{{ess: 20, check: \"warn\"}});
            {REPORT}"
        );
        let (said, stays) = same_bits(&script, Lockstep::WhilePossible);
        assert!(stays && said.starts_with('['), "{prior}\n{said:.300}");
    }
}

/// A filter over `steps` observations, of a model that also does `step` at each and gives `result`.
fn filter(step: &str, result: &str, steps: usize, particles: usize) -> String {
    format!(
        "let p = infer::smc_infer(|| {{
            let drift = sample(normal(0, 0.1)); let x = 0.0; let path = []; let s = #{{wild: false}};
            for t in 0..{steps} {{
                x = sample(normal(x, 1.0));
                observe(normal(x, 1.0), 3.0 * sin(t * 0.3));
                {step}
            }}
            {result}
        }}, {particles}, #{{world_policy: \"{}\", moves: false, check: \"warn\"}});
        {REPORT}",
        if step.contains("kb::") { "fork" } else { "fresh" }
    )
}

#[test]
fn ordinary_filters_stay_in_lockstep() {
    for (step, result) in [
        ("", "[x, drift]"),
        ("x += drift;", "x"),
        ("path.push(x);", "path"),
        (
            "path.push(#{t: t, x: x}); if t > 9 { x += 0.1 * path[t - 9].x; }",
            "path[3]",
        ),
        (
            "if sample(bernoulli(0.1)) { s.wild = !s.wild; } if s.wild { x *= 0.5; }",
            "s",
        ),
        ("while sample(bernoulli(0.3)) { x += 0.1; }", "x"),
        ("condition(x < 4.0);", "x"),
        (
            "x = dot([1, 0.9, x, t % 2], [0, x, 0.01, drift]) + [1, drift, -1.0].sum();",
            "[x, [x.to_int(), 2].sum(), dot([x.to_int(), 1], [3, 4])]",
        ),
        (
            "x += [0.0, 0.5, -0.5][sample(categorical([2, 1, 1]))];",
            "x",
        ),
        ("x = [x, drift].map(|v| v * 0.9 + drift)[0];", "x"),
        (
            "kb::put(\"x\", (kb::get(\"x\") ?? 0.0) + x);",
            "kb::get(\"x\")",
        ),
    ] {
        let (said, stays) = same_bits(&filter(step, result, 70, 300), Lockstep::WhileFaster);
        assert!(stays && said.starts_with('['), "{step}\n{said:.300}");
    }
}

#[test]
fn every_family_and_function_of_floats_has_the_bits_of_its_scalar_form() {
    let observations = "log_normal(x, s), s; student_t(1 + s, x, s), 0.3; cauchy(x, s), t; half_cauchy(s), 2;
        half_normal(s), s; laplace(0, s), x; negative_binomial(s, 2), t; uniform(-s, 9), 1; beta(s, 2), logistic(x);
        gamma(s, s), 1.5; exponential(s), 0.1; bernoulli(logistic(x)), true; bernoulli(0.3), x > 0;
        bernoulli(logistic(x)), t % 2; binomial(9, logistic(x)), t; poisson(s), t; poisson(2), floor(s);
        normal(tanh(x) + erf(x), sqrt(s) + ln_gamma(s + 2)), ln(s)";
    for arguments in observations.split(';') {
        let step = format!("let s = exp(x / 4); observe({arguments});");
        let (said, stays) = same_bits(&filter(&step, "x", 4, 50), Lockstep::WhilePossible);
        assert!(stays && said.starts_with('['), "{arguments}\n{said:.300}");
    }
}

#[test]
fn a_model_that_keeps_splitting_leaves_lockstep() {
    let step = "for i in 0..sample(poisson(3)) { path.push(x); } s[`k${path.len()}`] = x;";
    let (said, stays) = same_bits(&filter(step, "x", 6, 40), Lockstep::WhileFaster);
    assert!(!stays && said.starts_with('['), "{said:.300}");
}

#[test]
fn columns_that_threads_share_give_the_same_bits() {
    let step = "if x > -2.0 { x = sample(normal(x, 0.1 + abs(drift))); }";
    let (said, stays) = same_bits(&filter(step, "x + drift", 4, 40_000), Lockstep::WhileFaster);
    assert!(stays && said.starts_with('['), "{said:.300}");
}

#[test]
fn paths_that_outgrow_the_memory_as_columns_are_shared_as_before() {
    // As columns the paths take 6 MB, and as single particles' own arrays 12 MB.
    let script = filter("path.push(x);", "path[5]", 1500, 500) + ".len()";
    let world = builder()
        .limits(Limits {
            memory: 6 << 20,
            ..Limits::default()
        })
        .build()
        .unwrap()
        .main()
        .unwrap();
    assert_eq!(show(&world, &script), "8");
}

#[test]
fn columns_count_against_the_limits() {
    let limited = |limits| builder().limits(limits).build().unwrap().main().unwrap();
    let hoard = "infer::smc_infer(|| { let a = []; loop { a.push(sample(normal(0, 1))); } }, 1000)";
    assert_eq!(
        code(
            &limited(Limits {
                memory: 8 << 20,
                ..Limits::default()
            }),
            hoard
        ),
        Code::LimitMemory
    );
    let spin = "infer::smc_infer(|| { let x = sample(normal(0, 1)); for i in 0..1000 { x += 1.0; } x }, PARTICLES).ess";
    let world = limited(Limits {
        fuel: Some(1_000_000),
        ..Limits::default()
    });
    assert_eq!(show(&world, &spin.replace("PARTICLES", "64")), "64.0");
    assert_eq!(
        code(&world, &spin.replace("PARTICLES", "1000")),
        Code::LimitFuel
    );
    let world = limited(Limits {
        time: Some(std::time::Duration::from_millis(50)),
        ..Limits::default()
    });
    let forever = "infer::smc_infer(|| { let x = sample(normal(0, 1)); loop { x += 1.0; } }, 1000)";
    assert_eq!(code(&world, forever), Code::LimitTime);
}
