//! From a script's text to bytecode. It knows no function by name, and runs nothing.

mod captures;
pub mod code;
pub mod disassemble;
pub mod lower;
mod moves;
pub mod parse;
