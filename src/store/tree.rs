//! Tables, long maps and long arrays as B-trees of objects. A change writes the nodes on its path,
//! and two versions are compared by the nodes that they do not share.

mod compare;

use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::xxh3_64;

pub use compare::{Comparison, Located};

use super::item::{self, Bytes, Item, Tag, malformed};
use super::objects::{Digest, Objects};
use crate::error::Result;

/// An array or a map with more entries is a tree.
pub const MAX_FLAT: usize = 64;

/// A node's weight is its bytes, and this much for each entry.
const ENTRY_WEIGHT: usize = 32;
const MIN_WEIGHT: usize = 512;
const MEAN_WEIGHT: u64 = 3072;
const MAX_WEIGHT: usize = 8192;

/// One version of a table or an array. An empty one has no root.
#[derive(Clone, Copy, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct StoredTree {
    pub len: usize,
    pub root: Option<Digest>,
}

impl StoredTree {
    pub fn to_item(self, tag: Tag) -> Bytes {
        let root = self.root.map_or_else(item::unit, item::link);
        tag.with_parts(&[item::unsigned(self.len as u64), root])
    }

    pub fn from_item(item: Item) -> Result<Self> {
        let mut parts = item.parts();
        let len = parts.expect()?.unsigned()?;
        let root = parts.expect()?;
        let root = (root.tag == Tag::LINK).then(|| root.digest()).transpose()?;
        Ok(Self { len, root })
    }
}

/// Where an entry lies: at an index of an array, or under the UTF-8 of a key.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub enum EntryPosition {
    Index(i64),
    Key(Bytes),
}

impl EntryPosition {
    pub fn key(key: &[u8]) -> Self {
        Self::Key(Bytes::from_slice(key))
    }

    pub fn index(index: usize) -> Self {
        Self::Index(index as i64)
    }
}

/// In a leaf, a key and a value. In a branch, a child's first key and the link to it. In an array,
/// a leaf has no labels, and a branch's are the lengths of its children.
pub struct NodeEntry {
    pub position: EntryPosition,
    pub label: Bytes,
    pub item: Bytes,
}

impl NodeEntry {
    fn weight(&self) -> usize {
        ENTRY_WEIGHT + self.label.len() + self.item.len()
    }

    fn child(&self) -> Result<Digest> {
        Item::parse(&self.item)?.digest()
    }

    /// The index of the first item that it covers. It is 0 in a table.
    fn offset(&self) -> i64 {
        match self.position {
            EntryPosition::Index(index) => index,
            EntryPosition::Key(_) => 0,
        }
    }

    /// How many items of an array it covers.
    fn span(&self) -> Result<i64> {
        if self.label.is_empty() {
            Ok(1)
        } else {
            Item::parse(&self.label)?.int()
        }
    }

    /// Whether a node should end here. Content decides, so that trees which were built apart share nodes.
    fn is_boundary(&self) -> bool {
        let content = match self.position {
            EntryPosition::Index(_) => &self.item,
            EntryPosition::Key(_) => &self.label,
        };
        xxh3_64(content) % MEAN_WEIGHT < self.weight() as u64
    }
}

/// Gets a change with the item that it replaces, and gives the new item, or none to remove it.
type Encode<'a, T> = dyn FnMut(&T, Option<&[u8]>) -> Result<Option<Bytes>> + 'a;

struct TreeNode {
    /// A leaf's is 0.
    level: u8,
    entries: Vec<NodeEntry>,
}

