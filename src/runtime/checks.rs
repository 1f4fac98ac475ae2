//! The checks of a merge: a proposal's own, and the host's for the world that it goes into.
//!
//! Whoever merges holds both worlds from before the checks until after the commit, so what is
//! committed is what was checked.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::{Mode, Output, Runtime, Task, Transaction};
use crate::error::{Code, Error, Result};
use crate::limits::Meter;
use crate::value::{Text, Value};
use crate::worlds::{Descriptor, NewModules, Node, Owner, Settlement, Status, Trial, WorldState};

/// How much of a check, and of what it gave, an error quotes.
const QUOTED: usize = 300;

/// The source texts that must hold after any merge into a world, by that world's name.
pub type HostChecks = BTreeMap<Text, Vec<Text>>;

/// Whose check one is.
#[derive(Clone, Copy)]
enum CheckOrigin {
    Host,
    Proposal,
}

/// The checks of one merge, as they are evaluated.
struct Examination<'a> {
    runtime: &'a Runtime,
    /// The world that is merged into.
    target: &'a WorldState,
    trial: Trial,
    /// Who merges.
    actor: Owner,
    meter: &'a mut Meter,
}

impl Runtime {
    /// What must hold after any merge into the world at `node`.
    pub fn checks_of(&self, node: &Node) -> &[Text] {
        if self.checks.is_empty() {
            return &[];
        }
        let found = node.name().and_then(|name| self.checks.get(&name));
        found.map(Vec::as_slice).unwrap_or_default()
    }

    fn host_checks(&self, world: &WorldState) -> &[Text] {
        world.place().map_or(&[], |node| self.checks_of(node))
    }

    /// Merges `child` into `parent`, if all checks hold.
    pub async fn merge(
        &self,
        parent: &mut WorldState,
        child: &Arc<Node>,
        how: Settlement<'_>,
        meter: &mut Meter,
    ) -> Result<Descriptor> {
        // A script's child has no checks of its own, since proposing it hands it to the host.
        let may_have_checks = how.actor == Owner::Host || !self.host_checks(parent).is_empty();
        if may_have_checks && child.repeated(Status::Merged, how)?.is_none() {
            child.require_no_children("merged")?;
            self.require_checks(parent, child, how, meter).await?;
        }
        parent.merge(child, how)
    }

    /// Fails unless all checks would hold once `child` is merged into `parent`.
    pub async fn require_checks(
        &self,
        parent: &WorldState,
        child: &Node,
        how: Settlement<'_>,
        meter: &mut Meter,
    ) -> Result<()> {
        let proposed = child.proposed_checks();
        if proposed.is_empty() && self.host_checks(parent).is_empty() {
            return Ok(());
        }
        let examination = Examination {
            runtime: self,
            target: parent,
            trial: parent.trial_merge(child, how)?,
            actor: how.actor,
            meter,
        };
        Box::pin(examination.run(&proposed)).await
    }

    /// Fails unless the host's checks hold in `world`, which the host has changed from `before`.
    pub async fn require_host_checks(
        &self,
        before: &WorldState,
        world: &WorldState,
        meter: &mut Meter,
    ) -> Result<()> {
        if self.host_checks(world).is_empty() {
            return Ok(());
        }
        let examination = Examination {
            runtime: self,
            target: world,
            trial: world.trial(before)?,
            actor: Owner::Host,
            meter,
        };
        examination.run(&[]).await
    }
}

impl Examination<'_> {
    async fn run(mut self, proposed: &[Text]) -> Result<()> {
        for check in self.runtime.host_checks(self.target) {
            self.require(check, CheckOrigin::Host).await?;
        }
        for check in proposed {
            self.require(check, CheckOrigin::Proposal).await?;
        }
        Ok(())
    }

    async fn require(&mut self, check: &Text, origin: CheckOrigin) -> Result<()> {
        let (outcome, cause) = match self.evaluate(check, origin).await {
            Ok(Value::Bool(true)) => return Ok(()),
            Ok(value) => (format!("gave {}", value.preview(QUOTED)), None),
            Err(error) if self.is_failure_of_check(&error) => {
                let outcome = format!("failed with {}: {}", error.code(), error.message());
                (outcome, Some(error))
            }
            Err(error) => return Err(error),
        };
        let whose = match origin {
            CheckOrigin::Host => "the host's",
            CheckOrigin::Proposal => "the proposal's",
        };
        let quoted = &check[..check.floor_char_boundary(QUOTED)];
        let quoted = Vec::from_iter(quoted.split_whitespace()).join(" ");
        let target = self.target.place().and_then(Node::name);
        let target = target.unwrap_or_else(|| self.target.id().text());
        let message =
            format!("{whose} check `{quoted}` {outcome}, so nothing merges into {target}");
        let hint = match cause.as_ref().map(Error::code) {
            None => "a check must give `true` on the merged state: change the fork or its parent",
            Some(Code::LimitFuel | Code::LimitTime | Code::LimitMemory) => {
                "a check must end within its limits"
            }
            Some(_) => {
                "a check sees the merged systems, and has no variables, effects, money or writes"
            }
        };
        let refusal = Error::new(Code::CheckFailed, message)
            .with_hint(hint)
            .with_field("check", check.as_str());
        Err(match cause {
            Some(cause) => refusal.with_cause(cause),
            None => refusal,
        })
    }

    /// A script's own limits end the script. The host's merge has only checks to spend them on.
    fn is_failure_of_check(&self, error: &Error) -> bool {
        error.is_droppable_at(self.meter.level())
            || (self.actor == Owner::Host && error.code() != Code::Cancelled)
    }

    async fn evaluate(&mut self, check: &Text, origin: CheckOrigin) -> Result<Value> {
        let world = self.trial.check_out(match origin {
            CheckOrigin::Host => NewModules::Hidden,
            CheckOrigin::Proposal => NewModules::Allowed,
        })?;
        let mut transaction = Transaction::for_script(world, self.target, self.meter)?;
        let task = Task::Source(check.clone(), Vec::new());
        let unread = &mut Output::default();
        let ended = transaction.evaluate(self.runtime, task, Mode::Plain, unread);
        let ended = ended.await;
        // What a check reads is no read of the target's, which would make that stale for nothing.
        self.meter.absorb(transaction.meter);
        ended.map(|(ending, _)| ending.into_value())
    }
}
