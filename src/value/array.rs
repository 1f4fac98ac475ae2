//! Arrays whose copies share chunks, so that the first write after a fork copies little.
//!
//! An array is flat while it is short, or while it holds only scalars and is not copied. Otherwise
//! it is a [`Trie`]. A copy of a long flat array is a trie that reads from the original whatever it
//! has not changed, and it becomes flat again once half of it is its own.

mod trie;

use std::mem::ManuallyDrop;
use std::ops::Range;

use triomphe::Arc;

use super::shape::ShapeCache;
use super::{Shape, VALUE_BYTES, Value};
use crate::memory::{Charge, drop_nested};
use trie::Trie;

/// The most items of a short array, which is copied whole.
const SHORT: usize = 128;
/// The most items that lie flat. Moving them cannot be interrupted, and this many take milliseconds.
const MAX_FLAT: usize = 1 << 22;
/// How many items a flat array can shift in the time that a trie moves one.
const SHIFTS_PER_MOVE: usize = 16;

/// A sequence of values, copied on write.
#[derive(Clone)]
pub struct Array(Arc<Items>);

struct Items {
    /// All the items, or none if there is a trie. More than [`SHORT`] are all scalars.
    flat: Vec<Value>,
    trie: Option<Box<Trie>>,
    shape: ShapeCache,
    charge: Charge,
}

impl Items {
    #[inline]
    fn charge_for(capacity: usize) -> Charge {
        Charge::new(size_of::<Self>() + 24 + capacity * VALUE_BYTES)
    }

    /// Makes room for `more` flat items.
    fn reserve(&mut self, more: usize) {
        let len = self.flat.len();
        if len + more > self.flat.capacity() {
            // Spare room counts against the memory limit, so a long array keeps less of it.
            let spare = if len < SHORT { len.max(4) } else { len / 2 };
            self.flat.reserve_exact(more.max(spare));
            self.charge = Self::charge_for(self.flat.capacity());
        }
    }

    /// Gives back the room of a flat array that has shrunk.
    #[inline]
    fn trim(&mut self) {
        if self.flat.capacity() / 4 > self.flat.len() + SHORT {
            self.flat.shrink_to(2 * self.flat.len());
            self.charge = Self::charge_for(self.flat.capacity());
        }
    }

    /// Whether it is flat, and may stay so with `more` added.
    fn stays_flat_with(&self, more: &[Value]) -> bool {
        let len = self.flat.len() + more.len();
        let are_scalars = |values: &[Value]| values.iter().all(Value::is_scalar);
        let holds_scalars = || self.flat.len() > SHORT || are_scalars(&self.flat);
        self.trie.is_none()
            && (len <= SHORT || (len <= MAX_FLAT && are_scalars(more) && holds_scalars()))
    }

    #[cold]
    fn flatten_if_possible(&mut self) {
        let Some(trie) = &mut self.trie else { return };
        trie.forget_new_leaves();
        let mut items = trie.range(0..trie.len());
        if trie.len() <= SHORT || (trie.len() <= MAX_FLAT && items.clone().all(Value::is_scalar)) {
            self.flat = items.by_ref().cloned().collect();
            self.charge = Self::charge_for(self.flat.capacity());
            self.trie = None;
        }
    }

    /// The trie that is to be changed, unless the array is flat or had better be.
    #[inline]
    fn trie_to_edit(&mut self) -> Option<&mut Trie> {
        if self.trie.as_ref()?.is_mostly_new() {
            self.flatten_if_possible();
        }
        self.trie.as_deref_mut()
    }

    #[inline(never)]
    fn get_mut_in_trie(&mut self, index: usize) -> Option<&mut Value> {
        self.trie.as_mut()?.get_mut(index)
    }

    #[inline(never)]
    fn scalar_slot_in_trie(&mut self, index: usize) -> Option<&mut Value> {
        if self.trie_to_edit().is_some() {
            return self.trie.as_mut()?.get_mut(index);
        }
        self.flat.get_mut(index)
    }
}

impl Drop for Items {
    #[inline]
    fn drop(&mut self) {
        if self.trie.is_none()
            && (self.flat.len() > SHORT || self.flat.iter().all(Value::is_scalar))
        {
            self.flat.drain(..).for_each(std::mem::forget);
        } else {
            drop_nested((std::mem::take(&mut self.flat), self.trie.take()));
        }
    }
}

impl Array {
    pub fn new() -> Self {
        Self::of_parts(Vec::new(), None)
    }

    #[inline]
    fn of_parts(flat: Vec<Value>, trie: Option<Box<Trie>>) -> Self {
        Self(Arc::new(Items {
            charge: Items::charge_for(flat.capacity()),
            flat,
            trie,
            shape: ShapeCache::default(),
        }))
    }

