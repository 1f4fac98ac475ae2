//! `help`, and the declarations behind it.

use std::collections::BTreeSet;

use manyworlds::rhai::{Engine, FuncInfo};
use manyworlds::{Code, World};

use crate::common::{code, world};

fn names(world: &World, query: &str) -> Vec<String> {
    let found = world.find_functions(query).unwrap();
    Vec::from_iter(found.iter().map(|function| function.name().into()))
}

#[test]
fn every_function_of_rhais_has_help() {
    let left_out = ["sleep", "timestamp", "elapsed", "tag", "set_tag"];
    let name = |function: FuncInfo| Some(function.metadata.name.to_string());
    let standard = BTreeSet::from_iter(Engine::new().collect_fn_metadata(None, name, true));
    let world = world();
    let lacks_help = |name: &&String| {
        let is_it = |found: &String| found.rsplit('.').next() == Some(name);
        name.starts_with(char::is_alphabetic)
            && !name.contains('$')
            && !left_out.contains(&name.as_str())
            && !names(&world, name).iter().any(is_it)
    };
    let lacking = Vec::from_iter(standard.iter().filter(lacks_help));
    assert!(lacking.is_empty(), "{lacking:?}");
}

#[test]
fn a_word_finds_its_function() {
    let world = world();
    for (query, wanted) in [
        ("sort", "array.sort_by"),
        ("re::", "re::split"),
        ("regex", "re::find_all"),
        ("regular expressions", "re::test"),
        ("dates", "time::parse"),
        ("strftime", "time::format"),
        ("Duplicates", "array.unique"),
        ("hash", "sha256"),
        ("upper case", "string.to_upper"),
        ("search the files", "fs::grep"),
    ] {
        let found = names(&world, query);
        assert!(
            found.iter().any(|name| name == wanted),
            "{query}: {found:?}"
        );
        assert!(found.len() <= 12, "{query}: {found:?}");
    }
    assert!(names(&world, "zebra").is_empty());
    assert_eq!(code(&world, r#"help("zebra")"#), Code::NotFound);
}

#[test]
fn help_says_what_works_in_place_and_stays_short() {
    let world = world();
    assert!(world.help(Some("trim")).unwrap().contains("in place"));
    assert!(world.help(Some("gives")).unwrap().lines().count() <= 41);
    assert!(!world.help(None).unwrap().contains("array.push"));
}

#[test]
fn the_primer_names_the_library() {
    let primer = include_str!("../../docs/primer.md");
    let words = BTreeSet::from_iter(primer.split(|c: char| !c.is_alphanumeric() && c != '_'));
    let world = world();
    for topic in ["re", "time", "array", "map", "range"] {
        for function in world.declarations().unwrap() {
            let mut parts = function.name().split([':', '.']);
            if parts.next() == Some(topic) {
                let name = parts.next_back().unwrap();
                assert!(words.contains(name), "{}", function.signature);
            }
        }
    }
}
