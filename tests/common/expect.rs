//! Compares what scripts give with JSON.

use manyworlds::{Error, World};
use serde_json::Value;

/// Gives the code of the error that a closure raises. It has no line of its own, so lines keep their numbers.
const CODE_OF: &str = r#"fn code_of(f) { try { f.call(); } catch (e) { return e.code; } "none" } "#;

/// A script's value. The script may call `code_of`.
#[track_caller]
pub fn value(world: &World, script: &str) -> Value {
    match world.eval(format!("{CODE_OF}{script}")) {
        Ok(value) => serde_json::to_value(value).unwrap(),
        Err(error) => panic!("{}", error.render(false)),
    }
}

#[track_caller]
pub fn failure(world: &World, script: &str) -> Error {
    world.eval(format!("{CODE_OF}{script}")).expect_err(script)
}

#[track_caller]
pub fn gives_in(world: &World, script: &str, json: &str) {
    assert_eq!(
        value(world, script),
        serde_json::from_str::<Value>(json).unwrap(),
        "from {script}"
    );
}

/// Like [`gives_in`], in a new world that holds 100 tokens.
#[track_caller]
pub fn gives(script: &str, json: &str) {
    let world = super::world();
    world.mint("tokens", 100).unwrap();
    gives_in(&world, script, json);
}

/// Each of `scripts` fails with `code`.
#[track_caller]
pub fn all_fail(world: &World, code: &str, scripts: &[&str]) {
    for script in scripts {
        let error = failure(world, script);
        assert_eq!(error.code().to_string(), code, "{script}\n{error}");
    }
}
