//! The thread that does all network and pipe work, so that a host needs no runtime of its own.

use std::future::Future;

use tokio::runtime::{Builder, Runtime};
use tokio::task::AbortHandle;

use crate::{Code, Error, PerProcess, Result};

static RUNTIME: PerProcess<std::io::Result<Runtime>> = PerProcess::new();

fn start() -> std::io::Result<Runtime> {
    Builder::new_multi_thread()
        .worker_threads(1)
        .thread_name("manyworlds-connect")
        .enable_all()
        .build()
}

struct AbortOnDrop(AbortHandle);

impl Drop for AbortOnDrop {
    fn drop(&mut self) {
        self.0.abort();
    }
}

/// Does `work` on that thread. Dropping the future drops the work.
pub async fn run<T: Send + 'static>(
    work: impl Future<Output = Result<T>> + Send + 'static,
) -> Result<T> {
    let runtime = RUNTIME
        .get_or_init(start)
        .as_ref()
        .map_err(|error| Error::new(Code::Io, format!("no thread can be started: {error}")))?;
    let task = runtime.spawn(work);
    let _abort = AbortOnDrop(task.abort_handle());
    // The caller may be blocking within a task of its own runtime, which would never refill the
    // task's budget.
    tokio::task::unconstrained(task)
        .await
        .map_err(|error| super::tool_failed(error.to_string()))?
}
