//! Python's hold on one world: what it is, its variables and its money.

use std::sync::Arc;
use std::time::Duration;

use manyworlds::{Amounts, Data, Receipt, Result, World};
use pyo3::prelude::*;

use crate::errors::bad_argument;
use crate::host::HostSession;
use crate::values::{Input, Output};

#[pyclass(name = "World", module = "manyworlds._native", frozen)]
pub struct PyWorld {
    session: Arc<HostSession>,
    key: u64,
    #[pyo3(get)]
    id: String,
    #[pyo3(get)]
    name: Option<String>,
}

impl PyWorld {
    pub fn new(session: &Arc<HostSession>, world: World) -> Result<Self> {
        Ok(Self {
            session: session.clone(),
            id: world.id(),
            name: world.name(),
            key: session.hold(world)?,
        })
    }

    /// A handle on another world of the same host.
    pub fn relative(&self, world: World) -> Result<Self> {
        Self::new(&self.session, world)
    }

    /// Does `work` in the world, without the GIL.
    pub fn with<T: Send>(
        &self,
        py: Python<'_>,
        work: impl FnOnce(&World) -> Result<T> + Send,
    ) -> PyResult<T> {
        let session = &self.session;
        session.detached(py, || work(&session.world(self.key)?))
    }
}

impl Drop for PyWorld {
    fn drop(&mut self) {
        self.session.release(self.key);
    }
}

#[pymethods]
impl PyWorld {
    fn describe(&self, py: Python<'_>) -> PyResult<Output> {
        self.with(py, |world| Ok(Output(world.describe())))
    }

    fn is_open(&self, py: Python<'_>) -> PyResult<bool> {
        self.with(py, |world| Ok(world.is_open()))
    }

    fn acting_as(&self, py: Python<'_>, name: &str) -> PyResult<Self> {
        self.with(py, |world| self.relative(world.acting_as(name)?))
    }

    fn parent(&self, py: Python<'_>) -> PyResult<Option<Self>> {
        self.with(py, |world| {
            world.parent().map(|it| self.relative(it)).transpose()
        })
    }

    fn named(&self, py: Python<'_>, name: &str) -> PyResult<Self> {
        self.with(py, |world| self.relative(world.named(name)?))
    }

    fn worlds(&self, py: Python<'_>) -> PyResult<Vec<Self>> {
        self.with(py, |world| {
            let worlds = world.worlds().into_iter();
            worlds.map(|it| self.relative(it)).collect()
        })
    }

    /// The variable in a list, which is empty if there is none.
    fn get(&self, py: Python<'_>, name: &str) -> PyResult<Output> {
        self.with(py, |world| world.get(name).map(Output::list))
    }

    fn set(&self, py: Python<'_>, name: &str, value: Input) -> PyResult<()> {
        self.with(py, |world| world.set(name, value.0))
    }

    fn variables(&self, py: Python<'_>) -> PyResult<Vec<String>> {
        self.with(py, World::variables)
    }

    fn functions(&self, py: Python<'_>) -> PyResult<Vec<String>> {
        self.with(py, World::functions)
    }

    fn help(&self, py: Python<'_>, topic: Option<&str>) -> PyResult<String> {
        self.with(py, |world| world.help(topic))
    }

    fn overview(&self, py: Python<'_>) -> PyResult<String> {
        self.with(py, World::overview)
    }

    fn memory_used(&self, py: Python<'_>) -> PyResult<usize> {
        self.with(py, |world| Ok(world.memory_used()))
    }

    fn mint(&self, py: Python<'_>, amounts: Amounts) -> PyResult<()> {
        self.with(py, |world| {
            // Nothing takes money back, so none is minted unless all can be.
            if let Some((resource, amount)) = amounts.iter().find(|(_, amount)| **amount <= 0) {
                let message =
                    format!("the amount of {resource:?} must be above 0, and is {amount}");
                return Err(bad_argument(message));
            }
            for (resource, amount) in &amounts {
                world.mint(resource, *amount)?;
            }
            Ok(())
        })
    }

    fn balance(&self, py: Python<'_>) -> PyResult<Amounts> {
        self.with(py, World::balance)
    }

    fn totals(&self, py: Python<'_>) -> PyResult<Output> {
        self.with(py, |world| Output::of(world.totals()))
    }

    fn receipts(&self, py: Python<'_>) -> PyResult<Output> {
        self.with(py, |world| {
            let receipts: Result<Data> = world.receipts()?.iter().map(Receipt::to_data).collect();
            receipts.map(Output)
        })
    }

    fn prune_receipts(&self, py: Python<'_>, age: Duration) -> PyResult<usize> {
        self.with(py, |world| world.prune_receipts(age))
    }
}
