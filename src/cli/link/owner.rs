//! The side of the process that has a home open: it performs the requests of its guests.

use std::collections::HashMap;
use std::io::{self, BufReader, ErrorKind, Write};
use std::net::Shutdown;
use std::os::unix::net::UnixStream;
use std::process::ExitCode;
use std::sync::Arc;
use std::thread;
use std::time::Duration;

use crate::{CancelToken, Code, Error, Host, Result};
use parking_lot::{Condvar, Mutex};

use super::door::Door;
use super::wire::{self, GREETING, ToGuest, ToOwner};
use crate::cli::command::{Command, CommandRequest};
use crate::cli::printer::Console;
use crate::cli::progress::JobProgress;
use crate::cli::reply::CommandReply;
use crate::cli::session::Session;
use crate::cli::settings::Settings;
use crate::cli::{signals, supervisor};

/// As much as a guest's work would have had on its own main thread.
const STACK_BYTES: usize = 8 << 20;
/// How often the limits are looked at while a guest reads nothing.
const CHECK_PERIOD: Duration = Duration::from_millis(20);

pub struct SocketServer {
    state: Mutex<ServerState>,
    changed: Condvar,
}

struct ServerState {
    host: Option<Host>,
    door: Option<Door>,
    sessions: HashMap<u64, Arc<GuestSession>>,
    /// How many threads are using a host.
    busy: usize,
    is_listening: bool,
    phase: Phase,
}

impl ServerState {
    fn has_guests(&self) -> bool {
        self.busy > 0 || !self.sessions.is_empty()
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Phase {
    Working,
    /// Its own work is done.
    Leaving,
    /// It accepts nothing more.
    Closing,
}

struct GuestSession {
    session: Session,
    /// As it was when it joined, since its folder may be renamed or removed later.
    sees_the_same_files: bool,
    outlet: Arc<Outlet>,
}

/// Keeps the server from closing.
struct Busy<'a>(&'a SocketServer);

impl Drop for Busy<'_> {
    fn drop(&mut self) {
        self.0.state.lock().busy -= 1;
        self.0.changed.notify_all();
    }
}

impl SocketServer {
    pub fn new(host: Host, door: Option<Door>) -> Arc<Self> {
        let state = ServerState {
            host: Some(host),
            door,
            sessions: HashMap::new(),
            busy: 0,
            is_listening: false,
            phase: Phase::Working,
        };
        Arc::new(Self {
            state: Mutex::new(state),
            changed: Condvar::new(),
        })
    }

    /// Until this is called, and if it fails, guests wait for the server to close.
    pub fn admit_guests(self: &Arc<Self>) {
        let Some(Ok(listener)) = self.state.lock().door.as_ref().map(Door::listener) else {
            return;
        };
        self.state.lock().is_listening = true;
        let server = self.clone();
        let _ = thread::Builder::new().spawn(move || {
            for stream in listener.incoming() {
                if server.state.lock().door.is_none() {
                    return;
                }
                let server = server.clone();
                let builder = thread::Builder::new().stack_size(STACK_BYTES);
                let started =
                    stream.and_then(|stream| builder.spawn(move || server.answer(&stream)));
                if started.is_err() {
                    // Descriptors or threads have run out. The guest tries again.
                    thread::sleep(CHECK_PERIOD);
                }
            }
        });
    }

    /// Closes the home once no guest's work would be cut short by that.
    pub fn close(&self, status: ExitCode) {
        // A signal that was meant for its own work must not cut short that of its guests.
        signals::set_script(Some(CancelToken::new()));
        let mut state = self.state.lock();
        state.phase = Phase::Leaving;
        // Once nobody waits for this process, guests can keep their sessions.
        let is_released = state.has_guests() && supervisor::release(status);
        if is_released {
            signals::set_script(None);
        }
        while is_released && state.phase == Phase::Leaving && state.has_guests() {
            self.changed.wait(&mut state);
        }
        drop(state);
        self.stop();
    }

