//! Values as the text of files, and back.

mod align;
mod brackets;
pub mod csv;
pub mod files;
pub mod json;
mod lines;
mod messages;
pub mod options;
mod output;
pub mod toml;
pub mod yaml;
