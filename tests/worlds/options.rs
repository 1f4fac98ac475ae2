//! The options of `world::fork` and `interp::create`.

use manyworlds::{ForkOptions, Host};

use crate::common::expect::{all_fail, gives, gives_in};
use crate::common::world;

#[test]
fn an_id_is_opaque_and_compares() {
    gives(
        r#"let a = world::fork(); let b = world::fork(); let c = world::fork(); b.discard();
           [type_of(a), a == a, a != c, a.run(|| world::current()) == a, world::children() == [a, c],
            a == a.describe().id, code_of(|| a.describe().id.merge()), world::snapshot().keys()]"#,
        r#"["World", true, true, true, true, false, "runtime", ["chat", "counter", "db", "fs", "kb", "log", "outbox"]]"#,
    );
}

#[test]
fn a_descriptor_tells_what_a_fork_is() {
    gives(
        r#"let me = world::current().describe().id;
           let w = world::fork(#{purpose: "trial", systems: ["kb", "counter"], rights: #{counter: "read"}, mode: "following"});
           let before = w.describe().systems.kb; w.run(|| kb::put("k", 1)); let d = w.describe(); kb::put("it is data", d);
           [d.keys(), d.parent == me, d.owner == me, d.purpose, d.status, world::fork().describe().purpose,
            d.systems.values().map(|s| [s.mode, s.rights]), before.base == before.head, d.systems.kb.base == before.base,
            d.systems.kb.head == before.head]"#,
        r#"[["id", "owner", "parent", "purpose", "status", "systems"], true, true, "trial", "open", "experiment",
            [["following", "read"], ["frozen", "write"]], true, true, false]"#,
    );
}