    /// Accepts nothing more, waits for the requests that are under way, and gives up the home.
    pub fn stop(&self) {
        let mut state = self.state.lock();
        state.phase = Phase::Closing;
        while state.busy > 0 {
            self.changed.wait(&mut state);
        }
        state.sessions.clear();
        // The home's lock goes first, so that whoever takes the door can open it.
        state.host = None;
        let door = state.door.take().filter(|_| state.is_listening);
        drop(state);
        if let Some(door) = door {
            door.wake_listener();
        }
    }

    fn begin<T>(&self, find: impl FnOnce(&mut ServerState) -> Option<T>) -> Option<(Busy<'_>, T)> {
        let mut state = self.state.lock();
        if state.phase == Phase::Closing {
            return None;
        }
        let found = find(&mut state)?;
        state.busy += 1;
        Some((Busy(self), found))
    }

    /// Hanging up without an answer tells the guest to look for the owner again.
    fn answer(&self, mut stream: &UnixStream) -> io::Result<()> {
        stream.write_all(GREETING.as_bytes())?;
        let mut reader = BufReader::new(stream);
        if wire::read_greeting(&mut reader)? != GREETING {
            return Ok(());
        }
        match wire::read(&mut reader) {
            Ok(ToOwner::Join(settings)) => self.keep_session(*settings, stream),
            Ok(ToOwner::Perform { session, request }) => self.perform(session, &request, stream),
            Err(error) if error.kind() == ErrorKind::InvalidData => {
                send(stream, &ToGuest::Unreadable(error.to_string()))
            }
            Err(error) => Err(error),
        }
    }

    fn keep_session(&self, settings: Settings, stream: &UnixStream) -> io::Result<()> {
        let Some((busy, owner)) = self.begin(|state| state.host.clone()) else {
            return Ok(());
        };
        let opened = GuestSession::open(&settings, &owner);
        drop(owner);
        let session = match opened {
            Ok(session) => session,
            Err(error) => {
                let reply = CommandReply::of(error.into(), &settings);
                return send(stream, &ToGuest::Done(Box::new(reply)));
            }
        };
        // An id that an earlier owner gave out must not be found here.
        let id = rand::random();
        self.state.lock().sessions.insert(id, Arc::new(session));
        drop(busy);
        if send(stream, &ToGuest::Joined(id)).is_ok() {
            wait_for_hangup(stream);
        }
        self.end_session(id);
        Ok(())
    }

    fn end_session(&self, id: u64) {
        let Some((busy, session)) = self.begin(|state| state.sessions.remove(&id)) else {
            return;
        };
        drop(session);
        let mut state = self.state.lock();
        let is_last = state.phase == Phase::Leaving && state.sessions.is_empty();
        if is_last {
            state.phase = Phase::Closing;
        }
        drop(state);
        drop(busy);
        if is_last {
            // The guest hears of its end when this process exits, and so finds the home closed.
            loop {
                thread::park();
            }
        }
    }

    fn perform(&self, id: u64, request: &CommandRequest, stream: &UnixStream) -> io::Result<()> {
        let Some((busy, guest)) = self.begin(|state| state.sessions.get(&id).cloned()) else {
            return Ok(());
        };
        let result = guest.perform(request, stream);
        drop(guest);
        drop(busy);
        result
    }
}

impl GuestSession {
    fn open(settings: &Settings, owner: &Host) -> Result<Self> {
        let outlet = Arc::new(Outlet::default());
        let host = settings.builder(outlet.clone())?.build_beside(owner)?;
        let session = Session::open(settings.clone(), &host)?;
        Ok(Self {
            session,
            sees_the_same_files: settings.environment.sees_the_same_files(),
            outlet,
        })
    }

