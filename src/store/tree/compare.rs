//! The difference between two trees, at the cost of the nodes that they do not share.

use foldhash::HashSet;

use super::{NodeEntry, StoredTree};
use crate::error::Result;
use crate::store::item::malformed;
use crate::store::objects::{Digest, Objects};

/// A node at its place in a tree.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Located {
    pub digest: Digest,
    pub level: u8,
    /// In an array, the index of its first item.
    pub offset: i64,
}

impl Objects<'_> {
    pub fn root_of(&self, tree: StoredTree, offset: i64) -> Result<Option<Located>> {
        let Some(digest) = tree.root else {
            return Ok(None);
        };
        Ok(Some(Located {
            digest,
            level: self.node(digest, offset)?.level,
            offset,
        }))
    }

    pub fn children(&self, branch: Located) -> Result<Vec<Located>> {
        let node = self.node(branch.digest, branch.offset)?;
        if node.level != branch.level || node.level == 0 {
            return Err(malformed());
        }
        let locate = |entry: &NodeEntry| {
            Ok(Located {
                digest: entry.child()?,
                level: node.level - 1,
                offset: entry.offset(),
            })
        };
        node.entries.iter().map(locate).collect()
    }

    /// Replaces each of `nodes` that is of `level` with its children.
    fn expand(&self, nodes: Vec<Located>, level: u8) -> Result<Vec<Located>> {
        let mut expanded = Vec::new();
        for node in nodes {
            if node.level == level {
                expanded.extend(self.children(node)?);
            } else {
                expanded.push(node);
            }
        }
        Ok(expanded)
    }
}

/// The leaves that each of two trees has and the other lacks, in order.
pub struct Comparison<'a> {
    objects: &'a Objects<'a>,
    old: Vec<Located>,
    new: Vec<Located>,
}

impl<'a> Comparison<'a> {
    pub fn new(objects: &'a Objects, old: StoredTree, new: StoredTree) -> Result<Self> {
        Self::shifted(objects, old, 0, new)
    }

    /// Compares two arrays as if the first `shift` items of `old` lay before index 0.
    pub fn shifted(
        objects: &'a Objects,
        old: StoredTree,
        shift: i64,
        new: StoredTree,
    ) -> Result<Self> {
        let mut old = Vec::from_iter(objects.root_of(old, -shift)?);
        let mut new = Vec::from_iter(objects.root_of(new, 0)?);
        loop {
            let in_old: HashSet<Located> = old.iter().copied().collect();
            let in_new: HashSet<Located> = new.iter().copied().collect();
            old.retain(|node| !in_new.contains(node));
            new.retain(|node| !in_old.contains(node));
            let level = old.iter().chain(&new).map(|node| node.level).max();
            let Some(level @ 1..) = level else {
                return Ok(Self { objects, old, new });
            };
            old = objects.expand(old, level)?;
            new = objects.expand(new, level)?;
        }
    }

    /// How many leaves must be read.
    pub fn cost(&self) -> usize {
        self.old.len() + self.new.len()
    }

    /// Visits, in order, each position whose items are not the same bytes, with the old entry and
    /// the new. One value can be written in two ways, so they may still be equal.
    pub fn for_each(
        self,
        visit: &mut impl FnMut(Option<&NodeEntry>, Option<&NodeEntry>) -> Result<()>,
    ) -> Result<()> {
        let mut old = LeafCursor::new(self.objects, self.old);
        let mut new = LeafCursor::new(self.objects, self.new);
        let mut before = old.advance()?;
        let mut after = new.advance()?;
        loop {
            match (&before, &after) {
                (None, None) => return Ok(()),
                (Some(one), Some(other)) if one.position == other.position => {
                    if one.item != other.item {
                        visit(Some(one), Some(other))?;
                    }
                    before = old.advance()?;
                    after = new.advance()?;
                }
                (Some(one), other)
                    if other.as_ref().is_none_or(|it| one.position < it.position) =>
                {
                    visit(Some(one), None)?;
                    before = old.advance()?;
                }
                (_, other) => {
                    visit(None, other.as_ref())?;
                    after = new.advance()?;
                }
            }
        }
    }
}

/// Reads some leaves, one at a time.
struct LeafCursor<'a> {
    objects: &'a Objects<'a>,
    leaves: std::vec::IntoIter<Located>,
    entries: std::vec::IntoIter<NodeEntry>,
}

impl<'a> LeafCursor<'a> {
    fn new(objects: &'a Objects, leaves: Vec<Located>) -> Self {
        Self {
            objects,
            leaves: leaves.into_iter(),
            entries: Default::default(),
        }
    }

    fn advance(&mut self) -> Result<Option<NodeEntry>> {
        loop {
            if let Some(entry) = self.entries.next() {
                return Ok(Some(entry));
            }
            let Some(leaf) = self.leaves.next() else {
                return Ok(None);
            };
            let node = self.objects.node(leaf.digest, leaf.offset)?;
            self.entries = node.entries.into_iter();
        }
    }
}