#[test]
fn systems_and_rights_cover_every_function() {
    let reads = [
        "kb::get(\"k\")",
        "kb::has(\"k\")",
        "kb::keys(\"\")",
        "kb::scan(\"\")",
        "fs::read(\"f\")",
        "fs::read_blob(\"f\")",
        "fs::exists(\"f\")",
        "fs::list(\"\")",
        "log::entries()",
        "log::len()",
        "counter::get(\"c\")",
    ];
    let writes = [
        "kb::put(\"k\", 1)",
        "kb::delete(\"k\")",
        "fs::write(\"f\", \"\")",
        "fs::remove(\"f\")",
        "log::append(1)",
        "counter::add(\"c\", 1)",
    ];
    let main = world();
    main.eval(
        r#"fs::write("f", ""); let bare = world::fork(#{systems: "none"});
           let reader = world::fork(#{rights: #{kb: "read", fs: "read", log: "read", counter: "read"}});"#,
    )
    .unwrap();
    for (calls, code) in [(&reads[..], "none"), (&writes[..], "not_granted")] {
        for call in calls {
            let script = format!(
                "[code_of(|| bare.run(|| {call})), code_of(|| reader.run(|| {call})), code_of(|| reader.run(|| world::fork().run(|| {call})))]"
            );
            gives_in(
                &main,
                &script,
                &format!(r#"["no_system", "{code}", "{code}"]"#),
            );
        }
    }
}

#[test]
fn a_merge_leaves_alone_the_systems_that_the_fork_lacks() {
    gives(
        r#"fs::write("f", "x"); let w = world::fork(#{systems: ["kb"]}); w.run(|| kb::put("k", 1)); w.refresh(); w.merge();
           [fs::read("f"), kb::get("k")]"#,
        r#"["x", 1]"#,
    );
}

#[test]
fn only_counters_follow() {
    gives(
        r#"let w = world::fork(#{mode: "following"}); let frozen = world::fork(); let read = || [counter::get("n"), kb::get("k"), log::len()];
           w.run(|| counter::add("n", 1)); counter::add("n", 10); kb::put("k", 1); log::append(1);
           let seen = [w.run(read), frozen.run(read), w.copy().run(read)]; counter::add("n", 100); w.merge(#{stale: "accept"}); [seen, counter::get("n")]"#,
        "[[[11, null, 0], [0, null, 0], [11, null, 0]], 111]",
    );
    let main = world();
    let fork = main
        .fork_with(None, &ForkOptions::new().following())
        .unwrap();
    main.eval(r#"counter::add("n", 3)"#).unwrap();
    gives_in(&fork, r#"counter::get("n")"#, "3");
}

#[test]
fn a_snapshot_is_the_forks_basis() {
    gives(
        r#"kb::put("a", 1); kb::put("b", 1); let then = world::snapshot(); kb::put("a", 2); kb::put("b", 2); log::append(1);
           let w = world::fork(#{snapshots: #{kb: then.kb}});
           let seen = w.run(|| { kb::put("b", 3); [kb::get("a"), log::len()] });
           [seen, w.diff().map(|c| c.before), w.conflicts().map(|c| c.key), w.merge(#{on_conflict: "child", stale: "accept"}).status, kb::scan("")]"#,
        r#"[[1, 1], [1], ["a", "b"], "merged", {"a": 2, "b": 3}]"#,
    );
    all_fail(
        &world(),
        "bad_argument",
        &[
            "world::fork(#{snapshots: #{kb: world::snapshot().fs}})",
            "world::fork(#{snapshots: #{kb: \"text\"}})",
            "let then = world::snapshot(); world::fork().run(|| world::fork(#{snapshots: #{kb: then.kb}}))",
        ],
    );
}

#[test]
fn methods_on_an_id_need_no_capability() {
    gives(
        r#"let w = world::fork(#{capabilities: ["log"]});
           [code_of(|| w.run(|| kb::get("k"))), code_of(|| w.run(|| world::fork())), w.run(|| log::len()), w.run(|| w.describe().status),
            code_of(|| w.run(`import "m" as m;`)), code_of(|| w.run(|| infer::enumerate(|| 1)))]"#,
        r#"["not_granted", "not_granted", 0, "open", "not_granted", "not_granted"]"#,
    );
}

#[test]
fn a_childs_limit_is_caught_by_its_parent_alone() {
    for (limit, body, code) in [
        ("fuel: 5000", "loop {}", "limit_fuel"),
        ("seconds: 0.05", "loop {}", "limit_time"),
        (
            "memory: 1 << 20",
            "let s = \"x\"; loop { s += s; }",
            "limit_memory",
        ),
    ] {
        gives(
            &format!(
                "let w = world::fork(#{{limits: #{{{limit}}}}}); let ample = #{{fuel: 1 << 60, seconds: 1000, memory: 1 << 40}};
                 [code_of(|| w.run(|| {{ try {{ {body} }} catch {{}} }})),
                  code_of(|| w.run(|| {{ try {{ world::fork(#{{limits: ample}}).run(|| {{ {body} }}); }} catch {{}} }})),
                  code_of(|| w.copy(#{{limits: ample}}).run(|| {{ {body} }})), w.describe().status]"
            ),
            &format!(r#"["{code}", "{code}", "{code}", "open"]"#),
        );
    }
}

#[test]
fn each_fork_has_its_own_repeatable_stream() {
    gives(
        r#"fn draw(options) { world::fork(options).run(|| sample(uniform(0, 1))) }
           [draw(#{}) == draw(#{}), draw(#{seed: 1}) == draw(#{seed: 1}), draw(#{seed: "a"}) == draw(#{seed: "a"}),
            draw(#{seed: "a"}) == draw(#{seed: "b"}), code_of(|| draw(#{seed: 1.5}))]"#,
        r#"[false, true, true, false, "bad_argument"]"#,
    );
    let script = "world::fork().run(|| sample(uniform(0, 1)))";
    assert_eq!(world().eval(script).unwrap(), world().eval(script).unwrap());
}

#[test]
fn an_interpreter_starts_with_nothing() {
    gives(
        r#"let secret = 1; fn helper() { 1 } let i = interp::create(); i.run("let own = 2;");
           let reads = interp::create(#{capabilities: ["kb"]});
           [i.run("own"), ["secret", "helper()", "kb::get(``)", "clock::now()", "world::fork()", "interp::create()"].map(|s| code_of(|| i.run(s))),
            code_of(|| reads.run("kb::get(``)")), i.describe().systems]"#,
        r#"[2, ["runtime", "runtime", "not_granted", "not_granted", "not_granted", "not_granted"], "no_system", {}]"#,
    );
}

#[test]
fn interpreters_nest_and_fork_when_they_are_let() {
    gives(
        r#"let nest = `if n == 0 { 0 } else { 1 + interp::create(#{capabilities: ["interp"]}).run(nest, #{n: n - 1, nest: nest}) }`;
           let i = interp::create(#{capabilities: ["world", "kb"], systems: ["kb"]});
           i.run(`let w = world::fork(); w.run(|| kb::put("k", 1)); w.merge();`); i.merge();
           [interp::create(#{capabilities: ["interp"]}).run(nest, #{n: 10, nest: nest}), kb::get("k")]"#,
        "[10, 1]",
    );
    all_fail(
        &Host::new().main().unwrap(),
        "not_granted",
        &["interp::create()"],
    );
}
