//! Whatever happens to a world, its indexes agree with a plain scan of it.

use std::collections::BTreeSet;

use manyworlds::{MergeOptions, Side, World};
use rand::rngs::StdRng;
use rand::seq::IndexedRandom;
use rand::{RngExt, SeedableRng};
use serde_json::{Map, Value, json};

use super::{literal, open};
use crate::common::cases;
use crate::common::expect::value;

/// Each is its own stem.
const WORDS: [&str; 8] = ["oak", "elm", "ash", "fir", "yew", "pine", "birch", "larch"];
const STORES: [&str; 3] = ["kb::", r#"db::open("a")."#, r#"db::open("a-b")."#];

type Records = Map<String, Value>;

fn text(rng: &mut StdRng) -> String {
    let count = rng.random_range(0..6);
    let word = |_| {
        let among = rng.random_range(1..=WORDS.len());
        WORDS[rng.random_range(0..among)]
    };
    Vec::from_iter((0..count).map(word)).join(" ")
}

fn key(rng: &mut StdRng, keys: usize) -> String {
    let number = rng.random_range(0..keys);
    format!("{}{number}", ["a/", "a long prefix of keys/"][number % 2])
}

fn record(rng: &mut StdRng) -> Value {
    let team = rng.random_range(0..3);
    match rng.random_range(0..8) {
        0 => json!(text(rng)),
        1 => json!({"team": [team, rng.random_range(0..3)], "notes": [{"text": text(rng)}]}),
        2 => json!({"body": text(rng)}),
        _ => json!({"team": team, "body": text(rng)}),
    }
}

fn writes(rng: &mut StdRng, keys: usize) -> String {
    let store = STORES.choose(rng).unwrap();
    let count = *[1, 1, 3, 30, keys].choose(rng).unwrap();
    let deleted = *[0.1, 0.1, 0.9].choose(rng).unwrap();
    let write = |_| {
        let key = key(rng, keys);
        if rng.random_bool(deleted) {
            format!("{store}delete({key:?});")
        } else {
            format!("{store}put({key:?}, {});", literal(&record(rng)))
        }
    };
    (0..count).map(write).collect()
}

fn words_in(value: &Value) -> Vec<&str> {
    match value {
        Value::String(text) => text.split_whitespace().collect(),
        Value::Array(items) => items.iter().flat_map(words_in).collect(),
        Value::Object(fields) => fields.values().flat_map(words_in).collect(),
        _ => Vec::new(),
    }
}

/// The textbook's BM25 of each record that has any of `terms`.
fn scores<'r>(records: &'r Records, terms: &BTreeSet<&str>) -> Vec<(&'r str, f64)> {
    let mut documents = Vec::from_iter(records.iter().map(|(key, it)| (key, words_in(it))));
    documents.retain(|(_, words)| !words.is_empty());
    let total = documents.len() as f64;
    let average = documents.iter().map(|it| it.1.len()).sum::<usize>() as f64 / total;
    let mut scores = vec![0.0; documents.len()];
    for term in terms {
        let holders = documents.iter().filter(|it| it.1.contains(term)).count() as f64;
        let idf = (1.0 + (total - holders + 0.5) / (holders + 0.5)).ln();
        for ((_, words), score) in documents.iter().zip(&mut scores) {
            let count = words.iter().filter(|word| *word == term).count() as f64;
            let length = words.len() as f64 / average;
            *score += idf * count * 2.2 / (count + 1.2 * (0.25 + 0.75 * length));
        }
    }
    let keys = documents.iter().map(|(key, _)| key.as_str());
    keys.zip(scores).filter(|it| it.1 > 0.0).collect()
}

