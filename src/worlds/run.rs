//! The record of a Run, which the tree keeps with the Run's world.

use std::time::SystemTime;

use serde::{Deserialize, Serialize};

use super::{Node, Owner, Wallet};
use crate::error::Result;
use crate::limits::CancelToken;
use crate::value::Value;

/// The most bytes that are kept of a savepoint's site.
const MAX_SITE: usize = 200;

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
    Review,
    Deferred,
}

/// What is stored of a Run, with its world.
#[derive(Clone, Serialize, Deserialize)]
pub struct RunRecord {
    pub script: String,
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
}

impl RunRecord {
    pub fn new(script: &str, settle: Settle, seed: u64) -> Self {
        let began = SystemTime::UNIX_EPOCH
            .elapsed()
            .unwrap_or_default()
            .as_secs_f64();
        Self {
            script: script.into(),
            settle,
            stage: RunStage::Running,
            began,
            savepoint: None,
            error: None,
            seed: Some(seed.cast_signed()),
        }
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

impl Node {
    /// Gives the world of a Run the wallet that it spends from: its parent's while it is under way.
    pub fn set_wallet(&self, wallet: Wallet) -> Result<()> {
        self.as_owner(Owner::Host, |open| {
            open.world.wallet = wallet;
            Ok(())
        })
    }
}
