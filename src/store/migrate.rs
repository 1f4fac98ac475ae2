//! Reads a store of format 1 into the rows of the present format.
//!
//! Values go from tokens to items without being built, so this needs none of an embedder's systems
//! or codecs. There, each layer was stored key by key, as its difference from its origin.

mod journal;
mod tokens;

use std::collections::BTreeMap;

use serde::Deserialize;
use serde::de::DeserializeOwned;
use uuid::Uuid;

pub use journal::decompress_journal;

use super::database::{Database, Rows};
use super::disk::StoreTotals;
use super::folder::CommitMark;
use super::objects::Objects;
use super::records::{self, Header, LedgerTotals, OpenWorld, StoredLife, encode};
use super::tree::{EntryPosition, StoredTree};
use super::{corrupt, keys, layers};
use crate::error::Result;
use crate::value::Text;
use crate::worlds::{Amounts, Id, Receipt};
use tokens::StoredToken;

/// The format that this module reads.
pub const FORMAT: u64 = 1;
/// The key of the tally. All others start with a root's name, a zero byte and a letter.
const TALLY: &[u8] = b"\0";

#[derive(Deserialize)]
struct OldTally {
    home: Uuid,
    commit: u64,
    /// Of all other records.
    digest: u64,
}

#[derive(Deserialize)]
struct OldLedger {
    minted: Amounts,
    spent: Amounts,
    anchored: BTreeMap<Id, Amounts>,
}

#[derive(Deserialize)]
struct OldHeader {
    name: Text,
    id: Id,
    parent: Option<Id>,
    note: Vec<StoredToken>,
    life: OldLife,
}

#[derive(Deserialize)]
#[serde(rename_all = "snake_case")]
enum OldLife {
    Open(Box<OpenWorld>),
    Settled { descriptor: Vec<StoredToken> },
}

/// One key of a layer.
#[derive(Deserialize)]
struct OldEntry {
    /// Only if the record lies under the key's hash.
    #[serde(rename = "k", default)]
    key: Option<Text>,
    /// Empty if the layer lacks a key that its origin has.
    #[serde(rename = "v")]
    value: Vec<StoredToken>,
}

/// A record starts with four bytes that told its size in memory.
fn decode<T: DeserializeOwned>(record: &[u8]) -> Result<T> {
    records::unpack(record.get(4..).unwrap_or_default())
}

/// Checks the `old` store of the home `home`, and gives all the rows of the new one.
pub fn convert(old: &Database, home: Uuid, mark: CommitMark) -> Result<Rows> {
    let stored = old.get(TALLY)?;
    let stored: OldTally = decode(&stored.ok_or_else(|| corrupt("its store is empty"))?)?;
    let mut tally = StoreTotals::new(stored.home, stored.commit);
    tally.digest = stored.digest;
    // The tally is the first record.
    tally.verify(home, mark, old.scan(b"").skip(1))?;

    let nothing = Database::Memory(Rows::new());
    let mut migration = Migration {
        old,
        objects: Objects::new(&nothing),
        rows: Rows::new(),
    };
    let mut rest = keys::under(b"");
    rest.start = keys::under(TALLY).end;
    while let Some(first) = old.range(rest.clone()).next() {
        let (key, _) = first?;
        let root = key.split(|&byte| byte == 0).next().unwrap_or_default();
        let root = std::str::from_utf8(root).map_err(corrupt)?;
        migration.money_and_receipts(root)?;
        migration.worlds(root)?;
        rest.start = keys::under(&old_key(root, b"")).end;
    }

    let mut rows = migration.rows;
    let mut tally = StoreTotals::new(stored.home, stored.commit);
    for (key, row) in rows.iter().filter(|(key, _)| key.starts_with(keys::STATE)) {
        tally.add(key, row);
    }
    rows.insert(keys::TALLY.into(), encode(&tally)?);
    for (digest, object) in migration.objects.into_added() {
        rows.insert(keys::object(digest).into(), object);
    }
    Ok(rows)
}

fn old_key(root: &str, rest: &[u8]) -> Vec<u8> {
    [root.as_bytes(), b"\0", rest].concat()
}

type LayerTrees = BTreeMap<String, StoredTree>;

