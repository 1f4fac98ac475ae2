//! Arrays whose copies share chunks, so that the first write after a fork copies little.
//!
//! The last items lie in a flat tail, which is all that a small array has. The rest lie in a trie
//! of fixed-size leaves.

use std::ops::Range;

use triomphe::Arc;

use super::shape::ShapeCache;
use super::{Shape, VALUE_BYTES, Value};
use crate::memory::Charge;
use crate::memory::{drop_nested, unshare};

const BITS: u32 = 5;
const WIDTH: usize = 1 << BITS;
const MASK: usize = WIDTH - 1;

/// A sequence of values, copied on write.
#[derive(Clone)]
pub struct Array(Arc<Items>);

struct Items {
    tail: Vec<Value>,
    root: ArrayNode,
    /// How many slots the trie holds: a multiple of `WIDTH`.
    rooted: usize,
    /// How many leading slots were emptied by `pop_front`. Zero while there is no trie.
    start: usize,
    /// The bits of an index below those that choose the root's child.
    shift: u32,
    shape: ShapeCache,
    charge: Charge,
}

#[derive(Clone, Default)]
enum ArrayNode {
    #[default]
    Empty,
    Leaf(Arc<Chunk<Value>>),
    Branch(Arc<Chunk<ArrayNode>>),
}

/// A write touches the count of references and the shape, so the two lie in one cache line.
#[derive(Clone)]
#[repr(C)]
struct Chunk<T> {
    shape: ShapeCache,
    _charge: Charge,
    slots: [T; WIDTH],
}

impl<T: Clone + Default> Chunk<T> {
    fn new(slots: impl IntoIterator<Item = T>) -> Arc<Self> {
        let mut slots = slots.into_iter();
        Arc::new(Self {
            slots: std::array::from_fn(|_| slots.next().unwrap_or_default()),
            shape: ShapeCache::default(),
            _charge: Charge::new(size_of::<Self>()),
        })
    }

    #[inline(always)]
    fn edit(chunk: &mut Arc<Self>) -> &mut [T; WIDTH] {
        let chunk = unshare(chunk);
        chunk.shape.reset();
        &mut chunk.slots
    }
}

impl Chunk<Value> {
    /// A leaf of the `WIDTH` values that it takes out of `full`.
    fn taking(full: &mut Vec<Value>) -> Arc<Self> {
        let mut slots = [const { Value::Unit }; WIDTH];
        slots.swap_with_slice(full);
        full.drain(..).for_each(std::mem::forget);
        Arc::new(Self {
            slots,
            shape: ShapeCache::default(),
            _charge: Charge::new(size_of::<Self>()),
        })
    }
}

impl ArrayNode {
    #[inline(always)]
    fn leaf(&self, mut shift: u32, slot: usize) -> &[Value] {
        let mut node = self;
        loop {
            match node {
                Self::Leaf(leaf) => return &leaf.slots,
                Self::Branch(branch) => node = &branch.slots[(slot >> shift) & MASK],
                Self::Empty => return &[],
            }
            shift = shift.wrapping_sub(BITS);
        }
    }

    /// The place of the leaf that holds `slot`, making branches on the way as needed.
    #[inline]
    fn leaf_place(&mut self, mut shift: u32, slot: usize) -> &mut Self {
        let mut node = self;
        while shift > 0 {
            if !matches!(node, Self::Branch(_)) {
                *node = Self::Branch(Chunk::new([]));
            }
            if let Self::Branch(branch) = node {
                node = &mut Chunk::edit(branch)[(slot >> shift) & MASK];
            }
            shift -= BITS;
        }
        node
    }

    /// Drops the leaves and the branches that lie wholly before `slot`.
    fn prune(&mut self, shift: u32, slot: usize) {
        if let Self::Branch(branch) = self {
            let children = Chunk::edit(branch);
            let at = (slot >> shift) & MASK;
            children[..at].fill(Self::Empty);
            children[at].prune(shift - BITS, slot);
        }
    }

    fn shape(&self, depth: u32) -> Option<Shape> {
        match self {
            Self::Empty => Some(Shape::EMPTY),
            Self::Leaf(leaf) => leaf.shape.get_or(|| Shape::of_all(&leaf.slots, depth)),
            Self::Branch(branch) => branch.shape.get_or(|| {
                (branch.slots.iter())
                    .try_fold(Shape::EMPTY, |all, n| Some(all.and(n.shape(depth)?)))
            }),
        }
    }

