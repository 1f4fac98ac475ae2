//! What is shared in memory is shared on the disk, and again once it is read back.

use std::path::Path;

use manyworlds::{Limits, RunOptions, World};
use rand::{RngExt, SeedableRng};
use rand_xoshiro::Xoshiro256PlusPlus;
use tempfile::tempdir;

use crate::common::{self, show};
use crate::home::{bytes_in, open, open_with};

const MEMORY: usize = 8 << 20;

fn open_small(home: &Path) -> World {
    let limits = Limits {
        memory: MEMORY,
        ..Limits::default()
    };
    open_with(common::builder().limits(limits), home)
}

/// Written out, each of these is many times the memory limit.
#[test]
fn a_home_works_with_all_that_it_accepted() {
    let text = r#"let s = ""; s.pad(1000000, "x"); let a = [];"#;
    let array = "let a = []; for i in 0..50000 { a.push(i); }";
    let map = "let m = #{}; for i in 0..10000 { m[`${i}`] = i; }";
    for (setup, hoard, claim) in [
        (
            "let a = [1];",
            "for i in 0..60 { a = [a, a]; }",
            "let b = a; for i in 0..60 { b = b[i % 2]; } b == [1]",
        ),
        (
            text,
            "for i in 0..1000 { kb::put(`${i}`, s); }",
            r#"kb::get("999") == s"#,
        ),
        (
            text,
            "kb::put(s, 1); for i in 0..100 { a.push(world::snapshot().kb); }",
            "world::fork(#{snapshots: #{kb: a[99]}}).run(|| kb::keys(\"\")[0].len()) == s.len()",
        ),
        (
            text,
            "let f = Fn(s); for i in 0..1000 { a.push([i, f]); }",
            "a[999][1].name == s",
        ),
        (
            r#"let s = ""; s.pad(900, "x"); let a = [];"#,
            "for i in 0..30000 { a.push([i, s]); }",
            "a[29999] == [29999, s]",
        ),
        (
            array,
            "for i in 0..200 { a.push(-i); a[i * 200] = 0; kb::put(`${i}`, a); }",
            r#"kb::get("7").len() == 50008 && kb::get("7")[1400] == 0 && kb::get("7")[1600] == 1600"#,
        ),
        (
            array,
            "for i in 100..130 { a.shift(); kb::put(`${i}`, a); }",
            r#"kb::get("107")[0] == 8 && kb::get("107").len() == 49992"#,
        ),
        (
            map,
            "for i in 0..200 { m[`new ${i}`] = i; kb::put(`${i}`, m); }",
            r#"kb::get("7").len() == 10008"#,
        ),
        (
            "for i in 0..60 { world::fork().transfer(`w${i}`); }",
            "for i in 0..10000 { kb::put(`${i}`, i); }",
            r#"kb::keys("").len() == 10000"#,
        ),
        (
            "for i in 0..20000 { kb::put(`${i}`, i); }",
            "for i in 0..100 { for j in 0..100 { kb::put(`${i} ${j}`, j); } world::fork().transfer(`w${i}`); }",
            r#"kb::get("99 99") == 99"#,
        ),
    ] {
        let home = tempdir().unwrap();
        let main = open_small(home.path());
        show(&main, &format!("{setup} {hoard}"));
        let accepted = main.memory_used();
        drop(main);
        assert!(bytes_in(home.path()) < MEMORY as u64, "{hoard}");
        let main = open_small(home.path());
        let reopened = main.memory_used();
        // Versions that are read in another order than they were made share a little less.
        assert!(
            reopened < MEMORY.min(3 * accepted + 50_000),
            "{hoard}: {accepted} bytes became {reopened}"
        );
        assert_eq!(show(&main, claim), "true", "{hoard}");
    }
}

