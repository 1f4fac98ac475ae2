//! MCP servers as namespaces.

use std::io::Read;
use std::time::Duration;

use manyworlds::connect::{Config, Server};
use manyworlds::{CancelToken, Code, Host, Script, World};
use rustix::process::{Pid, Signal, kill_process};
use serde_json::{Value, json};

use crate::common::cli::{BINARY, Scratch};
use crate::tools::mocks::http::{self, Response};
use crate::tools::mocks::mcp;
use crate::tools::{connected, fails, value};

fn mounted(server: Server) -> World {
    let mut config = Config::default();
    config.add_server("shop", server).unwrap();
    connected(&config)
}

fn shop(scratch: &Scratch) -> World {
    mounted(mcp::server(&scratch.path("")))
}

fn shop_with_tools(scratch: &Scratch, names: Value) -> World {
    let mut server = mcp::server(&scratch.path(""));
    server.env.insert(mcp::MORE_TOOLS.into(), names.to_string());
    mounted(server)
}

fn noted(scratch: &Scratch, file: &str) -> String {
    std::fs::read_to_string(scratch.path(file)).unwrap_or_default()
}

fn await_note(scratch: &Scratch, file: &str) -> String {
    for _ in 0..3000 {
        if noted(scratch, file).ends_with('\n') {
            return noted(scratch, file);
        }
        std::thread::sleep(Duration::from_millis(10));
    }
    panic!("the server never wrote `{file}`");
}

