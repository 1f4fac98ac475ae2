//! Turns values into items, at about the cost of what has changed since they were last stored.

use std::collections::VecDeque;
use std::sync::Arc;

use foldhash::{HashMap, HashSet};

use super::item::{self, Bytes, Item, Tag};
use super::objects::Objects;
use super::tree::{EntryPosition, MAX_FLAT, StoredTree};
use super::types::Types;
use crate::error::{Code, Error, Result};
use crate::limits::{Watchdog, with_stack};
use crate::value::{Array, Function, Handle, Map, Shape, Table, Target, Text, Value};
use crate::worlds::{Node, Snapshot};

/// A shorter item is written again wherever its value occurs.
pub const MIN_SHARED: usize = 64;
/// How many values are written between two looks at the limits.
const STEPS_PER_CHECK: usize = 64;
/// How many of the long arrays and maps that were just written are tried as the start of the next.
const RECENT: usize = 4;

/// A table, and the tree that holds the same.
#[derive(Clone, Default)]
pub struct StoredTable {
    pub table: Table,
    pub tree: StoredTree,
}

/// What lay in a value's place before, in memory and in the store.
#[derive(Clone, Copy)]
struct Former<'a> {
    value: &'a Value,
    item: &'a [u8],
}

impl<'a> Former<'a> {
    fn of(value: Option<&'a Value>, item: Option<&'a [u8]>) -> Option<Self> {
        Some(Self {
            value: value?,
            item: item?,
        })
    }
}

/// A key with its old value and its new.
type KeyChange<'a> = (&'a Text, Option<&'a Value>, Option<&'a Value>);

/// Writes the values of one commit, all of which must outlive it.
pub struct ValueWriter<'a> {
    objects: &'a Objects<'a>,
    types: Types<'a>,
    watchdog: Option<&'a Watchdog>,
    steps: usize,
    /// The items of the allocations that are long, or have occurred twice, by address.
    known: HashMap<usize, Bytes>,
    /// The addresses of those that have been written once, inside something else.
    seen: HashSet<usize>,
    /// What was made only to be written, so that its addresses are not used again.
    held: Vec<Value>,
    recent_arrays: VecDeque<(Array, StoredTree)>,
    recent_maps: VecDeque<StoredTable>,
    /// The systems from which a snapshot may have been taken.
    pub systems: Vec<StoredTable>,
}

impl<'a> ValueWriter<'a> {
    pub fn new(objects: &'a Objects, types: Types<'a>, watchdog: Option<&'a Watchdog>) -> Self {
        Self {
            objects,
            types,
            watchdog,
            steps: 0,
            known: HashMap::default(),
            seen: HashSet::default(),
            held: Vec::new(),
            recent_arrays: VecDeque::new(),
            recent_maps: VecDeque::new(),
            systems: Vec::new(),
        }
    }

    /// Writes a value that need not outlive the writer.
    pub fn write_owned(&mut self, value: Value) -> Result<Bytes> {
        Shape::require(&value)?;
        let item = self.write(&value, None);
        self.held.push(value);
        item
    }

    /// Writes `table` as a change of the nearest of `others`. `describe` names a key's value in an error.
    pub fn write_table(
        &mut self,
        table: &Table,
        others: &[StoredTable],
        describe: &dyn Fn(&Text, &Value) -> String,
    ) -> Result<StoredTree> {
        let empty = [StoredTable::default()];
        let others = if others.is_empty() { &empty } else { others };
        let (start, changes) = nearest(table, others);
        let objects = self.objects;
        objects.update(start, &changes, &mut |&(key, old, new), item| {
            let Some(new) = new else { return Ok(None) };
            Shape::require(new)
                .and_then(|_| self.write(new, Former::of(old, item)))
                .map(Some)
                .map_err(|error| error.about(format!("{} cannot be stored", describe(key, new))))
        })
    }

