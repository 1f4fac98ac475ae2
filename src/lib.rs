//! Runs untrusted [Rhai](https://rhai.rs) scripts in forkable worlds.

#![forbid(unsafe_code)]
#![warn(missing_docs)]

mod capabilities;
mod host;
mod infer;
mod interp;
mod runtime;
mod store;
mod value;
mod worlds;

pub use host::{Builder, Capability, Checkpoint, Host, Limits, MergeOptions, Outcome, Part, Review};
pub use host::{RootOptions, Run, RunOptions, Script, Settle, Totals, World};
pub use rhai;
pub use runtime::{Call, Declaration, Report};
pub use value::{CancelToken, Code, Data, Error, Location, Result, Source};
pub use worlds::{Amounts, Change, Conflict, ForkOptions, Receipt, ReceiptOutcome, Side, Sides, System};
