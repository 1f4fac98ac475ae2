//! The owner does a guest's work, and lends it nothing of its own surroundings.

use std::io::{BufRead, BufReader};
use std::os::unix::fs::PermissionsExt;
use std::process::{Command, Stdio};

use serde_json::{Value, json};

use crate::common::cli::{BINARY, Scratch};
use crate::sharing::{Process, at_home};
use crate::tools::https::answer;
use crate::tools::mocks::{http, mcp};

/// The command, with no variable but `PATH`, after the shell has done `setup`.
fn after(scratch: &Scratch, setup: &str, args: &[&str]) -> Command {
    let mut command = Command::new("/bin/sh");
    command.args(["-c", &format!(r#"{setup}; exec "$0" "$@""#), BINARY]);
    command.args(at_home(args)).current_dir(scratch.path(""));
    command.env_clear().env("PATH", "/usr/bin:/bin");
    command
}

fn serve_after(scratch: &Scratch, setup: &str) -> Process {
    let mut command = after(scratch, setup, &["serve"]);
    let mut process = Process(Some(command.stdout(Stdio::piped()).spawn().unwrap()));
    let stdout = BufReader::new(process.child().stdout.as_mut().unwrap());
    stdout.lines().next().unwrap().unwrap();
    process
}

fn reply_after(scratch: &Scratch, setup: &str, args: &[&str]) -> Value {
    let output = after(scratch, setup, args).arg("--json").output().unwrap();
    serde_json::from_slice(&output.stdout).unwrap()
}

#[test]
fn a_guests_tools_and_servers_get_its_variables_and_none_of_the_owners() {
    let scratch = Scratch::new();
    let _owner = serve_after(&scratch, "export OWNERS=secret BOTH=owners");
    let tool = r#"look=echo "\"$OWNERS $BOTH\"""#;
    let server = format!("shop={}", mcp::command_line());
    let script = "[tool::look(), shop::environment()]";
    let args = ["eval", script, "--tool", tool, "--mcp", &server];
    let seen = &reply_after(&scratch, "export BOTH=guests", &args)["value"];
    assert_eq!(seen[0], " guests");
    let of_server = seen[1].as_str().unwrap();
    assert!(of_server.contains("guests") && !of_server.contains("OWNERS"));
}

#[test]
fn a_confined_tool_reads_the_guests_home_and_works_in_its_temporary_folder() {
    let scratch = Scratch::new();
    scratch.write("owner/shared/name", "owner");
    scratch.write("guest/shared/name", "guest");
    let tool = "[tools.t]\nfiles = 'read'\nread = ['~/shared']\ncommand = 'cat ../shared/name ../../owner/shared/name'";
    scratch.write("tools.toml", tool);
    let _owner = serve_after(&scratch, "export HOME=$PWD/owner TMPDIR=$PWD/owner");
    let args = ["eval", "tool::t().stdout", "--config", "tools.toml"];
    let reply = reply_after(&scratch, "export HOME=$PWD/guest TMPDIR=$PWD/guest", &args);
    assert_eq!(reply["value"], "guest", "{reply}");
}

#[test]
fn a_guests_files_and_tools_get_its_umask() {
    let cases = [
        ("022", "077", [0o700, 0o600]),
        ("077", "002", [0o775, 0o664]),
    ];
    for (owners, guests, [of_folder, of_file]) in cases {
        let scratch = Scratch::new();
        let _owner = serve_after(&scratch, &format!("umask {owners}"));
        scratch.write("job.rhai", r#"fs::write("a/b", "x"); tool::make()"#);
        let tool = "make=touch made; echo 1";
        let setup = format!("umask {guests}");
        let run = ["run", "job.rhai", "--out", "out", "--tool", tool];
        reply_after(&scratch, &setup, &run);
        reply_after(&scratch, &setup, &["export", "deep/copy"]);
        let mode = |path| scratch.path(path).metadata().unwrap().permissions().mode() & 0o777;
        for path in ["out", "out/a", "deep", "deep/copy/a"] {
            assert_eq!(mode(path), of_folder, "{path}");
        }
        for path in ["made", "out/a/b", "deep/copy/a/b"] {
            assert_eq!(mode(path), of_file, "{path}");
        }
    }
}

fn ask_after(scratch: &Scratch, setup: &str, url: &str) -> Value {
    let model = [
        "--model",
        "m",
        "--model-url",
        url,
        "--budget",
        "tokens=5000",
    ];
    let args = [&["eval", r#"llm::ask("hi")"#], &model[..]].concat();
    reply_after(scratch, setup, &args)
}

#[test]
fn a_guests_requests_go_through_its_own_proxy() {
    let scratch = Scratch::new();
    let owners = http::Server::start(answer);
    let guests = http::Server::start(answer);
    let _owner = serve_after(&scratch, &format!("export HTTP_PROXY={}", owners.url));
    let setup = format!("export http_proxy={}", guests.url);
    let reply = ask_after(&scratch, &setup, "http://model.invalid/v1");
    assert_eq!(reply["value"], json!("hello"), "{reply}");
    assert!(guests.requests()[0].line.contains("model.invalid"));
    assert!(owners.requests().is_empty());
}

#[test]
fn a_guest_trusts_its_own_certificates_and_not_the_owners() {
    let scratch = Scratch::new();
    let (owners, certificate) = http::Server::start_tls("127.0.0.1", answer);
    scratch.write("owners.pem", certificate);
    let (guests, certificate) = http::Server::start_tls("127.0.0.1", answer);
    scratch.write("guests.pem", certificate);
    let _owner = serve_after(&scratch, "export SSL_CERT_FILE=owners.pem");
    let setup = "export SSL_CERT_FILE=guests.pem";
    assert_eq!(ask_after(&scratch, setup, &guests.url)["value"], "hello");
    for setup in [setup, "true"] {
        let reply = ask_after(&scratch, setup, &owners.url);
        assert_eq!(reply["error"]["code"], "tool_failed", "{reply}");
    }
    assert!(owners.requests().is_empty());
}

/// `unshare` gives the guest mounts of its own, as a container has.
#[cfg(target_os = "linux")]
#[test]
fn a_guest_that_sees_other_files_is_lent_none_of_the_owners() {
    let unshared =
        |setup: &str| format!(r#"exec unshare -Urm sh -c '{setup}; exec "$0" "$@"' "$0" "$@""#);
    let scratch = Scratch::new();
    scratch.write("work/secret.csv", "n\n1\n");
    if !after(&scratch, &unshared("exit 0"), &[])
        .status()
        .unwrap()
        .success()
    {
        return eprintln!("this system has no user namespaces");
    }
    let _owner = serve_after(&scratch, "true");
    let elsewhere = unshared("mount -t tmpfs none work && cd work && cp ../job .");
    scratch.write("job", "1");
    let refused: [&[&str]; 5] = [
        &["import", "."],
        &["export", "out"],
        &["run", "job", "--out", "out"],
        &["eval", "rows", "--data", "rows=secret.csv"],
        &["eval", "tool::t()", "--tool", "t=touch out"],
    ];
    let home = scratch.path("h");
    let reply = |setup: &str, args: &[&str]| -> Value {
        let mut command = Command::new("/bin/sh");
        command.args(["-c", setup, BINARY, "--json", "--home"]);
        let output = command
            .arg(&home)
            .args(args)
            .current_dir(scratch.path(""))
            .output();
        serde_json::from_slice(&output.unwrap().stdout).unwrap()
    };
    for args in refused {
        assert_eq!(
            reply(&elsewhere, args)["error"]["code"],
            "home_locked",
            "{args:?}"
        );
    }
    assert!(!scratch.path("work/out").exists());
    assert_eq!(reply(&elsewhere, &["run", "job"])["value"], 1);
    let same_files = unshared("cd work");
    assert_eq!(reply(&same_files, refused[3])["value"], json!([{ "n": 1 }]));
}
