//! Choosing what a host offers.

use std::collections::BTreeMap;
use std::io::Write;
use std::path::PathBuf;
use std::sync::{Arc, LazyLock, Weak};

use serde::Serialize;
use serde::de::DeserializeOwned;

use super::{Capability, Host, Shared, WaitWatcher, World, recording, roots};
use crate::capabilities;
use crate::effects::{Recorder, Recordings, Replay};
use crate::error::{Error, Result};
use crate::interp::Language;
use crate::limits::Limits;
use crate::runtime::HostChecks;
use crate::runtime::{CapabilityFunction, Lockstep, Printer, Report, Reporter, Runtime, Threads};
use crate::store::{Codec, Home, HomeAccess, HomeOptions};
use crate::value::Text;
use crate::worlds::{Catalog, Driver, Granted, System, Tree, systems};

/// Builds a [`Host`].
#[derive(Default)]
#[must_use]
pub struct Builder {
    /// A host without registrations of its own shares the stock engine.
    engine: Option<rhai::Engine>,
    /// Those beyond the built-in ones.
    functions: Vec<CapabilityFunction>,
    systems: Vec<(Text, Arc<dyn Driver>)>,
    namespaces: Option<Granted>,
    attachable: BTreeMap<Text, Granted>,
    has_interp: bool,
    has_clock: bool,
    limits: Limits,
    printer: Option<Printer>,
    wait_watcher: Option<WaitWatcher>,
    reporter: Option<Reporter>,
    seed: Option<u64>,
    threads: Option<usize>,
    lockstep: Lockstep,
    home: Option<PathBuf>,
    home_options: HomeOptions,
    owner: Option<Host>,
    checks: HostChecks,
    personas: BTreeMap<Text, Text>,
    pub(super) record_to: Option<Box<dyn Write + Send>>,
    pub(super) replay: Option<Arc<Replay>>,
}

impl Builder {
    /// Makes ordinary Rhai registrations: functions, types, packages and static modules.
    ///
    /// Every world can call these, and nothing meters them. So they must be pure and bounded, and
    /// their types must clone by value. Anything else is a [`Capability`] or a [`System`].
    pub fn engine(mut self, register: impl FnOnce(&mut rhai::Engine)) -> Self {
        register(self.engine.get_or_insert_with(Language::engine));
        self
    }

    /// Adds a capability. Tree worlds get its namespace and its effect classes.
    pub fn capability(mut self, capability: Capability) -> Self {
        self.functions.push(capability.0);
        self
    }

    /// Adds a system, which forks and merges with each world.
    pub fn system(mut self, name: &str, system: impl System) -> Self {
        self.systems.push((name.into(), Arc::new(system)));
        self
    }

    /// Adds a check to every merge into a world with this name, such as `main`, in any root, and to
    /// every revert there. Unless `source` gives `true` on the merged state, nothing is changed, and
    /// the error is `check_failed`. It imports modules from that world as it was before.
    ///
    /// A host that is [built beside](Self::build_beside) this one is held to it too.
    pub fn merge_check(mut self, world: &str, source: &str) -> Self {
        let checks = self.checks.entry(world.into()).or_default();
        if !checks.iter().any(|known| known.as_str() == source) {
            checks.push(source.into());
        }
        self
    }

    /// Adds a persona for `agent::run`. `system` begins its model's system prompt, and its messages are
    /// by `USER/name`.
    pub fn persona(mut self, name: &str, system: &str) -> Self {
        self.personas.insert(name.into(), system.into());
        self
    }

    /// Lets the worlds of the root `room` read the `kb` of the root `other`, with `db::attach`.
    ///
    /// A fork has that only while it has both the system and the capability `db`.
    ///
    /// ```
    /// use manyworlds::{Code, Host, RootOptions};
    ///
    /// let host = Host::builder().allow_attach("shop", "catalogue").build()?;
    /// let catalogue = host.root("catalogue", RootOptions::new())?;
    /// let shop = host.root("shop", RootOptions::new())?;
    /// catalogue.eval(r#"kb::put("tea", 4)"#)?;
    ///
    /// assert_eq!(shop.eval(r#"db::attach("catalogue").get("tea")"#)?.as_int(), Some(4));
    /// assert_eq!(catalogue.eval(r#"db::attach("shop")"#).unwrap_err().code(), Code::NotGranted);
    /// # Ok::<(), manyworlds::Error>(())
    /// ```
    pub fn allow_attach(mut self, room: &str, other: &str) -> Self {
        let granted = self.attachable.entry(room.into()).or_default();
        granted.insert(other.into());
        self
    }

