//! What an owner needs in order to run another's code in a child: its output, and calls at its expense.

use super::{node, task, unless_paused};
use crate::capabilities::{arguments, nested};
use crate::error::Result;
use crate::runtime::{CapabilityFunction, Context, Mode, Output, Request, Task};
use crate::runtime::{Transaction, evaluate_child};
use crate::value::{Map, Value};

pub fn functions() -> [CapabilityFunction; 2] {
    [
        nested(
            "World.capture(code, inputs?)",
            "Like `run`, but gives `#{value, output, warnings}`, with `error` in place of `value` if the \
             code fails. What it prints goes nowhere else.",
            |request| Box::pin(capture(request)),
        ),
        nested(
            "World.lend_effects(closure)",
            "Like `run`, with this world's effects for that one closure. The child pays for its calls, and \
             forks that it leaves open are discarded.",
            |request| Box::pin(lend_effects(request)),
        ),
    ]
}

async fn capture(mut request: Request<'_, '_>) -> Result<Value> {
    let task = task(&mut request)?;
    let Request {
        cx, meter, args, ..
    } = request;
    let child = node(&args[0])?;
    // These are the caller's mistakes, and not the code's.
    child.committed(cx.world.actor())?;
    let task = unless_paused(task, child.paused())?;

    let mut printed = Output::default();
    let inner = &mut Context::new(cx.runtime, cx.world, &mut printed, Mode::Plain);
    let mut outcome = Map::new();
    match evaluate_child(inner, child, |_| Ok(task), Mode::Plain, meter).await {
        Ok(ending) => outcome.insert("value".into(), ending.into_value()),
        Err(error) if error.is_droppable_at(meter.level()) => {
            outcome.insert("error".into(), error.to_caught());
        }
        Err(error) => return Err(error),
    }
    outcome.insert("output".into(), printed.text.into());
    outcome.insert("warnings".into(), Value::from_iter(printed.warnings));
    Ok(outcome.into())
}

async fn lend_effects(request: Request<'_, '_>) -> Result<Value> {
    let function = arguments::function(request.arg(1), "the closure")?;
    let task = Task::Closure(function, request.closures());
    let Request {
        cx, meter, args, ..
    } = request;
    let child = node(&args[0])?;
    let world = child.check_out(cx.world.actor())?;
    let task = unless_paused(task, child.paused())?;
    let mut transaction = Transaction::for_script(world, cx.world, meter)?;
    let loan = transaction.world.borrow_effects(cx.world);
    let work = async {
        transaction.follow(cx.world)?;
        let evaluation = transaction.evaluate(cx.runtime, task, Mode::Plain, cx.output);
        evaluation.await.map(|(ending, _)| ending.into_value())
    };
    let result = work.await;
    let returned = transaction.world.return_effects(loan);
    let result = result.and_then(|value| {
        returned?;
        transaction.commit(None)?;
        Ok(value)
    });
    transaction.return_to(cx.world, meter, result)
}
