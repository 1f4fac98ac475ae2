//! The small scripts in `scripts/`, where a blank line ends one and starts the next.

use crate::oracle::{End, Oracle, assert_none};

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
        let longer = format!("{before} savepoint(0, ()); {after}");
        if after.trim_start().starts_with(|next| next != '}') && oracle.parses(&longer) {
            paused = longer;
        }
    }
    format!("savepoint(0, ()); {paused}")
}

#[test]
fn every_copy_of_a_script_that_is_forked_midway_ends_alike() {
    let (oracle, mut differences) = (Oracle::new(), Vec::new());
    for (script, _) in scripts().into_iter().filter(|(_, rejected)| !rejected) {
        let script = with_pauses(&oracle, &script);
        let Some((expected, _)) = oracle.expected(&script) else {
            continue;
        };
        let ends = oracle.forked(&script);
        // Only data comes out of a world.
        let is_not_data = |end: &End| matches!(end, End::Other(why) if why.starts_with("not_data"));
        let agrees =
            |end| end == &expected || (is_not_data(end) && format!("{expected:?}").contains('<'));
        if ends.len() < 2 || !ends.iter().all(agrees) {
            differences.push(format!(
                "{script}\n  stock: {expected:?}\n  ours:  {ends:?}"
            ));
        }
    }
    assert_none(differences);
}
