//! Several processes on one home, and its history, through the real command.

mod environment;
mod guests;
mod handover;
mod history;
mod http;
mod kills;
mod parts;

use std::io::{BufRead, BufReader, Write};
use std::process::Child;

use serde_json::Value;

use crate::common::cli::Scratch;
use crate::mcp::client::wait_until;

/// `args`, on the home `h`.
fn at_home<'a>(args: &[&'a str]) -> Vec<&'a str> {
    [args, &["--home", "h"]].concat()
}

#[track_caller]
fn eval(scratch: &Scratch, code: &str) -> Value {
    scratch.value(&at_home(&["eval", code]), "")
}

/// A process that is killed if its test fails.
struct Process(Option<Child>);

impl Process {
    fn start(scratch: &Scratch, args: &[&str], stdin: &str) -> Self {
        let mut child = scratch.command(&at_home(args)).spawn().unwrap();
        let _ = child.stdin.take().unwrap().write_all(stdin.as_bytes());
        Self(Some(child))
    }

    /// `serve`, once it has the home open, and the first line that it wrote.
    fn serve(scratch: &Scratch, options: &[&str]) -> (Self, String) {
        let mut process = Self::start(scratch, &[&["serve"], options].concat(), "");
        let mut line = String::new();
        let mut stdout = BufReader::new(process.child().stdout.as_mut().unwrap());
        stdout.read_line(&mut line).unwrap();
        assert!(!line.is_empty());
        (process, line)
    }

    /// The Run `name`, once its script waits in `tool::wait()` for the file `name.go`.
    fn waiting_run(scratch: &Scratch, name: &str, script: &str, options: &[&str]) -> Self {
        let tool = format!(
            "wait=touch {name}.waits; until test -e {name}.go; do sleep 0.02; done; echo 1"
        );
        let args = ["run", "-", "--json", "--name", name, "--tool", &tool];
        let process = Self::start(scratch, &[&args, options].concat(), script);
        wait_until(|| scratch.path(&format!("{name}.waits")).exists());
        process
    }

    fn child(&mut self) -> &mut Child {
        self.0.as_mut().unwrap()
    }

    /// Its object of `--json`, once it has ended and closed its output.
    fn reply(mut self) -> Value {
        let output = self.0.take().unwrap().wait_with_output().unwrap();
        let reply: Value = serde_json::from_slice(&output.stdout).unwrap();
        assert_eq!(output.status.success(), reply.get("error").is_none());
        reply
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        if let Some(child) = &mut self.0 {
            let _ = child.kill().and_then(|()| child.wait());
        }
    }
}
