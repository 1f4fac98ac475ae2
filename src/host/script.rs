//! A script, with what it is given.

use std::path::PathBuf;
use std::sync::{Arc, Weak};

use super::{Host, Shared};
use crate::diagnose;
use crate::error::{Error, Result};
use crate::formats::files;
use crate::formats::options::DataOptions;
use crate::interp::Program;
use crate::limits::{CancelToken, Meter};
use crate::runtime::{Confirmation, Output, Task};
use crate::value::{Data, Text, Value};

/// Source text with its name, its inputs and perhaps a cancel token. Text converts into one, so
/// `world.eval("1 + 1")` works. It is cheap to clone.
#[derive(Clone)]
#[must_use]
pub struct Script {
    name: Arc<str>,
    text: Arc<str>,
    /// Code calls capabilities by number, so it is good for one host only.
    compiled: Option<(Weak<Shared>, Arc<Program>)>,
    inputs: Vec<(Text, Input)>,
    pub(super) cancel: Option<CancelToken>,
    pub(super) confirm: Option<Confirmation>,
}

#[derive(Clone)]
enum Input {
    Variable(Data),
    Constant(Data),
    File(PathBuf, Arc<DataOptions>),
}

impl Script {
    /// A script that errors call `<eval>`.
    pub fn new(text: &str) -> Self {
        Self {
            name: "<eval>".into(),
            text: text.into(),
            compiled: None,
            inputs: Vec::new(),
            cancel: None,
            confirm: None,
        }
    }

    /// Sets what errors call the script, such as its file's name.
    pub fn named(self, name: &str) -> Self {
        Self {
            name: name.into(),
            compiled: None,
            ..self
        }
    }

    /// What errors call the script.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// The source text.
    pub fn text(&self) -> &str {
        &self.text
    }

    /// Defines a variable before the script starts.
    pub fn input(self, name: &str, value: impl Into<Data>) -> Self {
        self.with(name, Input::Variable(value.into()))
    }

    /// Defines a constant before the script starts. Functions reach it as `global::name`.
    pub fn constant(self, name: &str, value: impl Into<Data>) -> Self {
        self.with(name, Input::Constant(value.into()))
    }

    /// Defines a constant from a CSV, TSV, JSON, JSON Lines or text file, which is read under the limits.
    pub fn data_file(self, name: &str, path: impl Into<PathBuf>) -> Self {
        self.data_file_with(name, path, &DataOptions::new())
    }

    /// Like [`Self::data_file`], with options that say how the file is written.
    pub fn data_file_with(
        self,
        name: &str,
        path: impl Into<PathBuf>,
        options: &DataOptions,
    ) -> Self {
        self.with(name, Input::File(path.into(), Arc::new(options.clone())))
    }

    /// Lets `token` stop the evaluation, also while it waits for its turn.
    pub fn cancelled_by(self, token: &CancelToken) -> Self {
        Self {
            cancel: Some(token.clone()),
            ..self
        }
    }

    /// Has [`World::eval`](super::World::eval) ask `confirm` between the script's end and its commit.
    /// An error rolls it back. It is for a host that must poll to learn of an interruption. A Run does
    /// not ask, since its host decides when to settle it.
    pub fn confirmed_by(self, confirm: impl Fn() -> Result<()> + Send + Sync + 'static) -> Self {
        Self {
            confirm: Some(Arc::new(confirm)),
            ..self
        }
    }

    /// The name of each input, and whether it is a constant.
    pub(super) fn input_names(&self) -> impl Iterator<Item = (&str, bool)> {
        self.inputs
            .iter()
            .map(|(name, input)| (name.as_str(), !matches!(input, Input::Variable(_))))
    }

    fn with(mut self, name: &str, input: Input) -> Self {
        self.inputs.push((name.into(), input));
        self
    }

    pub(super) fn compiled(self, host: &Host, program: Arc<Program>) -> Self {
        Self {
            compiled: Some((Arc::downgrade(&host.0), program)),
            ..self
        }
    }

    pub(super) fn program(&self, host: &Host, meter: &mut Meter) -> Result<Arc<Program>> {
        match &self.compiled {
            Some((compiler, program)) if compiler.as_ptr() == Arc::as_ptr(&host.0) => {
                Ok(program.clone())
            }
            _ => diagnose::compile(&host.0.runtime.language, &self.name, &self.text, meter),
        }
    }

    pub(super) fn task(&self, host: &Host, output: &mut Output, meter: &mut Meter) -> Result<Task> {
        let program = self.program(host, meter)?;
        let bind = |(name, input): &(Text, Input)| {
            let value = match input {
                Input::Variable(data) | Input::Constant(data) => admit_input(data, meter)?,
                Input::File(path, options) => {
                    files::read(name, path, options, &mut output.warnings, meter)?
                }
            };
            Ok((name.clone(), value, !matches!(input, Input::Variable(_))))
        };
        Ok(Task::Script(
            program,
            self.inputs.iter().map(bind).collect::<Result<_, Error>>()?,
        ))
    }
}

/// A value from the embedder. A closure would mean something else in another interpreter.
pub(super) fn admit_input(data: &Data, meter: &Meter) -> Result<Value> {
    if meter.admit(&data.0)?.holds_functions() {
        return Err(data.0.not_data("a closure cannot be an input"));
    }
    Ok(data.0.clone())
}

impl From<&str> for Script {
    fn from(text: &str) -> Self {
        Self::new(text)
    }
}

impl From<String> for Script {
    fn from(text: String) -> Self {
        Self::new(&text)
    }
}

impl From<&String> for Script {
    fn from(text: &String) -> Self {
        Self::new(text)
    }
}

impl From<&Script> for Script {
    fn from(script: &Script) -> Self {
        script.clone()
    }
}
