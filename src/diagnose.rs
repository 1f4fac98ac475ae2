//! Tells a script's writer what is wrong: lints before it runs, and advice once it has failed.

mod advice;
mod lint;

pub use advice::{Advisor, CHILD_SOURCE, compile};
pub use lint::{Check, LintContext, ToolSignatures, Warning, check};
