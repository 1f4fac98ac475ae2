//! The `manyworlds` command. It is a crate of its own, so it can use only the library's public API.

#![forbid(unsafe_code)]

mod arguments;
mod check;
mod commands;
mod folders;
#[cfg(feature = "mcp")]
mod mcp;
mod progress;
mod repl;
mod report;
mod session;
mod tools;
mod usage;
mod views;

use std::process::ExitCode;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// The store's libraries assert on some damaged files. That comes back as `home_corrupt` with the same
/// message, so it should not also look like a crash.
fn hide_panics_of_the_store() {
    let report = std::panic::take_hook();
    std::panic::set_hook(Box::new(move |panic| {
        let file = panic.location().map_or("", |location| location.file());
        let is_caught = std::thread::current().name() == Some("main");
        if !(is_caught && ["/fjall-", "/lsm-tree-"].iter().any(|library| file.contains(library))) {
            report(panic);
        }
    }));
}

fn main() -> ExitCode {
    hide_panics_of_the_store();
    commands::perform(usage::parse())
}
