//! The real command is killed at random moments, and its home is damaged in random places.
#![cfg(all(feature = "cli", unix))]

mod common;

use std::collections::BTreeMap;
use std::io::{BufRead, BufReader};
use std::os::unix::process::ExitStatusExt;
use std::time::{Duration, Instant};

use common::cli::Scratch;
use manyworlds::{Data, World};
use rand::{RngExt, SeedableRng};
use rand_xoshiro::Xoshiro256PlusPlus;
use serde_json::{Value, json};

const MINTED: i64 = 1_000_000_000;
/// How many times a script that acknowledges its steps goes round.
const ROUNDS: i64 = 12;

/// One step changes all four systems, so that half of one shows. Its padding makes the home
/// rewrite its store every few steps.
const SETUP: &str = r#"
    fn step() {
        let n = counter::get("n") + 1;
        let padding = "";
        padding.pad(n % 5 * 20000, 'x');
        kb::put("n", n); fs::write("n", `${n} ${padding}`); log::append(n); counter::add("n", 1);
    }
    let commits = 0;
"#;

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
        let (random, kills_left) = (
            Xoshiro256PlusPlus::seed_from_u64(seed),
            common::cases(100).div_ceil(5),
        );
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
    let (mut killer, mut before) = (Killer::with_home(1), 0);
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
    let (mut killer, mut batch) = (Killer::with_home(3), 0);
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
        let (kept, merged) = (&main.worlds()[1..], steps(&main) - before);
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
    let (mut killer, mut batch) = (Killer::with_home(4), 0);
    let script = format!(
        "for i in 1..={ROUNDS} {{ budget::spend(#{{tokens: 1}}); step(); savepoint(`${{i}}`, ()); print(i); }}"
    );
    killer.scratch.write("job.rhai", script);
    while killer.kills_left > 0 {
        batch += 1;
        let (name, before) = (format!("job{batch}"), steps(&killer.open()));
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
        let (taken, held) = (steps(&main), tokens(&main.balance().unwrap()));
        assert!(
            matches!((said.lines, taken, held), (0, 0, 0 | 9) | (_, 1, 9)),
            "{taken} steps, {held} tokens"
        );
    }
}

/// A home with variables, money, a named fork and a Run that can be resumed.
fn stored_home() -> Scratch {
    let scratch = Scratch::new();
    scratch.value(&["eval", SETUP, "--home", "h", "--budget", "tokens=50"], "");
    // Enough to move the first records from the journal into a table.
    (0..10).for_each(|_| drop(scratch.value(&["eval", "step(); commits += 1", "--home", "h"], "")));
    scratch.value(
        &[
            "run", "-", "--home", "h", "--settle", "review", "--name", "draft",
        ],
        "kb::put(\"d\", 1)",
    );
    scratch.error(
        &["run", "-", "--home", "h", "--name", "job"],
        "savepoint(\"s\", 1); throw 1",
    );
    scratch.value(
        &[
            "eval",
            "budget::spend(#{tokens: 2}); kb::put(\"last\", true)",
            "--home",
            "h",
        ],
        "",
    );
    scratch
}

const PROBE: &str =
    r#"[kb::scan(""), fs::read("n").len(), log::entries(), commits, budget::balance()]"#;

fn probe(scratch: &Scratch, home: &str) -> Value {
    scratch.json(&["eval", PROBE, "--home", home], "")
}

/// Checks that a home is refused, and that this changes nothing in it.
#[track_caller]
fn refused(scratch: &Scratch, home: &str, code: &str) {
    let before = scratch.snapshot(home);
    let error = &probe(scratch, home)["error"];
    assert!(
        error["code"] == code && error["hint"].is_string(),
        "{error}"
    );
    assert!(
        scratch.snapshot(home) == before,
        "a refused home was changed"
    );
}

fn restore(scratch: &Scratch, home: &str, files: &BTreeMap<String, Option<Vec<u8>>>) {
    let _ = std::fs::remove_dir_all(scratch.path(home));
    for (path, bytes) in files {
        match bytes {
            Some(bytes) => scratch.write(&format!("{home}/{path}"), bytes),
            None => std::fs::create_dir_all(scratch.path(home).join(path)).unwrap(),
        }
    }
}

