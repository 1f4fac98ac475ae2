//! The `manyworlds` command. It is a crate of its own, so it can use only the library's public API.

#![forbid(unsafe_code)]

mod arguments;
mod check;
mod commands;
mod data;
mod folders;
#[cfg(feature = "mcp")]
mod mcp;
mod progress;
mod repl;
mod report;
mod runs;
mod session;
mod tools;
mod usage;
mod views;

use std::process::ExitCode;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> ExitCode {
    commands::perform(usage::parse())
}
