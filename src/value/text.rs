//! Strings: inline when short, and otherwise shared and copied on write.

use std::cmp::Ordering;
use std::fmt;
use std::hash::{Hash, Hasher};
use std::ops::Range;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use rhai::ImmutableString;
use triomphe::Arc;

use crate::memory::Charge;

const INLINE: usize = 14;
/// How many characters lie between two entries of a [`CharIndex`].
const STRIDE: usize = 64;
const UNCOUNTED: usize = usize::MAX;

/// An immutable string that is cheap to clone.
#[derive(Clone)]
pub struct Text(Repr);

/// Text that fits inline always is, so the two forms never hold equal strings.
#[derive(Clone)]
enum Repr {
    /// The bytes, padded with zeros, and then their number. Arrays order as their strings do.
    Short([u8; INLINE + 1]),
    Long(Arc<Long>),
}

struct Long {
    text: String,
    chars: AtomicUsize,
    /// Made when a character beyond the first few is sought in text that is not ASCII.
    index: OnceLock<Box<CharIndex>>,
    charge: Charge,
}

/// The offset of each character whose position is a multiple of [`STRIDE`].
struct CharIndex(Vec<usize>);

impl CharIndex {
    /// Adds the offsets beyond the last that it has.
    fn extend(&mut self, text: &str) {
        let last = self.0.pop().unwrap_or(0);
        let offsets = text[last..].char_indices().step_by(STRIDE);
        self.0.extend(offsets.map(|(offset, _)| last + offset));
    }
}

impl Long {
    fn charge_for(len: usize) -> Charge {
        // A growing string keeps spare capacity.
        Charge::new(96 + len + len / 4)
    }

    /// The offset and the position of a character not far before the one at `position`.
    fn landmark(&self, position: usize) -> (usize, usize) {
        let index = self.index.get_or_init(|| {
            let mut index = CharIndex(Vec::new());
            index.extend(&self.text);
            Box::new(index)
        });
        let entry = (position / STRIDE).min(index.0.len() - 1);
        (index.0[entry], entry * STRIDE)
    }

    /// Brings the charge and the index up to date after a change from `offset` on.
    fn changed_from(&mut self, offset: usize) {
        release_spare(&mut self.text);
        self.charge = Self::charge_for(self.text.len());
        if let Some(index) = self.index.get_mut() {
            index
                .0
                .truncate(index.0.partition_point(|&entry| entry < offset));
            index.extend(&self.text);
        }
    }
}

/// A string that was cut short keeps its allocation, which its charge would not cover.
#[inline]
fn release_spare(text: &mut String) {
    if text.capacity() / 2 > text.len() + 32 {
        text.shrink_to_fit();
    }
}

impl Text {
    /// The most bytes that need no allocation.
    pub const INLINE: usize = INLINE;

    #[inline]
    pub fn as_bytes(&self) -> &[u8] {
        match &self.0 {
            Repr::Short(bytes) => &bytes[..usize::from(bytes[INLINE]).min(INLINE)],
            Repr::Long(long) => long.text.as_bytes(),
        }
    }

    #[inline]
    pub fn as_str(&self) -> &str {
        match &self.0 {
            Repr::Short(_) => std::str::from_utf8(self.as_bytes()).unwrap_or_default(),
            Repr::Long(long) => &long.text,
        }
    }

    /// The length in bytes.
    #[inline]
    pub fn len(&self) -> usize {
        self.as_bytes().len()
    }

    /// Whether it lies inline, so that [`Self::is`] misses no equal string.
    #[inline(always)]
    pub fn is_short(&self) -> bool {
        matches!(self.0, Repr::Short(_))
    }

    /// A number that no other text has, if it lies inline. Its lowest byte is 0.
    #[inline(always)]
    pub fn short_bits(&self) -> Option<u128> {
        let Repr::Short(bytes) = &self.0 else {
            return None;
        };
        let low = u64::from_le_bytes(*bytes.first_chunk()?) << 8;
        let high = u64::from_le_bytes(*bytes.last_chunk()?);
        Some(u128::from(high) << 64 | u128::from(low))
    }

    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    #[inline]
    pub fn has_prefix(&self, prefix: &Self) -> bool {
        prefix.is_empty() || self.as_bytes().starts_with(prefix.as_bytes())
    }

    /// What follows `prefix`, if it starts with that.
    #[inline]
    pub fn without_prefix(&self, prefix: &Self) -> Option<Self> {
        if prefix.is_empty() {
            return Some(self.clone());
        }
        self.strip_prefix(prefix.as_str()).map(Self::from)
    }

    #[must_use]
    pub fn followed_by(&self, more: &Self) -> Self {
        if self.is_empty() {
            return more.clone();
        }
        let mut both = self.clone();
        both.push_text(more);
        both
    }

