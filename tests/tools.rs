//! What scripts reach outside: commands, MCP servers and a model, and their configuration.

mod commands;
mod configuration;
#[cfg(target_os = "linux")]
mod confinement;
mod files;
#[cfg(target_os = "linux")]
pub mod https;
pub mod mocks;
mod model;
mod servers;

use manyworlds::connect::Config;
use manyworlds::{Code, Error, Host, World};
use serde_json::Value;

/// The world `main` of a host with this configuration, and its budget.
fn connected(config: &Config) -> World {
    let builder = config.connect(Host::builder().seed(1)).unwrap();
    let main = builder.build().unwrap().main().unwrap();
    config.fund(&main).unwrap();
    main
}

fn configured(toml: &str) -> World {
    connected(&Config::parse(toml).unwrap())
}

#[track_caller]
fn value(world: &World, script: &str) -> Value {
    world.eval(script).unwrap().to().unwrap()
}

#[track_caller]
fn fails(world: &World, script: &str, code: Code, mentions: &str) -> Error {
    let error = world.eval(script).unwrap_err();
    let said = format!("{error:?}");
    assert!(
        error.code() == code && said.contains(mentions),
        "{script}: {said}"
    );
    error
}
