//! A particle filter and a game search, both written in plain Rhai.

use criterion::{Criterion, Throughput, criterion_group, criterion_main};
use manyworlds::Host;

/// A random walk that is observed with noise. `KEEP` is what else a step does.
const FILTER: &str = r#"
    let ys = [];
    for t in 0..STEPS { ys.push(3.0 * sin(t * 0.3)); }
    infer::smc_infer(|| {
        let x = 0.0;
        let path = [];
        for y in ys {
            x = sample(normal(x, 1.0));
            observe(normal(x, 1.0), y);
            KEEP
        }
        x
    }, PARTICLES, #{world_policy: "POLICY"}).log_evidence
"#;

/// Two players take 1 to 3 stones from one of three heaps, and whoever takes the last wins.
const GAME: &str = "
    let env = #{
        player: |s| s.turn,
        actions: |s| {
            let moves = [];
            for (heap, at) in s.heaps { for count in 1..=min(heap, 3) { moves.push([at, count]); } }
            moves
        },
        transition: |s, action| { s.heaps[action[0]] -= action[1]; s.turn = 1 - s.turn; s },
        terminal: |s| s.heaps == [0, 0, 0],
        reward: |s| [s.turn, 1 - s.turn],
    };
    mcts::search(env, #{heaps: [5, 6, 7], turn: 0}, #{max_simulations: 5000, max_nodes: 5001}).selected_action
";

fn measure(criterion: &mut Criterion, name: &str, threads: usize, script: &str, items: u64) {
    let main = Host::builder()
        .seed(1)
        .threads(threads)
        .build()
        .unwrap()
        .main()
        .unwrap();
    let mut group = criterion.benchmark_group("inference");
    group
        .sample_size(10)
        .throughput(Throughput::Elements(items));
    group.bench_function(name, |bencher| bencher.iter(|| main.eval(script).unwrap()));
}

fn filters(criterion: &mut Criterion) {
    for (name, threads, steps, particles, keep, policy) in [
        ("fresh worlds", 1, 200, 2000, "", "fresh"),
        (
            "a kb write at each step",
            1,
            200,
            2000,
            r#"kb::put("x", x);"#,
            "fork",
        ),
        (
            "a branch on a draw",
            1,
            200,
            2000,
            "if sample(bernoulli(0.1)) { x = -x; }",
            "fresh",
        ),
        (
            "text, out of lockstep",
            1,
            200,
            2000,
            "path = `${x > 0.0}`;",
            "fresh",
        ),
        ("a path of 200", 1, 200, 500, "path.push(x);", "fresh"),
        ("a path of 2000", 1, 2000, 500, "path.push(x);", "fresh"),
        ("one thread", 1, 50, 200_000, "", "fresh"),
        ("two threads", 2, 50, 200_000, "", "fresh"),
    ] {
        let script = FILTER
            .replace("STEPS", &steps.to_string())
            .replace("PARTICLES", &particles.to_string());
        let script = script.replace("KEEP", keep).replace("POLICY", policy);
        measure(criterion, name, threads, &script, steps * particles);
    }
}

fn search(criterion: &mut Criterion) {
    measure(criterion, "search", 1, GAME, 5000);
}

criterion_group!(benches, filters, search);
criterion_main!(benches);
