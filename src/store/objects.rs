//! Objects: items that are stored under their own digest, so that equal ones are stored once.

use std::borrow::Cow;
use std::cell::RefCell;

use fastcdc::v2020::FastCDC;
use fjall::Slice;
use foldhash::HashMap;
use serde::{Deserialize, Serialize};
use sha2::{Digest as _, Sha256};

use super::corrupt;
use super::database::Database;
use super::item::{self, Bytes, Item, Tag, malformed};
use super::keys;
use crate::error::Result;

/// A longer item is an object of its own.
const MAX_INLINE: usize = 1024;
/// A longer text or blob is cut where its content says, so that an edit leaves most chunks alone.
const MAX_CHUNK: usize = 32 << 10;
const MEAN_CHUNK: usize = 8 << 10;
const MIN_CHUNK: usize = 2 << 10;

/// The first 160 bits of a SHA-256. Scripts choose the content, so a quicker hash would not do.
#[derive(Clone, Copy, Default, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Digest(#[serde(with = "serde_bytes")] pub [u8; Self::BYTES]);

impl Digest {
    pub const BYTES: usize = 20;

    fn of(bytes: &[u8]) -> Self {
        let mut digest = Self::default();
        digest
            .0
            .copy_from_slice(&Sha256::digest(bytes)[..Self::BYTES]);
        digest
    }
}

/// Objects that the store may lack.
pub type NewObjects = HashMap<Digest, Slice>;

/// The objects of a store, with those that one commit adds.
pub struct Objects<'a> {
    database: &'a Database,
    added: RefCell<NewObjects>,
}

impl<'a> Objects<'a> {
    pub fn new(database: &'a Database) -> Self {
        Self {
            database,
            added: RefCell::default(),
        }
    }

    pub fn get(&self, digest: Digest) -> Result<Slice> {
        if let Some(added) = self.added.borrow().get(&digest) {
            return Ok(added.clone());
        }
        let stored = self.database.get(&keys::object(digest))?;
        stored
            .filter(|bytes| Digest::of(bytes) == digest)
            .ok_or_else(|| corrupt("a value is missing or altered"))
    }

    pub fn add(&self, item: &[u8]) -> Digest {
        let digest = Digest::of(item);
        let mut added = self.added.borrow_mut();
        added.entry(digest).or_insert_with(|| item.into());
        digest
    }

    pub fn into_added(self) -> NewObjects {
        self.added.into_inner()
    }

    /// Makes `item` an object, and gives the link to it.
    pub fn link(&self, item: &[u8]) -> Bytes {
        item::link(self.add(item))
    }

    /// `item` itself if it is short enough to lie inside another, and otherwise a link to it.
    pub fn shorten(&self, item: Bytes) -> Bytes {
        if item.len() <= MAX_INLINE {
            item
        } else {
            self.link(&item)
        }
    }

    /// The item that `item` stands for.
    pub fn follow<'b>(&self, item: &'b [u8]) -> Result<Cow<'b, [u8]>> {
        let parsed = Item::parse(item)?;
        if parsed.tag == Tag::LINK {
            Ok(self.get(parsed.digest()?)?.to_vec().into())
        } else {
            Ok(item.into())
        }
    }

    pub fn text(&self, utf8: &[u8]) -> Bytes {
        self.chunked(utf8, Tag::TEXT, Tag::LONG_TEXT)
    }

    pub fn blob(&self, bytes: &[u8]) -> Bytes {
        self.chunked(bytes, Tag::BLOB, Tag::LONG_BLOB)
    }

    fn chunked(&self, bytes: &[u8], short: Tag, long: Tag) -> Bytes {
        if bytes.len() <= MAX_CHUNK {
            return self.shorten(short.with(bytes));
        }
        let mut links = Vec::new();
        for chunk in FastCDC::new(bytes, MIN_CHUNK, MEAN_CHUNK, MAX_CHUNK) {
            let chunk = Tag::BLOB.with(&bytes[chunk.offset..][..chunk.length]);
            links.extend_from_slice(&self.link(&chunk));
        }
        self.shorten(long.with(&links))
    }

    /// The content of a text or a blob, in any of their forms.
    pub fn content<'b>(&self, item: Item<'b>) -> Result<Cow<'b, [u8]>> {
        match item.tag {
            Tag::TEXT | Tag::BLOB => Ok(item.payload.into()),
            Tag::LINK => {
                let object = self.get(item.digest()?)?;
                Ok(self.content(Item::parse(&object)?)?.into_owned().into())
            }
            Tag::LONG_TEXT | Tag::LONG_BLOB => {
                let mut bytes = Vec::new();
                for link in item.parts() {
                    let chunk = self.get(link?.digest()?)?;
                    bytes.extend_from_slice(Item::parse(&chunk)?.payload);
                }
                bytes.shrink_to_fit();
                Ok(bytes.into())
            }
            _ => Err(malformed()),
        }
    }
}
