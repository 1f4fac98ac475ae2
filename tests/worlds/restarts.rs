//! The laws that need a disk.

use std::path::Path;

use manyworlds::{Capability, Code, Declaration, World};

use crate::common::builder;
use crate::common::expect::{all_fail, gives_in};
use crate::common::notes::Notes;
use crate::worlds::external_systems::{READ, WRITE};

fn open(home: &Path, [a, b]: &[Notes; 2]) -> World {
    b.install(a.install(builder(), "a"), "b")
        .home(home)
        .build()
        .unwrap()
        .main()
        .unwrap()
}

#[test]
fn recoverability() {
    for failing in 0..2 {
        let home = tempfile::tempdir().unwrap();
        let systems = <[Notes; 2]>::default();
        {
            let fork = open(home.path(), &systems).fork_named("draft").unwrap();
            fork.eval(WRITE).unwrap();
            systems[failing].books().failing = "merge";
            assert_eq!(fork.merge().unwrap_err().code(), Code::Io);
            systems[failing].books().failing = "";
        }
        {
            let main = open(home.path(), &systems);
            gives_in(&main, READ, ["[[], [], 0]", r#"[["x"], [], 0]"#][failing]);
            let fork = main.named("draft").unwrap();
            let progress = serde_json::json!(fork.describe())["systems"]["a"]["status"].take();
            assert_eq!(progress.as_str(), [None, Some("merged")][failing]);
            fork.merge().unwrap();
        }
        gives_in(&open(home.path(), &systems), READ, r#"[["x"], ["y"], 1]"#);
        assert_eq!(systems[1 - failing].books().merges.len(), 1);
        systems.iter().for_each(|notes| notes.books().assert_tidy());
    }
}

#[test]
fn restart() {
    let home = tempfile::tempdir().unwrap();
    let systems = <[Notes; 2]>::default();
    {
        let main = open(home.path(), &systems);
        main.mint("tokens", 100).unwrap();
        main.eval(format!(
            r#"kb::put("k", 0); let kept = world::fork(#{{grant: #{{tokens: 10}}, effects: []}}); let lost = world::fork(#{{grant: #{{tokens: 20}}}});
               for w in [kept, lost] {{ w.run(|| {{ {WRITE} budget::spend(#{{tokens: 1}}); }}); }}
               kept.transfer("kept"); kb::put("k", 1);"#
        ))
        .unwrap();
    }
    assert_eq!(
        systems[0].books().discarded,
        [2],
        "only the branch of `lost` is freed"
    );
    let main = open(home.path(), &systems);
    gives_in(
        &main,
        "[lost.describe().status, world::children(), budget::balance().tokens]",
        r#"["discarded", [], 89]"#,
    );
    all_fail(&main, "not_owner", &["kept.merge()"]);
    let kept = main.named("kept").unwrap();
    all_fail(&kept, "effect_denied", &["clock::now()"]);
    kept.merge().unwrap();
    gives_in(
        &main,
        &format!(r#"[{READ}, kb::get("k"), budget::balance().tokens]"#),
        r#"[[["x"], ["y"], 1], 1, 98]"#,
    );
}

#[test]
fn a_transfer_that_cannot_be_stored_is_undone() {
    #[derive(Clone)]
    struct Opaque;
    let home = tempfile::tempdir().unwrap();
    let with_type = builder().engine(|engine| {
        engine.register_fn("opaque", || Opaque);
    });
    let main = with_type.home(home.path()).build().unwrap().main().unwrap();
    main.mint("tokens", 10).unwrap();
    gives_in(
        &main,
        r#"let w = world::fork(#{grant: #{tokens: 4}}); w.run("let held = opaque(); 0");
           let refused = [code_of(|| w.transfer("t")), w.run(|| budget::balance().tokens)];
           w.run("held = 1"); [refused, w.transfer("t").owner]"#,
        r#"[["not_data", 4], "host"]"#,
    );
    assert_eq!(main.named("t").unwrap().balance().unwrap()["tokens"], 4);
}

#[test]
fn spending_is_on_disk_before_a_live_call() {
    let folder = tempfile::tempdir().unwrap();
    let home = folder.path().join("home");
    let image = folder.path().join("image");
    let paths = [home.clone(), image.clone()];
    // The copy is what a crash during the call would leave.
    let declaration = Declaration::new("disk::copy()", "Copies the home.").cost("tokens", 3);
    let copy = Capability::blocking(declaration, move |_, ()| {
        Ok(std::process::Command::new("cp")
            .arg("-r")
            .args(&paths)
            .status()?
            .success())
    });
    {
        let main = builder()
            .capability(copy)
            .home(&home)
            .build()
            .unwrap()
            .main()
            .unwrap();
        main.mint("tokens", 10).unwrap();
        gives_in(
            &main,
            r#"kb::put("k", 1); budget::spend(#{tokens: 2}); disk::copy()"#,
            "true",
        );
    }
    std::fs::remove_dir_all(home).unwrap();
    let main = builder().home(image).build().unwrap().main().unwrap();
    gives_in(
        &main,
        r#"[kb::has("k"), budget::balance().tokens]"#,
        "[false, 5]",
    );
}
