//! The persistent form of an array: a trie of fixed-size leaves, with the last items in a tail.

use std::hint::black_box;
use std::ops::Range;

use triomphe::Arc;

use super::{Array, SHORT};
use crate::memory::{Charge, unshare};
use crate::value::shape::ShapeCache;
use crate::value::{Shape, VALUE_BYTES, Value};

const BITS: u32 = 5;
const WIDTH: usize = 1 << BITS;
const MASK: usize = WIDTH - 1;

/// The items lie in the slots from `start` up to `rooted`, and then in the tail.
pub struct Trie {
    root: TrieNode,
    /// The bits of a slot below those that choose the root's child.
    shift: u32,
    start: usize,
    /// A multiple of `WIDTH`.
    rooted: usize,
    tail: Vec<Value>,
    original: Option<Original>,
    /// How many leaves it has made since it was copied.
    new_leaves: usize,
    _charge: Charge,
}

/// The long flat array that stands in for each missing leaf. It holds only scalars, so what has
/// been overwritten in it keeps nothing alive.
#[derive(Clone)]
struct Original {
    array: Array,
    first_slot: usize,
}

impl Original {
    /// The items of the leaf that holds `slot`.
    #[inline]
    fn leaf(&self, slot: usize) -> Option<&[Value; WIDTH]> {
        let first = (slot & !MASK).checked_sub(self.first_slot)?;
        self.array.0.flat.get(first..)?.first_chunk()
    }
}

#[derive(Clone, Default)]
enum TrieNode {
    #[default]
    Missing,
    Leaf(Arc<TrieChunk<Value>>),
    Branch(Arc<TrieChunk<TrieNode>>),
}

/// A write touches the count of references and the shape, so the two lie in one cache line.
#[derive(Clone)]
#[repr(C)]
struct TrieChunk<T: ChunkSlot> {
    shape: ShapeCache,
    _charge: Charge,
    slots: [T; WIDTH],
}

/// What a chunk holds.
trait ChunkSlot: Clone + Default {
    /// Starts to load the memory that dropping it will change.
    fn prefetch(&self) {}
}

impl ChunkSlot for TrieNode {}

impl ChunkSlot for Value {
    #[inline(always)]
    fn prefetch(&self) {
        match self {
            Self::Array(array) => _ = black_box(array.0.is_unique()),
            Self::Map(map) => _ = black_box(map.is_unique()),
            _ => {}
        }
    }
}

impl<T: ChunkSlot> Drop for TrieChunk<T> {
    // Loads miss the cache side by side, where atomic decrements would miss it one after another.
    fn drop(&mut self) {
        for slot in &self.slots {
            slot.prefetch();
        }
    }
}

