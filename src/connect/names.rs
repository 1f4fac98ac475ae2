//! Names and descriptions that others wrote, as scripts and `help` can hold them.

use std::sync::LazyLock;

use rhai::Engine;

/// The most characters of a name.
const MAX_NAME: usize = 128;

/// Only parses, to tell which words Rhai keeps for itself.
static PARSER: LazyLock<Engine> = LazyLock::new(Engine::new_raw);

/// Whether it is a letter, and then letters, digits and `_`.
pub fn is_word(name: &str) -> bool {
    name.starts_with(|c: char| c.is_ascii_alphabetic())
        && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_')
}

/// Whether a script can write `name::f()`.
pub fn is_namespace(name: &str) -> bool {
    is_word(name) && PARSER.compile(format!("{name}::f()")).is_ok()
}

/// Whether a script can write `namespace::name()`, for a name of letters, digits and `_`.
pub fn is_function(name: &str) -> bool {
    PARSER.compile(format!("n::{name}()")).is_ok()
}

/// `name` with `_` for each character that Rhai does not allow in its place.
pub fn spell(name: &str) -> String {
    let mut spelt = String::new();
    let mut has_letter = false;
    for c in name.chars().take(MAX_NAME) {
        has_letter |= c.is_ascii_alphabetic();
        let is_allowed = has_letter && c.is_ascii_alphanumeric();
        spelt.push(if is_allowed { c } else { '_' });
    }
    if !has_letter {
        spelt.insert_str(0, "tool");
    }
    spelt
}

/// Like [`spell`], and a word that Rhai keeps for itself gets a `_` at its end.
pub fn spell_function(name: &str) -> String {
    let spelt = spell(name);
    if is_function(&spelt) {
        spelt
    } else {
        spelt + "_"
    }
}

/// Untrusted text as one line of at most `limit` characters, with nothing hidden in it.
pub fn one_line(text: &str, limit: usize) -> String {
    let is_invisible = |c: char| {
        matches!(c, '\u{200b}'..='\u{200f}' | '\u{202a}'..='\u{202e}' | '\u{2060}'..='\u{2069}')
            || matches!(c, '\u{feff}' | '\u{e0000}'..='\u{e007f}')
    };
    let is_gap = |c: char| c.is_whitespace() || c.is_control() || is_invisible(c);
    let words = text.split(is_gap).filter(|word| !word.is_empty());
    let mut characters = words
        .flat_map(|word| " ".chars().chain(word.chars()))
        .skip(1);
    let mut line = String::from_iter(characters.by_ref().take(limit));
    if characters.next().is_some() {
        line.push_str("...");
    }
    line
}
