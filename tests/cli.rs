//! What a person sees of the command: output, help, exit statuses and wrong usage.

use std::io::{BufRead, BufReader};
use std::process::Output;

use crate::common::cli::Scratch;
use serde_json::json;

/// Hides the ids and tokens, which are random.
fn redact(text: &str) -> String {
    let is_id = |word: &str| word.len() >= 14 && word.chars().all(|c| c.is_ascii_hexdigit());
    String::from_iter(
        text.split_inclusive(|c: char| !c.is_ascii_alphanumeric())
            .map(|piece| {
                let word = piece.trim_end_matches(|c: char| !c.is_ascii_alphanumeric());
                if is_id(word) {
                    piece.replace(word, &"#".repeat(word.len()))
                } else {
                    piece.into()
                }
            }),
    )
}

/// Each command with its stdout, its stderr behind `! `, and any status but 0.
fn transcript(scratch: &Scratch, common: &[&str], commands: &[&[&str]]) -> String {
    let mut text = String::new();
    for command in commands {
        let Output {
            status,
            stdout,
            stderr,
        } = scratch.run(&[command, common, &["--seed", "1"]].concat(), "");
        text += &format!(
            "$ {}\n{}",
            command.join(" "),
            String::from_utf8(stdout).unwrap()
        );
        text.extend(
            String::from_utf8(stderr)
                .unwrap()
                .lines()
                .map(|line| format!("! {line}").trim_end().to_owned() + "\n"),
        );
        text.extend(
            status
                .code()
                .filter(|&code| code != 0)
                .map(|code| format!("[{code}]\n")),
        );
    }
    redact(&text)
}

