//! No call is made or paid for twice, and a person can stand between a script and a tool.

mod approval;
#[cfg(all(feature = "cli", unix))]
mod command;
mod detours;
#[cfg(all(feature = "cli", unix))]
mod kills;
mod outbox;
mod recording;
mod resuming;
pub mod shop;
