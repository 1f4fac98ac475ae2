//! Python functions as capabilities.

use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;
use std::time::Instant;

use manyworlds::{Amounts, Call, CancelToken, Capability, Code, Data, Declaration, Error, Result};
use parking_lot::Mutex;
use pyo3::exceptions::PyException;
use pyo3::intern;
use pyo3::prelude::*;
use pyo3::types::{PyCFunction, PyTuple};

use crate::errors::{OrRaise, bad_argument, failure_of};
use crate::evaluation::EvaluationState;
use crate::values::{from_python, to_python};

/// The attributes of a `manyworlds._capability.Capability` that say how it is declared.
#[derive(FromPyObject)]
pub struct Description {
    pub name: String,
    signature: String,
    doc: String,
    effects: Vec<String>,
    cost: Amounts,
    approve: bool,
    idempotent: bool,
    /// For each parameter, its name and the types that it takes, or none if it takes any.
    parameters: Vec<(String, Vec<String>)>,
    takes_call: bool,
    is_async: bool,
    threaded: bool,
}

struct PythonFunction {
    /// Gives the `Capability`. A host's is a weak reference, since the collector cannot see through it.
    reference: Py<PyAny>,
    description: Description,
    result_name: String,
}

/// The capability that calls what `reference` refers to.
pub fn capability(description: Description, reference: Py<PyAny>) -> Capability {
    let mut declaration = Declaration::new(&description.signature, &description.doc);
    declaration.effects.clone_from(&description.effects);
    declaration.cost.clone_from(&description.cost);
    declaration.needs_approval = description.approve;
    declaration.is_idempotent = description.idempotent;
    let function = Arc::new(PythonFunction {
        reference,
        description,
        result_name: format!("the result of `{}`", declaration.name()),
    });
    let checker = function.clone();
    Capability::untyped(declaration, move |call| function.clone().serve(call))
        .checking(move |args| checker.check_types(args))
}

impl PythonFunction {
    fn check_types(&self, args: &[Data]) -> Result<()> {
        let parameters = &self.description.parameters;
        // Only a last parameter such as `*items` has several arguments.
        let each = parameters
            .iter()
            .chain(parameters.last().into_iter().cycle());
        for (arg, (parameter, types)) in args.iter().zip(each) {
            if !types.is_empty() && !types.iter().any(|name| name == arg.type_name()) {
                let message = format!(
                    "in `{}`: `{parameter}` must have the type {}, and is {}",
                    self.description.name,
                    types.join(" or "),
                    arg.preview(100)
                );
                let hint = format!("it is called as `{}`", self.description.signature);
                return Err(bad_argument(message).with_hint(hint));
            }
        }
        Ok(())
    }

    async fn serve(self: Arc<Self>, call: Call) -> Result<Data> {
        if let Err(error) = self.check_types(call.args()) {
            // Nothing ran, so nothing is owed.
            for resource in self.description.cost.keys() {
                call.report_cost(resource, 0);
            }
            return Err(error);
        }
        let Some(evaluation) = EvaluationState::current() else {
            let message = format!(
                "`{}` is a Python function, and Python has not called",
                self.description.name
            );
            return Err(Error::new(Code::Unsupported, message));
        };
        let serving = Serving::begin(&self, evaluation, call);
        let mut progress = Python::attach(|py| serving.advance(serving.start(py)));
        loop {
            let future = match progress {
                Progress::Finished(result) => return result,
                Progress::Interrupted => {
                    // Meanwhile the library sees the token, and fails in a way that no script catches.
                    futures_lite::future::yield_now().await;
                    return Err(Error::new(Code::Cancelled, "the call was interrupted"));
                }
                Progress::Waiting(future) => future,
            };
            future.is_done.cancelled().await;
            progress = Python::attach(|py| {
                let result = future.object.bind(py).call_method0(intern!(py, "result"));
                serving.advance(result.map(Step::Returned))
            });
        }
    }
}

/// What Python has answered.
enum Step<'py> {
    Returned(Bound<'py, PyAny>),
    /// A `concurrent.futures.Future`.
    Promised(Bound<'py, PyAny>),
}

enum Progress {
    Finished(Result<Data>),
    Waiting(WatchedFuture),
    Interrupted,
}

/// One call, while it is under way.
struct Serving<'f> {
    function: &'f PythonFunction,
    evaluation: Arc<EvaluationState>,
    call: Call,
    /// The function's own hold on the call, which must not keep a home open afterwards.
    lent: Option<Arc<Mutex<Option<Call>>>>,
}

impl<'f> Serving<'f> {
    fn begin(function: &'f PythonFunction, evaluation: Arc<EvaluationState>, call: Call) -> Self {
        evaluation.calls.fetch_add(1, SeqCst);
        let lend = || Arc::new(Mutex::new(Some(call.clone())));
        Self {
            function,
            evaluation,
            lent: function.description.takes_call.then(lend),
            call,
        }
    }

    fn target<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyAny>> {
        self.function.reference.bind(py).call0()
    }

