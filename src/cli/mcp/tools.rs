//! What each tool does.

use std::collections::HashSet;

use manyworlds::{
    CancelToken, Code, Data, Error, ForkOptions, MergeOptions, Result, Script, World,
};
use parking_lot::Mutex;

use super::diff;
use super::reach::Reach;
use super::request::{Eval, Fork, Merge, Outreach, Request, Stale};
use crate::arguments::Common;
use crate::report::Report;
use crate::{check, commands};

const PRIMER: &str = include_str!("../../../docs/primer.md");

pub struct Tools {
    pub reach: Reach,
    common: Common,
    /// The ids of the worlds that have yet to get the constants of `--data`. A fork has its parent's.
    without_data: Mutex<HashSet<String>>,
}

impl Tools {
    pub fn new(reach: Reach, common: Common) -> Self {
        let without_data = Mutex::new(reach.top().worlds().iter().map(World::id).collect());
        Self {
            reach,
            common,
            without_data,
        }
    }

    pub fn outreach(&self) -> Outreach {
        if self.common.has_connections() {
            Outreach::Open
        } else {
            Outreach::Closed
        }
    }

    pub fn perform(&self, request: &Request, stop: &CancelToken) -> Result<Report> {
        match request {
            Request::Eval(eval) => self.eval(eval, stop),
            Request::Check(check) => {
                let world = self.reach.world(check.world.as_deref())?;
                Ok(check::check(
                    &world,
                    &self.script(&check.code, &world, stop),
                ))
            }
            Request::Describe(describe) => {
                let text = self.describe(describe.name.as_deref())?;
                Ok(Ok(text.into()).into())
            }
            Request::Fork(fork) => self.fork(fork),
            Request::Diff(target) => self.diff(&target.world),
            Request::Merge(merge) => self.merge(merge),
            Request::Discard(target) => {
                let world = self.reach.to_settle(&target.world)?;
                Ok(commands::settlement(world.discard()?))
            }
            Request::Worlds => Ok(commands::worlds(self.reach.top())),
        }
    }

    fn script(&self, code: &str, world: &World, stop: &CancelToken) -> Script {
        let script = Script::new(code).cancelled_by(stop);
        if self.without_data.lock().contains(&world.id()) {
            self.common.with_data(script)
        } else {
            script
        }
    }

    fn eval(&self, eval: &Eval, stop: &CancelToken) -> Result<Report> {
        let world = self.reach.world(eval.world.as_deref())?;
        let mut script = self.script(&eval.code, &world, stop);
        for (name, value) in eval.inputs.iter().flatten() {
            script = script.input(name, Data::from_serde(value)?);
        }
        let report = check::with_warnings(&world, script, |script| world.evaluate(script));
        if report.result.is_ok() {
            self.without_data.lock().remove(&world.id());
        }
        Ok(report)
    }

    fn fork(&self, fork: &Fork) -> Result<Report> {
        let parent = self.reach.world(fork.from.as_deref())?;
        self.reach.top().require_free_name(&fork.name)?;
        let mut options = ForkOptions::new();
        for (resource, amount) in fork.grant.iter().flatten() {
            options = options.grant(resource, *amount);
        }
        let report = commands::fork(&parent, &fork.name, &options)?;
        let mut without_data = self.without_data.lock();
        if without_data.contains(&parent.id()) {
            without_data.insert(parent.named(&fork.name)?.id());
        }
        Ok(report)
    }

    fn diff(&self, name: &str) -> Result<Report> {
        let world = self.reach.world(Some(name))?;
        let mut review = world.review()?;
        if self.reach.is_boundary(&world) {
            review = review.without_conflicts();
        }
        Ok(diff::report(&review))
    }

    fn merge(&self, merge: &Merge) -> Result<Report> {
        let mut options = MergeOptions::new();
        if let Some(token) = &merge.reviewed {
            options = options.reviewed(token);
        }
        if merge.stale == Some(Stale::Accept) {
            options = options.accept_stale();
        }
        let world = self.reach.to_settle(&merge.world)?;
        let descriptor = world.merge_with(&options).map_err(explain_conflict)?;
        Ok(commands::settlement(descriptor))
    }

    fn describe(&self, name: Option<&str>) -> Result<String> {
        let top = self.reach.top();
        match name.map(str::trim) {
            None | Some("") => {}
            Some("rhai" | "Rhai" | "primer") => return Ok(PRIMER.into()),
            topic => return top.help(topic),
        }
        let wallet = top
            .balance()?
            .into_iter()
            .map(|(resource, amount)| format!("{amount} {resource}"));
        let lists = [
            (
                "Constants from files",
                self.common
                    .data
                    .iter()
                    .map(|(name, _)| name.clone())
                    .collect(),
            ),
            ("Variables", top.variables()?),
            ("Functions", top.functions()?),
            ("Budget", wallet.collect()),
        ];
        let mut text = format!(
            "{PRIMER}\n## What scripts may call here\n\n{}\n\n",
            top.help(None)?
        );
        text += &format!("## The top world, {}\n", top.name().unwrap_or_default());
        for (heading, names) in lists.iter().filter(|(_, names)| !names.is_empty()) {
            let more = if names.len() > 100 { ", and more" } else { "" };
            text += &format!(
                "\n{heading}: {}{more}",
                names[..names.len().min(100)].join(", ")
            );
        }
        Ok(text)
    }
}

/// The library's remedy is an option that this tool does not have.
fn explain_conflict(error: Error) -> Error {
    match error.code() {
        Code::Conflict => error.with_hint(
            "`diff` shows both sides. Fork again and redo the change, or make the sides agree with `eval`; \
             `stale: \"accept\"` merges in spite of a stale read",
        ),
        _ => error,
    }
}
