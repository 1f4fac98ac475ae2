//! The calls of a Run that can be resumed. Each is answered from its receipt if it has one.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use parking_lot::Mutex;

use super::attempt::{Attempt, Price};
use super::context::{Advance, covers};
use super::dispatch::{key_of, show_call};
use super::encoding::{decode, encode_within};
use super::parking::Parking;
use super::precedents::{Precedent, Precedents, Treatment};
use super::twins::CallContent;
use super::{Decision, Invocation, Response};
use crate::error::{Code, Error, Remedy, Result};
use crate::limits::Meter;
use crate::value::{Data, Value};
use crate::worlds::{Amounts, CallPosition, Detours, Id, PendingCall, PendingReason, Receipt};
use crate::worlds::{ReceiptOutcome, ResumeData, RunRecord, Tree, WorldState, add_amounts};

/// How many things that cost nothing and leave no trace are kept between two savepoints: looks at
/// the clock or the wallet, and refusals. A script can make any number of them.
const MAX_FREE_RECEIPTS: usize = 100_000;
/// The most bytes of arguments that a person is asked to approve.
const MAX_WAITING_BYTES: usize = 1 << 20;

/// The calls of one Run, from its start or its resumption until it stops.
pub struct RunCalls {
    tree: Arc<Tree>,
    id: Id,
    /// That of the host that began the Run.
    pub(super) seed: Option<u64>,
    prices: BTreeMap<String, Amounts>,
    /// Those that the Run has yet to come to.
    precedents: Mutex<Precedents>,
    /// The one receipt of all that the script spends itself, with its number.
    spending: Mutex<Option<(u64, Receipt)>>,
    free_receipts: AtomicUsize,
    parking: Parking,
}

impl RunCalls {
    /// Reads the receipts that `record` says are the Run's.
    pub fn open(tree: &Arc<Tree>, id: Id, record: &RunRecord) -> Result<Self> {
        let precedents = Precedents::load(tree, id, record)?;
        let is_free = |it: &&Precedent| it.data.is_local || it.data.is_internal;
        Ok(Self {
            tree: tree.clone(),
            id,
            seed: record.seed.map(i64::cast_unsigned),
            prices: record.prices.clone(),
            free_receipts: precedents.by_key.values().filter(is_free).count().into(),
            precedents: Mutex::new(precedents),
            spending: Mutex::default(),
            parking: Parking::default(),
        })
    }

    pub(super) fn id(&self) -> Id {
        self.id
    }

    pub fn parking(&self) -> &Parking {
        &self.parking
    }

    /// The calls ahead of the Run that cannot go on without a decision, oldest first.
    pub fn pending(&self) -> Vec<PendingCall> {
        self.precedents.lock().pending()
    }

    /// Whether a call lies ahead of the Run that has been made, or that waits.
    pub fn has_calls_ahead(&self) -> bool {
        self.precedents.lock().has_calls()
    }

    /// Applies a decision of `by` to the pending call with this `key`.
    pub fn decide(&self, key: &str, decision: &Decision, by: &str) {
        self.precedents.lock().decide(key, decision, by, &self.tree);
    }

    pub(super) fn paid_earlier(&self) -> Amounts {
        self.precedents.lock().paid()
    }

    /// Starts afresh after a savepoint, which no receipt so far is needed to get to.
    pub fn pass_savepoint(&self) {
        self.free_receipts.store(0, Relaxed);
        self.spending.lock().take();
    }

    /// What a savepoint must keep now, so that no call is taken for the twin of one that lies behind it.
    pub fn detours(&self) -> Detours {
        let precedents = self.precedents.lock();
        // Without calls ahead, the savepoint drops all receipts so far.
        let keeps_receipts = precedents.has_calls();
        let next_receipt = keeps_receipts.then(|| self.tree.receipts.next_number());
        precedents.twins.detours(next_receipt.unwrap_or(0))
    }

    fn own_key(&self, key: String) -> String {
        self.precedents.lock().twins.own_key(key)
    }

    fn take_precedent(&self, key: &str) -> Option<Precedent> {
        let precedent = self.precedents.lock().take(key)?;
        self.parking.wake_held();
        Some(precedent)
    }

    /// The key and the precedent of the call at the place `key`. If that place has none with this
    /// content, it is a twin's, once it is clear that the Run will not come to the twin's own place:
    /// several forks may well make equal calls, and each then has its own.
    async fn find_precedent(
        &self,
        key: &str,
        content: &CallContent,
    ) -> (String, Option<Precedent>) {
        let key = self.own_key(key.into());
        let has_moved = || {
            let precedents = self.precedents.lock();
            let own = precedents.by_key.get(&key);
            precedents.twins.has(content) && own.is_none_or(|own| own.content() != *content)
        };
        if has_moved() {
            self.parking.hold_while(has_moved).await;
            let twin = self.precedents.lock().adopt(content);
            if let Some(twin) = twin {
                self.parking.wake_held();
                return (twin.receipt.key.clone(), Some(twin));
            }
        }
        // Another call may have adopted this place's precedent meanwhile.
        let key = self.own_key(key);
        let precedent = self.take_precedent(&key);
        (key, precedent)
    }

