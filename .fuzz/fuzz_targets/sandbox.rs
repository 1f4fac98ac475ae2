//! The host that the targets share.

use std::sync::LazyLock;

use manyworlds::{Host, Limits};

pub static HOST: LazyLock<Host> = LazyLock::new(|| {
    let limits = Limits {
        fuel: Some(200_000),
        memory: 16 << 20,
        ..Limits::default()
    };
    let builder = Host::builder().interp().limits(limits);
    builder.threads(1).seed(1).build().unwrap()
});
