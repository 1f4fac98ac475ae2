//! Reads the options with which a script makes a world.

use std::time::Duration;

use super::arguments::{self, Options, must_be};
use crate::error::{Error, Result};
use crate::runtime::{Request, Runtime};
use crate::value::{Data, Text, Value};
use crate::worlds::{Access, ForkOptions, Narrowing, Policy, Snapshot, Stub, StubClosure};

/// The options about a world's systems.
pub const SYSTEMS: &[&str] = &["systems", "rights", "mode", "snapshots"];
/// The rest.
pub const AUTHORITY: &[&str] = &[
    "purpose",
    "capabilities",
    "effects",
    "stubs",
    "grant",
    "limits",
    "seed",
];

/// The longest `purpose`, which every descriptor repeats.
const MAX_PURPOSE: usize = 1024;

/// Sets in `fork`, which holds the caller's defaults, what `options` gives.
pub fn read(options: Options, fork: ForkOptions, request: &Request) -> Result<ForkOptions> {
    if options.are_absent() {
        return Ok(fork);
    }
    let mut fork = read_data(options, fork)?;
    for (name, function) in options.entries("stubs")? {
        fork.stubs
            .insert(name.clone(), stub(name, function, request)?);
    }
    Ok(fork)
}

impl ForkOptions {
    /// Reads a map of the options that a script gives to `world::fork`, but for `stubs`.
    pub fn from_data(options: &Data) -> Result<Self> {
        let options = Options::new("fork", &options.0, &[SYSTEMS, AUTHORITY])?;
        if options.get("stubs").is_some() {
            return Err(Error::bad_argument("a stub is a closure, and not data")
                .with_hint("give it with `ForkOptions::stub`"));
        }
        read_data(options, Self::new())
    }
}

/// Reads the options that hold no closure.
fn read_data(options: Options, mut fork: ForkOptions) -> Result<ForkOptions> {
    fork.systems = match options.get("systems").and_then(Value::as_text) {
        Some(_) => {
            let chosen = options.choice("systems", &[("all", None), ("none", Some(()))]);
            let hint = r#"write "all", "none", or a list such as `["kb"]`"#;
            chosen
                .map_err(|error| error.with_hint(hint))?
                .flatten()
                .map(|()| Vec::new())
        }
        None => options.names("systems")?.or(fork.systems),
    };
    for (system, right) in options.entries("rights")? {
        let rights = [("read", Access::Read), ("write", Access::Write)];
        fork.rights.push((
            system.clone(),
            arguments::choice(right, "a right", &rights)?,
        ));
    }
    fork.following = options
        .choice("mode", &[("frozen", false), ("following", true)])?
        .unwrap_or(false);
    for (system, given) in options.entries("snapshots")? {
        fork.snapshots.push((system.clone(), snapshot(given)?));
    }
    fork.purpose = options.read("purpose", purpose)?.or(fork.purpose);
    fork.narrowing = Narrowing {
        capabilities: options
            .names("capabilities")?
            .or(fork.narrowing.capabilities),
        effects: options.names("effects")?.or(fork.narrowing.effects),
        ..limits(options.get("limits").unwrap_or(&Value::Unit))?
    };
    fork.grant = options
        .read("grant", arguments::amounts)?
        .unwrap_or_default();
    fork.seed = options.seed()?.or(fork.seed);
    Ok(fork)
}

fn purpose(given: &Value, what: &str) -> Result<Text> {
    let short = given
        .as_text()
        .filter(|text| text.len() <= MAX_PURPOSE)
        .cloned();
    short.ok_or_else(|| {
        must_be(
            what,
            &format!("a string of up to {MAX_PURPOSE} bytes"),
            given,
        )
    })
}

fn snapshot(given: &Value) -> Result<Snapshot> {
    let found = if let Value::Handle(handle) = given {
        handle.object().cloned()
    } else {
        None
    };
    found.ok_or_else(|| {
        must_be("each of `snapshots`", "a snapshot", given).with_hint(
            "take one with `let then = world::snapshot();`, and pass `snapshots: #{kb: then.kb}`",
        )
    })
}

fn limits(given: &Value) -> Result<Narrowing> {
    let limits = Options::new("limits", given, &[&["fuel", "memory", "seconds"]])?;
    let seconds = limits.number("seconds", f64::MIN_POSITIVE..=f64::MAX, "a number above 0")?;
    Ok(Narrowing {
        fuel: limits.count("fuel", 1)?.map(|fuel| fuel as u64),
        memory: limits
            .count("memory", 1)
            .map_err(|error| error.with_hint("it is in bytes: `memory: 64 << 20`"))?,
        time: seconds.map(|seconds| Duration::try_from_secs_f64(seconds).unwrap_or(Duration::MAX)),
        ..Narrowing::default()
    })
}

fn stub(name: &Text, function: &Value, request: &Request) -> Result<Stub> {
    require_live(name, request.cx.runtime, request.cx.world.policy())?;
    Ok(Stub::Script(StubClosure {
        function: arguments::function(function, "a stub")?,
        closures: request.closures(),
    }))
}

/// Fails unless a world with this policy may give its fork a stub for `name`.
pub fn require_live(name: &Text, runtime: &Runtime, policy: &Policy) -> Result<()> {
    // A name that nothing declares is allowed, so that a script can be tried without its tools.
    // What the world is denied counts as undeclared, so that a refusal reveals no name.
    let declared = runtime.function(name).filter(|function| {
        let namespace = function.namespace.as_ref();
        namespace.is_none_or(|namespace| policy.capabilities.contains(namespace))
    });
    if !declared.map_or(name.contains("::"), |function| {
        function.declaration.is_live()
    }) {
        return Err(Error::bad_argument(format!(
            "{name:?} is not a live capability, so it cannot have a stub"
        ))
        .with_hint(
            "name one with its namespace, as in `stubs: #{\"tool::ask\": |question| \"yes\"}`",
        ));
    }
    Ok(())
}
