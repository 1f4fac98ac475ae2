//! The line editor: history, colours, completion and entries of several lines.

use std::borrow::Cow;
use std::path::PathBuf;
use std::sync::Arc;

use crate::{Code, Error, Host, Result};
use anstyle::{AnsiColor, Style};
use rustyline::completion::{Completer, FilenameCompleter};
use rustyline::error::ReadlineError;
use rustyline::highlight::{CmdKind, Highlighter};
use rustyline::history::FileHistory;
use rustyline::validate::{ValidationContext, ValidationResult, Validator};
use rustyline::{ColorMode, CompletionType, Config};

use super::entries::EntryScanner;
use super::lexer::{self, TokenKind};
use super::shell::COMMANDS;
use crate::cli::command::{Command, Inspection};
use crate::cli::link::Link;

const KEYWORDS: &[&str] = &[
    "as", "break", "catch", "const", "continue", "do", "else", "export", "false", "fn", "for",
    "global", "if", "import", "in", "let", "loop", "private", "return", "switch", "this", "throw",
    "true", "try", "until", "while",
];

pub struct Editor {
    lines: rustyline::Editor<Helper, FileHistory>,
    history: Option<PathBuf>,
}

fn failed(error: ReadlineError) -> Error {
    Error::new(Code::Io, format!("the terminal cannot be read: {error}"))
}

impl Editor {
    pub fn new(link: &Arc<Link>, history: Option<PathBuf>) -> Result<Self> {
        let is_plain =
            anstream::AutoStream::choice(&std::io::stdout()) == anstream::ColorChoice::Never;
        let config = Config::builder()
            .completion_type(CompletionType::List)
            .color_mode(if is_plain {
                ColorMode::Disabled
            } else {
                ColorMode::Enabled
            })
            .max_history_size(1000)
            .map_err(failed)?;
        let mut lines = rustyline::Editor::with_config(config.build()).map_err(failed)?;
        lines.set_helper(Some(Helper {
            link: link.clone(),
            parser: Host::new(),
            world: String::new(),
        }));
        // A first session has no history, and one that cannot be read is no reason to refuse work.
        let _ = history.as_ref().map(|file| lines.load_history(file));
        Ok(Self { lines, history })
    }

    /// The next entry for `world`, or `None` after Ctrl-D. Ctrl-C drops what has been typed.
    pub fn read(&mut self, world: &str) -> Result<Option<String>> {
        if let Some(helper) = self.lines.helper_mut() {
            helper.world = world.into();
        }
        let prompt = format!("{world}> ");
        let style = Style::new().bold();
        loop {
            match self
                .lines
                .readline(&(&prompt, format!("{style}{prompt}{style:#}")))
            {
                Ok(entry) if entry.trim().is_empty() => {}
                Ok(entry) => {
                    self.lines.add_history_entry(&entry).map_err(failed)?;
                    let _ = self
                        .history
                        .as_ref()
                        .map(|file| self.lines.append_history(file));
                    return Ok(Some(entry));
                }
                Err(ReadlineError::Interrupted) => {}
                Err(ReadlineError::Eof) => return Ok(None),
                Err(error) => return Err(failed(error)),
            }
        }
    }
}

struct Helper {
    link: Arc<Link>,
    /// Tells whether an entry is whole.
    parser: Host,
    /// The name of the selected world.
    world: String,
}

impl Helper {
    /// All that could follow `before`.
    fn candidates(&self, before: &str) -> Vec<String> {
        let names = |inspection, world| {
            let request = Command::Inspect(inspection).in_world(Some(world));
            self.link.names(&request)
        };
        if [":switch", ":diff", ":merge", ":discard"].contains(&before.trim()) {
            return names(Inspection::WorldNames, "main");
        }
        let mut candidates = names(Inspection::Completions(before.into()), &self.world);
        if !before.ends_with('.') {
            candidates.extend(KEYWORDS.iter().copied().map(String::from));
        }
        if before.trim().is_empty() {
            let commands = COMMANDS.iter().filter_map(|(it, _)| it.split(' ').next());
            candidates.extend(commands.map(String::from));
        }
        candidates
    }
}

impl Completer for Helper {
    type Candidate = String;

    fn complete(
        &self,
        line: &str,
        at: usize,
        _: &rustyline::Context,
    ) -> rustyline::Result<(usize, Vec<String>)> {
        if line.starts_with(":load ") {
            let (start, files) = FilenameCompleter::new().complete_path(line, at)?;
            return Ok((
                start,
                files.into_iter().map(|file| file.replacement).collect(),
            ));
        }
        let is_command = line.starts_with(':');
        let before = line[..at].trim_end_matches(|c: char| {
            lexer::is_in_word(c) || c == ':' || (is_command && c != ' ')
        });
        let mut candidates = self.candidates(before);
        candidates.retain(|candidate| candidate.starts_with(&line[before.len()..at]));
        candidates.sort();
        candidates.dedup();
        Ok((before.len(), candidates))
    }
}

impl Highlighter for Helper {
    fn highlight<'l>(&self, line: &'l str, _: usize) -> Cow<'l, str> {
        if line.starts_with(':') {
            return line.into();
        }
        let paint = |token: lexer::Token| {
            let style = match token.kind {
                TokenKind::Word if KEYWORDS.contains(&token.text) => {
                    AnsiColor::Magenta.on_default()
                }
                TokenKind::Number => AnsiColor::Cyan.on_default(),
                TokenKind::Text => AnsiColor::Green.on_default(),
                TokenKind::Comment => Style::new().dimmed(),
                _ => Style::new(),
            };
            format!("{style}{}{style:#}", token.text)
        };
        String::from_iter(lexer::tokens(line).map(paint)).into()
    }

    fn highlight_char(&self, _: &str, _: usize, kind: CmdKind) -> bool {
        kind != CmdKind::MoveCursor
    }
}

impl Validator for Helper {
    fn validate(&self, context: &mut ValidationContext) -> rustyline::Result<ValidationResult> {
        let is_unfinished =
            EntryScanner::default().is_unfinished(&format!("{}\n", context.input()), &self.parser);
        Ok(if is_unfinished {
            ValidationResult::Incomplete
        } else {
            ValidationResult::Valid(None)
        })
    }
}

impl rustyline::hint::Hinter for Helper {
    type Hint = String;
}

impl rustyline::Helper for Helper {}
