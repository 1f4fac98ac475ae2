//! The fork tree: ownership, settlement, systems, budgets and scopes.
//!
//! This layer never knows Rhai's syntax or the disk. A [`Node`] holds a world's committed state, and
//! an evaluation works on a [`Checkout`] of it, so rolling back is dropping a copy.

mod access;
mod checkout;
mod discard;
mod fork;
mod group;
mod id;
mod journal;
mod ledger;
mod merge;
mod node;
mod policy;
mod reads;
mod root;
mod scope;
mod settle;
mod slots;
mod system;
pub mod systems;
mod transfer;
mod world;

pub use checkout::Checkout;
use checkout::CommitPoint;
pub use discard::EndCause;
pub use fork::ForkOptions;
pub use group::ForkGroup;
pub use id::{Id, Stream};
pub use journal::{Entry, EntryState, Journal, Receipt, ReceiptOutcome, Receipts};
pub use ledger::{Accounts, Amounts, Ledger, Wallet};
pub use node::{Hosted, Node, Owner, Paused, Status};
pub use policy::{Granted, Narrowing, Policy, Stub};
pub use reads::{ReadLog, ReadSet, SystemReads};
pub use root::{Catalog, Root};
pub use scope::{Lease, Scope, Ticket};
pub use settle::{Settlement, StaleReads};
pub use slots::{Access, Slot, Slots, Snapshot};
pub use system::{Change, Conflict, Driver, Side, Sides, State, System};
pub use world::World;
