//! Random values, and random edits of documents.

use manyworlds::Script;
use rand::{RngExt, SeedableRng};
use rand_xoshiro::Xoshiro256PlusPlus as Rng;
use serde_json::{Value as Json, json};

use super::{MANIFEST, WORKFLOW};
use crate::common;

fn random_text(rng: &mut Rng) -> String {
    const PIECES: [&str; 20] = [
        "a", "b", "no", "é", " ", "\n", "\r", "\t", "\"", "'", "\\", "#", ":", ",", "-", "1", ".",
        "]", "\u{7f}", "\u{2028}",
    ];
    let len = rng.random_range(0..5);
    (0..len)
        .map(|_| PIECES[rng.random_range(0..PIECES.len())])
        .collect()
}

fn random_value(rng: &mut Rng, depth: u32) -> Json {
    let len = rng.random_range(0..4);
    match rng.random_range(0..if depth == 0 { 4 } else { 7 }) {
        0 => json!(rng.random::<bool>()),
        1 => json!(rng.random_range(-2..3)),
        2 => json!(rng.random::<f64>() * 10f64.powi(rng.random_range(-20..20))),
        3 => json!(random_text(rng)),
        4 => (0..len).map(|_| random_value(rng, depth - 1)).collect(),
        5 => (0..len).map(|_| random_map(rng, depth - 1)).collect(),
        _ => random_map(rng, depth - 1),
    }
}

fn random_map(rng: &mut Rng, depth: u32) -> Json {
    let len = rng.random_range(0..4);
    (0..len)
        .map(|_| (random_text(rng), random_value(rng, depth)))
        .collect()
}

/// Adds, removes, moves or replaces something, at any depth.
fn mutate(rng: &mut Rng, value: &mut Json) {
    let choice = rng.random_range(0..8);
    let pick = rng.random::<u32>() as usize;
    match value {
        Json::Object(map) if choice == 0 || map.is_empty() => {
            map.insert(random_text(rng), random_value(rng, 2));
        }
        Json::Object(map) => {
            let key = map.keys().nth(pick % map.len()).unwrap().clone();
            match choice {
                1 => drop(map.remove(&key)),
                2 => map[&key] = random_value(rng, 2),
                _ => mutate(rng, &mut map[&key]),
            }
        }
        Json::Array(items) if choice == 0 || items.is_empty() => {
            items.insert(pick % (items.len() + 1), random_map(rng, 1));
        }
        Json::Array(items) => {
            let at = pick % items.len();
            match choice {
                1 | 2 => drop(items.remove(at)),
                3 => items.reverse(),
                _ => mutate(rng, &mut items[at]),
            }
        }
        _ => *value = random_value(rng, 1),
    }
}

#[test]
fn whatever_is_written_or_edited_reads_back() {
    let world = common::world();
    let call = |script: &str, text: &str, value: &Json| -> Json {
        let data = manyworlds::Data::from_serde(value).unwrap();
        let result = world.eval(Script::new(script).input("text", text).input("value", data));
        serde_json::to_value(result.unwrap_or_else(|error| panic!("{error}\n{text}\n{value}")))
            .unwrap()
    };
    let odd_json = "{ \"a\" :[ 1\n, {\"b\":[]} ,2 ] ,\n\n\t\"c\":{\n} }";
    let odd_toml = "a.b = [ # c, d\n 1 # e\n , [2], # f\n # g\n]\nh = {i.j = 1, k = 2, i.l = 3}\n\
        a.m = 1\n[[n]]\n[o.p]\n\n# q\n\n[n.r]\n[[n.s]]\n[[n]]\nt = 1\n[a.u]\n[o]\nv = 1\n# w";
    let odd_yaml = "? a\n: - - é\n    - !!str 1\n  -\n  - &e\n? b\n&k c: >+ # d\n  e\n\nf: [g: 1, {h, i: *e}, # j\n  'k''', ]\n\
        l: !!map\n  m: two\n    lines\n     # n\n  <<: [{o: 1}]\np: *k\n...\n";
    for seed in 0..common::cases(100) {
        let rng = &mut Rng::seed_from_u64(seed);
        for (format, start) in [
            ("json", ""),
            ("json", odd_json),
            ("toml", ""),
            ("toml", MANIFEST),
            ("toml", odd_toml),
            ("yaml", ""),
            ("yaml", WORKFLOW),
            ("yaml", odd_yaml),
        ] {
            let read = format!("parse_{format}(text)");
            let mut text = start.to_string();
            let mut value = match start {
                "" => random_map(rng, 3),
                _ => call(&read, start, &Json::Null),
            };
            for _ in 0..4 {
                for _ in 0..rng.random_range(1..4) {
                    mutate(rng, &mut value);
                }
                let edited = call(
                    &format!("to_{format}(value, #{{like: text}})"),
                    &text,
                    &value,
                );
                let edited = edited.as_str().unwrap();
                let found = call(&read, edited, &Json::Null);
                assert_eq!(found, value, "seed {seed}:\n{text}\nbecame\n{edited}");
                text = edited.into();
            }
            let fresh = format!("parse_{format}(to_{format}(value))");
            assert_eq!(call(&fresh, "", &value), value, "seed {seed}");
        }
    }
}
