//! A host that takes capabilities at any time, and that closes at once.
//!
//! The library's hosts are immutable, and live as long as their worlds. So each new capability makes
//! a host beside the first, and Python's handles hold only keys to a table that closing empties.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use manyworlds::cli::HomeServer;
use manyworlds::connect::{Config, Connections};
use manyworlds::{
    Builder, Capability, Code, Data, Error, Host, Limits, Result, RootOptions, World,
};
use parking_lot::{Mutex, RecursiveRwLock};
use pyo3::prelude::*;
use pyo3::sync::PyOnceLock;

use crate::capability::{Description, capability};
use crate::errors::{OrRaise, bad_argument, passing};
use crate::values::{Input, from_python};
use crate::world::PyWorld;

/// How often closing looks at what it is waiting for.
const CLOSING_TICK: Duration = Duration::from_millis(50);

/// What the hosts of one session have in common.
struct Recipe {
    config: Config,
    limits: Limits,
    threads: Option<usize>,
    has_clock: bool,
}

impl Recipe {
    fn builder(&self, connections: &Connections) -> Builder {
        let mut builder = Host::builder()
            .interp()
            .limits(self.limits)
            .on_wait(watch_wait);
        if self.has_clock {
            builder = builder.clock();
        }
        if let Some(count) = self.threads {
            builder = builder.threads(count);
        }
        connections.add_to(self.config.govern(builder))
    }
}

/// Lets Ctrl-C end a wait for a world's turn, and refuses one that would never end.
fn watch_wait(world: &World) -> Result<()> {
    static WATCH: PyOnceLock<Py<PyAny>> = PyOnceLock::new();
    let watch = |py: Python<'_>| {
        py.check_signals()?;
        let watch = WATCH.import(py, "manyworlds._activity", "watch_wait")?;
        watch.call1((world.id(),)).map(drop)
    };
    Python::try_attach(watch).unwrap_or(Ok(())).map_err(passing)
}

/// The fields are dropped in this order, so the home is the last to go.
struct OpenHost {
    server: Option<HomeServer>,
    /// Each world that Python holds, with how many of the capabilities its host has.
    worlds: HashMap<u64, (World, usize)>,
    next_key: u64,
    capabilities: Vec<Capability>,
    /// All its hosts share them, so that a new capability starts no server again.
    connections: Connections,
    /// Whether a world may have drawn from the random streams of `latest`.
    has_drawn: bool,
    latest: Host,
    owner: Host,
}

impl OpenHost {
    /// Frees the home, whatever still holds one of its worlds.
    fn close(mut self) {
        self.server = None;
        self.worlds.clear();
        self.owner.close_home();
    }
}

/// One Python host.
pub struct HostSession {
    recipe: Recipe,
    /// It is never locked for longer than a look, nor while Python code runs.
    open: Mutex<Option<OpenHost>>,
    /// Read by all that holds a world or a host from `open`, so that closing can wait for it.
    in_use: RecursiveRwLock<()>,
    /// The process that made it. A child of `os.fork` has a copy, but none of its threads.
    process: u32,
}

impl Drop for HostSession {
    fn drop(&mut self) {
        if self.is_inherited() {
            // Dropping it would stop the parent's servers, and write to the parent's home.
            std::mem::forget(self.open.get_mut().take());
        }
    }
}

impl HostSession {
    fn is_inherited(&self) -> bool {
        self.process != std::process::id()
    }

    /// A world's copy in a child process would spend the same money again, and repeat its draws.
    fn require_own(&self) -> Result<()> {
        if !self.is_inherited() {
            return Ok(());
        }
        let message = "the world belongs to the process that this one was forked from";
        Err(Error::new(Code::NotOwner, message).with_hint(
            "send a fork here with `pack` and `host.unpack`, or start from `host.main()`",
        ))
    }

    fn with_open<T>(&self, look: impl FnOnce(&mut OpenHost) -> T) -> Result<T> {
        let closed = || {
            Error::new(Code::AlreadySettled, "the host is closed")
                .with_hint("use its worlds before it is closed, or open its home again")
        };
        self.open.lock().as_mut().map(look).ok_or_else(closed)
    }

    /// Does `work` without the GIL, and keeps the host open meanwhile.
    pub fn detached<T: Send>(
        &self,
        py: Python<'_>,
        work: impl FnOnce() -> Result<T> + Send,
    ) -> PyResult<T> {
        self.require_own().or_raise(py)?;
        let guarded = || {
            let _in_use = self.in_use.read();
            work()
        };
        py.detach(guarded).or_raise(py)
    }

