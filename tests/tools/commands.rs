//! `--tool`: whatever a command does, it neither hangs us nor outlives its call.

use std::io::Read;
use std::process::Child;

use crate::common::cli::Scratch;
use rustix::process::{Pid, Signal, kill_process};
use serde_json::{Value, json};

fn call(command: &str, script: &str, options: &[&str]) -> Value {
    Scratch::new().json(
        &[
            &["eval", script, "--tool", &format!("t={command}")],
            options,
        ]
        .concat(),
        "",
    )
}

#[track_caller]
fn fails(command: &str, options: &[&str], code: &str, mentions: &str) {
    let error = &call(command, "tool::t()", options)["error"];
    let message = error["message"].as_str().unwrap_or_default();
    assert!(
        error["code"] == code && message.contains(mentions) && message.len() < 3000,
        "{command}: {error}"
    );
}

#[test]
fn arguments_are_json_on_stdin_and_never_shell_text() {
    let reply = call(
        "cat",
        r#"tool::t("$(exit 1) `x` \"é\"\n", #{a: [1, 2.5, ()]})"#,
        &[],
    );
    assert_eq!(
        reply["value"],
        json!(["$(exit 1) `x` \"é\"\n", {"a": [1, 2.5, null]}])
    );
    assert_eq!(
        call("cat", "tool::t(|| 1)", &[])["error"]["code"],
        "not_data"
    );
    assert_eq!(
        call(r"printf '\357\273\277 7\r\n'", "tool::t()", &[])["value"],
        7
    );
}

#[test]
fn failure_and_nonsense_give_tool_failed_with_the_stderr() {
    for (command, mentions) in [
        ("echo 1; echo broken >&2; exit 3", "broken"),
        ("no-such-command-here", "127"),
        ("kill -9 $$", "signal"),
        ("true", "bad JSON"),
        ("echo why >&2; echo hello", "why"),
        ("echo 1 2", "trailing"),
        (r"printf '\377'", "UTF-8"),
        ("echo 99999999999999999999", "too large"),
        ("yes | head -c 3000000 >&2; echo last >&2; exit 1", "last"),
    ] {
        fails(command, &[], "tool_failed", mentions);
    }
    assert_eq!(
        call(
            "false",
            "let code; try { tool::t() } catch (e) { code = e.code } code",
            &[]
        )["value"],
        "tool_failed"
    );
}

#[test]
fn large_input_and_output_do_not_deadlock() {
    let script =
        r#"let s = "x"; for i in 0..22 { s += s } let got = tool::t(s); got == [s] || got == 1"#;
    for command in ["cat", "tee /dev/stderr", "echo 1", "exec <&-; echo 1"] {
        assert_eq!(call(command, script, &[])["value"], true, "{command}");
    }
}

#[test]
fn limits_stop_a_tool() {
    for command in [
        "sleep 100",
        "exec >&- 2>&-; sleep 100",
        "yes >&2",
        "trap '' TERM; echo 1; sleep 100",
    ] {
        fails(command, &["--timeout", "0.3"], "limit_time", "");
    }
    fails("yes", &["--max-memory", "8MiB"], "limit_memory", "");
    fails("yes [ | head -n 100000", &[], "limit_depth", "");
}

/// Starts a tool whose background child holds a named pipe open, and returns once it does.
/// The pipe ends when that child has died.
fn with_background_child(
    scratch: &Scratch,
    rest: &str,
    options: &[&str],
) -> (Child, std::fs::File) {
    assert!(
        std::process::Command::new("mkfifo")
            .arg(scratch.path("pipe"))
            .status()
            .unwrap()
            .success()
    );
    let tool = format!("t=exec 3> pipe; (sleep 100; echo alive >&3) & {rest}");
    let args = [&["eval", "tool::t()", "--json", "--tool", &tool], options].concat();
    (
        scratch.command(&args).spawn().unwrap(),
        std::fs::File::open(scratch.path("pipe")).unwrap(),
    )
}

