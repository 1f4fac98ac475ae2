//! Turns items back into values, which share in memory what they share in the store.

mod kinship;

use std::sync::Arc;

use foldhash::HashMap;

use super::item::{Item, Parts, Tag, malformed};
use super::objects::{Digest, Objects};
use super::tree::{Comparison, EntryPosition, NodeEntry, StoredTree};
use super::types::Types;
use super::writer::StoredTable;
use crate::error::{Error, Result};
use crate::infer::{FAMILIES, POSTERIOR};
use crate::interp::KINDS;
use crate::limits::{Watchdog, with_stack};
use crate::value::{Array, Cell, Function, Handle, Map, Record, Table, Target, Text, Value};
use crate::worlds::systems::stores::STORE;
use crate::worlds::{Id, Node, Snapshot};
use kinship::Kinship;

/// How many items that lie inside others are remembered, so that equal ones become one value.
const MAX_INTERNED: usize = 1 << 14;

pub struct ValueReader<'a> {
    objects: &'a Objects<'a>,
    types: Types<'a>,
    watchdog: Option<&'a Watchdog>,
    /// The worlds that the home has.
    pub worlds: HashMap<Id, Arc<Node>>,
    /// Checks each value that is not trusted, after its parts, and gives what is to stand for it.
    pub admit: Option<&'a dyn Fn(Value) -> Result<Value>>,
    linked: HashMap<Digest, Value>,
    interned: HashMap<Box<[u8]>, Value>,
    tables: Kinship<Table>,
    arrays: Kinship<Array>,
}

impl<'a> ValueReader<'a> {
    pub fn new(objects: &'a Objects, types: Types<'a>, watchdog: Option<&'a Watchdog>) -> Self {
        Self {
            objects,
            types,
            watchdog,
            worlds: HashMap::default(),
            admit: None,
            linked: HashMap::default(),
            interned: HashMap::default(),
            tables: Kinship::default(),
            arrays: Kinship::default(),
        }
    }

    pub fn read(&mut self, item: &[u8]) -> Result<Value> {
        self.value(Item::parse(item)?)
    }

    /// The table of `tree`, as a changed copy of the nearest one that has been read.
    pub fn table(&mut self, tree: StoredTree) -> Result<Table> {
        if let Some(table) = self.tables.exact(tree) {
            return Ok(table);
        }
        let plan = self.tables.plan(self.objects, tree)?;
        let mut table = plan.start.unwrap_or_default();
        self.apply(plan.changes, &mut table)?;
        self.tables.add(tree, table.clone(), plan.new_nodes);
        Ok(table)
    }

    /// The table of `tree`, in which each value that `start` also has is the very same.
    pub fn table_from(&mut self, start: &StoredTable, tree: StoredTree) -> Result<Table> {
        let mut table = start.table.clone();
        if tree != start.tree {
            self.apply(Comparison::new(self.objects, start.tree, tree)?, &mut table)?;
            self.tables.add_apart(self.objects, tree, table.clone())?;
        }
        Ok(table)
    }

    /// Of each of two trees, only the keys in which they may differ.
    pub fn differences(&mut self, old: StoredTree, new: StoredTree) -> Result<[Table; 2]> {
        let mut tables = <[Table; 2]>::default();
        Comparison::new(self.objects, old, new)?.for_each(&mut |old, new| {
            for (table, entry) in tables.iter_mut().zip([old, new]) {
                if let Some(entry) = entry {
                    table.insert(self.key(entry)?, self.read(&entry.item)?);
                }
            }
            Ok(())
        })?;
        Ok(tables)
    }

    fn apply(&mut self, changes: Comparison, table: &mut Table) -> Result<()> {
        changes.for_each(&mut |old, new| {
            if let Some(new) = new {
                table.insert(self.key(new)?, self.read(&new.item)?);
            } else if let Some(old) = old {
                table.remove(&self.key(old)?);
            }
            Ok(())
        })
    }

    fn key(&mut self, entry: &NodeEntry) -> Result<Text> {
        self.text(Item::parse(&entry.label)?)
    }

    fn array(&mut self, tree: StoredTree) -> Result<Array> {
        if let Some(array) = self.arrays.exact(tree) {
            return Ok(array);
        }
        let plan = self.arrays.plan(self.objects, tree)?;
        let mut array = plan.start.unwrap_or_default();
        for _ in 0..plan.shift {
            array.pop_front();
        }
        while array.len() > tree.len {
            array.pop();
        }
        plan.changes.for_each(&mut |_, new| {
            let Some(new) = new else { return Ok(()) };
            let value = self.read(&new.item)?;
            match new.position {
                EntryPosition::Index(at) if at == array.len() as i64 => array.push(value),
                EntryPosition::Index(at) => {
                    *array.get_mut(at as usize).ok_or_else(malformed)? = value
                }
                EntryPosition::Key(_) => return Err(malformed()),
            }
            Ok(())
        })?;
        self.arrays.add(tree, array.clone(), plan.new_nodes);
        Ok(array)
    }

    fn text(&mut self, item: Item) -> Result<Text> {
        match self.value(item)? {
            Value::Text(text) => Ok(text),
            _ => Err(malformed()),
        }
    }

