//! Diffs and merges of random tables and texts, against answers that are worked out plainly.

use manyworlds::{Code, Data, MergeOptions, Script, Side, World};
use rand::{RngExt, SeedableRng};
use rand_xoshiro::Xoshiro256PlusPlus as Rng;
use serde_json::{Value, json};

use crate::common::expect::value;
use crate::common::{cases, world};
use crate::worlds::model::{self, Table};
use crate::worlds::sequences::any_value;

/// Makes runs of puts and of deletions, which split and join the nodes of the tree.
fn edit(world: &World, table: &mut Table, keys: usize, runs: usize, rng: &mut Rng) {
    let mut edits = Vec::new();
    for _ in 0..runs {
        let start = rng.random_range(0..keys);
        let deletes = rng.random_bool(0.4);
        for index in start
            ..start
                + if rng.random_bool(0.8) {
                    1
                } else {
                    rng.random_range(1..keys.min(300))
                }
        {
            let key = format!("{index:06}");
            let value = (!deletes).then(|| any_value(rng, 2));
            edits.push(json!([key, value]));
            match value {
                Some(value) => table.insert(key, value),
                None => table.remove(&key),
            };
        }
    }
    let apply = Script::new(
        "for e in edits { if e[1] == () { kb::delete(e[0]); } else { kb::put(e[0], e[1]); } }",
    );
    world
        .eval(apply.input("edits", Data::from_serde(edits).unwrap()))
        .unwrap();
}

fn merge_random_tables(keys: usize, rounds: u64) {
    let rng = &mut Rng::seed_from_u64(keys as u64);
    let main = world();
    let mut table = Table::new();
    edit(&main, &mut table, keys, keys / 10, rng);
    for round in 0..rounds {
        let fork = main.fork().unwrap();
        let base = table.clone();
        let mut child = table.clone();
        edit(&main, &mut table, keys, rng.random_range(0..40), rng);
        edit(&fork, &mut child, keys, rng.random_range(0..40), rng);
        let child_wins = rng.random();
        let (merged, conflicts) = model::three_way(&base, &table, &child, child_wins);
        let review = fork.review().unwrap();
        assert_eq!(
            json!(review.changes),
            json!(model::diff("kb", &base, &child)),
            "round {round}"
        );
        let found = review
            .conflicts
            .items()
            .map(|conflict| json!([conflict.get("key"), conflict.get("field")]));
        assert_eq!(Vec::from_iter(found), conflicts, "round {round}");
        let options = MergeOptions::new().on_conflict(if child_wins {
            Side::Child
        } else {
            Side::Parent
        });
        if rng.random() {
            fork.refresh(&options).unwrap();
            assert_eq!(
                json!(fork.diff().unwrap()),
                json!(model::diff("kb", &table, &merged)),
                "round {round}"
            );
        }
        fork.merge_with(&options).unwrap();
        assert!(
            value(&main, "kb::scan(\"\")") == json!(merged),
            "round {round}"
        );
        table = merged;
    }
}

#[test]
fn small_tables_merge_as_plain_maps_do() {
    for keys in [4, 40, 400] {
        merge_random_tables(keys, cases(100));
    }
}

#[test]
fn large_tables_merge_as_plain_maps_do() {
    merge_random_tables(3000, cases(100) / 5);
    merge_random_tables(40_000, cases(100) / 25);
}

pub fn merge_texts(main: &World, [base, parent, child]: [&str; 3]) -> Result<Value, Code> {
    let write = |world: &World, text| {
        world
            .eval(Script::new("fs::write(\"f\", text)").input("text", text))
            .unwrap()
    };
    write(main, base);
    let fork = main.fork().unwrap();
    write(main, parent);
    write(&fork, child);
    fork.merge()
        .map(|_| value(main, "fs::read(\"f\")"))
        .map_err(|error| error.code())
}

