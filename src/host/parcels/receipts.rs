//! The receipts that travel with a fork, and the record of a Run that points into them.

use crate::effects::ReceiptImport;
use crate::error::{Code, Error, Result};
use crate::host::World;
use crate::host::world::DEFAULT_ACTOR;
use crate::store::parcel::ParcelLabel;
use crate::value::Value;
use crate::worlds::{Checkout, Escrow, Receipts, RunRecord, RunStage, Settle, Tree, Wallet};

/// No tree ever counts this far, and one that starts below it cannot overflow.
const MAX_NUMBER: u64 = 1 << 62;

/// Gives a visitor's `tree` the receipts of `label` under their own numbers.
pub(super) fn unpack(label: &ParcelLabel, tree: &Tree) -> Result<Receipts> {
    let is_succeeded = label.run.as_ref().is_some_and(RunRecord::has_succeeded);
    if label.first_receipt > MAX_NUMBER || is_succeeded {
        return Err(Error::new(Code::BadFile, "the parcel's Run is malformed"));
    }
    let allowance = |resource: &str| i64::MAX - label.money.get(resource).unwrap_or(&0);
    let mut import = ReceiptImport::new(label.world.to_string(), DEFAULT_ACTOR, &allowance);
    for (&number, receipt) in label.receipts.range(..label.first_receipt) {
        tree.receipts.set(number, import.admit(receipt.clone()));
    }
    tree.receipts.continue_from(label.first_receipt);
    tree.read_receipts(0..label.first_receipt, usize::MAX)
}

impl World {
    /// On the way out, those that a stopped Run needs. On the way back, all that are new.
    pub(super) fn receipts_to_pack(&self) -> Result<Receipts> {
        let mut receipts = Receipts::new();
        if let Some(record) = self.node().run().filter(|_| self.node().is_running()) {
            receipts = crate::effects::receipts_of_run(self.tree(), self.node().id, &record)?;
        }
        if let Some(visit) = self.visit() {
            receipts = self.tree().read_receipts(0..u64::MAX, usize::MAX)?;
            receipts.retain(|number, receipt| visit.receipts.get(number) != Some(receipt));
        }
        Ok(receipts)
    }

    /// Makes this visitor the stopped Run that it was. Only its own fork can merge it.
    pub(super) fn resume_visit(&self, mut record: RunRecord, first_receipt: u64) -> Result<()> {
        record.settle = Settle::Review;
        // No parcel says who acts on this host.
        record.by = None;
        record.receipts.clear();
        record.open_receipts(0);
        record.close_receipts(first_receipt);
        self.set_stopped_run(record)
    }

    /// Adds the receipts that have come back, and brings the record of a Run up to date.
    pub(super) fn take_receipts_of(
        &self,
        label: &ParcelLabel,
        escrow: &Escrow,
        world: &mut Checkout,
    ) -> Result<()> {
        let tree = self.tree();
        let spent = |resource: &str| {
            escrow.grant.get(resource).unwrap_or(&0) - label.money.get(resource).unwrap_or(&0)
        };
        let within = match label.run {
            Some(_) => world.id(),
            None => world.wallet().anchor,
        };
        let mut import = ReceiptImport::new(within.to_string(), self.actor(), &spent);
        let numbers = Vec::from_iter(label.receipts.keys().copied());
        let block = tree.receipts.take_numbers(numbers.len() as u64);
        let renumbered = |number| block.start + numbers.partition_point(|it| *it < number) as u64;
        let is_paused = label.run.as_ref().is_some_and(|run| !run.has_succeeded());
        for (&number, receipt) in &label.receipts {
            let mut receipt = import.admit(receipt.clone());
            if !is_paused && receipt.is_hidden() {
                continue;
            }
            receipt.resume.take_if(|_| !is_paused);
            if let Some(data) = &mut receipt.resume {
                data.ended = renumbered(data.ended);
            }
            tree.set_receipt(renumbered(number), receipt);
        }

        let (Some(theirs), Some(mut record)) = (&label.run, self.node().run()) else {
            return Ok(());
        };
        if let Some(site) = &theirs.savepoint {
            record = record.at_savepoint(&Value::from(site.as_str()));
        }
        if !is_paused {
            world.set_wallet(Wallet::of_durable(self.node().id));
            let policy = match record.settle {
                Settle::Deferred => Settle::Deferred,
                _ => Settle::Review,
            };
            self.node().set_run(Some(record.succeeded(policy)));
            return Ok(());
        }
        let since = theirs.receipts.first().map_or(u64::MAX, |span| span.start);
        if since >= escrow.first_receipt {
            // It has passed a savepoint there.
            record.receipts.clear();
        }
        record.receipts.push(renumbered(since)..block.end);
        if let Some(number) = theirs.failed_call.filter(|it| numbers.contains(it)) {
            record.failed_call = Some(renumbered(number));
        }
        record.detours.clone_from(&theirs.detours);
        if theirs.detours.savepoint_receipt >= escrow.first_receipt.max(1) {
            record.detours.savepoint_receipt = renumbered(theirs.detours.savepoint_receipt);
        }
        record.stage = theirs.stage;
        record.error.clone_from(&theirs.error);
        record.pending.clone_from(&theirs.pending);
        self.set_stopped_run(record)
    }

    /// Its pending calls are worked out from its receipts, since those are what a decision is about.
    fn set_stopped_run(&self, mut record: RunRecord) -> Result<()> {
        if record.stage == RunStage::Running {
            record.stage = RunStage::Killed;
        }
        self.note_pending_again(&mut record)?;
        self.node().set_run(Some(record));
        Ok(())
    }
}
