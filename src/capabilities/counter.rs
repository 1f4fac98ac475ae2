//! `counter::`, integers whose changes add up.

use super::arguments::must_be;
use super::keyed::key;
use super::{quick, reply};
use crate::runtime::CapabilityFunction;
use crate::value::Value;
use crate::worlds::systems::{COUNTER, add_to_count};

pub fn functions() -> Vec<CapabilityFunction> {
    vec![
        quick(
            "counter::add(name, integer)",
            "Adds to a counter. Counters never conflict.",
            |cx, args, meter| {
                let name = key(&args[0], meter)?;
                let change = args[1]
                    .as_int()
                    .ok_or_else(|| must_be("the amount", "an integer", &args[1]))?;
                reply(add_to_count(
                    cx.world.table_mut(COUNTER)?,
                    name,
                    change.into(),
                )?)
            },
        ),
        quick(
            "counter::get(name)",
            "A counter's value, which starts at 0.",
            |cx, args, meter| {
                let count = cx.world.read_key(COUNTER, key(&args[0], meter)?)?;
                reply(count.cloned().unwrap_or(Value::Int(0)))
            },
        ),
    ]
}
