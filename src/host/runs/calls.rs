//! What a Run keeps so that no call is made twice, and a person's decisions about its calls.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::Run;
use crate::effects::{self, Decision, RunCalls};
use crate::error::{Code, Error, Result};
use crate::host::{Host, Outcome, World};
use crate::runtime::Output;
use crate::worlds::{Amounts, Node, PendingCall, PendingReason, RunRecord};

impl Host {
    /// The cost of each live capability, by name.
    pub(super) fn prices(&self) -> BTreeMap<String, Amounts> {
        let functions = self.0.runtime.functions.iter();
        let live = functions.filter(|function| function.callee().is_live());
        live.map(|function| (function.name.to_string(), function.declaration.cost.clone()))
            .collect()
    }
}

impl World {
    /// Like [`Self::resume`], after a `decision` about all of the Run's pending calls that it fits.
    ///
    /// ```
    /// use manyworlds::{Code, Decision, Host, RunOptions};
    ///
    /// let main = Host::new().main()?;
    /// let asked = main.run(r#"2 * person::ask("How many?")"#, &RunOptions::new().name("order"));
    /// assert_eq!(asked.result.unwrap_err().code(), Code::Waiting);
    /// assert_eq!(main.run_infos()[0].pending[0].tool, "person::ask");
    /// let answered = main.resume_with("order", &Decision::Answer(21.into()));
    /// assert_eq!(answered.result?.as_int(), Some(42));
    /// # Ok::<(), manyworlds::Error>(())
    /// ```
    pub fn resume_with(&self, name: &str, decision: &Decision) -> Outcome {
        match self.reopen_run_with(name, &[(None, decision)]) {
            Ok(run) => Run::complete(Ok(run), |run| run.resume(None)),
            Err(error) => Outcome::new(Err(error), Output::default()),
        }
    }

    /// Reads the receipts of this world's Run.
    pub(super) fn open_calls(&self, record: &RunRecord) -> Result<Arc<RunCalls>> {
        RunCalls::open(self.tree(), self.node().id, record).map(Arc::new)
    }

    /// Like [`Self::open_calls`], and applies `decisions` if all of them are sound.
    pub(super) fn decided_calls(
        &self,
        record: &RunRecord,
        decisions: &[(Option<&str>, &Decision)],
    ) -> Result<Arc<RunCalls>> {
        let name = self.name().unwrap_or_default();
        let calls = self.open_calls(record)?;
        let mut undecided = record.pending.clone();
        let mut decided = Vec::new();
        for (key, decision) in decisions {
            let keys = effects::decided_calls(&name, &undecided, *key, decision)?;
            undecided.retain(|call| !keys.contains(&call.key));
            decided.extend(keys.into_iter().map(|key| (key, decision)));
        }
        for (key, decision) in decided {
            calls.decide(&key, decision, self.actor());
        }
        Ok(calls)
    }

    /// Notes in the `record` of this world's Run, which has stopped, the calls that need a decision.
    /// Of those that wait for a person, only the ones that `is_shown` can be decided.
    pub(super) fn note_pending(
        &self,
        record: &mut RunRecord,
        is_shown: impl Fn(&PendingCall) -> bool,
    ) -> Result<Arc<RunCalls>> {
        record.close_receipts(self.tree().receipts.next_number());
        record.pending.clear();
        let calls = self.open_calls(record)?;
        record.pending = calls.pending();
        record.pending.retain(is_shown);
        Ok(calls)
    }

    /// Like [`Self::note_pending`], where `record` lists the calls that a person has been shown.
    pub(in crate::host) fn note_pending_again(&self, record: &mut RunRecord) -> Result<()> {
        let shown = std::mem::take(&mut record.pending);
        let noted = self.note_pending(record, |call| was_shown_or_is_uncertain(call, &shown));
        noted.map(drop)
    }

    /// The children that are stopped Runs without a savepoint, if this world has no others.
    pub(in crate::host) fn dispensable_runs(&self) -> Vec<Arc<Node>> {
        let children = self.node().hosted_children();
        let is_dispensable = |node: &Arc<Node>| {
            node.is_running()
                && node.run().is_some_and(|run| run.savepoint.is_none())
                && self
                    .relative(node.clone())
                    .require_no_stopped_run()
                    .is_err()
        };
        if children.iter().all(is_dispensable) {
            children
        } else {
            Vec::new()
        }
    }

    /// Discards the [`Self::dispensable_runs`], which never keep their parent from being settled.
    pub(in crate::host) async fn discard_dispensable_runs(&self) -> Result<()> {
        for node in self.dispensable_runs() {
            Box::pin(self.relative(node).discard_async()).await?;
        }
        Ok(())
    }

    /// Frees the name of this world's Run, unless that is under way or has something to lose.
    pub(super) fn give_up_name(&self) -> Result<bool> {
        let record = self.run_record()?;
        let is_stopped = self.require_no_stopped_run().is_err();
        if self.escrow()?.is_some() {
            return Ok(false);
        }
        if !is_stopped || record.savepoint.is_some() || self.open_calls(&record)?.has_calls_ahead()
        {
            return Ok(false);
        }
        self.discard().map(|_| true)
    }
}

/// Whether a call that is pending when a Run stops for another reason is shown.
pub(super) fn was_shown_or_is_uncertain(call: &PendingCall, shown: &[PendingCall]) -> bool {
    call.reason == PendingReason::Uncertain || shown.iter().any(|shown| shown.key == call.key)
}

/// Whether something else than its own script stopped a Run, so that trying again may help.
pub(super) fn is_interruption(error: &Error) -> bool {
    match error.code() {
        Code::ToolFailed | Code::BudgetExceeded | Code::LimitTime | Code::Cancelled => true,
        Code::Waiting | Code::UncertainCall | Code::Io => true,
        Code::BadArgument | Code::EffectDenied if !error.is_lost_result() => false,
        _ => error.failed_call().is_some(),
    }
}
