//! Ctrl-C, SIGTERM and a reader that takes nothing.

use std::io::{BufRead, BufReader, Read, Write};
use std::os::unix::process::ExitStatusExt;
use std::process::Child;

use crate::common::cli::Scratch;
use rustix::process::{Pid, Signal, kill_process};
use serde_json::Value;

const FLOOD: &str =
    r#"let line = ""; line.pad(100000, "x"); print("started"); loop { print(line); }"#;

/// What the child wrote to stderr. Its stdout stays open and unread.
fn errors_of(child: &mut Child) -> String {
    let mut errors = String::new();
    let stderr = child.stderr.as_mut().unwrap();
    stderr.read_to_string(&mut errors).unwrap();
    errors
}

#[test]
fn a_signal_gives_a_result_and_then_ends_the_process_as_that_signal() {
    for signal in [Signal::INT, Signal::TERM] {
        for command in [&["run", "-"][..], &["repl"]] {
            let scratch = Scratch::new();
            let options = ["--json", "--tool", "mark=touch started; echo 1"];
            let mut child = scratch
                .command(&[command, &options].concat())
                .spawn()
                .unwrap();
            let script = b"tool::mark(); loop { }\n";
            child.stdin.take().unwrap().write_all(script).unwrap();
            while !scratch.path("started").exists() {
                std::thread::sleep(std::time::Duration::from_millis(10));
            }
            kill_process(Pid::from_child(&child), signal).unwrap();
            let output = child.wait_with_output().unwrap();
            let reply: Value = serde_json::from_slice(&output.stdout).unwrap();
            assert_eq!(reply["error"]["code"], "cancelled");
            assert_eq!(output.status.signal(), Some(signal.as_raw()));
        }
    }
}

#[test]
fn printing_to_a_stalled_pipe_keeps_the_time_limit() {
    let scratch = Scratch::new();
    let arguments = ["eval", FLOOD, "--timeout", "1"];
    let mut child = scratch.command(&arguments).spawn().unwrap();
    assert!(errors_of(&mut child).contains("limit_time"));
    assert_eq!(child.wait().unwrap().code(), Some(1));
}

#[test]
fn printing_to_a_stalled_pipe_heeds_ctrl_c() {
    let scratch = Scratch::new();
    let mut child = scratch.command(&["eval", FLOOD]).spawn().unwrap();
    let mut stdout = BufReader::new(child.stdout.take().unwrap());
    stdout.read_line(&mut String::new()).unwrap();
    kill_process(Pid::from_child(&child), Signal::INT).unwrap();
    assert!(errors_of(&mut child).contains("cancelled"));
    assert_eq!(child.wait().unwrap().signal(), Some(Signal::INT.as_raw()));
}
