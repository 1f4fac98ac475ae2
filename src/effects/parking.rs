//! Calls that wait for a person, and noticing that a Run can do nothing else.

use std::collections::BTreeMap;
use std::future::{pending, poll_fn};
use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};
use std::task::{Context, Poll, Wake, Waker};
use std::time::Duration;

use event_listener::Event;
use futures_lite::FutureExt;
use futures_util::task::AtomicWaker;
use parking_lot::Mutex;

use crate::background;
use crate::worlds::PendingReason;

/// How long forks that are given up may wait for their calls.
const LONGEST_DRAIN: Duration = Duration::from_secs(5);

/// The calls of a Run that are under way, and those that cannot go on.
#[derive(Default)]
pub struct Parking {
    /// By key.
    parked: Mutex<BTreeMap<String, PendingReason>>,
    changed: Event,
    busy: AtomicUsize,
    with_trace: AtomicUsize,
    drains: AtomicUsize,
    /// The calls that wait for the rest of the Run to go as far as it can.
    held: AtomicUsize,
    /// Set once it has, until one of them goes on.
    releases_one: AtomicBool,
}

/// Counts as one for as long as it lives.
pub struct Counted<'a> {
    counter: &'a AtomicUsize,
    changed: &'a Event,
}

impl Drop for Counted<'_> {
    fn drop(&mut self) {
        if self.counter.fetch_sub(1, SeqCst) == 1 {
            self.changed.notify(usize::MAX);
        }
    }
}

struct ParkedCall<'a> {
    parking: &'a Parking,
    key: &'a str,
}

impl Drop for ParkedCall<'_> {
    fn drop(&mut self) {
        self.parking.parked.lock().remove(self.key);
        self.parking.changed.notify(usize::MAX);
    }
}

/// Wakes a task, and remembers that it did.
#[derive(Default)]
struct WakeFlag {
    is_set: AtomicBool,
    task: AtomicWaker,
}

impl Wake for WakeFlag {
    fn wake(self: Arc<Self>) {
        self.is_set.store(true, SeqCst);
        self.task.wake();
    }
}

impl Parking {
    pub fn busy(&self) -> Counted<'_> {
        self.count(&self.busy)
    }

    /// Counts a call that [`Self::drain`] waits for.
    pub fn leaving_a_trace(&self) -> Counted<'_> {
        self.count(&self.with_trace)
    }

    fn count<'a>(&'a self, counter: &'a AtomicUsize) -> Counted<'a> {
        counter.fetch_add(1, SeqCst);
        Counted {
            counter,
            changed: &self.changed,
        }
    }

    /// Waits until the Run stops, or gives up the fork that makes the call.
    pub async fn park<T>(&self, key: &str, reason: PendingReason) -> T {
        self.parked.lock().insert(key.into(), reason);
        let _parked = ParkedCall { parking: self, key };
        pending().await
    }

    /// Waits while `holds`, or until nothing else in the Run can go on.
    pub async fn hold_while(&self, holds: impl Fn() -> bool) {
        let _held = self.count(&self.held);
        loop {
            let changed = self.changed.listen();
            if !holds() || self.releases_one.swap(false, SeqCst) {
                return;
            }
            changed.await;
        }
    }

    /// Has the calls in [`Self::hold_while`] look again.
    pub fn wake_held(&self) {
        if self.held.load(SeqCst) > 0 {
            self.changed.notify(usize::MAX);
        }
    }

    /// Waits while no call should begin: the end of one is in doubt, or some are being drained.
    pub async fn wait_for_turn(&self) {
        let is_uncertain = |reason: &PendingReason| *reason == PendingReason::Uncertain;
        let may_begin =
            || self.drains.load(SeqCst) == 0 && !self.parked.lock().values().any(is_uncertain);
        self.wait_until(may_begin).await;
    }

    async fn wait_until(&self, holds: impl Fn() -> bool) {
        while !holds() {
            let changed = self.changed.listen();
            if !holds() {
                changed.await;
            }
        }
    }

    /// Lets no call begin, and runs `forks` until the calls that leave a trace have ended. Cancelling
    /// the forks any sooner would leave those in doubt.
    pub async fn drain(&self, forks: impl Future<Output = ()>) {
        let _draining = self.count(&self.drains);
        let drained = self.wait_until(|| self.with_trace.load(SeqCst) == 0);
        drained.or(forks).or(background::sleep(LONGEST_DRAIN)).await;
    }

    /// Runs `work` to its end, or until all that is left of it waits for parked calls. Then it is
    /// dropped, and the error has the keys of those calls.
    pub async fn until_stalled<T>(&self, work: impl Future<Output = T>) -> Result<T, Vec<String>> {
        let mut work = pin!(work);
        let flag = Arc::new(WakeFlag::default());
        let waker = Waker::from(flag.clone());
        poll_fn(|task| {
            flag.task.register(task.waker());
            flag.is_set.store(false, SeqCst);
            if let Poll::Ready(output) = work.as_mut().poll(&mut Context::from_waker(&waker)) {
                return Poll::Ready(Ok(output));
            }
            if self.busy.load(SeqCst) > 0 || flag.is_set.load(SeqCst) {
                return Poll::Pending;
            }
            let parked = self.parked.lock();
            if !parked.is_empty() {
                return Poll::Ready(Err(parked.keys().cloned().collect()));
            }
            if self.held.load(SeqCst) > 0 {
                self.releases_one.store(true, SeqCst);
                self.wake_held();
            }
            Poll::Pending
        })
        .await
    }
}
