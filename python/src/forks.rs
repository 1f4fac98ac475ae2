//! Forking, reviewing and settling, and a world's history.

use manyworlds::{Data, ForkOptions, MergeOptions, Side};
use pyo3::prelude::*;

use crate::errors::{OrRaise, choose};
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
    ) -> PyResult<Self> {
        self.with(py, |world| {
            let options = ForkOptions::from_data(&options.0)?;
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
            ])))
        })
    }

    fn merge(&self, py: Python<'_>, choices: MergeChoices) -> PyResult<Output> {
        self.with(py, |world| world.merge_with(&choices.0).map(Output))
    }

    fn refresh(&self, py: Python<'_>, choices: MergeChoices) -> PyResult<Output> {
        self.with(py, |world| world.refresh(&choices.0).map(Output))
    }

    fn discard(&self, py: Python<'_>) -> PyResult<Output> {
        self.with(py, |world| world.discard().map(Output))
    }

    fn history(&self, py: Python<'_>) -> PyResult<Output> {
        self.with(py, |world| world.history().map(Output::list))
    }

    fn show_commit(&self, py: Python<'_>, id: u64) -> PyResult<Output> {
        self.with(py, |world| Ok(Output(world.show_commit(id)?.into())))
    }

    fn revert(&self, py: Python<'_>, id: u64, choices: MergeChoices) -> PyResult<Output> {
        self.with(py, |world| world.revert(id, &choices.0).map(Output::list))
    }
}
