//! Takes a group apart into single particles.

use super::group::{Group, LaneEnding};
use crate::error::Result;
use crate::infer::Execution;
use crate::infer::execution::ModelState;
use crate::infer::particle::{Particle, ParticleStatus};
use crate::limits::Meter;
use crate::runtime::Computation;
use crate::value::column::{LaneContext, Transposed};
use crate::value::{Text, Value};
use crate::worlds::LeasedWorld;
use crate::worlds::systems::KB;

/// A group that is being taken apart, in which no container holds a column.
pub(super) struct FlatGroup {
    group: Group,
    ending: Option<LaneEnding>,
    /// The machine's captured variables.
    variables: Value,
    writes: Vec<(Text, Value)>,
    next_lane: usize,
}

impl FlatGroup {
    pub fn of(
        mut group: Group,
        ending: Option<LaneEnding>,
        cx: &mut LaneContext,
        meter: &mut Meter,
    ) -> Result<Self> {
        let known = &mut Transposed::default();
        let variables = group.machine.flatten(cx, known, meter)?;
        let mut writes = Vec::new();
        for (key, value) in group
            .state
            .writes
            .as_map()
            .iter()
            .flat_map(|writes| writes.iter())
        {
            writes.push((key.clone(), cx.flatten_with(value, known, meter)?));
        }
        group.state = group.state.flatten(cx, meter)?;
        group.state.writes = Value::Unit;
        let ending = match ending {
            Some(LaneEnding::Done(value)) => Some(LaneEnding::Done(cx.flatten(&value, meter)?)),
            other => other,
        };
        Ok(Self {
            group,
            ending,
            variables,
            writes,
            next_lane: 0,
        })
    }

    pub fn next_particle(&mut self, mut world: LeasedWorld, ancestor: usize) -> Result<Particle> {
        let lane = self.next_lane;
        self.next_lane += 1;
        for (key, value) in &self.writes {
            world.put(KB, key, value.in_lane(lane))?;
        }
        let flat = &self.group.state;
        let mut state = ModelState::new(Computation::new(
            self.group.machine.in_lane(&self.variables, lane),
        ));
        state.observations = flat.observations_in(lane);
        state.log_likelihood = flat.log_likelihood_in(lane);
        state.origin = flat.origin_in(lane);
        let mut particle = Particle::new(ancestor, Execution { world, state });
        particle.log_weight = flat.log_weight_in(lane);
        match &self.ending {
            None => {}
            Some(LaneEnding::Done(value)) => {
                particle.status = ParticleStatus::Done(value.in_lane(lane))
            }
            Some(LaneEnding::Impossible) => {
                particle.status = ParticleStatus::Impossible;
                particle.log_weight = f64::NEG_INFINITY;
            }
        }
        Ok(particle)
    }
}