    fn start<'py>(&self, py: Python<'py>) -> PyResult<Step<'py>> {
        let mut args = Vec::with_capacity(self.call.args().len() + 1);
        if let Some(lent) = &self.lent {
            args.push(Bound::new(py, PyCall(lent.clone()))?.into_any());
        }
        for arg in self.call.args() {
            args.push(to_python(py, arg)?);
        }
        let args = PyTuple::new(py, args)?;
        let target = self.target(py)?;
        let description = &self.function.description;
        let must_not_block =
            description.threaded || self.evaluation.is_awaited || self.call.may_overlap();
        if must_not_block && !description.is_async {
            let future = target.call_method1(intern!(py, "start_in_thread"), (args,))?;
            return Ok(Step::Promised(future));
        }
        let function = target.getattr(intern!(py, "function"))?;
        let limit = self.call.time_left();
        *self.evaluation.blocked_until.lock() = limit.and_then(|it| Instant::now().checked_add(it));
        self.evaluation.is_blocked.store(true, SeqCst);
        let result = function.call1(args);
        self.evaluation.is_blocked.store(false, SeqCst);
        *self.evaluation.blocked_until.lock() = None;
        result.map(Step::Returned)
    }

    fn advance(&self, step: PyResult<Step<'_>>) -> Progress {
        let exception = match step.and_then(|step| self.follow(step)) {
            Ok(progress) => return progress,
            Err(exception) => exception,
        };
        if Python::attach(|py| exception.is_instance_of::<PyException>(py)) {
            return Progress::Finished(Err(failure_of(&self.function.description.name, exception)));
        }
        self.evaluation.interrupt(exception);
        Progress::Interrupted
    }

    fn follow(&self, step: Step<'_>) -> PyResult<Progress> {
        let returned = match step {
            Step::Promised(future) => return WatchedFuture::new(future).map(Progress::Waiting),
            Step::Returned(returned) => returned,
        };
        let py = returned.py();
        let result = from_python(&returned, &self.function.result_name);
        if result.is_err() && returned.hasattr(intern!(py, "__await__"))? {
            let target = self.target(py)?;
            let future = target.call_method1(intern!(py, "start_on_loop"), (returned,))?;
            return self.follow(Step::Promised(future));
        }
        Ok(Progress::Finished(result.map_err(Error::with_lost_result)))
    }
}

impl Drop for Serving<'_> {
    fn drop(&mut self) {
        self.evaluation.calls.fetch_sub(1, SeqCst);
        if let Some(lent) = &self.lent {
            lent.lock().take();
        }
    }
}

/// A `concurrent.futures.Future`, which is cancelled if this is dropped first.
struct WatchedFuture {
    object: Py<PyAny>,
    is_done: CancelToken,
}

impl WatchedFuture {
    fn new(future: Bound<'_, PyAny>) -> PyResult<Self> {
        let py = future.py();
        let is_done = CancelToken::new();
        let signal = is_done.clone();
        let callback = PyCFunction::new_closure(py, None, None, move |_, _| signal.cancel())?;
        future.call_method1(intern!(py, "add_done_callback"), (callback,))?;
        Ok(Self {
            object: future.unbind(),
            is_done,
        })
    }
}

impl Drop for WatchedFuture {
    fn drop(&mut self) {
        if !self.is_done.is_cancelled() {
            // It fails only if its event loop is closed, and then nothing is left to cancel.
            Python::try_attach(|py| drop(self.object.call_method0(py, intern!(py, "cancel"))));
        }
    }
}

/// One call of a capability. A function gets it if its first parameter is annotated with this type.
#[pyclass(name = "Call", module = "manyworlds", frozen)]
pub struct PyCall(Arc<Mutex<Option<Call>>>);

impl PyCall {
    fn with<T>(&self, py: Python<'_>, read: impl FnOnce(&Call) -> Result<T>) -> PyResult<T> {
        let result = match &*self.0.lock() {
            Some(call) => read(call),
            None => Err(Error::new(Code::Cancelled, "the call is no longer awaited")),
        };
        result.or_raise(py)
    }
}

#[pymethods]
impl PyCall {
    /// A text that is the same on each try of this call, and on no other: an idempotency key.
    #[getter]
    fn key(&self, py: Python<'_>) -> PyResult<String> {
        self.with(py, |call| Ok(call.key().into()))
    }

    /// The id of the world that makes the call.
    #[getter]
    fn world_id(&self, py: Python<'_>) -> PyResult<String> {
        self.with(py, |call| Ok(call.world_id()))
    }

    /// The seconds that the evaluation may still take, or None without a time limit.
    fn time_left(&self, py: Python<'_>) -> PyResult<Option<f64>> {
        self.with(py, |call| Ok(call.time_left().map(|it| it.as_secs_f64())))
    }

    /// Raises `Error` once the evaluation is out of time or cancelled.
    fn check_limits(&self, py: Python<'_>) -> PyResult<()> {
        self.with(py, Call::check_limits)
    }

    /// A number from the world's random stream, which the host's seed repeats.
    fn seed(&self, py: Python<'_>) -> PyResult<u64> {
        self.with(py, |call| Ok(call.seed()))
    }

    /// Says what the call really used of `resource`, in place of its declared cost.
    fn report_cost(&self, py: Python<'_>, resource: &str, amount: i64) -> PyResult<()> {
        self.with(py, |call| {
            call.report_cost(resource, amount);
            Ok(())
        })
    }
}