#[test]
fn no_process_of_a_tool_outlives_the_call() {
    for (rest, options, signal, expected) in [
        ("echo 1", &[][..], None, "\"value\":1"),
        ("wait", &["--timeout", "3"], None, "limit_time"),
        ("wait", &[], Some(Signal::INT), "cancelled"),
        ("wait", &[], Some(Signal::KILL), ""),
    ] {
        let scratch = Scratch::new();
        let mut heard = String::new();
        let (child, mut pipe) = with_background_child(&scratch, rest, options);
        signal
            .into_iter()
            .for_each(|signal| kill_process(Pid::from_child(&child), signal).unwrap());
        let stdout = String::from_utf8(child.wait_with_output().unwrap().stdout).unwrap();
        pipe.read_to_string(&mut heard).unwrap();
        assert!(
            heard.is_empty() && stdout.contains(expected),
            "{rest} {signal:?}: {heard} {stdout}"
        );
    }
}

#[cfg(target_os = "linux")]
#[test]
fn a_daemon_that_keeps_the_pipes_does_not_hold_up_the_result() {
    let command = "mkfifo up; setsid sh -c 'echo $$ > up; exec sleep 100' & cat up";
    let pid = call(command, "tool::t()", &[])["value"].as_i64().unwrap();
    kill_process(Pid::from_raw(pid as i32).unwrap(), Signal::KILL).unwrap();
}

#[test]
fn a_tool_runs_only_with_the_effect_and_the_money() {
    let scratch = Scratch::new();
    let options = [
        "--tool",
        "t=echo >> calls; echo 1",
        "--tool-cost",
        "t=tokens:4",
        "--budget",
        "tokens=9",
    ];
    let error =
        |script| scratch.error(&[&["eval", script], &options[..]].concat(), "")["code"].clone();
    assert_eq!(
        error("world::fork(#{effects: [], grant: #{tokens: 9}}).run(|| tool::t())"),
        "effect_denied"
    );
    assert_eq!(error("loop { tool::t() }"), "budget_exceeded");
    assert_eq!(std::fs::read(scratch.path("calls")).unwrap(), b"\n\n");
}

#[test]
fn the_calls_of_particles_overlap() {
    // Each call ends only once all four have begun.
    let command = "echo >> begun; until [ $(wc -l < begun) -ge 4 ]; do sleep 0.01; done; echo 1";
    let script = r#"infer::importance_sampling(|| tool::t(), 4, #{effects: ["tool"]}).values"#;
    assert_eq!(
        call(command, script, &["--threads", "1"])["value"],
        json!([1, 1, 1, 1])
    );
}

#[test]
fn a_caught_failure_has_the_status_and_both_streams() {
    let command = "echo out; echo err >&2; exit 3";
    for attempt in ["tool::t()", "world::fork().run(|| tool::t())"] {
        let script = format!(
            "let e; try {{ {attempt} }} catch (caught) {{ e = caught }} [e.status, e.stdout, e.stderr]"
        );
        assert_eq!(
            call(command, &script, &[])["value"],
            json!([3, "out\n", "err\n"])
        );
    }
    let script = "let e; try { tool::t() } catch (caught) { e = caught } e.status";
    assert_eq!(call("kill -9 $$", script, &[])["value"], 137);
}

/// `script` gives the command a terminal, whose foreground its tools are not in.
#[cfg(target_os = "linux")]
#[test]
fn a_tool_or_a_server_that_reads_the_terminal_fails_at_once() {
    for (script, option) in [("tool::t()", "--tool"), ("t::f()", "--mcp")] {
        let line =
            format!("\"$BINARY\" eval '{script}' {option} 't=read answer < /dev/tty' --json");
        let output = std::process::Command::new("script")
            .args(["-qc", &line, "/dev/null"])
            .env("BINARY", crate::common::cli::BINARY)
            .env_remove("MANYWORLDS_HOME")
            .output()
            .unwrap();
        let said = String::from_utf8_lossy(&output.stdout);
        assert!(said.contains("tried to use the terminal"), "{said}");
    }
}

#[test]
fn a_hint_names_the_tool_that_is_slow_or_missing() {
    let scratch = Scratch::new();
    let run = [
        "run",
        "-",
        "--home",
        "h",
        "--name",
        "job",
        "--timeout",
        "0.5",
    ];
    let slow = [&run[..], &["--tool", "t=sleep 100"]].concat();
    let hint = scratch.error(&slow, "tool::t()")["hint"].to_string();
    assert!(hint.contains("why it is slow"), "{hint}");
    let hint = scratch.error(&["resume", "job", "--home", "h"], "")["hint"].to_string();
    assert!(hint.contains("the Run began with `tool::t`"), "{hint}");
}
