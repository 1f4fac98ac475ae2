//! Asking a table: by its fields, in Datalog, and by its words. This layer never knows worlds.
//!
//! An index is a persistent value that remembers the version of the table which it describes. Each
//! use first applies the difference to the version in hand, so no write has to keep it true.

mod corpus;
mod datum;
mod facts;
mod indexes;
mod postings;
mod query;
mod ranking;
mod words;

pub use corpus::{Corpus, CorpusId, TextSelector};
pub use indexes::{IndexAccess, Indexes};
pub use query::{FactPattern, Query};
pub use ranking::Hit;
