//! Generated programs: run whole, and forked midway.

use crate::common::cases;
use crate::generator::program;
use crate::oracle::{End, Oracle, assert_none};

#[test]
fn generated_programs_give_what_stock_rhai_gives() {
    let (oracle, count) = (Oracle::new(), cases(2000));
    let (mut differences, mut answered, mut finished, mut copies) = (Vec::new(), 0, 0, 0);
    let first = std::env::var("MANYWORLDS_FIRST").map_or(0, |first| first.parse().unwrap());
    for seed in first..first + count {
        let script = program(seed);
        let Some(expected) = oracle.expected(&script) else {
            continue;
        };
        answered += 1;
        finished += u64::from(matches!(expected.0, End::Value(_)));
        let difference = oracle.difference(&script, &expected).or_else(|| {
            let ends = oracle.forked(&script);
            copies += ends.len() as u64 - 1;
            let odd = ends.into_iter().find(|end| *end != expected.0)?;
            Some(format!(
                "{script}\n  stock:  {:?}\n  forked: {odd:?}",
                expected.0
            ))
        });
        differences.extend(difference.map(|difference| format!("seed {seed}: {difference}")));
    }
    println!(
        "{count} programs: stock Rhai answered {answered} and finished {finished}; {copies} copies made"
    );
    assert_none(differences);
    assert!(answered * 100 >= count * 97 && finished * 100 >= count * 60 && copies >= count);
}
