//! What the receipts of a Run say of its calls, and a person's decisions about them.

use std::collections::HashMap;

use super::Response;
use super::encoding::decode;
use super::response::Changes;
use super::twins::{CallContent, Twins};
use crate::error::{Code, Error, Remedy, Result};
use crate::limits::Meter;
use crate::value::{Data, Shape};
use crate::worlds::{Amounts, Id, PendingCall, PendingReason, Receipt, ReceiptOutcome};
use crate::worlds::{Receipts, ResumeData, RunRecord, Tree, WorldState, add_amounts};

/// What a person says about a call that a Run has stopped at.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub enum Decision {
    /// A call that waits for approval is made.
    Approve,
    /// A call that waits for a person gives `effect_denied`.
    Deny,
    /// A call that was cut short is made again, under the same key and at no further cost.
    Retry,
    /// The call gives this, and is not made.
    Answer(Data),
}

impl Decision {
    pub(super) fn fits(&self, reason: PendingReason) -> bool {
        match self {
            Self::Approve => reason == PendingReason::Approval,
            Self::Deny => reason != PendingReason::Uncertain,
            Self::Retry => reason == PendingReason::Uncertain,
            Self::Answer(_) => true,
        }
    }
}

/// What becomes of a call when a resumed Run comes to it.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Treatment {
    /// It gives what its receipt holds.
    Replay,
    /// It is made as if it were new.
    Remake,
    /// It is made again, and is paid for already.
    Retry,
    Wait(PendingReason),
}

/// The last receipt of one call.
pub(super) struct Precedent {
    pub number: u64,
    pub receipt: Receipt,
    pub data: ResumeData,
    pub treatment: Treatment,
}

impl Precedent {
    pub fn content(&self) -> CallContent {
        (self.receipt.capability.clone(), self.data.digest)
    }

    /// Whether it has had its effect outside, or may have.
    fn may_have_been_made(&self) -> bool {
        let is_made = match self.treatment {
            Treatment::Replay => self.receipt.outcome == ReceiptOutcome::Done,
            Treatment::Retry | Treatment::Wait(PendingReason::Uncertain) => true,
            Treatment::Remake | Treatment::Wait(_) => false,
        };
        is_made && !self.data.is_local && !self.data.is_internal
    }

    pub fn response(&self) -> Result<Response> {
        let value = decode(self.receipt.result.as_deref().unwrap_or_default())?;
        let result = match (&self.receipt.outcome, self.data.limit_level) {
            (ReceiptOutcome::Done, _) => Ok(value),
            (_, Some(level)) => Err(Error::from_caught(&value).beyond_level(level)),
            (_, None) => Err(Error::from_caught(&value).of_call(self.number)),
        };
        let changes = self.data.changes.as_deref().map(decode).transpose()?;
        Ok(Response {
            result,
            changes: Some(Changes::from_value(changes.unwrap_or_default())),
            cost: self.receipt.cost.clone(),
        })
    }

    /// Does to `world` what the call did.
    pub fn replay(&self, world: &mut WorldState, meter: &Meter) -> Result<Response> {
        if !self.data.is_foreign {
            return self.response()?.apply(world);
        }
        let before = world.slots().clone();
        let replayed = self.response()?.apply(world);
        let admitted = world.admit_writes(&before, &meter.watchdog());
        // No script may catch it, and go on with what was written.
        admitted.map_err(|error| error.beyond_level(0))?;
        replayed
    }

    /// Makes its receipt say that it gave `response`.
    fn conclude(&mut self, outcome: ReceiptOutcome, response: &Response, tree: &Tree) {
        self.data.is_cut_short = false;
        self.data.limit_level = None;
        self.data.changes = None;
        self.treatment = Treatment::Replay;
        self.receipt.outcome = outcome;
        self.receipt.resume = Some(Box::new(self.data.clone()));
        self.receipt.keep(response);
        tree.set_receipt(self.number, self.receipt.clone());
    }
}

/// The calls that a Run has made since its last savepoint.
#[derive(Default)]
pub(super) struct Precedents {
    pub by_key: HashMap<String, Precedent>,
    /// What its script has spent at its own wish.
    pub spent: Amounts,
    pub twins: Twins,
}

fn is_refused_as(receipt: &Receipt, code: Code) -> bool {
    matches!(&receipt.outcome, ReceiptOutcome::Refused(given) if *given == code.to_string())
}

