//! No script takes the process down, and honest work stays linear.

mod bounds;
mod cancelling;
mod depth;
mod fuzz;
mod guests;
mod hoarding;
mod linear;
mod overruns;

use std::time::Duration;

use manyworlds::{Limits, World};

/// Only a hang takes this long.
const DEADLINE: Duration = Duration::from_secs(20);

fn limited(limits: Limits) -> World {
    crate::common::builder()
        .limits(limits)
        .build()
        .unwrap()
        .main()
        .unwrap()
}

fn with_fuel(fuel: u64) -> World {
    limited(Limits {
        fuel: Some(fuel),
        ..Limits::default()
    })
}

fn with_mebibytes(mebibytes: usize) -> World {
    limited(Limits {
        memory: mebibytes << 20,
        ..Limits::default()
    })
}

/// `pattern` once for each number below `count`, with the number in the place of `#`.
fn numbered(pattern: &str, count: usize) -> String {
    (0..count)
        .map(|n| pattern.replace('#', &n.to_string()))
        .collect()
}

/// Runs `work` on the smallest stack that the sandbox promises to work on.
fn on_small_stack(work: impl FnOnce() + Send + 'static) {
    std::thread::Builder::new()
        .stack_size(2 << 20)
        .spawn(work)
        .unwrap()
        .join()
        .unwrap();
}
