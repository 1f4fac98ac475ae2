//! `budget::`, the selected world's wallet.

use super::arguments::amounts;
use super::{quick, reply};
use crate::effects;
use crate::runtime::CapabilityFunction;
use crate::value::Map;

pub fn functions() -> Vec<CapabilityFunction> {
    vec![
        quick(
            "budget::balance()",
            "What this world's wallet holds, such as `#{tokens: 70}`.",
            |cx, _, meter| {
                let balance = effects::balance(cx.world, meter)?;
                meter.burn(8 * (1 + balance.as_map().map_or(0, Map::len)))?;
                reply(balance)
            },
        ),
        quick(
            "budget::spend(amounts)",
            "Takes all of `amounts`, such as `#{tokens: 5}`, or gives `budget_exceeded`.",
            |cx, args, meter| {
                let bytes = meter.admit(&args[0])?.bytes();
                meter.reserve(4 * bytes)?;
                let amounts = amounts(&args[0], "what is spent")?;
                reply(effects::spend(cx.world, &amounts, meter)?)
            },
        ),
    ]
}
