//! The `manyworlds` command. It is a crate of its own, so it can use only the library's public API.

#![forbid(unsafe_code)]

mod arguments;
mod check;
mod commands;
mod data;
mod diff;
mod folders;
mod hints;
#[cfg(feature = "mcp")]
mod mcp;
mod printer;
mod progress;
mod repl;
mod report;
mod runs;
mod session;
mod signals;
mod tools;
mod usage;
mod views;

use std::process::ExitCode;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> ExitCode {
    let status = commands::perform(usage::parse());
    signals::end_if_asked();
    status
}
