//! `help`, and the reference that it reads from.

mod notes;
mod tools;

use std::cmp::Reverse;
use std::sync::LazyLock;

use super::arguments::text;
use super::nested;
use crate::effects::{self, Declaration};
use crate::error::{Code, Error, Result, did_you_mean};
use crate::interp::{Origin, prototypes};
use crate::limits::Watchdog;
use crate::runtime::{CapabilityFunction, Mount, Request, Runtime};
use crate::value::{Text, Value};
use crate::worlds::Policy;

/// Rhai and the worlds in one page, for a model.
pub const PRIMER: &str = include_str!("../../docs/primer.md");

/// The most entries that a search by words shows.
const MAX_SHOWN: usize = 20;
/// The most signatures that an overview gives of one namespace.
const MAX_SIGNATURES: usize = 40;
/// The rest of a longer query is not read.
const MAX_QUERY_BYTES: usize = 200;
/// A shorter word would be found all over the descriptions.
const MIN_WORD_BYTES: usize = 3;
/// The fuel that looking through one declaration costs.
const ENTRY_STEPS: usize = 100;

static ADDED_TO_RHAI: LazyLock<Vec<Declaration>> = LazyLock::new(|| of_language(Origin::Added));
static RHAIS_OWN: LazyLock<Vec<Declaration>> = LazyLock::new(|| of_language(Origin::Rhai));

pub fn functions() -> Vec<CapabilityFunction> {
    vec![nested(
        "help(text?)",
        "The reference, as text. Given a namespace, a type, a function or some words, the part about \
         that, with Rhai's own functions. A function's name also gives its options and rules.",
        |request| Box::pin(help(request)),
    )]
}

async fn help(request: Request<'_, '_>) -> Result<Value> {
    let topic = match request.arg(0) {
        Value::Unit => None,
        given => Some(text(given, "the topic")?.as_str()),
    };
    let runtime = request.cx.runtime;
    let policy = &request.cx.world.policy();
    let watchdog = request.meter.watchdog();
    let written = async { Ok(reference(runtime, policy, topic, &watchdog).await?.into()) };
    let args = Value::from_iter(topic.map(plain_query));
    let world = &*request.cx.world;
    let text = effects::describe_host("help", args, world, request.meter, written).await?;
    let entries = declarations(runtime, policy).len() + RHAIS_OWN.len();
    request.meter.burn(entries * ENTRY_STEPS)?;
    request
        .meter
        .reserve(text.as_text().map_or(0, |text| text.len()))?;
    Ok(text)
}

fn of_language(origin: Origin) -> Vec<Declaration> {
    let mut declarations = Vec::new();
    for prototype in prototypes() {
        if prototype.origin == origin && prototype.is_callable() {
            let declare = |signature| Declaration::new(signature, &prototype.help());
            declarations.extend(prototype.signatures().map(declare));
        }
    }
    declarations
}

/// What a world with this policy can call, beyond Rhai's own library and the mounted namespaces that
/// are not yet loaded.
pub fn declarations(runtime: &Runtime, policy: &Policy) -> Vec<Declaration> {
    let mounted = tools::mounts(runtime, policy);
    let offered = runtime
        .each_function()
        .filter(|function| function.mount().is_none())
        .chain(mounted.into_iter().flat_map(Mount::functions))
        .filter(|function| function.is_offered(policy))
        .map(|function| &function.declaration);
    offered.chain(&*ADDED_TO_RHAI).cloned().collect()
}

