//! A host in a child of `os.fork`, which has its parent's memory and none of its threads.
//!
//! The child adopts the worlds, with threads and servers of its own. What the parent had started is
//! never dropped here, since that would stop the parent's servers and write to its home.

use std::sync::atomic::Ordering::Relaxed;

use manyworlds::{Code, Error, Host, Result};

use super::{HostSession, OpenHost};

impl HostSession {
    pub(super) fn is_inherited(&self) -> bool {
        self.process.load(Relaxed) != std::process::id()
    }

    /// Makes an inherited host this process's own. Its caller holds the GIL, so only one does.
    pub(super) fn adopt(&self) -> Result<()> {
        if !self.is_inherited() {
            return Ok(());
        }
        // The locks of the parent's other threads are never given up here.
        let idle = self.open.try_lock().filter(|_| !self.in_use.is_locked());
        let Some(mut open) = idle else {
            let message = "the host was at work when this process was forked from its own";
            return Err(Error::new(Code::NotOwner, message)
                .with_hint("make a host in this process, or fork while no script runs"));
        };
        if let Some(open) = open.as_mut() {
            self.require_no_home()?;
            self.renew(open)?;
        }
        self.process.store(std::process::id(), Relaxed);
        Ok(())
    }

    fn require_no_home(&self) -> Result<()> {
        let Some(home) = &self.home else {
            return Ok(());
        };
        let message = format!(
            "the home {} belongs to the process that this one was forked from",
            home.display()
        );
        Err(Error::new(Code::HomeLocked, message).with_hint(
            "send this process a fork with `pack`, and `unpack` it in a host of its own",
        ))
    }

    fn renew(&self, open: &mut OpenHost) -> Result<()> {
        // Without a seed of the user's, no two children may draw alike.
        let seed = match self.recipe.seed {
            Some(_) => open.latest.seed().wrapping_add(open.has_drawn.into()),
            None => Host::new().seed(),
        };
        let latest = (self.recipe).build_beside(&open.owner, seed, &open.capabilities)?;
        std::mem::forget(open.replace_latest(latest));
        std::mem::forget(open.owner.clone());
        for (world, _) in open.worlds.values() {
            std::mem::forget(world.host().clone());
        }
        Ok(())
    }
}

impl Drop for HostSession {
    fn drop(&mut self) {
        if self.is_inherited() {
            std::mem::forget(self.open.get_mut().take());
        }
    }
}
