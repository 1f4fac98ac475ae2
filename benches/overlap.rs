//! How well live calls overlap, beside asyncio, and what a call to an MCP server costs, beside the
//! official Python client if `python3` has the package `mcp`. Every answer is checked.

mod common;

use std::io::Write;
use std::process::Command;
use std::time::{Duration, Instant};

use common::output_of;
use manyworlds::connect::{Config, Server};
use manyworlds::{Builder, Capability, Declaration, Host, World};
use serde_json::{Value, json};

// The allocator of the command.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

const PEER: &str = "benches/peers/calls.py";
const TRIES: usize = 5;
/// They cannot take less than 0.5 s.
const SLOW_CALLS: &str = "world::map(0..1000, |i| net::wait(), #{concurrency: 100}).len()";
const SERVER_CALLS: i64 = 2000;
/// The argument that makes this program an MCP server.
const SERVE: &str = "serve";

fn best_seconds(world: &World, script: &str, expected: i64) -> f64 {
    let mut best = f64::INFINITY;
    for _ in 0..TRIES {
        let began = Instant::now();
        assert_eq!(world.eval(script).unwrap().as_int(), Some(expected));
        best = best.min(began.elapsed().as_secs_f64());
    }
    best
}

fn python_seconds(args: &[&str]) -> f64 {
    let seconds = output_of(Command::new("python3").arg(PEER).args(args));
    seconds.parse().unwrap()
}

/// A world with a paid call, whose receipt must be durable before it is made.
fn with_slow_call(builder: Builder) -> World {
    let declaration = Declaration::new("net::wait()", "Takes 50 ms.")
        .effect("net")
        .cost("calls", 1);
    let wait = Capability::asynchronous(declaration, |_, ()| async {
        manyworlds::sleep(Duration::from_millis(50)).await;
        Ok(())
    });
    let main = builder.capability(wait).build().unwrap().main().unwrap();
    main.mint("calls", 1 << 40).unwrap();
    main
}

fn slow_calls() {
    let home = tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR")).unwrap();
    let hosts = [
        ("in memory", Host::builder()),
        ("with a home", Host::builder().home(home.path())),
    ];
    let theirs = python_seconds(&["overlap"]);
    for (name, builder) in hosts {
        let ours = best_seconds(&with_slow_call(builder), SLOW_CALLS, 1000);
        println!("1000 calls of 50 ms {name:<12} {ours:.3} s   asyncio {theirs:.3} s");
    }
}

/// A server that takes next to no time, so that a call's time is its client's.
fn serve() {
    for line in std::io::stdin().lines() {
        let request: Value = serde_json::from_str(&line.unwrap()).unwrap();
        let mut reply = json!({ "jsonrpc": "2.0", "id": request["id"] });
        match result_of(&request) {
            _ if request["id"].is_null() => continue,
            Some(result) => reply["result"] = result,
            None => reply["error"] = json!({ "code": -32601, "message": "no such method" }),
        }
        let line = format!("{reply}\n");
        std::io::stdout().write_all(line.as_bytes()).unwrap();
    }
}

fn result_of(request: &Value) -> Option<Value> {
    let params = &request["params"];
    Some(match request["method"].as_str()? {
        "initialize" => json!({
            "protocolVersion": params["protocolVersion"],
            "capabilities": { "tools": {} },
            "serverInfo": { "name": "numbers", "version": "1" },
        }),
        "tools/list" => {
            let schema = json!({ "type": "object", "properties": { "n": { "type": "integer" } } });
            json!({ "tools": [{ "name": "successor", "inputSchema": schema }] })
        }
        "tools/call" => {
            let result = params["arguments"]["n"].as_i64()? + 1;
            let text = json!({ "type": "text", "text": result.to_string() });
            json!({ "content": [text], "structuredContent": { "result": result } })
        }
        _ => return None,
    })
}

fn server_calls(name: &str, program: &str, args: &[&str]) {
    let mut server = Server::command(program);
    server.args = args.iter().map(ToString::to_string).collect();
    let mut config = Config::default();
    config.add_server("numbers", server).unwrap();
    let host = config.connect(Host::builder()).unwrap().build().unwrap();
    let script = format!(
        "let n = 0; while n < {SERVER_CALLS} {{ n = numbers::successor(#{{n: n}}).result; }} n"
    );
    let ours = best_seconds(&host.main().unwrap(), &script, SERVER_CALLS);
    let count = SERVER_CALLS.to_string();
    let theirs = python_seconds(&[&["call", &count, program], args].concat());
    let ratio = ours / theirs;
    let [ours, theirs] = [ours, theirs].map(|seconds| seconds * 1e6 / SERVER_CALLS as f64);
    println!("a call to {name:<22} {ours:4.0} µs   Python {theirs:4.0} µs {ratio:5.2}x");
}

fn main() {
    if std::env::args().any(|word| word == SERVE) {
        return serve();
    }
    slow_calls();
    let import = Command::new("python3").args(["-c", "import mcp"]).output();
    if !import.unwrap().status.success() {
        return println!("`pip install mcp` to time calls to a server too");
    }
    let this_program = std::env::current_exe().unwrap();
    server_calls(
        "an instant server",
        this_program.to_str().unwrap(),
        &[SERVE],
    );
    server_calls("the Python SDK's server", "python3", &[PEER, SERVE]);
}
