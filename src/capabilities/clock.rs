//! `clock::`, the only built-in capability that is live.

use std::sync::Arc;
use std::time::SystemTime;

use crate::runtime::{Body, Declaration, Function};

pub fn functions() -> Vec<Function> {
    let now = || {
        SystemTime::UNIX_EPOCH
            .elapsed()
            .unwrap_or_default()
            .as_secs_f64()
    };
    vec![Function::new(
        Declaration::new("clock::now()", "The seconds since 1970, as a float.").effect("clock"),
        Body::Outside(Arc::new(move |_| Box::pin(async move { Ok(now().into()) }))),
    )]
}
