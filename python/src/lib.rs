//! `manyworlds._native`: the library's public API, as far as the Python package needs it.
//!
//! The names, defaults and docstrings that users see are in `manyworlds/`, and `_native.pyi` has
//! the types of what is here. All work is done without the GIL.

#![forbid(unsafe_code)]
// The compiler follows a `World` down through all of Rhai's types, to find whether it is `Send`.
#![recursion_limit = "256"]

mod capability;
mod command;
mod errors;
mod evaluation;
mod files;
mod forks;
mod host;
mod parcels;
mod runs;
mod values;
mod world;

use pyo3::prelude::*;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

#[pymodule]
fn _native(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add("VERSION", env!("CARGO_PKG_VERSION"))?;
    module.add("PRIMER", manyworlds::Host::PRIMER)?;
    module.add_class::<capability::PyCall>()?;
    module.add_class::<evaluation::PyEvaluation>()?;
    module.add_class::<host::PyHost>()?;
    module.add_class::<values::PyValue>()?;
    module.add_class::<world::PyWorld>()?;
    module.add_function(wrap_pyfunction!(command::command, module)?)
}
