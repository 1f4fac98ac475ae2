//! Worlds as plainly as they can be written: every fork is a deep copy, and every merge looks at every key.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::{Value, json};

pub type Table = BTreeMap<String, Value>;

/// A merged table, and its conflicts as `[key, field]`.
pub fn three_way(
    base: &Table,
    parent: &Table,
    child: &Table,
    child_wins: bool,
) -> (Table, Vec<Value>) {
    let mut conflicts = Vec::new();
    let merged = merge_tables([base, parent, child], child_wins, &[], &mut conflicts);
    (merged, conflicts)
}

fn merge_tables(
    tables: [&Table; 3],
    child_wins: bool,
    path: &[&str],
    conflicts: &mut Vec<Value>,
) -> Table {
    let mut merged = Table::new();
    for key in BTreeSet::from_iter(tables.iter().flat_map(|table| table.keys())) {
        let sides @ [base, parent, child] = tables.map(|table| table.get(key));
        let path = [path, &[key]].concat();
        let value = if parent == base {
            child.cloned()
        } else if child == base || child == parent {
            parent.cloned()
        } else if let [Some(a), Some(b), Some(c)] =
            sides.map(|side| Some(Table::from_iter(side?.as_object()?.clone())))
        {
            Some(json!(merge_tables(
                [&a, &b, &c],
                child_wins,
                &path,
                conflicts
            )))
        } else {
            conflicts.push(json!([path[0], path[1..]]));
            if child_wins { child } else { parent }.cloned()
        };
        merged.extend(value.map(|value| (key.clone(), value)));
    }
    merged
}

pub fn diff(system: &str, before: &Table, after: &Table) -> Vec<Value> {
    let keys = BTreeSet::from_iter(before.keys().chain(after.keys())).into_iter();
    keys.filter(|key| before.get(*key) != after.get(*key))
        .map(|key| json!({"system": system, "key": key, "before": before.get(key), "after": after.get(key)}))
        .collect()
}

#[derive(Clone, Default)]
pub struct Systems {
    pub kb: Table,
    pub fs: Table,
    pub log: Vec<Value>,
    pub counter: i64,
}

#[derive(Clone, Default)]
pub struct Node {
    pub parent: usize,
    pub is_hosted: bool,
    /// `None` while it is open.
    pub ending: Option<&'static str>,
    pub head: Systems,
    pub base: Systems,
    pub follows: bool,
    pub wallet: i64,
    pub family: usize,
}

/// Who acts: a world by its index, or the host.
pub type Actor = Option<usize>;
/// An error is its code.
pub type Outcome = Result<(), &'static str>;

/// The root is at index 0.
pub struct Model {
    pub nodes: Vec<Node>,
    pub spent: i64,
}

impl Model {
    pub fn new(money: i64) -> Self {
        Self {
            nodes: vec![Node {
                is_hosted: true,
                wallet: money,
                ..Node::default()
            }],
            spent: 0,
        }
    }

    pub fn children(&self, of: usize) -> Vec<usize> {
        (1..self.nodes.len())
            .filter(|&at| self.nodes[at].parent == of && self.nodes[at].ending.is_none())
            .collect()
    }

    fn require_owner(&self, actor: Actor, at: usize) -> Outcome {
        let node = &self.nodes[at];
        if actor == (!node.is_hosted).then_some(node.parent) {
            Ok(())
        } else {
            Err("not_owner")
        }
    }

    pub fn require_usable(&self, actor: Actor, at: usize) -> Outcome {
        self.require_owner(actor, at)?;
        self.nodes[at]
            .ending
            .map_or(Ok(()), |_| Err("already_settled"))
    }

    fn require_no_children(&self, at: usize) -> Outcome {
        if self.children(at).is_empty() {
            Ok(())
        } else {
            Err("open_children")
        }
    }

    fn withdraw(&mut self, at: usize, amount: i64) -> Outcome {
        if self.nodes[at].wallet < amount {
            return Err("budget_exceeded");
        }
        self.nodes[at].wallet -= amount;
        Ok(())
    }

