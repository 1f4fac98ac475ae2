//! Random work that reads and writes, compared with a serial model: a clean merge must give what
//! running the fork after its parent gives.

use std::collections::{BTreeMap, BTreeSet};

use manyworlds::{Code, MergeOptions, RootOptions, World};
use rand::{RngExt, SeedableRng};
use rand_xoshiro::Xoshiro256PlusPlus as Rng;
use serde_json::json;

use crate::common::expect::value;
use crate::common::{builder, cases};

const NUMBERS: [&str; 4] = ["a/1", "a/2", "b/1", "b/2"];
const RECORDS: [&str; 2] = ["r/1", "r/2"];
const MODULUS: i64 = 1_000_003;

/// A step of a program. What a program reads goes into `seen`, and all that it writes comes from that.
#[derive(Clone, Debug)]
enum Step {
    Get(&'static str),
    Scan(&'static str),
    GetRecord(&'static str),
    GetCounter,
    LogLength,
    Put(&'static str),
    DeleteIfThere(&'static str),
    PutRecord(&'static str),
    Patch(&'static str, &'static str),
    Add,
    Append,
    /// Steps in a fork, which is merged.
    Merged(Vec<Step>),
    /// Steps in a fork that is discarded, of which only `seen` comes back.
    Discarded(Vec<Step>),
    /// Like `Discarded`, in a fork that fails.
    Failed(Vec<Step>),
    /// Like `Discarded`, in particles.
    Simulated(Vec<Step>),
}

fn any_steps(rng: &mut Rng, depth: usize) -> Vec<Step> {
    let count = rng.random_range(1..4);
    (0..count).map(|_| any_step(rng, depth)).collect()
}

fn any_step(rng: &mut Rng, depth: usize) -> Step {
    let number = NUMBERS[rng.random_range(0..NUMBERS.len())];
    let record = RECORDS[rng.random_range(0..RECORDS.len())];
    match rng.random_range(0..if depth == 0 { 14 } else { 19 }) {
        0 | 1 => Step::Get(number),
        2 => Step::Scan(&number[..2]),
        3 | 4 => Step::GetRecord(record),
        5 => Step::GetCounter,
        6 => Step::LogLength,
        7 | 8 => Step::Put(number),
        9 => Step::DeleteIfThere(number),
        10 => Step::PutRecord(record),
        11 => Step::Patch(record, if rng.random() { "x" } else { "y" }),
        12 => Step::Add,
        13 => Step::Append,
        14 | 15 => Step::Merged(any_steps(rng, depth - 1)),
        16 => Step::Discarded(any_steps(rng, depth - 1)),
        17 => Step::Failed(any_steps(rng, depth - 1)),
        _ => Step::Simulated(any_steps(rng, depth - 1)),
    }
}

fn source(steps: &[Step]) -> String {
    let see = |read: &str| format!("seen = (seen * 31 + ({read})) % {MODULUS};");
    let line = |step: &Step| match step {
        Step::Get(key) => see(&format!("kb::get({key:?}) ?? 0")),
        Step::Scan(prefix) => format!("for n in kb::scan({prefix:?}).values() {{ {} }}", see("n")),
        Step::GetRecord(key) => see(&format!("kb::get({key:?}).x + 7 * kb::get({key:?}).y")),
        Step::GetCounter => see(r#"counter::get("n")"#),
        Step::LogLength => see("log::len()"),
        Step::Put(key) => see("1") + format!("kb::put({key:?}, seen);").as_str(),
        Step::DeleteIfThere(key) => format!("if kb::has({key:?}) {{ kb::delete({key:?}); }}"),
        Step::PutRecord(key) => {
            see("1") + format!("kb::put({key:?}, #{{x: seen, y: seen}});").as_str()
        }
        Step::Patch(key, field) => {
            see("1") + format!("kb::patch({key:?}, #{{{field}: seen}});").as_str()
        }
        Step::Add => r#"counter::add("n", seen + 1);"#.into(),
        Step::Append => "log::append(seen);".into(),
        Step::Merged(steps) | Step::Discarded(steps) => {
            let settle = match step {
                Step::Merged(_) => "merge",
                _ => "discard",
            };
            let body = source(steps);
            format!(
                "{{ let w = world::fork(); seen = w.run(|| {{ {body} seen }}); w.{settle}(); }}"
            )
        }
        Step::Failed(steps) => format!(
            "{{ let w = world::fork();
                try {{ w.run(|| {{ {} throw seen; }}); }} catch (e) {{ seen = e.value; }}
                w.discard(); }}",
            source(steps)
        ),
        Step::Simulated(steps) => format!(
            r#"seen = infer::smc_infer(|| {{ {} seen }}, 2, #{{world_policy: "fork"}}).values[0];"#,
            source(steps)
        ),
    };
    Vec::from_iter(steps.iter().map(line)).join("\n") + "\n"
}

/// The systems, with nothing forked and nothing merged.
#[derive(Clone, Default)]
struct Store {
    numbers: BTreeMap<&'static str, i64>,
    records: BTreeMap<&'static str, BTreeMap<&'static str, i64>>,
    counter: i64,
    log: Vec<i64>,
}

impl Store {
    fn run(&mut self, steps: &[Step], mut seen: i64) -> i64 {
        let see = |seen: i64, read: i64| (seen * 31 + read) % MODULUS;
        for step in steps {
            if matches!(step, Step::Put(_) | Step::PutRecord(_) | Step::Patch(..)) {
                seen = see(seen, 1);
            }
            match step {
                Step::Get(key) => seen = see(seen, self.numbers.get(key).copied().unwrap_or(0)),
                Step::Scan(prefix) => {
                    let under = self.numbers.iter().filter(|it| it.0.starts_with(prefix));
                    seen = under.map(|(_, n)| *n).fold(seen, see);
                }
                Step::GetRecord(key) => {
                    seen = see(seen, self.records[key]["x"] + 7 * self.records[key]["y"]);
                }
                Step::GetCounter => seen = see(seen, self.counter),
                Step::LogLength => seen = see(seen, self.log.len() as i64),
                Step::Put(key) => {
                    self.numbers.insert(key, seen);
                }
                Step::DeleteIfThere(key) => {
                    self.numbers.remove(key);
                }
                Step::PutRecord(key) => {
                    self.records.insert(key, [("x", seen), ("y", seen)].into());
                }
                Step::Patch(key, field) => {
                    self.records.entry(key).or_default().insert(field, seen);
                }
                Step::Add => self.counter += seen + 1,
                Step::Append => self.log.push(seen),
                Step::Merged(steps) => seen = self.run(steps, seen),
                Step::Discarded(steps) | Step::Failed(steps) | Step::Simulated(steps) => {
                    seen = self.clone().run(steps, seen);
                }
            }
        }
        seen
    }

    fn assert_is_in(&self, world: &World, history: &str) {
        let script = r#"[kb::scan("a/") + kb::scan("b/"), kb::scan("r/"), counter::get("n"), log::entries()]"#;
        let expected = json!([self.numbers, self.records, self.counter, self.log]);
        assert_eq!(value(world, script), expected, "{history}");
    }
}

/// Every key, counter and log that the steps read or write.
fn touched(steps: &[Step], all: &mut BTreeSet<&'static str>) {
    for step in steps {
        match step {
            Step::Get(key) | Step::Put(key) | Step::DeleteIfThere(key) => all.extend([key]),
            Step::GetRecord(key) | Step::PutRecord(key) | Step::Patch(key, _) => all.extend([key]),
            Step::Scan(prefix) => all.extend(NUMBERS.iter().filter(|key| key.starts_with(prefix))),
            Step::GetCounter | Step::Add => all.extend(["counter"]),
            Step::LogLength | Step::Append => all.extend(["log"]),
            Step::Merged(steps)
            | Step::Discarded(steps)
            | Step::Failed(steps)
            | Step::Simulated(steps) => touched(steps, all),
        }
    }
}

fn are_disjoint(one: &[Step], other: &[Step]) -> bool {
    let [one, other] = [one, other].map(|steps| {
        let mut all = BTreeSet::new();
        touched(steps, &mut all);
        all
    });
    one.is_disjoint(&other)
}

/// Runs `steps` in `world`, and gives their source.
fn run(world: &World, steps: &[Step], seen: i64) -> String {
    let script = format!("let seen = {seen};\n{}", source(steps));
    value(world, &script);
    script
}

#[test]
fn a_clean_merge_gives_what_running_the_fork_after_its_parent_gives() {
    let host = builder().build().unwrap();
    let mut clean_overlaps = 0;
    let mut stale_refusals = 0;
    for seed in 0..cases(1500) {
        let rng = &mut Rng::seed_from_u64(seed);
        let main = host.root("trial", RootOptions::new()).unwrap();
        let mut model = Store::default();
        let mut setup = vec![Step::Put("a/1"), Step::Put("b/1")];
        setup.extend(RECORDS.map(Step::PutRecord));
        run(&main, &setup, 1);
        model.run(&setup, 1);

        let fork = main.fork().unwrap();
        let theirs = any_steps(rng, 1);
        let mut own = any_steps(rng, 2);
        // A fork that only reads may be stale, and would write more if it ran later.
        own.push(Step::Append);
        let history = format!(
            "seed {seed}\n// parent\n{}// fork\n{}",
            run(&main, &theirs, 200),
            run(&fork, &own, 3000)
        );
        model.run(&theirs, 200);

        // A refresh is judged like a merge, and must lead to the same end.
        let refreshed = rng
            .random_bool(0.3)
            .then(|| fork.refresh(&MergeOptions::new()));
        match refreshed.transpose().and_then(|_| fork.merge()) {
            Ok(_) => {
                model.run(&own, 3000);
                clean_overlaps += usize::from(!are_disjoint(&own, &theirs));
            }
            Err(error) => {
                assert_eq!(error.code(), Code::Conflict, "{history}");
                assert!(!are_disjoint(&own, &theirs), "{error}\n{history}");
                stale_refusals += usize::from(error.message().contains("read"));
            }
        }
        model.assert_is_in(&main, &history);
        drop(fork);
        host.remove_root("trial").unwrap();
    }
    let enough = cases(1500) as usize / 10;
    assert!(clean_overlaps > enough, "{clean_overlaps}");
    assert!(stale_refusals > enough, "{stale_refusals}");
}
