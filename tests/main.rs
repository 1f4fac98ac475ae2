//! The one test program, with a module for each area. `cargo test --test all worlds::` runs one area.

mod common;

mod calls;
mod check;
#[cfg(all(feature = "cli", unix))]
mod cli;
#[cfg(all(feature = "cli", unix))]
mod crashes;
mod data_files;
mod data_options;
#[cfg(feature = "cli")]
mod docs;
mod documents;
mod embedding;
mod errors;
#[cfg(all(feature = "cli", unix))]
mod folders;
mod formats;
mod home;
mod inference;
mod knowledge;
mod language;
mod layering;
mod library;
mod limits;
#[cfg(feature = "mcp")]
mod mcp;
mod parcels;
mod reference;
#[cfg(feature = "cli")]
mod repl;
mod rooms;
#[cfg(all(feature = "cli", unix))]
mod runs;
#[cfg(all(feature = "cli", unix))]
mod scripts;
mod search;
#[cfg(all(feature = "mcp", target_os = "linux"))]
mod sharing;
#[cfg(all(feature = "cli", unix))]
mod signals;
#[cfg(all(feature = "cli", unix))]
mod tools;
mod worlds;
