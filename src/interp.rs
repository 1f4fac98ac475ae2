//! The interpreter: Rhai's parser and `Engine`, under a machine whose whole state can be cloned.
//!
//! It never knows about worlds. Each of its parts uses only those before it: `fault`, `compile`,
//! `stdlib`, `machine`.

pub mod compile;
pub mod fault;
#[macro_use]
pub mod stdlib;
pub mod machine;

pub use machine::image::Compiler;
pub use machine::library::Interpreter;
pub use machine::program::Program;
pub use machine::{Closures, Machine, MachineView, Reply, Services, Stop};
pub use stdlib::builtins::operators::{compare, refuse_text_against_number};
pub use stdlib::builtins::{KINDS, compare_keys, hash_as_compared};
pub use stdlib::language::{HostFunction, Language, prototypes};
pub use stdlib::pattern::{Pattern, Subject};
pub use stdlib::prototype::{FunctionMode, Origin, Prototype};
