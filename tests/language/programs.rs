//! Generated programs, run in each of the four ways.

use crate::common::cases;
use crate::language::generator::program;
use crate::language::oracle::{End, Oracle, assert_none};
use crate::language::ways::Tally;

/// A home is slow beside the other ways, so it takes one program in this many.
const REOPENED_ONE_IN: u64 = 5;

#[test]
fn generated_programs_give_what_stock_rhai_gives() {
    let oracle = Oracle::new();
    let comparing_as_we_do = Oracle::with_our_comparisons();
    let count = cases(2000);
    let first = std::env::var("MANYWORLDS_FIRST").map_or(0, |first| first.parse().unwrap());
    let mut tally = Tally::default();
    let mut answered = 0;
    let mut finished = 0;
    let mut comparing_otherwise = 0;
    let mut to_reopen = Vec::new();
    for seed in first..first + count {
        let script = format!("// seed {seed}\n{}", program(seed));
        let Some(expected) = oracle.expected(&script) else {
            continue;
        };
        answered += 1;
        finished += u64::from(matches!(expected.0, End::Value(_)));
        if let Some(difference) = oracle.difference(&script, &expected) {
            // Now and then a program orders text against a number, which we refuse.
            match comparing_as_we_do.expected(&script) {
                Some(expected) if oracle.difference(&script, &expected).is_none() => {
                    comparing_otherwise += 1;
                }
                _ => tally.differences.push(difference),
            }
            continue;
        }
        tally.copied(&oracle, &script, &expected.0);
        tally.resampled(&oracle, &script);
        if seed % REOPENED_ONE_IN == 0 {
            to_reopen.push((script, (seed % 7) as usize));
        }
    }
    for scripts in to_reopen.chunks(100) {
        tally.reopened(&oracle, scripts);
    }

    let Tally {
        copies,
        resampled,
        reopened,
        differences,
    } = tally;
    println!(
        "{count} programs: stock Rhai answered {answered} and finished {finished}; \
         {copies} copies made, {resampled} resampled, {reopened} reopened"
    );
    assert_none(differences);
    assert!(answered * 100 >= count * 97 && finished * 100 >= count * 60);
    assert!(comparing_otherwise <= count.div_ceil(500));
    assert!(copies as u64 >= count);
    assert!(resampled as u64 * 100 >= count * 90);
    assert!(reopened * 2 >= to_reopen.len());
}
