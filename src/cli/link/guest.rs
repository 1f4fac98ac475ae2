//! The side of a process whose home another one has open.

use std::io::{self, BufReader, ErrorKind, Write};
use std::net::Shutdown;
use std::os::unix::net::UnixStream;
use std::time::{Duration, Instant};

use crate::connect::Environment;
use crate::{CancelToken, Code, Error, Result};
use futures_lite::FutureExt;
use futures_lite::future::block_on;

use super::door::Address;
use super::wire::{self, GREETING, ToGuest, ToOwner};
use crate::cli::command::CommandRequest;
use crate::cli::printer::Console;
use crate::cli::reply::CommandReply;
use crate::cli::settings::Settings;

pub struct Guest {
    address: Address,
    /// The owner ends the session when this closes.
    lifeline: UnixStream,
    session: u64,
    /// The time that an evaluation may take.
    timeout: Duration,
}

pub enum Joining {
    Joined(Guest),
    Refused(Box<CommandReply>),
    /// It has left, or has not begun to listen.
    NoOwner,
}

pub enum Exchange {
    Answered(Box<CommandReply>),
    /// The owner left before it began.
    NotBegun,
    /// The owner ended in the middle of the work, or before its answer was out.
    CutShort,
}

impl Guest {
    pub fn join(address: Address, settings: &Settings, stop: &CancelToken) -> Result<Joining> {
        let Some(stream) = connect(&address)? else {
            return Ok(Joining::NoOwner);
        };
        if has_no_listener(&stream) {
            return refuse_orphans(&address);
        }
        let mut portable = Box::new(settings.clone());
        portable.environment = Environment::capture()?;
        let message = ToOwner::Join(portable);
        // Nothing has begun, so a cancellation need not wait for the owner.
        let answer = shutting_on_cancel(&stream, Shutdown::Both, stop, || {
            send(&message, &mut BufReader::new(&stream))
        })?;
        Ok(match answer {
            Some(ToGuest::Joined(session)) => Joining::Joined(Self {
                address,
                lifeline: stream,
                session,
                timeout: settings.common.timeout,
            }),
            Some(ToGuest::Done(reply)) => Joining::Refused(reply),
            _ => Joining::NoOwner,
        })
    }

    pub fn perform(
        &self,
        request: &CommandRequest,
        console: &dyn Console,
        stop: &CancelToken,
    ) -> Result<Exchange> {
        let Some(stream) = connect(&self.address)? else {
            return Ok(Exchange::NotBegun);
        };
        let message = ToOwner::Perform {
            session: self.session,
            request: Box::new(request.clone()),
        };
        shutting_on_cancel(&stream, Shutdown::Write, stop, || {
            let mut reader = BufReader::new(&stream);
            Ok(match send(&message, &mut reader)? {
                Some(_) => self.follow(&mut reader, console, stop),
                None => Exchange::NotBegun,
            })
        })
    }

    /// Shows what an accepted request prints, until its answer comes.
    fn follow(
        &self,
        reader: &mut BufReader<&UnixStream>,
        console: &dyn Console,
        stop: &CancelToken,
    ) -> Exchange {
        let began = Instant::now();
        loop {
            match wire::read(reader) {
                Ok(ToGuest::Printed(line)) => {
                    // A line is given up only if its reader stalls beyond the script's own end.
                    let stalled = std::cell::Cell::new(false);
                    let check_limits = || {
                        let is_over = stop.is_cancelled() || began.elapsed() > self.timeout;
                        if is_over && stalled.replace(true) {
                            return Err(Error::new(Code::Cancelled, "nobody reads the output"));
                        }
                        Ok(())
                    };
                    let _ = console.print(&line, &check_limits);
                }
                Ok(ToGuest::Progress(progress)) => console.show_progress(progress),
                Ok(ToGuest::Done(reply)) => return Exchange::Answered(reply),
                _ => return Exchange::CutShort,
            }
        }
    }

