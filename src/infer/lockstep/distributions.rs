//! Distributions whose parameters are columns: making them, drawing from them and scoring under them.

use std::mem::ManuallyDrop;

use smallvec::SmallVec;

use super::Random;
use super::calls::GroupCall;
use crate::error::Error;
use crate::infer::distribution::normal_density_with_log;
use crate::infer::{Distribution, Family, POSTERIOR};
use crate::interp::machine::lockstep::{LaneResult, LaneStop};
use crate::limits::Meter;
use crate::threads::BLOCK;
use crate::value::column::{ColumnData, LaneContext, LaneItem, Lanewise, cost};
use crate::value::{Record, VALUE_BYTES, Value};

/// The distribution of each lane.
pub(super) enum LaneDistributions {
    /// Of one family, whose parameters are floats. The record is that of the last lane asked for.
    Family {
        parameters: SmallVec<[Value; 3]>,
        record: Option<Record>,
        family: Family,
    },
    /// Any flattened value.
    Any(Value),
}

impl LaneDistributions {
    pub fn of(value: &Value, cx: &mut LaneContext, meter: &mut Meter) -> LaneResult<Self> {
        if let Value::Record(record) = value
            && let Some(family) = Family::of(record)
            && record.fields().iter().all(|field| field.floats().is_some())
        {
            let parameters = record.fields().iter().map(|field| cx.flatten(field, meter));
            return Ok(Self::Family {
                parameters: parameters.collect::<Result<_, _>>()?,
                record: None,
                family,
            });
        }
        Ok(Self::Any(cx.flatten(value, meter)?))
    }

    /// The parameters, if all lanes' distributions are of `family`.
    fn parameters<const COUNT: usize>(&self, wanted: Family) -> Option<&[Value; COUNT]> {
        match self {
            Self::Family {
                parameters, family, ..
            } if *family == wanted => parameters[..].try_into().ok(),
            _ => None,
        }
    }

    /// The record of one lane, unless that has no record.
    #[inline]
    pub fn in_lane(&mut self, lane: usize) -> Option<&Record> {
        match self {
            Self::Family {
                parameters,
                record,
                family,
            } => {
                let mut floats = [0.0; Record::MAX_FIELDS];
                for (float, parameter) in floats.iter_mut().zip(&*parameters) {
                    *float = parameter.floats()?.at(lane);
                }
                let made =
                    Record::of_floats(family.kind(), &floats[..parameters.len()], record.take());
                Some(record.insert(made))
            }
            Self::Any(Value::Record(record)) => Some(record),
            Self::Any(Value::Column(column)) => match column.data() {
                ColumnData::Mixed(each) if let Value::Record(record) = &each[lane] => Some(record),
                _ => None,
            },
            Self::Any(_) => None,
        }
    }
}

/// What becomes of a group when one `lane` meets `error`.
fn stop_at(lane: usize, error: Error) -> LaneStop {
    if error.is_limit() {
        error.into()
    } else {
        LaneStop::Stray(lane)
    }
}

/// What `draw` gives for each lane, from the lane's own stream.
#[inline(always)]
fn draw_each<T: LaneItem>(
    cx: &LaneContext,
    streams: &mut [Random],
    draw: impl Fn(usize, &mut Random) -> T + Sync,
) -> Vec<T> {
    let mut draws = cx.buffer();
    let Some(slots) = cx.lanes.slots() else {
        let blocks = draws.chunks_mut(BLOCK).zip(streams.chunks_mut(BLOCK));
        cx.threads
            .for_each(blocks.enumerate(), |(block, (draws, streams))| {
                for (at, (drawn, stream)) in draws.iter_mut().zip(streams).enumerate() {
                    *drawn = draw(block * BLOCK + at, stream);
                }
            });
        return draws;
    };
    // The slots rise, so each block of lanes has a stretch of the streams to itself.
    let mut jobs = SmallVec::<[_; 1]>::new();
    let mut rest = streams;
    for (block, (draws, slots)) in draws
        .chunks_mut(BLOCK)
        .zip(slots.chunks(BLOCK))
        .enumerate()
        .rev()
    {
        let (before, stretch) = rest.split_at_mut(slots[0] as usize);
        rest = before;
        jobs.push((block, draws, slots, stretch));
    }
    cx.threads
        .for_each(jobs.into_iter().rev(), |(block, draws, slots, stretch)| {
            for (at, (drawn, slot)) in draws.iter_mut().zip(slots).enumerate() {
                *drawn = draw(block * BLOCK + at, &mut stretch[(slot - slots[0]) as usize]);
            }
        });
    draws
}

