//! What becomes of guests when the owner ends.

use std::os::unix::process::ExitStatusExt;

use rustix::process::{Pid, Signal, kill_process};
use serde_json::json;

use crate::common::cli::Scratch;
use crate::mcp::client::Client;
use crate::sharing::{Process, at_home, eval};

#[test]
fn an_owner_that_ends_neither_waits_for_a_guest_nor_cuts_it_short() {
    let scratch = Scratch::new();
    let owner = Process::waiting_run(&scratch, "a", "tool::wait(); throw 1", &[]);
    let guest = Process::waiting_run(&scratch, "b", "kb::put(`k`, tool::wait())", &[]);
    scratch.write("a.go", "");
    assert_eq!(owner.reply()["error"]["line"], 1);
    assert_eq!(eval(&scratch, "kb::get(`k`)"), json!(null));
    scratch.write("b.go", "");
    assert!(guest.reply().get("error").is_none());

    // The last guest to leave finds the home closed.
    let host = manyworlds::Host::builder().home(scratch.path("h")).build();
    let stored = host.unwrap().main().unwrap().eval("kb::get(`k`)");
    assert_eq!(stored.unwrap().as_int(), Some(1));
}

#[test]
fn a_server_that_is_asked_to_end_leaves_its_guests_at_work() {
    // Clients often close stdin as well, and then the signal may come at any step of its ending.
    for closes_stdin in [false, true, true, true] {
        let scratch = Scratch::new();
        let mut agent = Client::start(&scratch, &at_home(&[]));
        let guest = Process::waiting_run(&scratch, "job", "tool::wait()", &[]);
        let _stdin = agent.server.stdin.take().filter(|_| !closes_stdin);
        kill_process(Pid::from_child(&agent.server), Signal::TERM).unwrap();
        let status = agent.server.wait().unwrap();
        let has_ended_first = closes_stdin && status.success();
        assert!(has_ended_first || status.signal() == Some(Signal::TERM.as_raw()));
        scratch.write("job.go", "");
        assert_eq!(guest.reply()["value"], 1);
    }
}

#[test]
fn a_session_keeps_its_open_forks_when_the_owner_ends() {
    let scratch = Scratch::new();
    let first = Client::start(&scratch, &at_home(&[]));
    let mut second = Client::start(&scratch, &at_home(&[]));
    let fork = "let w = world::fork(); w.run(|| kb::put(`k`, 1));";
    second.value("eval", json!({ "code": fork }));
    first.close();
    let merge = json!({ "code": "w.merge(); kb::get(`k`)" });
    assert_eq!(second.value("eval", merge), 1);
    second.close();
}

#[test]
fn work_that_a_kill_cuts_short_says_so_and_is_not_repeated() {
    let scratch = Scratch::new();
    let (owner, _) = Process::serve(&scratch, &[]);
    let mut idle = Client::start(&scratch, &at_home(&["--budget", "coins=5"]));
    let guest = Process::waiting_run(&scratch, "job", "counter::add(`n`, tool::wait())", &[]);
    drop(owner);
    let error = &guest.reply()["error"];
    assert!(error["message"].as_str().unwrap().contains("cut short"));
    let state = json!({ "code": "[counter::get(`n`), budget::balance().coins]" });
    assert_eq!(idle.value("eval", state), json!([0, 5]));
    assert_eq!(
        scratch.value(&at_home(&["runs"]), "")[0]["status"],
        "killed"
    );
}

#[test]
fn a_second_serve_takes_over_from_one_that_is_killed() {
    let scratch = Scratch::new();
    let (first, _) = Process::serve(&scratch, &[]);
    let _second = Process::serve(&scratch, &[]);
    drop(first);
    // A fork without a name lasts only as long as the home is open.
    crate::sharing::wait_until(|| {
        eval(&scratch, "let w = world::fork();");
        let reply = scratch.json(&at_home(&["eval", "w.run(|| 1)"]), "");
        reply["value"] == 1
    });
}

#[test]
fn a_guest_resumes_a_run_that_a_kill_cut_short_without_repeating_its_calls() {
    let scratch = Scratch::new();
    let (owner, _) = Process::serve(&scratch, &[]);
    let pay = ["--tool", "pay=echo paid >> payments; echo 5"];
    let guest = Process::waiting_run(&scratch, "job", "tool::pay() + tool::wait()", &pay);
    drop(owner);
    assert_eq!(guest.reply()["error"]["code"], "io");

    let _owner = Process::serve(&scratch, &[]);
    let resume = [&["resume", "job", "--tool", "wait=echo 1"], &pay[..]].concat();
    let resume = at_home(&resume);
    assert_eq!(scratch.error(&resume, "")["code"], "uncertain_call");
    assert_eq!(scratch.value(&[&resume[..], &["--retry"]].concat(), ""), 6);
    let payments = std::fs::read_to_string(scratch.path("payments"));
    assert_eq!(payments.unwrap(), "paid\n");
}
