//! One three-way merge for keys, fields and files. `None` stands for what is absent.

use super::{clashing_file, input, is_note, lines};
use crate::error::Result;
use crate::limits::{Watchdog, with_stack};
use crate::value::{Data, Table, Text, Value};
use crate::worlds::{Conflict, Side, Sides};

/// The parent with the child's changes, and the conflicts, which went to `winner`.
pub fn merge(
    sides: &Sides<Table>,
    merges_lines: bool,
    winner: Side,
) -> Result<(Table, Vec<Conflict>)> {
    if merges_lines && let Some(child) = &input::withheld(sides)? {
        return merge(&Sides { child, ..*sides }, merges_lines, winner);
    }
    if sides.parent.is(sides.base) {
        return Ok((sides.child.clone(), Vec::new()));
    }
    let mut merger = Merger {
        merges_lines,
        winner,
        watchdog: sides.watchdog,
        path: Vec::new(),
        conflicts: Vec::new(),
        conflict_bytes: 0,
    };
    // The smaller change is laid over the larger, so a busy fork can be refreshed again and again.
    let (changed, mut merged) = if sides.base.is_nearer_to(sides.parent, sides.child) {
        (sides.parent, sides.child.clone())
    } else {
        (sides.child, sides.parent.clone())
    };
    for (key, base, _) in sides.base.changes(changed) {
        sides.check_limits()?;
        let values = [base, sides.parent.get(key), sides.child.get(key)];
        merged.set(key, merger.merge(key, values)?);
    }
    // Each side is sound alone, so a clash has a file of each.
    let clashes = |(path, ..): (&Text, _, _)| {
        !is_note(path) && merged.get(path).is_some() && clashing_file(&merged, path).is_some()
    };
    if merges_lines && sides.base.changes(changed).any(clashes) {
        merger.separate_files_from_folders(sides, &mut merged)?;
    }
    Ok((merged, merger.conflicts))
}

struct Merger<'a> {
    merges_lines: bool,
    winner: Side,
    watchdog: &'a Watchdog,
    /// The key, and then the fields that lead to the value in hand.
    path: Vec<Text>,
    conflicts: Vec<Conflict>,
    /// What those take, which no account sees.
    conflict_bytes: usize,
}

impl Merger<'_> {
    /// A file on one side and a folder of the same name on the other conflict, since no real folder
    /// could hold both.
    fn separate_files_from_folders(
        &mut self,
        sides: &Sides<Table>,
        merged: &mut Table,
    ) -> Result<()> {
        for (path, base, child) in sides
            .base
            .changes(sides.child)
            .filter(|(path, ..)| !is_note(path))
        {
            self.watchdog.check()?;
            if child.is_none()
                || merged.get(path).is_none()
                || clashing_file(merged, path).is_none()
            {
                continue;
            }
            match self.winner {
                Side::Parent => drop(merged.remove(path)),
                Side::Child => {
                    while let Some(other) = clashing_file(merged, path) {
                        merged.remove(&other);
                    }
                }
            }
            // A file that the parent deleted is a conflict already.
            if base.is_none() {
                let key = Data(path.clone().into());
                let child = child.cloned().map(Data);
                self.conflicts.push(Conflict {
                    key,
                    field: Vec::new(),
                    base: None,
                    parent: None,
                    child,
                });
            }
        }
        self.conflicts
            .sort_by(|a, b| a.key.as_str().cmp(&b.key.as_str()));
        Ok(())
    }

    fn merge(
        &mut self,
        name: &Text,
        [base, parent, child]: [Option<&Value>; 3],
    ) -> Result<Option<Value>> {
        if child == base || child == parent {
            return Ok(parent.cloned());
        }
        if parent == base {
            return Ok(child.cloned());
        }
        self.watchdog.require(self.conflict_bytes)?;
        self.path.push(name.clone());
        let (merged, conflicted) = match (base, parent, child) {
            (Some(Value::Map(base)), Some(Value::Map(parent)), Some(Value::Map(child))) => {
                let mut merged = parent.clone();
                for field in base.changed_keys(child) {
                    match with_stack(|| {
                        self.merge(field, [base, parent, child].map(|map| map.get(field)))
                    })? {
                        Some(value) => merged.insert(field.clone(), value),
                        None => drop(merged.remove(field)),
                    }
                }
                (Some(merged.into()), false)
            }
            (Some(Value::Text(base)), Some(Value::Text(parent)), Some(Value::Text(child)))
                if self.merges_lines
                    && !is_note(name)
                    && let Some((text, conflicted)) =
                        lines::merge([base, parent, child], self.winner, self.watchdog)? =>
            {
                (Some(text.into()), conflicted)
            }
            _ => (
                if self.winner == Side::Parent {
                    parent
                } else {
                    child
                }
                .cloned(),
                true,
            ),
        };
        if conflicted && !(self.merges_lines && is_note(name)) {
            let [base, parent, child] = [base, parent, child].map(|value| value.cloned().map(Data));
            let path_bytes: usize = self.path[1..].iter().map(|name| 64 + name.len()).sum();
            self.conflict_bytes += size_of::<Conflict>() + path_bytes;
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
        Ok(merged)
    }
}
