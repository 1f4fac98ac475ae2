//! Random sequences of nested evaluations and settlements, compared with the model after every step.
//!
//! Comparing reads everything in every world, so stale reads are accepted here, and `serial` tests them.

use std::collections::BTreeMap;

use manyworlds::{Data, ForkOptions, MergeOptions, RootOptions, Script, Side, World};
use rand::seq::IndexedRandom;
use rand::{RngExt, SeedableRng};
use rand_xoshiro::Xoshiro256PlusPlus as Rng;
use serde_json::{Value, json};

use crate::common::{builder, cases};
use crate::worlds::model::{self, Model, Outcome};

const MONEY: i64 = 60;
const STEPS: usize = 16;
const MAX_NESTING: usize = 3;

/// Reads a world and the descendants that scripts own. Each fork's purpose is its index in the model.
const READER: &str = r#"
    fn read() { #{
        state: [kb::scan(""), fs::list("").map(|path| [path, fs::read(path)]), log::entries(), counter::get("n"), budget::balance().tokens],
        id: world::current(),
        children: world::children().map(|w| w.run(|| read()) + #{diff: w.diff(), index: parse_int(w.describe().purpose)}),
    } }
    read()"#;

/// An integer, or a small map of such values.
pub fn any_value(rng: &mut Rng, depth: usize) -> Value {
    if depth == 0 || rng.random_bool(0.3) {
        return json!(rng.random_range(0..3));
    }
    let fields = ["a", "b"].map(|name| {
        rng.random_bool(0.85)
            .then(|| (name, any_value(rng, depth - 1)))
    });
    fields.into_iter().flatten().collect()
}

struct Trial<'a> {
    rng: Rng,
    model: Model,
    main: World,
    reader: &'a Script,
    /// The ids of the worlds that have been seen.
    ids: BTreeMap<usize, Data>,
    /// What the script in hand must print.
    expected: String,
    history: String,
    /// How often each operation has had each outcome.
    tally: &'a mut BTreeMap<String, usize>,
}

