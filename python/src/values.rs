//! Values, in both directions. Each crosses exactly as it is, or is refused by name.

use std::collections::HashMap;

use manyworlds::{Code, Data, Error, Host, Limits, Result, Script};
use pyo3::prelude::*;
use pyo3::sync::PyOnceLock;
use pyo3::types::{PyBool, PyBytes, PyDict, PyFloat, PyInt, PyList, PyString, PyTuple};
use smallvec::SmallVec;

use crate::errors::OrRaise;

/// How deep a script's values may be nested.
const MAX_DEPTH: usize = 256;
/// How many steps of the way to a refused value an error shows.
const SHOWN_STEPS: usize = 8;
/// How many distinct keys one conversion shares among its dictionaries.
const SHARED_KEYS: usize = 256;

/// A script's value that has no counterpart in Python, such as a distribution or a range. It can be
/// shown, and given to a script again unless it holds a closure.
#[pyclass(name = "Value", module = "manyworlds", frozen)]
pub struct PyValue(pub Data);

#[pymethods]
impl PyValue {
    /// The name that `type_of` gives in a script.
    #[getter]
    fn type_name(&self) -> &str {
        self.0.type_name()
    }

    /// The value as a script would write it, cut to about `max_bytes`.
    fn preview(&self, max_bytes: usize) -> String {
        self.0.preview(max_bytes)
    }

    fn _to_python<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyAny>> {
        to_python(py, &self.0)
    }

    /// Evaluates `source` in a world of its own, with this value as `it`.
    fn _compute(&self, py: Python<'_>, source: &str, argument: Input) -> PyResult<Output> {
        let script = Script::new(source).input("it", self.0.clone());
        let script = script.input("argument", argument.0);
        // The value has passed its own world's limits, and its methods take time in proportion.
        let limits = Limits {
            time: None,
            fuel: None,
            memory: usize::MAX >> 8,
        };
        py.detach(|| Host::builder().limits(limits).build()?.main()?.eval(script))
            .map(Output)
            .or_raise(py)
    }

    fn __str__(&self) -> String {
        self.0.to_string()
    }

    fn __repr__(&self) -> String {
        format!("<{} {}>", self.0.type_name(), self.0.preview(200))
    }
}

/// An argument that is converted from Python.
pub struct Input(pub Data);

impl<'py> FromPyObject<'_, 'py> for Input {
    type Error = PyErr;

    fn extract(object: Borrowed<'_, 'py, PyAny>) -> PyResult<Self> {
        from_python(&object, "the value")
            .map(Self)
            .or_raise(object.py())
    }
}

/// A result that is converted to Python.
pub struct Output(pub Data);

impl Output {
    pub fn of(value: impl serde::Serialize) -> Result<Self> {
        Data::from_serde(value).map(Self)
    }

    pub fn list<T: Into<Data>>(items: impl IntoIterator<Item = T>) -> Self {
        Self(items.into_iter().collect())
    }
}

impl<'py> IntoPyObject<'py> for Output {
    type Target = PyAny;
    type Output = Bound<'py, PyAny>;
    type Error = PyErr;

    fn into_pyobject(self, py: Python<'py>) -> PyResult<Bound<'py, PyAny>> {
        to_python(py, &self.0)
    }
}

/// Runs one level of a recursive walk. A thread of Python's may have little stack.
fn with_stack<T>(level: impl FnOnce() -> T) -> T {
    stacker::maybe_grow(64 << 10, 1 << 20, level)
}

pub fn to_python<'py>(py: Python<'py>, data: &Data) -> PyResult<Bound<'py, PyAny>> {
    let mut writer = ObjectWriter {
        py,
        keys: HashMap::default(),
    };
    writer.write(data)
}

struct ObjectWriter<'py> {
    py: Python<'py>,
    /// Records share their keys, which saves making and hashing them.
    keys: HashMap<Box<str>, Bound<'py, PyString>, foldhash::fast::RandomState>,
}

