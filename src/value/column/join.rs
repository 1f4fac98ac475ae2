//! Joins the values of two groups into those of one.

use super::transpose::{PartKey, are_alike, may_hold_functions, part, parts, set_part};
use super::{Column, ColumnData, LaneContext, LaneSet, Lanewise, Lineage, cost};
use crate::limits::Meter;
use crate::threads::Threads;
use crate::value::{VALUE_BYTES, Value};

/// Values that differ further down than this are not joined.
const MAX_DEPTH: usize = 16;

/// The two groups as one.
struct Union {
    lanes: LaneSet,
    /// For each of the two, where its lanes go, unless that is to their slots.
    positions: Option<[Vec<u32>; 2]>,
}

/// An attempt to join two groups of the present generation.
pub struct Join<'a> {
    groups: [LaneSet; 2],
    lineage: &'a mut Lineage,
    threads: &'a Threads,
    meter: &'a mut Meter,
    union: Option<Union>,
    /// The work so far, in the units of [`cost`].
    pub overhead: i64,
    /// The work at which the attempt is given up.
    allowance: i64,
}

impl<'a> Join<'a> {
    pub fn new(
        groups: [LaneSet; 2],
        lineage: &'a mut Lineage,
        threads: &'a Threads,
        meter: &'a mut Meter,
        allowance: i64,
    ) -> Self {
        Self {
            groups,
            lineage,
            threads,
            meter,
            union: None,
            overhead: cost::GROUP_STEP,
            allowance,
        }
    }

    /// The lanes of the joined group.
    pub fn lanes(&mut self) -> LaneSet {
        self.union().lanes.clone()
    }

    fn union(&mut self) -> &Union {
        let [a, b] = self
            .groups
            .each_ref()
            .map(|group| group.slots().unwrap_or_default());
        self.union.get_or_insert_with(|| {
            let len = a.len() + b.len();
            if len == self.lineage.whole().len() {
                return Union {
                    lanes: self.lineage.whole().clone(),
                    positions: None,
                };
            }
            self.overhead += 2 * cost::MOVE * len as i64;
            let mut slots = Vec::with_capacity(len);
            let mut positions = [vec![0; a.len() + 1], vec![0; b.len() + 1]];
            let mut from_a = 0;
            for lane in 0..len {
                let next_a = a.get(from_a).copied().unwrap_or(u32::MAX);
                let next_b = b.get(lane - from_a).copied().unwrap_or(u32::MAX);
                positions[0][from_a] = lane as u32;
                positions[1][lane - from_a] = lane as u32;
                slots.push(next_a.min(next_b));
                from_a += usize::from(next_a < next_b);
            }
            positions[0].pop();
            positions[1].pop();
            Union {
                lanes: self.lineage.part(slots),
                positions: Some(positions),
            }
        })
    }

    /// The value that is `a` in the first group's lanes and `b` in the second's, if there is one.
    #[inline]
    pub fn values(&mut self, a: &Value, b: &Value) -> Option<Value> {
        self.values_at(a, b, 0)
    }

    fn values_at(&mut self, a: &Value, b: &Value, depth: usize) -> Option<Value> {
        self.overhead += cost::SCALAR_STEP;
        if a.is(b) {
            return Some(a.clone());
        }
        if self.overhead > self.allowance || depth > MAX_DEPTH || self.meter.burn(1).is_err() {
            return None;
        }
        match (a, b) {
            (Value::Text(one), Value::Text(other)) if one.len() <= 256 && one == other => {
                Some(a.clone())
            }
            _ if are_alike(a, b) => self.containers(a, b, depth),
            // As a column, an array could not be changed in lockstep.
            (Value::Array(_), Value::Array(_)) | (Value::Map(_), Value::Map(_)) => None,
            _ if may_hold_functions(a) || may_hold_functions(b) => None,
            _ => self.interleave(a, b),
        }
    }

    fn containers(&mut self, a: &Value, b: &Value, depth: usize) -> Option<Value> {
        self.overhead += cost::CONTAINER;
        let keys: Vec<_> = match (a, b) {
            (Value::Array(a), Value::Array(b)) => {
                self.overhead += a.len() as i64 / 32;
                a.changed_indices(b)
                    .into_iter()
                    .map(PartKey::Index)
                    .collect()
            }
            _ => parts(a).map(|(key, _)| key).collect(),
        };
        let mut joined = a.clone();
        for key in keys {
            let own = part(a, &key)?;
            let both = self.values_at(own, part(b, &key)?, depth + 1)?;
            if !both.is(own) {
                set_part(&mut joined, &key, both);
            }
        }
        Some(joined)
    }

    fn flatten(&mut self, group: usize, value: &Value) -> Option<Value> {
        let mut cx = LaneContext::new(&self.groups[group], self.lineage, self.threads);
        let flat = cx.flatten(value, self.meter).ok();
        self.overhead += cx.overhead;
        flat
    }

    fn interleave(&mut self, a: &Value, b: &Value) -> Option<Value> {
        let groups = self.groups.clone();
        let len = groups[0].len() + groups[1].len();
        self.meter.reserve_each(len, VALUE_BYTES).ok()?;
        let a = self.flatten(0, a)?;
        let b = self.flatten(1, b)?;
        let union = self.union();
        let positions = match &union.positions {
            Some([a, b]) => [&a[..], &b[..]],
            None => groups
                .each_ref()
                .map(|group| group.slots().unwrap_or_default()),
        };
        let data = if let (Some(a), Some(b)) = (a.floats(), b.floats()) {
            ColumnData::Floats(scatter([a, b], positions))
        } else if let (Some(a), Some(b)) = (a.ints(), b.ints()) {
            ColumnData::Ints(scatter([a, b], positions))
        } else if let (Some(a), Some(b)) = (a.bools(), b.bools()) {
            ColumnData::Bools(scatter([a, b], positions))
        } else {
            let mut items = vec![Value::Unit; len];
            for (flat, positions) in [a, b].iter().zip(positions) {
                for (lane, &at) in positions.iter().enumerate() {
                    items[at as usize] = flat.in_lane(lane);
                }
            }
            let lanes = union.lanes.clone();
            let mut cx = LaneContext::new(&lanes, self.lineage, self.threads);
            let joined = cx.collect(items);
            self.overhead += cx.overhead;
            return joined;
        };
        let joined = Column::new(&union.lanes, data);
        self.overhead += cost::MOVE * len as i64;
        Some(joined.into())
    }
}

fn scatter<T: Copy + Default>(sources: [Lanewise<T>; 2], positions: [&[u32]; 2]) -> Vec<T> {
    let mut items = vec![T::default(); positions[0].len() + positions[1].len()];
    for (source, positions) in sources.into_iter().zip(positions) {
        for (lane, &at) in positions.iter().enumerate() {
            items[at as usize] = source.at(lane);
        }
    }
    items
}
