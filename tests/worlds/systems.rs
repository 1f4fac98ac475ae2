//! The functions of `kb`, `fs`, `log` and `counter`, and how each merges.

use crate::common::expect::{all_fail, gives};
use crate::common::world;

#[test]
fn kb_stores_data_by_value() {
    gives(
        r#"let m = #{xs: [1]}; kb::put("a/2", m); m.xs.push(2); kb::put("a/1", ()); kb::put("b", 'c'); kb::put("", 0);
           kb::put("gone", 1); kb::delete("gone"); kb::delete("never");
           [kb::get("none"), kb::has("none"), kb::has("a/1"), kb::keys("a/"), kb::keys(""), kb::scan("a/")]"#,
        r#"[null, false, true, ["a/1", "a/2"], ["", "a/1", "a/2", "b"], {"a/1": null, "a/2": {"xs": [1]}}]"#,
    );
}

#[test]
fn only_data_is_stored() {
    for value in [
        "|| 1",
        "world::current()",
        "[#{a: normal(0, 1)}]",
        "world::snapshot()",
        "1..3",
    ] {
        let scripts = [
            format!("kb::put(\"k\", {value})"),
            format!("log::append({value})"),
            format!("fs::write(\"f\", {value})"),
        ];
        all_fail(
            &world(),
            "not_data",
            &scripts.each_ref().map(String::as_str),
        );
    }
    all_fail(
        &world(),
        "bad_argument",
        &[
            "kb::put(1, 1)",
            "fs::write(\"f\", 1)",
            "counter::add(\"c\", 1.5)",
        ],
    );
}

#[test]
fn fs_holds_text_and_bytes() {
    gives(
        r#"fs::write("b/./x.txt", "é"); fs::write("b/../a.bin", blob(2, 255)); fs::write("bb", ""); fs::write("c", ""); fs::remove("c");
           [fs::read("b//x.txt"), fs::read_blob("b/x.txt").len(), fs::read_blob("a.bin") == blob(2, 255), fs::exists("c"),
            fs::list(""), fs::list("b"), fs::list("b/"), fs::list("b/."), code_of(|| fs::read("c")), code_of(|| fs::read("a.bin"))]"#,
        r#"["é", 2, true, false, ["a.bin", "b/x.txt", "bb"], ["b/x.txt", "bb"], ["b/x.txt"], ["b/x.txt"], "not_found", "bad_argument"]"#,
    );
}

#[test]
fn a_path_cannot_leave_the_root() {
    for path in ["../x", "a/../../x", "/x"] {
        let calls = [
            "read(P)",
            "read_blob(P)",
            "exists(P)",
            "remove(P)",
            "list(P)",
            "write(P, \"\")",
        ];
        let scripts = calls.map(|call| format!("fs::{}", call.replace('P', &format!("{path:?}"))));
        all_fail(
            &world(),
            "bad_argument",
            &scripts.each_ref().map(String::as_str),
        );
    }
}

#[test]
fn the_childs_log_entries_follow_the_parents() {
    gives(
        r#"log::append(0); let w = world::fork(); w.run(|| { log::append("same"); log::append(2); }); log::append("same");
           let diff = w.diff().map(|change| [change.key, change.after]); w.merge(); [diff, log::entries(), log::len()]"#,
        r#"[[[1, "same"], [2, 2]], [0, "same", "same", 2], 4]"#,
    );
}

#[test]
fn counters_add_up_and_an_overflow_changes_nothing() {
    gives(
        r#"counter::add("n", 10); let w = world::fork(); counter::add("n", -10); w.run(|| counter::add("n", -10));
           [w.conflicts(), w.merge().status, counter::get("n"), counter::get("none")]"#,
        r#"[[], "merged", -10, 0]"#,
    );
    gives(
        r#"let w = world::fork(); counter::add("n", 1); w.run(|| { kb::put("k", 1); counter::add("n", 9223372036854775807); });
           [code_of(|| w.merge()), kb::has("k"), counter::get("n"), w.describe().status]"#,
        r#"["runtime", false, 1, "open"]"#,
    );
}

#[test]
fn the_same_change_is_no_conflict_and_an_edit_against_a_deletion_is_one() {
    gives(
        r#"kb::put("a", 0); kb::put("b", 0); fs::write("f", "0"); let w = world::fork();
           let change = || { kb::put("a", [ln(-1.0)]); kb::delete("b"); kb::put("c", #{x: 1}); fs::write("f", "1"); };
           w.run(change); change.call(); w.conflicts()"#,
        "[]",
    );
    gives(
        r#"kb::put("a", #{x: #{y: 0}}); fs::write("f", "0"); let w = world::fork();
           kb::put("a", #{x: #{}}); fs::write("f", "1"); w.run(|| { kb::put("a", #{x: #{y: 1}}); fs::remove("f"); }); w.conflicts()"#,
        r#"[{"system": "fs", "key": "f", "field": [], "base": "0", "parent": "1", "child": null},
            {"system": "kb", "key": "a", "field": ["x", "y"], "base": 0, "parent": null, "child": 1}]"#,
    );
}

#[test]
fn different_maps_under_one_new_key_conflict() {
    gives(
        r#"let w = world::fork(); kb::put("k", #{a: 1}); w.run(|| kb::put("k", #{b: 1})); w.conflicts().map(|c| [c.key, c.field])"#,
        r#"[["k", []]]"#,
    );
}

#[test]
fn a_winner_takes_only_the_lines_that_conflict() {
    for (side, middle) in [("parent", "P"), ("child", "C")] {
        gives(
            &format!(
                r#"fs::write("f", "1\r\n2\r\n3\r\n4\r\n5"); let w = world::fork(); fs::write("f", "p\r\n2\r\nP\r\n4\r\n5");
                   w.run(|| fs::write("f", "1\r\n2\r\nC\r\n4\r\nc"));
                   [code_of(|| w.merge()), w.merge(#{{on_conflict: "{side}"}}).status, fs::read("f")]"#
            ),
            &format!(r#"["conflict", "merged", "p\r\n2\r\n{middle}\r\n4\r\nc"]"#),
        );
    }
}

#[test]
fn a_file_and_a_folder_of_one_name_conflict() {
    let cases = [
        ("a", "a/b", "parent", "a"),
        ("a", "a/b", "child", "a/b"),
        ("a/b", "a", "parent", "a/b"),
        ("a/b", "a", "child", "a"),
    ];
    for (parent, child, side, kept) in cases {
        for (settle, list) in [("merge", "fs::list()"), ("refresh", "w.run(|| fs::list())")] {
            gives(
                &format!(
                    r#"let w = world::fork(); fs::write("{parent}", ""); w.run(|| fs::write("{child}", ""));
                       let code = code_of(|| w.{settle}()); w.{settle}(#{{on_conflict: "{side}"}}); [code, {list}]"#
                ),
                &format!(r#"["conflict", ["{kept}"]]"#),
            );
        }
    }
    gives(
        r#"fs::write("a/b", ""); let w = world::fork(); fs::write("c", ""); w.run(|| { fs::remove("a/b"); fs::write("a", ""); });
           w.merge(); fs::list()"#,
        r#"["a", "c"]"#,
    );
}