/// The entries about `topic`, or all of them, for a world with this policy.
pub async fn reference(
    runtime: &Runtime,
    policy: &Policy,
    topic: Option<&str>,
    watchdog: &Watchdog,
) -> Result<String> {
    let topic = topic.map(plain_query).unwrap_or_default();
    let notes = tools::load(runtime, policy, topic, watchdog).await?;
    let declarations = declarations(runtime, policy);
    let mut parts = Vec::new();
    if topic.is_empty() {
        let (tools, own): (Vec<_>, Vec<_>) =
            declarations.iter().partition(|one| tools::is_tool(one));
        parts.push(render(own));
        parts.extend(tools::overview(&tools));
    } else {
        match entries_about(&declarations, topic) {
            Ok(entries) => parts.push(entries),
            Err(error) if notes.is_empty() => return Err(error),
            // What was sought may be in a namespace that did not load.
            Err(_) => {}
        }
    }
    parts.extend(notes);
    Ok(parts.join("\n"))
}

/// The signatures of what a world with this policy can call, a line for each namespace or type, and
/// its tools. It leaves out what the primer names, and stays short however many tools there are.
pub async fn overview(runtime: &Runtime, policy: &Policy, watchdog: &Watchdog) -> Result<String> {
    let notes = tools::load(runtime, policy, "", watchdog).await?;
    let mut declarations = declarations(runtime, policy);
    declarations.truncate(declarations.len() - ADDED_TO_RHAI.len());
    // The primer says nothing of an embedder's functions, so even a pure one needs its description.
    let is_built_in = |one: &Declaration| super::all().iter().any(|it| it.declaration == *one);
    let is_described = |one: &&Declaration| tools::is_tool(one) || !is_built_in(one);
    let (tools, own): (Vec<_>, Vec<_>) = declarations.iter().partition(is_described);
    let same_group = |a: &&Declaration, b: &&Declaration| group(a) == group(b);
    let mut lines = Vec::new();
    for members in own.chunk_by(same_group) {
        let shown = members.iter().take(MAX_SIGNATURES);
        let mut line = Vec::from_iter(shown.map(|one| one.signature.as_str())).join("  ");
        if members.len() > MAX_SIGNATURES {
            line += &format!("  and {} more", members.len() - MAX_SIGNATURES);
        }
        lines.push(line);
    }
    lines.extend(tools::overview(&tools));
    lines.extend(notes);
    Ok(lines.join("\n"))
}

/// The namespace or the type that a function belongs to, if any.
fn group(declaration: &Declaration) -> Option<&str> {
    let (group, _) = declaration.name().split_once([':', '.'])?;
    Some(group)
}

fn entries_about(declarations: &[Declaration], topic: &str) -> Result<String> {
    let named = find_by_name(declarations, topic);
    if !named.is_empty() {
        let notes = notes::about(topic, &named);
        return Ok([vec![render(named)], notes].concat().join("\n"));
    }
    let found = find_by_words(declarations, topic);
    if found.is_empty() {
        let known = with_rhais_own(declarations).flat_map(topics);
        let hint = did_you_mean(topic, known)
            .unwrap_or_else(|| "try another word; `help()` lists what this world may call".into());
        let message = format!("there is no help on {:?}", Text::from(topic));
        return Err(Error::new(Code::NotFound, message).with_hint(hint));
    }
    let mut text = render(found.iter().copied().take(MAX_SHOWN));
    if found.len() > MAX_SHOWN {
        let more = found.len() - MAX_SHOWN;
        text += &format!("\n... and {more} more. Add a word to narrow the search.");
    }
    Ok(text)
}

/// Those of `declarations` and of Rhai's own functions that `query` names, or else those whose
/// names and descriptions have the most of its words, the best first.
pub fn find_functions(declarations: &[Declaration], query: &str) -> Vec<Declaration> {
    let query = plain_query(query);
    let mut found = find_by_name(declarations, query);
    if found.is_empty() {
        found = find_by_words(declarations, query);
    }
    found.into_iter().cloned().collect()
}

fn plain_query(query: &str) -> &str {
    let query = &query[..query.floor_char_boundary(MAX_QUERY_BYTES)];
    query.trim().trim_matches([':', '(', ')', '.'])
}

