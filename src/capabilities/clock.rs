//! `clock::`, the only built-in capability that is live.

use std::sync::Arc;
use std::time::{Duration, SystemTime};

use super::arguments::must_be;
use crate::background;
use crate::effects::{Call, Declaration};
use crate::error::Result;
use crate::runtime::{Body, CapabilityFunction};
use crate::value::Value;

/// A century, which every system's clock can still add to the present.
const LONGEST_SLEEP_SECONDS: f64 = 100.0 * 365.0 * 86_400.0;

pub fn functions() -> Vec<CapabilityFunction> {
    vec![
        CapabilityFunction::new(
            Declaration::new("clock::now()", "The seconds since 1970, as a float.")
                .effect("clock")
                .local(),
            Body::External(Arc::new(|_| Box::pin(async { Ok(now().into()) }))),
        ),
        CapabilityFunction::new(
            Declaration::new(
                "clock::sleep(seconds)",
                "Waits. The time counts towards the evaluation's limit.",
            )
            .effect("clock")
            .local(),
            Body::External(Arc::new(|call| Box::pin(sleep(call)))),
        ),
    ]
}

fn now() -> f64 {
    let since_1970 = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default();
    since_1970.as_secs_f64()
}

async fn sleep(call: Call) -> Result<Value> {
    let given = &call.args()[0].0;
    let seconds = given
        .as_number()
        .filter(|seconds| *seconds >= 0.0)
        .ok_or_else(|| must_be("the seconds", "a number from 0 up", given))?;
    background::sleep(Duration::from_secs_f64(seconds.min(LONGEST_SLEEP_SECONDS))).await;
    Ok(Value::Unit)
}