impl GroupCall<'_, '_, '_> {
    /// The distribution of the family with this `tag`, if its parameters are numbers that it takes
    /// and some are columns.
    pub(super) fn distribution(&mut self, tag: u8, args: &[Value]) -> LaneResult<Option<Value>> {
        let family = Family::with_tag(tag);
        let rules = family.parameters();
        if rules.len() != args.len() || !args.iter().any(|arg| matches!(arg, Value::Column(_))) {
            return Ok(None);
        }
        let mut fields = SmallVec::<[Value; 3]>::new();
        for (arg, (_, rule)) in args.iter().zip(rules) {
            let flat = self.cx.flatten(arg, self.meter)?;
            let Some(field) = self.cx.to_floats(&flat) else {
                return Ok(None);
            };
            let is_allowed = match field.floats() {
                Some(Lanewise::Same(x)) => rule.allows(x),
                Some(Lanewise::Each(all)) => rule.allows_all(all, self.cx),
                None => false,
            };
            if !is_allowed {
                return Ok(None);
            }
            fields.push(field);
        }
        if family == Family::Uniform
            && let (Some(low), Some(high)) = (fields[0].floats(), fields[1].floats())
            && self.cx.zip(low, high, Family::is_interval).contains(&false)
        {
            return Ok(None);
        }
        Ok(Some(Record::new(family.kind(), fields).into()))
    }

    /// Each lane's log density of its `value`, flattened. It is NaN where the value is.
    pub(super) fn score(&mut self, distribution: &Value, value: &Value) -> LaneResult<Value> {
        if !distribution.holds_columns() && !value.holds_columns() {
            return Ok(Distribution::of(distribution)?
                .score(value, self.meter)?
                .into());
        }
        let mut distributions = LaneDistributions::of(distribution, self.cx, self.meter)?;
        let value = self.cx.flatten(value, self.meter)?;
        self.meter.reserve_each(self.cx.len(), size_of::<f64>())?;
        if let Some([mean, sd]) = distributions.parameters(Family::Normal)
            && let Some(x) = self.cx.to_floats(&value)
            && let Some(scores) = self.score_normal(&x, mean, sd)
        {
            return Ok(self.cx.column(ColumnData::Floats(scores)));
        }
        self.cx.elapsed += cost::BOXED * self.cx.len() as i64;
        if let Some(scores) = self.score_numbers(&distributions, &value) {
            self.meter.burn(8 * scores.len())?;
            return Ok(self.cx.column(ColumnData::Floats(scores)));
        }
        let mut scores = Vec::with_capacity(self.cx.len());
        for lane in 0..self.cx.len() {
            let record = distributions.in_lane(lane);
            let distribution = record
                .and_then(Distribution::in_record)
                .ok_or(LaneStop::Stray(lane))?;
            let score = distribution.score(&value.in_lane(lane), self.meter);
            scores.push(score.map_err(|error| stop_at(lane, error))?);
        }
        Ok(self.cx.column(ColumnData::Floats(scores)))
    }

    fn score_normal(&self, x: &Value, mean: &Value, sd: &Value) -> Option<Vec<f64>> {
        let cx = &*self.cx;
        let x = x.floats()?;
        let mean = mean.floats()?;
        let (sds, logs) = match (sd, sd.floats()?) {
            (Value::Column(column), Lanewise::Each(sds)) => (sds, column.logarithms(cx.threads)),
            (_, sd) => {
                let sd = sd.at(0);
                let log = sd.ln();
                return Some(cx.zip(x, mean, move |x, mean| {
                    normal_density_with_log(x - mean, sd, log)
                }));
            }
        };
        let offsets = cx.zip(x, mean, |x, mean| x - mean);
        Some(cx.build(|range| {
            let scales = sds[range.clone()].iter().zip(&logs[range.clone()]);
            let lanes = offsets[range].iter().zip(scales);
            lanes.map(|(&offset, (&sd, &log))| normal_density_with_log(offset, sd, log))
        }))
    }

    /// The log densities, if the parameters and the flattened `value` are numbers in all lanes.
    fn score_numbers(&self, distributions: &LaneDistributions, value: &Value) -> Option<Vec<f64>> {
        let LaneDistributions::Family {
            family, parameters, ..
        } = distributions
        else {
            return None;
        };
        let numbers = match value {
            Value::Bool(holds) if *family == Family::Bernoulli => f64::from(*holds).into(),
            _ => self.cx.to_floats(value)?,
        };
        let numbers = numbers.floats()?;
        let parameters = parameters.iter().map(Value::floats);
        let parameters = parameters.collect::<Option<SmallVec<[_; 3]>>>()?;
        let score = |lane| {
            let mut fields = ManuallyDrop::new([const { Value::Unit }; Record::MAX_FIELDS]);
            for (field, parameter) in fields.iter_mut().zip(&parameters) {
                field.overwrite(parameter.at(lane).into());
            }
            let distribution = Distribution::in_fields(*family, &fields[..parameters.len()]);
            distribution.map_or(f64::NAN, |it| it.score_number(numbers.at(lane)))
        };
        Some(self.cx.build(|lanes| lanes.map(&score)))
    }

    /// Each lane's draw from its `distribution`.
    pub(super) fn sample(&mut self, distribution: &Value) -> LaneResult<Value> {
        let mut distributions = LaneDistributions::of(distribution, self.cx, self.meter)?;
        self.meter.reserve_each(self.cx.len(), VALUE_BYTES)?;
        match self.draw_quickly(&distributions) {
            Some(draws) => Ok(self.cx.column(draws)),
            None => self.draw_each_lane(&mut distributions),
        }
    }

    /// The draws of a family that cannot fail.
    fn draw_quickly(&mut self, distributions: &LaneDistributions) -> Option<ColumnData> {
        macro_rules! floats {
            ($family:ident { $first:ident, $second:ident }) => {
                if let Some([first, second]) = distributions.parameters(Family::$family) {
                    let [first, second] = [first.floats()?, second.floats()?];
                    return Some(ColumnData::Floats(draw_each(
                        self.cx,
                        self.streams,
                        |lane, rng| {
                            let distribution = Distribution::$family {
                                $first: first.at(lane),
                                $second: second.at(lane),
                            };
                            distribution.draw_float(rng).unwrap_or(f64::NAN)
                        },
                    )));
                }
            };
        }
        floats!(Normal { mean, sd });
        floats!(Uniform { low, high });
        let [p] = distributions.parameters(Family::Bernoulli)?;
        let p = p.floats()?;
        let flips = draw_each(self.cx, self.streams, |lane, rng| {
            Distribution::flip(p.at(lane), rng)
        });
        Some(ColumnData::Bools(flips))
    }

    fn draw_each_lane(&mut self, distributions: &mut LaneDistributions) -> LaneResult<Value> {
        let lanes = self.cx.lanes;
        self.cx.spend(cost::BOXED / 2);
        self.cx.elapsed += cost::BOXED * lanes.len() as i64;
        // The streams move on only once every lane has its value.
        let mut rngs = Vec::with_capacity(lanes.len());
        let mut values = Vec::with_capacity(lanes.len());
        let mut rows = Vec::new();
        for lane in 0..lanes.len() {
            let mut rng = self.streams[lanes.slot(lane)].clone();
            let record = distributions.in_lane(lane).ok_or(LaneStop::Stray(lane))?;
            let distribution = Distribution::in_record(record).ok_or(LaneStop::Stray(lane))?;
            let draw = distribution
                .draw(&mut rng, self.meter)
                .map_err(|error| stop_at(lane, error))?;
            if record.is_a(&POSTERIOR) {
                rows.push(draw.clone());
            }
            values.push(distribution.value_of(draw));
            rngs.push(rng);
        }
        let value = self.cx.collect(values).ok_or(LaneStop::Stuck)?;
        if !rows.is_empty() {
            self.note_origin(distributions, rows)?;
        }
        for (lane, rng) in rngs.into_iter().enumerate() {
            self.streams[lanes.slot(lane)] = rng;
        }
        Ok(value)
    }

    /// Notes the `rows` that the lanes have drawn, if this is their first draw from a posterior.
    fn note_origin(&mut self, distributions: &LaneDistributions, rows: Vec<Value>) -> LaneResult {
        match (&self.state.origin, distributions) {
            (Value::Record(_), _) => {}
            (Value::Unit, LaneDistributions::Any(posterior @ Value::Record(_))) => {
                self.state.origin_row = self.cx.collect(rows).ok_or(LaneStop::Stuck)?;
                self.state.origin = posterior.clone();
            }
            _ => return Err(LaneStop::Stuck),
        }
        Ok(())
    }
}
