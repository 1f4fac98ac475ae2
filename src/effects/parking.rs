//! Calls that wait for a person, and noticing that a Run can do nothing else.

use std::collections::BTreeMap;
use std::future::{pending, poll_fn};
use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};
use std::task::{Context, Poll, Wake, Waker};

use event_listener::Event;
use futures_util::task::AtomicWaker;
use parking_lot::Mutex;

use crate::worlds::PendingReason;

/// The calls of a Run that are under way, and those that cannot go on.
#[derive(Default)]
pub struct Parking {
    /// By key.
    parked: Mutex<BTreeMap<String, PendingReason>>,
    unparked: Event,
    busy: AtomicUsize,
}

/// Counts a call as under way for as long as it lives.
pub struct BusyCall<'a>(&'a Parking);

impl Drop for BusyCall<'_> {
    fn drop(&mut self) {
        self.0.busy.fetch_sub(1, SeqCst);
    }
}

struct ParkedCall<'a> {
    parking: &'a Parking,
    key: &'a str,
}

impl Drop for ParkedCall<'_> {
    fn drop(&mut self) {
        self.parking.parked.lock().remove(self.key);
        self.parking.unparked.notify(usize::MAX);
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
    pub fn busy(&self) -> BusyCall<'_> {
        self.busy.fetch_add(1, SeqCst);
        BusyCall(self)
    }

    /// Waits until the Run stops, or gives up the fork that makes the call.
    pub async fn park<T>(&self, key: &str, reason: PendingReason) -> T {
        self.parked.lock().insert(key.into(), reason);
        let _parked = ParkedCall { parking: self, key };
        pending().await
    }

    /// Waits while the end of some call is in doubt, since no new call should be made then.
    pub async fn wait_for_certainty(&self) {
        loop {
            let unparked = {
                let parked = self.parked.lock();
                if !parked.values().any(|it| *it == PendingReason::Uncertain) {
                    return;
                }
                self.unparked.listen()
            };
            unparked.await;
        }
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
            let parked = self.parked.lock();
            if parked.is_empty() || self.busy.load(SeqCst) > 0 || flag.is_set.load(SeqCst) {
                return Poll::Pending;
            }
            Poll::Ready(Err(parked.keys().cloned().collect()))
        })
        .await
    }
}
