//! Receipts that come in a parcel. They answer calls, but vouch for no payment and no approval.

use sha2::{Digest, Sha256};

use crate::worlds::{Amounts, Receipt, ReceiptOutcome};

/// Makes the receipts of a parcel fit to lie among a tree's own.
pub struct ReceiptImport<'a> {
    /// The id of the durable world or the Run that gets them.
    within: String,
    by: &'a str,
    /// The most that all of them can have cost of a resource.
    allowance: &'a dyn Fn(&str) -> i64,
    counted: Amounts,
}

impl<'a> ReceiptImport<'a> {
    pub fn new(within: String, by: &'a str, allowance: &'a dyn Fn(&str) -> i64) -> Self {
        Self {
            within,
            by,
            allowance,
            counted: Amounts::new(),
        }
    }

    pub fn admit(&mut self, mut receipt: Receipt) -> Receipt {
        receipt.within.clone_from(&self.within);
        receipt.fork = None;
        receipt.by = self.by.into();
        receipt.repeats = receipt.repeats.min(u32::MAX.into());
        for (resource, cost) in &mut receipt.cost {
            let counted = self.counted.entry(resource.clone()).or_default();
            *cost = (*cost).clamp(0, (self.allowance)(resource) - *counted);
            *counted += *cost;
        }
        receipt.cost.retain(|_, cost| *cost > 0);
        if let Some(data) = &mut receipt.resume {
            data.is_foreign = true;
            data.is_approved = false;
            data.is_delivery = false;
            // A person is shown the arguments, and approves the call that has the digest.
            let is_refused = matches!(receipt.outcome, ReceiptOutcome::Refused(_));
            if is_refused || receipt.arguments.is_some() {
                let arguments = receipt.arguments.as_deref().unwrap_or_default();
                data.digest = Sha256::digest(arguments).into();
            }
        }
        receipt
    }
}
