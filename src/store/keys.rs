//! The keys of a store. Each starts with a letter for its kind. A root's go on with its name and a zero byte.

use std::ops::Range;

use super::objects::Digest;
use crate::worlds::Id;

pub const TALLY: &[u8] = b"t";
/// The rows that are read on opening, and that the tally's checksum covers.
pub const STATE: &[u8] = b"s";
const OBJECTS: &[u8] = b"o";
const HISTORY: &[u8] = b"h";
const RECEIPTS: &[u8] = b"r";
const DELIVERIES: &[u8] = b"d";

pub fn object(digest: Digest) -> Vec<u8> {
    [OBJECTS, &digest.0].concat()
}

/// The digest in the key of an object.
pub fn digest_of(key: &[u8]) -> Option<Digest> {
    key.strip_prefix(OBJECTS)?.try_into().ok().map(Digest)
}

/// With any kind of row that a later release adds.
pub fn all_but_objects() -> [Range<Vec<u8>>; 2] {
    let all = under(b"");
    let objects = under(OBJECTS);
    [all.start..objects.start, objects.end..all.end]
}

fn of_root(kind: &[u8], root: &str, rest: &[u8]) -> Vec<u8> {
    [kind, root.as_bytes(), b"\0", rest].concat()
}

/// The prefixes of all the rows of a root.
pub fn all_of(root: &str) -> [Vec<u8>; 4] {
    [STATE, HISTORY, RECEIPTS, DELIVERIES].map(|kind| of_root(kind, root, b""))
}

pub fn root_of(key: &[u8]) -> &str {
    let name = key.get(1..).and_then(|key| key.split(|&it| it == 0).next());
    std::str::from_utf8(name.unwrap_or_default()).unwrap_or_default()
}

pub fn ledger(root: &str) -> Vec<u8> {
    of_root(STATE, root, b"l")
}

pub fn wallets(root: &str) -> Vec<u8> {
    of_root(STATE, root, b"m")
}

pub fn wallet(root: &str, world: Id) -> Vec<u8> {
    numbered(&wallets(root), world.0)
}

pub fn headers(root: &str) -> Vec<u8> {
    of_root(STATE, root, b"w")
}

pub fn header(root: &str, name: &str) -> Vec<u8> {
    [&headers(root), name.as_bytes()].concat()
}

pub fn receipts(root: &str) -> Vec<u8> {
    of_root(RECEIPTS, root, b"")
}

/// What became of the entry `id` of an outbox.
pub fn delivery(root: &str, id: &str) -> Vec<u8> {
    of_root(DELIVERIES, root, id.as_bytes())
}

pub fn history(root: &str, world: Id) -> Vec<u8> {
    of_root(HISTORY, root, &world.0.to_be_bytes())
}

/// Such keys order as their numbers do.
pub fn numbered(prefix: &[u8], number: u64) -> Vec<u8> {
    [prefix, &number.to_be_bytes()].concat()
}

pub fn number_of(key: &[u8]) -> u64 {
    key.last_chunk().copied().map_or(0, u64::from_be_bytes)
}

pub fn numbered_range(prefix: &[u8], numbers: Range<u64>) -> Range<Vec<u8>> {
    numbered(prefix, numbers.start)..numbered(prefix, numbers.end.max(numbers.start))
}

/// All keys that start with `prefix`.
pub fn under(prefix: &[u8]) -> Range<Vec<u8>> {
    let mut end = prefix.to_vec();
    while end.pop_if(|last| *last == u8::MAX).is_some() {}
    match end.last_mut() {
        Some(last) => *last += 1,
        // No key starts with this byte.
        None => end.push(u8::MAX),
    }
    prefix.to_vec()..end
}
