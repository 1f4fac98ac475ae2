//! A shell command as the capability `tool::NAME`.

#[cfg(target_os = "linux")]
mod confine;
mod output;
mod scratch;
mod times;

use std::collections::BTreeMap;
use std::io;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::Arc;

use serde::de::IgnoredAny;
use serde_json::Value;

use super::config::Mistake;
use super::process::{Process, ProcessGroup, Tail, status_number};
use super::schema::{self, Schema};
use super::secrets::ApiKey;
use super::{bad_argument, names, tool_failed};
use crate::{Amounts, Call, Capability, Code, Data, Declaration, Error, Result};
use output::{CommandOutput, KEPT_BYTES, Running};
use scratch::ScratchPool;

/// The most characters of a description.
const MAX_DESCRIPTION: usize = 2000;

/// A shell command that scripts call as `tool::NAME(args...)`, with the effect class `"tool"`.
///
/// It gets the arguments as one JSON array on stdin. Without [`Self::files`], it writes its result
/// to stdout as one JSON value.
#[derive(Clone, Debug, PartialEq, serde::Serialize, serde::Deserialize)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct Tool {
    /// What `sh` runs.
    pub command: String,
    /// What `help` says of it.
    pub description: Option<String>,
    /// A JSON Schema of the array of arguments, or of an object that is the only argument.
    pub parameters: Option<Value>,
    /// What each call costs.
    #[serde(default)]
    pub cost: Amounts,
    /// Makes it run in a scratch copy of the selected world's files, and give
    /// `#{status, stdout, stderr}`.
    pub files: Option<FileAccess>,
    /// What else a confined command may read and run.
    #[serde(default)]
    pub read: Vec<PathBuf>,
    /// Variables for its environment. `${NAME}` in a value stands for one of ours.
    #[serde(default)]
    pub env: BTreeMap<String, String>,
    /// Whether a command with [`Self::files`] is confined to them, as it is by default.
    pub confine: Option<bool>,
    /// Whether a person must approve each call.
    #[serde(default)]
    pub approve: bool,
    /// Whether making a call twice does no more than making it once.
    #[serde(default)]
    pub idempotent: bool,
}

/// What becomes of the changes that a command makes to its copy of a world's files.
#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum FileAccess {
    /// They are dropped.
    Read,
    /// They become the world's, where a link to one of its files becomes a copy. Other links and special
    /// files are listed in the result's `skipped`.
    Write,
}

impl Tool {
    /// A free tool that runs `command`.
    pub fn new(command: &str) -> Self {
        Self {
            command: command.into(),
            description: None,
            parameters: None,
            cost: Amounts::new(),
            files: None,
            read: Vec::new(),
            env: BTreeMap::new(),
            confine: None,
            approve: false,
            idempotent: false,
        }
    }

    pub(super) fn validate(&self, name: &str) -> Result<(), Mistake> {
        if !names::is_word(name) {
            return Err(Mistake::new(
                "a name is a letter, then letters, digits and `_`",
            ));
        }
        if self.command.trim().is_empty() {
            return Err(Mistake::new("it is empty").within("command"));
        }
        super::config::require_positive(&self.cost).map_err(|mistake| mistake.within("cost"))?;
        if let Some(parameters) = &self.parameters {
            Schema::new(parameters).map_err(|why| Mistake::new(why).within("parameters"))?;
        }
        let of_confinement = [
            ("read", !self.read.is_empty()),
            ("confine", self.confine.is_some()),
        ];
        for (key, is_given) in of_confinement {
            if is_given && self.files.is_none() {
                let why = "only a tool with `files` is confined: add that, or leave this out";
                return Err(Mistake::new(why).within(key));
            }
        }
        Ok(())
    }

    /// The schema of the only argument, if that is a map.
    fn map_parameter(&self) -> Option<&Value> {
        let parameters = self.parameters.as_ref();
        parameters.filter(|schema| schema["type"] == "object")
    }

