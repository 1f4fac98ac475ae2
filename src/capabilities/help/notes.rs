//! The options and the rules of a function, as the reference has them after its table.

use crate::effects::Declaration;

/// Each `##` heading names a namespace or a type, and is followed by a table of its calls and by notes
/// on all of them. Each `###` heading under it names one function.
const REFERENCE: &str = include_str!("../../../docs/reference.md");

/// The notes on those of `found` that `topic` names.
pub fn about(topic: &str, found: &[&Declaration]) -> Vec<String> {
    let is_topic = |name: &str| name.eq_ignore_ascii_case(topic);
    let mut notes = Vec::new();
    let mut add = |name: &str, text: Option<&str>| {
        let note = text.map(|text| format!("\nAbout `{name}`:\n{text}"));
        notes.extend(note.filter(|note| !notes.contains(note)));
    };
    for declaration in found {
        let name = declaration.name();
        if is_topic(name) || name.rsplit([':', '.']).next().is_some_and(is_topic) {
            add(name, on_function(name));
        }
        if let Some(group) = super::group(declaration)
            && (is_topic(name) || is_topic(group))
        {
            add(group, on_group(group));
        }
    }
    notes
}

fn on_function(name: &str) -> Option<&'static str> {
    let (_, rest) = REFERENCE.split_once(&format!("\n### `{name}`\n"))?;
    Some(up_to_heading(rest).trim())
}

fn on_group(group: &str) -> Option<&'static str> {
    let headings = [
        format!("\n## `{group}::`\n\n"),
        format!("\n## Methods of `{group}`\n\n"),
    ];
    let (_, rest) = headings.iter().find_map(|it| REFERENCE.split_once(it))?;
    let (_table, notes) = up_to_heading(rest).split_once("\n\n")?;
    Some(notes.trim())
}

fn up_to_heading(text: &str) -> &str {
    text.split_once("\n##").map_or(text, |(before, _)| before)
}
