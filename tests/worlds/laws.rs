//! The laws of forks, each a test of the same name. What needs a disk is in `restarts`.
//!
//! | Law | Promise |
//! |---|---|
//! | Isolation | Until a merge, nobody else sees a fork's writes |
//! | Basis | A fork contributes only what it changed itself |
//! | Immediate parent | A merge goes up one level |
//! | Single settlement | A fork ends in one way, once |
//! | Transfer | The giver keeps no control |
//! | Quiescence | Nothing still runs in a world when it is settled: a merge waits, and a discard cancels |
//! | Explicit runtime reduction | Variables and paused computations come back only as results |
//! | Recoverability | A merge that stops halfway says so, and can be finished, also after a restart |
//! | Restart | Named worlds survive the process. Other forks are freed, and their money returns |
//! | Particle independence | Resampled particles share nothing that they can write |
//! | Attenuation | No descendant has a system, a right, an effect or money that it was not given |
//! | Projection identity | Descriptors, Runs and receipts all show one id for one world |

use std::sync::mpsc::channel;
use std::thread::scope;

use manyworlds::{Code, RunOptions, Settle, World};

use crate::common::expect::{all_fail, gives, gives_in};
use crate::common::{builder, world};
use crate::worlds::external_systems::{READ, WRITE, with_two};

#[test]
fn isolation() {
    gives(
        r#"let xs = [1]; fn read() { [kb::keys(""), fs::list(""), log::len(), counter::get("n")] }
           let write = || { xs.push(2); kb::put("k", 1); fs::write("f", ""); log::append(1); counter::add("n", 1); };
           let older = world::fork(); let w = world::fork(); w.run("write.call()"); let younger = world::fork();
           [w.run("[xs, read()]"), [xs, read()], older.run("[xs, read()]"), younger.run("[xs, read()]")]"#,
        r#"[[[1, 2], [["k"], ["f"], 1, 1]], [[1], [[], [], 0, 0]], [[1], [[], [], 0, 0]], [[1], [[], [], 0, 0]]]"#,
    );
}

#[test]
fn basis() {
    gives(
        r#"kb::put("edited", 1); kb::put("deleted", 1); counter::add("n", 5); let w = world::fork();
           kb::put("edited", 2); kb::delete("deleted"); kb::put("added", 1); counter::add("n", 5); w.run(|| kb::put("own", 1));
           [w.diff().map(|c| c.key), w.merge().status, kb::scan(""), counter::get("n")]"#,
        r#"[["own"], "merged", {"added": 1, "edited": 2, "own": 1}, 10]"#,
    );
}

#[test]
fn immediate_parent() {
    gives(
        r#"let w = world::fork(); w.run(|| { let g = world::fork(); g.run(|| kb::put("k", 1)); g.merge(); });
           [kb::has("k"), w.run(|| kb::has("k")), w.discard().status, kb::has("k")]"#,
        r#"[false, true, "discarded", false]"#,
    );
}

#[test]
fn single_settlement() {
    gives(
        r#"let w = world::fork(); w.run(|| counter::add("n", 1)); let v = world::fork();
           [w.merge() == w.merge(), v.discard() == v.discard(), counter::get("n"),
            [|| w.discard(), || w.transfer("t"), || v.merge(), || v.transfer("t")].all(|f| code_of(f) == "already_settled")]"#,
        "[true, true, 1, true]",
    );
}

#[test]
fn transfer() {
    let main = world();
    gives_in(
        &main,
        r#"let w = world::fork(); w.run(`let own = 5; kb::put("k", 1)`); w.transfer("t"); world::children()"#,
        "[]",
    );
    all_fail(
        &main,
        "not_owner",
        &[
            "w.merge()",
            "w.discard()",
            "w.transfer(\"u\")",
            "w.run(\"1\")",
        ],
    );
    let adopted = main.named("t").unwrap();
    gives_in(&adopted, "own", "5");
    adopted.merge().unwrap();
    gives_in(
        &main,
        r#"[kb::get("k"), code_of(|| w.merge())]"#,
        r#"[1, "not_owner"]"#,
    );
}