#[test]
fn values_output_and_errors() {
    let scratch = Scratch::new();
    scratch.write("t.csv", "a,b\n1,2\n3,4,5\n");
    scratch.write("fails.rhai", "print(\"before\");\nthrow \"stop\";\n");
    scratch.write("latin.rhai", b"1;\n\"\xe9\"");
    insta::assert_snapshot!(transcript(
        &scratch,
        &[],
        &[
            &["eval", r#"print("hello"); #{a: [1, 2.5, "x"]}"#],
            &["eval", "let x = 1;"],
            &["eval", "-1"],
            &["eval", r#"print("hello"); "é""#, "--json"],
            &["run", "fails.rhai"],
            &["run", "absent.rhai"],
            &["run", "latin.rhai"],
            &["eval", "t", "--data", "t=t.csv"],
            &["diff", "draft"],
        ]
    ));
}

#[test]
fn reviewing_and_settling_worlds() {
    let scratch = Scratch::new();
    scratch.write("notes/a.txt", "one\ntwo\n");
    scratch.write(
        "edit.rhai",
        r#"fs::write("a.txt", "one\n\x1b[8mhidden\r\n"); kb::put("k", 1); counter::add("n", 2);"#,
    );
    scratch.write("job.rhai", r#"savepoint("start", ()); throw "stop";"#);
    insta::assert_snapshot!(transcript(
        &scratch,
        &["--home", "h"],
        &[
            &["runs"],
            &["import", "notes"],
            &["run", "edit.rhai", "--settle", "review", "--name", "draft"],
            &["fork", "variant", "--from", "draft"],
            &["fork", "other"],
            &["worlds"],
            &["eval", r#"kb::put("k", 2)"#],
            &["diff", "draft"],
            &["discard", "variant"],
            &["merge", "draft", "--only", "fs"],
            &["merge", "draft", "--on-conflict", "child"],
            &["export", "notes", "--dry-run"],
            &["run", "job.rhai", "--name", "job"],
            &["runs"],
        ]
    ));
}

#[test]
fn wrong_usage_has_status_2_and_makes_nothing() {
    let scratch = Scratch::new();
    for (line, mentions) in [
        ("frok a", "fork"),
        ("run", "<FILE>"),
        ("fork a", "--home"),
        ("import .", "--home"),
        ("export o", "--home"),
        ("resume a", "--home"),
        ("run - --settle review", "--home"),
        ("run - --settle deferred", "--home"),
        ("run - --settle review --home h --in . --out .", "reviewed"),
        ("worlds --home h --budget tokens=5", "no effect"),
        ("eval 1 --max-memory lots", "64MiB"),
        ("eval 1 --timeout 0", "above 0"),
        ("eval 1 --threads 0", "--threads"),
        ("eval 1 --budget tokens=-1", "positive"),
        ("eval 1 --data t.csv", "`=`"),
        ("eval 1 --data a=x --data a=y", "twice"),
        ("eval 1 --tool a=x --tool a=y", "twice"),
        ("eval 1 --tool-cost a=tokens:1 --home h", "no --tool"),
        ("eval 1 --tool a=x --tool-cost a=:1", "name"),
        ("merge a --home h --tool a=x", "no effect"),
        ("--world b diff a --home h", "no effect"),
        ("fork a --home h --max-fuel 5", "no effect"),
        ("fork a --home h --from b --world c", "--world"),
    ] {
        let words = Vec::from_iter(line.split(' '));
        let output = scratch.run(&words, "1");
        let said = String::from_utf8_lossy(&output.stderr);
        assert!(
            output.status.code() == Some(2) && said.contains(mentions) && output.stdout.is_empty(),
            "{line}: {output:?}"
        );
        let output = scratch.run(&[&words[..], &["--json"]].concat(), "1");
        let reply: serde_json::Value = serde_json::from_slice(&output.stdout).unwrap();
        assert_eq!(
            (output.status.code(), &reply["error"]["code"]),
            (Some(2), &json!("usage")),
            "{line}"
        );
    }
    scratch.error(&["run", "absent.rhai", "--home", "h"], "");
    assert!(scratch.snapshot("").is_empty());
}

fn stdout(scratch: &Scratch, args: &[&str]) -> String {
    let output = scratch.run(args, "");
    assert!(output.status.success(), "{output:?}");
    String::from_utf8(output.stdout).unwrap()
}

#[test]
fn each_command_has_help_with_examples_and_completions() {
    let scratch = Scratch::new();
    let help = stdout(&scratch, &["--help"]);
    let listed = help
        .split_once("Commands:\n")
        .unwrap()
        .1
        .lines()
        .take_while(|line| !line.is_empty());
    let commands = Vec::from_iter(
        listed
            .filter_map(|line| line.split_whitespace().next())
            .filter(|&name| name != "help"),
    );
    assert!(commands.contains(&"run"));
    let completions =
        ["bash", "zsh", "fish"].map(|shell| stdout(&scratch, &["completions", shell]));
    for command in commands {
        let help = stdout(&scratch, &[command, "--help"]);
        let (options, examples) = help
            .split_once("Examples:")
            .unwrap_or_else(|| panic!("{command} has no example"));
        for option in examples
            .split_whitespace()
            .filter(|word| word.starts_with("--"))
        {
            assert!(options.contains(option), "{command} does not take {option}");
        }
        assert!(completions.iter().all(|script| script.contains(command)));
    }
    assert!(!stdout(&scratch, &["merge", "--help"]).contains("--tool"));
}

#[test]
fn a_seed_is_reported_and_repeats_the_draws() {
    let scratch = Scratch::new();
    let output = scratch.run(&["eval", "sample(normal(0, 1))"], "");
    let stderr = String::from_utf8(output.stderr).unwrap();
    let seed = stderr.trim().strip_prefix("seed ").unwrap();
    assert_eq!(
        stdout(&scratch, &["eval", "sample(normal(0, 1))", "--seed", seed]).as_bytes(),
        output.stdout
    );
}

#[test]
fn the_home_may_come_from_the_environment() {
    let scratch = Scratch::new();
    let status = |home| {
        scratch
            .command(&["fork", "a"])
            .env("MANYWORLDS_HOME", home)
            .output()
            .unwrap()
            .status
            .code()
    };
    assert_eq!(
        [status(""), status("h"), status("h")],
        [Some(2), Some(0), Some(1)]
    );
    assert!(
        scratch
            .command(&["eval", "1"])
            .env("MANYWORLDS_HOME", "")
            .output()
            .unwrap()
            .status
            .success()
    );
}

#[test]
fn colour_is_for_terminals_and_no_color_turns_it_off() {
    let has_colour = |variables: &[&str]| {
        let scratch = Scratch::new();
        let mut command = scratch.command(&["eval", "throw 1"]);
        command
            .env_remove("NO_COLOR")
            .env_remove("CLICOLOR_FORCE")
            .envs(variables.iter().map(|name| (name, "1")));
        command.output().unwrap().stderr.contains(&0x1b)
    };
    assert_eq!(
        [
            &[][..],
            &["CLICOLOR_FORCE"],
            &["CLICOLOR_FORCE", "NO_COLOR"]
        ]
        .map(has_colour),
        [false, true, false]
    );
}

/// Reads one line of a command's output, and then closes the pipe.
fn first_line_only(scratch: &Scratch, args: &[&str]) -> Output {
    let mut child = scratch
        .command(&[args, &["--seed", "1"]].concat())
        .spawn()
        .unwrap();
    BufReader::new(child.stdout.take().unwrap())
        .read_line(&mut String::new())
        .unwrap();
    child.wait_with_output().unwrap()
}

#[test]
fn a_closed_pipe_ends_quietly_and_loses_no_work() {
    let scratch = Scratch::new();
    for args in [
        &["eval", "loop { print(1) }"][..],
        &["eval", r#"let s = "x\n"; for i in 0..20 { s += s } s"#],
        &[
            "eval",
            r#"for i in 0..100000 { print(i) } kb::put("done", true)"#,
            "--home",
            "h",
        ],
    ] {
        let output = first_line_only(&scratch, args);
        assert!(
            output.status.success() && output.stderr.is_empty(),
            "{output:?}"
        );
    }
    assert_eq!(
        scratch.value(&["eval", r#"kb::get("done")"#, "--home", "h"], ""),
        true
    );
}

#[cfg(target_os = "linux")]
#[test]
fn output_that_cannot_be_written_is_a_failure() {
    for script in ["1", "print(1);"] {
        let scratch = Scratch::new();
        let full = std::fs::File::options()
            .write(true)
            .open("/dev/full")
            .unwrap();
        let output = scratch
            .command(&["eval", script])
            .stdout(full)
            .output()
            .unwrap();
        assert_eq!(output.status.code(), Some(1), "{output:?}");
    }
}

#[test]
fn a_script_is_read_as_people_save_it() {
    let scratch = Scratch::new();
    scratch.write(
        "s.rhai",
        "\u{feff}#!/usr/bin/env manyworlds\r\nlet x = 1;\r\nx + 1",
    );
    assert_eq!(scratch.value(&["run", "s.rhai"], ""), 2);
    scratch.write("s.rhai", "é".repeat(3 << 20));
    assert_eq!(scratch.error(&["run", "s.rhai"], "")["code"], "limit_size");
}

#[test]
fn looking_at_a_home_that_is_not_there_does_not_make_it() {
    let scratch = Scratch::new();
    for command in [&["worlds"][..], &["runs"], &["receipts"], &["check", "-"]] {
        scratch.value(&[command, &["--home", "typo"]].concat(), "1");
        assert!(!scratch.path("typo").exists(), "{command:?}");
    }
    scratch.write("d/a", "1");
    scratch.value(&["import", "d", "--dry-run", "--home", "typo"], "");
    std::fs::create_dir(scratch.path("empty")).unwrap();
    let before = scratch.snapshot("");
    for home in ["typo", "empty"] {
        for command in ["diff", "merge", "discard", "release", "resume", "export"] {
            let error = scratch.error(&[command, "x", "--home", home], "");
            assert_eq!(error["code"], "not_found", "{command}");
        }
        scratch.error(&["eval", "1", "--world", "x", "--home", home], "");
    }
    assert_eq!(scratch.snapshot(""), before);
}

#[test]
fn a_diff_says_what_is_too_long_to_show() {
    let scratch = Scratch::new();
    scratch.value(&["fork", "w", "--home", "h"], "");
    let script = r#"let s = ""; s.pad(2000000, "\n"); fs::write("f", s); kb::put("k", s)"#;
    scratch.value(&["eval", script, "--world", "w", "--home", "h"], "");
    let shown = scratch
        .command(&["diff", "w", "--home", "h"])
        .output()
        .unwrap()
        .stdout;
    let shown = String::from_utf8(shown).unwrap();
    assert_eq!(
        (
            shown.matches("too long to show").count(),
            shown.lines().count()
        ),
        (2, 5)
    );
    assert!(!shown.contains("\nreview "), "{shown}");
}

#[test]
fn a_conflict_in_a_long_file_shows_the_lines_of_both_sides() {
    let scratch = Scratch::new();
    let at_home = |args: &[&str]| stdout(&scratch, &[args, &["--home", "h"]].concat());
    at_home(&["eval", r#"fs::write("x", (1..400).to_array().join("\n"))"#]);
    at_home(&["fork", "draft"]);
    at_home(&[
        "eval",
        r#"fs::edit("x", "300", "ours")"#,
        "--world",
        "draft",
    ]);
    at_home(&["eval", r#"fs::edit("x", "300", "theirs")"#]);
    let diff = at_home(&["diff", "draft"]);
    let (own, parents) = diff.split_once("the parent's change of fs \"x\"").unwrap();
    assert!(own.contains("-300\n+ours\n"), "{diff}");
    assert!(parents.contains("-300\n+theirs\n"), "{diff}");
}