impl Objects<'_> {
    /// Reads a node. In an array, its first item has the index `offset`.
    fn node(&self, digest: Digest, mut offset: i64) -> Result<TreeNode> {
        let bytes = self.get(digest)?;
        let node = Item::parse(&bytes)?;
        let mut parts = node.parts();
        let level = parts.expect()?.unsigned()?;
        let mut entries = Vec::new();
        while !parts.is_empty() {
            let (position, label) = match node.tag {
                Tag::MAP_NODE => {
                    let key = parts.expect()?;
                    (EntryPosition::key(&self.content(key)?), key.bytes)
                }
                Tag::ARRAY_NODE if level == 0 => (EntryPosition::Index(offset), &[][..]),
                Tag::ARRAY_NODE => (EntryPosition::Index(offset), parts.expect()?.bytes),
                _ => return Err(malformed()),
            };
            let entry = NodeEntry {
                position,
                label: Bytes::from_slice(label),
                item: Bytes::from_slice(parts.expect()?.bytes),
            };
            if node.tag == Tag::ARRAY_NODE {
                offset = offset.saturating_add(entry.span()?);
            }
            entries.push(entry);
        }
        Ok(TreeNode { level, entries })
    }

    /// The tree with `changes`, which are in order. An array changes its length only at its end.
    pub fn update<T>(
        &self,
        tree: StoredTree,
        changes: &[(EntryPosition, T)],
        encode: &mut Encode<T>,
    ) -> Result<StoredTree> {
        if changes.is_empty() {
            return Ok(tree);
        }
        let root = match tree.root {
            Some(root) => self.node(root, 0)?,
            None => TreeNode {
                level: 0,
                entries: Vec::new(),
            },
        };
        let mut update = TreeUpdate {
            objects: self,
            encode,
            len: tree.len,
        };
        let mut level = root.level;
        let mut entries = update.apply(root, changes)?;
        loop {
            let root = match &entries[..] {
                [] => None,
                [only] if level > 0 => Some(only.child()?),
                _ => {
                    entries = self.add_nodes(level, &entries)?;
                    level = level.checked_add(1).ok_or_else(malformed)?;
                    continue;
                }
            };
            let len = update.len;
            return Ok(StoredTree { len, root });
        }
    }

    /// Stores `entries` as nodes of `level`, and gives the entries that their parent has for them.
    fn add_nodes(&self, level: u8, mut entries: &[NodeEntry]) -> Result<Vec<NodeEntry>> {
        let must_split = entries.iter().map(NodeEntry::weight).sum::<usize>() > MAX_WEIGHT;
        let mut parents = Vec::new();
        while !entries.is_empty() {
            let len = if must_split {
                first_node_len(entries)
            } else {
                entries.len()
            };
            let (own, rest) = entries.split_at(len);
            parents.push(self.add_node(level, own)?);
            entries = rest;
        }
        Ok(parents)
    }

    fn add_node(&self, level: u8, entries: &[NodeEntry]) -> Result<NodeEntry> {
        let mut payload = item::int(level.into()).to_vec();
        for entry in entries {
            payload.extend_from_slice(&entry.label);
            payload.extend_from_slice(&entry.item);
        }
        let first = &entries[0];
        let (tag, label) = match first.position {
            EntryPosition::Key(_) => (Tag::MAP_NODE, first.label.clone()),
            EntryPosition::Index(_) => {
                let span = entries.iter().map(NodeEntry::span).sum::<Result<i64>>()?;
                (Tag::ARRAY_NODE, item::int(span))
            }
        };
        Ok(NodeEntry {
            position: first.position.clone(),
            label,
            item: self.link(&tag.with(&payload)),
        })
    }
}

/// It is at least two where there are two, so that each level is smaller than the one below.
fn first_node_len(entries: &[NodeEntry]) -> usize {
    let mut weight = 0;
    for (at, entry) in entries.iter().enumerate() {
        weight += entry.weight();
        let may_end = at > 0 && weight >= MIN_WEIGHT;
        if may_end && (weight >= MAX_WEIGHT || entry.is_boundary()) {
            return at + 1;
        }
    }
    entries.len()
}

struct TreeUpdate<'a, T> {
    objects: &'a Objects<'a>,
    encode: &'a mut Encode<'a, T>,
    len: usize,
}

impl<T> TreeUpdate<'_, T> {
    /// The entries of `node` after the changes. They may be too many for one node, or none.
    fn apply(
        &mut self,
        node: TreeNode,
        mut changes: &[(EntryPosition, T)],
    ) -> Result<Vec<NodeEntry>> {
        if node.level == 0 {
            return self.apply_to_leaf(node.entries, changes);
        }
        let mut updated = Vec::with_capacity(node.entries.len());
        let mut entries = node.entries.into_iter().peekable();
        while let Some(entry) = entries.next() {
            let count = match entries.peek() {
                Some(next) => changes.partition_point(|(position, _)| *position < next.position),
                None => changes.len(),
            };
            let (own, rest) = changes.split_at(count);
            changes = rest;
            if own.is_empty() {
                updated.push(entry);
                continue;
            }
            let child = self.objects.node(entry.child()?, entry.offset())?;
            if child.level != node.level - 1 {
                return Err(malformed());
            }
            let entries = self.apply(child, own)?;
            updated.extend(self.objects.add_nodes(node.level - 1, &entries)?);
        }
        Ok(updated)
    }

    fn apply_to_leaf(
        &mut self,
        entries: Vec<NodeEntry>,
        changes: &[(EntryPosition, T)],
    ) -> Result<Vec<NodeEntry>> {
        let mut updated = Vec::with_capacity(entries.len() + changes.len());
        let mut entries = entries.into_iter().peekable();
        for (position, change) in changes {
            while let Some(kept) = entries.next_if(|entry| entry.position < *position) {
                updated.push(kept);
            }
            let old = entries.next_if(|entry| entry.position == *position);
            let new = (self.encode)(change, old.as_ref().map(|old| &old.item[..]))?;
            self.len = self.len.saturating_sub(old.is_some().into());
            let Some(item) = new else { continue };
            self.len += 1;
            let label = match (old, position) {
                (Some(old), _) => old.label,
                (None, EntryPosition::Key(key)) => self.objects.text(key),
                (None, EntryPosition::Index(_)) => Bytes::new(),
            };
            updated.push(NodeEntry {
                position: position.clone(),
                label,
                item,
            });
        }
        updated.extend(entries);
        Ok(updated)
    }
}