/// Whether a person or a tool has seen the call, so that what led to it must not change.
fn is_binding(receipt: &Receipt, data: &ResumeData) -> bool {
    let is_refused = matches!(receipt.outcome, ReceiptOutcome::Refused(_));
    let has_waited =
        is_refused_as(receipt, Code::Waiting) || is_refused_as(receipt, Code::EffectDenied);
    !data.is_internal && (!is_refused || has_waited)
}

fn treatment(receipt: &Receipt, data: &ResumeData, went_on: bool) -> Treatment {
    if is_refused_as(receipt, Code::Waiting) {
        return Treatment::Wait(if data.is_question {
            PendingReason::Question
        } else {
            PendingReason::Approval
        });
    }
    let is_kept = receipt.result.is_some();
    // A fork's own limit is an error that its parent has caught.
    let was_caught = went_on && is_kept && data.limit_level.is_some_and(|level| level > 0);
    let is_stop = |code: &str| data.limit_level.is_some() || code == Code::Cancelled.to_string();
    let is_unknown = match &receipt.outcome {
        ReceiptOutcome::Unfinished => true,
        ReceiptOutcome::Done => !is_kept,
        ReceiptOutcome::Failed(code) if data.is_cut_short && is_stop(code) => !was_caught,
        // Its result was lost. A Run that went on has dealt with that error, and gets it again.
        ReceiptOutcome::Failed(_) if data.is_cut_short => !went_on || !is_kept,
        ReceiptOutcome::Failed(_) => went_on && !is_kept,
        ReceiptOutcome::Refused(_) => false,
    };
    if is_unknown && data.is_repeatable {
        return Treatment::Retry;
    }
    if is_unknown {
        return Treatment::Wait(PendingReason::Uncertain);
    }
    let stands = match receipt.outcome {
        ReceiptOutcome::Done => went_on || !data.is_internal,
        ReceiptOutcome::Refused(_) if is_refused_as(receipt, Code::EffectDenied) => true,
        // It was stopped before it began.
        ReceiptOutcome::Refused(_) if is_refused_as(receipt, Code::Cancelled) => false,
        _ => went_on,
    };
    if stands && is_kept {
        Treatment::Replay
    } else {
        Treatment::Remake
    }
}

/// The receipts that `record` says are the Run's.
pub fn receipts_of_run(tree: &Tree, run: Id, record: &RunRecord) -> Result<Receipts> {
    let run = run.to_string();
    let mut receipts = Receipts::new();
    for span in &record.receipts {
        if tree.receipts.has_dropped_from(span.start) {
            let message = "receipts that the Run needs are gone, so it might repeat a call";
            return Err(Error::new(Code::UncertainCall, message)
                .with_hint("discard it; a host with a home keeps all of its receipts"));
        }
        let mut read = tree.read_receipts(span.clone(), usize::MAX)?;
        read.retain(|_, receipt| receipt.within == run);
        receipts.extend(read);
    }
    Ok(receipts)
}

impl Precedents {
    pub fn load(tree: &Tree, run: Id, record: &RunRecord) -> Result<Self> {
        let mut precedents = Self {
            twins: Twins::after(&record.detours),
            ..Self::default()
        };
        let mut last_binding = None;
        for (number, mut receipt) in receipts_of_run(tree, run, record)? {
            let Some(data) = receipt.resume.take() else {
                continue;
            };
            if receipt.key.is_empty() {
                add_amounts(&mut precedents.spent, &receipt.cost, 1);
                continue;
            }
            if is_binding(&receipt, &data) {
                last_binding = Some(number);
            }
            let precedent = Precedent {
                number,
                receipt,
                data: *data,
                treatment: Treatment::Remake,
            };
            (precedents.by_key).insert(precedent.receipt.key.clone(), precedent);
        }
        for precedent in precedents.by_key.values_mut() {
            // Other forks may begin calls while the failure that ends a Run is on its way up.
            let went_on = record.failed_call != Some(precedent.number)
                && last_binding >= Some(precedent.data.ended);
            precedent.treatment = treatment(&precedent.receipt, &precedent.data, went_on);
            let Precedent {
                number, receipt, ..
            } = &*precedent;
            if precedent.may_have_been_made() && !record.detours.has_passed(*number, &receipt.key) {
                (precedents.twins).add(precedent.content(), *number, receipt.key.clone());
            }
        }
        Ok(precedents)
    }

