//! The command line's grammar.

use std::path::PathBuf;
use std::sync::OnceLock;
use std::time::Duration;

use clap::{Args, Parser, Subcommand, ValueEnum};
use manyworlds::connect::Config;

use crate::tools::ToolOptions;

use crate::data::DataOption;

/// Run untrusted Rhai scripts in forkable worlds.
#[derive(Parser)]
#[command(name = "manyworlds", bin_name = "manyworlds", version)]
pub struct Arguments {
    /// Without one, the REPL starts.
    #[command(subcommand)]
    pub command: Option<Command>,
    #[command(flatten)]
    pub common: Common,
}

#[derive(Subcommand)]
pub enum Command {
    /// Run a script in a fork of `main`, and settle the fork
    Run(RunArguments),
    /// Evaluate code in `main` itself, or in --world; its variables last
    Eval {
        /// Rhai source text
        #[arg(allow_hyphen_values = true)]
        code: String,
    },
    /// Report a script's errors and likely mistakes without running it
    Check {
        /// The script, or `-` for standard input
        file: PathBuf,
        /// Print the instructions that the script is lowered to
        #[arg(long)]
        lowered: bool,
    },
    /// Evaluate entries as they are typed (the default)
    Repl,
    /// Serve agents over the Model Context Protocol on stdio; --world confines them to that world
    #[cfg(feature = "mcp")]
    Mcp,
    /// Make a durable named world
    Fork {
        /// A name that no open world has
        name: String,
        /// The world to fork, if not `main`
        #[arg(long, value_name = "NAME", conflicts_with = "world")]
        from: Option<String>,
    },
    /// Show what a named world has changed, with a review token
    Diff {
        /// The world
        name: String,
    },
    /// Merge a named world into its parent
    Merge {
        /// The world
        name: String,
        /// Merge only this system, and leave the rest open
        #[arg(long, value_name = "SYSTEM", value_delimiter = ',')]
        only: Vec<String>,
        /// Give this side each key that both have changed
        #[arg(long, value_enum, value_name = "SIDE")]
        on_conflict: Option<Side>,
        /// Merge even if the parent has changed what the world read
        #[arg(long)]
        accept_stale: bool,
        /// Refuse if the world has changed since `diff` gave this token
        #[arg(long, value_name = "TOKEN")]
        reviewed: Option<String>,
    },
    /// Drop a named world, or the savepoint of a failed Run
    Discard {
        /// The world, or the Run
        name: String,
    },
    /// Show the named worlds as a tree
    Worlds,
    /// List the Runs
    Runs,
    /// Continue a failed or killed Run from its last savepoint
    Resume {
        /// The Run
        name: String,
        #[command(flatten)]
        output: Output,
    },
    /// Let a deferred Run merge
    Release {
        /// The Run
        name: String,
        /// Merge even if the parent has changed what the Run read
        #[arg(long)]
        accept_stale: bool,
    },
    /// List the calls of live capabilities, and their refusals
    Receipts,
    /// Mirror a folder in a world's `fs`, without `.git`, links or what .gitignore names
    Import(ImportArguments),
    /// Write a world's `fs` to its mirror, or as a copy to any other folder
    Export(ExportArguments),
    /// Write a commented configuration file, in the home or at --config
    Init,
    /// Write the script that makes a shell complete this command
    Completions {
        /// The shell
        shell: clap_complete::Shell,
    },
}

#[derive(Args)]
pub struct RunArguments {
    /// The script, or `-` for standard input
    pub file: PathBuf,
    /// What happens to the fork once the script has succeeded
    #[arg(long, value_enum, default_value_t)]
    pub settle: Settle,
    /// Name the Run and its world
    #[arg(long)]
    pub name: Option<String>,
    /// Load this folder into its `fs` first; those files are the Run's alone
    #[arg(long = "in", value_name = "DIR")]
    pub input: Option<PathBuf>,
    /// Let --in load what the folder's .gitignore files name too
    #[arg(long, requires = "input")]
    pub all: bool,
    #[command(flatten)]
    pub output: Output,
}

/// Where a Run's files go.
#[derive(Args)]
pub struct Output {
    /// Save its files to this folder once the script has succeeded
    #[arg(long = "out", value_name = "DIR")]
    pub folder: Option<PathBuf>,
    /// Let --out replace files that it did not write, unless it is a mirror or the folder of --in
    #[arg(long, requires = "folder")]
    pub overwrite: bool,
}

#[derive(Args)]
pub struct ImportArguments {
    /// The folder
    pub dir: PathBuf,
    /// Put its files under this directory of the world
    #[arg(long, value_name = "PREFIX")]
    pub at: Option<String>,
    /// Read what its .gitignore files name too
    #[arg(long)]
    pub all: bool,
    /// Mirror it in place of the folder that the world mirrors there, as after a move
    #[arg(long)]
    pub replace: bool,
    /// List the changes, and make none
    #[arg(long)]
    pub dry_run: bool,
    /// Whose version stays of what both have changed
    #[arg(long, value_enum, value_name = "SIDE")]
    pub on_conflict: Option<Prefer>,
}

#[derive(Args)]
pub struct ExportArguments {
    /// The folder, which is made if it is absent
    pub dir: PathBuf,
    /// Let a copy replace files that it did not write
    #[arg(long)]
    pub overwrite: bool,
    /// Change and delete what its .gitignore files name too
    #[arg(long)]
    pub all: bool,
    /// List the changes, and make none
    #[arg(long)]
    pub dry_run: bool,
}

#[derive(Clone, Copy, Default, PartialEq, ValueEnum)]
pub enum Settle {
    /// Merge it, or keep it for review if it cannot be merged
    #[default]
    Automatic,
    /// Keep it as a named world
    Review,
    /// Drop it
    Discard,
    /// Hold it until `release NAME`
    Deferred,
}

#[derive(Clone, Copy, ValueEnum)]
pub enum Side {
    Parent,
    Child,
}

#[derive(Clone, Copy, ValueEnum)]
pub enum Prefer {
    Folder,
    World,
}

/// The options that the commands share.
#[derive(Args, Clone)]
#[command(next_help_heading = "Common options")]
pub struct Common {
    /// Keep worlds in this folder; without one, all is in memory
    #[arg(long, global = true, env = "MANYWORLDS_HOME", value_name = "DIR")]
    pub home: Option<PathBuf>,
    /// Work in this named world instead of `main`
    #[arg(long, global = true, value_name = "NAME")]
    pub world: Option<String>,
    /// Make every draw repeatable [default: random, and reported]
    #[arg(long, global = true, value_name = "N")]
    pub seed: Option<u64>,
    /// Bind a CSV, TSV, JSON, JSON Lines or text file as a constant
    #[arg(long, global = true, value_name = "NAME=FILE", value_parser = named)]
    pub data: Vec<(String, String)>,
    /// Say how a file of --data is written: format, encoding, separator, decimal, missing, text, header or footer
    #[arg(long, global = true, value_name = "NAME.OPTION=VALUE", value_parser = DataOption::parse)]
    pub data_option: Vec<DataOption>,
    /// Mint this much more of a resource; for `mcp`, the most that is ever minted
    #[arg(long, global = true, value_name = "NAME=N", value_parser = budget)]
    pub budget: Vec<(String, i64)>,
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
    /// What `tools` and the home's file say, once they have been read.
    #[arg(skip)]
    pub loaded_config: OnceLock<Config>,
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
