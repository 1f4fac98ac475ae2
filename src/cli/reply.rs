//! A report once it is worded for its reader. It holds only text, so it can pass between processes.

pub mod model;

use std::io::Write;
use std::process::ExitCode;

use serde::{Deserialize, Serialize};

use crate::cli::report::{self, CommandReport};
use crate::cli::settings::{FrontEnd, Settings};

#[derive(Default, Serialize, Deserialize)]
pub struct CommandReply {
    pub is_failure: bool,
    /// What scripts printed, and for a person the value.
    pub script_text: String,
    /// Our own text, which for a person may hold ANSI styles.
    pub text: Option<String>,
    /// What is written exactly, in place of those two.
    #[serde(with = "serde_bytes")]
    pub bytes: Option<Vec<u8>>,
    /// The lines for stderr.
    pub remarks: String,
    /// The object of `--json`.
    pub json: Option<String>,
    /// What a piped REPL makes its one object of.
    pub entry: Option<EntryReply>,
    /// The answer to an inspection.
    pub names: Vec<String>,
}

#[derive(Serialize, Deserialize)]
pub struct EntryReply {
    /// The value or the error, as JSON.
    pub result: String,
    pub warnings: Vec<String>,
    /// What there is to say about the result: of an error its text, and of a value what JSON lost.
    pub comment: Option<String>,
}

impl CommandReply {
    pub fn of(mut report: CommandReport, settings: &Settings) -> Self {
        let names = std::mem::take(&mut report.names);
        let is_failure = report.result.is_err();
        let reply = match settings.front_end {
            FrontEnd::Mcp => model::of(report, settings.seed),
            _ if !settings.common.json => Self::for_person(report),
            FrontEnd::Repl => Self::of_entry(report),
            FrontEnd::CommandLine => Self {
                json: Some(to_json(&report.json(settings.seed))),
                ..Self::default()
            },
        };
        Self {
            is_failure,
            names,
            ..reply
        }
    }

    fn for_person(report: CommandReport) -> Self {
        let script_text = report.script_text().to_string();
        Self {
            script_text,
            remarks: report.remarks(),
            text: report.text,
            bytes: report.bytes,
            ..Self::default()
        }
    }

    fn of_entry(report: CommandReport) -> Self {
        let entry = match &report.result {
            Ok(value) => EntryReply {
                result: to_json(value),
                warnings: report.warnings,
                comment: report::non_finite_warning(value),
            },
            Err(error) => EntryReply {
                result: to_json(&report::error_json(error)),
                warnings: report.warnings,
                comment: Some(error.to_string()),
            },
        };
        Self {
            script_text: report.output,
            entry: Some(entry),
            ..Self::default()
        }
    }

    /// Warnings and errors reach stderr whatever has become of stdout.
    pub fn write(&self) -> std::io::Result<()> {
        let written = match (&self.json, &self.bytes) {
            (Some(json), _) => writeln!(std::io::stdout(), "{json}"),
            (None, Some(bytes)) => report::write_bytes(bytes),
            (None, None) => report::write_stdout(&self.script_text, self.text.as_deref()),
        };
        write!(anstream::stderr(), "{}", self.remarks).and(written)
    }

    pub fn deliver(&self) -> ExitCode {
        report::exit_status(self.write(), !self.is_failure)
    }
}

/// JSON has a form for every value that an evaluation can give.
pub fn to_json(value: &impl Serialize) -> String {
    serde_json::to_string(value).unwrap_or_else(|_| "null".into())
}
