//! The script that a command is given.

use std::convert::Infallible;
use std::io::Read;
use std::path::{Path, PathBuf};

use crate::{Code, Error, Result, Script};
use serde::{Deserialize, Serialize};

/// More of a script than this is not read: it is already beyond the limit on source text.
const MAX_READ: u64 = 4 << 20;

#[derive(Clone, Serialize, Deserialize)]
pub enum ScriptSource {
    /// A file, or standard input for `-`. Only the process that was given it can read it.
    #[serde(skip)]
    File(PathBuf),
    Text {
        name: String,
        text: String,
    },
}

impl From<std::ffi::OsString> for ScriptSource {
    fn from(path: std::ffi::OsString) -> Self {
        Self::File(path.into())
    }
}

impl ScriptSource {
    pub fn code(text: &str) -> Self {
        Self::Text {
            name: "<eval>".into(),
            text: text.into(),
        }
    }

    pub fn parse_code(text: &str) -> Result<Self, Infallible> {
        Ok(Self::code(text))
    }

    /// Puts the text of a file in its place.
    pub fn load(&mut self) -> Result<()> {
        if let Self::File(path) = self {
            let script = read_script(path)?;
            *self = Self::Text {
                name: script.name().into(),
                text: script.text().into(),
            };
        }
        Ok(())
    }

    pub fn script(&self) -> Result<Script> {
        match self {
            Self::File(path) => read_script(path),
            Self::Text { name, text } => Ok(Script::new(text).named(name)),
        }
    }
}

/// Reads a script's file, or standard input for `-`.
fn read_script(path: &Path) -> Result<Script> {
    let name = if path == "-" {
        "<stdin>".into()
    } else {
        path.display().to_string()
    };
    let mut bytes = Vec::new();
    let read = if path == "-" {
        std::io::stdin().take(MAX_READ).read_to_end(&mut bytes)
    } else {
        std::fs::File::open(path).and_then(|file| file.take(MAX_READ).read_to_end(&mut bytes))
    };
    read.map_err(|error| Error::new(Code::Io, format!("{name} cannot be read: {error}")))?;
    let (text, _, is_malformed) = encoding_rs::UTF_8.decode(&bytes);
    if is_malformed && (bytes.len() as u64) < MAX_READ {
        let line = 1 + text
            .split('\u{fffd}')
            .next()
            .unwrap_or_default()
            .matches('\n')
            .count();
        return Err(Error::new(
            Code::BadFile,
            format!("{name} is not UTF-8 text at line {line}"),
        )
        .with_hint("save it as UTF-8"));
    }
    Ok(Script::new(&text).named(&name))
}
