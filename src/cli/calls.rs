//! `outbox`, `receipts`, the decisions of `resume`, and the files of `--record` and `--replay`.

use std::fs::{File, OpenOptions};
use std::io::{self, BufRead, BufReader, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use crate::{Builder, Code, Data, Decision, Error, OutboxEntry, Receipt, Result};
use crate::{SendOptions, World};
use clap::Args;
use serde::{Deserialize, Serialize};

use crate::cli::executor::Executor;
use crate::cli::report::CommandReport;
use crate::cli::views;

const SECONDS_PER_DAY: u64 = 86_400;

/// What a person says about the calls that a Run has stopped at.
#[derive(Clone, Args, Serialize, Deserialize)]
pub struct Decisions {
    /// Make the calls that wait for approval
    #[arg(long, group = "decision")]
    approve: bool,
    /// Let the calls that wait give `effect_denied`
    #[arg(long, group = "decision")]
    deny: bool,
    /// Make the calls that were cut short again, under the same keys
    #[arg(long, group = "decision")]
    retry: bool,
    /// Say what the pending call gives
    #[arg(long, group = "decision", value_name = "JSON", allow_hyphen_values = true, value_parser = json)]
    answer: Option<String>,
    /// Decide only the call with this key, as `runs` shows it
    #[arg(long = "call", value_name = "KEY", requires = "decision")]
    keys: Vec<String>,
}

fn json(text: &str) -> Result<String, String> {
    match serde_json::from_str::<Data>(text) {
        Ok(_) => Ok(text.into()),
        Err(error) => Err(format!(
            "it is not JSON ({error}); text needs its quotes, as in '\"yes\"'"
        )),
    }
}

impl Decisions {
    pub fn decision(&self) -> Result<Option<Decision>> {
        if let Some(answer) = &self.answer {
            let answer = serde_json::from_str(answer).map_err(io::Error::from)?;
            return Ok(Some(Decision::Answer(answer)));
        }
        let flags = [
            (self.approve, Decision::Approve),
            (self.deny, Decision::Deny),
            (self.retry, Decision::Retry),
        ];
        let given = flags.into_iter().find(|(is_given, _)| *is_given);
        Ok(given.map(|(_, decision)| decision))
    }

    /// The calls that the decision is about. `None` stands for all that it fits.
    pub fn keys(&self) -> Vec<Option<&str>> {
        if self.keys.is_empty() {
            return vec![None];
        }
        self.keys.iter().map(|key| Some(key.as_str())).collect()
    }
}

#[derive(Clone, Default, Args, Serialize, Deserialize)]
pub struct Sending {
    /// Make the outbox's calls in order, each once, and stop at the first that fails
    #[arg(long)]
    pub send: bool,
    /// Let --send make the calls that need approval
    #[arg(long, requires = "send")]
    approve: bool,
}

impl Sending {
    pub fn options(&self) -> SendOptions {
        if self.approve {
            return SendOptions::new().approve();
        }
        SendOptions::new()
    }
}

#[derive(Clone, Args, Serialize, Deserialize)]
pub struct OutboxArguments {
    #[command(flatten)]
    pub sending: Sending,
    /// Let --send make a call that was cut short again, under the same key
    #[arg(long, requires = "send")]
    retry: bool,
    /// Send only the entry with this key
    #[arg(long = "call", value_name = "KEY", requires = "send")]
    keys: Vec<String>,
    /// Never send the entry with this key
    #[arg(long, value_name = "KEY", conflicts_with = "send")]
    pub drop: Option<String>,
}

pub fn outbox(arguments: &OutboxArguments, executor: &Executor) -> Result<CommandReport> {
    let world = &executor.world;
    if let Some(key) = &arguments.drop {
        let entry = world.drop_from_outbox(key)?;
        let text = format!("dropped {}", views::call(&entry.tool, &entry.args));
        return Ok(CommandReport::new(entry_data(&entry, None), text));
    }
    let mut entries = world.outbox()?;
    if !arguments.sending.send {
        let data = entries.iter().map(|entry| entry_data(entry, None));
        return Ok(CommandReport::new(data.collect(), views::outbox(&entries)));
    }
    let is_absent = |key: &&String| entries.iter().all(|entry| entry.key != **key);
    if let Some(key) = arguments.keys.iter().find(is_absent) {
        let message = format!("the outbox has no entry with the key {key:?}");
        return Err(Error::new(Code::NotFound, message).with_hint("`outbox` lists them"));
    }
    entries.retain(|entry| arguments.keys.is_empty() || arguments.keys.contains(&entry.key));
    let mut options = arguments.sending.options();
    if arguments.retry {
        options = options.retry();
    }
    let (sent, text) = send(world, &entries, options, executor)?;
    Ok(CommandReport::new(sent, text))
}

/// Sends `entries` from `world`, and gives them with their results, as data and as text.
pub fn send(
    world: &World,
    entries: &[OutboxEntry],
    options: SendOptions,
    executor: &Executor,
) -> Result<(Data, String)> {
    executor.settings().fund(world)?;
    let sent = world.send(entries, options, Some(executor.stop))?;
    let line = |(entry, _): &(OutboxEntry, Data)| {
        format!("sent {}", views::call(&entry.tool, &entry.args))
    };
    let mut text = Vec::from_iter(sent.iter().map(line)).join("\n");
    if sent.is_empty() {
        text = "nothing to send".into();
    }
    let data = sent.iter().map(|(entry, it)| entry_data(entry, Some(it)));
    Ok((data.collect(), text))
}

fn entry_data(entry: &OutboxEntry, result: Option<&Data>) -> Data {
    let fields = [
        ("key", entry.key.as_str().into()),
        ("tool", entry.tool.as_str().into()),
        ("args", entry.args.clone()),
    ];
    Data::map(
        fields
            .into_iter()
            .chain(result.map(|it| ("result", it.clone()))),
    )
}

#[derive(Clone, Args, Serialize, Deserialize)]
pub struct ReceiptsArguments {
    /// Drop the receipts that no open Run needs
    #[arg(long)]
    pub prune: bool,
    /// Let --prune keep those of the last days
    #[arg(long, value_name = "DAYS", requires = "prune")]
    keep_days: Option<u32>,
}

pub fn receipts(arguments: &ReceiptsArguments, world: &World) -> Result<CommandReport> {
    if arguments.prune {
        let days = u64::from(arguments.keep_days.unwrap_or(0));
        let count = world.prune_receipts(Duration::from_secs(days * SECONDS_PER_DAY))?;
        let pruned = Data::map([("pruned", count as i64)]);
        return Ok(CommandReport::new(
            pruned,
            format!("receipts dropped: {count}"),
        ));
    }
    let receipts = world.receipts()?;
    let data: Result<Data> = receipts.iter().map(Receipt::to_data).collect();
    Ok(CommandReport::new(data?, views::receipts(&receipts)))
}

/// The file of `--record`. It is replaced only once a script begins.
pub struct RecordingFile {
    path: PathBuf,
    file: Option<File>,
}

impl RecordingFile {
    pub fn new(path: PathBuf) -> Self {
        Self { path, file: None }
    }
}

impl Write for RecordingFile {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        if let Some(file) = &mut self.file {
            return file.write(bytes);
        }
        let mut options = OpenOptions::new();
        // It holds the user's data.
        options.write(true).create(true).truncate(true).mode(0o600);
        let file = options.open(&self.path).map_err(|error| {
            io::Error::new(error.kind(), format!("{}: {error}", self.path.display()))
        })?;
        self.file.insert(file).write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

pub fn replaying(builder: Builder, path: &Path) -> Result<Builder> {
    let file = File::open(path).map_err(|error| {
        let code = match error.kind() {
            io::ErrorKind::NotFound => Code::NotFound,
            _ => Code::Io,
        };
        let message = format!("the recording {} cannot be read: {error}", path.display());
        Error::new(code, message).with_hint("--record FILE makes one")
    })?;
    builder.replay(BufReader::new(file))
}

/// The seed in a recording's first line. What is wrong with a file is reported once it is replayed.
pub fn recorded_seed(path: &Path) -> Option<u64> {
    let mut lines = BufReader::new(File::open(path).ok()?)
        .lines()
        .map_while(Result::ok);
    let first = lines.find(|line| !line.trim().is_empty())?;
    let header: serde_json::Value =
        serde_json::from_str(first.trim_start_matches('\u{feff}')).ok()?;
    header["seed"].as_u64()
}
