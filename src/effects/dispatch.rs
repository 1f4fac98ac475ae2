//! The one way in which an external capability is called.

use std::sync::Arc;

use super::attempt::{Attempt, Price};
use super::{Call, Declaration, Handler};
use crate::error::{Code, Error, Result};
use crate::limits::Meter;
use crate::value::{Data, Text, Value};
use crate::worlds::{Amounts, WorldState};

/// The fuel that a call costs, so that a loop of them soon looks at the limits.
const CALL_STEPS: usize = 256;

/// Gives the most that a call with these arguments can cost.
pub type Estimator = Arc<dyn Fn(&[Data]) -> Result<Amounts> + Send + Sync>;

/// The capability that is called.
#[derive(Clone, Copy)]
pub struct Callee<'a> {
    pub name: &'a Text,
    pub namespace: Option<&'a Text>,
    pub declaration: &'a Declaration,
    pub estimator: Option<&'a Estimator>,
    /// A function of a namespace that is not loaded has none.
    pub handler: Option<&'a Handler>,
}

fn permit(callee: Callee<'_>, args: &[Data], world: &WorldState, meter: &mut Meter) -> Result<()> {
    let name = callee.name;
    let declaration = callee.declaration;
    if let Some(namespace) = callee.namespace {
        world.policy().require_capability(namespace)?;
    }
    let lacks = |class: &&String| !world.policy().effects.contains(&Text::from(class.as_str()));
    if let Some(class) = declaration.effects.iter().find(lacks) {
        let message = format!("`{name}` has the effect {class:?}, which this world may not have");
        return Err(Error::new(Code::EffectDenied, message).with_hint(format!(
            "allow it where the world is made, with `effects: [{class:?}]`, or answer it with `stubs: #{{{name:?}: ..}}`"
        )));
    }
    if declaration.needs_approval {
        let message = format!("`{name}` needs a person's approval, and this call has none");
        return Err(Error::new(Code::EffectDenied, message).with_hint(format!(
            "leave the call to a person, or answer it with `stubs: #{{{name:?}: ..}}`"
        )));
    }
    for arg in args {
        let shape = meter.admit_data(&arg.0, "only data can be passed to a capability")?;
        meter.reserve(shape.bytes())?;
    }
    match args {
        [] => declaration.check_keys(&[]),
        [map] if map.0.as_map().is_some() => {
            declaration.check_keys(&Vec::from_iter(map.entries().map(|(key, _)| key)))
        }
        _ => Ok(()),
    }
}

/// Checks that a call may be made, and pays for it.
async fn admit(
    callee: Callee<'_>,
    args: &[Data],
    attempt: Option<&mut Attempt>,
    world: &WorldState,
    meter: &mut Meter,
) -> Result<()> {
    permit(callee, args, world, meter)?;
    let Some(attempt) = attempt else {
        return Ok(());
    };
    let price = match callee.estimator {
        Some(estimate) => Price::Estimate(Error::guard(callee.name, || estimate(args))?),
        None => Price::Fixed(callee.declaration.cost.clone()),
    };
    attempt.pay(price, &meter.watchdog()).await
}

pub async fn call(
    callee: Callee<'_>,
    args: Vec<Value>,
    world: &mut WorldState,
    meter: &mut Meter,
) -> Result<Value> {
    meter.burn(CALL_STEPS)?;
    meter.check_clock()?;
    let args = Vec::from_iter(args.into_iter().map(Data));
    let is_live = callee.declaration.is_live() || callee.estimator.is_some();
    let mut attempt = is_live.then(|| Attempt::new(callee, world));
    if let Err(error) = admit(callee, &args, attempt.as_mut(), world, meter).await {
        if let Some(attempt) = &mut attempt {
            attempt.refuse(&error);
        }
        return Err(error);
    }
    let Some(handler) = callee.handler else {
        return Err(Error::runtime(format!("nothing serves `{}`", callee.name)));
    };

    let call = Call::new(args, world, meter);
    let result = call.serve(callee.name, handler).await;
    if let Some(attempt) = &mut attempt {
        attempt.finish(result.as_ref().err(), call.take_reported_cost());
    }
    // A second try after a failure must not get the same seed.
    *world.stream_mut() = call.world().stream().clone();
    let value = result?;
    call.watchdog().check()?;
    meter.require(0)?;
    world.take_systems_of(&call.world());
    Ok(value)
}
