//! What every algorithm works with: a scope of worlds, a meter, and someone to report to.

use std::time::{Duration, Instant};

use futures_lite::future::yield_now;

use crate::interp::Closures;
use crate::runtime::{Output, Report, Runtime};
use crate::value::{Code, Error, Location, Meter, Result, Value};
use crate::worlds::Scope;

const REPORT_PERIOD: Duration = Duration::from_millis(100);

/// A model, and how its particles are treated.
pub struct Model {
    pub function: Value,
    pub closures: Closures,
    /// Whether a particle that fails gets weight zero, instead of failing the rest.
    pub drops_errors: bool,
    /// The meter level that the particles run at.
    pub level: u32,
    /// Whether the posterior lists its worlds' descriptors.
    pub lists_worlds: bool,
    pub has_grant: bool,
    /// How many particles may wait for a live call at once.
    pub concurrency: usize,
}

impl Model {
    /// Whether a particle that failed with `error` is only dropped. The evaluation's limits are never
    /// the particle's own, but its depth is, and so are the limits that it set on a child.
    pub(super) fn drops(&self, error: &Error) -> bool {
        self.drops_errors && (error.is_catchable_at(self.level) || error.code() == Code::LimitDepth)
    }
}

/// One inference or search.
pub struct Job<'a> {
    pub(super) runtime: &'a Runtime,
    pub(super) output: &'a mut Output,
    pub(super) meter: Meter,
    pub(super) scope: Scope,
    caller: &'a mut Meter,
    /// When to report next. Only a job that is not inside another reports or warns.
    next_report: Option<Instant>,
    reported: Option<Report>,
}

impl<'a> Job<'a> {
    pub fn new(
        runtime: &'a Runtime,
        output: &'a mut Output,
        caller: &'a mut Meter,
        scope: Scope,
        is_nested: bool,
    ) -> Result<Self> {
        let next_report = (!is_nested).then(|| Instant::now() + REPORT_PERIOD);
        Ok(Self {
            runtime,
            output,
            meter: caller.nested(None)?,
            scope,
            caller,
            next_report,
            reported: None,
        })
    }

    /// Pays for `steps` of the algorithm's own work. After a slice it checks the limits, and lets
    /// other tasks have a turn.
    #[inline]
    pub(super) async fn pay(&mut self, steps: usize) -> Result<()> {
        self.meter.credit = self.meter.credit.saturating_sub_unsigned(steps as u64);
        if self.meter.credit < 0 {
            self.meter.next_slice()?;
            yield_now().await;
        }
        Ok(())
    }

    pub(super) fn report(&mut self, unit: &'static str, done: usize, total: Option<usize>) {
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
        let _ = Error::guard("the reporter", || {
            Ok(self.runtime.reporter.as_ref().map(|hear| hear(report)))
        });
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
        result.and_then(|value| closed.map(|()| value))
    }

    pub(super) fn warn(&mut self, warning: String) {
        if self.next_report.is_some() {
            self.output.warn(warning);
        }
    }
}

/// Why a path got weight zero.
#[derive(Clone)]
pub(super) enum Removal {
    /// An observation that it could not explain.
    At(Option<Location>),
    Dropped(Error),
}

impl Removal {
    /// The error for when this removed the last path.
    pub fn degenerate(self) -> Error {
        let (error, place) = match self {
            Self::At(place) => {
                let error = Error::new(
                    Code::Degenerate,
                    "every particle has weight zero: this removed the last one",
                )
                .with_hint(
                    "widen the prior or the noise, soften the condition with `factor`, or use more particles",
                );
                (error, place)
            }
            Self::Dropped(cause) => {
                let message = format!(
                    "every particle has weight zero: the last failed with {}: {}",
                    cause.code(),
                    cause.message()
                );
                (
                    Error::new(Code::Degenerate, message).maybe_hint(cause.hint().map(Into::into)),
                    cause.location().cloned(),
                )
            }
        };
        place
            .into_iter()
            .fold(error, Error::at)
            .leaving(|| "a particle".into())
    }
}

/// The removal that came latest in its path, which is the one that would end a population.
pub(super) struct LastRemoval {
    pub removal: Removal,
    observations: usize,
}

impl LastRemoval {
    pub const NONE: Self = Self {
        removal: Removal::At(None),
        observations: 0,
    };

    /// Takes note of a path that was removed after surviving this many `observations`.
    pub fn note(&mut self, removal: Removal, observations: usize) {
        if observations >= self.observations {
            *self = Self {
                removal,
                observations,
            };
        }
    }
}

/// Adds an observation's weight to that of a path.
#[inline]
pub(super) fn add_weight(total: f64, more: f64) -> Result<f64> {
    let sum = total + more;
    if sum < f64::INFINITY {
        Ok(sum)
    } else {
        Err(Error::bad_argument("the log weights add up to infinity"))
    }
}
