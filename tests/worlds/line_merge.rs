//! The line merge against `git merge-file`, on seeded edits whose right result is known.

use std::path::Path;
use std::process::Command;

use manyworlds::Code;
use rand::{RngExt, SeedableRng};
use rand_xoshiro::Xoshiro256PlusPlus as Rng;

use crate::common::{cases, world};
use crate::worlds::merging::merge_texts;

/// Makes a piece of a file, of one line or several.
type Piece = fn(&mut Rng) -> String;

fn label(rng: &mut Rng) -> String {
    if rng.random_bool(0.3) {
        "on\n"
    } else {
        "off\n"
    }
    .into()
}

fn code(rng: &mut Rng) -> String {
    let n = rng.random_range(0..40);
    match rng.random_range(0..8) {
        0 | 1 => "\n".into(),
        2 => "}\n".into(),
        3 => "    count += 1;\n".into(),
        4 => format!("    if x > {n} {{\n        return None;\n    }}\n"),
        5 => format!("#[test]\nfn case_{n}() {{\n    check();\n}}\n\n"),
        _ => format!("    let x = step({n});\n"),
    }
}

fn json(rng: &mut Rng) -> String {
    let size = rng.random_range(0..6);
    let is_done = rng.random_bool(0.3);
    format!("  {{\n    \"size\": {size},\n    \"done\": {is_done}\n  }},\n")
}

/// What each side does to a file.
#[derive(Clone, Copy, Debug)]
enum Edits {
    /// Replaces one piece.
    One,
    /// Replaces up to three.
    Replacements,
    /// Replaces, adds or removes up to three.
    Mixed,
    /// Likewise, after one edit that both sides make.
    Shared,
}

/// Three texts, and the one that has the edits of both sides where they were made.
struct Case {
    texts: [String; 3],
    merged: String,
}

impl Case {
    fn new(piece: Piece, edits: Edits, rng: &mut Rng) -> Self {
        let length = rng.random_range(8..60);
        let base = Vec::from_iter((0..length).map(|_| piece(rng)));
        let mut merged = base.clone();
        let mut free = Vec::from_iter(0..length);
        if let Edits::Shared = edits {
            let at = free.swap_remove(rng.random_range(0..length));
            merged[at] = edited(&base[at], piece, edits, rng);
        }
        let shared = merged.clone();
        let [parent, child] = [(); 2].map(|()| {
            let mut side = shared.clone();
            let count = match edits {
                Edits::One => 1,
                _ => rng.random_range(1..4),
            };
            for _ in 0..count {
                let at = free.swap_remove(rng.random_range(0..free.len()));
                side[at] = edited(&base[at], piece, edits, rng);
                merged[at] = side[at].clone();
            }
            side
        });
        Self {
            texts: [base, parent, child].map(|pieces| pieces.concat()),
            merged: merged.concat(),
        }
    }
}

fn edited(old: &str, piece: Piece, edits: Edits, rng: &mut Rng) -> String {
    match (edits, rng.random_range(0..3)) {
        (Edits::Mixed | Edits::Shared, 0) => String::new(),
        (Edits::Mixed | Edits::Shared, 1) => piece(rng) + old,
        _ => std::iter::repeat_with(|| piece(rng))
            .find(|new| new != old)
            .unwrap(),
    }
}

/// What git makes of the texts, unless they conflict.
fn git_merge(folder: &Path, texts: &[String; 3]) -> Option<String> {
    for (name, text) in ["base", "parent", "child"].iter().zip(texts) {
        std::fs::write(folder.join(name), text).unwrap();
    }
    let output = Command::new("git")
        .args(["merge-file", "--stdout", "parent", "base", "child"])
        .current_dir(folder)
        .output()
        .expect("this test needs git");
    assert!(matches!(output.status.code(), Some(0..128)), "{output:?}");
    let text = String::from_utf8(output.stdout).unwrap();
    output.status.success().then_some(text)
}

#[derive(Debug, Default)]
struct Tally {
    right: u64,
    wrong: u64,
    conflicts: u64,
}

impl Tally {
    fn count(&mut self, result: Option<&str>, case: &Case) {
        match result {
            Some(text) if text == case.merged => self.right += 1,
            Some(_) => self.wrong += 1,
            None => self.conflicts += 1,
        }
    }
}