    #[inline(always)]
    fn edit(&mut self) -> &mut Items {
        if !self.0.is_unique() {
            self.unshare();
        }
        let items = Arc::get_mut(&mut self.0).expect("nothing else can share what we borrow");
        items.shape.reset();
        items
    }

    #[cold]
    #[inline(never)]
    fn unshare(&mut self) {
        let Items { flat, trie, .. } = &*self.0;
        *self = match trie {
            Some(trie) => Self::of_parts(Vec::new(), Some(trie.clone())),
            None if flat.len() > SHORT => return self.become_trie(),
            None => {
                // A copy is made in order to change it, most often by a push.
                let mut copy = Vec::with_capacity((flat.len() + 1).max(4));
                copy.extend_from_slice(flat);
                Self::of_parts(copy, None)
            }
        };
    }

    #[cold]
    fn become_trie(&mut self) {
        *self = Self::of_parts(Vec::new(), Some(Box::new(Trie::of_flat(self))));
    }

    fn edit_as_trie(&mut self) -> &mut Trie {
        if self.0.trie.is_none() {
            self.become_trie();
        }
        self.edit().trie.as_mut().expect("it has just become one")
    }

    #[inline(always)]
    pub fn len(&self) -> usize {
        match &self.0.trie {
            None => self.0.flat.len(),
            Some(trie) => trie.len(),
        }
    }

    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// The items, if they lie together.
    #[inline]
    pub fn as_flat(&self) -> Option<&[Value]> {
        self.0.trie.is_none().then_some(&self.0.flat)
    }

    #[inline(always)]
    pub fn get(&self, index: usize) -> Option<&Value> {
        match self.0.flat.get(index) {
            Some(item) => Some(item),
            None => self.0.trie.as_ref()?.get(index),
        }
    }

    /// An item that may be replaced by anything. [`Self::set`] is quicker for a long array.
    #[inline]
    pub fn get_mut(&mut self, index: usize) -> Option<&mut Value> {
        if self.0.flat.len() > SHORT {
            self.become_trie();
        }
        let items = self.edit();
        if index < items.flat.len() {
            return items.flat.get_mut(index);
        }
        items.get_mut_in_trie(index)
    }

    /// An item that the caller replaces by a scalar, or else leaves as it is.
    #[inline(always)]
    pub fn scalar_slot(&mut self, index: usize) -> Option<&mut Value> {
        let items = self.edit();
        if index < items.flat.len() {
            return items.flat.get_mut(index);
        }
        items.scalar_slot_in_trie(index)
    }

    /// Replaces the item at `index`, if there is one.
    pub fn set(&mut self, index: usize, value: Value) {
        let slot = if value.is_scalar() {
            self.scalar_slot(index)
        } else {
            self.get_mut(index)
        };
        if let Some(slot) = slot {
            slot.overwrite(value);
        }
    }

    #[inline(always)]
    pub fn push(&mut self, value: Value) {
        // If it needed dropping on a panic, it would have to be built in memory and then moved.
        let value = ManuallyDrop::new(value);
        let Items { flat, trie, .. } = self.edit();
        if flat.len() < flat.capacity()
            && (flat.len() < SHORT || (flat.len() > SHORT && value.is_scalar()))
        {
            flat.push(ManuallyDrop::into_inner(value));
        } else if let Some(tail) = trie.as_mut().and_then(|trie| trie.tail_with_room()) {
            tail.push(ManuallyDrop::into_inner(value));
        } else {
            self.push_beyond_room(ManuallyDrop::into_inner(value));
        }
    }

    #[inline(never)]
    fn push_beyond_room(&mut self, value: Value) {
        let items = self.edit();
        if let Some(trie) = items.trie_to_edit() {
            trie.push(value);
        } else if items.stays_flat_with(std::slice::from_ref(&value)) {
            items.reserve(1);
            items.flat.push(value);
        } else {
            self.edit_as_trie().push(value);
        }
    }

    pub fn pop(&mut self) -> Option<Value> {
        let items = self.edit();
        if let Some(trie) = items.trie_to_edit() {
            return trie.pop();
        }
        items.trim();
        items.flat.pop()
    }

    /// Removes the first item without moving many others, so that an array can be a queue.
    pub fn pop_front(&mut self) -> Option<Value> {
        let items = self.edit();
        if items.trie_to_edit().is_none() && items.flat.len() <= SHORT {
            return (!items.flat.is_empty()).then(|| items.flat.remove(0));
        }
        self.edit_as_trie().pop_front()
    }

    /// Adds `count` copies of `item` at the end.
    pub fn pad(&mut self, count: usize, item: &Value) {
        let items = self.edit();
        let len = items.flat.len().saturating_add(count);
        let holds_scalars = items.flat.iter().take(SHORT).all(Value::is_scalar);
        if items.trie.is_none() && item.is_scalar() && holds_scalars && len <= MAX_FLAT {
            items.reserve(count);
            items.flat.resize(len, item.clone());
        } else {
            self.extend(std::iter::repeat_n(item.clone(), count));
        }
    }

