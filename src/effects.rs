//! Live calls: their declarations, and the one way in which each is permitted, paid for and made.
//!
//! This layer never knows any particular capability, nor what runs a script. The ledger and the
//! receipts belong to a tree of worlds, since forks move money and commits store both.

mod attempt;
mod call;
mod declaration;
mod dispatch;
mod fields;

pub use call::{Call, Handler, limit_passed};
pub use declaration::Declaration;
pub use dispatch::{Callee, Estimator, call};
pub use fields::Field;