impl<'py> ObjectWriter<'py> {
    fn write(&mut self, data: &Data) -> PyResult<Bound<'py, PyAny>> {
        static POSTERIOR: PyOnceLock<Py<PyAny>> = PyOnceLock::new();
        let py = self.py;
        if let Some(integer) = data.as_int() {
            return Ok(PyInt::new(py, integer).into_any());
        }
        if let Some(float) = data.as_float() {
            return Ok(PyFloat::new(py, float).into_any());
        }
        if let Some(text) = data.as_str() {
            return Ok(PyString::new(py, text).into_any());
        }
        if let Some(holds) = data.as_bool() {
            return Ok(PyBool::new(py, holds).to_owned().into_any());
        }
        if let Some(bytes) = data.as_bytes() {
            return Ok(PyBytes::new(py, bytes).into_any());
        }
        match data.type_name() {
            "()" => Ok(py.None().into_bound(py)),
            "map" => with_stack(|| self.write_map(data)),
            "array" => with_stack(|| self.write_array(data)),
            "char" => Ok(PyString::new(py, &data.to_string()).into_any()),
            "Posterior" => POSTERIOR
                .import(py, "manyworlds._posterior", "Posterior")?
                .call1((PyValue(data.clone()),)),
            _ => Ok(Bound::new(py, PyValue(data.clone()))?.into_any()),
        }
    }

    fn write_array(&mut self, data: &Data) -> PyResult<Bound<'py, PyAny>> {
        let list = PyList::empty(self.py);
        for item in data.items() {
            list.append(self.write(&item)?)?;
        }
        Ok(list.into_any())
    }

    fn write_map(&mut self, data: &Data) -> PyResult<Bound<'py, PyAny>> {
        let dict = PyDict::new(self.py);
        for (key, value) in data.entries() {
            let value = self.write(&value)?;
            if let Some(shared) = self.keys.get(key) {
                dict.set_item(shared, value)?;
                continue;
            }
            let new_key = PyString::new(self.py, key);
            dict.set_item(&new_key, value)?;
            if self.keys.len() < SHARED_KEYS {
                self.keys.insert(key.into(), new_key);
            }
        }
        Ok(dict.into_any())
    }
}

/// Converts `object`, which an error calls `what`.
pub fn from_python(object: &Bound<'_, PyAny>, what: &str) -> Result<Data> {
    read(object, 0).map_err(|refusal| refusal.into_error(what))
}

/// Why a value cannot cross.
struct Refusal {
    code: Code,
    /// It continues a sentence whose subject is the value.
    why: String,
    hint: &'static str,
    /// The way to the value, from the inside out.
    steps: Vec<String>,
    cause: Option<PyErr>,
}

impl Refusal {
    #[cold]
    fn new(why: impl Into<String>, hint: &'static str) -> Box<Self> {
        Box::new(Self {
            code: Code::NotData,
            why: why.into(),
            hint,
            steps: Vec::new(),
            cause: None,
        })
    }

    #[cold]
    fn of_exception(exception: PyErr) -> Box<Self> {
        let why = format!("cannot be read: {exception}");
        let mut refusal = Self::new(
            why,
            "give it as plain data, and what is not Unicode as bytes",
        );
        refusal.cause = Some(exception);
        refusal
    }

    #[cold]
    fn at(mut self: Box<Self>, step: impl std::fmt::Debug) -> Box<Self> {
        self.steps.push(format!("[{step:?}]"));
        self
    }

    fn into_error(self, what: &str) -> Error {
        let mut place = String::from_iter(self.steps.iter().rev().take(SHOWN_STEPS).cloned());
        if !place.is_empty() {
            place.insert_str(0, " at ");
        }
        let error = Error::new(self.code, format!("{what}{place} {}", self.why));
        let error = error.with_hint(self.hint);
        match self.cause {
            Some(cause) => error.with_cause(cause),
            None => error,
        }
    }
}

