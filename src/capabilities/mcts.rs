//! `mcts::`, tree search.

use super::arguments::{self, Options, must_be};
use super::infer::{begin, note_random_answer};
use super::world::pay_for_fork;
use super::{fork_options, nested};
use crate::error::{Error, Result};
use crate::runtime::{CapabilityFunction, Request};
use crate::search::{Mcts, SearchEnvironment};
use crate::value::Value;
use crate::worlds::ForkOptions;

const CALLBACKS: &[&str] = &["actions", "transition", "terminal", "reward", "player"];
const BOUNDS: &[&str] = &[
    "max_simulations",
    "max_depth",
    "max_nodes",
    "exploration",
    "rollout_action",
    "proceed",
];
const WORLDS: &[&str] = &["seed", "systems", "effects", "stubs", "grant"];

pub fn functions() -> Vec<CapabilityFunction> {
    vec![nested(
        "mcts::search(env, state, options?)",
        "Monte Carlo tree search, which averages over what `transition` draws. `env` has the closures `actions(state)`, `transition(state, action)`, `terminal(state)`, \
         `reward(state)` and perhaps `player(state)`. Options: `max_simulations` (1000 or more; 100 with effects or a grant), `max_depth` (32), \
         `max_nodes`, `exploration`, `seed` (0), `rollout_action(actions, at)`, `proceed(at)`, \
         `systems`, `effects` (none), `stubs` and `grant`. It gives \
         `#{selected_action, simulations, best: #{actions, reward}, nodes, worlds}`, and applies nothing.",
        |request| Box::pin(search(request)),
    )]
}

fn environment(request: &Request, options: Options) -> Result<SearchEnvironment> {
    let given = request.arg(0);
    if given.as_map().is_none() {
        return Err(must_be(
            "`env`",
            "a map of closures: #{actions, transition, terminal, reward}",
            given,
        ));
    }
    let callbacks = Options::new("env", given, &[CALLBACKS])?;
    let required = |name: &str| {
        callbacks.read(name, arguments::function)?.ok_or_else(|| {
            Error::bad_argument(format!("`env` has no `{name}`"))
                .with_hint("it needs `actions(state)`, `transition(state, action)`, `terminal(state)` and `reward(state)`")
        })
    };
    Ok(SearchEnvironment {
        actions: required("actions")?,
        transition: required("transition")?,
        terminal: required("terminal")?,
        reward: required("reward")?,
        player: callbacks.read("player", arguments::function)?,
        rollout_action: options.read("rollout_action", arguments::function)?,
        proceed: options.read("proceed", arguments::function)?,
        closures: request.closures(),
    })
}

async fn search(mut request: Request<'_, '_>) -> Result<Value> {
    pay_for_fork(&mut request, 2)?;
    let options = Options::new("mcts::search", request.arg(2), &[BOUNDS, WORLDS])?;
    let environment = environment(&request, options)?;
    let state = request.arg(1).clone();
    let wanted = "a finite number that is not negative";
    let exploration = options.number("exploration", 0.0..=f64::MAX, wanted)?;
    let defaults = ForkOptions::new().purpose("search").effects(&[]).seed(0);
    let fork = fork_options::read(options, defaults, &request)?;
    let has_effects = fork.narrowing.effects.iter().flatten().next().is_some();
    let search = Mcts {
        max_simulations: options.count("max_simulations", 1)?,
        max_depth: options.count("max_depth", 0)?,
        max_nodes: options.count("max_nodes", 1)?,
        exploration: exploration.unwrap_or(std::f64::consts::SQRT_2),
        is_live: has_effects || !fork.grant.is_empty(),
    };
    note_random_answer(&mut request);
    let mut simulator = begin(&mut request, &fork)?;
    let found = search.run(&mut simulator, &environment, state).await;
    simulator.end(found)
}
