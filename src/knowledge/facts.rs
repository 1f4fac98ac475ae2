//! The facts of a record, and the index that finds records by them.

use im::OrdMap;

use super::Corpus;
use super::datum::{Datum, are_equal, pay_for};
use super::indexes::{Index, Indexes, KeptIndexes, RecordChange};
use super::postings::{Posting, Postings};
use crate::error::{Error, Result};
use crate::limits::Meter;
use crate::memory::Charge;
use crate::value::{Array, Map, Text, VALUE_BYTES, Value};

/// The fuel for adding one fact to an index, or for removing one.
const FACT_STEPS: usize = 8;
/// The fuel for looking a record up.
pub(super) const LOOKUP_STEPS: usize = 4;
/// Up to this many records are looked through, with no index.
const FEW_RECORDS: usize = 32;

/// The values that a field states: each item of an array, and otherwise its one value.
pub(super) fn stated(field: &Value) -> impl Iterator<Item = &Value> {
    let items = field.as_array().map(Array::iter);
    let single = items.is_none().then_some(field);
    items.into_iter().flatten().chain(single)
}

/// The field `name` of a record, or without a name all of its fields.
pub(super) fn fields_of<'v>(
    record: Option<&'v Value>,
    name: Option<&'v Text>,
) -> impl Iterator<Item = (&'v Text, &'v Value)> {
    let map = record.and_then(Value::as_map);
    let one = name.and_then(|name| Some((name, map?.get(name)?)));
    let all = map.filter(|_| name.is_none()).map(Map::iter);
    all.into_iter().flatten().chain(one)
}

/// The records that state one value. Each has it in its own form, which may be 1 or 1.0.
#[derive(Clone)]
struct Holders {
    postings: Postings<Value>,
    _charge: Charge,
}

/// For one field, or for all, the records that state each value.
#[derive(Clone)]
pub(super) struct FactIndex {
    field: Option<Text>,
    by_value: OrdMap<Datum, Holders>,
    len: usize,
}

impl FactIndex {
    /// An entry's share of a half-full node.
    const ENTRY_BYTES: usize = 2 * size_of::<(Datum, Holders)>();

    /// How many facts it holds.
    pub fn len(&self) -> usize {
        self.len
    }

    pub fn distinct_values(&self) -> usize {
        self.by_value.len()
    }

    pub fn holders_of(&self, value: &Value) -> Option<&Postings<Value>> {
        let holders = self.by_value.get(&Datum(value.clone()))?;
        Some(&holders.postings)
    }

    pub fn facts(&self) -> impl Iterator<Item = &Posting<Value>> {
        (self.by_value.values()).flat_map(|holders| holders.postings.cursor())
    }

    fn insert(&mut self, key: &Text, value: &Value) {
        let datum = Datum(value.clone());
        let posting = Posting {
            key: key.clone(),
            payload: value.clone(),
        };
        if let Some(holders) = self.by_value.get_mut(&datum) {
            self.len += usize::from(holders.postings.insert(posting));
            return;
        }
        let holders = Holders {
            postings: Postings::of(posting),
            _charge: Charge::new(Self::ENTRY_BYTES),
        };
        self.by_value.insert(datum, holders);
        self.len += 1;
    }

    fn remove(&mut self, key: &Text, value: &Value) {
        let datum = Datum(value.clone());
        let Some(holders) = self.by_value.get_mut(&datum) else {
            return;
        };
        self.len -= usize::from(holders.postings.remove(key));
        if holders.postings.len() == 0 {
            self.by_value.remove(&datum);
        }
    }
}

impl Index for FactIndex {
    fn among(indexes: &mut Indexes) -> &mut KeptIndexes<Self> {
        &mut indexes.facts
    }

    fn apply<'a>(
        &mut self,
        changes: impl Iterator<Item = RecordChange<'a>>,
        meter: &mut Meter,
    ) -> Result<()> {
        let name = self.field.clone();
        for (key, old, new) in changes {
            meter.burn(1)?;
            let fields = |record| fields_of(record, name.as_ref()).map(|(_, field)| field);
            let is_same = |(old, new): (&Value, &Value)| old.is(new);
            if name.is_some() && fields(old).zip(fields(new)).any(is_same) {
                continue;
            }
            let pay = |value: &Value, meter: &mut Meter| {
                meter.burn(FACT_STEPS)?;
                meter.burn_bytes(key.len())?;
                pay_for(value, meter)
            };
            for field in fields(old) {
                meter.burn(1)?;
                for value in stated(field) {
                    pay(value, meter)?;
                    self.remove(&key, value);
                }
            }
            for field in fields(new) {
                meter.burn(1)?;
                for value in stated(field) {
                    pay(value, meter)?;
                    meter.grow(Self::ENTRY_BYTES)?;
                    self.insert(&key, value);
                }
            }
        }
        Ok(())
    }
}

impl Corpus<'_> {
    pub(super) fn fact_index(
        &mut self,
        field: Option<&Text>,
        meter: &mut Meter,
    ) -> Result<FactIndex> {
        let empty = FactIndex {
            field: field.cloned(),
            by_value: OrdMap::new(),
            len: 0,
        };
        self.index(field, &empty, meter)
    }

    /// The keys under `prefix` whose maps have all of `fields` with those values, sorted.
    pub fn find(&mut self, prefix: &Text, fields: &Map, meter: &mut Meter) -> Result<Array> {
        let whole_prefix = self.prefix.followed_by(prefix);
        let has_few = (self.table.with_prefix(&whole_prefix).nth(FEW_RECORDS)).is_none();
        let mut rarest: Option<Postings<Value>> = None;
        for (name, wanted) in fields.iter().filter(|_| !has_few) {
            let Some(value) = stated(wanted).next() else {
                continue;
            };
            pay_for(value, meter)?;
            let index = self.fact_index(Some(name), meter)?;
            let Some(holders) = index.holders_of(value) else {
                return Ok(Array::new());
            };
            if rarest.as_ref().is_none_or(|it| holders.len() < it.len()) {
                rarest = Some(holders.clone());
            }
        }

        let mut found = Array::new();
        let mut consider = |key: Text, record: Option<&Value>| {
            meter.burn(LOOKUP_STEPS)?;
            meter.burn_bytes(key.len())?;
            if has_fields(record, fields, meter)? {
                meter.grow(VALUE_BYTES)?;
                found.push(key.into());
            }
            Ok::<_, Error>(())
        };
        if let Some(holders) = rarest {
            let mut cursor = holders.cursor();
            cursor.seek(prefix);
            for posting in cursor.take_while(|posting| posting.key.has_prefix(prefix)) {
                consider(posting.key.clone(), self.get(&posting.key))?;
            }
        } else {
            for (key, record) in self.table.with_prefix_removed(&self.prefix, &whole_prefix) {
                consider(key, Some(record))?;
            }
        }
        Ok(found)
    }
}

fn has_fields(record: Option<&Value>, fields: &Map, meter: &mut Meter) -> Result<bool> {
    let Some(record) = record.and_then(Value::as_map) else {
        return Ok(false);
    };
    for (name, wanted) in fields.iter() {
        meter.burn_bytes(name.len())?;
        pay_for(wanted, meter)?;
        if !record.get(name).is_some_and(|held| are_equal(held, wanted)) {
            return Ok(false);
        }
    }
    Ok(true)
}
