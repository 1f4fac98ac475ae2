//! `fs::glob`, `fs::grep`, `fs::edit` and `fs::append`.

use rand::SeedableRng;
use rand::seq::IndexedRandom;
use rand_xoshiro::Xoshiro256PlusPlus;
use serde_json::json;

use crate::common::expect::{failure, gives, gives_in, value};
use crate::common::world;
use crate::library::all_refused;

#[test]
fn a_glob_crosses_folders_only_with_two_stars() {
    let world = world();
    value(
        &world,
        r#"for path in ["a.py", ".env", "src/b.py", "src/x/c.py", "src/d.rs", "src2/e.py"] { fs::write(path, "x"); }"#,
    );
    for (glob, paths) in [
        ("*", r#"[".env", "a.py"]"#),
        (
            "**/*.py",
            r#"["a.py", "src/b.py", "src/x/c.py", "src2/e.py"]"#,
        ),
        ("./src/*.{py,rs}", r#"["src/b.py", "src/d.rs"]"#),
        ("src/", r#"["src/b.py", "src/d.rs", "src/x/c.py"]"#),
        ("src?/[d-f].py", r#"["src2/e.py"]"#),
        ("a.py", r#"["a.py"]"#),
        ("b.py", "[]"),
    ] {
        gives_in(&world, &format!("fs::glob({glob:?})"), paths);
        let grep = format!("fs::grep(`x`, {glob:?}).map(|hit| hit.path)");
        gives_in(&world, &grep, paths);
    }
    all_refused(&[r#"fs::glob("[a")"#, r#"fs::glob("/src/*")"#, "fs::glob(1)"]);
}

#[test]
fn grep_finds_what_a_search_of_each_line_finds() {
    let mut rng = Xoshiro256PlusPlus::seed_from_u64(1);
    let world = world();
    let patterns = [
        "a", "^$", "", r"\s$", "^b.*a$", r"a\s+b", "a[^b]", r"\Aa", r"b\z", r"\bé", "(?s)a.b", "x*",
    ];
    for len in (0..30).chain([400]) {
        let pieces = ["a", "b", "é", " ", "\n", "\n", "\r\n"];
        let text = String::from_iter((0..len).map(|_| *pieces.choose(&mut rng).unwrap()));
        value(&world, &format!(r#"fs::write("f", "\uFEFF" + {text:?})"#));
        for pattern in patterns {
            let regex = regex::Regex::new(pattern).unwrap();
            let matching = (1..)
                .zip(text.lines())
                .filter(|(_, line)| regex.is_match(line));
            let expected =
                matching.map(|(line, text)| json!({"path": "f", "line": line, "text": text}));
            assert_eq!(
                value(&world, &format!("fs::grep({pattern:?})")),
                json!(Vec::from_iter(expected)),
                "{pattern} in {text:?}"
            );
        }
    }
}

#[test]
fn grep_passes_over_binary_files() {
    gives(
        r#"fs::write("nul", "key\n\x00"); fs::write("bytes", "key".to_blob() + blob(1, 255)); fs::write("text", "key");
           fs::grep("key").map(|hit| hit.path)"#,
        r#"["text"]"#,
    );
    all_refused(&[r#"fs::grep("a\nb")"#, r#"fs::grep("(")"#]);
}

#[test]
fn an_edit_needs_exactly_one_place() {
    let world = world();
    value(&world, r#"fs::write("f", "x = 1\naaa é.*\nx = 1\n")"#);
    for (old, message, hint) in [
        ("x = 1", "2 places", "lines 1, 3"),
        ("aa", "2 places", "lines 2, 2"),
        ("y", "0 places", "exactly"),
        ("", "empty", "fs::append"),
    ] {
        let error = failure(&world, &format!(r#"fs::edit("f", {old:?}, "")"#));
        assert_eq!(error.code().to_string(), "bad_argument");
        assert!(error.message().contains(message), "{error}");
        assert!(error.hint().unwrap().contains(hint), "{error:?}");
    }
    gives_in(
        &world,
        r#"fs::edit("./f", "é.*\nx", "$1"); [fs::read("f"), code_of(|| fs::edit("g", "a", "b"))]"#,
        r#"["x = 1\naaa $1 = 1\n", "not_found"]"#,
    );
}

#[test]
fn an_edit_keeps_a_files_line_ends() {
    gives(
        r#"fs::write("f", "a\r\nb\r\n"); fs::edit("f", "a\nb", "c\nd"); fs::edit("f", "d", "d\ne"); fs::read("f")"#,
        r#""c\r\nd\r\ne\r\n""#,
    );
}

#[test]
fn appending_changes_only_the_worlds_own_copy() {
    gives(
        r#"fs::append("f", "a first line, not short\n"); let before = fs::read("f");
           let draft = world::fork(); draft.run(|| fs::append("f", "b"));
           let unmerged = fs::read("f"); draft.merge();
           fs::append("g", blob(1, 195)); fs::append("g", blob(1, 169));
           [before == unmerged, fs::read("f"), fs::read("g"), code_of(|| fs::append("f/g", "")), code_of(|| fs::append("f", 1))]"#,
        r#"[true, "a first line, not short\nb", "é", "bad_argument", "bad_argument"]"#,
    );
}

#[test]
fn a_glob_that_is_probably_meant_for_any_depth_gets_a_warning() {
    let world = world();
    value(
        &world,
        r#"for path in ["a.py", "src/b.py", "src/c.rs", "d.md"] { fs::write(path, "x"); }"#,
    );
    for (script, warnings) in [
        (r#"fs::grep("x", "*.py")"#, 1),
        (r#"fs::glob("*.rs")"#, 1),
        (r#"fs::glob("*.py")"#, 0),
        (r#"fs::grep("x", "*.md")"#, 0),
        (r#"fs::grep("x", "**/*.py")"#, 0),
    ] {
        assert_eq!(world.evaluate(script).warnings.len(), warnings, "{script}");
    }
}
