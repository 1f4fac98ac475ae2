//! Runs independent tasks side by side: on all threads while they compute, and overlapping on the
//! caller's while they wait for calls.
//!
//! A task has a random stream and an output of its own, so the result does not depend on the threads.

use std::collections::VecDeque;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};
use std::task::{Context, Poll, Waker};

use futures_lite::future::yield_now;
use futures_util::future::BoxFuture;
use futures_util::{FutureExt, StreamExt, stream};
use parking_lot::Mutex;

use super::{Model, Simulator};
use crate::error::{Error, Result};
use crate::runtime::Output;

/// How many slices each thread works before the task that waits for it has a turn.
pub(super) const SLICES_PER_ROUND: usize = 512;

/// Work that depends on no other task.
pub(super) trait Task: Send {
    fn run(&mut self, simulator: &mut Simulator<'_>) -> impl Future<Output = Result<()>> + Send;
}

/// A task that has not ended.
struct Unfinished<'t> {
    number: usize,
    future: BoxFuture<'t, Result<()>>,
    needs_caller: &'t AtomicBool,
}

struct Queue<'t> {
    ready: Mutex<VecDeque<Unfinished<'t>>>,
    /// Those that only the calling thread may go on with.
    handed_back: Mutex<Vec<Unfinished<'t>>>,
    /// Tasks after the first that fails need not run. Those before it must, as on one thread.
    first_failure: AtomicUsize,
    failures: Mutex<Vec<(usize, Error)>>,
}

impl Queue<'_> {
    fn work(&self, slices: usize) {
        // Until a task needs the caller, it stops only to give others a turn.
        let mut context = Context::from_waker(Waker::noop());
        let mut current = None;
        for _ in 0..slices {
            let Some(mut task) = current.take().or_else(|| self.ready.lock().pop_front()) else {
                return;
            };
            if task.number > self.first_failure.load(Relaxed) {
                continue;
            }
            match task.future.poll_unpin(&mut context) {
                Poll::Ready(Ok(())) => {}
                Poll::Ready(Err(error)) => {
                    self.first_failure.fetch_min(task.number, Relaxed);
                    self.failures.lock().push((task.number, error));
                }
                Poll::Pending if task.needs_caller.load(Relaxed) => {
                    self.handed_back.lock().push(task)
                }
                Poll::Pending => current = Some(task),
            }
        }
        if let Some(task) = current {
            self.ready.lock().push_front(task);
        }
    }

    /// Finishes the tasks that were handed back. Gives the first failure, which cancels the rest.
    async fn finish(self, concurrency: usize) -> Option<(usize, Error)> {
        let failure = self
            .failures
            .into_inner()
            .into_iter()
            .min_by_key(|(number, _)| *number);
        if failure.is_some() {
            return failure;
        }
        let mut tasks = self.handed_back.into_inner();
        tasks.sort_by_key(|task| task.number);
        let mut numbered = Vec::new();
        for Unfinished { number, future, .. } in tasks {
            numbered.push(async move { (number, future.await) });
        }
        let mut results = stream::iter(numbered).buffer_unordered(concurrency);
        while let Some((number, result)) = results.next().await {
            if let Err(error) = result {
                return Some((number, error));
            }
        }
        None
    }
}

impl Simulator<'_> {
    /// Runs all `tasks`, and takes over what they print in their order.
    pub(super) async fn run_all<T: Task>(&mut self, model: &Model, tasks: &mut [T]) -> Result<()> {
        let mut outputs = Vec::from_iter(tasks.iter().map(|_| Output::default()));
        let flags = Vec::from_iter(tasks.iter().map(|_| AtomicBool::new(false)));
        let mut workers = Vec::new();
        for (output, flag) in outputs.iter_mut().zip(&flags) {
            workers.push(self.worker(output, flag));
        }
        let mut ready = VecDeque::new();
        for (number, (task, worker)) in tasks.iter_mut().zip(&mut workers).enumerate() {
            ready.push_back(Unfinished {
                number,
                future: task.run(worker).boxed(),
                needs_caller: &flags[number],
            });
        }
        // An embedder's system is not forked on other threads.
        let is_shared = ready.len() > 1
            && self.may_use_threads(model)
            && self.scope.has_only_built_in_systems();
        let queue = Queue {
            ready: Mutex::new(ready),
            handed_back: Mutex::default(),
            first_failure: AtomicUsize::new(usize::MAX),
            failures: Mutex::default(),
        };
        let memory_pool = self.scope.memory_pool();
        while !queue.ready.lock().is_empty() {
            if is_shared {
                self.runtime.threads.on_each(|_| {
                    let _entered = memory_pool.enter();
                    queue.work(SLICES_PER_ROUND);
                });
            } else {
                queue.work(1);
            }
            yield_now().await;
        }
        let failure = queue.finish(model.concurrency).await;
        for worker in workers {
            self.rejections.absorb(worker.rejections);
            self.meter.absorb(worker.meter);
        }
        let last = failure.as_ref().map_or(usize::MAX, |(number, _)| *number);
        for output in outputs.iter_mut().take(last.saturating_add(1)) {
            if self.is_quiet {
                output.text = Default::default();
            }
            self.output.take_from(output, &mut self.meter)?;
        }
        match failure {
            Some((_, error)) => Err(error),
            None => self.pay(16).await,
        }
    }
}
