//! Proposing a fork with a reason and checks, and discussing it.

use super::World;
use crate::capabilities;
use crate::error::{Error, Remedy, Result};
use crate::value::{Data, Text};
use crate::worlds::{Proposal, Rationale};

/// `#{id, by, why, authors, checks, host_checks, comments}`.
impl From<Proposal> for Data {
    fn from(proposal: Proposal) -> Self {
        Self(proposal.into())
    }
}

impl World {
    /// Makes this fork a proposal. Each of `checks` is source text that any merge of it evaluates on
    /// the merged state, and unless that gives `true`, the merge fails with `check_failed`.
    ///
    /// No check is ever taken back. Proposing again adds checks, and another reason as a comment.
    ///
    /// ```
    /// use manyworlds::{Code, Host};
    ///
    /// let main = Host::new().main()?;
    /// let sale = main.acting_as("ann")?.fork_named("sale")?;
    /// sale.eval(r#"counter::add("stock", -3)"#)?;
    /// sale.propose("an order came in", &[r#"counter::get("stock") >= 0"#])?;
    /// assert_eq!(sale.merge().unwrap_err().code(), Code::CheckFailed);
    /// main.eval(r#"counter::add("stock", 5)"#)?;
    /// sale.merge()?;
    /// # Ok::<(), manyworlds::Error>(())
    /// ```
    pub fn propose(&self, why: &str, checks: &[&str]) -> Result<()> {
        self.require_open_fork("proposed")?;
        for &check in checks {
            let mut meter = self.root_meter(self.cancel_tokens(None));
            capabilities::require_passable(&self.host().0.runtime, check, &mut meter)?;
        }
        self.edit(|world, _| world.propose(&Rationale { why, checks }))
    }

    /// Adds to this fork's discussion, as this handle's [actor](Self::acting_as).
    pub fn comment(&self, text: &str) -> Result<()> {
        self.require_open_fork("commented on")?;
        self.edit(|world, _| world.comment(text))
    }

    /// This open fork's reason, authors, checks and comments, if it has been proposed or commented
    /// on. Once it is merged, they are in its parent's [history](Self::history).
    pub fn proposal(&self) -> Result<Option<Proposal>> {
        let mut proposal = self.committed()?.proposal();
        if let Some(proposal) = &mut proposal
            && let Some(parent) = self.parent()
        {
            let checks = self.host().0.runtime.checks_of(parent.node());
            proposal.host_checks = checks.iter().map(Text::to_string).collect();
        }
        Ok(proposal)
    }

    fn require_open_fork(&self, action: &str) -> Result<()> {
        self.require_no_run()?;
        self.require_at_home()?;
        if self.committed()?.parent().is_some() {
            return Ok(());
        }
        let message = format!("`main` is not a fork, so it cannot be {action}");
        Err(Error::bad_argument(message)
            .with_hint("name a fork")
            .with_remedy(Remedy::ListWorlds))
    }
}