impl<T: ChunkSlot> TrieChunk<T> {
    fn new(slots: [T; WIDTH]) -> Arc<Self> {
        Arc::new(Self {
            slots,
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

impl TrieNode {
    /// The place of the leaf that holds `slot`, making branches on the way as needed.
    #[inline]
    fn leaf_place(&mut self, mut shift: u32, slot: usize) -> &mut Self {
        let mut node = self;
        while shift > 0 {
            if !matches!(node, Self::Branch(_)) {
                *node = Self::Branch(TrieChunk::new(Default::default()));
            }
            if let Self::Branch(branch) = node {
                node = &mut TrieChunk::edit(branch)[(slot >> shift) & MASK];
            }
            shift -= BITS;
        }
        node
    }

    /// Drops the leaves and the branches that lie wholly before `slot`.
    fn prune(&mut self, shift: u32, slot: usize) {
        if let Self::Branch(branch) = self {
            let children = TrieChunk::edit(branch);
            let at = (slot >> shift) & MASK;
            children[..at].fill(Self::Missing);
            children[at].prune(shift - BITS, slot);
        }
    }

    /// The shape of what its items hold, without their own slots.
    fn shape(&self, depth: u32) -> Option<Shape> {
        match self {
            Self::Missing => Some(Shape::EMPTY),
            Self::Leaf(leaf) => leaf
                .shape
                .get_or(|| Some(Shape::of_all(&leaf.slots, depth)?.without_slots(WIDTH))),
            Self::Branch(branch) => branch.shape.get_or(|| {
                let mut all = Shape::EMPTY;
                for child in &branch.slots {
                    all = all.and(child.shape(depth)?);
                }
                Some(all)
            }),
        }
    }

    /// Collects the slots of the leaves that two tries of one height do not share.
    fn differing(&self, other: &Self, shift: u32, first: usize, out: &mut Vec<Range<usize>>) {
        match (self, other) {
            (Self::Missing, Self::Missing) => {}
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

impl Clone for Trie {
    fn clone(&self) -> Self {
        let mut tail = Vec::with_capacity(WIDTH);
        tail.extend_from_slice(&self.tail);
        Self {
            root: self.root.clone(),
            tail,
            original: self.original.clone(),
            new_leaves: 0,
            _charge: self._charge.clone(),
            ..*self
        }
    }
}

impl Trie {
    /// A trie of the items of a flat array, in constant time.
    pub fn of_flat(array: &Array) -> Self {
        let mut trie = Self {
            root: TrieNode::Missing,
            shift: 0,
            start: 0,
            rooted: 0,
            tail: Vec::with_capacity(WIDTH),
            original: None,
            new_leaves: 0,
            _charge: Charge::new(size_of::<Self>() + WIDTH * VALUE_BYTES),
        };
        let items = &array.0.flat;
        if items.len() > SHORT {
            trie.rooted = items.len() & !MASK;
            while trie.capacity() < trie.rooted {
                trie.shift += BITS;
            }
            trie.original = Some(Original {
                array: array.clone(),
                first_slot: 0,
            });
        }
        for item in &items[trie.rooted..] {
            trie.push(item.clone());
        }
        trie.forget_new_leaves();
        trie
    }

    /// How many slots the root spans.
    fn capacity(&self) -> usize {
        WIDTH << self.shift
    }

    #[inline(always)]
    pub fn len(&self) -> usize {
        self.rooted + self.tail.len() - self.start
    }

    /// Whether the leaves that it has made have paid for a pass over all of it.
    #[inline]
    pub fn is_mostly_new(&self) -> bool {
        self.new_leaves * WIDTH > self.len() / 2 + SHORT / 2
    }

    pub fn forget_new_leaves(&mut self) {
        self.new_leaves = 0;
    }

    #[inline(always)]
    fn leaf(&self, slot: usize) -> Option<&[Value; WIDTH]> {
        let mut node = &self.root;
        let mut shift = self.shift;
        while let TrieNode::Branch(branch) = node {
            node = &branch.slots[slot.wrapping_shr(shift) & MASK];
            shift = shift.wrapping_sub(BITS);
        }
        match node {
            TrieNode::Leaf(leaf) => Some(&leaf.slots),
            _ => self.original.as_ref()?.leaf(slot),
        }
    }

    #[inline]
    fn leaf_mut(&mut self, slot: usize) -> &mut [Value; WIDTH] {
        let place = self.root.leaf_place(self.shift, slot);
        if let TrieNode::Missing = place {
            std::hint::cold_path();
            let items = self
                .original
                .as_ref()
                .and_then(|original| original.leaf(slot));
            *place = TrieNode::Leaf(TrieChunk::new(items.cloned().unwrap_or_default()));
            self.new_leaves += 1;
        }
        let TrieNode::Leaf(leaf) = place else {
            unreachable!("the lowest level holds no branch");
        };
        if !leaf.is_unique() {
            self.new_leaves += 1;
        }
        TrieChunk::edit(leaf)
    }

    #[inline]
    pub fn get(&self, index: usize) -> Option<&Value> {
        let slot = index.checked_add(self.start)?;
        match slot.checked_sub(self.rooted) {
            Some(at) => self.tail.get(at),
            None => Some(&self.leaf(slot)?[slot & MASK]),
        }
    }

    #[inline]
    pub fn get_mut(&mut self, index: usize) -> Option<&mut Value> {
        let slot = index.checked_add(self.start)?;
        match slot.checked_sub(self.rooted) {
            Some(at) => self.tail.get_mut(at),
            None => Some(&mut self.leaf_mut(slot)[slot & MASK]),
        }
    }

    /// The last items, if one more can join them.
    #[inline(always)]
    pub fn tail_with_room(&mut self) -> Option<&mut Vec<Value>> {
        (self.tail.len() < WIDTH.min(self.tail.capacity())).then_some(&mut self.tail)
    }

    #[inline]
    pub fn push(&mut self, value: Value) {
        if self.tail.len() == WIDTH {
            self.root_tail();
        }
        self.tail.push(value);
    }

    fn root_tail(&mut self) {
        if self.rooted == self.capacity() {
            self.deepen(0);
        }
        let mut slots = [const { Value::Unit }; WIDTH];
        slots.swap_with_slice(&mut self.tail);
        self.tail.drain(..).for_each(std::mem::forget);
        *self.root.leaf_place(self.shift, self.rooted) = TrieNode::Leaf(TrieChunk::new(slots));
        self.rooted += WIDTH;
        self.new_leaves += 1;
    }

    /// Adds a level, in which the old root is the child at `position`.
    fn deepen(&mut self, position: usize) {
        let offset = position * self.capacity();
        let mut children = <[TrieNode; WIDTH]>::default();
        children[position] = std::mem::take(&mut self.root);
        self.root = TrieNode::Branch(TrieChunk::new(children));
        self.shift += BITS;
        self.start += offset;
        self.rooted += offset;
        if let Some(original) = &mut self.original {
            original.first_slot += offset;
        }
    }

    pub fn pop(&mut self) -> Option<Value> {
        if self.tail.is_empty() && self.rooted > self.start {
            self.unroot_tail();
        }
        self.tail.pop()
    }

    fn unroot_tail(&mut self) {
        self.rooted -= WIDTH;
        let slots = std::mem::take(self.leaf_mut(self.rooted));
        *self.root.leaf_place(self.shift, self.rooted) = TrieNode::Missing;
        let removed = self.start.saturating_sub(self.rooted);
        self.tail.extend(slots.into_iter().skip(removed));
        if self.start >= self.rooted {
            self.drop_root();
        }
    }

    /// Drops a root that holds no items.
    fn drop_root(&mut self) {
        self.root = TrieNode::Missing;
        self.shift = 0;
        self.start = 0;
        self.rooted = 0;
        self.original = None;
    }

    pub fn pop_front(&mut self) -> Option<Value> {
        if self.start == self.rooted {
            return (!self.tail.is_empty()).then(|| self.tail.remove(0));
        }
        let first = self.get_mut(0)?.take();
        self.start += 1;
        if self.start == self.rooted {
            self.drop_root();
        } else if self.start.is_multiple_of(WIDTH) {
            self.root.prune(self.shift, self.start);
        }
        Some(first)
    }

    pub fn push_front(&mut self, value: Value) {
        if self.start == 0 {
            self.deepen(WIDTH / 2);
        }
        self.start -= 1;
        let slot = self.start;
        self.leaf_mut(slot)[slot & MASK] = value;
    }

    /// The items in `range`, which must not reach beyond the last.
    pub fn range(&self, range: Range<usize>) -> Runs<'_> {
        Runs {
            run: [].iter(),
            trie: Some(self),
            slots: range.start.saturating_add(self.start)..range.end + self.start,
        }
    }

    /// Spans of indices outside which the two hold the very same values.
    pub fn unshared_with(&self, other: &Self) -> Vec<Range<usize>> {
        let layout = |trie: &Self| {
            let original = trie.original.as_ref();
            let original = original.map(|original| (original.array.address(), original.first_slot));
            (trie.start, trie.shift, original)
        };
        let mut spans = Vec::new();
        let mut compared = 0;
        if self.start == 0 && layout(self) == layout(other) {
            compared = self.rooted.min(other.rooted);
            self.root.differing(&other.root, self.shift, 0, &mut spans);
        }
        for span in &mut spans {
            span.end = span.end.min(compared);
        }
        spans.push(compared..self.len().max(other.len()));
        spans
    }

    pub fn shape(&self, depth: u32) -> Option<Shape> {
        let rooted = self
            .root
            .shape(depth)?
            .and(Shape::of_slots(self.rooted - self.start));
        Some(rooted.and(Shape::of_all(&self.tail, depth)?))
    }
}

/// Goes through items, one contiguous run after another.
#[derive(Clone)]
pub struct Runs<'a> {
    run: std::slice::Iter<'a, Value>,
    trie: Option<&'a Trie>,
    /// The slots that follow the current run.
    slots: Range<usize>,
}

impl<'a> Runs<'a> {
    #[inline]
    pub fn of(items: &'a [Value]) -> Self {
        Self {
            run: items.iter(),
            trie: None,
            slots: 0..0,
        }
    }

    fn start_next_run(&mut self) -> Option<()> {
        let trie = self.trie?;
        let slot = self.slots.start;
        let run = match slot.checked_sub(trie.rooted) {
            Some(at) => trie.tail.get(at..)?,
            None => &trie.leaf(slot)?[slot & MASK..],
        };
        self.run = run[..run.len().min(self.slots.len())].iter();
        self.slots.start += self.run.len();
        Some(())
    }
}

impl<'a> Iterator for Runs<'a> {
    type Item = &'a Value;

    #[inline]
    fn next(&mut self) -> Option<&'a Value> {
        if self.run.len() == 0 && !self.slots.is_empty() {
            self.start_next_run()?;
        }
        self.run.next()
    }

    fn size_hint(&self) -> (usize, Option<usize>) {
        let len = self.run.len() + self.slots.len();
        (len, Some(len))
    }
}