    fn has_room_for_free_receipt(&self) -> bool {
        self.free_receipts.fetch_add(1, Relaxed) < MAX_FREE_RECEIPTS
    }

    pub(super) async fn answer(
        &self,
        invocation: &Invocation<'_>,
        advance: &Advance,
        world: &mut WorldState,
        meter: &mut Meter,
    ) -> Result<Response> {
        let mut data = invocation.resume_data();
        let content = (invocation.callee.name.to_string(), data.digest);
        let (key, precedent) = self.find_precedent(&invocation.key, &content).await;
        let invocation = &Invocation {
            callee: invocation.callee,
            args: invocation.args.clone(),
            key,
        };
        let Some(precedent) = precedent else {
            return self.make_new(invocation, data, world, meter).await;
        };
        let is_same = precedent.content() == content;
        data.is_approved = is_same && precedent.data.is_approved;
        let treatment = match precedent.treatment {
            Treatment::Remake => return self.make_new(invocation, data, world, meter).await,
            _ if !is_same => return Err(diverged(&precedent, invocation)),
            Treatment::Wait(PendingReason::Uncertain) if data.is_repeatable => Treatment::Retry,
            other => other,
        };
        if let Treatment::Wait(reason) = treatment {
            return self.parking.park(&invocation.key, reason).await;
        }
        advance.repay(world.wallet(), &precedent.receipt.cost);
        if treatment == Treatment::Replay {
            return precedent.replay(world, meter);
        }
        if precedent.data.is_foreign {
            return self.make_new(invocation, data, world, meter).await;
        }
        self.parking.wait_for_turn().await;
        let attempt = Attempt::numbered(precedent.number, invocation, world, Some(data));
        let price = Ok(Price::Paid(precedent.receipt.cost));
        self.make(invocation, attempt, price, world, meter).await
    }

    async fn make_new(
        &self,
        invocation: &Invocation<'_>,
        data: ResumeData,
        world: &mut WorldState,
        meter: &mut Meter,
    ) -> Result<Response> {
        let callee = invocation.callee;
        if callee.needs_person() && !data.is_approved {
            return self.wait_for_person(invocation, data, world).await;
        }
        self.parking.wait_for_turn().await;
        let kept_price = self.prices.get(callee.name.as_str());
        let cost = kept_price.filter(|cost| !cost.is_empty());
        let cost = cost.unwrap_or(&callee.declaration.cost);
        let is_kept = !callee.declaration.is_local || self.has_room_for_free_receipt();
        let mut attempt = Attempt::new(invocation, world, is_kept.then_some(data));
        let held = self.tree.ledger.holdings(world.wallet());
        if !covers(&held, cost) && !self.has_room_for_free_receipt() {
            attempt.forget_if_refused();
        }
        self.make(invocation, attempt, invocation.price(cost), world, meter)
            .await
    }

    async fn make(
        &self,
        invocation: &Invocation<'_>,
        attempt: Attempt,
        price: Result<Price>,
        world: &mut WorldState,
        meter: &mut Meter,
    ) -> Result<Response> {
        let _busy = self.parking.busy();
        let number = attempt.number();
        let leaves_a_trace = !invocation.callee.declaration.is_local;
        let _traced = leaves_a_trace.then(|| self.parking.leaving_a_trace());
        let response = invocation.make(attempt, price, world, meter).await;
        if leaves_a_trace {
            // Otherwise a crash would leave a call that has finished in doubt. If this fails, so
            // does the next call, before it begins.
            let _ = self.tree.sync_receipt(number).await;
        }
        Ok(response)
    }

    async fn wait_for_person(
        &self,
        invocation: &Invocation<'_>,
        data: ResumeData,
        world: &WorldState,
    ) -> Result<Response> {
        let callee = invocation.callee;
        let mut checked = callee.validate(&invocation.args());
        if encode_within(&invocation.args, MAX_WAITING_BYTES).is_none() {
            let name = callee.name;
            let message = format!("the arguments of `{name}` are too long for a person to read");
            checked = Err(Error::bad_argument(message).with_hint("keep them under 1 MiB"));
        }
        if let Err(error) = checked {
            Attempt::new(invocation, world, None).refuse(&error);
            return Ok(Response::of(Err(error)));
        }
        let reason = if data.is_question {
            PendingReason::Question
        } else {
            PendingReason::Approval
        };
        let waiting = Error::new(Code::Waiting, "the call waits for a person");
        Attempt::new(invocation, world, Some(data)).refuse(&waiting);
        self.parking.park(&invocation.key, reason).await
    }

    /// What `look` gives, or what it gave before if the Run has made a call since.
    pub(super) fn observe(
        &self,
        position: CallPosition,
        world: &WorldState,
        look: impl FnOnce() -> Result<Value>,
    ) -> Result<Value> {
        let key = self.own_key(key_of(self.id, position));
        if let Some(seen) = self.seen_before(&key)? {
            return seen.result;
        }
        let response = Response::of(look());
        self.note_seen(key, &response, world);
        response.result
    }

