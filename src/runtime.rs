//! The driver: it runs a machine in a world, serves its requests, and commits or rolls back.
//!
//! This layer never knows any particular capability. Each request is served against the world that
//! is selected at that moment, and no capability closes over a world.

mod attachments;
mod capability;
mod checks;
mod computation;
mod context;
mod evaluation;
mod mount;
mod overlap;
mod transaction;

use std::collections::BTreeMap;
use std::sync::Arc;

pub use crate::threads::Threads;
pub use attachments::Attachments;
pub use capability::{Body, CapabilityFunction, LaneRole, Request};
pub use checks::HostChecks;
pub use computation::{Computation, Rest};
pub use context::{Context, Event, Mode, NumericFault, Output, Printer};
pub use evaluation::{Ending, Task};
pub use mount::Mount;
pub use overlap::Overlap;
pub use transaction::{Confirmation, Transaction, evaluate_child};

use crate::error::Result;
use crate::interp::Language;
use crate::value::Text;
use crate::worlds::{Policy, WorldState};

/// How far an inference or a search has come.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub struct Report {
    /// What is being counted: `"observations"`, `"particles"`, `"samples"`, `"paths"` or `"simulations"`.
    pub unit: &'static str,
    /// How many are done.
    pub done: usize,
    /// How many there will be, if that is known.
    pub total: Option<usize>,
    /// Whether this is the last report of its job.
    pub is_last: bool,
}

/// Hears of the progress of long jobs.
pub type Reporter = Arc<dyn Fn(Report) + Send + Sync>;

/// Gives the name and the source of the module that a script in this world imports.
pub type ModuleReader = fn(&WorldState, &str) -> Result<(Text, Text)>;

/// When one machine runs many particles. No result depends on it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Lockstep {
    /// For as long as that saves time.
    #[default]
    WhileFaster,
    /// For as long as the model allows, even where that is slower.
    WhilePossible,
    /// Each particle has a machine of its own from the start.
    Never,
}

/// What all the evaluations of a host share.
pub struct Runtime {
    pub language: Language,
    /// In the order of the ids that the machine knows them by.
    pub functions: Vec<Arc<CapabilityFunction>>,
    read_module: ModuleReader,
    pub threads: Threads,
    pub lockstep: Lockstep,
    pub reporter: Option<Reporter>,
    pub checks: HostChecks,
    /// The text of each of the host's personas, by its name.
    pub personas: BTreeMap<Text, Text>,
    pub attachments: Attachments,
}

impl Runtime {
    /// The `language` must know the `functions`.
    pub fn new(
        language: Language,
        functions: Vec<Arc<CapabilityFunction>>,
        read_module: ModuleReader,
        threads: Threads,
        lockstep: Lockstep,
        reporter: Option<Reporter>,
    ) -> Self {
        Self {
            language,
            functions,
            read_module,
            threads,
            lockstep,
            reporter,
            checks: HostChecks::new(),
            personas: BTreeMap::new(),
            attachments: Attachments::default(),
        }
    }

    /// Fails if a world with this policy is denied `namespace`. One that was given a list is denied all
    /// others, whether or not the host has them, so that it cannot tell which it has.
    pub fn require_namespace(&self, policy: &Policy, namespace: &Text) -> Result<()> {
        let Err(denial) = policy.require_capability(namespace) else {
            return Ok(());
        };
        let declares =
            |function: &CapabilityFunction| function.namespace.as_ref() == Some(namespace);
        if self.each_function().any(declares) {
            return Err(denial);
        }
        let is_for_all = self.language.has_namespace(namespace) && !policy.has_stub_in(namespace);
        if policy.leaves_out(namespace) && !is_for_all {
            return Err(denial);
        }
        Ok(())
    }

    /// The mounted namespace that `name` is in, with the id of its placeholder and the placeholder.
    pub fn mount_of(&self, name: &str) -> Option<(u32, &CapabilityFunction, &Mount)> {
        let (namespace, _) = name.split_once("::")?;
        (0..).zip(self.each_function()).find_map(|(id, function)| {
            let mount = function.mount()?;
            (mount.namespace() == namespace).then_some((id, function, mount))
        })
    }

    /// The functions, in the order of their ids.
    pub fn each_function(&self) -> impl Iterator<Item = &CapabilityFunction> {
        self.functions.iter().map(Arc::as_ref)
    }

    pub fn function(&self, name: &str) -> Option<&CapabilityFunction> {
        self.each_function()
            .find(|function| *function.name == *name)
    }
}