    fn write(&mut self, value: &Value, former: Option<Former>) -> Result<Bytes> {
        self.steps += 1;
        if let Some(watchdog) = self.watchdog
            && self.steps.is_multiple_of(STEPS_PER_CHECK)
        {
            watchdog.check()?;
        }
        if let Some(former) = former
            && is_unchanged(former.value, value)
        {
            return Ok(Bytes::from_slice(former.item));
        }
        let Some(address) = address_of(value) else {
            return self.encode(value, former);
        };
        if let Some(item) = self.known.get(&address) {
            return Ok(item.clone());
        }
        let mut item = with_stack(|| self.encode(value, former))?;
        let tag = Item::parse(&item)?.tag;
        if item.len() >= MIN_SHARED && (tag.is_indirect() || !self.seen.insert(address)) {
            item = self.objects.link(&item);
        } else if !tag.is_indirect() {
            return Ok(item);
        }
        self.known.insert(address, item.clone());
        Ok(item)
    }

    fn write_text(&mut self, text: &Text) -> Result<Bytes> {
        self.write(&text.clone().into(), None)
    }

    fn encode(&mut self, value: &Value, former: Option<Former>) -> Result<Bytes> {
        let item = match value {
            Value::Unit => item::unit(),
            Value::Bool(holds) => item::boolean(*holds),
            Value::Int(n) => item::int(*n),
            Value::Float(x) => item::float(*x),
            Value::Char(c) => item::character(*c),
            Value::Text(text) => self.objects.text(text.as_bytes()),
            Value::Blob(blob) => self.objects.blob(blob.bytes()),
            Value::Cell(cell) => {
                Tag::CELL.with_parts(&[item::int(cell.index.into()), item::boolean(cell.constant)])
            }
            Value::Array(array) if array.len() > MAX_FLAT => self.long_array(array, former)?,
            Value::Array(array) => self.flat_array(array, former)?,
            Value::Map(map) => match map.as_table().filter(|table| table.len() > MAX_FLAT) {
                Some(table) => self.long_map(table, former)?,
                None => self.flat_map(map, former)?,
            },
            Value::Function(function) => self.function(function)?,
            Value::Record(record) => {
                let mut parts = vec![Tag::TEXT.with(record.kind().name.as_bytes())];
                for field in record.fields() {
                    parts.push(self.write(field, None)?);
                }
                Tag::RECORD.with_parts(&parts)
            }
            Value::Handle(handle) => self.handle(handle)?.ok_or_else(|| not_storable(value))?,
            Value::Column(_) => return Err(not_storable(value)),
            Value::Host(host) => {
                let saved = self.types.save_host(host)?;
                let (name, data) = saved.ok_or_else(|| not_storable(value))?;
                let name = self.objects.text(name.as_bytes());
                Tag::HOST.with_parts(&[name, self.write_owned(data)?])
            }
        };
        Ok(self.objects.shorten(item))
    }

    /// The parts of the former item, if it has this tag.
    fn former_parts(&self, former: Option<Former>, tag: Tag) -> Result<Vec<Bytes>> {
        let is_container =
            |former: &Former| matches!(former.value, Value::Array(_) | Value::Map(_));
        let Some(former) = former.filter(is_container) else {
            return Ok(Vec::new());
        };
        let bytes = self.objects.follow(former.item)?;
        let item = Item::parse(&bytes)?;
        if item.tag != tag {
            return Ok(Vec::new());
        }
        let parts = item.parts().map(|part| Ok(Bytes::from_slice(part?.bytes)));
        parts.collect()
    }

    fn flat_array(&mut self, array: &Array, former: Option<Former>) -> Result<Bytes> {
        let old_items = self.former_parts(former, Tag::ARRAY)?;
        let old_array = former.and_then(|former| former.value.as_array());
        let mut payload = Vec::new();
        for (at, value) in array.iter().enumerate() {
            let old_value = old_array.and_then(|old| old.get(at));
            let old_item = old_items.get(at).map(|item| &item[..]);
            payload.extend_from_slice(&self.write(value, Former::of(old_value, old_item))?);
        }
        Ok(Tag::ARRAY.with(&payload))
    }

