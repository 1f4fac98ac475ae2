//! The real command is killed at random moments.

use std::io::{BufRead, BufReader};
use std::os::unix::process::ExitStatusExt;
use std::time::{Duration, Instant};

use manyworlds::{Data, World};
use rand::{RngExt, SeedableRng};
use rand_xoshiro::Xoshiro256PlusPlus;
use serde_json::{Value, json};

use crate::common::{self, cli::Scratch};
use crate::crashes::SETUP;
use crate::crashes::damage::{probe, stored_home};

const MINTED: i64 = 1_000_000_000;
/// How many times a script that acknowledges its steps goes round.
const ROUNDS: i64 = 12;

const COUNTS: &str = r#"
    let file = if fs::exists("n") { parse_int(fs::read("n").split(" ")[0]) } else { 0 };
    [kb::get("n") ?? 0, file, log::len(), counter::get("n")]
"#;

/// How many steps a world has taken. It fails unless each was whole.
#[track_caller]
fn steps(world: &World) -> i64 {
    let counts: [i64; 4] = world.fork().unwrap().eval(COUNTS).unwrap().to().unwrap();
    assert_eq!(counts, [counts[0]; 4], "a step is half done");
    counts[0]
}

fn tokens(amounts: &manyworlds::Amounts) -> i64 {
    amounts.get("tokens").copied().unwrap_or(0)
}

/// What a command had said by the time that it ended or was killed.
struct Said {
    lines: i64,
    /// The last number that it printed.
    last: Option<i64>,
    has_finished: bool,
}

struct Killer {
    scratch: Scratch,
    random: Xoshiro256PlusPlus,
    /// About how long the command takes. Kills are spread over this.
    span: Duration,
    kills_left: u64,
}

impl Killer {
    /// Each of the five kinds of work gets its share of the kills.
    fn new(seed: u64) -> Self {
        let random = Xoshiro256PlusPlus::seed_from_u64(seed);
        let kills_left = common::cases(100).div_ceil(5);
        Self {
            scratch: Scratch::new(),
            random,
            span: Duration::from_secs(1),
            kills_left,
        }
    }

    fn with_home(seed: u64) -> Self {
        let killer = Self::new(seed);
        killer.scratch.value(
            &[
                "eval",
                SETUP,
                "--home",
                "h",
                "--budget",
                &format!("tokens={MINTED}"),
            ],
            "",
        );
        killer
    }

    fn interrupt(&mut self, args: &[&str]) -> Said {
        let delay = self.span.mul_f64(self.random.random());
        let mut child = self
            .scratch
            .command(&[args, &["--home", "h"]].concat())
            .spawn()
            .unwrap();
        let began = Instant::now();
        while began.elapsed() < delay && child.try_wait().unwrap().is_none() {
            std::thread::sleep(Duration::from_micros(200));
        }
        child.kill().unwrap();
        let output = child.wait_with_output().unwrap();
        let has_finished = output.status.signal() != Some(9);
        assert!(output.status.success() || !has_finished, "{output:?}");
        self.span = if has_finished {
            began.elapsed()
        } else {
            self.span.mul_f64(1.1)
        };
        self.kills_left -= u64::from(!has_finished);
        let text = String::from_utf8(output.stdout).unwrap();
        let last = text.lines().rev().find_map(|line| line.parse().ok());
        Said {
            lines: text.matches('\n').count() as i64,
            last,
            has_finished,
        }
    }

    fn open(&self) -> World {
        common::builder()
            .home(self.scratch.path("h"))
            .build()
            .unwrap()
            .main()
            .unwrap()
    }

    /// Opens the home, and checks that each token is spent or in the wallet of a named world.
    #[track_caller]
    fn audit(&self) -> World {
        let main = self.open();
        let held: i64 = main
            .worlds()
            .iter()
            .map(|world| tokens(&world.balance().unwrap()))
            .sum();
        let totals = main.totals();
        assert_eq!(
            [tokens(&totals.minted), tokens(&totals.spent) + held],
            [MINTED; 2],
            "{totals:?}"
        );
        main
    }
}

