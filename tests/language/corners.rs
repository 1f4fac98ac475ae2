//! The small scripts in `scripts/`, where a blank line ends one and starts the next.

use crate::common::cases;
use crate::language::oracle::{End, Oracle, assert_none};
use crate::language::ways::{PAUSE, Tally};

/// Each script, and whether it is among those that do not parse.
fn scripts() -> Vec<(String, bool)> {
    let mut scripts = Vec::new();
    for file in std::fs::read_dir("tests/language/scripts")
        .unwrap()
        .map(Result::unwrap)
    {
        let text = std::fs::read_to_string(file.path()).unwrap();
        scripts.extend(
            text.split("\n\n")
                .map(|script| (script.into(), file.file_name() == "rejected.rhai")),
        );
    }
    assert!(scripts.len() > 400);
    scripts
}

#[test]
fn scripts_give_what_stock_rhai_gives() {
    let oracle = Oracle::new();
    let check = |(script, rejected): (String, bool)| match oracle.expected(&script) {
        None => Some(format!("{script}\n  stock Rhai has no answer")),
        Some((end, _)) if (end == End::Rejected) != rejected => {
            Some(format!("{script}\n  is in the wrong file"))
        }
        Some(expected) => oracle.difference(&script, &expected),
    };
    assert_none(scripts().into_iter().filter_map(check).collect());
}

/// The script with a pause at its start, and wherever else a statement can begin.
fn with_pauses(oracle: &Oracle, script: &str) -> String {
    let mut paused = script.to_owned();
    for (at, _) in script.rmatch_indices([';', '{']) {
        let (before, after) = paused.split_at(at + 1);
        let longer = format!("{before} {PAUSE}; {after}");
        if after.trim_start().starts_with(|next| next != '}') && oracle.parses(&longer) {
            paused = longer;
        }
    }
    format!("{PAUSE}; {paused}")
}

/// Each script that parses, with pauses.
fn pausing_scripts(oracle: &Oracle) -> Vec<String> {
    let parsing = scripts().into_iter().filter(|(_, rejected)| !rejected);
    parsing
        .map(|(script, _)| with_pauses(oracle, &script))
        .collect()
}

#[test]
fn every_copy_of_a_script_that_is_forked_midway_ends_alike() {
    let oracle = Oracle::new();
    let mut tally = Tally::default();
    let scripts = pausing_scripts(&oracle);
    for script in &scripts {
        if let Some((expected, _)) = oracle.expected(script) {
            tally.copied(&oracle, script, &expected);
        }
    }
    assert_none(tally.differences);
    assert!(tally.copies > 2 * scripts.len());
}

#[test]
fn every_particle_of_a_script_that_is_resampled_midway_ends_alike() {
    let oracle = Oracle::new();
    let mut tally = Tally::default();
    let scripts = pausing_scripts(&oracle);
    for script in &scripts {
        tally.resampled(&oracle, script);
    }
    println!("{} of {} resampled", tally.resampled, scripts.len());
    assert_none(tally.differences);
    assert!(tally.resampled * 10 > scripts.len() * 9);
}

#[test]
fn a_script_that_is_reopened_from_a_home_midway_ends_alike() {
    let oracle = Oracle::new();
    let mut tally = Tally::default();
    let scripts = pausing_scripts(&oracle);
    for pause in (1..).step_by(2).take(cases(3).min(20) as usize) {
        let stops = scripts.iter().map(|script| (script.clone(), pause));
        tally.reopened(&oracle, &Vec::from_iter(stops));
    }
    println!("{} reopened", tally.reopened);
    assert_none(tally.differences);
    assert!(tally.reopened > scripts.len());
}