    /// Drops the items from `len` on.
    pub fn truncate(&mut self, len: usize) {
        while self.len() > len {
            self.pop();
        }
    }

    /// How many items stay in the array and yet must be moved if `range` becomes `count` others.
    pub fn moved_by_splice(&self, range: &Range<usize>, count: usize) -> usize {
        if range.len() == count {
            return 0;
        }
        range.start.min(self.len() - range.end)
    }

    /// Puts `new` in the place of `range`, which must lie within the array.
    pub fn splice(&mut self, range: Range<usize>, new: Vec<Value>) {
        if range.len() == new.len() {
            for (index, value) in range.zip(new) {
                self.set(index, value);
            }
            return;
        }
        let before = range.start;
        let after = self.len() - range.end;
        if before + after < range.len() {
            let head = self.range(0..before).cloned();
            let tail = self.range(range.end..self.len()).cloned();
            *self = head.chain(new).chain(tail).collect();
            return;
        }
        let items = self.edit();
        let is_flat = items.trie_to_edit().is_none();
        if is_flat && after <= SHORT + SHIFTS_PER_MOVE * before && items.stays_flat_with(&new) {
            items.reserve(new.len().saturating_sub(range.len()));
            items.flat.splice(range, new);
            items.trim();
        } else if after <= before {
            let kept = Vec::from_iter((0..after).map_while(|_| self.pop()));
            self.truncate(before);
            self.extend(new.into_iter().chain(kept.into_iter().rev()));
        } else {
            let trie = self.edit_as_trie();
            let kept = Vec::from_iter((0..before).map_while(|_| trie.pop_front()));
            for _ in range {
                trie.pop_front();
            }
            for value in kept.into_iter().chain(new).rev() {
                trie.push_front(value);
            }
        }
    }

    pub fn iter(&self) -> impl Iterator<Item = &Value> + Clone {
        self.range(0..self.len())
    }

    /// The items in `range`, as far as there are any.
    #[inline]
    pub fn range(&self, range: Range<usize>) -> impl Iterator<Item = &Value> + Clone {
        let range = range.start..range.end.min(self.len());
        match &self.0.trie {
            Some(trie) => trie.range(range),
            None => trie::Runs::of(self.0.flat.get(range).unwrap_or_default()),
        }
    }

    /// The indices at which the two arrays do not hold the very same value. Shared chunks are
    /// skipped.
    pub fn changed_indices(&self, other: &Self) -> Vec<usize> {
        let all = 0..self.len().max(other.len());
        let spans = match (&self.0.trie, &other.0.trie) {
            _ if self.address() == other.address() => Vec::new(),
            (Some(a), Some(b)) => a.unshared_with(b),
            _ => vec![all],
        };
        let differs = |&index: &usize| match (self.get(index), other.get(index)) {
            (Some(a), Some(b)) => !a.is(b),
            _ => true,
        };
        spans.into_iter().flatten().filter(differs).collect()
    }

    /// Identifies the allocation, which copies share until one is changed.
    #[inline]
    pub fn address(&self) -> usize {
        Arc::as_ptr(&self.0) as usize
    }

    pub(super) fn shape_of_items(&self, depth: u32) -> Option<Shape> {
        let Items {
            flat, trie, shape, ..
        } = &*self.0;
        match trie {
            Some(trie) => shape.get_or(|| trie.shape(depth)),
            None if flat.len() > SHORT
                || (flat.len() <= 8 && flat.iter().all(Value::is_scalar)) =>
            {
                Some(Shape::of_slots(flat.len()))
            }
            None => shape.get_or(|| Shape::of_all(flat, depth)),
        }
    }
}

impl Default for Array {
    fn default() -> Self {
        Self::new()
    }
}

impl Extend<Value> for Array {
    fn extend<I: IntoIterator<Item = Value>>(&mut self, values: I) {
        let mut values = values.into_iter().peekable();
        let expected = values.size_hint().0;
        let Some(first) = values.peek() else { return };
        let items = self.edit();
        let len = items.flat.len().saturating_add(expected);
        let may_fit = len <= SHORT || (len <= MAX_FLAT && first.is_scalar());
        if may_fit && items.trie.is_none() {
            items.reserve(expected);
        }
        for value in values {
            self.push(value);
        }
    }
}

impl FromIterator<Value> for Array {
    #[inline]
    fn from_iter<I: IntoIterator<Item = Value>>(values: I) -> Self {
        let values = values.into_iter();
        if values.size_hint().1.is_some_and(|most| most <= SHORT) {
            return Self::of_parts(values.collect(), None);
        }
        let mut array = Self::new();
        array.extend(values);
        array
    }
}
