//! A fork travels to another host and back, and brings no more money or authority than it took.

mod forger;
mod hostile;
mod journeys;
mod runs;

use manyworlds::{Code, Host, Result, World};

use crate::common;

fn other_host() -> Host {
    common::builder().seed(2).build().unwrap()
}

/// Packs `fork`, evaluates `script` in it on another host, and gives the way back.
#[track_caller]
fn visit(fork: &World, script: &str) -> Vec<u8> {
    let visitor = other_host().unpack(&fork.pack().unwrap(), &[]).unwrap();
    common::show(&visitor, script);
    visitor.pack().unwrap()
}

#[track_caller]
fn refusal<T: std::fmt::Debug>(result: Result<T>) -> Code {
    result.unwrap_err().code()
}

/// What has been spent of `usd` and what is held, which add up to what was minted.
#[track_caller]
fn spent_and_held(world: &World) -> [i64; 2] {
    let totals = world.totals();
    let amounts = [totals.minted, totals.spent, totals.held];
    let [minted, spent, held] = amounts.map(|it| it.get("usd").copied().unwrap_or(0));
    assert_eq!(minted, spent + held);
    [spent, held]
}
