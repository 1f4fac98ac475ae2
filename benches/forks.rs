//! What forking, diffing and merging cost as worlds grow, beside stock Rhai's nearest equivalents.

use std::time::{Duration, Instant};

use criterion::{BenchmarkId, Criterion, criterion_group, criterion_main};
use manyworlds::rhai::{Engine, Scope};
use manyworlds::{Host, World};

fn world_after(script: &str) -> World {
    let main = Host::builder().interp().build().unwrap().main().unwrap();
    main.eval(script).unwrap();
    main
}

/// The time of `turns` turns of a loop in a script.
fn time_loop(world: &World, turns: u64, body: &str) -> Duration {
    let script = world
        .host()
        .compile(format!("for turn in 0..{turns} {{ {body} }}"))
        .unwrap();
    let began = Instant::now();
    world.eval(script).unwrap();
    began.elapsed()
}

fn fork_and_discard(criterion: &mut Criterion) {
    let mut group = criterion.benchmark_group("fork");
    for maps in [100, 10_000, 1_000_000] {
        let script =
            format!("let rows = []; for i in 0..{maps} {{ rows.push(#{{id: i, v: 1.0}}); }}");
        let main = world_after(&script);
        group.bench_function(BenchmarkId::new("manyworlds", maps), |bencher| {
            bencher.iter_custom(|turns| time_loop(&main, turns, "world::fork().discard();"));
        });
        if maps <= 10_000 {
            let mut scope = Scope::new();
            Engine::new().run_with_scope(&mut scope, &script).unwrap();
            group.bench_function(BenchmarkId::new("Scope::clone", maps), |bencher| {
                bencher.iter(|| scope.clone())
            });
        }
    }
}

fn diff_and_merge(criterion: &mut Criterion) {
    let mut group = criterion.benchmark_group("merge");
    for keys in [1000, 1_000_000] {
        let main = world_after(&format!(
            "for i in 0..{keys} {{ kb::put(`k${{i}}`, -1); }} let round = 0;"
        ));
        let edit = main
            .host()
            .compile(format!(
                "for i in 0..10 {{ kb::put(`k${{i * {keys} / 10}}`, round); }}"
            ))
            .unwrap();
        // The parent moves on too, so that this is a real three-way merge.
        let changed_fork = || {
            let fork = main.fork().unwrap();
            fork.eval(&edit)
                .and(main.eval(r#"round += 1; kb::put("k1", round)"#))
                .unwrap();
            fork
        };
        let settle = |fork: World| (fork.diff().unwrap(), fork.merge().unwrap());
        group.bench_function(BenchmarkId::from_parameter(keys), |bencher| {
            bencher.iter_batched(changed_fork, settle, criterion::BatchSize::PerIteration);
        });
    }
}

fn new_interpreter(criterion: &mut Criterion) {
    let mut group = criterion.benchmark_group("interpreter");
    let main = world_after("");
    let body = r#"let inner = interp::create(); inner.run("let n = 0;"); for i in 0..9 { inner.run("n += 2; n * n"); } inner.discard();"#;
    group.bench_function("create and ten evaluations", |bencher| {
        bencher.iter_custom(|turns| time_loop(&main, turns, body))
    });
    group.bench_function("Engine::new", |bencher| bencher.iter(Engine::new));
}

criterion_group!(benches, fork_and_discard, diff_and_merge, new_interpreter);
criterion_main!(benches);
