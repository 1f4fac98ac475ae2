//! Speaks the Model Context Protocol to the real command.

pub mod client;
mod reviews;
mod tools;
