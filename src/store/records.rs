//! The keys of a home, and the records that are not values.

use std::collections::BTreeMap;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use super::corrupt;
use super::values::Token;
use crate::error::{Code, Error, Result};
use crate::value::Text;
use crate::worlds::{Access, Id, Narrowing, Status, Stream, Versions};

/// A longer key of a table is stored under its hash.
pub const MAX_PLAIN_KEY: usize = 512;
/// fjall counts a record's bytes in 32 bits, also once they are compressed.
const MAX_RECORD: usize = 2 << 30;

/// Every key starts with its root's name and a zero byte, and then a letter for its kind.
pub struct Key;

impl Key {
    pub fn root(root: &str) -> Vec<u8> {
        [root.as_bytes(), b"\0"].concat()
    }

    pub fn root_of(key: &[u8]) -> &str {
        std::str::from_utf8(key.split(|&byte| byte == 0).next().unwrap_or_default())
            .unwrap_or_default()
    }

    pub fn ledger(root: &str) -> Vec<u8> {
        [root.as_bytes(), b"\0l"].concat()
    }

    pub fn receipts(root: &str) -> Vec<u8> {
        [root.as_bytes(), b"\0r"].concat()
    }

    pub fn receipt_number(key: &[u8]) -> u64 {
        key.last_chunk()
            .map_or(0, |number| u64::from_be_bytes(*number))
    }

    pub fn receipt(root: &str, number: u64) -> Vec<u8> {
        [&Self::receipts(root)[..], &number.to_be_bytes()].concat()
    }

    /// With an empty name, the prefix of all headers.
    pub fn header(root: &str, name: &str) -> Vec<u8> {
        [root.as_bytes(), b"\0w", name.as_bytes()].concat()
    }

    pub fn layer(root: &str, world: Id, layer: &str) -> Vec<u8> {
        [
            root.as_bytes(),
            b"\0t",
            &world.0.to_be_bytes(),
            layer.as_bytes(),
            b"\0",
        ]
        .concat()
    }

    pub fn entry(layer: &[u8], key: &Text) -> Vec<u8> {
        match key.len() <= MAX_PLAIN_KEY {
            true => [layer, key.as_bytes()].concat(),
            // No text starts with this byte.
            false => [layer, b"\xff", &Sha256::digest(key.as_bytes())].concat(),
        }
    }
}

/// A named world, apart from its layers.
#[derive(Serialize, Deserialize)]
pub struct Header {
    pub name: Text,
    pub id: Id,
    pub parent: Option<Id>,
    pub note: Vec<Token>,
    pub life: Life,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Life {
    Open(Box<Open>),
    Settled {
        status: Status,
        descriptor: Vec<Token>,
    },
}

#[derive(Serialize, Deserialize)]
pub struct Open {
    pub lineage: Id,
    pub purpose: Text,
    pub narrowing: Narrowing,
    pub systems: BTreeMap<Text, System>,
    /// Only a Run with a savepoint has this. Any other world draws from the seed of each opening.
    pub stream: Option<Stream>,
}

#[derive(Serialize, Deserialize)]
pub struct System {
    pub versions: Versions,
    pub access: Access,
    pub following: bool,
    pub status: Status,
}

/// One key of a layer.
#[derive(Serialize, Deserialize)]
pub struct Entry {
    /// Only if the record lies under the key's hash.
    #[serde(rename = "k", default, skip_serializing_if = "Option::is_none")]
    pub key: Option<Text>,
    /// Empty if the layer lacks a key that the one beneath it has.
    #[serde(rename = "v")]
    pub value: Vec<Token>,
}

/// A record starts with its weight: about the memory that it takes once it is read, in units of 16 bytes.
pub fn encode(record: &impl Serialize, weight: usize) -> Result<Vec<u8>> {
    let mut bytes = u32::try_from(weight / 16)
        .unwrap_or(u32::MAX)
        .to_le_bytes()
        .to_vec();
    rmp_serde::encode::write_named(&mut bytes, record)
        .map_err(|error| Error::new(Code::Io, error.to_string()))?;
    if bytes.len() > MAX_RECORD {
        return Err(Error::new(
            Code::LimitMemory,
            "a home holds no single value of more than 2 GiB",
        )
        .with_hint("spread it over several keys or variables"));
    }
    Ok(bytes)
}

pub fn weight(record: &[u8]) -> i64 {
    record
        .first_chunk()
        .map_or(0, |units| 16 * i64::from(u32::from_le_bytes(*units)))
}

/// A record without its weight.
pub fn body(record: &[u8]) -> &[u8] {
    record.get(4..).unwrap_or_default()
}

/// No record's type is recursive, so no bytes can make this go deep.
pub fn decode<T: DeserializeOwned>(record: &[u8]) -> Result<T> {
    rmp_serde::from_slice(body(record))
        .map_err(|error| corrupt(format!("a record cannot be read ({error})")))
}
