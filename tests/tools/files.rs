//! Tools on a world's files. Where Linux can confine them, they are confined.

use std::os::unix::fs::PermissionsExt;

use manyworlds::connect::{Config, FileAccess, Tool};
use manyworlds::{Code, Host, Limits, World};
use serde_json::json;

use crate::common::cli::Scratch;
use crate::tools::{connected, fails, value};

/// `tool::read()` and `tool::write()` each run the world's `job.sh`.
fn config() -> Config {
    let mut config = Config::default();
    for (name, access) in [("read", FileAccess::Read), ("write", FileAccess::Write)] {
        let mut tool = Tool::new("sh job.sh");
        tool.files = Some(access);
        tool.confine = Some(cfg!(target_os = "linux"));
        config.tools.insert(name.into(), tool);
    }
    config
}

fn world() -> World {
    let main = connected(&config());
    let helpers = r#"fn read(job) { fs::write("job.sh", job); tool::read() }
                     fn write(job) { fs::write("job.sh", job); tool::write() }"#;
    main.eval(helpers).unwrap();
    main
}

#[test]
fn a_tool_sees_the_selected_world_and_any_status_is_a_result() {
    let script = r#"
        fs::write("src/n", "1");
        let w = world::fork();
        w.run(|| fs::write("src/n", "2"));
        fs::write("job.sh", "cat src/n -; echo bad >&2; exit 3");
        [tool::read("a"), w.run(|| read("cat src/n").stdout)]"#;
    let first = json!({ "status": 3, "stdout": "1[\"a\"]\n", "stderr": "bad\n" });
    assert_eq!(value(&world(), script), json!([first, "2"]));
}

#[test]
fn no_call_sees_anything_of_an_earlier_one() {
    let script = r#"
        for path in ["same", "edited", "gone", "dir/a", "linked", "swapped/b", "dropped/c"] { fs::write(path, "old"); }
        read("printf new > edited; rm gone swapped/b; rmdir swapped; ln -s dir swapped; ln linked hard;" +
             "mkdir -p made/deep; touch made/deep/x; mkfifo pipe; mv dir moved; touch dir");
        fs::remove("dropped/c");
        read("find . | sort | tr '\\n' ' '; cat same edited gone dir/a linked swapped/b").stdout"#;
    let listing = ". ./dir ./dir/a ./edited ./gone ./job.sh ./linked ./same ./swapped ./swapped/b ";
    assert_eq!(
        value(&world(), script),
        format!("{listing}{}", "old".repeat(6))
    );
}

