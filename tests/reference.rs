//! Keeps `docs/reference.md` the same as the declarations. `MANYWORLDS_UPDATE=1` rewrites it.

use manyworlds::Declaration;

const PAGE: &str = "docs/reference.md";
const INTRODUCTION: &str = "\
# Reference

What a script can call beyond Rhai's own library. A `?` marks an optional argument, and `World.run` is a method
of a value of type `World`. In a script, `help()` gives the part that its world may use, with the host's tools.

The page is made from the functions' declarations: `MANYWORLDS_UPDATE=1 cargo test --test all reference::`.
";

fn heading(declaration: &Declaration) -> String {
    match (declaration.namespace(), declaration.receiver()) {
        (Some(namespace), _) => format!("`{namespace}::`"),
        (_, Some(receiver)) => format!("Methods of `{receiver}`"),
        _ => "Functions without a namespace".into(),
    }
}

fn row(
    Declaration {
        signature,
        doc,
        effects,
        ..
    }: &Declaration,
) -> String {
    let effects = if effects.is_empty() {
        String::new()
    } else {
        format!(" Effects: {}.", effects.join(", "))
    };
    format!(
        "| `{}` | {}{effects} |\n",
        signature.replace('|', "\\|"),
        doc.replace('|', "\\|")
    )
}

#[test]
fn the_reference_is_current() {
    let declarations = crate::common::world().declarations().unwrap();
    let mut headings = Vec::new();
    let mut page = String::from(INTRODUCTION);
    for title in declarations.iter().map(heading) {
        if !headings.contains(&title) {
            page += &format!("\n## {title}\n\n| Call | What it does |\n|---|---|\n");
            page.extend(
                declarations
                    .iter()
                    .filter(|declaration| heading(declaration) == title)
                    .map(row),
            );
            headings.push(title);
        }
    }
    if std::env::var_os("MANYWORLDS_UPDATE").is_some() {
        std::fs::write(PAGE, &page).unwrap();
    }
    let is_current = std::fs::read_to_string(PAGE).unwrap().replace("\r\n", "\n") == page;
    assert!(
        is_current,
        "{PAGE} is out of date: run MANYWORLDS_UPDATE=1 cargo test --test all reference::"
    );
}
