//! Searching files, JSON and grouping, with the default limits on, beside CPython. Every answer is checked.

mod common;

use std::fmt::Write;
use std::path::Path;
use std::process::Command;
use std::time::Instant;

use common::output_of;
use manyworlds::Host;
use rand::{RngExt, SeedableRng};
use rand_xoshiro::Xoshiro256PlusPlus;
use serde_json::json;

// The allocator of the command, since these jobs spend much of their time in it.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

const TRIES: usize = 5;
const FILES: usize = 5000;
const FILE_BYTES: usize = 20_000;
const ORDERS: usize = 200_000;

const TEXT: &str = r#"let text = fs::read("orders.json");"#;
const VALUE: &str = r#"let orders = parse_json(fs::read("orders.json"));"#;
const ROWS: &str = "let rows = [];
    for i in 0..1000000 { rows.push(#{team: `team-${i * 7919 % 1000}`, score: i % 97}); }";

/// Each job's name, its set-up and its timed script.
const JOBS: &[(&str, &str, &str)] = &[
    ("grep a word", "", r#"fs::grep("timeout", "*.log").len()"#),
    (
        "grep a pattern",
        "",
        r##"fs::grep(#"status=5\d\d"#, "*.log").len()"##,
    ),
    ("read JSON", TEXT, "parse_json(text).len()"),
    ("write JSON", VALUE, "to_json(orders).len()"),
    (
        "group by a field",
        ROWS,
        "rows.group_by(|row| row.team).len()",
    ),
    (
        "group by a computed key",
        ROWS,
        "rows.group_by(|row| row.score / 10).len()",
    ),
    (
        "count by a field",
        ROWS,
        "rows.count_by(|row| row.team).len()",
    ),
];

fn write_logs(folder: &Path, rng: &mut Xoshiro256PlusPlus) {
    for file in 0..FILES {
        let mut text = String::new();
        while text.len() < FILE_BYTES {
            let (status, outcome) = match rng.random_range(0..500) {
                0 => (504, "timeout"),
                _ => (200, "done"),
            };
            let item = rng.random_range(0..100_000);
            let took = rng.random_range(1..900);
            writeln!(
                text,
                "GET /shop/items/{item} status={status} took={took}ms {outcome}"
            )
            .unwrap();
        }
        std::fs::write(folder.join(format!("{file}.log")), text).unwrap();
    }
}

fn write_orders(folder: &Path, rng: &mut Xoshiro256PlusPlus) {
    let order = |id| {
        json!({
            "id": id,
            "customer": format!("customer number {}", rng.random_range(0..5000)),
            "total": f64::from(rng.random_range(100..100_000)) / 100.0,
            "paid": rng.random::<bool>(),
            "items": [rng.random_range(0..900), rng.random_range(0..900)],
        })
    };
    let orders = serde_json::Value::from_iter((0..ORDERS).map(order));
    std::fs::write(folder.join("orders.json"), orders.to_string()).unwrap();
}

/// CPython's best seconds, and its answer.
fn run_python(job: &str, folder: &Path) -> (f64, i64) {
    let mut command = Command::new("python3");
    command.args(["benches/peers/library.py", job]).arg(folder);
    let output = output_of(&mut command);
    let (seconds, answer) = output.split_once(' ').unwrap();
    (seconds.parse().unwrap(), answer.parse().unwrap())
}

fn main() {
    let folder = tempfile::tempdir().unwrap();
    let rng = &mut Xoshiro256PlusPlus::seed_from_u64(1);
    write_logs(folder.path(), rng);
    write_orders(folder.path(), rng);
    let main = Host::new().main().unwrap();
    main.import(folder.path()).unwrap();

    for (job, setup, script) in JOBS {
        let (theirs, answer) = run_python(job, folder.path());
        let world = main.fork().unwrap();
        world.eval(*setup).unwrap();
        let mut ours = f64::INFINITY;
        for _ in 0..TRIES {
            let began = Instant::now();
            assert_eq!(world.eval(*script).unwrap().as_int(), Some(answer), "{job}");
            ours = ours.min(began.elapsed().as_secs_f64());
        }
        let ratio = theirs / ours;
        let [ours, theirs] = [ours, theirs].map(|seconds| seconds * 1e3);
        println!("{job:<24} {ours:5.0} ms   CPython {theirs:5.0} ms {ratio:5.1}x");
    }
}
