//! The bytes of a stored value: a tag, a length, and a payload of raw bytes or of further items.

use smallvec::SmallVec;

use super::corrupt;
use super::objects::Digest;
use crate::error::{Error, Result};

/// An item that is being built or kept.
pub type Bytes = SmallVec<[u8; 24]>;

/// What an item is. The numbers are part of the format.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Tag(u8);

impl Tag {
    pub const UNIT: Self = Self(0);
    pub const BOOL: Self = Self(1);
    pub const INT: Self = Self(2);
    pub const FLOAT: Self = Self(3);
    pub const CHAR: Self = Self(4);
    pub const TEXT: Self = Self(5);
    pub const BLOB: Self = Self(6);
    /// The digest of an object, which is the item that this one stands for.
    pub const LINK: Self = Self(7);

    /// From here on, the payload is a list of items.
    pub const ARRAY: Self = Self(64);
    /// Each key before its value.
    pub const MAP: Self = Self(65);
    /// Links to blobs, which together are the bytes.
    pub const LONG_TEXT: Self = Self(66);
    pub const LONG_BLOB: Self = Self(67);
    /// The length, and a link to the root of a tree.
    pub const LONG_ARRAY: Self = Self(68);
    pub const LONG_MAP: Self = Self(69);
    /// The level, and then the entries.
    pub const ARRAY_NODE: Self = Self(70);
    pub const MAP_NODE: Self = Self(71);
    /// The index in the heap, and whether it is a constant.
    pub const CELL: Self = Self(72);
    /// The script, the name or the ordinal there, and the curried arguments or `()`.
    pub const FUNCTION: Self = Self(73);
    /// The name of its kind, and then its fields.
    pub const RECORD: Self = Self(74);
    /// An id, and its parent's or `()`.
    pub const WORLD: Self = Self(75);
    /// The lineage, the system's name, the version, and the state as a long map.
    pub const SNAPSHOT: Self = Self(76);
    /// Whether it was thrown, and the value that a `catch` block binds.
    pub const ERROR: Self = Self(77);
    /// The name of the codec of an embedder's type, and its data.
    pub const HOST: Self = Self(78);

    pub fn is_list(self) -> bool {
        self.0 >= Self::ARRAY.0
    }

    /// Whether the item is small, however much it stands for.
    pub fn is_indirect(self) -> bool {
        [
            Self::LINK,
            Self::LONG_TEXT,
            Self::LONG_BLOB,
            Self::LONG_ARRAY,
            Self::LONG_MAP,
        ]
        .contains(&self)
    }

    pub fn with(self, payload: &[u8]) -> Bytes {
        let mut bytes = Bytes::with_capacity(payload.len() + 3);
        bytes.push(self.0);
        let mut len = payload.len();
        while len >= 0x80 {
            bytes.push(len as u8 | 0x80);
            len >>= 7;
        }
        bytes.push(len as u8);
        bytes.extend_from_slice(payload);
        bytes
    }

    pub fn with_parts(self, parts: &[Bytes]) -> Bytes {
        self.with(&parts.concat())
    }
}

pub fn unit() -> Bytes {
    Tag::UNIT.with(&[])
}

pub fn boolean(holds: bool) -> Bytes {
    Tag::BOOL.with(&[holds.into()])
}

/// In zigzag order, little-endian, without the zero bytes at the end.
pub fn int(n: i64) -> Bytes {
    let zigzag = ((n << 1) ^ (n >> 63)).cast_unsigned();
    let len = 8 - zigzag.leading_zeros() as usize / 8;
    Tag::INT.with(&zigzag.to_le_bytes()[..len])
}

pub fn unsigned(n: u64) -> Bytes {
    int(n.cast_signed())
}

pub fn float(x: f64) -> Bytes {
    Tag::FLOAT.with(&x.to_le_bytes())
}

pub fn character(c: char) -> Bytes {
    Tag::CHAR.with(&u32::from(c).to_le_bytes())
}

pub fn link(digest: Digest) -> Bytes {
    Tag::LINK.with(&digest.0)
}

pub fn malformed() -> Error {
    corrupt("a value is malformed")
}

/// An item that is being read.
#[derive(Clone, Copy)]
pub struct Item<'a> {
    pub tag: Tag,
    pub payload: &'a [u8],
    /// With the tag and the length.
    pub bytes: &'a [u8],
}

impl<'a> Item<'a> {
    /// The item with which `bytes` begin.
    pub fn parse(bytes: &'a [u8]) -> Result<Self> {
        let (&tag, rest) = bytes.split_first().ok_or_else(malformed)?;
        let mut len = 0;
        for (at, &byte) in rest.iter().enumerate().take(5) {
            len |= usize::from(byte & 0x7f) << (7 * at);
            if byte < 0x80 {
                let payload = rest[at + 1..].get(..len).ok_or_else(malformed)?;
                return Ok(Self {
                    tag: Tag(tag),
                    payload,
                    bytes: &bytes[..at + 2 + len],
                });
            }
        }
        Err(malformed())
    }

    pub fn parts(self) -> Parts<'a> {
        Parts(self.payload)
    }

    pub fn fixed<const N: usize>(self) -> Result<[u8; N]> {
        self.payload.try_into().map_err(|_| malformed())
    }

    pub fn int(self) -> Result<i64> {
        let mut bytes = [0; 8];
        let used = bytes.get_mut(..self.payload.len()).ok_or_else(malformed)?;
        used.copy_from_slice(self.payload);
        let zigzag = u64::from_le_bytes(bytes);
        Ok((zigzag >> 1).cast_signed() ^ -(zigzag & 1).cast_signed())
    }

    pub fn unsigned<T: TryFrom<u64>>(self) -> Result<T> {
        let n = self.int()?.cast_unsigned();
        n.try_into().map_err(|_| malformed())
    }

    pub fn is_true(self) -> bool {
        self.payload == [1]
    }

    pub fn digest(self) -> Result<Digest> {
        self.fixed().map(Digest)
    }

    /// Adds the objects that this item links to.
    pub fn collect_links(self, links: &mut Vec<Digest>) -> Result<()> {
        let mut pending = vec![self];
        while let Some(item) = pending.pop() {
            if item.tag == Tag::LINK {
                links.push(item.digest()?);
            } else if item.tag.is_list() {
                for part in item.parts() {
                    pending.push(part?);
                }
            }
        }
        Ok(())
    }
}

/// The items of a list.
pub struct Parts<'a>(&'a [u8]);

impl<'a> Parts<'a> {
    /// The next one, which must be there.
    pub fn expect(&mut self) -> Result<Item<'a>> {
        let bytes = std::mem::take(&mut self.0);
        let item = Item::parse(bytes)?;
        self.0 = &bytes[item.bytes.len()..];
        Ok(item)
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }
}

impl<'a> Iterator for Parts<'a> {
    type Item = Result<Item<'a>>;

    fn next(&mut self) -> Option<Self::Item> {
        (!self.is_empty()).then(|| self.expect())
    }
}
