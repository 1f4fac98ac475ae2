//! What all the calls of one evaluation share.

use std::sync::Arc;

use parking_lot::Mutex;

use super::{Recorder, Replay, Response, RunCalls};
use crate::error::Result;
use crate::limits::Meter;
use crate::value::{Map, Value};
use crate::worlds::{Amounts, Tree, Wallet, WorldState, add_amounts};

/// Who else than the capabilities has a part in an evaluation's calls. Most evaluations have none.
pub struct CallContext {
    pub(super) run: Option<Arc<RunCalls>>,
    pub(super) recorder: Option<Arc<Recorder>>,
    pub(super) replay: Option<Arc<Replay>>,
    pub(super) advance: Arc<Advance>,
}

/// A host's recordings.
#[derive(Clone, Default)]
pub struct Recordings {
    pub recorder: Option<Arc<Recorder>>,
    pub replay: Option<Arc<Replay>>,
}

impl CallContext {
    /// Gives the evaluation that `meter` counts its context. What is returned must be dropped once
    /// the evaluation's forks have given their money back.
    pub fn attach(
        recordings: &Recordings,
        run: Option<&Arc<RunCalls>>,
        world: &WorldState,
        meter: &Meter,
    ) -> Result<Option<AdvanceGuard>> {
        let Recordings { recorder, replay } = recordings.clone();
        if run.is_none() && recorder.is_none() && replay.is_none() {
            return Ok(None);
        }
        let held = world.tree().ledger.holdings(world.wallet());
        if let Some(recorder) = &recorder {
            recorder.begin(&held, run.and_then(|run| run.seed))?;
        }
        let amounts = match (&replay, run) {
            (Some(replay), _) => replay.money_beyond(&held),
            (None, Some(run)) => run.paid_earlier(),
            (None, None) => Amounts::new(),
        };
        world.tree().ledger.advance(world.wallet(), &amounts);
        let advance = Arc::new(Advance {
            tree: world.tree().clone(),
            wallet: world.wallet(),
            outstanding: Mutex::new(amounts),
        });
        meter.attach(Arc::new(Self {
            run: run.cloned(),
            recorder,
            replay,
            advance: advance.clone(),
        }));
        Ok(Some(AdvanceGuard(advance)))
    }

    pub(super) fn of(meter: &Meter) -> Option<Arc<Self>> {
        meter.attachment()
    }

    /// Whether a recording answers the evaluation's calls, so that nothing must be started for them.
    pub fn is_replaying(meter: &Meter) -> bool {
        Self::of(meter).is_some_and(|context| context.replay.is_some())
    }

    /// In a Run that can be resumed, lets `forks` that are about to be cancelled finish the calls
    /// that they have begun.
    pub async fn drain(meter: &Meter, forks: impl Future<Output = ()>) {
        if let Some(run) = Self::of(meter).and_then(|context| context.run.clone()) {
            run.parking().drain(forks).await;
        }
    }

    /// Waits for `work`, which a call cannot begin without. A Run does not stop meanwhile.
    pub async fn preparing<T>(meter: &Meter, work: impl Future<Output = T>) -> T {
        let context = Self::of(meter);
        let run = context.as_ref().and_then(|context| context.run.as_ref());
        let _busy = run.map(|run| run.parking().busy());
        work.await
    }
}

/// Money that stands for what replayed calls have cost, so that a script can hand it to its forks
/// as it did the first time. It pays for nothing else, and is never stored.
pub struct Advance {
    tree: Arc<Tree>,
    wallet: Wallet,
    outstanding: Mutex<Amounts>,
}

impl Advance {
    /// Takes the `cost` of a replayed call from `wallet`, as far as it was advanced.
    pub(super) fn repay(&self, wallet: Wallet, cost: &Amounts) {
        if cost.is_empty() {
            return;
        }
        let mut outstanding = self.outstanding.lock();
        let held = self.tree.ledger.holdings(wallet);
        let due = |(resource, cost): (&String, &i64)| {
            let most = outstanding.get(resource)?.min(held.get(resource)?);
            Some((resource.clone(), *cost.min(most))).filter(|(_, due)| *due > 0)
        };
        let due = Amounts::from_iter(cost.iter().filter_map(due));
        self.tree.ledger.repay(wallet, &due);
        add_amounts(&mut outstanding, &due, -1);
    }

    /// Whether `amounts` are advanced, and are in `wallet`.
    pub(super) fn covers(&self, wallet: Wallet, amounts: &Amounts) -> bool {
        covers(&self.outstanding.lock(), amounts)
            && covers(&self.tree.ledger.holdings(wallet), amounts)
    }
}

pub(super) fn covers(held: &Amounts, needed: &Amounts) -> bool {
    needed.iter().all(|(resource, needed)| {
        held.get(resource)
            .is_some_and(|held| (1..=*held).contains(needed))
    })
}

/// Takes back what is left of an advance when it is dropped.
pub struct AdvanceGuard(Arc<Advance>);

impl Drop for AdvanceGuard {
    fn drop(&mut self) {
        let advance = &self.0;
        let left = std::mem::take(&mut *advance.outstanding.lock());
        advance.tree.ledger.repay(advance.wallet, &left);
    }
}

/// What the selected world's wallet holds, as a map. A resumed Run sees what it saw before.
pub fn balance(world: &mut WorldState, meter: &Meter) -> Result<Value> {
    let entries = world.tree().ledger.balance(world.wallet()).into_iter();
    let balance = Map::from_iter(entries.map(|(resource, held)| (resource.into(), held.into())));
    as_first_seen(balance.into(), world, meter)
}

/// `seen`, or in a resumed Run what was seen at this place before.
pub fn as_first_seen(seen: Value, world: &mut WorldState, meter: &Meter) -> Result<Value> {
    let position = world.stream_mut().path.next_call();
    match CallContext::of(meter).and_then(|context| context.run.clone()) {
        Some(run) => run.observe(position, world, || Ok(seen)),
        None => Ok(seen),
    }
}

/// What the function `name` tells of the host, which `described` works out. A recording keeps it, since
/// it may go into a prompt, and a host that replays has other tools.
pub async fn describe_host(
    name: &str,
    args: Value,
    world: &WorldState,
    meter: &Meter,
    described: impl Future<Output = Result<Value>>,
) -> Result<Value> {
    let Some(context) = CallContext::of(meter) else {
        return described.await;
    };
    // It shares the position of the next call, since it is none itself.
    let mut path = world.stream().path;
    let position = path.next_call();
    if let Some(replay) = &context.replay
        && let Ok(response) = replay.answer(position, name, &args)
    {
        return response.result;
    }
    let response = Response::of(Ok(described.await?));
    if let Some(recorder) = &context.recorder {
        recorder.add(position, name, &args, &response)?;
    }
    response.result
}

/// Spends at a script's own wish. A resumed Run does not pay for that again.
pub fn spend(world: &mut WorldState, amounts: &Amounts, meter: &Meter) -> Result<()> {
    let position = world.stream_mut().path.next_call();
    if let Some(context) = CallContext::of(meter) {
        if let Some(run) = &context.run {
            return run.spend(position, amounts, &context.advance, world);
        }
        if context.advance.covers(world.wallet(), amounts) {
            context.advance.repay(world.wallet(), amounts);
            return Ok(());
        }
    }
    world.tree().ledger.spend(world.wallet(), amounts)
}
