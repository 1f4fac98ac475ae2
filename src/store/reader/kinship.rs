//! Finds, among the trees that have been read, the one of which the next is a changed copy.
//!
//! Reading it as that copy makes the two share in memory what they shared before they were stored.

use std::collections::BTreeMap;

use foldhash::HashMap;

use crate::error::Result;
use crate::store::objects::{Digest, Objects};
use crate::store::tree::{Comparison, Located, StoredTree};

/// How many of the trees that were read last are compared with the next.
const CANDIDATES: usize = 6;

/// The tables, or the arrays, that have been read.
#[derive(Default)]
pub struct Kinship<T> {
    read: Vec<(StoredTree, T)>,
    by_tree: HashMap<StoredTree, usize>,
    /// The first of `read` that had each node, and the node's offset there.
    origins: HashMap<Digest, (usize, i64)>,
}

/// How to read a tree.
pub struct ReadingPlan<'a, T> {
    /// What to copy, unless it is better to start with nothing.
    pub start: Option<T>,
    /// How many items to drop from the front of the copy.
    pub shift: i64,
    pub changes: Comparison<'a>,
    /// The nodes that no earlier tree had.
    pub new_nodes: Vec<Located>,
}

impl<T: Clone> Kinship<T> {
    pub fn exact(&self, tree: StoredTree) -> Option<T> {
        self.by_tree.get(&tree).map(|&at| self.read[at].1.clone())
    }

    pub fn plan<'a>(&self, objects: &'a Objects, tree: StoredTree) -> Result<ReadingPlan<'a, T>> {
        let (new_nodes, mut relatives) = self.survey(objects, tree)?;
        // A far larger tree can share a node by chance, and would take long to cut down.
        relatives.retain(|&at, _| self.read[at].0.len / 4 <= tree.len);
        // Those that were read last have most often the fewest changes. The first is what all grew from.
        let first = relatives.pop_first();
        let candidates = relatives.into_iter().rev().take(CANDIDATES).chain(first);
        let mut best: Option<(usize, i64, Comparison)> = None;
        for (at, shift) in candidates {
            let cost = best.as_ref().map(|(.., changes)| changes.cost());
            if cost.is_some_and(|cost| cost <= 2 * new_nodes.len()) {
                break;
            }
            let changes = Comparison::shifted(objects, self.read[at].0, shift, tree)?;
            if cost.is_none_or(|cost| changes.cost() < cost) {
                best = Some((at, shift, changes));
            }
        }
        Ok(match best {
            Some((at, shift, changes)) => ReadingPlan {
                start: Some(self.read[at].1.clone()),
                shift,
                changes,
                new_nodes,
            },
            None => ReadingPlan {
                start: None,
                shift: 0,
                changes: Comparison::new(objects, StoredTree::default(), tree)?,
                new_nodes,
            },
        })
    }

    /// The nodes of `tree` that are new, and the trees from which the others come, each with its shift.
    fn survey(
        &self,
        objects: &Objects,
        tree: StoredTree,
    ) -> Result<(Vec<Located>, BTreeMap<usize, i64>)> {
        let mut new_nodes = Vec::new();
        let mut relatives = BTreeMap::new();
        let mut pending = Vec::from_iter(objects.root_of(tree, 0)?);
        while let Some(node) = pending.pop() {
            if let Some(&(at, offset)) = self.origins.get(&node.digest) {
                // The walk goes from right to left, so the leftmost node decides.
                relatives.insert(at, (offset - node.offset).max(0));
                continue;
            }
            if node.level > 0 {
                pending.extend(objects.children(node)?);
            }
            new_nodes.push(node);
        }
        Ok((new_nodes, relatives))
    }

    pub fn add(&mut self, tree: StoredTree, value: T, new_nodes: Vec<Located>) {
        let at = self.read.len();
        self.read.push((tree, value));
        self.by_tree.insert(tree, at);
        for node in new_nodes {
            self.origins.insert(node.digest, (at, node.offset));
        }
    }

    /// Adds a tree that was read without a plan.
    pub fn add_apart(&mut self, objects: &Objects, tree: StoredTree, value: T) -> Result<()> {
        let (new_nodes, _) = self.survey(objects, tree)?;
        self.add(tree, value, new_nodes);
        Ok(())
    }
}
