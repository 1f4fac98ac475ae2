//! What an entry does: Rhai code in the selected world, or a command that starts with `:`.

use crate::{CancelToken, Code, Error, Result};
use clap::{FromArgMatches, Subcommand};

use super::lexer;
use crate::cli::command::{Command, EvalArguments, Inspection};
use crate::cli::link::Link;
use crate::cli::reply::CommandReply;
use crate::cli::report::CommandReport;
use crate::cli::source::ScriptSource;

/// How each command is written, and what it does.
pub const COMMANDS: &[(&str, &str)] = &[
    (
        ":fork NAME [--at ID]",
        "Fork the selected world, and select the fork",
    ),
    (
        ":switch [NAME]",
        "Select a world, or the one that the session began in",
    ),
    (
        ":diff [NAME] [--patch]",
        "Show what a fork, or the selected one, has changed",
    ),
    (
        ":merge [NAME] [--on-conflict SIDE] [--accept-stale]",
        "Merge a fork, or --only a part; SIDE is parent or child",
    ),
    (":propose NAME REASON", "Give a fork a reason"),
    (":comment NAME TEXT", "Add to a fork's discussion"),
    (":discard [NAME]", "Drop a fork"),
    (":worlds", "Show the named worlds as a tree"),
    (
        ":history [ID]",
        "List the selected world's commits, or show one",
    ),
    (
        ":revert ID [--on-conflict SIDE]",
        "Undo a commit; SIDE is keep or revert",
    ),
    (":runs", "List the Runs"),
    (
        ":cancel NAME",
        "Stop a Run that another process has under way",
    ),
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
    link: &'a Link,
    /// The names of the world that the session began in, and of the selected one.
    first: String,
    selected: String,
    entries: usize,
}

impl<'a> Shell<'a> {
    pub fn new(link: &'a Link) -> Result<Self, Box<CommandReply>> {
        for command in [Command::Fund, Command::Select] {
            let reply = link.reply(&command.in_world(None), &CancelToken::new());
            if reply.is_failure {
                return Err(Box::new(reply));
            }
        }
        let first = link.settings().common.world.as_deref().unwrap_or("main");
        Ok(Self {
            link,
            first: first.into(),
            selected: first.into(),
            entries: 0,
        })
    }

    pub fn selected(&self) -> &str {
        &self.selected
    }

    fn in_selected(&self, command: Command, stop: &CancelToken) -> CommandReply {
        let request = command.in_world(Some(&self.selected));
        self.link.reply(&request, stop)
    }

    fn inspect(&self, world: &str, inspection: Inspection) -> Vec<String> {
        let request = Command::Inspect(inspection).in_world(Some(world));
        self.link.names(&request)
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
        let definitions = self.inspect(&self.selected, Inspection::Definitions);
        let is_defined = definitions.iter().any(|it| it == word || it == entry);
        (!is_defined).then_some(command)
    }

    pub fn perform(&mut self, entry: &str, stop: &CancelToken) -> CommandReply {
        let Some(command) = self.as_command(entry) else {
            return self.evaluate_entry(entry, stop);
        };
        self.command(command, stop)
            .unwrap_or_else(|error| CommandReply::of(error.into(), self.link.settings()))
    }

    fn evaluate_entry(&mut self, entry: &str, stop: &CancelToken) -> CommandReply {
        self.entries += 1;
        let mut arguments = EvalArguments::new(ScriptSource::Text {
            name: format!("<entry {}>", self.entries),
            text: entry.into(),
        });
        // Rhai gives the last statement's value even so, but people end with `;` to hide it.
        arguments.hides_value =
            lexer::last_of_substance(entry) == Some(";") && !self.link.settings().common.json;
        self.in_selected(Command::Eval(arguments), stop)
    }