    /// Collects the slots of the leaves that two tries of one height do not share.
    fn differing(&self, other: &Self, shift: u32, first: usize, out: &mut Vec<Range<usize>>) {
        match (self, other) {
            (Self::Empty, Self::Empty) => {}
            (Self::Leaf(a), Self::Leaf(b)) if Arc::ptr_eq(a, b) => {}
            (Self::Branch(a), Self::Branch(b)) if Arc::ptr_eq(a, b) => {}
            (Self::Branch(a), Self::Branch(b)) => {
                for (at, (a, b)) in a.slots.iter().zip(&b.slots).enumerate() {
                    a.differing(b, shift - BITS, first + (at << shift), out);
                }
            }
            _ => out.push(first..first + (WIDTH << shift)),
        }
    }
}

impl Items {
    fn charge_for(capacity: usize) -> Charge {
        Charge::new(size_of::<Self>() + 24 + capacity * VALUE_BYTES)
    }

    fn root_tail(&mut self) {
        if self.rooted == WIDTH << self.shift {
            self.root = ArrayNode::Branch(Chunk::new([std::mem::take(&mut self.root)]));
            self.shift += BITS;
        }
        *self.root.leaf_place(self.shift, self.rooted) =
            ArrayNode::Leaf(Chunk::taking(&mut self.tail));
        self.rooted += WIDTH;
    }

    fn unroot_tail(&mut self) {
        self.rooted -= WIDTH;
        if let ArrayNode::Leaf(leaf) = std::mem::take(self.root.leaf_place(self.shift, self.rooted))
        {
            self.tail.extend(Arc::unwrap_or_clone(leaf).slots);
            self.charge = Self::charge_for(self.tail.capacity());
        }
        if self.start >= self.rooted {
            self.tail.drain(..self.start - self.rooted);
            self.flatten();
        }
    }

    /// Drops a trie that holds no items.
    fn flatten(&mut self) {
        self.root = ArrayNode::Empty;
        self.rooted = 0;
        self.start = 0;
        self.shift = 0;
    }
}

impl Clone for Items {
    fn clone(&self) -> Self {
        // A copy is made in order to change it, most often by a push.
        let mut tail = Vec::with_capacity((self.tail.len() + 1).min(WIDTH));
        tail.extend_from_slice(&self.tail);
        let charge = Self::charge_for(tail.capacity());
        Self {
            tail,
            root: self.root.clone(),
            shape: ShapeCache::default(),
            charge,
            ..*self
        }
    }
}

impl Drop for Items {
    #[inline]
    fn drop(&mut self) {
        drop_nested((
            std::mem::take(&mut self.tail),
            std::mem::take(&mut self.root),
        ));
    }
}

impl Array {
    pub fn new() -> Self {
        Self::flat(Vec::new())
    }

    fn flat(tail: Vec<Value>) -> Self {
        let charge = Items::charge_for(tail.capacity());
        let shape = ShapeCache::default();
        Self(Arc::new(Items {
            tail,
            root: ArrayNode::Empty,
            rooted: 0,
            start: 0,
            shift: 0,
            shape,
            charge,
        }))
    }

    #[inline(always)]
    fn edit(&mut self) -> &mut Items {
        let items = unshare(&mut self.0);
        items.shape.reset();
        items
    }

    #[inline]
    pub fn len(&self) -> usize {
        self.0.rooted + self.0.tail.len() - self.0.start
    }

    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// The items, if they are so few that they lie together.
    #[inline(always)]
    pub fn as_flat(&self) -> Option<&[Value]> {
        (self.0.rooted == 0).then_some(&self.0.tail)
    }

    #[inline(always)]
    pub fn get(&self, index: usize) -> Option<&Value> {
        let items = &*self.0;
        let slot = index.checked_add(items.start)?;
        match slot.checked_sub(items.rooted) {
            Some(at) => items.tail.get(at),
            None => items.root.leaf(items.shift, slot).get(slot & MASK),
        }
    }

    #[inline]
    pub fn get_mut(&mut self, index: usize) -> Option<&mut Value> {
        let items = self.edit();
        let slot = index.checked_add(items.start)?;
        match slot.checked_sub(items.rooted) {
            Some(at) => items.tail.get_mut(at),
            None => match items.root.leaf_place(items.shift, slot) {
                ArrayNode::Leaf(leaf) => Some(&mut Chunk::edit(leaf)[slot & MASK]),
                _ => None,
            },
        }
    }

    #[inline]
    pub fn push(&mut self, value: Value) {
        let items = self.edit();
        if items.tail.len() == WIDTH {
            items.root_tail();
        } else if items.tail.len() == items.tail.capacity() {
            items.tail.reserve(1);
            items.charge = Items::charge_for(items.tail.capacity());
        }
        items.tail.push(value);
    }

