//! `--in` and `--out`.

use manyworlds::{FolderOptions, MergeOptions, RunOptions, RunStatus};
use serde_json::{Value, json};

use crate::common::{self, cli::Scratch, show};
use crate::folders::{listed, names, read};

/// The reply to a command in the home `h`. The command's words have no spaces.
#[track_caller]
fn reply(scratch: &Scratch, command: &str, script: &str) -> Value {
    let words = Vec::from_iter(command.split(' ').chain(["--home", "h"]));
    scratch.json(&words, script)
}

#[track_caller]
fn succeeds(scratch: &Scratch, command: &str, script: &str) -> Value {
    let reply = reply(scratch, command, script);
    assert!(reply.get("error").is_none(), "{reply}");
    reply
}

#[track_caller]
fn in_main(scratch: &Scratch, code: &str) -> Value {
    scratch.value(&["eval", code, "--home", "h"], "")
}

#[test]
fn a_run_loads_and_saves_folders_and_can_be_repeated() {
    let script = r#"fs::write("a", fs::read("a") + "!")"#;
    let scratch = Scratch::new();
    scratch.write("d/a", "1");
    scratch.value(&["run", "-", "--in", "d", "--out", "d"], script);
    assert_eq!(read(&scratch, "d/a"), "1!");
    scratch.error(
        &["run", "-", "--in", "d", "--out", "d"],
        &format!("{script}; throw 1"),
    );
    for _ in 0..2 {
        scratch.value(
            &["run", "-", "--in", "d", "--out", "o", "--home", "h"],
            script,
        );
        assert_eq!(
            [read(&scratch, "d/a"), read(&scratch, "o/a")],
            ["1!", "1!!"]
        );
    }
}

#[test]
fn a_run_whose_export_is_refused_is_kept() {
    let scratch = Scratch::new();
    scratch.write("d/a", "1");
    let options = [
        "--in",
        "d",
        "--out",
        "d",
        "--home",
        "h",
        "--name",
        "job",
        "--tool",
        "edit=echo mine > d/a; echo 0",
    ];
    let error = scratch.error(
        &[&["run", "-"], &options[..]].concat(),
        r#"tool::edit(); fs::write("a", "2")"#,
    );
    assert!(
        error["code"] == "conflict" && error["message"].as_str().unwrap().contains("\"job\""),
        "{error}"
    );
    let changes = scratch.value(&["export", "o", "--world", "job", "--home", "h"], "");
    assert_eq!(changes, json!([{"path": "a", "action": "add"}]));
    assert_eq!(
        [read(&scratch, "d/a"), read(&scratch, "o/a")],
        ["mine\n", "2"]
    );
}

#[test]
fn a_resumed_run_knows_what_it_read() {
    let scratch = Scratch::new();
    scratch.write("d/a", "1");
    let script = r#"savepoint("s", ()); fs::write("a", tool::t())"#;
    scratch.error(
        &[
            "run", "-", "--in", "d", "--home", "h", "--name", "job", "--tool", "t=false",
        ],
        script,
    );
    scratch.value(
        &[
            "resume",
            "job",
            "--out",
            "d",
            "--home",
            "h",
            "--tool",
            "t=echo '\"2\"'",
        ],
        "",
    );
    assert_eq!(read(&scratch, "d/a"), "2");
}

#[test]
fn a_run_that_renames_a_file_can_be_repeated_on_any_input() {
    let script = r#"fs::write("b", fs::read("a")); fs::remove("a")"#;
    let scratch = Scratch::new();
    for (folder, text) in [("d", "1"), ("d", "1"), ("d", "2"), ("e", "3"), ("d", "2")] {
        scratch.write(&format!("{folder}/a"), text);
        scratch.value(
            &["run", "-", "--in", folder, "--out", "o", "--home", "h"],
            script,
        );
        assert_eq!(
            (read(&scratch, "o/b").as_str(), scratch.snapshot("o").len()),
            (text, 1)
        );
    }
}

#[test]
fn a_resumed_run_does_not_write_its_input_before_its_review() {
    let scratch = Scratch::new();
    scratch.write("d/a", "1");
    let run = [
        "run", "-", "--in", "d", "--settle", "review", "--name", "job", "--home", "h", "--tool",
        "t=false",
    ];
    scratch.error(
        &run,
        r#"fs::write("a", "2"); savepoint("s", ()); tool::t()"#,
    );
    let resume = |folder| {
        [
            "resume", "job", "--out", folder, "--home", "h", "--tool", "t=echo 1",
        ]
    };
    assert_eq!(scratch.error(&resume("d"), "")["code"], "bad_argument");
    scratch.value(&resume("o"), "");
    assert_eq!([read(&scratch, "d/a"), read(&scratch, "o/a")], ["1", "2"]);
}

