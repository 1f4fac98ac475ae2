//! The readers of JSON, TOML and YAML take or refuse any text, and what is written `like` a document
//! reads back as its value.
#![no_main]

mod sandbox;

use libfuzzer_sys::fuzz_target;
use manyworlds::{Code, Script};
use sandbox::HOST;

const ROUND_TRIP: &str = r#"
    let value = parse_FORMAT(text);
    let again = parse_FORMAT(to_FORMAT(value, #{like: text}));
    if again.to_debug() != value.to_debug() { throw "the value has changed"; }"#;

fuzz_target!(|text: &str| {
    let world = HOST.main().unwrap().fork().unwrap();
    for format in ["json", "toml", "yaml"] {
        let script = Script::new(&ROUND_TRIP.replace("FORMAT", format)).input("text", text);
        if let Err(error) = world.eval(script) {
            assert_ne!(error.code(), Code::Thrown, "{format}: {error}");
        }
    }
});
