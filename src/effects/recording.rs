//! Recordings: an evaluation's live calls as JSON Lines, and answering calls from them.
//!
//! The first line has the seed, the host's live capabilities and the money that the script began
//! with. Each other line is one call, in the order in which they ended, or what `help` said.

use std::collections::{BTreeMap, HashMap, VecDeque};
use std::io::{BufRead, Write};

use parking_lot::Mutex;
use serde::{Deserialize, Serialize};

use super::Response;
use super::dispatch::show_call;
use super::encoding::{decode, encode};
use super::response::Changes;
use crate::error::{Code, Error, Result};
use crate::value::{Data, Value};
use crate::worlds::{Amounts, CallPosition};

const FORMAT: u32 = 1;

/// The first line.
#[derive(Clone, Serialize, Deserialize)]
pub struct RecordingHeader {
    recording: u32,
    pub seed: u64,
    /// The effect classes of each live capability, by its signature.
    pub capabilities: BTreeMap<String, Vec<String>>,
    #[serde(default)]
    money: Amounts,
}

/// Writes a recording.
pub struct Recorder(Mutex<RecorderState>);

struct RecorderState {
    sink: Box<dyn Write + Send>,
    /// Until it is written.
    header: Option<RecordingHeader>,
}

impl RecorderState {
    /// Writes whole lines, so that a crash leaves a recording of the calls so far.
    fn write_line(&mut self, mut line: String) -> Result<()> {
        line.push('\n');
        let written = self.sink.write_all(line.as_bytes());
        written.and_then(|()| self.sink.flush()).map_err(|error| {
            let error = Error::from(error).about("the recording cannot be written");
            error.beyond_level(0)
        })
    }
}

impl Recorder {
    pub fn new(
        sink: Box<dyn Write + Send>,
        seed: u64,
        capabilities: BTreeMap<String, Vec<String>>,
    ) -> Self {
        let header = RecordingHeader {
            recording: FORMAT,
            seed,
            capabilities,
            money: Amounts::new(),
        };
        Self(Mutex::new(RecorderState {
            sink,
            header: Some(header),
        }))
    }

    /// Writes the first line, unless an earlier evaluation has. A resumed Run has a `seed` of its own.
    pub(super) fn begin(&self, money: &Amounts, seed: Option<u64>) -> Result<()> {
        let mut state = self.0.lock();
        let Some(mut header) = state.header.take() else {
            return Ok(());
        };
        header.money = money.clone();
        header.seed = seed.unwrap_or(header.seed);
        let line = serde_json::to_string(&header).map_err(std::io::Error::from)?;
        state.write_line(line)
    }

    pub(super) fn add(
        &self,
        position: CallPosition,
        name: &str,
        args: &Value,
        response: &Response,
    ) -> Result<()> {
        let outcome = match &response.result {
            Ok(_) => "result",
            Err(_) => "error",
        };
        let mut fields = vec![
            ("call", Value::from(position.to_string())),
            ("tool", name.into()),
            ("args", args.clone()),
            (outcome, response.value()),
        ];
        if let Some(level) = response.result.as_ref().err().and_then(Error::limit_level) {
            fields.push(("limit_level", i64::from(level).into()));
        }
        if !response.cost.is_empty() {
            fields.push(("cost", Data::map(response.cost.clone()).0));
        }
        match response.changes.as_ref().map(Changes::to_value) {
            Some(Value::Unit) => {}
            Some(changes) => fields.push(("changes", changes)),
            None => fields.push(("changes", false.into())),
        }
        let field = |(name, value): &(&str, Value)| format!("\"{name}\":{}", encode(value));
        let fields = Vec::from_iter(fields.iter().map(field));
        self.0
            .lock()
            .write_line(format!("{{{}}}", fields.join(",")))
    }
}

/// A recording that has been read. Each of its calls answers once.
pub struct Replay {
    pub header: RecordingHeader,
    /// The lines by position. A host's Runs each start from the same one.
    lines: Mutex<HashMap<String, VecDeque<String>>>,
}

