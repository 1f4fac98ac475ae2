//! Inference and search. Each algorithm is a way of forking a paused computation.
//!
//! This layer never knows Rhai or the disk, and has no fork or cleanup code of its own: every world
//! is a lease from one [`Scope`](crate::worlds::Scope).

mod chains;
mod density;
mod distribution;
mod draw;
mod enumerate;
mod environment;
mod generation;
mod job;
mod mcmc;
mod mcts;
mod particle;
mod posterior;
mod resample;
mod smc;
mod summary;

pub use distribution::{Distribution, FAMILIES, Family};
pub use enumerate::enumerate;
pub use environment::Environment;
pub use job::{Job, Model};
pub use mcmc::{Kernel, Mcmc};
pub use mcts::Search;
pub use posterior::{POSTERIOR, Posterior};
pub use resample::Scheme;
pub use smc::Smc;
pub use summary::summary;
