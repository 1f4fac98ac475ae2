//! What is known of a Run. It is kept as the note of the Run's world, and so is stored with it.

use std::time::SystemTime;

use serde::{Deserialize, Serialize};

use crate::error::{Code, Error};
use crate::value::{Data, Value};
use crate::worlds::{Node, Status};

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

/// How far a Run has come.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum RunStatus {
    /// It is under way.
    Running,
    /// Its script failed.
    Failed,
    /// Its process died.
    Killed,
    /// It succeeded, and is kept as a named world.
    Review,
    /// It succeeded, and waits to be released.
    Deferred,
    /// It succeeded, and was merged.
    Merged,
    /// It succeeded, and was dropped.
    Discarded,
}

/// What is known of a Run.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct RunInfo {
    /// Its name, which is its world's too.
    pub name: String,
    /// Its world's id.
    pub id: String,
    /// The label of its script.
    pub script: String,
    /// What happens to its world once the script has succeeded.
    pub settle: Settle,
    /// How far it has come.
    pub status: RunStatus,
    /// When it began, in seconds since 1970.
    pub began: f64,
    /// The site of its last savepoint.
    pub savepoint: Option<String>,
    /// Whether [`World::resume`](crate::World::resume) can continue it.
    pub resumable: bool,
    /// The code and the message of its failure.
    pub error: Option<String>,
    /// The seed of the host that began it, from which a resumed Run draws too. It is not
    /// serialised, since a script's integers cannot hold every seed.
    #[serde(skip)]
    pub seed: Option<u64>,
}

/// The part of a Run's status that its world does not tell.
#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Stage {
    Running,
    Failed,
    Killed,
    Review,
    Deferred,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Record {
    pub script: String,
    pub settle: Settle,
    #[serde(rename = "status")]
    pub stage: Stage,
    /// In seconds since 1970.
    pub began: f64,
    /// The site of the last one.
    pub savepoint: Option<String>,
    pub error: Option<String>,
    /// The bits of the seed, which a stored record may lack.
    pub seed: Option<i64>,
}

impl Record {
    pub fn new(script: &str, settle: Settle, seed: u64) -> Self {
        let began = SystemTime::UNIX_EPOCH
            .elapsed()
            .unwrap_or_default()
            .as_secs_f64();
        Self {
            script: script.into(),
            settle,
            stage: Stage::Running,
            began,
            savepoint: None,
            error: None,
            seed: Some(seed.cast_signed()),
        }
    }

    pub fn of(node: &Node) -> Option<Self> {
        Data(node.note()).to().ok()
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

    fn has_succeeded(&self) -> bool {
        matches!(self.stage, Stage::Review | Stage::Deferred)
    }

    pub fn to_note(&self) -> Value {
        let mut note = Data::from_serde(self).unwrap_or_default().0;
        if let Value::Map(fields) = &mut note
            && !self.has_succeeded()
        {
            // This is all that the tree of worlds reads of the note.
            fields.insert("running".into(), true.into());
        }
        note
    }

    pub fn info(self, node: &Node) -> RunInfo {
        let status = match (self.stage, node.status()) {
            (Stage::Running, _) => RunStatus::Running,
            (Stage::Failed, _) => RunStatus::Failed,
            (Stage::Killed, _) => RunStatus::Killed,
            (Stage::Review, Status::Open) => RunStatus::Review,
            (Stage::Deferred, Status::Open) => RunStatus::Deferred,
            (_, Status::Merged) => RunStatus::Merged,
            (_, Status::Discarded) => RunStatus::Discarded,
        };
        RunInfo {
            name: node.name().unwrap_or_default().to_string(),
            id: node.id.to_string(),
            script: self.script,
            settle: self.settle,
            status,
            began: self.began,
            savepoint: self.savepoint,
            resumable: node.is_running() && node.is_paused() && self.stage != Stage::Running,
            error: self.error,
            seed: self.seed.map(i64::cast_unsigned),
        }
    }

    pub fn not_resumable(&self, name: &str) -> Error {
        match (self.has_succeeded(), &self.savepoint) {
            (true, _) => Error::new(
                Code::AlreadySettled,
                format!("the Run {name:?} has already run to its end"),
            ),
            (false, Some(_)) => Error::new(
                Code::AlreadySettled,
                format!("the Run {name:?} was discarded"),
            ),
            (false, None) => {
                Error::new(Code::NotFound, format!("the Run {name:?} has no savepoint")).with_hint(
                    "run it again; `savepoint(site, payload)` marks where it can be resumed",
                )
            }
        }
    }
}
