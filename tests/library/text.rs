//! Formats, encodings and maths.

use serde_json::json;

use crate::common::expect::{gives, value};
use crate::common::world;
use crate::library::all_refused;

/// Each line is a value, a spec, and what Python's `format` gives, or null where it raises.
#[test]
fn format_gives_what_python_gives() {
    let world = world();
    let mut differences = Vec::new();
    for line in include_str!("python_formats.jsonl").lines() {
        let (given, spec, expected): (String, String, Option<String>) =
            serde_json::from_str(line).unwrap();
        let script = format!(
            r#"let text; try {{ text = format({given}, "{spec}"); }}
               catch (e) {{ assert_eq(e.code, "bad_argument"); }} text"#
        );
        let got = value(&world, &script);
        if got != json!(expected) {
            differences.push(format!("{line} gave {got}"));
        }
    }
    assert!(differences.is_empty(), "{}", differences.join("\n"));
}

#[test]
fn other_values_are_laid_out_as_their_text() {
    gives(
        r#"[format(true, ">5"), format((), "-<2"), format([1, 2], "^8"), format('é', "2"), format(65, "c")]"#,
        r#"[" true", "--", " [1, 2] ", "é ", "A"]"#,
    );
    gives(
        "[7.to_fixed(2), 1.005.to_fixed(2), (-1.5).to_fixed(0), 1e21.to_fixed(1)]",
        r#"["7.00", "1.00", "-2", "1000000000000000000000.0"]"#,
    );
    all_refused(&[
        r#"format(1.5, "{:.2f}")"#,
        r#"format(1.5, "%.2f")"#,
        r#"format("1.5", ".2f")"#,
        r#"format((), ".2f")"#,
        r#"format(1.5, ".70000f")"#,
        r#"format(1, "99999999999999999999999")"#,
        "1.5.to_fixed(-1)",
    ]);
}

#[test]
fn lines_are_the_same_however_a_file_was_saved() {
    gives(
        r#"["a\n\nb", "a\n\nb\n", "a\r\n\r\nb\r\n", "\uFEFFa\n\nb", ""].map(|text| text.lines())"#,
        r#"[["a", "", "b"], ["a", "", "b"], ["a", "", "b"], ["a", "", "b"], []]"#,
    );
}

/// The vectors are those of RFC 4648 and FIPS 180-2.
#[test]
fn encodings_give_the_standards_vectors() {
    gives(
        r#"["", "f", "fo", "foobar", blob(2, 255)].map(|data| to_base64(data))"#,
        r#"["", "Zg==", "Zm8=", "Zm9vYmFy", "//8="]"#,
    );
    gives(
        r#"["Zm8=", "Zm8", "Zm\r\n8=\n", "_-8"].map(|text| parse_base64(text).to_array())"#,
        "[[102, 111], [102, 111], [102, 111], [255, 239]]",
    );
    gives(
        r#"let long = ""; long.pad(1000000, "a");
           [sha256("abc"), sha256(long.to_blob()), parse_base64(to_base64(long)).as_string() == long]"#,
        r#"["ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad",
            "cdc76e5c9914fb9281a1c7e284d73e67f1809a48a497200e046d39ccc7112cd0", true]"#,
    );
    gives(
        r#"[url_encode("a/b?c=d e+é-._~"), url_decode("a%2Fb+%C3%a9 100%")]"#,
        r#"["a%2Fb%3Fc%3Dd%20e%2B%C3%A9-._~", "a/b+é 100%"]"#,
    );
    all_refused(&[
        r#"parse_base64("a")"#,
        r#"parse_base64("Zm8*")"#,
        r#"url_decode("%ff")"#,
    ]);
}

#[test]
fn maths_is_accurate_also_in_the_tails() {
    let world = world();
    for (script, expected) in [
        ("ln_gamma(1)", 0.0),
        ("ln_gamma(0.5)", 0.572_364_942_924_700_4),
        ("ln_gamma(-0.5)", 1.265_512_123_484_645),
        ("ln_gamma(171)", 706.573_062_245_787_4),
        ("erf(0.5)", 0.520_499_877_813_046_5),
        ("erf(-2)", -0.995_322_265_018_952_7),
        ("logistic(2)", 0.880_797_077_977_882_3),
        ("logistic(-700)", 9.859_676_543_759_77e-305),
        ("logistic(800)", 1.0),
        ("log_sum_exp([1000, 1000.0])", 1_000.693_147_180_56),
        ("log_sum_exp([-1.0 / 0.0, 2])", 2.0),
        ("dot([1, 2.5], [4, 2])", 9.0),
    ] {
        let got = value(&world, script).as_f64().unwrap();
        assert!(
            (got - expected).abs() <= 1e-14 * f64::abs(expected),
            "{script} gave {got}"
        );
    }
    gives(
        "[dot([1, 2], [3, 4]), `${log_sum_exp([])}`, log_sum_exp([0.0 / 0.0, 1]).is_nan()]",
        r#"[11, "-inf", true]"#,
    );
    all_refused(&[
        "dot([1], [1, 2])",
        r#"dot(["a"], [1])"#,
        "log_sum_exp([()])",
    ]);
}
