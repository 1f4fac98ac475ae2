//! Makes requests take effect in the order of their arrival, and lets those overlap that cannot
//! affect each other.
//!
//! A client may send `fork`, `eval` and `diff` without waiting for their answers.

use parking_lot::Mutex;
use tokio::sync::watch;

use super::reach::Reach;
use super::request::Request;

/// The worlds that a request is about, by name.
#[derive(Default)]
struct Footprint {
    reads: Vec<String>,
    writes: Vec<String>,
    /// Whether it names a world that is not there. A script may yet make it, under any parent.
    is_unknown: bool,
}

impl Footprint {
    fn writes_into(&self, other: &Self) -> bool {
        let is_used = |world| other.reads.contains(world) || other.writes.contains(world);
        self.writes.iter().any(is_used)
    }
}

struct Unanswered {
    request: Request,
    footprint: Footprint,
    done: watch::Receiver<()>,
}

impl Unanswered {
    fn must_precede(&self, later: &Request, footprint: &Footprint) -> bool {
        let changes_tree = |it: &Request| {
            matches!(
                it,
                Request::Fork(_) | Request::Merge(_) | Request::Discard(_)
            )
        };
        if self.footprint.is_unknown || footprint.is_unknown {
            return true;
        }
        match (&self.request, later) {
            // Discarding a world is a way to stop what runs in it.
            (Request::Eval(_), Request::Discard(_)) => false,
            (other, Request::Worlds) | (Request::Worlds, other) => changes_tree(other),
            _ => self.footprint.writes_into(footprint) || footprint.writes_into(&self.footprint),
        }
    }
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
        let footprint = footprint(request, &queue, reach);
        let earlier = queue
            .iter()
            .filter(|earlier| earlier.must_precede(request, &footprint))
            .map(|earlier| earlier.done.clone())
            .collect();
        let (sender, done) = watch::channel(());
        queue.push(Unanswered {
            request: request.clone(),
            footprint,
            done,
        });
        Ticket {
            earlier,
            _done: sender,
        }
    }
}

fn footprint(request: &Request, queue: &[Unanswered], reach: &Reach) -> Footprint {
    let top = reach.top().name().unwrap_or_default();
    let named = match request {
        Request::Eval(eval) => eval.world.as_ref(),
        Request::Check(check) => check.world.as_ref(),
        Request::Fork(fork) => fork.from.as_ref(),
        Request::Diff(target) | Request::Discard(target) => Some(&target.world),
        Request::Merge(merge) => Some(&merge.world),
        Request::Describe(describe) if describe.name.is_none() => None,
        Request::Describe(_) | Request::Worlds => return Footprint::default(),
    };
    let world = named.unwrap_or(&top);

    // A `fork` that is still waiting may fail, so the world may have either parent.
    let open = reach.world(Some(world)).ok().filter(|it| it.is_open());
    let mut parents = Vec::from_iter(open.as_ref().and_then(|it| it.parent()?.name()));
    for earlier in queue {
        if let Request::Fork(fork) = &earlier.request
            && fork.name == *world
        {
            parents.push(fork.from.as_ref().unwrap_or(&top).clone());
        }
    }
    let mut footprint = Footprint {
        is_unknown: open.is_none() && parents.is_empty(),
        ..Footprint::default()
    };
    let world = world.clone();
    match request {
        Request::Eval(_) => footprint.writes = vec![world],
        Request::Fork(fork) => footprint.writes = vec![world, fork.name.clone()],
        Request::Merge(_) | Request::Discard(_) => {
            footprint.writes = [parents, vec![world]].concat()
        }
        Request::Diff(_) => footprint.reads = [parents, vec![world]].concat(),
        _ => footprint.reads = vec![world],
    }
    footprint
}
