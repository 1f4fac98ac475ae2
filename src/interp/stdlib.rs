//! What operators and standard functions do, and which of them each name stands for.

#[macro_use]
pub mod prototype;

pub mod builtins;
pub mod language;
pub mod natives;
pub mod pattern;
pub mod prelude;
pub mod special;