#[test]
fn reopened_forks_share_memory() {
    let home = tempdir().unwrap();
    show(
        &open(home.path()),
        "let rows = []; for i in 0..20000 { rows.push(#{id: i}); kb::put(`${i}`, [i]); } const ROWS = rows;",
    );
    let main = open(home.path());
    let alone = main.memory_used();
    for n in 0..20 {
        let fork = main.fork_named(&format!("f{n}")).unwrap();
        show(&fork, &format!(r#"kb::put("0", 0); rows.push({n});"#));
    }
    drop(main);
    assert!(open(home.path()).memory_used() < alone + alone / 4);
}

#[test]
fn a_delete_is_not_copied_into_forks() {
    let home = tempdir().unwrap();
    let forks =
        r#"kb::put("big", blob(5000000, 1)); for i in 0..12 { world::fork().transfer(`f${i}`); }"#;
    show(&open_small(home.path()), forks);
    show(&open_small(home.path()), r#"kb::delete("big")"#);
    let fork = open_small(home.path()).named("f3").unwrap();
    assert_eq!(show(&fork, r#"kb::get("big").len()"#), "5000000");
}

/// The bytes that `work` adds to a home with `setup`. It is too little for a rewrite to hide any.
fn bytes_written(setup: &str, work: impl FnOnce(&World)) -> u64 {
    let home = tempdir().unwrap();
    show(&open(home.path()), setup);
    let before = bytes_in(home.path());
    work(&open(home.path()));
    bytes_in(home.path()) - before
}

#[test]
fn a_change_writes_about_what_changed() {
    let array = "let a = []; for i in 0..100000 { a.push(`item ${i}`); }";
    let text = r#"let s = ""; for i in 0..100000 { s += `line ${i}` + "\n"; } fs::write("f", s);"#;
    let keys = "for i in 0..100000 { kb::put(`k${i}`, i); }";
    for (setup, change) in [
        (array, "a.push(1)"),
        (array, "a[50000] = 1"),
        (array, "a.shift()"),
        (array, "a.insert(50000, 1)"),
        (array, r#"kb::put("copy", #{items: a})"#),
        (text, r#"fs::write("f", "first\n" + s)"#),
        (keys, r#"kb::delete("k500")"#),
        (keys, r#"world::fork().transfer("fork")"#),
    ] {
        let bytes = bytes_written(setup, |main| drop(show(main, change)));
        assert!(bytes < 40_000, "{change} wrote {bytes} bytes");
    }
    let savepoints = r#"for i in 0..10 { a.push(i); savepoint("turn", i); }"#;
    let bytes = bytes_written(array, |main| {
        main.run(savepoints, &RunOptions::new()).result.unwrap();
    });
    assert!(bytes < 200_000, "ten savepoints wrote {bytes} bytes");
}

#[test]
fn a_write_costs_the_same_beside_idle_forks() {
    let keys = "for i in 0..100 { kb::put(`k${i}`, i); }";
    let forks = "for i in 0..50 { world::fork().transfer(`w${i}`); }";
    let write = |main: &World| drop(show(main, "for i in 0..100 { kb::put(`k${i}`, -i); }"));
    let alone = bytes_written(keys, write);
    let beside = bytes_written(&format!("{keys} {forks}"), write);
    assert!(beside < alone + 100, "{alone} bytes became {beside}");
}

#[test]
fn what_nothing_needs_leaves_the_disk() {
    let home = tempdir().unwrap();
    let main = open_with(common::builder().history(2), home.path());
    for round in 0..60 {
        let script = format!("let a = []; for i in 0..20000 {{ a.push(i * 1000 + {round}); }}");
        show(&main, &format!(r#"{script} kb::put("k", a)"#));
    }
    drop(main);
    assert!(bytes_in(home.path()) < 1_500_000);
    let main = open(home.path());
    let then = main.fork_at(59, None, &Default::default()).unwrap();
    assert_eq!(show(&then, r#"kb::get("k")[1]"#), "1058");
}

/// The same random changes to large values, in memory and in a home that is reopened now and then.
#[test]
fn large_values_agree_with_memory() {
    const SETUP: &str = r#"
        let a = []; let m = #{}; let s = "";
        fn item(n) {
            let text = `${n}`;
            text.pad([0, 40, 900, 3000][n % 4], "é");
            if n % 3 == 0 { n } else if n % 3 == 1 { text } else { #{n: n, text: text} }
        }
        fn key(n) { let key = `${n}`; if n % 97 == 0 { key.pad(1500, "k"); } key }"#;
    const CHANGES: [&str; 13] = [
        "for i in 0..N { a.push(item(AT + i)); }",
        "for i in 0..N { a.push(0); }",
        "for i in 0..N { a.pop(); }",
        "for i in 0..N { a.shift(); }",
        "if a.len() > 0 { a[AT % a.len()] = item(N); }",
        "a.insert(AT, m);",
        "for i in 0..N { m[key(AT + i)] = item(i); }",
        "for i in 0..N { m.remove(key(AT + i)); }",
        "for i in 0..N { kb::put(key(AT + i), item(i)); }",
        "for i in 0..N { kb::delete(key(AT + i)); }",
        "kb::put(key(AT % 3), [a.extract(0, 300), m]);",
        "for i in 0..N { s += item(4 * i + 10).to_string(); }",
        "s = s.sub_string(AT); fs::write(`f${N % 2}`, s);",
    ];
    let contents = |world: &World| {
        let all = r#"[a, m, s, kb::scan(""), fs::list().map(|path| fs::read(path))]"#;
        world.eval(all).unwrap()
    };
    for seed in 0..common::cases(3) {
        let mut random = Xoshiro256PlusPlus::seed_from_u64(seed);
        let home = tempdir().unwrap();
        let plain = common::world();
        let mut stored = open(home.path());
        for main in [&plain, &stored] {
            show(main, SETUP);
            main.fork_named("fork").unwrap();
        }
        for step in 0..72 {
            let name = ["main", "fork"][random.random_range(0..2)];
            let count = [1, 5, 70, 300][random.random_range(0..4)];
            let change = CHANGES[random.random_range(0..CHANGES.len())]
                .replace("AT", &random.random_range(0..400).to_string())
                .replace('N', &count.to_string());
            for main in [&plain, &stored] {
                show(&main.named(name).unwrap(), &change);
                if step % 30 == 29 {
                    main.named("fork").unwrap().discard().unwrap();
                    main.fork_named("fork").unwrap();
                }
            }
            if step % 9 == 8 {
                drop(stored);
                stored = open(home.path());
                for (one, other) in plain.worlds().iter().zip(stored.worlds()) {
                    assert!(
                        contents(one) == contents(&other),
                        "seed {seed}, step {step}"
                    );
                }
            }
        }
    }
}
