//! Inference. Each algorithm is a way of forking a paused computation.
//!
//! This layer never knows Rhai or the disk, and has no fork or cleanup code of its own: every world
//! is a lease from one [`Scope`](crate::worlds::Scope).

mod cholesky;
mod distribution;
mod enumerate;
mod execution;
mod filter;
mod fit;
mod genealogy;
mod generation;
mod lockstep;
mod mcmc;
mod model;
mod parallel;
mod particle;
mod posterior;
mod prior;
mod records;
mod resample;
mod simulator;
mod smc;
mod survey;
mod trace;
mod weights;

pub use distribution::{Distribution, FAMILIES, Family, Refusal};
pub use enumerate::{NOT_EXACT, enumerate};
pub use execution::Execution;
pub use filter::Resampling;
pub use fit::Fit;
pub use mcmc::{AMPLE_ESS, KernelKind, Mcmc};
pub use model::{Model, Tolerance};
pub use posterior::{ConvergenceCheck, Numbers, POSTERIOR, Posterior, summary};
pub use records::rebuilt;
pub use resample::Scheme;
pub use simulator::Simulator;
pub use smc::Smc;