    pub fn pop(&mut self) -> Option<Value> {
        let items = self.edit();
        if items.tail.is_empty() && items.rooted > 0 {
            items.unroot_tail();
        }
        items.tail.pop()
    }

    /// Removes the first item without moving the others, so that an array can be a queue.
    pub fn pop_front(&mut self) -> Option<Value> {
        if self.0.rooted == 0 {
            return (!self.is_empty()).then(|| self.edit().tail.remove(0));
        }
        let first = self.get_mut(0)?.take();
        let items = self.edit();
        items.start += 1;
        if items.start == items.rooted {
            items.flatten();
        } else if items.start.is_multiple_of(WIDTH) {
            items.root.prune(items.shift, items.start);
        }
        Some(first)
    }

    /// Removes the items from `at` on, and gives them in order.
    pub fn split_off(&mut self, at: usize) -> Vec<Value> {
        let mut rest: Vec<_> = (at..self.len()).map_while(|_| self.pop()).collect();
        rest.reverse();
        rest
    }

    pub fn iter(&self) -> impl Iterator<Item = &Value> + Clone {
        self.range(0..self.len())
    }

    /// The items in `range`, as far as there are any.
    pub fn range(&self, range: Range<usize>) -> impl Iterator<Item = &Value> + Clone {
        let end = range.end.min(self.len()) + self.0.start;
        Iter {
            items: &self.0,
            run: [].iter(),
            slots: range.start.saturating_add(self.0.start)..end,
        }
    }

    /// The indices at which the two arrays do not hold the very same value. Shared chunks are
    /// skipped.
    pub fn changed_indices(&self, other: &Self) -> Vec<usize> {
        let a = &*self.0;
        let b = &*other.0;
        let mut spans = Vec::new();
        let alike = a.start == 0 && b.start == 0 && a.shift == b.shift;
        let rooted = if alike { a.rooted.min(b.rooted) } else { 0 };
        if rooted > 0 {
            a.root.differing(&b.root, a.shift, 0, &mut spans);
        }
        let same = |at| {
            self.get(at)
                .zip(other.get(at))
                .is_some_and(|(a, b)| a.is(b))
        };
        (spans
            .into_iter()
            .flat_map(|span| span.start..span.end.min(rooted)))
        .chain(rooted..self.len().max(other.len()))
        .filter(|&at| !same(at))
        .collect()
    }

    /// Identifies the allocation, which copies share until one is changed.
    #[inline]
    pub fn address(&self) -> usize {
        Arc::as_ptr(&self.0) as usize
    }

    pub(super) fn shape_of_items(&self, depth: u32) -> Option<Shape> {
        let items = &*self.0;
        items
            .shape
            .get_or(|| Some(Shape::of_all(&items.tail, depth)?.and(items.root.shape(depth)?)))
    }
}

#[derive(Clone)]
struct Iter<'a> {
    items: &'a Items,
    run: std::slice::Iter<'a, Value>,
    /// The slots that follow the current run.
    slots: Range<usize>,
}

impl<'a> Iterator for Iter<'a> {
    type Item = &'a Value;

    #[inline]
    fn next(&mut self) -> Option<&'a Value> {
        if self.run.len() == 0 && !self.slots.is_empty() {
            let items = self.items;
            let slot = self.slots.start;
            let run = match slot.checked_sub(items.rooted) {
                Some(at) => items.tail.get(at..)?,
                None => items.root.leaf(items.shift, slot).get(slot & MASK..)?,
            };
            self.run = run[..run.len().min(self.slots.len())].iter();
            self.slots.start += self.run.len();
        }
        self.run.next()
    }

    fn size_hint(&self) -> (usize, Option<usize>) {
        let len = self.run.len() + self.slots.len();
        (len, Some(len))
    }
}

impl Default for Array {
    fn default() -> Self {
        Self::new()
    }
}

impl Extend<Value> for Array {
    fn extend<I: IntoIterator<Item = Value>>(&mut self, values: I) {
        let mut values = values.into_iter().fuse();
        while let Some(value) = values.next() {
            self.push(value);
            let items = self.edit();
            let room = items.tail.capacity().min(WIDTH) - items.tail.len();
            items.tail.extend(values.by_ref().take(room));
        }
    }
}

impl FromIterator<Value> for Array {
    #[inline]
    fn from_iter<I: IntoIterator<Item = Value>>(values: I) -> Self {
        let mut values = values.into_iter().fuse();
        let mut array = Self::flat(values.by_ref().take(WIDTH).collect());
        array.extend(values);
        array
    }
}
