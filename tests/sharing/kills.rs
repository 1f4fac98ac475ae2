//! Eight processes work on one home while they are killed at random, the owner among them.

use std::collections::BTreeSet;
use std::io::{BufRead, BufReader, Write};
use std::os::unix::fs::MetadataExt;
use std::process::Child;
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::SeqCst};
use std::time::Duration;

use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};
use rustix::process::{Pid, Signal, kill_process};
use serde_json::{Value, json};

use crate::common::cli::Scratch;
use crate::sharing::{at_home, wait_until};

const PROCESSES: usize = 8;
const MINTED: i64 = 1_000_000_000;

#[derive(Default)]
struct Trial {
    processes: [Mutex<Option<Child>>; PROCESSES],
    attempts: AtomicU64,
    acknowledged: Mutex<BTreeSet<u64>>,
    cut_short: AtomicU64,
    /// Failures that no kill explains.
    faults: Mutex<Vec<Value>>,
    is_over: AtomicBool,
}

impl Trial {
    /// A script that pays one coin to leave its number in three systems.
    fn next_script(&self) -> (u64, String) {
        let id = self.attempts.fetch_add(1, SeqCst);
        let writes = format!("log::append({id}); counter::add(`n`, 1); kb::put(`{id}`, 1);");
        (id, format!("budget::spend(#{{coins: 1}}); {writes}"))
    }

    fn note(&self, id: u64, reply: &Value) {
        match reply["error"]["message"].as_str() {
            None if reply.get("value").is_some() => {
                self.acknowledged.lock().unwrap().insert(id);
            }
            Some(message) if message.contains("cut short") => {
                self.cut_short.fetch_add(1, SeqCst);
            }
            _ => self.faults.lock().unwrap().push(reply.clone()),
        }
    }

    /// One process, until it ends or is killed: a Run, or an agent's server.
    fn live(&self, scratch: &Scratch, slot: usize) {
        let is_agent = slot.is_multiple_of(2);
        let args: &[&str] = if is_agent {
            &["mcp"]
        } else {
            &["run", "-", "--json"]
        };
        let mut child = scratch.command(&at_home(args)).spawn().unwrap();
        let mut stdin = child.stdin.take().unwrap();
        let lines = BufReader::new(child.stdout.take().unwrap()).lines();
        let mut replies = lines.map_while(|line| serde_json::from_str::<Value>(&line.ok()?).ok());
        *self.processes[slot].lock().unwrap() = Some(child);

        if is_agent {
            let mut ask = |method: &str, params: Value| {
                let message =
                    json!({ "jsonrpc": "2.0", "id": 1, "method": method, "params": params });
                writeln!(stdin, "{message}").ok()?;
                replies.next()
            };
            let client = json!({ "name": "agent", "version": "1" });
            let hello = json!({ "protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": client });
            ask("initialize", hello);
            for _ in 0..20 {
                let (id, code) = self.next_script();
                let call = json!({ "name": "eval", "arguments": { "code": code } });
                let Some(answer) = ask("tools/call", call) else {
                    break;
                };
                self.note(id, &answer["result"]["structuredContent"]);
            }
            drop(stdin);
        } else {
            let (id, script) = self.next_script();
            let _ = stdin.write_all(script.as_bytes());
            drop(stdin);
            if let Some(reply) = replies.next() {
                self.note(id, &reply);
            }
        }
        let child = self.processes[slot].lock().unwrap().take();
        let output = child.unwrap().wait_with_output().unwrap();
        let complaint = String::from_utf8_lossy(&output.stderr);
        if !complaint.is_empty() && !complaint.contains("cut short") {
            self.faults.lock().unwrap().push(complaint.into());
        }
    }

    /// Tells whether there was a process to kill.
    fn kill(&self, slot: usize) -> bool {
        let mut process = self.processes[slot].lock().unwrap();
        let Some(child) = process.as_mut() else {
            return false;
        };
        child.try_wait().unwrap().is_none() && child.kill().is_ok()
    }
}

