//! The host that the common options describe.

use std::io::Write;

use clap::CommandFactory;
use clap::error::ErrorKind;
use manyworlds::{Builder, Host, Limits, Result, Script, World};

use crate::arguments::{Arguments, Common};
use crate::{progress, tools};

/// Ends the process as wrong usage.
pub fn wrong_usage(message: &str) -> ! {
    Arguments::command().error(ErrorKind::ArgumentConflict, message).exit()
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
        let limits = Limits { time: Some(self.timeout), fuel: self.max_fuel, memory: self.max_memory };
        let mut builder = Host::builder().interp().clock().limits(limits).seed(seed);
        if let Some(home) = &self.home {
            builder = builder.home(home);
        }
        if let Some(threads) = self.threads {
            builder = builder.threads(threads.into());
        }
        if let Some((name, ..)) =
            self.tool_cost.iter().find(|(name, ..)| self.tool.iter().all(|tool| tool.0 != *name))
        {
            wrong_usage(&format!("--tool-cost names `{name}`, and no --tool does"));
        }
        for (name, command) in &self.tool {
            let costs = self.tool_cost.iter().filter(|cost| cost.0 == *name);
            builder =
                builder.capability(tools::shell(name, command, costs.map(|cost| (cost.1.as_str(), cost.2))));
        }
        builder
    }

    /// Like [`Self::builder`], but unless the output is JSON, a person sees lines as they are
    /// printed, and the progress of long jobs.
    pub fn builder_for_terminal(&self, seed: u64) -> Builder {
        let builder = self.builder(seed);
        if self.json {
            return builder;
        }
        let bar = progress::Bar::default();
        let shown = bar.clone();
        builder.on_progress(move |report| shown.show(report)).on_print(move |line| {
            // Nobody reads a closed pipe, but the script's other work still counts.
            bar.beneath(|| drop(writeln!(std::io::stdout(), "{line}")));
        })
    }

    /// Builds the host, and gives the world of `--world` with the money of `--budget` added.
    pub fn open(&self, builder: Builder) -> Result<World> {
        let main = builder.build()?.main()?;
        let world = main.named(self.world.as_deref().unwrap_or("main"))?;
        self.budget.iter().try_for_each(|(resource, amount)| world.mint(resource, *amount))?;
        Ok(world)
    }

    /// `script` with the constants of `--data`.
    pub fn with_data(&self, script: Script) -> Script {
        self.data.iter().fold(script, |script, (name, path)| script.data_file(name, path))
    }
}