    /// Offers `interp::create`.
    pub fn interp(self) -> Self {
        Self {
            has_interp: true,
            ..self
        }
    }

    /// Gives root worlds the effect class `"clock"`, so that `clock::now` and `clock::sleep` work.
    pub fn clock(self) -> Self {
        Self {
            has_clock: true,
            ..self
        }
    }

    /// Leaves out every namespace of capabilities but these.
    pub fn namespaces(self, names: &[&str]) -> Self {
        Self {
            namespaces: Some(names.iter().copied().map(Text::from).collect()),
            ..self
        }
    }

    /// Sets the limits of every root world that has none of its own.
    pub fn limits(self, limits: Limits) -> Self {
        Self { limits, ..self }
    }

    /// Takes each line as a script prints it. Without this, the lines are in the [`Outcome`](super::Outcome).
    pub fn on_print(self, print: impl Fn(&str) + Send + Sync + 'static) -> Self {
        self.on_print_checked(move |line, _| {
            print(line);
            Ok(())
        })
    }

    /// Like [`Self::on_print`], for a printer that may have to wait. Its second argument fails once
    /// the evaluation is out of time or cancelled: call it while waiting, and pass its error on.
    pub fn on_print_checked(
        self,
        print: impl Fn(&str, &dyn Fn() -> Result<()>) -> Result<()> + Send + Sync + 'static,
    ) -> Self {
        Self {
            printer: Some(Arc::new(print)),
            ..self
        }
    }

    /// Hears that work has to wait for a world's turn: at once, and then some twenty times a second,
    /// on the task that waits. If `watch` fails, so does that work. A host can thus refuse a wait
    /// that would never end, such as that of a capability for its own world.
    pub fn on_wait(self, watch: impl Fn(&World) -> Result<()> + Send + Sync + 'static) -> Self {
        Self {
            wait_watcher: Some(Arc::new(watch)),
            ..self
        }
    }

    /// Hears of long inferences and searches, some ten times a second.
    pub fn on_progress(self, hear: impl Fn(Report) + Send + Sync + 'static) -> Self {
        Self {
            reporter: Some(Arc::new(hear)),
            ..self
        }
    }

    /// Makes every draw repeatable. Without this, the seed is random.
    pub fn seed(self, seed: u64) -> Self {
        Self {
            seed: Some(seed),
            ..self
        }
    }

    /// How many threads particles run on. The default is one for each core; no result depends on it.
    pub fn threads(self, count: usize) -> Self {
        Self {
            threads: Some(count),
            ..self
        }
    }

    /// When one machine runs many particles. The other settings are for tests and benchmarks.
    pub fn lockstep(self, lockstep: Lockstep) -> Self {
        Self { lockstep, ..self }
    }

    /// Keeps the root worlds, the named worlds, the money and the Runs in a folder, which is made
    /// if it is absent. Without this, all is in memory.
    pub fn home(self, folder: impl Into<PathBuf>) -> Self {
        Self {
            home: Some(folder.into()),
            ..self
        }
    }

    /// Only looks into the home, which may then be a backup of one that still exists. Nothing is
    /// written to its folder, and all that would have to be fails with `io`.
    pub fn read_only(mut self) -> Self {
        self.home_options.access = HomeAccess::ReadOnly;
        self
    }

    /// How many commits of each world's [history](World::history) the home keeps. The default is 1,000.
    pub fn history(mut self, commits: u64) -> Self {
        self.home_options.history_len = commits;
        self
    }

