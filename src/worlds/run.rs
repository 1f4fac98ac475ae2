//! The record of a Run, which the tree keeps with the Run's world.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;
use std::time::SystemTime;

use serde::{Deserialize, Serialize};

use super::{Amounts, Node, Owner, Wallet, WorldState};
use crate::error::Result;
use crate::limits::CancelToken;
use crate::value::Value;

/// The most bytes that are kept of a savepoint's site.
const MAX_SITE: usize = 200;
/// The end of a range of receipts that still grows. A record holds only signed integers.
const OPEN_END: u64 = i64::MAX as u64;

/// What happens to a Run's world once its script has succeeded.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Settle {
    /// It is merged, or kept for review if it cannot be.
    #[default]
    Automatic,
    /// It is kept as a named world.
    Review,
    /// It is dropped.
    Discard,
    /// It is held until [`World::release`](crate::World::release).
    Deferred,
}

/// The part of a Run's status that its world does not tell.
#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum RunStage {
    Running,
    Failed,
    Killed,
    Waiting,
    Review,
    Deferred,
}

/// What is stored of a Run, with its world.
#[derive(Clone, Serialize, Deserialize)]
pub struct RunRecord {
    pub script: String,
    /// Who started it, which a stored record may lack.
    #[serde(default)]
    pub by: Option<String>,
    pub settle: Settle,
    #[serde(rename = "status")]
    pub stage: RunStage,
    /// In seconds since 1970.
    pub began: f64,
    /// The site of the last one.
    pub savepoint: Option<String>,
    pub error: Option<String>,
    /// The bits of the seed, which a stored record may lack.
    pub seed: Option<i64>,
    /// The cost of each live capability that it began with.
    #[serde(default)]
    pub prices: BTreeMap<String, Amounts>,
    /// The numbers among which its receipts since the last savepoint are: a range for each time it ran.
    #[serde(default)]
    pub receipts: Vec<Range<u64>>,
    /// The number of the receipt of the call whose failure ended it.
    #[serde(default)]
    pub failed_call: Option<u64>,
    #[serde(default)]
    pub pending: Vec<PendingCall>,
    #[serde(default, skip_serializing_if = "Detours::is_empty")]
    pub detours: Detours,
}

/// What is left at the last savepoint of the ways that a resumed Run did not take again.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Detours {
    /// The number of the first receipt after the savepoint.
    pub savepoint_receipt: u64,
    /// The keys of the earlier calls that the Run had not come to again.
    pub unreached: BTreeSet<String>,
    /// The keys of the calls that have answered one at another place, and so are used up.
    pub adopted: BTreeSet<String>,
}

impl Detours {
    fn is_empty(&self) -> bool {
        self.savepoint_receipt == 0 && self.unreached.is_empty() && self.adopted.is_empty()
    }

    /// Whether the Run had come to the call with this receipt before its last savepoint.
    pub fn has_passed(&self, number: u64, key: &str) -> bool {
        number < self.savepoint_receipt && !self.unreached.contains(key)
    }
}

/// A call that a stopped Run cannot get past without a [`Decision`](crate::Decision).
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct PendingCall {
    /// The same on each try of this call, and on no other call.
    pub key: String,
    /// The capability, such as `tool::pay`.
    pub tool: String,
    /// The array of arguments, as JSON. [`Self::args`] gives it as data.
    pub arguments: String,
    /// What it needs.
    pub reason: PendingReason,
}

/// Why a call is pending.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum PendingReason {
    /// A person must approve it.
    Approval,
    /// A person must answer it.
    Question,
    /// It may have been made, and no receipt holds its result.
    Uncertain,
}

impl PendingReason {
    /// What can be done with such a call.
    pub(crate) fn options(self) -> &'static str {
        match self {
            Self::Approval => "can be approved, denied or answered",
            Self::Question => "can be answered or denied",
            Self::Uncertain => "can be retried, or answered with what it gave",
        }
    }
}

impl RunRecord {
    pub fn new(script: &str, by: &str, settle: Settle, seed: u64) -> Self {
        let began = SystemTime::UNIX_EPOCH
            .elapsed()
            .unwrap_or_default()
            .as_secs_f64();
        Self {
            script: script.into(),
            by: Some(by.into()),
            settle,
            stage: RunStage::Running,
            began,
            savepoint: None,
            error: None,
            seed: Some(seed.cast_signed()),
            prices: BTreeMap::new(),
            receipts: Vec::new(),
            failed_call: None,
            pending: Vec::new(),
            detours: Detours::default(),
        }
    }

    /// Notes that the receipts from the number `first` on may be this Run's.
    pub fn open_receipts(&mut self, first: u64) {
        self.receipts.push(first..OPEN_END);
    }

    /// Notes that no receipt from the number `end` on is this Run's.
    pub fn close_receipts(&mut self, end: u64) {
        if let Some(last) = self.receipts.last_mut() {
            last.end = last.end.min(end);
        }
        self.receipts.retain(|span| !span.is_empty());
    }

    pub fn at_savepoint(&self, site: &Value) -> Self {
        let site = match site.as_text() {
            Some(text) => text[..text.floor_char_boundary(MAX_SITE)].into(),
            None => site.preview(MAX_SITE),
        };
        Self {
            savepoint: Some(site),
            ..self.clone()
        }
    }

    /// This record once its script has succeeded, and the Run is to be settled by `policy`.
    pub fn succeeded(&self, policy: Settle) -> Self {
        let stage = match policy {
            Settle::Deferred => RunStage::Deferred,
            _ => RunStage::Review,
        };
        Self {
            stage,
            settle: policy,
            error: None,
            prices: BTreeMap::new(),
            receipts: Vec::new(),
            pending: Vec::new(),
            detours: Detours::default(),
            ..self.clone()
        }
    }

    pub fn has_succeeded(&self) -> bool {
        matches!(self.stage, RunStage::Review | RunStage::Deferred)
    }
}

/// A Run that this process is in the middle of.
#[derive(Clone, Default)]
pub struct LiveRun {
    /// Stops its script.
    pub stop: CancelToken,
    /// Cancelled once the Run has ended.
    pub ended: CancelToken,
}

impl WorldState {
    /// Like [`Node::set_wallet`], in a checkout.
    pub fn set_wallet(&mut self, wallet: Wallet) {
        self.wallet = wallet;
    }
}

impl Node {
    /// Gives the world of a Run the wallet that it spends from: its parent's while it is under way.
    pub fn set_wallet(&self, wallet: Wallet) -> Result<()> {
        self.as_owner(Owner::Host, |open| {
            open.world.wallet = wallet;
            Ok(())
        })
    }
}
