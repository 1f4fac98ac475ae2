//! The home that `tests/fixtures/make.sh` makes.

use std::path::Path;

use manyworlds::{Capability, Declaration, World};

use super::show;

/// Opens a fixture's copy, with the tool that its Run calls.
pub fn open(home: &Path) -> World {
    let check = Capability::inline(
        Declaration::new("tool::check(n)", "Echoes.").effect("tool"),
        |_, (n,): (i64,)| Ok([n]),
    );
    let host = super::builder().capability(check).home(home).build();
    host.unwrap().main().unwrap()
}

/// Checks all that the script stored. That uses up the home.
#[track_caller]
pub fn check(main: &World) {
    for claim in [
        r#"let want = ""; for i in 0..9000 { want += `line ${i % 700}` + "\n"; } text == want"#,
        r#"fs::read("long.txt") == text && kb::get("later") == text.sub_string(0, 5000)"#,
        "numbers.len() == 3000 && numbers.all(|n, i| n == i * i)",
        "twice == [numbers, numbers, page, page]",
        r#"index.len() == 500 && index["key 499"] == [499, 0.5] && kb::get("index") == index"#,
        r#"long_key.len() == 2000 && kb::get(long_key) == "under a long key""#,
        r#"kb::keys("row/").len() == 299 && kb::get("row/299") == "changed" && !kb::has("zeros")"#,
        r#"kb::get("row/7") == #{id: 7, name: "the name of row 7"} && log::entries() == ["first"]"#,
        "add_one.call(2) == 3 && tally.call(5) == 5 && total == 5",
        r#"let then = world::fork(#{snapshots: before});
           let keys = then.run(|| kb::keys("").len()); then.discard(); keys == 300"#,
        r#"draft.describe().name == "draft" && budget::balance().tokens == 93"#,
    ] {
        assert_eq!(show(main, claim), "true", "{claim}");
    }
    let receipts = main.receipts().unwrap();
    let called = Vec::from_iter(receipts.iter().map(|receipt| &receipt.capability));
    assert_eq!(called, ["clock::now", "tool::check"]);
    assert!(!main.named("gone").unwrap().is_open());
    let resumed = main.resume("job").result.unwrap();
    assert_eq!(resumed.to_string(), "[81, 104, 80]");

    let draft = main.named("draft").unwrap();
    let rows = r#"[kb::keys("row/").len(), kb::get("row/299"), budget::balance().tokens]"#;
    let frozen = r#"[200, #{"id": 299, "name": "the name of row 299"}, 7]"#;
    assert_eq!(show(&draft, rows), frozen);
    main.named("inner").unwrap().merge().unwrap();
    let options = manyworlds::MergeOptions::new().accept_stale();
    draft.merge_with(&options).unwrap();
    assert_eq!(show(main, rows), r#"[199, "changed", 100]"#);
    let merged = r#"[kb::get("page"), kb::get("inner"), counter::get("n")]"#;
    assert_eq!(show(main, merged), r#"["draft", true, 2]"#);
}
