//! The attempts of a search: taking a round of steps, and keeping account of those that have ended.

use std::sync::Arc;

use super::step::{Contestant, Standing, StepEnd, Stepper};
use crate::error::{Code, Error, Result};
use crate::limits::Meter;
use crate::runtime::{Output, Overlap, Runtime, Task};
use crate::value::{Array, Value, fields};
use crate::worlds::{Amounts, ForkGroup, ForkOptions, Node, Paused, Stream, WorldState};

/// The fuel that making and ending an attempt's world costs.
const FORK_STEPS: usize = 128;

/// An attempt that rests at a branch, from which any number of copies can go on.
pub struct BranchPoint {
    fork: Arc<Node>,
    standing: Standing,
    paused: Box<Paused>,
}

impl BranchPoint {
    pub fn score(&self) -> Option<f64> {
        self.standing.score
    }
}

/// Where a step starts.
#[derive(Clone, Copy)]
pub enum Start<'p> {
    New,
    /// A copy, with its number among its siblings.
    Copy(&'p BranchPoint, usize),
}

/// What a step has come to.
pub enum Stepped {
    Branched(BranchPoint),
    /// With its final score.
    Finished(f64),
    Failed(Code),
}

struct Winner {
    fork: Arc<Node>,
    value: Value,
    score: f64,
}

pub struct Attempts<'a> {
    runtime: &'a Runtime,
    output: &'a mut Output,
    pub meter: &'a mut Meter,
    program: &'a Contestant,
    group: ForkGroup,
    concurrency: usize,
    /// The strategy's own randomness.
    pub stream: Stream,
    /// What all steps together have cost.
    pub spent: Amounts,
    /// What the script is told of each attempt that has finished or failed.
    ended: Array,
    winner: Option<Winner>,
    first_error: Option<Error>,
    /// How many attempts have run out of money.
    unpaid: usize,
}

fn add(total: &mut Amounts, more: &Amounts) {
    for (resource, amount) in more {
        *total.entry(resource.clone()).or_default() += amount;
    }
}

impl<'a> Attempts<'a> {
    pub fn new(
        runtime: &'a Runtime,
        output: &'a mut Output,
        meter: &'a mut Meter,
        program: &'a Contestant,
        mut group: ForkGroup,
        concurrency: usize,
    ) -> Self {
        Self {
            runtime,
            output,
            meter,
            program,
            stream: group.derive_stream(),
            group,
            concurrency,
            spent: Amounts::new(),
            ended: Array::new(),
            winner: None,
            first_error: None,
            unpaid: 0,
        }
    }

    /// What is left in the wallet of the search.
    pub fn balance(&self) -> Amounts {
        self.group.balance()
    }

    /// Takes a step from each of `starts`, side by side, and tells in order what each has come to.
    pub async fn round(&mut self, starts: impl Iterator<Item = Start<'_>>) -> Result<Vec<Stepped>> {
        let memory_pool = self.group.caller().policy().memory_pool.clone();
        let mut running = Overlap::new(&self.runtime.threads, memory_pool);
        let mut starts = starts.enumerate();
        let mut done = Vec::new();
        loop {
            while running.len() < self.concurrency
                && let Some((index, start)) = starts.next()
            {
                let (mut stepper, task) = self.prepare(start)?;
                running.start(index, async move {
                    let result = stepper.step(task).await;
                    (stepper, result)
                });
            }
            let Some((index, (mut stepper, result))) = running.next().await else {
                break;
            };
            if let Err(error) = &result
                && !error.is_droppable_at(self.meter.level())
            {
                running.drain_calls(self.meter).await;
                self.output.take_from(&mut stepper.printed, self.meter)?;
                return Err(error.clone());
            }
            done.push((index, stepper, result));
            self.meter.pause_if_due().await?;
        }
        done.sort_by_key(|(index, ..)| *index);
        let in_order = done.into_iter();
        in_order
            .map(|(_, stepper, result)| self.conclude(stepper, result))
            .collect()
    }

