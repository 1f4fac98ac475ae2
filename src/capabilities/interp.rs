//! `interp::`, interpreters of a script's own.

use std::sync::Arc;

use super::arguments::Options;
use super::fork_options::{self, AUTHORITY, SYSTEMS};
use super::nested;
use super::world::pay_for_fork;
use crate::error::Result;
use crate::runtime::{CapabilityFunction, Request};
use crate::value::Value;
use crate::worlds::ForkOptions;

pub fn functions() -> Vec<CapabilityFunction> {
    vec![nested(
        "interp::create(options?)",
        "A child world with an empty interpreter. It takes the options of `world::fork`, and by default \
         has no systems, capabilities or effects.",
        |request| Box::pin(async { create(request) }),
    )]
}

fn create(mut request: Request) -> Result<Value> {
    pay_for_fork(&mut request, 0)?;
    let options = Options::new("interp::create", request.arg(0), &[SYSTEMS, AUTHORITY])?;
    let bare = ForkOptions::new()
        .purpose("interpreter")
        .systems(&[])
        .capabilities(&[])
        .effects(&[]);
    let options = fork_options::read(options, bare, &request)?;
    Ok(request.cx.world.fork(&options, Arc::default())?.handle())
}
