//! No source text panics, hangs or leaves its world unusable.
#![no_main]

use std::sync::LazyLock;

use libfuzzer_sys::fuzz_target;
use manyworlds::{Host, Limits, RootOptions, Script};

static HOST: LazyLock<Host> = LazyLock::new(|| {
    let limits = Limits {
        fuel: Some(200_000),
        memory: 16 << 20,
        ..Limits::default()
    };
    Host::builder()
        .interp()
        .limits(limits)
        .threads(1)
        .seed(1)
        .build()
        .unwrap()
});

fuzz_target!(|source: &str| {
    let world = HOST.root("fuzz", RootOptions::new()).unwrap();
    let _ = world.check(&Script::new(source));
    if let Err(error) = world.eval(source) {
        error.render(false);
        assert_eq!(world.eval("1 + 1").unwrap().as_int(), Some(2));
    }
    HOST.remove_root("fuzz").unwrap();
});
