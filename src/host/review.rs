//! What a fork has changed, and the token that stands for having read it.

use sha2::{Digest, Sha256};

use super::World;
use crate::value::{Array, Code, Data, Error, Meter, Result, Value, with_stack};
use crate::worlds::{self, builtin::KB};

/// How many bytes of the digest a token shows. A script must not be able to search for a second
/// diff with the same token.
const TOKEN_BYTES: usize = 16;

/// A fork's changes, as they stand.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Review {
    /// `[#{system, key, before, after}]` against the fork's basis, sorted by system and key.
    pub changes: Data,
    /// `[#{system, key, field, base, parent, child}]`.
    pub conflicts: Data,
    /// Given this, a merge refuses with `stale_review` if the changes are no longer these.
    pub token: String,
}

impl World {
    /// What this fork has changed since its basis: `[#{system, key, before, after}]`.
    pub fn diff(&self) -> Result<Data> {
        self.diff_of(None)
    }

    /// The changes, the conflicts with the parent, and a review token.
    pub fn review(&self) -> Result<Review> {
        self.require_no_stopped_run()?;
        let (world, meter) = (self.committed()?, &mut self.root_meter(Vec::new()));
        let parent = self.parent_to_settle_with()?.committed()?;
        let conflicts = Value::from_iter(world.conflicts(&parent.slots, None, &meter.watch())?);
        meter.admit(&conflicts)?;
        let changes = changes(&world, None, meter)?;
        Ok(Review {
            token: token(&world, &changes),
            changes: Data(changes),
            conflicts: Data(conflicts),
        })
    }

    pub(super) fn diff_of(&self, only: Option<&[String]>) -> Result<Data> {
        self.require_no_stopped_run()?;
        let world = self.committed()?;
        self.parent_to_settle_with()?;
        changes(&world, only, &self.root_meter(Vec::new())).map(Data)
    }
}

fn changes(world: &worlds::World, only: Option<&[String]>, meter: &Meter) -> Result<Value> {
    let changes = world.diff(only, &meter.watch())?;
    meter.admit(&changes).map(|_| changes)
}

pub(super) fn require_unchanged(
    world: &worlds::World,
    reviewed: &str,
    meter: &Meter,
) -> Result<()> {
    if token(world, &changes(world, None, meter)?) == reviewed.trim() {
        return Ok(());
    }
    Err(Error::new(
        Code::StaleReview,
        "the fork's changes are not the ones that this token was given for",
    )
    .with_hint("read its `diff` again, and pass the new token"))
}

fn token(world: &worlds::World, changes: &Value) -> String {
    let mut digest = Sha256::new_with_prefix(world.id.0.to_le_bytes());
    feed(&mut digest, changes);
    // A diff shows a deleted key as it shows one that holds `()`.
    for change in changes.as_array().into_iter().flat_map(Array::iter) {
        let key = change
            .as_map()
            .and_then(|change| change.field("key")?.as_text());
        digest.update([u8::from(
            key.zip(world.table(KB).ok())
                .is_some_and(|(key, kb)| kb.get(key).is_some()),
        )]);
    }
    digest.finalize()[..TOKEN_BYTES]
        .iter()
        .map(|byte| format!("{byte:02x}"))
        .collect()
}

/// Feeds data to `digest` so that no two values give the same bytes.
fn feed(digest: &mut Sha256, value: &Value) {
    let mut put = |tag: u8, number: u64, bytes: &[u8]| {
        [&[tag][..], &number.to_le_bytes(), bytes]
            .into_iter()
            .for_each(|part| digest.update(part));
    };
    match value {
        Value::Bool(holds) => put(1, (*holds).into(), &[]),
        Value::Int(n) => put(2, n.cast_unsigned(), &[]),
        Value::Float(x) => put(3, x.to_bits(), &[]),
        Value::Char(c) => put(4, (*c).into(), &[]),
        Value::Text(text) => put(5, text.len() as u64, text.as_bytes()),
        Value::Blob(blob) => put(6, blob.bytes().len() as u64, blob.bytes()),
        Value::Array(items) => {
            put(7, items.len() as u64, &[]);
            with_stack(|| items.iter().for_each(|item| feed(digest, item)));
        }
        Value::Map(entries) => {
            put(8, entries.len() as u64, &[]);
            for (key, item) in entries.iter() {
                feed(digest, &key.clone().into());
                with_stack(|| feed(digest, item));
            }
        }
        _ => put(0, 0, &[]),
    }
}