fn compare_with_git(name: &str, piece: Piece) {
    let main = world();
    let folder = tempfile::tempdir().unwrap();
    let rounds = cases(200);
    for edits in [Edits::One, Edits::Replacements, Edits::Mixed, Edits::Shared] {
        let mut ours = Tally::default();
        let mut gits = Tally::default();
        for seed in 0..rounds {
            let case = Case::new(piece, edits, &mut Rng::seed_from_u64(seed));
            let by_git = git_merge(folder.path(), &case.texts);
            let by_us = merge_texts(&main, case.texts.each_ref().map(String::as_str)).ok();
            let by_us = by_us.as_ref().map(|text| text.as_str().unwrap());
            if by_us.is_some() && by_git.as_ref() == Some(&case.merged) {
                assert_eq!(by_us, by_git.as_deref(), "{edits:?}, seed {seed}");
            }
            ours.count(by_us, &case);
            gits.count(by_git.as_deref(), &case);
        }
        let figures = format!("{name}, {edits:?}: ours {ours:?}, git's {gits:?}");
        println!("{figures}");
        assert!(ours.wrong <= gits.wrong, "{figures}");
        assert!(ours.conflicts <= gits.conflicts + rounds / 100, "{figures}");
    }
}

#[test]
fn labels_merge_as_well_as_in_git() {
    compare_with_git("labels", label);
}

#[test]
fn code_merges_as_well_as_in_git() {
    compare_with_git("code", code);
}

#[test]
fn json_merges_as_well_as_in_git() {
    compare_with_git("JSON", json);
}

#[test]
fn a_label_that_each_side_flips_stays_in_its_line() {
    let main = world();
    for seed in 0..cases(500) {
        let case = Case::new(label, Edits::One, &mut Rng::seed_from_u64(seed));
        let [base, parent, child] = case.texts.each_ref().map(String::as_str);
        let flipped = |side: &str| base.lines().zip(side.lines()).position(|(a, b)| a != b);
        if flipped(parent).unwrap().abs_diff(flipped(child).unwrap()) > 1 {
            let merged = merge_texts(&main, [base, parent, child]);
            assert_eq!(merged, Ok(case.merged.as_str().into()), "seed {seed}");
        }
    }
}

/// Merges texts whose lines are written with spaces between them.
fn merge_words(texts: [&str; 3]) -> Result<String, Code> {
    let texts = texts.map(|text| text.replace(' ', "\n") + "\n");
    let merged = merge_texts(&world(), texts.each_ref().map(String::as_str))?;
    Ok(merged.as_str().unwrap().trim_end().replace('\n', " "))
}

#[test]
fn two_flipped_labels_are_not_taken_for_one_that_moved() {
    let main = world();
    let mut wrong = 0;
    let rounds = cases(500);
    for seed in 0..rounds {
        let case = Case::new(label, Edits::Replacements, &mut Rng::seed_from_u64(seed));
        let merged = merge_texts(&main, case.texts.each_ref().map(String::as_str));
        wrong += u64::from(merged.is_ok_and(|text| text != case.merged));
    }
    // git gets about one in twenty-five wrong.
    assert!(wrong <= rounds / 200, "{wrong} of {rounds}");
}

#[test]
fn an_edit_of_a_line_that_the_other_side_removed_conflicts_though_no_length_changes() {
    let texts = ["a b c d", "b c d e", "A b c d"];
    assert_eq!(merge_words(texts), Err(Code::Conflict));
}

#[test]
fn a_new_line_that_both_sides_put_in_one_run_is_not_added_twice() {
    let texts = ["a - - - - - z", "a x - new - - - z", "a - - - new - - z"];
    assert_eq!(merge_words(texts), Err(Code::Conflict));
}

#[test]
fn a_merge_is_the_same_whichever_side_is_the_parent() {
    let main = world();
    for seed in 0..cases(1000) {
        let rng = &mut Rng::seed_from_u64(seed);
        let length = rng.random_range(1..9);
        let [base, a, b] = [(); 3].map(|()| String::from_iter((0..length).map(|_| label(rng))));
        assert_eq!(
            merge_texts(&main, [&base, &a, &b]),
            merge_texts(&main, [&base, &b, &a]),
            "seed {seed}"
        );
    }
}
