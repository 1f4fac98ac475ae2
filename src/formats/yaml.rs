//! YAML: version 1.2 is read, and what is written means the same in 1.1.

mod read;
mod scalars;
mod write;

pub use read::{parse_yaml, parse_yaml_stream};
pub use write::to_yaml;
