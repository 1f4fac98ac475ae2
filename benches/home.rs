//! What a home costs as it grows and ages, through the real command. The two sides of each row take
//! turns, so that the disk's moods meet both alike. Arguments choose groups of rows by name.

mod common;

use std::io::{BufRead, BufReader, Read, Write};
use std::process::{Child, ChildStdout, Command, Stdio};
use std::time::Instant;

use common::output_of;
use serde_json::{Value, json};
use tempfile::TempDir;

const OURS: &str = env!("CARGO_BIN_EXE_manyworlds");
/// The variable that names another build of the command, to compare opening with.
const OTHER_BUILD: &str = "OTHER_BUILD";

const MILLION_KEYS: &str = "for i in 0..1000000 { kb::put(`k${i}`, i); }";
/// How many requests an old home has served.
const AGE: usize = 20_000;
/// Enough requests to include their share of the store's rewrites.
const REQUESTS: usize = 4000;

/// A new home, and the build that works on it.
struct Home {
    program: String,
    folder: TempDir,
}

impl Home {
    fn new(program: &str) -> Self {
        Self {
            program: program.into(),
            folder: tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR")).unwrap(),
        }
    }

    fn after(program: &str, script: &str) -> Self {
        let home = Self::new(program);
        home.eval(script);
        home
    }

    fn command(&self, args: &[&str]) -> Command {
        let mut command = Command::new(&self.program);
        command.args(args).current_dir(self.folder.path());
        command.args(["--home", "home", "--seed", "1"]);
        command
    }

    fn eval(&self, script: &str) -> String {
        output_of(&mut self.command(&["eval", script]))
    }

