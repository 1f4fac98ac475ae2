//! A home is damaged in random places, copied, moved and littered.

use std::collections::BTreeMap;

use rand::{RngExt, SeedableRng};
use rand_xoshiro::Xoshiro256PlusPlus;
use serde_json::{Value, json};

use crate::common::{self, cli::Scratch};
use crate::crashes::SETUP;

/// A home with variables, money, a named fork and a Run that can be resumed.
pub fn stored_home() -> Scratch {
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

pub fn probe(scratch: &Scratch, home: &str) -> Value {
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
    let scratch = stored_home();
    assert_eq!(probe(&scratch, "h")["value"][3], 10);
    let history = "world::history().map(|commit| commit.what)";
    damage_in_turn(&scratch, &format!("[{PROBE}, {history}]"));
}

#[test]
fn a_damaged_home_of_format_1_is_migrated_whole_or_refused_untouched() {
    let scratch = Scratch::new();
    dircpy::copy_dir("tests/fixtures/home-1-large", scratch.path("h")).unwrap();
    // A moved home is adopted, which would change its identity's file.
    let identity = std::fs::read_to_string(scratch.path("h/home.json")).unwrap();
    let path = scratch.path("h").canonicalize().unwrap();
    let identity = identity.replace("/no/such/home", path.to_str().unwrap());
    scratch.write("h/home.json", identity);
    let script = r#"[kb::scan(""), fs::read("long.txt"), numbers, budget::balance()]"#;
    damage_in_turn(&scratch, script);
}

/// Damages each file of the home `h` in several ways. `script` must then give what it gave before,
/// or the home must be refused and left as it is.
fn damage_in_turn(scratch: &Scratch, script: &str) {
    let mut random = Xoshiro256PlusPlus::seed_from_u64(6);
    let whole = scratch.snapshot("h");
    let expected = scratch.value(&["eval", script, "--home", "h"], "");
    let draft = scratch.value(&["diff", "draft", "--home", "h"], "");
    assert_ne!(draft, json!([]));
    let files = Vec::from_iter(
        whole
            .iter()
            .filter_map(|(path, bytes)| Some((path, bytes.as_ref()?))),
    );
    for case in 0..common::cases(100).max(5 * files.len() as u64) as usize {
        let (path, original) = files[case % files.len()];
        let mut damaged = whole.clone();
        let mut bytes = original.clone();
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
        restore(scratch, "h", &damaged);
        let place = format!("round {round}, byte {at} of {path}");
        let output = scratch.run(&["eval", script, "--home", "h", "--json"], "");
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
            let found = scratch.value(&["diff", "draft", "--home", "h"], "");
            assert_eq!(found, draft, "{place}");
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
        json!({"format": 3, "layout": "unknown"}).to_string(),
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
