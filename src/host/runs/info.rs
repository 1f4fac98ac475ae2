//! What the host is told of a Run.

use serde::Serialize;

use crate::error::{Code, Error};
use crate::value::Data;
use crate::worlds::{Node, PendingCall, RunRecord, RunStage, Settle, Status};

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
    /// It waits for a person.
    Waiting,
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
    /// The calls that it cannot get past without a decision, oldest first.
    #[serde(skip)]
    pub pending: Vec<PendingCall>,
    /// The seed of the host that began it, from which a resumed Run draws too. It is not
    /// serialised, since a script's integers cannot hold every seed.
    #[serde(skip)]
    pub seed: Option<u64>,
}

impl RunInfo {
    /// As a map, in which each pending call is `#{key, tool, args, reason}`.
    pub fn to_data(&self) -> Data {
        let call = |call: &PendingCall| {
            Data::map([
                ("key", call.key.as_str().into()),
                ("tool", call.tool.as_str().into()),
                ("args", call.args()),
                ("reason", Data::from_serde(call.reason).unwrap_or_default()),
            ])
        };
        let pending = ("pending", self.pending.iter().map(call).collect());
        let fields = Data::from_serde(self).unwrap_or_default();
        Data::map(fields.entries().chain([pending]))
    }
}

impl RunRecord {
    pub(crate) fn info(self, node: &Node) -> RunInfo {
        let status = match (self.stage, node.status()) {
            (RunStage::Running, _) => RunStatus::Running,
            (RunStage::Failed, _) => RunStatus::Failed,
            (RunStage::Killed, _) => RunStatus::Killed,
            (RunStage::Waiting, Status::Open) => RunStatus::Waiting,
            (RunStage::Review, Status::Open) => RunStatus::Review,
            (RunStage::Deferred, Status::Open) => RunStatus::Deferred,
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
            resumable: node.is_running() && node.is_paused() && self.stage != RunStage::Running,
            error: self.error,
            pending: if node.is_running() {
                self.pending
            } else {
                Vec::new()
            },
            seed: self.seed.map(i64::cast_unsigned),
        }
    }

    pub(crate) fn not_resumable(&self, name: &str) -> Error {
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
                Error::new(Code::NotFound, format!("the Run {name:?} has no savepoint, and was not kept")).with_hint(
                    "run it again; `savepoint(site, payload)` marks where it can be resumed even after an error of its own",
                )
            }
        }
    }
}
