//! What counts as a word, and searching files and messages.

use crate::common::expect::{all_fail, gives, gives_in};
use crate::common::world;

#[test]
fn words_match_whatever_their_case_ending_and_accents() {
    let world = world();
    let script = r#"
        kb::put("bread", #{steps: [#{text: "Baking LOAVES"}], grams: 500});
        kb::put("code", "os.path.join(base_dir)");
        kb::put("french", "Le café d’Anna, Straße, Anna’s");
        kb::put("others", "Привет 東京都");"#;
    world.eval(script).unwrap();
    for (sought, keys) in [
        ("baked", r#"["bread"]"#),
        ("path dir", r#"["code"]"#),
        ("CAFE", r#"["french"]"#),
        ("cafe\u{301}", r#"["french"]"#),
        ("strasse", r#"["french"]"#),
        ("anna", r#"["french"]"#),
        ("ПРИВЕТ", r#"["others"]"#),
        ("東京", r#"["others"]"#),
        ("steps grams 500 bread", "[]"),
        (" ?! ", "[]"),
    ] {
        gives_in(
            &world,
            &format!("kb::search(\"{sought}\").map(|hit| hit.key)"),
            keys,
        );
    }
    let wrong = [
        "kb::search(3)",
        r#"kb::search("a", #{limit: -1})"#,
        r#"kb::search("a", #{limt: 1})"#,
        r#"kb::search((0..2000).map(|i| `${i}`).join(" "))"#,
    ];
    all_fail(&world, "bad_argument", &wrong);
}

#[test]
fn a_long_text_is_cut_between_words() {
    let script = r#"
        kb::put("long", "abcdefg ".repeat(8191) + "straddling " + "é".repeat(100000));
        kb::search("straddling").len()"#;
    gives(script, "1");
}

#[test]
fn files_are_searched_by_path_and_are_no_reads() {
    let script = r#"
        fs::write("docs/a.md", "tea and tea");
        fs::write("docs2/b.md", "tea and cake");
        fs::write("binary", parse_base64("dGVhIP8="));
        let w = world::fork();
        let seen = w.run(|| { fs::rename("docs2/b.md", "c.md"); fs::search("tea").map(|hit| hit.key) });
        fs::append("docs/a.md", " with milk");
        w.merge();
        [seen, fs::search("tea", #{prefix: "./docs/"}).map(|hit| hit.key), fs::search("milk cake").len()]"#;
    gives(script, r#"[["docs/a.md", "c.md"], ["docs/a.md"], 2]"#);
}

#[test]
fn messages_are_found_by_their_text_and_keep_their_ids_across_a_merge() {
    let script = r#"
        let w = world::fork();
        let green = w.run(|| { let id = chat::post("green tea"); chat::search("tea"); id });
        let black = chat::post("black tea with milk", #{to: "green"});
        let before = chat::search("tea").map(|hit| hit.key);
        w.merge();
        let keys = |text, options| chat::search(text, options).map(|hit| hit.key);
        [before == [black], keys.call("tea", #{}) == [green, black], keys.call("green", #{}) == [green],
         keys.call("tea", #{prefix: black, limit: 1}) == [black]]"#;
    gives(script, "[true, true, true, true]");
}
