//! What is known of a Run. It is kept as the note of the Run's world, and so is stored with it.

use std::time::SystemTime;

use serde::{Deserialize, Serialize};

use crate::value::{Code, Data, Error, Value, fields};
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
}

impl Record {
    pub fn new(script: &str, settle: Settle) -> Self {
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
        }
    }

    pub fn of(node: &Node) -> Option<Self> {
        Data(node.note()).to().ok()
    }

    pub fn at_savepoint(&self, site: &Value) -> Self {
        let site = site.as_text().map_or_else(
            || site.preview(MAX_SITE),
            |site| site[..site.floor_char_boundary(MAX_SITE)].into(),
        );
        Self {
            savepoint: Some(site),
            ..self.clone()
        }
    }

    fn has_succeeded(&self) -> bool {
        matches!(self.stage, Stage::Review | Stage::Deferred)
    }

    fn with(&self, more: Value) -> Value {
        let mut all = Data::from_serde(self).unwrap_or_default().0;
        if let (Value::Map(all), Value::Map(more)) = (&mut all, more) {
            more.iter()
                .for_each(|(key, value)| all.insert(key.clone(), value.clone()));
        }
        all
    }

    pub fn to_note(&self) -> Value {
        self.with(if self.has_succeeded() {
            fields! {}
        } else {
            fields! { "running" => true }
        })
    }

    pub fn describe(&self, node: &Node) -> Value {
        let mut about = self.with(fields! {
            "name" => node.name(), "id" => node.id, "resumable" => node.is_running() && node.is_paused() && self.stage != Stage::Running,
        });
        if let (Value::Map(about), true) = (
            &mut about,
            self.has_succeeded() && node.status() != Status::Open,
        ) {
            about.insert("status".into(), node.status().name().into());
        }
        about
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
