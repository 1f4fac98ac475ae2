//! Threads for work that blocks. They start as it comes, and end when they have been idle.

use std::collections::VecDeque;
use std::sync::{Condvar, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use futures_channel::oneshot;

use super::PerProcess;
use crate::error::{Code, Error, Result};

/// Further work waits for one of these, so no script can start threads or commands without end.
const MAX_THREADS: usize = 500;
const MAX_IDLE_TIME: Duration = Duration::from_millis(500);

static POOL: PerProcess<BlockingPool> = PerProcess::new();

type BlockingJob = Box<dyn FnOnce() + Send>;

/// Does `work` on another thread. If the future is dropped first, work that has begun is left to
/// finish alone, and other work never begins. A panic becomes an error that names `what`.
pub async fn unblock<T: Send + 'static>(
    what: &'static str,
    work: impl FnOnce() -> Result<T> + Send + 'static,
) -> Result<T> {
    let (sender, receiver) = oneshot::channel();
    let job = move || {
        if !sender.is_canceled() {
            drop(sender.send(Error::guard(what, work)));
        }
    };
    POOL.get_or_init(BlockingPool::default).add(Box::new(job))?;
    let dropped = |_| Error::new(Code::Io, format!("the thread of {what} has ended"));
    receiver.await.map_err(dropped)?
}

#[derive(Default)]
struct BlockingPool {
    backlog: Mutex<Backlog>,
    has_job: Condvar,
}

#[derive(Default)]
struct Backlog {
    jobs: VecDeque<BlockingJob>,
    threads: usize,
    idle_threads: usize,
}

impl BlockingPool {
    fn backlog(&self) -> MutexGuard<'_, Backlog> {
        self.backlog.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn add(&'static self, job: BlockingJob) -> Result<()> {
        let mut backlog = self.backlog();
        if backlog.jobs.len() >= backlog.idle_threads && backlog.threads < MAX_THREADS {
            let thread = std::thread::Builder::new().name("manyworlds-blocking".into());
            match thread.spawn(|| self.work()) {
                Ok(_) => backlog.threads += 1,
                Err(_) if backlog.threads > 0 => {}
                Err(error) => {
                    let message = format!("no thread can be started: {error}");
                    return Err(Error::new(Code::Io, message));
                }
            }
        }
        backlog.jobs.push_back(job);
        drop(backlog);
        self.has_job.notify_one();
        Ok(())
    }

    fn work(&self) {
        while let Some(job) = self.next_job() {
            job();
        }
    }

    /// Gives nothing once this thread has been idle for too long, and no longer counts.
    fn next_job(&self) -> Option<BlockingJob> {
        let mut backlog = self.backlog();
        backlog.idle_threads += 1;
        let is_empty = |backlog: &mut Backlog| backlog.jobs.is_empty();
        let woken = (self.has_job).wait_timeout_while(backlog, MAX_IDLE_TIME, is_empty);
        let mut backlog = woken.unwrap_or_else(PoisonError::into_inner).0;
        backlog.idle_threads -= 1;
        let job = backlog.jobs.pop_front();
        if job.is_none() {
            backlog.threads -= 1;
        }
        job
    }
}
