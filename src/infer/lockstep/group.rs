//! A group: executions that are at one place in the model, on one machine.

use crate::error::{Error, Result};
use crate::infer::posterior::PosteriorRow;
use crate::interp::Machine;
use crate::interp::machine::lockstep::CodePosition;
use crate::limits::Meter;
use crate::runtime::Runtime;
use crate::value::column::{Join, LaneContext, LaneSet};
use crate::value::{Map, Value};

/// What executions have apart from their machine. Each field may be or hold a column.
#[derive(Clone)]
pub(super) struct GroupState {
    /// Since the last resampling, or `()` if there will be none.
    pub log_weight: Value,
    pub log_likelihood: Value,
    /// How many they have survived.
    pub observations: Value,
    /// The earlier posterior that they first drew from, or `()`.
    pub origin: Value,
    pub origin_row: Value,
    /// A map of what they have put in `kb`, which their worlds get once they have worlds of their own.
    pub writes: Value,
}

impl GroupState {
    pub fn new(log_likelihood: f64, observations: usize) -> Self {
        Self {
            log_weight: Value::Unit,
            log_likelihood: log_likelihood.into(),
            observations: observations.into(),
            origin: Value::Unit,
            origin_row: Value::Unit,
            writes: Map::new().into(),
        }
    }

    fn join(&self, other: &Self, join: &mut Join) -> Option<Self> {
        Some(Self {
            writes: join.values(&self.writes, &other.writes)?,
            log_weight: join.values(&self.log_weight, &other.log_weight)?,
            log_likelihood: join.values(&self.log_likelihood, &other.log_likelihood)?,
            observations: join.values(&self.observations, &other.observations)?,
            origin: join.values(&self.origin, &other.origin)?,
            origin_row: join.values(&self.origin_row, &other.origin_row)?,
        })
    }

    /// The same state, for reading lane by lane. The writes stay as they are.
    pub fn flatten(&self, cx: &mut LaneContext, meter: &mut Meter) -> Result<Self> {
        Ok(Self {
            log_weight: cx.flatten(&self.log_weight, meter)?,
            log_likelihood: cx.flatten(&self.log_likelihood, meter)?,
            observations: cx.flatten(&self.observations, meter)?,
            origin: cx.flatten(&self.origin, meter)?,
            origin_row: cx.flatten(&self.origin_row, meter)?,
            writes: self.writes.clone(),
        })
    }

    pub fn origin_in(&self, lane: usize) -> Option<PosteriorRow> {
        let Value::Record(posterior) = self.origin.in_lane(lane) else {
            return None;
        };
        let row = self.origin_row.in_lane(lane).as_int()? as u32;
        Some(PosteriorRow { posterior, row })
    }

    pub fn log_likelihood_in(&self, lane: usize) -> f64 {
        self.log_likelihood.floats().map_or(0.0, |all| all.at(lane))
    }

    pub fn observations_in(&self, lane: usize) -> usize {
        self.observations
            .ints()
            .map_or(0, |all| all.at(lane) as usize)
    }

    /// Without resampling, that is the log likelihood.
    pub fn weight(&self) -> &Value {
        if self.log_weight.is_unit() {
            &self.log_likelihood
        } else {
            &self.log_weight
        }
    }

    pub fn log_weight_in(&self, lane: usize) -> f64 {
        self.weight().floats().map_or(0.0, |all| all.at(lane))
    }
}

pub(super) enum LaneEnding {
    /// With a value that is flattened, so that no container holds a column.
    Done(Value),
    /// The machine rests at the observation that gave weight zero.
    Impossible,
}

#[derive(Clone)]
pub(super) struct Group {
    pub lanes: LaneSet,
    pub machine: Machine,
    pub state: GroupState,
    /// Where it is to wait for the group that it was split from.
    pub rejoin: Option<CodePosition>,
}

impl Group {
    pub fn new(lanes: &LaneSet, machine: Machine, state: GroupState) -> Self {
        Self {
            lanes: lanes.clone(),
            machine,
            state,
            rejoin: None,
        }
    }

    /// Gives up the lanes that are `chosen` to a copy of itself.
    pub fn split_off(&mut self, chosen: &[bool]) -> Self {
        let [taken, kept] = self.lanes.partition(chosen);
        self.lanes = kept;
        Self {
            lanes: taken,
            ..self.clone()
        }
    }

    /// Takes in the lanes of `other`, if the two can be one.
    pub fn join(&mut self, other: &Self, join: &mut Join) -> Option<()> {
        let state = self.state.join(&other.state, join)?;
        self.machine.join(&other.machine, join)?;
        self.state = state;
        self.lanes = join.lanes();
        Some(())
    }

    /// A limit's `error`, as it would come out of the group's first particle.
    pub fn failure(&mut self, error: Error, runtime: &Runtime, meter: &mut Meter) -> Error {
        let error = self.machine.trace(error, &runtime.language, meter);
        error.leaving(|| format!("particle {}", self.lanes.slot(0)))
    }
}