#[test]
fn a_run_on_each_of_two_projects_gives_each_its_own_result() {
    let scratch = Scratch::new();
    for folder in ["a", "a", "b", "b", "a"] {
        scratch.write(&format!("{folder}/f"), folder);
        let args = ["run", "-", "--in", folder, "--out", folder, "--home", "h"];
        scratch.value(&args, r#"fs::write("report", "about " + fs::read("f"))"#);
        assert_eq!(
            [
                read(&scratch, "a/report"),
                read(&scratch, &format!("{folder}/report"))
            ],
            ["about a".into(), format!("about {folder}")]
        );
    }
}

#[test]
fn the_input_is_the_runs_alone_and_the_output_has_nothing_of_the_parents() {
    let scratch = Scratch::new();
    for path in ["d/same", "d/gone", "d/secret", "d/x/inner"] {
        scratch.write(path, "input");
    }
    let paths = r#"["same", "gone", "x", "other", "done"]"#;
    in_main(
        &scratch,
        &format!(r#"for path in {paths} {{ fs::write(path, "main") }}"#),
    );
    let script = r#"
        let fork = world::fork();
        fork.run(|| fs::write("same", fs::read("same") + fs::read("other")));
        fork.merge();
        fs::remove("gone");
        fs::rename("secret", "moved");
        fs::write("done", "main");
        fs::write("new", "run");
        kb::put("k", 1);
    "#;
    succeeds(&scratch, "run - --in d --out o", script);
    assert_eq!(
        names(&scratch, "o"),
        ["done", "moved", "new", "same", "x", "x/inner"]
    );
    assert_eq!(read(&scratch, "o/same"), "inputmain");
    assert_eq!(
        in_main(&scratch, r#"[fs::list(), fs::read("same"), kb::get("k")]"#),
        json!([["done", "gone", "new", "other", "same", "x"], "main", 1])
    );
    // The parent mirrors nothing, and does not take the Run's output for its own files.
    let import = reply(&scratch, "import o --dry-run", "");
    assert_eq!(import["error"]["code"], "conflict");
    scratch.write("e/f", "e");
    succeeds(&scratch, "import e", "");
}

#[test]
fn a_run_that_changed_its_input_is_kept_until_that_is_exported() {
    let scratch = Scratch::new();
    scratch.write("d/a", "1\n2\n3\n");
    scratch.write("d/b", "b");
    let reads = succeeds(&scratch, "run - --in d", r#"kb::put("b", fs::read("b"))"#);
    assert!(reads.get("warnings").is_none(), "{reads}");

    let script = r#"fs::write("a", "one\n2\n3\n"); kb::put("k", 1)"#;
    let edits = succeeds(&scratch, "run - --in d --name job", script);
    assert!(edits["warnings"][0].to_string().contains("--world job"));
    assert_eq!(
        in_main(&scratch, "[fs::list(), kb::keys()]"),
        json!([[], ["b"]])
    );
    assert_eq!(
        succeeds(&scratch, "diff job", "")["value"][0],
        json!({"system": "fs", "key": "a", "before": "1\n2\n3\n", "after": "one\n2\n3\n"})
    );

    assert_eq!(
        succeeds(&scratch, "merge job", "")["value"]["status"],
        "open"
    );
    scratch.write("d/a", "1\n2\nthree\n");
    succeeds(&scratch, "export d --world job", "");
    assert_eq!(read(&scratch, "d/a"), "one\n2\nthree\n");
    assert_eq!(
        succeeds(&scratch, "merge job", "")["value"]["status"],
        "merged"
    );
    assert_eq!(
        in_main(&scratch, "[fs::list(), kb::keys()]"),
        json!([[], ["b", "k"]])
    );
}

#[test]
fn a_deletion_from_the_input_is_work_that_no_merge_drops() {
    let scratch = Scratch::new();
    scratch.write("d/a", "1");
    let script = r#"fs::remove("a")"#;
    succeeds(&scratch, "run - --in d --out o", script);
    succeeds(&scratch, "run - --in d --name job", script);
    for merge in ["merge job --only fs", "merge job"] {
        let reply = succeeds(&scratch, merge, "");
        assert!(reply["warnings"][0].to_string().contains("--world job"));
    }
    succeeds(&scratch, "export d --world job", "");
    assert!(names(&scratch, "d").is_empty());
    succeeds(&scratch, "merge job", "");
    let worlds = succeeds(&scratch, "worlds", "");
    assert_eq!(worlds["value"].as_array().unwrap().len(), 1);
}

#[test]
fn a_release_drops_no_edit_of_the_input() {
    let scratch = Scratch::new();
    scratch.write("d/a", "1");
    let run = "run - --in d --settle deferred --name job";
    succeeds(&scratch, run, r#"fs::write("a", "2")"#);
    succeeds(&scratch, "release job", "");
    succeeds(&scratch, "export o --world job", "");
    assert_eq!(read(&scratch, "o/a"), "2");
    assert_eq!(
        succeeds(&scratch, "release job", "")["value"]["status"],
        "merged"
    );
    assert_eq!(in_main(&scratch, "fs::list()"), json!([]));
}

#[test]
fn a_kept_run_keeps_its_input_through_a_refresh() {
    let scratch = Scratch::new();
    scratch.write("d/a", "1");
    scratch.write("d/b", "1");
    let main = common::world();
    let mut run = main.start_run("job", &RunOptions::new()).unwrap();
    run.import(scratch.path("d"), &FolderOptions::new())
        .unwrap();
    run.evaluate(r#"fs::write("a", "2")"#).result.unwrap();
    let kept = run.world().clone();
    run.settle().unwrap();
    assert_eq!(kept.run_info().unwrap().status, RunStatus::Review);

    show(&main, r#"fs::write("b", "main"); fs::write("c", "main")"#);
    kept.refresh(&MergeOptions::new()).unwrap();
    let all = "fs::list().map(|path| fs::read(path))";
    assert_eq!(show(&kept, all), r#"["2", "1", "main"]"#);
    assert_eq!(kept.unsaved_files(), ["a"]);
    assert_eq!(listed(kept.export(scratch.path("d"))), "Change a");
    kept.merge().unwrap();
    assert_eq!(show(&main, all), r#"["main", "main"]"#);
}

#[test]
fn a_run_that_is_discarded_never_writes_to_its_input() {
    let scratch = Scratch::new();
    scratch.write("p/d/a", "1");
    scratch.write("p/d/b", "1");
    let before = scratch.snapshot("p/d");
    let script = r#"
        savepoint("s", ()); tool::t();
        fs::write("a", "2"); fs::remove("b"); fs::write("d/new", "2");
    "#;
    let run = "run - --in p/d --settle discard";
    for out in ["p/d", "p/d/../d/", "p/d/inner", "p"] {
        let reply = succeeds(&scratch, &format!("{run} --tool t=cat --out {out}"), script);
        assert!(
            reply["warnings"][0].to_string().contains("d/new"),
            "{reply}"
        );
    }
    reply(
        &scratch,
        &format!("{run} --tool t=false --name job"),
        script,
    );
    succeeds(&scratch, "resume job --tool t=cat --out p/d", "");
    assert_eq!(scratch.snapshot("p/d"), before);
    assert_eq!(read(&scratch, "p/a"), "2");
}

#[test]
fn a_preview_gives_up_no_edit_and_leaves_the_mirror_alone() {
    let scratch = Scratch::new();
    scratch.write("d/a", "1");
    succeeds(&scratch, "import d", "");
    in_main(&scratch, r#"fs::write("a", "2")"#);
    succeeds(&scratch, "run - --out preview", "1");
    succeeds(
        &scratch,
        "run - --in d --out other",
        r#"fs::write("a", "3")"#,
    );
    succeeds(&scratch, "import d", "");
    succeeds(&scratch, "export d", "");
    let texts = ["d/a", "preview/a", "other/a"].map(|path| read(&scratch, path));
    assert_eq!(texts, ["2", "2", "3"]);
}

#[test]
fn out_replaces_what_it_did_not_write_only_when_told_to() {
    let scratch = Scratch::new();
    scratch.write("d/.gitignore", "a");
    scratch.write("d/a", "1");
    scratch.write("o/a", "someone's");
    let run = ["run", "-", "--in", "d", "--all", "--out", "o"];
    let error = scratch.error(&run, "1");
    assert_eq!(error["code"], "conflict");
    assert!(error["hint"].to_string().contains("--overwrite"), "{error}");
    scratch.value(&[&run[..], &["--overwrite"]].concat(), "1");
    assert_eq!(read(&scratch, "o/a"), "1");
}

#[test]
fn changes_that_nothing_keeps_get_a_warning() {
    let scratch = Scratch::new();
    scratch.write("in/a", "old");
    let warnings = |more: &[&str], script| {
        let reply = scratch.json(&[&["run", "-", "--in", "in"], more].concat(), script);
        reply["warnings"].to_string()
    };
    let edit = r#"fs::write("a", "new")"#;
    assert!(warnings(&[], edit).contains("--out DIR saves them"));
    assert_eq!(warnings(&[], r#"fs::read("a")"#), "null");
    assert_eq!(warnings(&["--settle", "discard"], edit), "null");
    assert_eq!(warnings(&["--out", "out"], edit), "null");
}