    /// The host with all the capabilities so far. Only [`Self::detached`] work may hold it.
    pub fn host(&self) -> Result<Host> {
        self.with_open(|open| open.latest.clone())
    }

    /// Keeps `world` until it is released or the host is closed, and gives its key.
    pub fn hold(&self, world: World) -> Result<u64> {
        self.with_open(|open| {
            open.next_key += 1;
            // Its first use brings it up to date.
            open.worlds.insert(open.next_key, (world, 0));
            open.next_key
        })
    }

    pub fn release(&self, key: u64) {
        if self.is_inherited() {
            return;
        }
        let _in_use = self.in_use.read();
        drop(self.with_open(|open| open.worlds.remove(&key)));
    }

    /// The world of `key`, with all the capabilities so far. Only [`Self::detached`] work may hold it.
    pub fn world(&self, key: u64) -> Result<World> {
        let (world, newer) = self.with_open(|open| {
            open.has_drawn = true;
            let (world, known) = &open.worlds[&key];
            let count = open.capabilities.len();
            let newer = (*known < count).then(|| (open.latest.clone(), count));
            (world.clone(), newer)
        })?;
        let Some((host, count)) = newer else {
            return Ok(world);
        };
        let world = world.through(&host)?;
        self.with_open(|open| open.worlds.insert(key, (world.clone(), count)))?;
        Ok(world)
    }

    /// Calls of this take turns, which the Python class sees to.
    fn add(&self, name: &str, capability: Capability) -> Result<()> {
        let (owner, mut capabilities, builder) = self.with_open(|open| {
            // A new host starts each named world's stream again, which must not repeat its draws.
            let seed = open.latest.seed().wrapping_add(open.has_drawn.into());
            let builder = self.recipe.builder(&open.connections).seed(seed);
            (open.owner.clone(), open.capabilities.clone(), builder)
        })?;
        capabilities.push(capability);
        let builder = capabilities
            .iter()
            .cloned()
            .fold(builder, Builder::capability);
        let latest = builder.build_beside(&owner)?;
        if latest
            .compile(format!("{name}()"))
            .is_err_and(|it| it.code() == Code::Syntax)
        {
            let message =
                format!("no script can call `{name}`, since Rhai reserves a word of that");
            return Err(bad_argument(message).with_hint("give it another `name` or namespace"));
        }
        let replaced = self.with_open(|open| {
            open.capabilities = capabilities;
            open.has_drawn = false;
            std::mem::replace(&mut open.latest, latest)
        });
        replaced.map(drop)
    }
}

#[pyclass(name = "Host", module = "manyworlds._native", frozen)]
pub struct PyHost {
    pub session: Arc<HostSession>,
    #[pyo3(get)]
    seed: u64,
    #[pyo3(get)]
    home: Option<PathBuf>,
}

#[pymethods]
impl PyHost {
    #[new]
    fn new(
        py: Python<'_>,
        home: Option<PathBuf>,
        seed: Option<u64>,
        config: Option<&Bound<'_, PyAny>>,
        limits: Input,
        threads: Option<usize>,
        has_clock: bool,
    ) -> PyResult<Self> {
        let recipe = Recipe {
            config: read_config(config, home.as_deref()).or_raise(py)?,
            limits: read_limits(&limits.0).or_raise(py)?,
            threads,
            has_clock,
        };
        let connections = recipe.config.connections().or_raise(py)?;
        let build = || {
            let mut builder = recipe.builder(&connections);
            if let Some(seed) = seed {
                builder = builder.seed(seed);
            }
            if let Some(home) = home {
                builder = builder.home(home);
            }
            builder.build()
        };
        let owner = py.detach(build).or_raise(py)?;
        let open = OpenHost {
            server: None,
            worlds: HashMap::new(),
            next_key: 0,
            capabilities: Vec::new(),
            connections,
            has_drawn: false,
            latest: owner.clone(),
            owner: owner.clone(),
        };
        Ok(Self {
            seed: owner.seed(),
            home: owner.home().map(Into::into),
            session: Arc::new(HostSession {
                recipe,
                open: Mutex::new(Some(open)),
                in_use: RecursiveRwLock::default(),
                process: std::process::id(),
            }),
        })
    }

    #[getter]
    fn is_inherited(&self) -> bool {
        self.session.is_inherited()
    }

