//! What a confined tool cannot do, tried on folders, sockets and processes of the test's own.
//!
//! Each attempt is also made unconfined, where it must succeed, so that no test passes by a typo.

use std::collections::BTreeSet;
use std::net::{TcpListener, UdpSocket};
use std::os::unix::fs::PermissionsExt;
use std::os::unix::net::{UnixDatagram, UnixListener};
use std::process::Command;

use manyworlds::connect::{Config, FileAccess, Tool};
use serde_json::Value;

use crate::common::cli::Scratch;
use crate::tools::{connected, value};

fn confined(job: &str) -> Tool {
    let mut tool = Tool::new(job);
    tool.files = Some(FileAccess::Write);
    tool
}

fn run(tool: Tool) -> Value {
    let mut config = Config::default();
    config.tools.insert("t".into(), tool);
    value(&connected(&config), "tool::t()")
}

#[track_caller]
fn only_works_unconfined(job: &str) {
    let mut tool = confined(job);
    let result = run(tool.clone());
    assert_ne!(result["status"], 0, "{job}: {result}");
    tool.confine = Some(false);
    let result = run(tool);
    assert_eq!(result["status"], 0, "{job}: {result}");
}

#[test]
fn it_neither_reads_nor_writes_outside_its_copy() {
    for job in [
        "cat $OUT/secret",
        "ls $OUT",
        "echo x > $OUT/new",
        "echo x >> $OUT/secret",
        "truncate -s 0 $OUT/secret",
        "rm $OUT/secret",
        "mkdir $OUT/new",
        "mv $OUT/secret .",
        "ln $OUT/secret hard",
        "ln -s $OUT/secret soft && cat soft",
        "chmod 666 $OUT/secret; test $(stat -c %a $OUT/secret) = 666",
        "touch -d @1 $OUT/secret; test $(stat -c %Y $OUT/secret) = 1",
    ] {
        let scratch = Scratch::new();
        scratch.write("secret", "open-sesame");
        only_works_unconfined(&format!("OUT='{}'; {job}", scratch.path("").display()));
    }
}

#[test]
fn it_reads_and_runs_what_read_names_and_changes_none_of_it() {
    let scratch = Scratch::new();
    scratch.write("bin/greet", "#!/bin/sh\necho hello");
    let greet = scratch.path("bin/greet");
    std::fs::set_permissions(&greet, PermissionsExt::from_mode(0o755)).unwrap();
    let mut tool = confined(&format!(
        "'{0}'; echo x >> '{0}'; chmod 0 '{0}'",
        greet.display()
    ));
    tool.read.push(scratch.path("bin"));
    assert_eq!(run(tool)["stdout"], "hello\n");
    assert_eq!(std::fs::read(&greet).unwrap(), b"#!/bin/sh\necho hello");
    assert_eq!(
        greet.metadata().unwrap().permissions().mode() & 0o777,
        0o755
    );
}

#[test]
fn it_reaches_no_socket() {
    let scratch = Scratch::new();
    let tcp = TcpListener::bind("127.0.0.1:0").unwrap();
    let udp = UdpSocket::bind("127.0.0.1:0").unwrap();
    for (protocol, address) in [("tcp", tcp.local_addr()), ("udp", udp.local_addr())] {
        let port = address.unwrap().port();
        only_works_unconfined(&format!(
            "bash -c 'echo x > /dev/{protocol}/127.0.0.1/{port}'"
        ));
    }
    let _stream = UnixListener::bind(scratch.path("stream")).unwrap();
    let _datagram = UnixDatagram::bind(scratch.path("datagram")).unwrap();
    for (name, perl) in [
        (
            "stream",
            "socket(S, AF_UNIX, SOCK_STREAM, 0) && connect(S, $to)",
        ),
        (
            "datagram",
            r#"socketpair(S, T, AF_UNIX, SOCK_DGRAM, 0) && send(S, "x", 0, $to)"#,
        ),
    ] {
        let program = format!("$to = pack_sockaddr_un(shift); {perl} or exit 1");
        only_works_unconfined(&format!(
            "perl -MSocket -e '{program}' '{}'",
            scratch.path(name).display()
        ));
    }
}

#[test]
fn it_reaches_no_other_process() {
    let mut other = Command::new("sleep").arg("100").spawn().unwrap();
    let pid = other.id();
    only_works_unconfined(&format!("cat /proc/{pid}/cmdline"));
    only_works_unconfined(&format!("prlimit --pid {pid} --nofile=100"));
    only_works_unconfined(&format!("kill -s CONT {pid}"));
    other.kill().unwrap();
    other.wait().unwrap();
}

#[test]
fn its_environment_is_path_env_and_the_key_of_its_call() {
    let mut tool = confined("env");
    tool.env.insert("MODE".into(), "test".into());
    let result = run(tool);
    let names = result["stdout"]
        .as_str()
        .unwrap()
        .lines()
        .filter_map(|line| line.split('=').next());
    let of_the_shell = ["PWD", "SHLVL", "_"];
    let mut names = Vec::from_iter(names.filter(|name| !of_the_shell.contains(name)));
    names.sort();
    assert_eq!(names, ["MANYWORLDS_CALL", "MODE", "PATH"]);
}

#[test]
fn no_process_leaves_the_group_that_is_killed() {
    let job = r#"perl -e 'print getpgrp, " "'; setsid perl -e 'print getpgrp, " "'; perl -e 'setpgrp; print getpgrp'"#;
    let distinct_groups = |confine| {
        let mut tool = confined(job);
        tool.confine = Some(confine);
        let result = run(tool);
        let groups = Vec::from_iter(result["stdout"].as_str().unwrap().split(' '));
        assert_eq!(groups.len(), 3, "{result}");
        BTreeSet::from_iter(groups).len()
    };
    assert_eq!([true, false].map(distinct_groups), [1, 3]);
}

#[test]
fn ordinary_programs_work() {
    let job = "printf '#!/bin/sh\\necho a' > s && sed -i s/a/A/ s && cp -p s t && tar cf x.tar t \
               && rm t && tar xf x.tar && timeout 9 sh t | sort > /dev/stdout 2> /dev/null";
    let result = run(confined(job));
    assert_eq!(
        result,
        serde_json::json!({ "status": 0, "stdout": "A\n", "stderr": "" })
    );
}
