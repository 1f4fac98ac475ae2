//! The host's checks, on each way in which something can be merged.

use manyworlds::{Code, Limits, MergeOptions, RunOptions, Settle, World};

use crate::common::cli::Scratch;
use crate::common::expect::{all_fail, gives_in};
use crate::common::{builder, code, show};

const IN_STOCK: &str = r#"counter::get("stock") >= 0"#;
const SALE: &str = r#"counter::add("stock", -3)"#;

fn shop() -> World {
    let host = builder().merge_check("main", IN_STOCK).build().unwrap();
    let main = host.main().unwrap();
    show(&main, r#"counter::add("stock", 2)"#);
    main
}

fn assert_unsold(main: &World) {
    gives_in(main, r#"counter::get("stock")"#, "2");
}

#[test]
fn a_script_cannot_merge_past_them() {
    let main = shop();
    all_fail(
        &main,
        "check_failed",
        &[
            &format!("let w = world::fork(); w.run(|| {SALE}); w.merge()"),
            r#"world::map(0..3, |n| counter::add("stock", -1))"#,
            &format!("search::best(|| {{ {SALE}; search::score(1) }}).world.merge()"),
            &format!(
                r#"let w = interp::create(#{{systems: "all", capabilities: ["counter"]}}); w.run(`{SALE}`); w.merge()"#
            ),
        ],
    );
    assert_unsold(&main);
    // The fork stays open, and only what reaches `main` is judged.
    gives_in(
        &main,
        &format!(
            r#"let w = world::fork();
               w.run(|| world::map([1], |n| {SALE}));
               let refusal = code_of(|| w.merge());
               w.run(|| counter::add("stock", 1));
               [refusal, w.merge().status, w.merge().status, counter::get("stock")]"#
        ),
        r#"["check_failed", "merged", "merged", 0]"#,
    );
}

#[test]
fn a_run_that_fails_them_is_kept() {
    let main = shop();
    let refusal = main.run(SALE, &RunOptions::new().name("now")).result;
    assert_eq!(refusal.unwrap_err().code(), Code::CheckFailed);
    let deferred = RunOptions::new().name("later").settle(Settle::Deferred);
    main.run(SALE, &deferred).result.unwrap();
    assert_eq!(main.release("later").unwrap_err().code(), Code::CheckFailed);
    assert_unsold(&main);
    show(&main, r#"counter::add("stock", 1)"#);
    main.named("now").unwrap().merge().unwrap();
}

#[test]
fn a_run_that_fails_them_writes_no_folder() {
    let scratch = Scratch::new();
    scratch.write(
        "h/manyworlds.toml",
        format!("[checks]\nmain = ['{IN_STOCK}']"),
    );
    scratch.write("site/stock.txt", "0");
    scratch.value(&["import", "site", "--home", "h"], "");
    let script = |change: i64| {
        format!(r#"counter::add("stock", {change}); fs::write("stock.txt", "{change}");"#)
    };
    let written = || std::fs::read_to_string(scratch.path("site/stock.txt")).unwrap();
    let run = ["run", "-", "--home", "h", "--out", "site"];
    let in_place = [&run[..], &["--in", "site"]].concat();
    for args in [&run[..], &in_place] {
        assert_eq!(scratch.error(args, &script(-1))["code"], "check_failed");
        assert_eq!(written(), "0");
    }
    let diff = scratch.value(&["diff", "run-1", "--home", "h"], "");
    assert_eq!(diff.as_array().unwrap().len(), 2);
    scratch.value(&run, &script(1));
    assert_eq!(written(), "1");
    scratch.value(&in_place, &script(2));
    assert_eq!(written(), "2");
}

#[test]
fn rust_cannot_merge_past_them() {
    let main = shop();
    let fork = main.fork().unwrap();
    show(&fork, SALE);
    let parts = fork.partition(&[&["counter"], &["kb", "fs", "log"]]);
    let refusals = [
        fork.merge(),
        fork.merge_with(&MergeOptions::new().only("counter:stock")),
        parts.unwrap()[0].merge(&MergeOptions::new()),
    ];
    for refusal in refusals {
        assert_eq!(refusal.unwrap_err().code(), Code::CheckFailed);
    }
    let guest = builder().build_beside(main.host()).unwrap();
    let sale = guest.main().unwrap().run(SALE, &RunOptions::new());
    assert_eq!(sale.result.unwrap_err().code(), Code::CheckFailed);
    assert_unsold(&main);
}

#[test]
fn of_many_merges_at_once_only_those_pass_that_the_stock_allows() {
    let main = shop();
    let forks = Vec::from_iter((0..8).map(|_| main.fork().unwrap()));
    std::thread::scope(|scope| {
        for fork in &forks {
            show(fork, r#"counter::add("stock", -1)"#);
            scope.spawn(|| fork.merge());
        }
    });
    assert_eq!(forks.iter().filter(|fork| !fork.is_open()).count(), 2);
    gives_in(&main, r#"counter::get("stock")"#, "0");
}

#[test]
fn a_revert_is_a_merge() {
    let home = tempfile::tempdir().unwrap();
    let host = builder().home(home.path()).merge_check("main", IN_STOCK);
    let main = host.build().unwrap().main().unwrap();
    show(&main, r#"counter::add("stock", 5)"#);
    show(&main, SALE);
    let refusal = main.revert(1, &MergeOptions::new());
    assert_eq!(refusal.unwrap_err().code(), Code::CheckFailed);
    assert_unsold(&main);
    main.revert(2, &MergeOptions::new()).unwrap();
}

#[test]
fn they_hold_in_the_world_that_they_name() {
    let host = builder().merge_check("staging", IN_STOCK).build().unwrap();
    let main = host.main().unwrap();
    let sale = format!("world::map([1], |n| {SALE})");
    let staging = main.fork_named("staging").unwrap();
    assert_eq!(code(&staging, &sale), Code::CheckFailed);
    show(&main, &sale);
    // The check has read the stock, and `staging` has not.
    show(&staging, r#"world::map([1], |n| kb::put("k", n))"#);
    staging.merge().unwrap();
}

#[test]
fn they_import_from_the_world_as_it_was() {
    let check = r#"import "rules" as rules; rules::ok()"#;
    let host = builder().merge_check("main", check).build().unwrap();
    let main = host.main().unwrap();
    let lenient =
        r#"world::map([1], |n| { fs::write("rules.rhai", "fn ok() { true }"); kb::put("n", 50) })"#;
    assert_eq!(code(&main, lenient), Code::CheckFailed);
    show(
        &main,
        r#"fs::write("rules.rhai", `fn ok() { kb::get("n") < 10 }`)"#,
    );
    assert_eq!(code(&main, lenient), Code::CheckFailed);
    show(&main, r#"world::map([1], |n| kb::put("n", 5))"#);
}

#[test]
fn a_script_pays_for_them_with_its_own_fuel() {
    let limits = Limits {
        fuel: Some(100_000),
        ..Limits::default()
    };
    let host = builder().limits(limits).merge_check("main", "loop {}");
    let main = host.build().unwrap().main().unwrap();
    let catching = "try { world::fork().merge(); } catch {}";
    assert_eq!(code(&main, catching), Code::LimitFuel);
    let refusal = main.fork().unwrap().merge();
    assert_eq!(refusal.unwrap_err().code(), Code::CheckFailed);
}

#[test]
fn they_change_no_draw() {
    let script = "world::fork().merge(); world::fork().run(|| sample(uniform(0, 1)))";
    let checked = builder().merge_check("main", "sample(uniform(0, 1)) < 2");
    let [checked, plain] = [checked, builder()].map(|it| it.build().unwrap().main().unwrap());
    assert_eq!(show(&checked, script), show(&plain, script));
}