    fn read_a_key(&self) {
        assert_eq!(self.eval(r#"kb::get("k7")"#), "7");
    }
}

/// `serve` or `mcp`, on a home.
struct Server {
    process: Child,
    stdout: BufReader<ChildStdout>,
}

impl Server {
    fn start(home: &Home, subcommand: &str) -> Self {
        let mut command = home.command(&[subcommand]);
        command.stdin(Stdio::piped()).stdout(Stdio::piped());
        let mut process = command.stderr(Stdio::null()).spawn().unwrap();
        let stdout = BufReader::new(process.stdout.take().unwrap());
        Self { process, stdout }
    }

    fn mcp(home: &Home) -> Self {
        let mut server = Self::start(home, "mcp");
        let about = json!({
            "protocolVersion": "2025-06-18",
            "capabilities": {},
            "clientInfo": { "name": "bench", "version": "1" },
        });
        server.request("initialize", about);
        server.send(json!({ "jsonrpc": "2.0", "method": "notifications/initialized" }));
        server
    }

    fn read_line(&mut self) -> String {
        self.stdout.by_ref().lines().next().unwrap().unwrap()
    }

    fn send(&mut self, message: Value) {
        let stdin = self.process.stdin.as_mut().unwrap();
        stdin.write_all(format!("{message}\n").as_bytes()).unwrap();
    }

    fn request(&mut self, method: &str, params: Value) -> Value {
        self.send(json!({ "jsonrpc": "2.0", "id": 1, "method": method, "params": params }));
        serde_json::from_str(&self.read_line()).unwrap()
    }

    fn call(&mut self, tool: &str, arguments: Value) {
        let params = json!({ "name": tool, "arguments": arguments });
        let reply = self.request("tools/call", params);
        assert_eq!(reply["result"]["isError"], false, "{reply}");
    }

    fn put(&mut self, number: usize) {
        self.call("eval", json!({ "code": format!("kb::put(`k`, {number})") }));
    }

    fn fork_and_discard(&mut self, number: usize) {
        let name = format!("draft-{number}");
        self.call("fork", json!({ "name": name }));
        self.call("discard", json!({ "world": name }));
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        let _ = self.process.kill().and_then(|()| self.process.wait());
    }
}

fn milliseconds(work: impl FnOnce()) -> f64 {
    let began = Instant::now();
    work();
    began.elapsed().as_secs_f64() * 1e3
}

/// Prints the mean times of `work` and of `baseline`, which get the number of their turn.
fn compare(row: &str, turns: usize, mut work: impl FnMut(usize), mut baseline: impl FnMut(usize)) {
    let mut ours = 0.0;
    let mut theirs = 0.0;
    for turn in 0..turns {
        ours += milliseconds(|| work(turn)) / turns as f64;
        theirs += milliseconds(|| baseline(turn)) / turns as f64;
    }
    let ratio = ours / theirs;
    println!("{row:<62} {ours:8.2} ms {theirs:8.2} ms {ratio:6.2}x");
}

fn opening() {
    let large = Home::after(OURS, MILLION_KEYS);
    if let Ok(program) = std::env::var(OTHER_BUILD) {
        let other = Home::after(&program, MILLION_KEYS);
        let row = "opening a million keys, against the other build";
        compare(row, 5, |_| large.read_a_key(), |_| other.read_a_key());
    }
    let small = Home::after(OURS, r#"kb::put("k7", 7)"#);
    let row = "opening a million keys, against one";
    compare(row, 5, |_| large.read_a_key(), |_| small.read_a_key());

    let mut servers = [&large, &small].map(|home| Server::start(home, "serve"));
    for server in &mut servers {
        server.read_line();
    }
    let row = "a command beside `serve` with a million keys, against one";
    compare(row, 100, |_| large.read_a_key(), |_| small.read_a_key());
}

/// Compares `request` on the home `used`, from its request `first` on, with the same on a new home.
fn compare_with_new(row: &str, used: &mut Server, first: usize, request: fn(&mut Server, usize)) {
    let home = Home::new(OURS);
    let mut new = Server::mcp(&home);
    let on_used = |turn| request(used, first + turn);
    compare(row, REQUESTS, on_used, |turn| request(&mut new, turn));
}

fn aged(what: &str, request: fn(&mut Server, usize)) {
    let home = Home::new(OURS);
    let mut old = Server::mcp(&home);
    for number in 0..AGE {
        request(&mut old, number);
    }
    let row = format!("{what} after {AGE}, against the first");
    compare_with_new(&row, &mut old, AGE, request);
}

fn idle_forks() {
    let forks = "for i in 0..1000 { world::fork().transfer(`idle-${i}`); }";
    let home = Home::after(OURS, forks);
    let row = "an MCP evaluation beside 1000 idle forks, against none";
    compare_with_new(row, &mut Server::mcp(&home), 0, Server::put);
}

/// Each job is done in a new home, which is then opened again.
fn growth() {
    let jobs = [
        (
            "1000 named forks",
            "eval",
            "for i in 0..100 * scale { world::fork().transfer(`fork-${i}`); }",
        ),
        (
            "20000 keys beside 100 forks",
            "eval",
            "for i in 0..10 * scale { world::fork().transfer(`fork-${i}`); }
             for i in 0..2000 * scale { kb::put(`key-${i}`, i); }",
        ),
        (
            "1000 savepoints of a growing array",
            "run",
            r#"let pages = [];
               for i in 0..100 * scale {
                   let page = `page ${i}`;
                   page.pad(2000, ".");
                   pages.push(page);
                   savepoint("page", i);
               }"#,
        ),
    ];
    for (name, subcommand, script) in jobs {
        let job = |scale: usize| {
            let home = Home::new(OURS);
            let script = format!("let scale = {scale}; {script}");
            std::fs::write(home.folder.path().join("job.rhai"), &script).unwrap();
            let source = match subcommand {
                "run" => "job.rhai",
                _ => &script,
            };
            output_of(&mut home.command(&[subcommand, source]));
            home.eval("1");
        };
        let row = format!("{name}, against a tenth");
        compare(&row, 3, |_| job(10), |_| job(1));
    }
}

fn main() {
    let groups: [(&str, fn()); 5] = [
        ("opening", opening),
        ("growth", growth),
        ("idle", idle_forks),
        ("evaluations", || aged("an MCP evaluation", Server::put)),
        ("names", || {
            aged("an MCP fork and discard", Server::fork_and_discard);
        }),
    ];
    let mut chosen = Vec::from_iter(std::env::args().skip(1));
    chosen.retain(|word| !word.starts_with('-'));
    for (name, group) in groups {
        if chosen.is_empty() || chosen.iter().any(|word| word == name) {
            group();
        }
    }
}