    #[staticmethod]
    fn reseed_process(py: Python<'_>) -> PyResult<()> {
        Host::reseed_process().or_raise(py)
    }

    fn add_capability(
        &self,
        py: Python<'_>,
        description: Description,
        reference: Py<PyAny>,
    ) -> PyResult<()> {
        let session = &self.session;
        let name = description.name.clone();
        session.detached(py, || {
            session.add(&name, capability(description, reference))
        })
    }

    /// The root world `name`, with what is left of the configuration's budget.
    fn root(&self, py: Python<'_>, name: &str) -> PyResult<PyWorld> {
        let session = &self.session;
        session.detached(py, || {
            let world = session.host()?.root(name, RootOptions::new())?;
            session.recipe.config.fund(&world)?;
            PyWorld::new(session, world)
        })
    }

    fn roots(&self, py: Python<'_>) -> PyResult<Vec<String>> {
        let session = &self.session;
        session.detached(py, || Ok(session.host()?.roots()))
    }

    fn remove_root(&self, py: Python<'_>, name: &str) -> PyResult<()> {
        let session = &self.session;
        session.detached(py, || session.host()?.remove_root(name))
    }

    fn serve(&self, py: Python<'_>) -> PyResult<()> {
        let session = &self.session;
        session.detached(py, || {
            let unserved = |open: &mut OpenHost| open.server.is_none().then(|| open.owner.clone());
            let Some(owner) = session.with_open(unserved)? else {
                return Ok(());
            };
            let server = HomeServer::start(&owner)?;
            session.with_open(|open| open.server = Some(server))
        })
    }

    /// Admits no more work, calls `cancel` to stop what is under way, waits for that, and frees the home.
    /// It waits no longer once `is_stuck` says that only Python functions hold the rest up.
    fn close(
        &self,
        py: Python<'_>,
        cancel: &Bound<'_, PyAny>,
        is_stuck: &Bound<'_, PyAny>,
    ) -> PyResult<()> {
        let session = &self.session;
        let open = session.open.lock().take();
        let is_idle = || session.in_use.try_write_for(CLOSING_TICK).is_some();
        let stopped = cancel.call0().and_then(|_| {
            while !py.detach(is_idle) {
                if is_stuck.call0()?.is_truthy()? {
                    break;
                }
            }
            Ok(())
        });
        py.detach(|| open.map(OpenHost::close));
        stopped
    }
}

/// The configuration in a file or a mapping, or else the one in the home.
fn read_config(given: Option<&Bound<'_, PyAny>>, home: Option<&Path>) -> Result<Config> {
    let Some(given) = given else {
        let path = home.map(|home| home.join(Config::FILE_NAME));
        // A link that leads nowhere is there, and so is reported.
        let path = path.filter(|path| path.symlink_metadata().is_ok());
        return path.map_or_else(|| Ok(Config::default()), Config::read);
    };
    if let Ok(path) = given.extract::<PathBuf>() {
        return Config::read(path);
    }
    let config = from_python(given, "the configuration")?.to();
    config.map_err(|error| bad_argument(format!("the configuration: {}", error.message())))
}

/// The limits of a host, under the names that a fork's have.
fn read_limits(given: &Data) -> Result<Limits> {
    let mut limits = Limits::default();
    for (name, value) in given.entries() {
        let wrong = |wanted: &str| {
            bad_argument(format!(
                "the limit `{name}` must be {wanted}, and is {value:?}"
            ))
        };
        let count = || {
            let count = value.as_int().filter(|&count| count > 0);
            let count = count.ok_or_else(|| wrong("a whole number from 1 up"));
            count.map(i64::unsigned_abs)
        };
        match name {
            "seconds" if value.is_unit() => limits.time = None,
            "seconds" => {
                let seconds = value.as_float().filter(|&seconds| seconds > 0.0);
                let seconds = seconds.ok_or_else(|| wrong("a number above 0"))?;
                limits.time = Duration::try_from_secs_f64(seconds).ok();
            }
            "fuel" if value.is_unit() => limits.fuel = None,
            "fuel" => limits.fuel = Some(count()?),
            "memory" => limits.memory = count()?.try_into().unwrap_or(usize::MAX),
            _ => {
                return Err(bad_argument(format!("there is no limit {name:?}"))
                    .with_hint("the limits are `seconds`, `fuel` and `memory`"));
            }
        }
    }
    Ok(limits)
}