/// Ends the trial even if the killer panics.
struct Finish<'a>(&'a AtomicBool);

impl Drop for Finish<'_> {
    fn drop(&mut self) {
        self.0.store(true, SeqCst);
    }
}

#[test]
fn kills_lose_no_acknowledged_commit_and_double_none() {
    let scratch = Scratch::new();
    let budget = format!("coins={MINTED}");
    scratch.value(&at_home(&["eval", "1", "--budget", &budget]), "");
    let trial = Trial::default();
    let kills = crate::common::cases(100);
    std::thread::scope(|scope| {
        let _finish = Finish(&trial.is_over);
        for slot in 0..PROCESSES {
            let trial = &trial;
            let scratch = &scratch;
            scope.spawn(move || {
                while !trial.is_over.load(SeqCst) {
                    trial.live(scratch, slot);
                }
            });
        }
        let mut rng = StdRng::seed_from_u64(1);
        let acknowledged = || trial.acknowledged.lock().unwrap().len();
        for kill in 0..kills {
            // However slow the machine is, work gets done between the kills.
            if kill % 4 == 0 {
                let before = acknowledged();
                wait_until(|| acknowledged() > before);
            }
            std::thread::sleep(Duration::from_millis(rng.random_range(0..20)));
            while !trial.kill(rng.random_range(0..PROCESSES)) {}
            // An owner that has ended its own work is in no slot.
            if kill % 4 == 3 {
                kill_owner(&scratch);
            }
        }
    });
    assert_eq!(*trial.faults.lock().unwrap(), Vec::<Value>::new());

    let open = || manyworlds::Host::builder().home(scratch.path("h")).build();
    wait_until(|| open().is_ok());
    let main = open().unwrap().main().unwrap();
    let log: Vec<u64> = main.eval("log::entries()").unwrap().to().unwrap();
    let applied = BTreeSet::from_iter(log.iter().copied());
    assert_eq!(applied.len(), log.len(), "a commit was applied twice");
    let acknowledged = trial.acknowledged.lock().unwrap();
    assert!(acknowledged.is_subset(&applied), "a commit was lost");
    let counts = main
        .eval("[counter::get(`n`), kb::scan(``).len()]")
        .unwrap();
    assert_eq!(counts.to::<[usize; 2]>().unwrap(), [log.len(); 2]);

    let totals = main.totals();
    assert_eq!(totals.minted["coins"], MINTED);
    assert_eq!(totals.spent["coins"] + totals.held["coins"], MINTED);
    let attempts = trial.attempts.load(SeqCst);
    let spent = totals.spent["coins"].cast_unsigned();
    assert!((log.len() as u64..=attempts).contains(&spent));
    println!(
        "{kills} kills: {attempts} attempts, {} acknowledged, {} applied, {} cut short",
        acknowledged.len(),
        applied.len(),
        trial.cut_short.load(SeqCst),
    );
}

/// Kills the process that has locked the scratch home, and so is one that this test has started.
fn kill_owner(scratch: &Scratch) {
    let home = scratch.path("h").canonicalize().unwrap();
    let inode = format!(":{}", home.metadata().unwrap().ino());
    // Each line is like `1: FLOCK ADVISORY WRITE PID MAJOR:MINOR:INODE 0 EOF`.
    for lock in std::fs::read_to_string("/proc/locks").unwrap().lines() {
        if let [_, _, _, _, pid, file, ..] = Vec::from_iter(lock.split_whitespace())[..]
            && file.ends_with(&inode)
            && std::fs::read_link(format!("/proc/{pid}/cwd"))
                .ok()
                .as_deref()
                == home.parent()
            && let Some(owner) = Pid::from_raw(pid.parse().unwrap())
        {
            let _ = kill_process(owner, Signal::KILL);
        }
    }
}
