//! Makes requests take effect in the order of their arrival, and lets those overlap that cannot
//! affect each other.
//!
//! A client may send `fork`, `eval` and `diff` without waiting for their answers.

use parking_lot::Mutex;
use tokio::sync::watch;

use crate::cli::command::{Command, CommandRequest, Inspection};
use crate::cli::link::Link;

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
    command: Command,
    footprint: Footprint,
    done: watch::Receiver<()>,
}

impl Unanswered {
    fn must_precede(&self, later: &Command, footprint: &Footprint) -> bool {
        let changes_tree = |it: &Command| {
            matches!(
                it,
                Command::Fork(_) | Command::Merge(_) | Command::Discard { .. }
            )
        };
        if self.footprint.is_unknown || footprint.is_unknown {
            return true;
        }
        match (&self.command, later) {
            // Discarding a world is a way to stop what runs in it.
            (Command::Eval(_), Command::Discard { .. }) => false,
            (other, Command::Worlds) | (Command::Worlds, other) => changes_tree(other),
            _ => self.footprint.writes_into(footprint) || footprint.writes_into(&self.footprint),
        }
    }
}

#[derive(Default)]
pub struct Queue(Mutex<Vec<Unanswered>>);

/// A place in the queue, which is given up when this is dropped.
pub struct QueueTicket {
    earlier: Vec<watch::Receiver<()>>,
    _done: watch::Sender<()>,
}

impl QueueTicket {
    pub async fn wait(&mut self) {
        for earlier in &mut self.earlier {
            // Nothing is ever sent, so this ends when the other ticket is dropped.
            let _ = earlier.changed().await;
        }
    }
}

impl Queue {
    pub fn join(&self, request: &CommandRequest, link: &Link) -> QueueTicket {
        let mut queue = self.0.lock();
        queue.retain(|earlier| earlier.done.has_changed().is_ok());
        let footprint = footprint(request, &queue, link);
        let earlier = queue
            .iter()
            .filter(|earlier| earlier.must_precede(&request.command, &footprint))
            .map(|earlier| earlier.done.clone())
            .collect();
        let (sender, done) = watch::channel(());
        queue.push(Unanswered {
            command: request.command.clone(),
            footprint,
            done,
        });
        QueueTicket {
            earlier,
            _done: sender,
        }
    }
}

fn footprint(request: &CommandRequest, queue: &[Unanswered], link: &Link) -> Footprint {
    let top = link.settings().common.world.as_deref().unwrap_or("main");
    let named = match &request.command {
        Command::Fork(fork) => fork.from.as_deref(),
        Command::Diff { name, .. } | Command::Discard { name } => Some(name.as_str()),
        Command::Propose { name, .. } | Command::Comment { name, .. } => {
            Some(name.as_str()).filter(|name| !name.is_empty())
        }
        Command::Merge(merge) => Some(merge.name.as_str()),
        Command::Inspect(Inspection::Help(Some(_))) | Command::Worlds => {
            return Footprint::default();
        }
        _ => request.world.as_deref(),
    };
    let world = named.unwrap_or(top);

    let mut is_known = world == top;
    let mut parents = Vec::new();
    if !is_known {
        let lineage = link.names(&Command::Inspect(Inspection::Lineage).in_world(Some(world)));
        is_known = !lineage.is_empty();
        parents.extend(lineage.into_iter().skip(1));
    }
    // A `fork` that is still waiting may fail, so the world may have either parent.
    for earlier in queue {
        if let Command::Fork(fork) = &earlier.command
            && fork.name == world
        {
            is_known = true;
            parents.push(fork.from.as_deref().unwrap_or(top).into());
        }
    }
    let mut footprint = Footprint {
        is_unknown: !is_known,
        ..Footprint::default()
    };
    let world = world.to_string();
    match &request.command {
        Command::Fork(fork) => footprint.writes = vec![world, fork.name.clone()],
        Command::Merge(_) | Command::Discard { .. } => {
            footprint.writes = [parents, vec![world]].concat()
        }
        Command::Diff { .. } => footprint.reads = [parents, vec![world]].concat(),
        command if command.only_reads() => footprint.reads = vec![world],
        _ => footprint.writes = vec![world],
    }
    footprint
}
