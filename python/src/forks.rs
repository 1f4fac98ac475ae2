//! Forking, reviewing and settling, and a world's history.

use futures_lite::future;
use manyworlds::{Code, Data, Error, ForkOptions, MergeOptions, Side};
use pyo3::prelude::*;

use crate::capability::{Description, capability};
use crate::errors::{OrRaise, choose};
use crate::evaluation::PyEvaluation;
use crate::values::{Input, Output};
use crate::world::PyWorld;

/// How a fork is settled, from the fields of a `manyworlds._forks.Settlement`.
pub struct MergeChoices(pub MergeOptions);

impl<'py> FromPyObject<'_, 'py> for MergeChoices {
    type Error = PyErr;

    fn extract(object: Borrowed<'_, 'py, PyAny>) -> PyResult<Self> {
        let py = object.py();
        let text = |field| object.getattr(field)?.extract::<Option<String>>();
        let mut options = MergeOptions::new();
        if let Some(word) = text("on_conflict")? {
            let sides = [("parent", Side::Parent), ("child", Side::Child)];
            options = options.on_conflict(choose("on_conflict", &word, &sides).or_raise(py)?);
        }
        if let Some(word) = text("stale")?
            && choose("stale", &word, &[("refuse", false), ("accept", true)]).or_raise(py)?
        {
            options = options.accept_stale();
        }
        if let Some(token) = text("reviewed")? {
            options = options.reviewed(&token);
        }
        for part in object.getattr("only")?.extract::<Vec<String>>()? {
            options = options.only(&part);
        }
        Ok(Self(options))
    }
}

#[pymethods]
impl PyWorld {
    fn fork(
        &self,
        py: Python<'_>,
        name: Option<&str>,
        commit: Option<u64>,
        options: Input,
        stubs: Vec<(Description, Py<PyAny>)>,
    ) -> PyResult<Self> {
        self.with(py, |world| {
            let mut options = ForkOptions::from_data(&options.0)?;
            for (description, reference) in stubs {
                options = options.stub(capability(description, reference));
            }
            self.relative(match commit {
                Some(id) => world.fork_at(id, name, &options)?,
                None => world.fork_with(name, &options)?,
            })
        })
    }

    fn diff(&self, py: Python<'_>) -> PyResult<Output> {
        self.with(py, |world| world.diff().map(Output))
    }

    fn review(&self, py: Python<'_>) -> PyResult<Output> {
        self.with(py, |world| {
            let review = world.review()?;
            Ok(Output(Data::map([
                ("changes", review.changes),
                ("conflicts", review.conflicts),
                ("token", review.token.into()),
                (
                    "proposal",
                    review.proposal.map(Data::from).unwrap_or_default(),
                ),
            ])))
        })
    }

    fn merge(
        &self,
        py: Python<'_>,
        evaluation: &PyEvaluation,
        choices: MergeChoices,
    ) -> PyResult<Output> {
        evaluation.unless_interrupted(self.with(py, |world| {
            let _current = evaluation.0.enter_settlement(world);
            let cancelled = async {
                evaluation.0.cancel.cancelled().await;
                Err(Error::new(Code::Cancelled, "the merge was cancelled"))
            };
            let merged = future::or(cancelled, world.merge_async(&choices.0));
            evaluation.0.drive(world, merged).map(Output)
        }))
    }

    fn propose(&self, py: Python<'_>, why: &str, checks: Vec<String>) -> PyResult<()> {
        let checks = Vec::from_iter(checks.iter().map(String::as_str));
        self.with(py, |world| world.propose(why, &checks))
    }

    fn comment(&self, py: Python<'_>, text: &str) -> PyResult<()> {
        self.with(py, |world| world.comment(text))
    }

    fn refresh(&self, py: Python<'_>, choices: MergeChoices) -> PyResult<Output> {
        self.with(py, |world| world.refresh(&choices.0).map(Output))
    }

    fn discard(&self, py: Python<'_>) -> PyResult<Output> {
        self.with(py, |world| world.discard().map(Output))
    }

    fn discard_children(&self, py: Python<'_>) -> PyResult<()> {
        self.with(py, |world| world.discard_children())
    }

    fn history(&self, py: Python<'_>) -> PyResult<Output> {
        self.with(py, |world| world.history().map(Output::list))
    }

    fn show_commit(&self, py: Python<'_>, id: u64) -> PyResult<Output> {
        self.with(py, |world| Ok(Output(world.show_commit(id)?.into())))
    }

    fn revert(
        &self,
        py: Python<'_>,
        evaluation: &PyEvaluation,
        id: u64,
        choices: MergeChoices,
    ) -> PyResult<Output> {
        evaluation.unless_interrupted(self.with(py, |world| {
            let _current = evaluation.0.enter(world);
            world.revert(id, &choices.0).map(Output::list)
        }))
    }
}
