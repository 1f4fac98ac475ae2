//! A durable world's history: listing it, showing and reverting a commit, and forking at one.

use futures_lite::future::block_on;

use super::{MergeOptions, World};
use crate::error::Result;
use crate::value::{Data, Text, Value};
use crate::worlds::{Commit, ForkOptions, SystemChange};

/// One commit, with all that it changed.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct CommitDiff {
    /// Its id, its time, its author and its description.
    pub commit: Commit,
    /// In order of system and key.
    pub changes: Vec<SystemChange>,
}

/// `#{id, time, by, what, changes}`, where each change is as in [`World::diff`].
impl From<CommitDiff> for Data {
    fn from(diff: CommitDiff) -> Self {
        let mut described = Value::from(diff.commit);
        if let Value::Map(map) = &mut described {
            map.insert("changes".into(), Value::from_iter(diff.changes));
        }
        Self(described)
    }
}

/// `#{id, time, by, what}`.
impl From<Commit> for Data {
    fn from(commit: Commit) -> Self {
        Self(commit.into())
    }
}

/// As in [`World::diff`].
impl From<SystemChange> for Data {
    fn from(change: SystemChange) -> Self {
        Self(change.into())
    }
}

impl World {
    /// The commits that changed this world's systems, newest first.
    ///
    /// A named world's begin at its fork. A fork without a name, and a Run that has not ended, have
    /// those of the nearest world above. A home keeps the last 1,000 of each world, or as many as
    /// [`Builder::history`](super::Builder::history) says, and without a home there are none.
    pub fn history(&self) -> Result<Vec<Commit>> {
        self.committed()?.history()
    }

    /// One commit of [`Self::history`], with all that it changed.
    pub fn show_commit(&self, id: u64) -> Result<CommitDiff> {
        let world = self.committed()?;
        let _entered = world.policy().memory_pool.enter();
        let (commit, changes) = world.show_commit(id, &self.root_meter(Vec::new()).watchdog())?;
        Ok(CommitDiff { commit, changes })
    }

    /// Undoes one commit by a three-way merge, as a new commit, and gives what that changed.
    ///
    /// What has changed again since is a conflict, unless `options` pick a side:
    /// [`Side::Parent`](crate::Side::Parent) keeps what is there, and `Side::Child` goes back.
    /// Entries of `log` and `chat` stay, as do variables and spent money. The host's checks hold, as
    /// for any merge.
    pub fn revert(&self, id: u64, options: &MergeOptions) -> Result<Vec<SystemChange>> {
        self.require_no_run()?;
        self.edit(|world, meter| {
            let only = options.only.as_deref();
            let before = world.clone();
            let changes = world.revert(id, options.winner, only, &meter.watchdog())?;
            let runtime = &self.host().0.runtime;
            block_on(runtime.require_host_checks(&before, world, meter))?;
            Ok(changes)
        })
    }

    /// Like [`Self::fork_with`], with the systems as the commit `id` left them. That is also the
    /// fork's basis, so merging it brings only what it goes on to change. Its variables are today's.
    pub fn fork_at(&self, id: u64, name: Option<&str>, options: &ForkOptions) -> Result<Self> {
        self.require_no_run()?;
        block_on(self.fork_for(name.map(Text::from), None, |world, meter| {
            let mut snapshots = world.snapshots_at(id, &meter.watchdog())?;
            if let Some(chosen) = &options.systems {
                snapshots.retain(|(system, _)| chosen.contains(system));
            }
            Ok(ForkOptions {
                snapshots,
                ..options.clone()
            })
        }))
    }
}
