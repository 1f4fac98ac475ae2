//! Turns a container of columns into a column of containers, and back.

use foldhash::HashMap;

use super::{Column, ColumnData, LaneContext, cost};
use crate::error::Result;
use crate::limits::{Meter, with_stack};
use crate::value::{Function, Record, Shape, Text, VALUE_BYTES, Value};

/// Lanes' containers with more parts than this, or deeper, stay a column of containers.
const MAX_PARTS: usize = 256;
const MAX_DEPTH: usize = 4;

/// Where a part lies in an array, a map, a record or a function's curried arguments.
#[derive(Clone)]
pub(super) enum PartKey {
    Index(usize),
    Name(Text),
}

/// The parts of a container.
pub(super) fn parts(value: &Value) -> Box<dyn Iterator<Item = (PartKey, &Value)> + '_> {
    let indexed = |(at, part)| (PartKey::Index(at), part);
    match value {
        Value::Array(array) => Box::new(array.iter().enumerate().map(indexed)),
        Value::Record(record) => Box::new(record.fields().iter().enumerate().map(indexed)),
        Value::Function(function) if let Some(curry) = function.curry() => {
            Box::new(curry.iter().enumerate().map(indexed))
        }
        Value::Map(map) => Box::new(
            map.iter()
                .map(|(key, part)| (PartKey::Name(key.clone()), part)),
        ),
        _ => Box::new(std::iter::empty()),
    }
}

pub(super) fn part<'v>(value: &'v Value, key: &PartKey) -> Option<&'v Value> {
    match (value, key) {
        (Value::Array(array), PartKey::Index(at)) => array.get(*at),
        (Value::Record(record), PartKey::Index(at)) => record.fields().get(*at),
        (Value::Function(function), PartKey::Index(at)) => function.curry()?.get(*at),
        (Value::Map(map), PartKey::Name(name)) => map.get(name),
        _ => None,
    }
}

pub(super) fn set_part(value: &mut Value, key: &PartKey, new: Value) {
    match (value, key) {
        (Value::Array(array), PartKey::Index(at)) => {
            if let Some(item) = array.get_mut(*at) {
                *item = new;
            }
        }
        (Value::Map(map), PartKey::Name(name)) => map.insert(name.clone(), new),
        (Value::Record(record), PartKey::Index(at)) => {
            let fields = record.fields().iter().enumerate();
            let fields = fields.map(|(index, old)| if index == *at { &new } else { old });
            *record = Record::new(record.kind(), fields.cloned());
        }
        (Value::Function(function), PartKey::Index(at)) => {
            let mut curry = function.curry().cloned().unwrap_or_default();
            if let Some(item) = curry.get_mut(*at) {
                *item = new;
            }
            *function = Function::new(function.target().clone(), Some(curry));
        }
        _ => {}
    }
}

/// Whether two values are containers that can differ only in their parts.
pub(super) fn are_alike(a: &Value, b: &Value) -> bool {
    match (a, b) {
        (Value::Array(a), Value::Array(b)) => a.len() == b.len(),
        (Value::Map(a), Value::Map(b)) => a.len() == b.len() && a.keys().eq(b.keys()),
        (Value::Record(a), Value::Record(b)) => {
            a.is_a(b.kind()) && a.fields().len() == b.fields().len()
        }
        (Value::Function(a), Value::Function(b)) => {
            let curried = |function: &Function| function.curry().map(|curry| curry.len());
            a.target() == b.target() && curried(a) == curried(b)
        }
        _ => false,
    }
}

pub(super) fn may_hold_functions(value: &Value) -> bool {
    !value.is_scalar() && Shape::of(value).is_none_or(Shape::holds_functions)
}

/// A number that lanes with one and the same value share, and others mostly do not.
fn fingerprint(value: &Value) -> u64 {
    match value {
        Value::Bool(holds) => u64::from(*holds),
        Value::Int(n) => n.cast_unsigned(),
        Value::Float(x) => x.to_bits(),
        Value::Char(c) => u64::from(*c),
        Value::Text(text) => text
            .bytes()
            .take(16)
            .fold(0, |hash, byte| hash.rotate_left(7) ^ u64::from(byte)),
        Value::Array(array) => array.address() as u64,
        Value::Map(map) => map.address() as u64,
        Value::Record(record) => record.fields().as_ptr() as u64,
        _ => 0,
    }
}

/// The lanes' copies of one container, as they are filled in. Lanes share a copy for as long as they
/// agree, so the paths of particles with a common ancestor share their start, as they would have.
struct Copies {
    copy_of_lane: Vec<u32>,
    /// Each with the first lane that has it.
    copies: Vec<(usize, Value)>,
}

