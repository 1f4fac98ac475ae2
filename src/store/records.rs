//! The rows that are not objects. Each lists the objects that it needs, and goes on in MessagePack
//! with named fields, so that a later release can add optional ones.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;
use std::sync::Arc;

use fjall::Slice;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_bytes::ByteBuf;

use super::corrupt;
use super::item::Item;
use super::objects::Digest;
use super::tree::StoredTree;
use crate::error::{Code, Error, Result};
use crate::value::Text;
use crate::worlds::{Access, Amounts, Id, Narrowing, Stamp, Status, Stream, Versions};
use crate::worlds::{Authors, Escrow, Proposal};

/// A named world.
#[derive(Serialize, Deserialize)]
pub struct Header {
    pub name: Text,
    pub id: Id,
    pub parent: Option<Id>,
    /// The record of its Run or `()`, as an item.
    pub run: ByteBuf,
    pub life: StoredLife,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum StoredLife {
    Open(Box<OpenWorld>),
    /// With its descriptor, as an item.
    Settled(ByteBuf),
}

#[derive(Serialize, Deserialize)]
pub struct OpenWorld {
    pub lineage: Id,
    pub purpose: Text,
    pub narrowing: Narrowing,
    pub systems: BTreeMap<Text, StoredSlot>,
    /// How many built-in systems there were, which tells one that it was denied from one that is newer.
    #[serde(default)]
    pub built_in: Option<usize>,
    #[serde(default)]
    pub authors: Authors,
    #[serde(default)]
    pub proposal: Option<Proposal>,
    /// Only a Run with a savepoint has this. Any other world draws from the seed of each opening.
    pub stream: Option<Stream>,
    /// Only a fork that is packed has this.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub escrow: Option<Arc<Escrow>>,
    /// Those that are not empty.
    #[serde(default)]
    pub layers: BTreeMap<String, StoredTree>,
    /// The number of the store's commit that gave it its basis.
    #[serde(default)]
    pub based_at: u64,
    /// The ids of the commits that are kept.
    #[serde(default)]
    pub history: Range<u64>,
}

#[derive(Serialize, Deserialize)]
pub struct StoredSlot {
    pub versions: Versions,
    pub access: Access,
    pub following: bool,
    pub status: Status,
}

impl Header {
    pub fn to_row(&self) -> Result<Slice> {
        let mut links = Vec::new();
        Item::parse(&self.run)?.collect_links(&mut links)?;
        match &self.life {
            StoredLife::Open(open) => links.extend(open.layers.values().filter_map(|it| it.root)),
            StoredLife::Settled(descriptor) => {
                Item::parse(descriptor)?.collect_links(&mut links)?
            }
        }
        encode_with_links(self, links)
    }
}

/// The part of a ledger that belongs to no one world.
#[derive(Default, Serialize, Deserialize)]
pub struct LedgerTotals {
    pub minted: Amounts,
    pub spent: Amounts,
}

/// One step in a world's history.
#[derive(Serialize, Deserialize)]
pub struct StoredCommit {
    /// In seconds since 1970.
    pub time: f64,
    pub stamp: Stamp,
    /// Each system that it changed, with a few words on how.
    pub summaries: BTreeMap<Text, String>,
    /// The systems that were not empty, as it found them and as it left them.
    pub before: BTreeMap<Text, StoredTree>,
    pub after: BTreeMap<Text, StoredTree>,
}

impl StoredCommit {
    pub fn systems(&self) -> BTreeSet<Text> {
        self.before
            .keys()
            .chain(self.after.keys())
            .cloned()
            .collect()
    }

    pub fn merges_a_proposal(&self) -> bool {
        let merged = self.stamp.merged.as_ref();
        merged.is_some_and(|fork| fork.proposal.is_some())
    }

    /// A system before and after.
    pub fn trees_of(&self, system: &Text) -> [StoredTree; 2] {
        [&self.before, &self.after].map(|trees| trees.get(system).copied().unwrap_or_default())
    }

    pub fn to_row(&self) -> Result<Slice> {
        let trees = self.before.values().chain(self.after.values());
        encode_with_links(self, trees.filter_map(|tree| tree.root).collect())
    }
}

/// The row of a record that needs no object.
pub fn encode(record: &impl Serialize) -> Result<Slice> {
    encode_with_links(record, Vec::new())
}

fn encode_with_links(record: &impl Serialize, mut links: Vec<Digest>) -> Result<Slice> {
    links.sort();
    links.dedup();
    let mut row = (links.len() as u32).to_le_bytes().to_vec();
    row.extend(links.iter().flat_map(|digest| digest.0));
    rmp_serde::encode::write_named(&mut row, record)
        .map_err(|error| Error::new(Code::Io, error.to_string()))?;
    Ok(row.into())
}

/// The bytes of a row's links, and its record.
fn split(row: &[u8]) -> Result<(&[u8], &[u8])> {
    let parts = row.split_first_chunk().and_then(|(count, rest)| {
        let count = u32::from_le_bytes(*count) as usize;
        rest.split_at_checked(count.checked_mul(Digest::BYTES)?)
    });
    parts.ok_or_else(|| corrupt("a record is cut short"))
}

/// The objects that a row needs.
pub fn links(row: &[u8]) -> Result<impl Iterator<Item = Digest>> {
    Ok(split(row)?.0.as_chunks().0.iter().copied().map(Digest))
}

pub fn decode<T: DeserializeOwned>(row: &[u8]) -> Result<T> {
    unpack(split(row)?.1)
}

pub fn unpack<T: DeserializeOwned>(bytes: &[u8]) -> Result<T> {
    rmp_serde::from_slice(bytes)
        .map_err(|error| corrupt(format!("a record cannot be read ({error})")))
}
