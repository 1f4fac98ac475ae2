//! Speaks the Model Context Protocol to the real command.
#![cfg(feature = "mcp")]

#[path = "../common/mod.rs"]
mod common;

mod client;
mod reviews;
mod tools;