#[test]
fn a_killed_commit_is_whole_or_absent() {
    let mut killer = Killer::with_home(1);
    let mut before = 0;
    while killer.kills_left > 0 {
        let said = killer.interrupt(&[
            "eval",
            "budget::spend(#{tokens: 1}); step(); commits += 1; commits",
        ]);
        let main = killer.audit();
        let after = steps(&main);
        assert!(
            (before + said.lines..=before + 1).contains(&after),
            "{before} became {after}"
        );
        assert_eq!(main.eval("commits").unwrap(), Data::from(after));
        assert!(tokens(&main.totals().spent) >= after);
        before = after;
    }
}

#[test]
fn a_killed_merge_leaves_the_fork_open_or_merged() {
    let mut killer = Killer::with_home(2);
    for before in 0.. {
        let name = format!("fork{before}");
        let prepare = format!(
            "let w = world::fork(#{{grant: #{{tokens: 5}}}}); w.run(|| step()); w.transfer({name:?});"
        );
        killer.open().eval(prepare).unwrap();
        let said = killer.interrupt(&["merge", &name]);
        let main = killer.audit();
        let fork = main.named(&name).unwrap();
        if fork.is_open() {
            assert_eq!(
                [said.lines, steps(&main), steps(&fork)],
                [0, before, before + 1]
            );
            assert_eq!(tokens(&fork.balance().unwrap()), 5);
        }
        // Repeating a merge that was stored changes nothing.
        fork.merge().unwrap();
        assert_eq!(
            [steps(&main), tokens(&main.balance().unwrap())],
            [before + 1, MINTED]
        );
        if killer.kills_left == 0 {
            break;
        }
    }
}