    /// The length in characters, which a long string counts only once.
    pub fn char_count(&self) -> usize {
        let Repr::Long(long) = &self.0 else {
            let starts_char = |byte: &&u8| **byte as i8 >= -0x40;
            return self.as_bytes().iter().filter(starts_char).count();
        };
        if long.chars.load(Relaxed) == UNCOUNTED {
            long.chars.store(long.text.chars().count(), Relaxed);
        }
        long.chars.load(Relaxed)
    }

    /// Whether characters are bytes.
    #[inline]
    pub fn is_ascii(&self) -> bool {
        match &self.0 {
            Repr::Short(bytes) => bytes.is_ascii(),
            Repr::Long(long) => self.char_count() == long.text.len(),
        }
    }

    /// Where the character at `position` starts, or else the end. It takes constant time.
    #[inline]
    pub fn offset_of(&self, position: usize) -> usize {
        if position == 0 || position >= self.len() || self.is_ascii() {
            return position.min(self.len());
        }
        let (offset, passed) = match &self.0 {
            Repr::Long(long) if position >= STRIDE => long.landmark(position),
            _ => (0, 0),
        };
        match self[offset..].char_indices().nth(position - passed) {
            Some((further, _)) => offset + further,
            None => self.len(),
        }
    }

    /// The character at `position`.
    #[inline]
    pub fn char_at(&self, position: usize) -> Option<char> {
        let offset = self.offset_of(position);
        match *self.as_bytes().get(offset)? {
            byte @ ..0x80 => Some(byte.into()),
            _ => self[offset..].chars().next(),
        }
    }

    /// The characters from `start` up to `end`, as far as there are any.
    pub fn slice(&self, start: usize, end: usize) -> &str {
        &self[self.offset_of(start)..self.offset_of(end.max(start))]
    }

    /// The bytes that a change would have to copy: none if nothing else shares them.
    pub fn shared_len(&self) -> usize {
        match &self.0 {
            Repr::Long(long) if !long.is_unique() => long.text.len(),
            _ => 0,
        }
    }

    /// Appends, in place when nothing else shares the string.
    pub fn push_str(&mut self, more: &str) {
        if self.push_inline(more.as_bytes()) {
            return;
        }
        let len = self.len();
        let Some(long) = self.as_own_long() else {
            // A string that has grown once is likely to grow again.
            let mut text = String::with_capacity(len + more.len() + 32);
            text.push_str(self);
            text.push_str(more);
            *self = Self::long(text);
            return;
        };
        long.text.push_str(more);
        let chars = long.chars.get_mut();
        if *chars != UNCOUNTED {
            *chars += more.chars().count();
        }
        long.changed_from(len);
    }

    /// Like [`Self::push_str`], and quicker for short text, which is checked whenever it becomes a `str`.
    #[inline]
    pub fn push_text(&mut self, more: &Self) {
        if !self.push_inline(more.as_bytes()) {
            self.push_str(more);
        }
    }

    /// Appends the bytes of a string if the whole fits inline, and tells whether it does.
    #[inline]
    fn push_inline(&mut self, more: &[u8]) -> bool {
        let start = self.len();
        let end = start + more.len();
        match &mut self.0 {
            Repr::Short(bytes) if end <= INLINE => {
                bytes[start..end].copy_from_slice(more);
                bytes[INLINE] = end as u8;
                true
            }
            _ => false,
        }
    }

    fn as_own_long(&mut self) -> Option<&mut Long> {
        match &mut self.0 {
            Repr::Long(long) => Arc::get_mut(long),
            Repr::Short(_) => None,
        }
    }

    /// Puts `new` in the place of the bytes in `range`, which must be whole characters. If nothing
    /// else shares the string, what follows is touched only if the length changes.
    pub fn replace_range(&mut self, range: Range<usize>, new: &str) {
        let len = self.len() - range.len() + new.len();
        let Some(long) = self.as_own_long().filter(|_| len > INLINE) else {
            *self = [&self[..range.start], new, &self[range.end..]]
                .concat()
                .into();
            return;
        };
        let removed = long.text[range.clone()].chars().count();
        let added = new.chars().count();
        let chars = long.chars.get_mut();
        if *chars != UNCOUNTED {
            *chars = *chars - removed + added;
        }
        long.text.replace_range(range.clone(), new);
        if range.len() != new.len() || removed != added {
            long.changed_from(range.start);
        } else if added > 1 && !new.is_ascii() {
            long.index.take();
        }
    }

    /// Removes the last character, in place when nothing else shares the string.
    pub fn pop(&mut self) -> Option<char> {
        let last = self.chars().next_back()?;
        self.replace_range(self.len() - last.len_utf8()..self.len(), "");
        Some(last)
    }