    fn flat_map(&mut self, map: &Map, former: Option<Former>) -> Result<Bytes> {
        let old_items = self.former_parts(former, Tag::MAP)?;
        let old_map = former.and_then(|former| former.value.as_map());
        let old_fields = old_map.into_iter().flat_map(Map::iter);
        let mut old_fields = old_fields.zip(old_items.as_chunks().0).peekable();
        let mut payload = Vec::new();
        for (key, value) in map.iter() {
            while old_fields.next_if(|((old, _), _)| *old < key).is_some() {}
            let old = old_fields.next_if(|((old, _), _)| *old == key);
            let former = old.map(|((_, value), [_, item])| Former { value, item });
            payload.extend_from_slice(&self.write_text(key)?);
            payload.extend_from_slice(&self.write(value, former)?);
        }
        Ok(Tag::MAP.with(&payload))
    }

    fn long_array(&mut self, array: &Array, former: Option<Former>) -> Result<Bytes> {
        let former = former.and_then(|former| {
            let tree = former_tree(former, Tag::LONG_ARRAY)?;
            Some((former.value.as_array()?, tree))
        });
        let recent = self
            .recent_arrays
            .iter()
            .map(|(other, tree)| (other, *tree));
        let mut start = (Array::new(), StoredTree::default());
        let mut indices: Option<Vec<usize>> = None;
        for (other, tree) in former.into_iter().chain(recent) {
            let is_near_enough = indices.as_ref().is_some_and(|it| it.len() <= MAX_FLAT);
            if is_near_enough || other.len() > 2 * array.len() {
                continue;
            }
            let changed = other.changed_indices(array);
            // After a shift most items differ. A new tree then shares more nodes than a changed one.
            let overlap = other.len().min(array.len());
            let is_related = changed.partition_point(|&at| at < overlap) < overlap / 2;
            if is_related && indices.as_ref().is_none_or(|it| changed.len() < it.len()) {
                start = (other.clone(), tree);
                indices = Some(changed);
            }
        }
        let (old, tree) = start;
        let indices = indices.unwrap_or_else(|| (0..array.len()).collect());
        let changes = Vec::from_iter(indices.into_iter().map(|at| (EntryPosition::index(at), at)));
        let objects = self.objects;
        let tree = objects.update(tree, &changes, &mut |&at, item| {
            let former = Former::of(old.get(at), item);
            array.get(at).map(|new| self.write(new, former)).transpose()
        })?;
        self.recent_arrays.truncate(RECENT - 1);
        self.recent_arrays.push_front((array.clone(), tree));
        Ok(tree.to_item(Tag::LONG_ARRAY))
    }

    fn long_map(&mut self, table: &Table, former: Option<Former>) -> Result<Bytes> {
        let former = former.and_then(|former| {
            Some(StoredTable {
                table: former.value.as_map()?.as_table()?.clone(),
                tree: former_tree(former, Tag::LONG_MAP)?,
            })
        });
        self.nested_table(table, Vec::from_iter(former))
    }

    /// Writes a table as a change of the nearest of `others` and of those that were just written.
    fn nested_table(&mut self, table: &Table, mut others: Vec<StoredTable>) -> Result<Bytes> {
        others.extend(self.recent_maps.iter().cloned());
        others.push(StoredTable::default());
        let (start, changes) = nearest(table, &others);
        let objects = self.objects;
        let tree = objects.update(start, &changes, &mut |&(_, old, new), item| {
            let former = Former::of(old, item);
            new.map(|new| self.write(new, former)).transpose()
        })?;
        self.recent_maps.truncate(RECENT - 1);
        self.recent_maps.push_front(StoredTable {
            table: table.clone(),
            tree,
        });
        Ok(tree.to_item(Tag::LONG_MAP))
    }

