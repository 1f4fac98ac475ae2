//! The working directory and the variables that tools and servers get.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::Command;

/// Where tools and servers run, and with which variables. By default they are this process's.
#[derive(Clone, Default, PartialEq, serde::Serialize, serde::Deserialize)]
pub struct Environment(Option<Captured>);

#[derive(Clone, PartialEq, serde::Serialize, serde::Deserialize)]
struct Captured {
    directory: OsString,
    variables: Vec<(OsString, OsString)>,
}

impl Environment {
    /// This process's as they are now, for another process that runs tools on its behalf.
    pub fn capture() -> std::io::Result<Self> {
        Ok(Self(Some(Captured {
            directory: std::env::current_dir()?.into(),
            variables: std::env::vars_os().collect(),
        })))
    }

    /// What a path means in its working directory.
    pub fn resolve(&self, path: impl AsRef<Path>) -> PathBuf {
        match &self.0 {
            Some(captured) => Path::new(&captured.directory).join(path),
            None => path.as_ref().into(),
        }
    }

    pub(super) fn variables(&self) -> BTreeMap<OsString, OsString> {
        match &self.0 {
            Some(captured) => captured.variables.iter().cloned().collect(),
            None => std::env::vars_os().collect(),
        }
    }

    /// The value of a variable, if it is text.
    pub(super) fn variable(&self, name: &str) -> Option<String> {
        let value = self.variables().remove(std::ffi::OsStr::new(name))?;
        value.into_string().ok()
    }

    /// Makes `command` start here, in place of what it has been told before.
    pub(super) fn apply_to(&self, command: &mut Command) {
        if let Some(captured) = &self.0 {
            command.current_dir(&captured.directory);
            command.env_clear().envs(self.variables());
        }
    }
}

/// Variables hold secrets, so none is shown.
impl std::fmt::Debug for Environment {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Environment").finish_non_exhaustive()
    }
}
