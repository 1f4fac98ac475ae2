//! One step of an attempt: from its start or a branch, to its next branch or its end.

use std::sync::Arc;
use std::time::Duration;

use crate::error::{Error, Result};
use crate::interp::Closures;
use crate::limits::{Bounds, Meter, Usage};
use crate::runtime::{Ending, Mode, Output, Runtime, Task, Transaction};
use crate::value::Value;
use crate::worlds::{Access, Amounts, Node, Paused, WorldState};

/// The sites at which `search::score` and `search::branch` pause a program.
pub const SCORE_SITE: &str = "score";
pub const BRANCH_SITE: &str = "branch";

/// What is searched over, and how it is judged.
pub struct Contestant {
    pub function: Value,
    pub judge: Option<Value>,
    pub closures: Closures,
    /// The limits of one attempt, over all of its steps.
    pub fuel: Option<u64>,
    pub time: Option<Duration>,
}

/// What an attempt has come to so far. A copy starts with that of its original.
#[derive(Clone, Default)]
pub(super) struct Standing {
    pub score: Option<f64>,
    pub cost: Amounts,
    usage: Usage,
}

pub(super) enum StepEnd {
    Branch(Box<Paused>),
    /// With its value and its final score.
    Done(Value, f64),
}

/// An attempt that is taking a step.
pub(super) struct Stepper<'a> {
    pub runtime: &'a Runtime,
    pub program: &'a Contestant,
    pub caller: WorldState,
    pub fork: Arc<Node>,
    pub standing: Standing,
    pub printed: Output,
    pub meter: Meter,
}

impl Stepper<'_> {
    /// Runs `task` up to the next branch or to the end, and judges it there.
    pub async fn step(&mut self, task: Task) -> Result<StepEnd> {
        let bounds = Bounds {
            fuel: self.program.fuel,
            time: self.program.time,
            ..Bounds::default()
        };
        let mut meter = self.meter.continuing(bounds, self.standing.usage);
        let mut transaction = self.begin(&meter)?;
        let ended = self.run(&mut transaction, task).await;
        let ended = transaction.return_to(&self.caller, &mut meter, ended);
        let usage = meter.usage();
        self.meter.absorb(meter);
        let ended = ended?;
        self.standing.usage = usage?;
        match ended {
            (_, Some(paused)) => Ok(StepEnd::Branch(Box::new(paused))),
            (value, None) => {
                self.fork.discard_children()?;
                let score = self.final_score(&value).await?;
                Ok(StepEnd::Done(value, score))
            }
        }
    }

    fn begin(&self, outer: &Meter) -> Result<Transaction> {
        let world = self.fork.check_out(self.caller.actor())?;
        Transaction::for_script(world, &self.caller, outer)
    }

    /// Gives the program's value, or its computation if it has come to a branch.
    async fn run(
        &mut self,
        transaction: &mut Transaction,
        mut task: Task,
    ) -> Result<(Value, Option<Paused>)> {
        loop {
            let evaluation =
                transaction.evaluate(self.runtime, task, Mode::Searching, &mut self.printed);
            match evaluation.await? {
                (Ending::Paused { site, payload }, Some(paused)) if site == SCORE_SITE.into() => {
                    self.standing.score = payload.as_number();
                    transaction.meter.pause_if_due().await?;
                    task = Task::Resume(Box::new(paused), Ok(Value::Unit));
                }
                (ending, paused) => {
                    transaction.commit(None)?;
                    return Ok((ending.into_value(), paused));
                }
            }
        }
    }

    async fn final_score(&mut self, value: &Value) -> Result<f64> {
        let Some(mut judge) = self.program.judge.clone() else {
            return self.standing.score.ok_or_else(|| {
                Error::bad_argument("an attempt has no score, and the search has no judge")
                    .with_hint(
                        "call `search::score(x)` in the program, or pass `judge: |value| ..`",
                    )
            });
        };
        if let Value::Function(judge) = &mut judge {
            judge.add_curry([value.clone()].into_iter());
        }
        let task = Task::Closure(judge, self.program.closures.clone());
        let mut transaction = self.begin(&self.meter)?;
        transaction.world.limit_access(Access::Read);
        let judged = transaction
            .evaluate(self.runtime, task, Mode::Plain, &mut self.printed)
            .await;
        transaction.world.limit_access(Access::Write);
        // The attempt was chosen for what the judge read, so that is kept among its reads.
        let verdict = judged.and_then(|(ending, _)| transaction.commit(None).map(|()| ending));
        let verdict = transaction
            .return_to(&self.caller, &mut self.meter, verdict)?
            .into_value();
        self.fork.discard_children()?;
        let score = verdict.as_number().filter(|score| score.is_finite());
        score.ok_or_else(|| {
            let given = verdict.preview(60);
            Error::bad_argument(format!(
                "`judge` must give a finite number, and gave {given}"
            ))
        })
    }
}
