//! A front end's way to its worlds.
//!
//! One process at a time, the owner, has a home open. Any other is a guest: it sends its requests
//! over the home's socket, and the owner performs them with the guest's settings. A guest that finds
//! the owner gone takes its place.

mod door;
mod embedded;
mod guest;
mod owner;
pub mod paths;
mod wire;

use std::process::ExitCode;
use std::sync::Arc;
use std::time::{Duration, Instant};

use crate::{Builder, CancelToken, Code, Error, Host, Result};
use parking_lot::Mutex;

use crate::cli::command::{Command, CommandRequest};
use crate::cli::printer::StdoutPrinter;
use crate::cli::reply::CommandReply;
use crate::cli::report::CommandReport;
use crate::cli::session::Session;
use crate::cli::settings::{FrontEnd, Settings};
pub use embedded::HomeServer;

use door::{Door, Knock};
use guest::{Exchange, Guest, Joining};
use owner::SocketServer;

/// The first and the longest pause between two tries at a home that is changing hands.
const FIRST_PAUSE: Duration = Duration::from_millis(1);
const LONGEST_PAUSE: Duration = Duration::from_millis(20);
/// How long the system may take to free the lock of an owner that was killed.
const KILLED_OWNER_GRACE: Duration = Duration::from_secs(2);
/// How often a request that may be repeated is sent, if each owner ends before it has answered.
const MAX_TRIES: usize = 5;

pub enum LinkAnswer {
    Own(Box<CommandReport>),
    /// The owner has worded it.
    Relayed(Box<CommandReply>),
}

impl From<Error> for LinkAnswer {
    fn from(error: Error) -> Self {
        Self::Own(Box::new(error.into()))
    }
}

pub struct Link {
    settings: Settings,
    printer: Arc<StdoutPrinter>,
    /// Whether it is closed so soon that others can wait for the home.
    is_brief: bool,
    /// Whether its checks hold for its guests too.
    binds_guests: bool,
    state: Mutex<LinkState>,
}

enum LinkState {
    Unopened,
    Open(Role),
    Closed,
}

#[derive(Clone)]
enum Role {
    Owner(Arc<Session>, Arc<SocketServer>),
    Guest(Arc<Guest>),
}

impl Link {
    /// It opens nothing before its first request. `unread` is cancelled once stdout has no reader.
    pub fn new(settings: Settings, unread: CancelToken) -> Self {
        Self {
            settings,
            printer: Arc::new(StdoutPrinter::new(unread)),
            is_brief: false,
            binds_guests: false,
            state: Mutex::new(LinkState::Unopened),
        }
    }

    /// A link for one command that runs no script. As the owner it serves nobody.
    #[must_use]
    pub fn brief(self) -> Self {
        Self {
            is_brief: true,
            ..self
        }
    }

    /// A link that is there to serve others, and holds their merges to its checks. Any other owns the
    /// home by chance, and its guests must fare as if it did not.
    #[must_use]
    pub fn binding_guests(self) -> Self {
        Self {
            binds_guests: true,
            ..self
        }
    }

    pub fn settings(&self) -> &Settings {
        &self.settings
    }

    /// Performs a request at most once, unless a second time can do no more than the first.
    pub fn perform(&self, request: &CommandRequest, stop: &CancelToken) -> LinkAnswer {
        let mut tries = 0;
        loop {
            let guest = match self.role(stop) {
                Ok(Role::Owner(session, _)) => {
                    return LinkAnswer::Own(Box::new(session.perform(request, stop)));
                }
                Ok(Role::Guest(guest)) => guest,
                Err(refusal) => return refusal,
            };
            let exchange = guest.perform(request, &*self.printer, stop);
            match exchange {
                Ok(Exchange::Answered(reply)) => return LinkAnswer::Relayed(reply),
                Ok(Exchange::NotBegun) => self.forget(&guest),
                Ok(Exchange::CutShort) => {
                    self.forget(&guest);
                    tries += 1;
                    if !self.may_repeat(&request.command) || tries == MAX_TRIES {
                        return cut_short().into();
                    }
                }
                Err(error) => return error.into(),
            }
        }
    }

    fn may_repeat(&self, command: &Command) -> bool {
        match command {
            // All other money is minted only up to a cap.
            Command::Fund => {
                self.settings.front_end == FrontEnd::Mcp || self.settings.common.budget.is_empty()
            }
            Command::Select => true,
            other => other.only_reads(),
        }
    }

    /// Like [`Self::perform`], worded for this front end.
    pub fn reply(&self, request: &CommandRequest, stop: &CancelToken) -> CommandReply {
        match self.perform(request, stop) {
            LinkAnswer::Own(report) => CommandReply::of(*report, &self.settings),
            LinkAnswer::Relayed(reply) => *reply,
        }
    }

