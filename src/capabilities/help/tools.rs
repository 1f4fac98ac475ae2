//! What `help` does about the host's tools, which may be thousands, and not yet loaded.

use std::collections::BTreeMap;

use futures_util::future::join_all;

use super::{declarations, entry};
use crate::effects::Declaration;
use crate::error::{Code, Result};
use crate::limits::Watchdog;
use crate::runtime::{CapabilityFunction, Mount, Runtime};
use crate::worlds::Policy;

/// The most words that the whole reference spends on the entries of tools.
const MAX_WORDS: usize = 300;
/// The most tools that it names, where their entries would be too long.
const MAX_NAMES: usize = 100;

/// The mounted namespaces that a world with this policy can call.
pub fn mounts<'a>(runtime: &'a Runtime, policy: &Policy) -> Vec<&'a Mount> {
    runtime
        .each_function()
        .filter(|function| function.is_offered(policy))
        .filter_map(CapabilityFunction::mount)
        .collect()
}

/// Loads the mounted namespaces that `topic` may be about, and gives a note on each that failed.
pub async fn load(
    runtime: &Runtime,
    policy: &Policy,
    topic: &str,
    watchdog: &Watchdog,
) -> Result<Vec<String>> {
    let mut mounts = mounts(runtime, policy);
    let namespace = topic.split("::").next().unwrap_or_default();
    if let Some(mount) = mounts.iter().find(|mount| mount.namespace() == namespace) {
        mount.load(watchdog).await?;
        return Ok(Vec::new());
    }
    mounts.retain(|mount| !mount.is_loaded());
    let is_topic =
        |known: &Declaration| known.namespace() == Some(namespace) || known.name() == topic;
    if mounts.is_empty() || declarations(runtime, policy).iter().any(is_topic) {
        return Ok(Vec::new());
    }
    let loaded = join_all(mounts.iter().map(|mount| mount.load(watchdog))).await;
    let mut notes = Vec::new();
    for (mount, result) in mounts.iter().zip(loaded) {
        let Err(error) = result else { continue };
        if error.is_limit() || error.code() == Code::Cancelled {
            return Err(error);
        }
        let namespace = mount.namespace();
        notes.push(format!(
            "{namespace}::\n    It is not available: {}",
            error.message()
        ));
    }
    Ok(notes)
}

/// Whether the host added it, to reach outside the world.
pub fn is_tool(declaration: &Declaration) -> bool {
    declaration.is_live() && declaration.namespace() != Some("clock")
}

/// The tools' entries if those are short, or else their names, as many as there is room for.
pub fn overview(tools: &[&Declaration]) -> Vec<String> {
    let entries = Vec::from_iter(tools.iter().map(|tool| entry(tool)));
    let words = entries.iter().flat_map(|entry| entry.split_whitespace());
    if words.take(MAX_WORDS + 1).count() <= MAX_WORDS {
        return entries;
    }
    let mut namespaces = BTreeMap::<&str, Vec<&str>>::new();
    for tool in tools {
        let (namespace, name) = tool.name().split_once("::").unwrap_or_default();
        namespaces.entry(namespace).or_default().push(name);
    }
    let most_names = MAX_NAMES.div_ceil(namespaces.len());
    let mut lines = Vec::new();
    for (namespace, names) in namespaces {
        let (shown, hidden) = names.split_at(names.len().min(most_names));
        let mut line = format!("{namespace}::\n    {}", shown.join(", "));
        if !hidden.is_empty() {
            line += &format!(" and {} more", hidden.len());
        }
        lines.push(line);
    }
    lines.push(
        "`help(name)` describes a tool or a namespace, and `help(words)` finds tools.".into(),
    );
    lines
}
