//! A host that records its live calls, or answers them from a recording.

use std::collections::{BTreeMap, BTreeSet};
use std::io::{BufRead, Write};
use std::sync::Arc;

use super::{Builder, Capability};
use crate::capabilities;
use crate::effects::{Declaration, Replay};
use crate::error::{Code, Error, Result};
use crate::runtime::{Body, CapabilityFunction, Mount};

impl Builder {
    /// Writes the seed and every live call to `sink`, as JSON Lines that [`Self::replay`] reads.
    pub fn record(mut self, sink: impl Write + Send + 'static) -> Self {
        self.record_to = Some(Box::new(sink));
        self
    }

    /// Answers every live call from a recording, with no tool and no money, and draws from its seed.
    /// A call that is not in it gives `replay_diverged`.
    ///
    /// ```
    /// use std::{fs::File, io::BufReader};
    /// use manyworlds::Host;
    ///
    /// # let folder = tempfile::tempdir()?;
    /// # let path = folder.path().join("calls.jsonl");
    /// let script = "[clock::now(), sample(normal(0, 1))]";
    /// let first = Host::builder().clock().record(File::create(&path)?).build()?.main()?.eval(script)?;
    /// let replaying = Host::builder().replay(BufReader::new(File::open(&path)?))?.build()?;
    /// assert_eq!(replaying.main()?.eval(script)?, first);
    /// # Ok::<(), manyworlds::Error>(())
    /// ```
    pub fn replay(mut self, recording: impl BufRead) -> Result<Self> {
        self.replay = Some(Arc::new(Replay::read(recording)?));
        Ok(self)
    }
}

/// The effect classes of each live function, by its signature.
pub(super) fn live_signatures<'a>(
    functions: impl Iterator<Item = &'a CapabilityFunction>,
) -> BTreeMap<String, Vec<String>> {
    let live = functions.filter(|function| function.callee().is_live());
    let declarations = live.map(|function| &function.declaration);
    declarations
        .map(|it| (it.signature.clone(), it.effects.clone()))
        .collect()
}

/// Adds a function for each that the recorded host had and `functions` lack. Each of their
/// namespaces also gets a mount, so that the call of any other name in it diverges.
pub(super) fn add_stand_ins(functions: &mut Vec<CapabilityFunction>, replay: &Replay) {
    let built_in = capabilities::all();
    let mut namespaces = BTreeSet::new();
    for (signature, effects) in &replay.header.capabilities {
        let mut declaration = Declaration::new(signature, "A recording answers it.");
        let Some(namespace) = declaration.namespace() else {
            continue;
        };
        let is_in_namespace =
            |it: &CapabilityFunction| it.declaration.namespace() == Some(namespace);
        if !built_in.iter().map(Arc::as_ref).any(is_in_namespace) {
            namespaces.insert(namespace.to_owned());
        }
        let has_name = |it: &CapabilityFunction| it.declaration.name() == declaration.name();
        let mut known = built_in.iter().map(Arc::as_ref).chain(&*functions);
        if Capability::check(&declaration).is_err() || known.any(has_name) {
            continue;
        }
        // A function with a cost and no effect must stay live.
        declaration.effects = effects.clone();
        declaration.cost.insert("calls".into(), 1);
        let absent = || Error::new(Code::ReplayDiverged, "only a recording can answer the call");
        let body = Body::External(Arc::new(move |_| Box::pin(async move { Err(absent()) })));
        functions.push(CapabilityFunction::new(declaration, body));
    }
    for namespace in namespaces {
        let is_mount =
            |it: &CapabilityFunction| it.mount().is_some_and(|it| it.namespace() == namespace);
        functions.retain(|function| !is_mount(function));
        let nothing = Box::new(|| Box::pin(async { Ok(Vec::new()) }) as _);
        functions.push(Mount::placeholder(&namespace, nothing));
    }
}