    fn command(&mut self, line: &str, stop: &CancelToken) -> Result<CommandReply> {
        let words = Vec::from_iter(line.split_whitespace());
        let command = match words[..] {
            ["switch"] => return Ok(self.select(&self.first.clone(), stop)),
            ["switch", name] => return Ok(self.select(name, stop)),
            ["help"] => {
                return Ok(CommandReply::of(
                    CommandReport::of_text(help()),
                    self.link.settings(),
                ));
            }
            ["help", topic] => Command::Inspect(Inspection::Help(Some(topic.into()))),
            ["vars"] => Command::Inspect(Inspection::Variables),
            ["undo"] => Command::Undo,
            // On a pipe, `-` would be the session's own input.
            ["load", first, ..] if first != "-" => {
                let path = line.trim_start()["load".len()..].trim();
                let mut source = ScriptSource::File(path.trim_matches(['"', '\'']).into());
                source.load()?;
                Command::Eval(EvalArguments::new(source))
            }
            ["propose", name, _, ..] => Command::Propose {
                name: name.into(),
                why: Some(after_two_words(line).into()),
                checks: Vec::new(),
            },
            ["comment", name, _, ..] => Command::Comment {
                name: name.into(),
                text: after_two_words(line).into(),
            },
            _ => self.parse(&words)?,
        };
        Ok(match &command {
            Command::Worlds => self.link.reply(&command.in_world(Some("main")), stop),
            Command::Fork(fork) => {
                let name = fork.name.clone();
                let reply = self.in_selected(command, stop);
                if !reply.is_failure {
                    self.selected = name;
                }
                reply
            }
            Command::Merge(merge) => self.settle(&merge.name.clone(), command, stop),
            Command::Discard { name } => self.settle(&name.clone(), command, stop),
            _ => self.in_selected(command, stop),
        })
    }

    /// Reads a command as the command line would, except that a world's name may be left out.
    fn parse(&self, words: &[&str]) -> Result<Command> {
        let name = words.first().copied().unwrap_or_default();
        if usage_of(name).is_none() {
            return Err(misuse(name));
        }
        let parse = |words: &[&str]| {
            // `fork --from` is declared to conflict with the common option of this name.
            let world = clap::Arg::new("world").long("world").global(true);
            let grammar = Command::augment_subcommands(clap::Command::new("").arg(world));
            let matches = grammar
                .no_binary_name(true)
                .try_get_matches_from(words)
                .ok()?;
            if matches.contains_id("world") {
                return None;
            }
            Command::from_arg_matches(&matches).ok()
        };
        let mut command = parse(words);
        if command.is_none() && ["diff", "merge", "discard"].contains(&name) {
            command = parse(&[words, &["--", &self.selected]].concat());
        }
        command.ok_or_else(|| misuse(name))
    }

    fn select(&mut self, name: &str, stop: &CancelToken) -> CommandReply {
        let reply = self.link.reply(&Command::Select.in_world(Some(name)), stop);
        if !reply.is_failure {
            self.selected = name.into();
        }
        reply
    }

    /// Performs a command that may end the world `name`, whose parent then takes its place.
    fn settle(&mut self, name: &str, command: Command, stop: &CancelToken) -> CommandReply {
        let parent = self.inspect(name, Inspection::Lineage).into_iter().nth(1);
        let reply = self.in_selected(command, stop);
        if let Some(parent) = parent
            && self.inspect(name, Inspection::Lineage).is_empty()
        {
            if self.first == name {
                self.first.clone_from(&parent);
            }
            if self.selected == name {
                self.selected = parent;
            }
        }
        reply
    }
}

/// The rest of a command's line, without quotes around all of it.
fn after_two_words(line: &str) -> &str {
    let mut rest = line.trim();
    for _ in 0..2 {
        let (_, after) = rest.split_once(char::is_whitespace).unwrap_or_default();
        rest = after.trim_start();
    }
    let unquoted = rest.strip_prefix('"').and_then(|it| it.strip_suffix('"'));
    unquoted.filter(|it| !it.contains('"')).unwrap_or(rest)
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

fn usage_of(command: &str) -> Option<&'static str> {
    let mut usages = COMMANDS.iter().map(|(usage, _)| *usage);
    usages.find(|usage| usage[1..].split(' ').next() == Some(command))
}

fn misuse(command: &str) -> Error {
    match usage_of(command) {
        Some(usage) => {
            let message = format!(":{command} has the wrong arguments");
            Error::new(Code::BadArgument, message).with_hint(format!("write `{usage}`"))
        }
        None => Error::new(Code::NotFound, format!("there is no command :{command}"))
            .with_hint(":help lists them"),
    }
}
