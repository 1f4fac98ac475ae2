//! What the test programs share. Each uses only some of it.
#![allow(dead_code)]

use manyworlds::{Builder, Code, Host, World};

/// A host as the command line makes it, with a fixed seed.
pub fn builder() -> Builder {
    Host::builder().interp().clock().seed(1)
}

pub fn world() -> World {
    builder().build().unwrap().main().unwrap()
}

/// The debug form of a script's value.
#[track_caller]
pub fn show(world: &World, script: &str) -> String {
    match world.eval(script) {
        Ok(value) => format!("{value:?}"),
        Err(error) => panic!("{}", error.render(false)),
    }
}

/// The code with which a script fails.
#[track_caller]
pub fn code(world: &World, script: &str) -> Code {
    match world.eval(script) {
        Ok(value) => panic!("{script}\ngave {value:?}, and should have failed"),
        Err(error) => error.code(),
    }
}

/// How many cases a randomised test tries: `usual`, unless `MANYWORLDS_CASES` asks for a longer run.
pub fn cases(usual: u64) -> u64 {
    std::env::var("MANYWORLDS_CASES").map_or(usual, |cases| cases.parse().unwrap())
}

#[cfg(feature = "cli")]
pub mod cli;
pub mod expect;
pub mod notes;
pub mod sample;
