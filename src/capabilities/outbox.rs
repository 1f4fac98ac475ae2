//! `outbox::`, calls that are noted for the host to send.

use super::arguments::must_be;
use super::{nested, quick, reply};
use crate::effects::pending_entries;
use crate::error::{Error, Result};
use crate::interp::Reply;
use crate::limits::Meter;
use crate::runtime::{CapabilityFunction, Context, Request};
use crate::value::{Array, Data, Text, Value, fields};
use crate::worlds::systems::{OUTBOX, outbox};

/// The fuel for finding out whether an entry has been sent, which may read the disk.
const ENTRY_STEPS: usize = 64;

pub fn functions() -> Vec<CapabilityFunction> {
    vec![
        nested(
            "outbox::send(tool, args...)",
            "Notes a call such as `\"tool::pay\"`, which only the host can make later. It needs the \
             tool's namespace and no effect. A fork's entries merge after its parent's.",
            |request| Box::pin(send(request)),
        ),
        quick(
            "outbox::pending()",
            "The calls that are not sent yet, oldest first, as `[#{tool, args}]`.",
            pending,
        ),
    ]
}

async fn send(request: Request<'_, '_>) -> Result<Value> {
    let given = request.arg(0).clone();
    let name = given
        .as_text()
        .ok_or_else(|| must_be("the tool", "a name such as \"tool::pay\"", &given))?;
    let Request {
        cx, meter, args, ..
    } = request;
    let args = Vec::from_iter(args.into_iter().skip(1).map(Data));
    cx.world.require_writable(OUTBOX)?;
    let function = (cx.runtime)
        .live_function(name, args.len(), cx.world.policy(), meter)
        .await?;
    if function.declaration.is_question {
        return Err(Error::bad_argument("a question cannot be sent")
            .with_hint("ask it in a Run, which waits for the answer"));
    }
    function.callee().admit(&args, meter)?;
    function.callee().validate(&args)?;
    let entry = fields! {
        "tool" => name.clone(),
        "args" => Data::from_iter(args).0,
    };
    meter.admit_data(&entry, "only data can be stored")?;
    outbox::append(cx.world.table_mut(OUTBOX)?, &outbox::fresh_id(), entry);
    Ok(Value::Unit)
}

fn pending(cx: &mut Context, _: &mut [Value], meter: &mut Meter) -> Result<Reply> {
    let outbox = cx.world.read_prefix(OUTBOX, &Text::default())?;
    meter.burn(ENTRY_STEPS * outbox.len())?;
    meter.reserve_each(outbox.len(), size_of::<Value>())?;
    let entries = pending_entries(cx.world.tree(), outbox)?;
    reply(Array::from_iter(
        entries.into_iter().map(|(_, entry)| entry.clone()),
    ))
}
