//! Ctrl-C and SIGTERM. The first one stops the script, so that its tools are killed, a Run keeps its
//! savepoint and the result is written. The process then dies of that signal, which is how a shell
//! knows to leave its loop.

use std::ffi::c_int;
use std::sync::Once;

use crate::CancelToken;
use parking_lot::Mutex;
use signal_hook::consts::{SIGINT, SIGTERM};
use signal_hook::iterator::Signals;
use signal_hook::low_level::emulate_default_handler;

use crate::cli::supervisor;

/// What Ctrl-C means.
#[derive(Clone, Copy, PartialEq)]
pub enum CtrlC {
    EndsTheCommand,
    /// As at a prompt: it stops what is running, and nothing else.
    StopsTheScript,
}

struct SignalState {
    script: Option<CancelToken>,
    /// The signal that the process is to die of.
    fatal: Option<c_int>,
}

static STATE: Mutex<SignalState> = Mutex::new(SignalState {
    script: None,
    fatal: None,
});

/// Starts to handle the signals. Only the first call counts.
pub fn listen(ctrl_c: CtrlC) {
    static START: Once = Once::new();
    START.call_once(|| {
        // Without a handler a signal ends the process at once, which a home survives.
        let Ok(mut signals) = Signals::new([SIGINT, SIGTERM].iter().chain(supervisor::relays()))
        else {
            return;
        };
        std::thread::spawn(move || {
            let mut arrivals = supervisor::Arrivals::default();
            for received in signals.forever() {
                if let Some(signal) = arrivals.note(received) {
                    handle(signal, ctrl_c);
                }
            }
        });
    });
}

fn handle(signal: c_int, ctrl_c: CtrlC) {
    let mut state = STATE.lock();
    if let Some(script) = &state.script {
        script.cancel();
    }
    if signal == SIGINT && ctrl_c == CtrlC::StopsTheScript {
        return;
    }
    if state.script.is_none() || state.fatal.is_some() {
        die_of(signal);
    }
    state.fatal = Some(signal);
}

/// Names the token that a signal cancels. Without one, a fatal signal ends the process at once.
pub fn set_script(script: Option<CancelToken>) {
    STATE.lock().script = script;
}

/// Whether a signal has asked the process to end.
pub fn is_ending() -> bool {
    STATE.lock().fatal.is_some()
}

/// Dies of the signal that has asked the process to end, if there is one.
pub fn end_if_asked() {
    if let Some(signal) = STATE.lock().fatal {
        die_of(signal);
    }
}

pub fn die_of(signal: c_int) -> ! {
    let _ = emulate_default_handler(signal);
    std::process::exit(128 + signal);
}