type Reading = Result<Data, Box<Refusal>>;

fn read(object: &Bound<'_, PyAny>, depth: usize) -> Reading {
    if let Ok(text) = object.cast::<PyString>() {
        return text.to_str().map(Data::from).map_err(Refusal::of_exception);
    }
    if let Ok(holds) = object.cast::<PyBool>() {
        return Ok(holds.is_true().into());
    }
    if object.is_instance_of::<PyInt>() {
        let too_large = |_| {
            let hint = "give it as text, or as a float if it need not be exact";
            Refusal::new("is an integer that does not fit in 64 bits", hint)
        };
        return object.extract::<i64>().map(Data::from).map_err(too_large);
    }
    if let Ok(float) = object.cast_exact::<PyFloat>() {
        return Ok(float.value().into());
    }
    if object.is_none() {
        return Ok(Data::UNIT);
    }
    if let Ok(bytes) = object.cast::<PyBytes>() {
        return Ok(Data::blob(bytes.as_bytes().to_vec()));
    }
    if depth >= MAX_DEPTH {
        let why = format!("is nested more than {MAX_DEPTH} levels deep, or contains itself");
        let mut refusal = Refusal::new(why, "keep the parts in a flat list");
        refusal.code = Code::LimitDepth;
        return Err(refusal);
    }
    with_stack(|| read_compound(object, depth + 1))
}

fn read_compound(object: &Bound<'_, PyAny>, depth: usize) -> Reading {
    if let Ok(dict) = object.cast::<PyDict>() {
        return read_dict(dict, depth);
    }
    if let Ok(list) = object.cast::<PyList>() {
        return read_items(list.iter(), depth);
    }
    if let Ok(tuple) = object.cast::<PyTuple>() {
        return read_items(tuple.iter(), depth);
    }
    if let Ok(value) = object.cast::<PyValue>() {
        return Ok(value.get().0.clone());
    }
    let simpler = simplify(object).map_err(Refusal::of_exception)?;
    if simpler.is(object) {
        return Err(Refusal::new(
            format!(
                "has the type `{}`, which a script cannot hold",
                type_of(object)
            ),
            "give None, a bool, a number, text, bytes, or lists and dicts of those",
        ));
    }
    read(&simpler, depth)
}

fn simplify<'py>(object: &Bound<'py, PyAny>) -> PyResult<Bound<'py, PyAny>> {
    static SIMPLIFY: PyOnceLock<Py<PyAny>> = PyOnceLock::new();
    let simplify = SIMPLIFY.import(object.py(), "manyworlds._values", "simplify")?;
    simplify.call1((object,))
}

fn type_of(object: &Bound<'_, PyAny>) -> String {
    let name = object.get_type().name();
    name.map(|name| name.to_string()).unwrap_or_default()
}

fn read_items<'py>(items: impl Iterator<Item = Bound<'py, PyAny>>, depth: usize) -> Reading {
    let read_item = |(index, item)| read(&item, depth).map_err(|refusal| refusal.at(index));
    items.enumerate().map(read_item).collect()
}

fn read_dict(dict: &Bound<'_, PyDict>, depth: usize) -> Reading {
    // Reading a value may run Python code, which could change the dictionary.
    let entries: SmallVec<[_; 8]> = dict.iter().collect();
    let mut fields = SmallVec::<[_; 8]>::with_capacity(entries.len());
    for (key, value) in &entries {
        let Ok(key) = key.cast::<PyString>() else {
            let why = format!("has a key of the type `{}`", type_of(key));
            return Err(Refusal::new(why, "a map's keys must be text"));
        };
        let key = key.to_str().map_err(Refusal::of_exception)?;
        fields.push((key, read(value, depth).map_err(|refusal| refusal.at(key))?));
    }
    Ok(Data::map(fields))
}
