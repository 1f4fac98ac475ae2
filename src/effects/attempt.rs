//! Paying for a live call, and its receipt.

use std::sync::Arc;
use std::time::SystemTime;

use futures_lite::FutureExt;

use super::{Callee, limit_passed};
use crate::error::{Code, Error, Result};
use crate::limits::Watchdog;
use crate::worlds::{Amounts, Receipt, ReceiptOutcome, Tree, Wallet, WorldState};

/// What is taken before a call.
pub enum Price {
    /// The declared cost.
    Fixed(Amounts),
    /// The most that the call can cost. Most of it is likely to come back, so others wait for it.
    Estimate(Amounts),
}

/// A live call's receipt, which is written however the call ends, even if it is dropped.
pub struct Attempt {
    tree: Arc<Tree>,
    wallet: Wallet,
    number: u64,
    is_local: bool,
    receipt: Receipt,
    /// The estimate that the ledger counts as under way.
    reservation: Option<Amounts>,
    /// What has been taken for a call that is not yet made. It goes back if the call never is.
    unused_payment: Option<Amounts>,
}

impl Attempt {
    pub fn new(callee: Callee, world: &WorldState) -> Self {
        let now = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default();
        let receipt = Receipt {
            world: world.id().to_string(),
            within: world.wallet().anchor.to_string(),
            capability: callee.name.to_string(),
            effects: callee.declaration.effects.clone(),
            cost: Amounts::new(),
            outcome: ReceiptOutcome::Failed(Code::Cancelled.to_string()),
            time: now.as_secs_f64(),
            by: world.stamp().by.to_string(),
            repeats: 0,
        };
        Self {
            tree: world.tree().clone(),
            wallet: world.wallet(),
            number: world.tree().receipts.take_number(),
            is_local: callee.declaration.is_local,
            receipt,
            reservation: None,
            unused_payment: None,
        }
    }

    /// Takes the price, and makes all spending durable together with the receipt for it.
    pub async fn pay(&mut self, price: Price, watchdog: &Watchdog) -> Result<()> {
        let ledger = &self.tree.ledger;
        let cost = match price {
            Price::Fixed(cost) if cost.is_empty() => cost,
            Price::Fixed(cost) => {
                ledger.spend(self.wallet, &cost)?;
                cost
            }
            Price::Estimate(cost) => {
                let limit = limit_passed(watchdog, &self.receipt.capability);
                ledger.reserve(self.wallet, &cost).or(limit).await?;
                self.reservation = Some(cost.clone());
                cost
            }
        };
        let unfinished = Receipt {
            cost: cost.clone(),
            outcome: ReceiptOutcome::Unfinished,
            ..self.receipt.clone()
        };
        self.tree.set_receipt(self.number, unfinished);
        let reaches_outside = !self.is_local;
        self.unused_payment = Some(cost);
        self.tree
            .sync_before_live_call(self.number, reaches_outside)
            .await?;
        self.receipt.cost = self.unused_payment.take().unwrap_or_default();
        Ok(())
    }

    pub fn refuse(&mut self, error: &Error) {
        self.receipt.outcome = ReceiptOutcome::Refused(error.code().to_string());
    }

    /// Notes how the call ended, and corrects its cost to what it `reported`.
    pub fn finish(&mut self, failure: Option<&Error>, reported: Option<Amounts>) {
        if let Some(reported) = reported {
            let reserved = &self.receipt.cost;
            let mut used = reserved.clone();
            used.extend(reported);
            self.receipt.cost = self.tree.ledger.correct(self.wallet, reserved, &used);
        }
        self.receipt.outcome = match failure {
            None => ReceiptOutcome::Done,
            Some(error) => ReceiptOutcome::Failed(error.code().to_string()),
        };
    }
}

impl Drop for Attempt {
    fn drop(&mut self) {
        if let Some(payment) = &self.unused_payment {
            self.tree
                .ledger
                .correct(self.wallet, payment, &Amounts::new());
        }
        if let Some(reservation) = &self.reservation {
            self.tree.ledger.end_reservation(self.wallet, reservation);
        }
        self.tree.set_receipt(self.number, self.receipt.clone());
    }
}
