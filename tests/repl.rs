//! The REPL, on a pipe and in a pseudo-terminal.

use crate::common::cli::Scratch;
use serde_json::json;

/// Whether the session succeeded, its stdout and its stderr.
fn piped(scratch: &Scratch, options: &[&str], input: &str) -> (bool, String, String) {
    let output = scratch.run(options, input);
    (
        output.status.success(),
        String::from_utf8(output.stdout).unwrap(),
        String::from_utf8(output.stderr).unwrap(),
    )
}

#[track_caller]
fn shown(input: &str) -> String {
    let (succeeded, stdout, stderr) = piped(&Scratch::new(), &[], input);
    assert!(succeeded && stderr.is_empty(), "{stdout}{stderr}");
    stdout
}

#[test]
fn entries_span_lines_and_their_work_lasts() {
    let input = "\u{feff}let n = 2\n\nfn f(x) { // }\n  x * 3\n}\nf(n) +\n// more\n 1\n/* (\n*/ `a${\"}\"}\nb`\n['('.to_int(), #\"\n\"#.len()]\n\
                 let w = world::fork();\nw.run(|| kb::put(\"k\", 1))\nw.merge(); // quietly\ntry { throw 1 }\ncatch { print(\"p\") }\nkb::keys()";
    for input in [input.into(), input.replace('\n', "\r\n")] {
        assert_eq!(shown(&input), "7\na}\nb\n[40, 1]\np\n[\"k\"]\n");
    }
}

#[test]
fn a_failed_entry_loses_nothing_else_and_fails_the_session() {
    let input =
        "let n = 1\nn = 2; 1 / 0\nif true {\n let mut k = 1;\n n = 3;\n}\n:nope\n:fork\nn\n";
    let (succeeded, stdout, stderr) = piped(&Scratch::new(), &["repl"], input);
    assert_eq!(
        (succeeded, stdout.as_str(), stderr.matches("error[").count()),
        (false, "1\n", 4),
        "{stderr}"
    );
}

#[test]
fn unfinished_input_is_an_error() {
    for rest in ["fn f() {\n", "1 +", "`a\n", "/* a\n"] {
        let (succeeded, stdout, stderr) = piped(&Scratch::new(), &["repl"], &format!("1\n{rest}"));
        assert!(
            !succeeded && stdout == "1\n" && stderr.starts_with("error[syntax]"),
            "{rest}: {stderr}"
        );
    }
}

#[test]
fn worlds_are_forked_compared_and_settled() {
    let stdout = shown(
        ":fork a\nkb::put(\"k\", 1)\n:fork b\nkb::put(\"k\", 9)\n:worlds\n:discard\n:diff\n:switch main\nkb::put(\"k\", 2)\n\
         :merge a --on-conflict child\nkb::get(\"k\")\n:quit\nprint(\"never\")\n",
    );
    let lines = Vec::from_iter(stdout.lines());
    let starts = [
        "forked a from main",
        "forked b from a",
        "main",
        "└─ a",
        "   └─ b",
        "b is discarded",
        "kb \"k\"",
        "+ 1",
        "review ",
        "a is merged",
        "1",
    ];
    assert!(
        lines.len() == starts.len()
            && lines
                .iter()
                .zip(starts)
                .all(|(line, start)| line.starts_with(start)),
        "{stdout}"
    );
}

#[test]
fn undo_takes_back_changes_and_skips_what_only_reads() {
    let input = "let xs = [1]; fn f() { 1 }\nfn f() { 2 }\nxs.push(2); kb::put(\"k\", 1)\nxs.len() + f()\nxs\n:undo\n[xs, kb::keys(), f()]\n:undo\nf()\n:vars\n";
    assert_eq!(
        shown(input),
        "4\n[1, 2]\nundone\n[[1], [], 2]\nundone\n1\nxs = [1]\nfn f()\n"
    );

    let input = "let n = 1\n:fork a\nkb::put(\"k\", 1)\n:merge\n:undo\nkb::get(\"k\")\n";
    let (_, stdout, stderr) = piped(&Scratch::new(), &[], input);
    assert!(
        stdout.ends_with("\n1\n") && stderr.contains("nothing to undo"),
        "{stdout}{stderr}"
    );
}

