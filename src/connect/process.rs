//! Child processes, none of which outlives us.

use std::io;
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::process::{Child, Command, ExitStatus, Stdio};

use rustix::process::{Pid, Signal, WaitId, WaitIdOptions, kill_process_group, waitid};

/// How much of the end of a stream a message quotes.
const QUOTED_BYTES: usize = 2000;

pub const SHELL: &str = "/bin/sh";

pub const TERMINAL_HINT: &str =
    "nobody can answer it there: give it what it asks for in an option, a file or its environment";

/// A command that runs `script` in the system's shell.
pub fn shell(script: &str) -> Command {
    let mut shell = Command::new(SHELL);
    shell.args(["-c", script]);
    shell
}

/// A shell that runs `script` once it has read a line, or its stdin is closed, as happens even if we
/// are killed.
pub fn watchdog(script: &str) -> Command {
    let mut watchdog = shell(&format!("trap '' HUP; read line; {script}"));
    watchdog
        .env_clear()
        .envs(std::env::var_os("PATH").map(|path| ("PATH", path)))
        .process_group(0)
        .stdin(Stdio::piped())
        .stdout(Stdio::null())
        .stderr(Stdio::null());
    watchdog
}

/// A process group, which is killed when this is dropped or we die.
pub struct ProcessGroup {
    leader: Child,
}

impl ProcessGroup {
    pub fn new() -> io::Result<Self> {
        let leader = watchdog("kill -s KILL -- -$$").spawn()?;
        Ok(Self { leader })
    }

    pub fn id(&self) -> Pid {
        Pid::from_child(&self.leader)
    }

    /// Makes `command` start in this group, with a pipe for each of its streams.
    pub fn enrol(&self, command: &mut Command) {
        command
            .process_group(self.id().as_raw_pid())
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped());
    }

    /// Whether a member has tried to use the terminal. The system then stops the whole group until
    /// it is in the foreground, which it never will be.
    pub fn waits_for_terminal(&self) -> bool {
        let options = WaitIdOptions::STOPPED | WaitIdOptions::NOHANG | WaitIdOptions::NOWAIT;
        let Ok(Some(status)) = waitid(WaitId::Pid(self.id()), options) else {
            return false;
        };
        let is_for_terminal = |signal| {
            [Signal::TTIN, Signal::TTOU]
                .map(Signal::as_raw)
                .contains(&signal)
        };
        status.stopping_signal().is_some_and(is_for_terminal)
    }

    /// The leader is reaped only on drop, so until then its id is nobody else's.
    pub fn kill(&self) {
        let _ = kill_process_group(self.id(), Signal::KILL);
    }
}

impl Drop for ProcessGroup {
    fn drop(&mut self) {
        self.kill();
        let _ = self.leader.wait();
    }
}

/// A child that is killed and reaped when this is dropped.
pub struct Process(pub Child);

impl Drop for Process {
    fn drop(&mut self) {
        if self.0.kill().is_ok() {
            let _ = self.0.wait();
        }
    }
}

/// The number that a shell would give as `$?`.
pub fn status_number(status: ExitStatus) -> i64 {
    let by_signal = || 128 + status.signal().unwrap_or_default();
    status.code().unwrap_or_else(by_signal).into()
}

/// The end of a stream.
pub struct Tail {
    bytes: Vec<u8>,
    limit: usize,
    dropped: usize,
}

impl Tail {
    pub fn new(limit: usize) -> Self {
        Self {
            bytes: Vec::new(),
            limit,
            dropped: 0,
        }
    }

    pub fn push(&mut self, bytes: &[u8]) {
        self.bytes.extend_from_slice(bytes);
        // Dropping half at a time keeps the cost linear.
        if self.bytes.len() / 2 > self.limit {
            let excess = self.bytes.len() - self.limit;
            self.bytes.drain(..excess);
            self.dropped += excess;
        }
    }

    /// The bytes that it holds.
    pub fn size(&self) -> usize {
        self.bytes.len()
    }

    pub fn bytes(&self) -> &[u8] {
        self.last(self.limit)
    }

    fn last(&self, count: usize) -> &[u8] {
        &self.bytes[self.bytes.len().saturating_sub(count)..]
    }

    /// As text, which starts with a line that says so if anything was left out.
    pub fn text(&self) -> String {
        let text = String::from_utf8_lossy(self.bytes());
        match self.dropped + self.bytes.len() - self.bytes().len() {
            0 => text.into_owned(),
            left_out => format!("[{left_out} bytes left out]\n{text}"),
        }
    }

    /// The clause that quotes the end of a stderr in a message.
    pub fn quote(&self) -> String {
        match String::from_utf8_lossy(self.last(QUOTED_BYTES)).trim() {
            "" => String::new(),
            said => format!("; its stderr: {said}"),
        }
    }
}
