//! Runs, named worlds, review tokens and `resume`, each command in a process of its own.

use crate::common::cli::Scratch;
use serde_json::{Value, json};

struct Home(Scratch);

impl Home {
    fn new() -> Self {
        Self(Scratch::new())
    }

    fn words(line: &str) -> Vec<&str> {
        line.split(' ').chain(["--home", "h"]).collect()
    }

    /// The value of a command, whose words are parted by spaces, given `script` on stdin.
    #[track_caller]
    fn value(&self, line: &str, script: &str) -> Value {
        self.0.value(&Self::words(line), script)
    }

    #[track_caller]
    fn code(&self, line: &str, script: &str) -> Value {
        self.0.error(&Self::words(line), script)["code"].clone()
    }

    #[track_caller]
    fn eval(&self, world: &str, script: &str) -> Value {
        self.0
            .value(&["eval", script, "--world", world, "--home", "h"], "")
    }

    fn column(&self, command: &str, field: &str) -> Value {
        self.value(command, "")
            .as_array()
            .unwrap()
            .iter()
            .map(|row| row[field].clone())
            .collect()
    }

    fn token(&self, world: &str) -> String {
        self.0.json(&["diff", world, "--home", "h"], "")["review"]
            .as_str()
            .unwrap()
            .into()
    }
}

#[test]
fn each_policy_settles_a_run_in_its_own_way() {
    let home = Home::new();
    for policy in ["automatic", "review", "discard", "deferred"] {
        let script = format!("let local = 1; world::fork(); kb::put({policy:?}, 1); 7");
        assert_eq!(
            home.value(&format!("run - --settle {policy} --name {policy}"), &script),
            7
        );
    }
    assert_eq!(
        home.code("run -", "kb::put(\"failed\", 1); throw 1"),
        "thrown"
    );
    assert_eq!(
        home.column("runs", "status"),
        json!(["merged", "review", "discarded", "deferred", "failed"])
    );
    assert_eq!(
        home.column("worlds", "name"),
        json!(["main", "deferred", "review"])
    );
    assert_eq!(
        home.eval("main", "[kb::keys(\"\"), is_def_var(\"local\")]"),
        json!([["automatic"], false])
    );

    assert_eq!(home.code("merge deferred", ""), "not_granted");
    assert_eq!(home.code("release review", ""), "bad_argument");
    assert_eq!(
        home.value("release deferred", ""),
        home.value("release deferred", "")
    );
    assert_eq!(
        home.value("merge review", ""),
        home.value("merge review", "")
    );
    assert_eq!(home.code("discard review", ""), "already_settled");
    assert_eq!(
        home.eval("main", "kb::keys(\"\")"),
        json!(["automatic", "deferred", "review"])
    );
}

#[test]
fn a_name_is_not_taken_twice() {
    let home = Home::new();
    home.value("fork draft", "");
    for line in ["fork draft", "fork main", "run - --name draft"] {
        assert_eq!(home.code(line, "1"), "bad_argument", "{line}");
    }
    for line in [
        "diff absent",
        "merge absent",
        "resume absent",
        "resume draft",
        "fork a --from absent",
    ] {
        assert_eq!(home.code(line, ""), "not_found", "{line}");
    }
    (0..3).for_each(|_| drop(home.value("run -", "1")));
    assert_eq!(
        home.column("runs", "name"),
        json!(["run-1", "run-2", "run-3"])
    );
    home.value("discard draft", "");
    home.value("fork draft", "");
}