    fn prepare(&mut self, start: Start) -> Result<(Stepper<'a>, Task)> {
        self.meter.burn(FORK_STEPS)?;
        self.meter.require(0)?;
        let program = self.program;
        let (fork, standing, task) = match start {
            Start::New => {
                let task = Task::Closure(program.function.clone(), program.closures.clone());
                (self.group.fork()?, Standing::default(), task)
            }
            Start::Copy(point, number) => {
                self.meter.reserve(point.paused.bytes())?;
                let task = Task::Resume(point.paused.clone(), Ok(number.into()));
                (self.group.copy(&point.fork)?, point.standing.clone(), task)
            }
        };
        let stepper = Stepper {
            runtime: self.runtime,
            program,
            caller: self.group.caller().clone(),
            fork,
            standing,
            printed: Output::default(),
            meter: self.meter.share(),
        };
        Ok((stepper, task))
    }

    fn conclude(&mut self, stepper: Stepper, result: Result<StepEnd>) -> Result<Stepped> {
        let Stepper {
            fork,
            mut standing,
            mut printed,
            meter,
            ..
        } = stepper;
        self.meter.absorb(meter);
        self.output.take_from(&mut printed, self.meter)?;
        let spent = self.group.spent_by(&fork);
        add(&mut standing.cost, &spent);
        add(&mut self.spent, &spent);
        let cost = || {
            let amounts = standing.cost.iter();
            Value::Map(
                amounts
                    .map(|(name, amount)| (name.as_str().into(), (*amount).into()))
                    .collect(),
            )
        };
        match result {
            Ok(StepEnd::Branch(paused)) => Ok(Stepped::Branched(BranchPoint {
                fork,
                standing,
                paused,
            })),
            Ok(StepEnd::Done(value, score)) => {
                self.ended
                    .push(fields! { "cost" => cost(), "score" => score, "value" => value.clone() });
                self.compete(Winner { fork, value, score })?;
                Ok(Stepped::Finished(score))
            }
            Err(error) => {
                self.ended.push(fields! { "cost" => cost(), "error" => error.to_caught(), "score" => Value::Unit });
                self.group.discard(&fork)?;
                let code = error.code();
                self.unpaid += usize::from(code == Code::BudgetExceeded);
                self.first_error.get_or_insert(error);
                Ok(Stepped::Failed(code))
            }
        }
    }

    /// Keeps the world of the better of `finished` and the best so far. The earlier wins a tie.
    fn compete(&mut self, finished: Winner) -> Result<()> {
        let loser = match &self.winner {
            Some(winner) if winner.score >= finished.score => Some(finished),
            _ => self.winner.replace(finished),
        };
        match loser {
            Some(loser) => self.group.discard(&loser.fork),
            None => Ok(()),
        }
    }

    /// Discards a branch from which no more copies will go on.
    pub fn prune(&mut self, point: BranchPoint) -> Result<()> {
        self.group.discard(&point.fork)
    }

    /// For a strategy that means to finish all attempts: says so if the grant did not let it.
    pub fn warn_of_unpaid(&mut self) {
        if self.unpaid > 0 && self.winner.is_some() {
            self.output.warn(format!(
                "{} of the {} attempts of `search::best` ran out of money: its `grant` is for all of them together",
                self.unpaid,
                self.ended.len()
            ));
        }
    }

    /// The result of the search, whose winner becomes a child of `caller`.
    pub fn finish(self, caller: &mut WorldState) -> Result<Value> {
        let Some(winner) = self.winner else {
            return Err(match self.first_error {
                Some(error) => error.relabelled("an attempt".into()),
                None => Error::bad_argument("no attempt came to its end within `max_steps`")
                    .with_hint("raise it: each stretch of an attempt up to a `search::branch()` or its end is a step"),
            });
        };
        let world = caller.copy(&winner.fork, &ForkOptions::new())?;
        self.group.close()?;
        Ok(fields! {
            "attempts" => self.ended,
            "score" => winner.score,
            "value" => winner.value,
            "world" => world.handle(),
        })
    }
}
