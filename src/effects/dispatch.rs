//! The one way in which an external capability is called.
//!
//! A live call is permitted, and is then answered by the first of these that has an answer: a
//! recording, a Run's receipts, a person, and the capability itself.

use std::sync::Arc;

use sha2::{Digest, Sha256};

use super::attempt::{Attempt, Price};
use super::encoding::encode;
use super::{Call, CallContext, CallHandler, Declaration, Response};
use crate::error::{Code, Error, Result};
use crate::limits::Meter;
use crate::value::{Data, Text, Value};
use crate::worlds::{Amounts, CallPosition, Id, ResumeData, WorldState};

/// The fuel that a call costs, so that a loop of them soon looks at the limits.
const CALL_STEPS: usize = 256;
/// How much of a call's arguments a message shows.
const SHOWN_BYTES: usize = 600;

/// Gives the most that a call with these arguments can cost.
pub type Estimator = Arc<dyn Fn(&[Data]) -> Result<Amounts> + Send + Sync>;

/// Fails if a call with these arguments is sure to be turned down.
pub type Validator = Arc<dyn Fn(&[Data]) -> Result<()> + Send + Sync>;

/// The capability that is called.
#[derive(Clone, Copy)]
pub struct Callee<'a> {
    pub name: &'a Text,
    pub namespace: Option<&'a Text>,
    pub declaration: &'a Declaration,
    pub estimator: Option<&'a Estimator>,
    pub validator: Option<&'a Validator>,
    /// A function of a namespace that is not loaded has none.
    pub handler: Option<&'a CallHandler>,
}

/// One call, whoever answers it.
pub struct Invocation<'a> {
    pub callee: Callee<'a>,
    /// An array of data.
    pub args: Value,
    /// The same on each try of this call, and on no other call.
    pub key: String,
}

impl Callee<'_> {
    pub fn is_live(&self) -> bool {
        self.declaration.is_live() || self.estimator.is_some()
    }

    /// Fails unless `world` has the namespace and the effects.
    pub(super) fn require_granted(&self, world: &WorldState) -> Result<()> {
        let name = self.name;
        let policy = world.policy();
        if let Some(namespace) = self.namespace {
            policy.require_capability(namespace)?;
        }
        let lacks = |class: &&String| !policy.effects.contains(&Text::from(class.as_str()));
        let Some(class) = self.declaration.effects.iter().find(lacks) else {
            return Ok(());
        };
        let message = format!("`{name}` has the effect {class:?}, which this world may not have");
        Err(Error::new(Code::EffectDenied, message).with_hint(format!(
            "allow it where the world is made, with `effects: [{class:?}]`, or answer it with `stubs: #{{{name:?}: ..}}`"
        )))
    }

    /// Fails unless the arguments are data, with the keys that the declaration asks for.
    pub fn admit(&self, args: &[Data], meter: &mut Meter) -> Result<()> {
        admit_data(args, meter)?;
        self.check_keys(args)
    }

    fn check_keys(&self, args: &[Data]) -> Result<()> {
        match args {
            [] => self.declaration.check_keys(&[]),
            [map] if map.0.as_map().is_some() => {
                let keys = Vec::from_iter(map.entries().map(|(key, _)| key));
                self.declaration.check_keys(&keys)
            }
            _ => Ok(()),
        }
    }

    /// The capability's own check of a call that is not made at once.
    pub fn validate(&self, args: &[Data]) -> Result<()> {
        match self.validator {
            Some(validate) => Error::guard(self.name, || validate(args)),
            None => Ok(()),
        }
    }

    pub(super) fn needs_person(&self) -> bool {
        self.declaration.needs_approval || self.declaration.is_question
    }

    fn without_person(&self) -> Error {
        let name = self.name;
        let need = if self.declaration.is_question {
            "answer"
        } else {
            "approval"
        };
        let message = format!(
            "`{name}` needs a person's {need}, and only a Run that is kept can wait for one"
        );
        Error::new(Code::EffectDenied, message).with_hint(format!(
            "make the call in a Run with a home, note a tool's call for the host to send with \
             `outbox::send(name, ..)`, or answer it with `stubs: #{{{name:?}: ..}}`"
        ))
    }
}

fn admit_data(args: &[Data], meter: &mut Meter) -> Result<()> {
    for arg in args {
        let shape = meter.admit_data(&arg.0, "only data can be passed to a capability")?;
        meter.reserve(shape.bytes())?;
    }
    Ok(())
}

/// A call as a message shows it.
pub(super) fn show_call(name: &str, args: &Value) -> String {
    let list = args.preview(SHOWN_BYTES);
    let list = list.strip_prefix('[').unwrap_or(&list);
    format!("{name}({})", list.strip_suffix(']').unwrap_or(list))
}

