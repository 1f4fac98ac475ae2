//! A model, and the ways in which an execution of it gets weight zero.

use crate::error::{Code, Error, Location};
use crate::interp::Closures;
use crate::value::Value;

/// A model, and how its executions are treated.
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
    /// How many executions may wait for a live call at once.
    pub concurrency: usize,
}

impl Model {
    /// Whether an execution that failed with `error` is only dropped. The evaluation's limits are
    /// never the execution's own, but its depth is, and so are the limits that it set on a child.
    pub(super) fn drops(&self, error: &Error) -> bool {
        self.drops_errors && (error.is_catchable_at(self.level) || error.code() == Code::LimitDepth)
    }
}

/// Why an execution got weight zero.
#[derive(Clone)]
pub(super) enum Rejection {
    /// An observation that it could not explain.
    Impossible(Option<Location>),
    Dropped(Error),
}

impl Rejection {
    /// The error for when this removed the last execution.
    pub fn degenerate(self) -> Error {
        match self {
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

/// The rejection that came latest in its execution, which is the one that would end a population.
pub(super) struct LastRejection {
    pub rejection: Rejection,
    observations: usize,
}

impl LastRejection {
    pub const NONE: Self = Self {
        rejection: Rejection::Impossible(None),
        observations: 0,
    };

    /// Records an execution that was rejected after surviving this many `observations`.
    pub fn record(&mut self, rejection: Rejection, observations: usize) {
        if observations >= self.observations {
            self.rejection = rejection;
            self.observations = observations;
        }
    }
}
