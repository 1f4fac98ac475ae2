//! What an entry does: Rhai code in the selected world, or a command that starts with `:`.

use std::collections::{HashSet, VecDeque};
use std::path::Path;

use manyworlds::{
    CancelToken, Checkpoint, Code, Data, Error, ForkOptions, MergeOptions, Result, Script, Side,
    World,
};

use super::{lexer, values};
use crate::arguments::Common;
use crate::report::Report;
use crate::{check, commands, views};

/// How many entries can be undone.
const MAX_UNDO: usize = 32;

/// How each command is written, and what it does.
pub const COMMANDS: &[(&str, &str)] = &[
    (":fork NAME", "Fork the selected world, and select the fork"),
    (
        ":switch [NAME]",
        "Select a world, or the one that the session began in",
    ),
    (
        ":diff [NAME]",
        "Show what a fork, or the selected one, has changed",
    ),
    (
        ":merge [NAME] [--on-conflict SIDE] [--accept-stale]",
        "Merge a fork into its parent; SIDE is parent or child",
    ),
    (":discard [NAME]", "Drop a fork"),
    (":worlds", "Show the named worlds as a tree"),
    (":vars", "Show the selected world's variables and functions"),
    (
        ":undo",
        "Take back the last entry that changed the selected world",
    ),
    (":load FILE", "Evaluate a script's file"),
    (
        ":help [NAME]",
        "Show this list, or the help on a capability",
    ),
    (":quit", "End the session, as Ctrl-D does"),
];

pub fn is_merge(entry: &str) -> bool {
    let command = entry.trim().strip_prefix(':');
    command.is_some_and(|command| command.split_whitespace().next() == Some("merge"))
}

pub struct Shell<'a> {
    common: &'a Common,
    first: World,
    selected: World,
    /// The state before each entry that changed a world, oldest first, with that world's id.
    history: VecDeque<(String, Checkpoint)>,
    /// The ids of the worlds that have been given the constants of `--data`.
    with_data: HashSet<String>,
    entries: usize,
}

impl<'a> Shell<'a> {
    pub fn new(common: &'a Common, world: World) -> Result<Self> {
        let (history, with_data) = Default::default();
        let mut shell = Self {
            common,
            first: world.clone(),
            selected: world.clone(),
            history,
            with_data,
            entries: 0,
        };
        shell.select(world).map(|()| shell)
    }

    pub fn world(&self) -> &World {
        &self.selected
    }

    /// Whether the entry ends the session.
    pub fn is_quit(&self, entry: &str) -> bool {
        matches!(self.as_command(entry), Some("quit" | "q" | "exit"))
    }