struct Migration<'a> {
    old: &'a Database,
    objects: Objects<'a>,
    rows: Rows,
}

impl Migration<'_> {
    fn money_and_receipts(&mut self, root: &str) -> Result<()> {
        if let Some(ledger) = self.old.get(&old_key(root, b"l"))? {
            let ledger: OldLedger = decode(&ledger)?;
            for (world, amounts) in ledger.anchored {
                let key = keys::wallet(root, world);
                self.rows.insert(key.into(), encode(&amounts)?);
            }
            let totals = encode(&LedgerTotals {
                minted: ledger.minted,
                spent: ledger.spent,
            })?;
            self.rows.insert(keys::ledger(root).into(), totals);
        }
        for row in self.old.scan(&old_key(root, b"r")) {
            let (key, record) = row?;
            let key = keys::numbered(&keys::receipts(root), keys::number_of(&key));
            let receipt: Receipt = decode(&record)?;
            self.rows.insert(key.into(), encode(&receipt)?);
        }
        Ok(())
    }

    fn worlds(&mut self, root: &str) -> Result<()> {
        let mut children = BTreeMap::<Option<Id>, Vec<Header>>::new();
        for row in self.old.scan(&old_key(root, b"w")) {
            let header = self.header(decode(&row?.1)?)?;
            match header.life {
                StoredLife::Open(_) => children.entry(header.parent).or_default().push(header),
                StoredLife::Settled(_) => self.add_header(root, &header)?,
            }
        }
        let mut parents = vec![(None, LayerTrees::new())];
        while let Some((parent, inherited)) = parents.pop() {
            for mut header in children.remove(&parent).unwrap_or_default() {
                if let StoredLife::Open(open) = &mut header.life {
                    let names = layers::names(open, parent);
                    open.layers = self.layers(root, header.id, names, &inherited)?;
                    parents.push((Some(header.id), open.layers.clone()));
                }
                self.add_header(root, &header)?;
            }
        }
        if children.is_empty() {
            Ok(())
        } else {
            Err(corrupt("a world has no parent"))
        }
    }

    fn header(&self, old: OldHeader) -> Result<Header> {
        let item = |tokens| -> Result<_> {
            let item = tokens::to_item(&self.objects, tokens)?;
            Ok(item.unwrap_or_else(super::item::unit).to_vec().into())
        };
        Ok(Header {
            name: old.name,
            id: old.id,
            parent: old.parent,
            run: item(&old.note)?,
            life: match old.life {
                OldLife::Open(open) => StoredLife::Open(open),
                OldLife::Settled { descriptor } => StoredLife::Settled(item(&descriptor)?),
            },
        })
    }

    fn add_header(&mut self, root: &str, header: &Header) -> Result<()> {
        let key = keys::header(root, &header.name);
        self.rows.insert(key.into(), header.to_row()?);
        Ok(())
    }

    fn layers(
        &self,
        root: &str,
        world: Id,
        names: Vec<String>,
        parent: &LayerTrees,
    ) -> Result<LayerTrees> {
        let mut own = LayerTrees::new();
        for name in names {
            let rest = [b"t", &world.0.to_be_bytes()[..], name.as_bytes(), b"\0"].concat();
            let origin = layers::origin(&name, &own, Some(parent)).copied();
            let tree = self.layer(&old_key(root, &rest), origin.unwrap_or_default())?;
            if tree.root.is_some() {
                own.insert(name, tree);
            }
        }
        Ok(own)
    }

    fn layer(&self, prefix: &[u8], origin: StoredTree) -> Result<StoredTree> {
        let mut changes = Vec::new();
        for row in self.old.scan(prefix) {
            let (key, record) = row?;
            let entry: OldEntry = decode(&record)?;
            let plain_key = &key[prefix.len()..];
            let key = entry.key.as_ref().map_or(plain_key, Text::as_bytes);
            let item = tokens::to_item(&self.objects, &entry.value)?;
            changes.push((EntryPosition::key(key), item));
        }
        // Those that lay under a hash are out of order.
        changes.sort_by(|a, b| a.0.cmp(&b.0));
        self.objects
            .update(origin, &changes, &mut |item, _| Ok(item.clone()))
    }
}
