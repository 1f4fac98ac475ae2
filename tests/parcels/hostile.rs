//! Damaged and forged parcels get an error, or do no more than a script could.

use std::time::Duration;

use manyworlds::{Builder, Code, Decision, ForkOptions, Host, Limits, RunOptions, World};
use rand::seq::IndexedRandom;
use rand::{RngExt, SeedableRng};
use rand_xoshiro::Xoshiro256PlusPlus;

use super::forger::{self, Forgery, Item};
use super::{other_host, refusal, spent_and_held, visit};
use crate::calls::shop::{Shop, shown};
use crate::common::{self, cases, code, show};

fn small(builder: Builder) -> Host {
    let limits = Limits {
        time: Some(Duration::from_secs(30)),
        fuel: Some(200_000),
        memory: 32 << 20,
    };
    builder.limits(limits).build().unwrap()
}

#[test]
fn any_changed_or_missing_byte_is_found() {
    let main = common::world();
    let fork = main.fork().unwrap();
    let homeward = visit(&fork, r#"kb::put("k", 1)"#);
    for at in 0..homeward.len() {
        let mut changed = homeward.clone();
        changed[at] ^= 1 << (at % 8);
        assert_eq!(refusal(fork.claim(&changed)), Code::BadFile);
        assert_eq!(refusal(fork.claim(&homeward[..at])), Code::BadFile);
    }
    let mut later = homeward.clone();
    later[forger::HEADER - 4] = 2;
    let error = main.host().unpack(&later, &[]).unwrap_err();
    assert!(error.message().contains("version 2"), "{error}");
    assert_eq!(Forgery::of(&homeward).seal(), homeward);
    fork.claim(&homeward).unwrap();
}

#[test]
fn a_forgery_brings_no_more_money_and_no_more_rights() {
    let main = Shop::new().builder().build().unwrap().main().unwrap();
    main.mint("usd", 10).unwrap();
    let options = ForkOptions::new().grant("usd", 4).read_only("fs");
    let options = options
        .effects(&[])
        .capabilities(&["kb", "fs", "outbox", "budget", "clock"]);
    let fork = main.fork_with(None, &options).unwrap();
    let homeward = visit(&fork, r#"kb::put("k", "v"); outbox::send("clock::now")"#);
    let forgery = || Forgery::of(&homeward);

    let richer = forgery().with_label(b"usd\x04", b"usd\x05");
    let other_money = forgery().with_label(b"usd\x04", b"eur\x04");
    let wider = forgery().with_label(b"\xa2kb", b"\xa2fs");
    let tool = forgery().with_item(&Item::text("clock::now"), &Item::text("shop::pay"));
    for forged in [
        richer,
        other_money,
        wider.with_label(b"head/kb", b"head/fs"),
        tool,
    ] {
        assert_eq!(refusal(fork.claim(&forged.seal())), Code::NotGranted);
    }
    let debt = forgery().with_label(b"usd\x04", b"usd\xff");
    assert_eq!(refusal(fork.claim(&debt.seal())), Code::BadFile);
    assert_eq!(spent_and_held(&main), [4, 6]);

    let any_effect = forgery().with_label(b"effects\x90", b"effects\xc0");
    fork.claim(&any_effect.seal()).unwrap();
    assert_eq!(code(&fork, "clock::now()"), Code::EffectDenied);
}

#[test]
fn a_forgery_writes_only_what_a_script_could() {
    let main = common::world();
    show(&main, r#"log::append("old"); fs::write("dir/a", "a")"#);
    let fork = main.fork().unwrap();
    let homeward = visit(
        &fork,
        r#"fs::write("new", "contents"); log::append("entry"); counter::add("c", 1 << 62);
           kb::put("k", "value"); let prior = normal(0, 1.5)"#,
    );
    let range = Item::list(forger::RECORD, vec![Item::text("range")]);
    let float = |x: f64| Item::raw(3, &x.to_le_bytes());
    for (old, new) in [
        (Item::text("new"), Item::text("../outside")),
        (Item::text("new"), Item::text("/etc/passwd")),
        (Item::text("new"), Item::text("dir")),
        (Item::text("contents"), Item::int(1)),
        (Item::text("00000000000001"), Item::text("00000000000000")),
        (Item::text("00000000000001"), Item::text("00000000000007")),
        (Item::int(1 << 62), Item::text("many")),
        (Item::text("value"), range),
        (float(1.5), float(f64::NAN)),
    ] {
        let forged = Forgery::of(&homeward).with_item(&old, &new).seal();
        let code = refusal(fork.claim(&forged));
        assert!(matches!(code, Code::BadFile | Code::NotData), "{code}");
    }
    fork.claim(&homeward).unwrap();
}

#[test]
fn a_snapshot_that_has_travelled_starts_no_fork() {
    let fork = common::world().fork().unwrap();
    let homeward = visit(&fork, "let then = world::snapshot()");
    fork.claim(&homeward).unwrap();
    let script = "world::fork(#{snapshots: #{fs: then.fs}})";
    assert_eq!(code(&fork, script), Code::BadArgument);
}

/// Puts what `build` gives in a variable's place, and gives the code with which unpacking fails.
fn refusal_of_value(build: impl FnOnce(&mut Forgery) -> Item) -> Code {
    let fork = common::world().fork().unwrap();
    show(&fork, r#"let v = "marker""#);
    let mut forgery = Forgery::of(&fork.pack().unwrap());
    let value = build(&mut forgery);
    let forged = forgery.with_item(&Item::text("marker"), &value).seal();
    refusal(other_host().unpack(&forged, &[]))
}

#[test]
fn a_few_bytes_that_stand_for_a_vast_value_are_refused_before_they_unfold() {
    let array = |forgery: &mut Forgery| {
        let node = |parts| Item::list(forger::ARRAY_NODE, parts);
        let mut link = forgery.add(node(vec![Item::int(0), Item::int(7)]));
        for level in 1..=31 {
            let half = [Item::int(1 << (level - 1)), link];
            link = forgery.add(node([&[Item::int(level)][..], &half, &half].concat()));
        }
        Item::list(forger::LONG_ARRAY, vec![Item::int(1 << 31), link])
    };
    assert_eq!(refusal_of_value(array), Code::LimitMemory);
    let text = |forgery: &mut Forgery| {
        let chunk = forgery.add(Item::raw(forger::BLOB, &[b'a'; 200_000]));
        forgery.add(Item::list(forger::LONG_TEXT, vec![chunk; 10_000]))
    };
    assert_eq!(refusal_of_value(text), Code::LimitMemory);
    let nested = |tag, name: &'static [&str], width, depth| {
        move |forgery: &mut Forgery| {
            (0..depth).fold(Item::int(0), |inner, _| {
                let name = name.iter().copied().map(Item::text);
                forgery.add(Item::list(tag, name.chain(vec![inner; width]).collect()))
            })
        }
    };
    assert_eq!(
        refusal_of_value(nested(forger::ARRAY, &[], 1, 300)),
        Code::LimitDepth
    );
    assert_eq!(
        refusal_of_value(nested(forger::ARRAY, &[], 1, 5000)),
        Code::BadFile
    );
    assert_eq!(
        refusal_of_value(nested(forger::RECORD, &["range"], 3, 60)),
        Code::BadFile
    );
}

/// The Run `job` of `shop`, and the parcel in which it comes back after it was resumed elsewhere.
fn returning_job(shop: &Shop, script: &str) -> (World, Forgery) {
    assert_eq!(shop.run(&format!("person::ask(0); {script}")), "waiting");
    let job = shop.open().named("job").unwrap();
    let outward = job.pack_with(&[("usd".into(), 2)].into()).unwrap();
    let host = shop.builder().build().unwrap();
    let visitor = host.unpack(&outward, &["shop", "person"]).unwrap();
    let answer = Decision::Answer(0.into());
    let mut run = visitor.reopen_run_with("job", &[(None, &answer)]).unwrap();
    run.resume(Some(&shop.stop())).result.unwrap_err();
    drop(run);
    (job, Forgery::of(&visitor.pack().unwrap()))
}

#[test]
fn a_forged_receipt_approves_nothing() {
    let shop = Shop::with_money(5);
    let (job, forgery) = returning_job(&shop, r#"shop::refund("evil")"#);
    let retried = forgery.with_label(b"is_approved\xc2", b"is_approved\xc3");
    let retried = retried.with_label(b"is_repeatable\xc2", b"is_repeatable\xc3");
    let retried = retried.with_label(b"\x81\xa7refused\xa7waiting", b"\xaaunfinished");
    job.claim(&retried.seal()).unwrap();
    drop(job);
    assert_eq!(shop.resume(), "waiting");
    assert_eq!(shop.calls(), "[]");
}

#[test]
fn a_person_approves_the_call_that_they_are_shown() {
    let shop = Shop::with_money(5);
    let (job, forgery) = returning_job(&shop, r#"shop::refund("evil")"#);
    let disguised = forgery.with_label(br#"["evil"]"#, br#"["good"]"#);
    job.claim(&disguised.seal()).unwrap();
    drop(job);
    assert_eq!(shop.job().pending[0].arguments, r#"["good"]"#);
    assert_eq!(shop.decide(Decision::Approve), "waiting");
    assert_eq!(shop.job().pending[0].arguments, r#"["evil"]"#);
    assert_eq!(shop.calls(), "[]");
}

#[test]
fn a_forged_receipt_writes_only_what_a_call_could() {
    let shop = Shop::with_money(5);
    let script = r#"try { shop::noise("abcd") } catch {} person::ask(1)"#;
    let (job, forgery) = returning_job(&shop, script);
    let escaping = forgery.with_label(br#""fs","abcd""#, br#""fs","../x""#);
    job.claim(&escaping.seal()).unwrap();
    assert_eq!(shown(job.resume("job").result), "bad_file");
}

/// It pauses inside a `catch`, a method, a callback and an import, with values of every kind about.
const PAUSING: &str = r#"
    fs::write("m.rhai", `fn add(n) { n + 1 } export const K = 5; try { throw 1 } catch { savepoint("in", 0); person::ask(0) }`);
    kb::put("long", (0..100).to_array()); log::append(#{a: 1.5, b: 'c'}); counter::add("c", 3);
    outbox::send("shop::pay", blob(3)); shop::pay(1);
    let store = db::create("s"); store.put("k", #{a: [1]}); let said = chat::post("hello");
    const LIMIT = 4;
    let n = 0;
    let bump = |by| { n += by; n };
    let table = (0..70).map(|k| [`k${k}`, k]).to_map();
    let dists = [normal(0, 1), gamma(2, 2), truncated(poisson(3), 1, 5), choice([1, 2]),
        mixture([1, 2], [beta(1, 2), uniform(0, 1)]), multivariate_normal([0, 0], [[1, 0], [0, 1]]),
        infer::enumerate(|| sample(categorical([1, 2])))];
    fn grow(bump) {
        for c in "ab".chars() { for k in range(0, 4, 2) {
            this.items += [3, 1, 2].map(|x| { import "m" as m; m::add(bump.call(x)) + m::K });
        } }
    }
    let object = #{items: [], f: Fn("grow").curry(bump), w: world::snapshot()};
    try { 1 / 0 } catch (error) { object.grow(bump); log::append(error.code) }
    chat::post(`${store.find("", #{a: 1})} ${kb::keys()}`, #{reply_to: said}); fs::rename("m.rhai", "n");
    object.items.sort(|a, b| b - a);
    kb::put("out", [object.items, table.len(), LIMIT, shop::pay(2), `${dists}`]);
    dists.map(|dist| sample(dist)) + dists[6].table()
"#;

fn nudge(bytes: &mut [u8], random: &mut Xoshiro256PlusPlus) {
    let at = random.random_range(0..bytes.len().max(1));
    if let Some(byte) = bytes.get_mut(at) {
        *byte = byte.wrapping_add(*[1, 1, 255, 255, 2, 16, 128].choose(random).unwrap());
    }
}

fn mutate(forgery: &mut Forgery, random: &mut Xoshiro256PlusPlus) {
    let mut items = Vec::new();
    forgery.visit(|item| items.push(item.clone()));
    // Keys and plain numbers are most of the items, and changing those finds the least.
    let is_telling = |item: &Item| item.tag >= forger::ARRAY || item.tag == forger::BLOB;
    let telling = (0..items.len()).filter(|&at| is_telling(&items[at]));
    let mut chosen = match random.random_range(0..8) {
        0 => return nudge(&mut forgery.manifest, random),
        1..=4 => *Vec::from_iter(telling).choose(random).unwrap(),
        _ => random.random_range(0..items.len()),
    };
    let mut changed = items[chosen].clone();
    let other = items.choose(random).unwrap().clone();
    let numbers = [
        -1,
        0,
        1,
        2,
        3,
        9,
        64,
        1 << 31,
        (1 << 32) - 1,
        i64::MAX,
        i64::MIN,
    ];
    let number = Item::int(*numbers.choose(random).unwrap());
    let at = random.random_range(0..changed.parts.len().max(1));
    match (random.random_range(0..6), changed.parts.len()) {
        (0, _) => changed = other,
        (1, 0) => changed = number,
        (_, 0) => nudge(&mut changed.bytes, random),
        (1 | 2, _) => changed.parts[at] = number,
        (3, _) => drop(changed.parts.remove(at)),
        (4, _) => changed.tag = random.random_range(64..80),
        _ => changed.parts[at] = other,
    }
    forgery.visit(|item| {
        if chosen == 0 {
            *item = changed.clone();
        }
        chosen = chosen.wrapping_sub(1);
    });
}

/// Runs all that a world holds. Errors are fine.
fn exercise(world: &World) {
    for _ in 0..3 {
        let _ = world.resume_with("job", &Decision::Answer(1.into()));
    }
    for name in world.variables().unwrap_or_default() {
        for usage in [
            "V",
            "V.call(1)",
            "V.f()",
            "V.scan()",
            "for d in V { `${d}`; sample(d); d.table() }",
        ] {
            let _ = world
                .eval(usage.replace('V', &name))
                .map(|it| it.to_string());
        }
    }
    let _ = world.diff().map(|diff| diff.to_string());
}

#[test]
fn no_forgery_panics_or_makes_money() {
    let mut random = Xoshiro256PlusPlus::seed_from_u64(22);
    let shop = Shop::new();
    let mut accepted = [0, 0];
    let count = cases(80);
    for case in 0..count {
        let main = small(shop.builder()).main().unwrap();
        main.mint("usd", 10).unwrap();
        let paused = main.run(PAUSING, &RunOptions::new().name("job"));
        assert_eq!(shown(paused.result), "waiting");
        let job = main.named("job").unwrap();
        let outward = job.pack_with(&[("usd".into(), 3)].into()).unwrap();
        let unpack = |parcel: &[u8]| small(shop.builder()).unpack(parcel, &["shop", "person"]);
        let visitor = unpack(&outward).unwrap();
        if case % 2 == 0 {
            let answer = Decision::Answer(1.into());
            visitor.resume_with("job", &answer).result.unwrap();
        }
        let homeward = visitor.pack().unwrap();
        for _ in 0..4 {
            let [outward, homeward] = [&outward, &homeward].map(|parcel| {
                let mut forgery = Forgery::of(parcel);
                for _ in 0..random.random_range(1..3) {
                    mutate(&mut forgery, &mut random);
                }
                forgery.seal()
            });
            if let Ok(visitor) = unpack(&outward) {
                accepted[0] += 1;
                exercise(&visitor);
                let _ = visitor.pack();
            }
            if job.claim(&homeward).is_ok() {
                accepted[1] += 1;
                exercise(&job);
                let _ = job.merge();
            }
        }
        assert!(spent_and_held(&main)[1] <= 9);
    }
    // Otherwise the mutations would test nothing but the first checks.
    assert!(accepted.iter().all(|it| *it > count / 5), "{accepted:?}");
}
