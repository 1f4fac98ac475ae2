//! Driving an evaluation on the thread that asked for it.
//!
//! The library polls a capability only on its evaluation's own task. So a Python function is called
//! from this thread, in the caller's context, and finds its evaluation in a thread-local.

use std::cell::RefCell;
use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};
use std::task::{Context, Poll, Waker};
use std::time::{Duration, Instant};

use manyworlds::{CancelToken, Code, Data, Error, Outcome, Result, Script, Warning, World};
use parking_lot::Mutex;
use pyo3::prelude::*;
use pyo3::types::PyDict;

use crate::errors::{OrRaise, to_exception};
use crate::values::{Output, PyValue, from_python};
use crate::world::PyWorld;

/// How often Python's signal handlers get to run. Each look has to wait for the GIL.
const SIGNAL_TICK: Duration = Duration::from_millis(50);

thread_local! {
    static CURRENT: RefCell<Option<Arc<EvaluationState>>> = const { RefCell::new(None) };
}

/// One evaluation, as other threads and its own capabilities see it.
#[derive(Default)]
pub struct EvaluationState {
    pub cancel: CancelToken,
    /// Whether a task awaits it, which must be able to cancel it at any moment.
    pub is_awaited: bool,
    /// Whether it runs on Python's main thread.
    gets_signals: bool,
    /// The ids of the worlds whose turns it takes.
    world_ids: Mutex<Vec<String>>,
    /// The name of its Run, if it is one.
    pub run_name: Mutex<Option<String>>,
    /// The exception that has stopped it, such as `KeyboardInterrupt`.
    interruption: Mutex<Option<PyErr>>,
    /// How many calls of Python functions are under way.
    pub calls: AtomicUsize,
    /// Whether a Python function occupies the evaluation's thread.
    pub is_blocked: AtomicBool,
    /// The time limit, while one does.
    pub blocked_until: Mutex<Option<Instant>>,
    /// Whether its script has ended with an error.
    has_failed: AtomicBool,
}

impl EvaluationState {
    /// The evaluation that this thread is driving.
    pub fn current() -> Option<Arc<Self>> {
        CURRENT.with_borrow(Clone::clone)
    }

    /// Stops the evaluation, which then raises `exception`. No script can catch that.
    pub fn interrupt(&self, exception: PyErr) {
        let earlier = self.interruption.lock().replace(exception);
        self.cancel.cancel();
        drop(earlier);
    }

    fn look_at_signals(&self) {
        if let Some(Err(exception)) = Python::try_attach(|py| py.check_signals()) {
            self.interrupt(exception);
        }
    }

    /// Fails if it has been stopped, even since the last look. It is asked just before work is kept.
    pub fn confirm(&self) -> Result<()> {
        if self.gets_signals {
            self.look_at_signals();
        }
        if self.cancel.is_cancelled() {
            return Err(Error::new(Code::Cancelled, "the evaluation was cancelled"));
        }
        Ok(())
    }

    /// Makes this the thread's evaluation, which takes the turn of `world`, until the guard is dropped.
    pub fn enter(self: &Arc<Self>, world: &World) -> impl Drop + use<> {
        self.world_ids.lock().push(world.id());
        CurrentEvaluation {
            outer: CURRENT.replace(Some(self.clone())),
        }
    }

    /// Like [`Self::enter`], for settling `fork`: its checks may call Python, while its parent waits too.
    pub fn enter_settlement(self: &Arc<Self>, fork: &World) -> impl Drop + use<> {
        self.world_ids
            .lock()
            .extend(fork.parent().map(|it| it.id()));
        self.enter(fork)
    }

    /// Runs `work` in `world` to its end. The caller has released the GIL.
    pub fn drive<T>(self: &Arc<Self>, world: &World, work: impl Future<Output = T>) -> T {
        let _current = self.enter(world);
        let mut work = pin!(work);
        let (parker, unparker) = parking::pair();
        let waker = Waker::from(unparker);
        let mut context = Context::from_waker(&waker);
        let mut next_look = Instant::now() + SIGNAL_TICK;
        loop {
            if let Poll::Ready(result) = work.as_mut().poll(&mut context) {
                return result;
            }
            if self.is_awaited {
                parker.park();
                continue;
            }
            parker.park_deadline(next_look);
            if Instant::now() >= next_look {
                self.look_at_signals();
                next_look = Instant::now() + SIGNAL_TICK;
            }
        }
    }
}

/// Gives the thread back to the evaluation around this one.
struct CurrentEvaluation {
    outer: Option<Arc<EvaluationState>>,
}

impl Drop for CurrentEvaluation {
    fn drop(&mut self) {
        CURRENT.set(self.outer.take());
    }
}