#[test]
fn quiescence() {
    let (began, has_begun) = channel();
    let main = builder()
        .on_print(move |_| began.send(()).unwrap())
        .build()
        .unwrap()
        .main()
        .unwrap();
    let during =
        |fork: &World, script: &str, settle: fn(&World) -> manyworlds::Result<manyworlds::Data>| {
            scope(|threads| {
                let running = threads.spawn(|| fork.eval(script));
                has_begun.recv().unwrap();
                settle(fork).unwrap();
                assert_eq!(fork.eval("1").unwrap_err().code(), Code::AlreadySettled);
                running.join().unwrap()
            })
        };
    let counting = r#"print(0); for i in 0..200000 { counter::add("n", 1); }"#;
    during(&main.fork().unwrap(), counting, World::merge).unwrap();
    let endless = r#"print(0); world::fork().run(|| { loop { counter::add("n", 1); } })"#;
    assert_eq!(
        during(&main.fork().unwrap(), endless, World::discard)
            .unwrap_err()
            .code(),
        Code::Cancelled
    );
    gives_in(&main, r#"counter::get("n")"#, "200000");
}

#[test]
fn explicit_runtime_reduction() {
    gives(
        r#"let n = 1; fn f() { 1 } let w = world::fork(); let result = w.run("n = 2; let extra = 1; fn f() { 2 } fn g() {} n");
           w.start(|| { savepoint(1, 1); kb::put("never", 1); }); w.merge();
           [result, n, f(), is_def_var("extra"), code_of(|| g()), kb::keys("")]"#,
        r#"[2, 1, 1, false, "runtime", []]"#,
    );
}

#[test]
fn recoverability() {
    let (main, a, b) = with_two();
    main.eval(format!("let w = world::fork(); w.run(|| {{ {WRITE} }});"))
        .unwrap();
    b.books().failing = "merge";
    all_fail(&main, "io", &["w.merge()"]);
    gives_in(&main, READ, r#"[["x"], [], 0]"#);
    gives_in(
        &main,
        "let d = w.describe(); [d.status, d.systems.a.status, d.systems.b.status]",
        r#"["open", "merged", null]"#,
    );
    b.books().failing = "";
    gives_in(
        &main,
        &format!("[w.merge().status, {READ}]"),
        r#"["merged", [["x"], ["y"], 1]]"#,
    );
    let id = main.eval("d.id").unwrap().to_string();
    assert_eq!(a.books().merges, [id.as_str()]);
    assert_eq!(b.books().merges, [id.as_str(); 2]);
}

#[test]
fn particle_independence() {
    let (main, a, _) = with_two();
    gives_in(
        &main,
        r#"let post = infer::smc_infer(|| {
               let own = [];
               for t in 0..4 { let x = sample(normal(0, 1)); own.push(`${x}`); a::add(`${x}`); log::append(`${x}`); observe(normal(x, 0.5), 1); }
               own == a::all() && own == log::entries()
           }, 200, #{world_policy: "fork", resample_threshold: 1.0});
           [post.prob(true), post.ancestors < 200, a::all(), log::len()]"#,
        "[1.0, true, [], 0]",
    );
    a.books().assert_tidy();
}

#[test]
fn attenuation() {
    let main = world();
    main.mint("tokens", 100).unwrap();
    main.eval(
        r#"let w = world::fork(#{systems: ["kb"], rights: #{kb: "read"}, effects: [], grant: #{tokens: 1},
                                 capabilities: ["world", "interp", "infer", "mcts", "kb"]});
           let env = #{actions: |s| [], transition: |s, a| s, terminal: |s| true, reward: |s| 0};"#,
    )
    .unwrap();
    let forks = [
        "world::fork(#{@})",
        "interp::create(#{@})",
        "world::fork().run(|| world::fork(#{@}))",
    ];
    let simulations = [
        "infer::smc_infer(|| 1, 1, #{world_policy: \"fork\", @})",
        "mcts::search(env, 0, #{@})",
    ];
    let refuse = |ways: &[&str], option, code| {
        ways.iter().for_each(|way| {
            all_fail(
                &main,
                code,
                &[&format!("w.run(|| {})", way.replace('@', option))],
            )
        });
    };
    for ways in [&forks[..], &simulations] {
        refuse(ways, "systems: [\"fs\"]", "not_granted");
        refuse(ways, "effects: [\"clock\"]", "not_granted");
        refuse(ways, "grant: #{tokens: 2}", "budget_exceeded");
    }
    refuse(&forks, "rights: #{kb: \"write\"}", "not_granted");
    refuse(&forks, "capabilities: [\"fs\"]", "not_granted");
    gives_in(
        &main,
        r#"w.run(|| world::fork(#{systems: "all"}).describe().systems.keys())"#,
        r#"["kb"]"#,
    );
}

#[test]
fn projection_identity() {
    let main = world();
    let options = RunOptions::new().name("job").settle(Settle::Review);
    let id = main
        .run("clock::now(); world::current().describe().id", &options)
        .result
        .unwrap();
    let kept = main.named("job").unwrap();
    assert_eq!(
        [
            kept.id(),
            main.worlds()[1].id(),
            main.receipts().unwrap()[0].world.clone()
        ],
        [(); 3].map(|()| id.to_string())
    );
    for projection in [
        kept.describe(),
        main.runs().remove(0),
        kept.merge().unwrap(),
    ] {
        assert_eq!(projection.get("id").unwrap(), id);
    }
    let id = main
        .eval("let w = world::fork(); let id = w.describe().id; w.transfer(\"t\"); id")
        .unwrap();
    assert_eq!(main.named("t").unwrap().id(), id.to_string());
}
