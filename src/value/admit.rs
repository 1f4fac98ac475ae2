//! Admitting a value to a walk, so that the walk is bounded before it starts.

use super::{MAX_VALUE_DEPTH, Shape, Value};
use crate::error::{Code, Error, Result};
use crate::limits::{LARGE_ALLOCATION, Meter};

impl Meter {
    /// Admits a value to be walked: it is not too deep, and written out it fits the memory limit.
    /// Any walk over it is then bounded.
    #[inline]
    pub fn admit(&self, value: &Value) -> Result<Shape> {
        let shape = Shape::require(value)?;
        // Finding the shape of a large value may have been a long walk.
        if shape.bytes() >= LARGE_ALLOCATION {
            self.check_clock()?;
        }
        self.admit_bytes(shape.bytes()).map(|()| shape)
    }

    /// Admits a value that must be data. `rule` says why, for the error.
    #[inline]
    pub fn admit_data(&self, value: &Value, rule: &str) -> Result<Shape> {
        let shape = self.admit(value)?;
        if shape.is_data() {
            Ok(shape)
        } else {
            Err(value.not_data(rule))
        }
    }

    /// Admits a value that comes out of another world.
    #[inline]
    pub fn admit_result(&self, value: &Value) -> Result<()> {
        if self.admit(value)?.is_data_or_worlds() {
            Ok(())
        } else {
            Err(value.not_data("only data and world ids come out of another world"))
        }
    }
}

impl Error {
    #[cold]
    pub(crate) fn too_deep() -> Self {
        Self::new(
            Code::LimitDepth,
            format!("a value is nested more than {MAX_VALUE_DEPTH} levels deep"),
        )
        .with_hint("keep the parts in a flat array and refer to them by index")
        .beyond_level(0)
    }
}