#[pyclass(name = "Evaluation", module = "manyworlds._native", frozen)]
pub struct PyEvaluation(pub Arc<EvaluationState>);

/// The value or the exception, what was printed, and the warnings.
pub type Ending = (Option<PyValue>, Option<PyErr>, String, Vec<String>);

impl PyEvaluation {
    /// The script `source`, which this evaluation's token cancels.
    pub fn script(
        &self,
        source: &str,
        name: &str,
        inputs: Option<&Bound<'_, PyDict>>,
    ) -> PyResult<Script> {
        let script = script_with_inputs(source, name, inputs)?;
        Ok(script.cancelled_by(&self.0.cancel))
    }

    /// Raises the exception that has stopped the evaluation, if one has, in place of `result`.
    pub fn unless_interrupted<T>(&self, result: PyResult<T>) -> PyResult<T> {
        let interruption = self.0.interruption.lock().take();
        interruption.map_or(result, Err)
    }

    pub fn end(&self, py: Python<'_>, outcome: Outcome) -> PyResult<Ending> {
        let outcome = self.unless_interrupted(Ok(outcome))?;
        self.0.has_failed.store(outcome.result.is_err(), SeqCst);
        let (value, error) = match outcome.result {
            Ok(data) => (Some(PyValue(data)), None),
            Err(error) => (None, Some(to_exception(py, &error))),
        };
        Ok((value, error, outcome.output, outcome.warnings))
    }
}

#[pymethods]
impl PyEvaluation {
    #[new]
    fn new(is_awaited: bool, gets_signals: bool) -> Self {
        Self(Arc::new(EvaluationState {
            is_awaited,
            gets_signals,
            ..EvaluationState::default()
        }))
    }

    fn cancel(&self) {
        self.0.cancel.cancel();
    }

    fn takes_turn_of(&self, world_id: &str) -> bool {
        self.0.world_ids.lock().iter().any(|id| id == world_id)
    }

    #[getter]
    fn run_name(&self) -> Option<String> {
        self.0.run_name.lock().clone()
    }

    #[getter]
    fn is_calling(&self) -> bool {
        self.0.calls.load(SeqCst) > 0
    }

    #[getter]
    fn is_cancelled(&self) -> bool {
        self.0.cancel.is_cancelled()
    }

    #[getter]
    fn has_failed(&self) -> bool {
        self.0.has_failed.load(SeqCst)
    }

    #[getter]
    fn is_blocked(&self) -> bool {
        self.0.is_blocked.load(SeqCst)
    }

    /// Whether a Python function keeps it from ending at its time limit.
    #[getter]
    fn is_overdue(&self) -> bool {
        let limit = *self.0.blocked_until.lock();
        limit.is_some_and(|limit| limit < Instant::now())
    }
}

fn script_with_inputs(
    source: &str,
    name: &str,
    inputs: Option<&Bound<'_, PyDict>>,
) -> PyResult<Script> {
    let mut script = Script::new(source).named(name);
    for (name, value) in inputs.into_iter().flatten() {
        let name = name.extract::<&str>()?;
        let data = from_python(&value, &format!("the input `{name}`"));
        script = script.input(name, data.or_raise(value.py())?);
    }
    Ok(script)
}

#[pymethods]
impl PyWorld {
    fn evaluate(
        &self,
        py: Python<'_>,
        evaluation: &PyEvaluation,
        source: &str,
        name: &str,
        inputs: Option<&Bound<'_, PyDict>>,
    ) -> PyResult<Ending> {
        let state = evaluation.0.clone();
        let script = evaluation.script(source, name, inputs)?;
        let script = script.confirmed_by(move || state.confirm());
        let outcome = self.with(py, |world| {
            Ok(evaluation.0.drive(world, world.evaluate_async(script)))
        })?;
        evaluation.end(py, outcome)
    }

    /// The errors of a script, and its warnings.
    fn check(
        &self,
        py: Python<'_>,
        source: &str,
        name: &str,
        inputs: Option<&Bound<'_, PyDict>>,
    ) -> PyResult<(Vec<PyErr>, Output)> {
        let script = script_with_inputs(source, name, inputs)?;
        let check = self.with(py, |world| Ok(world.check(script)))?;
        let errors = check.errors.iter().map(|error| to_exception(py, error));
        let warnings = check.warnings.iter().map(describe_warning);
        Ok((errors.collect(), Output::list(warnings)))
    }
}

fn describe_warning(warning: &Warning) -> Data {
    Data::map([
        ("kind", Data::from(warning.kind)),
        ("message", warning.message.as_str().into()),
        ("hint", warning.hint.as_str().into()),
        ("line", (warning.location.line as i64).into()),
        ("column", (warning.location.column as i64).into()),
    ])
}
