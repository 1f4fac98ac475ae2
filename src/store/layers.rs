//! A world as a few tables, which are called layers.

use std::collections::BTreeMap;

use super::records::OpenWorld;
use super::tree::StoredTree;
use super::writer::StoredTable;
use crate::value::Text;
use crate::worlds::Id;

pub const VARIABLES: &str = "variables";
pub const INTERPRETER: &str = "interpreter";
/// What the two above have become at a Run's last savepoint.
pub const SAVED_VARIABLES: &str = "variables/saved";
pub const SAVED_MACHINE: &str = "interpreter/saved";

const BASE: &str = "base/";
const HEAD: &str = "head/";
const READS: &str = "reads/";

/// A world's layers by name. Each comes after any of the same world's that it starts from.
pub type Layers = BTreeMap<String, StoredTable>;

pub fn base(system: &str) -> String {
    format!("{BASE}{system}")
}

pub fn head(system: &str) -> String {
    format!("{HEAD}{system}")
}

/// The keys of a system that a fork has read.
pub fn read_keys(system: &str) -> String {
    format!("{READS}keys/{system}")
}

/// The prefixes of a system that a fork has listed.
pub fn read_prefixes(system: &str) -> String {
    format!("{READS}prefixes/{system}")
}

/// The fields of a system's maps that a fork has queried.
pub fn read_fields(system: &str) -> String {
    format!("{READS}fields/{system}")
}

pub fn marks(system: &str) -> String {
    format!("{READS}marks/{system}")
}

/// In a parcel, the keys that `layer` has lost.
pub fn removed(layer: &str) -> String {
    format!("removed/{layer}")
}

/// The layers that a world with this `parent` may have, each after its origin.
pub fn names(world: &OpenWorld, parent: Option<Id>) -> Vec<String> {
    let mut names = Vec::new();
    for system in world.systems.keys() {
        if parent.is_some() {
            names.push(base(system));
        }
        names.extend(
            [head, read_keys, read_prefixes, read_fields, marks].map(|layer| layer(system)),
        );
    }
    names.extend([VARIABLES, INTERPRETER].map(String::from));
    if world.stream.is_some() {
        names.extend([SAVED_VARIABLES, SAVED_MACHINE].map(String::from));
    }
    names
}

pub fn is_reads(layer: &str) -> bool {
    layer.starts_with(READS)
}

pub fn system_of_base(layer: &str) -> Option<&str> {
    layer.strip_prefix(BASE)
}

pub fn system_of_head(layer: &str) -> Option<&str> {
    layer.strip_prefix(HEAD)
}

/// The system of a basis or a head.
pub fn system_of(layer: &str) -> Option<&str> {
    system_of_base(layer).or(system_of_head(layer))
}

/// The trees of those layers that `system_of` gives a system for.
pub fn trees(layers: &Layers, system_of: fn(&str) -> Option<&str>) -> BTreeMap<Text, StoredTree> {
    let layers = layers.iter();
    layers
        .filter_map(|(name, layer)| Some((system_of(name)?.into(), layer.tree)))
        .collect()
}

/// The layer of which `name` began as a copy, among a world's `own` layers and its parent's.
pub fn origin<'a, T>(
    name: &str,
    own: &'a BTreeMap<String, T>,
    parent: Option<&'a BTreeMap<String, T>>,
) -> Option<&'a T> {
    match name.split_once('/') {
        Some(("base", system)) => parent?.get(&head(system)),
        Some(("head", system)) => own.get(&base(system)),
        Some((unsaved, _)) => own.get(unsaved),
        None => parent?.get(name),
    }
}
