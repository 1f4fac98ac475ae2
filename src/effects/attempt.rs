//! One try of a live call: paying for it, and its receipt.

use std::sync::Arc;
use std::time::SystemTime;

use futures_lite::FutureExt;

use super::encoding::{decode, encode, encode_within};
use super::{Invocation, Response, limit_passed};
use crate::error::{Code, Error, Result};
use crate::limits::Watchdog;
use crate::value::{Data, Value};
use crate::worlds::{Amounts, Receipt, ReceiptOutcome, ResumeData, Tree, Wallet, WorldState};

/// The most bytes that a receipt keeps of the arguments, and of the result.
const KEPT_BYTES: usize = 64 << 10;
/// The same for a call that a Run may need to be answered from its receipt.
const KEPT_BYTES_FOR_RESUMING: usize = 16 << 20;

/// What is taken before a call.
pub enum Price {
    /// The declared cost.
    Fixed(Amounts),
    /// The most that the call can cost. Most of it is likely to come back, so others wait for it.
    Estimate(Amounts),
    /// Nothing, since an earlier try has paid this.
    Paid(Amounts),
}

#[derive(PartialEq)]
enum AttemptStage {
    /// It is paid for and has not begun, so the money returns if it is dropped.
    Paid,
    /// It has not begun, and an earlier try's receipt stands if it is dropped.
    PaidEarlier,
    /// The receipt is true as it is.
    Noted,
}

/// A live call's receipt, which is written however the call ends, even if it is dropped.
pub struct Attempt {
    tree: Arc<Tree>,
    wallet: Wallet,
    number: u64,
    receipt: Receipt,
    stage: AttemptStage,
    is_forgotten_if_refused: bool,
    /// The estimate that the ledger counts as under way.
    reservation: Option<Amounts>,
}

impl Receipt {
    /// The arguments as an array, if they were kept.
    pub fn args(&self) -> Option<Data> {
        decode(self.arguments.as_ref()?).ok().map(Data)
    }

    /// The result, or the error as a script catches it, if that was kept.
    pub fn value(&self) -> Option<Data> {
        decode(self.result.as_ref()?).ok().map(Data)
    }

    /// As a map, with `args` and `result` as data where they were kept.
    pub fn to_data(&self) -> Result<Data> {
        let fields = Data::from_serde(self)?;
        let is_text = |name: &str| ["arguments", "result"].contains(&name);
        let mut fields = Vec::from_iter(fields.entries().filter(|(name, _)| !is_text(name)));
        fields.extend(self.args().map(|args| ("args", args)));
        fields.extend(self.value().map(|value| ("result", value)));
        Ok(Data::map(fields))
    }

    /// The receipt of something that `world` does now, and that cost nothing.
    pub(super) fn begin(capability: &str, world: &WorldState) -> Self {
        let now = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default();
        Self {
            world: world.id().to_string(),
            within: world.wallet().anchor.to_string(),
            fork: world.outermost_fork().map(|id| id.to_string()),
            capability: capability.into(),
            effects: Vec::new(),
            cost: Amounts::new(),
            outcome: ReceiptOutcome::Done,
            time: now.as_secs_f64(),
            by: world.stamp().by.to_string(),
            repeats: 0,
            key: String::new(),
            arguments: None,
            result: None,
            is_local: false,
            resume: None,
        }
    }

    /// Keeps what the call gave, as far as it fits. A result without its changes could not be replayed.
    pub(super) fn keep(&mut self, response: &Response) {
        let Some(resume) = &mut self.resume else {
            self.result = encode_within(&response.value(), KEPT_BYTES);
            return;
        };
        self.result = None;
        resume.changes = match response.changes.as_ref().map(|it| it.to_value()) {
            Some(Value::Unit) => None,
            Some(changes) => match encode_within(&changes, KEPT_BYTES_FOR_RESUMING) {
                Some(changes) => Some(changes),
                None => return,
            },
            None => return,
        };
        self.result = encode_within(&response.value(), KEPT_BYTES_FOR_RESUMING);
    }
}

impl Attempt {
    /// A try of a call. With `resume` data its receipt is one that may be needed again.
    pub fn new(invocation: &Invocation, world: &WorldState, resume: Option<ResumeData>) -> Self {
        let number = world.tree().receipts.take_number();
        Self::numbered(number, invocation, world, resume)
    }

