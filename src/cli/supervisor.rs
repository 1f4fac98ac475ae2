//! Lets a command end at once though it still serves its home to others.
//!
//! A process cannot give its exit status and live on. So a command that may come to serve a home runs
//! in a worker, and the process that the user started only supervises that: it relays signals, ends
//! as the worker does, and takes the worker with it if it is killed. A worker that has guests when
//! its own work is done releases its supervisor, and stays in the background until they have left.
//!
//! The two talk by signals, so the worker has no descriptor that a tool could inherit.

use std::ffi::c_int;
use std::fs::File;
use std::io::Write;
use std::os::unix::process::ExitStatusExt;
use std::process::{Child, ExitCode, ExitStatus};
use std::sync::LazyLock;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};

use rustix::process::{Pid, Signal, getppid, kill_process};
use signal_hook::consts::{SIGALRM, SIGCHLD, SIGINT, SIGTERM, SIGUSR1, SIGUSR2};
use signal_hook::iterator::Signals;

use crate::cli::{launch, signals};

/// A worker's name in the list of processes. Its supervisor's id follows.
const WORKER_OF: &str = "manyworlds-worker-of-";

static SUPERVISOR: LazyLock<Option<Pid>> = LazyLock::new(|| {
    let name = launch::words().first()?;
    let id: u32 = name.to_str()?.strip_prefix(WORKER_OF)?.parse().ok()?;
    Pid::from_raw(id.try_into().ok()?)
});

/// Once it is set, a signal that the supervisor still relays is for a command that has ended.
static IS_RELEASED: AtomicBool = AtomicBool::new(false);

/// Returns in the worker, or in this process if the system cannot tie a worker's life to it.
pub fn continue_in_worker() {
    if let Some(supervisor) = *SUPERVISOR {
        die_with_parent(Some(Signal::KILL));
        if getppid() != Some(supervisor) {
            std::process::exit(1);
        }
    } else if cfg!(target_os = "linux")
        && let Ok((worker, signals)) = start_worker()
    {
        supervise(worker, signals);
    }
}

#[cfg(target_os = "linux")]
fn die_with_parent(signal: Option<Signal>) {
    // This fails only for a signal that does not exist.
    let _ = rustix::process::set_parent_process_death_signal(signal);
}

#[cfg(not(target_os = "linux"))]
fn die_with_parent(_: Option<Signal>) {}

fn start_worker() -> std::io::Result<(Child, Signals)> {
    let mut command = launch::again_as(&format!("{WORKER_OF}{}", std::process::id()))?;
    let signals = Signals::new([SIGINT, SIGTERM, SIGCHLD, SIGUSR1, SIGUSR2, SIGALRM])?;
    Ok((command.spawn()?, signals))
}

fn supervise(mut worker: Child, mut signals: Signals) -> ! {
    let mut last_relayed = SIGTERM;
    loop {
        for signal in signals.wait() {
            match signal {
                SIGINT | SIGTERM => {
                    last_relayed = signal;
                    let relay = if signal == SIGINT {
                        Signal::USR1
                    } else {
                        Signal::USR2
                    };
                    let _ = kill_process(Pid::from_child(&worker), relay);
                }
                SIGUSR1 => std::process::exit(0),
                SIGUSR2 => std::process::exit(1),
                SIGALRM => signals::die_of(last_relayed),
                _ => {}
            }
        }
        if let Ok(Some(status)) = worker.try_wait() {
            // A worker that has released us and then ended has the same status.
            end_as(status);
        }
    }
}

fn end_as(status: ExitStatus) -> ! {
    match status.signal() {
        Some(signal) => signals::die_of(relayed(signal).unwrap_or(signal)),
        None => std::process::exit(status.code().unwrap_or(1)),
    }
}

/// The signal that the supervisor has got, if it sends `signal` for that.
fn relayed(signal: c_int) -> Option<c_int> {
    match signal {
        SIGUSR1 => Some(SIGINT),
        SIGUSR2 => Some(SIGTERM),
        _ => None,
    }
}

/// The signals that a supervisor sends to this process.
pub fn relays() -> &'static [c_int] {
    match *SUPERVISOR {
        Some(_) => &[SIGUSR1, SIGUSR2],
        None => &[],
    }
}

/// Counts a signal once, though one that is sent to the process group comes directly and by relay.
#[derive(Default)]
pub struct Arrivals {
    /// How many more have come directly than by relay.
    lead: isize,
}

impl Arrivals {
    /// The signal to act on, unless it has come the other way already.
    pub fn note(&mut self, received: c_int) -> Option<c_int> {
        if let Some(signal) = relayed(received) {
            self.lead -= 1;
            return (self.lead < 0 && !IS_RELEASED.load(SeqCst)).then_some(signal);
        }
        self.lead += 1;
        (self.lead > 0).then_some(received)
    }
}

/// Lets the supervisor end with `status`, and gives up the terminal and the standard streams. It
/// tells whether there was a supervisor. Only the main thread may call it.
pub fn release(status: ExitCode) -> bool {
    let Some(supervisor) = *SUPERVISOR else {
        return false;
    };
    let Ok(null) = File::options().read(true).write(true).open("/dev/null") else {
        return false;
    };
    let _ = std::io::stdout().flush();
    let _ = nix::unistd::dup2_stdin(&null);
    let _ = nix::unistd::dup2_stdout(&null);
    let _ = nix::unistd::dup2_stderr(&null);
    let _ = rustix::process::setsid();
    die_with_parent(None);
    IS_RELEASED.store(true, SeqCst);
    let ending = if signals::is_ending() {
        Signal::ALARM
    } else if status == ExitCode::SUCCESS {
        Signal::USR1
    } else {
        Signal::USR2
    };
    if getppid() == Some(supervisor) {
        let _ = kill_process(supervisor, ending);
    }
    true
}