#[test]
fn undo_stops_at_a_scripts_merge_of_an_earlier_child() {
    let input =
        "let w = world::fork(); w.run(|| kb::put(\"k\", 1))\nw.merge();\n:undo\nkb::keys()\n";
    let (_, stdout, stderr) = piped(&Scratch::new(), &[], input);
    assert!(
        stdout == "[\"k\"]\n" && stderr.contains("stops at a merge"),
        "{stdout}{stderr}"
    );
}

#[test]
fn piped_input_stops_at_a_merge_after_a_failure() {
    let scratch = Scratch::new();
    let input = ":fork a\nkb::put(\"half\", 1)\n1 / 0\n:merge\nprint(\"later\")\n";
    let (succeeded, stdout, stderr) = piped(&scratch, &["--home", "h"], input);
    assert!(!succeeded && !stdout.contains("later") && stderr.contains("stops at `:merge`"));
    assert_eq!(
        scratch.value(&["eval", "kb::keys()", "--home", "h"], ""),
        json!([])
    );
}

#[test]
fn a_refused_merge_can_be_tried_again_with_options() {
    let input = ":fork a\nkb::put(\"k\", [kb::get(\"k\")])\n:switch\nkb::put(\"k\", 1)\n:merge a\n\
                 :merge --accept-stale a --on-conflict child\nkb::get(\"k\")\n";
    let (_, stdout, _) = piped(&Scratch::new(), &[], input);
    assert!(stdout.ends_with("a is merged\n[()]\n"), "{stdout}");
}

#[test]
fn quit_exit_and_help_need_no_colon_unless_they_are_variables() {
    for word in ["quit", "exit", "exit()", "quit();"] {
        assert_eq!(shown(&format!("1\n{word}\n2\n")), "1\n");
    }
    assert_eq!(shown("help\nhelp kb\n"), shown(":help\n:help kb\n"));
    assert_eq!(shown("let quit = 1; let help = 2;\nquit\nhelp\n"), "1\n2\n");
}

#[test]
fn values_are_readable_and_cut() {
    assert!(shown("help(\"kb\")").starts_with("kb::put(key, data)\n    "));
    assert!(
        shown("infer::enumerate(|| sample(bernoulli(0.5)))")
            .lines()
            .count()
            > 2
    );
    assert_eq!(shown("\"a\"\n\"\\x1b[2J\\n\""), "\"a\"\n\\u{1b}[2J\n");
    for item in ["1234", "#{name: \"a\", tags: [1, 2]}"] {
        let stdout = shown(&format!("let xs = []; xs.pad(100000, {item}); #{{xs: xs}}"));
        assert!(
            stdout.lines().count() < 50 && stdout.lines().all(|line| line.len() <= 100),
            "{stdout}"
        );
        assert!(
            stdout.contains(" more\n") && stdout.contains("cut short"),
            "{stdout}"
        );
    }
}

#[test]
fn files_options_and_homes_work_as_elsewhere() {
    let scratch = Scratch::new();
    scratch.write("my lib.rhai", "fn total(xs) { xs.sum() }");
    scratch.write("rows.json", "[1, 2]");
    let options = ["--home", "h", "--data", "rows=rows.json"];
    assert_eq!(
        scratch.value(&options, ":load my lib.rhai\nlet n = total(rows)\nn"),
        3
    );
    let reply = scratch.json(
        &["repl", "--home", "h", "--seed", "1"],
        "print(n)\nprint(4)\ntotal([n, 2])\n",
    );
    assert_eq!(reply, json!({ "value": 5, "output": "3\n4\n", "seed": 1 }));
    assert_eq!(scratch.error(&["repl"], "1 / 0\n2\n")["code"], "runtime");
}

/// util-linux's `script` gives the command a controlling terminal, in which Ctrl-C is a signal.
#[cfg(target_os = "linux")]
mod terminal {
    use std::io::{Read, Write};
    use std::process::{Child, Command, Stdio};
    use std::sync::mpsc::{Receiver, channel};
    use std::time::Duration;

    use crate::common::cli::{BINARY, Scratch};

    /// What the line editor writes when it starts to read an entry.
    const READY: &str = "\u{1b}[?2004h";