#[test]
fn edits_of_separate_lines_merge_with_their_endings() {
    let main = world();
    for seed in 0..cases(500) {
        let rng = &mut Rng::seed_from_u64(seed);
        let mut texts = [(); 4].map(|()| String::new());
        let mut conflicts = false;
        for block in 0..rng.random_range(1..8) {
            let end = if rng.random() { "\n" } else { "\r\n" };
            let versions = [
                format!("old {block}{end}"),
                String::new(),
                format!("é {block}{end}"),
                format!("x {block}{end}y {block}{end}"),
            ];
            let [parent, child] = [(); 2].map(|()| {
                if rng.random_bool(0.6) {
                    0
                } else {
                    rng.random_range(1..4)
                }
            });
            conflicts |= parent != 0 && child != 0 && parent != child;
            for (text, version) in texts.iter_mut().zip([0, parent, child, parent.max(child)]) {
                *text += &format!("{}kept {block}{end}", versions[version]);
            }
        }
        let unended = if rng.random() { "no newline" } else { "" };
        let [base, parent, child, merged] = texts.map(|text| text + unended);
        let expected = if conflicts {
            Err(Code::Conflict)
        } else {
            Ok(json!(merged))
        };
        assert_eq!(
            merge_texts(&main, [&base, &parent, &child]),
            expected,
            "seed {seed}"
        );
    }
}

#[test]
fn a_change_that_both_sides_make_among_repeated_lines_is_made_once() {
    let main = world();
    let mut merged_cleanly = 0;
    for seed in 0..cases(1000) {
        let rng = &mut Rng::seed_from_u64(seed);
        let line = |rng: &mut Rng| ["a\n", "\n", "}\n"][rng.random_range(0..3)];
        let old = Vec::from_iter((0..rng.random_range(2..9)).map(|_| line(rng)));
        let mut new = old.clone();
        let at = rng.random_range(0..old.len() - 1);
        match rng.random_range(0..4) {
            0 => drop(new.remove(at)),
            1 => drop(new.drain(at..at + 2)),
            2 => new.insert(at, line(rng)),
            _ => drop(new.splice(at..at, [line(rng), line(rng)])),
        }
        // Without a fence, the change may be adjacent to an edit that only one side makes.
        let fence = if rng.random() { "fence\n" } else { "" };
        let [base, parent, child, merged] = [
            ("top", &old, "end"),
            ("TOP", &new, "end"),
            ("top", &new, "END"),
            ("TOP", &new, "END"),
        ]
        .map(|(top, lines, end)| format!("{top}\n{fence}{}{fence}{end}\n", lines.concat()));
        let result = merge_texts(&main, [&base, &parent, &child]);
        merged_cleanly += u64::from(result.is_ok());
        assert!(
            result == Ok(json!(merged)) || (fence.is_empty() && result.is_err()),
            "seed {seed}: {result:?}"
        );
    }
    assert!(merged_cleanly > cases(1000) / 2);
}

#[test]
fn a_line_that_both_sides_add_among_empty_lines_is_not_added_twice() {
    let [base, parent, child] = ["||a||||||a|", "|a|x|||same||y||a|", "||a|||same||||a|"]
        .map(|text| text.replace('|', "\n"));
    assert_eq!(
        merge_texts(&world(), [&base, &parent, &child]),
        Ok(json!(parent))
    );
}

#[test]
fn paragraphs_that_are_added_on_each_side_of_an_empty_line_merge() {
    let texts = [
        "# T\n\nEnd\n",
        "# T\nIntro\n\n\nEnd\n",
        "# T\n\nMore\n\nEnd\n",
    ];
    assert_eq!(
        merge_texts(&world(), texts),
        Ok(json!("# T\nIntro\n\n\nMore\n\nEnd\n"))
    );
}

#[test]
fn a_long_file_merges_however_hard_it_is_to_align() {
    let rng = &mut Rng::seed_from_u64(0);
    let [old, new] = [(); 2]
        .map(|()| String::from_iter((0..12_000).map(|_| format!("{}\n", rng.random_range(0..50)))));
    let [base, parent, child, merged] = [("a", &old), ("a", &new), ("b", &old), ("b", &new)]
        .map(|(title, body)| format!("{title}\n--\n{body}"));
    assert!(merge_texts(&world(), [&base, &parent, &child]) == Ok(json!(merged)));
}

#[test]
fn a_file_too_long_to_align_conflicts_as_a_whole() {
    let middle = "line\n".repeat(200_000);
    let [base, parent, child] =
        [("a", "z"), ("A", "z"), ("a", "Z")].map(|(a, z)| format!("{a}\n{middle}{z}\n"));
    assert!(merge_texts(&world(), [&base, &parent, &child]) == Err(Code::Conflict));
    assert!(merge_texts(&world(), [&base, &base, &child]) == Ok(json!(child)));
}
