//! Particle filters beside NumPy, `fit` beside NumPyro and tree search beside OpenSpiel. The models
//! are plain Rhai, and the default limits are on. A peer that is not installed is left out.

mod common;

use std::process::Command;
use std::time::Instant;

use common::output_of;
use manyworlds::{Host, World};

// The allocator of the command.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

const TRIES: usize = 5;
const OBSERVATIONS: usize = 1000;
const PARTICLES: usize = 2000;

const WALK: &str = "x = sample(normal(x, 1.0)); observe(normal(x, 1.0), y);";
/// Each filter's name, and one step of its model.
const FILTERS: &[(&str, &str)] = &[
    ("walk", WALK),
    (
        "jumps",
        "if sample(bernoulli(0.1)) { x = sample(normal(x, 3.0)); } else { x = sample(normal(0.9 * x, 0.5)); }
         observe(normal(x, 1.0), y);",
    ),
    (
        "volatility",
        "x = sample(normal(0.95 * x, 0.3)); observe(student_t(5, 0, exp(x / 2)), y);",
    ),
    (
        "counts",
        "x = sample(normal(0.95 * x, 0.3)); observe(poisson(exp(x)), floor(y * y));",
    ),
];

const REGRESSION: &str = "|| {
    let slopes = (0..5).map(|j| sample(normal(0, 10)));
    let noise = sample(half_normal(5));
    for (row, i) in rows { observe(normal(dot(row, slopes), noise), outcomes[i]); }
    slopes + [noise]
}";
const ROWS: &str = "
    let rows = (0..300).map(|i| (0..5).map(|j| sin(0.37 * i * (j + 1) + j)));
    let outcomes = (0..300).map(|i| dot(rows[i], [1, -2, 0.5, 0, 3]) + sin(i * i));";

/// Connect Four, with a bit for each of a player's discs and seven bits to a column.
const GAME: &str = "
    let env = #{
        player: |s| s.moves % 2,
        actions: |s| (0..7).filter(|column| s.heights[column] < 6),
        transition: |s, column| {
            let discs = s.discs[s.moves % 2] | (1 << (7 * column + s.heights[column]));
            s.discs[s.moves % 2] = discs;
            s.heights[column] += 1;
            for step in [1, 6, 7, 8] {
                let pairs = discs & (discs >> step);
                if (pairs & (pairs >> (2 * step))) != 0 { s.winner = s.moves % 2; }
            }
            s.moves += 1;
            s
        },
        terminal: |s| s.winner >= 0 || s.moves == 42,
        reward: |s| switch s.winner { 0 => [1, -1], 1 => [-1, 1], _ => [0, 0] },
    };
    let start = #{discs: [0, 0], heights: [0, 0, 0, 0, 0, 0, 0], moves: 0, winner: -1};
    mcts::search(env, start, #{max_simulations: 10000}).simulations";

fn world(threads: usize) -> World {
    let host = Host::builder().seed(1).threads(threads).build().unwrap();
    host.main().unwrap()
}

/// The fewest seconds that `script` takes, and the number that it then gives.
fn best_time(world: &World, script: &str) -> (f64, f64) {
    let mut best = (f64::INFINITY, f64::NAN);
    for _ in 0..TRIES {
        let began = Instant::now();
        let answer = world.eval(script).unwrap().as_float().unwrap();
        let seconds = began.elapsed().as_secs_f64();
        if seconds < best.0 {
            best = (seconds, answer);
        }
    }
    best
}

/// Like [`best_time`], for a job of the peer that needs this Python `package`.
fn peer(package: &str, job: &str) -> Option<(f64, f64)> {
    let mut probe = Command::new("python3");
    probe.args(["-c", &format!("import {package}")]);
    if !probe.output().is_ok_and(|output| output.status.success()) {
        return None;
    }
    let output = output_of(Command::new("python3").args(["benches/peers/inference.py", job]));
    let (seconds, answer) = output.split_once(' ').unwrap();
    Some((seconds.parse().unwrap(), answer.parse().unwrap()))
}

fn report(name: &str, unit: &str, ours: f64, theirs: Option<f64>) {
    print!("{name:<28} {ours:8.1} {unit}");
    if let Some(theirs) = theirs {
        print!("   peer {theirs:8.1} {:5.2}x", ours / theirs);
    }
    println!();
}

/// Millions of particle steps a second, and the log evidence.
fn filter(step: &str, observations: usize, particles: usize, threads: usize) -> (f64, f64) {
    let policy = if step.contains("kb::") {
        "fork"
    } else {
        "fresh"
    };
    let script = format!(
        "let ys = (0..{observations}).map(|t| 3.0 * sin(t * 0.3));
         let model = || {{ let x = 0.0; let kept = []; for y in ys {{ {step} }} x }};
         infer::smc_infer(model, {particles}, #{{world_policy: `{policy}`}}).log_evidence"
    );
    let (seconds, evidence) = best_time(&world(threads), &script);
    ((observations * particles) as f64 / seconds / 1e6, evidence)
}

fn filters() {
    const UNIT: &str = "M steps/s";
    for (name, step) in FILTERS {
        let (ours, evidence) = filter(step, OBSERVATIONS, PARTICLES, 1);
        let theirs = peer("numpy", name).map(|(seconds, expected)| {
            assert!((evidence / expected - 1.0).abs() < 0.01, "{name}");
            (OBSERVATIONS * PARTICLES) as f64 / seconds / 1e6
        });
        report(name, UNIT, ours, theirs);
    }
    for (name, more, observations, particles, threads) in [
        ("walk, writing to kb", "kb::put(`x`, x);", 1000, 2000, 1),
        ("walk, building text", "kept = `${x > 0.0}`;", 200, 2000, 1),
        ("walk, a path of 1,000", "kept.push(x);", 1000, 500, 1),
        ("walk, a path of 10,000", "kept.push(x);", 10_000, 500, 1),
        ("walk, 200,000 on 1 thread", "", 100, 200_000, 1),
        ("walk, 200,000 on 2 threads", "", 100, 200_000, 2),
    ] {
        let (ours, _) = filter(&format!("{WALK} {more}"), observations, particles, threads);
        report(name, UNIT, ours, None);
    }
}

fn fit() {
    let world = world(1);
    world.eval(ROWS).unwrap();
    let (seconds, ess) = best_time(&world, &format!("infer::fit({REGRESSION}).ess"));
    let theirs = peer("numpyro", "regression").map(|(seconds, ess)| ess / seconds / 1e3);
    report("regression", "k ess/s  ", ess / seconds / 1e3, theirs);
}

fn search() {
    let rate = |(seconds, simulations): (f64, f64)| simulations / seconds / 1e3;
    let ours = rate(best_time(&world(1), &format!("{GAME}.to_float()")));
    let theirs = peer("pyspiel", "connect_four").map(rate);
    report("connect_four", "k games/s", ours, theirs);
}

fn main() {
    filters();
    fit();
    search();
}
