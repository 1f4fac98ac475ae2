//! No source text panics, hangs or leaves its world unusable.
#![no_main]

mod sandbox;

use libfuzzer_sys::fuzz_target;
use manyworlds::{RootOptions, Script};
use sandbox::HOST;

fuzz_target!(|source: &str| {
    let world = HOST.root("fuzz", RootOptions::new()).unwrap();
    let _ = world.check(&Script::new(source));
    if let Err(error) = world.eval(source) {
        error.render(false);
        assert_eq!(world.eval("1 + 1").unwrap().as_int(), Some(2));
    }
    HOST.remove_root("fuzz").unwrap();
});