#[test]
fn a_server_is_started_when_it_is_needed_and_is_kept() {
    let scratch = Scratch::new();
    let main = shop(&scratch);
    value(
        &main,
        r#"help("kb"); world::fork(#{stubs: #{"shop::visits": || 0}}).run(|| shop::visits())"#,
    );
    fails(
        &main,
        "world::fork(#{effects: []}).run(|| shop::visits())",
        Code::EffectDenied,
        "shop",
    );
    fails(
        &main,
        "world::fork(#{capabilities: []}).run(|| shop::nothing())",
        Code::NotGranted,
        "shop",
    );
    assert_eq!(noted(&scratch, "started"), "");

    assert_eq!(value(&main, "shop::visits()"), "1");
    assert_eq!(
        value(&main, r#"world::fork().run("shop::" + "visits(#{})")"#),
        "2"
    );
    assert_eq!(noted(&scratch, "started").lines().count(), 1);
    let receipts = main.receipts().unwrap();
    assert_eq!(receipts[0].capability, "shop::visits");
    assert_eq!(receipts.last().unwrap().effects, ["shop"]);
}

#[test]
fn a_result_is_the_structured_content_or_else_the_text() {
    let scratch = Scratch::new();
    let main = shop(&scratch);
    assert_eq!(
        value(&main, "shop::find_order(#{id: 7})"),
        json!({ "id": 7 })
    );
    main.eval(r#"fn text(s) { #{type: "text", text: s} }"#)
        .unwrap();
    assert_eq!(
        value(&main, r#"shop::echo(#{content: [text("a"), text("b")]})"#),
        "a\nb"
    );
    assert_eq!(value(&main, "shop::echo(#{content: []})"), "");
    let image = r#"shop::echo(#{content: [#{type: "image", data: "AA==", mimeType: "image/png"}]})[0].data"#;
    assert_eq!(value(&main, image), "AA==");
    fails(
        &main,
        r#"shop::echo(#{content: [text("sold out")], isError: true})"#,
        Code::ToolFailed,
        "sold out",
    );
    fails(&main, "shop::refuse()", Code::ToolFailed, "not on Sundays");
}

#[test]
fn wrong_calls_never_reach_the_server_and_check_finds_them() {
    let scratch = Scratch::new();
    for (script, code, mentions) in [
        (
            "shop::refnud(#{id: 1})",
            Code::Runtime,
            "did you mean `shop::refund`",
        ),
        (
            "shop::refund(#{idd: 1})",
            Code::BadArgument,
            "did you mean `id`",
        ),
        (
            "let n = 1; shop::refund(#{id: n, dry_run: true})",
            Code::BadArgument,
            "dry_run",
        ),
        (
            "shop::refund()",
            Code::BadArgument,
            "needs the parameter `id`",
        ),
        ("shop::refund(1, 2)", Code::Runtime, "id: .."),
    ] {
        let main = shop(&scratch);
        let errors = main.check(script).errors;
        assert!(
            errors.len() == 1 && format!("{errors:?}").contains(mentions),
            "{script}: {errors:?}"
        );
        fails(&main, script, code, mentions);
    }
    let main = shop(&scratch);
    fails(&main, "shop::refund(7)", Code::BadArgument, "one map");
    assert_eq!(noted(&scratch, "refunds"), "");
    let fine = "let m = #{id: 1}; shop::refund(m); shop::echo(#{anything: 1}); shop::visits()";
    assert!(main.check(fine).errors.is_empty());
}

#[test]
fn every_name_can_be_called() {
    let scratch = Scratch::new();
    let main = shop_with_tools(
        &scratch,
        json!(["a.b/c d", "new", "import", "2fa", "größe", "查找", "_x"]),
    );
    let script = "[shop::a_b_c_d(), shop::new_(), shop::import_(), shop::_fa(), shop::gr__e(), shop::tool__(), shop::_x()]";
    assert_eq!(
        value(&main, script),
        json!(["a.b/c d", "new", "import", "2fa", "größe", "查找", "_x"])
    );
    let clashing = shop_with_tools(&scratch, json!(["find_order"]));
    fails(
        &clashing,
        "shop::visits()",
        Code::BadArgument,
        "would both be named",
    );
}

#[test]
fn a_server_may_not_take_one_of_our_names() {
    for name in [
        "kb", "fs", "clock", "interp", "tool", "llm", "re", "global", "if",
    ] {
        let mut config = Config::default();
        config.add_server(name, Server::command("true")).unwrap();
        let built = config
            .connect(Host::builder())
            .and_then(|builder| builder.build());
        assert_eq!(
            built.err().map(|error| error.code()),
            Some(Code::BadArgument),
            "{name}"
        );
    }
}

#[test]
fn a_tool_that_needs_approval_is_not_called() {
    let scratch = Scratch::new();
    let mut server = mcp::server(&scratch.path(""));
    server.approve = vec!["refund".into(), "find-order".into()];
    let main = mounted(server.clone());
    fails(
        &main,
        "shop::refund(#{id: 1})",
        Code::EffectDenied,
        "approval",
    );
    fails(
        &main,
        "shop::find_order(#{id: 1})",
        Code::EffectDenied,
        "approval",
    );
    server.approve = vec!["refnud".into()];
    fails(
        &mounted(server),
        "shop::refund(#{id: 1})",
        Code::BadArgument,
        "refnud",
    );
    assert_eq!(noted(&scratch, "refunds"), "");
}

#[test]
fn help_describes_and_finds_tools_and_trusts_no_description() {
    let scratch = Scratch::new();
    let found = shop(&scratch).help(Some("ORDER looks")).unwrap();
    let expected = "shop::find_order(parameters?)\n    Looks an order up. Effects: shop.\n      \
                    id: integer. The order's number\n      lines?: [#{item?: string}]";
    assert_eq!(found, expected);
    let hostile = value(&shop(&scratch), r#"help("shop::refund")"#);
    let hostile = hostile.as_str().unwrap();
    assert!(
        hostile.len() < 2300 && hostile.lines().count() == 4,
        "{hostile}"
    );
    assert!(!hostile.contains(['\u{1b}', '\u{202e}']));
    let broken = mounted(Server::command("exit 3")).help(None).unwrap();
    assert!(
        broken.contains("kb::put") && broken.contains("not available"),
        "{broken}"
    );
}

#[test]
fn a_thousand_tools_add_little_to_the_reference() {
    let scratch = Scratch::new();
    let names = (0..1000).map(|n| format!("tool-{n}")).collect();
    let main = shop_with_tools(&scratch, names);
    let words = |world: &World| world.help(None).unwrap().split_whitespace().count();
    assert!(words(&main) < words(&connected(&Config::default())) + 200);
    assert!(
        main.help(Some("tool-999 says"))
            .unwrap()
            .starts_with("shop::tool_999(")
    );
    assert_eq!(value(&main, "shop::tool_999()"), "tool-999");
}

#[cfg(feature = "mcp")]
#[test]
fn with_a_thousand_tools_describe_stays_under_three_thousand_words() {
    let scratch = Scratch::new();
    let names: Value = (0..1000).map(|n| format!("tool-{n}")).collect();
    let mut host = Server::command(BINARY);
    let shop = format!("shop={}", mcp::command_line());
    host.args = vec!["mcp".into(), "--mcp".into(), shop];
    host.env.insert(mcp::MORE_TOOLS.into(), names.to_string());
    host.env.insert("MANYWORLDS_HOME".into(), String::new());
    host.cwd = Some(scratch.path(""));
    let described = value(&mounted(host), "shop::describe().value");
    let described = described.as_str().unwrap();
    let words = described.split_whitespace().count();
    assert!(described.contains("find_order") && words < 3000, "{words}");
}

#[test]
fn calls_overlap() {
    let scratch = Scratch::new();
    let script = r#"infer::importance_sampling(|| shop::meet(), 4, #{effects: ["shop"]}).values"#;
    assert_eq!(
        value(&shop(&scratch), script),
        json!(["met", "met", "met", "met"])
    );
    assert_eq!(noted(&scratch, "started").lines().count(), 1);
}

#[test]
fn a_server_that_misbehaves_gives_a_clear_error_and_serves_again() {
    let scratch = Scratch::new();
    let main = shop(&scratch);
    let died = fails(&main, "shop::die()", Code::ToolFailed, "out of cheese");
    assert_eq!(died.field("status"), Some(7.into()));
    fails(&main, "shop::flood()", Code::ToolFailed, "flooded");
    fails(&main, "shop::huge()", Code::ToolFailed, "16 MiB");
    fails(
        &main,
        "shop::babble()",
        Code::ToolFailed,
        "<html>oops</html>",
    );
    assert_eq!(
        value(&main, "[shop::chatter(), shop::visits()]"),
        json!(["chatter", "1"])
    );
}

#[test]
fn a_server_that_does_not_start_gives_a_clear_error() {
    for (command, mentions) in [
        ("no-such-command-here", "127"),
        (
            "echo no module named mcp >&2; exit 1",
            "no module named mcp",
        ),
        ("sleep 100 & exit 2", "has ended"),
        ("yes", "flooded"),
        ("cat /dev/zero", "flooded"),
    ] {
        fails(
            &mounted(Server::command(command)),
            "shop::f()",
            Code::ToolFailed,
            mentions,
        );
    }
    let mut silent = Server::command("echo hello; sleep 100");
    silent.timeout = Some(1.0);
    fails(
        &mounted(silent),
        "shop::f()",
        Code::ToolFailed,
        "did not answer within 1 s",
    );
}

#[test]
fn cancelling_reaches_the_server_which_goes_on_serving() {
    let scratch = Scratch::new();
    let main = shop(&scratch);
    let cancel = CancelToken::new();
    std::thread::scope(|scope| {
        let hanging = scope.spawn(|| main.eval(Script::new("shop::hang()").cancelled_by(&cancel)));
        let id = await_note(&scratch, "hanging");
        cancel.cancel();
        assert_eq!(hanging.join().unwrap().unwrap_err().code(), Code::Cancelled);
        assert_eq!(await_note(&scratch, "cancelled"), id);
    });
    let limited = "world::fork(#{limits: #{seconds: 0.1}}).run(|| shop::hang())";
    fails(&main, limited, Code::LimitTime, "shop::hang");
    assert_eq!(value(&main, "shop::visits()"), "1");
}

#[test]
fn no_process_of_a_server_outlives_the_command() {
    for (script, signal) in [
        ("shop::visits()", None),
        ("shop::hang()", Some(Signal::KILL)),
    ] {
        let scratch = Scratch::new();
        let mkfifo = std::process::Command::new("mkfifo")
            .arg(scratch.path("pipe"))
            .status();
        assert!(mkfifo.unwrap().success());
        // The pipe ends only once the background process has died.
        let server = format!(
            "shop=(sleep 100; echo alive) > pipe & {}",
            mcp::command_line()
        );
        let child = scratch
            .command(&["eval", script, "--mcp", &server])
            .spawn()
            .unwrap();
        let mut pipe = std::fs::File::open(scratch.path("pipe")).unwrap();
        if let Some(signal) = signal {
            await_note(&scratch, "hanging");
            kill_process(Pid::from_child(&child), signal).unwrap();
        }
        child.wait_with_output().unwrap();
        let mut heard = String::new();
        pipe.read_to_string(&mut heard).unwrap();
        assert_eq!(heard, "");
    }
}

#[test]
fn a_server_over_http_gets_its_headers_and_no_error_shows_them() {
    let http = http::Server::start(|request, _| match &request.body {
        body if body["params"]["name"] == "die" => {
            Response::new(500, &request.headers["authorization"])
        }
        body if !body["id"].is_null() => Response::new(200, mcp::reply(body)),
        Value::Null => Response::new(405, ""),
        _ => Response::new(202, ""),
    });
    let mut server = Server::url(&http.url);
    server.headers.insert(
        "Authorization".into(),
        "Bearer ${NOT_SET_ANYWHERE:-open-sesame}".into(),
    );
    let main = mounted(server);
    assert_eq!(value(&main, "shop::find_order(#{id: 7}).id"), 7);
    let error = fails(&main, "shop::die()", Code::ToolFailed, "500");
    assert!(!format!("{error:?}").contains("open-sesame"), "{error:?}");
    assert_eq!(value(&main, "shop::find_order(#{id: 8}).id"), 8);
    for request in http.requests() {
        assert_eq!(request.headers["authorization"], "Bearer open-sesame");
    }
}

#[cfg(feature = "mcp")]
#[test]
fn the_usual_json_mounts_a_server_of_the_newest_protocol() {
    let scratch = Scratch::new();
    let servers = json!({ "mcpServers": {
        "other-host": { "type": "stdio", "command": BINARY, "args": ["mcp"], "alwaysAllow": [] },
        "off": { "command": "true", "disabled": true },
    }});
    scratch.write("servers.json", format!("\u{feff}{servers}"));
    let eval = |script| ["eval", script, "--mcp-config", "servers.json"];
    let script = r#"other_host::fork(#{name: "draft"}); other_host::worlds().value.len()"#;
    assert_eq!(scratch.value(&eval(script), ""), 2);
    assert_eq!(scratch.error(&eval("off::f()"), "")["code"], "runtime");
}
