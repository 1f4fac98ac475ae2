use std::collections::{BTreeMap, BTreeSet};

use manyworlds::{Code, ForkOptions, MergeOptions, World};
use rand::{RngExt, SeedableRng};
use rand_xoshiro::Xoshiro256PlusPlus;

use crate::common::expect::{all_fail, gives, gives_in, value};
use crate::common::{builder, cases, code, show, world};

#[test]
fn the_host_names_who_spoke() {
    let main = world();
    let ann = main.acting_as("ann").unwrap();
    show(&ann, r#"let kept = world::fork(); chat::post("tea?")"#);
    gives_in(
        &main.acting_as("bob").unwrap(),
        r#"kept.run(|| chat::post("in an older fork"));
           kept.merge();
           world::map([1], |n| chat::post("in a map"));
           chat::messages().map(|m| m.by)"#,
        r#"["ann", "bob", "bob"]"#,
    );
    all_fail(
        &main,
        "bad_argument",
        &[
            r#"chat::post("x", #{by: "ann"})"#,
            "chat::post(1)",
            r#"chat::post("x", #{to: 1})"#,
            "chat::messages(#{from: 1})",
        ],
    );
    all_fail(
        &main,
        "not_found",
        &[
            r#"chat::post("x", #{reply_to: "nobody"})"#,
            r#"chat::messages(#{since: "nothing"})"#,
        ],
    );
}

#[test]
fn messages_are_filtered() {
    gives(
        r#"let first = chat::post("a", #{to: "bob"});
           chat::post("b");
           let last = chat::post("c", #{to: "bob", reply_to: first});
           let options = [#{}, #{since: first}, #{to: "bob"}, #{since: first, to: "bob"}, #{since: last}];
           options.map(|options| chat::messages(options).map(|m| m.text))"#,
        r#"[["a", "b", "c"], ["b", "c"], ["a", "c"], ["c"], []]"#,
    );
}

#[test]
fn a_conversation_merges_whatever_was_read() {
    gives(
        r#"let w = world::fork();
           let id = w.run(|| { chat::messages(); chat::post("child") });
           chat::post("parent");
           let diff = w.diff().map(|change| [change.system, change.key, change.after.text]);
           w.merge();
           [diff, chat::messages().map(|m| m.text), chat::messages()[1].id == id]"#,
        r#"[[["chat", 0, "child"]], ["parent", "child"], true]"#,
    );
}

#[test]
fn chat_obeys_systems_and_rights() {
    gives(
        r#"[#{systems: ["kb"]}, #{rights: #{chat: "read"}}]
               .map(|options| code_of(|| world::fork(options).run(|| chat::post("x"))))"#,
        r#"["no_system", "not_granted"]"#,
    );
}

#[test]
fn a_fork_that_was_denied_chat_does_not_get_it_from_a_restart() {
    let home = tempfile::tempdir().unwrap();
    let open = || builder().home(home.path()).build().unwrap().main().unwrap();
    let options = ForkOptions::new().systems(&["kb", "fs", "log", "counter"]);
    open().fork_with(Some("quiet"), &options).unwrap();
    let quiet = open().named("quiet").unwrap();
    assert_eq!(code(&quiet, "chat::messages()"), Code::NoSystem);
}

#[test]
fn processes_with_one_seed_give_one_id_and_a_merge_tells_the_messages_apart() {
    let home = tempfile::tempdir().unwrap();
    let open = || builder().home(home.path()).build().unwrap().main().unwrap();
    let ids = ["ann", "bob"].map(|name| {
        let main = open().acting_as(name).unwrap();
        let fork = main.fork_named(name).unwrap();
        show(
            &fork,
            r#"chat::post("why?", #{reply_to: chat::post("hello")})"#,
        )
    });
    assert_eq!(ids[0], ids[1]);
    let main = open();
    main.named("ann").unwrap().merge().unwrap();
    main.named("bob").unwrap().merge().unwrap();
    gives_in(
        &main,
        "let all = chat::messages();
         [all.map(|m| m.id).unique().len(), all.map(|m| all.index_of(|other| other.id == m.reply_to))]",
        "[4, [-1, 0, -1, 2]]",
    );
    let history = main.history().unwrap();
    assert_eq!(history[0].what, "merge bob: chat +2");
    assert_eq!(main.show_commit(history[0].id).unwrap().changes.len(), 2);
}

/// Each message's text, with the text of the one that it replies to.
fn replies(world: &World) -> BTreeMap<String, Option<String>> {
    let messages = value(world, "chat::messages()");
    let messages = messages.as_array().unwrap();
    let ids = BTreeSet::from_iter(messages.iter().map(|message| message["id"].as_str()));
    assert_eq!(ids.len(), messages.len());
    let text_of = |message: &serde_json::Value| message["text"].as_str().unwrap().to_string();
    let with_target = |message: &serde_json::Value| {
        let target = messages.iter().find(|it| it["id"] == message["reply_to"]);
        (text_of(message), target.map(text_of))
    };
    messages.iter().map(with_target).collect()
}

#[test]
fn replies_keep_their_targets_through_random_merges_and_refreshes() {
    for seed in 0..cases(10) {
        let mut rng = Xoshiro256PlusPlus::seed_from_u64(seed);
        let main = world();
        let mut forks = Vec::from_iter((0..3).map(|_| main.fork().unwrap()));
        let mut expected = BTreeMap::new();
        for step in 0..30 {
            let at = rng.random_range(0..forks.len());
            match rng.random_range(0..5) {
                0 => {
                    forks[at].merge().unwrap();
                    forks[at] = main.fork().unwrap();
                }
                1 => drop(forks[at].refresh(&MergeOptions::new()).unwrap()),
                _ => {
                    let script = format!(
                        r#"let all = chat::messages();
                           let target = if all.is_empty() {{ #{{}} }} else {{ all[{step} % all.len()] }};
                           chat::post("m{step}", #{{reply_to: target.id}});
                           target.text"#
                    );
                    let target = value(&forks[at], &script);
                    expected.insert(format!("m{step}"), target.as_str().map(String::from));
                }
            }
        }
        for fork in forks {
            fork.merge().unwrap();
        }
        assert_eq!(replies(&main), expected);
    }
}
