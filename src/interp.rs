//! The interpreter: Rhai's parser and `Engine`, under a machine whose whole state can be cloned.
//!
//! This layer never knows about worlds, and it is the only one that uses Rhai's `internals`.

#[macro_use]
mod prototype;

mod advice;
mod builtins;
mod captures;
mod code;
mod collect;
mod heap;
mod image;
mod language;
mod library;
mod lint;
mod lower;
mod machine;
mod natives;
mod parse;
mod pattern;
mod prelude;
mod quick;

pub use advice::CHILD_SOURCE;
pub use builtins::KINDS;
pub use code::{Code, Program};
pub use image::Compiler;
pub use language::{HostFunction, Language, prototypes};
pub use library::Interpreter;
pub use lint::{Check, Setting, Warning, check};
pub use machine::{Closures, Machine, Reply, Services, Stop};
pub use pattern::{Pattern, Subject};
pub use prototype::{Mode, Origin, Prototype};
