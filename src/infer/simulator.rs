//! What every algorithm works with: a scope of worlds, a meter, and someone to report to.

use std::time::{Duration, Instant};

use futures_lite::future::yield_now;

use super::model::Rejections;
use super::{Model, Posterior};
use crate::error::{Error, Result};
use crate::limits::Meter;
use crate::runtime::{Output, Report, Runtime};
use crate::value::Value;
use crate::worlds::Scope;

const REPORT_PERIOD: Duration = Duration::from_millis(100);
/// Failures of this share of the executions earn a warning.
const MANY_FAILURES: f64 = 0.05;

/// Runs the executions of one inference or search.
pub struct Simulator<'a> {
    pub runtime: &'a Runtime,
    pub output: &'a mut Output,
    pub meter: Meter,
    pub scope: Scope,
    pub(super) rejections: Rejections,
    /// Whether what tasks print is thrown away, as it is when they only repeat the model.
    pub(super) is_quiet: bool,
    /// The meter that pays in the end. A worker has none.
    caller: Option<&'a mut Meter>,
    /// When to report next. Only a simulator that is not inside another reports or warns.
    next_report: Option<Instant>,
    reported: Option<Report>,
}

impl<'a> Simulator<'a> {
    pub fn new(
        runtime: &'a Runtime,
        output: &'a mut Output,
        caller: &'a mut Meter,
        scope: Scope,
        is_nested: bool,
    ) -> Result<Self> {
        Ok(Self {
            runtime,
            output,
            meter: caller.nested(None)?,
            scope,
            rejections: Rejections::default(),
            is_quiet: false,
            caller: Some(caller),
            next_report: (!is_nested).then(|| Instant::now() + REPORT_PERIOD),
            reported: None,
        })
    }

    /// A simulator for one task among others.
    pub(super) fn worker<'w>(&mut self, output: &'w mut Output) -> Simulator<'w>
    where
        'a: 'w,
    {
        Simulator {
            runtime: self.runtime,
            output,
            meter: self.meter.share(),
            scope: self.scope.branch(),
            rejections: Rejections::default(),
            is_quiet: false,
            caller: None,
            next_report: None,
            reported: None,
        }
    }

    /// Whether executions may be shared among threads. With a grant they may not: other threads run
    /// on past one that fails, and what they spent would depend on their number.
    pub(super) fn may_use_threads(&self, model: &Model) -> bool {
        self.caller.is_some() && self.runtime.threads.count() > 1 && !model.has_grant
    }

    /// Pays for `steps` of the algorithm's own work. After a slice it checks the limits, and lets
    /// other tasks have a turn.
    #[inline]
    pub async fn pay(&mut self, steps: usize) -> Result<()> {
        self.meter.credit = self.meter.credit.saturating_sub_unsigned(steps as u64);
        if self.meter.credit < 0 {
            self.meter.next_slice()?;
            yield_now().await;
        }
        Ok(())
    }

    /// Tells the host how far the work has come, if a report is due.
    pub fn report(&mut self, unit: &'static str, done: usize, total: Option<usize>) {
        if self.runtime.reporter.is_some()
            && self.next_report.is_some_and(|due| Instant::now() >= due)
        {
            self.next_report = Some(Instant::now() + REPORT_PERIOD);
            self.send(Report {
                unit,
                done,
                total,
                is_last: false,
            });
        }
    }

    fn send(&mut self, report: Report) {
        self.reported = Some(report);
        if let Some(hear) = &self.runtime.reporter {
            // A reporter that panics does not end the work.
            let _ = Error::guard("the reporter", || {
                hear(report);
                Ok(())
            });
        }
    }

    /// Gives the algorithm's `result`, unless one of its worlds could not be cleaned up after.
    pub fn end(mut self, result: Result<Value>) -> Result<Value> {
        if let Some(last) = self.reported {
            self.send(Report {
                is_last: true,
                ..last
            });
        }
        if let Some(caller) = self.caller {
            caller.absorb(self.meter);
        }
        let closed = self.scope.close();
        let value = result?;
        closed?;
        Ok(value)
    }

    /// Like [`Self::end`], with the warnings that a posterior earns.
    pub fn end_inference(mut self, result: Result<Value>) -> Result<Value> {
        if let Ok(Ok(posterior)) = result.as_ref().map(Posterior::of) {
            if let Some(doubt) = posterior.doubt() {
                self.warn(doubt);
            }
            let Rejections { dropped, runs, .. } = self.rejections;
            if let Some(cause) = self.rejections.first_dropped.take() {
                self.warn_of_failures("were dropped", dropped, runs, &cause);
            }
        }
        self.end(result)
    }

    /// Warns if floats have failed many executions, since the counts were these.
    pub(super) fn warn_of_overflows(&mut self, overflows_before: usize, runs_before: usize) {
        let overflows = self.rejections.overflows - overflows_before;
        let runs = self.rejections.runs - runs_before;
        if let Some(cause) = self.rejections.first_overflow.clone() {
            self.warn_of_failures(
                "met a number that floats cannot hold",
                overflows,
                runs,
                &cause,
            );
        }
    }

    fn warn_of_failures(&mut self, fate: &str, count: usize, runs: usize, cause: &Error) {
        if count > 0 && count as f64 >= MANY_FAILURES * runs as f64 {
            self.warn(format!(
                "{count} of {runs} runs of the model {fate}, and the posterior leaves out where they went; the first gave {cause}"
            ));
        }
    }

    /// Notes a doubt about the result, unless this runs inside another inference or search.
    pub fn warn(&mut self, warning: String) {
        if self.next_report.is_some() {
            self.output.warn(warning);
        }
    }
}
