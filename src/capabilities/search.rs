//! `search::`, the search over a program's runs.

use super::arguments::{self, Options, must_be};
use super::infer::note_random_answer;
use super::world::pay_for_fork;
use super::{DEFAULT_CONCURRENCY, fork_options, nested, quick};
use crate::error::{Error, Result};
use crate::interp::Reply;
use crate::runtime::{CapabilityFunction, Context, Event, Mode, Request};
use crate::search::{BRANCH_SITE, BestOf, Contestant, SCORE_SITE, Strategy};
use crate::value::Value;
use crate::worlds::{ForkGroup, ForkOptions};

const DEFAULT_WIDTH: usize = 8;
const SEARCH: &[&str] = &[
    "width",
    "strategy",
    "keep",
    "max_steps",
    "judge",
    "concurrency",
];
const WORLDS: &[&str] = &[
    "effects",
    "grant",
    "stubs",
    "systems",
    "capabilities",
    "limits",
    "seed",
];

pub fn functions() -> Vec<CapabilityFunction> {
    vec![
        nested(
            "search::best(program, options?)",
            "Runs a closure many times side by side, each attempt in a fork, and gives \
             `#{world, value, score, attempts}`, with the winner's world open. Options: `width` (8), \
             `strategy` (\"beam\" or \"adaptive\"), `keep`, `max_steps`, `judge(value)`, \
             `effects` (none), `grant`, `stubs`, `systems`, `capabilities`, `limits` (for each attempt), \
             `seed` and `concurrency` (16).",
            |request| Box::pin(best(request)),
        ),
        quick(
            "search::score(x)",
            "In a program of `search::best`, says how well the attempt is going. Higher is better.",
            |cx, args, _| {
                if !args[0].as_number().is_some_and(f64::is_finite) {
                    return Err(must_be("a score", "a finite number", &args[0]));
                }
                pause(cx, SCORE_SITE, args[0].clone())
            },
        ),
        quick(
            "search::branch()",
            "In a program of `search::best`, marks where the attempt may be copied, and gives the copy's \
             number among its siblings, from 0.",
            |cx, _, _| pause(cx, BRANCH_SITE, Value::Unit),
        ),
    ]
}

fn pause(cx: &mut Context, site: &str, payload: Value) -> Result<Reply> {
    if cx.mode != Mode::Searching {
        let message = format!("`search::{site}` works only inside a program of `search::best`");
        return Err(Error::bad_argument(message).with_hint(
            "pass the program to `search::best(|| { .. })`; it does not reach through `w.run` or `world::map`",
        ));
    }
    if site == BRANCH_SITE {
        cx.world.require_no_children("copied at a branch")?;
    }
    let site = site.into();
    Ok(cx.raise(Event::Savepoint { site, payload }))
}

async fn best(mut request: Request<'_, '_>) -> Result<Value> {
    pay_for_fork(&mut request, 1)?;
    let options = Options::new("search::best", request.arg(1), &[SEARCH, WORLDS])?;
    let strategies = [("beam", Strategy::Beam), ("adaptive", Strategy::Adaptive)];
    let search = BestOf {
        width: options.count("width", 1)?.unwrap_or(DEFAULT_WIDTH),
        concurrency: options
            .count("concurrency", 1)?
            .unwrap_or(DEFAULT_CONCURRENCY),
        strategy: options
            .choice("strategy", &strategies)?
            .unwrap_or(Strategy::Beam),
        keep: options.count("keep", 1)?,
        max_steps: options.count("max_steps", 1)?,
    };
    let defaults = ForkOptions::new().purpose("attempt").effects(&[]);
    let fork = fork_options::read(options, defaults, &request)?;
    let program = Contestant {
        function: arguments::function(request.arg(0), "the program")?,
        judge: options.read("judge", arguments::function)?,
        closures: request.closures(),
        fuel: fork.narrowing.fuel,
        time: fork.narrowing.time,
    };
    note_random_answer(&mut request);
    let interpreter = request.interpreter();
    let group = ForkGroup::open_for_search(request.cx.world, fork, interpreter)?;
    search.run(&program, group, request.cx, request.meter).await
}
