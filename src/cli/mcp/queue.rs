//! Keeps the requests about one world in the order of their arrival, and lets the others overlap.
//!
//! A client may send `fork`, `eval` and `diff` without waiting for their answers.

use parking_lot::Mutex;
use tokio::sync::watch;

use super::reach::Reach;
use super::tools::Request;

struct Unanswered {
    request: Request,
    /// The world that it is about, and then that world's parent if the request touches it.
    worlds: Vec<String>,
    done: watch::Receiver<()>,
}

#[derive(Default)]
pub struct Queue(Mutex<Vec<Unanswered>>);

/// A place in the queue, which is given up when this is dropped.
pub struct Ticket {
    earlier: Vec<watch::Receiver<()>>,
    _done: watch::Sender<()>,
}

impl Ticket {
    pub async fn wait(&mut self) {
        for earlier in &mut self.earlier {
            // Nothing is ever sent, so this ends when the other ticket is dropped.
            let _ = earlier.changed().await;
        }
    }
}

impl Queue {
    pub fn join(&self, request: &Request, reach: &Reach) -> Ticket {
        let mut queue = self.0.lock();
        queue.retain(|earlier| earlier.done.has_changed().is_ok());
        let or_top = |name: &Option<String>| {
            name.clone()
                .or_else(|| reach.top().name())
                .unwrap_or_default()
        };
        let worlds = match request {
            Request::Eval { world, .. } => vec![or_top(world)],
            Request::Fork { name, from } => vec![name.clone(), or_top(from)],
            Request::Diff { world } | Request::Discard { world } => vec![world.clone()],
            Request::Merge { world, .. } => {
                let is_its_fork = |earlier: &&Unanswered| matches!(&earlier.request, Request::Fork { name, .. } if name == world);
                let parent = queue
                    .iter()
                    .rfind(is_its_fork)
                    .and_then(|fork| fork.worlds.last().cloned());
                let parent = parent.or_else(|| reach.world(Some(world)).ok()?.parent()?.name());
                [world.clone()].into_iter().chain(parent).collect()
            }
            Request::Check { .. } | Request::Describe { .. } | Request::Worlds {} => Vec::new(),
        };
        let goes_first = |earlier: &&Unanswered| match (&earlier.request, request) {
            // Discarding a world is a way to stop what runs in it.
            (Request::Eval { .. }, Request::Discard { .. }) => false,
            (
                Request::Fork { .. } | Request::Merge { .. } | Request::Discard { .. },
                Request::Worlds {},
            ) => true,
            _ => earlier.worlds.iter().any(|world| worlds.contains(world)),
        };
        let earlier = queue
            .iter()
            .filter(goes_first)
            .map(|earlier| earlier.done.clone())
            .collect();
        let (_done, done) = watch::channel(());
        queue.push(Unanswered {
            request: request.clone(),
            worlds,
            done,
        });
        Ticket { earlier, _done }
    }
}
