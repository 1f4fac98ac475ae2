//! A world as a few tables, each of which is stored as its difference from the one beneath it.
//! So a fork costs what it changed, on the disk and once it is read back.

use std::collections::BTreeMap;

use crate::value::{Shape, Table, Text, Value};

/// Room for the longest script, whose text is a new value in each image.
const MAX_COMPARED: usize = 2 << 20;

pub const VARIABLES: &str = "variables";
pub const INTERPRETER: &str = "interpreter";
/// What the two above have become at a Run's last savepoint.
pub const SAVED_VARIABLES: &str = "variables/saved";
pub const SAVED_MACHINE: &str = "interpreter/saved";

pub fn base(system: &str) -> String {
    format!("base/{system}")
}

pub fn head(system: &str) -> String {
    format!("head/{system}")
}

/// The keys of a system that a fork has read. Like the next two, it has nothing beneath it.
pub fn read_keys(system: &str) -> String {
    format!("reads/keys/{system}")
}

/// The prefixes of a system that a fork has listed.
pub fn read_prefixes(system: &str) -> String {
    format!("reads/prefixes/{system}")
}

pub fn marks(system: &str) -> String {
    format!("reads/marks/{system}")
}

/// A world's layers by name. Each comes after any of the same world's that lies beneath it.
pub type Layers = BTreeMap<String, Table>;

/// What lies beneath the layer `name`, among a world's `own` layers and its parent's.
pub fn beneath(name: &str, own: &Layers, parent: Option<&Layers>) -> Table {
    let found = match name.split_once('/') {
        Some(("base", system)) => parent.and_then(|parent| parent.get(&head(system))),
        Some(("head", system)) => own.get(&base(system)),
        Some((unsaved, _)) => own.get(unsaved),
        None => parent.and_then(|parent| parent.get(name)),
    };
    found.cloned().unwrap_or_default()
}

/// Whether one record can stand for both. Neither has been admitted yet, so only small ones are walked.
fn are_alike(a: Option<&Value>, b: Option<&Value>) -> bool {
    let is_small = |value| Shape::of(value).is_some_and(|shape| shape.bytes() <= MAX_COMPARED);
    a.zip(b).map_or(a.is_none() && b.is_none(), |(a, b)| {
        a.is(b) || (is_small(a) && a == b)
    })
}

/// A layer with what lies beneath it.
pub struct Stacked {
    below: Table,
    top: Table,
}

/// The record that a layer has for one key: none, a deletion, or a value.
pub type Difference<'a> = Option<Option<&'a Value>>;

impl Stacked {
    /// A layer that does not exist has no records.
    pub fn new(name: &str, own: &Layers, parent: Option<&Layers>) -> Option<Self> {
        Some(Self {
            top: own.get(name)?.clone(),
            below: beneath(name, own, parent),
        })
    }

    fn difference(&self, key: &Text) -> Difference<'_> {
        let value = self.top.get(key);
        (!are_alike(self.below.get(key), value)).then_some(value)
    }
}

/// The keys that may differ between `old` and `new`, each with its new record if that must change.
/// A key may come twice.
pub fn updates<'a>(
    old: Option<&'a Stacked>,
    new: Option<&'a Stacked>,
) -> impl Iterator<Item = (&'a Text, Option<Difference<'a>>)> {
    let compared = match (old, new) {
        (Some(old), Some(new)) => vec![(&old.below, &new.below), (&old.top, &new.top)],
        _ => Vec::from_iter(old.or(new).map(|only| (&only.below, &only.top))),
    };
    compared
        .into_iter()
        .flat_map(|(one, other)| one.changes(other))
        .map(move |(key, ..)| {
            let [old, new] = [old, new].map(|layer| layer.and_then(|layer| layer.difference(key)));
            let is_kept = old
                .zip(new)
                .map_or(old.is_none() && new.is_none(), |(old, new)| {
                    are_alike(old, new)
                });
            (key, (!is_kept).then_some(new))
        })
}
