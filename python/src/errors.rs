//! Errors and exceptions, in both directions.

use std::error::Error as _;

use manyworlds::{Code, Error};
use pyo3::prelude::*;
use pyo3::sync::PyOnceLock;
use pyo3::types::{PyDict, PyType};

/// An exception that only passes through the library, and is raised again as it is.
#[derive(Debug)]
struct PassingException(PyErr);

impl std::fmt::Display for PassingException {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("an exception in Python")
    }
}

impl std::error::Error for PassingException {}

/// An error that [`to_exception`] turns back into `exception`.
pub fn passing(exception: PyErr) -> Error {
    Error::new(Code::Cancelled, exception.to_string()).with_cause(PassingException(exception))
}

/// What a script gets when the Python function `name` raises `exception`.
pub fn failure_of(name: &str, exception: PyErr) -> Error {
    Error::new(Code::ToolFailed, format!("`{name}` raised {exception}")).with_cause(exception)
}

pub fn bad_argument(message: impl Into<String>) -> Error {
    Error::new(Code::BadArgument, message)
}

/// The value that `word` names among `choices`, for the option `option`.
pub fn choose<T: Clone>(option: &str, word: &str, choices: &[(&str, T)]) -> Result<T, Error> {
    if let Some((_, value)) = choices.iter().find(|(name, _)| *name == word) {
        return Ok(value.clone());
    }
    let names = Vec::from_iter(choices.iter().map(|(name, _)| name));
    Err(bad_argument(format!(
        "`{option}` must be one of {names:?}, and is {word:?}"
    )))
}

/// The `manyworlds.Error` for `error`.
pub fn to_exception(py: Python<'_>, error: &Error) -> PyErr {
    let cause = error.source();
    if let Some(PassingException(exception)) = cause.and_then(|cause| cause.downcast_ref()) {
        return exception.clone_ref(py);
    }
    let exception = match new_exception(py, error) {
        Ok(exception) => PyErr::from_value(exception),
        Err(failure) => return failure,
    };
    if let Some(cause) = cause.and_then(|cause| cause.downcast_ref::<PyErr>()) {
        exception.set_cause(py, Some(cause.clone_ref(py)));
    }
    exception
}

fn new_exception<'py>(py: Python<'py>, error: &Error) -> PyResult<Bound<'py, PyAny>> {
    static CLASS: PyOnceLock<Py<PyType>> = PyOnceLock::new();
    let details = PyDict::new(py);
    details.set_item("hint", error.hint())?;
    details.set_item("report", error.render(false))?;
    if let Some(location) = error.location() {
        details.set_item("source", location.source.name())?;
        details.set_item("line", location.line)?;
        details.set_item("column", location.column)?;
    }
    let class = CLASS.import(py, "manyworlds._errors", "Error")?;
    class.call((error.code().to_string(), error.message()), Some(&details))
}

/// Turns the library's failures into exceptions.
pub trait OrRaise<T> {
    fn or_raise(self, py: Python<'_>) -> PyResult<T>;
}

impl<T> OrRaise<T> for Result<T, Error> {
    fn or_raise(self, py: Python<'_>) -> PyResult<T> {
        self.map_err(|error| to_exception(py, &error))
    }
}
