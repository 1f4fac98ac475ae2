//! The fork tree: ownership, settlement, systems, budgets and scopes.
//!
//! This layer never knows Rhai's syntax or the disk. A [`Node`] holds a world's committed state, and
//! an evaluation works on a [`Checkout`] of it, so rolling back is dropping a copy.

mod access;
mod catalog;
mod checkout;
mod descriptor;
mod discard;
mod fork;
mod group;
mod history;
mod id;
mod indexing;
mod journal;
mod ledger;
mod merge;
mod node;
mod offer;
mod options;
mod policy;
mod proposal;
mod reads;
mod receipts;
mod run;
mod scope;
mod settle;
mod slots;
mod state;
mod system;
pub mod systems;
mod transfer;
mod travel;
mod tree;
mod trial;

pub use catalog::Catalog;
pub use checkout::Checkout;
use checkout::CommitPoint;
pub use descriptor::{Descriptor, SystemDescriptor};
pub use discard::EndCause;
pub use group::ForkGroup;
pub use history::{Commit, CommitStep, MergedFork, Stamp};
pub use id::{CallPosition, ForkPath, Id, Stream, mix};
pub use journal::{Entry, EntryState, Journal, Receipt, ReceiptOutcome, Receipts, ResumeData};
pub use ledger::{Accounts, Amounts, Ledger, Wallet, add as add_amounts};
pub use merge::{MergeConflict, SystemChange};
pub use node::{Hosted, Node, Owner, Paused, Status};
pub use offer::Offer;
pub use options::ForkOptions;
pub use policy::{Granted, Narrowing, Policy, Stub, StubClosure};
use proposal::HeldProposal;
pub use proposal::{Authors, Comment, Proposal, Rationale};
pub use reads::{FieldRead, ReadLog, ReadSet, SystemReads};
pub use receipts::ReceiptBook;
pub use run::{Detours, LiveRun, PendingCall, PendingReason, RunRecord, RunStage, Settle};
pub use scope::{LeasedWorld, Scope, Ticket};
pub use settle::{Settlement, StaleReads};
pub use slots::{Access, Slot, Slots, Snapshot, Versions};
use state::{Authority, Identity};
pub use state::{Kept, WorldState};
pub use system::{Change, Conflict, Driver, Side, Sides, State, System};
pub use travel::Escrow;
pub use tree::Tree;
pub use trial::{ModuleFiles, NewModules, Trial};
