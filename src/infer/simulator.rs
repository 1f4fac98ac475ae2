//! What every algorithm works with: a scope of worlds, a meter, and someone to report to.

use std::time::{Duration, Instant};

use futures_lite::future::yield_now;

use crate::error::{Error, Result};
use crate::limits::Meter;
use crate::runtime::{Output, Report, Runtime};
use crate::value::Value;
use crate::worlds::Scope;

const REPORT_PERIOD: Duration = Duration::from_millis(100);

/// Runs the executions of one inference or search.
pub struct Simulator<'a> {
    pub runtime: &'a Runtime,
    pub output: &'a mut Output,
    pub meter: Meter,
    pub scope: Scope,
    caller: &'a mut Meter,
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
            caller,
            next_report: (!is_nested).then(|| Instant::now() + REPORT_PERIOD),
            reported: None,
        })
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
        self.caller.absorb(self.meter);
        let closed = self.scope.close();
        let value = result?;
        closed?;
        Ok(value)
    }

    /// Notes a doubt about the result, unless this runs inside another inference or search.
    pub fn warn(&mut self, warning: String) {
        if self.next_report.is_some() {
            self.output.warn(warning);
        }
    }
}
