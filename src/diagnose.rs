//! Tells a script's writer what is wrong: lints before it runs, and advice once it has failed.

pub mod advice;
mod lint;

pub use advice::CHILD_SOURCE;
pub use lint::{Check, Setting, Warning, check};