fn malformed(line: usize, why: impl std::fmt::Display) -> Error {
    let message = format!("line {line} of the recording is wrong: {why}");
    Error::new(Code::BadFile, message).with_hint("record it again")
}

/// What every line of a call must have.
#[derive(Deserialize)]
struct LineStart {
    call: String,
    #[serde(rename = "tool")]
    _tool: String,
}

impl Replay {
    pub fn read(source: impl BufRead) -> Result<Self> {
        let mut header = None::<RecordingHeader>;
        let mut lines = HashMap::<String, VecDeque<String>>::new();
        for (number, line) in (1..).zip(source.lines()) {
            let line = line.map_err(|error| malformed(number, error))?;
            let line = line.trim_start_matches('\u{feff}').trim();
            if line.is_empty() {
                continue;
            }
            let malformed = |error| malformed(number, error);
            if header.is_none() {
                header = Some(serde_json::from_str(line).map_err(malformed)?);
                continue;
            }
            let start: LineStart = serde_json::from_str(line).map_err(malformed)?;
            lines.entry(start.call).or_default().push_back(line.into());
        }
        let header = header.ok_or_else(|| malformed(1, "it is empty"))?;
        if header.recording != FORMAT {
            let why = format!("it has format {}, not {FORMAT}", header.recording);
            return Err(malformed(1, why));
        }
        Ok(Self {
            header,
            lines: Mutex::new(lines),
        })
    }

    /// What the recorded script began with, beyond what is `held`.
    pub(super) fn money_beyond(&self, held: &Amounts) -> Amounts {
        let mut lacking = self.header.money.clone();
        lacking.retain(|resource, amount| {
            *amount = amount.saturating_sub(held.get(resource).copied().unwrap_or(0));
            *amount > 0
        });
        lacking
    }

    pub(super) fn answer(
        &self,
        position: CallPosition,
        name: &str,
        args: &Value,
    ) -> Result<Response> {
        let encoded = encode(args);
        let mut lines = self.lines.lock();
        let candidates = lines.entry(position.to_string()).or_default();
        let mut expected = None;
        for (at, line) in candidates.iter().enumerate() {
            let line = Data(decode(line)?);
            let [tool, recorded] = ["tool", "args"].map(|key| line.get(key).unwrap_or_default());
            if tool.as_str() == Some(name) && encode(&recorded.0) == encoded {
                candidates.remove(at);
                return response_in(&line, name);
            }
            expected
                .get_or_insert_with(|| format!("`{}`", show_call(&tool.to_string(), &recorded.0)));
        }
        let expected = expected.unwrap_or_else(|| "no call here".into());
        let made = show_call(name, args);
        let message = format!("the recording expected {expected}, but the script made `{made}`");
        Err(unanswerable(message).with_hint("record it again, if the script is meant to differ"))
    }
}

/// No script may catch it, since a test would then pass without its recording.
fn unanswerable(message: String) -> Error {
    Error::new(Code::ReplayDiverged, message).beyond_level(0)
}

fn response_in(line: &Data, name: &str) -> Result<Response> {
    let changes = line.get("changes").unwrap_or_default();
    if changes.as_bool().is_some() {
        let message = format!("`{name}` wrote to a system that a recording cannot hold");
        return Err(unanswerable(message).with_hint("answer it with a stub"));
    }
    let result = match line.get("error") {
        Some(caught) => {
            let error = Error::from_caught(&caught.0);
            Err(match line.get("limit_level") {
                Some(level) => error.beyond_level(level.to()?),
                None => error,
            })
        }
        None => Ok(line.get("result").unwrap_or_default().0),
    };
    let cost = line.get("cost").map(|cost| cost.to()).transpose()?;
    Ok(Response {
        result,
        changes: Some(Changes::from_value(changes.0)),
        cost: cost.unwrap_or_default(),
    })
}
