//! Script kernels, beside stock Rhai with its optimizer on and no limits.

use criterion::{Criterion, criterion_group, criterion_main};
use manyworlds::Host;
use manyworlds::rhai::Engine;

const KERNELS: [&str; 7] = [
    "calls",
    "arithmetic",
    "arrays",
    "maps",
    "closures",
    "strings",
    "natives",
];

fn register(engine: &mut Engine) {
    engine.register_fn("blend", |a: i64, b: i64| (a * 31 + b) % 1_000_003);
}

fn kernels(criterion: &mut Criterion) {
    let (host, mut stock) = (
        Host::builder().engine(register).build().unwrap(),
        Engine::new(),
    );
    register(stock.set_max_call_levels(1000));
    let main = host.main().unwrap();
    for name in KERNELS {
        let text = std::fs::read_to_string(format!("benches/kernels/{name}.rhai")).unwrap();
        let (script, tree) = (host.compile(&text).unwrap(), stock.compile(&text).unwrap());
        let ours = || {
            main.fork()
                .unwrap()
                .eval(&script)
                .unwrap()
                .as_int()
                .unwrap()
        };
        let theirs = || stock.eval_ast::<i64>(&tree).unwrap();
        assert_eq!(ours(), theirs());
        let mut group = criterion.benchmark_group(name);
        group.sample_size(10);
        group.bench_function("manyworlds", |bencher| bencher.iter(ours));
        group.bench_function("rhai", |bencher| bencher.iter(theirs));
    }
}

criterion_group!(benches, kernels);
criterion_main!(benches);
