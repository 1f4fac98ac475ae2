//! What the parts of a query mean, and how a wrong one is refused.

use manyworlds::World;

use crate::common::expect::{all_fail, failure, gives_in};
use crate::common::{show, world};

fn shop() -> World {
    let world = world();
    let script = r#"
        kb::put("tea", #{price: 4, tags: ["hot", "leaf"], size: #{grams: 50}, kind: "drink"});
        kb::put("rum", #{price: 4.0, tags: [], kind: "drink", note: "?"});
        kb::put("bun", #{price: 2.5, tags: ["hot"], note: ()});
        kb::put("art", #{price: "on request"});
        kb::put("memo", "no map");
        fn rows(find, clauses) { kb::query(#{find: find, where: clauses}) }"#;
    world.eval(script).unwrap();
    world
}

#[test]
fn find_compares_whole_fields_with_and_without_an_index() {
    let world = shop();
    for _ in 0..2 {
        let script = r#"[#{price: 4}, #{tags: ["hot"]}, #{tags: "hot"}, #{tags: []}, #{size: #{grams: 50.0}},
            #{note: ()}, #{price: 4, note: '?'}, #{}].map(|fields| kb::find("", fields))"#;
        let expected = r#"[["rum", "tea"], ["bun"], [], ["rum"], ["tea"], ["bun"], ["rum"], ["art", "bun", "rum", "tea"]]"#;
        gives_in(&world, script, expected);
        world
            .eval("for i in 0..100 { kb::put(`other${i}`, i); }")
            .unwrap();
    }
}

#[test]
fn numbers_join_by_value_and_keep_their_form() {
    let world = shop();
    let joined = r#"rows(["?k"], [["tea", "price", "?p"], ["?k", "price", "?p"]])"#;
    gives_in(&world, joined, r#"[["rum"], ["tea"]]"#);
    assert_eq!(
        show(&world, r#"rows(["?p", "?k"], [["?k", "price", "?p"]])"#),
        r#"[[2.5, "bun"], [4.0, "rum"], [4, "tea"], ["on request", "art"]]"#
    );
}

#[test]
fn any_part_of_a_fact_can_be_a_variable_or_a_literal() {
    let world = shop();
    for (script, expected) in [
        (
            r#"rows(["?f"], [["bun", "?f", "?v"]])"#,
            r#"[["note"], ["price"], ["tags"]]"#,
        ),
        (
            r#"rows(["?k"], [["?k", "note", #{literal: "?"}]])"#,
            r#"[["rum"]]"#,
        ),
        (
            r#"rows(["?k"], [["?k", "size", #{grams: 50}]])"#,
            r#"[["tea"]]"#,
        ),
        (
            r#"rows(["?k"], [["?k", "price", "?p"], #{not: ["?k", "tags", "?any"]}])"#,
            r#"[["art"], ["rum"]]"#,
        ),
        (r#"rows([], [["tea", "tags", "hot"]])"#, "[[]]"),
        (r#"rows([], [["tea", "tags", "cold"]])"#, "[]"),
    ] {
        gives_in(&world, script, expected);
    }
}

#[test]
fn ordering_text_against_a_number_fails_only_in_a_row_that_otherwise_holds() {
    let world = shop();
    let dear = r#"["?k", "price", "?p"], #{test: ["?p", ">", 3]}"#;
    all_fail(&world, "runtime", &[&format!(r#"rows(["?k"], [{dear}])"#)]);
    for guard in [
        r#"["?k", "kind", "?any"]"#,
        r#"#{test: ["?p", "!=", "on request"]}"#,
    ] {
        gives_in(
            &world,
            &format!(r#"rows(["?k"], [{dear}, {guard}])"#),
            r#"[["rum"], ["tea"]]"#,
        );
    }
    gives_in(
        &world,
        r#"rows(["?k"], [["?k", "note", "?n"], #{test: ["?n", "<=", "z"]}])"#,
        r#"[["rum"]]"#,
    );
}

#[test]
fn a_wrong_query_is_refused_with_what_is_wrong() {
    let world = shop();
    let with_rules = |rules: &str| format!("kb::query(#{{find: [], where: [], rules: [{rules}]}})");
    let p = r#"#{rule: "p", args: ["?x"]}"#;
    let q = r#"#{rule: "q", args: ["?x"]}"#;
    let fact = r#"["?x", "a", 1]"#;
    for (script, mention) in [
        (
            r#"rows(["?who"], [["?k", "price", 4]])"#.into(),
            r#""?who" in ["?who"] is unbound"#,
        ),
        (
            r#"rows(["?k"], [["?k", "price", 4], #{test: ["?n", ">", 3]}])"#.into(),
            r#""?n" in"#,
        ),
        (
            r#"rows(["?k"], [["?k", "price", 4], #{not: ["?j", "tags", "hot"]}])"#.into(),
            r#""?j" in"#,
        ),
        (
            r#"rows(["?k"], [#{not: ["?k", "tags", "hot"]}])"#.into(),
            r#""?k" in"#,
        ),
        (r#"rows(["k"], [])"#.into(), "not a variable"),
        (r#"rows([], [["?k", "price"]])"#.into(), "not a clause"),
        (r#"rows([], [[1, "price", 2]])"#.into(), "not a fact"),
        (
            r#"rows([], [#{test: [1, "+", 2]}])"#.into(),
            "not a comparison",
        ),
        (
            r#"rows([], (0..200).map(|i| ["?k", "a", i]))"#.into(),
            "the most is 128",
        ),
        (
            r#"kb::query(#{find: []})"#.into(),
            "needs `find` and `where`",
        ),
        (
            r#"kb::query(#{find: [], where: [], rule: []})"#.into(),
            r#"no option "rule""#,
        ),
        (
            with_rules(&format!("[{p}]")),
            r#"the rule "p": the variable "?x""#,
        ),
        (with_rules(&format!("[{p}, {q}]")), r#"no rule named "q""#),
        (
            with_rules(&format!(r#"[{p}, {fact}], [#{{rule: "p", args: []}}]"#)),
            "and is given 0",
        ),
        (
            with_rules(&format!("[{p}, {fact}, #{{not: {q}}}], [{q}, {p}]")),
            "its own negation",
        ),
        (with_rules(fact), "not a rule"),
    ] {
        let error = failure(&world, &script);
        assert_eq!(error.code().to_string(), "bad_argument", "{script}");
        assert!(error.to_string().contains(mention), "{script}\n{error}");
    }
}

#[test]
fn long_rules_and_many_strata_take_no_more_stack_than_there_is() {
    let script = r#"
        kb::put("k", #{to: "k"});
        let walk = (0..120).map(|i| [`?${i}`, "to", `?${i + 1}`]);
        let rules = [[#{rule: "r0", args: ["k"]}]];
        for i in 1..=200 {
            rules.push([#{rule: `r${i}`, args: ["?120"]}] + walk + [#{not: #{rule: `r${i - 1}`, args: ["?120"]}}]);
        }
        ["r199", "r200"].map(|name| kb::query(#{find: ["?x"], where: [#{rule: name, args: ["?x"]}], rules: rules}))"#;
    gives_in(&world(), script, r#"[[], [["k"]]]"#);
}

#[test]
fn the_order_of_clauses_does_not_pick_among_equal_values() {
    let script = r#"
        kb::put("a", #{x: 3, y: 3.0, z: #{n: 3}, w: #{n: 3.0}});
        kb::put("b", #{y: 3.0});
        let same = #{rule: "same", args: ["?n"]};
        let pairs = [[["a", "x", "?n"], ["b", "y", "?n"]], [["?j", "x", "?n"], ["?k", "y", "?n"]],
                     [["a", "z", "?n"], ["a", "w", "?n"]]];
        let answers = |clauses| [kb::query(#{find: ["?n"], where: clauses}),
                                 kb::query(#{find: ["?n"], where: [same], rules: [[same] + clauses]})].to_debug();
        pairs.map(|pair| answers.call(pair) == answers.call([pair[1], pair[0]]))"#;
    gives_in(&world(), script, "[true, true, true]");
}

#[test]
fn a_rule_without_arguments_asks_whether_nothing_matches() {
    let script = r#"
        let any = #{rule: "any", args: []};
        ["hot", "cold"].map(|tag| kb::query(#{find: [], where: [#{not: any}], rules: [[any, ["?k", "tags", tag]]]}))"#;
    gives_in(&shop(), script, "[[], [[]]]");
}