    /// Removes the precedent of a call that the Run has come to.
    pub fn take(&mut self, key: &str) -> Option<Precedent> {
        let precedent = self.by_key.remove(key)?;
        self.twins.remove(&precedent.content(), precedent.number);
        Some(precedent)
    }

    /// Removes the oldest precedent with this content, for a call at another place.
    pub fn adopt(&mut self, content: &CallContent) -> Option<Precedent> {
        let key = self.twins.adopt(content)?;
        self.take(&key)
    }

    /// The calls that cannot go on without a decision, oldest first.
    pub fn pending(&self) -> Vec<PendingCall> {
        let mut all = Vec::from_iter(self.by_key.values());
        all.sort_by_key(|precedent| precedent.number);
        let pending = |precedent: &Precedent| {
            let Treatment::Wait(reason) = precedent.treatment else {
                return None;
            };
            Some(PendingCall {
                key: precedent.receipt.key.clone(),
                tool: precedent.receipt.capability.clone(),
                arguments: precedent.receipt.arguments.clone().unwrap_or_default(),
                reason,
            })
        };
        all.into_iter().filter_map(pending).collect()
    }

    /// What has been paid for all that will not be paid for again.
    pub fn paid(&self) -> Amounts {
        let mut paid = self.spent.clone();
        for precedent in self.by_key.values() {
            if precedent.treatment != Treatment::Remake {
                add_amounts(&mut paid, &precedent.receipt.cost, 1);
            }
        }
        paid
    }

    /// Whether a call with a trace outside has been made, or waits.
    pub fn has_calls(&self) -> bool {
        self.by_key.values().any(|precedent| {
            !precedent.data.is_local
                && !precedent.data.is_internal
                && precedent.treatment != Treatment::Remake
        })
    }

    /// Applies `decision` to the pending call with this `key`. An answer or a denial goes into its receipt.
    pub fn decide(&mut self, key: &str, decision: &Decision, by: &str, tree: &Tree) {
        let Some(precedent) = self.by_key.get_mut(key) else {
            return;
        };
        match decision {
            Decision::Approve => {
                precedent.data.is_approved = true;
                precedent.treatment = Treatment::Remake;
            }
            Decision::Retry => precedent.treatment = Treatment::Retry,
            Decision::Deny => {
                let name = &precedent.receipt.capability;
                let message = format!("a person denied this call of `{name}`");
                let denial = Response::of(Err(Error::new(Code::EffectDenied, message)));
                let outcome = ReceiptOutcome::Refused(Code::EffectDenied.to_string());
                precedent.receipt.by = by.into();
                precedent.conclude(outcome, &denial, tree);
            }
            Decision::Answer(answer) => {
                let answer = Response::of(Ok(answer.0.clone()));
                precedent.receipt.by = by.into();
                precedent.conclude(ReceiptOutcome::Done, &answer, tree);
            }
        }
    }
}

/// The keys of the `pending` calls that `decision` is about: the one that `key` names, or all that it fits.
pub fn decided_calls(
    run: &str,
    pending: &[PendingCall],
    key: Option<&str>,
    decision: &Decision,
) -> Result<Vec<String>> {
    let refuse = |message: String| {
        let error = Error::bad_argument(message).with_hint("look at the Run's pending calls");
        Err(error.with_remedy(Remedy::ListRuns))
    };
    if let Decision::Answer(answer) = decision
        && !Shape::require(&answer.0)?.is_data()
    {
        return Err(answer.0.not_data("an answer must be data"));
    }
    let is_named = |call: &&PendingCall| key.is_none_or(|key| key == call.key);
    let named = Vec::from_iter(pending.iter().filter(is_named));
    let fitting = named.iter().filter(|call| decision.fits(call.reason));
    let keys = Vec::from_iter(fitting.map(|call| call.key.clone()));
    match (keys.len(), named.first(), key) {
        (0, _, None) if *decision == Decision::Retry => Ok(keys),
        (0, None, None) => refuse(format!("no call of the Run {run:?} waits for a decision")),
        (0, None, Some(key)) => refuse(format!("the Run {run:?} has no pending call {key:?}")),
        (0, Some(call), _) => refuse(format!("`{}` {}", call.tool, call.reason.options())),
        (count @ 2.., ..) if matches!(decision, Decision::Answer(_)) => refuse(format!(
            "the Run {run:?} has {count} pending calls, and an answer is for one: name it by its key"
        )),
        _ => Ok(keys),
    }
}
