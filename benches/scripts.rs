//! Script kernels with the default limits on, beside Lua 5.4 if it is installed, and beside stock
//! Rhai with its optimizer on and no limits. Every answer is checked.

mod common;

use std::path::Path;
use std::process::Command;
use std::time::Instant;

use common::output_of;
use manyworlds::Host;
use manyworlds::rhai::Engine;

// The allocator of the command, since scripts that build maps and strings spend much time in it.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

const LUA: &str = "lua5.4";
const TRIES: usize = 5;

/// The fewest milliseconds in which `work` gives the `expected` answer.
fn best_time(tries: usize, expected: i64, work: impl Fn() -> i64) -> f64 {
    let mut best = f64::INFINITY;
    for _ in 0..tries {
        let start = Instant::now();
        assert_eq!(work(), expected);
        best = best.min(start.elapsed().as_secs_f64() * 1e3);
    }
    best
}

fn run_lua(kernel: &Path) -> i64 {
    let output = output_of(Command::new(LUA).arg(kernel.with_extension("lua")));
    output.parse().unwrap()
}

fn geometric_mean(ratios: &[f64]) -> f64 {
    ratios
        .iter()
        .product::<f64>()
        .powf(1.0 / ratios.len() as f64)
}

fn main() {
    let main = Host::new().main().unwrap();
    let mut stock = Engine::new();
    stock.set_max_call_levels(1000);
    let has_lua = Command::new(LUA).arg("-v").output().is_ok();

    let files = std::fs::read_dir("benches/kernels").unwrap();
    let mut kernels = Vec::from_iter(files.map(|file| file.unwrap().path()));
    kernels.retain(|path| path.extension() == Some("rhai".as_ref()));
    kernels.sort();

    let mut against_rhai = Vec::new();
    let mut against_lua = Vec::new();
    for kernel in kernels {
        let text = std::fs::read_to_string(&kernel).unwrap();
        let run = || main.fork().unwrap().eval(&text).unwrap().as_int().unwrap();
        let answer = run();
        let ours = best_time(TRIES, answer, run);
        let rhai = best_time(1, answer, || stock.eval(&text).unwrap());
        against_rhai.push(rhai / ours);
        let name = kernel.file_stem().unwrap().display().to_string();
        print!(
            "{name:<9} {ours:5.0} ms   Rhai {rhai:5.0} ms {:5.1}x",
            rhai / ours
        );
        if has_lua {
            let lua = best_time(TRIES, answer, || run_lua(&kernel));
            against_lua.push(lua / ours);
            print!("   Lua {lua:4.0} ms {:5.2}x", lua / ours);
        }
        println!();
    }
    println!(
        "geometric mean: {:.1}x as fast as Rhai",
        geometric_mean(&against_rhai)
    );
    if has_lua {
        println!(
            "geometric mean: {:.2}x as fast as Lua",
            geometric_mean(&against_lua)
        );
    } else {
        println!("install {LUA} to compare with Lua too");
    }
}
