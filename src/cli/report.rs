//! What a command has to say, for a person or as JSON.

use std::io::{BufWriter, Write};
use std::process::ExitCode;
use std::sync::Mutex;

use manyworlds::{Code, Data, Error, Outcome, Result};
use serde::ser::{Serialize, SerializeMap, Serializer};

use crate::{hints, views};

/// How many of the numbers that JSON cannot hold a warning names.
const MAX_NAMED: usize = 5;

/// Why a line that a script printed could not be written, such as a full disk.
static LOST_OUTPUT: Mutex<Option<std::io::Error>> = Mutex::new(None);

/// Makes the command fail in the end, since a printer cannot fail the script.
pub fn note_lost_output(error: std::io::Error) {
    let _ = LOST_OUTPUT.lock().map(|mut lost| *lost = Some(error));
}

/// The result of one command.
pub struct Report {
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

impl From<Result<Data>> for Report {
    fn from(result: Result<Data>) -> Self {
        Self {
            result,
            output: String::new(),
            warnings: Vec::new(),
            text: None,
            diagnostics: Vec::new(),
            note: None,
            fields: Vec::new(),
            is_sized: false,
            seed: Seed::OfThisProcess,
        }
    }
}

impl From<Outcome> for Report {
    fn from(outcome: Outcome) -> Self {
        Self {
            output: outcome.output,
            warnings: outcome.warnings,
            ..outcome.result.into()
        }
    }
}

impl Report {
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
        match LOST_OUTPUT
            .lock()
            .ok()
            .and_then(|mut lost| lost.take())
            .map_or(written, Err)
        {
            Err(error) if error.kind() != std::io::ErrorKind::BrokenPipe => {
                let error = Error::new(
                    Code::Io,
                    format!("the output could not be written: {error}"),
                );
                let _ = writeln!(anstream::stderr(), "{}", error.render(true));
                ExitCode::FAILURE
            }
            _ if self.result.is_err() => ExitCode::FAILURE,
            _ => ExitCode::SUCCESS,
        }
    }

    fn write_json(&self, seed: u64) -> std::io::Result<()> {
        let mut stdout = BufWriter::new(std::io::stdout().lock());
        serde_json::to_writer(&mut stdout, &self.json(seed))?;
        writeln!(stdout).and_then(|()| stdout.flush())
    }

    /// Warnings and errors reach stderr whatever has become of stdout.
    pub fn write_for_person(&self) -> std::io::Result<()> {
        let (written, mut stderr) = (self.write_value(), anstream::stderr());
        for warning in self.warnings.iter().filter(|_| self.diagnostics.is_empty()) {
            writeln!(stderr, "{}", views::warning(warning))?;
        }
        if let Err(error) = &self.result {
            writeln!(stderr, "{}", hints::reworded(error).render(true))?;
        }
        self.diagnostics
            .iter()
            .try_for_each(|diagnostic| writeln!(stderr, "{diagnostic}"))?;
        self.note
            .iter()
            .try_for_each(|note| writeln!(stderr, "{}", views::dim(note)))?;
        written
    }

    fn write_value(&self) -> std::io::Result<()> {
        let mut stdout = BufWriter::new(std::io::stdout().lock());
        write!(stdout, "{}", views::for_stdout(&self.output))?;
        match (&self.text, &self.result) {
            (Some(text), _) => stdout
                .flush()
                .and_then(|()| writeln!(anstream::stdout(), "{text}"))?,
            (None, Ok(value)) if !value.is_unit() => {
                writeln!(stdout, "{}", views::for_stdout(value))?
            }
            (None, _) => {}
        }
        stdout.flush()
    }
}

struct Json<'a>(&'a Report, u64);

impl Serialize for Json<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let (Self(report, seed), mut object) = (self, serializer.serialize_map(None)?);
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
fn non_finite_warning(value: &Data) -> Option<String> {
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
    let place = |at: &manyworlds::Location| {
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
