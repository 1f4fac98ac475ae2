//! Making the call that an entry of an outbox stands for.
//!
//! An entry can lie in many worlds, and come back by a revert. So whether it was sent is kept with
//! the receipts, under the entry's id, which is also the call's key.

use std::collections::HashSet;

use super::attempt::{Attempt, Price};
use super::dispatch::show_call;
use super::{Callee, Invocation};
use crate::error::{Code, Error, Remedy, Result};
use crate::limits::Meter;
use crate::value::{Data, Table, Value};
use crate::worlds::systems::outbox::id_of;
use crate::worlds::{Receipt, ReceiptOutcome, ResumeData, Tree, WorldState};

/// What the host allows when it sends an outbox.
#[derive(Clone, Copy, Debug, Default)]
#[must_use]
pub struct SendOptions {
    approves: bool,
    retries: bool,
}

impl SendOptions {
    /// Sending stops at a call that needs approval, and at one that was cut short.
    pub fn new() -> Self {
        Self::default()
    }

    /// Approves the calls that need it.
    pub fn approve(mut self) -> Self {
        self.approves = true;
        self
    }

    /// Makes a call that was cut short again, under the same key and at no further cost.
    pub fn retry(mut self) -> Self {
        self.retries = true;
        self
    }
}

/// What the receipt of an entry says if the host has dropped it.
const DROPPED: &str = "dropped";

/// Whether the entry `id` was sent or dropped, in any world.
pub fn is_delivered(tree: &Tree, id: &str) -> Result<bool> {
    let Some((_, receipt)) = tree.delivery(id)? else {
        return Ok(false);
    };
    Ok(match receipt.outcome {
        ReceiptOutcome::Done => true,
        ReceiptOutcome::Refused(reason) => reason == DROPPED,
        _ => false,
    })
}

/// The entries of `outbox` that are not delivered, each once, with their ids.
pub fn pending_entries<'a>(tree: &Tree, outbox: &'a Table) -> Result<Vec<(&'a str, &'a Value)>> {
    let mut seen = HashSet::new();
    let mut entries = Vec::new();
    for (key, entry) in outbox.iter() {
        let id = id_of(key);
        if seen.insert(id) && !is_delivered(tree, id)? {
            entries.push((id, entry));
        }
    }
    Ok(entries)
}

/// Makes sure that the entry `id`, a call of `tool`, is never sent. The next commit stores that.
pub fn drop_delivery(id: &str, tool: &str, world: &WorldState) {
    let data = ResumeData {
        is_delivery: true,
        ..ResumeData::default()
    };
    let receipt = Receipt {
        key: id.into(),
        outcome: ReceiptOutcome::Refused(DROPPED.into()),
        resume: Some(Box::new(data)),
        ..Receipt::begin(tool, world)
    };
    let tree = world.tree();
    tree.set_receipt(tree.receipts.take_number(), receipt);
}

/// Makes the call of the entry `id`, which is not delivered. The caller holds the tree's turn to send.
pub async fn deliver(
    callee: Callee<'_>,
    id: &str,
    args: Value,
    options: SendOptions,
    world: &mut WorldState,
    meter: &mut Meter,
) -> Result<Data> {
    let invocation = Invocation {
        callee,
        args,
        key: id.into(),
    };
    callee.require_granted(world)?;
    callee.admit(&invocation.args(), meter)?;
    let shown = show_call(callee.name, &invocation.args);
    if callee.needs_person() && !options.approves {
        let message = format!("`{shown}` needs a person's approval");
        let error = Error::new(Code::EffectDenied, message).with_hint("send it with approval");
        return Err(error.with_remedy(Remedy::ApproveSending));
    }
    let data = ResumeData {
        is_delivery: true,
        ..invocation.resume_data()
    };
    let earlier = world.tree().delivery(id)?;
    let (attempt, price) = match earlier.filter(|(_, receipt)| receipt.is_cut_short()) {
        Some(_) if !options.retries && !data.is_repeatable => {
            let message = format!("`{shown}` was cut short, and may have been made");
            let hint = "find out by its key, and then retry it or drop it";
            let error = Error::new(Code::UncertainCall, message).with_hint(hint);
            return Err(error.with_remedy(Remedy::RetrySending(id.into())));
        }
        Some((number, receipt)) => (
            Attempt::numbered(number, &invocation, world, Some(data)),
            Ok(Price::Paid(receipt.cost)),
        ),
        None => (
            Attempt::new(&invocation, world, Some(data)),
            invocation.price(&callee.declaration.cost),
        ),
    };
    let response = invocation.make(attempt, price, world, meter).await;
    response.result.map(Data)
}
