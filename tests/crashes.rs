//! The real command is killed at random moments, and its home is damaged in random places.

mod damage;
mod kills;

/// One step changes all four systems, so that half of one shows. Its padding, which no other
/// step has, makes the home rewrite its store every few steps.
const SETUP: &str = r#"
    fn step() {
        let n = counter::get("n") + 1;
        let padding = "";
        for i in 0..n % 5 * 30 { let part = ""; part.pad(1000, `${n}.${i},`); padding += part; }
        kb::put("n", n); fs::write("n", `${n} ${padding}`); log::append(n); counter::add("n", 1);
    }
    let commits = 0;
"#;
