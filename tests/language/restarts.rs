//! What stock Rhai cannot be asked about: values and code that only look alike stay apart when
//! they are assigned or stored.

use std::path::Path;

use manyworlds::{RunOptions, World};

use crate::common::{builder, show, world};

fn open(home: &Path) -> World {
    builder().home(home).build().unwrap().main().unwrap()
}

/// The value of a Run that fails at `crash()`, and is resumed by a host where that does nothing.
fn resumed(script: &str) -> String {
    let home = tempfile::tempdir().unwrap();
    let failed = open(home.path()).run(script, &RunOptions::new().name("job"));
    assert!(failed.result.unwrap_err().message().contains("crash"));
    let builder = builder().home(home.path()).engine(|engine| {
        engine.register_fn("crash", || ());
    });
    let main = builder.build().unwrap().main().unwrap();
    format!("{:?}", main.resume("job").result.unwrap())
}

#[test]
fn two_imports_of_one_file_stay_two_after_a_restart() {
    let home = tempfile::tempdir().unwrap();
    let imports = r#"
        fs::write("dep.rhai", "fn v() { 1 }");
        fs::write("m.rhai", `import "dep" as dep; fn inner() { dep::v() } fn outer() { inner() }`);
        import "m" as a;
        fs::write("dep.rhai", "fn v() { 2 }");
        import "m" as b;"#;
    show(&open(home.path()), imports);
    let calls = "let x = a::outer(); let y = b::outer(); [x, y, a::outer()]";
    assert_eq!(show(&open(home.path()), calls), "[1, 2, 1]");
}

#[test]
fn a_later_savepoint_keeps_the_error_that_is_then_being_handled() {
    let script = "
        let seen = [];
        for i in 0..3 {
            try {
                try { throw i; } catch { savepoint(0); if i == 2 { crash(); } throw; }
            } catch (e) {
                if type_of(e) == `map` { throw e; }
                seen.push(e);
            }
        }
        seen";
    assert_eq!(resumed(script), "[0, 1, 2]");
}

#[test]
fn an_error_that_is_thrown_again_after_a_restart_keeps_its_place() {
    let script = "try { try {\n  1 / 0 } catch { savepoint(0); crash();\nthrow; } }
        catch (e) { if e.message.contains(`crash`) { throw e; } return [e.code, e.line, e.position]; }";
    assert_eq!(resumed(script), r#"["runtime", 2, 5]"#);
}

#[test]
fn a_variable_takes_a_snapshot_that_differs_only_in_its_world() {
    let parent = world();
    show(
        &parent,
        r#"kb::put("x", 1); let then = world::snapshot().kb;"#,
    );
    let child = parent.fork().unwrap();
    show(&child, "then = world::snapshot().kb;");
    let look_back = r#"world::fork(#{snapshots: #{kb: then}}).run(|| kb::get("x"))"#;
    assert_eq!(show(&child, look_back), "1");
}