impl Copies {
    fn fill(&mut self, key: &PartKey, column: &Column, meter: &mut Meter) -> Result<()> {
        if self.copies.len() < self.copy_of_lane.len() {
            self.separate(column);
        }
        meter.burn(self.copy_of_lane.len())?;
        for (lane, copy) in &mut self.copies {
            meter.grow(4 * VALUE_BYTES)?;
            set_part(copy, key, column.get(*lane));
        }
        Ok(())
    }

    fn separate(&mut self, column: &Column) {
        let mut made = HashMap::<(u32, u64), u32>::default();
        for (lane, copy) in self.copy_of_lane.iter_mut().enumerate() {
            let (first, shared) = &self.copies[*copy as usize];
            if column.agrees(lane, *first) {
                continue;
            }
            let next = self.copies.len() as u32;
            let known = made
                .entry((*copy, fingerprint(&column.get(lane))))
                .or_insert(next);
            if *known == next || !column.agrees(lane, self.copies[*known as usize].0) {
                *known = next;
                self.copies.push((lane, shared.clone()));
            }
            *copy = *known;
        }
    }
}

/// The containers that have been flattened for one group, so that what is shared stays shared.
#[derive(Default)]
pub struct Transposed(HashMap<usize, (Value, Value)>);

impl LaneContext<'_> {
    /// `value` if it holds no columns, and otherwise one column with each lane's own value.
    #[inline]
    pub fn flatten(&mut self, value: &Value, meter: &mut Meter) -> Result<Value> {
        match value {
            Value::Column(column) => Ok(self.view(column).into()),
            _ if value.holds_columns() => {
                self.flatten_with(value, &mut Transposed::default(), meter)
            }
            _ => Ok(value.clone()),
        }
    }

    /// Like [`Self::flatten`], for one of several values that may have parts in common.
    pub fn flatten_with(
        &mut self,
        value: &Value,
        known: &mut Transposed,
        meter: &mut Meter,
    ) -> Result<Value> {
        let address = match value {
            Value::Column(column) => return Ok(self.gather(column).into()),
            _ if !value.holds_columns() => return Ok(value.clone()),
            Value::Function(function) => function.curry().map_or(0, |curry| curry.address() + 1),
            container => fingerprint(container) as usize,
        };
        if let Some((original, flat)) = known.0.get(&address)
            && original.is(value)
        {
            return Ok(flat.clone());
        }
        meter.reserve_each(self.len(), 2 * VALUE_BYTES)?;
        let mut copies = Copies {
            copy_of_lane: vec![0; self.len()],
            copies: vec![(0, value.clone())],
        };
        let mut has_changed = false;
        for (key, part) in parts(value) {
            meter.burn(1)?;
            self.overhead += cost::SCALAR_STEP;
            if let Value::Column(column) = with_stack(|| self.flatten_with(part, known, meter))? {
                self.spend(cost::BOXED);
                copies.fill(&key, &column, meter)?;
                has_changed = true;
            }
        }
        let mut flat = value.clone();
        if has_changed {
            self.overhead += cost::CONTAINER * copies.copies.len() as i64;
            let each = copies
                .copy_of_lane
                .iter()
                .map(|&copy| copies.copies[copy as usize].1.clone());
            flat = self.column(ColumnData::Mixed(each.collect()));
        }
        known.0.insert(address, (value.clone(), flat.clone()));
        Ok(flat)
    }

    /// One value that stands for each lane's own in `values`, unless they differ in a function.
    pub fn collect(&mut self, values: Vec<Value>) -> Option<Value> {
        self.collect_at(values, 0, &mut { MAX_PARTS })
    }

    fn collect_at(&mut self, values: Vec<Value>, depth: usize, room: &mut usize) -> Option<Value> {
        let first = values.first()?;
        if values.iter().all(|value| value.is(first)) {
            return Some(first.clone());
        }
        macro_rules! all {
            ($scalar:ident as $column:ident) => {
                if values
                    .iter()
                    .all(|value| matches!(value, Value::$scalar(_)))
                {
                    let items = values.iter().map(|value| match value {
                        Value::$scalar(item) => *item,
                        _ => Default::default(),
                    });
                    return Some(self.column(ColumnData::$column(items.collect())));
                }
            };
        }
        all!(Float as Floats);
        all!(Int as Ints);
        all!(Bool as Bools);
        self.spend(cost::BOXED);
        let count = parts(first).take(*room + 1).count();
        if depth < MAX_DEPTH && count <= *room && values.iter().all(|value| are_alike(value, first))
        {
            *room -= count;
            let mut container = first.clone();
            for (key, _) in parts(first) {
                let each = values
                    .iter()
                    .map(|value| Value::from(part(value, &key).cloned()));
                self.spend(cost::BOXED);
                set_part(
                    &mut container,
                    &key,
                    self.collect_at(each.collect(), depth + 1, room)?,
                );
            }
            return Some(container);
        }
        if values.iter().any(may_hold_functions) {
            return None;
        }
        Some(self.column(ColumnData::Mixed(values)))
    }
}
