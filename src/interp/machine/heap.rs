//! The captured variables of one interpreter.

use crate::limits::Meter;
use crate::value::{Array, Cell, Value};

/// Allocations between two collections, at the least.
const MIN_PERIOD: u32 = 1024;
const END: i64 = -1;

/// Stands in the register of a variable that does not exist.
pub const UNBOUND: Cell = Cell {
    index: u32::MAX,
    constant: true,
};

/// A persistent array of variables. A free slot holds the index of the next free one.
#[derive(Clone)]
pub struct Heap {
    pub(super) slots: Array,
    pub(super) first_free: i64,
    until_collection: u32,
    /// The most memory that has been seen free since the heap was last crowded.
    pub(super) room: usize,
}

impl Default for Heap {
    fn default() -> Self {
        Self::restored(Array::new(), END)
    }
}

impl Heap {
    pub(super) fn restored(slots: Array, first_free: i64) -> Self {
        Self {
            slots,
            first_free,
            until_collection: MIN_PERIOD,
            room: usize::MAX,
        }
    }

    #[inline(always)]
    pub fn get(&self, cell: Cell) -> &Value {
        self.slots
            .get(cell.index as usize)
            .unwrap_or(const { &Value::Unit })
    }

    /// The value of a register, which may stand for a captured variable.
    #[inline(always)]
    pub fn resolve<'a>(&'a self, register: &'a Value) -> &'a Value {
        let Value::Cell(cell) = register else {
            return register;
        };
        std::hint::cold_path();
        self.get(*cell)
    }

    /// The variable in a register, unless it is a captured constant.
    #[inline(always)]
    pub fn resolve_mut<'a>(&'a mut self, register: &'a mut Value) -> Option<&'a mut Value> {
        let Value::Cell(cell) = *register else {
            return Some(register);
        };
        if cell.constant {
            None
        } else {
            self.get_mut(cell)
        }
    }

    #[inline]
    pub fn replace(&mut self, cell: Cell, value: Value) -> Value {
        self.get_mut(cell)
            .map_or(Value::Unit, |slot| std::mem::replace(slot, value))
    }

    #[inline(never)]
    pub fn get_mut(&mut self, cell: Cell) -> Option<&mut Value> {
        self.slots.get_mut(cell.index as usize)
    }

    /// A copy for a computation that may be started many times, and should not collect each time.
    pub fn rested(&self) -> Self {
        Self {
            until_collection: self.until_collection.max(MIN_PERIOD),
            ..self.clone()
        }
    }

    pub fn allocate_constant(&mut self, value: Value) -> Cell {
        Cell {
            constant: true,
            ..self.allocate(value)
        }
    }

    pub fn allocate(&mut self, value: Value) -> Cell {
        self.age(1);
        let variable = |index| Cell {
            index,
            constant: false,
        };
        match u32::try_from(self.first_free) {
            Ok(index) => {
                self.first_free = self.replace(variable(index), value).as_int().unwrap_or(END);
                variable(index)
            }
            Err(_) => {
                self.slots.push(value);
                variable(self.slots.len() as u32 - 1)
            }
        }
    }

    /// Leaves the free slots unused until the next collection.
    pub(super) fn forget_free_slots(&mut self) {
        self.first_free = END;
    }

    /// Brings the next collection closer, as if `allocations` had been made.
    pub fn age(&mut self, allocations: u32) {
        self.until_collection = self.until_collection.saturating_sub(allocations);
    }

    #[inline]
    pub fn is_due(&self) -> bool {
        self.until_collection == 0
    }

    /// Whether an eighth of the free memory has gone, perhaps to garbage here.
    pub fn is_crowded(&mut self, meter: &Meter) -> bool {
        if self.slots.is_empty() {
            return false;
        }
        let free = meter.room();
        self.room = self.room.max(free).min(meter.memory_limit());
        free < self.room - self.room / 8
    }

    /// Frees every slot that is not `live`, and tells whether that released any memory. Marking
    /// them took `work` steps, which the next period must pay for.
    pub fn sweep(&mut self, live: &[bool], work: usize) -> bool {
        let len = live
            .iter()
            .rposition(|&live| live)
            .map_or(0, |last| last + 1);
        let mut released = len < self.slots.len();
        if released {
            self.slots.truncate(len);
        }
        self.first_free = END;
        for index in (0..len).rev().filter(|&index| !live[index]) {
            let cell = Cell {
                index: index as u32,
                constant: false,
            };
            let link = Value::Int(self.first_free);
            // A slot that is already right stays shared with the forks.
            if !self.get(cell).is(&link) {
                released |= !self.replace(cell, link).is_scalar();
            }
            self.first_free = index as i64;
        }
        self.until_collection = u32::try_from(work.max(len / 2))
            .unwrap_or(u32::MAX)
            .max(MIN_PERIOD);
        released
    }

    /// Like `clone_from`, but leaves alone what the two already share.
    #[inline]
    pub fn copy_from(&mut self, source: &Self) {
        if self.slots.address() != source.slots.address() {
            self.slots = source.slots.clone();
        }
        self.first_free = source.first_free;
        self.until_collection = source.until_collection;
        self.room = source.room;
    }
}
