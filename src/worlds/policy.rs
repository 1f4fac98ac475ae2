//! What a world may do. A fork's policy is never wider than its parent's.

use std::any::Any;
use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::{ModuleFiles, Offer};
use crate::error::{Code, Error, Result, did_you_mean};
use crate::interp::Closures;
use crate::limits::Bounds;
use crate::memory::{Charge, MemoryPool};
use crate::value::{Text, Value};

/// Names of capabilities or of effect classes.
pub type Granted = BTreeSet<Text>;

/// What answers a live capability in its place.
#[derive(Clone)]
pub enum Stub {
    Script(StubClosure),
    /// A function of the embedder's, whose type only a later layer knows.
    Host(Arc<dyn Any + Send + Sync>),
}

/// A script's stub.
#[derive(Clone)]
pub struct StubClosure {
    pub function: Value,
    pub closures: Closures,
}

/// What a policy takes, and what each stub adds to that.
const POLICY_BYTES: usize = 1024;
const STUB_BYTES: usize = 192;

/// What a world's ancestors have taken from it. What is `None` is as the host offers it, so a
/// stored world follows a host that is opened with other tools.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Narrowing {
    pub capabilities: Option<Granted>,
    pub effects: Option<Granted>,
    pub fuel: Option<u64>,
    pub memory: Option<usize>,
    pub time: Option<Duration>,
}

#[derive(Clone)]
pub struct Policy {
    /// What the host offers, before any narrowing.
    pub offer: Arc<Offer>,
    pub capabilities: Granted,
    pub effects: Granted,
    pub narrowing: Narrowing,
    pub stubs: im::OrdMap<Text, Stub>,
    /// Where the world's memory is counted: its root's, unless it has a narrower limit.
    pub memory_pool: MemoryPool,
    /// The embedder's own. Scripts can neither see nor set it.
    pub context: Option<Arc<dyn Any + Send + Sync>>,
    /// Where `import` looks first. Only a check, and what it forks, has this.
    pub modules: Option<Box<ModuleFiles>>,
    charge: Charge,
}

fn least<T: Ord>(a: Option<T>, b: Option<T>) -> Option<T> {
    a.into_iter().chain(b).min()
}

impl Policy {
    pub fn new(offer: Arc<Offer>, memory_pool: MemoryPool) -> Self {
        Self {
            capabilities: offer.capabilities.clone(),
            effects: offer.effects.clone(),
            context: offer.context(),
            offer,
            narrowing: Narrowing::default(),
            stubs: im::OrdMap::new(),
            memory_pool,
            modules: None,
            charge: Charge::new(POLICY_BYTES),
        }
    }

    /// This policy under another host: what that offers, as narrow as before.
    #[must_use]
    pub fn with_offer(&self, offer: &Arc<Offer>) -> Self {
        let within = |offered: &Granted, listed: &Option<Granted>| match listed {
            Some(listed) => offered & listed,
            None => offered.clone(),
        };
        Self {
            offer: offer.clone(),
            context: offer.context(),
            capabilities: within(&offer.capabilities, &self.narrowing.capabilities),
            effects: within(&offer.effects, &self.narrowing.effects),
            ..self.clone()
        }
    }

    #[must_use]
    pub(super) fn importing_from(self, modules: ModuleFiles) -> Self {
        Self {
            modules: Some(Box::new(modules)),
            ..self
        }
    }

    /// Fails if `asked` names what this policy lacks. It may name the namespace of one of `stubs`.
    pub fn allows(&self, asked: &Narrowing, stubs: &BTreeMap<Text, Stub>) -> Result<()> {
        let lists = [
            ("capability", &asked.capabilities, &self.capabilities),
            ("effect", &asked.effects, &self.effects),
        ];
        let is_stubbed = |namespace: &Text| {
            let prefix = Text::from(format!("{namespace}::"));
            let next = stubs.range::<Text, _>(&prefix..).next();
            self.has_stub_in(namespace) || next.is_some_and(|(name, _)| name.starts_with(&*prefix))
        };
        for (what, asked, held) in lists {
            let is_allowed = |name: &Text| {
                held.contains(name)
                    || (what == "capability" && is_stubbed(name) && !self.leaves_out(name))
            };
            if let Some(lacking) = asked.iter().flatten().find(|name| !is_allowed(name)) {
                let hint =
                    did_you_mean(lacking, held.iter().map(Text::as_str)).unwrap_or_else(|| {
                        format!(
                            "a fork can have only what its parent has: {:?}",
                            Vec::from_iter(held)
                        )
                    });
                let message = format!("this world has no {what} {lacking:?} to pass on");
                return Err(Error::new(Code::NotGranted, message).with_hint(hint));
            }
        }
        Ok(())
    }

    /// This policy, less what `asked` leaves out, and with more stubs. Its memory counts as the `parent`'s.
    #[must_use]
    pub fn narrowed(
        &self,
        asked: &Narrowing,
        stubs: &BTreeMap<Text, Stub>,
        parent: &MemoryPool,
    ) -> Self {
        let mut policy = self.clone();
        let own = &self.narrowing;
        policy.capabilities.retain(|name| {
            asked
                .capabilities
                .as_ref()
                .is_none_or(|asked| asked.contains(name))
        });
        policy.effects.retain(|name| {
            asked
                .effects
                .as_ref()
                .is_none_or(|asked| asked.contains(name))
        });
        policy.stubs.extend(stubs.clone());
        policy.charge = Charge::new(POLICY_BYTES + STUB_BYTES * stubs.len());
        policy.narrowing = Narrowing {
            capabilities: asked
                .capabilities
                .as_ref()
                .or(own.capabilities.as_ref())
                .cloned(),
            effects: asked.effects.as_ref().or(own.effects.as_ref()).cloned(),
            fuel: least(asked.fuel, own.fuel),
            memory: least(asked.memory, own.memory),
            time: least(asked.time, own.time),
        };
        if policy.narrowing.memory != own.memory {
            policy.memory_pool = MemoryPool::open(Some(parent));
        }
        policy
    }

    /// The limits of each evaluation, if they are narrower than the root's.
    pub fn bounds(&self) -> Option<Bounds> {
        let Narrowing {
            fuel, memory, time, ..
        } = self.narrowing;
        let memory = memory.map(|limit| (self.memory_pool.clone(), limit));
        (fuel.is_some() || memory.is_some() || time.is_some()).then(|| Bounds {
            fuel,
            time,
            memory,
            cancel: Vec::new(),
        })
    }

    pub fn has_stub_in(&self, namespace: &Text) -> bool {
        let prefix = Text::from(format!("{namespace}::"));
        let next = self.stubs.range::<_, Text>(&prefix..).next();
        next.is_some_and(|(name, _)| name.starts_with(&*prefix))
    }

    /// Whether this world or an ancestor was given a list of `capabilities` without `namespace`.
    pub fn leaves_out(&self, namespace: &Text) -> bool {
        let listed = self.narrowing.capabilities.as_ref();
        listed.is_some_and(|listed| !listed.contains(namespace))
    }

    #[inline]
    pub fn require_capability(&self, namespace: &Text) -> Result<()> {
        if self.capabilities.contains(namespace) {
            return Ok(());
        }
        Err(Error::new(
            Code::NotGranted,
            format!("this world may not use `{namespace}::`"),
        )
        .with_hint(format!(
            "list {namespace:?} in `capabilities` where the world is made"
        )))
    }
}
