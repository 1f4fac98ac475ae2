//! `--tool`: a shell command as a live capability.

use std::io::{Read, Write};
use std::os::unix::process::CommandExt;
use std::process::{Command, ExitStatus, Stdio};

use blocking::unblock;
use futures_lite::future::zip;
use manyworlds::{Call, Capability, Code, Data, Declaration, Error, Result};
use rustix::process::{Pid, Signal, WaitId, WaitIdOptions, kill_process_group, waitid};
use serde::de::IgnoredAny;

/// How much of the end of a tool's stderr an error quotes.
const STDERR_TAIL: usize = 2000;

pub fn shell<'a>(name: &str, command: &str, costs: impl Iterator<Item = (&'a str, i64)>) -> Capability {
    let doc =
        "A command of the host's. It gets the arguments as a JSON array, and its JSON output is the result.";
    let declaration = Declaration::new(&format!("tool::{name}(args...)"), doc).effect("tool");
    let declaration =
        costs.fold(declaration, |declaration, (resource, amount)| declaration.cost(resource, amount));
    let (name, command) = (format!("`tool::{name}`"), command.to_owned());
    Capability::asynchronous(declaration, move |call, _: IgnoredAny| {
        perform(name.clone(), command.clone(), call)
    })
}

/// A tool's processes, which are killed however the call ends.
struct Group(std::process::Child);

impl Group {
    fn kill(&mut self) -> std::io::Result<ExitStatus> {
        // Once the shell is reaped its id may be another's, so the signal goes first.
        let _ = kill_process_group(Pid::from_child(&self.0), Signal::KILL);
        self.0.wait()
    }
}

struct KillOnDrop(Option<Group>);

impl Drop for KillOnDrop {
    fn drop(&mut self) {
        let _ = self.0.take().map(|mut group| group.kill());
    }
}

async fn perform(name: String, command: String, call: Call) -> Result<Data> {
    let failed = |why: String| Error::new(Code::ToolFailed, format!("{name} {why}"));
    let mut shell = Command::new("sh");
    shell.args(["-c", &command]).stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
    let mut child =
        shell.process_group(0).spawn().map_err(|error| failed(format!("could not start: {error}")))?;
    let (pid, pipes) =
        (Pid::from_child(&child), (child.stdin.take(), child.stdout.take(), child.stderr.take()));
    let mut group = KillOnDrop(Some(Group(child)));
    let (Some(stdin), Some(stdout), Some(stderr)) = pipes else { return Err(failed("has no pipes".into())) };

    let feeder = call.clone();
    // A tool need not read its arguments.
    unblock(move || drop(feed(stdin, &feeder))).detach();
    let reader = call.clone();
    let result = unblock(move || {
        let result = reader.read_json(stdout);
        if result.as_ref().is_err_and(|error| error.code() != Code::ToolFailed) {
            let _ = kill_process_group(pid, Signal::KILL);
        }
        result
    });
    let complaint = unblock(move || tail(stderr));
    let status = async {
        let _ =
            unblock(move || waitid(WaitId::Pid(pid), WaitIdOptions::EXITED | WaitIdOptions::NOWAIT)).await;
        // What the shell left running would keep the pipes open.
        group.0.take().map(|mut group| group.kill()).transpose()
    };
    let ((result, complaint), status) = zip(zip(result, complaint), status).await;
    let said = if complaint.is_empty() { String::new() } else { format!("; its stderr: {complaint}") };
    match (result, status?) {
        (Err(limit), _) if limit.code() != Code::ToolFailed => Err(limit),
        (_, Some(status)) if !status.success() => Err(failed(format!("failed ({status}){said}"))),
        (Err(error), _) => Err(failed(format!("wrote {}{said}", error.message()))
            .with_hint("a tool must write one JSON value to stdout, such as `null` or a quoted string")),
        (Ok(value), _) => Ok(value),
    }
}

fn feed(stdin: impl Write, call: &Call) -> std::io::Result<()> {
    let mut stdin = std::io::BufWriter::new(stdin);
    serde_json::to_writer(&mut stdin, call.args())?;
    stdin.write_all(b"\n").and_then(|()| stdin.flush())
}

/// Reads to the end, and keeps the last of it.
fn tail(mut stream: impl Read) -> String {
    let mut kept = Vec::new();
    while stream.by_ref().take(1 << 16).read_to_end(&mut kept).is_ok_and(|read| read > 0) {
        kept.drain(..kept.len().saturating_sub(STDERR_TAIL));
    }
    String::from_utf8_lossy(&kept).trim().into()
}
