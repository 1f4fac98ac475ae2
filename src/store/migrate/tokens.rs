//! A value of format 1: a flat list of tokens, each container after its contents.

use foldhash::HashMap;
use serde::Deserialize;
use serde_bytes::ByteBuf;

use crate::error::Result;
use crate::store::item::{self, Bytes, Tag, malformed};
use crate::store::objects::Objects;
use crate::store::tree::{EntryPosition, MAX_FLAT, StoredTree};
use crate::store::writer::MIN_SHARED;

#[derive(Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum StoredToken {
    Unit,
    Bool(bool),
    #[serde(rename = "i")]
    Int(i64),
    #[serde(rename = "f")]
    Float(f64),
    Char(char),
    #[serde(rename = "s")]
    Text(String),
    Blob(ByteBuf),
    /// Of this many values.
    #[serde(rename = "a")]
    Array(usize),
    /// Of as many values as it has keys.
    #[serde(rename = "m")]
    Map(Vec<String>),
    /// The value that the token at this index made.
    Again(usize),
    Cell(u32, bool),
    /// Of the array of its curried arguments, or of `()`.
    Function(OldTarget),
    /// A kind, of this many values.
    Record(String, usize),
    /// An id, and its parent's.
    World(u64, Option<u64>),
    /// Of the system's state, as a map.
    Snapshot {
        lineage: u64,
        system: String,
        version: u64,
    },
    /// Of the value that a `catch` block binds.
    Error {
        is_thrown: bool,
    },
    /// By the name of its codec, of its data.
    Host(String),
}

#[derive(Deserialize)]
pub enum OldTarget {
    Named { name: String, unit: u32 },
    Closure { unit: u32, ordinal: u32 },
}

impl StoredToken {
    /// How many of the values before it are its parts.
    fn arity(&self) -> usize {
        match self {
            Self::Array(count) | Self::Record(_, count) => *count,
            Self::Map(keys) => keys.len(),
            Self::Function(_) | Self::Snapshot { .. } | Self::Error { .. } | Self::Host(_) => 1,
            _ => 0,
        }
    }
}

/// The item of some tokens, if there are any.
pub fn to_item(objects: &Objects, tokens: &[StoredToken]) -> Result<Option<Bytes>> {
    let mut shared = HashMap::<usize, Option<Bytes>>::default();
    for token in tokens {
        if let StoredToken::Again(at) = token {
            shared.insert(*at, None);
        }
    }
    let mut stack = Vec::new();
    for (at, token) in tokens.iter().enumerate() {
        let first_part = stack.len().checked_sub(token.arity());
        let parts = stack.split_off(first_part.ok_or_else(malformed)?);
        let is_state = matches!(tokens.get(at + 1), Some(StoredToken::Snapshot { .. }));
        let mut item = match token {
            StoredToken::Again(earlier) => shared[earlier].clone().ok_or_else(malformed)?,
            StoredToken::Map(keys) if is_state => long_map(objects, keys, parts)?,
            _ => objects.shorten(build(objects, token, parts)?),
        };
        if let Some(kept) = shared.get_mut(&at) {
            if item.len() >= MIN_SHARED {
                item = objects.link(&item);
            }
            *kept = Some(item.clone());
        }
        stack.push(item);
    }
    if stack.len() > 1 {
        return Err(malformed());
    }
    Ok(stack.pop())
}

fn build(objects: &Objects, token: &StoredToken, parts: Vec<Bytes>) -> Result<Bytes> {
    let text = |text: &str| objects.text(text.as_bytes());
    let int = |n: u32| item::int(n.into());
    let (tag, mut first_parts) = match token {
        StoredToken::Unit | StoredToken::Again(_) => return Ok(item::unit()),
        StoredToken::Bool(holds) => return Ok(item::boolean(*holds)),
        StoredToken::Int(n) => return Ok(item::int(*n)),
        StoredToken::Float(x) => return Ok(item::float(*x)),
        StoredToken::Char(c) => return Ok(item::character(*c)),
        StoredToken::Text(content) => return Ok(text(content)),
        StoredToken::Blob(bytes) => return Ok(objects.blob(bytes)),
        StoredToken::Array(len) if *len > MAX_FLAT => {
            return tree(
                objects,
                Tag::LONG_ARRAY,
                (0..).map(EntryPosition::index),
                parts,
            );
        }
        StoredToken::Map(keys) if keys.len() > MAX_FLAT => return long_map(objects, keys, parts),
        StoredToken::Map(keys) => {
            let fields = keys.iter().zip(parts);
            let fields = fields.flat_map(|(key, value)| [text(key), value]);
            return Ok(Tag::MAP.with_parts(&Vec::from_iter(fields)));
        }
        StoredToken::Array(_) => (Tag::ARRAY, Vec::new()),
        StoredToken::Cell(index, constant) => {
            (Tag::CELL, vec![int(*index), item::boolean(*constant)])
        }
        StoredToken::Function(OldTarget::Named { name, unit }) => {
            (Tag::FUNCTION, vec![int(*unit), text(name)])
        }
        StoredToken::Function(OldTarget::Closure { unit, ordinal }) => {
            (Tag::FUNCTION, vec![int(*unit), int(*ordinal)])
        }
        StoredToken::Record(kind, _) => (Tag::RECORD, vec![text(kind)]),
        StoredToken::World(id, parent) => {
            let parent = parent.map_or_else(item::unit, item::unsigned);
            (Tag::WORLD, vec![item::unsigned(*id), parent])
        }
        StoredToken::Snapshot {
            lineage,
            system,
            version,
        } => {
            let [lineage, version] = [*lineage, *version].map(item::unsigned);
            (Tag::SNAPSHOT, vec![lineage, text(system), version])
        }
        StoredToken::Error { is_thrown } => (Tag::ERROR, vec![item::boolean(*is_thrown)]),
        StoredToken::Host(codec) => (Tag::HOST, vec![text(codec)]),
    };
    first_parts.extend(parts);
    Ok(tag.with_parts(&first_parts))
}

fn long_map(objects: &Objects, keys: &[String], values: Vec<Bytes>) -> Result<Bytes> {
    let positions = keys.iter().map(|key| EntryPosition::key(key.as_bytes()));
    tree(objects, Tag::LONG_MAP, positions, values)
}

fn tree(
    objects: &Objects,
    tag: Tag,
    positions: impl Iterator<Item = EntryPosition>,
    items: Vec<Bytes>,
) -> Result<Bytes> {
    let entries = Vec::from_iter(positions.zip(items));
    let tree = objects.update(StoredTree::default(), &entries, &mut |item, _| {
        Ok(Some(item.clone()))
    })?;
    Ok(tree.to_item(tag))
}
