//! Every function of Rhai's standard package, and every operator, on a grid of edge values.

use std::any::TypeId;
use std::collections::{BTreeMap, BTreeSet};
use std::ops::{Range, RangeInclusive};

use manyworlds::rhai::{self, Dynamic, Engine, FnPtr, ImmutableString};
use rand::{RngExt, SeedableRng};
use rand_xoshiro::Xoshiro256PlusPlus;

use crate::common::cases;
use crate::language::oracle::{End, Oracle, assert_none};

const INTEGERS: &[&str] = &[
    "0",
    "1",
    "2",
    "3",
    "-1",
    "-2",
    "-9",
    "9",
    "63",
    "64",
    "-64",
    "300",
    "9223372036854775807",
    "(-9223372036854775807 - 1)",
];
const FLOATS: &[&str] = &[
    "0.0",
    "-0.0",
    "1.0",
    "-2.5",
    "0.1",
    "3.0",
    "1e-20",
    "1e300",
    "(1.0 / 0.0)",
    "(0.0 / 0.0)",
];
const STRINGS: &[&str] = &[
    r#""""#,
    r#""a""#,
    r#""12""#,
    r#"" é,ß b, ""#,
    r#""a banana, and another banana""#,
    r#""one""#,
];
const CHARACTERS: &[&str] = &["'a'", "','", "'ß'", "'7'"];
const ARRAYS: &[&str] = &[
    "[]",
    "[1]",
    "[3, 1, 2, 2, 0]",
    r#"["b", "a"]"#,
    "[1, 1.0, 'a', (), [2]]",
    "[2.5, -1.0]",
];
const MAPS: &[&str] = &["#{}", "#{a: 1}", r#"#{a: 2, b: [1], "é": "x"}"#];
const BLOBS: &[&str] = &["blob()", "blob(3, 200)", r#""twelve bytes".to_blob()"#];
const RANGES: &[&str] = &[
    "(0..0)",
    "(1..3)",
    "(3..1)",
    "(-2..2)",
    "(-3..-1)",
    "(2..64)",
    "(70..99)",
    "(1..9223372036854775807)",
];
const INCLUSIVE: &[&str] = &[
    "(0..=0)",
    "(1..=3)",
    "(3..=1)",
    "(-2..=2)",
    "(-3..=-1)",
    "(0..=63)",
    "(2..=64)",
    "(1..=9223372036854775807)",
];
const FUNCTIONS: &[&str] = &[
    "|| this",
    "|| { this += 1; this == 2 }",
    "|x| x",
    "|x| x == 1",
    "|x| { print(x); this }",
    "|x, y| x > y",
    "|x, y| [x, y]",
    "|x, y| x == y",
    "|x, y, z| [x, y, z]",
    "|x| throw x",
    r#"Fn("one")"#,
    r#"Fn("two")"#,
    r#"Fn("two").curry(1)"#,
    r#"Fn("is_odd")"#,
    r#"Fn("max")"#,
    r#"Fn("get_bit").curry(6)"#,
    r#"Fn("none")"#,
];
const ANY: &[&str] = &[
    "()",
    "true",
    "1",
    "2",
    "1.0",
    "'a'",
    r#""a""#,
    "[2]",
    "#{a: 1}",
    "blob(1, 65)",
    "(1..3)",
];
const DEFINITIONS: &str = "fn one(x) { x == 1 } fn two(x, y) { x < y } ";

/// What the manual lists as left out. `differences.rs` tests these.
const LEFT_OUT: &[&str] = &["sleep", "timestamp", "tag", "get$tag", "set_tag", "set$tag"];
/// What takes more here than in stock Rhai, or gives other text. `differences.rs` tests these too.
const EXTENDED: &[&str] = &["parse_json", "to_json"];

/// Whether `sort_by` takes one of [`FUNCTIONS`] as a key, where stock Rhai knows only comparators.
fn is_key(function: &str) -> bool {
    !(function.starts_with("|x, y") || [r#"Fn("two")"#, r#"Fn("max")"#].contains(&function))
}

/// Expressions of a type, if a script can make one without an embedder's help.
fn values_of(param: TypeId) -> Option<&'static [&'static str]> {
    let types = [
        (TypeId::of::<i64>(), INTEGERS),
        (TypeId::of::<f64>(), FLOATS),
        (TypeId::of::<bool>(), &["true", "false"]),
        (TypeId::of::<()>(), &["()"]),
        (TypeId::of::<char>(), CHARACTERS),
        (TypeId::of::<ImmutableString>(), STRINGS),
        (TypeId::of::<rhai::Array>(), ARRAYS),
        (TypeId::of::<rhai::Map>(), MAPS),
        (TypeId::of::<rhai::Blob>(), BLOBS),
        (TypeId::of::<Range<i64>>(), RANGES),
        (TypeId::of::<RangeInclusive<i64>>(), INCLUSIVE),
        (TypeId::of::<FnPtr>(), FUNCTIONS),
        (TypeId::of::<Dynamic>(), ANY),
        (TypeId::of::<i8>(), &["as_i8(0)", "as_i8(3)", "as_i8(-128)"]),
        (TypeId::of::<i16>(), &["as_i16(2)", "as_i16(-300)"]),
        (TypeId::of::<i32>(), &["as_i32(0)", "as_i32(-7)"]),
        (TypeId::of::<i128>(), &["as_i128(1)", "as_i128(-7)"]),
        (TypeId::of::<u8>(), &["as_u8(1)", "as_u8(255)"]),
        (TypeId::of::<u16>(), &["as_u16(0)", "as_u16(9)"]),
        (TypeId::of::<u32>(), &["as_u32(1)", "as_u32(9)"]),
        (TypeId::of::<u64>(), &["as_u64(2)", "as_u64(9)"]),
        (TypeId::of::<u128>(), &["as_u128(2)", "as_u128(9)"]),
        (TypeId::of::<f32>(), &["as_f32(2)", "as_f32(-9)"]),
    ];
    types
        .into_iter()
        .find(|(id, _)| *id == param)
        .map(|(_, values)| values)
}

/// The ways to write a call of `name`, each of which gives its result and its first argument.
fn calls(name: &str, args: &[&str]) -> Vec<String> {
    let [first, rest @ ..] = args else {
        return vec![format!("{name}()")];
    };
    let rest_text = rest.join(", ");
    let forms = match (name.strip_prefix("get$"), rest) {
        (Some(property), _) => vec![format!("a.{property}")],
        _ if name.starts_with(char::is_alphabetic) && !["print", "debug"].contains(&name) => {
            vec![
                format!("a.{name}({rest_text})"),
                format!("{name}(a, {rest_text})"),
            ]
        }
        (_, []) => vec![format!("{name}(a)")],
        _ if name.ends_with('=') && !["==", "!=", "<=", ">="].contains(&name) => {
            vec![format!("{{ a {name} {rest_text} }}")]
        }
        _ => vec![format!("a {name} {rest_text}")],
    };
    // A range is shown by its first items.
    let shown = r#"if type_of(r).contains("ange") { let items = []; for item in r { items.push(item); if items.len() > 70 { break; } } r = items; }"#;
    let shown = if ["range", "chars", "get$chars", "bits", "get$bits"].contains(&name) {
        shown
    } else {
        ""
    };
    let script = |keyword, form| format!("{keyword} a = {first}; let r = {form}; {shown} [r, a]");
    forms
        .iter()
        .flat_map(|form| [script("let", form), script("const", form)])
        .collect()
}

/// Compares scripts, and keeps the first few differences of each group.
struct Grid {
    oracle: Oracle,
    differences: BTreeMap<String, Vec<String>>,
    compared: usize,
}

impl Grid {
    fn new() -> Self {
        Self {
            oracle: Oracle::with_our_comparisons(),
            differences: BTreeMap::new(),
            compared: 0,
        }
    }

    /// Tells whether the script gave a value.
    fn compare(&mut self, group: &str, script: &str) -> bool {
        let Some(expected) = self.oracle.expected(script) else {
            // Whatever stock Rhai did, a world must come back.
            self.oracle.actual(script);
            return false;
        };
        // A closure's name is arbitrary, and so is the order that a comparator of no use gives.
        let is_sorted_by_type = script.contains("[1, 1.0,")
            && (group.starts_with("sort") || group.starts_with("order"))
            && script.contains('|');
        if format!("{expected:?}").contains("anon$") || is_sorted_by_type {
            return false;
        }
        self.compared += 1;
        self.differences
            .entry(group.into())
            .or_default()
            .extend(self.oracle.difference(script, &expected));
        matches!(expected.0, End::Value(_))
    }

    fn finish(self) {
        println!("{} scripts compared", self.compared);
        assert_none(
            self.differences
                .into_values()
                .flat_map(|group| group.into_iter().take(2))
                .collect(),
        );
    }
}

#[test]
fn every_standard_function_is_reachable_and_gives_what_stock_rhai_gives() {
    let describe = |function: rhai::FuncInfo| {
        Some((
            function.metadata.name.to_string(),
            function.metadata.param_types.to_vec(),
        ))
    };
    let mut grid = Grid::new();
    let mut unreached = BTreeSet::new();
    let mut overloads = 0;
    for (name, params) in Engine::new().collect_fn_metadata(None, describe, true) {
        let is_timestamp = params.contains(&TypeId::of::<std::time::Instant>());
        if is_timestamp || LEFT_OUT.contains(&name.as_str()) || EXTENDED.contains(&name.as_str()) {
            continue;
        }
        // An overload on a range of a narrower type of number needs a value that only Rust can make.
        let Some(columns) = params
            .into_iter()
            .map(values_of)
            .collect::<Option<Vec<_>>>()
        else {
            unreached.extend((name != "range").then_some(name));
            continue;
        };
        let all = columns.iter().map(|values| values.len()).product::<usize>();
        let most = cases(100) as usize;
        let mut random = Xoshiro256PlusPlus::seed_from_u64(1);
        let mut reached = false;
        for case in 0..all.min(most) {
            let mut code = if all <= most {
                case
            } else {
                random.random_range(0..all)
            };
            let choose = |values: &&[&'static str]| {
                let chosen = values[code % values.len()];
                code /= values.len();
                chosen
            };
            let args: Vec<_> = columns.iter().map(choose).collect();
            if matches!(name.as_str(), "sort_by" | "order_by") && is_key(args[1]) {
                continue;
            }
            let uses_functions = args
                .iter()
                .any(|arg| arg.contains("one") || arg.contains("two"));
            for script in calls(&name, &args) {
                reached |= grid.compare(
                    &name,
                    &format!("{}{script}", if uses_functions { DEFINITIONS } else { "" }),
                );
            }
        }
        overloads += 1;
        unreached.extend((!reached).then_some(name));
    }
    println!("{overloads} overloads");
    grid.finish();
    assert_eq!(unreached, BTreeSet::new());
}

fn operands() -> Vec<&'static str> {
    let some = [
        &STRINGS[..4],
        &CHARACTERS[..2],
        &ARRAYS[..3],
        &MAPS[..2],
        BLOBS,
        &RANGES[1..3],
        &INCLUSIVE[1..2],
    ];
    [
        INTEGERS,
        FLOATS,
        &some.concat(),
        &[
            "()",
            "true",
            "false",
            r#"Fn("f")"#,
            "range(0, 4, 2)",
            "as_u8(1)",
        ],
    ]
    .concat()
}

#[test]
fn every_operator_gives_what_stock_rhai_gives() {
    let mut grid = Grid::new();
    for a in operands() {
        for operator in ["-", "+", "!"] {
            grid.compare(operator, &format!("let a = {a}; {operator}a"));
        }
        for b in operands() {
            for operator in "+ - * / % ** & | ^ << >> == != < <= > >= .. ..= in && ??".split(' ') {
                // Stock Rhai cannot order arrays. The library's tests have our order.
                let are_arrays = a.starts_with('[') && b.starts_with('[');
                if are_arrays && matches!(operator, "<" | "<=" | ">" | ">=") {
                    continue;
                }
                grid.compare(
                    operator,
                    &format!("let a = {a}; let b = {b}; a {operator} b"),
                );
            }
            for operator in "+= -= *= /= %= **= &= |= ^= <<= >>=".split(' ') {
                grid.compare(operator, &format!("let a = {a}; a {operator} {b}; a"));
            }
        }
    }
    grid.finish();
}

#[test]
fn every_index_gives_what_stock_rhai_gives() {
    let mut grid = Grid::new();
    for a in [
        &["0", "-1", "1234567", "()", "1.5", "(1..3)"],
        STRINGS,
        &ARRAYS[..3],
        MAPS,
        BLOBS,
    ]
    .concat()
    {
        for key in [
            INTEGERS,
            RANGES,
            INCLUSIVE,
            &STRINGS[..2],
            &["()", "1.0", "'a'"],
        ]
        .concat()
        {
            let start = format!("let a = {a}; let k = {key};");
            let group = |form| format!("{form} {} {}", a.starts_with('"'), key.contains(".."));
            grid.compare(&group("read"), &format!("{start} [a[k], a?[k]]"));
            for value in ["true", "5", "-300", "'é'", r#""xy""#, "[1]"] {
                grid.compare(&group("="), &format!("{start} a[k] = {value}; a"));
                grid.compare(&group("+="), &format!("{start} a[k] += {value}; a"));
            }
        }
    }
    grid.finish();
}
