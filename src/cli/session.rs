//! The host that the common options describe.

use manyworlds::connect::Config;
use manyworlds::{Builder, CancelToken, Code, Error, Host, Limits, Result, Script, World};

use crate::arguments::Common;
use crate::printer::Printer;
use crate::progress;
use crate::signals::{self, CtrlC};
use crate::usage::wrong_usage;

/// One command's hold on its world, which is opened only once the command needs it.
pub struct Session<'a> {
    pub common: &'a Common,
    seed: u64,
    world: Option<World>,
    /// Stops the script.
    stop: CancelToken,
}

impl<'a> Session<'a> {
    pub fn new(common: &'a Common, seed: u64) -> Self {
        Self {
            common,
            seed,
            world: None,
            stop: CancelToken::new(),
        }
    }

    pub fn open(&mut self) -> Result<World> {
        self.open_with(self.common.builder_for_terminal(self.seed))
    }

    fn open_with(&mut self, builder: Builder) -> Result<World> {
        Ok(self.world.insert(self.common.open(builder)?).clone())
    }

    pub fn named(&mut self, name: &str) -> Result<World> {
        self.open()?
            .named(name)
            .map_err(|error| self.common.explain_absence(error))
    }

    /// The world, and the token that stops its script. A signal cancels that. So does a closed pipe,
    /// if printing is all that the script can do.
    pub fn open_for_script(&mut self, writes_files: bool) -> Result<(World, CancelToken)> {
        signals::set_script(Some(self.stop.clone()));
        signals::listen(CtrlC::EndsTheCommand);
        let has_connections = self.common.config()?.has_connections();
        let only_prints = !writes_files && self.common.home.is_none() && !has_connections;
        let unread = if only_prints {
            self.stop.clone()
        } else {
            CancelToken::new()
        };
        Ok((
            self.open_with(self.common.builder_for_pipe(self.seed, unread))?,
            self.stop.clone(),
        ))
    }

    /// Whether the script was stopped because nobody reads its output.
    pub fn has_lost_its_reader(&self) -> bool {
        self.stop.is_cancelled() && !signals::is_ending()
    }
}

impl Common {
    /// Ends the process as wrong usage if the work of `what` would vanish with it.
    pub fn require_home(&self, what: &str) {
        if self.home.is_none() {
            wrong_usage(&format!(
                "{what} needs a home to keep its work: add --home DIR, or set MANYWORLDS_HOME"
            ));
        }
    }

    /// A builder for these options. What scripts print stays in each outcome.
    pub fn builder(&self, seed: u64) -> Builder {
        let limits = Limits {
            time: Some(self.timeout),
            fuel: self.max_fuel,
            memory: self.max_memory,
        };
        let mut builder = Host::builder().interp().clock().limits(limits).seed(seed);
        if let Some(home) = &self.home {
            builder = builder.home(home);
        }
        if let Some(threads) = self.threads {
            builder = builder.threads(threads.into());
        }
        builder
    }

    /// Like [`Self::builder`], but unless the output is JSON, a person sees lines as they are
    /// printed, and the progress of long jobs.
    pub fn builder_for_terminal(&self, seed: u64) -> Builder {
        self.builder_for_pipe(seed, CancelToken::new())
    }

    /// Like [`Self::builder_for_terminal`], and cancels `unread` once stdout has no reader.
    fn builder_for_pipe(&self, seed: u64, unread: CancelToken) -> Builder {
        let builder = self.builder(seed);
        if self.json {
            return builder;
        }
        let bar = progress::Bar::default();
        let shown = bar.clone();
        let printer = Printer::new(unread);
        builder
            .on_progress(move |report| shown.show(report))
            .on_print_checked(move |line, check_limits| {
                bar.beneath(|| printer.print(line, check_limits))
            })
    }

    /// The configuration file with what the options add. It is read once.
    fn config(&self) -> Result<&Config> {
        if let Some(config) = self.loaded_config.get() {
            return Ok(config);
        }
        let config = self.tools.load(self.home.as_deref())?;
        Ok(self.loaded_config.get_or_init(|| config))
    }

    /// Whether the host that was opened has a tool, a server or a model.
    pub fn has_connections(&self) -> bool {
        self.loaded_config
            .get()
            .is_some_and(Config::has_connections)
    }

    /// Builds the host, and gives the world of `--world`.
    pub fn open(&self, builder: Builder) -> Result<World> {
        let main = self.config()?.connect(builder)?.build()?.main()?;
        main.named(self.world.as_deref().unwrap_or("main"))
            .map_err(|error| self.explain_absence(error))
    }

    /// Mints what is left of the configuration's budget, and the money of `--budget`. Nothing takes
    /// that back, so it waits until a command is accepted.
    pub fn fund(&self, world: &World) -> Result<()> {
        self.config()?.fund(world)?;
        self.mint_budget_option(world)
    }

    /// Like [`Self::fund`], unless the script does not parse, which evaluating it then reports.
    pub fn fund_script(&self, world: &World, script: &Script) -> Result<()> {
        let has_budget = !self.budget.is_empty() || !self.config()?.budget.is_empty();
        if has_budget && world.host().compile(script).is_ok() {
            self.fund(world)?;
        }
        Ok(())
    }

    /// Like [`Self::fund`], for a command that its client starts again and again with the same
    /// options: `--budget` adds to the configuration's cap.
    #[cfg(feature = "mcp")]
    pub fn fund_up_to_budget(&self, world: &World) -> Result<()> {
        let mut config = self.config()?.clone();
        for (resource, amount) in &self.budget {
            let cap = config.budget.entry(resource.clone()).or_default();
            *cap = cap.saturating_add(*amount);
        }
        config.fund(world)
    }

    pub fn mint_budget_option(&self, world: &World) -> Result<()> {
        for (resource, amount) in &self.budget {
            world.mint(resource, *amount)?;
        }
        Ok(())
    }

    fn explain_absence(&self, error: Error) -> Error {
        if error.code() != Code::NotFound || self.home.is_some() {
            return error;
        }
        error.with_hint("named worlds are kept in a home: add --home DIR, or set MANYWORLDS_HOME")
    }
}
