//! What each command does, whichever front end it came from.

mod evaluate;
mod history;
mod inspect;
mod undo;

use crate::{CancelToken, Code, Data, Error, ForkOptions, MergeOptions, Result, RunInfo, World};

pub use undo::UndoLog;

use crate::cli::command::{Command, CommandRequest, ForkArguments, MergeArguments, SideOption};
use crate::cli::reach::Reach;
use crate::cli::report::CommandReport;
use crate::cli::session::{Session, explain_absence};
use crate::cli::settings::{FrontEnd, Settings};
use crate::cli::{calls, check, diff, folders, proposals, runs, views};

/// The most characters of a client's name that are stamped on its commits.
const MAX_CLIENT_NAME: usize = 64;

/// One request, in its session.
pub struct Executor<'a> {
    session: &'a Session,
    /// The session's first world, for whoever acts in this request.
    top: World,
    /// The selected world.
    pub world: World,
    /// Stops the script.
    pub stop: &'a CancelToken,
}

impl<'a> Executor<'a> {
    pub fn new(
        session: &'a Session,
        request: &CommandRequest,
        stop: &'a CancelToken,
    ) -> Result<Self> {
        let mut top = session.top.clone();
        if let Some(client) = &request.client
            && session.settings.common.actor.is_none()
        {
            let name = String::from_iter(client.chars().take(MAX_CLIENT_NAME));
            // A client whose name is blank or garbled acts as the user.
            top = top.acting_as(&name).unwrap_or(top);
        }
        let mut executor = Self {
            session,
            world: top.clone(),
            top,
            stop,
        };
        if let Some(name) = &request.world {
            executor.world = executor.named(name)?;
        }
        Ok(executor)
    }

