//! Keeps the tables of `docs/reference.md` the same as the declarations. `MANYWORLDS_UPDATE=1` rewrites
//! them. The notes after each table are written by hand, and `help` reads them.

use manyworlds::connect::{ChatModel, Config};
use manyworlds::{Declaration, World};

const PAGE: &str = "docs/reference.md";
const TABLE_HEAD: &str = "\n| Call | What it does |\n|---|---|\n";

/// A world with all that is built in. Its model is never asked.
fn world() -> World {
    let mut config = Config::default();
    config.llm = Some(ChatModel::new("MODEL", "http://127.0.0.1:1/v1"));
    let builder = config.connect(crate::common::builder()).unwrap();
    builder.build().unwrap().main().unwrap()
}

fn page() -> String {
    std::fs::read_to_string(PAGE).unwrap().replace("\r\n", "\n")
}

fn heading(declaration: &Declaration) -> String {
    match (declaration.namespace(), declaration.receiver()) {
        (Some(namespace), _) => format!("`{namespace}::`"),
        (_, Some(receiver)) => format!("Methods of `{receiver}`"),
        _ => "Functions without a namespace".into(),
    }
}

fn row(declaration: &Declaration) -> String {
    let mut doc = declaration.doc.replace('|', "\\|");
    if !declaration.effects.is_empty() {
        doc += &format!(" Effects: {}.", declaration.effects.join(", "));
    }
    let signature = declaration.signature.replace('|', "\\|");
    format!("| `{signature}` | {doc} |\n")
}

/// What follows a section's heading and its table of calls.
fn notes(section: &str) -> &str {
    let mut rest = section.split_once('\n').unwrap().1;
    if let Some(rows) = rest.strip_prefix(TABLE_HEAD) {
        rest = rows;
        while rest.starts_with('|') {
            rest = rest.split_once('\n').unwrap().1;
        }
    }
    rest
}

#[test]
fn the_reference_is_current() {
    let declarations = world().declarations().unwrap();
    let page = page();
    let mut sections = Vec::from_iter(page.split("\n## "));
    let mut wanted = vec![sections.remove(0).to_owned()];
    let titles = indexmap::IndexSet::<String>::from_iter(declarations.iter().map(heading));
    for title in titles {
        let members = declarations.iter().filter(|one| heading(one) == title);
        let rows = String::from_iter(members.map(row));
        let has_title = |section: &&str| section.lines().next() == Some(&title);
        let written = sections.iter().position(has_title);
        let notes = written.map_or("", |at| notes(sections.remove(at)));
        wanted.push(format!("{title}\n{TABLE_HEAD}{rows}{notes}"));
    }
    let prose = sections.into_iter().filter(|it| !it.contains(TABLE_HEAD));
    wanted.extend(prose.map(String::from));
    let wanted = wanted.join("\n## ");
    if std::env::var_os("MANYWORLDS_UPDATE").is_some() {
        return std::fs::write(PAGE, wanted).unwrap();
    }
    assert!(
        page == wanted,
        "{PAGE} is out of date: run MANYWORLDS_UPDATE=1 cargo test --test all reference::"
    );
}

#[test]
fn help_gives_the_notes_on_a_name() {
    let world = world();
    let page = page();
    for section in page.split("\n## ").filter(|it| it.contains(TABLE_HEAD)) {
        let mut parts = notes(section).split("\n### ");
        let on_group = parts.next().unwrap().trim();
        if !on_group.is_empty() {
            let group = section.split('`').nth(1).unwrap();
            let help = world.help(Some(group)).unwrap();
            assert!(help.contains(on_group), "{group}");
        }
        for part in parts {
            let (title, on_function) = part.split_once('\n').unwrap();
            let help = world.help(Some(title.trim_matches('`'))).unwrap();
            assert!(help.contains(on_function.trim()), "{title}");
            assert!(help.contains(on_group), "{title}");
        }
    }
}

#[test]
fn notes_stay_out_of_lists_and_away_from_a_world_without_the_function() {
    let world = world();
    let has_notes = |script: &str| world.eval(script).unwrap().to_string().contains("k1 = 1.2");
    assert!(has_notes(r#"help("search")"#));
    assert!(!has_notes("help()"));
    assert!(!has_notes(r#"help("kb")"#));
    assert!(!has_notes(
        r#"world::fork(#{capabilities: ["fs"]}).run(|| help("search"))"#
    ));
}
