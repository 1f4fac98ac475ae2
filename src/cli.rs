//! The `manyworlds` command, and [`HomeServer`], which lets that command into a program's home.
//!
//! It is built on the rest of the public API alone, and needs the feature `cli`.

// A front end (`single`, `repl`, `mcp`) makes a `Request`, and gives it to its `Link`. That has the
// `executor` perform it in a `Session`: in this process, or in the one that has the home open.

mod arguments;
mod calls;
mod check;
mod command;
mod data;
mod diff;
mod executor;
mod folders;
mod hints;
mod launch;
mod link;
#[cfg(feature = "mcp")]
mod mcp;
mod printer;
mod progress;
mod proposals;
mod reach;
mod repl;
mod reply;
mod report;
mod runs;
mod serve;
mod session;
mod settings;
mod signals;
mod single;
mod source;
mod supervisor;
mod tools;
mod usage;
mod values;
mod views;

use std::ffi::OsString;
use std::process::ExitCode;

pub use link::HomeServer;

use arguments::{Action, Arguments};
use report::CommandReport;

/// Like [`main`], in a process of another program, such as an interpreter. `words` is the command
/// line, with the command's name first. The program and the arguments of `launcher`, followed by
/// another such line, must start a new process that calls this with that line.
#[doc(hidden)]
pub fn main_within(launcher: Vec<OsString>, words: Vec<OsString>) -> ExitCode {
    launch::set(launcher, words);
    main()
}

/// The `manyworlds` command, as a program's `main`. It reads the arguments, handles signals, and
/// may start the program again as a worker.
#[doc(hidden)]
pub fn main() -> ExitCode {
    let Arguments { action, common } = usage::parse();
    let action = action.unwrap_or(Action::Repl);
    let may_serve = match &action {
        Action::Command(command) => command.runs_a_script(),
        Action::Init | Action::Completions { .. } => false,
        _ => true,
    };
    if may_serve && common.home.is_some() {
        supervisor::continue_in_worker();
    }

    let recorded_seed = || calls::recorded_seed(common.replay.as_ref()?);
    let seed = common
        .seed
        .or_else(recorded_seed)
        .unwrap_or_else(|| rand::random::<u32>().into());
    let status = match action {
        Action::Command(command) => single::perform(command, common, seed),
        Action::Repl => repl::run(common, seed),
        #[cfg(feature = "mcp")]
        Action::Mcp => mcp::serve(common, seed),
        Action::Serve(arguments) => serve::run(&arguments, common, seed),
        Action::Init => {
            let written = common.tools.init(common.home.as_deref());
            written
                .unwrap_or_else(CommandReport::from)
                .deliver(common.json, seed)
        }
        Action::Completions { shell } => {
            let script = usage::completions(shell);
            CommandReport::from(Ok(script.trim_end().into())).deliver(common.json, seed)
        }
    };
    signals::end_if_asked();
    status
}