    pub fn settings(&self) -> &'a Settings {
        &self.session.settings
    }

    fn front_end(&self) -> FrontEnd {
        self.settings().front_end
    }

    /// What an agent may name. A person may name any world.
    fn reach(&self) -> Option<Reach<'_>> {
        (self.front_end() == FrontEnd::Mcp).then(|| Reach::new(&self.top))
    }

    fn named(&self, name: &str) -> Result<World> {
        if let Some(reach) = self.reach() {
            return reach.world(Some(name));
        }
        let found = self.top.named(name);
        if self.front_end() == FrontEnd::Repl {
            return found;
        }
        found.map_err(|error| explain_absence(error, self.settings()))
    }

    /// The world with this name. An agent that gives none means the one that it is served.
    fn discussed(&self, name: &str) -> Result<World> {
        match self.reach() {
            Some(reach) if name.is_empty() => reach.world(None),
            _ => self.named(name),
        }
    }

    fn to_settle(&self, name: &str) -> Result<World> {
        match self.reach() {
            Some(reach) => reach.to_settle(name),
            None => self.named(name),
        }
    }

    pub fn perform(&self, command: &Command) -> Result<CommandReport> {
        match command {
            Command::Run(arguments) => runs::run(arguments, self),
            Command::Resume {
                name,
                output,
                decisions,
            } => runs::resume(name, output, decisions, self),
            Command::Cancel { name } => self.cancel(name),
            Command::Eval(arguments) => self.eval(arguments),
            Command::Check { file, lowered } => {
                let script = self.prepared(file.script()?);
                Ok(if *lowered {
                    check::lowered(&self.world, &script)
                } else {
                    check::check(&self.world, &script)
                })
            }
            Command::Fork(arguments) => self.fork(arguments),
            Command::Diff { name, patch: false } => self.diff(name),
            Command::Diff { name, patch: true } => self.patch(name),
            Command::Propose { name, why, checks } => {
                proposals::propose(&self.discussed(name)?, why.as_deref(), checks)
            }
            Command::Comment { name, text } => proposals::comment(&self.discussed(name)?, text),
            Command::Merge(arguments) => self.merge(arguments),
            Command::Discard { name } => self.discard(name),
            Command::Release { name, accept_stale } => {
                let mut options = MergeOptions::new();
                if *accept_stale {
                    options = options.accept_stale();
                }
                let world = self.to_settle(name)?;
                world.release_with(name, &options)?;
                Ok(folders::warn_of_unsaved(&world, settlement(&world)))
            }
            Command::Worlds => {
                let worlds = Vec::from_iter(self.world.worlds().iter().map(World::descriptor));
                let text = views::tree(&worlds);
                Ok(CommandReport::new(worlds.into_iter().collect(), text))
            }
            Command::History { id: None } => history::list(&self.world),
            Command::History { id: Some(id) } => history::show(&self.world, *id),
            Command::Revert { id, on_conflict } => history::revert(&self.world, *id, *on_conflict),
            Command::Runs => {
                let runs = self.world.run_infos();
                let data = runs.iter().map(RunInfo::to_data).collect();
                Ok(CommandReport::new(data, views::runs(&runs)))
            }
            Command::Receipts(arguments) => calls::receipts(arguments, &self.world),
            Command::Outbox(arguments) => calls::outbox(arguments, self),
            Command::Import(arguments) => folders::import(arguments, &self.world),
            Command::Export(arguments) => folders::export(arguments, &self.world, self.settings()),
            Command::Fund => self.settings().fund(&self.world).map(|()| nothing()),
            Command::Select => self.select().map(|()| nothing()),
            Command::Undo => self.session.undo_log.lock().undo(&self.world),
            Command::Inspect(inspection) => self.inspect(inspection),
        }
    }

    fn cancel(&self, name: &str) -> Result<CommandReport> {
        let run = self.world.cancel_run(name)?;
        let status = views::run_status(&run);
        let mut text = format!("{name} has ended, with the status {status}");
        if run.resumable {
            text += &format!(": `resume {name}` continues it");
        }
        Ok(CommandReport::new(run.to_data(), text))
    }

    fn fork(&self, arguments: &ForkArguments) -> Result<CommandReport> {
        let name = &arguments.name;
        let parent = match &arguments.from {
            Some(from) => self.named(from)?,
            None => self.world.clone(),
        };
        if self.reach().is_some() {
            self.top.require_free_name(name)?;
        }
        if self.front_end() == FrontEnd::CommandLine && !arguments.grant.is_empty() {
            self.settings().config.fund(&parent)?;
        }
        let mut options = ForkOptions::new();
        for (resource, amount) in &arguments.grant {
            options = options.grant(resource, *amount);
        }
        let child = match arguments.at {
            Some(commit) => parent.fork_at(commit, Some(name), &options)?,
            None => parent.fork_with(Some(name), &options)?,
        };
        if self.front_end() == FrontEnd::CommandLine {
            self.settings().mint_budget_option(&child)?;
        }
        let mut with_data = self.session.with_data.lock();
        if with_data.contains(&parent.id()) {
            with_data.insert(child.id());
        }
        let text = format!("forked {name} from {}", parent.name().unwrap_or_default());
        Ok(CommandReport::new(child.describe(), text))
    }

    fn diff(&self, name: &str) -> Result<CommandReport> {
        let world = self.named(name)?;
        let mut review = world.review()?;
        if let Some(reach) = self.reach() {
            if reach.is_boundary(&world) {
                review = review.without_conflicts();
            }
            return Ok(diff::model::report(review));
        }
        let text = diff::review(&review);
        let report = CommandReport::new(review.changes, text)
            .with("review", review.token)
            .with("conflicts", review.conflicts);
        Ok(proposals::attach(report, review.proposal))
    }

    fn patch(&self, name: &str) -> Result<CommandReport> {
        let world = self.named(name)?;
        let patch = world.patch()?;
        let mut report = CommandReport::from(Ok(match std::str::from_utf8(&patch) {
            Ok(text) => text.into(),
            Err(_) => Data::blob(patch.clone()),
        }));
        if world.changes()?.iter().any(|change| change.system != "fs") {
            let warning = format!("a patch has only files: `diff {name}` shows the other changes");
            report.warnings.push(warning);
        }
        report.bytes = Some(patch);
        Ok(report)
    }

    fn merge(&self, arguments: &MergeArguments) -> Result<CommandReport> {
        let mut options = MergeOptions::new();
        for part in &arguments.only {
            options = options.only(part);
        }
        if let Some(side) = arguments.on_conflict {
            options = options.on_conflict(side.into());
        }
        if arguments.accept_stale {
            options = options.accept_stale();
        }
        if let Some(token) = &arguments.reviewed {
            options = options.reviewed(token);
        }
        let world = self.to_settle(&arguments.name)?;
        if let Some(reach) = self.reach() {
            reach.require_no_proposal(&world)?;
        }
        let parent = world.parent();
        let mut entries = Vec::new();
        if arguments.sending.send && world.is_open() {
            entries = world.outbox_additions()?;
        }
        world
            .merge_with(&options)
            .map_err(|error| self.explain_conflict(error))?;
        // Going back beyond a merge would lose the fork's work, and the fork is gone.
        for changed in parent.iter().chain([&world]) {
            self.session.undo_log.lock().forget(changed);
        }
        if !arguments.sending.send {
            return Ok(folders::warn_of_unsaved(&world, settlement(&world)));
        }
        let descriptor = world.descriptor();
        let merged = views::settlement(&descriptor);
        let Some(parent) = parent else {
            let mut report = settlement(&world);
            let warning = "it was merged before: `outbox` lists what is not sent yet";
            report.warnings.push(warning.into());
            return Ok(report);
        };
        let report = match calls::send(&parent, &entries, arguments.sending.options(), self) {
            Ok((sent, text)) => CommandReport::new(descriptor.into(), format!("{merged}\n{text}"))
                .with("sent", sent),
            Err(error) => {
                let mut report = CommandReport::from(error);
                let name = parent.name().unwrap_or_default();
                report.note = Some(format!(
                    "it is merged: `outbox --send --world {name}` sends the rest"
                ));
                report
            }
        };
        Ok(folders::warn_of_unsaved(&world, report))
    }

    /// The library's remedy is an option that an agent does not have.
    fn explain_conflict(&self, error: Error) -> Error {
        if error.code() != Code::Conflict || self.front_end() != FrontEnd::Mcp {
            return error;
        }
        error.with_hint(
            "`diff` shows both sides. Fork again and redo the change, or make the sides agree with `eval`; \
             `stale: \"accept\"` merges in spite of a stale read",
        )
    }

    fn discard(&self, name: &str) -> Result<CommandReport> {
        let world = self.to_settle(name)?;
        world.discard()?;
        self.session.undo_log.lock().forget(&world);
        Ok(settlement(&world))
    }
}

fn nothing() -> CommandReport {
    Ok(Data::UNIT).into()
}

fn settlement(world: &World) -> CommandReport {
    let descriptor = world.descriptor();
    let text = views::settlement(&descriptor);
    CommandReport::new(descriptor.into(), text)
}

impl From<SideOption> for crate::Side {
    fn from(side: SideOption) -> Self {
        match side {
            SideOption::Parent => Self::Parent,
            SideOption::Child => Self::Child,
        }
    }
}
