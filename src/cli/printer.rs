//! Writes what scripts print to stdout, without letting a stalled reader hold up their limits.

use std::io::ErrorKind;
use std::os::fd::{AsFd, BorrowedFd};

use crate::{CancelToken, Result};
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::fs::{FileType, fstat};
use rustix::io::Errno;

use crate::cli::progress::{Bar, JobProgress};
use crate::cli::{report, views};

/// A pipe that polls as writable takes this much without blocking.
const CHUNK: usize = if cfg!(target_os = "linux") { 4096 } else { 512 };
/// How often the limits are looked at while the reader takes nothing.
const CHECK_PERIOD: Timespec = Timespec {
    tv_sec: 0,
    tv_nsec: 20_000_000,
};

/// Takes what a person sees while a script runs.
pub trait Console: Send + Sync {
    /// Takes one line. It fails only as `check_limits` does.
    fn print(&self, line: &str, check_limits: &dyn Fn() -> Result<()>) -> Result<()>;

    fn show_progress(&self, progress: JobProgress);
}

/// This process's own console.
pub struct StdoutPrinter {
    bar: Bar,
    /// A file always takes what it is given.
    can_stall: bool,
    /// Cancelled once stdout has no reader.
    unread: CancelToken,
}

impl Console for StdoutPrinter {
    fn print(&self, line: &str, check_limits: &dyn Fn() -> Result<()>) -> Result<()> {
        self.bar.beneath(|| self.write_line(line, check_limits))
    }

    fn show_progress(&self, progress: JobProgress) {
        self.bar.show(progress);
    }
}

impl StdoutPrinter {
    pub fn new(unread: CancelToken) -> Self {
        let kind = fstat(std::io::stdout()).map(|stat| FileType::from_raw_mode(stat.st_mode));
        Self {
            bar: Bar::default(),
            can_stall: kind != Ok(FileType::RegularFile),
            unread,
        }
    }

    fn write_line(&self, line: &str, check_limits: &dyn Fn() -> Result<()>) -> Result<()> {
        let line = format!("{}\n", views::for_stdout(line));
        let stdout = std::io::stdout().lock();
        let mut rest = line.as_bytes();
        while !rest.is_empty() {
            let mut chunk = rest;
            if self.can_stall {
                while !is_writable(stdout.as_fd()) {
                    check_limits()?;
                }
                chunk = &rest[..rest.len().min(CHUNK)];
            }
            match rustix::io::write(&stdout, chunk) {
                Ok(written) => rest = &rest[written..],
                Err(Errno::INTR | Errno::AGAIN) => {}
                Err(error) => {
                    self.give_up(error.into());
                    break;
                }
            }
            check_limits()?;
        }
        Ok(())
    }

    fn give_up(&self, error: std::io::Error) {
        match error.kind() {
            ErrorKind::BrokenPipe => self.unread.cancel(),
            _ => report::note_lost_output(error),
        }
    }
}

/// Waits a little for room. An error counts as room, since the write then names it.
fn is_writable(output: BorrowedFd) -> bool {
    let mut watched = [PollFd::new(&output, PollFlags::OUT)];
    !matches!(
        poll(&mut watched, Some(&CHECK_PERIOD)),
        Ok(0) | Err(Errno::INTR)
    )
}