    /// Its paths and its tools would reach this process's files, in place of its own.
    fn require_same_files(&self, command: &Command) -> Result<()> {
        let uses_files = command.names_a_folder()
            || (command.runs_a_script() && self.session.settings.gives_scripts_files());
        if self.sees_the_same_files || !uses_files {
            return Ok(());
        }
        let message = "the home is open in a process that sees other files than this one, \
                       so it cannot run this one's tools, or read and write its paths";
        Err(Error::new(Code::HomeLocked, message).with_hint(
            "run both in one container, or first end the processes that have the home open",
        ))
    }

    fn perform(&self, request: &CommandRequest, stream: &UnixStream) -> io::Result<()> {
        let settings = &self.session.settings;
        let stop = CancelToken::new();
        let watched = stream.try_clone()?;
        let on_hangup = stop.clone();
        thread::Builder::new().spawn(move || {
            wait_for_hangup(&watched);
            on_hangup.cancel();
        })?;
        let _hang_up = HangUp(stream);
        let mut sender = Sender::new(stream)?;
        send(stream, &ToGuest::Accepted)?;

        // A front end with a console has one request at a time.
        if settings.has_console() {
            *self.outlet.0.lock() = Some(Sender::new(stream)?);
        }
        let report = match self.require_same_files(&request.command) {
            Ok(()) => self.session.perform(request, &stop),
            Err(refusal) => refusal.into(),
        };
        if let Some(with_backlog) = self.outlet.0.lock().take() {
            sender = with_backlog;
        }
        sender.queue(&ToGuest::Done(Box::new(CommandReply::of(report, settings))));
        while !sender.flush() {}
        Ok(())
    }
}

/// Ends a connection for all who hold it, also in a panic.
struct HangUp<'a>(&'a UnixStream);

impl Drop for HangUp<'_> {
    fn drop(&mut self) {
        let _ = self.0.shutdown(Shutdown::Both);
    }
}

fn send(mut stream: &UnixStream, message: &ToGuest) -> io::Result<()> {
    stream.write_all(&wire::frame(message)?)
}

fn wait_for_hangup(mut stream: &UnixStream) {
    let _ = io::copy(&mut stream, &mut io::sink());
}

/// Sends whole frames to a guest that may be slow to read them.
struct Sender {
    stream: UnixStream,
    backlog: Vec<u8>,
    /// How much of the backlog has gone out.
    sent: usize,
}

impl Sender {
    fn new(stream: &UnixStream) -> io::Result<Self> {
        stream.set_write_timeout(Some(CHECK_PERIOD))?;
        Ok(Self {
            stream: stream.try_clone()?,
            backlog: Vec::new(),
            sent: 0,
        })
    }

    fn queue(&mut self, message: &ToGuest) {
        // A message to a guest is only text and numbers, which always have a frame.
        self.backlog
            .extend(wire::frame(message).unwrap_or_default());
    }

    /// Sends for a moment, and tells whether nothing is left. Nothing is, for a guest that is gone.
    fn flush(&mut self) -> bool {
        match self.stream.write(&self.backlog[self.sent..]) {
            Ok(written) => self.sent += written,
            Err(error) => match error.kind() {
                ErrorKind::WouldBlock | ErrorKind::TimedOut | ErrorKind::Interrupted => {}
                _ => self.sent = self.backlog.len(),
            },
        }
        if self.sent < self.backlog.len() {
            return false;
        }
        self.backlog.clear();
        self.sent = 0;
        true
    }
}

/// A guest's console: the connection of the request that is under way.
#[derive(Default)]
struct Outlet(Mutex<Option<Sender>>);

impl Console for Outlet {
    fn print(&self, line: &str, check_limits: &dyn Fn() -> Result<()>) -> Result<()> {
        if let Some(sender) = &mut *self.0.lock() {
            sender.queue(&ToGuest::Printed(line.into()));
            while !sender.flush() {
                check_limits()?;
            }
        }
        Ok(())
    }

    fn show_progress(&self, progress: JobProgress) {
        if let Some(sender) = &mut *self.0.lock() {
            sender.queue(&ToGuest::Progress(progress));
            sender.flush();
        }
    }
}
