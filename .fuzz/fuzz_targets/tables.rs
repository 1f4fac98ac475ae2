//! The CSV reader takes or refuses any text, and a table that it has read keeps its rows when it is
//! written and read again.
#![no_main]

mod sandbox;

use libfuzzer_sys::fuzz_target;
use manyworlds::{Code, Script};
use sandbox::HOST;

const ROUND_TRIP: &str = r#"
    let rows = parse_csv(text);
    if rows.len() > 0 {
        let again = parse_csv(to_csv(rows), #{separator: ",", header: 1, footer: 0});
        if again.len() != rows.len() { throw "rows were lost"; }
    }"#;

fuzz_target!(|text: &str| {
    let world = HOST.main().unwrap().fork().unwrap();
    if let Err(error) = world.eval(Script::new(ROUND_TRIP).input("text", text)) {
        assert_ne!(error.code(), Code::Thrown, "{error}");
    }
});
