//! Takes a parcel apart by `docs/format.md`, and seals it again with true digests and a true checksum.

use std::collections::HashMap;

use sha2::{Digest, Sha256};
use xxhash_rust::xxh3::xxh3_64;

/// The magic bytes and the version.
pub const HEADER: usize = 22;
pub const INT: u8 = 2;
pub const TEXT: u8 = 5;
pub const BLOB: u8 = 6;
pub const LINK: u8 = 7;
pub const ARRAY: u8 = 64;
pub const LONG_TEXT: u8 = 66;
pub const LONG_ARRAY: u8 = 68;
pub const ARRAY_NODE: u8 = 70;
pub const RECORD: u8 = 74;

#[derive(Clone, PartialEq)]
pub struct Item {
    pub tag: u8,
    pub bytes: Vec<u8>,
    pub parts: Vec<Item>,
}

type Name = [u8; 20];

fn name_of(bytes: &[u8]) -> Name {
    Sha256::digest(bytes)[..20].try_into().unwrap()
}

impl Item {
    pub fn raw(tag: u8, bytes: &[u8]) -> Self {
        let bytes = bytes.into();
        let parts = Vec::new();
        Self { tag, bytes, parts }
    }

    pub fn list(tag: u8, parts: Vec<Self>) -> Self {
        let bytes = Vec::new();
        Self { tag, bytes, parts }
    }

    pub fn int(n: i64) -> Self {
        Self::raw(INT, &((n << 1) ^ (n >> 63)).to_le_bytes())
    }

    pub fn text(text: &str) -> Self {
        Self::raw(TEXT, text.as_bytes())
    }

    fn take(bytes: &mut &[u8]) -> Self {
        let tag = bytes[0];
        let digits = bytes[1..].iter().position(|byte| *byte < 0x80).unwrap() + 1;
        let len = bytes[1..=digits].iter().rev();
        let len = len.fold(0, |len, byte| len << 7 | usize::from(byte & 0x7f));
        let (mut payload, rest) = bytes[1 + digits..].split_at(len);
        *bytes = rest;
        if tag < ARRAY {
            return Self::raw(tag, payload);
        }
        let parts = std::iter::from_fn(|| (!payload.is_empty()).then(|| Self::take(&mut payload)));
        Self::list(tag, parts.collect())
    }

    fn write(&self, renamed: &HashMap<Name, Name>) -> Vec<u8> {
        let new_name = Name::try_from(&self.bytes[..]).ok();
        let new_name = new_name.and_then(|name| renamed.get(&name));
        let mut payload = new_name.map_or(self.bytes.clone(), Vec::from);
        payload.extend(self.parts.iter().flat_map(|part| part.write(renamed)));
        let mut bytes = vec![self.tag];
        let mut len = payload.len();
        while len >= 0x80 {
            bytes.push(len as u8 | 0x80);
            len >>= 7;
        }
        bytes.push(len as u8);
        bytes.extend(payload);
        bytes
    }

    fn visit(&mut self, visit: &mut dyn FnMut(&mut Self)) {
        for part in &mut self.parts {
            part.visit(visit);
        }
        visit(self);
    }
}

#[derive(Clone)]
pub struct Forgery {
    header: Vec<u8>,
    pub manifest: Vec<u8>,
    /// Each with the digest by which others link to it.
    objects: Vec<(Name, Item)>,
    /// How many of the first objects were added.
    added: usize,
}

/// Replaces each `old` in `bytes`, and tells whether there was one.
pub fn replace(bytes: &mut Vec<u8>, old: &[u8], new: &[u8]) -> bool {
    let found = (0..bytes.len()).filter(|&at| bytes[at..].starts_with(old));
    let found = Vec::from_iter(found);
    for &at in found.iter().rev() {
        bytes.splice(at..at + old.len(), new.iter().copied());
    }
    !found.is_empty()
}

impl Forgery {
    pub fn of(parcel: &[u8]) -> Self {
        let (header, body) = parcel[..parcel.len() - 8].split_at(HEADER);
        let (len, body) = body.split_first_chunk().unwrap();
        let (manifest, mut rest) = body.split_at(u64::from_le_bytes(*len) as usize);
        let mut objects = Vec::new();
        while !rest.is_empty() {
            let object = Item::take(&mut rest);
            objects.push((name_of(&object.write(&HashMap::new())), object));
        }
        Self {
            header: header.into(),
            manifest: manifest.into(),
            objects,
            added: 0,
        }
    }

    /// Adds an object that those of the parcel may link to, and gives the link.
    pub fn add(&mut self, object: Item) -> Item {
        let name = name_of(&object.write(&HashMap::new()));
        self.objects.insert(self.added, (name, object));
        self.added += 1;
        Item::raw(LINK, &name)
    }

    /// Visits each item, after its parts.
    pub fn visit(&mut self, mut visit: impl FnMut(&mut Item)) {
        for (_, object) in &mut self.objects {
            object.visit(&mut visit);
        }
    }

    #[track_caller]
    pub fn with_item(mut self, old: &Item, new: &Item) -> Self {
        let mut is_found = false;
        self.visit(|item| {
            if item == old {
                *item = new.clone();
                is_found = true;
            }
        });
        assert!(is_found);
        self
    }

    #[track_caller]
    pub fn with_label(mut self, old: &[u8], new: &[u8]) -> Self {
        assert!(replace(&mut self.manifest, old, new));
        self
    }

    pub fn seal(&self) -> Vec<u8> {
        let mut renamed = HashMap::new();
        let mut manifest = self.manifest.clone();
        let mut objects = Vec::new();
        for (name, object) in &self.objects {
            let bytes = object.write(&renamed);
            if name_of(&bytes) != *name {
                renamed.insert(*name, name_of(&bytes));
                replace(&mut manifest, name, &name_of(&bytes));
            }
            objects.extend(bytes);
        }
        let len = (manifest.len() as u64).to_le_bytes();
        let mut parcel = [&self.header, &len[..], &manifest, &objects].concat();
        parcel.extend(xxh3_64(&parcel).to_le_bytes());
        parcel
    }
}
