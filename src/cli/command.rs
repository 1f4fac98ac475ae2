//! All that a front end can ask of a home. The command line parses these, the REPL and the MCP server
//! build them, and the home's socket carries them.

use std::path::PathBuf;

use crate::Result;
use clap::{Args, Subcommand, ValueEnum};
use serde::{Deserialize, Serialize};

use crate::cli::arguments::budget;
use crate::cli::calls::{Decisions, OutboxArguments, ReceiptsArguments, Sending};
use crate::cli::link::paths;
use crate::cli::source::ScriptSource;

/// A command, with where and by whom it is done.
#[derive(Clone, Serialize, Deserialize)]
pub struct CommandRequest {
    pub command: Command,
    /// The selected world, if not the one that the session began in.
    pub world: Option<String>,
    /// Who acts, unless `--as` says so or it is the user.
    pub client: Option<String>,
}

impl Command {
    pub fn in_world(self, world: Option<&str>) -> CommandRequest {
        CommandRequest {
            command: self,
            world: world.map(String::from),
            client: None,
        }
    }

    /// Reads its script, if that is a file.
    pub fn load_script(&mut self) -> Result<()> {
        match self {
            Self::Run(RunArguments { file, .. }) | Self::Check { file, .. } => file.load(),
            _ => Ok(()),
        }
    }

    /// Whether it runs a script or makes calls, and so may take long.
    pub fn runs_a_script(&self) -> bool {
        match self {
            Self::Run(_) | Self::Eval(_) | Self::Resume { .. } => true,
            Self::Outbox(OutboxArguments { sending, .. })
            | Self::Merge(MergeArguments { sending, .. }) => sending.send,
            _ => false,
        }
    }

    /// Whether it reads or writes a folder that it names.
    pub fn names_a_folder(&self) -> bool {
        match self {
            Self::Import(_) | Self::Export(_) => true,
            Self::Run(run) => run.input.is_some() || run.output.folder.is_some(),
            Self::Resume { output, .. } => output.folder.is_some(),
            _ => false,
        }
    }

    /// Whether it changes nothing, and so may be done again if its answer is lost.
    pub fn only_reads(&self) -> bool {
        matches!(
            self,
            Self::Check { .. }
                | Self::Diff { .. }
                | Self::Worlds
                | Self::Runs
                | Self::History { .. }
                | Self::Inspect(_)
        )
    }
}

