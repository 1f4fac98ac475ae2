//! Rows, the memory that a query holds while it runs, and the order of its result.

use foldhash::fast::RandomState;
use indexmap::IndexSet;
use smallvec::SmallVec;

use crate::error::Result;
use crate::knowledge::datum::{Datum, weight};
use crate::limits::{LARGE_ALLOCATION, Meter};
use crate::memory::Charge;
use crate::value::{Array, VALUE_BYTES, Value};

/// Rows that weigh more than this together are sorted in parts, with a look at the limits for each.
const SORTED_AT_ONCE: usize = 16 << 20;
/// What an array takes besides its items.
const ARRAY_BYTES: usize = 96;

pub(super) type Tuple = SmallVec<[Datum; 2]>;

/// Distinct tuples, in the order in which they were found.
pub(super) type TupleSet = IndexSet<Tuple, RandomState>;

/// What a tuple takes in a set that has room to grow.
pub(super) fn tuple_bytes(len: usize) -> usize {
    let outside = if len > 2 { (len + 1) * VALUE_BYTES } else { 0 };
    2 * (size_of::<Tuple>() + 2 * size_of::<usize>()) + outside
}

/// Counts the working memory of one query against the limit, until it is dropped.
#[derive(Default)]
pub(super) struct WorkingMemory {
    charges: Vec<Charge>,
    uncharged: usize,
}

impl WorkingMemory {
    #[inline]
    pub fn take(&mut self, bytes: usize, meter: &mut Meter) -> Result<()> {
        self.uncharged += bytes;
        if self.uncharged >= LARGE_ALLOCATION {
            let bytes = std::mem::take(&mut self.uncharged);
            meter.reserve(bytes)?;
            self.charges.push(Charge::new(bytes));
        }
        Ok(())
    }
}

/// The rows as an array of arrays, in order.
pub(super) fn sorted(rows: TupleSet, meter: &mut Meter) -> Result<Array> {
    let mut rows = Vec::from_iter(rows);
    let _charge = Charge::new(rows.capacity() * size_of::<Tuple>());
    sort(&mut rows, meter)?;
    let array_of = |row: Tuple| {
        meter.grow(ARRAY_BYTES + row.len() * VALUE_BYTES)?;
        Ok(Value::from_iter(row.into_iter().map(|cell| cell.0)))
    };
    rows.into_iter().map(array_of).collect()
}

fn sort(rows: &mut [Tuple], meter: &mut Meter) -> Result<()> {
    let cells = rows.iter().flatten();
    let bytes: usize = cells.map(|cell| VALUE_BYTES + weight(&cell.0)).sum();
    if bytes <= SORTED_AT_ONCE || rows.len() <= 2 {
        meter.burn_bytes(bytes * rows.len().max(1).ilog2() as usize)?;
        rows.sort_unstable();
        return Ok(());
    }
    meter.burn_bytes(bytes)?;
    let (lower, _, upper) = rows.select_nth_unstable(rows.len() / 2);
    sort(lower, meter)?;
    sort(upper, meter)
}
