//! Strings: inline when short, and otherwise shared with Rhai without a copy.

use std::cmp::Ordering;
use std::fmt;
use std::hash::{Hash, Hasher};
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use rhai::ImmutableString;
use triomphe::Arc;

use crate::memory::Charge;

const INLINE: usize = 14;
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
    text: ImmutableString,
    chars: AtomicUsize,
    charge: Charge,
}

impl Long {
    fn charge_for(len: usize) -> Charge {
        // A growing string keeps spare capacity.
        Charge::new(96 + len + len / 4)
    }
}

/// A string that was cut short keeps its allocation, which its charge would not cover.
fn release_spare(text: &mut ImmutableString) {
    if let Some(text) = text
        .get_mut()
        .filter(|text| text.capacity() / 2 > text.len() + 32)
    {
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

    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// The length in characters, which a long string counts only once.
    pub fn char_count(&self) -> usize {
        let Repr::Long(long) = &self.0 else {
            return self.as_str().chars().count();
        };
        if long.chars.load(Relaxed) == UNCOUNTED {
            long.chars.store(long.text.chars().count(), Relaxed);
        }
        long.chars.load(Relaxed)
    }

    /// Whether characters are bytes, so that finding one takes constant time.
    pub fn is_ascii(&self) -> bool {
        self.char_count() == self.len()
    }

    /// The characters from `start` up to `end`, as far as there are any.
    pub fn slice(&self, start: usize, end: usize) -> &str {
        let text = self.as_str();
        let skip = |text: &str, count: usize| {
            if self.is_ascii() {
                count.min(text.len())
            } else {
                text.char_indices()
                    .nth(count)
                    .map_or(text.len(), |(at, _)| at)
            }
        };
        let rest = &text[skip(text, start)..];
        &rest[..skip(rest, end.saturating_sub(start))]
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
        let len = self.len() + more.len();
        match &mut self.0 {
            Repr::Short(bytes) if len <= INLINE => {
                bytes[len - more.len()..len].copy_from_slice(more.as_bytes());
                bytes[INLINE] = len as u8;
                return;
            }
            Repr::Long(long) => {
                if let Some(long) = Arc::get_mut(long) {
                    long.text.make_mut().push_str(more);
                    long.charge = Long::charge_for(len);
                    let chars = long.chars.get_mut();
                    *chars = chars.saturating_add(more.chars().count());
                    return;
                }
            }
            Repr::Short(_) => {}
        }
        *self = [self.as_str(), more].concat().into();
    }

    /// Removes the last character, in place when nothing else shares the string.
    pub fn pop(&mut self) -> Option<char> {
        let last = self.chars().next_back()?;
        let len = self.len() - last.len_utf8();
        if let Repr::Long(long) = &mut self.0
            && len > INLINE
            && let Some(long) = Arc::get_mut(long)
        {
            long.text.make_mut().truncate(len);
            release_spare(&mut long.text);
            long.charge = Long::charge_for(len);
            let chars = long.chars.get_mut();
            *chars -= usize::from(*chars != UNCOUNTED);
        } else {
            *self = self.as_str()[..len].into();
        }
        Some(last)
    }

    /// Gives the string to Rhai, which may then change it in place if nothing else shares it.
    pub fn into_rhai(self) -> ImmutableString {
        match &self.0 {
            Repr::Short(_) => self.as_str().into(),
            Repr::Long(long) => long.text.clone(),
        }
    }

    /// Whether this is the very string that `string` points to, or a short equal one.
    pub fn is_rhai(&self, string: &ImmutableString) -> bool {
        match &self.0 {
            Repr::Short(_) => self.as_bytes() == string.as_bytes(),
            Repr::Long(long) => long.text.ptr_eq(string),
        }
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

    fn long(text: ImmutableString) -> Self {
        let charge = Long::charge_for(text.len());
        Self(Repr::Long(Arc::new(Long {
            text,
            chars: AtomicUsize::new(UNCOUNTED),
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
    fn from(text: String) -> Self {
        Self::short(&text).unwrap_or_else(|| Self::long(text.into()))
    }
}

impl From<ImmutableString> for Text {
    fn from(mut text: ImmutableString) -> Self {
        release_spare(&mut text);
        Self::short(&text).unwrap_or_else(|| Self::long(text))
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
            (word(bytes.first_chunk()), word(bytes.last_chunk()))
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
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.as_bytes().hash(state);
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
