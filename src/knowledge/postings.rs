//! The list of the records that have one word or one value, in order of key.
//!
//! It lies in chunks, which are quick to read through, and copies share those that they have not changed.

use triomphe::Arc;

use crate::memory::Charge;
use crate::value::Text;

/// A chunk that grows beyond this is split.
const MAX_CHUNK: usize = 256;
/// What a shared vector takes besides its items.
const HEADER_BYTES: usize = 64;

#[derive(Clone)]
pub struct Posting<P> {
    pub key: Text,
    pub payload: P,
}

/// A vector that is copied on write, and counts against the memory limit.
#[derive(Clone)]
struct SharedList<T>(Arc<(Vec<T>, Charge)>);

impl<T: Clone> SharedList<T> {
    fn new(items: Vec<T>) -> Self {
        let charge = Self::charge_for(&items);
        Self(Arc::new((items, charge)))
    }

    fn charge_for(items: &Vec<T>) -> Charge {
        Charge::new(HEADER_BYTES + items.capacity() * size_of::<T>())
    }

    fn items(&self) -> &[T] {
        &self.0.0
    }

    fn edit<R>(&mut self, change: impl FnOnce(&mut Vec<T>) -> R) -> R {
        let (items, charge) = Arc::make_mut(&mut self.0);
        let result = change(items);
        *charge = Self::charge_for(items);
        result
    }
}

/// It is never empty.
type PostingChunk<P> = SharedList<Posting<P>>;

fn lies_before<P: Clone>(chunk: &PostingChunk<P>, key: &Text) -> bool {
    chunk.items().last().is_some_and(|last| last.key < *key)
}

#[derive(Clone)]
pub struct Postings<P>(PostingStorage<P>);

#[derive(Clone)]
enum PostingStorage<P> {
    /// Most words and values occur once, and then nothing is allocated.
    One(Posting<P>),
    Many {
        chunks: SharedList<PostingChunk<P>>,
        len: usize,
    },
}

impl<P: Clone> Postings<P> {
    pub fn of(posting: Posting<P>) -> Self {
        Self(PostingStorage::One(posting))
    }

    pub fn len(&self) -> usize {
        match self.0 {
            PostingStorage::One(_) => 1,
            PostingStorage::Many { len, .. } => len,
        }
    }

    /// Adds a posting, unless its key has one, and tells whether it did.
    pub fn insert(&mut self, posting: Posting<P>) -> bool {
        match &mut self.0 {
            PostingStorage::One(only) => {
                let chunks = SharedList::new(vec![SharedList::new(vec![only.clone()])]);
                self.0 = PostingStorage::Many { chunks, len: 1 };
                self.insert(posting)
            }
            PostingStorage::Many { chunks, len } => {
                let is_new = chunks.edit(|chunks| insert_into(chunks, posting));
                *len += usize::from(is_new);
                is_new
            }
        }
    }

    /// Removes the posting of `key`, and tells whether there was one.
    pub fn remove(&mut self, key: &Text) -> bool {
        match &mut self.0 {
            PostingStorage::One(only) if only.key == *key => {
                let chunks = SharedList::new(Vec::new());
                self.0 = PostingStorage::Many { chunks, len: 0 };
                true
            }
            PostingStorage::One(_) => false,
            PostingStorage::Many { chunks, len } => {
                let was_there = chunks.edit(|chunks| remove_from(chunks, key));
                *len -= usize::from(was_there);
                was_there
            }
        }
    }

    pub fn cursor(&self) -> PostingCursor<'_, P> {
        let (current, later) = match &self.0 {
            PostingStorage::One(only) => (std::slice::from_ref(only), &[][..]),
            PostingStorage::Many { chunks, .. } => (&[][..], chunks.items()),
        };
        let mut cursor = PostingCursor { current, later };
        cursor.refill();
        cursor
    }
}

fn insert_into<P: Clone>(chunks: &mut Vec<PostingChunk<P>>, posting: Posting<P>) -> bool {
    // A new index gets its keys in order, and so fills each chunk.
    match chunks.last_mut() {
        Some(last) if !lies_before(last, &posting.key) => {}
        Some(last) if last.items().len() < MAX_CHUNK => {
            last.edit(|postings| postings.push(posting));
            return true;
        }
        _ => {
            chunks.push(SharedList::new(vec![posting]));
            return true;
        }
    }
    let place = chunks.partition_point(|chunk| lies_before(chunk, &posting.key));
    let chunk = &mut chunks[place];
    let Err(at) = chunk
        .items()
        .binary_search_by(|it| it.key.cmp(&posting.key))
    else {
        return false;
    };
    let second_half = chunk.edit(|postings| {
        postings.insert(at, posting);
        (postings.len() > MAX_CHUNK).then(|| {
            let second_half = postings.split_off(MAX_CHUNK / 2);
            postings.shrink_to_fit();
            second_half
        })
    });
    if let Some(postings) = second_half {
        chunks.insert(place + 1, SharedList::new(postings));
    }
    true
}

fn remove_from<P: Clone>(chunks: &mut Vec<PostingChunk<P>>, key: &Text) -> bool {
    let place = chunks.partition_point(|chunk| lies_before(chunk, key));
    let Some(chunk) = chunks.get_mut(place) else {
        return false;
    };
    let Ok(at) = chunk.items().binary_search_by(|it| it.key.cmp(key)) else {
        return false;
    };
    if chunk.items().len() == 1 {
        chunks.remove(place);
    } else {
        chunk.edit(|postings| postings.remove(at));
    }
    true
}

/// A place in a list, which only moves forward.
#[derive(Clone)]
pub struct PostingCursor<'a, P> {
    /// The rest of one chunk. It is empty only at the end of the list.
    current: &'a [Posting<P>],
    later: &'a [PostingChunk<P>],
}

impl<'a, P: Clone> PostingCursor<'a, P> {
    #[inline]
    fn refill(&mut self) {
        if self.current.is_empty()
            && let Some(next) = self.later.split_off_first()
        {
            self.current = next.items();
        }
    }

    #[inline]
    pub fn peek(&self) -> Option<&'a Posting<P>> {
        self.current.first()
    }

    /// Passes over the keys before `key`. It costs the logarithm of their number.
    #[inline]
    pub fn seek(&mut self, key: &Text) {
        if self.peek().is_none_or(|first| first.key >= *key) {
            return;
        }
        if self.current.last().is_some_and(|last| last.key < *key) {
            self.later = skip_while(self.later, |chunk| lies_before(chunk, key));
            self.current = &[];
            self.refill();
        }
        self.current = skip_while(self.current, |posting| posting.key < *key);
    }
}

/// Galloping search, which is quick where the place is near the start.
#[inline]
fn skip_while<T>(mut items: &[T], is_before: impl Fn(&T) -> bool) -> &[T] {
    let mut step = 1;
    while items.get(step).is_some_and(&is_before) {
        items = &items[step + 1..];
        step *= 2;
    }
    let near = &items[..step.min(items.len())];
    &items[near.partition_point(is_before)..]
}

impl<'a, P: Clone> Iterator for PostingCursor<'a, P> {
    type Item = &'a Posting<P>;

    #[inline]
    fn next(&mut self) -> Option<Self::Item> {
        let posting = self.current.split_off_first()?;
        self.refill();
        Some(posting)
    }
}
