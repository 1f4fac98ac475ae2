//! What a home is told, so that it can make worlds durable.

use std::collections::BTreeMap;
use std::ops::Range;

use serde::{Deserialize, Serialize};

use super::{Amounts, Commit, CommitStep, Descriptor, Id, ReadSet, RunRecord, State};
use super::{Tree, WorldState};
use crate::error::Result;
use crate::interp::Machine;
use crate::limits::Watchdog;
use crate::value::Text;

/// By number, which is the order in which the calls began.
pub type Receipts = BTreeMap<u64, Receipt>;

/// Keeps durable worlds.
pub trait Journal: Send + Sync {
    /// Stores `entries`, `receipts` and the root's ledger all together or not at all, and returns
    /// once they would survive a crash. An entry replaces any other of its name, and a receipt any
    /// of its number. An entry that changes its world's systems is a commit in that world's history,
    /// with the world's stamp. `watchdog` may stop it until it begins to write.
    fn commit(
        &self,
        root: &Tree,
        entries: &[Entry],
        receipts: &Receipts,
        watchdog: Option<&Watchdog>,
    ) -> Result<()>;

    /// The first `limit` receipts among `numbers`. No other is read.
    fn receipts(&self, root: &Tree, numbers: Range<u64>, limit: usize) -> Result<Receipts>;

    /// Deletes the receipts with these numbers.
    fn drop_receipts(&self, root: &Tree, numbers: &[u64]) -> Result<()>;

    /// What the last receipt of the outbox entry `id` said, with its number, even if it was dropped since.
    fn delivery(&self, root: &Tree, id: &str) -> Result<Option<(u64, Receipt)>>;

    /// The commits of the durable `world`, newest first, as far as they changed a system that
    /// `is_visible`. Here and below, a Run that has not ended stands for its parent.
    fn history(
        &self,
        root: &Tree,
        world: Id,
        is_visible: &dyn Fn(&str) -> bool,
    ) -> Result<Vec<Commit>>;

    /// One commit, and what it did to each system that it changed, in order of name.
    fn commit_steps(
        &self,
        root: &Tree,
        world: Id,
        commit: u64,
        watchdog: &Watchdog,
    ) -> Result<(Commit, Vec<CommitStep>)>;

    /// The systems that have changed since a commit, as it left them.
    fn states_at(
        &self,
        root: &Tree,
        world: Id,
        commit: u64,
        watchdog: &Watchdog,
    ) -> Result<Vec<(usize, State)>>;

    /// Deletes all that is stored of a root.
    fn remove(&self, root: &Tree) -> Result<()>;
}

/// One durable world.
pub struct Entry {
    pub id: Id,
    pub parent: Option<Id>,
    pub name: Text,
    pub run: Option<RunRecord>,
    pub reads: ReadSet,
    pub state: EntryState,
}

pub enum EntryState {
    /// With a Run's last savepoint, if it has one.
    Open(Box<WorldState>, Option<Box<Machine>>),
    Settled(Descriptor),
}

/// The record of one call of a live capability, or of its refusal.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Receipt {
    /// The id of the world that was selected.
    pub world: String,
    /// The id of the nearest durable world around it: a Run's, a named world's or `main`'s.
    pub within: String,
    /// The id of the fork of that world in which the call was made, at any depth. If the fork is
    /// proposed or transferred later, it keeps this id.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub fork: Option<String>,
    /// The capability, such as `tool::ask`.
    pub capability: String,
    /// Its effect classes.
    pub effects: Vec<String>,
    /// What was paid.
    pub cost: Amounts,
    /// How it ended.
    pub outcome: ReceiptOutcome,
    /// When it began, in seconds since 1970.
    pub time: f64,
    /// Who was at work, as [`World::acting_as`](crate::World::acting_as) said. It is empty if that was not recorded.
    #[serde(default)]
    pub by: String,
    /// How many further calls it stands for. Only refusals and looks at the clock are counted so,
    /// once there have been 16 alike within an hour.
    #[serde(default)]
    pub repeats: u64,
    /// The same on each try of one call, and on no other call. It is empty if that was not recorded.
    #[serde(default)]
    pub key: String,
    /// The array of arguments as JSON, unless that is too long. [`Self::args`] gives it as data.
    #[serde(default)]
    pub arguments: Option<String>,
    /// The result or the error as JSON, unless that is too long. [`Self::value`] gives it as data.
    #[serde(default)]
    pub result: Option<String>,
    /// Whether the call leaves no trace beyond this process.
    #[serde(skip)]
    pub(crate) is_local: bool,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) resume: Option<Box<ResumeData>>,
}

/// What a receipt needs in order to stand for its call later, in a Run or an outbox.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct ResumeData {
    /// The SHA-256 of the arguments.
    pub digest: [u8; 32],
    /// The calls with this number or a higher one began after it had ended.
    pub ended: u64,
    /// What it did to its world, as JSON.
    pub changes: Option<String>,
    /// The level of the limit that stopped it.
    pub limit_level: Option<u32>,
    pub is_cut_short: bool,
    /// Whether making it again does no harm.
    pub is_repeatable: bool,
    pub is_local: bool,
    pub is_question: bool,
    pub is_approved: bool,
    /// Whether it is about the wallet, and is no live call.
    pub is_internal: bool,
    /// Whether its key is the id of an outbox's entry.
    pub is_delivery: bool,
    /// Whether it came in a parcel, so that nothing vouches for it.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub is_foreign: bool,
}

impl Receipt {
    /// Whether it is kept only for resuming, and is shown to nobody.
    pub(crate) fn is_hidden(&self) -> bool {
        let data = self.resume.as_ref();
        data.is_some_and(|data| (data.is_internal || data.is_local) && !data.is_delivery)
    }

    /// Whether the call began, and nothing is known of its end.
    pub(crate) fn is_cut_short(&self) -> bool {
        self.outcome == ReceiptOutcome::Unfinished
            || self.resume.as_ref().is_some_and(|data| data.is_cut_short)
    }

    /// What is kept for ever of the receipt of an outbox's entry. It holds none of the user's data.
    pub(crate) fn as_delivery(&self) -> Option<Self> {
        let data = self.resume.as_ref().filter(|data| data.is_delivery)?;
        let data = ResumeData {
            is_cut_short: data.is_cut_short,
            ..ResumeData::default()
        };
        Some(Self {
            arguments: None,
            result: None,
            resume: Some(Box::new(data)),
            ..self.clone()
        })
    }
}

/// How a live call ended.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ReceiptOutcome {
    /// It gave a result.
    Done,
    /// It was not made, for the reason that this error code gives.
    Refused(String),
    /// It was made and failed with this error code, or was stopped.
    Failed(String),
    /// It is under way, or the process died before its end was stored.
    Unfinished,
}
