//! The host that the common options describe.

use manyworlds::{Builder, CancelToken, Code, Error, Host, Limits, Result, World};

use crate::arguments::Common;
use crate::printer::Printer;
use crate::signals::{self, CtrlC};
use crate::usage::wrong_usage;
use crate::{progress, tools};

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
        let only_prints =
            !writes_files && self.common.home.is_none() && self.common.tool.is_empty();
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
        if let Some((name, ..)) = self
            .tool_cost
            .iter()
            .find(|(name, ..)| self.tool.iter().all(|tool| tool.0 != *name))
        {
            wrong_usage(&format!("--tool-cost names `{name}`, and no --tool does"));
        }
        for (name, command) in &self.tool {
            let costs = self.tool_cost.iter().filter(|cost| cost.0 == *name);
            builder = builder.capability(tools::shell(
                name,
                command,
                costs.map(|cost| (cost.1.as_str(), cost.2)),
            ));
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

    /// Builds the host, and gives the world of `--world`.
    pub fn open(&self, builder: Builder) -> Result<World> {
        let main = builder.build()?.main()?;
        main.named(self.world.as_deref().unwrap_or("main"))
            .map_err(|error| self.explain_absence(error))
    }

    /// Mints the money of `--budget`. Nothing takes that back, so it waits until a command is accepted.
    pub fn fund(&self, world: &World) -> Result<()> {
        self.budget
            .iter()
            .try_for_each(|(resource, amount)| world.mint(resource, *amount))
    }

    fn explain_absence(&self, error: Error) -> Error {
        match error.code() == Code::NotFound && self.home.is_none() {
            true => error.with_hint(
                "named worlds are kept in a home: add --home DIR, or set MANYWORLDS_HOME",
            ),
            false => error,
        }
    }
}
