//! Namespaces whose functions are learnt when they are first needed.

use std::collections::HashMap;
use std::future::Future;

use futures_lite::future::block_on;
use parking_lot::Mutex;

use super::{Builder, Capability};
use crate::diagnose::ToolSignatures;
use crate::error::{Error, Result};
use crate::limits::Watchdog;
use crate::runtime::{Mount, Runtime};
use crate::worlds::Policy;

impl Builder {
    /// Adds a namespace whose capabilities `load` gives, once a call, `help` or `check` first needs
    /// them. Its name is also the effect class of them all. If `load` fails, so does what needed
    /// it, and the next use tries again.
    ///
    /// ```
    /// use manyworlds::{Capability, Declaration, Host};
    ///
    /// let load = || async {
    ///     let declaration = Declaration::new("shop::price(item)", "An item's price.");
    ///     Ok(vec![Capability::inline(declaration, |_call, (_item,): (String,)| Ok(4))])
    /// };
    /// let main = Host::builder().mount("shop", load).build()?.main()?;
    /// assert_eq!(main.eval(r#"shop::price("tea")"#)?.as_int(), Some(4));
    /// # Ok::<(), manyworlds::Error>(())
    /// ```
    pub fn mount<F>(self, namespace: &str, load: impl Fn() -> F + Send + Sync + 'static) -> Self
    where
        F: Future<Output = Result<Vec<Capability>>> + Send + 'static,
    {
        let placeholder = Mount::placeholder(
            namespace,
            Box::new(move || {
                let loading = load();
                Box::pin(async { Ok(loading.await?.into_iter().map(|one| one.0).collect()) })
            }),
        );
        self.capability(Capability(placeholder))
    }
}

/// Checks the calls in one script against their declarations.
pub(super) struct CallChecker<'a> {
    pub runtime: &'a Runtime,
    pub policy: &'a Policy,
    /// The limits under which a mounted namespace is loaded. Without them, none is.
    pub loading: Option<Watchdog>,
    /// A namespace that failed to load is not tried again for each of its calls.
    pub failures: Mutex<HashMap<String, Error>>,
}

impl ToolSignatures for CallChecker<'_> {
    fn is_mounted(&self, name: &str) -> bool {
        self.runtime.mount_of(name).is_some()
    }

    fn check_call(&self, name: &str, count: usize, keys: Option<&[&str]>) -> Result<()> {
        let function = match self.runtime.mount_of(name) {
            Some((_, placeholder, _)) if !placeholder.is_offered(self.policy) => None,
            Some((_, _, mount)) if self.load(mount)? => Some(mount.function(name, count)?),
            Some(_) => None,
            None => self.runtime.function(name),
        };
        match (function, keys) {
            (Some(function), Some(keys)) => function.declaration.check_keys(keys),
            _ => Ok(()),
        }
    }
}

impl CallChecker<'_> {
    /// Whether the functions of `mount` are known.
    fn load(&self, mount: &Mount) -> Result<bool> {
        let Some(watchdog) = &self.loading else {
            return Ok(mount.is_loaded());
        };
        let mut failures = self.failures.lock();
        if let Some(error) = failures.get(mount.namespace()) {
            return Err(error.clone());
        }
        if let Err(error) = block_on(mount.load(watchdog)) {
            failures.insert(mount.namespace().into(), error.clone());
            return Err(error);
        }
        Ok(true)
    }
}
