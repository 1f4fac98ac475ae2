//! A guest behaves as if it were alone.

use std::io::Write;
use std::os::unix::fs::{FileTypeExt, PermissionsExt};
use std::os::unix::net::UnixListener;
use std::os::unix::process::ExitStatusExt;

use rustix::process::{Pid, Signal, kill_process};
use serde_json::json;

use crate::common::cli::Scratch;
use crate::mcp::client::{Client, wait_until};
use crate::sharing::{Process, at_home, eval};

#[test]
fn a_guest_writes_what_it_would_alone() {
    let commands: [(&[&str], &str); 9] = [
        (
            &["eval", "print(1); print(`\\x1b`); [blob(2), 0.0 / 0.0]"],
            "",
        ),
        (
            &[
                "eval",
                "print(1); [sample(normal(0, 1)), 0.0 / 0.0]",
                "--json",
            ],
            "",
        ),
        (&["eval", "let half = 1 / 2; kb::delte(`a`)"], ""),
        (&["eval", "loop {}", "--max-fuel", "1000"], ""),
        (
            &["eval", "blob(9000000)", "--max-memory", "1MiB", "--json"],
            "",
        ),
        (&["eval", "rows", "--data", "rows=/dev/stdin"], "a,b\n1,2\n"),
        (&["run", "-"], "print(sample(normal(0, 1))); throw 1"),
        (
            &["repl"],
            "let n = 1\n:fork f\nn += 1\n:undo\n:vars\n:discard\nn\n",
        ),
        (&["repl", "--json"], "print(1)\nthrow 1\nthrow 2\n"),
    ];
    let alone = Scratch::new();
    let shared = Scratch::new();
    let _owner = Process::serve(&shared, &["--seed", "9"]);
    for (args, stdin) in commands {
        let args = at_home(&[args, &["--seed", "3"]].concat());
        assert_eq!(
            shared.run(&args, stdin),
            alone.run(&args, stdin),
            "{args:?}"
        );
    }
}

#[test]
fn tools_belong_to_the_process_that_evaluates() {
    let scratch = Scratch::new();
    let tools = ["--tool", "first=echo 0", "--tool", "who=echo 1"];
    let mut agent = Client::start(&scratch, &at_home(&tools));
    agent.value("eval", json!({ "code": "fn who() { tool::who() }" }));
    agent.value(
        "eval",
        json!({ "code": "world::fork(#{effects: []}).transfer(`dry`);" }),
    );

    let own = ["--tool", "who=echo 2"];
    let with_own = |args: &[&str]| scratch.json(&at_home(&[args, &own].concat()), "");
    assert_eq!(
        with_own(&["eval", "fn mine() { tool::who() } who()"])["value"],
        2
    );
    let denied = with_own(&["eval", "who()", "--world", "dry"]);
    assert_eq!(denied["error"]["code"], "effect_denied");
    scratch.error(&at_home(&["eval", "who()"]), "");
    assert_eq!(
        agent.value("eval", json!({ "code": "[who(), mine()]" })),
        json!([1, 1])
    );
}

#[test]
fn a_guest_has_its_own_directory_and_environment() {
    let scratch = Scratch::new();
    let _owner = Process::serve(&scratch, &[]);
    scratch.write("elsewhere/n.json", "7");
    scratch.write("elsewhere/in/a.txt", "a");
    let script = "fs::write(`b.txt`, `${fs::read(\"a.txt\")} ${n} ${tool::look()}`)";
    scratch.write("elsewhere/job.rhai", script);
    let tool = "look=echo [$(cat n.json), $MINE]";
    let mut command = scratch.command(&["run", "job.rhai", "--home", "../h", "--tool", tool]);
    command.args(["--data", "n=n.json", "--in", "in", "--out", "out"]);
    command
        .current_dir(scratch.path("elsewhere"))
        .env("MINE", "5");
    let output = command.output().unwrap();
    assert!(output.status.success(), "{output:?}");
    let written = std::fs::read_to_string(scratch.path("elsewhere/out/b.txt"));
    assert_eq!(written.unwrap(), "a 7 [7, 5]");
}

#[test]
fn another_process_does_not_disturb_a_stream_of_draws() {
    let draw = json!({ "code": "sample(normal(0, 1))" });
    let draws = |is_disturbed: bool| {
        let scratch = Scratch::new();
        let mut agent = Client::start(&scratch, &at_home(&["--seed", "4"]));
        let first = agent.value("eval", draw.clone());
        if is_disturbed {
            eval(&scratch, "sample(normal(0, 1))");
        }
        [first, agent.value("eval", draw.clone())]
    };
    assert_eq!(draws(true), draws(false));
}

#[test]
fn undo_never_takes_back_the_work_of_another_process() {
    let scratch = Scratch::new();
    let mut repl = scratch.command(&at_home(&["repl"])).spawn().unwrap();
    let mut entries = repl.stdin.take().unwrap();
    writeln!(entries, "kb::put(`mine`, 1)").unwrap();
    wait_until(|| eval(&scratch, "kb::get(`mine`)") == 1);
    eval(&scratch, "kb::put(`theirs`, 2)");
    writeln!(entries, ":undo").unwrap();
    drop(entries);
    assert!(!repl.wait_with_output().unwrap().status.success());
    assert_eq!(
        eval(&scratch, "kb::scan(``)"),
        json!({ "mine": 1, "theirs": 2 })
    );
}