impl Trial<'_> {
    fn hosted(&self, at: usize) -> World {
        if at == 0 {
            self.main.clone()
        } else {
            self.main.named(&format!("w{at}")).unwrap()
        }
    }

    fn open_hosted(&self) -> Vec<usize> {
        let nodes = self.model.nodes.iter().enumerate();
        nodes
            .filter(|(_, node)| node.is_hosted && node.ending.is_none())
            .map(|(at, _)| at)
            .collect()
    }

    fn note(&mut self, operation: &str, outcome: Outcome) -> &'static str {
        let code = outcome.err().unwrap_or("ok");
        *self.tally.entry(format!("{operation} {code}")).or_default() += 1;
        code
    }

    fn write(&mut self, at: usize) -> String {
        let rng = &mut self.rng;
        let head = &mut self.model.nodes[at].head;
        let key = format!("k{}", rng.random_range(0..2));
        let n = rng.random_range(-2..4);
        match rng.random_range(0..8) {
            0 => {
                head.kb.remove(&key);
                format!("kb::delete({key:?});")
            }
            1 if head.fs.remove(&key).is_some() => format!("fs::remove({key:?});"),
            1 | 2 => {
                head.fs.insert(key.clone(), json!(n.to_string()));
                format!("fs::write({key:?}, \"{n}\");")
            }
            3 => {
                head.log.push(json!(n));
                format!("log::append({n});")
            }
            4 => {
                head.counter += n;
                format!("counter::add(\"n\", {n});")
            }
            _ => {
                let value = any_value(rng, 2);
                head.kb.insert(key.clone(), value.clone());
                format!(
                    "kb::put({key:?}, {});",
                    value.to_string().replace('{', "#{")
                )
            }
        }
    }

    /// Writes one evaluation in the world `at`, which may use the ids in `scope`, and applies it to the model.
    fn evaluation(&mut self, at: usize, mut scope: Vec<usize>, depth: usize) -> (String, Outcome) {
        let now = |model: &Model| {
            (
                model.nodes[at].head.clone(),
                model.nodes[at].base.clone(),
                model.nodes.len(),
            )
        };
        let mut code = String::new();
        let mut commit_point = now(&self.model);
        self.model.follow(at);
        for _ in 0..self.rng.random_range(1..6) {
            let mut own = self.model.children(at);
            own.retain(|child| scope.contains(child) && !self.model.nodes[*child].is_hosted);
            let among = if own.is_empty() || self.rng.random_bool(0.15) {
                &scope
            } else {
                &own
            };
            let w = *among.choose(&mut self.rng).unwrap();
            let new = self.model.nodes.len();
            let amount = self.rng.random_range(0..8);
            let follows = self.rng.random_bool(0.25);
            let grant = if amount > 0 && self.rng.random_bool(0.5) {
                amount
            } else {
                0
            };
            let options = format!(
                "purpose: \"{new}\", grant: #{{{}}}",
                if grant > 0 {
                    format!("tokens: {grant}")
                } else {
                    String::new()
                }
            );
            let (wins, side) = *[
                (None, "()"),
                (None, "()"),
                (Some(true), "\"child\""),
                (Some(false), "\"parent\""),
            ]
            .choose(&mut self.rng)
            .unwrap();
            let is_older = |child: &usize| *child < commit_point.2;
            let has_older_copy = own.contains(&w)
                && self
                    .model
                    .children(at)
                    .iter()
                    .filter(|it| is_older(it))
                    .any(|&other| {
                        let other = &self.model.nodes[other];
                        !other.is_hosted && other.family == self.model.nodes[w].family
                    });
            let (operation, call, outcome) = match self.rng.random_range(0..20) {
                0..=2 => {
                    let mode = if follows { "following" } else { "frozen" };
                    let call = format!("w{new} = world::fork(#{{{options}, mode: {mode:?}}})");
                    ("fork", call, self.model.fork(at, grant, false, follows))
                }
                3 => (
                    "copy",
                    format!("w{new} = w{w}.copy(#{{{options}}})"),
                    self.model.copy(at, w, grant),
                ),
                4 | 5 => (
                    "merge",
                    format!("w{w}.merge(#{{on_conflict: {side}, stale: \"accept\"}})"),
                    self.model.merge(Some(at), w, wins),
                ),
                6 => (
                    "refresh",
                    format!("w{w}.refresh(#{{on_conflict: {side}, stale: \"accept\"}})"),
                    self.model.refresh(Some(at), w, wins),
                ),
                7 if follows => (
                    "transfer",
                    format!("w{w}.transfer(\"w{w}\")"),
                    self.model.transfer(at, w),
                ),
                7 => (
                    "discard",
                    format!("w{w}.discard()"),
                    self.model.discard(Some(at), w),
                ),
                8 => (
                    "spend",
                    format!("budget::spend(#{{tokens: {}}})", amount + 1),
                    self.model.spend(at, amount + 1),
                ),
                9..=13 if depth < MAX_NESTING => {
                    let (body, outcome) = match self.model.require_usable(Some(at), w) {
                        Ok(()) => self.evaluation(w, scope.clone(), depth + 1),
                        refused => (String::new(), refused),
                    };
                    ("run", format!("w{w}.run(|| {{ {body} }})"), outcome)
                }
                _ => {
                    code += &self.write(at);
                    continue;
                }
            };
            let printed = self.note(operation, outcome);
            self.expected += &format!("{printed}\n");
            if matches!(operation, "fork" | "copy") {
                code += &format!("let w{new};");
                scope.extend(outcome.ok().map(|()| new));
            }
            code += &format!("try {{ {call}; print(\"ok\"); }} catch (e) {{ print(e.code); }}\n");
            let cannot_be_undone = match operation {
                "merge" => has_older_copy,
                "refresh" => is_older(&w),
                _ => operation == "transfer",
            };
            // A merge that is only repeated does nothing.
            if cannot_be_undone && outcome.is_ok() && own.contains(&w) {
                commit_point = now(&self.model);
            }
        }
        if self.rng.random_bool(0.8) {
            return (code, Ok(()));
        }
        let first_new;
        let node = &mut self.model.nodes[at];
        (node.head, node.base, first_new) = commit_point;
        for child in self
            .model
            .children(at)
            .into_iter()
            .filter(|&child| child >= first_new)
        {
            self.model.end(child, "discarded");
        }
        (code + "throw 0;", Err("thrown"))
    }

    fn evaluate(&mut self, at: usize) {
        let (code, outcome) = self.evaluation(at, self.ids.keys().copied().collect(), 0);
        self.history += &format!("// in w{at}\n{code}\n");
        let script = self
            .ids
            .iter()
            .fold(Script::new(&code), |script, (at, id)| {
                script.input(&format!("w{at}"), id.clone())
            });
        let got = self.hosted(at).evaluate(script);
        assert_eq!(
            got.output,
            std::mem::take(&mut self.expected),
            "{:?}",
            got.result
        );
        assert_eq!(
            got.result
                .map_or_else(|error| error.code().to_string(), |_| "ok".into()),
            self.note("eval", outcome)
        );
    }

    fn act_as_host(&mut self, at: usize) {
        let world = self.hosted(at);
        let new = self.model.nodes.len();
        let wins = *[None, Some(true), Some(false)]
            .choose(&mut self.rng)
            .unwrap();
        let side = wins.map(|child| if child { Side::Child } else { Side::Parent });
        let options = side.into_iter().fold(
            MergeOptions::new().accept_stale(),
            MergeOptions::on_conflict,
        );
        let (operation, got, outcome) = match self.rng.random_range(0..5) {
            0 | 1 if at > 0 => (
                "host merge",
                world.merge_with(&options),
                self.model.merge(None, at, wins),
            ),
            2 if at > 0 => (
                "host refresh",
                world.refresh(&options),
                self.model.refresh(None, at, wins),
            ),
            3 if at > 0 => (
                "host discard",
                world.discard(),
                self.model.discard(None, at),
            ),
            _ => {
                let fork = world.fork_with(
                    Some(&format!("w{new}")),
                    &ForkOptions::new().grant("tokens", 5),
                );
                (
                    "host fork",
                    fork.map(|_| Data::UNIT),
                    self.model.fork(at, 5, true, false),
                )
            }
        };
        self.history += &format!("// {operation} w{at} {side:?}\n");
        assert_eq!(
            got.map_or_else(|error| error.code().to_string(), |_| "ok".into()),
            self.note(operation, outcome)
        );
    }

    fn compare(&mut self, at: usize, read: &Data, diff: Option<Data>) {
        self.model.follow(at);
        self.ids.insert(at, read.get("id").unwrap());
        let model::Node {
            head, base, wallet, ..
        } = &self.model.nodes[at];
        let state = json!([
            head.kb,
            Vec::from_iter(&head.fs),
            head.log,
            head.counter,
            wallet
        ]);
        assert_eq!(json!(read.get("state")), state, "in w{at}");
        if let Some(diff) = diff {
            let counters =
                |n: i64| model::Table::from_iter((n != 0).then(|| ("n".into(), json!(n))));
            let appended =
                |at| json!({"system": "log", "key": at, "before": null, "after": head.log[at]});
            let expected = [
                model::diff("counter", &counters(base.counter), &counters(head.counter)),
                model::diff("fs", &base.fs, &head.fs),
                model::diff("kb", &base.kb, &head.kb),
                (base.log.len()..head.log.len()).map(appended).collect(),
            ];
            assert_eq!(json!(diff), json!(expected.concat()), "in w{at}");
        }
        let mut owned = self.model.children(at);
        owned.retain(|&child| !self.model.nodes[child].is_hosted);
        let children = Vec::from_iter(read.get("children").unwrap().items());
        assert_eq!(
            json!(Vec::from_iter(
                children.iter().map(|child| child.get("index"))
            )),
            json!(owned),
            "in w{at}"
        );
        owned
            .into_iter()
            .zip(children)
            .for_each(|(child, read)| self.compare(child, &read, read.get("diff")));
    }

    fn compare_all(&mut self, statuses: &Script) {
        for at in self.open_hosted() {
            let world = self.hosted(at);
            let read = world.eval(self.reader).unwrap();
            self.compare(at, &read, (at > 0).then(|| world.diff().unwrap()));
        }
        let got = self.main.eval(
            statuses
                .clone()
                .input("ids", Data::from_iter(self.ids.values().cloned())),
        );
        let expected = self
            .ids
            .keys()
            .map(|&at| self.model.nodes[at].ending.unwrap_or("open"));
        assert_eq!(got.unwrap(), Data::from_iter(expected));
        let totals = self.main.totals();
        let [minted, spent, held] =
            [totals.minted, totals.spent, totals.held].map(|of| of.values().sum::<i64>());
        assert_eq!(
            [minted, spent, held],
            [MONEY, self.model.spent, MONEY - self.model.spent]
        );
    }
}

