//! Runs many jobs at once: their waiting overlaps, and their computing uses all threads.
//!
//! A job is a future. One that yields after a slice of work is computing, and any thread may take
//! it. A live call is only ever polled by the evaluation's own task, since an embedder's future may
//! need the executor that runs there.

use std::cell::Cell;
use std::collections::{BTreeMap, VecDeque};
use std::future::poll_fn;
use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicU8, Ordering::SeqCst};
use std::task::{self, Poll, Wake, Waker};
use std::time::{Duration, Instant};

use futures_util::future::BoxFuture;
use futures_util::task::AtomicWaker;
use parking_lot::Mutex;

use super::Threads;
use crate::effects::CallContext;
use crate::limits::Meter;
use crate::memory::{Charge, MemoryPool};
use crate::threads::OverlapMark;

/// How long the threads compute before the evaluation's task has a turn.
const ROUND: Duration = Duration::from_millis(4);
/// How many slices a thread gives one job before it takes the next.
const SLICES_PER_TURN: usize = 32;

thread_local! {
    /// Whether the job that this thread is polling has reached a live call.
    static IS_CALLING: Cell<bool> = const { Cell::new(false) };
}

/// Runs a live `call` on the evaluation's own task, wherever its job has been computing.
pub(super) async fn on_own_task<T>(call: impl Future<Output = T>) -> T {
    let mut call = pin!(call);
    poll_fn(|cx| {
        let polled = if Threads::is_helper() {
            cx.waker().wake_by_ref();
            Poll::Pending
        } else {
            call.as_mut().poll(cx)
        };
        if polled.is_pending() {
            IS_CALLING.set(true);
        }
        polled
    })
    .await
}

/// The waiting jobs that have been woken, and the task that must hear of it.
#[derive(Default)]
struct Wakeups {
    keys: Mutex<Vec<usize>>,
    task: AtomicWaker,
}

/// Wakes one job. A wake during the job's own poll, as after each slice, takes no lock.
struct JobSignal {
    key: usize,
    state: AtomicU8,
    wakeups: Arc<Wakeups>,
}

impl JobSignal {
    const POLLED: u8 = 0;
    const WOKEN: u8 = 1;
    const WAITING: u8 = 2;
}

impl Wake for JobSignal {
    fn wake(self: Arc<Self>) {
        self.wake_by_ref();
    }

    fn wake_by_ref(self: &Arc<Self>) {
        if self.state.swap(Self::WOKEN, SeqCst) == Self::WAITING {
            self.wakeups.keys.lock().push(self.key);
            self.wakeups.task.wake();
        }
    }
}

struct OverlappingWork<'a, T> {
    future: BoxFuture<'a, T>,
    signal: Arc<JobSignal>,
    waker: Waker,
    _charge: Charge,
}

/// What a job does next.
enum JobState<T> {
    Computing,
    /// It can go on, but only on the evaluation's own task.
    Calling,
    Waiting,
    Finished(T),
}

impl<T> OverlappingWork<'_, T> {
    fn poll(&mut self) -> JobState<T> {
        let state = &self.signal.state;
        state.store(JobSignal::POLLED, SeqCst);
        // Jobs nest, and a call of an inner one is a call of those around it.
        let outer_is_calling = IS_CALLING.replace(false);
        let _mark = OverlapMark::set();
        let mut cx = task::Context::from_waker(&self.waker);
        let polled = self.future.as_mut().poll(&mut cx);
        let is_calling = IS_CALLING.get();
        IS_CALLING.set(outer_is_calling || is_calling);

        if let Poll::Ready(output) = polled {
            return JobState::Finished(output);
        }
        let parked = state.compare_exchange(JobSignal::POLLED, JobSignal::WAITING, SeqCst, SeqCst);
        if parked.is_ok() {
            JobState::Waiting
        } else if is_calling {
            JobState::Calling
        } else {
            JobState::Computing
        }
    }

    fn take_turn(&mut self) -> JobState<T> {
        for _ in 1..SLICES_PER_TURN {
            match self.poll() {
                JobState::Computing => {}
                other => return other,
            }
        }
        self.poll()
    }
}

/// The jobs, by what each does next.
struct JobQueues<'a, T> {
    /// Those that the evaluation's own task polls next.
    ready: VecDeque<OverlappingWork<'a, T>>,
    computing: VecDeque<OverlappingWork<'a, T>>,
    waiting: BTreeMap<usize, OverlappingWork<'a, T>>,
    finished: VecDeque<(usize, T)>,
}

