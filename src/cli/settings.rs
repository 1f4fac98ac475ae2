//! What a process brings to a home: its options, its tools, its seed and its user.

use std::sync::Arc;

use crate::connect::{Config, Environment};
use crate::{Builder, FolderOptions, Host, Limits, Result, Script, World};
use nix::unistd::{Uid, User};
use serde::{Deserialize, Serialize};

use crate::cli::arguments::Common;
use crate::cli::calls::{self, RecordingFile};
use crate::cli::printer::Console;
use crate::cli::usage::wrong_usage;

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub enum FrontEnd {
    CommandLine,
    Repl,
    /// Its client sees only the world of `--world` and what lies beneath that.
    Mcp,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Settings {
    pub common: Common,
    /// The configuration file with what the options add.
    pub config: Config,
    /// Where its tools run, and what its relative paths mean.
    pub environment: Environment,
    pub seed: u64,
    pub front_end: FrontEnd,
    pub login: String,
    /// A mistyped name must not become a room by being looked at.
    pub may_make_room: bool,
}

impl Settings {
    pub fn new(common: Common, seed: u64, front_end: FrontEnd) -> Result<Self> {
        Ok(Self {
            config: common.tools.load(common.home.as_deref())?,
            environment: Environment::default(),
            common,
            seed,
            front_end,
            login: login(),
            may_make_room: true,
        })
    }

    /// A builder of its host, without a home. Unless the output is for a program, `console` gets
    /// lines as they are printed, and the progress of long jobs.
    pub fn builder(&self, console: Arc<dyn Console>) -> Result<Builder> {
        let common = &self.common;
        let limits = Limits {
            time: Some(common.timeout),
            fuel: common.max_fuel,
            memory: common.max_memory,
        };
        let mut builder = Host::builder().interp().clock();
        builder = builder.limits(limits).seed(self.seed);
        if let Some(threads) = common.threads {
            builder = builder.threads(threads.into());
        }
        if self.has_console() {
            let watcher = console.clone();
            builder = builder
                .on_progress(move |report| watcher.show_progress(report.into()))
                .on_print_checked(move |line, check_limits| console.print(line, check_limits));
        }
        if let Some(path) = &common.replay {
            return calls::replaying(self.config.govern(builder), path);
        }
        if let Some(path) = &common.record {
            builder = builder.record(RecordingFile::new(path.clone()));
        }
        let mut config = self.config.clone();
        config.environment = self.environment.clone();
        config.connect(builder)
    }

    /// The defaults for writing to a folder on its behalf.
    pub fn folder_options(&self) -> FolderOptions {
        match self.environment.umask() {
            Some(umask) => FolderOptions::new().umask(umask),
            None => FolderOptions::new(),
        }
    }

    /// Whether its scripts can start programs, or have files read or written for them.
    pub fn gives_scripts_files(&self) -> bool {
        let common = &self.common;
        let mut servers = self.config.mcp.values();
        !self.config.tools.is_empty()
            || servers.any(|server| server.command.is_some())
            || !common.data.is_empty()
            || common.record.is_some()
            || common.replay.is_some()
    }

    pub fn has_console(&self) -> bool {
        !self.common.json && self.front_end != FrontEnd::Mcp
    }

    /// Mints what is left of the configuration's budget, and the money of `--budget`. Nothing takes
    /// that back, so it waits until a command is accepted.
    pub fn fund(&self, world: &World) -> Result<()> {
        if self.front_end == FrontEnd::Mcp {
            return self.fund_up_to_budget(world);
        }
        self.config.fund(world)?;
        self.mint_budget_option(world)
    }

    /// Like [`Self::fund`], unless the script does not parse, which evaluating it then reports.
    pub fn fund_script(&self, world: &World, script: &Script) -> Result<()> {
        let has_budget = !self.common.budget.is_empty() || !self.config.budget.is_empty();
        if has_budget && world.host().compile(script).is_ok() {
            self.fund(world)?;
        }
        Ok(())
    }

    /// A client starts a server again and again with the same options, so `--budget` adds to the
    /// configuration's cap.
    fn fund_up_to_budget(&self, world: &World) -> Result<()> {
        let mut config = self.config.clone();
        for (resource, amount) in &self.common.budget {
            let cap = config.budget.entry(resource.clone()).or_default();
            *cap = cap.saturating_add(*amount);
        }
        config.fund(world)
    }

    pub fn mint_budget_option(&self, world: &World) -> Result<()> {
        for (resource, amount) in &self.common.budget {
            world.mint(resource, *amount)?;
        }
        Ok(())
    }
}

fn login() -> String {
    for variable in ["LOGNAME", "USER"] {
        if let Ok(name) = std::env::var(variable)
            && !name.trim().is_empty()
        {
            return name;
        }
    }
    match User::from_uid(Uid::current()) {
        Ok(Some(user)) => user.name,
        _ => format!("user {}", Uid::current()),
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
}