    struct Terminal {
        script: Child,
        bytes: Receiver<u8>,
    }

    impl Terminal {
        fn open(scratch: &Scratch, options: &str) -> Self {
            let mut command = Command::new("script");
            command
                .args(["-qec", &format!("exec \"$BINARY\" {options}"), "/dev/null"])
                .current_dir(scratch.path(""));
            command.envs([("BINARY", BINARY), ("TERM", "xterm"), ("SHELL", "/bin/sh")]);
            command.env_remove("NO_COLOR").env_remove("MANYWORLDS_HOME");
            let mut script = command
                .stdin(Stdio::piped())
                .stdout(Stdio::piped())
                .spawn()
                .unwrap();
            let screen = std::io::BufReader::new(script.stdout.take().unwrap());
            let (sender, bytes) = channel();
            std::thread::spawn(move || {
                screen
                    .bytes()
                    .try_for_each(|byte| sender.send(byte.unwrap()))
            });
            Self { script, bytes }
        }

        /// Types `keys`, and gives what is shown up to `awaited`.
        #[track_caller]
        fn press(&mut self, keys: &str, awaited: &str) -> String {
            self.script
                .stdin
                .as_mut()
                .unwrap()
                .write_all(keys.as_bytes())
                .unwrap();
            let mut shown = Vec::new();
            while !shown.ends_with(awaited.as_bytes()) {
                match self.bytes.recv_timeout(Duration::from_secs(60)) {
                    Ok(byte) => shown.push(byte),
                    Err(_) => panic!("no {awaited:?} in {:?}", String::from_utf8_lossy(&shown)),
                }
            }
            String::from_utf8(shown).unwrap()
        }

        #[track_caller]
        fn enter(&mut self, keys: &str, part: &str) {
            let shown = self.press(keys, READY);
            assert!(shown.contains(part), "no {part:?} in {shown:?}");
        }

        fn close(mut self) {
            self.press("\u{4}", "\n");
            assert!(self.script.wait().unwrap().success());
        }
    }

    impl Drop for Terminal {
        fn drop(&mut self) {
            let _ = self.script.kill().and_then(|()| self.script.wait());
        }
    }

    #[test]
    fn it_edits_completes_and_survives_ctrl_c() {
        let scratch = Scratch::new();
        let mut terminal = Terminal::open(&scratch, "--timeout 600");
        terminal.enter("", "nothing is saved");
        terminal.enter("let answer = [\r6 * 7]\r", "\u{1b}[35mlet");
        terminal.enter("answ\t\r", "[42]\r\n");
        terminal.enter("\u{1b}[A[0] + 1\r", "43\r\n");
        terminal.enter("kb::ke\t()\r", "[]\r\n");
        terminal.enter(":fo\t draft\r", "forked draft");
        terminal.press("", "draft> ");

        for _ in 0..2 {
            terminal.press("answer = 0; print(111 * 3); loop {}\r", "333\r\n");
            terminal.enter("\u{3}", "cancelled");
        }
        terminal.enter("answer = [1, \u{3}", "");
        terminal.enter("answer\r", "[42]\r\n");
        terminal.close();
    }

    #[test]
    fn lines_that_are_typed_ahead_all_run() {
        let scratch = Scratch::new();
        let mut terminal = Terminal::open(&scratch, "");
        terminal.press("let a = 40;\rlet b = 2;\r`sum ${a + b}`\r", "sum 42");
    }

    #[test]
    fn a_home_keeps_the_variables_and_the_history() {
        let scratch = Scratch::new();
        let mut terminal = Terminal::open(&scratch, "--home h");
        terminal.enter("", "saved in h");
        terminal.enter("let n = 100\r", "");
        terminal.enter("n += 11; n\r", "111\r\n");
        terminal.close();

        let mut terminal = Terminal::open(&scratch, "repl --home h");
        terminal.enter("", "");
        terminal.enter("\u{1b}[A\r", "122\r\n");
        terminal.close();
    }
}

#[test]
fn a_quoted_brace_inside_an_interpolation_opens_nothing() {
    assert_eq!(shown("let s = `${ \"{\" }`;\n:vars\n"), "s = \"{\"\n");
}
