//! Search. Each algorithm is a way of forking an execution and keeping the forks that do well.
//!
//! This layer never knows Rhai or the disk.

mod best;
mod mcts;

pub use best::{BRANCH_SITE, BestOf, Contestant, SCORE_SITE, Strategy};
pub use mcts::{Mcts, SearchEnvironment};