fn check_search(world: &World, store: &str, records: &Records, rng: &mut StdRng) {
    let sought = text(rng);
    let prefix = ["", "a/", "a long"].choose(rng).unwrap();
    let limit = *[1, 3, 20].choose(rng).unwrap();
    let search = |more: &str| {
        let hits = value(
            world,
            &format!("{store}search({sought:?}, #{{prefix: {prefix:?}{more}}})"),
        );
        let pair = |hit: &Value| {
            (
                hit["key"].as_str().unwrap().to_owned(),
                hit["score"].as_f64().unwrap(),
            )
        };
        Vec::from_iter(hits.as_array().unwrap().iter().map(pair))
    };
    let mut all = search("");
    assert!(all.is_sorted_by(|a, b| a.1 > b.1 || (a.1 == b.1 && a.0 < b.0)));
    assert_eq!(
        search(&format!(", limit: {limit}")),
        all[..limit.min(all.len())]
    );

    let mut expected = scores(records, &sought.split_whitespace().collect());
    expected.retain(|(key, _)| key.starts_with(prefix));
    expected.sort_by_key(|(key, _)| *key);
    all.sort_by(|a, b| a.0.cmp(&b.0));
    assert_eq!(all.len(), expected.len());
    for (hit, (key, score)) in all.iter().zip(expected) {
        assert!(
            hit.0 == key && (hit.1 - score).abs() < 1e-9,
            "{hit:?} {key} {score}"
        );
    }
}

fn check_fields(world: &World, store: &str, records: &Records, rng: &mut StdRng) {
    let team = json!(rng.random_range(0..3));
    let prefix = ["", "a/", "a/1"].choose(rng).unwrap();
    let keys_where = |holds: &dyn Fn(&str, &Value) -> bool| {
        let found = records.iter().filter(|(key, it)| holds(key, &it["team"]));
        BTreeSet::from_iter(found.map(|(key, _)| key))
    };
    let found = value(
        world,
        &format!("{store}find({prefix:?}, #{{team: {team}}})"),
    );
    assert_eq!(
        found,
        json!(keys_where(&|key, it| key.starts_with(prefix) && *it == team))
    );

    let stating =
        keys_where(&|_, it| *it == team || it.as_array().is_some_and(|it| it.contains(&team)));
    for field in ["team", "?any"] {
        let query = literal(&json!({"find": ["?k"], "where": [["?k", field, team]]}));
        assert_eq!(
            value(world, &format!("{store}query({query}).flatten()")),
            json!(stating)
        );
    }
}

fn check(world: &World, rng: &mut StdRng) {
    let store = STORES.choose(rng).unwrap();
    let records = value(world, &format!("{store}scan()"));
    check_search(world, store, records.as_object().unwrap(), rng);
    check_fields(world, store, records.as_object().unwrap(), rng);
}

#[test]
fn indexes_follow_forks_merges_refreshes_rollbacks_and_reopenings() {
    for seed in 0..cases(4) {
        let rng = &mut StdRng::seed_from_u64(seed);
        let keys = [20, 1200][seed as usize % 2];
        let folder = tempfile::tempdir().unwrap();
        // Each is a fork of the one before it.
        let mut line = vec![open(folder.path())];
        line[0]
            .eval(r#"db::create("a"); db::create("a-b");"#)
            .unwrap();
        let settling = MergeOptions::new().accept_stale().on_conflict(Side::Child);
        for step in 0..70 {
            let world = line.choose(rng).unwrap().clone();
            match rng.random_range(0..12) {
                0 | 1 => line.push(
                    line.last()
                        .unwrap()
                        .fork_named(&format!("w{step}"))
                        .unwrap(),
                ),
                2 if line.len() > 1 => drop(line.pop().unwrap().merge_with(&settling).unwrap()),
                3 if line.len() > 1 => drop(line.pop().unwrap().discard().unwrap()),
                4 if world.parent().is_some() => drop(world.refresh(&settling).unwrap()),
                5 => {
                    let asks = STORES
                        .map(|it| format!(r#"{it}search("oak"); {it}find("", #{{team: 1}});"#));
                    let failing = format!("{} {} throw 1", writes(rng, keys), asks.concat());
                    assert_eq!(
                        world.eval(failing).unwrap_err().code().to_string(),
                        "thrown"
                    );
                }
                6 => {
                    let names = Vec::from_iter(line.drain(..).map(|it| it.name().unwrap()));
                    drop(world);
                    let main = open(folder.path());
                    line.extend(names.iter().map(|name| main.named(name).unwrap()));
                }
                _ => drop(world.eval(writes(rng, keys)).unwrap()),
            }
            check(line.choose(rng).unwrap(), rng);
        }
    }
}
