//! Runs, and the outbox.

use manyworlds::{
    Data, Decision, OutboxEntry, Outcome, Result, Run, RunOptions, SendOptions, Settle,
};
use pyo3::prelude::*;
use pyo3::types::PyDict;

use crate::errors::choose;
use crate::evaluation::{Ending, PyEvaluation};
use crate::forks::MergeChoices;
use crate::values::{Input, Output};
use crate::world::PyWorld;

const POLICIES: &[(&str, Settle)] = &[
    ("automatic", Settle::Automatic),
    ("review", Settle::Review),
    ("discard", Settle::Discard),
    ("deferred", Settle::Deferred),
];

/// The fields of a `manyworlds._runs.RunChoices`.
#[derive(FromPyObject)]
struct RunChoices {
    name: Option<String>,
    settle: String,
    label: String,
}

/// Drives the script of `run`, which `begin` starts, and settles the Run if that succeeds.
fn complete(
    evaluation: &PyEvaluation,
    mut run: Run,
    begin: impl AsyncFnOnce(&mut Run) -> Outcome,
) -> Outcome {
    let world = run.world().clone();
    *evaluation.0.run_name.lock() = world.name();
    let mut outcome = evaluation.0.drive(&world, begin(&mut run));
    let _current = evaluation.0.enter_settlement(&world);
    outcome.result = outcome.result.and_then(|value| {
        // A Run that is dropped counts as cancelled, and can be resumed.
        evaluation.0.confirm()?;
        run.settle()?;
        Ok(value)
    });
    outcome
}

fn decision(word: &str, answer: Data) -> Result<Decision> {
    let decisions = [
        ("approve", Decision::Approve),
        ("deny", Decision::Deny),
        ("retry", Decision::Retry),
        ("answer", Decision::Answer(answer)),
    ];
    choose("decision", word, &decisions)
}

fn describe_entry(entry: &OutboxEntry) -> Vec<(&'static str, Data)> {
    vec![
        ("key", entry.key.as_str().into()),
        ("tool", entry.tool.as_str().into()),
        ("args", entry.args.clone()),
    ]
}

#[pymethods]
impl PyWorld {
    fn run(
        &self,
        py: Python<'_>,
        evaluation: &PyEvaluation,
        source: &str,
        inputs: Option<&Bound<'_, PyDict>>,
        choices: RunChoices,
    ) -> PyResult<Ending> {
        let script = evaluation.script(source, &choices.label, inputs)?;
        let outcome = self.with(py, |world| {
            let mut options =
                RunOptions::new().settle(choose("settle", &choices.settle, POLICIES)?);
            if let Some(name) = &choices.name {
                options = options.name(name);
            }
            let run = world.start_run(&choices.label, &options)?;
            Ok(complete(evaluation, run, async |run| {
                run.evaluate_async(script).await
            }))
        })?;
        evaluation.end(py, outcome)
    }

    /// Each decision is the key of its call if it has one, its name, and its answer.
    fn resume(
        &self,
        py: Python<'_>,
        evaluation: &PyEvaluation,
        name: &str,
        decisions: Vec<(Option<String>, String, Input)>,
    ) -> PyResult<Ending> {
        let outcome = self.with(py, |world| {
            let mut read = Vec::new();
            for (key, word, answer) in decisions {
                read.push((key, decision(&word, answer.0)?));
            }
            let decisions = Vec::from_iter(read.iter().map(|(key, it)| (key.as_deref(), it)));
            let run = world.reopen_run_with(name, &decisions)?;
            let cancel = Some(&evaluation.0.cancel);
            Ok(complete(evaluation, run, async |run| {
                run.resume_async(cancel).await
            }))
        })?;
        evaluation.end(py, outcome)
    }

    fn runs(&self, py: Python<'_>) -> PyResult<Output> {
        self.with(py, |world| Ok(Output::list(world.runs())))
    }

    fn run_info(&self, py: Python<'_>) -> PyResult<Output> {
        self.with(py, |world| Ok(Output(world.run_info()?.to_data())))
    }

    fn cancel_run(&self, py: Python<'_>, name: &str) -> PyResult<Output> {
        self.with(py, |world| Ok(Output(world.cancel_run(name)?.to_data())))
    }

    fn release(
        &self,
        py: Python<'_>,
        evaluation: &PyEvaluation,
        name: &str,
        choices: MergeChoices,
    ) -> PyResult<Output> {
        evaluation.unless_interrupted(self.with(py, |world| {
            let _current = evaluation.0.enter_settlement(&world.named(name)?);
            world.release_with(name, &choices.0).map(Output)
        }))
    }

    fn outbox(&self, py: Python<'_>) -> PyResult<Output> {
        self.with(py, |world| {
            let entries = world.outbox()?;
            Ok(Output::list(
                entries.iter().map(describe_entry).map(Data::map),
            ))
        })
    }

    #[pyo3(signature = (evaluation, keys, *, approve, retry))]
    fn send(
        &self,
        py: Python<'_>,
        evaluation: &PyEvaluation,
        keys: Option<std::collections::HashSet<String>>,
        approve: bool,
        retry: bool,
    ) -> PyResult<Output> {
        let mut options = SendOptions::new();
        if approve {
            options = options.approve();
        }
        if retry {
            options = options.retry();
        }
        let sent = self.with(py, |world| {
            let mut entries = world.outbox()?;
            if let Some(keys) = keys {
                entries.retain(|entry| keys.contains(&entry.key));
            }
            let sending = world.send_async(&entries, options, Some(&evaluation.0.cancel));
            evaluation.0.drive(world, sending)
        });
        let sent = evaluation.unless_interrupted(sent)?;
        let with_result = |(entry, result)| {
            Data::map(
                describe_entry(&entry)
                    .into_iter()
                    .chain([("result", result)]),
            )
        };
        Ok(Output::list(sent.into_iter().map(with_result)))
    }

    fn drop_from_outbox(&self, py: Python<'_>, key: &str) -> PyResult<()> {
        self.with(py, |world| world.drop_from_outbox(key).map(drop))
    }
}
