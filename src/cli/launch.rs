//! How this process was started, and how to start another like it.

use std::ffi::OsString;
use std::os::unix::process::CommandExt;
use std::process::Command;
use std::sync::OnceLock;

struct Launch {
    /// What comes before the command line, if the process is not our own program.
    launcher: Vec<OsString>,
    words: Vec<OsString>,
}

static LAUNCH: OnceLock<Launch> = OnceLock::new();

/// Notes how the command was started. Only the first call counts.
pub fn set(launcher: Vec<OsString>, words: Vec<OsString>) {
    let _ = LAUNCH.set(Launch { launcher, words });
}

fn launch() -> &'static Launch {
    LAUNCH.get_or_init(|| Launch {
        launcher: Vec::new(),
        words: std::env::args_os().collect(),
    })
}

/// The command line, with the command's name first.
pub fn words() -> &'static [OsString] {
    &launch().words
}

/// The same command line for a new process, under another `name`.
pub fn again_as(name: &str) -> std::io::Result<Command> {
    let mut command;
    if let [program, arguments @ ..] = launch().launcher.as_slice() {
        command = Command::new(program);
        command.args(arguments).arg(name);
    } else {
        command = Command::new(std::env::current_exe()?);
        command.arg0(name);
    }
    command.args(words().iter().skip(1));
    Ok(command)
}
