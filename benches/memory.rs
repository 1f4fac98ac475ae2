//! The real memory of idle forks and of particles, on Linux: each case is a run of the command.

mod common;

use std::process::Command;

use common::output_of;

/// A tool's parent is the command, and the kernel knows the most that it has held.
const PEAK: &str = "peak=awk '/VmHWM/ { print $2 * 1024 }' /proc/$PPID/status";
const COUNT: f64 = 100_000.0;
const FILTER: &str = "infer::smc_infer(|| {
    let x = 0.0;
    for t in 0..50 { x = sample(normal(x, 1)); observe(normal(x, 1), sin(t)); }
    x
}, 100000);";

fn peak_bytes(script: &str) -> f64 {
    let mut command = Command::new(env!("CARGO_BIN_EXE_manyworlds"));
    command.args(["eval", &format!("{script} tool::peak()"), "--tool", PEAK]);
    output_of(&mut command).parse().unwrap()
}

fn main() {
    let forks = peak_bytes(&format!("for i in 0..{COUNT} {{ world::fork(); }}")) - peak_bytes("");
    println!("an idle fork: {:.0} bytes", forks / COUNT);
    println!(
        "the whole process with {COUNT} particles: {:.0} MiB",
        peak_bytes(FILTER) / f64::from(1 << 20)
    );
}
