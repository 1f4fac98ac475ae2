//! A client may show a model only the text of a diff, or only its structured content.

use serde_json::{Value, json};

use crate::common::cli::Scratch;
use crate::mcp::client::Client;

const LONG_TEXT: &str =
    r#"let text = ""; for i in 0..3000 { text += `row ${i} of the file` + "\n"; }"#;

/// The diff of a fork that has run `change`, after its parent has run `setup`.
fn diff_after(setup: &str, change: &str) -> (Client, String, Value) {
    let scratch = Scratch::new();
    let mut client = Client::start(&scratch, &[]);
    client.value("eval", json!({ "code": setup }));
    client.value("fork", json!({ "name": "a" }));
    client.value("eval", json!({ "code": change, "world": "a" }));
    let (text, object) = client.call("diff", json!({ "world": "a" }));
    (client, text, object)
}

#[test]
fn a_small_change_to_a_large_value_is_shown_as_hunks_in_both_forms() {
    let stores = [
        r#"fs::write("f", text)"#,
        r#"kb::put("k", text)"#,
        r#"kb::put("k", #{rows: text.split("\n")})"#,
        r#"{ let bytes = text.to_blob(); bytes.push(255); fs::write("f", bytes) }"#,
        r#"{ let bytes = blob(200000, 0); bytes.append(text); fs::write("f", bytes) }"#,
    ];
    for store in stores {
        let change = format!(r#"text.replace("row 2900 of", "CHANGED of"); {store};"#);
        let (mut client, text, object) = diff_after(&format!("{LONG_TEXT} {store};"), &change);
        for shown in [text, object.to_string()] {
            assert!(
                shown.contains("CHANGED") && !shown.contains("row 10 of"),
                "{store}: {shown}"
            );
        }
        client.value(
            "merge",
            json!({ "world": "a", "reviewed": object["review"] }),
        );
    }
}

#[test]
fn a_diff_that_is_cut_lists_every_key_and_has_no_token() {
    let change = r#"for i in 0..900 { fs::write(`file-${i}.txt`, text.sub_string(0, 200)); }"#;
    let (_, text, object) = diff_after(LONG_TEXT, change);
    assert!(object.get("review").is_none() && !text.contains("\nreview "));
    assert!(object["truncated"] == true && text.contains("[truncated"));
    let entries = object["value"].as_array().unwrap();
    assert_eq!(entries.len(), 900);
    for entry in entries {
        assert!(text.contains(entry["key"].as_str().unwrap()));
    }
}

#[test]
fn a_stale_read_is_shown_and_can_be_accepted() {
    let sale = r#"kb::put("stock", kb::get("stock") - 1)"#;
    let (mut client, ..) = diff_after(r#"kb::put("stock", 10)"#, sale);
    client.value("eval", json!({ "code": sale }));
    let (text, object) = client.call("diff", json!({ "world": "a" }));
    assert!(text.contains("stale read of kb \"stock\"") && object["conflicts"][0]["stale"] == true);
    assert_eq!(client.code("merge", json!({ "world": "a" })), "conflict");
    client.value(
        "merge",
        json!({ "world": "a", "stale": "accept", "reviewed": object["review"] }),
    );
}
