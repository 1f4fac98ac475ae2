//! Feeding a running command and reading what it writes, under the limits of its call.

use std::io::{self, ErrorKind, Read, Write};
use std::os::fd::AsFd;
use std::process::{Child, ExitStatus};
use std::time::Duration;

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::io::{Errno, ioctl_fionbio};

use crate::connect::process::{Process, ProcessGroup, TERMINAL_HINT, Tail};
use crate::connect::tool_failed;
use crate::{Call, Result};

/// How much of the end of a stream is kept, unless it is the result as JSON.
pub const KEPT_BYTES: usize = 1 << 20;
/// How often a silent command is looked at. No pipe tells that it waits for the terminal, or that its
/// shell has ended before its children. A cancelled evaluation does not wait for this.
const WATCH_PERIOD: Duration = Duration::from_millis(20);
/// A command that has closed its stdout is usually about to end.
const EXIT_PERIOD: Duration = Duration::from_millis(1);

pub struct CommandOutput {
    pub status: ExitStatus,
    pub stdout: Tail,
    pub stderr: Tail,
}

/// A command that has been started in a group of its own.
pub struct Running {
    pub group: ProcessGroup,
    pub process: Process,
    pub input: Vec<u8>,
}

impl Running {
    /// Waits until the command's shell ends, whoever else still holds the pipes, and kills the rest.
    pub fn finish(mut self, name: &str, call: &Call, mut stdout: Tail) -> Result<CommandOutput> {
        let child = &mut self.process.0;
        let mut input = self.input.as_slice();
        let mut stderr = Tail::new(KEPT_BYTES);
        let mut buffer = vec![0; 1 << 16];
        for pipe in pipes(child) {
            ioctl_fionbio(pipe, true).map_err(io::Error::from)?;
        }
        loop {
            let status = child.try_wait()?;
            if status.is_some() {
                self.group.kill();
            }
            write(&mut child.stdin, &mut input);
            let count = read(&mut child.stdout, &mut buffer, &mut stdout)?
                + read(&mut child.stderr, &mut buffer, &mut stderr)?;
            call.check_limits()?;
            call.hold_memory(stdout.size() + stderr.size())?;
            if count > 0 {
                continue;
            }
            if let Some(status) = status {
                return Ok(CommandOutput {
                    status,
                    stdout,
                    stderr,
                });
            }
            if self.group.waits_for_terminal() {
                let message = format!("{name} tried to use the terminal{}", stderr.quote());
                return Err(tool_failed(message).with_hint(TERMINAL_HINT));
            }
            wait(child)?;
        }
    }
}

/// The pipes that are still open, stdin first.
fn pipes(child: &Child) -> impl Iterator<Item = std::os::fd::BorrowedFd<'_>> {
    let pipes = [
        child.stdin.as_ref().map(AsFd::as_fd),
        child.stdout.as_ref().map(AsFd::as_fd),
        child.stderr.as_ref().map(AsFd::as_fd),
    ];
    pipes.into_iter().flatten()
}

/// Waits a moment for one of the pipes to be ready.
fn wait(child: &Child) -> io::Result<()> {
    let events = PollFlags::IN | PollFlags::OUT;
    let mut open = Vec::from_iter(pipes(child).map(|pipe| PollFd::from_borrowed_fd(pipe, events)));
    let period = if child.stdout.is_some() {
        WATCH_PERIOD
    } else {
        EXIT_PERIOD
    };
    match poll(&mut open, Timespec::try_from(period).ok().as_ref()) {
        Ok(_) | Err(Errno::INTR) => Ok(()),
        Err(error) => Err(error.into()),
    }
}

fn must_try_again(error: &io::Error) -> bool {
    matches!(error.kind(), ErrorKind::WouldBlock | ErrorKind::Interrupted)
}

fn write(pipe: &mut Option<impl Write>, input: &mut &[u8]) {
    let Some(open) = pipe else { return };
    match open.write(input) {
        Ok(count) if count < input.len() => *input = &input[count..],
        Err(error) if must_try_again(&error) => {}
        // All is written, or the command does not read its arguments, which it need not.
        _ => *pipe = None,
    }
}

fn read(pipe: &mut Option<impl Read>, buffer: &mut [u8], tail: &mut Tail) -> io::Result<usize> {
    let Some(open) = pipe else { return Ok(0) };
    let count = match open.read(buffer) {
        Err(error) if must_try_again(&error) => return Ok(0),
        count => count?,
    };
    if count == 0 {
        *pipe = None;
    }
    tail.push(&buffer[..count]);
    Ok(count)
}
