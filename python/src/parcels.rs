//! Moving a fork to another host and back.

use manyworlds::Amounts;
use pyo3::prelude::*;

use crate::host::PyHost;
use crate::world::PyWorld;

#[pymethods]
impl PyHost {
    fn unpack(&self, py: Python<'_>, parcel: &[u8], effects: Vec<String>) -> PyResult<PyWorld> {
        let session = &self.session;
        session.detached(py, || {
            let effects = Vec::from_iter(effects.iter().map(String::as_str));
            PyWorld::new(session, session.host()?.unpack(parcel, &effects)?)
        })
    }
}

#[pymethods]
impl PyWorld {
    fn pack(&self, py: Python<'_>, grant: Amounts) -> PyResult<Vec<u8>> {
        self.with(py, |world| world.pack_with(&grant))
    }

    fn claim(&self, py: Python<'_>, parcel: &[u8]) -> PyResult<()> {
        self.with(py, |world| world.claim(parcel))
    }

    fn escrow(&self, py: Python<'_>) -> PyResult<Option<Amounts>> {
        self.with(py, |world| world.escrow())
    }
}
