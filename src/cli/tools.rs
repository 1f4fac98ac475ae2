//! `--tool`: a shell command as a live capability.

use std::io::{self, Read, Write};
use std::os::fd::AsFd;
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, Stdio};

use manyworlds::{Call, Capability, Code, Data, Declaration, Error, Result};
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::process::{Pid, Signal, kill_process_group};
use serde::de::IgnoredAny;

/// How much of the end of a tool's stderr an error quotes.
const STDERR_TAIL: usize = 2000;

pub fn shell<'a>(
    name: &str,
    command: &str,
    costs: impl Iterator<Item = (&'a str, i64)>,
) -> Capability {
    let doc = "A command of the host's. It gets the arguments as a JSON array, and its JSON output is the result.";
    let declaration = Declaration::new(&format!("tool::{name}(args...)"), doc).effect("tool");
    let declaration = costs.fold(declaration, |declaration, (resource, amount)| {
        declaration.cost(resource, amount)
    });
    let (name, command) = (format!("`tool::{name}`"), command.to_owned());
    Capability::asynchronous(declaration, move |call, _: IgnoredAny| {
        perform(name.clone(), command.clone(), call)
    })
}

async fn perform(name: String, command: String, call: Call) -> Result<Data> {
    let started = Group::new().and_then(|group| Ok((Tool::start(&command, &group, call)?, group)));
    let (tool, _group) = started.map_err(|error| {
        Error::new(Code::ToolFailed, format!("{name} could not start: {error}"))
    })?;
    blocking::unblock(move || tool.result(&name)).await
}

/// A tool's processes, which are killed however the call ends.
///
/// They are led by a shell that waits on a pipe from us, so they die even if we are killed.
struct Group(Child);

impl Group {
    fn new() -> io::Result<Self> {
        let mut leader = Command::new("sh");
        leader
            .args(["-c", "read line; kill -s KILL -- -$$"])
            .process_group(0);
        leader
            .stdin(Stdio::piped())
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            .spawn()
            .map(Self)
    }

    fn id(&self) -> Pid {
        Pid::from_child(&self.0)
    }
}

impl Drop for Group {
    fn drop(&mut self) {
        // Once the leader is reaped its id may be another's, so the signal goes first.
        let _ = kill_process_group(self.id(), Signal::KILL);
        let _ = self.0.wait();
    }
}

/// A running tool. Reading it gives its stdout, and ends when its shell does, whoever else still
/// holds the pipes.
struct Tool {
    shell: Child,
    call: Call,
    stderr: Vec<u8>,
}

impl Tool {
    fn start(command: &str, group: &Group, call: Call) -> io::Result<Self> {
        let mut shell = Command::new("sh");
        shell
            .args(["-c", command])
            .process_group(group.id().as_raw_pid());
        let shell = shell
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped())
            .spawn()?;
        let mut tool = Self {
            shell,
            call: call.clone(),
            stderr: Vec::new(),
        };
        let stdin = tool.shell.stdin.take();
        // A tool need not read its arguments.
        std::thread::Builder::new().spawn(move || drop(stdin.map(|stdin| feed(stdin, &call))))?;
        Ok(tool)
    }

    fn result(mut self, name: &str) -> Result<Data> {
        let call = self.call.clone();
        let result = call.read_json(&mut self);
        call.check_limits()?;
        let complaint = String::from_utf8_lossy(&self.stderr);
        let said = Some(complaint.trim())
            .filter(|said| !said.is_empty())
            .map(|said| format!("; its stderr: {said}"));
        let failed = |why: String| {
            Error::new(
                Code::ToolFailed,
                format!("{name} {why}{}", said.unwrap_or_default()),
            )
        };
        match (result, self.shell.try_wait()?) {
            (Err(limit), _) if limit.code() != Code::ToolFailed => Err(limit),
            (_, Some(status)) if !status.success() => Err(failed(format!("failed ({status})"))),
            (Err(error), _) => Err(failed(format!("wrote {}", error.message())).with_hint(
                "a tool must write one JSON value to stdout, such as `null` or a quoted string",
            )),
            (Ok(value), _) => Ok(value),
        }
    }

    /// Waits until stdout or stderr can be read, and says which.
    fn ready(&self, milliseconds: i64) -> io::Result<[bool; 2]> {
        let pipes = [
            self.shell.stdout.as_ref().map(AsFd::as_fd),
            self.shell.stderr.as_ref().map(AsFd::as_fd),
        ];
        let mut open = Vec::from_iter(
            pipes
                .iter()
                .flatten()
                .map(|pipe| PollFd::new(pipe, PollFlags::IN)),
        );
        poll(
            &mut open,
            Some(&Timespec {
                tv_sec: 0,
                tv_nsec: milliseconds * 1_000_000,
            }),
        )?;
        let mut ready = open.iter().map(|pipe| !pipe.revents().is_empty());
        Ok(pipes.map(|pipe| pipe.is_some() && ready.next() == Some(true)))
    }
}

impl Read for Tool {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        loop {
            self.call.check_limits().map_err(io::Error::other)?;
            let has_ended = self.shell.try_wait()?.is_some();
            // A tool that has closed its stdout is usually about to end.
            let patience = if self.shell.stdout.is_some() { 20 } else { 1 };
            let [has_output, has_complaint] = self.ready(if has_ended { 0 } else { patience })?;
            if has_complaint {
                let mut chunk = [0; 1 << 16];
                let count = read_or_close(&mut self.shell.stderr, &mut chunk)?;
                self.stderr.extend(&chunk[..count]);
                self.stderr
                    .drain(..self.stderr.len().saturating_sub(STDERR_TAIL));
            }
            let count = if has_output {
                read_or_close(&mut self.shell.stdout, buffer)?
            } else {
                0
            };
            if count > 0 || has_ended {
                return Ok(count);
            }
        }
    }
}

impl Drop for Tool {
    fn drop(&mut self) {
        let _ = self.shell.kill().and_then(|()| self.shell.wait());
    }
}

fn read_or_close(pipe: &mut Option<impl Read>, buffer: &mut [u8]) -> io::Result<usize> {
    let count = pipe.as_mut().map_or(Ok(0), |pipe| pipe.read(buffer))?;
    pipe.take_if(|_| count == 0);
    Ok(count)
}

fn feed(stdin: impl Write, call: &Call) -> io::Result<()> {
    let mut stdin = io::BufWriter::new(stdin);
    serde_json::to_writer(&mut stdin, call.args())?;
    stdin.write_all(b"\n").and_then(|()| stdin.flush())
}