    fn declaration(&self, name: &str) -> Declaration {
        let mut doc = match (&self.description, self.files) {
            (Some(description), _) => names::one_line(description, MAX_DESCRIPTION),
            (None, Some(_)) => "A command of the host's.".into(),
            (None, None) => "A command of the host's. It gets the arguments as a JSON array, and its JSON output is the result.".into(),
        };
        if doc.ends_with(char::is_alphanumeric) {
            doc.push('.');
        }
        if let Some(access) = self.files {
            doc += match access {
                FileAccess::Read => " It reads this world's files,",
                FileAccess::Write => " It may change this world's files,",
            };
            doc += " and gives `#{status, stdout, stderr}`.";
            if access == FileAccess::Write {
                doc += " If it makes what a world cannot hold, `skipped` lists that.";
            }
        }
        let mut declaration = Declaration::new(&format!("tool::{name}(args...)"), &doc);
        if let Some(schema) = self.map_parameter() {
            declaration.signature = format!("tool::{name}(parameters?)");
            schema::declare_fields(&mut declaration, schema);
        } else if let Some(schema) = &self.parameters {
            declaration.doc += &format!(" The array of its arguments has the schema {schema}.");
        }
        declaration.cost = self.cost.clone();
        declaration.needs_approval = self.approve;
        // A confined command that only reads can change nothing.
        let is_read_only = self.files == Some(FileAccess::Read) && self.confine != Some(false);
        declaration.is_idempotent = self.idempotent || is_read_only;
        declaration.effect("tool")
    }

    pub(super) fn capability(&self, name: &str, key: &ApiKey) -> Result<Capability> {
        let schema = self.parameters.as_ref().map(Schema::new);
        let runner = Runner {
            name: format!("`tool::{name}`"),
            tool: self.clone(),
            schema: schema.transpose().map_err(bad_argument)?,
            key: key.clone(),
            copies: ScratchPool::default(),
        };
        let runner = Arc::new(runner);
        let checker = runner.clone();
        let serve = move |call: Call, _: IgnoredAny| runner.serve(&call);
        let check = move |args: &[Data]| checker.input(args).map(drop);
        Ok(Capability::blocking(self.declaration(name), serve).checking(check))
    }
}

/// Serves the calls of one tool.
struct Runner {
    /// As messages write it.
    name: String,
    tool: Tool,
    schema: Option<Schema>,
    key: ApiKey,
    copies: ScratchPool,
}

impl Runner {
    fn serve(&self, call: &Call) -> Result<Data> {
        let input = self
            .input(call.args())
            .map_err(|error| self.unpaid(call, error))?;
        match self.tool.files {
            None => self.exchange_json(call, input),
            Some(access) => self.run_on_files(call, input, access),
        }
    }

    /// Nothing ran, so nothing is owed.
    fn unpaid(&self, call: &Call, error: Error) -> Error {
        for resource in self.tool.cost.keys() {
            call.report_cost(resource, 0);
        }
        error
    }

    /// The arguments as a line of JSON, once they have been checked.
    fn input(&self, args: &[Data]) -> Result<Vec<u8>> {
        let takes_map = self.tool.map_parameter().is_some();
        let args = match args {
            [] if takes_map => Data::from_iter([Data::map::<&str, Data>([])]),
            args => args.iter().cloned().collect(),
        };
        if let Some(schema) = &self.schema {
            let args: Value = args.to()?;
            let checked = if takes_map { &args[0] } else { &args };
            schema.check(checked).map_err(|why| {
                bad_argument(format!("the arguments of {} are wrong: {why}", self.name))
                    .with_hint("`help(\"tool\")` shows what each tool takes")
            })?;
        }
        let mut input = serde_json::to_vec(&args).map_err(io::Error::from)?;
        input.push(b'\n');
        Ok(input)
    }

    fn exchange_json(&self, call: &Call, input: Vec<u8>) -> Result<Data> {
        let running = self
            .start(call, input, None)
            .map_err(|why| self.not_started(call, &why))?;
        let output = running.finish(&self.name, call, Tail::new(usize::MAX))?;
        if !output.status.success() {
            return Err(self.failure(&format!("failed ({})", output.status), &output));
        }
        self.read_result(call, &output)
            .map_err(Error::with_lost_result)
    }

