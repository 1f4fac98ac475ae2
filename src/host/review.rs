//! What a fork has changed, and the token that stands for having read it.

use sha2::{Digest, Sha256};

use super::World;
use crate::error::{Code, Error, Result};
use crate::limits::{Meter, with_stack};
use crate::value::{Array, Data, Value};
use crate::worlds::{self, Id, MergeConflict, Proposal, SystemChange};

/// How many bytes of the digest a token shows. A script must not be able to search for a second
/// diff with the same token.
const TOKEN_BYTES: usize = 16;

/// A fork's changes, as they stand.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Review {
    /// `[#{system, key, before, after}]` against the fork's basis, sorted by system and key.
    pub changes: Data,
    /// `[#{system, key, field, base, parent, child}]`, with `stale: true` on each stale read.
    pub conflicts: Data,
    /// Given this, a merge refuses with `stale_review` unless the changes and the conflicts are
    /// still these.
    pub token: String,
    /// The fork's reason, authors, checks and comments, if it has any. The token does not cover them.
    pub proposal: Option<Proposal>,
    world: Id,
}

impl Review {
    fn new(world: Id, changes: Value, conflicts: Value, proposal: Option<Proposal>) -> Self {
        let mut digest = Sha256::new_with_prefix(world.0.to_le_bytes());
        feed(&mut digest, &changes);
        feed(&mut digest, &conflicts);
        let digest = digest.finalize();
        let token = digest[..TOKEN_BYTES].iter();
        Self {
            changes: Data(changes),
            conflicts: Data(conflicts),
            token: token.map(|byte| format!("{byte:02x}")).collect(),
            proposal,
            world,
        }
    }

    /// The review for a reader who must not see the parent, which a conflict or the host's checks
    /// may quote. Its token holds only while there is no conflict.
    #[must_use]
    pub fn without_conflicts(mut self) -> Self {
        if let Some(proposal) = &mut self.proposal {
            proposal.host_checks.clear();
        }
        Self::new(
            self.world,
            self.changes.0,
            Array::new().into(),
            self.proposal,
        )
    }
}

impl World {
    /// What this fork has changed since its basis: `[#{system, key, before, after}]`.
    pub fn diff(&self) -> Result<Data> {
        self.diff_of(None)
    }

    /// Like [`Self::diff`], as Rust's types.
    pub fn changes(&self) -> Result<Vec<SystemChange>> {
        self.require_no_stopped_run()?;
        let world = self.committed()?;
        self.parent_to_settle_with()?;
        world.diff(None, &self.root_meter(Vec::new()).watchdog())
    }

    /// What stands in the way of merging this fork now, sorted by system and key.
    pub fn conflicts(&self) -> Result<Vec<MergeConflict>> {
        self.require_no_stopped_run()?;
        let world = self.committed()?;
        let parent = self.parent_to_settle_with()?.committed()?;
        let watchdog = self.root_meter(Vec::new()).watchdog();
        world.conflicts(&self.node().reads(), parent.slots(), &watchdog)
    }

    /// The changes, the conflicts with the parent, and a review token.
    pub fn review(&self) -> Result<Review> {
        self.require_no_stopped_run()?;
        self.committed()?;
        let parent = self.parent_to_settle_with()?.committed()?;
        self.review_against(&parent, &self.root_meter(Vec::new()))
    }

    fn review_against(&self, parent: &worlds::WorldState, meter: &Meter) -> Result<Review> {
        let world = self.committed()?;
        let conflicts = world.conflicts(&self.node().reads(), parent.slots(), &meter.watchdog())?;
        let conflicts = Value::from_iter(conflicts);
        meter.admit(&conflicts)?;
        let changes = changes(&world, None, meter)?;
        Ok(Review::new(
            world.id(),
            changes,
            conflicts,
            self.proposal()?,
        ))
    }

    /// Fails unless a review against `parent` would still give the token `reviewed`.
    pub(super) fn require_reviewed(
        &self,
        reviewed: &str,
        parent: &worlds::WorldState,
        meter: &Meter,
    ) -> Result<()> {
        if self.review_against(parent, meter)?.token == reviewed.trim() {
            return Ok(());
        }
        Err(Error::new(
            Code::StaleReview,
            "the fork's changes or conflicts are not the ones that this token was given for",
        )
        .with_hint("review it again, and pass the new token"))
    }

    pub(super) fn diff_of(&self, only: Option<&[String]>) -> Result<Data> {
        self.require_no_stopped_run()?;
        let world = self.committed()?;
        self.parent_to_settle_with()?;
        changes(&world, only, &self.root_meter(Vec::new())).map(Data)
    }
}

fn changes(world: &worlds::WorldState, only: Option<&[String]>, meter: &Meter) -> Result<Value> {
    let changes = Value::from_iter(world.diff(only, &meter.watchdog())?);
    meter.admit(&changes).map(|_| changes)
}

/// Feeds data to `digest` so that no two values give the same bytes.
fn feed(digest: &mut Sha256, value: &Value) {
    let mut put = |tag: u8, number: u64, bytes: &[u8]| {
        digest.update([tag]);
        digest.update(number.to_le_bytes());
        digest.update(bytes);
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
            for item in items.iter() {
                with_stack(|| feed(digest, item));
            }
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
