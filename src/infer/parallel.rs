//! Runs independent tasks side by side: on all threads while they compute, and overlapping while
//! they wait for calls.
//!
//! A task has a random stream and an output of its own, so the result does not depend on the threads.

use futures_lite::future::yield_now;
use futures_util::future::BoxFuture;
use futures_util::{FutureExt, StreamExt, stream};

use super::{Model, Simulator};
use crate::effects::CallContext;
use crate::error::{Error, Result};
use crate::limits::Meter;
use crate::runtime::{Output, Overlap};

/// Work that depends on no other task.
pub(super) trait ParallelTask: Send {
    fn run(&mut self, simulator: &mut Simulator<'_>) -> impl Future<Output = Result<()>> + Send;
}

type QueuedTask<'t> = BoxFuture<'t, Result<()>>;

/// The number of a task that has failed, and its error.
type Failure = Option<(usize, Error)>;

/// Runs `jobs` on all threads, `width` at a time. A failure cancels the jobs after it, and those
/// before it go on, so that the error is the same on any number of threads.
async fn on_all_threads<'t>(
    mut running: Overlap<'t, Result<()>>,
    jobs: Vec<QueuedTask<'t>>,
    width: usize,
    meter: &Meter,
) -> Failure {
    let mut waiting = jobs.into_iter().enumerate();
    let mut first = loop {
        while running.len() < width
            && let Some((number, job)) = waiting.next()
        {
            running.start(number, job);
        }
        if let (number, Err(error)) = running.next().await? {
            break (number, error);
        }
    };
    let mut finished = running.drain_calls(meter).await;
    loop {
        for (number, result) in finished {
            if let Err(error) = result
                && number < first.0
            {
                first = (number, error);
            }
        }
        if running.len() == 0 {
            return Some(first);
        }
        finished = running.wind_down(first.0);
        yield_now().await;
    }
}

/// Runs `jobs` on this thread, `width` at a time. A failure cancels the rest.
async fn on_this_thread(jobs: Vec<QueuedTask<'_>>, width: usize, meter: &Meter) -> Failure {
    let mut numbered = Vec::new();
    for (number, job) in jobs.into_iter().enumerate() {
        numbered.push(async move { (number, job.await) });
    }
    let mut results = stream::iter(numbered).buffer_unordered(width);
    loop {
        if let (number, Err(error)) = results.next().await? {
            let others = async { while results.next().await.is_some() {} };
            CallContext::drain(meter, others).await;
            return Some((number, error));
        }
    }
}

impl Simulator<'_> {
    /// Runs all `tasks`, and takes over what they print in their order.
    pub(super) async fn run_all<T: ParallelTask>(
        &mut self,
        model: &Model,
        tasks: &mut [T],
    ) -> Result<()> {
        let mut outputs = Vec::from_iter(tasks.iter().map(|_| Output::default()));
        let mut workers = Vec::new();
        for output in &mut outputs {
            workers.push(self.worker(output));
        }
        let mut jobs = Vec::new();
        for (task, worker) in tasks.iter_mut().zip(&mut workers) {
            jobs.push(task.run(worker).boxed());
        }
        // What is spent from one wallet would depend on the threads, and an embedder's system is
        // not forked on other threads.
        let failure = if model.has_grant || !self.scope.has_only_built_in_systems() {
            on_this_thread(jobs, model.concurrency, &self.meter).await
        } else {
            let running = Overlap::new(&self.runtime.threads, self.scope.memory_pool());
            on_all_threads(running, jobs, model.concurrency, &self.meter).await
        };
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
