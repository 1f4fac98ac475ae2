//! Arrays, maps and ranges.

use rand::{RngExt, SeedableRng};
use rand_xoshiro::Xoshiro256PlusPlus;

use crate::common::expect::gives;
use crate::library::all_refused;

#[test]
fn small_habits_of_other_languages_work() {
    gives(
        r#"[" a ".trim_start(), " a ".trim_end(), "x".repeat(round(2.4)), (65).to_char(), min(3, 1, 2), max("a", "c", "b"),
            parse_int(7), parse_float(7), code_of(|| "x".repeat(1.5)),
            time::parse("2024-03-05 09:30 America/New_York", "%Y-%m-%d %H:%M %Z")]"#,
        r#"["a ", " a", "xx", "A", 1, "c", 7, 7.0, "bad_argument", 1709649000]"#,
    );
    let script = manyworlds::Script::new(r#"let s = "a "; s.trim_end(); s"#);
    let warnings = crate::common::world().check(&script).warnings;
    assert!(warnings[0].to_string().contains("gives a copy"));
}

#[test]
fn arrays_and_mixed_numbers_have_an_order_of_their_own() {
    gives(
        r#"[[2, 1.5, 1].order(), [["b", 1], ["a", 2], ["a"]].order(), [[1], [2]].order_desc()]"#,
        r#"[[1, 1.5, 2], [["a"], ["a", 2], ["b", 1]], [[2], [1]]]"#,
    );
    gives(
        r#"[[1, 10, 0] >= [1, 2, 5], [1] < [1, 0], [1] <= [1.0], [] > [], code_of(|| [1] < ["a"])]"#,
        r#"[true, true, true, false, "runtime"]"#,
    );
    gives(
        r#"["ab".repeat(3), "ab".repeat(-1), "".repeat(1 << 60)]"#,
        r#"["ababab", "", ""]"#,
    );
}

#[test]
fn sorting_by_a_key_is_the_standard_librarys_stable_sort() {
    let mut rng = Xoshiro256PlusPlus::seed_from_u64(1);
    for len in [0, 1, 2, 255, 256, 257, 1500] {
        let mut rows = Vec::from_iter(
            (0..len).map(|id| [rng.random_range(0..5), rng.random_range(-9..9), id]),
        );
        let script = format!("let rows = {rows:?}; rows.sort_by(|r| [`${{r[0]}}`, -r[1]]); rows");
        rows.sort_by_key(|row: &[i32; 3]| (row[0], -row[1]));
        gives(&script, &format!("{rows:?}"));
    }
}

#[test]
fn keys_compare_exactly_and_each_is_asked_for_once() {
    gives(
        "[9007199254740993, 9007199254740992.0, 0.0 / 0.0, -1, 0.5].order_by(|x| x).map(|x| `${x}`)",
        r#"["-1", "0.5", "9.007199254740992e15", "9007199254740993", "NaN"]"#,
    );
    gives(
        "[[1, 2], [1], [], [0, 9]].order_by(|x| x)",
        "[[], [0, 9], [1], [1, 2]]",
    );
    gives(
        "let calls = 0; let xs = [3, 1, 2]; xs.sort_by(|x| { calls += 1; -x });
         [xs, calls, xs.order_by(|a, b| a - b)]",
        "[[3, 2, 1], 3, [1, 2, 3]]",
    );
    gives(
        "let rows = [[1, 5], [2, 1], [2, 3]]; [rows.max_by(|r| r), rows.min_by(|r| [-r[0], r[1]])]",
        "[[2, 3], [2, 1]]",
    );
}

#[test]
fn keys_without_an_order_fail_and_leave_the_array() {
    gives(
        r#"let xs = [2, "a", 1]; [code_of(|| xs.sort_by(|x| x)), code_of(|| xs.sort_by(|x| [0, x])), xs]"#,
        r#"["runtime", "runtime", [2, "a", 1]]"#,
    );
    gives(
        "const XS = [2, 1]; code_of(|| XS.sort_by(|x| x))",
        r#""runtime""#,
    );
    all_refused(&[
        "[#{a: 1}, #{a: 2}].sort_by(|row| row.b)",
        "[#{a: 1}, #{a: 2}].sort_by(|row| row)",
        "(0..999).to_array().sort_by(|i| if i % 7 == 3 { () } else { i * i % 100 })",
    ]);
}

