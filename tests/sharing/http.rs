//! `serve --http`, on loopback.

use std::io::{Read, Write};
use std::net::TcpStream;

use manyworlds::connect::{Config, Server};
use serde_json::{Value, json};

use crate::common::cli::Scratch;
use crate::sharing::{Process, at_home, eval};

/// The server, its URL and its token.
fn start(scratch: &Scratch, options: &[&str]) -> (Process, String, String) {
    let (server, line) = Process::serve(scratch, &[&["--http", "0", "--json"], options].concat());
    let reply: Value = serde_json::from_str(&line).unwrap();
    let field = |name: &str| reply["value"][name].as_str().unwrap().to_string();
    (server, field("url"), field("token"))
}

/// The status with which `initialize` is answered.
fn status(url: &str, headers: &str) -> String {
    let address = url.trim_start_matches("http://").trim_end_matches("/mcp");
    let client = json!({ "name": "test", "version": "1" });
    let params =
        json!({ "protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": client });
    let body = json!({ "jsonrpc": "2.0", "id": 1, "method": "initialize", "params": params });
    let body = body.to_string();
    let request = format!(
        "POST /mcp HTTP/1.1\r\n{headers}Content-Type: application/json\r\n\
         Accept: application/json, text/event-stream\r\nContent-Length: {}\r\n\r\n{body}",
        body.len()
    );
    let mut stream = TcpStream::connect(address).unwrap();
    stream.write_all(request.as_bytes()).unwrap();
    let mut start = [0; 12];
    stream.read_exact(&mut start).unwrap();
    String::from_utf8_lossy(&start[9..]).into()
}

#[test]
fn a_request_needs_the_token_and_must_not_come_from_a_page() {
    let scratch = Scratch::new();
    let (_server, url, token) = start(&scratch, &[]);
    assert!(url.starts_with("http://127.0.0.1:"), "{url}");
    let local = "Host: localhost\r\n";
    let bearer = format!("Authorization: Bearer {token}\r\n");
    for (headers, expected) in [
        (format!("{local}{bearer}"), "200"),
        (local.into(), "401"),
        (format!("{local}Authorization: Bearer {token}0\r\n"), "401"),
        (
            format!("{local}{bearer}Origin: http://page.test\r\n"),
            "403",
        ),
        (format!("Host: page.test\r\n{bearer}"), "403"),
    ] {
        assert_eq!(status(&url, &headers), expected, "{headers}");
    }
}

#[test]
fn an_agent_over_http_works_in_its_world_beside_the_command_line() {
    let scratch = Scratch::new();
    scratch.value(&at_home(&["fork", "draft"]), "");
    let (_server, url, token) = start(&scratch, &["--world", "draft"]);
    let mut server = Server::url(&url);
    let bearer = format!("Bearer {token}");
    server.headers.insert("Authorization".into(), bearer);
    let mut config = Config::default();
    config.add_server("remote", server).unwrap();
    let builder = config.connect(manyworlds::Host::builder()).unwrap();
    let agent = builder.build().unwrap().main().unwrap();

    agent
        .eval("remote::revert(#{id: 1, world: `main`})")
        .unwrap_err();
    agent.eval("remote::fork(#{name: `inner`})").unwrap();
    scratch.value(
        &at_home(&["eval", "kb::put(`k`, 1)", "--world", "inner"]),
        "",
    );
    agent.eval("remote::merge(#{world: `inner`})").unwrap();
    let history = scratch.value(&at_home(&["history", "--world", "draft"]), "");
    assert_eq!(history[0]["by"], "manyworlds");
    scratch.value(&at_home(&["merge", "draft"]), "");
    assert_eq!(eval(&scratch, "kb::get(`k`)"), 1);
}

#[test]
fn a_token_that_could_be_guessed_is_refused() {
    let scratch = Scratch::new();
    let mut command = scratch.command(&at_home(&["serve", "--http", "0"]));
    let output = command.env("MANYWORLDS_TOKEN", "1234").output().unwrap();
    assert!(String::from_utf8_lossy(&output.stderr).contains("MANYWORLDS_TOKEN"));
    assert_eq!(output.status.code(), Some(1));
}
