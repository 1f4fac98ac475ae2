//! Inference. Each algorithm is a way of forking a paused computation.
//!
//! This layer never knows Rhai or the disk, and has no fork or cleanup code of its own: every world
//! is a lease from one [`Scope`](crate::worlds::Scope).

mod chains;
mod density;
mod distribution;
mod draw;
mod enumerate;
mod execution;
mod generation;
mod mcmc;
mod model;
mod particle;
mod posterior;
mod resample;
mod simulator;
mod smc;
mod summary;

pub use distribution::{Distribution, FAMILIES, Family};
pub use enumerate::enumerate;
pub use execution::Execution;
pub use mcmc::{Kernel, Mcmc};
pub use model::Model;
pub use posterior::{POSTERIOR, Posterior};
pub use resample::Scheme;
pub use simulator::Simulator;
pub use smc::Smc;
pub use summary::summary;
