//! Notices that the client has closed stdin. The protocol's library would serve on for seconds.

use std::pin::Pin;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use tokio::io::{AsyncRead, ReadBuf};
use tokio::sync::watch;

/// How long requests may still take, so that short ones which were piped in get their answers.
const GRACE: Duration = Duration::from_millis(200);

/// Reads from `R`, and tells the [`Hangup`] of its end.
pub struct Watched<R> {
    input: R,
    has_ended: watch::Sender<bool>,
}

pub struct Hangup(watch::Receiver<bool>);

pub fn watch<R>(input: R) -> (Watched<R>, Hangup) {
    let (has_ended, receiver) = watch::channel(false);
    (Watched { input, has_ended }, Hangup(receiver))
}

impl Hangup {
    /// One that comes only when the first of the pair is dropped.
    pub fn on_drop() -> (watch::Sender<bool>, Self) {
        let (sender, receiver) = watch::channel(false);
        (sender, Self(receiver))
    }

    /// Ends when work is to stop.
    pub async fn wait(&self) {
        // An error means that the input has been dropped, which is an end too.
        let _ = self.0.clone().wait_for(|has_ended| *has_ended).await;
        tokio::time::sleep(GRACE).await;
    }
}

impl<R: AsyncRead + Unpin> AsyncRead for Watched<R> {
    fn poll_read(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<std::io::Result<()>> {
        let room = buffer.remaining();
        let read = ready!(Pin::new(&mut self.input).poll_read(cx, buffer));
        if room > 0 && buffer.remaining() == room {
            self.has_ended.send_replace(true);
        }
        Poll::Ready(read)
    }
}
