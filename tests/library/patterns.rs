//! `re::`.

use rand::seq::IndexedRandom;
use rand::{RngExt, SeedableRng};
use rand_xoshiro::Xoshiro256PlusPlus;
use serde_json::json;

use crate::common::expect::{failure, gives, value};
use crate::common::{cases, world};
use crate::library::all_refused;

#[test]
fn a_match_has_its_groups_and_counts_characters() {
    gives(
        r##"re::find_all(#"(?<z>é)?(?P<a>\d)"#, "😀é1 2")"##,
        r#"[{"text": "é1", "start": 1, "groups": ["é", "1"], "named": {"z": "é", "a": "1"}},
            {"text": "2", "start": 4, "groups": [null, "2"], "named": {"z": null, "a": "2"}}]"#,
    );
    gives(
        r##"[re::find("x", "y"), re::test("(?i)É", "é"), re::split(",", ",a,"), re::split("", "é"), re::split("x", ""),
             re::find_all(#"(?m)^.*$"#, "a\r\nb").map(|m| m.text)[0], re::test(`^${re::escape("a.*(")}$`, "a.*(")]"##,
        r#"[null, true, ["", "a", ""], ["", "é", ""], [""], "a", true]"#,
    );
}

#[test]
fn a_replacement_names_groups() {
    gives(
        r##"["$2$1", "$1_x", "${1}0", "${n}$n$<n>", "$0$&", "$$1 $ $", #"a\b\3"#].map(|with_| re::replace("(a)(?<n>b)?", "ab a", with_))"##,
        r#"["ba a", "a_x a_x", "a0 a0", "bbb ", "abab aa", "$1 $ $ $1 $ $", "a\\b\\3 a\\b\\3"]"#,
    );
    gives(
        r##"const P = #"\d+"#; re::replace(P, "2 and 30", |m| `$1${re::replace("0", m.text, |m| m.start)}`)"##,
        r#""$12 and $131""#,
    );
    all_refused(&[
        r#"re::replace("(a)", "", "$2")"#,
        r#"re::replace("(a)", "a", "${b}")"#,
        r#"re::replace("(a)", "a", "$b")"#,
        r#"re::replace("(a)", "a", "${1")"#,
        r#"re::replace("(a)", "a", "\\1")"#,
        r#"re::replace("(?<n>a)", "a", "\\g<n>")"#,
    ]);
}

#[test]
fn a_bad_pattern_is_refused_with_its_place_and_a_remedy() {
    for (pattern, message, hint) in [
        ("é(", "position 1", "re::escape"),
        ("a(?=b)", "look-around", "group"),
        (r"(a)\1", "backreference", "compare"),
        (r"\w{1000}{1000}", "too large", "counts"),
        (&r"\w".repeat(2000), "too large", "smaller"),
        (
            &format!("(?i){}", r"[\s\S]".repeat(99)),
            "too large",
            "smaller",
        ),
        (&"(a)".repeat(300), "250 groups", "(?:"),
        (&"(".repeat(9000), "malformed", ""),
    ] {
        let error = failure(&world(), &format!(r##"re::test(#"{pattern}"#, "")"##));
        assert_eq!(error.code().to_string(), "bad_argument");
        assert!(error.message().contains(message), "{error}");
        assert!(error.hint().unwrap().contains(hint), "{error:?}");
    }
}

fn random_pattern(rng: &mut Xoshiro256PlusPlus, depth: u32) -> String {
    const ATOMS: &[&str] = &[
        "a", "b", "é", "ab", " ", ".", r"\w", r"\s", "[^a]", r"\b", r"\B", "^", "$", "(?m:^)", "",
    ];
    if depth == 0 {
        return ATOMS.choose(rng).unwrap().to_string();
    }
    let first = random_pattern(rng, depth - 1);
    let second = random_pattern(rng, depth - 1);
    let repeat = ["*", "+", "?", "*?", "+?", "{2}"].choose(rng).unwrap();
    match rng.random_range(0..5) {
        0 => format!("(?:{first}|{second})"),
        1 => format!("({first}){repeat}"),
        2 => first,
        _ => format!("{first}{second}"),
    }
}

/// An alternative that never matches makes a pattern so heavy that even a short text is cut into
/// pieces, or goes to the metered search.
#[test]
fn every_way_of_searching_finds_what_the_regex_crate_finds() {
    let mut rng = Xoshiro256PlusPlus::seed_from_u64(1);
    let world = world();
    for _ in 0..cases(60) {
        let pattern = random_pattern(&mut rng, 3);
        let alphabet = ['a', 'a', 'b', 'é', ' ', '\n', '-'];
        let text = String::from_iter((0..700).map(|_| alphabet.choose(&mut rng).unwrap()));
        let expected = Vec::from_iter(
            regex::Regex::new(&pattern)
                .unwrap()
                .captures_iter(&text)
                .map(|found| {
                    let start = text[..found.get(0).unwrap().start()].chars().count();
                    let groups = Vec::from_iter(found.iter().map(|group| Some(group?.as_str())));
                    json!([start, groups])
                }),
        );
        for ballast in ["", "|(?:xy){5000}", "|(?:x(?s:.)){2000}y"] {
            let script = format!(
                r##"re::find_all(#"{pattern}{ballast}"#, {text:?}).map(|m| [m.start, [m.text] + m.groups])"##
            );
            assert_eq!(value(&world, &script), json!(expected), "{script}");
        }
    }
}

#[test]
fn a_match_may_be_longer_than_any_piece() {
    gives(
        r##"let body = ""; body.pad(1500000, "é a\n"); let text = `x <${body}> <y>`;
            re::find_all(#"<([^>]*)>"#, text).map(|m| [m.start, m.groups[0].len])"##,
        "[[2, 1500000], [1500005, 1]]",
    );
}