fn with_rhais_own(declarations: &[Declaration]) -> impl Iterator<Item = &Declaration> {
    declarations.iter().chain(&*RHAIS_OWN)
}

/// The names by which a declaration can be asked for: `kb::put`, `kb` and `put`.
fn topics(declaration: &Declaration) -> impl Iterator<Item = &str> {
    let name = declaration.name();
    std::iter::once(name).chain(name.split([':', '.']).filter(|word| !word.is_empty()))
}

/// What has the name `query`, and then its kin: `sort_by` after `sort`.
fn find_by_name<'a>(declarations: &'a [Declaration], query: &str) -> Vec<&'a Declaration> {
    let is_query = |word: &str| word.eq_ignore_ascii_case(query);
    let (mut named, others): (Vec<_>, Vec<_>) =
        with_rhais_own(declarations).partition(|declaration| topics(declaration).any(is_query));
    if !named.is_empty() {
        let is_kin = |declaration: &&Declaration| words(declaration.name()).any(is_query);
        named.extend(others.into_iter().filter(is_kin));
    }
    named
}

fn find_by_words<'a>(declarations: &'a [Declaration], query: &str) -> Vec<&'a Declaration> {
    let query = query.to_lowercase();
    let wanted = words(&query).filter(|word| word.len() >= MIN_WORD_BYTES && *word != "the");
    let stems = Vec::from_iter(wanted.map(stem));
    let mut scored = Vec::from_iter(
        with_rhais_own(declarations).map(|declaration| (score(declaration, &stems), declaration)),
    );
    let most_words = scored.iter().map(|(score, _)| score.words).max();
    scored.retain(|(score, _)| score.words > 0 && Some(score.words) == most_words);
    scored.sort_by_key(|(score, _)| Reverse(score.in_name));
    scored.into_iter().map(|(_, found)| found).collect()
}

/// How many words of a query a declaration has at all, and how many of them in its name.
#[derive(Default)]
struct Score {
    words: usize,
    in_name: usize,
}

fn score(declaration: &Declaration, stems: &[&str]) -> Score {
    let name = declaration.name().to_lowercase();
    let mut description = format!("{} {}", declaration.signature, declaration.doc);
    for field in &declaration.fields {
        description += &format!(" {} {}", field.name, field.doc);
    }
    let description = description.to_lowercase();
    let mut score = Score::default();
    for stem in stems {
        if name.contains(stem) {
            score.in_name += 1;
            score.words += 1;
        } else if words(&description).any(|word| word.starts_with(stem)) {
            score.words += 1;
        }
    }
    score
}

fn words(text: &str) -> impl Iterator<Item = &str> {
    text.split(|c: char| !c.is_alphanumeric())
}

/// A word without its ending, so that "sorting" and "dates" find "sorted" and "date".
fn stem(word: &str) -> &str {
    ["ing", "ed", "es", "s"]
        .into_iter()
        .filter_map(|ending| word.strip_suffix(ending))
        .find(|stem| stem.len() > MIN_WORD_BYTES)
        .unwrap_or(word)
}

fn render<'a>(declarations: impl IntoIterator<Item = &'a Declaration>) -> String {
    Vec::from_iter(declarations.into_iter().map(entry)).join("\n")
}

fn entry(declaration: &Declaration) -> String {
    let mut text = format!("{}\n    {}", declaration.signature, declaration.doc);
    if !declaration.effects.is_empty() {
        text += &format!(" Effects: {}.", declaration.effects.join(", "));
    }
    for (resource, amount) in &declaration.cost {
        text += &format!(" Costs {amount} {resource}.");
    }
    if declaration.is_idempotent {
        text += " Safe to repeat.";
    }
    if declaration.needs_approval {
        text += " Needs a person's approval.";
    }
    for field in &declaration.fields {
        let mark = if field.is_required { "" } else { "?" };
        text += &format!("\n      {}{mark}: {}", field.name, field.doc);
    }
    text
}
