//! Reading another room.

use manyworlds::{Builder, Code, Host, RootOptions, World};

use crate::common::builder;
use crate::common::expect::{all_fail, gives_in};

const ATTACH: &str = r#"db::attach("catalogue")"#;

fn granting() -> Builder {
    builder().allow_attach("shop", "catalogue")
}

fn room(host: &Host, name: &str) -> World {
    host.root(name, RootOptions::new()).unwrap()
}

fn fill(host: &Host, count: usize) {
    let script =
        format!(r#"for i in 0..{count} {{ kb::put(`k${{i}}`, #{{n: i, text: "tea"}}); }}"#);
    room(host, "catalogue").eval(script).unwrap();
}

#[test]
fn an_attachment_is_the_room_as_it_was_and_can_only_be_read() {
    for count in [2, 100] {
        let host = granting().build().unwrap();
        let shop = room(&host, "shop");
        all_fail(&shop, "not_found", &[ATTACH]);
        assert_eq!(host.roots(), ["shop"]);
        fill(&host, count);
        shop.eval(format!("let old = {ATTACH};")).unwrap();
        room(&host, "catalogue")
            .eval(r#"kb::put("k1", #{n: 0})"#)
            .unwrap();
        let script = format!(
            r#"[old, {ATTACH}, old].map(|s| [s.get("k1").n, s.find("", #{{n: 0}}), {count} - s.search("tea").len()])"#
        );
        gives_in(
            &shop,
            &script,
            r#"[[1, ["k0"], 0], [0, ["k0", "k1"], 1], [1, ["k0"], 0]]"#,
        );
        let writes = [
            r#"old.put("k", 1)"#,
            r#"old.patch("k", #{})"#,
            r#"old.delete("k0")"#,
        ];
        all_fail(&shop, "not_granted", &writes);
    }
}

#[test]
fn it_is_never_wider_than_its_grant() {
    let host = granting()
        .allow_attach("catalogue", "secret")
        .build()
        .unwrap();
    fill(&host, 2);
    room(&host, "secret");
    let shop = room(&host, "shop");
    let others = ["secret", "absent", "shop"].map(|name| format!("db::attach({name:?})"));
    all_fail(&shop, "not_granted", &others.each_ref().map(String::as_str));
    all_fail(
        &room(&host, "catalogue"),
        "not_granted",
        &[r#"db::attach("shop")"#],
    );

    let script = format!(
        r#"let held = {ATTACH};
        let tries = || [code_of(|| {ATTACH}), code_of(|| held.get("k0"))];
        [#{{}}, #{{systems: ["kb"]}}, #{{capabilities: ["world"]}}].map(|options|
            world::fork(options).run(|| world::fork().run(tries)))"#
    );
    let expected =
        r#"[["none", "none"], ["not_granted", "not_granted"], ["not_granted", "not_granted"]]"#;
    gives_in(&shop, &script, expected);
    all_fail(
        &shop,
        "not_granted",
        &[&format!("interp::create().run(`{ATTACH}`)")],
    );

    let itself = builder().allow_attach("shop", "shop").build();
    assert_eq!(itself.err().unwrap().code(), Code::BadArgument);
}

#[test]
fn a_grant_belongs_to_the_host_that_runs_the_script() {
    let folder = tempfile::tempdir().unwrap();
    fill(&builder().home(folder.path()).build().unwrap(), 100);
    {
        let owner = builder().home(folder.path()).build().unwrap();
        let guest = granting().build_beside(&owner).unwrap();
        let script = format!("let held = {ATTACH}; let child = world::fork();");
        room(&guest, "shop").eval(script).unwrap();
        let uses = [
            ATTACH,
            r#"held.get("k0")"#,
            r#"child.run(|| db::attach("catalogue"))"#,
        ];
        all_fail(&room(&owner, "shop"), "not_granted", &uses);
    }
    let host = granting().home(folder.path()).build().unwrap();
    gives_in(&room(&host, "shop"), "held.keys().len()", "100");
}

#[cfg(all(feature = "cli", unix))]
#[test]
fn the_configuration_grants_it() {
    let scratch = crate::common::cli::Scratch::new();
    let eval = |room, script| ["eval", "--home", "home", "--room", room, script];
    scratch.value(&eval("catalogue", r#"kb::put("tea", 4)"#), "");
    let read = eval("shop", r#"db::attach("catalogue").get("tea")"#);
    assert_eq!(scratch.error(&read, "")["code"], "not_granted");
    scratch.write(
        "home/manyworlds.toml",
        "[rooms.shop]\nattach = [\"catalogue\"]\n",
    );
    assert_eq!(scratch.value(&read, ""), 4);

    let mistake = manyworlds::connect::Config::parse("[rooms.shop]\nattach = [\"no room\"]\n");
    assert!(
        mistake
            .unwrap_err()
            .to_string()
            .contains("line 2: `rooms.shop.attach`")
    );
}