#[test]
fn groups_keep_their_items_in_order() {
    gives(
        r#"let words = ["bb", "a", "cc", "a"];
           [words.group_by(|w| w.len), words.count_by(|w| w), words.count_by(|w| w[0] < 'c'), [].group_by(|w| w),
            [#{}, #{k: 1.5}].count_by(|row| row.k)]"#,
        r#"[{"1": ["a", "a"], "2": ["bb", "cc"]}, {"a": 2, "bb": 1, "cc": 1}, {"false": 1, "true": 3}, {},
            {"": 1, "1.5": 1}]"#,
    );
    gives(
        "let groups = (0..5000).to_array().group_by(|i| i % 100); [groups.len(), groups[`7`].sum()]",
        "[100, 122850]",
    );
    gives(
        r#"[1, "1", "abcdefg1", "abcdefg2", "abcdefgh1", "abcdefgh2", "", 0, -1, "1"].count_by(|key| key).values()"#,
        "[1, 1, 1, 3, 1, 1, 1, 1]",
    );
}

#[test]
fn a_key_that_is_computed_without_calls_is_what_its_closure_gives() {
    let keys = [
        "-r.n",
        "r.n / 10",
        "r.n % 3",
        "r.n * 0.5",
        "r.n > 20",
        "r.n == ()",
        "r.n + \"!\"",
        "10 - r.n",
    ];
    for key in keys {
        for odd_one in ["7", "2.5", "9223372036854775807"] {
            let script = format!(
                "let rows = (-300..300).map(|n| #{{n: n}}) + [#{{n: {odd_one}}}];
                 let key = |r| {key};
                 rows.group_by(key) == rows.group_by(|r| key.call(r))"
            );
            gives(&script, "true");
        }
    }
    gives(
        "code_of(|| [#{n: 1}].group_by(|r| r.n / 0))",
        r#""runtime""#,
    );
}

#[test]
fn unique_takes_equality_from_the_language() {
    gives(
        r#"[2, 1, 2.0, "2", '2', (), [1], [1.0], #{a: 1}, #{a: 1}, #{a: 2}, (), 0, -0.0].unique()"#,
        r#"[2, 1, "2", null, [1], {"a": 1}, {"a": 2}, 0]"#,
    );
}

#[test]
fn arrays_and_maps_are_reshaped() {
    gives(
        "[[[1, [2]], 3, []].flatten(), [1, 2].flat_map(|x| [x, -x]), [1, 2, 3].chunks(2), [].chunks(1),
          [1].chunks(9223372036854775807), #{b: 1, a: [2]}.entries(), [[1, 2], [`a`, 3], [`a`, 4]].to_map()]",
        r#"[[1, [2], 3], [1, -1, 2, -2], [[1, 2], [3]], [], [[1]], [["a", [2]], ["b", 1]], {"1": 2, "a": 4}]"#,
    );
    all_refused(&["[1].chunks(0)", "[1].to_map()", "[[1, 2, 3]].to_map()"]);
}

#[test]
fn every_kind_of_range_becomes_an_array() {
    gives(
        "[(0..3).to_array(), (1..=3).map(|i| i * i), (3..1).map(|i| i), range(6, 0, -2).filter(|i| i > 2),
          (1..=4).filter(|n, i| i > 1), range(0.0, 1.0, 0.5).to_array(),
          (9223372036854775806..=9223372036854775807).to_array().len()]",
        "[[0, 1, 2], [1, 4, 9], [], [6, 4], [3, 4], [0.0, 0.5], 2]",
    );
}

/// A closure that only reads a part of its item is not called, unless an item lacks that part.
#[test]
fn a_key_is_the_same_whether_or_not_its_closure_is_called() {
    gives(
        r#"let rows = [#{a: [1, 2], s: "x"}, #{a: [3], s: "yz", t: 1}]; let other = #{s: "o"}; let field = "s";
           [rows.count_by(|r| r.s), rows.count_by(|r| r.a[-1]), rows.count_by(|r| r.t), rows.count_by(|r| r.s.len),
            rows.count_by(|r| other.s), rows.count_by(|r| r[field]), rows.count_by(|r| { r.s; 7 }),
            rows.count_by(|| this.s), rows.count_by(|r, i| i), rows.count_by((|a, r| a.s).curry(other)),
            rows.count_by(|r| other.a?.s), code_of(|| rows.count_by(|r| r.a[1]))]"#,
        r#"[{"x": 1, "yz": 1}, {"2": 1, "3": 1}, {"": 1, "1": 1}, {"1": 1, "2": 1},
            {"o": 2}, {"x": 1, "yz": 1}, {"7": 2},
            {"x": 1, "yz": 1}, {"0": 1, "1": 1}, {"o": 2}, {"": 2}, "runtime"]"#,
    );
}

#[test]
fn grouping_by_a_field_takes_a_few_steps_for_each_row() {
    gives(
        "let rows = []; rows.pad(100000, #{team: 1});
         world::fork(#{limits: #{fuel: 600000}}).run(|| rows.group_by(|row| row.team)[`1`].len())",
        "100000",
    );
}