impl Invocation<'_> {
    pub(super) fn args(&self) -> Vec<Data> {
        Data(self.args.clone()).items().collect()
    }

    /// What a receipt needs if it is to stand for this call later.
    pub(super) fn resume_data(&self) -> ResumeData {
        let declaration = self.callee.declaration;
        ResumeData {
            digest: Sha256::digest(encode(&self.args)).into(),
            is_repeatable: declaration.is_idempotent || declaration.is_local,
            is_local: declaration.is_local,
            is_question: declaration.is_question,
            ..ResumeData::default()
        }
    }

    /// What the call costs, where the declared cost is `cost`.
    pub(super) fn price(&self, cost: &Amounts) -> Result<Price> {
        let Some(estimate) = self.callee.estimator else {
            return Ok(Price::Fixed(cost.clone()));
        };
        Error::guard(self.callee.name, || estimate(&self.args())).map(Price::Estimate)
    }

    /// Pays for the call and makes it. Its changes are then in `world`.
    pub(super) async fn make(
        &self,
        mut attempt: Attempt,
        price: Result<Price>,
        world: &mut WorldState,
        meter: &mut Meter,
    ) -> Response {
        let paid = match price {
            Ok(price) => attempt.pay(price, &meter.watchdog()).await,
            Err(error) => Err(error),
        };
        let mut response = match paid {
            Ok(()) => {
                let call = Call::new(self.args(), self.key.clone(), world, meter);
                let mut response = call.serve(self.callee, world).await;
                attempt.finish(&mut response, call.take_reported_cost());
                response
            }
            Err(error) => {
                attempt.refuse(&error);
                Response::of(Err(error))
            }
        };
        response.result = (response.result).map_err(|error| error.of_call(attempt.number()));
        response
    }

    /// Makes a call that no receipt will ever stand in for.
    async fn make_once(&self, world: &mut WorldState, meter: &mut Meter) -> Response {
        let price = if self.callee.needs_person() {
            Err(self.callee.without_person())
        } else {
            self.price(&self.callee.declaration.cost)
        };
        let attempt = Attempt::new(self, world, None);
        self.make(attempt, price, world, meter).await
    }
}

/// Calls `callee` in the selected `world`.
pub async fn call(
    callee: Callee<'_>,
    args: Vec<Value>,
    world: &mut WorldState,
    meter: &mut Meter,
) -> Result<Value> {
    meter.burn(CALL_STEPS)?;
    meter.check_clock()?;
    let args = Vec::from_iter(args.into_iter().map(Data));
    let response = if callee.is_live() {
        call_live(callee, args, world, meter).await?
    } else {
        callee.require_granted(world)?;
        callee.admit(&args, meter)?;
        let call = Call::new(args, Id::fresh().to_string(), world, meter);
        call.serve(callee, world).await
    };
    let value = response.result?;
    meter.watchdog().check()?;
    meter.require(0)?;
    Ok(value)
}

async fn call_live(
    callee: Callee<'_>,
    args: Vec<Data>,
    world: &mut WorldState,
    meter: &mut Meter,
) -> Result<Response> {
    let position = world.stream_mut().path.next_call();
    let context = CallContext::of(meter);
    let run = context.as_ref().and_then(|context| context.run.as_ref());
    let admitted = admit_data(&args, meter);
    let invocation = Invocation {
        callee,
        key: key_of(run.map_or_else(Id::fresh, |run| run.id()), position),
        args: match admitted {
            Ok(()) => args.iter().map(|arg| arg.0.clone()).collect(),
            Err(_) => Value::Unit,
        },
    };
    if let Err(error) = callee.require_granted(world).and(admitted) {
        Attempt::new(&invocation, world, None).refuse(&error);
        return Err(error);
    }
    let response = if let Err(error) = callee.check_keys(&args) {
        // It is recorded, since a host that replays does not know the parameters.
        Attempt::new(&invocation, world, None).refuse(&error);
        Response::of(Err(error))
    } else if let Some(context) = &context
        && let Some(replay) = &context.replay
    {
        let response = replay.answer(position, callee.name, &invocation.args)?;
        context.advance.repay(world.wallet(), &response.cost);
        response.apply(world)?
    } else if let Some(context) = &context
        && let Some(run) = run
    {
        run.answer(&invocation, &context.advance, world, meter)
            .await?
    } else {
        invocation.make_once(world, meter).await
    };
    if let Some(recorder) = context.as_ref().and_then(|it| it.recorder.as_ref()) {
        recorder.add(position, callee.name, &invocation.args, &response)?;
    }
    Ok(response)
}

/// The key of the call at `position` in the evaluation or the Run `id`.
pub(super) fn key_of(id: Id, position: CallPosition) -> String {
    format!("{id}-{position}")
}
