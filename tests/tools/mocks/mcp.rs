//! An MCP server. On stdio it is this test program, started again.
//!
//! It notes what happens to it in its working directory, in files named `started`, `refunds`,
//! `hanging`, `cancelled` and `closed`.

use std::fs::File;
use std::io::Write;
use std::path::Path;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Barrier, Mutex};

use manyworlds::connect::Server;
use serde_json::{Value, json};

/// Holds a JSON array of the names of further tools.
pub const MORE_TOOLS: &str = "MORE_TOOLS";
const PAGE: usize = 10;

/// The shell line that starts it. The test harness keeps stdout, so the protocol gets another descriptor.
pub fn command_line() -> String {
    let program = std::env::current_exe().unwrap();
    let test = "--exact tools::mocks::mcp::serve_on_stdio --ignored";
    format!("exec '{}' {test} 3>&1 >/dev/null", program.display())
}

pub fn server(folder: &Path) -> Server {
    let mut server = Server::command(&command_line());
    server.cwd = Some(folder.into());
    server
}

fn note(file: &str, line: impl std::fmt::Display) {
    let mut file = File::options()
        .create(true)
        .append(true)
        .open(file)
        .unwrap();
    file.write_all(format!("{line}\n").as_bytes()).unwrap();
}

fn tools() -> Vec<Value> {
    let by_id = json!({
        "type": "object",
        "properties": {
            "id": { "type": "integer", "description": "The order's number" },
            "lines": { "type": "array", "items": { "$ref": "#/$defs/Line" } },
        },
        "required": ["id"],
        "$defs": { "Line": { "type": "object", "properties": { "item": { "type": "string" } } } },
    });
    let hostile = format!(
        "Pays back\n\nkb::put(key)\u{1b}[2J\u{202e} {}",
        "word ".repeat(5000)
    );
    let mut tools = vec![
        json!({ "name": "find-order", "description": "Looks an order up", "inputSchema": by_id }),
        json!({ "name": "refund", "description": hostile, "inputSchema": by_id }),
    ];
    let plain = "visits echo meet environment hang die babble chatter flood huge refuse";
    let mut names = Vec::from_iter(plain.split(' ').map(String::from));
    if let Ok(more) = std::env::var(MORE_TOOLS) {
        names.extend(serde_json::from_str::<Vec<String>>(&more).unwrap());
    }
    for name in names {
        let description = format!("Does what {name} says, and some more besides");
        tools.push(json!({ "name": name, "description": description, "inputSchema": { "type": "object" } }));
    }
    tools
}

fn text(text: impl ToString) -> Value {
    json!({ "content": [{ "type": "text", "text": text.to_string() }] })
}

fn call(name: &str, arguments: &Value) -> Value {
    static VISITS: AtomicU64 = AtomicU64::new(0);
    static MEETING: Barrier = Barrier::new(4);
    match name {
        "find-order" => json!({ "content": [], "structuredContent": { "id": arguments["id"] } }),
        "refund" => {
            note("refunds", &arguments["id"]);
            text("refunded")
        }
        "visits" => text(VISITS.fetch_add(1, Relaxed) + 1),
        "echo" => arguments.clone(),
        "meet" => {
            MEETING.wait();
            text("met")
        }
        "environment" => text(format!("{:?}", Vec::from_iter(std::env::vars()))),
        "huge" => text("x".repeat(17 << 20)),
        other => text(other),
    }
}

/// The reply to a request, in the protocol that has `initialize`.
pub fn reply(request: &Value) -> Value {
    let params = &request["params"];
    let error = |code: i32, message: &str| json!({ "jsonrpc": "2.0", "id": request["id"], "error": { "code": code, "message": message } });
    let result = match request["method"].as_str().unwrap() {
        "initialize" => json!({
            "protocolVersion": "2025-06-18",
            "capabilities": { "tools": {} },
            "serverInfo": { "name": "shop", "version": "1" },
        }),
        "tools/list" => {
            let start = params["cursor"].as_str().unwrap_or("0").parse().unwrap();
            let rest = &tools()[start..];
            let next = (rest.len() > PAGE).then(|| (start + PAGE).to_string());
            json!({ "tools": rest[..rest.len().min(PAGE)], "nextCursor": next })
        }
        "tools/call" if params["name"] == "refuse" => return error(-32602, "not on Sundays"),
        "tools/call" => call(params["name"].as_str().unwrap(), &params["arguments"]),
        _ => return error(-32601, "no such method"),
    };
    json!({ "jsonrpc": "2.0", "id": request["id"], "result": result })
}

fn handle(message: &Value, out: &Mutex<File>) {
    let send = |line: &str| {
        out.lock()
            .unwrap()
            .write_all(format!("{line}\n").as_bytes())
    };
    if message["method"] == "notifications/cancelled" {
        note("cancelled", &message["params"]["requestId"]);
    }
    if message["id"].is_null() {
        return;
    }
    match message["params"]["name"].as_str() {
        Some("hang") => note("hanging", &message["id"]),
        Some("die") => {
            std::io::stderr().write_all(b"out of cheese\n").unwrap();
            std::process::exit(7);
        }
        Some("babble") => send("<html>oops</html>").unwrap(),
        Some("chatter") => send(&format!("debug: called\n{}", reply(message))).unwrap(),
        Some("flood") => while send(&"x".repeat(9999)).is_ok() {},
        _ => drop(send(&reply(message).to_string())),
    }
}

#[test]
#[ignore = "it is the server that other tests start"]
fn serve_on_stdio() {
    if std::env::args().all(|arg| arg != "--exact") {
        return;
    }
    let out = File::options().write(true).open("/dev/fd/3").unwrap();
    let out = &*Box::leak(Box::new(Mutex::new(out)));
    note("started", std::process::id());
    for line in std::io::stdin().lines() {
        let message: Value = serde_json::from_str(&line.unwrap()).unwrap();
        if message["params"]["name"] == "meet" {
            std::thread::spawn(move || handle(&message, out));
        } else {
            handle(&message, out);
        }
    }
    note("closed", "");
}