    /// Equality in constant time, which may miss equal long strings.
    #[inline(always)]
    pub fn is(&self, other: &Self) -> bool {
        match (&self.0, &other.0) {
            (Repr::Short(a), Repr::Short(b)) => a == b,
            (Repr::Long(a), Repr::Long(b)) => Arc::ptr_eq(a, b),
            _ => false,
        }
    }

    /// The lowest 56 bits of `number` in hexadecimal, which just fit inline.
    #[inline]
    pub fn hexadecimal(number: u64) -> Self {
        let digit =
            |at: usize| b"0123456789abcdef"[(number >> (4 * (INLINE - 1 - at))) as usize & 15];
        Self(Repr::Short(std::array::from_fn(|at| {
            if at < INLINE { digit(at) } else { INLINE as u8 }
        })))
    }

    /// Inlined, so that a literal becomes a constant.
    #[inline(always)]
    fn short(text: &str) -> Option<Self> {
        let mut bytes = [0; INLINE + 1];
        bytes[..INLINE]
            .get_mut(..text.len())?
            .copy_from_slice(text.as_bytes());
        bytes[INLINE] = text.len() as u8;
        Some(Self(Repr::Short(bytes)))
    }

    fn long(text: String) -> Self {
        let charge = Long::charge_for(text.len());
        Self(Repr::Long(Arc::new(Long {
            text,
            chars: AtomicUsize::new(UNCOUNTED),
            index: OnceLock::new(),
            charge,
        })))
    }
}

impl Default for Text {
    fn default() -> Self {
        Self(Repr::Short([0; INLINE + 1]))
    }
}

impl From<&str> for Text {
    #[inline(always)]
    fn from(text: &str) -> Self {
        Self::short(text).unwrap_or_else(|| Self::long(text.into()))
    }
}

impl From<String> for Text {
    fn from(mut text: String) -> Self {
        Self::short(&text).unwrap_or_else(|| {
            release_spare(&mut text);
            Self::long(text)
        })
    }
}

impl From<ImmutableString> for Text {
    fn from(text: ImmutableString) -> Self {
        Self::short(&text).unwrap_or_else(|| Self::long(text.into_owned()))
    }
}

impl From<char> for Text {
    fn from(c: char) -> Self {
        Self::from(&*c.encode_utf8(&mut [0; 4]))
    }
}

impl std::ops::Deref for Text {
    type Target = str;

    fn deref(&self) -> &str {
        self.as_str()
    }
}

impl PartialEq for Text {
    #[inline(always)]
    fn eq(&self, other: &Self) -> bool {
        match (&self.0, &other.0) {
            (Repr::Short(a), Repr::Short(b)) => a == b,
            (Repr::Long(a), Repr::Long(b)) => Arc::ptr_eq(a, b) || a.text == b.text,
            _ => false,
        }
    }
}

impl Eq for Text {}

impl Ord for Text {
    #[inline(always)]
    fn cmp(&self, other: &Self) -> Ordering {
        let number = |bytes: &[u8; INLINE + 1]| {
            // The two words overlap by a byte, which changes no order.
            let word =
                |eight: Option<&[u8; 8]>| eight.map_or(0, |eight| u64::from_be_bytes(*eight));
            u128::from(word(bytes.first_chunk())) << 64 | u128::from(word(bytes.last_chunk()))
        };
        match (&self.0, &other.0) {
            (Repr::Short(a), Repr::Short(b)) => number(a).cmp(&number(b)),
            _ => self.as_bytes().cmp(other.as_bytes()),
        }
    }
}

impl PartialOrd for Text {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl Hash for Text {
    #[inline(always)]
    fn hash<H: Hasher>(&self, state: &mut H) {
        match &self.0 {
            // With its padding, so that the hasher has no length to branch on.
            Repr::Short(bytes) => state.write(bytes),
            Repr::Long(long) => long.text.hash(state),
        }
    }
}

impl fmt::Write for Text {
    fn write_str(&mut self, more: &str) -> fmt::Result {
        self.push_str(more);
        Ok(())
    }
}

impl fmt::Display for Text {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.as_str().fmt(f)
    }
}

/// Quotes only the start of a long text, since this is for messages.
impl fmt::Debug for Text {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let start = &self[..self.floor_char_boundary(1000)];
        let ellipsis = if start.len() < self.len() { "..." } else { "" };
        write!(f, "{}{ellipsis}", super::Quoted(start))
    }
}

impl serde::Serialize for Text {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(self)
    }
}

impl<'de> serde::Deserialize<'de> for Text {
    fn deserialize<D: serde::Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        String::deserialize(deserializer).map(Self::from)
    }
}
