//! `budget::`, the selected world's wallet.

use super::arguments::amounts;
use super::{quick, reply};
use crate::runtime::Function;
use crate::value::Map;

pub fn functions() -> Vec<Function> {
    vec![
        quick(
            "budget::balance()",
            "What this world's wallet holds, such as `#{tokens: 70}`.",
            |cx, _, meter| {
                let balance = cx.world.tree().ledger.balance(cx.world.wallet());
                meter.burn(8 * (1 + balance.len()))?;
                reply(Map::from_iter(
                    balance
                        .into_iter()
                        .map(|(resource, amount)| (resource.into(), amount.into())),
                ))
            },
        ),
        quick(
            "budget::spend(amounts)",
            "Takes all of `amounts`, such as `#{tokens: 5}`, or gives `budget_exceeded`.",
            |cx, args, meter| {
                let bytes = meter.admit(&args[0])?.bytes();
                meter.reserve(4 * bytes)?;
                reply(
                    cx.world
                        .tree()
                        .ledger
                        .spend(cx.world.wallet(), &amounts(&args[0], "what is spent")?)?,
                )
            },
        ),
    ]
}
