//! The command line's grammar.

use std::path::PathBuf;
use std::time::Duration;

use clap::{Args, Parser, Subcommand};
use serde::{Deserialize, Serialize};

use crate::cli::command::Command;
use crate::cli::data::DataOption;
use crate::cli::link::paths;
use crate::cli::tools::ToolOptions;

/// Run untrusted Rhai scripts in forkable worlds.
#[derive(Parser)]
#[command(name = "manyworlds", bin_name = "manyworlds", version)]
pub struct Arguments {
    /// Without one, the REPL starts.
    #[command(subcommand)]
    pub action: Option<Action>,
    #[command(flatten)]
    pub common: Common,
}

#[derive(Subcommand)]
pub enum Action {
    #[command(flatten)]
    Command(Command),
    /// Evaluate entries as they are typed (the default)
    Repl,
    /// Serve agents over the Model Context Protocol on stdio; --world confines them to that world
    #[cfg(feature = "mcp")]
    Mcp,
    /// Keep a home open, so that other commands need not read it
    Serve(ServeArguments),
    /// Write a commented configuration file, in the home or at --config
    Init,
    /// Write the script that makes a shell complete this command
    Completions {
        /// The shell
        shell: clap_complete::Shell,
    },
}

#[derive(Args)]
pub struct ServeArguments {
    /// Also serve MCP at this port of loopback, or at HOST:PORT, behind the token in MANYWORLDS_TOKEN or a new one
    #[cfg(feature = "mcp")]
    #[arg(long, value_name = "ADDRESS")]
    pub http: Option<String>,
}

/// The options that the commands share.
#[derive(Args, Clone, Serialize, Deserialize)]
#[command(next_help_heading = "Common options")]
pub struct Common {
    /// Keep worlds in this folder; without one, all is in memory
    #[arg(long, global = true, env = "MANYWORLDS_HOME", value_name = "DIR")]
    #[serde(serialize_with = "paths::optional")]
    pub home: Option<PathBuf>,
    /// Only look into the home, which may then be a backup
    #[arg(long, global = true)]
    pub read_only: bool,
    /// Work in another root world of the home, with its own names, money and history
    #[arg(long, global = true, value_name = "NAME")]
    pub room: Option<String>,
    /// Who acts, as history and receipts show it [default: the user, or the MCP client]
    #[arg(long = "as", global = true, value_name = "NAME")]
    pub actor: Option<String>,
    /// Work in this named world instead of `main`
    #[arg(long, global = true, value_name = "NAME")]
    pub world: Option<String>,
    /// Make every draw repeatable [default: random, and reported]
    #[arg(long, global = true, value_name = "N")]
    pub seed: Option<u64>,
    /// Bind a CSV, TSV, JSON, JSON Lines or text file as a constant
    #[arg(long, global = true, value_name = "NAME=FILE", value_parser = named)]
    #[serde(serialize_with = "paths::named")]
    pub data: Vec<(String, String)>,
    /// Say how a file of --data is written: format, encoding, separator, decimal, missing, text, header or footer
    #[arg(long, global = true, value_name = "NAME.OPTION=VALUE", value_parser = DataOption::parse)]
    pub data_option: Vec<DataOption>,
    /// Mint this much more of a resource; for `mcp`, the most that is ever minted
    #[arg(long, global = true, value_name = "NAME=N", value_parser = budget)]
    pub budget: Vec<(String, i64)>,
    /// Write the seed and every live call to this file, as JSON Lines
    #[arg(long, global = true, value_name = "FILE")]
    #[serde(serialize_with = "paths::optional")]
    pub record: Option<PathBuf>,
    /// Answer every live call from a file of --record, with no tool and no money
    #[arg(long, global = true, value_name = "FILE", conflicts_with = "record")]
    #[serde(serialize_with = "paths::optional")]
    pub replay: Option<PathBuf>,
    /// How many threads particles run on [default: one for each core]
    #[arg(long, global = true, value_name = "N", value_parser = clap::value_parser!(u16).range(1..))]
    pub threads: Option<u16>,
    /// Write one JSON object to stdout
    #[arg(long, global = true)]
    pub json: bool,
    /// The time that an evaluation may take
    #[arg(long, global = true, value_name = "SECONDS", default_value = "60", value_parser = seconds)]
    pub timeout: Duration,
    /// The steps that an evaluation may take [default: no limit]
    #[arg(long, global = true, value_name = "N")]
    pub max_fuel: Option<u64>,
    /// The memory that the worlds may keep
    #[arg(long, global = true, value_name = "SIZE", default_value = "1GiB", value_parser = size)]
    pub max_memory: usize,
    #[command(flatten)]
    pub tools: ToolOptions,
}

/// Splits `NAME=REST`, where a script must be able to write the name.
pub fn named(text: &str) -> Result<(String, String), String> {
    let (name, rest) = text
        .split_once('=')
        .ok_or("it needs a name, then `=`, then the value")?;
    let is_word = name.starts_with(|c: char| c.is_ascii_alphabetic())
        && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
    if !is_word {
        return Err(format!(
            "{name:?} cannot be a name: use a letter, then letters, digits and `_`"
        ));
    }
    if rest.is_empty() {
        return Err("nothing follows the `=`".into());
    }
    Ok((name.into(), rest.into()))
}

fn amount(text: &str) -> Result<i64, String> {
    text.parse()
        .ok()
        .filter(|&amount| amount > 0)
        .ok_or_else(|| format!("{text:?} is not a positive whole number"))
}

pub fn budget(text: &str) -> Result<(String, i64), String> {
    let (name, rest) = named(text)?;
    Ok((name, amount(&rest)?))
}

fn seconds(text: &str) -> Result<Duration, String> {
    let time = text
        .parse()
        .ok()
        .and_then(|seconds| Duration::try_from_secs_f64(seconds).ok());
    time.filter(|time| !time.is_zero())
        .ok_or_else(|| "it must be a number of seconds above 0".into())
}

fn size(text: &str) -> Result<usize, String> {
    let bytes = parse_size::parse_size(text)
        .ok()
        .and_then(|bytes| usize::try_from(bytes).ok());
    bytes
        .filter(|&bytes| bytes > 0)
        .ok_or_else(|| "write a size such as 64MiB or 2GiB".into())
}
