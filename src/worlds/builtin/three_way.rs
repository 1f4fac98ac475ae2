//! One three-way merge for keys, fields and files. `None` stands for what is absent.

use std::collections::BTreeSet;

use super::lines;
use crate::value::{Data, Result, Table, Text, Value, with_stack};
use crate::worlds::{Conflict, Side, Sides};

/// The parent with the child's changes, and the conflicts, which went to `winner`.
pub fn merge(sides: &Sides<Table>, merges_lines: bool, winner: Side) -> Result<(Table, Vec<Conflict>)> {
    if sides.parent.is(sides.base) {
        return Ok((sides.child.clone(), Vec::new()));
    }
    let mut merger = Merger { merges_lines, winner, path: Vec::new(), conflicts: Vec::new() };
    let mut merged = sides.parent.clone();
    for (key, base, child) in sides.base.changes(sides.child) {
        sides.check_limits()?;
        merged.set(key, merger.merge(key, [base, sides.parent.get(key), child]));
    }
    Ok((merged, merger.conflicts))
}

struct Merger {
    merges_lines: bool,
    winner: Side,
    /// The key, and then the fields that lead to the value in hand.
    path: Vec<Text>,
    conflicts: Vec<Conflict>,
}

impl Merger {
    fn merge(&mut self, name: &Text, [base, parent, child]: [Option<&Value>; 3]) -> Option<Value> {
        if child == base || child == parent {
            return parent.cloned();
        }
        if parent == base {
            return child.cloned();
        }
        self.path.push(name.clone());
        let (merged, conflicted) = match (base, parent, child) {
            (Some(Value::Map(base)), Some(Value::Map(parent)), Some(Value::Map(child))) => {
                let mut merged = parent.clone();
                for field in base.keys().chain(child.keys()).collect::<BTreeSet<_>>() {
                    match with_stack(|| self.merge(field, [base, parent, child].map(|map| map.get(field)))) {
                        Some(value) => merged.insert(field.clone(), value),
                        None => drop(merged.remove(field)),
                    }
                }
                (Some(merged.into()), false)
            }
            (Some(Value::Text(base)), Some(Value::Text(parent)), Some(Value::Text(child)))
                if self.merges_lines
                    && !super::is_note(name)
                    && let Some((text, conflicted)) = lines::merge(base, parent, child, self.winner) =>
            {
                (Some(text.into()), conflicted)
            }
            _ => (if self.winner == Side::Parent { parent } else { child }.cloned(), true),
        };
        if conflicted && !(self.merges_lines && super::is_note(name)) {
            let [base, parent, child] = [base, parent, child].map(|value| value.cloned().map(Data));
            let field = self.path[1..].iter().map(Text::to_string).collect();
            self.conflicts.push(Conflict {
                key: Data(self.path[0].clone().into()),
                field,
                base,
                parent,
                child,
            });
        }
        self.path.pop();
        merged
    }
}
