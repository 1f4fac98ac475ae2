//! The `manyworlds` command, in a Python process.

use std::ffi::OsString;
use std::io::Write;
use std::process::ExitCode;

use pyo3::prelude::*;

/// Performs the command line `words`, and gives its exit status. `launcher` starts a worker.
#[pyfunction]
pub fn command(py: Python<'_>, launcher: Vec<OsString>, words: Vec<OsString>) -> u8 {
    let status = py.detach(|| manyworlds::cli::main_within(launcher, words));
    // Only a Rust program does this by itself when it ends.
    let _ = std::io::stdout().flush();
    (0..=u8::MAX)
        .find(|&number| ExitCode::from(number) == status)
        .unwrap_or(1)
}
