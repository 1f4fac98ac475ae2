//! `eval`, and the constants of `--data`, which each world gets once.

use crate::{Code, Data, Result, Script};

use super::Executor;
use crate::cli::command::EvalArguments;
use crate::cli::report::CommandReport;
use crate::cli::settings::FrontEnd;
use crate::cli::{check, values};

impl Executor<'_> {
    fn lacks_data(&self) -> bool {
        !self.settings().common.data.is_empty()
            && !self.session.with_data.lock().contains(&self.world.id())
    }

    /// `script`, as it is evaluated in the selected world.
    pub(super) fn prepared(&self, mut script: Script) -> Script {
        if self.lacks_data() {
            script = self.settings().common.with_data(script);
        }
        script.cancelled_by(self.stop)
    }

    pub(super) fn select(&self) -> Result<()> {
        // This fails for a world that is settled.
        self.world.balance()?;
        if self.lacks_data() {
            self.world.eval(self.prepared(Script::new("")))?;
            self.session.with_data.lock().insert(self.world.id());
        }
        Ok(())
    }

    pub(super) fn eval(&self, arguments: &EvalArguments) -> Result<CommandReport> {
        let mut script = self.prepared(arguments.code.script()?);
        for (name, value) in &arguments.inputs {
            script = script.input(name, Data::from_serde(value)?);
        }
        let mut report = match self.front_end() {
            FrontEnd::CommandLine => {
                self.settings().fund_script(&self.world, &script)?;
                self.evaluate(script)
            }
            FrontEnd::Repl => self.evaluate_undoably(script)?,
            FrontEnd::Mcp => self.evaluate(script),
        };
        if arguments.hides_value {
            report.result = report.result.map(|_| Data::UNIT);
            report.text = None;
        }
        Ok(report)
    }

    fn evaluate(&self, script: Script) -> CommandReport {
        let world = &self.world;
        let report = check::with_warnings(world, script, |script| world.evaluate(script));
        if report.result.is_ok() && self.lacks_data() {
            self.session.with_data.lock().insert(world.id());
        }
        report
    }

    fn evaluate_undoably(&self, script: Script) -> Result<CommandReport> {
        let before = self.world.checkpoint()?;
        let mut report = self.evaluate(script);
        let mut undo_log = self.session.undo_log.lock();
        match &report.result {
            Ok(value) if !value.is_unit() && !self.settings().common.json => {
                report.text = Some(values::show(value));
            }
            // Old states count against the limit, and nothing else could free them.
            Err(error) if error.code() == Code::LimitMemory && !undo_log.is_empty() => {
                undo_log.clear();
                let note = "the states kept for :undo are now freed, so the entry may fit if you try again";
                report.note = Some(note.into());
            }
            _ => {}
        }
        undo_log.note(&self.world, before);
        Ok(report)
    }
}