#[test]
fn a_damaged_home_is_whole_or_refused_untouched() {
    let (scratch, mut random) = (stored_home(), Xoshiro256PlusPlus::seed_from_u64(6));
    let (whole, expected) = (scratch.snapshot("h"), probe(&scratch, "h")["value"].clone());
    assert_eq!(expected[3], 10);
    let files = Vec::from_iter(
        whole
            .iter()
            .filter_map(|(path, bytes)| Some((path, bytes.as_ref()?))),
    );
    for case in 0..common::cases(100).max(5 * files.len() as u64) as usize {
        let (path, original) = files[case % files.len()];
        let (mut damaged, mut bytes) = (whole.clone(), original.clone());
        let at = random.random_range(0..=bytes.len().saturating_sub(1));
        let round = case / files.len();
        match round {
            _ if bytes.is_empty() => bytes.push(1),
            0 | 1 => bytes.clear(),
            _ if round % 6 == 2 => bytes.truncate(at),
            _ if round % 6 == 3 => drop(bytes.remove(at)),
            _ => bytes[at] ^= 1 << random.random_range(0..8),
        }
        damaged.insert(path.clone(), Some(bytes));
        damaged.retain(|other, _| round > 0 || other != path);
        restore(&scratch, "h", &damaged);
        let place = format!("round {round}, byte {at} of {path}");
        let output = scratch.run(&["eval", PROBE, "--home", "h", "--json"], "");
        assert!(
            output.stderr.is_empty(),
            "{place}: {}",
            String::from_utf8_lossy(&output.stderr)
        );
        let reply: Value = serde_json::from_slice(&output.stdout).expect(&place);
        if let Some(code) = reply["error"]["code"].as_str() {
            assert!(
                code == "home_corrupt" || (code == "home_too_new" && path == "home.json"),
                "{place}: {reply}"
            );
            assert!(
                scratch.snapshot("h") == damaged,
                "{place}: a refused home was changed"
            );
        } else {
            assert_eq!(reply["value"], expected, "{place}");
            assert_eq!(
                scratch.value(&["diff", "draft", "--home", "h"], "")[0]["after"],
                1,
                "{place}"
            );
        }
    }
}

#[test]
fn a_store_from_an_earlier_day_is_refused() {
    let scratch = stored_home();
    let mut earlier = scratch.snapshot("h");
    scratch.value(&["eval", "kb::put(\"later\", 1)", "--home", "h"], "");
    earlier.insert("mark".into(), scratch.snapshot("h")["mark"].clone());
    restore(&scratch, "h", &earlier);
    refused(&scratch, "h", "home_corrupt");
}

#[test]
fn a_moved_home_is_adopted_and_a_copy_or_a_newer_one_refused() {
    let scratch = stored_home();
    let expected = probe(&scratch, "h")["value"].clone();
    restore(&scratch, "copy", &scratch.snapshot("h"));
    refused(&scratch, "copy", "home_copied");
    std::os::unix::fs::symlink("h", scratch.path("link")).unwrap();
    assert_eq!(probe(&scratch, "link")["value"], expected);
    std::fs::rename(scratch.path("h"), scratch.path("moved")).unwrap();
    assert_eq!(probe(&scratch, "moved")["value"], expected);
    restore(&scratch, "h", &scratch.snapshot("moved"));
    refused(&scratch, "h", "home_copied");

    scratch.write(
        "moved/home.json",
        json!({"format": 2, "layout": "unknown"}).to_string(),
    );
    refused(&scratch, "moved", "home_too_new");
}

#[test]
fn a_folder_that_holds_other_things_is_never_taken_over() {
    let scratch = Scratch::new();
    for (folder, file) in [
        ("a", "notes.txt"),
        ("b", "mark"),
        ("c", "home.json"),
        ("d", "store-0/mine"),
    ] {
        scratch.write(&format!("{folder}/{file}"), "mine");
        refused(&scratch, folder, "home_corrupt");
    }
    assert_eq!(probe(&scratch, "a/notes.txt")["error"]["code"], "io");
}

#[test]
fn a_home_is_locked_for_as_long_as_its_process_lives() {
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
    assert_eq!(probe(&scratch, "h")["error"]["code"], "home_locked");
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
    let (scratch, tool) = (
        Scratch::new(),
        [&["--tool", "pay=touch called; sleep 20"], price].concat(),
    );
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
