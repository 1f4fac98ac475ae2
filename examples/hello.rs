//! A sandbox in five lines: `cargo run --example hello`.

fn main() -> manyworlds::Result<()> {
    let main = manyworlds::Host::new().main()?;
    let draft = main.fork()?;
    draft.eval(r#"kb::put("answer", 6 * 7)"#)?;
    draft.merge()?;
    assert_eq!(main.eval(r#"kb::get("answer")"#)?.as_int(), Some(42));
    Ok(())
}
