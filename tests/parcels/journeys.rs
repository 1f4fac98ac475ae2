//! What honest hosts see.

use manyworlds::{Code, ForkOptions, Host, MergeOptions, SendOptions, World};
use rand::{RngExt, SeedableRng};
use rand_xoshiro::Xoshiro256PlusPlus;

use super::{other_host, refusal, spent_and_held, visit};
use crate::calls::shop::Shop;
use crate::common::notes::Notes;
use crate::common::{self, cases, code, show};

fn with_grant(main: &World, name: Option<&str>, usd: i64) -> World {
    let options = ForkOptions::new().grant("usd", usd);
    main.fork_with(name, &options).unwrap()
}

fn rich_world() -> World {
    let main = common::world();
    main.mint("usd", 10).unwrap();
    main
}

#[test]
fn systems_variables_and_functions_travel_both_ways() {
    let main = common::world();
    main.eval(
        r#"fs::write("lib.rhai", "fn twice(n) { 2 * n }"); import "lib" as lib;
           kb::put("gone", 1); kb::put("big", (0..5000).to_array()); log::append("home");
           const RATE = 3; let n = 0; let bump = || { n += RATE; n };
           let prior = mixture([1, 1], [truncated(normal(0, 1), 0, ()), categorical([1, 2])]);
           let post = infer::enumerate(|| sample(bernoulli(0.25)));"#,
    )
    .unwrap();
    let fork = main.fork().unwrap();
    let homeward = visit(
        &fork,
        r#"kb::put("sum", kb::get("big").sum()); kb::delete("gone"); log::append(lib::twice(4));
           counter::add("c", 2); fs::write("out/a.txt", `${prior} ${post.prob(true)}`);
           bump.call(); fn late() { "made there" }"#,
    );
    fork.claim(&homeward).unwrap();
    assert_eq!(show(&fork, "[bump.call(), late()]"), r#"[6, "made there"]"#);
    let text = show(&fork, "`${prior} ${post.prob(true)}`");
    fork.merge().unwrap();
    let state = r#"[kb::keys(), kb::get("sum"), log::entries(), counter::get("c"), n]"#;
    let expected = r#"[["big", "sum"], 12497500, ["home", 8], 2, 0]"#;
    assert_eq!(show(&main, state), expected);
    assert_eq!(show(&main, r#"fs::read("out/a.txt")"#), text);
}

#[test]
fn the_way_back_holds_only_what_changed() {
    let main = common::world();
    let script =
        r#"let rows = (0..20000).map(|n| `row ${n}`); for row in rows { kb::put(row, 1) }"#;
    main.eval(script).unwrap();
    let homeward = visit(&main.fork().unwrap(), r#"kb::put("n", rows.len())"#);
    assert!(homeward.len() < 3000, "{}", homeward.len());
}

/// The peer is a fork that stays at home.
#[test]
fn a_journey_changes_nothing_about_a_merge() {
    let mut random = Xoshiro256PlusPlus::seed_from_u64(22);
    let steps = [
        "kb::put(K, N)",
        "kb::put(K, #{a: N, b: 0})",
        "kb::delete(K)",
        "kb::get(K)",
        "kb::keys()",
        "try { kb::patch(K, #{b: N}) } catch {}",
        "counter::add(K, N)",
        "counter::get(K)",
        "log::append(N)",
        "log::entries()",
        "fs::write(K, `N`)",
        "kb::put(K, sample(normal(0, 1)))",
    ];
    for _ in 0..cases(300) {
        let [start, before, abroad, after, meanwhile] = [4, 2, 3, 2, 2].map(|count| {
            let mut step = |_| {
                let key = ["\"x\"", "\"y\"", "\"z\""][random.random_range(0..3)];
                let step = steps[random.random_range(0..steps.len())].replace('K', key);
                step.replace('N', &random.random_range(1..3).to_string())
            };
            Vec::from_iter((0..count).map(&mut step)).join("; ")
        });
        let outcome = |work: &dyn Fn(&World)| {
            let main = common::world();
            show(&main, &start);
            let fork = main.fork().unwrap();
            show(&fork, &before);
            work(&fork);
            show(&fork, &after);
            show(&main, &meanwhile);
            let merged = fork.merge().map(drop).map_err(|error| error.code());
            let state = r#"[["x", "y", "z"].map(|k| [kb::get(k), counter::get(k)]), log::entries(),
                fs::list().map(|path| fs::read(path))]"#;
            (merged, show(&main, state))
        };
        let at_home = outcome(&|fork| drop(show(fork, &abroad)));
        let travelled = outcome(&|fork| fork.claim(&visit(fork, &abroad)).unwrap());
        let story = [&start, &before, &abroad, &after, &meanwhile];
        assert_eq!(travelled, at_home, "{story:#?}");
    }
}

#[test]
fn a_read_on_the_other_host_goes_stale() {
    let main = common::world();
    show(&main, r#"kb::put("stock", 5)"#);
    let fork = main.fork().unwrap();
    let homeward = visit(&fork, r#"kb::put("order", kb::get("stock"))"#);
    show(&main, r#"kb::put("stock", 0)"#);
    fork.claim(&homeward).unwrap();
    assert_eq!(refusal(fork.merge()), Code::Conflict);
}

#[test]
fn a_packed_fork_can_only_be_looked_at_claimed_or_discarded() {
    let main = rich_world();
    let fork = with_grant(&main, None, 4);
    let homeward = visit(&fork, "budget::spend(#{usd: 1})");
    assert_eq!(fork.escrow().unwrap().unwrap()["usd"], 4);
    assert_eq!(spent_and_held(&main), [4, 6]);
    assert_eq!(code(&fork, "1"), Code::NotOwner);
    assert_eq!(refusal(fork.pack()), Code::NotOwner);
    assert_eq!(refusal(fork.fork()), Code::NotOwner);
    assert_eq!(refusal(fork.merge()), Code::NotOwner);
    assert_eq!(refusal(fork.refresh(&MergeOptions::new())), Code::NotOwner);
    fork.diff().unwrap();

    fork.claim(&homeward).unwrap();
    assert_eq!(fork.balance().unwrap()["usd"], 3);
    assert_eq!(refusal(fork.claim(&homeward)), Code::AlreadySettled);
    let outward = fork.pack().unwrap();
    assert_eq!(refusal(fork.claim(&homeward)), Code::BadArgument);
    assert_eq!(refusal(fork.claim(&outward)), Code::BadArgument);
    assert_eq!(
        refusal(main.host().unpack(&homeward, &[])),
        Code::BadArgument
    );
    fork.discard().unwrap();
    assert_eq!(spent_and_held(&main), [4, 6]);
    assert_eq!(refusal(fork.claim(&homeward)), Code::AlreadySettled);
}

#[test]
fn what_cannot_be_packed_stays_as_it_was() {
    let main = rich_world();
    assert_eq!(refusal(main.pack()), Code::BadArgument);
    let fork = with_grant(&main, None, 4);
    show(&fork, "let child = world::fork()");
    assert_eq!(refusal(fork.pack()), Code::OpenChildren);
    show(
        &fork,
        "child.discard(); let deep = 0; for n in 0..300 { deep = [deep] }",
    );
    let more = [("usd".to_string(), 2)].into();
    assert_eq!(refusal(fork.pack_with(&more)), Code::LimitDepth);
    assert_eq!(show(&fork, "deep = 0; budget::balance().usd"), "4");
    fork.pack_with(&more).unwrap();
    assert_eq!(spent_and_held(&main), [6, 4]);
}

#[test]
fn the_escrow_outlasts_the_process() {
    let shop = Shop::with_money(10);
    let main = shop.open();
    let homeward = visit(&with_grant(&main, Some("away"), 4), r#"kb::put("k", 1)"#);
    let unnamed = with_grant(&main, None, 1);
    unnamed.pack().unwrap();
    drop((main, unnamed));
    assert_eq!(shop.spent(), 5);
    let away = || shop.open().named("away").unwrap();
    assert_eq!(code(&away(), "1"), Code::NotOwner);
    away().claim(&homeward).unwrap();
    assert_eq!(refusal(away().claim(&homeward)), Code::AlreadySettled);
    away().merge().unwrap();
    let state = r#"[kb::get("k"), budget::balance().usd]"#;
    assert_eq!(show(&shop.open(), state), "[1, 9]");
}

#[test]
fn a_visitor_shares_no_money_with_its_host() {
    let main = rich_world();
    let fork = with_grant(&main, None, 4);
    let other = rich_world();
    let visitor = other.host().unpack(&fork.pack().unwrap(), &[]).unwrap();
    assert_eq!(
        code(&visitor, "budget::spend(#{usd: 5})"),
        Code::BudgetExceeded
    );
    visitor.mint("usd", 100).unwrap();
    visitor.mint("gold", 1).unwrap();
    show(&visitor, "budget::spend(#{usd: 3})");
    assert_eq!(refusal(visitor.merge()), Code::NotOwner);
    assert_eq!(
        refusal(visitor.refresh(&MergeOptions::new())),
        Code::NotOwner
    );
    fork.claim(&visitor.pack().unwrap()).unwrap();
    assert_eq!(code(&visitor, "1"), Code::NotOwner);
    assert_eq!(show(&fork, "budget::balance()"), r#"#{"usd": 1}"#);
    assert_eq!(spent_and_held(&other), [0, 10]);
    assert_eq!(other.host().roots(), ["main"]);
}

#[test]
fn a_visitor_has_the_listed_effects_that_its_fork_was_not_denied() {
    let shop = Shop::with_money(10);
    let main = shop.open();
    let host = shop.builder().build().unwrap();
    let fork = with_grant(&main, None, 4);
    let outward = fork.pack().unwrap();
    let unpack = |effects| host.unpack(&outward, effects);
    assert_eq!(
        code(&unpack(&[]).unwrap(), "shop::pay(1)"),
        Code::EffectDenied
    );
    assert_eq!(refusal(unpack(&["shoop"])), Code::NotGranted);
    let visitor = unpack(&["shop"]).unwrap();
    assert_eq!(code(&visitor, "clock::now()"), Code::EffectDenied);
    show(
        &visitor,
        r#"shop::pay("tea"); outbox::send("shop::pay", "later")"#,
    );
    let sent = visitor.send(&visitor.outbox().unwrap(), SendOptions::new(), None);
    assert_eq!(refusal(sent), Code::NotOwner);
    fork.claim(&visitor.pack().unwrap()).unwrap();
    let receipts = main.receipts().unwrap();
    assert_eq!(receipts[1].args().unwrap().to_string(), r#"["tea"]"#);
    assert_eq!(receipts[1].cost["usd"], 1);
    assert_eq!(fork.outbox().unwrap()[0].tool, "shop::pay");

    let narrow = ForkOptions::new().effects(&[]).max_fuel(10_000);
    let narrow = narrow.systems(&["kb", "log"]).read_only("kb");
    let outward = main.fork_with(None, &narrow).unwrap().pack().unwrap();
    let visitor = host.unpack(&outward, &["shop"]).unwrap();
    assert_eq!(code(&visitor, "shop::pay(1)"), Code::EffectDenied);
    assert_eq!(code(&visitor, r#"kb::put("k", 1)"#), Code::NotGranted);
    assert_eq!(code(&visitor, "fs::list()"), Code::NoSystem);
    assert_eq!(code(&visitor, "loop {}"), Code::LimitFuel);
}

#[test]
fn a_visitor_can_send_forks_of_its_own_further() {
    let main = rich_world();
    let fork = with_grant(&main, None, 4);
    let visitor = other_host().unpack(&fork.pack().unwrap(), &[]).unwrap();
    let further = with_grant(&visitor, None, 3);
    let homeward = visit(&further, "budget::spend(#{usd: 2}); log::append(1)");
    further.claim(&homeward).unwrap();
    further.merge().unwrap();
    fork.claim(&visitor.pack().unwrap()).unwrap();
    fork.merge().unwrap();
    assert_eq!(
        show(&main, "[log::entries(), budget::balance().usd]"),
        "[[1], 8]"
    );
}

#[test]
fn an_embedders_systems_and_types_travel() {
    #[derive(Clone, serde::Serialize, serde::Deserialize)]
    struct Point(i64);
    let host = |notes: &Notes| {
        let builder = Host::builder().codec::<Point>("point").engine(|engine| {
            engine.register_fn("point", Point);
            engine.register_fn("x", |point: Point| point.0);
        });
        notes.install(builder, "notes").build().unwrap()
    };
    let [here, there] = [Notes::default(), Notes::default()];
    let main = host(&here).main().unwrap();
    let fork = main.fork().unwrap();
    show(&fork, r#"notes::add("here"); let p = point(7)"#);
    let outward = fork.pack().unwrap();
    assert!(Host::new().unpack(&outward, &[]).is_err());
    there.books().forks = 100;
    let visitor = host(&there).unpack(&outward, &[]).unwrap();
    show(&visitor, "notes::add(`there ${p.x()}`)");
    fork.claim(&visitor.pack().unwrap()).unwrap();
    drop(visitor);
    fork.merge().unwrap();
    assert_eq!(show(&main, "notes::all()"), r#"["here", "there 7"]"#);
    assert!(here.books().alive.is_empty());
    assert!(there.books().alive.is_empty());
}

#[cfg(unix)]
#[test]
fn a_file_keeps_its_permission_bits() {
    use std::os::unix::fs::PermissionsExt;

    let folder = tempfile::tempdir().unwrap();
    let path = |name| folder.path().join(name);
    std::fs::write(path("run.sh"), "true").unwrap();
    std::fs::set_permissions(path("run.sh"), PermissionsExt::from_mode(0o750)).unwrap();
    let main = common::world();
    main.import(folder.path()).unwrap();
    let fork = main.fork().unwrap();
    let homeward = visit(&fork, r#"fs::rename("run.sh", "go.sh")"#);
    fork.claim(&homeward).unwrap();
    fork.merge().unwrap();
    main.export(folder.path()).unwrap();
    let mode = path("go.sh").metadata().unwrap().permissions().mode();
    assert_eq!(mode & 0o7777, 0o750);
    assert!(!path("run.sh").exists());
}

#[test]
fn new_messages_are_by_whoever_claims_them() {
    let main = common::world().acting_as("ada").unwrap();
    show(&main, r#"let first = chat::post("hello")"#);
    let fork = main.fork().unwrap();
    let visitor = other_host().unpack(&fork.pack().unwrap(), &[]).unwrap();
    let script = r#"chat::post(chat::messages()[0].by, #{reply_to: first})"#;
    show(&visitor.acting_as("the boss").unwrap(), script);
    let claimer = fork.acting_as("bo").unwrap();
    claimer.claim(&visitor.pack().unwrap()).unwrap();
    fork.merge().unwrap();
    let script = "chat::messages().map(|it| [it.by, it.text, it.reply_to == first])";
    let expected = r#"[["ada", "hello", false], ["bo", "ada", true]]"#;
    assert_eq!(show(&main, script), expected);
}
