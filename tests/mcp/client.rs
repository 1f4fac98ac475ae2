//! A client that speaks to the real command over its stdio.

use std::collections::HashMap;
use std::io::{BufRead, BufReader, Write};
use std::process::Child;
use std::sync::mpsc::{Receiver, channel};
use std::time::{Duration, Instant};

use serde_json::{Value, json};

use crate::common::cli::Scratch;

const PATIENCE: Duration = Duration::from_secs(120);

pub struct Client {
    pub server: Child,
    lines: Receiver<String>,
    answers: HashMap<u64, Value>,
    pub notifications: Vec<Value>,
    sent: u64,
}

impl Client {
    pub fn start(scratch: &Scratch, options: &[&str]) -> Self {
        let mut server = scratch
            .command(&[&["mcp"], options].concat())
            .spawn()
            .unwrap();
        let stdout = BufReader::new(server.stdout.take().unwrap());
        let (sender, lines) = channel();
        std::thread::spawn(move || {
            stdout
                .lines()
                .try_for_each(|line| sender.send(line.unwrap()))
        });
        let mut client = Self {
            server,
            lines,
            answers: HashMap::new(),
            notifications: Vec::new(),
            sent: 0,
        };
        let hello = json!({ "protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": { "name": "test", "version": "1" } });
        let id = client.request("initialize", hello);
        assert_eq!(
            client.answer(id)["result"]["serverInfo"]["name"],
            "manyworlds"
        );
        client.write(&json!({ "jsonrpc": "2.0", "method": "notifications/initialized" }));
        client
    }

    pub fn write(&mut self, message: &Value) {
        writeln!(self.server.stdin.as_mut().unwrap(), "{message}").unwrap();
    }

    pub fn request(&mut self, method: &str, params: Value) -> u64 {
        self.sent += 1;
        self.write(
            &json!({ "jsonrpc": "2.0", "id": self.sent, "method": method, "params": params }),
        );
        self.sent
    }

    pub fn send(&mut self, tool: &str, arguments: Value) -> u64 {
        self.request(
            "tools/call",
            json!({ "name": tool, "arguments": arguments }),
        )
    }

    /// Every line of stdout must be a message of the protocol.
    pub fn answer(&mut self, id: u64) -> Value {
        while !self.answers.contains_key(&id) {
            let message: Value =
                serde_json::from_str(&self.lines.recv_timeout(PATIENCE).unwrap()).unwrap();
            assert_eq!(message["jsonrpc"], "2.0");
            match message["id"].as_u64() {
                Some(id) => drop(self.answers.insert(id, message)),
                None => self.notifications.push(message),
            }
        }
        self.answers.remove(&id).unwrap()
    }

    /// The text and the structured content of a call.
    pub fn result(&mut self, id: u64) -> (String, Value) {
        let result = self.answer(id)["result"].take();
        assert_eq!(
            result["isError"],
            result["structuredContent"].get("error").is_some(),
            "{result}"
        );
        (
            result["content"][0]["text"].as_str().unwrap().into(),
            result["structuredContent"].clone(),
        )
    }

    pub fn call(&mut self, tool: &str, arguments: Value) -> (String, Value) {
        let id = self.send(tool, arguments);
        self.result(id)
    }

    #[track_caller]
    pub fn value(&mut self, tool: &str, arguments: Value) -> Value {
        let (text, object) = self.call(tool, arguments);
        object
            .get("value")
            .unwrap_or_else(|| panic!("{text}"))
            .clone()
    }

    pub fn code(&mut self, tool: &str, arguments: Value) -> Value {
        self.call(tool, arguments).1["error"]["code"].clone()
    }

    pub fn close(mut self) {
        drop(self.server.stdin.take());
        wait_until(|| self.server.try_wait().unwrap().is_some());
        assert!(self.server.wait().unwrap().success());
    }
}

impl Drop for Client {
    fn drop(&mut self) {
        let _ = self.server.kill().and_then(|()| self.server.wait());
    }
}

pub fn wait_until(mut holds: impl FnMut() -> bool) {
    let start = Instant::now();
    while !holds() {
        assert!(start.elapsed() < PATIENCE);
        std::thread::sleep(Duration::from_millis(10));
    }
}