    /// The command that an entry stands for. `quit`, `exit` and `help` need no colon, unless a script
    /// has given the word a meaning.
    fn as_command<'e>(&self, entry: &'e str) -> Option<&'e str> {
        let entry = entry.trim();
        if let Some(command) = entry.strip_prefix(':') {
            return Some(command);
        }
        let entry = entry.trim_end_matches(';');
        let command = match Vec::from_iter(entry.split_whitespace().take(3))[..] {
            ["quit" | "quit()"] => "quit",
            ["exit" | "exit()"] => "exit",
            ["help"] => "help",
            ["help", topic] if topic.starts_with(char::is_alphabetic) => entry,
            _ => return None,
        };
        let word = command.split_whitespace().next()?;
        let variables = self.selected.variables().unwrap_or_default();
        let functions = self.selected.functions().unwrap_or_default();
        let is_defined = variables.iter().any(|name| name == word)
            || (entry.ends_with("()") && functions.iter().any(|signature| signature == entry));
        (!is_defined).then_some(command)
    }

    pub fn perform(&mut self, entry: &str, stop: &CancelToken) -> Report {
        let report = match self.as_command(entry) {
            Some(command) => self.command(command, stop),
            None => self.evaluate_entry(entry, stop),
        };
        report.unwrap_or_else(|error| Err(error).into())
    }

    fn evaluate_entry(&mut self, entry: &str, stop: &CancelToken) -> Result<Report> {
        self.entries += 1;
        let script = Script::new(entry).named(&format!("<entry {}>", self.entries));
        let mut report = self.evaluate(script, stop)?;
        // Rhai gives the last statement's value even so, but people end with `;` to hide it.
        if lexer::last_of_substance(entry) == Some(";") && !self.common.json {
            report.result = report.result.map(|_| Data::UNIT);
            report.text = None;
        }
        Ok(report)
    }

    fn evaluate(&mut self, script: Script, stop: &CancelToken) -> Result<Report> {
        let (world, before) = (&self.selected, self.selected.checkpoint()?);
        let mut report = check::with_warnings(world, script.cancelled_by(stop), |script| {
            world.evaluate(script)
        });
        match &report.result {
            Ok(value) => {
                report.text = (!value.is_unit() && !self.common.json).then(|| values::show(value))
            }
            // Old states count against the limit, and nothing else could free them.
            Err(error) if error.code() == Code::LimitMemory && !self.history.is_empty() => {
                self.history.clear();
                report.note = Some(
                    "the states kept for :undo are now freed, so the entry may fit if you try again".into(),
                );
            }
            Err(_) => {}
        }
        if world.has_merged_since(&before)? {
            self.forget_history_of(&world.id());
        } else if world.has_changed_since(&before)? {
            self.history.push_back((world.id(), before));
            self.history
                .drain(..self.history.len().saturating_sub(MAX_UNDO));
        }
        Ok(report)
    }

    fn command(&mut self, line: &str, stop: &CancelToken) -> Result<Report> {
        let words = Vec::from_iter(line.split_whitespace());
        match words.as_slice() {
            ["fork", name] => {
                let report = commands::fork(&self.selected, name, &ForkOptions::new())?;
                let fork = self.selected.named(name)?;
                self.with_data.insert(fork.id());
                self.select(fork).map(|()| report)
            }
            ["switch", name @ ..] if name.len() < 2 => {
                self.select(
                    name.first()
                        .map_or(Ok(self.first.clone()), |name| self.first.named(name))?,
                )?;
                Ok(Ok(Data::UNIT).into())
            }
            ["diff", name @ ..] if name.len() < 2 => commands::diff(&self.named(name)?),
            ["merge", arguments @ ..] => self.merge(arguments),
            ["discard", name @ ..] if name.len() < 2 => {
                self.settle(&self.named(name)?, World::discard)
            }
            ["worlds"] => Ok(commands::worlds(&self.first.named("main")?)),
            ["vars"] => self.variables(),
            ["undo"] => self.undo(),
            // On a pipe, `-` would be the session's own input.
            ["load", first, ..] if *first != "-" => {
                let path = line.trim_start()["load".len()..]
                    .trim()
                    .trim_matches(['"', '\'']);
                self.evaluate(commands::read_script(Path::new(path))?, stop)
            }
            ["help"] => Ok(text(help())),
            ["help", topic] => self.selected.help(Some(topic)).map(text),
            _ => Err(misuse(words.first().copied().unwrap_or_default())),
        }
    }

    fn named(&self, name: &[&str]) -> Result<World> {
        name.first()
            .map_or(Ok(self.selected.clone()), |name| self.selected.named(name))
    }

    fn select(&mut self, world: World) -> Result<()> {
        // This fails for a world that is settled.
        world.checkpoint()?;
        if !self.common.data.is_empty() && !self.with_data.contains(&world.id()) {
            world.eval(self.common.with_data(Script::new("")))?;
            self.with_data.insert(world.id());
        }
        self.selected = world;
        Ok(())
    }

    fn merge(&mut self, mut arguments: &[&str]) -> Result<Report> {
        let mut options = MergeOptions::new();
        let mut name = None;
        loop {
            (options, arguments) = match arguments {
                [] => break,
                ["--on-conflict", "parent", rest @ ..] => (options.on_conflict(Side::Parent), rest),
                ["--on-conflict", "child", rest @ ..] => (options.on_conflict(Side::Child), rest),
                ["--accept-stale", rest @ ..] => (options.accept_stale(), rest),
                [first, rest @ ..] if name.is_none() && !first.starts_with('-') => {
                    name = Some(*first);
                    (options, rest)
                }
                _ => return Err(misuse("merge")),
            };
        }
        let world = self.named(name.as_slice())?;
        let parent = world.parent();
        let report = self.settle(&world, |world| world.merge_with(&options))?;
        if let Some(parent) = parent {
            self.forget_history_of(&parent.id());
        }
        Ok(report)
    }

    /// Going back beyond a merge would lose the fork's work, and the fork is gone.
    fn forget_history_of(&mut self, world: &str) {
        self.history.retain(|(id, _)| id != world);
    }

    fn settle(
        &mut self,
        world: &World,
        settle: impl FnOnce(&World) -> Result<Data>,
    ) -> Result<Report> {
        let (parent, descriptor) = (world.parent(), settle(world)?);
        self.forget_history_of(&world.id());
        if let Some(parent) = parent {
            if !self.first.is_open() {
                self.first = parent.clone();
            }
            if !self.selected.is_open() {
                self.select(parent)?;
            }
        }
        Ok(commands::settlement(descriptor))
    }

    fn undo(&mut self) -> Result<Report> {
        let last = self
            .history
            .iter()
            .rposition(|(id, _)| *id == self.selected.id())
            .ok_or_else(|| {
                Error::new(Code::NotFound, "there is nothing to undo in this world").with_hint(
                    format!(
                        ":undo reaches the session's last {MAX_UNDO} changes, and stops at a merge"
                    ),
                )
            })?;
        self.selected.restore(&self.history[last].1)?;
        self.history.remove(last);
        Ok(Report::new(Data::UNIT, views::dim("undone")))
    }

    fn variables(&self) -> Result<Report> {
        let mut lines = Vec::new();
        for name in self.selected.variables()? {
            let value = self
                .selected
                .get(&name)
                .map(|value| value.unwrap_or_default().preview(80));
            lines.push(format!(
                "{name} = {}",
                value
                    .unwrap_or_else(|_| "(too large to show)".into())
                    .replace('\n', " ")
            ));
        }
        lines.extend(
            self.selected
                .functions()?
                .iter()
                .map(|signature| format!("fn {signature}")),
        );
        Ok(text(if lines.is_empty() {
            "no variables or functions".into()
        } else {
            lines.join("\n")
        }))
    }
}

fn text(text: String) -> Report {
    let shown = Vec::from_iter(text.lines().map(views::plain)).join("\n");
    Report::new(text.into(), shown)
}

fn help() -> String {
    let width = COMMANDS
        .iter()
        .map(|(usage, _)| usage.len())
        .max()
        .unwrap_or(0);
    let lines = COMMANDS
        .iter()
        .map(|(usage, purpose)| format!("{usage:width$}  {purpose}\n"));
    String::from_iter(lines)
        + "\nAnything else is Rhai. `help()` lists what it may call, Tab completes, and Ctrl-C stops it."
}

fn misuse(command: &str) -> Error {
    match COMMANDS
        .iter()
        .find(|(usage, _)| usage[1..].split(' ').next() == Some(command))
    {
        Some((usage, _)) => Error::new(
            Code::BadArgument,
            format!(":{command} has the wrong arguments"),
        )
        .with_hint(format!("write `{usage}`")),
        None => Error::new(Code::NotFound, format!("there is no command :{command}"))
            .with_hint(":help lists them"),
    }
}
