//! `help`, and the reference that it reads from.

use std::fmt::Write;

use super::arguments::text;
use super::{quick, reply};
use crate::runtime::{Declaration, Function, Runtime};
use crate::value::{Code, Error, Result, Text, did_you_mean};
use crate::worlds::Policy;

/// What the interpreter itself adds to Rhai.
const ADDED_TO_RHAI: &[(&str, &str)] = &[
    (
        "Posterior.map(closure)",
        "The posterior of what `closure` gives for each value.",
    ),
    ("assert(holds)", "Fails with `assertion` unless `holds`."),
    ("assert_eq(a, b)", "Fails unless the two are equal."),
    (
        "assert_near(a, b, tolerance)",
        "Fails unless the two numbers are this close.",
    ),
    ("round(x, digits)", "`x`, rounded to this many decimals."),
    ("to_json(value)", "Any value as JSON text."),
    ("parse_json(text)", "Any JSON value. `null` becomes `()`."),
    ("array.sum()", "The sum of the numbers."),
    ("array.mean()", "The mean of the numbers, as a float."),
    ("array.min()", "The smallest item."),
    ("array.max()", "The largest item."),
    (
        "array.min_by(closure)",
        "The item for which `closure` gives the least. It may instead compare two items.",
    ),
    (
        "array.max_by(closure)",
        "The item for which `closure` gives the most. It may instead compare two items.",
    ),
    ("array.join(separator)", "The items as one string."),
];

pub fn functions() -> Vec<Function> {
    vec![quick(
        "help(name?)",
        "The reference, as text: all of it, one namespace, or one function.",
        |cx, args, meter| {
            let name = args
                .first()
                .map(|name| text(name, "the name"))
                .transpose()?;
            let text = reference(
                &declarations(cx.runtime, &cx.world.policy),
                name.map(|name| name.as_str()),
            )?;
            meter.burn(text.len() + 1000).and_then(|()| reply(text))
        },
    )]
}

/// What a world with this policy can call, beyond Rhai's own library.
pub fn declarations(runtime: &Runtime, policy: &Policy) -> Vec<Declaration> {
    let offered = runtime
        .functions
        .iter()
        .filter(|function| function.is_offered(policy));
    let added = ADDED_TO_RHAI
        .iter()
        .map(|(signature, doc)| Declaration::new(signature, doc));
    offered
        .map(|function| function.declaration.clone())
        .chain(added)
        .collect()
}

/// The words by which a declaration can be asked for: `kb::put`, `kb` and `put`.
fn topics(declaration: &Declaration) -> impl Iterator<Item = &str> {
    let name = declaration.name();
    std::iter::once(name).chain(name.split([':', '.']).filter(|word| !word.is_empty()))
}

/// The entries about `topic`, or all of them.
pub fn reference(declarations: &[Declaration], topic: Option<&str>) -> Result<String> {
    let topic = topic
        .map(|topic| topic.trim().trim_end_matches([':', '(', ')']))
        .filter(|topic| !topic.is_empty());
    let is_about = |declaration: &&Declaration| {
        topic.is_none_or(|topic| topics(declaration).any(|word| word.eq_ignore_ascii_case(topic)))
    };
    let mut text = String::new();
    for Declaration {
        signature,
        doc,
        effects,
        cost,
    } in declarations.iter().filter(is_about)
    {
        let _ = write!(text, "{signature}\n    {doc}");
        if !effects.is_empty() {
            let _ = write!(text, " Effects: {}.", effects.join(", "));
        }
        for (resource, amount) in cost {
            let _ = write!(text, " Costs {amount} {resource}.");
        }
        text.push('\n');
    }
    match (text.pop(), topic) {
        (None, Some(topic)) => Err(Error::new(
            Code::NotFound,
            format!("there is no help on {:?}", Text::from(topic)),
        )
        .with_hint(
            did_you_mean(topic, declarations.iter().flat_map(topics)).unwrap_or_else(|| {
                "`help()` lists what this world may call, beyond Rhai's own library".into()
            }),
        )),
        _ => Ok(text),
    }
}
