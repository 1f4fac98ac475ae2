//! What a command has to say, for a person or as JSON.

use std::fmt::Display;
use std::io::{BufWriter, IsTerminal, Write};
use std::process::ExitCode;
use std::sync::Mutex;

use crate::{Code, Data, Error, Outcome, Result};
use serde::ser::{Serialize, SerializeMap, Serializer};

use crate::cli::{hints, views};

/// How many of the numbers that JSON cannot hold a warning names.
const MAX_NAMED: usize = 5;

/// Why a line that a script printed could not be written, such as a full disk.
static LOST_OUTPUT: Mutex<Option<std::io::Error>> = Mutex::new(None);

/// Makes the command fail in the end, since a printer cannot fail the script.
pub fn note_lost_output(error: std::io::Error) {
    let _ = LOST_OUTPUT.lock().map(|mut lost| *lost = Some(error));
}

/// The result of one command.
pub struct CommandReport {
    pub result: Result<Data>,
    /// What scripts printed, unless it has been shown already.
    pub output: String,
    pub warnings: Vec<String>,
    /// What a person sees in place of the value. It may hold ANSI styles.
    pub text: Option<String>,
    /// What a person sees in place of the warnings, after the error. Each may hold ANSI styles.
    pub diagnostics: Vec<String>,
    /// What a person may do next.
    pub note: Option<String>,
    /// What is written to stdout exactly, in place of the value.
    pub bytes: Option<Vec<u8>>,
    /// The answer to an inspection, which the front end uses and does not show.
    pub names: Vec<String>,
    /// More fields of the JSON object.
    pub fields: Vec<(&'static str, Data)>,
    /// Whether its maker has already cut it down for a model, so that it must not be cut again.
    pub is_sized: bool,
    pub seed: Seed,
}

/// Which seed the work drew from.
#[derive(Clone, Copy)]
pub enum Seed {
    OfThisProcess,
    /// That of the process that began a Run, if it is known.
    OfTheRun(Option<u64>),
}

impl From<Result<Data>> for CommandReport {
    fn from(result: Result<Data>) -> Self {
        Self {
            result,
            output: String::new(),
            warnings: Vec::new(),
            text: None,
            diagnostics: Vec::new(),
            note: None,
            names: Vec::new(),
            bytes: None,
            fields: Vec::new(),
            is_sized: false,
            seed: Seed::OfThisProcess,
        }
    }
}

impl From<Error> for CommandReport {
    fn from(error: Error) -> Self {
        Err(error).into()
    }
}

impl From<Outcome> for CommandReport {
    fn from(outcome: Outcome) -> Self {
        Self {
            output: outcome.output,
            warnings: outcome.warnings,
            ..outcome.result.into()
        }
    }
}

impl CommandReport {
    /// A value, with the text that a person sees instead.
    pub fn new(value: Data, text: String) -> Self {
        Self {
            text: Some(text),
            ..Ok(value).into()
        }
    }

    #[must_use]
    pub fn with(mut self, field: &'static str, value: impl Into<Data>) -> Self {
        self.fields.push((field, value.into()));
        self
    }

    /// The object of `--json`.
    pub fn json(&self, seed: u64) -> impl Serialize {
        Json(self, seed)
    }

    /// Writes the report. A closed pipe is no failure.
    pub fn deliver(&self, as_json: bool, seed: u64) -> ExitCode {
        let written = if as_json {
            self.write_json(seed)
        } else {
            self.write_for_person()
        };
        exit_status(written, self.result.is_ok())
    }

    fn write_json(&self, seed: u64) -> std::io::Result<()> {
        let mut stdout = BufWriter::new(std::io::stdout().lock());
        serde_json::to_writer(&mut stdout, &self.json(seed))?;
        writeln!(stdout).and_then(|()| stdout.flush())
    }

    fn write_for_person(&self) -> std::io::Result<()> {
        let written = match &self.bytes {
            Some(bytes) => write_bytes(bytes),
            None => write_stdout(self.script_text(), self.text.as_deref()),
        };
        write!(anstream::stderr(), "{}", self.remarks()).and(written)
    }

    /// What scripts printed, and the value unless something is shown in its place.
    pub fn script_text(&self) -> impl Display {
        std::fmt::from_fn(|f| {
            f.write_str(&self.output)?;
            match &self.result {
                Ok(value) if !value.is_unit() && self.text.is_none() && self.bytes.is_none() => {
                    writeln!(f, "{value}")
                }
                _ => Ok(()),
            }
        })
    }