#[test]
fn runs_overlap_and_spend_from_one_wallet() {
    let scratch = Scratch::new();
    scratch.value(&at_home(&["eval", "1", "--budget", "coins=10"]), "");
    let script = "budget::spend(#{coins: 3}); tool::wait(); counter::add(`n`, 1);";
    let first = Process::waiting_run(&scratch, "a", script, &[]);
    let second = Process::waiting_run(&scratch, "b", script, &["--settle", "review"]);
    assert_eq!(eval(&scratch, "budget::balance()"), json!({ "coins": 4 }));
    for (name, run) in [("b.go", second), ("a.go", first)] {
        scratch.write(name, "");
        assert!(run.reply().get("error").is_none());
    }
    let kept = at_home(&["eval", "budget::balance()", "--world", "b"]);
    assert_eq!(scratch.value(&kept, ""), json!({ "coins": 0 }));
    let state = eval(&scratch, "[counter::get(`n`), budget::balance().coins]");
    assert_eq!(state, json!([1, 4]));
}

#[test]
fn cancel_stops_a_run_and_keeps_its_savepoint() {
    let scratch = Scratch::new();
    let run = Process::waiting_run(
        &scratch,
        "job",
        "savepoint(`s`, 1); loop { tool::wait(); }",
        &[],
    );
    assert_eq!(
        scratch.value(&at_home(&["runs"]), "")[0]["status"],
        "running"
    );
    let ended = scratch.value(&at_home(&["cancel", "job"]), "");
    assert_eq!(
        [&ended["status"], &ended["resumable"]],
        [&json!("failed"), &json!(true)]
    );
    assert_eq!(run.reply()["error"]["code"], "cancelled");
    let again = scratch.error(&at_home(&["cancel", "job"]), "");
    assert_eq!(again["code"], "already_settled");
}

#[test]
fn a_guest_that_is_interrupted_or_killed_has_its_script_stopped() {
    let scratch = Scratch::new();
    let _owner = Process::serve(&scratch, &[]);
    let script = "kb::put(`k`, 1); tool::wait()";
    let mut interrupted = Process::waiting_run(&scratch, "a", script, &[]);
    kill_process(Pid::from_child(interrupted.child()), Signal::INT).unwrap();
    let status = interrupted.child().wait().unwrap();
    assert_eq!(status.signal(), Some(Signal::INT.as_raw()));
    assert_eq!(interrupted.reply()["error"]["code"], "cancelled");

    drop(Process::waiting_run(&scratch, "b", script, &[]));
    wait_until(|| scratch.value(&at_home(&["runs"]), "")[1]["status"] != "running");
    assert_eq!(eval(&scratch, "kb::scan(``)"), json!({}));
}

#[test]
fn the_socket_is_private_even_at_a_long_path() {
    let scratch = Scratch::new();
    let home = "long".repeat(40);
    let mut agent = Client::start(&scratch, &["--home", &home]);
    agent.value("eval", json!({ "code": "let n = 4;" }));
    assert_eq!(scratch.value(&["eval", "n", "--home", &home], ""), 4);
    let folder = scratch.path(&home).join(manyworlds::Host::SOCKET_FOLDER);
    let socket = folder.join("socket").metadata().unwrap();
    assert!(socket.file_type().is_socket());
    assert_eq!(socket.permissions().mode() & 0o077, 0);
    assert_eq!(folder.metadata().unwrap().permissions().mode() & 0o077, 0);
    agent.close();
    assert!(!folder.exists());
}

#[test]
fn an_owner_of_another_version_is_named() {
    let scratch = Scratch::new();
    eval(&scratch, "1");
    let folder = scratch.path("h").join(manyworlds::Host::SOCKET_FOLDER);
    std::fs::create_dir(&folder).unwrap();
    let lock = std::fs::File::open(&folder).unwrap();
    lock.lock().unwrap();
    let listener = UnixListener::bind(folder.join("socket")).unwrap();
    let guest = Process::start(&scratch, &["eval", "1", "--json"], "");
    let (mut stream, _) = listener.accept().unwrap();
    stream.write_all(b"manyworlds 99.0.0\n").unwrap();
    let error = &guest.reply()["error"];
    assert_eq!(error["code"], "home_locked");
    assert!(error["message"].as_str().unwrap().contains("99.0.0"));
}

#[test]
fn an_embedders_home_is_locked_unless_it_is_served() {
    let scratch = Scratch::new();
    let builder = manyworlds::Host::builder().home(scratch.path("h"));
    let host = builder.build().unwrap();
    let refusal = || scratch.error(&at_home(&["eval", "1"]), "")["code"].clone();
    assert_eq!(refusal(), "home_locked");

    let server = manyworlds::cli::HomeServer::start(&host).unwrap();
    host.main().unwrap().eval("let n = 20;").unwrap();
    let args = at_home(&["eval", "n += tool::one(); n", "--tool", "one=echo 1"]);
    assert_eq!(scratch.value(&args, ""), 21);
    assert_eq!(host.main().unwrap().get("n").unwrap(), Some(21.into()));

    // A room that a guest was first to open still takes the embedder's options.
    scratch.value(&at_home(&["eval", "1", "--room", "tenant"]), "");
    let limits = manyworlds::Limits {
        fuel: Some(100),
        ..Default::default()
    };
    let options = manyworlds::RootOptions::new().limits(limits);
    let tenant = host.root("tenant", options).unwrap();
    let spin = "let n = 0; while n < 100000 { n += 1; }";
    assert_eq!(
        crate::common::code(&tenant, spin),
        manyworlds::Code::LimitFuel
    );
    drop(tenant);

    let mut agent = Client::start(&scratch, &at_home(&[]));
    drop(server);
    assert_eq!(refusal(), "home_locked");
    drop(host);
    assert_eq!(agent.value("eval", json!({ "code": "n" })), 21);
}
