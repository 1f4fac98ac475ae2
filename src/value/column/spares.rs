//! The buffers of dropped columns, kept for the next ones.
//!
//! A new buffer is cleared by one thread, which also pulls it out of the caches of the others that
//! are about to fill it. For a long column that takes about as long as the filling.

use parking_lot::Mutex;

use crate::memory::Charge;
use crate::threads::BLOCK;

/// Enough for the columns that one step of a filter makes and drops.
const MAX_SPARES: usize = 4;

/// Buffers that each have a float for every particle of one population.
#[derive(Default)]
pub struct Spares(Mutex<Vec<(Vec<f64>, Charge)>>);

impl Spares {
    pub(super) fn keep(&self, buffer: Vec<f64>) {
        if buffer.len() < BLOCK {
            return;
        }
        let mut spares = self.0.lock();
        if spares.len() < MAX_SPARES {
            let charge = Charge::new(size_of_val(&buffer[..]));
            spares.push((buffer, charge));
        }
    }

    fn take(&self, len: usize) -> Option<Vec<f64>> {
        if len < BLOCK {
            return None;
        }
        let (buffer, _) = self.0.lock().pop_if(|(buffer, _)| buffer.len() == len)?;
        Some(buffer)
    }
}

/// What a column of numbers or booleans holds.
pub trait LaneItem: Copy + Default + Send + Sync {
    /// `len` items of no particular value.
    fn buffer(len: usize, _: &Spares) -> Vec<Self> {
        vec![Self::default(); len]
    }
}

impl LaneItem for i64 {}

impl LaneItem for bool {}

impl LaneItem for f64 {
    fn buffer(len: usize, spares: &Spares) -> Vec<Self> {
        spares.take(len).unwrap_or_else(|| vec![0.0; len])
    }
}
