//! Live calls: their declarations, and the one way in which each is permitted, paid for and made.
//!
//! This layer never knows any particular capability, nor what runs a script. The ledger and the
//! receipts belong to a tree of worlds, since forks move money and commits store both.

mod attempt;
mod call;
mod context;
mod declaration;
mod delivery;
mod dispatch;
mod encoding;
mod fields;
mod parking;
mod precedents;
mod recording;
mod response;
mod run_calls;
mod travel;
mod twins;

pub use call::{Call, CallHandler, limit_passed};
pub use context::{CallContext, Recordings, as_first_seen, balance, describe_host, spend};
pub use declaration::Declaration;
pub use delivery::{SendOptions, deliver, drop_delivery, is_delivered, pending_entries};
use dispatch::Invocation;
pub use dispatch::{Callee, Estimator, Validator, call};
pub use fields::Field;
pub use precedents::{Decision, decided_calls, receipts_of_run};
pub use recording::{Recorder, Replay};
use response::Response;
pub use run_calls::{RunCalls, stalled};
pub use travel::ReceiptImport;