#[test]
fn a_fork_keeps_its_basis_while_its_parent_moves_on() {
    let home = Home::new();
    home.eval(
        "main",
        r#"let x = 1; kb::put("a", 1); kb::put("gone", 1); fs::write("f", "1\n2\n3\n4\n5\n")"#,
    );
    home.value("fork outer", "");
    home.value("fork inner --from outer", "");
    home.eval(
        "main",
        r#"x = 2; kb::delete("gone"); fs::write("f", "one\n2\n3\n4\n5\n")"#,
    );
    home.eval(
        "inner",
        r#"kb::put("a", x + 10); fs::write("f", "1\n2\n3\n4\nfive\n")"#,
    );
    assert_eq!(home.code("merge outer", ""), "open_children");
    home.value("merge inner", "");
    assert_eq!(
        home.value("diff outer", "")[1],
        json!({"system": "kb", "key": "a", "before": 1, "after": 11})
    );
    home.value("merge outer", "");
    assert_eq!(
        home.eval("main", r#"[x, kb::scan(""), fs::read("f")]"#),
        json!([2, {"a": 11}, "one\n2\n3\n4\nfive\n"])
    );
}

#[test]
fn a_conflict_changes_nothing_until_a_side_is_chosen() {
    for (side, expected) in [("parent", 2), ("child", 1)] {
        let home = Home::new();
        home.value(
            "run - --settle review --name draft",
            r#"kb::put("k", 1); counter::add("n", 1)"#,
        );
        home.eval("main", r#"kb::put("k", 2)"#);
        assert_eq!(home.code("merge draft", ""), "conflict");
        assert_eq!(home.eval("main", r#"counter::get("n")"#), 0);
        home.value("merge draft --only counter", "");
        home.value(&format!("merge draft --on-conflict {side}"), "");
        assert_eq!(
            home.eval("main", r#"[kb::get("k"), counter::get("n")]"#),
            json!([expected, 1])
        );
    }
}

#[test]
fn a_review_token_stands_for_one_worlds_changes() {
    let home = Home::new();
    for name in ["a", "b"] {
        home.value(
            &format!("run - --settle review --name {name}"),
            r#"kb::put("k", 1)"#,
        );
    }
    let token = home.token("a");
    assert_eq!(
        home.code(&format!("merge b --reviewed {token}"), ""),
        "stale_review"
    );
    home.eval("a", r#"kb::put("k", 1.0)"#);
    assert_eq!(
        home.code(&format!("merge a --reviewed {token}"), ""),
        "stale_review"
    );
    assert_eq!(home.eval("main", r#"kb::has("k")"#), false);

    let token = home.token("a");
    home.eval("main", r#"kb::put("unrelated", 1)"#);
    home.eval("a", r#"kb::get("k")"#);
    home.value(&format!("merge a --reviewed {token}"), "");
    assert_eq!(home.eval("main", r#"type_of(kb::get("k"))"#), "f64");
}

#[test]
fn a_failed_run_resumes_inside_a_callback_with_the_money_that_is_left() {
    let home = Home::new();
    home.0.write(
        "ask.sh",
        "echo >> calls; test $(wc -l < calls) -ne 3 && cat",
    );
    let tool = "--tool ask=./ask.sh --tool-cost ask=tokens:10";
    std::fs::set_permissions(
        home.0.path("ask.sh"),
        std::os::unix::fs::PermissionsExt::from_mode(0o755),
    )
    .unwrap();
    let script = r#"
        fn work(i) { let got = tool::ask(i)[0]; log::append(got); savepoint(`item ${i}`, got * 2) }
        [[1, 2, 3, 4].map(|i| work(i)), log::entries()]
    "#;
    assert_eq!(
        home.code(
            &format!("run - --name job --budget tokens=100 {tool}"),
            script
        ),
        "tool_failed"
    );
    assert_eq!(home.column("runs", "savepoint"), json!(["item 2"]));
    assert_eq!(home.code("merge job", ""), "already_settled");
    let left = home
        .eval("main", "assert_eq(log::len(), 0); budget::balance().tokens")
        .as_i64()
        .unwrap();
    // Resuming without the tool fails, and loses nothing.
    home.code("resume job", "");
    assert_eq!(
        home.value(&format!("resume job {tool}"), ""),
        json!([[2, 4, 6, 8], [1, 2, 3, 4]])
    );
    assert_eq!(home.code("resume job", ""), "already_settled");
    assert_eq!(
        home.eval("main", "[log::len(), budget::balance().tokens]"),
        json!([4, left - 20])
    );
    let id = home.column("runs", "id")[0].clone();
    assert_eq!(home.column("receipts", "within"), Value::from(vec![id; 5]));
}

#[test]
fn a_resumed_run_that_conflicts_is_kept_for_review() {
    let home = Home::new();
    home.code(
        "run - --name job --tool t=false",
        r#"kb::put("k", 1); savepoint("s", ()); tool::t()"#,
    );
    home.eval("main", r#"kb::put("k", 2)"#);
    let error = home.0.error(&Home::words("resume job --tool t=cat"), "");
    assert!(
        error["code"] == "conflict" && error["message"].as_str().unwrap().contains("job"),
        "{error}"
    );
    assert_eq!(home.column("runs", "status"), json!(["review"]));
    assert_eq!(home.code("resume job", ""), "already_settled");
    home.value("merge job --on-conflict child", "");
    assert_eq!(home.eval("main", r#"kb::get("k")"#), 1);
}

#[test]
fn a_run_without_a_savepoint_or_a_discarded_one_cannot_be_resumed() {
    let home = Home::new();
    home.code("run - --name bare", "throw 1");
    home.code("run - --name dropped", r#"savepoint("s", ()); throw 1"#);
    assert_eq!(home.code("run - --name dropped", "1"), "bad_argument");
    home.value("discard dropped", "");
    assert_eq!(
        [
            home.code("resume bare", ""),
            home.code("resume dropped", "")
        ],
        ["not_found", "already_settled"]
    );
}

#[test]
fn a_run_in_a_named_world_settles_there() {
    let home = Home::new();
    home.value("fork draft", "");
    home.code(
        "run - --world draft --name job --tool t=false",
        r#"savepoint("s", ()); kb::put("k", tool::t(1))"#,
    );
    home.value("resume job --tool t=cat", "");
    assert_eq!(
        [
            home.eval("draft", r#"kb::get("k")"#),
            home.eval("main", r#"kb::get("k")"#)
        ],
        [json!([1]), json!(null)]
    );
}

#[test]
fn a_limit_keeps_the_savepoint_and_data_is_not_needed_again() {
    let home = Home::new();
    home.0.write("t.csv", "x\n1\n2\n");
    let script = r#"let sum = 0; savepoint("s", ()); for i in 0..100000 { sum += t[i % 2].x } sum"#;
    assert_eq!(
        home.code("run - --name job --data t=t.csv --max-fuel 20000", script),
        "limit_fuel"
    );
    std::fs::remove_file(home.0.path("t.csv")).unwrap();
    assert_eq!(home.value("resume job", ""), 150_000);
}

#[test]
fn money_is_minted_only_for_a_command_that_is_accepted_and_reaches_its_run() {
    let scratch = Scratch::new();
    let paying = |args: &[&'static str]| [args, &["--home", "h", "--budget", "tokens=3"]].concat();
    scratch.value(&paying(&["check", "-"]), "1");
    scratch.error(&paying(&["resume", "absent"]), "");
    scratch.error(&paying(&["run", "-", "--name", "no name"]), "1");
    assert_eq!(
        scratch.value(&["eval", "budget::balance()", "--home", "h"], ""),
        json!({})
    );

    scratch.value(&["fork", "a", "--home", "h"], "");
    let script = r#"savepoint("s", ()); budget::spend(#{tokens: 5}); budget::balance().tokens"#;
    let error = scratch.error(
        &paying(&["run", "-", "--world", "a", "--name", "job"]),
        script,
    );
    assert_eq!(error["code"], "budget_exceeded");
    assert_eq!(scratch.value(&paying(&["resume", "job"]), ""), 1);
}

#[test]
fn a_run_in_a_following_world_sees_its_counters_as_they_are_now() {
    let scratch = Scratch::new();
    let setup = r#"world::fork(#{mode: "following"}).transfer("f"); counter::add("c", 5)"#;
    scratch.value(&["eval", setup, "--home", "h"], "");
    let script = r#"counter::add("c", 1); counter::get("c")"#;
    assert_eq!(
        [0, 1].map(|_| scratch.value(&["run", "-", "--world", "f", "--home", "h"], script)),
        [6, 7]
    );
    scratch.value(&["merge", "f", "--home", "h"], "");
    assert_eq!(
        scratch.value(&["eval", r#"counter::get("c")"#, "--home", "h"], ""),
        7
    );
}

#[test]
fn a_review_token_tells_a_deleted_key_from_an_empty_one() {
    let main = crate::common::world();
    crate::common::show(&main, r#"kb::put("k", 1)"#);
    let fork = main.fork().unwrap();
    let [emptied, deleted] = [r#"kb::put("k", ())"#, r#"kb::delete("k")"#]
        .map(|edit| fork.eval(edit).and_then(|_| fork.review()).unwrap().token);
    assert_ne!(emptied, deleted);
}

#[test]
fn a_resumed_run_reports_the_seed_that_it_draws_from() {
    let scratch = Scratch::new();
    let script = r#"savepoint("s", ()); tool::t(); sample(normal(0, 1))"#;
    let seed = u64::MAX.to_string();
    let run = ["run", "-", "--name", "job", "--seed", &seed];
    scratch.error(
        &[&run[..], &["--home", "h", "--tool", "t=false"]].concat(),
        script,
    );
    let resumed = scratch.json(&["resume", "job", "--home", "h", "--tool", "t=cat"], "");
    assert_eq!(resumed["seed"], u64::MAX);
    let whole = scratch.value(
        &[&run[..], &["--home", "other", "--tool", "t=cat"]].concat(),
        script,
    );
    assert_eq!(resumed["value"], whole);
}