#[test]
fn a_transfer_that_returned_survives_a_kill() {
    let mut killer = Killer::with_home(3);
    let mut batch = 0;
    while killer.kills_left > 0 {
        batch += 1;
        let before = steps(&killer.open());
        let script = format!(
            "let abandoned = world::fork(#{{grant: #{{tokens: 7}}}});
             for i in 0..{ROUNDS} {{
                 let merged = world::fork(); merged.run(|| step()); merged.merge();
                 let kept = world::fork(#{{grant: #{{tokens: 3}}}}); kept.run(|| step());
                 kept.transfer(`w{batch}-${{i + 100}}`);
                 print(i);
             }}"
        );
        let said = killer.interrupt(&["eval", &script]);
        let main = killer.audit();
        let kept = &main.worlds()[1..];
        let merged = steps(&main) - before;
        assert!(
            (said.lines..=said.lines + 1).contains(&(kept.len() as i64)),
            "{kept:?} after {}",
            said.lines
        );
        assert!(
            (kept.len() as i64..=said.lines + 1).contains(&merged),
            "{merged} after {}",
            said.lines
        );
        for (world, i) in kept.iter().zip(0..) {
            assert_eq!(
                [steps(world), tokens(&world.balance().unwrap())],
                [before + i + 2, 3]
            );
            world.discard().unwrap();
        }
    }
}

#[test]
fn a_killed_run_resumes_from_its_last_savepoint_and_merges_once() {
    let mut killer = Killer::with_home(4);
    let mut batch = 0;
    let script = format!(
        "for i in 1..={ROUNDS} {{ budget::spend(#{{tokens: 1}}); step(); savepoint(`${{i}}`, ()); print(i); }}"
    );
    killer.scratch.write("job.rhai", script);
    while killer.kills_left > 0 {
        batch += 1;
        let name = format!("job{batch}");
        let before = steps(&killer.open());
        let mut said = killer.interrupt(&["run", "job.rhai", "--name", &name]);
        let mut acknowledged = 0;
        loop {
            acknowledged = said.last.unwrap_or(acknowledged);
            let main = killer.audit();
            let run = main
                .runs()
                .into_iter()
                .map(|run| run.to::<Value>().unwrap())
                .find(|run| run["name"] == *name);
            let run = run.unwrap_or_default();
            if run["status"] == "merged" {
                assert_eq!(steps(&main), before + ROUNDS);
                assert!(tokens(&main.totals().spent) >= before + ROUNDS);
                break;
            }
            assert!(!said.has_finished && steps(&main) == before, "{run}");
            let Some(site) = run["savepoint"].as_str() else {
                break assert_eq!(acknowledged, 0, "{run}");
            };
            assert!(
                run["resumable"] == true && run["status"] == "killed",
                "{run}"
            );
            assert!(
                site.parse::<i64>().unwrap() >= acknowledged,
                "{run} after {acknowledged}"
            );
            if killer.kills_left == 0 {
                main.resume(&name).result.unwrap();
                break assert_eq!(steps(&main), before + ROUNDS);
            }
            drop(main);
            said = killer.interrupt(&["resume", &name]);
        }
    }
}

#[test]
fn a_home_whose_making_was_killed_opens_as_a_new_one() {
    let mut killer = Killer::new(5);
    while killer.kills_left > 0 {
        killer.scratch = Scratch::new();
        let said = killer.interrupt(&[
            "eval",
            &format!("{SETUP} step(); 1"),
            "--budget",
            "tokens=9",
        ]);
        let main = killer.open();
        let taken = steps(&main);
        let held = tokens(&main.balance().unwrap());
        assert!(
            matches!((said.lines, taken, held), (0, 0, 0 | 9) | (_, 1, 9)),
            "{taken} steps, {held} tokens"
        );
    }
}

#[test]
fn a_home_is_served_while_its_process_lives_and_opened_after_a_kill() {
    let scratch = stored_home();
    let args = [
        "eval",
        "print(1); tool::wait()",
        "--home",
        "h",
        "--tool",
        "wait=sleep 60",
    ];
    let mut holder = scratch.command(&args).spawn().unwrap();
    BufReader::new(holder.stdout.as_mut().unwrap())
        .read_line(&mut String::new())
        .unwrap();
    assert!(scratch.value(&["worlds", "--home", "h"], "").is_array());
    holder.kill().and_then(|()| holder.wait()).unwrap();
    assert_eq!(probe(&scratch, "h")["value"][3], 10);
}

#[test]
fn a_kill_during_a_paid_or_a_free_call_leaves_its_receipt() {
    killed_in_a_tool(
        &["--tool-cost", "pay=tokens:4", "--budget", "tokens=10"],
        &json!({"tokens": 4}),
    );
    killed_in_a_tool(&[], &json!({}));
}

fn killed_in_a_tool(price: &[&str], cost: &serde_json::Value) {
    let scratch = Scratch::new();
    let tool = [&["--tool", "pay=touch called; sleep 20"], price].concat();
    let mut child = scratch
        .command(&[&["eval", "tool::pay()", "--home", "h"], &tool[..]].concat())
        .spawn()
        .unwrap();
    while !scratch.path("called").exists() {
        assert!(child.try_wait().unwrap().is_none());
        std::thread::sleep(Duration::from_millis(5));
    }
    child.kill().and_then(|()| child.wait()).unwrap();
    scratch.value(&["eval", "clock::now()", "--home", "h"], "");
    let receipts = scratch.value(&["receipts", "--home", "h"], "");
    assert_eq!(
        json!([
            receipts[0]["outcome"],
            receipts[0]["cost"],
            receipts[1]["outcome"]
        ]),
        json!(["unfinished", cost, "done"])
    );
}

#[test]
fn a_home_whose_migration_was_killed_opens_whole() {
    let mut killer = Killer::new(7);
    while killer.kills_left > 0 {
        killer.scratch = Scratch::new();
        let home = killer.scratch.path("h");
        dircpy::copy_dir("tests/fixtures/home-1-large", &home).unwrap();
        let said = killer.interrupt(&["eval", r#"counter::add("kills", 1); 1"#]);
        let main = common::sample::open(&home);
        let count = main.eval(r#"counter::get("kills")"#).unwrap().as_int();
        assert!((said.lines..=1).contains(&count.unwrap()), "{count:?}");
        common::sample::check(&main);
    }
}
