//! Serves a group's calls of host functions. Whatever would be an error is left to single particles,
//! and a call that is left to them has changed nothing.

use super::group::GroupState;
use super::{Random, is_data_in_all_lanes};
use crate::error::Error;
use crate::interp::machine::lockstep::{LaneResult, LaneStop, each_lane};
use crate::interp::{Reply, Services};
use crate::limits::Meter;
use crate::runtime::{Context, LaneRole};
use crate::value::column::{ColumnData, LaneContext, Lanewise};
use crate::value::{Text, Value};
use crate::worlds::systems::KB;

/// What a call costs one particle, and what stopping it at an observation does, in rough nanoseconds.
const CALL_SAVING: i64 = 10;
const PAUSE_SAVING: i64 = 60;

pub(super) enum Answer {
    Value(Value),
    /// Every lane has survived an observation.
    Observed,
    /// None has.
    Impossible,
}

/// A group that waits for a call.
pub(super) struct GroupCall<'g, 'c, 'w> {
    pub cx: &'g mut LaneContext<'c>,
    /// That of the world which all lanes share.
    pub context: &'g mut Context<'w>,
    pub state: &'g mut GroupState,
    /// By slot.
    pub streams: &'g mut [Random],
    pub meter: &'g mut Meter,
}

impl GroupCall<'_, '_, '_> {
    pub fn serve(&mut self, id: u32, args: &[Value]) -> LaneResult<Answer> {
        let function = &self.context.runtime.functions[id as usize];
        let role = function.role.ok_or(LaneStop::Stuck)?;
        if let Some(namespace) = &function.namespace {
            self.context.world.policy().require_capability(namespace)?;
        }
        self.cx.saved += CALL_SAVING * self.cx.len() as i64;
        self.cx.elapsed += self.cx.len() as i64;
        let value = match (role, args) {
            (LaneRole::Distribution(tag), _)
                if let Some(made) = self.distribution(tag, args)? =>
            {
                made
            }
            (LaneRole::Distribution(_) | LaneRole::Pure, _) => self.apply(id, args)?,
            (LaneRole::Sample, [distribution]) => self.sample(distribution)?,
            (LaneRole::LogProb, [distribution, value]) => {
                let log_density = self.score(distribution, value)?;
                match log_density.floats() {
                    // Only the scalar function knows whether that is an error.
                    Some(Lanewise::Each(all))
                        if !all.iter().fold(false, |any, x| any | x.is_nan()) =>
                    {
                        log_density
                    }
                    _ => self.apply(id, args)?,
                }
            }
            (LaneRole::Observe, [distribution, value]) => {
                let log_weight = self.score(distribution, value)?;
                return self.weigh(&log_weight);
            }
            (LaneRole::ObserveAll, [distribution, Value::Array(values)]) if !values.is_empty() => {
                let mut log_weight = Value::Float(0.0);
                for value in values.iter() {
                    self.meter.burn(2 * self.cx.len())?;
                    let more = self.score(distribution, value)?;
                    log_weight = self.add(&log_weight, &more)?;
                }
                return self.weigh(&log_weight);
            }
            (LaneRole::Factor, [log_weight]) => return self.factor(log_weight),
            (LaneRole::Condition, [holds]) => return self.condition(holds),
            (LaneRole::Put, [Value::Text(key), value]) => self.put(key, value)?,
            (LaneRole::Get, [Value::Text(key)]) if let Some(value) = self.written(key) => {
                value.clone()
            }
            (LaneRole::Has, [Value::Text(key)]) if self.written(key).is_some() => true.into(),
            (LaneRole::Get | LaneRole::Has, [Value::Text(_)]) => self.apply(id, args)?,
            _ => return Err(LaneStop::Stuck),
        };
        Ok(Answer::Value(value))
    }

    /// Calls a function that changes nothing: once, or else for each lane.
    fn apply(&mut self, id: u32, args: &[Value]) -> LaneResult<Value> {
        let mut call =
            |args: &mut [Value], meter: &mut Meter| match self.context.call(id, args, meter)? {
                Reply::Value(value) => Ok(value),
                Reply::Later => Err(Error::runtime("the call was not answered at once")),
            };
        if args.iter().any(Value::holds_columns) {
            return each_lane(self.cx, args, self.meter, call);
        }
        let credit = self.meter.credit;
        let value = call(
            &mut smallvec::SmallVec::<[Value; 3]>::from(args),
            self.meter,
        )?;
        let burnt = usize::try_from(credit - self.meter.credit).unwrap_or(0);
        self.meter.burn(burnt.saturating_mul(self.cx.len() - 1))?;
        Ok(value)
    }

    /// The value that the group ends with, flattened.
    pub fn admit_result(&mut self, value: &Value) -> LaneResult<Value> {
        let flat = self.cx.flatten(value, self.meter)?;
        if !is_data_in_all_lanes(value, self.meter) {
            for lane in 0..self.cx.len() {
                self.meter.burn(1)?;
                self.meter.admit_result(&flat.in_lane(lane))?;
            }
        }
        Ok(flat)
    }

    fn written(&self, key: &Text) -> Option<&Value> {
        self.state.writes.as_map()?.get(key)
    }

    fn put(&mut self, key: &Text, value: &Value) -> LaneResult<Value> {
        self.context.world.require_writable(KB)?;
        self.meter
            .burn_bytes(key.len().saturating_mul(self.cx.len()))?;
        if !is_data_in_all_lanes(value, self.meter) {
            each_lane(
                self.cx,
                std::slice::from_ref(value),
                self.meter,
                |args, meter| meter.admit_data(&args[0], "").map(|_| Value::Unit),
            )?;
        }
        if let Value::Map(writes) = &mut self.state.writes {
            writes.insert(key.clone(), value.clone());
        }
        self.cx.saved += PAUSE_SAVING * self.cx.len() as i64;
        Ok(Value::Unit)
    }

    fn factor(&mut self, log_weight: &Value) -> LaneResult<Answer> {
        let flat = self.cx.flatten(log_weight, self.meter)?;
        let log_weight = match self.cx.to_floats(&flat) {
            Some(floats) => floats,
            None => {
                let number = |lane| flat.in_lane(lane).as_number().ok_or(LaneStop::Stray(lane));
                let numbers = (0..self.cx.len()).map(number).collect::<LaneResult<_>>()?;
                self.cx.column(ColumnData::Floats(numbers))
            }
        };
        self.weigh(&log_weight)
    }

    fn condition(&mut self, holds: &Value) -> LaneResult<Answer> {
        let holds = match self.cx.flatten(holds, self.meter)?.bools() {
            Some(Lanewise::Same(holds)) => holds,
            Some(Lanewise::Each(each)) if each.contains(&!each[0]) => {
                return Err(LaneStop::Split(each.to_vec()));
            }
            Some(Lanewise::Each(each)) => each[0],
            None => return Err(LaneStop::Stuck),
        };
        self.weigh(&if holds { 0.0 } else { f64::NEG_INFINITY }.into())
    }

    /// The sum of two floats, of which either may be a column.
    fn add(&mut self, a: &Value, b: &Value) -> LaneResult<Value> {
        let a = self.cx.flatten(a, self.meter)?;
        match (a.floats(), b.floats()) {
            (Some(Lanewise::Same(a)), Some(Lanewise::Same(b))) => Ok((a + b).into()),
            (Some(a), Some(b)) => {
                Ok(self
                    .cx
                    .column(ColumnData::Floats(self.cx.zip(a, b, |a, b| a + b))))
            }
            _ => Err(LaneStop::Stuck),
        }
    }

    /// Adds an observation's flattened `log_weight`, once it has the same fate in all lanes.
    fn weigh(&mut self, log_weight: &Value) -> LaneResult<Answer> {
        let total = self.add(&self.state.log_likelihood.clone(), log_weight)?;
        let one;
        let totals = match total.floats().ok_or(LaneStop::Stuck)? {
            Lanewise::Each(totals) => totals,
            Lanewise::Same(total) => {
                one = [total];
                &one
            }
        };
        if !self.cx.all(totals, f64::is_finite) {
            if let Some(lane) = totals
                .iter()
                .position(|&total| total.is_nan() || total == f64::INFINITY)
            {
                return Err(LaneStop::Stray(lane));
            }
            let survives = Vec::from_iter(totals.iter().map(|total| total.is_finite()));
            if survives.contains(&true) {
                return Err(LaneStop::Split(survives));
            }
            return Ok(Answer::Impossible);
        }
        let observations = match self
            .cx
            .flatten(&self.state.observations, self.meter)?
            .ints()
        {
            Some(Lanewise::Same(count)) => Value::Int(count + 1),
            Some(Lanewise::Each(counts)) => self.cx.column(ColumnData::Ints(
                counts.iter().map(|count| count + 1).collect(),
            )),
            None => return Err(LaneStop::Stuck),
        };
        if !self.state.log_weight.is_unit() {
            self.state.log_weight = self.add(&self.state.log_weight.clone(), log_weight)?;
            self.cx.saved += PAUSE_SAVING * self.cx.len() as i64;
        }
        self.state.log_likelihood = total;
        self.state.observations = observations;
        Ok(Answer::Observed)
    }
}
