//! Search. Each algorithm is a way of forking an execution and keeping the forks that do well.
//!
//! This layer never knows Rhai or the disk.

mod mcts;

pub use mcts::{Environment, Mcts};
