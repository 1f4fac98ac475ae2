//! Values as the text of files, and back.

pub mod csv;
pub mod files;
mod messages;