#[test]
fn with_write_the_changes_become_the_worlds() {
    let main = world();
    let script = r#"
        for path in ["edited", "gone", "was_file", "was_dir/a", "now_link"] { fs::write(path, "old"); }
        write("printf new > edited; rm -r gone was_file was_dir now_link; mkdir was_file; printf '\\377' > was_file/b;" +
              "printf x > was_dir; ln -s edited now_link; exit 1");
        [fs::list(), fs::read("edited"), fs::read_blob("was_file/b")[0], write("cat edited was_dir").stdout]"#;
    let paths = ["edited", "job.sh", "now_link", "was_dir", "was_file/b"];
    assert_eq!(value(&main, script), json!([paths, "new", 255, "newx"]));

    fails(
        &main,
        r#"write("rm edited"); throw "undo""#,
        Code::Thrown,
        "undo",
    );
    let read_only = r#"world::fork(#{rights: #{fs: "read"}}).run(|| tool::write())"#;
    main.eval(r#"fs::write("job.sh", "rm edited")"#).unwrap();
    fails(&main, read_only, Code::NotGranted, "fs");
    assert_eq!(value(&main, r#"write("cat edited").stdout"#), "new");
}

#[test]
fn a_link_becomes_a_copy_and_what_a_world_cannot_hold_is_named() {
    let script = r#"
        fs::write("notes", "kept");
        let result = write("mkdir old; mv notes old/notes; ln -s old/notes notes; ln -s ../notes old/chain;" +
              "ln -s /bin/sh outside; ln -s nowhere dangling; ln -s loop loop; ln -s old folder;" +
              "mkfifo old/pipe; ln -s old/pipe to_pipe; echo > \"$(printf 'a\\377')\"");
        [fs::list(), fs::read("notes"), fs::read("old/chain"), result.skipped, write("true").keys()]"#;
    let paths = ["job.sh", "notes", "old/chain", "old/notes"];
    let skipped = [
        "a\u{fffd}",
        "dangling",
        "folder",
        "loop",
        "old/pipe",
        "outside",
        "to_pipe",
    ];
    let usual_fields = ["status", "stderr", "stdout"];
    assert_eq!(
        value(&world(), script),
        json!([paths, "kept", "kept", skipped, usual_fields])
    );
}

/// What `make` would do with `out: in`, and then the product.
const BUILD: &str = "if [ ! -e out ] || [ in -nt out ]; then cp in out; fi; cat out";

#[test]
fn a_product_is_older_than_its_source_whoever_changes_that() {
    let script = format!(
        r#"let built = [];
           write("printf 0 > in");
           for n in 1..=20 {{
               write("{BUILD}");
               switch n % 3 {{
                   0 => write(`printf ${{n}} > in`),
                   1 => world::map([n], |n| write(`printf ${{n}} > in`)),
                   _ => if n > 10 {{ fs::write("in", `${{n}}`) }} else {{ write(`printf ${{n}} > in`) }},
               }};
               built.push(parse_int(read("{BUILD}").stdout));
           }}
           built"#
    );
    assert_eq!(value(&world(), &script), json!(Vec::from_iter(1..=20)));
}

#[test]
fn an_imported_product_and_one_that_has_travelled_are_built_again() {
    let scratch = Scratch::new();
    scratch.write("project/in", "0");
    scratch.write("project/out", "0");
    let imported = world();
    imported.import(scratch.path("project")).unwrap();
    for main in [imported, world()] {
        let mut fork = main.fork().unwrap();
        for n in 1..=10 {
            let visitor = main
                .host()
                .unpack(&fork.pack().unwrap(), &["tool"])
                .unwrap();
            let script = format!(r#"fs::write("in", "{n}"); write("{BUILD}").stdout"#);
            assert_eq!(value(&visitor, &script), n.to_string());
            fork.claim(&visitor.pack().unwrap()).unwrap();
            fork.merge().unwrap();
            fork = main.fork().unwrap();
        }
    }
}

#[test]
fn a_files_time_changes_with_its_contents_alone() {
    let script = r#"["a", "b", "c", "a"].map(|text| { fs::write("m.py", text); read("date -r m.py +%s").stdout })
        .unique().len()"#;
    assert_eq!(value(&world(), script), 3);
}

#[test]
fn a_second_call_on_many_files_copies_only_what_changed() {
    let main = world();
    main.eval("for i in 0..5000 { fs::write(`src/${i / 100}/${i}`, `${i}`); }")
        .unwrap();
    // A file that is written again has another time of change.
    let stamps = || {
        value(
            &main,
            r#"read("find src -type f -printf '%p %i %C@\\n' | sort").stdout"#,
        )
    };
    let before = stamps();
    main.eval(r#"fs::write("src/7/777", "new")"#).unwrap();
    let after = stamps();
    let pairs = before
        .as_str()
        .unwrap()
        .lines()
        .zip(after.as_str().unwrap().lines());
    assert_eq!(pairs.clone().count(), 5000);
    let changed = Vec::from_iter(pairs.filter(|(before, after)| before != after));
    assert!(
        changed.len() == 1 && changed[0].0.starts_with("src/7/777 "),
        "{changed:?}"
    );
}

#[test]
fn overlapping_calls_have_copies_of_their_own() {
    let script = r#"
        let options = #{effects: ["tool"], world_policy: "fork"};
        infer::importance_sampling(|| {
            let n = `${sample(uniform(0, 1))}`;
            fs::write("n", n);
            read("sleep 0.1; cat n").stdout == n
        }, 8, options).values.all(|same| same)"#;
    assert_eq!(value(&world(), script), true);
}

#[test]
fn output_and_written_files_are_bounded() {
    let long = value(
        &world(),
        r#"read("head -c 3000000 /dev/zero | tr '\\0' x; echo end").stdout"#,
    );
    let long = long.as_str().unwrap();
    assert!(long.starts_with(&format!("[{} bytes left out]\n", 3_000_004 - (1 << 20))));
    assert!(long.ends_with("xend\n"));

    let limits = Limits {
        memory: 8 << 20,
        ..Limits::default()
    };
    let builder = config().connect(Host::builder().limits(limits)).unwrap();
    let main = builder.build().unwrap().main().unwrap();
    let script = r#"fs::write("job.sh", "head -c 20000000 /dev/zero > big"); tool::write()"#;
    fails(&main, script, Code::LimitMemory, "");
}

#[test]
fn programs_can_be_run() {
    let folder = Scratch::new();
    for (name, mode) in [("tool", 0o755), ("note", 0o644)] {
        folder.write(name, "echo imported");
        std::fs::set_permissions(folder.path(name), PermissionsExt::from_mode(mode)).unwrap();
    }
    let main = world();
    main.import(folder.path("")).unwrap();
    let script =
        r##"fs::write("own", "#!/bin/sh\necho own"); read("./tool; ./note; ./own").stdout"##;
    assert_eq!(value(&main, script), "imported\nown\n");
}

#[test]
fn the_copy_is_deleted_with_the_host() {
    let main = world();
    let folder = value(&main, r#"read("pwd").stdout"#);
    let folder = std::path::Path::new(folder.as_str().unwrap().trim());
    assert!(folder.join("job.sh").exists());
    drop(main);
    assert!(!folder.exists());
}
