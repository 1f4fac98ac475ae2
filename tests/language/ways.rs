//! A script must end as in stock Rhai when it is run fresh, and in these three ways: copied at its
//! pauses, resampled among particles that have drifted apart, and reopened from a home.

use std::path::Path;
use std::sync::{Arc, Mutex};

use manyworlds::{CancelToken, Code, RunOptions, Script, Settle, World};

use crate::language::oracle::{self, End, Oracle};

/// How a script says that it may be interrupted.
pub const PAUSE: &str = "savepoint(0, ())";

/// A pause observes a random number of times, so each particle soon rests somewhere else.
const DRIFTING_PAUSE: &str =
    "fn pause() { while sample(bernoulli(0.4)) { factor(sample(normal(0, 1))); } }\n";

/// A home refuses some values, and then the script runs on. The next call notices the interruption.
const STORING_PAUSE: &str = "fn pause() { \
    if !is_due() { return; } \
    try { savepoint(0); } catch { return; } \
    interrupt(); is_due(); return; }\n";

const IDLE_PAUSE: &str = "fn pause() {}\n";

/// How often each way had something to compare, and where it differed.
#[derive(Default)]
pub struct Tally {
    pub copies: usize,
    pub resampled: usize,
    pub reopened: usize,
    pub differences: Vec<String>,
}

impl Tally {
    pub fn copied(&mut self, oracle: &Oracle, script: &str, expected: &End) {
        let ends = oracle.forked(script);
        self.copies += ends.len() - 1;
        self.compare("copied", script, expected, ends);
    }

    /// Runs the script's statements as a model, unless in stock Rhai that changes their value.
    pub fn resampled(&mut self, oracle: &Oracle, script: &str) {
        let (functions, statements) = split_functions(oracle, &script.replace(PAUSE, "pause()"));
        let model = format!(
            "{functions}
             let model = || {{
                 try {{ return [(|| {{ {statements}\n }}).call()]; }}
                 catch (error) {{ return #{{error: caught(error)}}; }}
             }};"
        );
        let called = format!("{IDLE_PAUSE}{model} model.call()");
        let Some((expected @ End::Value(_), _)) = oracle.expected(&called) else {
            return;
        };
        if let Some((End::Value(value), _)) = oracle.expected(script)
            && expected != End::Value(format!("[{value}]"))
        {
            return;
        }
        let options = r#"#{resample_threshold: 1.0, world_policy: "fork"}"#;
        let inferred =
            format!("{DRIFTING_PAUSE}{model} infer::smc_infer(model, 6, {options}).values");
        self.resampled += 1;
        self.compare("resampled", &inferred, &expected, oracle.items(&inferred));
    }

    /// Stops each script in a Run at the pause with its number, from 0. Then a new host opens the
    /// home and resumes them all.
    pub fn reopened(&mut self, oracle: &Oracle, scripts: &[(String, usize)]) {
        let home = tempfile::tempdir().unwrap();
        let interrupter = Interrupter::default();
        let main = interrupter.open(home.path());
        oracle::write_modules(&main);
        let mut stopped = Vec::new();
        for (number, (script, pause)) in scripts.iter().enumerate() {
            let script = script.replace(PAUSE, "pause()");
            let Some(expected) = oracle.expected(&format!("{IDLE_PAUSE}{script}")) else {
                continue;
            };
            let script = format!("{STORING_PAUSE}{script}");
            let name = format!("run-{number}");
            let token = interrupter.arm(*pause);
            let options = RunOptions::new().name(&name).settle(Settle::Discard);
            let outcome = main.run(Script::new(&script).cancelled_by(&token), &options);
            if outcome
                .result
                .is_err_and(|error| error.code() == Code::Cancelled)
            {
                stopped.push((name, script, expected, outcome.output));
            }
        }
        drop(main);

        let main = Interrupter::default().open(home.path());
        for (name, script, expected, printed_before) in stopped {
            let (end, printed) = oracle.ending(main.resume(&name));
            let actual = (end, printed_before + printed.as_str());
            self.reopened += 1;
            self.differences
                .extend(oracle::mismatch(&script, &expected, &actual));
        }
    }

    fn compare(&mut self, way: &str, script: &str, expected: &End, ends: Vec<End>) {
        // Only data comes out of a world, and anything else is written between angle brackets.
        let is_not_data = |end: &End| matches!(end, End::Other(why) if why.starts_with("not_data"));
        let agrees = |end: &End| {
            end == expected || (is_not_data(end) && format!("{expected:?}").contains('<'))
        };
        if let Some(odd) = ends.iter().find(|end| !agrees(end)) {
            self.differences
                .push(format!("{script}\n  stock: {expected:?}\n  {way}: {odd:?}"));
        }
    }
}

/// The definitions of a script's functions, and the rest of it.
fn split_functions(oracle: &Oracle, script: &str) -> (String, String) {
    let mut functions = String::new();
    let mut statements = String::new();
    let mut rest = script;
    while let Some(keyword) = rest.find("fn ") {
        let start = rest[..keyword]
            .strip_suffix("private ")
            .map_or(keyword, str::len);
        let ends = rest.match_indices('}').map(|(at, _)| at + 1);
        let mut ends = ends.filter(|&end| end > start);
        let Some(end) = ends.find(|&end| oracle.parses(&rest[start..end])) else {
            break;
        };
        statements += &rest[..start];
        functions += &rest[start..end];
        rest = &rest[end..];
    }
    (functions, statements + rest)
}

/// Cancels a Run at one of its pauses, once it is armed.
#[derive(Clone, Default)]
struct Interrupter(Arc<Mutex<Countdown>>);

#[derive(Default)]
struct Countdown {
    pauses: Option<usize>,
    token: CancelToken,
}

impl Interrupter {
    fn open(&self, home: &Path) -> World {
        let counter = self.clone();
        let canceller = self.clone();
        let builder = oracle::builder().home(home).engine(|engine| {
            engine.register_fn("is_due", move || counter.is_due());
            engine.register_fn("interrupt", move || {
                canceller.0.lock().unwrap().token.cancel()
            });
        });
        builder.build().unwrap().main().unwrap()
    }

    fn arm(&self, pauses: usize) -> CancelToken {
        let token = CancelToken::new();
        *self.0.lock().unwrap() = Countdown {
            pauses: Some(pauses),
            token: token.clone(),
        };
        token
    }

    fn is_due(&self) -> bool {
        let mut countdown = self.0.lock().unwrap();
        let left = countdown.pauses;
        countdown.pauses = left.and_then(|left| left.checked_sub(1));
        left == Some(0)
    }
}
