//! `scripts/refunds.rhai` is killed at random and resumed until it ends, against a payment server that counts.

use std::collections::{BTreeMap, BTreeSet};
use std::io::{BufRead, BufReader, Write};
use std::net::{TcpListener, TcpStream};
use std::os::unix::process::CommandExt;
use std::process::Command;
use std::sync::mpsc::{Receiver, RecvTimeoutError, channel};
use std::time::Duration;

use rand::{RngExt, SeedableRng};
use rand_xoshiro::Xoshiro256PlusPlus;
use serde_json::{Value, json};

use crate::common::cases;
use crate::common::cli::Scratch;

const SCRIPT: &str = include_str!("../../scripts/refunds.rhai");
const ORDERS: usize = 200;

/// Serves refunds on loopback. Gives the tool that calls it, and the key and the order of each request.
fn payment_server() -> (String, Receiver<(String, usize)>) {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let port = listener.local_addr().unwrap().port();
    let (requests, received) = channel();
    let serve = move |mut stream: TcpStream| -> Option<()> {
        let mut line = String::new();
        BufReader::new(&stream).read_line(&mut line).ok()?;
        let (key, order) = line.strip_suffix("]\n")?.split_once(" [")?;
        requests.send((key.into(), order.parse().ok()?)).ok()?;
        writeln!(stream, "{{\"order\": {order}}}").ok()
    };
    std::thread::spawn(move || {
        for stream in listener.incoming().flatten() {
            serve(stream);
        }
    });
    let client = format!(
        r#"read -r order && exec 3<>/dev/tcp/127.0.0.1/{port} && echo "$MANYWORLDS_CALL $order" >&3 && read -r reply <&3 && echo "$reply""#
    );
    (format!("refund=exec bash -c '{client}'"), received)
}

/// One Run, and what the server has seen of it.
struct Trial {
    scratch: Scratch,
    tool: String,
    requests: Receiver<(String, usize)>,
    /// The key of each request for each order.
    seen: BTreeMap<usize, Vec<String>>,
    /// How often each key was said to be uncertain.
    doubts: BTreeMap<String, usize>,
}

impl Trial {
    /// Starts the command, and kills it some time after the server's `count`th request. Gives its
    /// reply if it ends before that.
    fn perform(&mut self, args: &[&str], count: usize, delay: Duration) -> Option<Value> {
        let common = [
            "--home",
            "h",
            "--json",
            "--timeout",
            "600",
            "--tool",
            &self.tool,
        ];
        let mut command = self.scratch.command(&[args, &common].concat());
        let mut child = command.process_group(0).spawn().unwrap();
        let mut left = count;
        while left > 0 && child.try_wait().unwrap().is_none() {
            match self.requests.recv_timeout(Duration::from_millis(10)) {
                Ok((key, order)) => {
                    self.seen.entry(order).or_default().push(key);
                    left -= 1;
                }
                Err(error) => assert_eq!(error, RecvTimeoutError::Timeout),
            }
        }
        if left == 0 {
            std::thread::sleep(delay);
            let group = format!("kill -9 -{}", child.id());
            Command::new("sh").args(["-c", &group]).output().unwrap();
        }
        let output = child.wait_with_output().unwrap();
        serde_json::from_slice(&output.stdout).ok()
    }

    fn ask(&self, command: &str) -> Value {
        self.scratch.value(&[command, "--home", "h"], "")
    }

    /// Whether the Run is still to be resumed. Notes the calls that it is in doubt about.
    fn is_open(&mut self) -> bool {
        let run = &self.ask("runs")[0];
        for call in run["pending"].as_array().unwrap() {
            assert_eq!(call["reason"], "uncertain");
            *self
                .doubts
                .entry(call["key"].as_str().unwrap().into())
                .or_default() += 1;
        }
        run["status"] != "merged"
    }

    fn check(mut self) {
        for (key, order) in self.requests.try_iter() {
            self.seen.entry(order).or_default().push(key);
        }
        assert_eq!(self.seen.len(), ORDERS);
        for (order, keys) in &self.seen {
            assert!(keys.iter().all(|key| *key == keys[0]), "{order}: {keys:?}");
            let retries = self.doubts.get(&keys[0]).copied().unwrap_or(0);
            assert!(keys.len() <= 1 + retries, "{order} was repeated unasked");
        }
        let keys = BTreeSet::from_iter(self.seen.values().flatten());
        assert_eq!(keys.len(), ORDERS);
        let state = "[log::entries(), budget::balance().usd]";
        let state = self.scratch.value(&["eval", state, "--home", "h"], "");
        assert_eq!(state, json!([Vec::from_iter(0..ORDERS), 1000 - ORDERS]));
        let receipts = self.ask("receipts");
        let costs = receipts
            .as_array()
            .unwrap()
            .iter()
            .map(|it| &it["cost"]["usd"]);
        assert_eq!(costs.filter_map(Value::as_u64).sum::<u64>(), ORDERS as u64);
    }
}

#[test]
fn each_refund_is_made_once_or_retried_under_its_key_and_is_paid_once() {
    let mut random = Xoshiro256PlusPlus::seed_from_u64(20);
    let mut kills = 0;
    while kills < cases(50) {
        let (tool, requests) = payment_server();
        let mut trial = Trial {
            scratch: Scratch::new(),
            tool,
            requests,
            seen: BTreeMap::new(),
            doubts: BTreeMap::new(),
        };
        trial.scratch.write("refunds.rhai", SCRIPT);
        let start = "run refunds.rhai --name job --budget usd=1000 --tool-cost refund=usd:1";
        let mut args = Vec::from_iter(start.split(' '));
        let mut count = 1;
        loop {
            let delay = Duration::from_micros(random.random_range(0..20_000));
            match trial.perform(&args, count, delay) {
                Some(reply) => assert_eq!(reply["value"]["refunded"], ORDERS, "{reply}"),
                None => kills += 1,
            }
            if !trial.is_open() {
                break;
            }
            args = vec!["resume", "job", "--retry"];
            count = random.random_range(0..10);
        }
        trial.check();
    }
}