    fn function(&mut self, function: &Function) -> Result<Bytes> {
        let (unit, name) = match function.target() {
            Target::Named { name, unit } => (*unit, self.write_text(name)?),
            Target::Closure { unit, ordinal } => (*unit, item::int((*ordinal).into())),
        };
        let curry = match function.curry() {
            Some(curry) => self.write(&curry.clone().into(), None)?,
            None => item::unit(),
        };
        Ok(Tag::FUNCTION.with_parts(&[item::int(unit.into()), name, curry]))
    }

    /// `None` for a handle that means nothing in another process.
    fn handle(&mut self, handle: &Handle) -> Result<Option<Bytes>> {
        if let Some(node) = handle.object::<Arc<Node>>() {
            let parent = node
                .parent
                .map_or_else(item::unit, |id| item::unsigned(id.0));
            let parts = [item::unsigned(node.id.0), parent];
            return Ok(Some(Tag::WORLD.with_parts(&parts)));
        }
        if let Some(error) = handle.object::<Error>() {
            let is_thrown = item::boolean(error.thrown().is_some());
            let caught = self.write_owned(error.to_caught())?;
            return Ok(Some(Tag::ERROR.with_parts(&[is_thrown, caught])));
        }
        let Some(snapshot) = handle.object::<Snapshot>() else {
            return Ok(None);
        };
        let table = self.types.table_of(snapshot.system, &snapshot.state)?;
        if snapshot.state.as_table().is_none() {
            self.held.extend(table.get(&Text::default()).cloned());
        }
        let system = self.types.catalog.name(snapshot.system);
        Ok(Some(Tag::SNAPSHOT.with_parts(&[
            item::unsigned(snapshot.lineage.0),
            self.objects.text(system.as_bytes()),
            item::unsigned(snapshot.version),
            self.nested_table(&table, self.systems.clone())?,
        ])))
    }
}

/// The tree of that one of `others`, which are at least one, from which the fewest changes lead to
/// `table`, and those changes. All are compared in step, so a distant one costs nothing more.
fn nearest<'a>(
    table: &'a Table,
    others: &'a [StoredTable],
) -> (StoredTree, Vec<(EntryPosition, KeyChange<'a>)>) {
    if let Some(same) = others.iter().find(|other| other.table.is(table)) {
        return (same.tree, Vec::new());
    }
    let mut winner = 0;
    if others.len() > 1 {
        let mut diffs = Vec::from_iter(others.iter().map(|other| other.table.changes(table)));
        while diffs[winner].next().is_some() {
            winner = (winner + 1) % diffs.len();
        }
    }
    let changes = others[winner].table.changes(table);
    let located = changes.map(|change| (EntryPosition::key(change.0.as_bytes()), change));
    (others[winner].tree, located.collect())
}

fn former_tree(former: Former, tag: Tag) -> Option<StoredTree> {
    let item = Item::parse(former.item)
        .ok()
        .filter(|item| item.tag == tag)?;
    StoredTree::from_item(item).ok()
}

/// An interpreter's image has a new copy of each script's text, which is quicker to compare than to hash.
fn is_unchanged(old: &Value, new: &Value) -> bool {
    match (old, new) {
        (Value::Text(old), Value::Text(new)) => old.is(new) || old == new,
        _ => old.is(new),
    }
}

fn address_of(value: &Value) -> Option<usize> {
    match value {
        Value::Array(array) => Some(array.address()),
        Value::Map(map) => Some(map.address()),
        Value::Text(text) if !text.is_short() => Some(text.as_ptr().addr()),
        Value::Blob(blob) if !blob.bytes().is_empty() => Some(blob.bytes().as_ptr().addr()),
        _ => None,
    }
}

fn not_storable(value: &Value) -> Error {
    let message = format!("a home cannot keep a value of type {}", value.type_name());
    Error::new(Code::NotData, message).with_hint(
        "keep it inside a block or a function, or give its type a codec with `Builder::codec`",
    )
}
