//! Who changed what, showing it, undoing it, and starting from it.

use manyworlds::{Code, Data, ForkOptions, MergeOptions, RunOptions, Settle, Side, World};
use rand::{RngExt, SeedableRng};
use rand_xoshiro::Xoshiro256PlusPlus;
use tempfile::tempdir;

use crate::common::{self, code, show};
use crate::home::{open, open_with};

/// Each commit as `ID BY WHAT`.
fn listed(world: &World) -> Vec<String> {
    let commits = world.history().unwrap().into_iter();
    Vec::from_iter(commits.map(|it| format!("{} {} {}", it.id, it.by, it.what)))
}

fn acting(world: &World, name: &str) -> World {
    world.acting_as(name).unwrap()
}

#[test]
fn each_change_of_the_systems_is_a_commit_with_its_author() {
    let home = tempdir().unwrap();
    let main = open(home.path());
    show(&main, r#"for k in "abcde" { kb::put(`${k}`, [1]); }"#);
    show(&main, r#"let only_a_variable = 1; kb::put("a", [1]);"#);
    code(&main, r#"kb::put("failed", 1); throw 1"#);
    let ada = acting(&main, "ada");
    let draft = ada.fork_named("draft").unwrap();
    show(&draft, r#"fs::write("f", "1"); log::append(1);"#);
    let job = r#"counter::add("n", 1); savepoint("s"); counter::add("m", 1);"#;
    ada.run(job, &RunOptions::new()).result.unwrap();
    acting(&main, "bob")
        .named("draft")
        .unwrap()
        .merge()
        .unwrap();
    drop((main, ada, draft));

    let main = open(home.path());
    let expected = [
        r#"3 bob merge draft: fs "f"; log +1"#,
        r#"2 ada merge run-1: counter "m", "n""#,
        r#"1 host eval: kb "a", "b", "c" and 2 more"#,
    ];
    assert_eq!(listed(&main), expected);
    let seen = "world::history().map(|c| `${c.id} ${c.by} ${c.what}`)";
    assert_eq!(
        main.eval(seen).unwrap(),
        Data::from_serde(expected).unwrap()
    );
    let run = main.run(seen, &RunOptions::new()).result.unwrap();
    assert_eq!(run, Data::from_serde(expected).unwrap());
    assert_eq!(
        Data::from(main.show_commit(3).unwrap())
            .get("changes")
            .unwrap()
            .to_string(),
        r#"[#{"after": "1", "before": (), "key": "f", "system": "fs"}, #{"after": 1, "before": (), "key": 0, "system": "log"}]"#
    );
    assert_eq!(main.show_commit(4).unwrap_err().code(), Code::NotFound);
}

#[test]
fn a_fork_has_only_its_own_history() {
    let home = tempdir().unwrap();
    let main = acting(&open(home.path()), "ada");
    show(&main, r#"kb::put("secret", 1); fs::write("public", "")"#);
    let proposes = r#"let w = world::fork(); w.run(|| kb::put("k", 1)); w.transfer("proposal");"#;
    show(&main, proposes);
    let kept = RunOptions::new().name("job").settle(Settle::Review);
    let job = r#"kb::put("a", 1); savepoint("s"); kb::put("b", 1);"#;
    main.run(job, &kept).result.unwrap();
    show(&main, r#"kb::put("later", 1)"#);
    let proposal = acting(&main, "bob").named("proposal").unwrap();
    proposal.refresh(&MergeOptions::new()).unwrap();

    let expected = [r#"2 bob refresh: kb "later""#, r#"1 ada transfer: kb "k""#];
    assert_eq!(listed(&proposal), expected);
    let job = main.named("job").unwrap();
    assert_eq!(listed(&job), [r#"1 ada run: kb "a", "b""#]);
    let confined = r#"world::fork(#{systems: ["fs"]}).run(|| world::history().map(|c| c.what))"#;
    assert_eq!(show(&main, confined), r#"["eval: fs \"public\""]"#);
}

#[test]
fn a_merge_that_a_failure_leaves_standing_is_stamped() {
    let home = tempdir().unwrap();
    let main = open(home.path());
    let forks = r#"let w = world::fork(); w.run(|| kb::put("k", 1));"#;
    show(&acting(&main, "ada"), forks);
    code(&acting(&main, "bob"), "w.merge(); throw 1");
    assert_eq!(listed(&main), [r#"1 bob eval: kb "k""#]);
}

#[test]
fn an_actor_is_one_line_of_text() {
    let main = common::world();
    for name in ["", " ", "a\nb", "\u{1b}[2J", &"x".repeat(300)] {
        assert_eq!(main.acting_as(name).unwrap_err().code(), Code::BadArgument);
    }
    let fork = acting(&main, "Zoë O'Neil").fork().unwrap();
    assert_eq!(fork.actor(), "Zoë O'Neil");
    assert_eq!(acting(&fork, "bob").parent().unwrap().actor(), "bob");
}

#[test]
fn a_revert_undoes_one_commit_and_keeps_the_later_ones() {
    let home = tempdir().unwrap();
    let main = open(home.path());
    for script in [
        r#"kb::put("p", #{price: 4, stock: 1}); kb::put("gone", 1); fs::write("f", "a\nb\nc\nd\n");"#,
        r#"kb::patch("p", #{price: 400}); kb::delete("gone"); kb::put("new", 1);
           fs::write("f", "A\nb\nc\nd\n"); counter::add("n", 5); log::append("bad");"#,
        r#"kb::patch("p", #{stock: 9}); fs::write("f", "A\nb\nc\nD\n"); counter::add("n", 2);"#,
    ] {
        show(&main, script);
    }
    let changes = acting(&main, "ada").revert(2, &MergeOptions::new());
    assert_eq!(changes.unwrap().len(), 5);
    drop(main);
    let main = open(home.path());
    let state = r#"[kb::scan(""), fs::read("f"), counter::get("n"), log::entries()]"#;
    assert_eq!(
        show(&main, state),
        r#"[#{"gone": 1, "p": #{"price": 4, "stock": 9}}, "a\nb\nc\nD\n", 2, ["bad"]]"#
    );
    assert!(listed(&main)[0].starts_with("4 ada revert 2: counter"));
}

#[test]
fn a_second_revert_subtracts_nothing_unless_the_first_was_reverted() {
    let home = tempdir().unwrap();
    let main = open(home.path());
    show(&main, r#"counter::add("n", 5)"#);
    show(&main, r#"counter::add("n", 2); kb::put("k", 1)"#);
    main.revert(2, &MergeOptions::new().only("kb")).unwrap();
    let after_reverting = |commit| {
        main.revert(commit, &MergeOptions::new()).unwrap();
        show(&main, r#"counter::get("n")"#)
    };
    assert_eq!(
        [2, 2, 4, 4, 2, 2].map(after_reverting),
        ["5", "5", "7", "7", "5", "5"]
    );
}

#[test]
fn a_revert_that_conflicts_changes_nothing_unless_a_side_is_picked() {
    let home = tempdir().unwrap();
    let main = open(home.path());
    show(&main, r#"kb::put("k", 1)"#);
    show(&main, r#"kb::put("k", 2); counter::add("n", 1);"#);
    show(&main, r#"kb::put("k", 3)"#);
    let state = r#"[kb::get("k"), counter::get("n")]"#;
    let error = main.revert(2, &MergeOptions::new()).unwrap_err();
    assert_eq!(error.code(), Code::Conflict);
    assert_eq!(show(&main, state), "[3, 1]");
    let goes_back = MergeOptions::new().on_conflict(Side::Child).only("kb");
    main.revert(2, &goes_back).unwrap();
    assert_eq!(show(&main, state), "[1, 1]");

    let reader = main.fork_with(None, &ForkOptions::new().read_only("kb"));
    let error = reader.unwrap().revert(1, &MergeOptions::new()).unwrap_err();
    assert_eq!(error.code(), Code::NotGranted);
}

#[test]
fn what_a_fork_reverts_to_is_read_from_its_parent() {
    let home = tempdir().unwrap();
    let main = open(home.path());
    show(&main, r#"kb::put("k", [1])"#);
    let draft = main.fork_named("draft").unwrap();
    show(&draft, r#"kb::put("k", [2])"#);
    draft.revert(1, &MergeOptions::new()).unwrap();
    show(&draft, r#"kb::put("copy", kb::get("k"))"#);
    show(&main, r#"kb::put("k", [3])"#);
    assert_eq!(draft.merge().unwrap_err().code(), Code::Conflict);
}

#[test]
fn a_fork_at_a_commit_merges_only_its_own_changes() {
    let home = tempdir().unwrap();
    let main = open(home.path());
    show(&main, r#"kb::put("k", 1); log::append(1);"#);
    show(
        &main,
        r#"kb::put("k", 2); log::append(2); fs::write("f", "");"#,
    );
    main.fork_at(1, Some("then"), &ForkOptions::new()).unwrap();
    drop(main);
    let main = open(home.path());
    let then = main.named("then").unwrap();
    assert_eq!(show(&then, "fs::list()"), "[]");
    show(&then, r#"kb::put("own", 1); log::append(3);"#);
    then.merge().unwrap();
    assert_eq!(
        show(&main, r#"[kb::scan(""), log::entries(), fs::list()]"#),
        r#"[#{"k": 2, "own": 1}, [1, 2, 3], ["f"]]"#
    );
}

#[test]
fn only_the_last_commits_are_kept() {
    let home = tempdir().unwrap();
    let ids = |world: &World| show(world, "world::history().map(|c| c.id)");
    let main = open_with(common::builder().history(3), home.path());
    for _ in 0..5 {
        show(&main, r#"counter::add("n", 1)"#);
    }
    assert_eq!(ids(&main), "[5, 4, 3]");
    let error = main.revert(2, &MergeOptions::new()).unwrap_err();
    assert_eq!(error.code(), Code::NotFound);
    drop(main);
    let main = open_with(common::builder().history(1), home.path());
    show(&main, r#"counter::add("n", 1)"#);
    assert_eq!(ids(&main), "[6]");
    assert_eq!(ids(&common::world()), "[]");
}

/// Each commit is checked against the states that scripts saw before and after it.
#[test]
fn history_agrees_with_what_was_seen() {
    const STATE: &str = r#"[kb::scan(""), counter::get("n")]"#;
    let mut random = Xoshiro256PlusPlus::seed_from_u64(1);
    let home = tempdir().unwrap();
    let main = open(home.path());
    let mut states = vec![main.eval(STATE).unwrap()];
    for _ in 0..common::cases(30) {
        let [first, count, value] = [600, 200, 3].map(|below| random.random_range(0..below));
        let write = [
            "kb::delete(`${i}`)",
            "kb::put(`${i}`, i)",
            "kb::put(`${i}`, [i])",
        ][value];
        let script = format!(r#"for i in {first}..{first} + {count} {{ {write}; }}"#);
        show(&main, &format!(r#"{script} counter::add("n", 1);"#));
        states.push(main.eval(STATE).unwrap());
    }
    drop(main);
    let main = open(home.path());
    for (id, state) in states.iter().enumerate().skip(1) {
        let then = main.fork_at(id as u64, None, &ForkOptions::new()).unwrap();
        assert!(then.eval(STATE).unwrap() == *state, "at {id}");
    }
    for id in (1..states.len()).rev() {
        let shown = main.show_commit(id as u64).unwrap().changes;
        let undone = main.revert(id as u64, &MergeOptions::new()).unwrap();
        assert!(main.eval(STATE).unwrap() == states[id - 1], "before {id}");
        assert_eq!(shown.len(), undone.len());
        for (shown, undone) in shown.iter().zip(&undone) {
            assert_eq!(shown.change.before, undone.change.after);
            assert_eq!(shown.change.after, undone.change.before);
        }
    }
}