    pub fn spend(&mut self, at: usize, amount: i64) -> Outcome {
        self.withdraw(at, amount).map(|()| self.spent += amount)
    }

    pub fn fork(&mut self, parent: usize, wallet: i64, is_hosted: bool, follows: bool) -> Outcome {
        self.withdraw(parent, wallet)?;
        let head = self.nodes[parent].head.clone();
        let family = self.nodes.len();
        self.nodes.push(Node {
            parent,
            is_hosted,
            ending: None,
            base: head.clone(),
            head,
            follows,
            wallet,
            family,
        });
        Ok(())
    }

    pub fn copy(&mut self, actor: usize, at: usize, wallet: i64) -> Outcome {
        self.require_usable(Some(actor), at)
            .and(self.require_no_children(at))?;
        self.withdraw(actor, wallet)?;
        self.nodes.push(Node {
            wallet,
            ..self.nodes[at].clone()
        });
        Ok(())
    }

    pub fn follow(&mut self, at: usize) {
        let theirs = self.nodes[self.nodes[at].parent].head.counter;
        if let Node {
            follows: true,
            head,
            base,
            ..
        } = &mut self.nodes[at]
        {
            head.counter = head.counter + theirs - base.counter;
            base.counter = theirs;
        }
    }

    fn merged(&self, at: usize, child_wins: Option<bool>) -> Result<Systems, &'static str> {
        let Node {
            head, base, parent, ..
        } = &self.nodes[at];
        let parent = &self.nodes[*parent].head;
        let (kb, in_kb) = three_way(&base.kb, &parent.kb, &head.kb, child_wins == Some(true));
        let (fs, in_fs) = three_way(&base.fs, &parent.fs, &head.fs, child_wins == Some(true));
        if child_wins.is_none() && in_kb.len() + in_fs.len() > 0 {
            return Err("conflict");
        }
        let log = [&parent.log, &head.log[base.log.len()..]].concat();
        Ok(Systems {
            kb,
            fs,
            log,
            counter: parent.counter + head.counter - base.counter,
        })
    }

    pub fn merge(&mut self, actor: Actor, at: usize, child_wins: Option<bool>) -> Outcome {
        if self.nodes[at].ending == Some("merged") {
            return self.require_owner(actor, at);
        }
        self.require_usable(actor, at)
            .and(self.require_no_children(at))?;
        let Node { parent, family, .. } = self.nodes[at];
        self.nodes[parent].head = self.merged(at, child_wins)?;
        self.end(at, "merged");
        for other in self.children(parent) {
            if self.nodes[other].family == family && !self.nodes[other].is_hosted && actor.is_some()
            {
                self.end(other, "discarded");
            }
        }
        Ok(())
    }

    pub fn refresh(&mut self, actor: Actor, at: usize, child_wins: Option<bool>) -> Outcome {
        self.require_usable(actor, at)?;
        self.nodes[at].head = self.merged(at, child_wins)?;
        self.nodes[at].base = self.nodes[self.nodes[at].parent].head.clone();
        Ok(())
    }

    pub fn discard(&mut self, actor: Actor, at: usize) -> Outcome {
        if self.nodes[at].ending == Some("discarded") {
            return self.require_owner(actor, at);
        }
        self.require_usable(actor, at)?;
        if self
            .children(at)
            .iter()
            .any(|&child| self.nodes[child].is_hosted)
        {
            return Err("open_children");
        }
        self.end(at, "discarded");
        Ok(())
    }

    pub fn transfer(&mut self, actor: usize, at: usize) -> Outcome {
        self.require_usable(Some(actor), at)?;
        if !self.nodes[actor].is_hosted {
            return Err("not_granted");
        }
        self.require_no_children(at)
            .map(|()| self.nodes[at].is_hosted = true)
    }

    pub fn end(&mut self, at: usize, ending: &'static str) {
        self.children(at)
            .into_iter()
            .for_each(|child| self.end(child, "discarded"));
        let parent = self.nodes[at].parent;
        let left = std::mem::take(&mut self.nodes[at].wallet);
        self.nodes[parent].wallet += left;
        self.nodes[at].ending = Some(ending);
    }
}
