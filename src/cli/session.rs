//! One process's hold on its worlds. It lives in the process that has the home open.

use std::collections::HashSet;

use crate::{CancelToken, Code, Error, Host, Result, World};
use parking_lot::Mutex;

use crate::cli::command::CommandRequest;
use crate::cli::executor::{Executor, UndoLog};
use crate::cli::report::CommandReport;
use crate::cli::settings::Settings;

const MAIN: &str = "main";

pub struct Session {
    pub settings: Settings,
    /// The world of `--world`.
    pub top: World,
    /// The ids of the worlds that have the constants of `--data`.
    pub with_data: Mutex<HashSet<String>>,
    pub undo_log: Mutex<UndoLog>,
}

impl Session {
    /// `host` must have been built from these settings.
    pub fn open(settings: Settings, host: &Host) -> Result<Self> {
        let common = &settings.common;
        let room = common.room.as_deref().unwrap_or(MAIN);
        if room != MAIN && !settings.may_make_room {
            require_room(host, room)?;
        }
        let actor = common.actor.as_ref().unwrap_or(&settings.login);
        let root = host.root(room, Default::default())?.acting_as(actor)?;
        let top = root
            .named(common.world.as_deref().unwrap_or(MAIN))
            .map_err(|error| explain_absence(error, &settings))?;
        Ok(Self {
            settings,
            top,
            with_data: Mutex::default(),
            undo_log: Mutex::default(),
        })
    }

    pub fn perform(&self, request: &CommandRequest, stop: &CancelToken) -> CommandReport {
        Executor::new(self, request, stop)
            .and_then(|executor| executor.perform(&request.command))
            .unwrap_or_else(CommandReport::from)
    }
}

fn require_room(host: &Host, room: &str) -> Result<()> {
    let rooms = host.roots();
    if rooms.iter().any(|known| known == room) {
        return Ok(());
    }
    let some = rooms[..rooms.len().min(20)].join(", ");
    Err(
        Error::new(Code::NotFound, format!("there is no room named {room:?}")).with_hint(format!(
            "the first `eval` or `run` in a room makes it; this home has: {some}"
        )),
    )
}

pub fn explain_absence(error: Error, settings: &Settings) -> Error {
    if error.code() != Code::NotFound || settings.common.home.is_some() {
        return error;
    }
    error.with_hint("named worlds are kept in a home: add --home DIR, or set MANYWORLDS_HOME")
}
