//! A model and a server over TLS, whose certificate must be trusted and must name them.

use serde_json::{Value, json};

use crate::common::cli::Scratch;
use crate::tools::mocks::http::{Request, Response, Server};
use crate::tools::mocks::mcp;

const SCRIPTS: [&str; 2] = [r#"llm::ask("hi")"#, "shop::find_order(#{id: 7})"];

/// Answers as a model or as an MCP server, whichever is asked.
pub fn answer(request: &Request, _: usize) -> Response {
    let choice = json!({ "message": { "content": "hello" }, "finish_reason": "stop" });
    match &request.body {
        body if body["messages"].is_array() => Response::new(200, json!({ "choices": [choice] })),
        body if !body["id"].is_null() => Response::new(200, mcp::reply(body)),
        Value::Null => Response::new(405, ""),
        _ => Response::new(202, ""),
    }
}

/// The reply to `script` from a process that trusts only `certificate`.
fn ask(server: &Server, certificate: &str, script: &str) -> Value {
    let scratch = Scratch::new();
    scratch.write("trusted.pem", certificate);
    let shop = format!("shop={}", server.url);
    let mut command = scratch.command(&["eval", script, "--json", "--mcp", &shop]);
    command.args(["--model", "m", "--model-url", &server.url]);
    command.args(["--budget", "tokens=5000"]);
    command.env("SSL_CERT_FILE", "trusted.pem");
    command.env_remove("SSL_CERT_DIR");
    serde_json::from_slice(&command.output().unwrap().stdout).unwrap()
}

#[test]
fn a_trusted_server_answers() {
    let (server, certificate) = Server::start_tls("127.0.0.1", answer);
    let reply = ask(&server, &certificate, &format!("[{}]", SCRIPTS.join(", ")));
    assert_eq!(reply["value"], json!(["hello", {"id": 7}]), "{reply}");
}

#[test]
fn a_server_whose_certificate_is_unknown_or_names_another_hears_nothing() {
    let (unknown, _) = Server::start_tls("127.0.0.1", answer);
    let (misnamed, certificate) = Server::start_tls("other.invalid", answer);
    for server in [unknown, misnamed] {
        for script in SCRIPTS {
            let error = &ask(&server, &certificate, script)["error"];
            assert_eq!(error["code"], "tool_failed");
            let message = error["message"].as_str().unwrap();
            assert!(message.contains("invalid peer certificate"), "{message}");
        }
        assert!(server.requests().is_empty());
    }
}
