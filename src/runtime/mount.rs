//! A namespace whose functions are learnt only when they are first needed, such as a server's.

use std::collections::BTreeMap;

use async_lock::OnceCell;
use futures_lite::FutureExt;
use futures_lite::future::Boxed;

use super::overlap::on_own_task;
use super::{Body, CapabilityFunction, Runtime};
use crate::effects::{self, CallContext, Declaration, limit_passed};
use crate::error::{Code, Error, Result, did_you_mean};
use crate::limits::{Meter, Watchdog};
use crate::value::{Quoted, Text, Value};
use crate::worlds::{Policy, WorldState};

type MountLoader = Box<dyn Fn() -> Boxed<Result<Vec<CapabilityFunction>>> + Send + Sync>;

/// The functions of a mounted namespace. One [`CapabilityFunction`] of the runtime stands for them all.
pub struct Mount {
    namespace: String,
    load: MountLoader,
    functions: OnceCell<BTreeMap<String, CapabilityFunction>>,
}

impl Mount {
    /// The function that stands for `namespace`, which is also the effect class of all its calls.
    pub fn placeholder(namespace: &str, load: MountLoader) -> CapabilityFunction {
        let mount = Self {
            namespace: namespace.into(),
            load,
            functions: OnceCell::new(),
        };
        let declaration = Declaration::new(&format!("{namespace}::*(args...)"), "");
        CapabilityFunction::new(declaration.effect(namespace), Body::Mounted(mount.into()))
    }

    pub fn namespace(&self) -> &str {
        &self.namespace
    }

    /// Its functions in order of name, or none if it has not been loaded.
    pub fn functions(&self) -> impl Iterator<Item = &CapabilityFunction> {
        self.functions.get().into_iter().flat_map(BTreeMap::values)
    }

    pub fn is_loaded(&self) -> bool {
        self.functions.is_initialized()
    }

    /// Learns its functions, unless it knows them. A failure is not kept, so the next use tries again.
    pub async fn load(&self, watchdog: &Watchdog) -> Result<()> {
        let loaded = async {
            self.functions.get_or_try_init(|| self.index()).await?;
            Ok(())
        };
        loaded.or(limit_passed(watchdog, &self.namespace)).await
    }

    async fn index(&self) -> Result<BTreeMap<String, CapabilityFunction>> {
        let mut functions = BTreeMap::new();
        for mut function in (self.load)().await? {
            let name = function.name.to_string();
            if function.declaration.namespace() != Some(&self.namespace) {
                let message = format!("`{name}` is not in the namespace `{}`", self.namespace);
                return Err(Error::bad_argument(message));
            }
            if !function.declaration.effects.contains(&self.namespace) {
                function.declaration.effects.push(self.namespace.clone());
            }
            if functions.insert(name.clone(), function).is_some() {
                let message = format!("there are two capabilities named `{name}`");
                return Err(Error::bad_argument(message).with_hint("rename one"));
            }
        }
        Ok(functions)
    }

    /// The loaded function that a call of `name` with `count` arguments means.
    pub fn function(&self, name: &str, count: usize) -> Result<&CapabilityFunction> {
        let found = self.functions.get().and_then(|all| all.get(name));
        let Some(function) = found else {
            let names = self.functions().map(|function| function.name.as_str());
            let hint = did_you_mean(name, names)
                .unwrap_or_else(|| format!("`help({:?})` lists what there is", self.namespace));
            let message = format!("there is no function `{name}`");
            return Err(Error::new(Code::Runtime, message).with_hint(hint));
        };
        function.require_arity(count, Code::Runtime)?;
        Ok(function)
    }

    /// Serves a request whose last argument is the name of the function.
    pub(super) async fn call(
        &self,
        placeholder: &CapabilityFunction,
        mut args: Vec<Value>,
        world: &mut WorldState,
        meter: &mut Meter,
    ) -> Result<Value> {
        let name = args.pop().and_then(|name| name.as_text().cloned());
        let name: Text = name.unwrap_or_default();
        // A world that may not call it neither starts it nor learns its names.
        if !placeholder.is_offered(world.policy()) || CallContext::is_replaying(meter) {
            let unloaded = CapabilityFunction {
                name,
                ..placeholder.clone()
            };
            return effects::call(unloaded.callee(), args, world, meter).await;
        }
        CallContext::preparing(meter, self.load(&meter.watchdog())).await?;
        let function = self.function(&name, args.len())?;
        effects::call(function.callee(), args, world, meter).await
    }
}

impl CapabilityFunction {
    fn require_arity(&self, count: usize, code: Code) -> Result<()> {
        if self.declaration.arity().contains(&count) {
            return Ok(());
        }
        let message = format!("`{}` does not take {count} arguments", self.name);
        Err(Error::new(code, message).with_hint(self.declaration.usage()))
    }
}

impl Runtime {
    /// The live function that a call of `name` with `count` arguments would mean, in a world that
    /// has its namespace. Its effects do not matter.
    pub async fn live_function(
        &self,
        name: &str,
        count: usize,
        policy: &Policy,
        meter: &Meter,
    ) -> Result<&CapabilityFunction> {
        if let Some((namespace, _)) = name.split_once("::") {
            self.require_namespace(policy, &namespace.into())?;
        }
        let is_live = |function: &&CapabilityFunction| function.callee().is_live();
        let mut found = self.function(name).filter(|it| it.mount().is_none());
        let mut others = Vec::from_iter(self.each_function().filter(is_live));
        if let (None, Some((_, placeholder, mount))) = (found, self.mount_of(name)) {
            if CallContext::is_replaying(meter) {
                return Ok(placeholder);
            }
            let watchdog = meter.watchdog();
            CallContext::preparing(meter, on_own_task(mount.load(&watchdog))).await?;
            others = mount.functions().collect();
            found = others.iter().copied().find(|it| *it.name == *name);
        }
        let Some(function) = found.filter(is_live) else {
            let offered = others.iter().filter(|it| {
                let namespace = it.namespace.as_ref();
                namespace.is_some_and(|namespace| policy.capabilities.contains(namespace))
            });
            let hint = did_you_mean(name, offered.map(|it| it.name.as_str()));
            let hint = hint.unwrap_or_else(|| "give a tool's whole name, with its `::`".into());
            let message = format!("there is no live capability {}", Quoted(name));
            return Err(Error::new(Code::NotFound, message).with_hint(hint));
        };
        function.require_arity(count, Code::BadArgument)?;
        Ok(function)
    }
}