impl<'a, T> JobQueues<'a, T> {
    fn put(&mut self, job: OverlappingWork<'a, T>, state: JobState<T>) {
        let key = job.signal.key;
        match state {
            JobState::Computing => self.computing.push_back(job),
            JobState::Calling => self.ready.push_back(job),
            JobState::Waiting => drop(self.waiting.insert(key, job)),
            JobState::Finished(output) => self.finished.push_back((key, output)),
        }
    }
}

/// Jobs that are under way, each with a key of its own. Dropping it cancels them.
pub struct Overlap<'a, T> {
    threads: &'a Threads,
    /// Where the jobs' memory is counted.
    memory_pool: MemoryPool,
    jobs: JobQueues<'a, T>,
    wakeups: Arc<Wakeups>,
}

impl<'a, T: Send> Overlap<'a, T> {
    pub fn new(threads: &'a Threads, memory_pool: MemoryPool) -> Self {
        let jobs = JobQueues {
            ready: VecDeque::new(),
            computing: VecDeque::new(),
            waiting: BTreeMap::new(),
            finished: VecDeque::new(),
        };
        Self {
            threads,
            memory_pool,
            jobs,
            wakeups: Arc::default(),
        }
    }

    /// Adds a job. Jobs start in the order in which they were added.
    pub fn start(&mut self, key: usize, job: impl Future<Output = T> + Send + 'a) {
        let signal = Arc::new(JobSignal {
            key,
            state: AtomicU8::new(JobSignal::WOKEN),
            wakeups: self.wakeups.clone(),
        });
        self.jobs.ready.push_back(OverlappingWork {
            _charge: Charge::new(size_of_val(&job)),
            future: Box::pin(job),
            waker: signal.clone().into(),
            signal,
        });
    }

    /// How many jobs [`Self::next`] has yet to give.
    pub fn len(&self) -> usize {
        let jobs = &self.jobs;
        jobs.ready.len() + jobs.computing.len() + jobs.waiting.len() + jobs.finished.len()
    }

    /// The key and the output of a job that has finished, or `None` once there are no jobs.
    pub async fn next(&mut self) -> Option<(usize, T)> {
        poll_fn(|cx| {
            if self.jobs.finished.is_empty() {
                self.wakeups.task.register(cx.waker());
                self.poll_ready();
                self.compute();
            }
            if !self.jobs.finished.is_empty() || self.len() == 0 {
                return Poll::Ready(self.jobs.finished.pop_front());
            }
            if !self.jobs.ready.is_empty() || !self.jobs.computing.is_empty() {
                cx.waker().wake_by_ref();
            }
            Poll::Pending
        })
        .await
    }

    /// Before the jobs are cancelled, lets those of a Run finish the calls that they have begun. The
    /// result has the jobs that have finished meanwhile.
    pub async fn drain_calls(&mut self, meter: &Meter) -> Vec<(usize, T)> {
        let mut finished = Vec::new();
        let jobs = async {
            while let Some(job) = self.next().await {
                finished.push(job);
            }
        };
        CallContext::drain(meter, jobs).await;
        finished
    }

    /// Cancels every job but those with a key below `bound` that are computing, and gives those a
    /// round. The result has the ones that have finished, in no order.
    pub fn wind_down(&mut self, bound: usize) -> Vec<(usize, T)> {
        self.jobs.ready.clear();
        self.jobs.waiting.clear();
        self.jobs.computing.retain(|job| job.signal.key < bound);
        self.compute();
        self.jobs.finished.drain(..).collect()
    }

    fn poll_ready(&mut self) {
        let jobs = &mut self.jobs;
        let woken = std::mem::take(&mut *self.wakeups.keys.lock());
        for key in woken {
            jobs.ready.extend(jobs.waiting.remove(&key));
        }
        for mut job in std::mem::take(&mut jobs.ready) {
            let state = job.poll();
            jobs.put(job, state);
        }
    }

    fn compute(&mut self) {
        if self.jobs.computing.len() < 2 || !self.threads.are_free() {
            if let Some(mut job) = self.jobs.computing.pop_front() {
                let state = job.poll();
                self.jobs.put(job, state);
            }
            return;
        }
        let end = Instant::now() + ROUND;
        let jobs = Mutex::new(&mut self.jobs);
        self.threads.on_each(|_| {
            let _entered = self.memory_pool.enter();
            while Instant::now() < end {
                let Some(mut job) = jobs.lock().computing.pop_front() else {
                    break;
                };
                let state = job.take_turn();
                jobs.lock().put(job, state);
            }
        });
    }
}
