//! Stopping evaluations from another thread.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};

use event_listener::Event;

/// Stops evaluations from another thread. Clones share one flag.
#[derive(Clone, Debug, Default)]
pub struct CancelToken(Arc<Flag>);

#[derive(Debug, Default)]
struct Flag {
    is_set: AtomicBool,
    was_set: Event,
}

impl CancelToken {
    /// A token that is not yet cancelled.
    pub fn new() -> Self {
        Self::default()
    }

    /// Makes every evaluation that was given this token fail with `cancelled`.
    pub fn cancel(&self) {
        self.0.is_set.store(true, SeqCst);
        self.0.was_set.notify(usize::MAX);
    }

    /// Whether [`Self::cancel`] was called.
    pub fn is_cancelled(&self) -> bool {
        self.0.is_set.load(SeqCst)
    }

    /// Ends once [`Self::cancel`] has been called. It works on any executor.
    pub async fn cancelled(&self) {
        let listener = self.0.was_set.listen();
        if !self.is_cancelled() {
            listener.await;
        }
    }

    /// Ends once any of `tokens` is cancelled, and so never if there is none.
    pub(crate) async fn any_cancelled(tokens: impl IntoIterator<Item = &Self>) {
        let waits = tokens.into_iter().map(|token| Box::pin(token.cancelled()));
        let waits = Vec::from_iter(waits);
        if waits.is_empty() {
            return std::future::pending().await;
        }
        futures_util::future::select_all(waits).await;
    }
}
