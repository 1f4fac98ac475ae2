//! The REPL: reading entries from a terminal or a pipe, and showing what they give.

mod editor;
mod entries;
mod lexer;
mod shell;
mod values;

use std::io::{ErrorKind, IsTerminal, Write};
use std::process::ExitCode;
use std::sync::Arc;

use manyworlds::{CancelToken, Code, Data, Error, Result};
use parking_lot::Mutex;

use crate::arguments::Common;
use crate::report::Report;
use crate::views;
use editor::Editor;
use entries::Piped;
use shell::Shell;

/// The status of a process that Ctrl-C has ended.
const INTERRUPTED: i32 = 130;

/// Makes Ctrl-C stop the entry that is running.
#[derive(Clone, Default)]
struct Interrupt(Arc<Mutex<Option<CancelToken>>>);

impl Interrupt {
    fn listen(ends_when_idle: bool) -> Self {
        let interrupt = Self::default();
        let running = interrupt.clone();
        // Without a handler Ctrl-C ends the process, which a home survives.
        let _ = ctrlc::set_handler(move || match &*running.0.lock() {
            Some(entry) => entry.cancel(),
            None if ends_when_idle => std::process::exit(INTERRUPTED),
            None => {}
        });
        interrupt
    }

    fn during(&self, work: impl FnOnce(&CancelToken) -> Report) -> Report {
        let token = self.0.lock().insert(CancelToken::new()).clone();
        let report = work(&token);
        *self.0.lock() = None;
        report
    }
}

pub fn run(common: &Common, seed: u64) -> ExitCode {
    let ended = common
        .open(common.builder_for_terminal(seed))
        .and_then(|world| {
            common.fund(&world)?;
            let shell = Shell::new(common, world)?;
            match std::io::stdin().is_terminal() && !common.json {
                true => at_terminal(shell, common, seed),
                false => from_pipe(shell, common, seed),
            }
        });
    ended.unwrap_or_else(|error| Report::from(Err(error)).deliver(common.json, seed))
}

fn at_terminal(mut shell: Shell, common: &Common, seed: u64) -> Result<ExitCode> {
    let mut editor = Editor::new(
        shell.world(),
        common.home.as_ref().map(|home| home.join("history")),
    )?;
    let interrupt = Interrupt::listen(false);
    let saving = match &common.home {
        Some(home) => format!("Worlds are saved in {}.", home.display()),
        None => "Without --home DIR, nothing is saved.".into(),
    };
    let version = env!("CARGO_PKG_VERSION");
    let banner = format!("manyworlds {version}, seed {seed}. {saving} :help lists the commands.");
    writeln!(anstream::stdout(), "{}", views::dim(&banner))?;
    while let Some(entry) = editor
        .read(shell.world())?
        .filter(|entry| !shell::is_quit(entry))
    {
        interrupt
            .during(|stop| shell.perform(&entry, stop))
            .write_for_person()?;
    }
    Ok(ExitCode::SUCCESS)
}

/// Goes on after an entry that fails, and then fails in the end.
fn from_pipe(mut shell: Shell, common: &Common, seed: u64) -> Result<ExitCode> {
    let (mut input, interrupt) = (Piped::new(std::io::stdin().lock()), Interrupt::listen(true));
    let (mut whole, mut has_failed) = (Report::from(Ok(Data::UNIT)), false);
    while let Some(entry) = input
        .read(shell.world().host())?
        .filter(|entry| !shell::is_quit(entry))
    {
        let report = interrupt.during(|stop| shell.perform(&entry, stop));
        let failure = report.result.as_ref().err().map(Error::code);
        has_failed |= failure.is_some();
        match common.json {
            true => absorb(&mut whole, report),
            false => match report.write_for_person() {
                Err(error) if error.kind() == ErrorKind::BrokenPipe => break,
                written => written?,
            },
        }
        if failure == Some(Code::Cancelled) {
            break;
        }
    }
    let status = whole.deliver(common.json, seed);
    Ok(if has_failed {
        ExitCode::FAILURE
    } else {
        status
    })
}

/// Makes one report of a session: all that was printed, and the first error or else the last value.
fn absorb(whole: &mut Report, entry: Report) {
    whole.output += &entry.output;
    whole.warnings.extend(entry.warnings);
    match (&whole.result, entry.result) {
        (Ok(_), result) => whole.result = result,
        (Err(_), result) => whole.warnings.extend(
            result
                .err()
                .map(|error| format!("a later entry failed too: {error}")),
        ),
    }
}