    fn seen_before(&self, key: &str) -> Result<Option<Response>> {
        match self.take_precedent(key) {
            Some(precedent) if precedent.treatment == Treatment::Remake => Ok(None),
            Some(precedent) if precedent.data.is_internal => precedent.response().map(Some),
            Some(precedent) => Err(divergence(&precedent, "a use of the wallet")),
            None => Ok(None),
        }
    }

    fn note_seen(&self, key: String, response: &Response, world: &WorldState) {
        if !self.has_room_for_free_receipt() {
            return;
        }
        let number = self.tree.receipts.take_number();
        let mut receipt = internal_receipt(number, world);
        receipt.key = key;
        if let Err(error) = &response.result {
            receipt.outcome = ReceiptOutcome::Refused(error.code().to_string());
        }
        receipt.keep(response);
        self.tree.set_receipt(number, receipt);
    }

    pub(super) fn spend(
        &self,
        position: CallPosition,
        amounts: &Amounts,
        advance: &Advance,
        world: &WorldState,
    ) -> Result<()> {
        let key = self.own_key(key_of(self.id, position));
        if let Some(refusal) = self.seen_before(&key)? {
            return refusal.result.map(drop);
        }
        let mut precedents = self.precedents.lock();
        if covers(&precedents.spent, amounts) && advance.covers(world.wallet(), amounts) {
            add_amounts(&mut precedents.spent, amounts, -1);
            advance.repay(world.wallet(), amounts);
            return Ok(());
        }
        drop(precedents);
        if let Err(error) = self.tree.ledger.spend(world.wallet(), amounts) {
            self.note_seen(key, &Response::of(Err(error.clone())), world);
            return Err(error);
        }
        let mut spending = self.spending.lock();
        let (number, receipt) = spending.get_or_insert_with(|| {
            let number = self.tree.receipts.take_number();
            (number, internal_receipt(number, world))
        });
        add_amounts(&mut receipt.cost, amounts, 1);
        self.tree.set_receipt(*number, receipt.clone());
        Ok(())
    }
}

/// A receipt that only resuming reads.
fn internal_receipt(number: u64, world: &WorldState) -> Receipt {
    let data = ResumeData {
        is_internal: true,
        ended: number + 1,
        ..ResumeData::default()
    };
    Receipt {
        resume: Some(Box::new(data)),
        ..Receipt::begin("", world)
    }
}

fn diverged(precedent: &Precedent, invocation: &Invocation) -> Error {
    let made = show_call(invocation.callee.name, &invocation.args);
    divergence(precedent, &format!("`{made}`"))
}

fn divergence(precedent: &Precedent, made: &str) -> Error {
    let receipt = &precedent.receipt;
    let expected = if precedent.data.is_internal {
        "a use of the wallet".into()
    } else {
        show_stored_call(&receipt.capability, receipt.arguments.as_deref())
    };
    let message =
        format!("the Run took another way than before: expected {expected}, but got {made}");
    let hint = "resume it with the tools that it began with, or discard it; its calls must not \
                depend on a particle's id or on how long something took";
    // No script may catch it, and go on to calls that it has made before under other keys.
    Error::new(Code::ReplayDiverged, message)
        .with_hint(hint)
        .beyond_level(0)
}

pub(super) fn show_stored_call(name: &str, arguments: Option<&str>) -> String {
    match arguments.map(decode) {
        Some(Ok(args)) => format!("`{}`", show_call(name, &args)),
        _ => format!("`{name}(..)`"),
    }
}

/// The error of the Run `name`, which has stopped at these calls.
pub fn stalled(name: &str, pending: &[PendingCall]) -> Error {
    let is_uncertain = |call: &&PendingCall| call.reason == PendingReason::Uncertain;
    let Some(first) = pending.iter().find(is_uncertain).or(pending.first()) else {
        return Error::new(Code::Waiting, format!("the Run {name:?} waits"));
    };
    let call = show_stored_call(&first.tool, Some(&first.arguments));
    let (code, state) = match first.reason {
        PendingReason::Approval => (Code::Waiting, "waits for approval"),
        PendingReason::Question => (Code::Waiting, "waits for an answer"),
        PendingReason::Uncertain => (
            Code::UncertainCall,
            "may have been made, but no receipt holds its result",
        ),
    };
    let mut error = Error::new(code, format!("{call} {state}"));
    if pending.len() > 1 {
        error = error.with_remark(format!("one of {} pending calls", pending.len()));
    }
    error
        .with_hint(format!("the call {}", first.reason.options()))
        .with_remedy(match first.reason {
            PendingReason::Approval => Remedy::ApproveCall(name.into()),
            PendingReason::Question => Remedy::AnswerCall(name.into()),
            PendingReason::Uncertain => Remedy::RetryCall(name.into()),
        })
}

impl PendingCall {
    /// The arguments, as an array.
    pub fn args(&self) -> Data {
        Data(decode(&self.arguments).unwrap_or_default())
    }
}