    /// The lines for stderr, which may hold ANSI styles.
    pub fn remarks(&self) -> String {
        let mut lines = Vec::new();
        if self.diagnostics.is_empty() {
            lines.extend(self.warnings.iter().map(|it| views::warning(it)));
        }
        if let Err(error) = &self.result {
            lines.push(hints::reworded(error).render(true));
        }
        lines.extend(self.diagnostics.iter().cloned());
        lines.extend(self.note.as_deref().map(views::dim));
        lines.into_iter().map(|line| line + "\n").collect()
    }
}

/// Writes a script's own text, and then ours.
pub fn write_stdout(script_text: impl Display, text: Option<&str>) -> std::io::Result<()> {
    let mut stdout = BufWriter::new(std::io::stdout().lock());
    write!(stdout, "{}", views::for_stdout(script_text))?;
    stdout.flush()?;
    match text {
        Some(text) => writeln!(anstream::stdout(), "{text}"),
        None => Ok(()),
    }
}

/// Writes bytes as they are, unless they could steer a terminal.
pub fn write_bytes(bytes: &[u8]) -> std::io::Result<()> {
    let mut stdout = std::io::stdout();
    if stdout.is_terminal() {
        return write_stdout(String::from_utf8_lossy(bytes), None);
    }
    stdout.write_all(bytes)?;
    stdout.flush()
}

/// The status of a command whose answer has been `written`. A closed pipe is no failure.
pub fn exit_status(written: std::io::Result<()>, has_succeeded: bool) -> ExitCode {
    let lost = LOST_OUTPUT.lock().ok().and_then(|mut lost| lost.take());
    if let Some(error) = lost.or(written.err())
        && error.kind() != std::io::ErrorKind::BrokenPipe
    {
        let message = format!("the output could not be written: {error}");
        let error = Error::new(Code::Io, message);
        let _ = writeln!(anstream::stderr(), "{}", error.render(true));
        return ExitCode::FAILURE;
    }
    if has_succeeded {
        ExitCode::SUCCESS
    } else {
        ExitCode::FAILURE
    }
}

struct Json<'a>(&'a CommandReport, u64);

impl Serialize for Json<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let Self(report, seed) = self;
        let mut object = serializer.serialize_map(None)?;
        match &report.result {
            Ok(value) => object.serialize_entry("value", value)?,
            Err(error) => object.serialize_entry("error", &error_json(error))?,
        }
        object.serialize_entry("output", &report.output)?;
        match &report.seed {
            Seed::OfThisProcess => object.serialize_entry("seed", seed)?,
            Seed::OfTheRun(seed) => object.serialize_entry("seed", seed)?,
        }
        let mut warnings = report.warnings.clone();
        warnings.extend(report.result.as_ref().ok().and_then(non_finite_warning));
        if !warnings.is_empty() {
            object.serialize_entry("warnings", &warnings)?;
        }
        report
            .fields
            .iter()
            .try_for_each(|(field, value)| object.serialize_entry(field, value))?;
        object.end()
    }
}

/// Says which numbers of `value` JSON cannot hold.
pub fn non_finite_warning(value: &Data) -> Option<String> {
    let mut found = Vec::new();
    find_non_finite(value, &mut Vec::new(), &mut found);
    let more = if found.len() > MAX_NAMED {
        ", and more"
    } else {
        ""
    };
    found.truncate(MAX_NAMED);
    let list = found.join(", ");
    (!found.is_empty())
        .then(|| format!("JSON has no NaN or infinity, so these are null: {list}{more}"))
}

/// Adds to `found` the first few, as in `value["a"][0] = NaN`. `path` leads to `value`.
fn find_non_finite(value: &Data, path: &mut Vec<Data>, found: &mut Vec<String>) {
    if let Some(number) = value.as_float().filter(|number| !number.is_finite()) {
        let steps = String::from_iter(path.iter().map(|step| format!("[{}]", step.preview(60))));
        found.push(format!("value{steps} = {number}"));
    }
    let items = (0_i64..).map(Data::from).zip(value.items());
    let fields = value.entries().map(|(name, part)| (name.into(), part));
    for (step, part) in items.chain(fields) {
        if found.len() > MAX_NAMED {
            return;
        }
        path.push(step);
        find_non_finite(&part, path, found);
        path.pop();
    }
}

pub fn error_json(error: &Error) -> serde_json::Value {
    let place = |at: &crate::Location| {
        serde_json::json!({
            "source": at.source.name(), "line": at.line, "column": at.column, "function": at.function, "within": at.within,
        })
    };
    serde_json::json!({
        "code": error.code().to_string(),
        "message": error.message(),
        "line": error.location().map(|at| at.line),
        "column": error.location().map(|at| at.column),
        "hint": hints::reworded(error).hint(),
        "backtrace": Vec::from_iter(error.backtrace().iter().map(place)),
    })
}