    /// The answer to an inspection, or none if it fails.
    pub fn names(&self, request: &CommandRequest) -> Vec<String> {
        self.reply(request, &CancelToken::new()).names
    }

    /// Returns once this process owns the home, or can no longer reach it.
    pub fn wait_to_own(&self, stop: &CancelToken) {
        while let Ok(Role::Guest(guest)) = self.role(stop) {
            guest.wait_for_hangup();
            self.forget(&guest);
        }
    }

    /// Gives up the home. An owner with guests returns only once they need it no more, but where it
    /// can, it first lets the command end with `status`.
    pub fn close(&self, status: ExitCode) {
        let state = std::mem::replace(&mut *self.state.lock(), LinkState::Closed);
        match state {
            LinkState::Open(Role::Owner(session, server)) => {
                drop(session);
                server.close(status);
            }
            LinkState::Open(Role::Guest(guest)) => guest.leave(),
            LinkState::Unopened | LinkState::Closed => {}
        }
    }

    fn forget(&self, lost: &Arc<Guest>) {
        let mut state = self.state.lock();
        if matches!(&*state, LinkState::Open(Role::Guest(guest)) if Arc::ptr_eq(guest, lost)) {
            *state = LinkState::Unopened;
        }
    }

    fn role(&self, stop: &CancelToken) -> Result<Role, LinkAnswer> {
        let mut state = self.state.lock();
        match &*state {
            LinkState::Open(role) => Ok(role.clone()),
            LinkState::Closed => Err(cancelled().into()),
            LinkState::Unopened => {
                let role = self.open(stop)?;
                *state = LinkState::Open(role.clone());
                Ok(role)
            }
        }
    }

    fn open(&self, stop: &CancelToken) -> Result<Role, LinkAnswer> {
        let common = &self.settings.common;
        let Some(home) = common.home.as_ref().filter(|_| !common.read_only) else {
            return Ok(self.own(None)?);
        };
        let mut pause = FIRST_PAUSE;
        while !stop.is_cancelled() {
            match Door::knock(home) {
                Knock::Taken(door) => return Ok(self.own(Some(door))?),
                Knock::NoDoor => return Ok(self.own(None)?),
                Knock::Held(address) => match Guest::join(address, &self.settings, stop)? {
                    Joining::Joined(guest) => return Ok(Role::Guest(Arc::new(guest))),
                    Joining::Refused(reply) => return Err(LinkAnswer::Relayed(reply)),
                    Joining::NoOwner => {}
                },
                Knock::Changing => {}
            }
            std::thread::sleep(pause);
            pause = LONGEST_PAUSE.min(pause * 2);
        }
        Err(cancelled().into())
    }

    fn own(&self, door: Option<Door>) -> Result<Role> {
        let follows_a_kill = door.as_ref().is_some_and(Door::was_abandoned);
        let began = Instant::now();
        let (keeper, own) = loop {
            match self.build_hosts() {
                Err(error)
                    if error.code() == Code::HomeLocked
                        && follows_a_kill
                        && began.elapsed() < KILLED_OWNER_GRACE =>
                {
                    std::thread::sleep(LONGEST_PAUSE);
                }
                built => break built?,
            }
        };
        let session = Session::open(self.settings.clone(), &own)?;
        let server = SocketServer::new(keeper, door);
        if !self.is_brief {
            server.admit_guests();
        }
        Ok(Role::Owner(Arc::new(session), server))
    }

    /// The host that has the home, and the one that this process works with.
    fn build_hosts(&self) -> Result<(Host, Host)> {
        let Settings { common, config, .. } = &self.settings;
        let at_home = |mut builder: Builder| {
            if let Some(home) = &common.home {
                builder = builder.home(home);
            }
            if common.read_only {
                builder = builder.read_only();
            }
            builder.build()
        };
        let own = self.settings.builder(self.printer.clone())?;
        let has_private_checks = !config.checks.is_empty() && !self.binds_guests && !self.is_brief;
        if (config.mcp.is_empty() && !has_private_checks) || common.home.is_none() {
            let host = at_home(own)?;
            return Ok((host.clone(), host));
        }
        // Its servers and its checks must end with its own work, though the home may stay open for guests.
        let mut keeper = Host::builder();
        if let Some(commits) = config.history {
            keeper = keeper.history(commits);
        }
        if self.binds_guests {
            keeper = config.govern(keeper);
        }
        let keeper = at_home(keeper)?;
        let own = own.build_beside(&keeper)?;
        Ok((keeper, own))
    }
}

fn cancelled() -> Error {
    Error::new(Code::Cancelled, "the command was cancelled before it began")
}

fn cut_short() -> Error {
    let message =
        "the work was cut short: the process that had the home open ended before it answered";
    Error::new(Code::Io, message).with_hint(
        "it may have taken effect, and was not tried again: look at `history` and `runs` before you repeat it",
    )
}