    /// Lets a home or a parcel keep variables of the type `T`, through serde, under a `name` that must never change.
    pub fn codec<T: Serialize + DeserializeOwned + Clone + Send + Sync + 'static>(
        mut self,
        name: &str,
    ) -> Self {
        self.home_options.codecs.push(Codec::new::<T>(name));
        self
    }

    /// Makes a host that works in the worlds of `owner`, with its home and its systems, but with its
    /// own capabilities, limits, printer and seed. It keeps `owner` open.
    ///
    /// Code that one of them has left in a world calls the capabilities of the host that runs it. So
    /// those that the two do not share must be in a namespace.
    ///
    /// ```
    /// use manyworlds::{Capability, Declaration, Host};
    ///
    /// let owner = Host::new();
    /// owner.main()?.eval("fn total(n) { n * shop::price() }")?;
    ///
    /// let price = Declaration::new("shop::price()", "The price.");
    /// let price = Capability::inline(price, |_call, (): ()| Ok(4));
    /// let guest = Host::builder().capability(price).build_beside(&owner)?;
    /// assert_eq!(guest.main()?.eval("total(2)")?.as_int(), Some(8));
    /// assert!(owner.main()?.eval("total(2)").is_err());
    /// # Ok::<(), manyworlds::Error>(())
    /// ```
    pub fn build_beside(mut self, owner: &Host) -> Result<Host> {
        self.check_names()?;
        if self.home.is_some() || !self.systems.is_empty() {
            let message = "a host beside another has no home and no systems of its own";
            return Err(Error::bad_argument(message).with_hint("give them to the other host"));
        }
        if !called_by_id(self.all_functions()).eq(called_by_id(owner.0.runtime.each_function())) {
            let message = "two hosts that share worlds differ in a capability without a namespace";
            return Err(Error::bad_argument(message).with_hint("give it a namespace"));
        }
        for (world, checks) in &owner.0.runtime.checks {
            for source in checks {
                self = self.merge_check(world, source);
            }
        }
        self.owner = Some(owner.clone());
        Ok(self.assemble(None))
    }

    /// Makes the host. It fails if a name is wrong or is given twice, or if the home cannot be opened.
    pub fn build(mut self) -> Result<Host> {
        self.check_names()?;
        let home = self
            .home
            .take()
            .map(|folder| Home::open(&folder, self.home_options.clone()));
        Ok(self.assemble(home.transpose()?))
    }

    /// The built-in functions and the added ones, in the order of their ids.
    fn all_functions(&self) -> impl Iterator<Item = &CapabilityFunction> + Clone {
        let built_in = capabilities::all().iter().map(Arc::as_ref);
        built_in.chain(&self.functions)
    }

    fn check_names(&self) -> Result<()> {
        let twice = |what: &str, name: &str| {
            Err(
                Error::bad_argument(format!("there are two {what} named `{name}`"))
                    .with_hint("rename one"),
            )
        };
        for (id, function) in (capabilities::all().len()..).zip(&self.functions) {
            let declaration = &function.declaration;
            if let crate::runtime::Body::External(_) = function.body {
                Capability::check(declaration)?;
            }
            let mut earlier = self.all_functions().take(id);
            if earlier.any(|other| other.name == function.name) {
                return twice("capabilities", &function.name);
            }
            if let Some(mount) = function.mount() {
                self.check_mount(mount.namespace())?;
            }
        }
        for name in self.personas.keys() {
            Tree::check_name(name).map_err(|error| error.about("a persona"))?;
        }
        for (room, granted) in &self.attachable {
            for other in granted {
                Host::check_attachment(room, other)?;
            }
        }
        let mut systems = Granted::from_iter(systems::all().into_iter().map(|(name, _)| name));
        let repeated = self
            .systems
            .iter()
            .find(|(name, _)| !systems.insert(name.clone()));
        match repeated {
            Some((name, _)) => twice("systems", name),
            None => Ok(()),
        }
    }

    /// A mounted namespace has its name to itself, as a namespace and as an effect class.
    fn check_mount(&self, name: &str) -> Result<()> {
        let has_name = |function: &&CapabilityFunction| {
            let declaration = &function.declaration;
            declaration.namespace() == Some(name)
                || declaration.effects.iter().any(|class| class == name)
        };
        if self.all_functions().filter(has_name).count() > 1 {
            let message = format!("there is already a namespace or an effect class `{name}`");
            return Err(Error::bad_argument(message).with_hint("choose another name"));
        }
        Ok(())
    }

    pub(super) fn assemble(mut self, home: Option<Home>) -> Host {
        if let Some(replay) = &self.replay {
            recording::add_stand_ins(&mut self.functions, replay);
            let mut classes = replay.header.capabilities.values().flatten();
            self.has_clock |= classes.any(|class| class == "clock");
            self.seed = self.seed.or(Some(replay.header.seed));
        }
        // Any reader of JSON holds 32 bits exactly, and a person can type them.
        let seed = self.seed.unwrap_or_else(|| rand::random::<u32>().into());
        let is_offered = |namespace: &Text| match &self.namespaces {
            _ if namespace.as_str() == "interp" && self.has_interp => true,
            Some(chosen) => chosen.contains(namespace),
            None => namespace.as_str() != "interp",
        };
        let mut namespaces = Vec::from_iter(self.all_functions().flat_map(|it| &it.namespace));
        namespaces.dedup();
        namespaces.retain(|namespace| is_offered(namespace));
        let namespaces = namespaces.into_iter().cloned().collect();
        let record_to = self.record_to.take();
        let live = self
            .all_functions()
            .filter(|function| self.has_clock || function.namespace.as_deref() != Some("clock"));
        let recorder = record_to.map(|sink| {
            let signatures = recording::live_signatures(live.clone());
            Arc::new(Recorder::new(sink, seed, signatures))
        });
        let effects = live
            .flat_map(|function| &function.declaration.effects)
            .map(|class| class.as_str().into())
            .collect();
        let mut language = built_in_language(self.engine);
        let mut functions = capabilities::all().to_vec();
        for (id, function) in (functions.len() as u32..).zip(self.functions) {
            language.add_host_function(id, function.for_language());
            functions.push(Arc::new(function));
        }
        let runtime = |host: &Weak<Shared>| {
            let mut runtime = Runtime::new(
                language,
                functions,
                capabilities::read_module,
                Threads::new(self.threads),
                self.lockstep,
                self.reporter,
            );
            runtime.checks = self.checks;
            runtime.personas = self.personas;
            runtime.attachments = roots::attachments(host.clone(), self.attachable);
            runtime
        };
        Host(Arc::new_cyclic(|host| Shared {
            runtime: runtime(host),
            catalog: Arc::new(Catalog::new(self.systems)),
            codecs: match &self.owner {
                Some(owner) => owner.0.codecs.clone(),
                None => self.home_options.codecs,
            },
            limits: self.limits,
            printer: self.printer,
            wait_watcher: self.wait_watcher,
            seed,
            recordings: Recordings {
                recorder,
                replay: self.replay,
            },
            namespaces,
            effects,
            home: match &self.owner {
                Some(owner) => owner.0.home.clone(),
                None => home.map(Arc::new),
            },
            owner: self.owner,
            roots: parking_lot::Mutex::default(),
        }))
    }
}

/// The language with the built-in functions, on the embedder's `engine` or else the stock one.
fn built_in_language(engine: Option<rhai::Engine>) -> Language {
    fn on(engine: rhai::Engine) -> Language {
        let mut language = Language::new(engine);
        for (id, function) in (0..).zip(capabilities::all()) {
            language.add_host_function(id, function.for_language());
        }
        language
    }
    static STOCK: LazyLock<Language> = LazyLock::new(|| on(Language::engine()));
    engine.map_or_else(|| STOCK.clone(), on)
}

/// The functions whose ids are linked into code, with those ids.
fn called_by_id<'a>(
    functions: impl Iterator<Item = &'a CapabilityFunction>,
) -> impl Iterator<Item = (usize, &'a str)> {
    let numbered = functions.enumerate();
    let linked = numbered.filter(|(_, function)| !function.is_late_bound());
    linked.map(|(id, function)| (id, function.declaration.signature.as_str()))
}