    /// Returns once the owner has ended this session, or has died.
    pub fn wait_for_hangup(&self) {
        let _ = io::copy(&mut &self.lifeline, &mut io::sink());
    }

    /// Returns once its servers have stopped, and the home is closed if it was kept open only for this.
    pub fn leave(&self) {
        let _ = self.lifeline.shutdown(Shutdown::Write);
        self.wait_for_hangup();
    }
}

fn connect(address: &Address) -> Result<Option<UnixStream>> {
    let error = match address.connect() {
        Ok(stream) => return Ok(Some(stream)),
        Err(error) => error,
    };
    match error.kind() {
        ErrorKind::NotFound | ErrorKind::ConnectionRefused | ErrorKind::ConnectionReset => Ok(None),
        _ => {
            let message = format!("the process that has the home open cannot be reached: {error}");
            Err(Error::new(Code::Io, message))
        }
    }
}

/// Whether the process that made the socket has ended.
#[cfg(target_os = "linux")]
fn has_no_listener(stream: &UnixStream) -> bool {
    let listener = nix::sys::socket::getsockopt(stream, nix::sys::socket::sockopt::PeerCredentials);
    let process = listener
        .ok()
        .and_then(|it| rustix::process::Pid::from_raw(it.pid()));
    process.is_some_and(|it| rustix::process::test_kill_process(it) == Err(rustix::io::Errno::SRCH))
}

#[cfg(not(target_os = "linux"))]
fn has_no_listener(_: &UnixStream) -> bool {
    false
}

/// An owner that has ended takes its socket with it, unless children of `fork` have inherited that.
/// They would never answer.
fn refuse_orphans(address: &Address) -> Result<Joining> {
    if !connect(address)?.is_some_and(|stream| has_no_listener(&stream)) {
        return Ok(Joining::NoOwner);
    }
    let message = "the home is held by the forked children of a program that was killed";
    Err(Error::new(Code::HomeLocked, message).with_hint("end those processes"))
}

/// Sends the one message of a connection, and gives the owner's first, unless it hangs up.
fn send(message: &ToOwner, reader: &mut BufReader<&UnixStream>) -> Result<Option<ToGuest>> {
    let frame = wire::frame(message).map_err(|error| {
        let message = format!("the command cannot be sent to the home's owner: {error}");
        Error::new(Code::BadArgument, message)
    })?;
    let mut stream = *reader.get_ref();
    // If writing fails, what the owner has said before that tells why.
    let _ = stream.write_all(&[GREETING.as_bytes(), &frame].concat());
    let Ok(greeting) = wire::read_greeting(reader) else {
        return Ok(None);
    };
    if greeting != GREETING {
        let theirs = greeting.trim().escape_debug();
        return Err(other_version(&format!(
            "{theirs}, and this is {}",
            GREETING.trim()
        )));
    }
    let why = match wire::read(reader) {
        Ok(ToGuest::Unreadable(why)) => why,
        Ok(answer) => return Ok(Some(answer)),
        Err(error) if error.kind() == ErrorKind::InvalidData => error.to_string(),
        Err(_) => return Ok(None),
    };
    Err(other_version(&format!("another build ({why})")))
}

fn other_version(which: &str) -> Error {
    let message = format!("the home is open in another version of this program: {which}");
    Error::new(Code::HomeLocked, message)
        .with_hint("use one version for a home, or first end the processes that have it open")
}

/// Does `work`, and shuts `stream` down if `stop` is cancelled meanwhile.
fn shutting_on_cancel<T>(
    stream: &UnixStream,
    how: Shutdown,
    stop: &CancelToken,
    work: impl FnOnce() -> T,
) -> T {
    let done = CancelToken::new();
    std::thread::scope(|scope| {
        scope.spawn(|| {
            let on_stop = async {
                stop.cancelled().await;
                let _ = stream.shutdown(how);
            };
            block_on(done.cancelled().or(on_stop));
        });
        let result = work();
        done.cancel();
        result
    })
}
