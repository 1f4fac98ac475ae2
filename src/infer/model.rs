//! A model, and the ways in which an execution of it gets weight zero.

use crate::error::{Code, Error, Location, Result};
use crate::interp::Closures;
use crate::runtime::NumericFault;
use crate::value::Value;

/// A model, and how its executions are treated.
#[derive(Clone)]
pub struct Model {
    pub function: Value,
    pub closures: Closures,
    /// Whether an execution that fails gets weight zero, instead of failing the rest.
    pub drops_errors: bool,
    /// The meter level that the executions run at.
    pub level: u32,
    /// Whether the posterior lists its worlds' descriptors.
    pub lists_worlds: bool,
    pub has_grant: bool,
    pub has_effects: bool,
    pub tolerance: Tolerance,
    /// How many executions may wait for a live call at once.
    pub concurrency: usize,
}

/// Which failures of floats give an execution weight zero, instead of failing the rest.
#[derive(Clone, Copy, PartialEq)]
pub enum Tolerance {
    None,
    Overflow,
    /// NaNs too, since a proposal may go where the prior never would.
    All,
}

impl Model {
    /// Whether an execution may make live calls or spend, and so is run no more often than was asked.
    pub(super) fn is_live(&self) -> bool {
        self.has_grant || self.has_effects
    }

    /// The model as a chain runs it.
    pub(super) fn for_proposals(&self) -> Self {
        Self {
            tolerance: Tolerance::All,
            ..self.clone()
        }
    }

    /// The rejection that `error` amounts to, or else the error, which ends the inference.
    pub(super) fn reject(
        &self,
        error: Error,
        fault: Option<NumericFault>,
    ) -> Result<Rejection, Error> {
        let is_tolerated = match fault {
            Some(NumericFault::Overflow) => self.tolerance != Tolerance::None,
            Some(NumericFault::Undefined) => self.tolerance == Tolerance::All,
            None => false,
        };
        if self.drops(&error) {
            Ok(Rejection::Dropped(error))
        } else if is_tolerated && error.code() == Code::BadArgument {
            Ok(Rejection::Overflow(error))
        } else {
            Err(error)
        }
    }

    /// Whether an execution that failed with `error` is only dropped. The evaluation's limits are
    /// never the execution's own, but its depth is, and so are the limits that it set on a child.
    fn drops(&self, error: &Error) -> bool {
        self.drops_errors && (error.is_catchable_at(self.level) || error.code() == Code::LimitDepth)
    }
}

/// Why an execution got weight zero.
#[derive(Clone)]
pub(super) enum Rejection {
    /// An observation that it could not explain.
    Impossible(Option<Location>),
    Dropped(Error),
    /// A number was infinite or NaN.
    Overflow(Error),
}

impl Rejection {
    /// The error for when this removed the last execution.
    fn degenerate(self) -> Error {
        match self {
            // What happens in every execution is a mistake in the model.
            Self::Overflow(error) => in_particle(error, None),
            Self::Impossible(place) => {
                let message = "every particle has weight zero: this removed the last one";
                let error = Error::new(Code::Degenerate, message).with_hint(
                    "widen the prior or the noise, soften the condition with `factor`, or use more particles",
                );
                in_particle(error, place)
            }
            Self::Dropped(cause) => {
                let message = format!(
                    "every particle has weight zero: the last failed with {}: {}",
                    cause.code(),
                    cause.message()
                );
                let error =
                    Error::new(Code::Degenerate, message).maybe_hint(cause.hint().map(Into::into));
                in_particle(error, cause.location().cloned())
            }
        }
    }
}

/// `error` as it comes out of an execution that rests at `place`.
pub(super) fn in_particle(mut error: Error, place: Option<Location>) -> Error {
    if let Some(place) = place {
        error = error.at(place);
    }
    error.leaving(|| "a particle".into())
}

/// The executions that got weight zero.
#[derive(Default)]
pub(super) struct Rejections {
    /// How many executions there were in all.
    pub runs: usize,
    pub dropped: usize,
    pub overflows: usize,
    pub first_dropped: Option<Error>,
    pub first_overflow: Option<Error>,
    /// The one that came after the most observations, which would have ended a population.
    latest: Option<(usize, Rejection)>,
}

impl Rejections {
    /// Counts a rejection that came from an error.
    pub fn count(&mut self, rejection: &Rejection) {
        match rejection {
            Rejection::Impossible(_) => {}
            Rejection::Dropped(error) => {
                self.dropped += 1;
                self.first_dropped.get_or_insert_with(|| error.clone());
            }
            Rejection::Overflow(error) => {
                self.overflows += 1;
                self.first_overflow.get_or_insert_with(|| error.clone());
            }
        }
    }

    /// Keeps the rejection of an execution that had survived this many `observations`, if none came later.
    pub fn record(&mut self, rejection: Rejection, observations: usize) {
        if self
            .latest
            .as_ref()
            .is_none_or(|(most, _)| observations >= *most)
        {
            self.latest = Some((observations, rejection));
        }
    }

    pub fn absorb(&mut self, other: Self) {
        self.runs += other.runs;
        self.dropped += other.dropped;
        self.overflows += other.overflows;
        self.first_dropped = self.first_dropped.take().or(other.first_dropped);
        self.first_overflow = self.first_overflow.take().or(other.first_overflow);
        if let Some((observations, rejection)) = other.latest {
            self.record(rejection, observations);
        }
    }

    /// The error for when no execution is left.
    pub fn degenerate(&self) -> Error {
        match &self.latest {
            Some((_, rejection)) => rejection.clone().degenerate(),
            None => Rejection::Impossible(None).degenerate(),
        }
    }
}
