//! The language, against stock Rhai with its optimizer off.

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
