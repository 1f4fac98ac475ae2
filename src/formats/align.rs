//! Which old item each item of an edited array came from.

use std::collections::VecDeque;
use std::hash::BuildHasher;

use foldhash::HashMap;
use foldhash::quality::FixedState;

use crate::error::Result;
use crate::limits::Meter;
use crate::value::{Array, Shape, Value};

/// What the tables here take for an item or a field.
const ENTRY_BYTES: usize = 160;

/// Whether an edit has left a value as it was.
pub fn is_unchanged(old: &Value, new: &Value, meter: &mut Meter) -> Result<bool> {
    meter.burn_bytes(Shape::require(old)?.bytes())?;
    Ok(old == new)
}

/// For each item of `new`, its index in `old`, or `None` if it was added. No index is given twice.
pub fn align(old: &Array, new: &Array, meter: &mut Meter) -> Result<Vec<Option<usize>>> {
    meter.reserve_each(old.len() + new.len(), ENTRY_BYTES)?;
    let mut alignment = Alignment {
        old: old.iter().collect(),
        new: new.iter().collect(),
        origins: vec![None; new.len()],
        is_taken: vec![false; old.len()],
    };
    alignment.pair_equal_items(meter)?;
    alignment.pair_similar_maps(meter)?;
    alignment.pair_neighbours();
    Ok(alignment.origins)
}

struct Alignment<'a> {
    old: Vec<&'a Value>,
    new: Vec<&'a Value>,
    origins: Vec<Option<usize>>,
    is_taken: Vec<bool>,
}

impl Alignment<'_> {
    fn pair(&mut self, position: usize, origin: usize) {
        self.origins[position] = Some(origin);
        self.is_taken[origin] = true;
    }

    fn free_origins(&self) -> Vec<usize> {
        let origins = 0..self.old.len();
        origins.filter(|&origin| !self.is_taken[origin]).collect()
    }

    fn free_positions(&self) -> Vec<usize> {
        let positions = 0..self.new.len();
        positions.filter(|&at| self.origins[at].is_none()).collect()
    }

    fn pair_equal_items(&mut self, meter: &mut Meter) -> Result<()> {
        let old = fingerprints(&self.old, meter)?;
        let new = fingerprints(&self.new, meter)?;
        // Where items repeat, those that kept their place must not be taken for ones that moved.
        let mut start = 0;
        while start < old.len().min(new.len()) && old[start] == new[start] {
            self.pair(start, start);
            start += 1;
        }
        let ends = (start..new.len()).rev().zip((start..old.len()).rev());
        for (position, origin) in ends {
            if old[origin] == new[position] {
                self.pair(position, origin);
            } else if old.len() != new.len() {
                break;
            }
        }
        let mut moved = HashMap::<u64, VecDeque<usize>>::default();
        for origin in self.free_origins() {
            moved.entry(old[origin]).or_default().push_back(origin);
        }
        for position in self.free_positions() {
            if let Some(origin) = moved.get_mut(&new[position]).and_then(VecDeque::pop_front) {
                self.pair(position, origin);
            }
        }
        Ok(())
    }

    /// Pairs a map with the old one that alone has the most of its fields, such as its name.
    fn pair_similar_maps(&mut self, meter: &mut Meter) -> Result<()> {
        let mut owners = HashMap::<u64, Option<usize>>::default();
        for origin in self.free_origins() {
            let fields = field_fingerprints(self.old[origin], meter)?;
            meter.require((owners.len() + fields.len()) * ENTRY_BYTES)?;
            for field in fields {
                let owner = owners.entry(field).and_modify(|owner| *owner = None);
                owner.or_insert(Some(origin));
            }
        }
        for position in self.free_positions() {
            let fields = field_fingerprints(self.new[position], meter)?;
            let mut votes: Vec<usize> = fields
                .iter()
                .filter_map(|field| *owners.get(field)?)
                .filter(|&origin| !self.is_taken[origin])
                .collect();
            votes.sort_unstable();
            if let Some(most) = votes.chunk_by(usize::eq).max_by_key(|run| run.len()) {
                self.pair(position, most[0]);
            }
        }
        Ok(())
    }

    /// Takes an item that stands where an old one is gone for that one, edited.
    fn pair_neighbours(&mut self) {
        let mut next = 0;
        for position in 0..self.new.len() {
            if self.origins[position].is_none() && self.is_taken.get(next) == Some(&false) {
                self.pair(position, next);
            }
            if let Some(origin) = self.origins[position] {
                next = origin + 1;
            }
        }
    }
}

/// A collision costs only some layout, since paired items are compared again.
fn fingerprint(value: &Value, meter: &mut Meter) -> Result<u64> {
    meter.burn(1)?;
    meter.burn_bytes(Shape::require(value)?.bytes())?;
    Ok(FixedState::default().hash_one(value))
}

fn fingerprints(items: &[&Value], meter: &mut Meter) -> Result<Vec<u64>> {
    items.iter().map(|item| fingerprint(item, meter)).collect()
}

fn field_fingerprints(item: &Value, meter: &mut Meter) -> Result<Vec<u64>> {
    let mut fields = Vec::new();
    if let Value::Map(map) = item {
        for (key, value) in map.iter() {
            fields.push(FixedState::default().hash_one((key, fingerprint(value, meter)?)));
        }
    }
    Ok(fields)
}