impl Drop for Trial<'_> {
    fn drop(&mut self) {
        if std::thread::panicking() {
            eprintln!("{}", self.history);
        }
    }
}

#[test]
fn worlds_behave_as_deep_copies_do() {
    let host = builder().build().unwrap();
    let mut tally = BTreeMap::new();
    let reader = &host.compile(READER).unwrap();
    let statuses = host.compile("ids.map(|w| w.describe().status)").unwrap();
    for seed in 0..cases(500) {
        let rng = Rng::seed_from_u64(seed);
        let main = host.root("trial", RootOptions::new()).unwrap();
        main.mint("tokens", MONEY).unwrap();
        let ids = BTreeMap::new();
        let expected = String::new();
        let history = format!("// seed {seed}\n");
        let mut trial = Trial {
            rng,
            model: Model::new(MONEY),
            main,
            reader,
            ids,
            expected,
            history,
            tally: &mut tally,
        };
        trial.compare_all(&statuses);
        for _ in 0..STEPS {
            let at = *trial.open_hosted().choose(&mut trial.rng).unwrap();
            if trial.rng.random_bool(0.15) {
                trial.act_as_host(at)
            } else {
                trial.evaluate(at)
            }
            trial.compare_all(&statuses);
        }
        host.remove_root("trial").unwrap();
    }
    println!("{tally:#?}");
    let rare = [
        "merge conflict",
        "refresh conflict",
        "transfer ok",
        "copy open_children",
        "run thrown",
        "host discard open_children",
    ];
    assert!(cases(500) < 500 || rare.iter().all(|outcome| tally.contains_key(*outcome)));
}