    fn value(&mut self, item: Item) -> Result<Value> {
        if let Some(watchdog) = self.watchdog {
            watchdog.require(0)?;
        }
        Ok(match item.tag {
            Tag::UNIT => Value::Unit,
            Tag::BOOL => item.is_true().into(),
            Tag::INT => item.int()?.into(),
            Tag::FLOAT => f64::from_le_bytes(item.fixed()?).into(),
            Tag::CHAR => {
                let code = u32::from_le_bytes(item.fixed()?);
                char::from_u32(code).ok_or_else(malformed)?.into()
            }
            Tag::TEXT if item.payload.len() <= Text::INLINE => utf8(item.payload)?.into(),
            Tag::LINK => self.linked(item.digest()?)?,
            _ => self.interned(item)?,
        })
    }

    fn linked(&mut self, digest: Digest) -> Result<Value> {
        if let Some(value) = self.linked.get(&digest) {
            return Ok(value.clone());
        }
        let object = self.objects.get(digest)?;
        let item = Item::parse(&object)?;
        // A value lies inline where it first occurs, and is linked to from then on.
        let value = match self.interned.get(item.bytes) {
            Some(value) => value.clone(),
            None => with_stack(|| self.decode(item))?,
        };
        self.linked.insert(digest, value.clone());
        Ok(value)
    }

    fn interned(&mut self, item: Item) -> Result<Value> {
        if let Some(value) = self.interned.get(item.bytes) {
            return Ok(value.clone());
        }
        let value = with_stack(|| self.decode(item))?;
        if self.interned.len() == MAX_INTERNED {
            self.interned.clear();
        }
        self.interned.insert(item.bytes.into(), value.clone());
        Ok(value)
    }

    fn values<C: FromIterator<Value>>(&mut self, parts: Parts) -> Result<C> {
        parts.map(|part| self.value(part?)).collect()
    }

    fn decode(&mut self, item: Item) -> Result<Value> {
        let value = self.decode_unchecked(item)?;
        match self.admit {
            Some(admit) => admit(value),
            None => Ok(value),
        }
    }

    fn decode_unchecked(&mut self, item: Item) -> Result<Value> {
        let mut parts = item.parts();
        Ok(match item.tag {
            Tag::TEXT | Tag::LONG_TEXT => utf8(&self.objects.content(item)?)?.into(),
            Tag::BLOB | Tag::LONG_BLOB => {
                Value::Blob(self.objects.content(item)?.into_owned().into())
            }
            Tag::ARRAY => Value::from_iter(self.values::<Vec<_>>(parts)?),
            Tag::MAP => {
                let mut fields = Vec::with_capacity(item.parts().count() / 2);
                while !parts.is_empty() {
                    fields.push((self.text(parts.expect()?)?, self.value(parts.expect()?)?));
                }
                Map::from_sorted(fields).into()
            }
            Tag::LONG_ARRAY => self.array(StoredTree::from_item(item)?)?.into(),
            Tag::LONG_MAP => Map::from_table(self.table(StoredTree::from_item(item)?)?).into(),
            Tag::CELL => Value::Cell(Cell {
                index: parts.expect()?.unsigned()?,
                constant: parts.expect()?.is_true(),
            }),
            Tag::FUNCTION => self.function(parts)?.into(),
            Tag::RECORD => {
                let name = self.text(parts.expect()?)?;
                let mut kinds = KINDS
                    .iter()
                    .copied()
                    .chain(&FAMILIES)
                    .chain([&POSTERIOR, &STORE]);
                let kind = kinds.find(|kind| kind.name == name.as_str());
                Record::new(kind.ok_or_else(malformed)?, self.values::<Vec<_>>(parts)?).into()
            }
            Tag::WORLD => self.world(parts)?.handle(),
            Tag::SNAPSHOT => self.snapshot(parts)?.into(),
            Tag::ERROR => {
                let is_thrown = parts.expect()?.is_true();
                let caught = self.value(parts.expect()?)?;
                let error = if is_thrown {
                    Error::throw(caught)
                } else {
                    Error::from_caught(&caught)
                };
                Handle::new(Handle::ERROR, 0, error).into()
            }
            Tag::HOST => {
                let name = self.text(parts.expect()?)?;
                let data = self.value(parts.expect()?)?;
                self.types.load_host(&name, data)?
            }
            _ => return Err(malformed()),
        })
    }

    fn function(&mut self, mut parts: Parts) -> Result<Function> {
        let unit = parts.expect()?.unsigned()?;
        let code = parts.expect()?;
        let target = if code.tag == Tag::INT {
            let ordinal = code.unsigned()?;
            Target::Closure { unit, ordinal }
        } else {
            let name = self.text(code)?;
            Target::Named { name, unit }
        };
        let curry = self.value(parts.expect()?)?;
        Ok(Function::new(target, curry.as_array().cloned()))
    }

    fn world(&self, mut parts: Parts) -> Result<Arc<Node>> {
        let id = Id(parts.expect()?.unsigned()?);
        if let Some(node) = self.worlds.get(&id) {
            return Ok(node.clone());
        }
        let parent = parts.expect()?;
        let parent = (parent.tag == Tag::INT).then(|| parent.unsigned());
        Ok(Node::lost(id, parent.transpose()?.map(Id)))
    }

    fn snapshot(&mut self, mut parts: Parts) -> Result<Snapshot> {
        let lineage = Id(parts.expect()?.unsigned()?);
        let name = self.text(parts.expect()?)?;
        let system = self.types.system(&name)?;
        let version = parts.expect()?.unsigned()?;
        let table = self.table(StoredTree::from_item(parts.expect()?)?)?;
        let state = self.types.state_of(system, &table)?;
        Ok(Snapshot::new(lineage, system, state, version))
    }
}

fn utf8(bytes: &[u8]) -> Result<Text> {
    let text = std::str::from_utf8(bytes).map_err(|_| malformed())?;
    Ok(text.into())
}