#[derive(Clone, Subcommand, Serialize, Deserialize)]
pub enum Command {
    /// Run a script in a fork of `main`, and settle the fork
    Run(RunArguments),
    /// Evaluate code in `main` itself, or in --world; its variables last
    Eval(EvalArguments),
    /// Report a script's errors and likely mistakes without running it
    Check {
        /// The script, or `-` for standard input
        file: ScriptSource,
        /// Print the instructions that the script is lowered to
        #[arg(long)]
        lowered: bool,
    },
    /// Make a durable named world
    Fork(ForkArguments),
    /// Show what a named world has changed, with a review token
    Diff {
        /// The world
        name: String,
        /// Show only its files, as a patch for `git apply`
        #[arg(long)]
        patch: bool,
    },
    /// Give a named world a reason, and checks that its merge must pass
    Propose {
        /// The world
        name: String,
        /// The reason
        #[arg(long, value_name = "TEXT", allow_hyphen_values = true)]
        why: Option<String>,
        /// Rhai source text that must give `true` on the merged state
        #[arg(long = "check", value_name = "CODE", allow_hyphen_values = true)]
        checks: Vec<String>,
    },
    /// Add to a named world's discussion, which `diff` shows
    Comment {
        /// The world
        name: String,
        /// What to say
        #[arg(allow_hyphen_values = true)]
        text: String,
    },
    /// Merge a named world into its parent, if its checks and the host's hold
    Merge(MergeArguments),
    /// Drop a named world, or a stopped Run
    Discard {
        /// The world, or the Run
        name: String,
    },
    /// Show the named worlds as a tree
    Worlds,
    /// List the commits of `main` or of --world, or show one
    History {
        /// The commit to show
        id: Option<u64>,
    },
    /// Undo one commit of `main` or of --world, as a new commit
    Revert {
        /// The commit
        id: u64,
        /// What becomes of each key that has changed again since
        #[arg(long, value_enum, value_name = "SIDE")]
        on_conflict: Option<RevertSide>,
    },
    /// List the Runs, and the calls that they wait at
    Runs,
    /// Continue a stopped Run, without repeating the calls that it has made
    Resume {
        /// The Run
        name: String,
        #[command(flatten)]
        output: OutputArguments,
        #[command(flatten)]
        decisions: Decisions,
    },
    /// Stop a Run that another process has under way
    Cancel {
        /// The Run
        name: String,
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
    Receipts(ReceiptsArguments),
    /// List the calls that scripts have noted in `main` or in --world, or send them
    Outbox(OutboxArguments),
    /// Mirror a folder in a world's `fs`, without `.git`, links or what .gitignore names
    Import(ImportArguments),
    /// Write a world's `fs` to its mirror, or as a copy to any other folder
    Export(ExportArguments),
    /// Mints the budget of a session that begins.
    #[command(skip)]
    Fund,
    /// Readies the selected world for the entries of a REPL.
    #[command(skip)]
    Select,
    /// Takes back the session's last evaluation in the selected world.
    #[command(skip)]
    Undo,
    #[command(skip)]
    Inspect(Inspection),
}

/// What the REPL and the MCP server want to know of the selected world.
#[derive(Clone, Serialize, Deserialize)]
pub enum Inspection {
    /// The help on a topic, or for a model the primer and an overview.
    Help(Option<String>),
    /// Its variables with their values, and its functions.
    Variables,
    /// As names: its variables, and the signatures of its functions.
    Definitions,
    /// As names: all that could follow this text.
    Completions(String),
    /// As names: itself and the open worlds beneath it.
    WorldNames,
    /// As names: itself and its parent, if it is open.
    Lineage,
}

#[derive(Clone, Args, Serialize, Deserialize)]
pub struct EvalArguments {
    /// Rhai source text
    #[arg(allow_hyphen_values = true, value_parser = ScriptSource::parse_code)]
    pub code: ScriptSource,
    /// Variables for the script.
    #[arg(skip)]
    pub inputs: serde_json::Map<String, serde_json::Value>,
    #[arg(skip)]
    pub hides_value: bool,
}

impl EvalArguments {
    pub fn new(code: ScriptSource) -> Self {
        Self {
            code,
            inputs: serde_json::Map::new(),
            hides_value: false,
        }
    }
}

#[derive(Clone, Default, Args, Serialize, Deserialize)]
pub struct ForkArguments {
    /// A name that no open world has
    pub name: String,
    /// The world to fork, if not `main`
    #[arg(long, value_name = "NAME", conflicts_with = "world")]
    pub from: Option<String>,
    /// Start from the systems as this commit of that world left them
    #[arg(long, value_name = "ID")]
    pub at: Option<u64>,
    /// Move this much of a resource into it, from its parent's wallet
    #[arg(long, value_name = "NAME=N", value_parser = budget)]
    pub grant: Vec<(String, i64)>,
}

#[derive(Clone, Default, Args, Serialize, Deserialize)]
pub struct MergeArguments {
    /// The world
    pub name: String,
    /// Merge only this system, or its keys under a prefix as in `fs:src/`, and leave the rest open
    #[arg(long, value_name = "SYSTEM[:PREFIX]", value_delimiter = ',')]
    pub only: Vec<String>,
    /// Give this side each key that both have changed
    #[arg(long, value_enum, value_name = "SIDE")]
    pub on_conflict: Option<SideOption>,
    /// Merge even if the parent has changed what the world read
    #[arg(long)]
    pub accept_stale: bool,
    /// Refuse if the world has changed since `diff` gave this token
    #[arg(long, value_name = "TOKEN")]
    pub reviewed: Option<String>,
    #[command(flatten)]
    pub sending: Sending,
}

#[derive(Clone, Copy, ValueEnum, Serialize, Deserialize)]
pub enum RevertSide {
    /// It stays as it is now
    Keep,
    /// It goes back to before the commit
    Revert,
}

#[derive(Clone, Args, Serialize, Deserialize)]
pub struct RunArguments {
    /// The script, or `-` for standard input
    pub file: ScriptSource,
    /// What happens to the fork once the script has succeeded
    #[arg(long, value_enum, default_value_t)]
    pub settle: SettleOption,
    /// Name the Run and its world
    #[arg(long)]
    pub name: Option<String>,
    /// Load this folder into its `fs` first; those files are the Run's alone
    #[arg(long = "in", value_name = "DIR")]
    #[serde(serialize_with = "paths::optional")]
    pub input: Option<PathBuf>,
    /// Let --in load what the folder's .gitignore files name too
    #[arg(long, requires = "input")]
    pub all: bool,
    #[command(flatten)]
    pub output: OutputArguments,
}

/// Where a Run's files go.
#[derive(Clone, Args, Serialize, Deserialize)]
pub struct OutputArguments {
    /// Save its files to this folder once the script has succeeded
    #[arg(long = "out", value_name = "DIR")]
    #[serde(serialize_with = "paths::optional")]
    pub folder: Option<PathBuf>,
    /// Let --out replace files that it did not write, unless it is a mirror or the folder of --in
    #[arg(long, requires = "folder")]
    pub overwrite: bool,
}

#[derive(Clone, Args, Serialize, Deserialize)]
pub struct ImportArguments {
    /// The folder
    #[serde(serialize_with = "paths::one")]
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
    pub on_conflict: Option<PreferOption>,
}

#[derive(Clone, Args, Serialize, Deserialize)]
pub struct ExportArguments {
    /// The folder, which is made if it is absent
    #[serde(serialize_with = "paths::one")]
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

#[derive(Clone, Copy, Default, PartialEq, ValueEnum, Serialize, Deserialize)]
pub enum SettleOption {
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

#[derive(Clone, Copy, ValueEnum, Serialize, Deserialize)]
pub enum SideOption {
    Parent,
    Child,
}

#[derive(Clone, Copy, ValueEnum, Serialize, Deserialize)]
pub enum PreferOption {
    Folder,
    World,
}