    fn read_result(&self, call: &Call, output: &CommandOutput) -> Result<Data> {
        // Reading counts the text again.
        call.hold_memory(0)?;
        let json = self.key.hide_in_bytes(output.stdout.bytes());
        call.read_json(&*json).map_err(|error| {
            if error.code() != Code::ToolFailed {
                return error;
            }
            let hint =
                "a tool must write one JSON value to stdout, such as `null` or a quoted string";
            self.failure(&format!("wrote {}", error.message()), output)
                .with_hint(hint)
        })
    }

    fn failure(&self, what: &str, output: &CommandOutput) -> Error {
        let message = format!("{} {what}{}", self.name, output.stderr.quote());
        tool_failed(self.key.hide(&message))
            .with_field("status", status_number(output.status))
            .with_field("stdout", self.key.hide(&output.stdout.text()))
            .with_field("stderr", self.key.hide(&output.stderr.text()))
    }

    fn not_started(&self, call: &Call, why: &io::Error) -> Error {
        self.unpaid(
            call,
            tool_failed(format!("{} could not start: {why}", self.name)),
        )
    }

    fn run_on_files(&self, call: &Call, input: Vec<u8>, access: FileAccess) -> Result<Data> {
        // A copy goes back to the pool only after a call that succeeded, when its state is known.
        let mut copy = self
            .copies
            .take(&self.key.environment)
            .map_err(|why| self.not_started(call, &why))?;
        copy.fill(call).map_err(|error| self.unpaid(call, error))?;
        let running = self.start(call, input, Some(copy.folder()));
        let running = running.map_err(|why| self.not_started(call, &why))?;
        let output = running.finish(&self.name, call, Tail::new(KEPT_BYTES))?;
        let skipped = copy.settle(call, access).map_err(Error::with_lost_result)?;
        self.copies.give_back(copy);
        let mut fields = vec![
            ("status", Data::from(status_number(output.status))),
            ("stdout", self.key.hide(&output.stdout.text()).into()),
            ("stderr", self.key.hide(&output.stderr.text()).into()),
        ];
        if !skipped.is_empty() {
            fields.push(("skipped", skipped.into_iter().map(Data::from).collect()));
        }
        Ok(Data::map(fields))
    }

    /// Starts the command, in `copy` if it works on a world's files.
    fn start(&self, call: &Call, input: Vec<u8>, copy: Option<&Path>) -> io::Result<Running> {
        let group = ProcessGroup::new()?;
        if let Some(copy) = copy
            && self.tool.confine != Some(false)
        {
            return self.start_confined(call, group, input, copy);
        }
        let mut command = self.key.environment.shell(&self.tool.command);
        self.key.withhold_from(&mut command);
        self.add_environment(&mut command, call)?;
        if let Some(copy) = copy {
            command.current_dir(copy);
        }
        group.enrol(&mut command);
        Ok(Running {
            process: Process(command.spawn()?),
            group,
            input,
        })
    }

    #[cfg(target_os = "linux")]
    fn start_confined(
        &self,
        call: &Call,
        group: ProcessGroup,
        mut input: Vec<u8>,
        copy: &Path,
    ) -> io::Result<Running> {
        let confinement = confine::Confinement::new(copy, &self.tool.read, &self.key.environment)?;
        let mut command = confinement.command(&self.tool.command);
        self.add_environment(&mut command, call)?;
        let process = confinement.spawn(command, &group)?;
        input.insert(0, confine::GO_AHEAD);
        Ok(Running {
            group,
            process,
            input,
        })
    }

    #[cfg(not(target_os = "linux"))]
    fn start_confined(
        &self,
        _: &Call,
        _: ProcessGroup,
        _: Vec<u8>,
        _: &Path,
    ) -> io::Result<Running> {
        Err(io::Error::other(
            "only Linux can confine it; `confine = false` runs it with all of your rights",
        ))
    }

    fn add_environment(&self, command: &mut Command, call: &Call) -> io::Result<()> {
        for (name, value) in &self.tool.env {
            command.env(name, self.key.expand(value).map_err(io::Error::other)?);
        }
        command.env("MANYWORLDS_CALL", call.key());
        Ok(())
    }
}
