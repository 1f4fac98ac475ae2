//! The language, against stock Rhai with its optimizer off.

#[path = "../common/mod.rs"]
mod common;

mod corners;
mod differences;
mod embedding;
mod generator;
mod library;
mod long_values;
mod lowered;
mod oracle;
mod programs;
mod restarts;
mod ways;
