//! Values that are long enough to change their form, and code that takes short cuts, against stock Rhai.

use rand::seq::IndexedRandom;
use rand::{RngExt, SeedableRng};
use rand_xoshiro::Xoshiro256PlusPlus;

use crate::common::cases;
use crate::language::oracle::{End, Oracle, assert_none};

/// In an edit, `@` stands for a random number below 400, and `$` for a random item.
const ARRAY_EDITS: &[&str] = &[
    "for i in 0..@ { a.push(i); }",
    "for i in 0..@ { a.pop(); }",
    "for i in 0..@ { a.shift(); }",
    "for i in 0..@ { a.insert(0, i); }",
    "for i in 0..min(@, a.len()) { a[i] = -i; }",
    "a.pad(3 * @, $);",
    "a.push($);",
    "a.set(@, $);",
    "if a.len() > 0 { let at = @ % a.len(); a[at] = $; }",
    "a.insert(@, $);",
    "a.remove(@);",
    "a.splice(@, @ % 3, [$, $]);",
    "a.drain(@, @);",
    "a.chop(2 * @);",
    "a.truncate(2 * @);",
    "a = a.extract(@ % 40);",
    "a += a.extract(0, @);",
    "a = [$] + a;",
    "a = a.extract(@ % 3, a.len() - @ % 4);",
    "kept.push(a);",
    "if !kept.is_empty() { let old = kept.pop(); kept.push(a); a = old; }",
];
const ITEMS: &[&str] = &["1", "2", "2.5", "true", "()", "7", "[1]", r#""x""#];

const TEXT_EDITS: &[&str] = &[
    "a.pad(@, $);",
    "for i in 0..@ % 90 { a += $; }",
    "a = `${a}${$}`;",
    "a = a + $ + @;",
    "a.set(@, $);",
    "if a.len() > 0 { let at = @ % a.len(); a[at] = $; }",
    "a.truncate(@);",
    "kept.push(a.pop(@ % 70));",
    "kept.push(a.pop());",
    "kept.push(a.get(@));",
    "kept.push(a.get(-1));",
    "kept.push(a.sub_string(@, @));",
    "kept.push(a.index_of($, @));",
    "kept.push(a);",
];
const CHARACTERS: &[&str] = &["'a'", "'b'", "'é'", "'ß'", "'€'", "'😀'"];

fn edited(start: &str, edits: &[&str], items: &[&str], seed: u64) -> String {
    let mut random = Xoshiro256PlusPlus::seed_from_u64(seed);
    let mut script = format!("let a = {start}; let kept = [];\n");
    for _ in 0..25 {
        let mut chars = edits.choose(&mut random).unwrap().chars().peekable();
        while let Some(c) = chars.next() {
            match c {
                '@' => script += &random.random_range(0..400).to_string(),
                '$' if chars.peek() != Some(&'{') => script += items.choose(&mut random).unwrap(),
                _ => script.push(c),
            }
        }
        script.push('\n');
    }
    script + "[a, a.len(), kept]"
}

fn assert_alike(scripts: impl IntoIterator<Item = String>) {
    let oracle = Oracle::new();
    let mut differences = Vec::new();
    let mut count = 0;
    let mut finished = 0;
    for script in scripts {
        count += 1;
        if let Some(expected) = oracle.expected(&script) {
            finished += usize::from(matches!(expected.0, End::Value(_)));
            differences.extend(oracle.difference(&script, &expected));
        }
    }
    assert_none(differences);
    assert!(finished * 10 >= count * 8, "{finished} of {count}");
}

#[test]
fn long_arrays_and_their_copies_keep_their_items() {
    assert_alike((0..cases(60)).map(|seed| edited("[]", ARRAY_EDITS, ITEMS, seed)));
}

#[test]
fn long_text_is_indexed_by_character_through_edits() {
    assert_alike((0..cases(100)).map(|seed| edited(r#""""#, TEXT_EDITS, CHARACTERS, seed)));
}

#[test]
fn a_comparator_of_one_part_sorts_as_any_other() {
    let keys = [
        "i * 7 % 5 - 2",
        "(i * 7 % 5 - 2) * 0.1",
        "`k${i * 7 % 11}`",
        "1.0 + i * 7 % 5 * 1e-16",
    ];
    let comparators = [
        "a.k - b.k",
        "b.k - a.k",
        "a.k < b.k",
        "a.k > b.k",
        "b.k < a.k",
        "a.k - b.i",
    ];
    // Stock Rhai ignores a float's verdict, so the answer is that of our sort that makes every call.
    let oracle = Oracle::new();
    for key in keys {
        for comparator in comparators {
            let sorted = |body: &str| {
                oracle.actual(&format!(
                    "let rows = []; for i in 0..40 {{ rows.push(#{{i: i, k: {key}}}); }}
                     try {{ rows.sort(|a, b| {body}); }} catch {{ return 0; }}
                     rows.map(|row| row.i)"
                ))
            };
            let by_calls = sorted(&format!("[{comparator}][0]"));
            assert!(matches!(by_calls.0, End::Value(_)));
            assert_eq!(sorted(comparator), by_calls, "{key} by {comparator}");
        }
    }
}

#[test]
fn a_last_read_leaves_what_others_can_see() {
    let text = r#""longer than fits inline""#;
    let bodies = [
        "let s = T; let read = || s; let t = s + 1; [t, read.call()]",
        "let s = T; let t = s; s = t + s; s",
        "let s = T; try { s = s + 1 + [][0]; } catch {} s",
        "let s = T; try { s = `${s}${[][0]}`; } catch {} s",
        "let s = T; let all = []; for i in 0..2 { all.push(s); } all",
        "let s = T; let all = []; loop { all.push(s + 1); if all.len() > 1 { break; } } all",
        "let s = T; s = `${s}${s}`; s",
        "let x = 2; let read = || x; x = x * 3; let y = x + x * 1; [y, read.call()]",
        "let x = 2; let y = 3; let read = || x; x = y * y; let z = x + y; [z, read.call()]",
        "let s = T; let read = || s; s = `${s}${read.call()}`; s = s + read.call(); s",
    ];
    let scripts = bodies.map(|body| body.replace('T', text));
    assert_alike(
        scripts
            .iter()
            .flat_map(|body| [body.clone(), format!("fn f() {{ {body} }} f()")]),
    );
}