    /// Like [`Self::new`], with a receipt that replaces the one of this `number`.
    pub fn numbered(
        number: u64,
        invocation: &Invocation,
        world: &WorldState,
        resume: Option<ResumeData>,
    ) -> Self {
        let declaration = invocation.callee.declaration;
        let limit = match resume {
            Some(_) => KEPT_BYTES_FOR_RESUMING,
            None => KEPT_BYTES,
        };
        let receipt = Receipt {
            effects: declaration.effects.clone(),
            outcome: ReceiptOutcome::Refused(Code::Cancelled.to_string()),
            key: invocation.key.clone(),
            arguments: encode_within(&invocation.args, limit),
            is_local: declaration.is_local,
            resume: resume.map(Box::new),
            ..Receipt::begin(invocation.callee.name, world)
        };
        Self {
            tree: world.tree().clone(),
            wallet: world.wallet(),
            number,
            receipt,
            stage: AttemptStage::Noted,
            is_forgotten_if_refused: false,
            reservation: None,
        }
    }

    pub fn number(&self) -> u64 {
        self.number
    }

    /// Takes the price, and makes all spending durable together with the receipt for it. From then
    /// on the call counts as made.
    pub async fn pay(&mut self, price: Price, watchdog: &Watchdog) -> Result<()> {
        let ledger = &self.tree.ledger;
        let (cost, stage) = match price {
            Price::Paid(cost) => (cost, AttemptStage::PaidEarlier),
            Price::Fixed(cost) if cost.is_empty() => (cost, AttemptStage::Paid),
            Price::Fixed(cost) => {
                ledger.spend(self.wallet, &cost)?;
                (cost, AttemptStage::Paid)
            }
            Price::Estimate(cost) => {
                let limit = limit_passed(watchdog, &self.receipt.capability);
                ledger.reserve(self.wallet, &cost).or(limit).await?;
                self.reservation = Some(cost.clone());
                (cost, AttemptStage::Paid)
            }
        };
        self.receipt.cost = cost;
        self.stage = stage;
        let leaves_a_trace = !self.receipt.is_local;
        if leaves_a_trace {
            self.tree.set_receipt(self.number, self.unfinished());
        }
        (self.tree)
            .sync_before_live_call(self.number, leaves_a_trace)
            .await?;
        self.stage = AttemptStage::Noted;
        self.receipt.outcome = ReceiptOutcome::Failed(Code::Cancelled.to_string());
        self.mark_cut_short();
        Ok(())
    }

    fn unfinished(&self) -> Receipt {
        Receipt {
            outcome: ReceiptOutcome::Unfinished,
            ..self.receipt.clone()
        }
    }

    fn mark_cut_short(&mut self) {
        if let Some(resume) = &mut self.receipt.resume {
            resume.is_cut_short = true;
        }
    }

    /// Lets a refusal be only counted, like those outside a Run.
    pub fn forget_if_refused(&mut self) {
        self.is_forgotten_if_refused = true;
    }

    pub fn refuse(&mut self, error: &Error) {
        self.receipt
            .resume
            .take_if(|_| self.is_forgotten_if_refused);
        self.receipt.outcome = ReceiptOutcome::Refused(error.code().to_string());
        self.receipt.result = Some(encode(&error.to_caught()));
    }

    /// Notes how the call ended, and corrects its cost to what it `reported`.
    pub fn finish(&mut self, response: &mut Response, reported: Option<Amounts>) {
        if let Some(reported) = reported {
            let reserved = &self.receipt.cost;
            let mut used = reserved.clone();
            used.extend(reported);
            self.receipt.cost = self.tree.ledger.correct(self.wallet, reserved, &used);
        }
        response.cost = self.receipt.cost.clone();
        let failure = response.result.as_ref().err();
        self.receipt.outcome = match failure {
            None => ReceiptOutcome::Done,
            Some(error) => ReceiptOutcome::Failed(error.code().to_string()),
        };
        self.receipt.keep(response);
        if let Some(resume) = &mut self.receipt.resume {
            resume.limit_level = failure.and_then(Error::limit_level);
            resume.is_cut_short = failure.is_some_and(|error| {
                error.is_limit() || error.code() == Code::Cancelled || error.is_lost_result()
            });
        }
    }
}

impl Drop for Attempt {
    fn drop(&mut self) {
        let ledger = &self.tree.ledger;
        match self.stage {
            AttemptStage::Paid if !self.receipt.cost.is_empty() => {
                self.receipt.cost =
                    ledger.correct(self.wallet, &self.receipt.cost, &Amounts::new());
            }
            AttemptStage::PaidEarlier => self.receipt = self.unfinished(),
            AttemptStage::Paid | AttemptStage::Noted => {}
        }
        if let Some(reservation) = &self.reservation {
            ledger.end_reservation(self.wallet, reservation);
        }
        if let Some(resume) = &mut self.receipt.resume {
            resume.ended = self.tree.receipts.next_number();
        }
        self.tree.set_receipt(self.number, self.receipt.clone());
        if self.receipt.is_hidden() {
            // What is shown is folded, as outside a Run.
            self.receipt.resume = None;
            let number = self.tree.receipts.take_number();
            self.tree.set_receipt(number, self.receipt.clone());
        }
    }
}
