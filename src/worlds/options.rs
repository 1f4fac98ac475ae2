//! How a fork differs from its parent.

use std::collections::BTreeMap;
use std::time::Duration;

use super::{Access, Amounts, Narrowing, Snapshot, Stub};
use crate::value::Text;

/// How a fork differs from its parent. By default it has the same authority, and no money.
#[derive(Clone, Default)]
pub struct ForkOptions {
    pub(crate) purpose: Option<Text>,
    pub(crate) systems: Option<Vec<Text>>,
    pub(crate) rights: Vec<(Text, Access)>,
    pub(crate) following: bool,
    pub(crate) snapshots: Vec<(Text, Snapshot)>,
    pub(crate) narrowing: Narrowing,
    pub(crate) stubs: BTreeMap<Text, Stub>,
    pub(crate) grant: Amounts,
    pub(crate) seed: Option<u64>,
}

fn texts<C: FromIterator<Text>>(names: &[&str]) -> Option<C> {
    Some(names.iter().copied().map(Text::from).collect())
}

impl ForkOptions {
    /// The defaults.
    pub fn new() -> Self {
        Self::default()
    }

    /// Sets the tag in the fork's descriptor.
    #[must_use]
    pub fn purpose(self, purpose: &str) -> Self {
        Self {
            purpose: Some(purpose.into()),
            ..self
        }
    }

    /// Leaves out every system but these.
    #[must_use]
    pub fn systems(self, names: &[&str]) -> Self {
        Self {
            systems: texts(names),
            ..self
        }
    }

    /// Refuses writes to this system.
    #[must_use]
    pub fn read_only(mut self, system: &str) -> Self {
        self.rights.push((system.into(), Access::Read));
        self
    }

    /// Lets convergent systems show the parent's later changes.
    #[must_use]
    pub fn following(self) -> Self {
        Self {
            following: true,
            ..self
        }
    }

    /// Leaves out every namespace of capabilities but these.
    #[must_use]
    pub fn capabilities(mut self, namespaces: &[&str]) -> Self {
        self.narrowing.capabilities = texts(namespaces);
        self
    }

    /// Leaves out every effect class but these.
    #[must_use]
    pub fn effects(mut self, classes: &[&str]) -> Self {
        self.narrowing.effects = texts(classes);
        self
    }

    /// Moves money from the parent's wallet. What is left returns on settlement.
    #[must_use]
    pub fn grant(mut self, resource: &str, amount: i64) -> Self {
        self.grant.insert(resource.into(), amount);
        self
    }

    /// Narrows the fuel of each evaluation.
    #[must_use]
    pub fn max_fuel(mut self, steps: u64) -> Self {
        self.narrowing.fuel = Some(steps);
        self
    }

    /// Narrows the bytes that the fork may keep, beyond what it shares with its parent.
    #[must_use]
    pub fn max_memory(mut self, bytes: usize) -> Self {
        self.narrowing.memory = Some(bytes);
        self
    }

    /// Narrows the time of each evaluation.
    #[must_use]
    pub fn timeout(mut self, time: Duration) -> Self {
        self.narrowing.time = Some(time);
        self
    }

    /// Sets the fork's random stream, which is otherwise derived from its parent's.
    #[must_use]
    pub fn seed(self, seed: u64) -> Self {
        Self {
            seed: Some(seed),
            ..self
        }
    }
}
