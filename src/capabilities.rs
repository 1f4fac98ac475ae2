//! What scripts may call, one file for each namespace. A function is declared once, with its
//! signature and its doc line, and `help`, completion and the reference all come from that.
//!
//! This layer never knows the terminal.

mod agent;
mod arguments;
mod budget;
mod chat;
mod checks;
mod clock;
mod counter;
mod db;
mod fork_options;
mod fs;
mod help;
mod infer;
mod interp;
mod kb;
mod keyed;
mod log;
mod mcts;
mod model;
mod outbox;
mod person;
mod posterior;
mod ranking;
mod search;
mod tables;
mod world;

pub use checks::require_passable;
pub use fork_options::require_live;
pub use fs::read_module;
pub use help::{PRIMER, declarations, find_functions, overview, reference};

use std::sync::{Arc, LazyLock};

use futures_util::future::BoxFuture;

use crate::effects::Declaration;
use crate::error::Result;
use crate::interp::Reply;
use crate::limits::Meter;
use crate::runtime::{Body, CapabilityFunction, Context, Request};
use crate::value::Value;

/// How many forks may be under way at once, unless a script says otherwise.
const DEFAULT_CONCURRENCY: usize = 16;

/// Every built-in function, in the order of the reference.
pub fn all() -> &'static [Arc<CapabilityFunction>] {
    static ALL: LazyLock<Vec<Arc<CapabilityFunction>>> = LazyLock::new(declare_all);
    &ALL
}

fn declare_all() -> Vec<Arc<CapabilityFunction>> {
    let namespaces = [
        kb::functions,
        db::functions,
        fs::functions,
        log::functions,
        counter::functions,
        outbox::functions,
        chat::functions,
        world::functions,
        interp::functions,
        budget::functions,
        clock::functions,
        person::functions,
        model::functions,
        infer::functions,
        posterior::functions,
        mcts::functions,
        search::functions,
        agent::functions,
        tables::functions,
        help::functions,
    ];
    namespaces
        .into_iter()
        .flat_map(|functions| functions())
        .map(Arc::new)
        .collect()
}

/// A function that is served without leaving the machine's loop.
fn quick(
    signature: &str,
    doc: &str,
    serve: fn(&mut Context, &mut [Value], &mut Meter) -> Result<Reply>,
) -> CapabilityFunction {
    CapabilityFunction::new(Declaration::new(signature, doc), Body::Quick(serve))
}

/// A function that needs its caller's variables, or runs other computations.
fn nested(
    signature: &str,
    doc: &str,
    serve: for<'a, 'c> fn(Request<'a, 'c>) -> BoxFuture<'a, Result<Value>>,
) -> CapabilityFunction {
    CapabilityFunction::new(Declaration::new(signature, doc), Body::Nested(serve))
}

#[inline]
fn reply(value: impl Into<Value>) -> Result<Reply> {
    Ok(Reply::Value(value.into()))
}

/// Builds an array or a map of what a system holds, paying for each item.
fn gather<T, C: FromIterator<T>>(items: impl Iterator<Item = T>, meter: &mut Meter) -> Result<C> {
    items
        .map(|item| meter.grow(size_of::<T>()).map(|()| item))
        .collect()
}
