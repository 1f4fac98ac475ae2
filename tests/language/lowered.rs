//! What scripts are lowered to. Review a change with `cargo insta review`.

use manyworlds::Host;

#[test]
fn scripts_are_lowered_to_their_listings() {
    let host = Host::new();
    for name in ["arithmetic", "calls", "chains", "control"] {
        let text = std::fs::read_to_string(format!("tests/language/lowered/{name}.rhai")).unwrap();
        insta::assert_snapshot!(name, host.disassemble(&text).unwrap());
    }
}
