//! `help`, and the reference that it reads from.

use std::fmt::Write;

use super::arguments::text;
use super::{quick, reply};
use crate::interp::{Origin, prototypes};
use crate::runtime::{Declaration, Function, Runtime};
use crate::value::{Code, Error, Result, Text, did_you_mean};
use crate::worlds::Policy;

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
    let added = prototypes()
        .filter(|prototype| prototype.origin == Origin::Added && prototype.is_callable())
        .flat_map(|prototype| {
            let signatures = prototype.signatures();
            signatures.map(|signature| Declaration::new(signature, &prototype.help()))
        });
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
